"""Ranked lists, held as a table, as a table's best items, or as one long sorted column.

A list metric is a sum over the items of what each earns at its rank. Tied items share the ranks
that they fill, so every result is the mean over all orders of the ties.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.pairwise import soft_step
from jaxmetrics.kernels.reductions import least, sum_each_row
from jaxmetrics.kernels.row_ranks import outranking, top_columns
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.kernels.shortlist import top_of_wide_rows
from jaxmetrics.statistics.arithmetic import AnyArray, is_float, ratio, real
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.order import Ordered, Sorted, previous

Discount = Callable[[AnyArray], AnyArray]  # It maps ranks, which start at 1, to their discounts.
ToGain = Callable[[Array], Array]  # It maps grades to gains, keeps their order, and is 0 at 0.


class Ranked:
    """Arrays with an entry for each item. The ranks from `above + 1` to `through` are its tie's."""

    k: int | None  # The cut-off.
    depth: int  # No rank that counts is greater.
    gain: Array  # Zero if the item was not retrieved.
    hit: Array  # 1 if it is relevant and was retrieved.
    above: Array
    through: Array
    hits_above: Array
    hits_through: Array
    relevant: Array  # For each list: its relevant items, retrieved or not.
    is_cut_short = False  # Whether some of those may not be in the list at all.

    def out_of(self, num_relevant: Array | None) -> "Ranked":
        """Set each list's number of relevant items, if the user gave it, and return this object."""
        if num_relevant is not None:
            self.relevant = num_relevant
            self.is_cut_short = True
        return self

    def total(self, x: Array) -> Array:
        """The sum over each list's items."""
        return x.sum(1)

    def spread(self, x: Array) -> Array:
        return x[:, None]

    def ideal(self, discount: Discount) -> Array:
        """Each list's discounted gain in its best order."""
        raise NotImplementedError

    def first_hit(self) -> tuple[Array, Array]:
        """Ranks, and the chance that each is that of its list's first hit."""
        raise NotImplementedError

    def within(self, k: int | Array) -> Array:
        """The chance that the item is among the first `k`."""
        inside = jnp.minimum(self.through, k) - jnp.minimum(self.above, k)
        return ratio(inside, self.through - self.above, 0)

    def discounted(self, discount: Discount) -> Array:
        """The item's mean discount, where ranks past the cut-off have none."""
        running = np.append(
            0, np.cumsum(discount(1.0 + np.arange(self.depth)), dtype=np.longdouble)
        )
        # The sums are kept in two parts, so that a late discount is not lost in their difference.
        high = running.astype(jnp.result_type(float))
        low = (running - high).astype(high.dtype)

        def over_the_tie(table: Array) -> Array:
            end, start = (table.at[i].get(mode="clip") for i in (self.through, self.above))
            return jnp.subtract(end, start)

        shared = sum(over_the_tie(jnp.asarray(x)) for x in (high, low))
        return ratio(shared, self.through - self.above, 0)

    def precision(self) -> Array:
        """For a hit, the mean precision at its rank, where ranks past the cut-off have none."""
        tied = real(self.through - self.above)
        hits = real(self.hits_through - self.hits_above)
        slope = ratio(hits - 1, tied - 1, 0)  # Further hits for each step down the tie.
        start = real(self.hits_above) + 1 - slope * (real(self.above) + 1)
        return slope * self.within(self.depth) + start * self.discounted(lambda rank: 1 / rank)


def _retrieved(score: Array) -> Array:
    return score > -jnp.inf if is_float(score) else jnp.ones(score.shape, bool)


def _at(x: Array, columns: Array) -> Array:
    return jnp.take_along_axis(x, columns, 1, mode="promise_in_bounds")


def _hazard(tied: Array, hits: Array, step: Array) -> Array:
    """Going down a shuffled tie: the chance of a hit at a step, if there was none before it."""
    return jnp.minimum(ratio(hits, jnp.maximum(tied - step, 1)), 1)


