"""The caller may overwrite its arrays as soon as a call returns."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmetrics as jm

ROWS = 2**14


def aligned(values, dtype):
    """XLA reads such an array in place."""
    raw = np.zeros(np.size(values) * np.dtype(dtype).itemsize + 64, np.uint8)
    array = raw[-raw.ctypes.data % 64 :][: len(raw) - 64].view(dtype).reshape(np.shape(values))
    array[...] = values
    return array


@jax.jit
def late(x):
    """`x`, but not before the caller has had time to overwrite the other arguments."""
    wait = jax.lax.fori_loop(0, 10**7, lambda _, y: jnp.sin(y), x.sum() * 1.0)
    return jnp.where(wait > 2, 0, x)


def streamed(metric, *arrays, **rows):
    return jm.stream(metric, num_outputs=2).update(*arrays, **rows).compute()


def resampled(metric, *arrays, **rows):
    return jm.bootstrap(metric, *arrays, key=0, n_resamples=2, **rows).value


@pytest.mark.parametrize(
    "route",
    [
        lambda fn, *x, **k: fn(*x, **k),
        streamed,
        pytest.param(resampled, marks=pytest.mark.thorough),
    ],
)
def test_no_host_argument_is_read_after_the_call(route):
    half = np.arange(ROWS) % 2
    for _ in range(2):  # The first call waits for the compiler.
        truth, shares = aligned(np.ones((ROWS, 2)) * [1, 5], "f4"), aligned([3, 1], "f4")
        rows = {
            "sample_weight": aligned(half + 1, "f4"),
            "where": aligned(np.ones(ROWS), bool),
            "groups": aligned(half, "i4"),
        }
        metric = jm.grouped(partial(jm.mean_absolute_error, multioutput=shares), num_groups=2)
        result = route(metric, truth, late(jnp.zeros((ROWS, 2))), **rows)
        for x in truth, shares, *rows.values():
            x[...] = 0
        assert result.tolist() == [2, 2]
