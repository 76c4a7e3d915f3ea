"""The statistics of matched boxes: sums over each class's objects, and its detections in order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.envelope import STEPS, Lanes, Outcomes, Ranking, summed_precisions
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Items, PyTree, Reading, Terms
from jaxmetrics.statistics.box_matches import Matches
from jaxmetrics.statistics.order import Ordered, Read
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import Histogram


class ObjectSums(NamedTuple):
    """The summary of `object_sums`, by class."""

    boxes: Array  # All true boxes, even those that are ignored.
    counted: Array  # (classes, ranges)
    times_recalled: Array  # (classes, limits, ranges), summed over the thresholds.


def _object_terms(_: PyTree, matches: Matches) -> Items:
    members, counts_in, times_recalled = matches.objects
    return Items((members.label, (counts_in, times_recalled)), members.image, members.is_present)


def object_sums(matches: Matches) -> Histogram:
    return Histogram(_object_terms, matches.num_classes)


def _detection_terms(_: PyTree, matches: Matches) -> Items:
    members, score, hits, misses = matches.detections
    return Items((score, members.label, hits, misses), members.image, members.is_present)


class Curves(NamedTuple):
    """The precision-recall curves of all groups and classes."""

    ranking: Ranking
    weight: Array  # Of each detection, in that order.

    def average_precisions(self, sums: ObjectSums, lanes: Lanes) -> Array:
        """By range, threshold, group if there are any, and class. One without objects has 0."""
        *by_class, num_ranges = sums.counted.shape
        totals = real(sums.counted).reshape(-1, num_ranges)
        summed = summed_precisions(self.ranking, self.weight, totals, lanes)
        return ratio(summed, STEPS + 1).reshape(*summed.shape[:2], *by_class)


@dataclass(frozen=True, kw_only=True)
class RankedDetections(Ordered):
    """The `Curves` of terms `(score, label, hits, misses)`. Equal scores keep their order."""

    num_classes: int
    num_thresholds: int
    row_name: ClassVar[str] = "detections"

    def summarise(self, terms: tuple[Array, ...], rows: Rows) -> PyTree:
        ranking, source = self._rank(terms, rows)
        return Curves(ranking, _weights(rows.take(source)))

    def resampler(self, terms: Terms, slot: Array) -> Callable[[Array], PyTree]:
        """The detections are ranked once, and only their weights change."""
        ranking, source = self._rank(*terms)
        rows = terms.rows.take(source)
        sorted_slot = slot[source]
        return lambda counts: Curves(ranking, _weights(rows.repeated(counts[sorted_slot])))

    def take(self, summary: PyTree, reading: Reading | None) -> PyTree:
        return summary

    def _rank(self, terms: tuple[Array, ...], rows: Rows) -> tuple[Ranking, Array]:
        score, label, hits, misses = terms
        segment, num_segments = rows.slots(label, self.num_classes)
        source = argsort(score, rows.present, segment, num_segments, descending=True)
        segment = jnp.minimum(segment[source], num_segments - 1)  # An absent row weighs nothing.
        outcomes = Outcomes(segment, hits[source], misses[source])
        return Ranking.of(outcomes, self.num_thresholds), source


def _weights(rows: Rows) -> Array:
    return rows.weigh(jnp.ones(rows.size, bool))


def ranked_detections(matches: Matches) -> Read:
    """The finish gets the whole curves, because they can be read only beside the objects."""
    statistic = RankedDetections(
        _detection_terms,
        num_classes=matches.num_classes,
        num_thresholds=len(matches.criteria.thresholds),
    )
    return Read(statistic, _whole)


def _whole(curves: Curves) -> Curves:
    return curves
