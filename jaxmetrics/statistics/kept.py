"""An ordered statistic in a stream, kept exactly: the rows themselves, up to a capacity."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.kernels.widen import widened
from jaxmetrics.statistics.arithmetic import is_float, real
from jaxmetrics.statistics.base import PyTree, Reading, Statistic, Terms
from jaxmetrics.statistics.order import Columns, Ordered
from jaxmetrics.statistics.rows import MAX_CELLS, Rows, by_cell


class Buffers(NamedTuple):
    """The first `used` rows are in use. A number above the capacity records an overflow."""

    terms: tuple[Array, ...]
    weight: Array
    groups: Array | None
    used: Array


@dataclass(frozen=True)
class Stored(Statistic):
    """An `Ordered` statistic as a stream holds it. A batch's increment is its terms and rows."""

    term: Ordered  # type: ignore[assignment]
    num_groups: int | None
    sorts_rows: ClassVar[bool] = True

    @property
    def needs_whole_groups(self) -> bool:  # type: ignore[override]
        return self.term.needs_whole_groups

    @property
    def planned(self) -> Statistic:
        return self.term

    @property
    def goes_by_value(self) -> bool:
        return self.term.goes_by_value

    def terms(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Terms:
        return self.term.terms(y_true, y_pred, rows)

    def example_terms(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Terms:
        return self.term.example_terms(y_true, y_pred, rows)

    def increment(self, terms: tuple[Array, ...], rows: Rows) -> Terms:
        keys = self.term.keys
        return Terms((*map(real, terms[:keys]), *terms[keys:]), rows)

    def resampler(self, terms: Terms, slot: Array) -> Callable[[Array], Columns]:
        return self.term.resampler(terms, slot)

    def take(self, summary: Columns, reading: Reading | None) -> PyTree:
        return self.term.take(summary, reading)


@dataclass(frozen=True)
class Kept(Stored):
    """Keeps the terms of up to `capacity` rows. An update writes O(batch) entries.

    If the batches may have `masked_cells`, a NaN in the first term marks one.
    """

    capacity: int
    masked_cells: bool
    keeps_rows: ClassVar[bool] = True

    def empty(self, terms: tuple[Array, ...], rows: Rows) -> Buffers:
        terms = super().increment(terms, rows).values
        cells = self.capacity * max(x[0].size for x in terms)
        if cells > MAX_CELLS:
            raise ValueError(
                f"capacity={self.capacity:,} would keep {cells:,} values; the limit is "
                f"{MAX_CELLS:,}."
            )
        return Buffers(
            terms=tuple(jnp.zeros((self.capacity, *x.shape[1:]), x.dtype) for x in terms),
            weight=jnp.zeros(self.capacity, float),
            groups=None if rows.groups is None else jnp.zeros(self.capacity, jnp.int32),
            used=jnp.zeros((), jnp.int32),
        )

    def increment(self, terms: tuple[Array, ...], rows: Rows) -> Terms:
        if by_cell(rows.weight):
            raise ValueError("A stream with capacity= keeps one weight a row, not one a cell.")
        first, *other_terms = super().increment(terms, rows).values
        if rows.columns:
            first = rows.hide(first, jnp.nan)
        return Terms((first, *other_terms), rows.whole())

    def beside(self, state: Buffers, rows: Rows, kept: PyTree, new: PyTree) -> PyTree:
        place = jnp.arange(rows.size, dtype=jnp.int32)
        if rows.present is not None:
            place = running_sum(rows.hide(jnp.ones(rows.size, jnp.int32), 0)) - 1
        place = rows.hide(jnp.minimum(state.used, self.capacity) + place, self.capacity)
        return jax.tree.map(lambda x, y: x.at[place].set(y, mode="drop"), kept, new)

    def add(self, state: Buffers, increment: Terms) -> Buffers:
        terms, rows = increment
        weight = real(jnp.ones(rows.size, jnp.int32) if rows.weight is None else rows.weight)
        buffers = state.terms, state.weight, state.groups
        terms, weight, groups = self.beside(state, rows, buffers, (terms, weight, rows.groups))
        room = jnp.maximum(self.capacity + 1 - state.used, 0)
        used = state.used + jnp.minimum(rows.ungrouped().count(), room)
        return Buffers(terms, weight, groups, used)

    def merge(self, a: Buffers, b: Buffers) -> Buffers:
        merged = self.add(a, Terms(b.terms, self._rows(b)))
        return merged._replace(used=jnp.maximum(merged.used, b.used))

    def failures(self, state: Buffers) -> list[tuple[Array, str]]:
        name = self.term.row_name
        text = f"The stream was given more {name} than its capacity={self.capacity:,}."
        return [(state.used > self.capacity, f"{text} Make a larger one.")]

    def decay(self, state: Buffers, factor: Array) -> Buffers:
        return state._replace(weight=state.weight * factor)

    def read(self, state: Buffers, unweighted: bool, tie_order: int) -> Columns:
        return self.term.summarise(*self.contents(state))

    def contents(self, state: Buffers) -> Terms:
        first, *other_terms = (widened(x) if is_float(x) else x for x in state.terms)
        rows = self._rows(state)
        if self.masked_cells:
            rows = rows.only(~jnp.isnan(first))
            first = rows.hide(first, 0)
        return Terms((first, *other_terms), rows)

    def _rows(self, state: Buffers) -> Rows:
        size = state.weight.shape[0]
        present = jnp.arange(size, dtype=jnp.int32) < state.used
        unit = jnp.all((state.weight == 1) | ~present)
        return Rows(
            size,
            weight=real(state.weight),
            present=present,
            groups=state.groups,
            num_groups=self.num_groups,
            unit_weights=unit,
        )
