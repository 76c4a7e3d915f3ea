"""The float64 values of the rows that a stream keeps for sorting.

A state is float32, which may tie such values. So from its first float64 batch on, a stream has
further leaves with their bits. They serve as long as they cover every kept row. Where they do not,
or inside a trace, the state's flags say whether the rounding did harm.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.core.precision import MOST_FALSE_PAIRS, harms_order, varies_too_little
from jaxmetrics.inputs.types import Vector
from jaxmetrics.streaming import format
from jaxmetrics.streaming.format import Flag
from jaxmetrics.streaming.layout import SortKey, StreamLayout, stack_shape_of

SortValues = dict[SortKey, np.ndarray]  # The float64 values by which some rows are sorted.
NOT_STORABLE = (
    "A state dict holds float32, which cannot tell this stream's float64 values apart, so it would "
    "not give this stream's results. Turn on jax_enable_x64 at the start of the program, or save "
    "the stream with pickle."
)


class ExactColumn(NamedTuple):
    """The first `used` rows are in use. Each value is two uint32, which JAX never rounds."""

    bits: Vector
    used: Vector


ExactColumns = tuple[ExactColumn, ...]  # One for each of a layout's `sort_keys`.


def from_bits(bits: Vector) -> np.ndarray:
    """Float64 values, from a last axis of two uint32."""
    return np.ascontiguousarray(jax.device_get(bits)).view(np.float64)[..., 0]


def values_in(
    layout: StreamLayout, columns: ExactColumns, entry: tuple[int, ...] = ()
) -> SortValues:
    """The rows in use, of one state or of one `entry` in a stack of them."""
    values = {}
    for key, column in zip(layout.sort_keys, columns, strict=True):
        used = np.asarray(jax.device_get(column.used))[entry]
        values[key] = from_bits(column.bits)[entry][:used]
    return values


def extended(
    layout: StreamLayout, columns: ExactColumns | None, new_values: SortValues
) -> ExactColumns | None:
    """Append rows on the host. Past the capacity there is no result, so they are left out."""
    if not layout.sort_keys or not new_values:
        return columns
    capacity = layout.capacity or 0
    old_values = values_in(layout, columns) if columns else {}
    longer_columns = []
    for key in layout.sort_keys:
        new_rows = new_values[key]
        old_rows = old_values.get(key, new_rows[:0])
        used = len(old_rows) + len(new_rows)
        if used > capacity:
            return columns
        padded = np.zeros((capacity, *new_rows.shape[1:]))
        np.concatenate([old_rows, new_rows], out=padded[:used])
        bits = padded[..., None].view(np.uint32)
        longer_columns.append(ExactColumn(bits, np.array(used, np.int32)))
    return tuple(longer_columns)


def values_to_check(
    layout: StreamLayout, columns: ExactColumns | None, new_values: SortValues
) -> SortValues:
    """The values in which to look for false ties, once a batch's have been appended.

    Those are the batch's own. To find ties across batches at a cost that stays proportional to the
    rows, they are all values so far whenever their number has passed a power of two.
    """
    if columns is None:
        return new_values
    all_values = values_in(layout, columns)
    key = layout.sort_keys[0]
    rows_now = len(all_values[key])
    rows_before = max(rows_now - len(new_values[key]), 0)
    return all_values if rows_now.bit_length() > rows_before.bit_length() else new_values


def joined(a: ExactColumns, b: ExactColumns) -> ExactColumns:
    """A compiled step: the rows of `b` after those of `a`, for two states or two like stacks."""
    is_stack = a[0].used.ndim > 0
    if is_stack:
        return jax.vmap(joined)(a, b)
    return tuple(map(_join_columns, a, b))


def _join_columns(a: ExactColumn, b: ExactColumn) -> ExactColumn:
    capacity = len(a.bits)
    places = a.used + jnp.arange(capacity, dtype=np.int32)
    bits = jnp.asarray(a.bits).at[places].set(b.bits, mode="drop")
    return ExactColumn(bits, jnp.minimum(a.used + b.used, capacity))


def emptied(columns: ExactColumns) -> ExactColumns:
    """The same shapes and types, with no row in use."""
    return tuple(column._replace(used=column.used * 0) for column in columns)


def rounding_flags(layout: StreamLayout, sort_values: SortValues) -> Flag:
    """Whether float32 changes these values (`ROUNDED`), and would change a result (`HARMED`)."""
    flags = format.NO_FLAG
    for key, values in sort_values.items():
        columns = _columns_that_round(values)
        is_harmed = varies_too_little if key.statistic in layout.by_value else harms_order
        if columns:
            flags |= Flag.ROUNDED
        if any(is_harmed(column) for column in columns):
            flags |= Flag.HARMED
    return flags


def _columns_that_round(values: np.ndarray) -> list[np.ndarray]:
    """The columns of these rows that float32 would change."""
    if not len(values):
        return []
    columns = values.reshape(len(values), -1).T
    with np.errstate(over="ignore"):
        return [x for x in columns if not np.array_equal(x.astype(np.float32), x, equal_nan=True)]


def covers_all_rows(layout: StreamLayout, leaves: Sequence[Vector], columns: ExactColumns) -> bool:
    """Whether every kept row has its exact value, which one from a float32 batch has not."""
    statistics = layout.unflatten(leaves).statistics
    kept_counts = [statistics[key.statistic].used for key in layout.sort_keys]
    exact_counts = [column.used for column in columns]
    return np.array_equal(*jax.device_get((kept_counts, exact_counts)))


def with_exact_values(
    layout: StreamLayout, leaves: Sequence[Vector], columns: ExactColumns
) -> list[Vector]:
    """Concrete leaves in which the kept rows are float64. The columns must cover them all."""
    state = layout.unflatten(leaves)
    statistics = list(state.statistics)
    for key, column in zip(layout.sort_keys, columns, strict=True):
        kept = statistics[key.statistic]
        terms = list(kept.terms)
        terms[key.term] = from_bits(column.bits)
        statistics[key.statistic] = kept._replace(terms=tuple(terms))
    flags = format.without_flags(jax.device_get(state.flags), Flag.ROUNDED | Flag.HARMED)
    return jax.tree.leaves(state._replace(flags=flags, statistics=tuple(statistics)))


def with_rounding_flags(
    layout: StreamLayout, leaves: Sequence[Vector], columns: ExactColumns
) -> list[Vector]:
    """Concrete leaves that stay float32, flagged for what all the exact values show together."""
    flags = np.array(jax.device_get(format.flags_of(leaves)))
    if covers_all_rows(layout, leaves, columns):
        flags = format.without_flags(flags, Flag.HARMED)
    for entry in np.ndindex(stack_shape_of(leaves)):
        rounding = rounding_flags(layout, values_in(layout, columns, entry))
        flags[entry] = format.with_flags(flags[entry], rounding)
    return format.replace_flags(leaves, flags)


def leaves_to_store(
    layout: StreamLayout, leaves: Sequence[Vector], columns: ExactColumns
) -> list[Vector]:
    """The flagged leaves of float32. It raises if they would lose a result that the stream has."""
    flagged = with_rounding_flags(layout, leaves, columns)
    if not covers_all_rows(layout, leaves, columns):
        return flagged
    if format.has_flag(np.asarray(format.flags_of(flagged)), Flag.HARMED).any():
        raise ValueError(NOT_STORABLE)
    for entry in np.ndindex(stack_shape_of(leaves)):
        for key, values in values_in(layout, columns, entry).items():
            if key.statistic not in layout.by_value and _has_false_tie_among_few(values):
                raise ValueError(NOT_STORABLE)
    return flagged


def _has_false_tie_among_few(values: np.ndarray) -> bool:
    """`harms_order` allows for a tie or two by chance. Among few rows, even one shows."""
    num_pairs = len(values) ** 2 / 2
    if num_pairs * MOST_FALSE_PAIRS >= 1:
        return False
    return any(
        len(np.unique(column.astype(np.float32))) < len(np.unique(column))
        for column in _columns_that_round(values)
    )
