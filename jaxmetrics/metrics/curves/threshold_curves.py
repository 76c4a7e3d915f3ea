"""Curves of a binary score, with one point for each distinct threshold."""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, fail_if, noted, undefined_if
from jaxmetrics.core.keywords import ScoreOptions, Unweighted
from jaxmetrics.core.options import Multilabel, PosLabel
from jaxmetrics.core.plan import Padded, Plan, exportable
from jaxmetrics.core.scale import ANY, Support
from jaxmetrics.inputs.kinds.class_scores import BinaryScores, CurveScores
from jaxmetrics.inputs.types import ArrayLike, Vector
from jaxmetrics.kernels.scan import compact
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.statistics.order import Read, previous
from jaxmetrics.statistics.ranking import Curve, ScoreOrder, Sweep


def rarer_class(summary: PyTree) -> Support:
    """A result that rests on the positives or the negatives, whichever are fewer, but not none."""
    positives = real(summary.positives)
    negatives = real(summary.negatives)
    rarer = jnp.where(negatives > 0, jnp.minimum(positives, negatives), positives)
    return Support.of(rarer)._replace(total=positives + negatives)


curve_metric = metric(CurveScores(), higher_is_better=None, smooth=None, scale=ANY.on(rarer_class))


@exportable
class ThresholdCounts(NamedTuple):
    tns: Vector
    fps: Vector
    fns: Vector
    tps: Vector
    thresholds: Vector


@exportable
class RocCurve(NamedTuple):
    fpr: Vector
    tpr: Vector
    thresholds: Vector


@exportable
class PrecisionRecallCurve(NamedTuple):
    precision: Vector
    recall: Vector
    thresholds: Vector


@exportable
class DetCurve(NamedTuple):
    fpr: Vector
    fnr: Vector
    thresholds: Vector


@exportable
class GainCurve(NamedTuple):
    fraction: Vector
    gain: Vector
    thresholds: Vector


def padded_curve(kind: Function, length: Array, *arrays: Array) -> PyTree:
    """A named tuple of arrays, of which the first `length` entries are the curve's."""
    return kind(*(Padded(x, length) for x in arrays))


def scored(y_true: Array, y_score: Array) -> tuple[Array, Array]:
    """The terms of a `ScoreOrder`, for truth that is boolean already."""
    return y_score, y_true


def whole_curve(bounded: bool = False) -> Read:
    return Read(ScoreOrder(scored), Sweep.curve, bounded)


def precision_of(tp: Array, fp: Array) -> Array:
    """With no false positive it is 1, even if nothing is predicted positive."""
    return ratio(tp, real(tp) + real(fp), 1)


def _following(x: Array) -> Array:
    return jnp.append(x[1:], x[-1:])


def _bends(x: Array) -> Array:
    """Whether the step after each entry differs from the step before it."""
    return _following(x) - x != x - previous(x)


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
    _, tps, _ = arrays
    return _thinned(arrays, count, (tps != previous(tps)) | (tps != _following(tps)))


def from_origin(arrays: Sequence[Array]) -> list[Array]:
    """With the point in front at which nothing is predicted positive."""
    score, *counts = arrays
    return [
        jnp.append(jnp.inf, real(score)),
        *(jnp.append(jnp.zeros_like(x[0]), x) for x in counts),
    ]


def _backwards(x: Array, start: int | Array, stop: Array) -> Array:
    """`x[start:stop]` reversed, and padded with its last entry."""
    return x[jnp.maximum(stop - 1 - jnp.arange(x.shape[0], dtype=jnp.int32), start)]


@curve_metric
def confusion_matrix_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[ThresholdCounts]:
    """The four counts of a binary confusion matrix, calling each score and all above it positive.

    Args:
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    Returns:
        The named tuple `(tns, fps, fns, tps, thresholds)`, by descending threshold. From JAX arrays
        each is padded to length n by repeating its last entry.

    >>> jm.confusion_matrix_at_thresholds([0, 1, 1], [0.2, 0.2, 0.9]).tps
    array([1., 2.])
    """

    def finish(curve: Curve) -> ThresholdCounts:
        cells, count = confusion_cells(curve)
        return padded_curve(ThresholdCounts, count, *cells)

    return Plan(finish, whole_curve(bounded=True))


