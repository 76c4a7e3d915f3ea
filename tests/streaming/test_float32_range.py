"""Float64 batches at the edges of a stream's float32."""

import jax
import numpy as np
import pytest

import jaxmetrics as jm


def streamed(metric, *values):
    state = jm.stream(metric)
    for value in values:
        state = state.update(value)
    return state


def reopened(state):
    return state.from_state_dict(state.to_state_dict())


@pytest.mark.parametrize("values", [(0.5, 1e-45), (-1e-300, 0.5)], ids=str)
@pytest.mark.parametrize("name", ["mean", pytest.param("std", marks=pytest.mark.thorough), "max"])
def test_one_tiny_value_stops_no_loop(name, values):
    state = streamed(getattr(jm.summary, name), *values)
    want = getattr(np, name)(values)
    assert state.compute(host=True) == reopened(state).compute(host=True) == want


@pytest.mark.parametrize("name", ["mean", pytest.param("std", marks=pytest.mark.thorough), "max"])
def test_only_tiny_values_give_no_result_unless_a_remedy_is_taken(name):
    metric = getattr(jm.summary, name)
    values = np.array([1e-45, -3e-45])
    state = streamed(metric, *values)
    for each in state, reopened(state):
        with pytest.raises(ValueError, match=r"too small.*x64.*rescale"):
            each.compute(host=True)
    want = pytest.approx(getattr(np, name)(values), rel=1e-6, abs=0)
    assert streamed(metric, *1e45 * values).compute(host=True) / 1e45 == want
    with jax.enable_x64(True):
        assert streamed(metric, *values).compute(host=True) == want


@pytest.mark.thorough
def test_one_batch_of_tiny_weights_stops_no_loop():
    state = jm.stream(jm.accuracy_score).update([0, 1], [0, 0], sample_weight=[1e-60, 1e-60])
    with pytest.raises(ValueError, match="sample_weight is so small"):
        state.compute(host=True)
    assert state.update([0, 1], [0, 0], sample_weight=[3.0, 1.0]).compute(host=True) == 0.75


@pytest.mark.parametrize("value", [20_000_001, 20_000_001.0])
@pytest.mark.parametrize("name", ["max", pytest.param("min", marks=pytest.mark.thorough)])
def test_an_extreme_that_is_an_integer_is_not_rounded(name, value):
    metric = getattr(jm.summary, name)
    with pytest.raises(ValueError, match=r"offset.*x64"):
        streamed(metric, [value])
    assert streamed(metric, [value - 20_000_000]).compute(host=True) == 1
    assert streamed(metric, [value + 1]).compute(host=True) == value + 1
    with jax.enable_x64(True):
        assert streamed(metric, [value]).compute(host=True) == value
