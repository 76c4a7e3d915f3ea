"""COCO's interpolated average precision of ranked detections, for each segment and threshold.

It is the mean, over the 101 levels of recall 0, 0.01, ..., 1, of the best precision at any point
that reaches the level. Going up the ranking from its end, each rise of the best precision so far
therefore adds itself once for each level that its point reaches.
"""

from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.count import segment_sum
from jaxmetrics.kernels.loops import IN_BOUNDS, OR_DROPPED, read, repeat, row_by_row, write
from jaxmetrics.kernels.reductions import Arrays
from jaxmetrics.kernels.scan import compact, fill_back, running_max, running_sum, running_sums
from jaxmetrics.kernels.varying import varying_like
from jaxmetrics.kernels.walk import walked_on_cpu

STEPS = 100
THRESHOLDS_AT_ONCE = 5  # With more, XLA no longer finds a step small enough for a native loop.
SMALLER_TABLES_FROM = 2**16  # Fewer detections would not repay compiling the loops twice.
# COCO takes its levels from `linspace`. Ten of those are a rounding above their fraction, so that a
# recall of exactly that fraction does not reach them. These are their bits, from 32 and 64 on.
_IS_ABOVE = np.linspace(0, 1, STEPS + 1) > np.arange(STEPS + 1) / STEPS
ABOVE_FRACTION = {
    first: np.packbits(_IS_ABOVE[first : first + 32], bitorder="little").view("<u4")[0]
    for first in (32, 64)
}
# Sums of fractional weights are rounded, so a recall this close to a level is taken to be at it.
ROUNDING = 2.0**-18


class Outcomes(NamedTuple):
    """Detections by segment, and then by descending score. Bit t is for the t-th threshold."""

    segment: Array
    hits: Array  # (detections, ranges of area)
    misses: Array  # A detection that is neither a hit nor a miss is ignored.


class Ranking(NamedTuple):
    """All that no weight changes.

    Most detections are *plain*: in each range they miss at every threshold, or are always ignored.
    A CPU only adds those up, and takes the others one by one.
    """

    outcomes: Outcomes
    all_thresholds: Array
    others: Outcomes  # Only the first so many are in use.
    num_others: Array
    place_of_other: Array
    next_other: Array  # The first in its segment at or after each detection, or one past them all.

    @classmethod
    def of(cls, outcomes: Outcomes, num_thresholds: int) -> "Ranking":
        all_thresholds = jnp.asarray(2**num_thresholds - 1, outcomes.hits.dtype)
        by_range = zip(outcomes.hits.T, outcomes.misses.T, strict=True)
        is_other = reduce(jnp.logical_or, (_is_event(*bits, all_thresholds) for bits in by_range))
        places, num_others = compact(is_other)
        others = jax.tree.map(lambda x: x.at[places].get(**IN_BOUNDS), outcomes)
        following = running_sum(is_other) - is_other.astype(jnp.int32)
        is_in_segment = others.segment.at[following].get(**IN_BOUNDS) == outcomes.segment
        return cls(
            outcomes=outcomes,
            all_thresholds=all_thresholds,
            others=others,
            num_others=num_others.astype(jnp.uint32),
            place_of_other=places,
            next_other=jnp.where(is_in_segment & (following < num_others), following, len(places)),
        )


def _is_event(hits: Array, misses: Array, all_thresholds: Array) -> Array:
    """Whether a detection is not plain in this range."""
    return ((hits | misses) != 0) & (misses != all_thresholds)


class Lanes(NamedTuple):
    """The ranges and the thresholds to score."""

    ranges: range
    bits: range


def summed_precisions(ranking: Ranking, weight: Array, totals: Array, lanes: Lanes) -> Array:
    """The sums over the levels, of shape (ranges, thresholds, segments).

    `weight` is that of each detection, and `totals` that of the objects, by segment and range.
    """
    are_whole = (weight % 1 == 0).all() & (totals % 1 == 0).all()
    in_loops = row_by_row(partial(_in_loops, lanes))
    return walked_on_cpu(in_loops, partial(_in_parallel, lanes), ranking, weight, totals, are_whole)


def _slack(are_whole: Array) -> Array:
    """How far a recall may be from a level, relatively, and be at it. It has the default floats."""
    eps = float(jnp.finfo(jnp.result_type(float)).eps)
    return jnp.where(are_whole, 4 * eps, ROUNDING).astype(float)


def _levels_reached(hits: Array, total: Array, slack: Array) -> Array:
    steps = hits * (STEPS / jnp.where(total > 0, total, 1))
    nearest = jnp.floor(steps + 0.5)
    # The levels are bits, because looking one up would keep a CPU's loop from being native.
    level = nearest.astype(jnp.uint32)
    words = (word >> (level - first) for first, word in ABOVE_FRACTION.items())
    is_above = reduce(jnp.bitwise_or, words) & 1 == 1
    is_reached = steps >= nearest * jnp.where(is_above, 1 + slack, 1 - slack)
    return nearest + is_reached.astype(nearest.dtype)


