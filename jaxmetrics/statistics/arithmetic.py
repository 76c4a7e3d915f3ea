"""Division and roots whose values and gradients stay finite where a formula is undefined."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike


def real(x: Any) -> Array:
    """`x` in the default float type."""
    return jnp.asarray(x).astype(float)


def exactly_real(x: Any) -> Any:
    """A NumPy or JAX array as floats, with NaN for an integer that they cannot hold."""
    wide = x.astype(float)
    return x.__array_namespace__().where(wide.astype(x.dtype) == x, wide, jnp.nan)


def ratio(numerator: ArrayLike, denominator: ArrayLike, otherwise: ArrayLike = jnp.nan) -> Array:
    """The quotient, or `otherwise` where the denominator is zero."""
    top, bottom = real(numerator), real(denominator)
    undefined = bottom == 0
    # XLA turns division by a constant or a broadcast into a product with the reciprocal, and then
    # 41 / 41 is not 1. A divisor that depends on the numerator keeps the true division.
    quotient = top / jnp.where(undefined | jnp.isnan(top), 1, bottom)
    return jnp.where(undefined, real(otherwise), quotient)


def root(x: Array) -> Array:
    """The square root, with gradient zero at zero."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


def magnitude(x: Array) -> Array:
    """The absolute value, with gradient zero at zero."""
    return jnp.where(x == 0, 0, jnp.abs(x))


def clamp(x: Array, low: float, high: float) -> Array:
    """`x` kept inside a range that only rounding can leave, with its gradient untouched."""
    return x + lax.stop_gradient(jnp.clip(x, low, high) - x)


def unit_scale(total: Array) -> Array:
    """A power of two near `1 / total`: an exact factor that keeps products of weights in range."""
    _, exponent = jnp.frexp(lax.stop_gradient(real(total)))
    return jnp.ldexp(jnp.ones_like(real(total)), -exponent)


def others(x: Array) -> Array:
    """For each entry of the last axis, the sum of the rest, accurate beside a dominant entry."""
    place = lax.broadcasted_iota(jnp.int32, x.shape, x.ndim - 1)
    largest = place == jnp.argmax(x, axis=-1, keepdims=True).astype(jnp.int32)
    rest = jnp.where(largest, 0, x).sum(-1, keepdims=True, dtype=x.dtype)
    return jnp.where(largest, rest, x.sum(-1, keepdims=True, dtype=x.dtype) - x)


def weighted_mean(values: Array, weights: Array, otherwise: ArrayLike = jnp.nan) -> Array:
    """The mean along the last axis. An entry of weight zero is left out, even if it is NaN."""
    weights = real(weights)
    values = jnp.where((weights == 0) & ~jnp.isfinite(values), 0, values)
    return ratio((values * weights).sum(-1), weights.sum(-1), otherwise)


def along_rows(x: Array, like: Array) -> Array:
    """`x` with trailing axes of size 1, to broadcast against the leading axes of `like`."""
    return x.reshape(x.shape + (1,) * (like.ndim - x.ndim))


def least_of(dtype: jnp.dtype) -> float | int:
    """The identity of `maximum`."""
    return -jnp.inf if jnp.issubdtype(dtype, jnp.floating) else int(jnp.iinfo(dtype).min)
