"""An ordered statistic in a stream, in constant memory: a histogram that finds its own range.

Values are mapped to 32-bit keys. A lane, which is one column of one group, remembers its least and
greatest key, and puts a key in bin `(key >> shift) % bins`, with the smallest shift at which that
range fits. As the range grows, neighbouring bins are joined. The bins therefore depend only on the
values seen, not on their order or on how they were split.
"""

from dataclasses import dataclass
from functools import partial
from math import prod
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.count import segment_sum
from jaxmetrics.kernels.keys import from_order_key, order_key
from jaxmetrics.kernels.loops import in_any_lane, seldom
from jaxmetrics.kernels.pair import Pair, two_sum
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.kernels.varying import varying_like
from jaxmetrics.kernels.widen import widened
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Terms
from jaxmetrics.statistics.bin_keys import bin_key
from jaxmetrics.statistics.kept import Stored
from jaxmetrics.statistics.order import Columns, column_shape
from jaxmetrics.statistics.quantiles import Sample
from jaxmetrics.statistics.ranking import ScoreOrder, Sweep
from jaxmetrics.statistics.rows import MAX_CELLS, Rows

# A sparse update adds this many rows at a time in plain floats, within 3e-6 at the very worst.
CHUNK = 256
# An accelerator rewrites this many bins in about the time that it takes to ask the host whether to.
REBINNED_CELLS = 2**20
NO_KEY = np.uint32(2**32 - 1)


class Bins(NamedTuple):
    """Arrays of shape (lanes, bins), and each lane's range of keys."""

    weights: tuple[Pair, ...]  # One for the positives and one for the negatives, or one for all.
    least: Array  # The bin's extreme values, as their `order_key`.
    greatest: Array
    first: Array  # The lane's least and greatest `bin_key`.
    last: Array


class _Entries(NamedTuple):
    """A batch as a flat list of values. One that does not count has a cell past the end."""

    cell: Array
    least: Array
    greatest: Array
    weights: tuple[Array, ...]