class RankedTable(Ranked):
    """A row is a list. With `break_ties`, the later of two equal scores ranks higher."""

    def __init__(
        self,
        grade: Array,
        gain: ToGain,
        score: Array,
        cells: Cells,
        k: int | None,
        break_ties: bool,
    ) -> None:
        self.cells = cells
        self.score = score
        self.break_ties = break_ties
        self.k = k
        self.depth = min(score.shape[1], k or score.shape[1])
        self.grade = cells.keep(grade)
        self.all_gain = gain(self.grade)
        self.is_hit = (self.all_gain > 0) & _retrieved(score)
        self.gain = jnp.where(_retrieved(score), self.all_gain, 0)
        self.hit = real(self.is_hit)

    @cached_property
    def relevant(self) -> Array:  # type: ignore[override]
        return sum_each_row(self.all_gain > 0)[0]

    @cached_property
    def _ranks(self) -> tuple[Array, Array]:
        return self.cells.outranking(self.score, break_ties=self.break_ties)

    @cached_property
    def _hit_ranks(self) -> tuple[Array, Array]:
        return self.cells.outranking(self.score, self.is_hit)

    above = property(lambda self: self._ranks[0])
    through = property(lambda self: self._ranks[1])
    hits_above = property(lambda self: self._hit_ranks[0])
    hits_through = property(lambda self: self._hit_ranks[1])

    def ideal(self, discount: Discount) -> Array:
        discounts = real(discount(1.0 + np.arange(self.depth)))
        # Choosing by gain would make XLA write the gains out as a second table.
        best = _at(self.all_gain, top_of_wide_rows(self.grade, self.depth))
        return (best * discounts[None]).sum(1)

    @cached_property
    def _best_hit(self) -> Array:
        return jnp.where(self.is_hit, order_key(self.score), 0).max(1, keepdims=True)

    def first_hit(self) -> tuple[Array, Array]:
        key = order_key(self.score)
        best = self._best_hit
        flags = (
            self.cells.keep(key > best),
            self.cells.keep(key == best),
            self.is_hit & (key == best),
        )
        above, tied, hits = (real(x)[:, None] for x in sum_each_row(*flags))
        step = real(jnp.arange(self.depth))[None]
        hazard = _hazard(tied, hits, step)
        none_yet = jnp.pad(
            lax.cumprod(1 - hazard, axis=1)[:, :-1], ((0, 0), (1, 0)), constant_values=1
        )
        rank = above + step + 1
        return rank, jnp.where(rank <= self.depth, none_yet * hazard, 0)


class Top(RankedTable):
    """Only the `k` best items of each row. Those of the last tie stand in for all its items."""

    def __init__(
        self, grade: Array, gain: ToGain, score: Array, cells: Cells, k: int, break_ties: bool
    ) -> None:
        super().__init__(grade, gain, score, cells, k, break_ties)
        offered = score if cells.mask is None else jnp.where(cells.mask, score, least(score.dtype))
        if break_ties:
            columns = top_columns(offered, k, later_first=True)
        else:
            columns = top_of_wide_rows(offered, k)
        top, gains, hits = (_at(x, columns) for x in (score, self.gain, self.is_hit))
        shown = None if cells.mask is None else _at(cells.mask, columns)
        if break_ties:
            place = lax.broadcasted_iota(jnp.int32, columns.shape, 1)
            self._ranks = place, place + 1
            self.gain = gains
            self.hit = real(hits)
        else:
            key = order_key(top) if shown is None else jnp.where(shown, order_key(top), 0)
            self._share_last_tie(key, gains, hits)

    def _share_last_tie(self, key: Array, gains: Array, hits: Array) -> None:
        """Rank the best items, and give those of the last tie the ranks and gain of all of it."""
        edge = key.min(1, keepdims=True)
        at_edge = self.cells.keep(order_key(self.score) == edge)
        is_last = key == edge
        tied, tied_hits = (x[:, None] for x in sum_each_row(at_edge, at_edge & self.is_hit))
        tied_gain = sum_each_row(jnp.where(at_edge, self.gain, 0))[0][:, None]
        above, through = outranking(key)
        hits_above, hits_through = outranking(key, hits)
        self._ranks = above, jnp.where(is_last, above + tied, through)
        self._hit_ranks = hits_above, jnp.where(is_last, hits_above + tied_hits, hits_through)
        self.gain = jnp.where(is_last, ratio(tied_gain, through - above), gains)
        self.hit = jnp.where(is_last, ratio(tied_hits, through - above), real(hits))


class Smooth(Ranked):
    """Each rank is 1 plus a sum of sigmoids, and the cut-off a sigmoid of the rank (Qin et al.)."""

    temperature: Array
    rank: Array
    hit_rank: Array  # The same among the hits.
    place: Array  # The exact rank, from 0, with ties broken. It is negative in an absent cell.
    is_first_hit: Array

    def within(self, k: int | Array) -> Array:
        """The cut lies midway between the ranks of the last item inside and the first outside."""
        beside = (self.place == k - 1) | (self.place == k)
        boundary = self.spread(self.total(jnp.where(beside, self.rank, 0))) / 2
        short = self.spread(self.total(self.place == k)) == 0
        return jnp.where(short, 1, soft_step(boundary - self.rank, self.temperature))

    def discounted(self, discount: Discount) -> Array:
        return discount(self.rank) * (1 if self.k is None else self.within(self.k))

    def precision(self) -> Array:
        return self.hit_rank * self.discounted(lambda rank: 1 / rank)

    def first_hit(self) -> tuple[Array, Array]:
        share = ratio(self.is_first_hit, self.spread(self.total(self.is_first_hit)), 0)
        return self.rank, share * self.discounted(jnp.ones_like)


