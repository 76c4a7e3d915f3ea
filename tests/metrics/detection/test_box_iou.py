"""The overlap of paired boxes."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmetrics as jm
from tests.ways import close

J, thorough = jnp.asarray, pytest.mark.thorough
IOU = partial(jm.mean_box_iou, format="xyxy")
# The same two boxes, of areas 8 and 12. They share 3, in a hull of 20.
PAIRS = {
    "xyxy": ([0, 1, 4, 3], [1, 2, 5, 5]),
    "yxyx": ([1, 0, 3, 4], [2, 1, 5, 5]),
    "xywh": ([0, 1, 4, 2], [1, 2, 4, 3]),
    "cxcywh": ([2, 2, 4, 2], [3, 3.5, 4, 3]),
}


@thorough
@pytest.mark.parametrize("format", PAIRS)
def test_each_format(format):
    truth, guess = PAIRS[format]
    close(jm.mean_box_iou([truth], [guess], format=format, generalized=True), 3 / 17 - 3 / 20)


def test_boxes_that_are_apart_equal_or_empty():
    truth = [[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 1, 1], [0, 0, 0, 0]]
    guess = [[2, 0, 3, 1], [0, 0, 1, 1], [0, 0, 0, 1], [1, 1, 1, 1], [1, 1, 1, 1]]
    each = partial(jm.per_sample(IOU), J(truth), generalized=True)
    values, pull_back = jax.vjp(each, J(guess, float))
    (slopes,) = pull_back(jnp.ones(5))
    close(values, [-1 / 3, 1, 0, 0, -1])
    assert np.isfinite(slopes).all()
    assert slopes[0, 0] < 0
    assert not slopes[1].any()


@thorough
@pytest.mark.parametrize("format", ["xyxy", "cxcywh"])
def test_huge_integers_keep_their_digits(format):
    boxes = {"xyxy": ([0, 0, 3, 1], [1, 0, 4, 1]), "cxcywh": ([0, 0, 3, 1], [1, 0, 3, 1])}[format]
    is_place = np.array([1, 1, format == "xyxy", format == "xyxy"])
    for hold, offset in (J, 2**31 - 9), (np.asarray, 2**62 + 1):
        truth, guess = (hold([box] + offset * is_place) for box in boxes)
        assert jm.mean_box_iou(truth, guess, format=format) == 0.5


@thorough
def test_a_constant_box_far_from_the_origin_keeps_its_size():
    overlap = partial(jm.mean_box_iou, np.float32([[1e7, 1e7, 0.3, 0.3]]), format="xywh")
    close(jax.jit(overlap)(J([[1e7, 1e7, 0.3, 0.15]])), 0.5, rtol=1e-5)


@thorough
def test_areas_beyond_the_range_of_float32():
    for unit in 1e-30, 1e30:
        truth, guess = (unit * J([box], float) for box in PAIRS["xyxy"])
        close(IOU(truth, guess, generalized=True), 3 / 17 - 3 / 20, rtol=1e-5)


@thorough
def test_formats_are_kept_apart_in_a_stream():
    metrics = {format: partial(jm.mean_box_iou, format=format) for format in ("xywh", "xyxy")}
    state = jm.stream(metrics).update([[0, 0, 2, 2]], [[1, 1, 2, 2]])
    close(list(state.compute(host=True).values()), [1 / 7, 1 / 4])


def test_bad_boxes_name_their_cause():
    box, backwards = [[0.0, 0, 1, 1]], [[50.0, 50, 10, 10]]
    with pytest.raises(ValueError, match="y_true holds a box that ends before it starts"):
        IOU(backwards, box)
    with pytest.raises(ValueError, match="y_pred holds a box that ends before it starts"):
        IOU(box, backwards)
    with pytest.raises(ValueError, match="y_pred holds NaN"):
        IOU(box, [[0, 0, np.nan, 1]])
    with pytest.raises(ValueError, match="four numbers"):
        IOU([[0, 0, 1]], [[0, 0, 1]])
    with pytest.raises(TypeError, match="format"):
        jm.mean_box_iou(box, box)
