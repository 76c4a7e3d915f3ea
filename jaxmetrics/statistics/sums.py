"""Statistics that merge by adding, and the maximum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.draw import Draws
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.kernels.reductions import settled, worth_folding
from jaxmetrics.statistics.arithmetic import along_rows, is_float, ratio, real
from jaxmetrics.statistics.base import Function, PyTree, Reading, Statistic, Terms, map_pairs
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.rows import MAX_CELLS, Rows, by_cell

# Up to this many sums, one matrix product over all resamples beats a pass for each resample.
SUMS_BY_PRODUCT = 64


@dataclass(frozen=True)
class Additive(Statistic):
    """A summary made of sums. A state keeps each as a `Pair`, so that it never drifts or stalls."""

    counts: ClassVar[bool] = False  # Whether the sums are integers when there are no weights.

    def as_increment(self, summary: PyTree) -> PyTree:
        return jax.tree.map(Pair.of, summary)

    def pooled_summary(self, stack: PyTree) -> PyTree:
        return jax.tree.map(lambda x: lax.reduce_sum(x, (0,)), stack)

    def merge(self, a: PyTree, b: PyTree) -> PyTree:
        return map_pairs(Pair.plus, a, b)

    def decay(self, state: PyTree, factor: Array) -> PyTree:
        return map_pairs(lambda pair: pair.times(factor), state)

    def read(self, state: PyTree, unweighted: bool, tie_order: int) -> PyTree:
        dtype = int if unweighted and self.counts else float
        return map_pairs(lambda pair: pair.value.astype(dtype), state)

    def by_unit(
        self, terms: Terms, slot: Array, units: int, readings: Sequence[Reading | None]
    ) -> Array | None:
        """A resample's sums are those of each unit, times how often it is drawn."""
        values, rows = terms
        width = sum(x.size for x in jax.tree.leaves(jax.eval_shape(self.summarise, *terms)))
        if width > SUMS_BY_PRODUCT or width * units > MAX_CELLS // 16:
            return None
        count = rows.num_groups or 1
        groups = slot if rows.groups is None else slot * count + rows.groups
        sums = self.summarise(values, replace(rows, groups=groups, num_groups=units * count))
        return jnp.hstack([real(x).reshape(units, -1) for x in jax.tree.leaves(sums)])

    def resample_at_once(
        self,
        terms: Terms,
        slot: Array,
        draws: Draws,
        totals: Array,
        readings: Sequence[Reading | None],
    ) -> list[PyTree]:
        shapes, structure = jax.tree.flatten(jax.eval_shape(self.summarise, *terms))
        sums = lax.split(totals, [x.size for x in shapes], axis=1)
        parts = (x.reshape(-1, *y.shape) for x, y in zip(sums, shapes, strict=True))
        return [jax.tree.unflatten(structure, parts)] * len(readings)


def additive_parts(statistics: Sequence[Statistic], states: Sequence[PyTree]) -> dict[int, PyTree]:
    """The states of those statistics that merge by adding, under their places among all."""
    return {
        i: states[i] for i, statistic in enumerate(statistics) if isinstance(statistic, Additive)
    }


class Total(NamedTuple):
    """A weighted sum, and the weight behind it."""

    sum: Array
    weight: Array

    @property
    def mean(self) -> Array:
        return ratio(self.sum, along_rows(self.weight, self.sum))


@dataclass(frozen=True)
class Mean(Additive):
    """The weighted sum and mean of a term of any shape, column by column.

    A `long` formula is one that a CPU vectorises on its own, but not inside the sum.
    """

    long: bool = False

    def summarise(self, terms: Array | Pair, rows: Rows) -> Total:
        if isinstance(terms, Pair):  # Where huge integers cancel, their last digits remain.
            return Total(jnp.add(*rows.totals(*terms)), rows.mass())
        is_fused_into_sum = rows.groups is not None or worth_folding(terms)
        if self.long and is_fused_into_sum:
            terms = settled(terms)
        return Total(rows.total(terms), rows.mass())

    def shows_nan(self, terms: Array | Pair, rows: Rows) -> bool:
        return not isinstance(terms, Pair) and is_float(terms)

    def witness(self, summary: Total) -> Array:
        return summary.sum


