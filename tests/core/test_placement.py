"""Programs that are meant for the host's CPU run there. Other CPUs stand in for accelerators."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from jax.sharding import AxisType

import jaxmetrics as jm
from jaxmetrics.core import runner

RNG = np.random.default_rng(0)
Y = RNG.random(5000) < 0.4
SCORES = RNG.random(5000) + Y / 2
AUC = sk.roc_auc_score(Y, SCORES)


def other_devices(kind):
    return jax.make_mesh((2,), ("data",), (kind,), devices=jax.devices("cpu")[2:])


ELSEWHERE = {
    "explicit mesh": lambda: jax.set_mesh(other_devices(AxisType.Explicit)),
    "automatic mesh": lambda: jax.set_mesh(other_devices(AxisType.Auto)),
    "default device": lambda: jax.default_device(jax.devices("cpu")[1]),
}


@pytest.fixture
def used(monkeypatch):
    """The ids of the devices that ran a program which was meant for a CPU."""
    ids = set()
    run_at_once = runner._Program.run_at_once

    def watched(program, *leaves):
        result = run_at_once(program, *leaves)
        ids.update(device.id for x in jax.tree.leaves(result) for device in x.devices())
        return result

    monkeypatch.setattr(runner._Program, "run_at_once", watched)
    return ids


def with_numpy_leaves(capacity, scores):
    state = jm.stream(jm.roc_auc_score, capacity=capacity)
    return jax.device_get(state.update(Y[:capacity], scores[:capacity]))


def resampled_auc():
    return jm.bootstrap(jm.roc_auc_score, Y, SCORES, key=0, n_resamples=8).value


def reported_auc():
    return jm.evaluate(jm.roc_auc_score, Y, {"a": SCORES}, key=0, n_resamples=8).entries[0].value


def streamed_auc():
    return jm.stream(jm.roc_auc_score, capacity=5000).update(Y, SCORES).compute(host=True)


@pytest.mark.parametrize("context", ELSEWHERE)
@pytest.mark.parametrize(
    "auc",
    [
        partial(jm.roc_auc_score, Y, SCORES),
        pytest.param(streamed_auc, marks=pytest.mark.thorough),
        pytest.param(resampled_auc, marks=pytest.mark.thorough),
        pytest.param(reported_auc, marks=pytest.mark.thorough),
    ],
)
def test_host_data_stay_on_the_host(context, auc, used):
    with ELSEWHERE[context]():
        assert auc() == pytest.approx(AUC, rel=1e-12)
    assert used == {0}


@pytest.mark.thorough
@pytest.mark.parametrize("context", ELSEWHERE)
@pytest.mark.parametrize(("capacity", "dtype"), [(5000, np.float32), (50, np.float64)])
def test_a_state_of_numpy_leaves_is_sorted_on_the_host(context, capacity, dtype, used):
    state = with_numpy_leaves(capacity, SCORES.astype(dtype))
    used.clear()
    with ELSEWHERE[context]():
        assert state.compute() == pytest.approx(sk.roc_auc_score(Y[:capacity], SCORES[:capacity]))
    assert used == {0}


@pytest.mark.thorough
@pytest.mark.parametrize("context", ELSEWHERE)
def test_arrays_on_a_cpu_are_sorted_there(context, used):
    y_true = jnp.asarray(Y)
    y_score = jnp.asarray(SCORES)
    with ELSEWHERE[context]():
        assert jm.roc_auc_score(y_true, y_score) == pytest.approx(AUC)
    assert used == {0}


def test_a_host_call_inside_shard_map(used):
    @jax.jit
    @jax.shard_map(in_specs=jax.P("data"), out_specs=jax.P("data"))
    def scaled(x):
        return x * jm.roc_auc_score(Y, SCORES)

    with ELSEWHERE["explicit mesh"]():
        np.testing.assert_allclose(scaled(jax.device_put(np.ones(2), jax.P("data"))), AUC, 1e-6)
    assert used == {0}
