"""Arithmetic that keeps its digits, and whose gradients stay finite where it is undefined."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxmetrics.kernels.divide import divide
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.kernels.reductions import sum_rows
from jaxmetrics.kernels.varying import varying_like

AnyArray = TypeVar("AnyArray", Array, np.ndarray)


def is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def real(x: object) -> Array:
    """`x` in the default float type."""
    return jnp.asarray(x).astype(float)


def is_wide(x: Array) -> bool:
    """Whether `x` holds integers with more digits than the default float has."""
    return not is_float(x) and x.dtype.itemsize >= jnp.result_type(float).itemsize


def real_unless_wide(x: Array) -> Array:
    """`x` in the default float type, unless it holds integers that this would round."""
    return x if is_wide(x) else real(x)


def difference(a: Array, b: Array) -> Array:
    """`a - b` as a float. Wide integers are subtracted before they are rounded."""
    return Pair.of(b).gap_to(Pair.of(a)) if is_wide(a) or is_wide(b) else real(a) - real(b)


def exactly_real(x: AnyArray) -> AnyArray:
    """A NumPy or JAX array as floats, with NaN for an integer that they cannot hold."""
    wide = x.astype(float)
    return x.__array_namespace__().where(wide.astype(x.dtype) == x, wide, jnp.nan)


@jax.jit(inline=True)  # Traced once for each shape.
def ratio(numerator: ArrayLike, denominator: ArrayLike, otherwise: ArrayLike = jnp.nan) -> Array:
    """The quotient, or `otherwise` where the denominator is zero."""
    top = real(numerator)
    bottom = real(denominator)
    undefined = bottom == 0
    # A divisor that depends on the numerator keeps XLA from multiplying by a rounded reciprocal.
    divisor = jnp.where(undefined | jnp.isnan(top), 1, bottom)
    quotient = divide(*varying_like((jnp.broadcast_to(top, divisor.shape), divisor), ()))
    return jnp.where(undefined, real(otherwise), quotient)


def least_square(dtype: np.dtype) -> float:
    """The tiny positive value that stands in for a square that underflows."""
    return float(jnp.finfo(dtype).tiny) * 2**6


def square(x: Array) -> Array:
    """x², which is 0 only for 0. One that underflows leaves `least_square` as a trace."""
    return x * x + lax.stop_gradient(jnp.minimum(abs(x), least_square(x.dtype)))


def weighted(x: Array, weight: Array) -> Array:
    """The product. In float32 it is 0 only if a factor is: an underflow leaves the least float.

    That is added to every product, as a choice would keep a CPU from vectorising the sum. Float64
    has range enough to go without.
    """
    if weight.dtype == jnp.float64:
        return x * weight
    trace = _lesser(abs(x), _lesser(weight, jnp.finfo(weight.dtype).tiny))
    return x * weight + lax.stop_gradient(trace)


def _lesser(a: Array, b: ArrayLike) -> Array:
    """One instruction on a CPU, where `jnp.minimum` takes three to pass on a NaN."""
    return jnp.where(a < b, a, b)


def without_trace(mean: Array) -> Array:
    """A mean of `square`s as a result: 0 if they underflowed, and NaN if their sum overflowed."""
    trace = lax.stop_gradient(jnp.minimum(mean, least_square(mean.dtype)))
    return jnp.where(mean < jnp.inf, mean - trace, jnp.nan)


def shifted_rows(z: Array) -> Array:
    """Logits of a softmax as floats. Wide integers are first measured from their row's greatest."""
    return difference(z, z.max(1, keepdims=True)) if is_wide(z) else real(z)


def root(x: Array) -> Array:
    """The square root, with gradient zero at zero."""
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


@jax.custom_jvp
def magnitude(x: Array) -> Array:
    """The absolute value, with gradient zero at zero."""
    return jnp.abs(x)


magnitude.defjvps(lambda slope, _, x: jnp.where(x == 0, 0, jnp.where(x > 0, slope, -slope)))


def clamp(x: Array, low: float, high: float) -> Array:
    """`x` kept inside a range that only rounding can leave, with its gradient untouched."""
    return x + lax.stop_gradient(jnp.clip(x, low, high) - x)


def unit_scale(total: Array) -> Array:
    """A power of two near `1 / total`: an exact factor that keeps products of weights in range."""
    _, exponent = jnp.frexp(lax.stop_gradient(real(total)))
    return jnp.ldexp(jnp.ones_like(real(total)), -exponent)


def others(x: Array) -> Array:
    """For each entry of the last axis, the sum of the rest, accurate beside a dominant entry."""
    if not is_float(x):
        return sum_rows(jnp.moveaxis(x, -1, 0))[..., None] - x
    place = lax.broadcasted_iota(jnp.int32, x.shape, x.ndim - 1)
    largest = place == jnp.argmax(x, axis=-1, keepdims=True).astype(jnp.int32)
    without_largest = jnp.where(largest, 0, x).sum(-1, keepdims=True, dtype=x.dtype)
    return jnp.where(largest, without_largest, x.sum(-1, keepdims=True, dtype=x.dtype) - x)


def weighted_mean(values: Array, weights: Array, otherwise: ArrayLike = jnp.nan) -> Array:
    """The mean along the last axis. An entry of weight zero is left out, even if it is NaN."""
    weights = real(weights)
    values = jnp.where((weights == 0) & ~jnp.isfinite(values), 0, values)
    return ratio((values * weights).sum(-1), weights.sum(-1), otherwise)


def along_rows(x: Array, target: Array) -> Array:
    """`x` with trailing axes of size 1, to broadcast against the leading axes of `target`."""
    return x.reshape(x.shape + (1,) * (target.ndim - x.ndim))
