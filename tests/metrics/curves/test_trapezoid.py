"""`auc` takes points, not samples, so it stands outside the matrix of metrics."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxmetrics as jm
from tests.meshes import mesh

SIZES = pytest.mark.parametrize("n", [4, 20_000])


def points(n):
    """A curve that has repeated values of x."""
    rng = np.random.default_rng(0)
    x = np.cumsum(np.arange(n) % 3) / 4
    return np.float32([x, rng.random(n)])


@SIZES
@pytest.mark.parametrize("step", [1, -1])
def test_the_area_is_scikit_learns(n, step):
    x, y = points(n)[:, ::step]
    want = sk.auc(np.float64(x), np.float64(y))
    np.testing.assert_allclose(jm.auc(x, y), want, rtol=1e-12)
    np.testing.assert_allclose(jax.jit(jm.auc)(x, y), want, rtol=1e-6)


@SIZES
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_sharded_points_give_the_same_area(n, kind):
    x, y = points(n)
    sharded = jax.device_put((x, y), NamedSharding(mesh(kind), PartitionSpec("data")))
    np.testing.assert_allclose(jm.auc(*sharded), sk.auc(np.float64(x), np.float64(y)), rtol=1e-6)


def test_the_gradient_is_half_the_width_on_either_side():
    slopes = jax.grad(jm.auc, argnums=1)(jnp.array([0.0, 1, 1, 4]), jnp.ones(4))
    np.testing.assert_array_equal(slopes, [0.5, 0.5, 1.5, 1.5])


@SIZES
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_no_entry_that_is_not_finite_gets_by(n, bad):
    for place in np.ndindex(2, 4):
        data = points(n) * np.float32([[1], [0]])
        data[place[0], [0, 1, -2, -1][place[1]]] = bad
        assert np.isnan(jm.auc(*jnp.asarray(data)))
        with pytest.raises(ValueError, match="NaN or infinity"):
            jm.auc(*data)


@SIZES
def test_one_small_step_back_is_seen(n):
    x, y = points(n)
    x[0] = np.nextafter(x[1], np.float32(1))
    assert np.isnan(jm.auc(jnp.asarray(x), y))
    with pytest.raises(ValueError, match="rise or fall"):
        jm.auc(x, y)