@dataclass(frozen=True)
class CellMean(Mean):
    """The mean over all cells of a term. A row counts by the share of its cells present."""

    def terms(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Terms:
        cells = self.term(y_true, y_pred)
        if rows.columns and cells.shape[1 : 1 + len(rows.columns)] != rows.columns:
            raise ValueError(
                f"where= or sample_weight= goes by cells of shape {rows.columns}, but the formula "
                f"gives each row a result of shape {cells.shape[1:]}."
            )
        return Terms(_row_means(cells, 1 + len(rows.columns)), rows)

    def summarise(self, terms: Array | Pair, rows: Rows) -> Total:
        total = super().summarise(terms, rows)
        axes = len(rows.columns)
        return Total(*(_row_means(x, x.ndim - axes) for x in total))


def _row_means(x: Array, start: int) -> Array:
    """The mean over the axes from `start` on."""
    axes = tuple(range(start, x.ndim))
    return ratio(real(x).sum(axes), prod(x.shape[start:])) if axes else x


@dataclass(frozen=True)
class ComparingMean(Mean):
    """The mean of `term(y_true, y_pred, temperature)`, whose comparisons can be made smooth."""

    temperature: Function | None = None  # It gives the temperature, if the comparisons are smooth.

    def terms(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Terms:
        return Terms(self.term(y_true, y_pred, self._temperature()), rows)

    def _temperature(self) -> Array | None:
        return None if self.temperature is None else self.temperature()


@dataclass(frozen=True)
class RowMean(ComparingMean):
    """The mean of `term(y_true, y_pred, cells)`, which scores a row on the `Cells` that it has."""

    def terms(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Terms:
        if by_cell(rows.weight):
            raise ValueError(
                "This metric scores each row as a whole, so sample_weight needs one weight a row, "
                "not one a cell."
            )
        cells = Cells.of(rows, self._temperature())
        return Terms(self.term(y_true, y_pred, cells), rows.whole())


@dataclass(frozen=True)
class ColumnSums(Additive):
    """The column sums of a tuple of tables, as a `Total` whose sum has a row for each table."""

    def summarise(self, terms: tuple[Array, ...], rows: Rows) -> Total:
        return Total(jnp.stack(rows.totals(*terms), axis=-2), rows.whole().mass())


def _nothing(y_true: PyTree, y_pred: PyTree) -> None:
    return None


@dataclass(frozen=True)
class RowCount(Additive):
    """The number of rows, whatever their weights."""

    term: Function = _nothing

    def summarise(self, terms: None, rows: Rows) -> Array:
        return rows.count()

    def decay(self, state: Pair, factor: Array) -> Pair:
        return state


@dataclass(frozen=True)
class WeightyCount(RowCount):
    """The number of rows of positive weight."""

    def summarise(self, terms: None, rows: Rows) -> Array:
        return rows.weighty().count()


@dataclass(frozen=True)
class Histogram(Additive):
    """The weight in each of `size` bins, for a term `(bin, values)`, and the sums of the values."""

    size: int

    def summarise(self, terms: tuple[Array, tuple[Array, ...]], rows: Rows) -> tuple[Array, ...]:
        index, values = terms
        return tuple(rows.histogram(index, self.size, x) for x in (None, *values))


@dataclass(frozen=True)
class Maximum(Statistic):
    """The greatest term among the rows of positive weight."""

    def summarise(self, terms: Array, rows: Rows) -> Array:
        return rows.weighty().max(terms)

    def shows_nan(self, terms: Array, rows: Rows) -> bool:
        return is_float(terms) and rows.plain_length is not None

    def witness(self, summary: Array) -> Array:
        return summary

    def empty(self, terms: Array, rows: Rows) -> Array:
        return super().empty(terms, rows) + jnp.finfo(terms.dtype).min

    def as_increment(self, summary: Array) -> Array:
        """With no rows it is the least finite number, as −inf would trip `jax.debug_infs`."""
        return jnp.maximum(summary, jnp.finfo(summary.dtype).min)

    def merge(self, a: Array, b: Array) -> Array:
        return jnp.maximum(a, b)
