"""`match_boxes`: from the boxes of some images to what became of each object and detection."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from math import inf
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.count import segment_max
from jaxmetrics.kernels.loops import looped_on_cpu, row_by_row
from jaxmetrics.kernels.matching import (
    Cells,
    Claims,
    Contest,
    Members,
    Rules,
    claim_in_rounds,
    claim_in_turn,
)
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.box_overlap import BoxFormat, CocoOutline, Corners

COCO_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
ANY_AREA = (0.0, inf)
GREATEST_THRESHOLD = 1 - 1e-10  # COCO lets equal boxes match in spite of rounding.
NORMALISED_BELOW = 2  # A normalised box may reach beyond its image, but not so far.


class Criteria(NamedTuple):
    """The settings of an evaluation. Each threshold and range of area has a matching of its own."""

    thresholds: tuple[float, ...]
    area_ranges: tuple[tuple[float, float], ...]  # Both ends are included.
    limits: tuple[int, ...]  # Ascending numbers of detections, for each image and class.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoxList:
    """The boxes of all images, end to end. Those that are not present may hold anything."""

    image: Array
    label: Array
    is_present: Array
    coordinates: Array
    score: Array | None
    is_crowd: Array
    area: Array | None  # If it is not that of the box.
    format: BoxFormat = field(metadata={"static": True})
    most_in_an_image: int = field(metadata={"static": True})

    @property
    def members(self) -> Members:
        return Members(self.image, self.label, self.is_present)


class Objects(NamedTuple):
    """The true boxes, once they have been matched."""

    members: Members
    counts_in: Array  # (objects, ranges): whether it is no crowd, and its area is in the range.
    times_recalled: Array  # (objects, limits, ranges): at how many thresholds it was found.


class Detections(NamedTuple):
    """The predicted boxes, once they have been matched. Those past the limit are not present."""

    members: Members
    score: Array
    hits: Array  # (detections, ranges), with a bit for each threshold.
    misses: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Matches:
    objects: Objects
    detections: Detections
    # (images, 2, 2): for the truth and the prediction, whether some box's area has to come from
    # its coordinates, and whether the coordinates of some such box must be pixels.
    units: Array
    num_classes: int = field(metadata={"static": True})
    criteria: Criteria = field(metadata={"static": True})


class _Verdicts(NamedTuple):
    counts_in: Array
    recalled: Array
    hits: Array
    misses: Array


@partial(jax.jit, static_argnums=(2, 3, 4))  # Several metrics, and a stream's steps, trace it once.
def match_boxes(
    objects: BoxList, detections: BoxList, num_images: int, num_classes: int, criteria: Criteria
) -> Matches:
    """The labels must be from 0 to `num_classes - 1`."""
    objects, detections = lax.stop_gradient((objects, detections))
    assert detections.score is not None
    cells = Cells.of(
        objects.members, detections.members, detections.score, (num_images, num_classes)
    )
    counts_in, recalled, hits, misses = looped_on_cpu(
        cells,
        objects,
        detections,
        loop=row_by_row(partial(_judge_in_float64, criteria)),
        parallel=partial(_judge, claim_in_rounds, criteria),
    )
    rank = cells.rank[cells.places()[len(objects.image) :]]
    takes_part = (rank >= 0) & (rank < criteria.limits[-1])
    times_recalled = lax.population_count(recalled).astype(jnp.int32)
    return Matches(
        objects=Objects(objects.members, counts_in, times_recalled),
        detections=Detections(
            members=detections.members._replace(is_present=takes_part),
            score=detections.score,
            hits=hits,
            misses=misses,
        ),
        units=jnp.stack([_units(objects, num_images), _units(detections, num_images)], axis=1),
        num_classes=num_classes,
        criteria=criteria,
    )


def _units(boxes: BoxList, num_images: int) -> Array:
    """One side of `Matches.units`. A box of zeros, as an untrained model may give, says nothing."""
    if boxes.area is not None:
        return jnp.zeros((num_images, 2), bool)
    reach = reduce(jnp.maximum, (abs(real(x)) for x in jnp.unstack(boxes.coordinates, axis=1)))
    reach = jnp.where(boxes.is_present, reach, 0)
    greatest_reach = segment_max(reach, boxes.image, num_images)
    return jnp.stack([greatest_reach > 0, greatest_reach >= NORMALISED_BELOW], axis=1)


def _judge_in_float64(
    criteria: Criteria, cells: Cells, objects: BoxList, detections: BoxList
) -> _Verdicts:
    with jax.enable_x64(True):  # Every CPU has that.
        return _judge(claim_in_turn, criteria, cells, objects, detections)


def _judge(
    claim: Callable[[Cells, Contest, Rules], Claims],
    criteria: Criteria,
    cells: Cells,
    objects: BoxList,
    detections: BoxList,
) -> _Verdicts:
    """It computes in the default floats."""
    outline_type = CocoOutline if jax.enable_x64.value else Corners

    def overlap(detected: Array, true: Array, is_crowd: Array) -> Array:
        outlines: PyTree = outline_type.of(real(detected), detections.format)
        return outlines.overlap(outline_type.of(real(true), objects.format), is_crowd)

    def ranges_of(boxes: BoxList) -> Array:
        outlines = outline_type.of(real(boxes.coordinates), boxes.format)
        area = (outlines.area if boxes.area is None else real(boxes.area))[:, None]
        least, greatest = np.array(criteria.area_ranges, area.dtype).T[:, None]
        return (area >= least) & (area <= greatest)

    contest = Contest(
        objects=objects.coordinates,
        detections=detections.coordinates,
        counts_in=ranges_of(objects) & ~objects.is_crowd[:, None],
        is_crowd=objects.is_crowd,
    )
    rules = Rules(
        overlap=overlap,
        thresholds=tuple(min(threshold, GREATEST_THRESHOLD) for threshold in criteria.thresholds),
        limits=criteria.limits,
        most_objects=objects.most_in_an_image,
        most_detections=detections.most_in_an_image,
    )
    matched, hits, recalled = claim(cells, contest, rules)
    # A detection is ignored if its object is, or if it has none and is out of the range itself.
    misses = jnp.where(ranges_of(detections), rules.all_thresholds & ~matched, 0)
    return _Verdicts(contest.counts_in, recalled, hits, misses)
