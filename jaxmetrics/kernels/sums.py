"""Sums and maxima over the rows of an array."""

import jax.numpy as jnp
from jax import Array


def sum_rows(x: Array) -> Array:
    """The sum over axis 0, in the type of `x`."""
    return jnp.sum(x, axis=0, dtype=x.dtype)


def sum_each(xs: tuple[Array, ...]) -> tuple[Array, ...]:
    """`sum_rows` of each array."""
    return tuple(sum_rows(x) for x in xs)


def max_rows(x: Array) -> Array:
    """The maximum over axis 0."""
    return jnp.max(x, axis=0)
