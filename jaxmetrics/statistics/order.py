"""Rows put in order, within their groups, and the statistics that rest on that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.scan import fill_back, running_sum
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.statistics.base import Statistic
from jaxmetrics.statistics.rows import MAX_CELLS, Rows


def changes(x: Array) -> Array:
    """True at each entry that differs from the next, and at the last."""
    return jnp.append(x[1:] != x[:-1], True)


def previous(x: Array, restart: Array | None = None) -> Array:
    """Each entry's predecessor, and zero for the first of all and wherever `restart` is True."""
    before = jnp.concatenate([jnp.zeros_like(x[:1]), x[:-1]])
    return before if restart is None else jnp.where(restart, jnp.zeros_like(before), before)


class Order(NamedTuple):
    """A sort by group and then by value. Every array is in the sorted order."""

    source: Array  # Where each row came from.
    rows: Rows
    last: Array  # The ends of the runs of equal values.
    restart: Array | None  # The first row of each group.

    @classmethod
    def of(cls, values: Array, rows: Rows, descending: bool = False) -> "Order":
        source = argsort(values, rows.present, rows.groups, rows.num_groups, descending=descending)
        rows = rows.take(source)
        last, restart = changes(order_key(values[source])), None
        if rows.present is not None:
            last |= changes(rows.present)
        if rows.groups is not None:
            ends = changes(rows.hide(rows.groups, rows.num_groups))
            last, restart = last | ends, previous(ends)
        return cls(source, rows, last, restart)

    @property
    def first(self) -> Array:
        """The starts of the runs of equal values."""
        return ~previous(~self.last)

    def running(self, x: Array) -> Array:
        """The weighted sum of `x` over the group's rows so far."""
        return running_sum(self.rows.weigh(x), self.restart)

    def ranks(self, x: Array) -> tuple[Array, Array]:
        """The weighted sum of `x` over the rows before each run of ties, and through its end."""
        running = self.running(x)
        before = fill_back(previous(running, self.restart)[::-1], self.first[::-1])[::-1]
        return before, fill_back(running, self.last)

    def unsort(self, x: Array) -> Array:
        """`x` in the order in which the rows came."""
        return jnp.zeros_like(x).at[self.source].set(x, unique_indices=True)


class Columns(NamedTuple):
    """One view of the rows for each column, stacked on a leading axis unless there is just one."""

    views: Any
    shape: tuple[int, ...]
    stacked_groups: bool = False  # Whether a further axis, in front of all, holds the groups.

    def read(self, reading: Callable[[Any], Any]) -> Any:
        """`reading` of each view, with the columns on the last axes."""

        def read_columns(views: Any) -> Any:
            if prod(self.shape) == 1:
                return jax.tree.map(lambda x: x.reshape(x.shape + self.shape), reading(views))
            values = jax.vmap(reading, out_axes=-1)(views)
            return jax.tree.map(lambda x: x.reshape(x.shape[:-1] + self.shape), values)

        return (jax.vmap(read_columns) if self.stacked_groups else read_columns)(self.views)


def column_shape(terms: tuple[Array, ...]) -> tuple[int, ...]:
    """The axes after the rows. A term without them is shared by all columns."""
    return max((x.shape[1:] for x in terms), key=len)


def _each_column(fn: Callable[..., Any], terms: tuple[Array, ...], *stacked: Any) -> Any:
    """`fn(column, *stacked)` for each column of the terms."""
    width = prod(column_shape(terms))
    if width == 1:
        return fn(tuple(x.reshape(-1) for x in terms), *stacked)
    axes = tuple(None if x.ndim == 1 else 1 for x in terms)
    flat = tuple(x if x.ndim == 1 else x.reshape(-1, width) for x in terms)
    return jax.vmap(fn, in_axes=(axes, *(0 for _ in stacked)))(flat, *stacked)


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
    table for a row of its own.
    """

    keys: int = 1
    pooled: bool = False
    descending: ClassVar[bool] = False

    def view(self, column: Sorted) -> Any:
        """What readings see of one column."""
        return column

    def direct_view(self, terms: tuple[Array, ...], rows: Rows) -> Any:
        """The view, where no order has to be kept for later. Subclasses have faster ways to it."""
        return self.view(self._sort(terms, rows))

    def summarise(self, terms: tuple[Array, ...], rows: Rows) -> Columns:
        terms, rows, _ = self.pool(terms, rows)
        views = _each_column(partial(self.direct_view, rows=rows), terms)
        return Columns(views, column_shape(terms))

    def resampler(self, terms: Any, rows: Rows, slot: Array) -> Callable[[Array], Columns]:
        terms, rows, origin = self.pool(terms, rows)
        slot = slot if origin is None else slot[origin]

        def sort_once(column: tuple[Array, ...]) -> tuple[Sorted, list[Array]]:
            done = self._sort(column, rows)
            return done, [slot[order.source] for order in done.orders]

        def reweigh(_: Any, done: Sorted, slots: list[Array], counts: Array) -> Any:
            orders = tuple(
                order._replace(rows=order.rows.repeated(counts[own]))
                for order, own in zip(done.orders, slots, strict=True)
            )
            return self.view(done._replace(rows=rows.repeated(counts[slot]), orders=orders))

        prepared = _each_column(sort_once, terms)
        return lambda counts: Columns(
            _each_column(partial(reweigh, counts=counts), terms, *prepared), column_shape(terms)
        )

    def pool(self, terms: tuple[Array, ...], rows: Rows) -> tuple[Any, Rows, Array | None]:
        """The terms and rows to sort, and if cells have become rows, the row each came from."""
        width = prod(column_shape(terms))
        if not self.pooled or not column_shape(terms):
            return terms, rows, None
        if isinstance(rows.size, int) and rows.size * width > MAX_CELLS:
            raise ValueError(f"At most {MAX_CELLS:,} scores can be pooled in one ranking.")
        origin = jnp.arange(rows.size * width, dtype=jnp.int32) // width
        return tuple(x.reshape(-1) for x in terms), rows.take(origin), origin

    def _sort(self, terms: tuple[Array, ...], rows: Rows) -> Sorted:
        orders = tuple(Order.of(x, rows, self.descending) for x in terms[: self.keys])
        ordered = tuple(tuple(x[order.source] for x in terms) for order in orders)
        return Sorted(terms, rows, orders, ordered)


@dataclass(frozen=True)
class Read:
    """A metric's need of an `Ordered` statistic: `reading(view)` for each column.

    A reading reduces through the view's `Rows`, so one formula serves groups as well. `bounded`
    says that it is monotone enough to be bounded from a histogram.
    """

    statistic: Ordered
    reading: Callable[[Any], Any]
    bounded: bool = False


def segments_of(rows: Rows) -> Rows:
    """Only the groups of `rows`, for sums of terms that already hold their weights."""
    return replace(rows.unweighted(), present=None)
