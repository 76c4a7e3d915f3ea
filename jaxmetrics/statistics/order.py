"""Rows put in order, within their groups, and the statistics that rest on that.

Metrics that need sorted scores all read one sorted table, whether it came from a call, from a
stream's kept rows or bins, or from a resample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.pairwise import finite_scores, softening
from jaxmetrics.kernels.scan import fill_back, running_sum
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Function, PyTree, Reading, Statistic, Terms
from jaxmetrics.statistics.cells import require_smooth_size
from jaxmetrics.statistics.rows import MAX_CELLS, Rows, TooLarge, by_cell


def changes(x: Array) -> Array:
    """True at each entry that differs from the next, and at the last."""
    return jnp.append(x[1:] != x[:-1], True)


def previous(x: Array, restart: Array | None = None) -> Array:
    """Each entry's predecessor, and zero for the first of all and wherever `restart` is True."""
    before = jnp.concatenate([jnp.zeros_like(x[:1]), x[:-1]])
    return before if restart is None else jnp.where(restart, jnp.zeros_like(before), before)


class Smoothing(NamedTuple):
    """What an `Order` needs to compare its rows by sigmoids."""

    values: Array  # They rise with the order.
    temperature: Array


class Order(NamedTuple):
    """A sort by group and then by value. Every array is in the sorted order."""

    source: Array  # Where each row came from.
    rows: Rows
    last: Array  # The ends of the runs of equal values.
    restart: Array | None  # The first row of each group.
    smooth: Smoothing | None = None

    @classmethod
    def of(cls, values: Array, rows: Rows, descending: bool = False) -> "Order":
        source = argsort(values, rows.present, rows.groups, rows.num_groups, descending=descending)
        rows = rows.take(source)
        last = changes(order_key(values[source]))
        restart = None
        if rows.present is not None:
            last |= changes(rows.present)
        if rows.groups is not None:
            ends = changes(rows.hide(rows.groups, -1))
            last = last | ends
            restart = previous(ends)
        return cls(source, rows, last, restart)

    @property
    def first(self) -> Array:
        """The starts of the runs of equal values."""
        return ~previous(~self.last)

    def running(self, x: Array) -> Array:
        """The weighted sum of `x` over the group's rows so far."""
        return running_sum(self.rows.weigh(x), self.restart)

    def at_first(self, x: Array) -> Array:
        """For each row, `x` at the start of its run of ties."""
        return fill_back(x[::-1], self.first[::-1])[::-1]

    def ranks(self, x: Array) -> tuple[Array, Array]:
        """The weighted sum of `x` over the rows before each run of ties, and through its end."""
        running = self.running(x)
        before = self.at_first(previous(running, self.restart))
        through = fill_back(running, self.last)
        if self.smooth is None:
            return before, through
        (shift,) = self.softening(x)
        return real(before) + shift, real(through) + shift

    def softening(self, *xs: Array) -> tuple[Array, ...]:
        """What each sum over the earlier rows gains when sigmoids say which rows are earlier."""
        assert self.smooth is not None
        values, temperature = self.smooth
        groups = self.rows.groups
        rivals = None if groups is None else (groups, groups, groups + 1)
        return softening(-values, tuple(map(self.rows.weigh, xs)), temperature, rivals)

    def unsort(self, x: Array) -> Array:
        """`x` in the order in which the rows came."""
        return jnp.zeros_like(x).at[self.source].set(x, unique_indices=True)


class Columns(NamedTuple):
    """One view of the rows for each column, stacked on a leading axis unless there is just one."""

    views: PyTree
    shape: tuple[int, ...]
    stacked_groups: bool = False  # Whether a further axis, in front of all, holds the groups.

    def read(self, reading: Reading) -> PyTree:
        """`reading` of each view, with the columns on the last axes."""

        def read_columns(views: PyTree) -> PyTree:
            if prod(self.shape) == 1:
                return jax.tree.map(lambda x: x.reshape(x.shape + self.shape), reading(views))
            values = jax.vmap(reading, out_axes=-1)(views)
            return jax.tree.map(lambda x: x.reshape(x.shape[:-1] + self.shape), values)

        return (jax.vmap(read_columns) if self.stacked_groups else read_columns)(self.views)


def column_shape(terms: tuple[Array, ...]) -> tuple[int, ...]:
    """The axes after the rows. A term without them is shared by all columns."""
    return max((x.shape[1:] for x in terms), key=len)


def _each_column(fn: Function, terms: tuple[Array, ...], rows: Rows, *stacked: PyTree) -> PyTree:
    """`fn(column, rows, *stacked)` for each column of the terms, with that column's rows."""
    width = prod(column_shape(terms))
    if width == 1:
        return fn(tuple(x.reshape(-1) for x in terms), rows.map_cells(jnp.ravel), *stacked)
    flat = jax.tree.map(lambda x: x.reshape(-1, width) if x.ndim > 1 else x, (terms, rows))
    axes = jax.tree.map(lambda x: 1 if x.ndim > 1 else None, flat)
    return jax.vmap(fn, in_axes=(*axes, *(0 for _ in stacked)))(*flat, *stacked)


