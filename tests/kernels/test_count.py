from functools import partial

import jax
import numpy as np
import pytest

from jaxmetrics.kernels import count
from jaxmetrics.kernels.count import bincount, class_counts, segment_max, segment_sum
from tests.kernels.checks import (
    assert_close,
    assert_composes,
    assert_rows_stay_put,
)

pytestmark = [pytest.mark.optimised, pytest.mark.usefixtures("branch")]


def rows(n, size, *rest):
    rng = np.random.default_rng(0)
    values = rng.integers(-99, 99, (n, *rest)).astype(np.float32)
    return values, rng.integers(0, size + 1, n, dtype=np.int32)


def by_numpy(ufunc, start, values, index, size):
    table = np.full((size + 1, *values.shape[1:]), start, np.float64)
    with np.errstate(invalid="ignore"):
        ufunc.at(table, index, values.astype(np.float64))
    return table[:size]


exact_sum, exact_max = partial(by_numpy, np.add, 0), partial(by_numpy, np.maximum, -np.inf)


def everything(values, index, size):
    return bincount(index, size), segment_sum(values, index, size), segment_max(values, index, size)


def oracle(values, index, size):
    counts = np.bincount(index, minlength=size + 1)[:size]
    return counts, exact_sum(values, index, size), exact_max(values, index, size)


@pytest.mark.parametrize(
    ("n", "size", "rest"), [(1, 2, ()), (20_011, 3, (2,)), (20_011, 100, ()), (300, 70_000, (2,))]
)
def test_against_numpy(n, size, rest):
    values, index = rows(n, size, *rest)
    got = jax.jit(everything, static_argnums=2)(values, index, size)
    assert [part.dtype for part in got] == [np.int32, np.float32, np.float32]
    jax.tree.map(np.testing.assert_array_equal, got, oracle(values, index, size))


@pytest.mark.parametrize(("size", "dtype"), [(3, "int32"), (40, "int32"), (40, "float64")])
def test_types_under_x64(size, dtype):
    values, index = np.array([-5, -2, 9], dtype), np.array([1, 1, size], np.int32)
    with jax.enable_x64(True):
        got = jax.device_get(jax.jit(everything, static_argnums=2)(values, index, size))
    assert [part.dtype for part in got] == [np.int32, dtype, dtype]
    lowest = -(2**31) if dtype == "int32" else -np.inf
    assert [part[:2].tolist() for part in got] == [[0, 2], [0, -7], [lowest, -2]]


@pytest.mark.parametrize("size", [4, 256, 200_000])
def test_float32_sums_are_accurate_in_every_segment(size):
    n = 2**21 + 5
    rng = np.random.default_rng(1)
    index = np.where(rng.random(n) < 0.9, 0, rng.integers(0, size + 1, n)).astype(np.int32)
    scale = 10.0 ** rng.uniform(-25, 25, size + 1)
    values = np.where(index == 0, 0.1, scale[index] * rng.normal(size=n)).astype(np.float32)
    # Beside one large value, each of the rest of a segment would round away.
    values[index == 1], values[0], index[0] = 3e-8, 1, 1
    got = np.asarray(jax.jit(segment_sum, static_argnums=2)(values, index, size))
    error = abs(got - exact_sum(values, index, size))
    assert (error <= 1e-6 * exact_sum(abs(values), index, size)).all()


@pytest.mark.parametrize("size", [4, 40])
@pytest.mark.thorough
def test_extreme_values_stay_in_their_segment(size):
    values, index = rows(20_012, size)
    values[:6], index[:6] = [np.nan, np.inf, 1e38, 2e38, np.nan, np.inf], [0, 1, 2, 2, size, size]
    kernel, want = partial(everything, size=size), partial(oracle, size=size)
    assert_close(jax.jit(kernel)(values, index), want(values, index))
    values[-1], index[-1] = np.nan, 1
    assert_rows_stay_put(kernel, want, values, index, most=4 * (size + 1))


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.thorough
def test_derivatives(size):
    values, index = rows(20_011, size)
    factor = np.arange(1, size + 2, dtype=np.float32)
    factor[size] = 0

    @jax.jit
    def derivatives(x):
        total, top = (partial(f, index=index, size=size) for f in (segment_sum, segment_max))
        gradients = (jax.grad(lambda x, f=f: f(x) @ factor[:size])(x) for f in (total, top))
        return *gradients, jax.jvp(total, (x,), (2 * x,))[1]

    of_sum, of_max, forward = derivatives(values)
    np.testing.assert_array_equal(of_sum, factor[index])
    np.testing.assert_array_equal(forward, 2 * exact_sum(values, index, size))
    is_top = values == exact_max(values, index, size + 1)[index]
    assert_close(of_max, is_top * factor[index] / np.bincount(index, is_top)[index])


def labels(n, size):
    rng = np.random.default_rng(2)
    truth, other = rng.integers(0, size, (2, n), dtype=np.int32)
    guess, dropped = np.where(rng.random(n) < 0.5, truth, other), rng.random(n) < 0.1
    return np.where(dropped, size, truth), np.where(dropped, size, guess)


def exact_counts(truth, guess, weight, size):
    hit = truth == guess
    sides = (hit, truth), (~hit, guess), (~hit, truth)
    return tuple(exact_sum(weight * side, label, size) for side, label in sides)


@pytest.mark.parametrize("size", [2, 10, 300])
@pytest.mark.thorough
def test_class_counts(size):
    truth, guess = labels(20_012, size)
    # A difference of totals would lose the light misses beside the heavy hits.
    weight = np.where(truth == guess, 1e6, 1e-3).astype(np.float32)
    kernel = partial(class_counts, size=size)
    plain, weighted = jax.jit(lambda t, g, w: (kernel(t, g, None), kernel(t, g, w)))(
        truth, guess, weight
    )
    assert {part.dtype for part in plain} == {np.dtype("int32")}
    np.testing.assert_array_equal(plain, exact_counts(truth, guess, 1, size))
    np.testing.assert_allclose(weighted, exact_counts(truth, guess, weight, size), rtol=1e-6)
    want = partial(exact_counts, size=size)
    assert_rows_stay_put(kernel, want, truth, guess, weight, most=8 * (size + 1))


@pytest.mark.thorough
@pytest.mark.parametrize("size", [3, 40])
def test_composes(size, monkeypatch):
    monkeypatch.setattr(count, "_CHUNK_FROM", 2**14)
    assert_composes(partial(everything, size=size), partial(oracle, size=size), *rows(20_011, size))
