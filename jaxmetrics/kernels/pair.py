"""Numbers held as the sum of two floats, for twice the precision without float64."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax


class Pair(NamedTuple):
    """The number `high + low`. In float32 it holds every integer up to 2**48 exactly."""

    high: Array
    low: Array

    @classmethod
    def of(cls, x: Array) -> "Pair":
        """A float, or an integer with the digits that one float would drop."""
        if jnp.issubdtype(x.dtype, jnp.integer) and x.dtype.itemsize >= 4:
            return _of_wide_integer(x)
        high = x.astype(float)
        return cls(high, jnp.zeros_like(high))

    @property
    def value(self) -> Array:
        """The nearest float of the default type, which may be wider than the parts."""
        return self.high.astype(float) + self.low.astype(float)

    def plus(self, other: "Pair") -> "Pair":
        """The sum, to the precision of a pair."""
        high = two_sum(self.high, other.high)
        low = two_sum(self.low, other.low)
        partial = two_sum(high.high, high.low + low.high)
        return two_sum(partial.high, partial.low + low.low)

    def times(self, factor: Array) -> "Pair":
        """The product, to the precision of one float."""
        return two_sum(self.high * factor, self.low * factor)

    def narrowed(self) -> "Pair":
        """A pair of float64 as a pair of float32."""
        high = self.high.astype(jnp.float32)
        low = (self.high - high.astype(self.high.dtype)) + self.low
        return Pair(high, jnp.where(jnp.isfinite(high), low, 0).astype(jnp.float32))

    def gap_to(self, other: "Pair") -> Array:
        """`other - self` as one float, accurate however close the two are."""
        return (other.high - self.high) + (other.low - self.low)


@jax.jit(inline=True)  # Traced once for each shape.
def _of_wide_integer(x: Array) -> Pair:
    # Without its lowest 8 or 11 bits, the integer fits a float of its own width exactly.
    tail = x & (0xFF if x.dtype.itemsize == 4 else 0x7FF)
    head = (x - tail).astype(float)
    high = x.astype(float)
    return Pair(high, (head - high) + tail.astype(float))


def is_pair(node: object) -> bool:
    """The `is_leaf` by which a tree is taken apart into whole pairs."""
    return isinstance(node, Pair)


def sum_and_error(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum of two arrays of one type, and its exact rounding error (Knuth)."""
    total = lax.add(a, b)
    from_b = lax.sub(total, a)
    return total, lax.add(lax.sub(a, lax.sub(total, from_b)), lax.sub(b, from_b))


def two_sum(a: Array, b: Array) -> Pair:
    """The exact sum. An infinite one has no low part."""
    total, error = sum_and_error(a, b)
    return Pair(total, lax.select(lax.is_finite(total), error, lax.full_like(error, 0)))
