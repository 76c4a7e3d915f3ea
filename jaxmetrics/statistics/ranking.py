"""The weights of positives and negatives at or above each score: the basis of every curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.count import segment_sum
from jaxmetrics.kernels.draw import Draws
from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.loops import in_any_lane
from jaxmetrics.kernels.pairwise import soft_step
from jaxmetrics.kernels.scan import fill_back, running_sum, sums_through_ties
from jaxmetrics.kernels.sweep import sweep
from jaxmetrics.kernels.walk import walk, walked_on_cpu
from jaxmetrics.statistics.arithmetic import clamp, real, unit_scale
from jaxmetrics.statistics.base import PyTree, Reading, Terms
from jaxmetrics.statistics.order import Order, Ordered, Sorted, changes, column_shape, previous
from jaxmetrics.statistics.rows import MAX_CELLS, Rows, TooLarge

# Bounds are widened by this much, which covers the rounding of sums in float32.
ROUNDING = 2.0**-18


class Step(NamedTuple):
    """Where the positives of one score stand, with every weight scaled by one power of two."""

    tp: Array  # Positives at or above the score.
    fp: Array  # Negatives at or above it.
    tn: Array  # Negatives below it.
    tied: Array  # Negatives at it.
    gained: Array  # Positives at it.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Curve:
    """Cumulative weights by descending score. `live` marks one entry for each distinct score."""

    score: Array
    tps: Array
    fps: Array
    live: Array
    positives: Array
    negatives: Array
    is_bound: bool = field(default=False, metadata={"static": True})  # Then no point is dropped.

    def rescaled(self) -> "Curve":
        """With weights scaled by a power of two, so that their products stay in range."""
        if jnp.issubdtype(self.tps.dtype, jnp.integer):
            return self
        scale = unit_scale(self.positives + self.negatives)
        weights = ("tps", "fps", "positives", "negatives")
        return replace(self, **{name: getattr(self, name) * scale for name in weights})

    def only_live(self) -> tuple[Array, Array]:
        """`tps` and `fps`, in which an entry that is not live repeats the live one before it."""
        started = running_sum(self.live) > 0
        tps, fps = (
            jnp.where(started, fill_back(x[::-1], self.live[::-1])[::-1], 0)
            for x in (self.tps, self.fps)
        )
        return tps, fps


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sweep:
    """Cumulative weights by descending score, group by group. Tied rows repeat one point.

    A histogram gives one entry for each bin, and `blurred` marks those that hold several scores.
    With `tie_order` at 1 their positives are taken to come first, and at -1 last.
    """

    score: Array
    tps: Array
    fps: Array
    live: Array
    segments: Rows
    restart: Array | None = None
    blurred: Array | None = None
    tie_order: int = field(default=0, metadata={"static": True})

    @property
    def positives(self) -> Array:
        return self._final(self.tps)

    @property
    def negatives(self) -> Array:
        return self._final(self.fps)

    @property
    def scale(self) -> Array:
        """The factor by which `Step` and `total` scale weights."""
        if jnp.issubdtype(self.tps.dtype, jnp.integer):
            return jnp.ones_like(self.positives, float)
        return unit_scale(self.positives + self.negatives)

    def total(self, term: Callable[[Step], Array]) -> Array:
        """The sum of `term` over the positives."""
        scale = self.segments.spread(self.scale)
        tps, fps, tied = self._in_tie_order()
        below = self.segments.spread(self.negatives) - fps
        step = Step(*(real(x) * scale for x in (tps, fps, below, tied, self._new(self.tps))))
        return self.segments.total(step.gained * term(step))

    def points(self) -> tuple[Array, Array]:
        """`tps` and `fps` as floats, scaled as in `total`."""
        scale = self.segments.spread(self.scale)
        return real(self.tps) * scale, real(self.fps) * scale

    def share(self, x: Array) -> Array:
        """A result that lies in [0, 1]. A bound is moved outwards, past any rounding."""
        return clamp(x + self.tie_order * ROUNDING, 0, 1)

    def curve(self) -> Curve:
        """The points, with a leading group axis on every array if there are groups."""
        tps, fps, _ = self._in_tie_order()
        if self.tie_order:
            tps = jnp.minimum(tps * (1 + self.tie_order * ROUNDING), self.positives)
            fps = jnp.minimum(fps * (1 - self.tie_order * ROUNDING), self.negatives)
        rows = self.segments
        live = self.live
        if rows.groups is not None and rows.num_groups is not None:
            if isinstance(rows.size, int) and rows.size * rows.num_groups > MAX_CELLS // 4:
                raise TooLarge(
                    f"A curve for each of {rows.num_groups:,} groups of {rows.size:,} rows would "
                    f"take more than the limit of {MAX_CELLS // 4:,} points."
                )
            group_numbers = jnp.arange(rows.num_groups, dtype="i4")[:, None]
            live = live[None] & (rows.groups[None] == group_numbers)
        score, tps, fps = (jnp.broadcast_to(x, live.shape) for x in (self.score, tps, fps))
        return Curve(
            score=score,
            tps=tps,
            fps=fps,
            live=live,
            positives=self.positives,
            negatives=self.negatives,
            is_bound=bool(self.tie_order),
        )

    def _final(self, running: Array) -> Array:
        if self.segments.groups is None:
            return running[-1]
        return jnp.maximum(self.segments.max(running), 0)

    def _new(self, running: Array) -> Array:
        return running - previous(running, self.restart)

    def _in_tie_order(self) -> tuple[Array, Array, Array]:
        """`tps`, `fps` and the negatives tied at each score, with blurred bins in `tie_order`."""
        tps = self.tps
        fps = self.fps
        tied = self._new(self.fps)
        if self.blurred is None or not self.tie_order:
            return tps, fps, tied
        if self.tie_order > 0:
            fps = jnp.where(self.blurred, previous(fps), fps)
        else:
            tps = jnp.where(self.blurred, previous(tps), tps)
        return tps, fps, jnp.where(self.blurred, 0, tied)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SmoothSweep(Sweep):
    """A `Sweep` in which rows count as above a score by the sigmoid of their lead over it."""

    positive_weight: Array = field(kw_only=True)  # Each row's weight, if it is positive.
    shifts: tuple[Array, ...] = field(kw_only=True)  # What the sigmoids add to `tps` and `fps`.
    ties: tuple[Array, ...] = field(kw_only=True)  # The positives and negatives at each score.
    temperature: Array = field(kw_only=True)

    def within(self, rate: Array, limit: Array | float, share: Array) -> Array:
        """How far a `rate` keeps to a `limit`. As the temperature falls, this tends to `share`.

        A hard cut would have no gradient, so this is a sigmoid of the gap in log odds. Only the
        exact `share` knows how a tie at the cut counts, and takes over below temperature 0.1.
        """

        def log_odds(x: Array | float) -> Array:
            x = clamp(real(x), 0, 1)
            return jnp.log((x + 0.01) / (1.01 - x))  # Finite at 0 and 1.

        heat = self.temperature
        soft = soft_step(log_odds(limit) - log_odds(rate), heat / (1 + heat))
        return soft + (share - soft) / (1 + (10 * heat) ** 2)

    def points(self) -> tuple[Array, Array]:
        scale = self.segments.spread(self.scale)
        tps, fps = (
            x + shift * scale for x, shift in zip(super().points(), self.shifts, strict=True)
        )
        return tps, fps

    def total(self, term: Callable[[Step], Array]) -> Array:
        scale = self.segments.spread(self.scale)
        tps, fps = self.points()
        below = self.segments.spread(real(self.negatives)) * scale - fps
        gained, tied = (real(x) * scale for x in self.ties)
        step = Step(tp=tps, fp=fps, tn=below, tied=tied, gained=gained)
        return self.segments.total(real(self.positive_weight) * scale * term(step))


@dataclass(frozen=True)
class LaneSweep:
    """What `total` needs of a `Sweep`, for many resamples of the same rows at once."""

    positives: Array
    negatives: Array
    scale: Array
    walk: Callable[[Callable[[Array, Array], Array]], Array]

    def total(self, term: Callable[[Step], Array]) -> Array:
        def at(tp: Array, fp: Array) -> Array:
            below = self.negatives.astype(fp.dtype) * self.scale.astype(fp.dtype) - fp
            zero = 0 * fp
            return term(Step(tp=tp, fp=fp, tn=below, tied=zero, gained=zero))

        return self.walk(at)

    def share(self, x: Array) -> Array:
        return clamp(x, 0, 1)


@dataclass(frozen=True)
class Walked:
    """A reading that is one `Sweep.total`, whose term a tie enters only through its two ends.

    The term counts `before` times as it is just above the tie, and the rest as at the tie. That
    lets a CPU take all resamples in one walk down the rows.
    """

    reading: Reading
    before: float

    def __call__(self, sweep: Sweep | LaneSweep) -> PyTree:
        return self.reading(sweep)


@dataclass(frozen=True)
class ScoreOrder(Ordered):
    """The `Sweep` of terms `(score, is_positive)`. Rows of weight zero set no threshold."""

    descending: ClassVar[bool] = True

    def view(self, column: Sorted) -> Sweep:
        (order,) = column.orders
        (sorted_terms,) = column.ordered
        score, positive = sorted_terms
        rows = order.rows
        tps, fps = sums_through_ties(
            (rows.weigh(positive), rows.weigh(~positive)), order.last, order.restart
        )
        # A resample may leave out the first row of a tie, and keep others.
        counts = rows.weighty().hide(jnp.ones(rows.size, jnp.int32), 0)
        seen = running_sum(counts)
        live = order.first & (fill_back(seen, order.last) > seen - counts)
        exact = score, tps, fps, live, rows.only_groups(), order.restart
        if order.smooth is None:
            return Sweep(*exact)
        ties = tuple(order.at_first(x - previous(x, order.restart)) for x in (tps, fps))
        return SmoothSweep(
            *exact,
            positive_weight=rows.weigh(positive),
            shifts=order.softening(positive, ~positive),
            ties=ties,
            temperature=order.smooth.temperature,
        )

    def by_unit(
        self, terms: Terms, slot: Array, units: int, readings: Sequence[Reading | None]
    ) -> Array | None:
        """The weight of each unit's positives, and of its negatives."""
        plain = terms.rows.groups is None and self.temperature is None
        if not plain or column_shape(terms.values):
            return None
        if not all(isinstance(x, Walked) for x in readings):
            return None
        return jnp.stack([segment_sum(x, slot, units) for x in _sides(terms)], axis=1)

    def resample_at_once(
        self,
        terms: Terms,
        slot: Array,
        draws: Draws,
        totals: Array,
        readings: Sequence[Reading | None],
    ) -> list[PyTree]:
        walks = [x for x in readings if isinstance(x, Walked)]

        def in_turn(terms: Terms, slot: Array, draws: Draws, totals: Array) -> list[PyTree]:
            summarise = self.resampler(terms, slot)
            results = draws.map(
                lambda counts, _: list(map(summarise(counts).read, walks)), slot.size
            )
            return jax.tree.map(real, results)

        def walking(terms: Terms, slot: Array, draws: Draws, totals: Array) -> list[PyTree]:
            score, _ = terms.values
            order = Order.of(score, terms.rows, descending=True)
            scale = unit_scale(totals.max())
            signed = jnp.subtract(*_sides(terms))[order.source] * scale
            walk_down = partial(walk, slot[order.source], signed, order.last, draws)
            return [
                reading(
                    LaneSweep(totals[:, 0], totals[:, 1], scale, partial(walk_down, reading.before))
                )
                for reading in walks
            ]

        return walked_on_cpu(walking, in_turn, terms, slot, draws, totals)

    def direct_view(self, terms: tuple[Array, ...], rows: Rows) -> Sweep:
        if rows.groups is not None or self.temperature is not None:
            return super().direct_view(terms, rows)
        score, positive = terms

        def counted() -> tuple[Array, ...]:
            ordered, tps, fps = sweep(positive, score, None, rows.present)
            return ordered, real(tps), real(fps)

        def weighed() -> tuple[Array, ...]:
            return tuple(sweep(positive, score, rows.weight, rows.present))

        if rows.unit_weights is None:
            ordered, tps, fps = weighed()
        else:
            ordered, tps, fps = lax.cond(in_any_lane(~rows.unit_weights), weighed, counted)
        first = ~previous(~changes(order_key(ordered)))
        first &= jnp.arange(rows.size, dtype=jnp.int32) < rows.count()
        return Sweep(ordered, tps, fps, _live(first, tps, fps, rows), Rows(rows.size))


def _sides(terms: Terms) -> tuple[Array, Array]:
    """Each row's weight as a positive, and as a negative."""
    (_, positive), rows = terms
    return real(rows.weigh(positive)), real(rows.weigh(~positive))


def _live(first: Array, tps: Array, fps: Array, rows: Rows) -> Array:
    """The first rows of their scores, less the scores that only rows of weight zero have.

    A weight too small to move a float32 sum looks the same, so the sums are consulted only if
    there is a zero weight to be found.
    """
    if rows.weight is None:
        return first
    moves = (tps > previous(tps)) | (fps > previous(fps))
    return first & (moves | ~rows.hide(rows.weight == 0, False).any())
