"""Detection in streams, by group, and in resamples and reports, beside pycocotools."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType, NamedSharding

import jaxmetrics as jm
from jaxmetrics.kernels.draw import draw_counts
from tests.matrix import assert_same
from tests.meshes import mesh
from tests.scenes import NAMES, as_lists, as_tables, by_class, scenes, twelve_numbers

pytestmark = pytest.mark.thorough

IMAGES = scenes(1, images=16)
UNTIED = scenes(2, images=16, score_levels=None)
WORSE = [image._replace(detections=image.detections + 3) for image in UNTIED]
average_precision = jm.detection_average_precision


def twelve(images):
    return list(twelve_numbers(images).values())


def mean_of(images, what="precision"):
    return np.nanmean(by_class(images, what))


def test_a_jitted_stream_is_merged_stored_and_resumed():
    truth, found = as_tables(IMAGES, jnp.asarray)
    num_detections = sum(len(image.scores) for image in IMAGES)
    empty = jm.stream({"coco": jm.coco_summary}, num_classes=4, capacity=num_detections)
    step = jax.jit(lambda state, start: state.update(truth[start], found[start]))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        a, b, c, d = jnp.arange(16).reshape(4, 4)
        first = empty.from_state_dict(step(empty, a).to_state_dict())
        state = step(first, b).merge(step(step(empty, c), d))
    got = state.compute(host=True, flat=True)
    assert tuple(got) == tuple(f"coco/{name}" for name in NAMES)
    assert_same(list(got.values()), twelve(IMAGES), rtol=1e-6)
    with pytest.raises(ValueError, match="more detections than its capacity"):
        step(state, a).compute(host=True)


def test_a_stream_of_lists_with_text_labels_and_float64_scores():
    # In float32 these scores would all be equal.
    images = [image._replace(scores=1 + 1e-9 * image.scores) for image in UNTIED]
    names = np.array(["dog", "cat", "bird", "fish"])
    named = [x._replace(labels=names[x.labels], guesses=names[x.guesses]) for x in images]
    metrics = {"AP": average_precision, "AR": jm.detection_average_recall}
    metrics = {name: partial(metric, average=None) for name, metric in metrics.items()}
    state = jm.stream(metrics, classes=names, capacity=1000)
    for start in 0, 5, 10, 15:
        state = state.update(*as_lists(named[start : start + 5]))
    got = state.compute(host=True)
    assert_same([got["AP"], got["AR"]], [by_class(images, x) for x in ("precision", "recall")])
    assert "AP/cat" in state.compute(host=True, flat=True)
    with pytest.raises(ValueError, match="stream's classes are"):
        state.update(*[jm.boxes([[[0, 0, 9, 9]]], [["cow"]], [[1]], format="xyxy")] * 2)


def test_a_stored_state_opens_and_takes_more_images():
    """The file holds the first eight images, and is never written again."""
    empty = jm.stream(jm.coco_summary, num_classes=4, capacity=256, key=0, n_resamples=4)
    with np.load(Path(__file__).parents[2] / "stored" / "detections-1.npz") as stored:
        state = empty.from_state_dict(dict(stored))
    got = state.update(*as_lists(IMAGES[8:])).compute(host=True)
    assert_same(list(got.values()), twelve(IMAGES), rtol=1e-6)


def test_a_stream_of_cocos_ids_takes_them_on_the_host_only():
    state = jm.stream(partial(jm.detection_average_recall, average=None), classes=[1, 2, 3])
    boxes = jm.boxes([[[0, 0, 9, 9]]], [[2]], [[1.0]], format="xyxy")
    assert_same(state.update(boxes, boxes).compute(host=True), np.array([np.nan, 1, np.nan]))
    with pytest.raises(ValueError, match=r"classes .* or positions among them"):
        state.update(boxes, jax.tree.map(jnp.asarray, boxes))


def test_what_a_stream_must_be_told():
    with pytest.raises(ValueError, match="needs num_classes="):
        jm.stream(average_precision, capacity=10)
    with pytest.raises(ValueError, match="the most detections to keep"):
        jm.stream(average_precision, num_classes=3)
    jm.stream(jm.detection_average_recall, num_classes=3)


def test_a_stream_across_devices():
    devices = mesh()
    state = jm.stream(average_precision, num_classes=4, capacity=400)

    @jax.jit
    @partial(jax.shard_map, mesh=devices, in_specs=(P(), P("data"), P("data")), out_specs=P())
    def step(state, truth, found):
        return state.update(truth, found, axis_name="data")

    state = jax.device_put(state, NamedSharding(devices, P()))
    truth, found = as_tables(IMAGES, jnp.asarray)
    for half in slice(8), slice(8, None):
        state = step(state, truth[half], found[half])
    assert state.compute(host=True) == pytest.approx(mean_of(IMAGES), rel=1e-6)


@pytest.mark.parametrize(
    "axes", [AxisType.Explicit, pytest.param(AxisType.Auto, marks=pytest.mark.exhaustive)]
)
def test_sharded_images(axes):
    tables = jax.device_put(as_tables(IMAGES, jnp.asarray), NamedSharding(mesh(axes), P("data")))
    assert average_precision(*tables) == pytest.approx(mean_of(IMAGES), rel=1e-6)


def test_each_group_and_segment_is_a_call_of_its_own():
    places = np.array(["indoors", "outdoors", "at sea"])[np.arange(16) % 3]
    want = {
        place: twelve([image for image, x in zip(IMAGES, places, strict=True) if x == place])
        for place in places.tolist()
    }
    by_group = jm.grouped(jm.coco_summary)(*as_lists(IMAGES), groups=places)
    assert_same({place: list(x.values()) for place, x in by_group.items()}, want, rtol=1e-12)
    with pytest.warns(jm.UndefinedMetricWarning, match="'APl' of 'model' in 'outdoors'"):
        report = jm.evaluate(jm.coco_summary, *as_lists(IMAGES), by={"place": places})
    for entry in report.entries:
        (place,) = entry.segment
        assert_same(entry.value, want[place][NAMES.index(entry.metric)], rtol=1e-12)
    assert len(report.entries) == 3 * 12


def test_a_resample_is_a_call_on_repeated_images():
    key = jax.random.key(7)
    draws = [
        draw_counts(jax.random.fold_in(key, i), jnp.zeros(16, int), jnp.full(16, 16))
        for i in range(3)
    ]
    values = [twelve([UNTIED[i] for i in np.arange(16).repeat(times)]) for times in draws]
    options = {"n_resamples": 3, "confidence_level": 0.5, "method": "percentile"}
    got = jm.bootstrap(jm.coco_summary, *as_lists(UNTIED), key=key, **options)
    assert_same(list(got.value.values()), twelve(UNTIED), rtol=1e-12)
    for field, level in (got.low, 0.25), (got.high, 0.75):
        assert_same(list(field.values()), list(np.nanquantile(values, level, axis=0)), rtol=1e-10)


def test_comparisons_and_a_stream_with_a_key_agree():
    truth, good = as_lists(UNTIED)
    _, bad = as_lists(WORSE)
    comparison = jm.compare(average_precision, truth, good, bad, key=0)
    assert comparison.difference == pytest.approx(mean_of(UNTIED) - mean_of(WORSE))
    board = jm.leaderboard(average_precision, truth, {"bad": bad, "good": good}, key=0)
    assert board.best == "good"

    empty = jm.stream(average_precision, num_classes=4, capacity=400, key=0)
    state = empty.update(truth[:8], good[:8]).merge(empty.update(truth[8:], good[8:]))
    streamed = state.intervals(host=True)
    in_memory = board["good"]["detection_average_precision"]
    assert streamed.value == pytest.approx(mean_of(UNTIED), rel=1e-6)
    assert streamed.standard_error == pytest.approx(in_memory.standard_error, rel=0.15)


def rare_classes(seed, images, classes):
    """Each image has one object, and a hit and a false alarm of its class with random scores.

    On many images the precision is 1/2 at every recall. For one object it is 1 or 1/2.
    """
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, classes, (images, 1))
    corners = np.tile([[0, 0, 10, 10], [20, 20, 30, 30]], (images, 1, 1))
    truth = jm.boxes(corners[:, :1], labels, format="xyxy")
    return truth, jm.boxes(corners, labels.repeat(2, 1), rng.random((images, 2)), format="xyxy")


def test_an_interval_of_rare_classes_reaches_the_precision_of_many_images():
    of_rare = partial(average_precision, num_classes=60)
    metrics = {"AP": of_rare, "shortfall": jm.derived(lambda x: 1 - x, of_rare)}
    trials = [jm.bootstrap(metrics, *rare_classes(i, 100, 60), key=i) for i in range(20)]
    assert min(trial["AP"].value for trial in trials) > 0.6
    assert sum(trial["AP"].low <= 0.5 <= trial["AP"].high for trial in trials) >= 18

    # A formula that falls as the precision rises reaches upwards instead.
    shortfall = trials[0]["shortfall"]
    assert shortfall.high - shortfall.value > 3 * (shortfall.value - shortfall.low)


@pytest.mark.exhaustive
def test_a_leaderboard_has_a_column_for_each_number():
    truth, good = as_lists(UNTIED)
    board = jm.leaderboard(jm.coco_summary, truth, {"bad": as_lists(WORSE)[1], "good": good}, key=0)
    assert board.metrics == NAMES
    assert_same([x.value for x in board["bad"].values()], twelve(WORSE), rtol=1e-12)
