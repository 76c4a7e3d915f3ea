"""The weights of positives and negatives at or above each score: the basis of every curve."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.scan import fill_back, running_sum, sums_through_ties
from jaxmetrics.kernels.sweep import sweep
from jaxmetrics.statistics.arithmetic import clamp, real, unit_scale
from jaxmetrics.statistics.order import Ordered, Sorted, changes, previous, segments_of
from jaxmetrics.statistics.rows import MAX_CELLS, Rows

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
    With `lean` at 1 their positives are taken to come first, and at -1 last.
    """

    score: Array
    tps: Array
    fps: Array
    live: Array
    segments: Rows
    restart: Array | None = None
    blurred: Array | None = None
    lean: int = field(default=0, metadata={"static": True})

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
        tps, fps, tied = self._leaning()
        below = self.segments.spread(self.negatives) - fps
        step = Step(*(real(x) * scale for x in (tps, fps, below, tied, self._new(self.tps))))
        return self.segments.total(step.gained * term(step))

    def share(self, x: Array) -> Array:
        """A result that lies in [0, 1]. A bound is moved outwards, past any rounding."""
        return clamp(x + self.lean * ROUNDING, 0, 1)

    def curve(self) -> Curve:
        """The points, with a leading group axis on every array if there are groups."""
        tps, fps, _ = self._leaning()
        if self.lean:
            tps = jnp.minimum(tps * (1 + self.lean * ROUNDING), self.positives)
            fps = jnp.minimum(fps * (1 - self.lean * ROUNDING), self.negatives)
        rows, live = self.segments, self.live
        if rows.groups is not None and rows.num_groups is not None:
            if isinstance(rows.size, int) and rows.size * rows.num_groups > MAX_CELLS // 4:
                raise ValueError(
                    f"A curve for each of {rows.num_groups:,} groups of {rows.size:,} rows would "
                    f"take more than the limit of {MAX_CELLS // 4:,} points."
                )
            live = live[None] & (
                rows.groups[None] == jnp.arange(rows.num_groups, dtype="i4")[:, None]
            )
        score, tps, fps = (jnp.broadcast_to(x, live.shape) for x in (self.score, tps, fps))
        return Curve(score, tps, fps, live, self.positives, self.negatives, bool(self.lean))

    def _final(self, running: Array) -> Array:
        if self.segments.groups is None:
            return running[-1]
        return jnp.maximum(self.segments.max(running), 0)

    def _new(self, running: Array) -> Array:
        return running - previous(running, self.restart)

    def _leaning(self) -> tuple[Array, Array, Array]:
        tps, fps, tied = self.tps, self.fps, self._new(self.fps)
        if self.blurred is None or not self.lean:
            return tps, fps, tied
        if self.lean > 0:
            fps = jnp.where(self.blurred, previous(fps), fps)
        else:
            tps = jnp.where(self.blurred, previous(tps), tps)
        return tps, fps, jnp.where(self.blurred, 0, tied)


@dataclass(frozen=True)
class Ranking(Ordered):
    """The `Sweep` of terms `(score, is_positive)`. Rows of weight zero set no threshold."""

    descending: ClassVar[bool] = True

    def view(self, column: Sorted) -> Sweep:
        (order,), ((score, positive),) = column.orders, column.ordered
        rows = order.rows
        tps, fps = sums_through_ties(
            (rows.weigh(positive), rows.weigh(~positive)), order.last, order.restart
        )
        live = _live(rows.hide(order.first, False), tps, fps, rows, order.restart)
        return Sweep(score, tps, fps, live, segments_of(rows), order.restart)

    def direct_view(self, terms: tuple[Array, ...], rows: Rows) -> Sweep:
        if rows.groups is not None:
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
            ordered, tps, fps = lax.cond(rows.unit_weights, counted, weighed)
        first = ~previous(~changes(order_key(ordered)))
        first &= jnp.arange(rows.size, dtype=jnp.int32) < rows.count()
        return Sweep(ordered, tps, fps, _live(first, tps, fps, rows), Rows(rows.size))


def _live(first: Array, tps: Array, fps: Array, rows: Rows, restart: Array | None = None) -> Array:
    """The first rows of their scores, less the scores that only rows of weight zero have.

    A weight too small to move a float32 sum looks the same, so the sums are consulted only if
    there is a zero weight to be found.
    """
    if rows.weight is None:
        return first
    moves = (tps > previous(tps, restart)) | (fps > previous(fps, restart))
    return first & (moves | ~rows.hide(rows.weight == 0, False).any())
