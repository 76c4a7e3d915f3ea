"""On which side of a line a point lies, decided exactly for integer coordinates."""

import jax.numpy as jnp
from jax import Array

Point = tuple[Array, Array]
# Coordinates that are float sums are taken to be uncertain by this many roundings.
ROUNDINGS = 2


def multiply_high(a: Array, b: Array) -> Array:
    """The upper word of a product of two uint32, without 64-bit integers."""
    a_high = a >> 16
    a_low = a & 0xFFFF
    b_high = b >> 16
    b_low = b & 0xFFFF
    middle = a_high * b_low + (a_low * b_low >> 16)
    return a_high * b_high + (middle >> 16) + ((a_low * b_high + (middle & 0xFFFF)) >> 16)


def uncertainty(x: Array) -> Array:
    """How far rounding may have moved a running sum: nothing, for integers."""
    if jnp.issubdtype(x.dtype, jnp.integer):
        return jnp.zeros_like(x)
    return x * (ROUNDINGS * float(jnp.finfo(x.dtype).eps))


def height(start: Point, point: Point, end: Point) -> Array:
    """Twice the area of the triangle, positive if `point` lies above the line from start to end.

    Neither coordinate may fall from `start` to the others. The sign is exact for integers. For
    floats, whose products must not overflow, an area within their `uncertainty` is zero.
    """
    x, y = _offset(start, point)
    width, rise = _offset(start, end)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return _difference_of_products(y, width, x, rise)
    area = y * width - x * rise
    noise = sum(
        uncertainty(corner_x) * lever_y + uncertainty(corner_y) * lever_x
        for (corner_x, corner_y), (lever_x, lever_y) in ((point, (width, rise)), (end, (x, y)))
    )
    return jnp.where(abs(area) > noise, area, 0)


def _offset(start: Point, end: Point) -> Point:
    return end[0] - start[0], end[1] - start[1]


def _difference_of_products(a: Array, b: Array, c: Array, d: Array) -> Array:
    """`a * b - c * d` of non-negative integers, as a float whose sign is exact."""
    a, b, c, d = (x.astype(jnp.uint32) for x in (a, b, c, d))
    high_ab = multiply_high(a, b)
    low_ab = a * b
    high_cd = multiply_high(c, d)
    low_cd = c * d
    # The low word is read as signed, so that a small negative area does not cancel against 2**32.
    low = (low_ab - low_cd).astype(jnp.int32)
    high = (high_ab - high_cd).astype(jnp.int32) - (low_ab < low_cd).astype(jnp.int32) - (low >> 31)
    return high.astype(float) * 2.0**32 + low.astype(float)
