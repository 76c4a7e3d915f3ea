"""Queries that retrieved nothing: every item is masked, yet `num_relevant` says that some exist.

Any other row without a cell is padding, and does not exist.
"""

import jax.numpy as jnp

from jaxmetrics.inputs.arguments import Arrays, first_array
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import along_rows
from jaxmetrics.statistics.base import PyTree


def may_hold_empty_lists(arrays: Arrays, samples: Shape) -> bool:
    """Whether the truth has numbers of relevant items beside it, and the mask goes by item."""
    if not isinstance(arrays.y_true, tuple) or arrays.where is None:
        return False
    row_axes = 1 if arrays.format.sample_ndim is None else len(samples)
    has_items = first_array(arrays.y_pred).ndim == row_axes + 1
    return has_items and arrays.where.ndim == row_axes + 1 and arrays.where.shape[-1] > 1


def are_empty(arrays: Arrays) -> PyTree:
    """For each list, whether it retrieved nothing. The arrays may be NumPy's or JAX's."""
    count = arrays.y_true[1]
    if count.ndim == arrays.where.ndim:
        count = count[..., 0]
    return ~(arrays.where != 0).any(-1) & (count > 0)


def with_stand_ins(arrays: Arrays) -> Arrays:
    """For flat JAX arrays: an empty list gets one irrelevant item, and so scores 0."""
    (truth, count), scores, where = arrays.y_true, arrays.y_pred, arrays.where
    is_empty = are_empty(arrays)
    is_first = jnp.arange(where.shape[1]) == 0
    no_hit = 0 if truth.ndim == 2 else 1  # A gain, or the column of the one relevant item.

    def filled(x: PyTree, entries: PyTree, value: int) -> PyTree:
        return jnp.where(along_rows(entries, x), jnp.asarray(value, x.dtype), x)

    return arrays._replace(
        y_true=(filled(truth, is_empty, no_hit), count),
        y_pred=filled(scores, is_empty, 1),
        where=filled(where, is_empty[:, None] & is_first[None], 1),
    )
