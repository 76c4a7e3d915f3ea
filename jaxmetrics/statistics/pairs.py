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


def count_pairs(column: Sorted, event: Array | None = None) -> Pairs:
    """With `event`, only such a row can come first, and it does before the others at its key."""
    (by_x, by_y), rows = column.orders, column.rows
    x, y = _tie_numbers(by_x), _tie_numbers(by_y)
    x = x if event is None else 2 * x + (~event).astype(jnp.int32)
    # Sorted by x and then y, and by y and then x: a falling pair is one that changes places.
    places, x_keys = _resorted(by_y.source, x)
    source = by_y.source[places]
    moves, y_keys = _resorted(source, y)
    first, second = (
        Order(s, rows.take(s), changes(k), o.restart)
        for s, k, o in ((source, x_keys, by_x), (source[moves], y_keys, by_y))
    )
    scale = (
        rows.spread(unit_scale(rows.mass()))
        if rows.groups is None
        else unit_scale(rows.mass())[first.rows.groups]
    )

    def leading(order: Order) -> Array:
        return jnp.ones(rows.size, bool) if event is None else event[order.source]

    def total(order: Order, earlier: Array) -> Array:
        return order.rows.total(real(earlier) * scale) * unit_scale(rows.mass())

    leads = None if event is None and rows.weight is None else first.rows.weigh(leading(first))
    overtaken = weight_overtaken(
        second._replace(source=moves).unsort(lax.iota(jnp.int32, rows.size)), leads
    )
    in_tie = second._replace(last=second.last | changes(x_keys[moves]))
    before_y, before_both = (order.ranks(leading(second))[0] for order in (second, in_tie))
    pairs = Pairs(
        total(first, first.ranks(leading(first))[0]),
        total(second, overtaken),
        total(second, before_both - before_y),
        total(second, before_y),
    )
    if by_y.smooth is None:
        return pairs
    # The rows that come first by x are those of the same group with a lesser key.
    (values, temperature), own = by_y.smooth, x[by_y.source]
    groups = by_y.rows.groups
    least = jnp.zeros_like(own) if groups is None else ~by_y.rows.spread(by_y.rows.max(~own))
    (shift,) = softening(values, (by_y.rows.weigh(leading(by_y)),), temperature, (own, least, own))
    return pairs._replace(falling=pairs.falling + total(by_y, shift))
