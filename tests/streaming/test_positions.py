"""A number in a JAX array never stands for two classes or groups."""

import jax.numpy as jnp
import pytest

import jaxmetrics as jm

J = jnp.asarray
LOGITS = [[9.0, 0, 0], [0, 9, 0]]


@pytest.mark.parametrize(
    "batch",
    [
        {"y_true": [1, 2], "y_pred": J([1, 2])},
        {"y_true": J([1, 2]), "y_pred": [1, 2]},
        {"y_true": J([[1], [2]]), "logits": J(LOGITS)},
    ],
)
def test_classes_that_could_be_positions(batch):
    with pytest.raises(ValueError, match=r"NumPy.*classes=\['1', '2', '3'\]"):
        jm.stream(jm.accuracy_score, classes=[1, 2, 3]).update(**batch)


def test_both_remedies_work():
    numbers = jm.stream(jm.accuracy_score, classes=[1, 2, 3])
    assert numbers.update([1, 2], [1, 2]).update([1, 2], logits=J(LOGITS)).compute(host=True) == 1
    text = jm.stream(jm.accuracy_score, classes=["1", "2", "3"])
    assert text.update(J([0, 1]), logits=J(LOGITS)).compute(host=True) == 1


def test_groups_that_could_be_positions():
    errors = jm.grouped(jm.max_error)
    with pytest.raises(ValueError, match=r"groups=\['1', '2'\]"):
        jm.stream(errors, groups=[1, 2]).update([0, 0], [5, 7], groups=J([1, 1]))
    state = jm.stream(errors, groups=["1", "2"]).update([0, 0], [5, 7], groups=J([0, 1]))
    assert state.compute(host=True) == {"1": 5, "2": 7}
