"""COCO's numbers beside pycocotools, and by hand."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmetrics as jm
from jaxmetrics.kernels.dispatch import as_accelerator
from tests.matrix import assert_same
from tests.scenes import NAMES, Image, as_lists, as_tables, by_class, scenes, twelve_numbers

KINDS_OF_SCENE = {
    "coarse": {},
    "decimal": {"grid": 0.1},
    "whole pixels": {"grid": 1.0, "classes": 2},
    "over 100 detections": {"classes": 1, "detections": 150, "objects": 20},
    "no ties": {"grid": None, "score_levels": None},
}


def assert_twelve(got, images, rtol=1e-12):
    assert tuple(got) == NAMES
    assert_same(list(got.values()), list(twelve_numbers(images).values()), rtol)


@pytest.mark.parametrize("kind", KINDS_OF_SCENE)
def test_the_twelve_numbers_on_the_host(kind):
    for seed in range(4):
        images = scenes(seed, **KINDS_OF_SCENE[kind])
        assert_twelve(jm.coco_summary(*as_lists(images)), images)


@pytest.mark.thorough
@pytest.mark.parametrize("accelerator", [False, True])
def test_the_twelve_numbers_in_float32_under_jit_and_vmap(accelerator):
    kinds = [KINDS_OF_SCENE[name] for name in ("coarse", "whole pixels", "over 100 detections")]
    sets = [scenes(seed, **kind) for kind in kinds for seed in range(2)]
    tables = [as_tables(images, jnp.asarray, width=150) for images in sets]
    stacked = jax.tree.map(lambda *x: jnp.stack(x), *tables)
    with (
        as_accelerator(accelerator),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        got = jax.device_get(jax.jit(jax.vmap(jm.coco_summary))(*stacked))
    for number, images in enumerate(sets):
        assert_twelve({name: x[number] for name, x in got.items()}, images, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"iou_threshold": 1, "area_range": (0, 32**2)}, marks=pytest.mark.thorough),
        pytest.param(
            {
                "iou_threshold": np.arange(1, 20) / 20,
                "max_detections": 2,
                "area_range": (1024, 4096),
            },
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_each_class(options):
    images = scenes(5)
    for metric, what in (
        (jm.detection_average_precision, "precision"),
        (jm.detection_average_recall, "recall"),
    ):
        got = metric(*as_lists(images), average=None, **options)
        assert_same(got, by_class(images, what, **options), rtol=1e-12)


def one_class(objects, detections, scores, crowd=None, **options):
    objects = np.reshape(objects, (1, -1, 4))
    truth = jm.boxes(objects, np.zeros(objects.shape[:2], int), crowd=crowd, format="xyxy")
    found = jm.boxes([detections], [[0] * len(scores)], [scores], format="xyxy")
    return jm.detection_average_precision(truth, found, **options)


def test_a_missed_object_and_a_false_alarm_in_an_empty_image():
    truth = jm.boxes([[[0, 0, 10, 10], [20, 20, 30, 30]], []], [[0, 0], []], format="xyxy")
    found = jm.boxes([[[0, 0, 10, 10]], [[0, 0, 5, 5]]], [[0], [0]], [[0.5], [0.9]], format="xyxy")
    assert jm.detection_average_precision(truth, found) == pytest.approx(0.5 * 51 / 101)


def test_by_hand():
    box = [0, 0, 10, 10]
    far = [50, 50, 60, 60]
    assert one_class([box], [], []) == 0
    assert one_class([box], [box, box], [0.9, 0.8]) == 1  # The duplicate comes too late to matter.
    assert one_class([box], [far, box], [0.5, 0.5]) == 0.5
    assert one_class([box], [box, far], [0.5, 0.5]) == 1
    assert one_class([box], [far, box], [-np.inf, np.inf]) == 1
    assert one_class([box], [[0, 0, 10, 6]], [1]) == pytest.approx(0.3)  # At 0.5, 0.55 and 0.6.
    # A crowd takes any number of the detections inside it.
    crowd = [40, 40, 100, 100]
    assert one_class([box, crowd], [far, far, box], [3, 2, 1], crowd=[[0, 1]]) == 1
    assert one_class([[5, 5, 5, 5]], [[5, 5, 5, 5]], [1]) == 0
    with pytest.warns(jm.UndefinedMetricWarning, match="No true box"):
        assert np.isnan(one_class([], [box], [1]))


@pytest.mark.parametrize("format", ["xyxy", "yxyx", "cxcywh"])
@pytest.mark.thorough
def test_each_side_has_its_own_format(format):
    images = scenes(6)
    truth, _ = as_lists(images)

    def converted(boxes):
        start, size = np.hsplit(boxes, 2)
        if format == "cxcywh":
            return np.hstack([start + size / 2, size])
        corners = np.hstack([start, start + size])
        return corners if format == "xyxy" else corners[:, [1, 0, 3, 2]]

    *_, detections, guesses, scores = zip(*images, strict=True)
    found = jm.boxes(list(map(converted, detections)), guesses, scores, format=format)
    assert_twelve(jm.coco_summary(truth, found), images)


@pytest.mark.thorough
def test_many_blocks_of_pairs_and_one_crowded_image():
    """The crowded image has more pairs than a block, and 2000 objects."""
    images = scenes(7, images=40, classes=1, objects=10, detections=40)
    corners = 6.0 * np.indices((40, 50)).reshape(2, -1).T
    objects = np.hstack([corners, np.full((2000, 2), 24.0)])
    zeros = np.zeros(2000, int)
    scores = np.linspace(0, 1, 20)
    images.insert(
        3, Image(objects, zeros, zeros, zeros + 576, objects[::100] + 1, zeros[:20], scores)
    )
    assert_twelve(jm.coco_summary(*as_lists(images)), images)


@pytest.mark.thorough
def test_a_weight_counts_an_image_so_often_in_any_unit():
    images = scenes(8, score_levels=None)
    times = np.arange(len(images)) % 4
    repeated = [image for image, count in zip(images, times, strict=True) for _ in range(count)]
    for unit in 1, 0.1, 1e-12:
        assert_twelve(jm.coco_summary(*as_lists(images), sample_weight=unit * times), repeated)


@pytest.mark.thorough
def test_gradients_are_zero_in_the_boxes_and_right_in_the_weights():
    truth, found = as_tables(scenes(9, score_levels=None))
    weight = 1 + np.random.default_rng(0).random(12)
    way = np.cos(np.arange(12))

    def score(weight, found=found):
        return jm.detection_average_precision(truth, found, sample_weight=weight, num_classes=4)

    with jax.enable_x64(True):
        slope, of_boxes = jax.grad(score, (0, 1), allow_int=True)(weight, found)
    difference = (score(weight + 1e-7 * way) - score(weight - 1e-7 * way)) / 2e-7
    assert np.asarray(slope) @ way == pytest.approx(difference, rel=1e-5)
    assert not np.any(of_boxes.coordinates) and not np.any(of_boxes.scores)


@pytest.mark.thorough
def test_exports_with_no_callback_and_no_float64():
    tables = as_tables(scenes(0), jnp.asarray)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct((10_000, *x.shape[1:]), x.dtype), tables)
    summary = jax.jit(partial(jm.coco_summary, num_classes=80))
    text = jax.export.export(summary, platforms=("cuda", "tpu"))(*shapes).mlir_module()
    assert "custom_call" not in text and "f64>" not in text
