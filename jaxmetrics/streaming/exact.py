"""The float64 values of the rows that a stream keeps for sorting.

A state is float32, which may tie such values. So from its first float64 batch on, a stream has
further leaves with their bits. They serve as long as they cover every kept row. Where they do not,
or inside a trace, the state's marks say whether the rounding did harm.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.core.precision import MOST_FALSE_PAIRS, harms_order, varies_too_little
from jaxmetrics.inputs.types import Vector
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming import format
from jaxmetrics.streaming.format import Flag
from jaxmetrics.streaming.state import Layout

Keys = dict[tuple[int, int], np.ndarray]  # The values to be sorted, by statistic and term.
NOT_STORABLE = (
    "A state dict holds float32, which cannot tell this stream's float64 values apart, so it would "
    "not give this stream's results. Turn on jax_enable_x64 at the start of the program, or save "
    "the stream with pickle."
)


class ExactColumn(NamedTuple):
    """The first `used` rows are in use. Each value is two uint32, which JAX never rounds."""

    bits: Vector
    used: Vector


Exact = tuple[ExactColumn, ...]  # One for each of a layout's `keys`.


def extended(layout: Layout, exact: Exact | None, keys: Keys) -> Exact | None:
    """With these further rows. Past the capacity there is no result, so they are not needed."""
    if not layout.keys or not keys:
        return exact
    earlier = keys_of(layout, exact) if exact else {}
    columns = []
    for place in layout.keys:
        new_rows = keys[place]
        old_rows = earlier.get(place, new_rows[:0])
        count = len(old_rows) + len(new_rows)
        if count > (layout.capacity or 0):
            return exact
        values = np.zeros((layout.capacity or 0, *new_rows.shape[1:]))
        np.concatenate([old_rows, new_rows], out=values[:count])
        columns.append(ExactColumn(values[..., None].view(np.uint32), np.array(count, np.int32)))
    return tuple(columns)


def joined(a: Exact, b: Exact) -> Exact:
    """Traced: the rows of `b` after those of `a`, for two states or two stacks of one shape."""
    if a[0].used.ndim:
        return jax.vmap(joined)(a, b)
    return tuple(map(_joined_column, a, b))


def _joined_column(a: ExactColumn, b: ExactColumn) -> ExactColumn:
    capacity = len(a.bits)
    places = a.used + jnp.arange(capacity, dtype=np.int32)
    bits = jnp.asarray(a.bits).at[places].set(b.bits, mode="drop")
    return ExactColumn(bits, jnp.minimum(a.used + b.used, capacity))


def emptied(exact: Exact) -> Exact:
    return tuple(column._replace(used=column.used * 0) for column in exact)


def from_bits(bits: Vector) -> np.ndarray:
    """Float64 values, from a last axis of two uint32."""
    return np.ascontiguousarray(jax.device_get(bits)).view(np.float64)[..., 0]


def keys_of(layout: Layout, exact: Exact, entry: tuple[int, ...] = ()) -> Keys:
    """The rows in use, of one state or of one `entry` in a stack of them."""
    keys = {}
    for place, column in zip(layout.keys, exact, strict=True):
        count = np.asarray(jax.device_get(column.used))[entry]
        keys[place] = from_bits(column.bits)[entry][:count]
    return keys


def keys_to_check(layout: Layout, exact: Exact | None, new_keys: Keys) -> Keys:
    """A batch's keys, or all so far whenever their number has doubled, for ties across batches."""
    if exact is None:
        return new_keys
    all_keys = keys_of(layout, exact)
    place = layout.keys[0]
    rows_now = len(all_keys[place])
    rows_before = max(rows_now - len(new_keys[place]), 0)
    return all_keys if rows_now.bit_length() > rows_before.bit_length() else new_keys


def _rounded_columns(values: np.ndarray) -> list[np.ndarray]:
    """Those that float32 would change."""
    if not len(values):
        return []
    columns = values.reshape(len(values), -1).T
    with np.errstate(over="ignore"):
        return [x for x in columns if not np.array_equal(x.astype(np.float32), x, equal_nan=True)]


def marks_of(layout: Layout, keys: Keys) -> np.ndarray:
    """Whether rounding changes these keys, and whether it would change a result."""
    flags = format.NO_FLAG
    for (statistic, _), values in keys.items():
        columns = _rounded_columns(values)
        is_harmed = varies_too_little if statistic in layout.by_value else harms_order
        if columns:
            flags |= Flag.ROUNDED
        if any(map(is_harmed, columns)):
            flags |= Flag.HARMED
    return format.pack(flags)


def covers_all_rows(layout: Layout, leaves: Sequence[PyTree], exact: Exact) -> bool:
    statistics = jax.tree.unflatten(layout.structure, leaves).statistics
    used = [statistics[statistic].used for statistic, _ in layout.keys]
    counts = [column.used for column in exact]
    return np.array_equal(*jax.device_get((used, counts)))


def with_exact_keys(layout: Layout, leaves: Sequence[PyTree], exact: Exact) -> list[PyTree]:
    """Concrete leaves in which the kept rows are float64. `exact` must cover them all."""
    state = jax.tree.unflatten(layout.structure, leaves)
    statistics = list(state.statistics)
    for (statistic, term), column in zip(layout.keys, exact, strict=True):
        terms = list(statistics[statistic].terms)
        terms[term] = from_bits(column.bits)
        statistics[statistic] = statistics[statistic]._replace(terms=tuple(terms))
    seen = format.without_flags(jax.device_get(state.flags), Flag.ROUNDED | Flag.HARMED)
    return jax.tree.leaves(state._replace(flags=seen, statistics=tuple(statistics)))


def with_marks(layout: Layout, leaves: Sequence[PyTree], exact: Exact) -> list[PyTree]:
    """Concrete leaves that stay float32, marked for what all the exact keys show together."""
    seen = np.array(jax.device_get(format.flags_of(leaves)))
    if covers_all_rows(layout, leaves, exact):
        seen = format.without_flags(seen, Flag.HARMED)
    for entry in np.ndindex(seen.shape[:-1]):
        seen[entry] = format.with_packed(
            seen[entry], marks_of(layout, keys_of(layout, exact, entry))
        )
    return format.replace_flags(leaves, seen)


def for_storage(layout: Layout, leaves: Sequence[PyTree], exact: Exact) -> list[PyTree]:
    """Those leaves, unless they would lose a result that the exact keys give."""
    marked = with_marks(layout, leaves, exact)
    if not covers_all_rows(layout, leaves, exact):
        return marked
    if format.has_flag(format.flags_of(marked), Flag.HARMED).any():
        raise ValueError(NOT_STORABLE)
    for entry in np.ndindex(format.flags_of(marked).shape[:-1]):
        for (statistic, _), values in keys_of(layout, exact, entry).items():
            if statistic not in layout.by_value and _loses_a_pair_that_counts(values):
                raise ValueError(NOT_STORABLE)
    return marked


def _loses_a_pair_that_counts(values: np.ndarray) -> bool:
    """`harms_order` allows for a tie or two by chance. Among few rows, even one shows."""
    pairs = len(values) ** 2 / 2
    if pairs * MOST_FALSE_PAIRS >= 1:
        return False
    columns = _rounded_columns(values)
    return any(len(np.unique(x.astype(np.float32))) < len(np.unique(x)) for x in columns)
