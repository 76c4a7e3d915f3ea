import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxmetrics.kernels.reductions import (
    leading,
    max_rows,
    recomputed,
    sum_columns,
    sum_each,
    sum_rows,
)
from tests.kernels.checks import assert_composes, assert_rows_stay_put

pytestmark = [pytest.mark.optimised, pytest.mark.usefixtures("branch")]


def whole_numbers(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)


def everything(x, y):
    return sum_each((x, y)), sum_each((x.astype(jnp.int32), y)), max_rows(x)


def oracle(x, y):
    return (x.sum(0), y.sum(0)), (x.sum(0), y.sum(0)), x.max(0)


@pytest.mark.parametrize("shape", [(1,), (2**14,), (20_011, 1), (3001, 2, 3)])
def test_every_row_counts_once(shape):
    x, y = whole_numbers(shape) - 99, whole_numbers(shape)[::-1]
    x[-1] = -0.0
    got = jax.jit(everything)(x, y)
    jax.tree.map(np.testing.assert_array_equal, got, oracle(x, y))


def test_integers_keep_their_type_under_x64():
    x = whole_numbers(20_011, np.int32) - 200
    with jax.enable_x64(True):
        total, top = jax.jit(lambda x: (sum_rows(x), max_rows(x)))(x)
    assert total.dtype == top.dtype == np.int32
    assert (int(total), int(top)) == (x.sum(), x.max())


@pytest.mark.parametrize(
    ("shape", "dtype", "rtol"),
    [
        ((10**7 + 1,), "float32", 1e-6),
        ((10**6, 3), "float32", 1e-6),
        ((10**6, 3), "float64", 1e-14),
    ],
)
def test_equal_terms_do_not_drift(shape, dtype, rtol):
    x = np.full(shape, 0.1, dtype)
    with jax.enable_x64(dtype == "float64"):
        np.testing.assert_allclose(jax.jit(sum_rows)(x), float(x.flat[0]) * len(x), rtol=rtol)


@pytest.mark.parametrize("n", [50, 10_000, 100_003])
def test_nan_and_infinity_reach_their_own_column(n):
    x = np.ones((n, 4), np.float32)
    x[5, :3], x[-1, 2] = [np.nan, np.inf, np.inf], -np.inf
    total, top, alone = jax.jit(lambda x: (sum_rows(x), max_rows(x), max_rows(x[:, 0])))(x)
    np.testing.assert_array_equal(total, [np.nan, np.inf, np.nan, n])
    np.testing.assert_array_equal(top, [np.nan, np.inf, np.inf, 1])
    assert np.isnan(alone)


def test_gradients_with_tied_maxima():
    x = whole_numbers(20_011)
    is_top = x == x.max()
    gradient = jax.jit(jax.grad(lambda x: sum_rows(x * x) + max_rows(x)))(x)
    np.testing.assert_allclose(gradient, 2 * x + is_top / is_top.sum(), rtol=1e-6)


@pytest.mark.parametrize("width", [1, 32, 100, 300])
def test_sum_columns(width):
    x = whole_numbers((3, width))
    np.testing.assert_array_equal(jax.jit(sum_columns)(x), x.sum(1))


def test_the_terms_are_not_written_to_memory(branch):
    if branch == "accelerator":
        pytest.skip("the accelerator branch leaves fusion to its own compiler")
    y = jax.ShapeDtypeStruct((10**6 + 1, 1), np.float32)
    for kernel in (sum_rows, max_rows):
        reduce = jax.jit(lambda y, kernel=kernel: kernel(jnp.where(y > 0, jnp.log(y), jnp.nan)))
        assert reduce.lower(y).compile().memory_analysis().temp_size_in_bytes < 10**6


@pytest.mark.parametrize("size", [5, 128, 384])
def test_leading(size):
    counts = np.arange(size + 1, dtype=np.int32)
    got = jax.jit(leading, static_argnums=0)(size, counts)
    np.testing.assert_array_equal(got, np.arange(size) < counts[:, None])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_recomputed_changes_no_value(dtype):
    info = np.finfo(dtype)
    x = np.array([-0.0, info.tiny, 1 + info.eps, info.max, -np.inf, np.nan], dtype)
    with jax.enable_x64(dtype is np.float64):
        assert np.asarray(jax.jit(recomputed)(x)).tobytes() == x.tobytes()


@pytest.mark.thorough
def test_composes():
    assert_composes(everything, oracle, whole_numbers(20_011), whole_numbers(20_011) + 1)


def test_sharded_rows():
    x, y = whole_numbers((20_004, 3)), whole_numbers((20_004, 3)) + 1
    assert_rows_stay_put(everything, oracle, x, y, most=3)
    x[-1, 0] = np.nan
    assert_rows_stay_put(max_rows, lambda x: x.max(0), x, most=3)
