"""How often predicted labels are right, in all or beyond chance."""

import math
from typing import Annotated, Any, Literal, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.notes import warn_if
from jaxmetrics.definition.options import (
    ArrayLike,
    LabelList,
    NumClasses,
    RowOptions,
    Static,
    stand_in,
)
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.labels import Labels
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.metrics.classwise import class_count, counts_of
from jaxmetrics.metrics.confusion import both_listed, listed_truth, require_listed
from jaxmetrics.metrics.outputs import mean_or_sum
from jaxmetrics.statistics.arithmetic import (
    clamp,
    others,
    ratio,
    real,
    root,
    unit_scale,
    weighted_mean,
)
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.counts import ClassCounts, Confusion, Counts, Table
from jaxmetrics.statistics.sums import Mean, Total

mistakes = metric(Labels(sized=False), higher_is_better=False)
by_class = metric(Labels(tables=False), higher_is_better=True)


def _wrong(y_true: Array, y_pred: Array) -> Array:
    return (y_true != y_pred).any(tuple(range(1, y_true.ndim)))


def _right(y_true: Array, y_pred: Array) -> Array:
    return ~_wrong(y_true, y_pred)


def _share_wrong(y_true: Array, y_pred: Array) -> Array:
    if y_true.ndim == 1:
        return _wrong(y_true, y_pred)
    return ratio((y_true != y_pred).sum(1, dtype=jnp.int32), y_true.shape[1])


def _plain_mean(term: Any, normalize: bool = True) -> Plan:
    return Plan(lambda total: mean_or_sum(total, normalize), Mean(term), is_mean=True)


@metric(Labels(sized=False), higher_is_better=True)
def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The share of rows predicted right, or without `normalize` their number.

    Both arguments are (n,) labels, or (n, k) tables of 0 and 1, whose rows must be right in every
    label. `num_classes` is never needed here; given, it has the labels checked against it.

    >>> jm.accuracy_score(["cat", "dog", "dog", "eel"], ["cat", "dog", "cat", "eel"])
    0.75
    """
    return _plain_mean(_right, normalize)


@mistakes
def zero_one_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    normalize: bool = True,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The share of rows that `accuracy_score` counts as wrong, or their number.

    >>> jm.zero_one_loss([0, 1, 2, 3], [0, 1, 0, 0], normalize=False)
    2.0
    """
    return _plain_mean(_wrong, normalize)


@mistakes
def error_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """1 − `accuracy_score`, counted directly so that a tiny rate keeps its digits.

    >>> jm.error_rate([0, 1, 2, 3], [0, 1, 2, 0])
    0.25
    """
    return _plain_mean(_wrong)


@mistakes
def hamming_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The share of labels that are wrong. In (n, k) tables each cell counts by itself.

    >>> jm.hamming_loss([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.25
    """
    return _plain_mean(_share_wrong)


@by_class
def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    adjusted: bool = False,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean recall of the classes in `y_true`, for (n,) labels.

    `adjusted` rescales it so that chance scores 0, which is undefined for a single class.

    >>> jm.balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """

    def finish(counts: Counts) -> Array:
        occurs = counts.support > 0
        warn_if((counts.seen > 0) & ~occurs, "y_pred holds classes that y_true lacks.")
        score = weighted_mean(ratio(counts.tp, counts.support, 0), occurs)
        if not adjusted:
            return score
        classes = real(occurs.sum())
        return ratio(classes * score - 1, classes - 1, jnp.where(score < 1, -jnp.inf, jnp.nan))

    return Plan(finish, counts_of(y_true, None, num_classes))


def _as_shares(counts: Counts) -> Counts:
    """Scaled exactly, to where no product of counts can overflow."""
    scale = unit_scale(real(counts.support).sum())
    return Counts(*(real(x) * scale for x in counts))


@by_class
def matthews_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The correlation of the true and the predicted class, from −1 to 1, for (n,) labels.

    With two classes it is (tp tn − fp fn) / √((tp + fp)(tp + fn)(tn + fp)(tn + fn)). It is 0 if
    either argument is constant.

    >>> jm.matthews_corrcoef([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """

    def finish(counts: Counts) -> Array:
        c = _as_shares(counts)
        true, predicted = ((x * others(x)).sum() for x in (c.support, c.predicted))
        return clamp(ratio((c.tp * c.tn - c.fp * c.fn).sum(), root(true * predicted), 0), -1, 1)

    return Plan(finish, counts_of(y_true, None, num_classes))


def _disagreement(counts: Counts) -> tuple[Array, Array]:
    """What is observed and what chance would give, both times the total weight."""
    c = _as_shares(counts)
    return c.fn.sum() * c.support.sum(), (c.support * others(c.predicted)).sum()


def _graded_disagreement(table: Table, power: int, listed: bool) -> tuple[Array, Array]:
    matrix = real(table.matrix) * unit_scale(real(table.matrix).sum())
    place = real(running_sum(((table.seen > 0) | listed).astype(jnp.int32)))
    distance = abs(place[:, None] - place[None]) ** power
    chance = matrix.sum(1, keepdims=True) * matrix.sum(0, keepdims=True)
    return (distance * matrix).sum() * matrix.sum(), (distance * chance).sum()


@by_class
def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: LabelList = None,
    weights: Literal["linear", "quadratic", None] = None,
    replace_undefined_by: Annotated[float, Static(stand_in(-1, 1))] = math.nan,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """1 − the disagreement of two (n,) labellings over what chance would give.

    `weights` counts a disagreement by how many places apart its classes stand, among those seen or
    in `labels`, or by the square of that. Rows with a label outside `labels` are left out. If
    chance allows no disagreement, the result is `replace_undefined_by`.

    >>> jm.cohen_kappa_score([0, 0, 1, 1], [0, 0, 1, 0])
    0.5
    """

    def finish(summary: Any, *listed: Total) -> Array:
        require_listed(*listed)
        if weights is None:
            observed, expected = _disagreement(summary)
        else:
            power = 1 if weights == "linear" else 2
            observed, expected = _graded_disagreement(summary, power, labels is not None)
        warn_if(expected == 0, "With fewer than two classes, kappa is replace_undefined_by.")
        return jnp.where(
            expected == 0, float(replace_undefined_by), 1 - ratio(observed, expected, 0)
        )

    kind = ClassCounts if weights is None else Confusion
    statistic = kind(Bound(both_listed, labels), class_count(y1, labels, num_classes))
    return Plan(finish, statistic, *listed_truth(labels))
