"""A stream's small sums share a pair of leaves, which changes no result and no checkpoint."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from sklearn import metrics as sk

import jaxmetrics as jm
from jaxmetrics.streaming.packing import MOST_PACKED_CELLS

METRICS = {
    "loss": jm.cross_entropy,
    "accuracy": jm.accuracy_score,
    "f1": partial(jm.f1_score, average="macro"),
    "top": partial(jm.top_k_accuracy_score, k=2),
}


def test_the_leaves_do_not_grow_with_the_sums():
    one = jm.stream(jm.summary.mean)
    several = jm.stream(METRICS, num_classes=10)
    assert len(jax.tree.leaves(several)) == len(jax.tree.leaves(one)) == 5


@pytest.mark.parametrize("num_classes", [MOST_PACKED_CELLS, MOST_PACKED_CELLS + 1])
def test_sums_on_both_sides_of_the_limit(num_classes):
    truth, guess = np.random.default_rng(0).integers(num_classes - 4, num_classes, (2, 64))
    metrics = {name: METRICS[name] for name in ("accuracy", "f1")}
    empty = jm.stream(metrics, num_classes=num_classes)
    state = empty.update(truth[:40], guess[:40]).update(truth[40:], guess[40:])
    expected = {
        "accuracy": sk.accuracy_score(truth, guess),
        "f1": sk.f1_score(truth, guess, average="macro"),
    }
    restored = empty.from_state_dict(state.to_state_dict())
    assert restored.compute(host=True) == pytest.approx(expected, rel=1e-12)


def test_a_flax_checkpoint_has_an_entry_for_each_array():
    metric = jm.nnx.Metric(jm.mean_absolute_error)
    metric.update(labels=jnp.array([0.0, 0.0]), y_pred=jnp.array([1.0, 4.0]))
    _, faults, _, *sums = jax.tree.leaves(nnx.state(metric))
    assert faults.tolist() == [0]
    # The rows, their weight, the sum of the errors, and its weight: a high and a low part of each.
    assert [part.tolist() for part in sums] == [2, 0, 2, 0, [5], [0], 2, 0]


def test_the_stream_of_a_flax_metric_is_like_any_other():
    other = jm.stream({"head": jm.stream(jm.summary.sum)}).update({"head": 2.0})
    metric = jm.nnx.Metric(other)
    metric.update(head=3.0)
    assert jax.tree.structure(metric.stream) == jax.tree.structure(other)
    assert metric.stream.merge(other).compute(host=True) == {"head": 7}


def test_a_bad_batch_of_one_metric_spoils_no_other_gradient():
    empty = jm.stream({"mse": jm.mean_squared_error, "deviance": jm.mean_poisson_deviance})

    def mse(prediction):
        return empty.update(jnp.ones(2), prediction).compute()["mse"]

    np.testing.assert_allclose(jax.grad(mse)(jnp.array([0.0, -2.0])), [-1, -3])