def _precision(hits: Array, misses: Array) -> Array:
    return hits / jnp.where(hits > 0, hits + misses, 1)


def _weight_at(bit: Array, flags: Array, weight: Array) -> Array:
    """A product, where a choice would be a branch that a CPU cannot predict."""
    return weight * ((flags >> bit.astype(flags.dtype)) & 1).astype(weight.dtype)


def _in_parallel(
    lanes: Lanes, ranking: Ranking, weight: Array, totals: Array, are_whole: Array
) -> Array:
    segment, hit_bits, miss_bits = ranking.outcomes
    opens_segment = segment != jnp.roll(segment, 1)
    ends_segment = jnp.roll(opens_segment, -1).at[-1].set(True)

    def following(x: Array) -> Array:
        return jnp.where(ends_segment, 0, jnp.roll(x, -1))

    def in_lane(area_range: Array, bit: Array) -> Array:
        sides = tuple(_weight_at(bit, x[:, area_range], weight) for x in (hit_bits, miss_bits))
        hits, misses = (x.astype(totals.dtype) for x in running_sums(sides, opens_segment))
        precision = _precision(hits, misses)
        # The maximum only finds the points. Their precisions are gathered, and so have a gradient.
        best = running_max(lax.stop_gradient(precision)[::-1], ends_segment[::-1])[::-1]
        envelope = fill_back(precision, precision == best)
        weights = lax.stop_gradient((hits, totals[segment, area_range]))
        levels = _levels_reached(*weights, _slack(are_whole))
        return segment_sum((envelope - following(envelope)) * levels, segment, len(totals))

    def in_range(area_range: Array) -> Array:
        return lax.map(partial(in_lane, area_range), jnp.asarray(lanes.bits, jnp.int32))

    return lax.map(in_range, jnp.asarray(lanes.ranges, jnp.int32))


# On a CPU, in loops that sum in float64. A few thresholds at a time visit the *events* of a range,
# which are the detections that are not plain there, on their way down and then back up.


class _Events(NamedTuple):
    """Those of one range. Entries after the last are left from other ranges."""

    segment: Array
    weight: Array
    hits: Array
    misses: Array
    plain_misses: Array  # Their weight before it in its segment.


class _Points(NamedTuple):
    """By event and threshold, the weight of its segment's events up to it."""

    hits: Array
    misses: Array


class _Tables(NamedTuple):
    events: _Events
    points: _Points

    @classmethod
    def empty(cls, others: Outcomes, weight: Array, size: int, width: int) -> "_Tables":
        weights = jnp.zeros(size, weight.dtype)
        bits = jnp.zeros(size, others.hits.dtype)
        by_threshold = jnp.zeros((size, width), weight.dtype)
        events = _Events(jnp.zeros(size, jnp.int32), weights, bits, bits, weights)
        return cls(events, _Points(by_threshold, by_threshold))


def _in_loops(
    lanes: Lanes, ranking: Ranking, weight: Array, totals: Array, are_whole: Array
) -> Array:
    """Clearing tables for all detections would take long, and most often few are not plain."""
    arrays = (ranking, weight, totals, are_whole)
    with_room_for_all = partial(_with_room, len(weight), lanes)
    if len(weight) < SMALLER_TABLES_FROM:
        return with_room_for_all(*arrays)
    room = len(weight) // 4
    fits = ranking.num_others <= room
    return lax.cond(fits, partial(_with_room, room, lanes), with_room_for_all, *arrays)


def _with_room(
    room: int, lanes: Lanes, ranking: Ranking, weight: Array, totals: Array, are_whole: Array
) -> Array:
    """The tables have room for so many of the others. They are made once, and then overwritten."""
    chosen = slice(lanes.ranges.start, lanes.ranges.stop)
    others = ranking.others
    others = others._replace(hits=others.hits[:, chosen], misses=others.misses[:, chosen])
    ranking = ranking._replace(others=others)
    totals = totals[:, chosen]
    width = min(THRESHOLDS_AT_ONCE, len(lanes.bits))
    first_bits = jnp.asarray(lanes.bits[::width], jnp.uint32)

    def in_range(tables: _Tables, area_range: Array) -> tuple[_Tables, Array]:
        events, length = _find_events(ranking, weight, gaps, area_range, tables.events)

        def in_lanes(points: _Points, first_bit: Array) -> tuple[_Points, Array]:
            points = _go_down(events, length, first_bit, points)
            sums = _go_up(events, length, points, totals[:, area_range], _slack(are_whole))
            return points, sums.T

        points, sums = lax.scan(in_lanes, tables.points, first_bits)
        return _Tables(events, points), sums.reshape(-1, len(totals))[: len(lanes.bits)]

    with jax.enable_x64(True):
        always_misses = ranking.outcomes.misses[:, chosen] == ranking.all_thresholds
        plain_misses = _wide(jnp.where(always_misses, weight[:, None], 0))
        gaps = jnp.zeros((room, len(lanes.ranges)), plain_misses.dtype)
        gaps = gaps.at[ranking.next_other].add(plain_misses, **OR_DROPPED)
        tables = varying_like(_Tables.empty(others, weight, room, width), (ranking, weight))
        _, sums = lax.scan(in_range, tables, lax.iota(jnp.int32, len(lanes.ranges)))
        return sums