@curve_metric
def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    drop_intermediate: bool = True,
    **rows: Unpack[ScoreOptions],
) -> Plan[RocCurve]:
    """The ROC curve, from (0, 0) at an infinite threshold down to (1, 1).

    A rate is NaN if its class is absent.

    Args:
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.
        drop_intermediate: Leave out each point that lies midway between its neighbours.

    Returns:
        The named tuple `(fpr, tpr, thresholds)`. From JAX arrays each is padded to length n + 1 by
        repeating its last entry.

    >>> jm.roc_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])[:2]
    (array([0. , 0. , 0.5, 0.5, 1. ]), array([0. , 0.5, 0.5, 1. , 1. ]))
    """

    def finish(curve: Curve) -> Noted:
        arrays, count = points(curve)
        if drop_intermediate and not curve.is_bound:
            _, tps, fps = arrays
            arrays, count = _thinned(arrays, count, _bends(tps) | _bends(fps))
        score, tps, fps = from_origin(arrays)
        rates = ratio(fps, curve.negatives), ratio(tps, curve.positives), score
        return noted(
            padded_curve(RocCurve, count + 1, *rates),
            undefined_if(
                curve.negatives == 0, "y_true has no negatives, so the false positive rate is NaN."
            ),
            undefined_if(
                curve.positives == 0, "y_true has no positives, so the true positive rate is NaN."
            ),
        )

    return Plan(finish, whole_curve(bounded=True))


@curve_metric
def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    drop_intermediate: bool = False,
    **rows: Unpack[ScoreOptions],
) -> Plan[PrecisionRecallCurve]:
    """Precision and recall by ascending threshold, then a last point at (1, 0).

    That point has no threshold. With no positives, recall is 1.

    Args:
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.
        drop_intermediate: Keep only the ends of each run of equal recall.

    Returns:
        The named tuple `(precision, recall, thresholds)`. From JAX arrays they are padded to the
        lengths n + 1, n + 1 and n by repeating their last entries.

    >>> jm.precision_recall_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9]).recall
    array([1. , 1. , 0.5, 0.5, 0. ])
    """

    def finish(curve: Curve) -> Noted:
        arrays, count = points(curve)
        if drop_intermediate and not curve.is_bound:
            arrays, count = _where_recall_moves(arrays, count)
        _, tps, fps = (_backwards(x, 0, count + 1) for x in from_origin(arrays))
        at_origin = jnp.arange(tps.shape[0], dtype=jnp.int32) >= count
        recall = jnp.where(at_origin, 0, ratio(tps, curve.positives, 1))
        result = padded_curve(
            PrecisionRecallCurve, count + 1, precision_of(tps, fps), recall, recall
        )
        return noted(
            result._replace(thresholds=Padded(real(_backwards(arrays[0], 0, count)), count)),
            undefined_if(
                curve.positives == 0, "y_true has no positives, so recall is taken to be 1."
            ),
        )

    return Plan(finish, whole_curve(bounded=True))


@metric(BinaryScores(), higher_is_better=None, smooth=None)
def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    pos_label: PosLabel = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    multilabel: Multilabel = None,
    **rows: Unpack[Unweighted],
) -> Plan[DetCurve]:
    """The detection error trade-off, from no miss to the fewest false alarms.

    Both classes must be present.

    Args:
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.
        drop_intermediate: Keep only the ends of each run of equal misses.

    Returns:
        The named tuple `(fpr, fnr, thresholds)`, by ascending threshold. From JAX arrays each is
        padded to length n + 1 by repeating its last entry.

    >>> jm.det_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])[:2]
    (array([0.5, 0.5, 0. ]), array([0. , 0.5, 0.5]))
    """

    def finish(curve: Curve) -> Noted:
        arrays, count = points(curve)
        arrays = from_origin(arrays)
        count = count + 1
        if drop_intermediate:
            arrays, count = _where_recall_moves(arrays, count)
        score, tps, fps = arrays
        start = (fps == 0).sum(dtype=jnp.int32) - 1
        stop = (tps < curve.positives).sum(dtype=jnp.int32) + 1
        rates = ratio(fps, curve.negatives), ratio(curve.positives - tps, curve.positives), score
        one_class = (curve.positives == 0) | (curve.negatives == 0)
        return noted(
            padded_curve(DetCurve, stop - start, *(_backwards(x, start, stop) for x in rates)),
            fail_if(one_class, "y_true holds one class only, and a DET curve needs both."),
        )

    return Plan(finish, whole_curve())


@curve_metric
def gain_curve(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[GainCurve]:
    """The cumulative gain: the share of positives found, against the share of rows looked at.

    Args:
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    Returns:
        The named tuple `(fraction, gain, thresholds)`, from (0, 0) at an infinite threshold to (1,
        1). From JAX arrays each is padded to length n + 1 by repeating its last entry.

    >>> jm.gain_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])[:2]
    (array([0.  , 0.25, 0.5 , 0.75, 1.  ]), array([0. , 0.5, 0.5, 1. , 1. ]))
    """

    def finish(curve: Curve) -> Noted:
        arrays, count = points(curve)
        score, tps, fps = from_origin(arrays)
        shares = ratio(tps + fps, curve.positives + curve.negatives), ratio(tps, curve.positives)
        note = undefined_if(curve.positives == 0, "y_true has no positives, so the gain is NaN.")
        return noted(padded_curve(GainCurve, count + 1, *shares, score), note)

    return Plan(finish, whole_curve())
