"""Numbers held as the sum of two floats, for twice the precision without float64."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Pair(NamedTuple):
    """The number `high + low`. In float32 it holds every integer up to 2**48 exactly."""

    high: Array
    low: Array

    @classmethod
    def of(cls, x: Array) -> "Pair":
        """A float, or an integer with the digits that one float would drop."""
        high = x.astype(float)
        if jnp.issubdtype(x.dtype, jnp.integer):
            tail = x & 0xFF
            return two_sum((x - tail).astype(float), tail.astype(float))
        return cls(high, jnp.zeros_like(high))

    @property
    def value(self) -> Array:
        """The nearest float of the default type, which may be wider than the parts."""
        return self.high.astype(float) + self.low.astype(float)

    def plus(self, other: "Pair") -> "Pair":
        """The sum, to the precision of a pair."""
        high, low = two_sum(self.high, other.high), two_sum(self.low, other.low)
        partial = two_sum(high.high, high.low + low.high)
        return two_sum(partial.high, partial.low + low.low)

    def gap_to(self, other: "Pair") -> Array:
        """`other - self` as one float, accurate however close the two are."""
        return (other.high - self.high) + (other.low - self.low)


def two_sum(a: Array, b: Array) -> Pair:
    """The rounded sum and its exact rounding error (Knuth). An infinite sum has no error."""
    total = a + b
    from_b = total - a
    error = (a - (total - from_b)) + (b - from_b)
    return Pair(total, jnp.where(jnp.isfinite(total), error, 0))
