"""The logarithm of a ratio, accurate near 1, in arithmetic that a CPU vectorises and fuses."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.reductions import Arrays, recomputed


def polynomial(coefficients: Sequence[float | Array], x: Array) -> Array:
    """Σ cₖ xᵏ, for terms that fall quickly.

    In Horner's rule each step waits for the last. Here the terms are added in pairs, and those in
    pairs (Estrin). The first and greatest comes last, so that the rounding is as in Horner's.
    """
    first, *higher = coefficients
    power = x
    while len(higher) > 1:
        pairs = [a + b * power for a, b in zip(higher[::2], higher[1::2], strict=False)]
        higher = [*pairs, *higher[2 * len(pairs) :]]
        power = power * power
    return first + x * higher[0]


class Logarithm(NamedTuple):
    """A logarithm, and its parts: `value` is k log 2 + 2 `s` + `rest`, for a whole k.

    For a ratio from 0.76 to 1.32, k is 0 and `s` is (top − bottom) / (top + bottom).
    """

    value: Array
    s: Array
    rest: Array


@jax.custom_jvp
def log_in_parts(top: Array, bottom: Array, gap: Array) -> Logarithm:
    """log(top / bottom), for positive floats of one shape and type. `gap` is `top - bottom`.

    The ratio is 2ᵏ (1 + s) / (1 − s), with k read from the bits and |s| ≤ 0.2. The logarithm of the
    second factor is 2 (s + s³/3 + s⁵/5 + …). Where k is 0, s comes from `gap`, which may be known
    more exactly than its ends. XLA's own float64 logarithm takes one number at a time.
    """
    info = jnp.finfo(top.dtype)
    k, s = _split_ratio(top, bottom, gap)
    square = s * s
    terms = math.ceil(info.nmant / 5)  # With |s| ≤ 0.2, each term gains nearly five bits.
    series = square * polynomial([2 / (2 * i + 3) for i in range(terms)], square)
    dropped = info.bits - 32
    whole = (k >> dropped).astype(jnp.int32).astype(top.dtype)
    value = whole * (math.log(2) / 2 ** (info.nmant - dropped)) + s * (2 + series)
    return Logarithm(value=value, s=s, rest=s * series)


def _split_ratio(top: Array, bottom: Array, gap: Array) -> tuple[Array, Array]:
    """The k and s of `log_in_parts`, with k shifted to where a float's exponent lies."""
    info = jnp.finfo(top.dtype)
    digits = info.nmant
    bias = info.maxexp - 1
    integer = jnp.dtype(f"i{top.dtype.itemsize}")
    top_bits, bottom_bits = (lax.bitcast_convert_type(x, integer) for x in (top, bottom))
    exponent_mask = -1 << digits
    # Exponents stay in their place among the bits, as AVX2 cannot shift signed 64-bit integers.
    k = (top_bits - bottom_bits + (1 << (digits - 1))) & exponent_mask
    # This brings `top` between 2 and 4, where nothing overflows.
    shift = ((bias + 1) << digits) - (top_bits & exponent_mask)
    high, low, scale = (
        lax.bitcast_convert_type(x, top.dtype)
        for x in (top_bits + shift, bottom_bits + shift + k, shift + (bias << digits))
    )
    return k, recomputed(jnp.where(k == 0, gap * scale, high - low) / (high + low))


@log_in_parts.defjvp
def _log_jvp(primals: Arrays, tangents: Arrays) -> tuple[Logarithm, Logarithm]:
    log = log_in_parts(*primals)
    slope = tangents[0] / primals[0] - tangents[1] / primals[1]
    square = log.s * log.s
    return log, Logarithm(slope, slope * (1 - square) / 2, slope * square)


def log_ratio(top: Array, bottom: Array, gap: Array) -> Array:
    """The value alone of `log_in_parts`."""
    return log_in_parts(top, bottom, gap).value