class Sorted(NamedTuple):
    """A column's terms and rows as they came, and the terms in each order that was asked for."""

    terms: tuple[Array, ...]
    rows: Rows
    orders: tuple[Order, ...]
    ordered: tuple[tuple[Array, ...], ...]


@dataclass(frozen=True)
class Ordered(Statistic):
    """A statistic that needs the order of the rows, for a term that is a tuple of arrays.

    Each column is sorted by its first `keys` terms, one at a time. Its summary is `Columns` of
    views, from which a metric takes what it needs with a `Read`. `pooled` takes every cell of a
    table for a row of its own. A stream keeps it as `Kept` or `Binned`.
    """

    keys: int = 1
    pooled: bool = False
    temperature: Function | None = None  # Gives the temperature, if the prediction's order is soft.
    prediction: int = 0  # Which of the keys is the prediction.
    descending: ClassVar[bool] = False
    row_name: ClassVar[str] = "rows"  # What messages call the things that it sorts.

    def view(self, column: Sorted) -> PyTree:
        """What readings see of one column."""
        return column

    def direct_view(self, terms: tuple[Array, ...], rows: Rows) -> PyTree:
        """The view, where no order has to be kept for later. Subclasses have faster ways to it."""
        return self.view(self.sort(terms, rows))

    def summarise(self, terms: tuple[Array, ...], rows: Rows) -> Columns:
        terms, rows, _ = self.pool(terms, rows)
        return Columns(_each_column(self.direct_view, terms, rows), column_shape(terms))

    def take(self, summary: Columns, reading: Reading | None) -> PyTree:
        assert reading is not None
        return summary.read(reading)

    def resampler(self, terms: Terms, slot: Array) -> Callable[[Array], Columns]:
        """The rows are sorted once, and only their weights change."""
        values, rows, origin = self.pool(*terms)
        slot = slot if origin is None else slot[origin]

        def sort_once(column: tuple[Array, ...], rows: Rows) -> tuple[Sorted, list[Array]]:
            sorted_column = self.sort(column, rows)
            return sorted_column, [slot[order.source] for order in sorted_column.orders]

        prepared = _each_column(sort_once, values, rows)

        def summarise(counts: Array) -> Columns:
            def reweigh(
                _: tuple[Array, ...], rows: Rows, sorted_column: Sorted, slots: list[Array]
            ) -> PyTree:
                orders = tuple(
                    order._replace(rows=order.rows.repeated(counts[sorted_slot]))
                    for order, sorted_slot in zip(sorted_column.orders, slots, strict=True)
                )
                return self.view(
                    sorted_column._replace(rows=rows.repeated(counts[slot]), orders=orders)
                )

            return Columns(_each_column(reweigh, values, rows, *prepared), column_shape(values))

        return summarise

    def pool(
        self, terms: tuple[Array, ...], rows: Rows
    ) -> tuple[tuple[Array, ...], Rows, Array | None]:
        """The terms and rows to sort, and if cells have become rows, the row each came from."""
        width = prod(column_shape(terms))
        if not self.pooled or not column_shape(terms):
            return terms, rows, None
        if isinstance(rows.size, int) and rows.size * width > MAX_CELLS:
            raise TooLarge(f"At most {MAX_CELLS:,} scores can be pooled in one ranking.")
        origin = jnp.arange(rows.size * width, dtype=jnp.int32) // width
        weight, present, groups = jax.tree.map(
            lambda x: x.ravel() if by_cell(x) else x[origin],
            (rows.weight, rows.present, rows.groups),
        )
        cells = Rows(
            origin.shape[0],
            weight=weight,
            present=present,
            groups=groups,
            num_groups=rows.num_groups,
            unit_weights=rows.unit_weights,
        )
        return tuple(x.reshape(-1) for x in terms), cells, origin

    def sort(self, terms: tuple[Array, ...], rows: Rows) -> Sorted:
        orders = [Order.of(x, rows, self.descending) for x in terms[: self.keys]]
        ordered = tuple(tuple(x[order.source] for x in terms) for order in orders)
        if self.temperature is not None:
            require_smooth_size(rows.size)
            order = orders[self.prediction]
            values = order.rows.hide(finite_scores(ordered[self.prediction][self.prediction]), 0)
            smooth = Smoothing(-values if self.descending else values, self.temperature())
            orders[self.prediction] = order._replace(smooth=smooth)
        return Sorted(terms, rows, tuple(orders), ordered)


@dataclass(frozen=True)
class Read:
    """A metric's need of an `Ordered` statistic: `reading(view)` for each column.

    A reading reduces through the view's `Rows`, so one formula serves groups as well. `bounded`
    says that it is monotone enough to be bounded from a histogram.
    """

    statistic: Ordered
    reading: Reading
    bounded: bool = False
