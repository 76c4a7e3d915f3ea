"""Curves of a binary score, with one point for each distinct threshold."""

from collections.abc import Sequence
from typing import Any, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.notes import fail_if, warn_if
from jaxmetrics.definition.options import ArrayLike, Label, RowOptions, Unweighted
from jaxmetrics.definition.plan import Padded, Plan
from jaxmetrics.definition.readers.scores import BINARY, Scores
from jaxmetrics.kernels.scan import compact
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.order import Read, previous
from jaxmetrics.statistics.ranking import Curve, Ranking, Sweep

curve_metric = metric(Scores("rank", (BINARY,), against_rest=True), higher_is_better=None)


def scored(y_true: Array, y_score: Array) -> tuple[Array, Array]:
    """The terms of a `Ranking`, for truth that is boolean already."""
    return y_score, y_true


def whole_curve(bounded: bool = False) -> Read:
    return Read(Ranking(scored), Sweep.curve, bounded)


def precision_of(tp: Array, fp: Array) -> Array:
    """With no false positive it is 1, even if nothing is predicted positive."""
    return ratio(tp, real(tp) + real(fp), 1)


def _following(x: Array) -> Array:
    return jnp.append(x[1:], x[-1:])


def points(curve: Curve) -> tuple[list[Array], Array]:
    """The scores, true positives and false positives at the distinct thresholds, and how many."""
    index, count = compact(curve.live)
    return [x[index] for x in (curve.score, curve.tps, curve.fps)], count


def confusion_cells(curve: Curve) -> tuple[list[Array], Array]:
    """tn, fp, fn, tp and the threshold at each of the `points`, and how many."""
    (score, tps, fps), count = points(curve)
    return [real(x) for x in (curve.negatives - fps, fps, curve.positives - tps, tps, score)], count


def _thinned(arrays: Sequence[Array], count: Array, corner: Array) -> tuple[list[Array], Array]:
    """The first point, the last, and the corners between."""
    place = jnp.arange(corner.shape[0], dtype=jnp.int32)
    index, count = compact((corner & (place < count)) | (place == 0) | (place == count - 1))
    return [x[index] for x in arrays], count


def _where_recall_moves(arrays: Sequence[Array], count: Array) -> tuple[list[Array], Array]:
    tps = arrays[1]
    return _thinned(arrays, count, (tps != previous(tps)) | (tps != _following(tps)))


def from_origin(arrays: Sequence[Array]) -> list[Array]:
    """With the point in front at which nothing is predicted positive."""
    score, *counts = arrays
    return [
        jnp.append(jnp.inf, real(score)),
        *(jnp.append(jnp.zeros_like(x[0]), x) for x in counts),
    ]


def _backwards(x: Array, start: Any, stop: Array) -> Array:
    """`x[start:stop]` reversed, and padded with its last entry."""
    return x[jnp.maximum(stop - 1 - jnp.arange(x.shape[0], dtype=jnp.int32), start)]


@curve_metric
def confusion_matrix_at_thresholds(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label = None, **rows: Unpack[RowOptions]
) -> Plan:
    """`(tns, fps, fns, tps, thresholds)`, calling each distinct score and all above it positive.

    Both arguments have shape (n,), as for every curve. Thresholds descend. Without `pos_label` the
    labels must be 0 and 1, or −1 and 1. From JAX arrays the results have length n.

    >>> jm.confusion_matrix_at_thresholds([0, 1, 1], [0.2, 0.2, 0.9])[3]
    array([1., 2.])
    """

    def finish(curve: Curve) -> tuple[Padded, ...]:
        cells, count = confusion_cells(curve)
        return tuple(Padded(x, count) for x in cells)

    return Plan(finish, whole_curve(bounded=True))


@curve_metric
def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label = None,
    drop_intermediate: bool = True,
    **rows: Unpack[RowOptions],
) -> Plan:
    """`(fpr, tpr, thresholds)`, from (0, 0) at an infinite threshold down to (1, 1).

    `drop_intermediate` leaves out each point that lies midway between its neighbours. A rate is
    NaN if its class is absent. From JAX arrays the results have length n + 1.

    >>> jm.roc_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])[:2]
    (array([0. , 0. , 0.5, 0.5, 1. ]), array([0. , 0.5, 0.5, 1. , 1. ]))
    """

    def finish(curve: Curve) -> tuple[Padded, ...]:
        warn_if(curve.negatives == 0, "y_true has no negatives, so the false positive rate is NaN.")
        warn_if(curve.positives == 0, "y_true has no positives, so the true positive rate is NaN.")
        arrays, count = points(curve)
        if drop_intermediate and not curve.is_bound:
            bends = [_following(x) - x != x - previous(x) for x in arrays[1:]]
            arrays, count = _thinned(arrays, count, bends[0] | bends[1])
        score, tps, fps = from_origin(arrays)
        rates = ratio(fps, curve.negatives), ratio(tps, curve.positives), score
        return tuple(Padded(x, count + 1) for x in rates)

    return Plan(finish, whole_curve(bounded=True))


@curve_metric
def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label = None,
    drop_intermediate: bool = False,
    **rows: Unpack[RowOptions],
) -> Plan:
    """`(precision, recall, thresholds)` by ascending threshold, then a last point at (1, 0).

    That point has no threshold. `drop_intermediate` keeps only the ends of each run of equal
    recall. With no positives, recall is 1. From JAX arrays the lengths are n + 1, n + 1 and n.

    >>> jm.precision_recall_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])[1]
    array([1. , 1. , 0.5, 0.5, 0. ])
    """

    def finish(curve: Curve) -> tuple[Padded, ...]:
        warn_if(curve.positives == 0, "y_true has no positives, so recall is taken to be 1.")
        arrays, count = points(curve)
        if drop_intermediate and not curve.is_bound:
            arrays, count = _where_recall_moves(arrays, count)
        _, tps, fps = (_backwards(x, 0, count + 1) for x in from_origin(arrays))
        at_origin = jnp.arange(tps.shape[0], dtype=jnp.int32) >= count
        recall = jnp.where(at_origin, 0, ratio(tps, curve.positives, 1))
        thresholds = Padded(real(_backwards(arrays[0], 0, count)), count)
        return Padded(precision_of(tps, fps), count + 1), Padded(recall, count + 1), thresholds

    return Plan(finish, whole_curve(bounded=True))


@metric(Scores("rank", (BINARY,)), higher_is_better=None)
def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: Label = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    **rows: Unpack[Unweighted],
) -> Plan:
    """`(fpr, fnr, thresholds)` by ascending threshold, from no miss to the fewest false alarms.

    Both classes must be present. From JAX arrays the results have length n + 1.

    >>> jm.det_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    (array([0.5, 0.5, 0. ]), array([0. , 0.5, 0.5]), array([0.3, 0.5, 0.9]))
    """

    def finish(curve: Curve) -> tuple[Padded, ...]:
        fail_if(
            (curve.positives == 0) | (curve.negatives == 0),
            "y_true holds one class only, and a DET curve needs both.",
        )
        arrays, count = points(curve)
        arrays, count = from_origin(arrays), count + 1
        if drop_intermediate:
            arrays, count = _where_recall_moves(arrays, count)
        score, tps, fps = arrays
        start = (fps == 0).sum(dtype=jnp.int32) - 1
        stop = (tps < curve.positives).sum(dtype=jnp.int32) + 1
        rates = ratio(fps, curve.negatives), ratio(curve.positives - tps, curve.positives), score
        return tuple(Padded(_backwards(x, start, stop), stop - start) for x in rates)

    return Plan(finish, whole_curve())