class SmoothTable(Smooth, RankedTable):
    def __init__(
        self,
        grade: Array,
        gain: ToGain,
        score: Array,
        cells: Cells,
        k: int | None,
        break_ties: bool,
    ) -> None:
        super().__init__(grade, gain, score, cells, k, break_ties)
        assert cells.temperature is not None
        self.temperature = cells.temperature
        # Only an absent cell can have a rank below 1.
        self.rank = jnp.maximum(cells.soft_above(score) + 0.5, 0.75)
        self.hit_rank = cells.soft_above(score, self.is_hit) + 0.5
        self.place = cells.keep(outranking(score, cells.mask, break_ties=True)[0] + 1) - 1
        self.is_first_hit = self.is_hit & (order_key(score) == self._best_hit)


def ranked_table(
    grade: Array, gain: ToGain, score: Array, cells: Cells, k: int | None, break_ties: bool = False
) -> RankedTable:
    if cells.temperature is not None:
        return SmoothTable(grade, gain, score, cells, k, break_ties)
    # No integer is below all others, so an absent cell could win a tie for one of the top places.
    may_displace = break_ties and cells.mask is not None and not is_float(score)
    if k is not None and 2 * k <= score.shape[1] and not may_displace:
        return Top(grade, gain, score, cells, k, break_ties)
    return RankedTable(grade, gain, score, cells, k, break_ties)


class Long(Ranked):
    """The rows are items, and each group is a list. The column is sorted by descending score."""

    def __init__(self, column: Sorted, gain: ToGain, k: int | None, break_ties: bool) -> None:
        order, *self._by_gain = column.orders
        by_score, *self._sorted_by_gain = column.ordered
        score, grade, *_ = by_score
        self.rows = order.rows.unweighted()
        self.to_gain = gain
        self.order = order._replace(rows=self.rows)
        self.place = self.order.running(jnp.ones(self.rows.size, bool)) - 1
        self.k = k
        self.depth = min(self.rows.size, k or self.rows.size)
        self.is_hit = (grade > 0) & _retrieved(score)
        self.gain = jnp.where(_retrieved(score), gain(grade), 0)
        self.hit = real(self.is_hit)
        self.above, self.through = self.order.ranks(jnp.ones(self.rows.size, bool))
        if break_ties:
            self.above = self.above + self.through - 1 - self.place
            self.through = self.above + 1
        self.hits_above, self.hits_through = self.order.ranks(self.is_hit)
        self.relevant = self.rows.total(grade > 0)

    def total(self, x: Array) -> Array:
        return self.rows.total(x)

    def spread(self, x: Array) -> Array:
        return self.rows.spread(x)

    def ideal(self, discount: Discount) -> Array:
        (order,) = self._by_gain
        (by_gain,) = self._sorted_by_gain
        _, grade, *_ = by_gain
        rows = order.rows.unweighted()
        rank = running_sum(rows.hide(jnp.ones(rows.size, bool), False), order.restart)
        discounts = real(np.append(discount(1.0 + np.arange(self.depth)), 0))
        return rows.total(self.to_gain(grade) * discounts.at[rank - 1].get(mode="clip"))

    def first_hit(self) -> tuple[Array, Array]:
        rank = real(jnp.maximum(self.place, 0) + 1)
        tied = real(self.through - self.above)
        hits = real(self.hits_through - self.hits_above)
        hazard = self.rows.hide(_hazard(tied, hits, rank - 1 - real(self.above)), 0)
        # A product of chances is taken as a sum of logarithms. exp(-1000) is 0, for a certain hit.
        surprise = jnp.where(hazard < 1, -jnp.log1p(-jnp.where(hazard < 1, hazard, 0)), 1000)
        none_yet = jnp.exp(-previous(running_sum(surprise, self.order.restart), self.order.restart))
        return rank, jnp.where(rank <= self.depth, none_yet * hazard, 0)


class SmoothLong(Smooth, Long):
    def __init__(self, column: Sorted, gain: ToGain, k: int | None, break_ties: bool) -> None:
        super().__init__(column, gain, k, break_ties=False)
        assert self.order.smooth is not None
        self.temperature = self.order.smooth.temperature
        self.rank = jnp.maximum((self.above + self.through + 1) / 2, 0.75)
        self.hit_rank = (self.hits_above + self.hits_through + 1) / 2
        exact_hits_above, _ = self.order._replace(smooth=None).ranks(self.is_hit)
        self.is_first_hit = self.is_hit & (exact_hits_above == 0)


def ranked_column(column: Sorted, gain: ToGain, k: int | None, break_ties: bool) -> Long:
    if column.orders[0].smooth is None:
        return Long(column, gain, k, break_ties)
    return SmoothLong(column, gain, k, break_ties)


@dataclass(frozen=True)
class Items(Ordered):
    """The items of lists, as terms `(score, grade)`, each sorted from the greatest down."""

    descending: ClassVar[bool] = True
    needs_whole_groups: ClassVar[bool] = True
