"""Queries that retrieved nothing: every item is masked, yet `num_relevant` says that some exist.

Any other row without a cell is padding, and does not exist.
"""

import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs.call_data import Arrays, first_array
from jaxmetrics.inputs.types import Shape, Vector
from jaxmetrics.statistics.arithmetic import along_rows


def may_hold_empty_lists(arrays: Arrays, samples: Shape) -> bool:
    """Whether the truth has numbers of relevant items beside it, and the mask goes by item."""
    if not isinstance(arrays.y_true, tuple) or arrays.where is None:
        return False
    row_axes = 1 if arrays.format.sample_ndim is None else len(samples)
    has_items = first_array(arrays.y_pred).ndim == row_axes + 1
    return has_items and arrays.where.ndim == row_axes + 1 and arrays.where.shape[-1] > 1


def are_empty(arrays: Arrays) -> Vector:
    """For each list, whether it retrieved nothing. The arrays may be NumPy's or JAX's."""
    _, count = arrays.y_true
    if count.ndim == arrays.where.ndim:
        count = count[..., 0]
    return ~(arrays.where != 0).any(-1) & (count > 0)


def with_stand_ins(arrays: Arrays) -> Arrays:
    """For flat JAX arrays: an empty list gets one irrelevant item, and so scores 0."""
    truth, count = arrays.y_true
    where = arrays.where
    is_empty = jnp.asarray(are_empty(arrays))
    is_first = jnp.arange(where.shape[1]) == 0
    no_hit = 0 if truth.ndim == 2 else 1  # A gain, or the column of the one relevant item.

    def filled(x: Array, entries: Array, value: int) -> Array:
        return jnp.where(along_rows(entries, x), jnp.asarray(value, x.dtype), x)

    return arrays._replace(
        y_true=(filled(truth, is_empty, no_hit), count),
        y_pred=filled(arrays.y_pred, is_empty, 1),
        where=filled(where, is_empty[:, None] & is_first[None], 1),
    )
