"""COCO's greedy matching of detections to objects, for many thresholds and ranges of area at once.

Boxes compete only within a *cell*, which is one class in one image. In order of score, each
detection claims the free object that it overlaps most. It prefers any object that counts to any
that is ignored, and of equals it takes the last. A crowd stays free.

Each pair of a range and a threshold is a matching of its own, in a *lane*. The results hold an
integer for each range, with a bit for each threshold.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.loops import IN_BOUNDS, read, repeat, write
from jaxmetrics.kernels.reductions import Arrays
from jaxmetrics.kernels.scan import fill_back, running_sums
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.kernels.varying import varying_like

MOST_THRESHOLDS = 32
MOST_NUMBERED_CELLS = 2**31 - 1
PAIRS_AT_ONCE = 2**12  # So many pairs of boxes stay in a CPU's cache.


class Members(NamedTuple):
    """Which cell each of some boxes is in."""

    image: Array
    label: Array
    is_present: Array


class Cells(NamedTuple):
    """All boxes by cell: first its objects as they came, and then its detections by score.

    Before sorting, the objects are numbered first, and the detections after them.
    """

    source: Array  # At each place, the number of its box.
    start: Array  # At each place, the first place of its cell.
    num_objects: Array  # At a detection's place, the objects in its cell.
    rank: Array  # At a detection's place, how many in its cell come before it. Elsewhere -1.

    @classmethod
    def of(
        cls, objects: Members, detections: Members, scores: Array, shape: tuple[int, int]
    ) -> "Cells":
        """`shape` has the numbers of images and of classes."""
        boxes = jax.tree.map(lambda *parts: jnp.concatenate(parts), objects, detections)
        score_key = order_key(scores)
        object_key = jnp.full(len(objects.image), ~score_key.dtype.type(0))
        key = jnp.concatenate([object_key, score_key])
        source = _by_cell(boxes, key, *shape)

        image, label, is_present = (x[source] for x in boxes)
        is_object = source < len(objects.image)
        is_detection = is_present & ~is_object
        opens_cell = (image != jnp.roll(image, 1)) | (label != jnp.roll(label, 1)) | ~is_present
        num_objects, num_detections = running_sums((is_object, ~is_object), opens_cell)
        return cls(
            source=source,
            start=lax.iota(jnp.int32, len(source)) + 1 - num_objects - num_detections,
            num_objects=num_objects,
            rank=jnp.where(is_detection, num_detections - 1, -1),
        )

    def places(self) -> Array:
        """For each box, its place."""
        places = lax.iota(jnp.int32, len(self.source))
        return jnp.zeros_like(places).at[self.source].set(places, unique_indices=True, **IN_BOUNDS)


def _by_cell(boxes: Members, key: Array, num_images: int, num_classes: int) -> Array:
    """The order by cell and then by descending key. It takes one sort if cells can be numbered."""
    num_cells = num_images * num_classes
    if num_cells < MOST_NUMBERED_CELLS:
        cell = boxes.image * num_classes + boxes.label
        return argsort(key, boxes.is_present, cell, num_cells, descending=True)
    by_class = argsort(key, boxes.is_present, boxes.label, num_classes, descending=True)
    return by_class[argsort(boxes.image[by_class], boxes.is_present[by_class])]


class Contest(NamedTuple):
    """The boxes, in the order in which they came."""

    objects: Array  # Their coordinates.
    detections: Array
    counts_in: Array  # (objects, ranges): whether an object counts there, or else is ignored.
    is_crowd: Array


class Rules(NamedTuple):
    """What decides the claims, besides the boxes."""

    overlap: Callable[[Array, Array, Array], Array]  # Of detections, objects and their `is_crowd`.
    thresholds: tuple[float, ...]  # The least overlap of a claim, in each lane of a range.
    limits: tuple[int, ...]  # Ascending numbers of a cell's detections. No later one takes part.
    most_objects: int  # No image has more.
    most_detections: int

    @property
    def all_thresholds(self) -> np.unsignedinteger:
        """A bit for each, in the type of the results."""
        bits = 2 ** len(self.thresholds) - 1
        return np.min_scalar_type(bits).type(bits)


class Claims(NamedTuple):
    """The thresholds at which something holds, as bits."""

    matched: Array  # (detections, ranges): it claimed an object.
    hits: Array  # (detections, ranges): it claimed one that counts.
    recalled: Array  # (objects, limits, ranges): it counts, and was claimed within the limit.


def _preference(overlap: Array, counts: Array) -> Array:
    """An integer that is greater for the object that a detection would rather claim."""
    integer = np.dtype(f"int{8 * overlap.dtype.itemsize}")
    # An overlap is from 0 to 1, so the top bit of its exponent is spare.
    spare_bit = 8 * integer.itemsize - 2
    return lax.bitcast_convert_type(overlap, integer) | counts.astype(integer) << spare_bit


def _take(array: Array, index: Array) -> Array:
    return array.at[index].get(**IN_BOUNDS)


# On a CPU. Only a loop that touches few arrays is compiled to a native one, so the work is split:
# one loop lists a block of pairs, their overlaps are found together, and another loop chooses.


class _Pairs(NamedTuple):
    """A block of the pairs within cells, by detection. A word has a bit for each lane."""

    object: Array
    rivals_left: Array  # How many of its detection's pairs there are from this one on.
    overlap: Array
    reached: Array  # The lanes whose threshold the overlap reaches.
    counting: Array  # Those in which the object counts.
    is_crowd: Array


class _Progress(NamedTuple):
    """How far the places have been worked through, and the lanes of each box so far."""

    place: Array
    taken: Array
    recalled: Array  # By object and by limit: the claims since the limit before.
    matched: Array
    hits: Array


def claim_in_turn(cells: Cells, contest: Contest, rules: Rules) -> Claims:
    """It visits only the pairs within a cell, and needs 64 bits to be enabled."""
    num_objects, num_ranges = contest.counts_in.shape
    num_limits = len(rules.limits)
    shifts = len(rules.thresholds) * np.arange(num_ranges, dtype=np.uint64)[None]
    whole_range = np.uint64(rules.all_thresholds)
    first_lanes = np.bitwise_or.reduce(np.uint64(1) << shifts[0])
    counting = jnp.where(contest.counts_in, whole_range << shifts, 0).sum(1)
    takes_part = (cells.rank >= 0) & (cells.rank < rules.limits[-1])
    num_rivals = jnp.where(takes_part, cells.num_objects, 0)
    block = max(PAIRS_AT_ONCE, rules.most_objects)

    def claim_block(progress: _Progress) -> _Progress:
        next_place, num_pairs, place, rival = _list_pairs(num_rivals, progress.place, block)
        objects = _take(cells.source, _take(cells.start, place) + rival) % num_objects
        detections = jnp.maximum(_take(cells.source, place) - num_objects, 0)
        is_crowd = _take(contest.is_crowd, objects)
        coordinates = _take(contest.detections, detections), _take(contest.objects, objects)
        overlap = rules.overlap(*coordinates, is_crowd)
        reached = sum(
            jnp.where(overlap >= threshold, first_lanes << np.uint64(bit), 0)
            for bit, threshold in enumerate(rules.thresholds)
        )
        pairs = _Pairs(
            object=objects,
            rivals_left=_take(num_rivals, place) - rival,
            overlap=overlap,
            reached=jnp.asarray(reached),
            counting=_take(counting, objects),
            is_crowd=is_crowd,
        )
        taken, won = _choose(pairs, num_pairs, progress.taken)
        hits = won & pairs.counting
        rank = _take(cells.rank, place)
        tier = sum((rank >= limit).astype(jnp.int32) for limit in rules.limits[:-1])
        # No lane is won twice by a detection, or from an object that counts, so a sum is a union.
        return _Progress(
            place=next_place,
            taken=taken,
            recalled=progress.recalled.at[objects * num_limits + tier].add(hits, **IN_BOUNDS),
            matched=progress.matched.at[detections].add(won, **IN_BOUNDS),
            hits=progress.hits.at[detections].add(hits, **IN_BOUNDS),
        )

    by_detection = jnp.zeros(len(contest.detections), jnp.uint64)
    start = _Progress(
        place=jnp.int32(0),
        taken=jnp.zeros(num_objects, jnp.uint64),
        recalled=jnp.zeros(num_objects * num_limits, jnp.uint64),
        matched=by_detection,
        hits=by_detection,
    )
    start = varying_like(start, (cells, contest))
    end = lax.while_loop(lambda progress: progress.place < len(num_rivals), claim_block, start)

    def by_range(words: Array) -> Array:
        parts = (words.reshape(-1, 1) >> shifts) & whole_range
        return parts.astype(rules.all_thresholds.dtype).reshape(*words.shape, num_ranges)

    recalled = end.recalled.reshape(num_objects, num_limits).cumsum(1)
    return Claims(by_range(end.matched), by_range(end.hits), by_range(recalled))


def _list_pairs(num_rivals: Array, place: Array, size: int) -> Arrays:
    """List the pairs of as many whole detections from this place on as fit.

    It gives the place after them, the number of pairs, and for each pair its detection's place
    and which of that one's rivals its object is.
    """

    def has_room(state: Arrays) -> Array:
        place, rival, length, _, _ = state
        fits = length + read(num_rivals, place) - rival <= size
        return (place < len(num_rivals)) & fits

    def add_pair(state: Arrays) -> Arrays:
        place, rival, length, places, rivals = state
        count = read(num_rivals, place)
        goes_on = rival + 1 < count
        return (
            jnp.where(goes_on, place, place + 1),
            jnp.where(goes_on, rival + 1, 0),
            length + jnp.minimum(count, 1),
            write(places, length, place),
            write(rivals, length, rival),
        )

    zero = jnp.int32(0)
    table = jnp.zeros(size + 1, jnp.int32)  # A place without rivals writes after the last pair.
    start: Arrays = varying_like((place, zero, zero, table, table), num_rivals)
    place, _, length, places, rivals = lax.while_loop(has_room, add_pair, start)
    return place, length, places, rivals


def _choose(pairs: _Pairs, num_pairs: Array, taken: Array) -> tuple[Array, Array]:
    """The lanes in which each object is taken after these pairs, and those that each pair wins.

    A detection claims its best object in all lanes where that is free, and then looks again.
    """

    def claim(state: Arrays) -> Arrays:
        first, closed, taken, won = state

        def consider(step: Array, best: Arrays) -> Arrays:
            pair = first + step.astype(jnp.int32)
            lanes = read(pairs.reached, pair) & ~closed & ~read(taken, read(pairs.object, pair))
            preferred = lanes & read(pairs.counting, pair)
            counts = preferred != 0
            preference = _preference(read(pairs.overlap, pair), counts)
            is_better = (lanes != 0) & (preference >= best[0])
            choice = (preference, pair, lax.select(counts, preferred, lanes))
            return tuple(lax.select(is_better, *both) for both in zip(choice, best, strict=True))

        num_rivals = read(pairs.rivals_left, first)
        nothing: Arrays = (jnp.int64(0), first, jnp.uint64(0))
        _, pair, lanes = repeat(num_rivals.astype(jnp.uint32), consider, nothing, (pairs, state))
        is_done = lanes == 0
        taken_lanes = jnp.where(read(pairs.is_crowd, pair), 0, lanes)
        return (
            jnp.where(is_done, first + num_rivals, first),
            jnp.where(is_done, 0, closed | lanes),
            _with_lanes(taken, read(pairs.object, pair), taken_lanes),
            _with_lanes(won, pair, lanes),
        )

    start: Arrays = (jnp.int32(0), jnp.uint64(0), taken, jnp.zeros_like(pairs.reached))
    start = varying_like(start, pairs)
    *_, taken, won = lax.while_loop(lambda state: state[0] < num_pairs, claim, start)
    return taken, won


def _with_lanes(words: Array, index: Array, lanes: Array) -> Array:
    return write(words, index, read(words, index) | lanes)


# On an accelerator.


def claim_in_rounds(cells: Cells, contest: Contest, rules: Rules) -> Claims:
    """In round r, every object is tried against the detection of rank r in its cell."""
    num_objects, num_ranges = contest.counts_in.shape
    numbers = lax.iota(jnp.int32, num_objects)[:, None, None]
    counts_in = contest.counts_in[:, :, None]
    place = cells.places()[:num_objects]
    start = cells.start[place]
    cell = cells.source[start]  # It is known by its first object.
    is_no_object = cells.source >= num_objects
    first_detection = fill_back(lax.iota(jnp.int32, len(cells.source)), is_no_object)[place]
    never = np.int32(rules.limits[-1])

    def greatest_in_cell(x: Array) -> Array:
        return jnp.full_like(x, -1).at[cell].max(x, **IN_BOUNDS).at[cell].get(**IN_BOUNDS)

    def as_bits(flags: Array) -> Array:
        dtype = rules.all_thresholds.dtype
        bits = flags.astype(dtype) << lax.broadcasted_iota(dtype, flags.shape, 2)
        return bits.sum(2, dtype=dtype)

    def play(rank: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        taken_at, matched, hits = state
        place = jnp.minimum(first_detection + rank, len(cells.source) - 1)
        exists = (cells.start[place] == start) & (cells.rank[place] == rank)
        detection = jnp.maximum(cells.source[place] - num_objects, 0)
        coordinates = _take(contest.detections, detection)
        overlap = rules.overlap(coordinates, contest.objects, contest.is_crowd)
        is_near = overlap[:, None] >= np.array([rules.thresholds], overlap.dtype)
        is_eligible = (exists[:, None] & is_near)[:, None] & (taken_at == never)

        preference = jnp.where(is_eligible, _preference(overlap[:, None, None], counts_in), -1)
        is_best = is_eligible & (preference == greatest_in_cell(preference))
        is_claimed = numbers == greatest_in_cell(jnp.where(is_best, numbers, -1))
        return (
            jnp.where(is_claimed & ~contest.is_crowd[:, None, None], rank, taken_at),
            matched.at[detection].add(as_bits(is_claimed), **IN_BOUNDS),
            hits.at[detection].add(as_bits(is_claimed & counts_in), **IN_BOUNDS),
        )

    by_detection = jnp.zeros((len(contest.detections), num_ranges), rules.all_thresholds.dtype)
    free = jnp.full((num_objects, num_ranges, len(rules.thresholds)), never)
    state = varying_like((free, by_detection, by_detection), (cells, contest))
    num_rounds = min(rules.limits[-1], rules.most_detections)
    taken_at, matched, hits = lax.fori_loop(np.int32(0), np.int32(num_rounds), play, state)
    recalled = [as_bits(counts_in & (taken_at < limit)) for limit in rules.limits]
    return Claims(matched, hits, jnp.stack(recalled, axis=1))
