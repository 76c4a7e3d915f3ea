"""Sorting, scanning, selecting and drawing, on both branches and on either side of each switch."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from jaxmetrics.kernels.cross import height
from jaxmetrics.kernels.draw import draw_counts
from jaxmetrics.kernels.keys import from_order_key, order_key
from jaxmetrics.kernels.scan import compact, fill_back, running_sum, running_sums
from jaxmetrics.kernels.select import order_statistics
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.kernels.sweep import sweep
from tests.kernels.checks import assert_composes

pytestmark = pytest.mark.optimised
both_branches = pytest.mark.usefixtures("branch")


def awkward(n, dtype, seed=0):
    """Every bit pattern, a narrow range, few values, one value, sorted and reversed."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    anything = rng.integers(0, 256, n * dtype.itemsize, np.uint8).view(dtype)
    anything = np.where(anything == anything, anything, dtype.type(0))
    shapes = 100 + rng.random(n), rng.integers(-2, 3, n) * -1.0, np.ones(n), np.arange(n) % 2**7
    return [anything, *(x.astype(dtype) for x in shapes), np.sort(anything)[::-1]]


def slow_sweep(positive, score, weight=None, present=None):
    weight = np.ones(len(score)) if weight is None else np.float64(weight)
    if present is not None:
        weight, score = weight * present, np.where(present, score, score[present].min())
    order = np.argsort(score)[::-1]
    ends = len(score) - 1 - np.searchsorted(score[order][::-1], score[order])
    return score[order], *((weight * side)[order].cumsum()[ends] for side in (positive, ~positive))


@both_branches
@pytest.mark.parametrize(
    ("n", "dtype"),
    [
        (1, "f4"),
        (33, "i4"),
        (257, "f4"),
        pytest.param(2049, "i1", marks=pytest.mark.thorough),
        pytest.param(3001, "f2", marks=pytest.mark.thorough),
        pytest.param(40_003, "i4", marks=pytest.mark.thorough),
        (70_001, "f4"),
        pytest.param(5000, "f8", marks=pytest.mark.thorough),
    ],
)
@pytest.mark.thorough
def test_sweep_and_argsort(n, dtype):
    rng = np.random.default_rng(1)
    positive, present = rng.random(n) < 0.3, np.append(True, rng.random(n - 1) < 0.7)
    weight, segments = np.float32(rng.integers(0, 8, n)) / 4, rng.integers(0, 300, n, np.int32)

    @jax.jit
    def run(x):
        swept = [sweep(positive, x, *more) for more in ((), (None, present), (weight, present))]
        return swept, argsort(x, present, segments, 300)

    with jax.enable_x64(dtype == "f8"):
        for x in awkward(n, dtype):
            swept, order = run(x)
            for got, more in zip(swept, ((), (None, present), (weight, present)), strict=True):
                for a, b in zip(got, slow_sweep(positive, x, *more), strict=True):
                    assert_array_equal(a, b)
            want = np.flatnonzero(present)[np.lexsort((x[present], segments[present]))]
            assert_array_equal(np.asarray(order)[: len(want)], want)


@pytest.mark.thorough
def test_the_narrow_digits_of_a_long_sort():
    rng = np.random.default_rng(2)
    positive, score = rng.random(2**22 + 5) < 0.5, rng.standard_normal(2**22 + 5, np.float32)
    for a, b in zip(jax.jit(sweep)(positive, score), slow_sweep(positive, score), strict=True):
        assert_array_equal(a, b)


@pytest.mark.thorough
@both_branches
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.exhaustive
def test_sweep_composes(weighted):
    rng = np.random.default_rng(3)
    arrays = (
        rng.random(300) < 0.5,
        np.float32(rng.integers(-50, 50, 300)),
        np.float32(rng.random(300)),
    )
    assert_composes(sweep, slow_sweep, *arrays[: 2 + weighted])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.thorough
