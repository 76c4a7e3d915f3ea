"""On which side of a line a point lies, decided exactly for integer coordinates."""

import jax.numpy as jnp
from jax import Array

Point = tuple[Array, Array]
# Coordinates that are float sums are taken to be uncertain by this many roundings.
ROUNDINGS = 2


def multiply_high(a: Array, b: Array) -> Array:
    """The upper word of a product of two uint32, without 64-bit integers."""
    a1, a0, b1, b0 = a >> 16, a & 0xFFFF, b >> 16, b & 0xFFFF
    middle = a1 * b0 + (a0 * b0 >> 16)
    return a1 * b1 + (middle >> 16) + ((a0 * b1 + (middle & 0xFFFF)) >> 16)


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
    (x, y), (width, rise) = ((p[0] - start[0], p[1] - start[1]) for p in (point, end))
    if jnp.issubdtype(x.dtype, jnp.floating):
        area = y * width - x * rise
        noise = sum(
            uncertainty(a[0]) * b[1] + uncertainty(a[1]) * b[0]
            for a, b in ((point, (width, rise)), (end, (x, y)))
        )
        return jnp.where(abs(area) > noise, area, 0)
    x, y, width, rise = (v.astype(jnp.uint32) for v in (x, y, width, rise))
    (high_a, low_a), (high_b, low_b) = (
        (multiply_high(a, b), a * b) for a, b in ((y, width), (x, rise))
    )
    # The low word is read as signed, so that a small negative area does not cancel against 2**32.
    low = (low_a - low_b).astype(jnp.int32)
    high = (high_a - high_b).astype(jnp.int32) - (low_a < low_b).astype(jnp.int32) - (low >> 31)
    return high.astype(float) * 2.0**32 + low.astype(float)
