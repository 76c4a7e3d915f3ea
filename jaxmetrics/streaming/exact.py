"""The float64 values of the rows that a stream keeps for sorting.

A state is float32, which may tie such values. So from its first float64 batch on, a stream has
further leaves with their bits. They serve as long as they cover every kept row. Where they do not,
or inside a trace, the state's flags say whether the rounding did harm.

Those leaves have the length of the stream's capacity. So that an update need not copy them, the
host only lists the batches, as `AppendedRows`, and joins them when the leaves are asked for.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.core.narrowing import MOST_FALSE_PAIRS, harms_order, varies_too_little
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


def from_bits(bits: np.ndarray) -> np.ndarray:
    """Float64 values, from a last axis of two uint32."""
    return np.ascontiguousarray(bits).view(np.float64)[..., 0]


def values_in(
    layout: StreamLayout, columns: ExactColumns, entry: tuple[int, ...] = ()
) -> SortValues:
    """The rows in use, of one state or of one `entry` in a stack of them."""
    values = {}
    for key, column in zip(layout.sort_keys, columns, strict=True):
        used = np.asarray(jax.device_get(column.used))[entry]
        values[key] = from_bits(jax.device_get(column.bits))[entry][:used]
    return values


class _BatchLink(NamedTuple):
    """A list of batches, from the last back. States that have the same past share its links."""

    values: SortValues
    earlier: "_BatchLink | None"


class AppendedRows:
    """The exact rows of one concrete state, as the batches that they came in. They never change."""

    def __init__(self, capacity: int, last: _BatchLink, counts: dict[SortKey, int]) -> None:
        self.capacity = capacity
        self.last = last
        self.counts = counts  # The number of rows so far, in the order of the layout's sort keys.

    def values(self) -> SortValues:
        """All rows so far. They become one batch, so that the next reading need not join them."""
        batches = []
        link: _BatchLink | None = self.last
        while link is not None:
            batches.append(link.values)
            link = link.earlier
        values = {key: np.concatenate([x[key] for x in batches[::-1]]) for key in self.counts}
        self.last = _BatchLink(values, earlier=None)
        return values

    @cached_property
    def columns(self) -> ExactColumns:
        """The rows as a stream's leaves, padded with zeros to the capacity."""
        columns = []
        for values in self.values().values():
            used = len(values)
            padded = np.zeros((self.capacity, *values.shape[1:]))
            padded[:used] = values
            bits = padded[..., None].view(np.uint32)
            columns.append(ExactColumn(bits, np.array(used, np.int32)))
        return tuple(columns)


ExactRows = ExactColumns | AppendedRows  # A stream has the columns once JAX has rebuilt it.


def as_columns(rows: ExactRows) -> ExactColumns:
    return rows.columns if isinstance(rows, AppendedRows) else rows


def copy_values(layout: StreamLayout, rows: ExactRows) -> SortValues:
    """The rows of one concrete state, in arrays that outlive a donation of its leaves."""
    if isinstance(rows, AppendedRows):
        return rows.values()
    return {key: values.copy() for key, values in values_in(layout, rows).items()}


def _as_appended(layout: StreamLayout, rows: ExactRows) -> AppendedRows:
    if isinstance(rows, AppendedRows):
        return rows
    values = copy_values(layout, rows)
    counts = {key: len(values[key]) for key in layout.sort_keys}
    return AppendedRows(layout.capacity or 0, _BatchLink(values, earlier=None), counts)


def extended(
    layout: StreamLayout, rows: ExactRows | None, new_values: SortValues
) -> ExactRows | None:
    """Append rows on the host. Past the capacity there is no result, so they are left out.

    The new values are kept and not copied, so nothing else may write to them.
    """
    if not layout.sort_keys or not new_values:
        return rows
    counts = {key: len(new_values[key]) for key in layout.sort_keys}
    earlier = None
    if rows is not None:
        appended = _as_appended(layout, rows)
        counts = {key: appended.counts[key] + count for key, count in counts.items()}
        earlier = appended.last
    capacity = layout.capacity or 0
    if max(counts.values()) > capacity:
        return rows
    return AppendedRows(capacity, _BatchLink(new_values, earlier), counts)


def values_to_check(
    layout: StreamLayout, rows: ExactRows | None, new_values: SortValues
) -> SortValues:
    """The values in which to look for false ties, once a batch's have been appended.

    Those are the batch's own. To find ties across batches at a cost that stays proportional to the
    rows, they are all values so far whenever their number has passed a power of two.
    """
    if rows is None:
        return new_values
    appended = _as_appended(layout, rows)
    key = layout.sort_keys[0]
    rows_now = appended.counts[key]
    rows_before = max(rows_now - len(new_values[key]), 0)
    return appended.values() if rows_now.bit_length() > rows_before.bit_length() else new_values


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
    return [column for column in columns if _is_changed_by_float32(column)]


def _is_changed_by_float32(column: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        differs = column.astype(np.float32) != column
    return bool((differs & ~np.isnan(column)).any())


def covers_all_rows(layout: StreamLayout, leaves: Sequence[Vector], columns: ExactColumns) -> bool:
    """Whether every kept row has its exact value, which one from a float32 batch has not."""
    statistics = layout.packing.without_packed_sums(leaves).statistics
    kept_counts = [statistics[key.statistic].used for key in layout.sort_keys]
    exact_counts = [column.used for column in columns]
    return np.array_equal(*jax.device_get((kept_counts, exact_counts)))


def with_exact_values(
    layout: StreamLayout, leaves: Sequence[Vector], columns: ExactColumns
) -> list[Vector]:
    """Concrete leaves in which the kept rows are float64. The columns must cover them all."""
    state = layout.packing.unpack(jax.device_get(leaves))
    statistics = list(state.statistics)
    for key, column in zip(layout.sort_keys, columns, strict=True):
        kept = statistics[key.statistic]
        terms = list(kept.terms)
        terms[key.term] = from_bits(jax.device_get(column.bits))
        statistics[key.statistic] = kept._replace(terms=tuple(terms))
    flags = format.without_flags(state.flags, Flag.ROUNDED | Flag.HARMED)
    return list(layout.packing.pack(state._replace(flags=flags, statistics=tuple(statistics))))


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
