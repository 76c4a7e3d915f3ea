"""How the true class's score stands against its rivals in the same row."""

from typing import Any, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.notes import warn_if
from jaxmetrics.definition.options import ArrayLike, Count, LabelList, RowOptions
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.base import Logits
from jaxmetrics.definition.readers.scores import BINARY, MULTICLASS, Scores
from jaxmetrics.kernels.keys import order_key
from jaxmetrics.metrics.areas import one_hot
from jaxmetrics.metrics.outputs import mean_of, mean_or_sum
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.sums import Mean, Total

LAYOUTS = BINARY, MULTICLASS


def _own(y_true: Array, scores: Array) -> Array:
    return jnp.take_along_axis(scores, y_true[:, None], axis=1, mode="clip")


def _hinge(y_true: Array, decision: Array) -> Array:
    decision = real(decision)
    if decision.ndim == 1:
        margin = jnp.where(y_true, decision, -decision)
    else:
        rival = jnp.where(one_hot(y_true, decision.shape[1]), -jnp.inf, decision).max(1)
        margin = _own(y_true, decision)[:, 0] - rival
    return jnp.where(margin >= 1, 0, 1 - margin)


def _values(y_score: Any) -> Array:
    return y_score.values if isinstance(y_score, Logits) else y_score


def _in_top(y_true: Array, y_score: Any, k: int, cut: float) -> Array:
    scores = _values(y_score)
    if scores.ndim == 1:
        return ((real(scores) > (0 if isinstance(y_score, Logits) else cut)) == y_true) | (k > 1)
    key, own = order_key(scores), order_key(_own(y_true, scores))
    later = lax.broadcasted_iota(jnp.int32, key.shape, 1) > y_true[:, None]
    return jnp.where(later, key >= own, key > own).sum(1, dtype=jnp.int32) < k


def _not_probability(y_true: Array, y_score: Any) -> Array:
    scores = _values(y_score)
    return (scores < 0) | (scores > 1) if scores.ndim == 1 else jnp.zeros(y_true.shape, bool)


def _cannot_miss(y_true: Array, y_score: Any, k: int) -> Array:
    return jnp.full(y_true.shape, k >= (_values(y_score).shape[1:] or (2,))[0])


@metric(
    Scores("decision", LAYOUTS, greater_is_positive=True, sorts_labels=True), higher_is_better=False
)
def hinge_loss(
    y_true: ArrayLike,
    pred_decision: ArrayLike,
    *,
    labels: LabelList = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean of max(0, 1 − margin), the loss of a support vector machine.

    For (n,) decisions the margin is the decision, negated in a negative row. For (n, k) it is the
    true class's lead over its best rival (Crammer and Singer), and `labels` names the columns.

    >>> jm.hinge_loss([-1, 1], [-2.0, 0.5])
    0.25
    """
    return mean_of(_hinge)


@metric(
    Scores("decision", LAYOUTS, greater_is_positive=True, marks_logits=True), higher_is_better=True
)
def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: Count = 2,
    normalize: bool = True,
    labels: LabelList = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The share of rows whose true class is among the `k` best of their (n, classes) scores.

    Of equal scores the later column ranks higher, so ties inflate nothing. Binary (n,) scores are
    cut at 0.5 if all lie in [0, 1], and at 0 if not.

    >>> jm.top_k_accuracy_score([0, 2], [[0.3, 0.6, 0.1], [0.5, 0.3, 0.2]], labels=[0, 1, 2])
    0.5
    """

    def finish(hits: Total, certain: Total, *uncalibrated: Total) -> Array:
        warn_if(certain.sum > 0, "k is at least the number of classes, so every row is a hit.")
        if uncalibrated:
            hits_at_zero, outside = uncalibrated
            hits = hits._replace(sum=jnp.where(outside.sum > 0, hits_at_zero.sum, hits.sum))
        return mean_or_sum(hits, normalize)

    needs = [Mean(Bound(_in_top, k, 0.5)), Mean(Bound(_cannot_miss, k))]
    if k == 1:
        needs += [Mean(Bound(_in_top, k, 0.0)), Mean(_not_probability)]
    return Plan(finish, *needs, is_mean=k > 1 or np.ndim(_values(y_score)) == 2)