@dataclass(frozen=True)
class Binned(Stored):
    """Keeps a `ScoreOrder` or a `Distribution` in `bins` bins for each column and group."""

    bins: int
    shape: tuple[int, ...]  # The shape of the columns.
    is_approximate: ClassVar[bool] = True

    def empty(self, terms: tuple[Array, ...], rows: Rows) -> Bins:
        shape = ((self.num_groups or 1) * prod(self.shape), self.bins)
        if prod(shape) > MAX_CELLS // 4:
            raise ValueError(
                f"bins={self.bins:,} makes {prod(shape):,} bins over all columns and groups; the "
                f"limit is {MAX_CELLS // 4:,}."
            )
        nothing = jnp.zeros(shape, order_key(terms[0]).dtype)
        weights = tuple(Pair.of(jnp.zeros(shape, float)) for _ in terms)
        return Bins(
            weights=weights,
            least=~nothing,
            greatest=nothing,
            first=jnp.full(shape[0], NO_KEY),
            last=jnp.zeros(shape[0], jnp.uint32),
        )

    def add(self, state: Bins, increment: Terms) -> Bins:
        terms, rows, _ = self.term.pool(*lax.stop_gradient(increment))
        width = prod(column_shape(terms))
        rows = rows.map_cells(lambda x: x.reshape(-1, width)).weighty()
        values, *labels = (x.reshape(rows.size, width) for x in terms)
        key = bin_key(values)
        state = self._widen(state, *_key_range(key, rows))

        lane = jnp.arange(width, dtype=jnp.int32)[None]
        if rows.groups is not None:
            lane = lane + rows.groups[:, None] * width
        slot = (key >> self._shift(state.first, state.last)[lane]) % np.uint32(self.bins)
        cell = rows.hide(lane * self.bins + slot.astype(jnp.int32), state.least.size)
        sides = (labels[0], ~labels[0]) if labels else (jnp.ones(values.shape, bool),)
        code = order_key(values)
        entries = _Entries(cell, least=code, greatest=code, weights=tuple(map(rows.weigh, sides)))
        return self._add(state, jax.tree.map(jnp.ravel, entries))

    def merge(self, a: Bins, b: Bins) -> Bins:
        return _join(self._widen(a, b.first, b.last), self._widen(b, a.first, a.last))

    def decay(self, state: Bins, factor: Array) -> Bins:
        return state._replace(weights=tuple(x.times(factor) for x in state.weights))

    def blurred(self, state: Bins, is_rounded: Array) -> Bins:
        top = from_order_key(state.greatest, np.dtype(f"f{state.greatest.dtype.itemsize}"))
        return state._replace(greatest=state.greatest + (is_rounded & jnp.isfinite(top)))

    def read(self, state: Bins, unweighted: bool, tie_order: int) -> Columns:
        """`tie_order` at -1 or 1 takes each bin's values in their worst or their best order."""
        shift = self._shift(state.first, state.last)
        views = jax.vmap(partial(self._view, tie_order=tie_order))(state, shift)
        lane_axes = [self.num_groups] if self.num_groups else []
        if prod(self.shape) > 1:
            lane_axes.append(-1)
        views = jax.tree.map(lambda x: x.reshape((*lane_axes, *x.shape[1:])), views)
        return Columns(views, self.shape, self.num_groups is not None)

    def _view(self, lane: Bins, shift: Array, tie_order: int) -> Sweep | Sample:
        """One lane's bins in order, as the view that the statistic gives of sorted rows."""
        start = ((lane.first >> shift) % np.uint32(self.bins)).astype(jnp.int32)
        weights = [jnp.roll(pair.value, -start) for pair in lane.weights]
        least, greatest = (jnp.roll(x, -start) for x in (lane.least, lane.greatest))
        used = least <= greatest
        dtype = np.dtype(f"f{least.dtype.itemsize}")
        low, high = (
            jnp.where(used, widened(from_order_key(x, dtype)), 0) for x in (least, greatest)
        )
        if isinstance(self.term, ScoreOrder):
            tps, fps = (running_sum(x[::-1]) for x in weights)
            return Sweep(
                score=low[::-1],
                tps=tps,
                fps=fps,
                live=used[::-1],
                segments=Rows(self.bins),
                blurred=(least < greatest)[::-1],
                tie_order=tie_order,
            )
        (weight,) = weights
        values = {-1: low, 0: low + (high - low) / 2, 1: high}[tie_order]
        rows = Rows(self.bins, weight=weight, present=used)
        return Sample(values, rows, running=running_sum(weight), tie_order=tie_order)

    def _shift(self, first: Array, last: Array) -> Array:
        """For each lane, the smallest shift at which the keys from `first` to `last` fit."""
        shifts = jnp.arange(32, dtype=jnp.uint32)[None]
        span = (last[:, None] >> shifts) - (first[:, None] >> shifts)
        too_wide = (span >= self.bins) & (first <= last)[:, None]
        return too_wide.sum(1, dtype=jnp.uint32)

    def _widen(self, state: Bins, first: Array, last: Array) -> Bins:
        """The state with bins wide enough for the keys from `first` to `last` as well."""
        first = jnp.minimum(state.first, first)
        last = jnp.maximum(state.last, last)
        wanted = self._shift(first, last)
        shift = jnp.where(state.first <= state.last, self._shift(state.first, state.last), wanted)

        def double(carry: tuple[Bins, Array]) -> tuple[Bins, Array]:
            bins, shift = carry
            due = shift < wanted
            doubled = jax.vmap(self._double)(bins, shift)
            keep = jax.tree.map(lambda new, old: jax.vmap(jnp.where)(due, new, old), doubled, bins)
            return keep, shift + due.astype(jnp.uint32)

        def is_due(carry: tuple[Bins, Array]) -> Array:
            _, shift = carry
            return in_any_lane((shift < wanted).any())

        def when_due(state: Bins, shift: Array) -> Bins:
            # A loop that seldom runs, not a `cond`: XLA would copy the bins into the other branch.
            state, _ = lax.while_loop(is_due, double, (state, shift))
            return state

        def always(state: Bins, shift: Array) -> Bins:
            return jax.vmap(self._rebin)(state, shift, wanted)

        state = varying_like(state, wanted)
        is_small = state.least.size <= REBINNED_CELLS
        state = seldom(state, shift, checked=when_due, unchecked=always if is_small else when_due)
        return state._replace(first=first, last=last)

    def _rebin(self, lane: Bins, shift: Array, wanted: Array) -> Bins:
        """One lane with bins of any greater width, in one step."""
        size = np.uint32(self.bins)
        first = lane.first >> shift
        old = first + (jnp.arange(self.bins, dtype=jnp.uint32) + size - first % size) % size
        target = ((old >> wanted - shift) % size).astype(jnp.int32)
        weights = tuple(
            two_sum(*segment_sum(jnp.stack(pair, axis=1), target, self.bins).T)
            for pair in lane.weights
        )
        least, greatest = (
            jnp.zeros_like(x).at[target].max(x) for x in (~lane.least, lane.greatest)
        )
        joined = lane._replace(weights=weights, least=~least, greatest=greatest)
        return jax.tree.map(partial(jnp.where, shift < wanted), joined, lane)

    def _double(self, lane: Bins, shift: Array) -> Bins:
        """One lane with bins of twice the width."""
        size = np.uint32(self.bins)
        first = lane.first >> shift
        last = lane.last >> shift
        base = first >> 1
        ahead = (jnp.arange(self.bins, dtype=jnp.uint32) + size - base % size) % size

        def half(which: int) -> Bins:
            old = 2 * (base + ahead) + which
            used = (ahead <= (last >> 1) - base) & (old >= first) & (old <= last)
            weights, least, greatest = jax.tree.map(
                lambda x: jnp.where(used, x[old % size], 0),
                (lane.weights, ~lane.least, lane.greatest),
            )
            return lane._replace(weights=weights, least=~least, greatest=greatest)

        return _join(half(0), half(1))

    def _add(self, state: Bins, entries: _Entries) -> Bins:
        shape = state.least.shape
        count = entries.cell.shape[0]
        weights, least, greatest = jax.tree.map(
            jnp.ravel, (state.weights, state.least, state.greatest)
        )
        least = least.at[entries.cell].min(entries.least, mode="drop")
        greatest = greatest.at[entries.cell].max(entries.greatest, mode="drop")
        is_sparse = count <= max(CHUNK, least.size // 8)

        def add_weight(table: Pair, weight: Array) -> Pair:
            if is_sparse:
                return _add_sparsely(table, entries.cell, real(weight))
            return table.plus(Pair.of(segment_sum(weight, entries.cell, table.high.size)))

        weights = tuple(add_weight(x, y) for x, y in zip(weights, entries.weights, strict=True))
        weights, least, greatest = jax.tree.map(
            lambda x: x.reshape(shape), (weights, least, greatest)
        )
        return state._replace(weights=weights, least=least, greatest=greatest)


def _key_range(key: Array, rows: Rows) -> tuple[Array, Array]:
    """Each lane's least and greatest key, both found as maxima of signed integers."""
    signed = lax.bitcast_convert_type(key ^ np.uint32(2**31), jnp.int32)
    first, last = (
        lax.bitcast_convert_type(x, jnp.uint32).reshape(-1) ^ np.uint32(2**31)
        for x in (~rows.max(~signed), rows.max(signed))
    )
    return first, last


def _join(a: Bins, b: Bins) -> Bins:
    return a._replace(
        weights=tuple(map(Pair.plus, a.weights, b.weights)),
        least=jnp.minimum(a.least, b.least),
        greatest=jnp.maximum(a.greatest, b.greatest),
    )


def _add_sparsely(table: Pair, cell: Array, weight: Array) -> Pair:
    """Add to the low parts, then renormalise only the cells touched: O(batch), not O(bins)."""

    def add(table: Pair, chunk: tuple[Array, Array]) -> tuple[Pair, None]:
        cell, weight = chunk
        low = table.low.at[cell].add(weight, mode="drop")
        fresh = two_sum(table.high[cell], low[cell])
        high = table.high.at[cell].set(fresh.high, mode="drop")
        return Pair(high, low.at[cell].set(fresh.low, mode="drop")), None

    if cell.shape[0] <= CHUNK:
        return add(table, (cell, weight))[0]
    short = -cell.shape[0] % CHUNK
    cell = jnp.pad(cell, (0, short), constant_values=table.high.size).reshape(-1, CHUNK)
    weight = jnp.pad(weight, (0, short)).reshape(-1, CHUNK)
    return lax.scan(add, varying_like(table, weight), (cell, weight))[0]