def test_the_scalar_loops_stay_native(dtype):
    """A loop over the rows that XLA runs step by step is a hundred times slower, or worse."""

    def loops(flags, x):
        return sweep(flags, x), sweep(flags, x, x), running_sums((x, 2 * x), flags)

    with jax.default_device(jax.devices("cpu")[0]), jax.enable_x64(dtype == "f8"):
        shapes = [jax.ShapeDtypeStruct((100_000,), kind) for kind in (bool, dtype)]
        text = jax.jit(loops).lower(*shapes).compile().as_text()
    native = re.findall(r"to_apply=(%[\w.]+).*xla_cpu_small_call", text)
    long_loops = [
        computation.split()[0]
        for computation in text.split("\n\n")
        if re.search(r'known_trip_count":{"n":"\d{3,}', computation)
    ]
    assert len(long_loops) >= 4 and set(long_loops) <= set(native)


@pytest.mark.parametrize("dtype", ["bool", "u1", "i2", "i4", "f2", "f4"])
def test_keys_turn_back_into_values(dtype):
    x = np.arange(2).astype(bool) if dtype == "bool" else awkward(1000, dtype)[0]
    assert_array_equal(from_order_key(order_key(jnp.asarray(x)), x.dtype), x)


@both_branches
@pytest.mark.parametrize("n", [1, 32, 5003])
@pytest.mark.thorough
def test_scans(n):
    rng = np.random.default_rng(4)

    @jax.jit
    def run(x, flags):
        sums = running_sum(flags), running_sum(x, flags), running_sum(x.astype(int), flags)
        return sums, fill_back(x, flags), compact(flags)

    for share in 0, 0.01, 0.5, 1:
        x, flags = np.float32(rng.integers(0, 9, n)), rng.random(n) < share
        (count, *sums), filled, (places, found) = run(x, flags)
        rows = np.flatnonzero(flags)
        assert_array_equal(count, flags.cumsum())
        assert_array_equal(
            sums, [np.concatenate([part.cumsum() for part in np.split(x, rows)])] * 2
        )
        assert_array_equal(filled, x[np.append(rows, n - 1)[np.searchsorted(rows, np.arange(n))]])
        assert found == len(rows)
        assert_array_equal(places, np.pad(rows if len(rows) else [0], (0, n), "edge")[:n])


@both_branches
def test_float_sums_neither_drift_nor_fall():
    x = np.where(np.arange(10**6) % 3 == 0, 0, np.float32(0.1))
    sums = np.asarray(jax.jit(running_sum)(x))
    assert_allclose(sums, np.float64(x).cumsum(), rtol=1e-7)
    assert (np.diff(sums) >= 0).all() and not np.diff(sums)[x[1:] == 0].any()


@pytest.mark.parametrize("n", [1, 2, 1000, 70_001])
def test_selection(n):
    present, select = np.arange(n) % 5 != 1, jax.jit(order_statistics)
    for x in awkward(n, "f4"):
        ordered = np.sort(x[present])
        for low in {0, len(ordered) // 3, len(ordered) // 2, len(ordered) - 1}:
            high = min(low + 1, len(ordered) - 1)
            assert_array_equal(select(x, low, high, present), ordered[[low, high]])


def test_selection_composes():
    x = np.random.default_rng(5).standard_normal(100, np.float32)
    assert_composes(
        lambda x: order_statistics(x, jnp.int32(9), jnp.int32(10)),
        lambda x: tuple(np.sort(x)[9:11]),
        x,
    )


@pytest.mark.thorough
def test_draws_are_multinomial_within_their_ranges():
    start, size = np.repeat([0, 10, 0], [10, 90, 5]), np.repeat([10, 90, 0], [10, 90, 5])
    keys = jax.random.split(jax.random.key(0), 4000)
    counts = np.asarray(jax.vmap(lambda key: draw_counts(key, start, size))(keys))
    assert (counts[:, :10].sum(1) == 10).all() and (counts[:, 10:100].sum(1) == 90).all()
    assert stats.chisquare(counts[:, :100].sum(0)).pvalue > 0.01
    assert counts[:, 10:100].var() == pytest.approx(1 - 1 / 90, rel=0.02)


def test_heights_of_integer_points_have_exact_signs():
    rng = np.random.default_rng(6)
    end = rng.integers(2**29, 2**30, (2, 1000))
    point = end - rng.integers(0, 3, (2, 1000)) * rng.choice([1, 2**25], 1000)
    got = height((0, 0), *(tuple(jnp.asarray(x, "int32")) for x in (point, end)))
    assert_allclose(got, point[1] * end[0] - point[0] * end[1], rtol=3e-7)
