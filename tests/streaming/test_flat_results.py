"""`flat=True`: a scalar for each entry of a result, under its name."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmetrics as jm

IOU = partial(jm.jaccard_score, average=None)
CLASSES = ["road", "car"]


def test_entries_are_named_after_their_classes_and_a_matrix_stays_whole():
    metrics = {"iou": IOU, "car": partial(IOU, labels=["car"]), "table": jm.confusion_matrix}
    state = jm.stream(metrics, classes=CLASSES).update([0, 1, 1, 1], [0, 1, 1, 0])
    flat = state.compute(host=True, flat=True)
    assert flat.pop("table").tolist() == [[1, 0], [1, 2]]
    assert flat == pytest.approx({"iou/road": 1 / 2, "iou/car": 2 / 3, "car/car": 2 / 3})
    assert set(map(type, flat.values())) == {float}


@pytest.mark.thorough
@pytest.mark.parametrize("host", [False, True])
def test_groups_come_before_columns_in_a_stream_of_streams(host):
    errors = partial(jm.mean_absolute_error, multioutput="raw_values")
    metrics = {"each": jm.grouped(errors), "mean": jm.grouped(errors, average="macro")}
    state = jm.stream({"head": jm.stream(metrics, columns=["x", "y"], groups=["eu", "us"])})
    state = state.at["head"].update(np.zeros((2, 2)), [[1, 2], [3, 6]], groups=["eu", "us"])
    compute = partial(jm.Stream.compute, host=host, flat=True)
    assert (compute if host else jax.jit(compute))(state) == {
        "head/each/eu/x": 1,
        "head/each/eu/y": 2,
        "head/each/us/x": 3,
        "head/each/us/y": 6,
        "head/mean/x": 2,
        "head/mean/y": 4,
    }


@pytest.mark.thorough
def test_tuples_are_split_and_curves_are_not():
    metrics = {
        "each": jm.precision_recall_fscore_support,
        "micro": partial(jm.precision_recall_fscore_support, average="micro"),
        "roc": partial(jm.roc_curve, pos_label="car"),
    }
    state = jm.stream(metrics, classes=CLASSES, capacity=4)
    flat = state.update([0, 1, 1], y_proba=[0.25, 0.375, 0.75]).compute(host=True, flat=True)
    assert flat.pop("roc").tpr[-1] == 1
    assert (flat["each/0/road"], flat["each/1/road"], flat["each/3/car"]) == (0.5, 1, 2)
    assert flat["micro/2"] == pytest.approx(2 / 3)
    assert len(flat) == 4 * 2 + 3  # An average has no support.


@pytest.mark.thorough
def test_a_stack_of_states_keeps_its_axis():
    update = partial(jm.stream(IOU, num_classes=2).update, jnp.array([0, 1]))
    flat = jax.vmap(update)(jnp.array([[0, 1], [0, 0], [1, 0]])).compute(flat=True)
    assert {name: values.tolist() for name, values in flat.items()} == {
        "jaccard_score/0": [1, 0.5, 0],
        "jaccard_score/1": [1, 0, 0],
    }


@pytest.mark.thorough
def test_the_field_of_an_interval_or_a_comparison_comes_last():
    keyed = jm.stream({"iou": IOU}, classes=CLASSES, key=0, n_resamples=20)
    empty = jm.stream({"head": keyed, "norm": jm.stream(jm.summary.max)})
    truth = np.arange(40) % 2
    new = empty.at["head"].update(truth, np.maximum(truth, np.arange(40) < 8))
    old = empty.at["head"].update(truth, np.maximum(truth, np.arange(40) < 20))
    for method in new.intervals, partial(new.compare, old):
        by_field = method(host=True)["head"]["iou"]._asdict()
        assert method(host=True, flat=True) == {
            f"head/iou/{label}/{field}": values[i]
            for field, values in by_field.items()
            for i, label in enumerate(CLASSES)
        }


def test_two_entries_cannot_share_a_name():
    state = jm.stream({"iou": IOU, "iou/car": jm.accuracy_score}, classes=CLASSES)
    with pytest.raises(ValueError, match="same flat name, 'iou/car'"):
        state.compute(flat=True)
