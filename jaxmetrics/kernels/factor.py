"""A matrix A with AᵀA equal to a covariance, which may be singular, and how far two are apart."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.dispatch import cpu_only
from jaxmetrics.kernels.loops import row_by_row

product = partial(jnp.matmul, precision=lax.Precision.HIGHEST)


@jax.custom_jvp
def factor(covariance: Array, rank: Array) -> tuple[Array, Array]:
    """The factor, and the correlations' eigenvalues in ascending order, as shares of the greatest.

    A square root magnifies noise: 1e-7 in an eigenvalue of 0 becomes 3e-4. So at most `rank`
    eigenvalues are kept, and none that is as small as the negative ones show the noise to be.
    """
    variance = covariance.diagonal()
    scale = jnp.sqrt(jnp.where(variance > 0, variance, 1))
    values, vectors = jnp.linalg.eigh(covariance / scale[:, None] / scale[None])
    noise = jnp.maximum(-values[0], 0)
    place = jnp.arange(len(values), 0, -1, dtype=values.dtype)
    roots = jnp.sqrt(jnp.where((values <= 2 * noise) | (place > rank), 0, values))
    return roots[:, None] * vectors.T * scale[None], values / jnp.maximum(values[-1], 1)


@factor.defjvp
def _factor_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """The derivative of one valid factor. That of eigenvectors is infinite if eigenvalues tie."""
    a, shares = factor(*primals)
    inverse = jnp.linalg.pinv(a, rtol=4 * jnp.finfo(a.dtype).eps)
    slope = product(inverse.T, tangents[0])
    return (a, shares), (slope - product(slope, product(inverse, a)) / 2, jnp.zeros_like(shares))


def misfit(a: Array, b: Array) -> tuple[Array, Array]:
    """The least |A − UB|² for a rotation U, and the singular values of ABᵀ that it comes from.

    Eigenvalues of the covariances' product would square the noise.
    """
    singular_values = jnp.linalg.svd(product(a, b.T), compute_uv=False)
    return (a * a).sum() + (b * b).sum() - 2 * singular_values.sum(), singular_values


def misfit_in_float64(a: Array, b: Array, is_wanted: Array) -> Array:
    """The `misfit` of float32 factors, computed in float64, with no gradient.

    The result is NaN unless `is_wanted` is True and the program can only run on a CPU. A user's
    trace gets NaN, as it may be exported for a TPU too, which has no such SVD.
    """

    def in_float64(a: Array, b: Array) -> Array:
        with jax.enable_x64(True):
            return misfit(a.astype(np.float64), b.astype(np.float64))[0].astype(a.dtype)

    def not_computed(a: Array, b: Array) -> Array:
        return jnp.full((), jnp.nan, a.dtype)

    if not cpu_only.value:
        return not_computed(a, b)
    if_wanted = row_by_row(
        lambda a, b, is_wanted: lax.cond(is_wanted, in_float64, not_computed, a, b)
    )
    return if_wanted(*lax.stop_gradient((a, b, is_wanted)))
