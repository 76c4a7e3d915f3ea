"""The weight of the pairs of rows on which two orders agree, in O(n log n)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.pairwise import softening, weight_overtaken
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.kernels.sort import sort_by_key
from jaxmetrics.statistics.arithmetic import real, unit_scale
from jaxmetrics.statistics.order import Order, Sorted, changes


class Pairs(NamedTuple):
    """Weights of pairs, scaled by a power of two. In each, one row comes first by the first key."""

    comparable: Array  # All such pairs.
    falling: Array  # Those in which the second key falls.
    tied: Array  # Those in which it is equal.
    distinct: Array  # All pairs that differ in the second key, whatever the first does.


def _tie_numbers(order: Order) -> Array:
    """Integers in the rows' own places, which rise with the group and the value."""
    return order.unsort(running_sum(order.first))


def _resorted(source: Array, key: Array) -> tuple[Array, Array]:
    """Where each row stands in `source` once that is sorted by `key`, and the sorted keys."""
    keys, places = sort_by_key(key[source].astype(jnp.uint32), lax.iota(jnp.int32, len(source)))
    return places, keys


class _Resorted(NamedTuple):
    """The rows sorted by x and then y, and by y and then x. A falling pair changes places."""

    x_first: Order
    y_first: Order
    moves: Array  # For each row of `y_first`, its place in `x_first`.
    x_keys: Array  # The keys x in the order of `x_first`.


def _sort_both_ways(column: Sorted, x: Array, y: Array) -> _Resorted:
    by_x, by_y = column.orders
    places, x_keys = _resorted(by_y.source, x)
    x_source = by_y.source[places]
    moves, y_keys = _resorted(x_source, y)
    y_source = x_source[moves]
    return _Resorted(
        x_first=Order(x_source, column.rows.take(x_source), changes(x_keys), by_x.restart),
        y_first=Order(y_source, column.rows.take(y_source), changes(y_keys), by_y.restart),
        moves=moves,
        x_keys=x_keys,
    )


def _can_lead(order: Order, event: Array | None) -> Array:
    """Which of the sorted rows can come first in a pair."""
    return jnp.ones(order.rows.size, bool) if event is None else event[order.source]


def _falling(resorted: _Resorted, event: Array | None) -> Array:
    """For each row of `y_first`, the weight of the rows that come first by x, with a greater y."""
    rows = resorted.x_first.rows
    all_alike = event is None and rows.weight is None
    weight = None if all_alike else rows.weigh(_can_lead(resorted.x_first, event))
    moved = resorted.y_first._replace(source=resorted.moves)
    return weight_overtaken(moved.unsort(lax.iota(jnp.int32, rows.size)), weight)


def _falling_gained_by_smoothing(by_y: Order, x: Array, event: Array | None) -> Array:
    """For each row of `by_y`, what its falling pairs gain when sigmoids compare the second key."""
    assert by_y.smooth is not None
    values, temperature = by_y.smooth
    rows = by_y.rows
    # The rows that come first by x are those of the same group with a lesser key.
    key = x[by_y.source]
    least = jnp.zeros_like(key) if rows.groups is None else ~rows.spread(rows.max(~key))
    (gain,) = softening(
        values, (rows.weigh(_can_lead(by_y, event)),), temperature, (key, least, key)
    )
    return gain


def count_pairs(column: Sorted, event: Array | None = None) -> Pairs:
    """Weigh the pairs of a column that is sorted by two keys, x and y.

    If `event` is given, only a row with an event can come first in a pair. It also comes before the
    rows with the same x that have none.
    """
    by_x, by_y = column.orders
    rows = column.rows
    x = _tie_numbers(by_x)
    if event is not None:
        x = 2 * x + (~event).astype(jnp.int32)
    resorted = _sort_both_ways(column, x, _tie_numbers(by_y))
    x_first = resorted.x_first
    y_first = resorted.y_first
    scale = x_first.rows.spread(unit_scale(rows.mass()))

    def total(order: Order, earlier: Array) -> Array:
        return order.rows.total(real(earlier) * scale) * unit_scale(rows.mass())

    def leading_before(order: Order) -> Array:
        before, _ = order.ranks(_can_lead(order, event))
        return before

    tied_in_both = y_first._replace(last=y_first.last | changes(resorted.x_keys[resorted.moves]))
    before_y = leading_before(y_first)
    falling = total(y_first, _falling(resorted, event))
    if by_y.smooth is not None:
        falling = falling + total(by_y, _falling_gained_by_smoothing(by_y, x, event))
    return Pairs(
        comparable=total(x_first, leading_before(x_first)),
        falling=falling,
        tied=total(y_first, leading_before(tied_in_both) - before_y),
        distinct=total(y_first, before_y),
    )
