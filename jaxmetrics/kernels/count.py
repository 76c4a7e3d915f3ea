"""Counts, sums and maxima by segment. A row whose index equals `size` is dropped."""

import jax
import jax.numpy as jnp
from jax import Array


def bincount(index: Array, size: int) -> Array:
    """How many rows each segment has, as int32."""
    return segment_sum(jnp.ones(index.shape, jnp.int32), index, size)


def segment_sum(values: Array, index: Array, size: int) -> Array:
    """The sum of each segment's rows."""
    return jax.ops.segment_sum(values, index, size)


def segment_max(values: Array, index: Array, size: int) -> Array:
    """The maximum of each segment's rows: -inf or the least integer if it has none."""
    return jax.ops.segment_max(values, index, size)


def class_counts(
    y_true: Array, y_pred: Array, weight: Array | None, size: int
) -> tuple[Array, Array, Array]:
    """Each class's true positives, false positives and false negatives."""
    weight = jnp.ones(y_true.shape, jnp.int32) if weight is None else weight
    hit = y_true == y_pred
    return (
        segment_sum(weight, jnp.where(hit, y_true, size), size),
        segment_sum(weight, jnp.where(hit, size, y_pred), size),
        segment_sum(weight, jnp.where(hit, size, y_true), size),
    )