def _wide(weight: Array) -> Array:
    """Whole weights are summed as they are."""
    return weight.astype(np.float64) if jnp.issubdtype(weight.dtype, jnp.floating) else weight


def _entry(table: Array, row: Array, column: Array) -> Array:
    start = (row.astype(jnp.int32), column)
    return lax.dynamic_slice(table, start, (1, 1), allow_negative_indices=False).reshape(())


def _find_events(
    ranking: Ranking, weight: Array, gaps: Array, area_range: Array, events: _Events
) -> tuple[_Events, Array]:
    """Overwrite the first `events` with those of this range, and give their number.

    For each of the ranking's others, `gaps` has the weight of the plain misses since the one
    before. Each writes to the next free entry, which only an event keeps.
    """
    others = ranking.others

    def step(other: Array, state: tuple[Array, Array, Array, _Events]) -> tuple:
        last_segment, plain_misses, length, events = state
        segment = read(others.segment, other)
        plain_misses = jnp.where(segment == last_segment, plain_misses, 0)
        plain_misses += _entry(gaps, other, area_range)
        event = _Events(
            segment=segment,
            weight=read(weight, read(ranking.place_of_other, other)),
            hits=_entry(others.hits, other, area_range),
            misses=_entry(others.misses, other, area_range),
            plain_misses=plain_misses.astype(weight.dtype),
        )
        events = jax.tree.map(lambda array, x: write(array, length, x), events, event)
        is_event = _is_event(event.hits, event.misses, ranking.all_thresholds) & (event.weight > 0)
        return segment, plain_misses, length + is_event.astype(jnp.uint32), events

    start = (jnp.int32(-1), _wide(jnp.zeros((), weight.dtype)), jnp.uint32(0), events)
    *_, length, events = repeat(ranking.num_others, step, start, (ranking, weight))
    return events, length


def _go_down(events: _Events, length: Array, first_bit: Array, points: _Points) -> _Points:
    _, width = points.hits.shape

    def step(event: Array, state: tuple[Array, _Points, _Points]) -> tuple[Array, _Points, _Points]:
        last_segment, sums, points = state
        segment = read(events.segment, event)
        weight = _wide(read(events.weight, event))
        bits = first_bit + lax.iota(jnp.uint32, width)

        def add(total: Array, flags: Array) -> Array:
            total = jnp.where(segment == last_segment, total, 0)
            return total + _weight_at(bits, read(flags, event), weight)

        sums = jax.tree.map(add, sums, _Points(events.hits, events.misses))
        points = jax.tree.map(lambda x, y: write(x, event, y.astype(x.dtype)), points, sums)
        return segment, sums, points

    zeros = _wide(jnp.zeros(width, events.weight.dtype))
    *_, points = repeat(length, step, (jnp.int32(-1), _Points(zeros, zeros), points), events)
    return points


def _go_up(events: _Events, length: Array, points: _Points, totals: Array, slack: Array) -> Array:
    """The sum over the levels, by segment and threshold."""
    _, width = points.hits.shape

    def step(steps_taken: Array, state: Arrays) -> Arrays:
        last_segment, best, sums = state
        event = length - 1 - steps_taken
        segment = read(events.segment, event)
        hits, misses, plain_misses = (
            read(x, event).astype(np.float64) for x in (*points, events.plain_misses)
        )
        precision = _precision(hits, misses + plain_misses)
        best = jnp.where(segment == last_segment, best, 0)
        new_best = jnp.where(precision > best, precision, best)
        total = read(totals, segment).astype(np.float64)
        gain = (new_best - best) * _levels_reached(hits, total, slack)
        return segment, new_best, write(sums, segment, read(sums, segment) + gain)

    start: Arrays = (jnp.int32(-1), jnp.zeros(width), jnp.zeros((len(totals), width)))
    *_, sums = repeat(length, step, start, (events, points, totals, slack))
    return sums.astype(totals.dtype)
