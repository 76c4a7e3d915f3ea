"""Smooth stand-ins for F1 and ROC AUC, to train on what will be measured."""

from typing import Any, Literal, Unpack

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.notes import warn_if
from jaxmetrics.definition.options import ArrayLike, Multilabel, NonNegative, RowOptions
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.scores import BINARY, Scores
from jaxmetrics.definition.readers.targets import Head, Targets
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.metrics.areas import one_hot
from jaxmetrics.metrics.classwise import over_classes
from jaxmetrics.metrics.precision_recall import f_score
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.counts import Counts
from jaxmetrics.statistics.order import Ordered, Read, Sorted, previous, segments_of
from jaxmetrics.statistics.sums import Mean, Total


def _soft_outcomes(y_true: Array, head: Head) -> Array:
    """Each row's expected true positives, false positives and false negatives, by class."""
    p = real(head.values)
    if not head.is_probability:
        p = jax.nn.softmax(p) if head.softmax else jax.nn.sigmoid(p)
    y = real(one_hot(y_true, p.shape[1])) if y_true.ndim == 1 else y_true
    if head.softmax and p.shape[1] == 2:
        y, p = y[:, 1:], p[:, 1:]
    return jnp.stack([y * p, (1 - y) * p, y * (1 - p)], axis=1)


@metric(Targets(), higher_is_better=False)
def soft_f1_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    logits: ArrayLike | None = None,
    average: Literal["macro", "micro", "weighted"] = "macro",
    multilabel: Multilabel = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """1 − F1, with each row predicted positive by the fraction that is its probability.

    Pass `y_proba` or `logits=`, in the shapes of `cross_entropy`. With two classes the positive
    one is scored; with more, `average` combines those that have any truth or probability.

    >>> jm.soft_f1_loss([1, 0], [0.75, 0.25])
    0.25
    """

    def finish(total: Total) -> Array:
        tp, fp, fn = total.sum
        counts = Counts(tp, fp, fn, jnp.zeros_like(tp), tp + fp + fn)
        score = over_classes(counts, f_score(1.0), average, None, 0.0)
        return 1 - jnp.where(counts.seen.any(), score, 0)

    return Plan(finish, Mean(_soft_outcomes))


def _handicapped(y_true: Array, y_score: Array, margin: Any) -> tuple[Array, Array, Array]:
    """With the margin taken off the positives, a pair has a loss if its negative is the higher."""
    score = real(y_score)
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
def _pair_losses_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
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


def _mean_over_pairs(column: Sorted, margin: Any) -> tuple[Array, Array]:
    (order,), ((_, score, positive),) = column.orders, column.ordered
    rows = order.rows
    sides = positive, ~positive
    sizes = rows.totals(*sides)
    shares = (
        ratio(rows.weigh(x), rows.spread(size), 0) for x, size in zip(sides, sizes, strict=True)
    )
    terms = _pair_losses(score, real(positive) * margin, next(shares), next(shares), order.restart)
    return segments_of(rows).total(terms), (sizes[0] > 0) & (sizes[1] > 0)


@metric(Scores("rank", (BINARY,), greater_is_positive=True), higher_is_better=False)
def pairwise_auc_loss(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    logits: ArrayLike | None = None,
    margin: NonNegative = 1.0,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean, over all pairs of a positive and a negative, of max(0, margin − (s₊ − s₋))².

    It takes O(n log n) time and O(n) memory. Pass (n,) scores or `logits=`. With one class only
    there is no pair: the value is NaN, and the gradient zero.

    >>> jm.pairwise_auc_loss([1, 0, 0], [2.0, 0.0, 2.0])
    0.5
    """

    def finish(reading: tuple[Array, Array]) -> Array:
        value, has_pairs = reading
        warn_if(~has_pairs, "y_true holds one class only, so the pairwise loss is NaN.")
        return jnp.where(has_pairs, value, jnp.nan)

    return Plan(finish, Read(Ordered(Bound(_handicapped, margin)), Bound(_mean_over_pairs, margin)))
