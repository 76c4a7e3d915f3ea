"""Proper scoring rules for predicted probabilities, and the share of them that a model explains."""

from typing import Literal, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, noted, undefined_if
from jaxmetrics.core.keywords import LogitOptions
from jaxmetrics.core.options import LabelList, PosLabel
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import AT_MOST_ONE, NON_NEGATIVE
from jaxmetrics.inputs.kinds.class_scores import Likelihoods, Logits, Probabilities, values_of
from jaxmetrics.inputs.kinds.loss_targets import Head
from jaxmetrics.inputs.types import ArrayLike, Scalar
from jaxmetrics.metrics.losses.cross_entropy import entropies
from jaxmetrics.metrics.outputs import mean_or_sum, needs_two_rows, one_hot, share_explained
from jaxmetrics.statistics.arithmetic import others, ratio, real
from jaxmetrics.statistics.base import Bound, Function
from jaxmetrics.statistics.sums import Mean, RowCount, Total

LIKELIHOOD = Likelihoods()
PROBABILITY = Probabilities()


def _resolution(p: Array) -> float:
    """The epsilon of the type that probabilities came in, or are widened to."""
    narrow = jnp.issubdtype(p.dtype, jnp.floating) and p.dtype.itemsize <= 4
    return float(jnp.finfo(jnp.float32 if narrow else real(p).dtype).eps)


def _log_loss(y_true: Array, y_proba: Array | Logits) -> Array:
    if isinstance(y_proba, Logits):
        (z,) = y_proba
        if z.ndim == 1:
            return entropies(real(y_true)[:, None], Head(z[:, None], False, False))[:, 0]
        return entropies(y_true, Head(z, True, False))
    eps = _resolution(y_proba)
    if y_true.ndim < y_proba.ndim:
        y_proba = jnp.take_along_axis(y_proba, y_true[:, None], axis=1, mode="clip")[:, 0]
        return -jnp.log(jnp.clip(real(y_proba), eps, 1 - eps))
    p = jnp.clip(real(y_proba), eps, 1 - eps)
    if p.ndim == 1:
        return -jnp.where(y_true, jnp.log(p), jnp.log1p(-p))
    return -jnp.where(y_true, jnp.log(p), 0).sum(1)


def _indicators(y_true: Array, y_proba: Array | Logits) -> Array:
    """The truth with a column for each class."""
    scores = values_of(y_proba)
    if y_true.ndim == 2:
        return y_true
    return one_hot(y_true.astype(jnp.int32), 2 if scores.ndim == 1 else scores.shape[1])


def _brier(y_true: Array, y_proba: Array, scale_by_half: str | bool) -> Array:
    if y_proba.ndim == 1:
        total = 2 * (real(y_true) - real(y_proba)) ** 2
    else:
        total = ((real(_indicators(y_true, y_proba)) - real(y_proba)) ** 2).sum(1)
    binary = y_proba.ndim == 1 or y_proba.shape[1] == 2
    return total / 2 if (binary if scale_by_half == "auto" else scale_by_half) else total


def _unnormalised(y_true: Array, y_proba: Array | Logits) -> Array:
    """The stored format has a count of such rows. It stays 0, because they are refused."""
    return jnp.zeros(y_true.shape[0], bool)


def _mean_loss(term: Function, normalize: bool = True) -> Plan[Scalar]:
    def finish(loss: Total, strays: Total) -> Array:
        return mean_or_sum(loss, normalize)

    return Plan(finish, Mean(term), strays=Mean(_unnormalised), is_mean=True)


def _labels_short_of_one(y_true: Array, y_proba: Array | Logits) -> Array:
    return 1 - real(_indicators(y_true, y_proba)).sum(1)


def _against_frequencies(term: Function, baseline: Function) -> Plan[Scalar]:
    """The plan of a D² score, whose baseline always predicts the classes' frequencies.

    `baseline(inside, outside)` is one class's part in that baseline's total loss, from the weight
    of the rows inside the class and outside it.
    """

    def finish(loss: Total, strays: Total, classes: Total, short: Total, count: Array) -> Noted:
        inside = real(classes.sum)
        outside = jnp.maximum(others(inside) + short.sum, 0)
        constant = ((inside == 0) | (outside == 0)).all()
        score = share_explained(loss.sum, baseline(inside, outside).sum(), "D²", force_finite=False)
        note = undefined_if(constant, "y_true is constant, so D² has no meaning.")
        return needs_two_rows(noted(score, note), count, "D²")

    return Plan(
        finish,
        Mean(term),
        strays=Mean(_unnormalised),
        classes=Mean(_indicators),
        short=Mean(_labels_short_of_one),
        count=RowCount(),
    )


@metric(LIKELIHOOD, higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    labels: LabelList = None,
    **rows: Unpack[LogitOptions],
) -> Plan[Scalar]:
    """The mean, or without `normalize` the sum, of −log of the true class's probability.

    Probabilities are kept one epsilon of their type away from 0 and 1. `logits=` instead are used
    directly and never clipped; against one-hot truth they need `multilabel=False`.

    >>> jm.log_loss([0, 1], [0.5, 0.5])
    0.6931...
    """
    return _mean_loss(_log_loss, normalize)


@metric(PROBABILITY, higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    labels: LabelList = None,
    scale_by_half: Literal["auto", True, False] = "auto",
    **rows: Unpack[LogitOptions],
) -> Plan[Scalar]:
    """The mean of Σ (p − y)² over the classes, with y one-hot.

    Args:
        scale_by_half: Whether to halve it. "auto" does for two classes, where it is then the mean
            of (p − y)².

    >>> jm.brier_score_loss([0, 1], [0.5, 1.0])
    0.125
    """
    return _mean_loss(Bound(_brier, scale_by_half))


@metric(LIKELIHOOD, higher_is_better=True, smooth="already", scale=AT_MOST_ONE)
def d2_log_loss_score(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    **rows: Unpack[LogitOptions],
) -> Plan[Scalar]:
    """1 − the log loss over that of always predicting the classes' frequencies. One row gives NaN.

    >>> round(jm.d2_log_loss_score([0, 1], [0.75, 0.25]), 6)
    -1.0
    """

    def entropy(inside: Array, outside: Array) -> Array:
        # A certain class is clipped as a float64 probability of 1 would be.
        return inside * jnp.maximum(jnp.log1p(ratio(outside, inside, 0)), 2.0**-52)

    return _against_frequencies(_log_loss, entropy)


@metric(PROBABILITY, higher_is_better=True, smooth="already", scale=AT_MOST_ONE)
def d2_brier_score(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    labels: LabelList = None,
    **rows: Unpack[LogitOptions],
) -> Plan[Scalar]:
    """1 − the Brier score over that of predicting the classes' frequencies. One row gives NaN.

    >>> jm.d2_brier_score([0, 1], [0.25, 0.75])
    0.75
    """
    return _against_frequencies(
        Bound(_brier, False), lambda inside, outside: inside * ratio(outside, inside + outside, 0)
    )
