"""Smooth stand-ins for F1 and ROC AUC, to train on what will be measured."""

from typing import Literal, Unpack

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, noted, undefined_if
from jaxmetrics.core.keywords import LogitOptions, ScoreOptions
from jaxmetrics.core.options import NonNegative
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import NON_NEGATIVE, UNIT_RANGE
from jaxmetrics.inputs.kinds.class_scores import BinaryAucScores
from jaxmetrics.inputs.kinds.loss_targets import Head, Targets
from jaxmetrics.inputs.types import ArrayLike, Number, Scalar
from jaxmetrics.kernels.pairwise import finite_scores
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.metrics.classification.classwise import Rate, over_classes
from jaxmetrics.metrics.classification.precision_recall import f_score
from jaxmetrics.metrics.outputs import one_hot
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Bound, PyTree
from jaxmetrics.statistics.counts import TRACE, Counts, outcomes
from jaxmetrics.statistics.order import Ordered, Read, Sorted, previous
from jaxmetrics.statistics.sums import ColumnSums, Total


def _soft_outcomes(y_true: Array, head: Head) -> tuple[Array, ...]:
    """Each row's expected true positives, false positives and false negatives, by class.

    The trace keeps a class in the average even if its probability has underflowed.
    """
    p = head.probabilities
    y = real(one_hot(y_true, p.shape[1])) if y_true.ndim == 1 else y_true
    if head.softmax and p.shape[1] == 2:
        y = y[:, 1:]
        p = p[:, 1:]
    tp, fp, fn, _ = outcomes(y, p)
    return tp, fp + TRACE, fn


@metric(Targets(), higher_is_better=False, smooth="already", scale=UNIT_RANGE)
def soft_f1_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    average: Literal["macro", "micro", "weighted"] = "macro",
    smoothing: NonNegative = 0.0,
    **rows: Unpack[LogitOptions],
) -> Plan[Scalar]:
    """1 − F1, with each row predicted positive by its probability: the soft Dice loss.

    With two classes the positive one is scored. With more, every class counts, true or not.

    Args:
        average: "macro" is the mean over the classes, "weighted" weighs them by their support, and
            "micro" pools their counts.
        smoothing: Added above and below, as in (2 tp + s) / (2 tp + fp + fn + s). An empty mask
            that is predicted empty is then perfect.

    >>> jm.soft_f1_loss([1, 0], [0.75, 0.25])
    0.25
    """

    def parts(counts: Counts) -> tuple[Array, Array]:
        top, bottom = f_score(1.0).parts(counts)
        return top + smoothing / 2, bottom + smoothing / 2

    def finish(total: Total) -> Array:
        tp, fp, fn = total.sum
        counts = Counts(tp, fp, fn, jnp.zeros_like(tp), tp + fp + fn)
        score = over_classes(counts, Rate("", parts, ""), average, None, 0.0, tables=True).value
        return 1 - jnp.where(counts.seen.any(), score, 0)

    return Plan(finish, ColumnSums(_soft_outcomes))


def _handicapped(y_true: Array, y_score: Array, margin: Number) -> tuple[Array, Array, Array]:
    """With the margin taken off the positives, a pair has a loss if its negative is the higher."""
    score = finite_scores(y_score)
    return jnp.where(y_true, score - margin, score), score, y_true


def _distances(gap: Array, weight: Array, restart: Array | None) -> tuple[Array, Array]:
    """The weighted sums of the distance, and of its square, from each row to all before it.

    They grow gap by gap, through terms that are never negative, so nothing cancels.
    """
    behind = previous(running_sum(weight, restart), restart)
    gap = jnp.where(behind > 0, gap, 0)
    linear = running_sum(behind * gap, restart)
    return linear, running_sum(gap * (previous(linear, restart) + linear), restart)


def _gaps(score: Array, handicap: Array) -> Array:
    return (score - previous(score)) - (handicap - previous(handicap))


def _times(weight: Array, x: Array) -> Array:
    return weight * jnp.where((weight == 0) & ~jnp.isfinite(x), 0, x)


@jax.custom_jvp
def _pair_losses(
    score: Array, handicap: Array, positive: Array, negative: Array, restart: Array | None
) -> Array:
    """Terms, one for each row in ascending order, of which only each group's sum has a meaning."""
    return _times(negative, _distances(_gaps(score, handicap), positive, restart)[1])


@_pair_losses.defjvp
def _pair_losses_jvp(primals: PyTree, tangents: PyTree) -> tuple[Array, Array]:
    # Through the gaps, each slope would be the difference of two sums n times its size.
    score, handicap, positive, negative, restart = primals
    ends = None if restart is None else jnp.roll(restart, -1)[::-1]
    below, squares_below = _distances(_gaps(score, handicap), positive, restart)
    backwards = _distances(-_gaps(score[::-1], handicap[::-1]), negative[::-1], ends)
    above, squares_above = (x[::-1] for x in backwards)
    slope = 2 * (_times(negative, below) - _times(positive, above))
    by_weight = (
        jnp.nan_to_num(x) * t
        for x, t in zip((squares_above, squares_below), tangents[2:4], strict=True)
    )
    return _times(negative, squares_below), sum(by_weight, slope * (tangents[0] - tangents[1]))


def _mean_over_pairs(column: Sorted, margin: Number) -> tuple[Array, Array]:
    (order,) = column.orders
    ((_, score, positive),) = column.ordered
    rows = order.rows
    negative = ~positive
    positives, negatives = rows.totals(positive, negative)
    handicap = real(positive) * margin
    positive_share = ratio(rows.weigh(positive), rows.spread(positives), 0)
    negative_share = ratio(rows.weigh(negative), rows.spread(negatives), 0)
    terms = _pair_losses(score, handicap, positive_share, negative_share, order.restart)
    return rows.only_groups().total(terms), (positives > 0) & (negatives > 0)


@metric(BinaryAucScores(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def pairwise_auc_loss(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    margin: NonNegative = 1.0,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The mean, over all pairs of a positive and a negative, of max(0, margin − (s₊ − s₋))².

    It takes O(n log n) time and O(n) memory. With one class only there is no pair: the value is
    NaN, and the gradient zero.

    Args:
        margin: How far a positive must outscore a negative to cost nothing.

    >>> jm.pairwise_auc_loss([1, 0, 0], [2.0, 0.0, 2.0])
    0.5
    """

    def finish(reading: tuple[Array, Array]) -> Noted:
        value, has_pairs = reading
        note = undefined_if(~has_pairs, "y_true holds one class only, so the pairwise loss is NaN.")
        return noted(jnp.where(has_pairs, value, jnp.nan), note)

    return Plan(finish, Read(Ordered(Bound(_handicapped, margin)), Bound(_mean_over_pairs, margin)))
