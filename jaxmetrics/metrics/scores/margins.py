"""How the true class's score stands against its rivals in the same row."""

from typing import Literal, Unpack

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, noted, warn_if
from jaxmetrics.core.keywords import ScoreOptions
from jaxmetrics.core.options import Count, LabelList
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import COUNT, NON_NEGATIVE, RATE
from jaxmetrics.inputs.kinds.class_scores import Logits, Margins, TopScores, values_of
from jaxmetrics.inputs.types import ArrayLike, Scalar
from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.pairwise import finite_scores, soft_step
from jaxmetrics.kernels.reductions import sum_each_row
from jaxmetrics.kernels.row_ranks import largest
from jaxmetrics.metrics.outputs import mean_of, mean_or_sum, one_hot
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.sums import Mean, RowMean, Total


def _score_of_true_class(y_true: Array, scores: Array) -> Array:
    return jnp.take_along_axis(scores, y_true[:, None], axis=1, mode="clip")


def _hinge(y_true: Array, decision: Array) -> Array:
    if decision.ndim == 1:
        margin = jnp.where(y_true, decision, -decision)
    else:
        rival = jnp.where(one_hot(y_true, decision.shape[1]), -jnp.inf, decision).max(1)
        margin = _score_of_true_class(y_true, decision)[:, 0] - rival
    return jnp.where(margin >= 1, 0, 1 - margin)


def _in_top(
    y_true: Array, y_score: Array | Logits, cells: Cells, k: int, threshold: float, ties: str
) -> Array:
    scores = values_of(y_score)
    temperature = cells.temperature
    if scores.ndim == 1:
        lead = real(scores) - (0 if isinstance(y_score, Logits) else threshold)
        if temperature is None or k > 1:
            return ((lead > 0) == y_true) | (k > 1)
        return soft_step(jnp.where(y_true, 1, -1) * finite_scores(lead), temperature)
    if temperature is not None and k < scores.shape[1]:
        # The true class is among the k best if it beats the k-th best of its rivals.
        scores = finite_scores(scores)
        rival = largest(jnp.where(one_hot(y_true, scores.shape[1]), -jnp.inf, scores), k)[:, -1]
        return soft_step(_score_of_true_class(y_true, scores)[:, 0] - rival, temperature)
    key = order_key(scores)
    true_key = order_key(_score_of_true_class(y_true, scores))
    column = lax.broadcasted_iota(jnp.int32, key.shape, 1)
    favoured = column > y_true[:, None] if ties == "last" else column < y_true[:, None]
    return sum_each_row(jnp.where(favoured, key >= true_key, key > true_key))[0] < k


def _not_probability(y_true: Array, y_score: Array | Logits) -> Array:
    scores = values_of(y_score)
    return (scores < 0) | (scores > 1) if scores.ndim == 1 else jnp.zeros(y_true.shape, bool)


def _cannot_miss(y_true: Array, y_score: Array | Logits, k: int) -> Array:
    scores = values_of(y_score)
    num_classes = 2 if scores.ndim == 1 else scores.shape[1]
    return jnp.full(y_true.shape, k >= num_classes)


@metric(Margins(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def hinge_loss(
    y_true: ArrayLike,
    pred_decision: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The mean of max(0, 1 − margin), the loss of a support vector machine.

    For (n,) decisions the margin is the decision, negated in a negative row. For (n, k) it is the
    true class's lead over its best rival (Crammer and Singer).

    >>> jm.hinge_loss([-1, 1], [-2.0, 0.5])
    0.25
    """
    return mean_of(_hinge)


@metric(TopScores(), higher_is_better=True, smooth="order")
def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    k: Count = 2,
    normalize: bool = True,
    labels: LabelList = None,
    ties: Literal["last", "first"] = "last",
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The share of rows whose true class is among the `k` best of their (n, classes) scores.

    Binary (n,) scores are cut at 0.5 if all lie in [0, 1], and at 0 if not.

    Args:
        k: How many of the best classes count.
        ties: Which of equal scores ranks higher. "last" is scikit-learn's rule. "first" is that of
            argmax, with which k=1 gives the accuracy.

    >>> jm.top_k_accuracy_score([0, 2], [[0.3, 0.6, 0.1], [0.5, 0.3, 0.2]], labels=[0, 1, 2])
    0.5
    """

    def finish(
        hits: Total, certain: Total, hits_at_zero: Total | None = None, outside: Total | None = None
    ) -> Noted:
        if hits_at_zero is not None and outside is not None:
            hits = hits._replace(sum=jnp.where(outside.sum > 0, hits_at_zero.sum, hits.sum))
        note = warn_if(
            certain.sum > 0, "k is at least the number of classes, so every row is a hit."
        )
        return noted(mean_or_sum(hits, normalize), note)

    return Plan(
        finish,
        RowMean(Bound(_in_top, k, 0.5, ties)),
        certain=Mean(Bound(_cannot_miss, k)),
        hits_at_zero=RowMean(Bound(_in_top, k, 0.0, ties)) if k == 1 else None,
        outside=Mean(_not_probability) if k == 1 else None,
        is_mean=k > 1 or jax.tree.leaves(y_score)[0].ndim == 2,
    ).on(RATE if normalize else COUNT)
