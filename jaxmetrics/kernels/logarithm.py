"""The logarithm of a ratio, accurate near 1, in arithmetic that a CPU vectorises and fuses."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax


@jax.custom_jvp
def log_ratio(top: Array, bottom: Array, gap: Array) -> Array:
    """log(top / bottom), for positive floats of one shape and type. `gap` is `top - bottom`.

    The ratio is 2ᵏ (1 + s) / (1 − s), with k read from the bits and |s| ≤ 0.2. The logarithm of the
    second factor is 2 (s + s³/3 + s⁵/5 + …). Where k is 0, s comes from `gap`, which may be known
    more exactly than its ends. XLA's own float64 logarithm takes one number at a time.
    """
    info, integer = jnp.finfo(top.dtype), jnp.dtype(f"i{top.dtype.itemsize}")
    digits, bias = info.nmant, info.maxexp - 1
    a, b = (lax.bitcast_convert_type(x, integer) for x in (top, bottom))
    k = (a - b + (1 << digits - 1)) >> digits
    shift = bias + 1 - (a >> digits)  # Brings `top` between 2 and 4, where nothing overflows.
    high, low, scale = (
        lax.bitcast_convert_type(x, top.dtype)
        for x in (a + (shift << digits), b + (shift + k << digits), shift + bias << digits)
    )
    s = jnp.where(k == 0, gap * scale, high - low) / (high + low)
    square, series = s * s, jnp.zeros_like(s)
    for power in range(2 * math.ceil(digits / 5) + 1, 0, -2):
        series = series * square + 2 / power
    return k.astype(jnp.int32).astype(top.dtype) * math.log(2) + s * series


@log_ratio.defjvp
def _log_ratio_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    return log_ratio(*primals), tangents[0] / primals[0] - tangents[1] / primals[1]
