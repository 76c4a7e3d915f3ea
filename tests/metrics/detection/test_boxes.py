"""Boxes as users hold them give one result, and bad ones an error that names the cause."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxmetrics as jm
from tests.matrix import assert_same
from tests.scenes import as_lists, as_tables, by_class, scenes

IMAGES = scenes(0)
BY_CLASS = by_class(IMAGES, "precision")
average_precision = jm.detection_average_precision
BOX = [0.0, 0.0, 40.0, 40.0]


def in_containers(convert, convert_labels=None):
    objects, labels, crowd, _, detections, guesses, scores = zip(*IMAGES, strict=True)
    convert_labels = convert_labels or convert
    truth = jm.boxes(convert(objects), convert_labels(labels), crowd=convert(crowd), format="xywh")
    found = jm.boxes(convert(detections), convert_labels(guesses), convert(scores), format="xywh")
    return truth, found


def nested(rows):
    return [row.tolist() for row in rows]


def tensors(rows):
    torch = pytest.importorskip("torch")
    return [torch.from_numpy(row) for row in rows]


CONTAINERS = {
    "lists": nested,
    "pandas": lambda rows: pd.Series(list(rows)),
    "pandas from Arrow": lambda rows: pa.array(nested(rows)).to_pandas(),
    "Polars": lambda rows: pl.Series(nested(rows)),
    "Arrow": lambda rows: pa.array(nested(rows)),
    "JAX arrays": lambda rows: [jnp.asarray(row) for row in rows],
    "bfloat16": lambda rows: [row.astype(jnp.bfloat16) for row in rows],
    "tensors": pytest.param(tensors, marks=pytest.mark.thorough),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_containers(convert):
    assert average_precision(*in_containers(convert)) == pytest.approx(np.nanmean(BY_CLASS))


def test_padding_and_masked_images_may_hold_anything():
    truth, found = as_tables(IMAGES + IMAGES[:2])
    found.coordinates[12:] = np.nan
    truth.labels[12:] = 99
    got = average_precision(truth, found, where=np.arange(14) < 12, average=None)
    assert_same(got, BY_CLASS, rtol=1e-12)


@pytest.mark.parametrize(
    "names", [["d", "c", "b", "a"], [90, 44, 7, 1], [2**70 + 3, 2**70 + 2, 2**62 + 1, 2**62]]
)
def test_any_labels_are_sorted(names):
    named = in_containers(list, lambda rows: [[names[label] for label in row] for row in rows])
    assert_same(average_precision(*named, average=None), BY_CLASS[::-1], rtol=1e-12)


def test_indexing_by_image_and_pickle():
    chosen = [7, 0, 7, 3]
    want = np.nanmean(by_class([IMAGES[i] for i in chosen], "precision"))
    for truth, found in as_lists(IMAGES), as_tables(IMAGES):
        truth, found = pickle.loads(pickle.dumps((truth, found)))
        assert len(truth[2:5]) == 3
        assert average_precision(truth[np.array(chosen)], found[chosen]) == pytest.approx(want)
        one_image = average_precision(truth[7], found[7], sample_ndim=0)
        assert one_image == average_precision(truth[7:8], found[7:8])


def test_two_sample_axes():
    tables = jax.tree.map(lambda x: x.reshape(3, 4, *x.shape[1:]), as_tables(IMAGES))
    assert average_precision(*tables, sample_ndim=2) == pytest.approx(np.nanmean(BY_CLASS))


@pytest.mark.thorough
def test_lists_beside_jax_arrays_and_inside_jit():
    truth, found = as_lists(IMAGES)
    _, table = as_tables(IMAGES, jnp.asarray)
    assert_same(average_precision(truth, table, average=None), BY_CLASS)
    named = in_containers(list, lambda rows: [["abcd"[label] for label in row] for row in rows])
    assert_same(jax.jit(partial(average_precision, average=None))(*named), BY_CLASS)
    with pytest.raises(ValueError, match="average=None needs num_classes"):
        jax.jit(partial(average_precision, average=None))(truth, found)


def halved(boxes):
    return average_precision(*jax.tree.map(lambda x: x[: len(x) // 2], boxes))


@pytest.mark.parametrize("container", [list, np.array])
def test_padding_among_text(container):
    truth = jm.boxes([[BOX, BOX]] * 2, container([["cat", -1]] * 2), format="xyxy")
    found = jm.boxes([[BOX]] * 2, [["cat"]] * 2, [[0.9], [0.8]], format="xyxy")
    assert average_precision(truth, found, average=None).tolist() == [1]


@pytest.mark.thorough
def test_text_and_padding_inside_jit_beside_no_detections():
    truth = jm.boxes([[BOX, BOX]] * 2, [["cat", -1]] * 2, format="xyxy")
    nothing = jm.boxes([[], []], [[], []], [[], []], format="xyxy")
    recall = jax.jit(partial(jm.detection_average_recall, average=None))
    assert recall(truth, nothing).tolist() == [0]


def two_images(box=BOX, label=0, **more):
    """The second image holds what is given."""
    more = {name: [[1], [value]] for name, value in more.items()}
    return jm.boxes([[BOX], [box]], [[0], [label]], format="xyxy", **more)


@pytest.mark.parametrize(
    ("truth", "found", "cause"),
    [
        ({"box": [50, 50, 10, 10]}, {}, "y_true holds a box that ends before it starts"),
        ({}, {"box": [0, 9, 5, 8]}, "y_pred holds a box that ends before it starts"),
        ({"box": [0, 0, np.nan, 1]}, {}, "y_true holds NaN or infinity"),
        ({}, {"box": [0, 0, np.inf, 1]}, "y_pred holds NaN or infinity"),
        ({}, {"scores": np.nan}, "y_pred holds .* NaN in a score"),
        ({"area": -1.0}, {}, "y_true holds an area"),
        ({"crowd": 2.0}, {}, "crowd must hold only"),
        ({}, {"label": 0.5}, "y_pred's labels must hold class labels"),
    ],
)
def test_a_bad_value_is_named_with_its_image(truth, found, cause):
    with pytest.raises(ValueError, match=cause) as error:
        average_precision(two_images(**truth), two_images(**{"scores": 0.5} | found))
    assert error.value.row == 1


@pytest.mark.thorough
def test_a_bad_value_gives_nan_in_jax_arrays():
    score = partial(average_precision, num_classes=2)
    for bad in {"box": [5.0, 0, 1, 1]}, {"scores": np.nan}, {"label": 2}:
        boxes = jax.tree.map(jnp.asarray, (two_images(), two_images(**{"scores": 0.5} | bad)))
        assert np.isnan(score(*boxes))
    with pytest.raises(ValueError, match="out of range"):
        jm.checked(score)(*boxes)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: jm.boxes([[BOX]], [[0]]), "format"),
        (lambda: jm.boxes([[BOX]], [[0]], format="ltrb"), "format must be one of"),
        (lambda: jm.boxes([[BOX], []], [[0]], format="xyxy"), "must have the same length"),
        (lambda: jm.boxes([[BOX], []], [[0], [1]], format="xyxy"), "In image 1, coordinates has"),
        (lambda: jm.boxes([[BOX]], [[0]], [[1, 2]], format="xyxy"), "scores has length 2"),
        (lambda: jm.boxes([BOX], [0], format="xyxy"), "a list with a vector for each image"),
        (lambda: jm.boxes([[[0, 0, 1]]], [[0]], format="xyxy"), r"\(boxes, 4\)"),
        (lambda: jm.boxes(np.ones((1, 2, 5)), [[0, 0]], format="xyxy"), r"shape \(1, 2, 5\)"),
        (lambda: jm.boxes([[BOX], None], [[0], []], format="xyxy"), "null for an image"),
        (lambda: jm.boxes([[BOX]], [[None]], format="xyxy"), "missing label"),
        (lambda: jm.boxes([[BOX]], [[0]], [[True]], format="xyxy"), "crowd="),
        (lambda: average_precision(two_images(), two_images()), "y_pred has no scores"),
        (lambda: average_precision(two_images(scores=1), two_images()), "swapped"),
        (lambda: average_precision(two_images(), two_images(scores=1, crowd=0)), "only true boxes"),
        (lambda: average_precision(two_images()[:1], two_images(scores=1)), "same number"),
        (lambda: average_precision([[BOX]], [[BOX]]), "must be made by boxes"),
        (lambda: average_precision(two_images()[0], two_images(scores=1)[0]), "sample_ndim=0"),
        (lambda: jm.mean_box_iou(two_images(), two_images(), format="xyxy"), "is for detection_"),
        (lambda: average_precision(*as_lists(IMAGES), iou_threshold=50), "at most 1"),
        (lambda: average_precision(*as_lists(IMAGES), area_range="small"), "least and the great"),
        (lambda: average_precision(*jax.tree.map(lambda x: x[:3], as_lists(IMAGES))), "its leaves"),
        (lambda: jax.jit(halved)(as_lists(IMAGES)), "its leaves"),
        (lambda: jm.boxes([[BOX, BOX]], [["cat", ""]], format="xyxy"), "empty text"),
        (lambda: jax.jit(lambda x: jm.boxes([[], x], [[], []], format="xyxy"))(1), "one array"),
        (lambda: jm.bootstrap(average_precision, [{"boxes": BOX}], two_images(), key=0), "made by"),
        (lambda: average_precision(jnp.ones((1, 1, 4)), jnp.ones((1, 1, 4))), "made by"),
        (lambda: average_precision(*as_tables(IMAGES), where=np.ones((12, 20))), "each image"),
    ],
)
def test_misuse(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make()


@pytest.mark.parametrize(("guess", "cause"), [("Cat", "only in case"), (0, "strings and numbers")])
def test_labels_that_can_never_match(guess, cause):
    truth = jm.boxes([[BOX]], [["cat"]], format="xyxy")
    with pytest.raises(ValueError, match=cause):
        average_precision(truth, jm.boxes([[BOX]], [[guess]], [[1]], format="xyxy"))


@pytest.mark.thorough
def test_normalised_boxes_are_refused_only_where_areas_need_pixels():
    small = [[[0.1, 0.1, 0.6, 1.05]]]
    truth = jm.boxes(small, [[0]], format="xyxy")
    found = jm.boxes(small, [[0]], [[1]], format="xyxy")
    assert average_precision(truth, found) == 1
    assert average_precision(truth, found, area_range=(0.25, 1)) == 1
    with pytest.raises(ValueError, match="y_true seem to be normalised"):
        jm.coco_summary(truth, found)
    with pytest.raises(ValueError, match="y_pred seem to be normalised"):
        jm.coco_summary(jm.boxes([[BOX]], [[0]], format="xyxy"), found)
    with_areas = jm.boxes(small, [[0]], [[1]], area=[[2000]], format="xyxy")
    assert jm.coco_summary(with_areas, with_areas)["APm"] == 1


def test_unequal_numbers_of_images_are_named():
    box = [0, 0, 10, 10]
    truth = jm.boxes([[box], [box, box], []], [[0], [0, 1], []], format="xyxy")
    found = jm.boxes([[box]], [[0]], [[0.5]], format="xyxy")
    with pytest.raises(ValueError, match="y_true has 3 images and y_pred has one image"):
        jm.detection_average_precision(truth, found)
