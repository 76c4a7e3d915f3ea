"""Cross-entropy and its relatives, from logits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.keywords import LogitOptions, RowOptions
from jaxmetrics.core.options import (
    ByClassOption,
    Multilabel,
    NonNegative,
    NumberOption,
    fraction,
    is_finite,
)
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import NON_NEGATIVE, Link, Scale
from jaxmetrics.inputs.kinds.loss_targets import Distributions, Head, Targets, is_off
from jaxmetrics.inputs.types import ArrayLike, Label, Number, Scalar
from jaxmetrics.kernels.reductions import sum_columns
from jaxmetrics.kernels.softmax import argmax_rows, softmax_loss
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Bound, Terms
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import CellMean

loss = metric(Targets(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
Smoothing = Annotated[Number, NumberOption("from 0 to 1", fraction, special=(0.0,))]
ZLoss = Annotated[
    Number, NumberOption("0 or more", lambda x: (x >= 0) & is_finite(x), special=(0.0,))
]
Alpha = Annotated[
    ArrayLike | None,
    NumberOption(
        "from 0 to 1, or a non-negative weight for each class",
        lambda x: (x >= 0) & (is_finite(x) if np.ndim(x) else x <= 1),
        ndims=(0, 1),
        words=(None,),
    ),
]
ClassWeight = Annotated[
    ArrayLike | Mapping[Label, float] | None,
    ByClassOption(
        "a non-negative weight for each class", lambda x: (x >= 0) & is_finite(x), (1,), (None,)
    ),
]
CERTAIN = 80.0  # Beyond this surprise, 1 - p is 1 in any float.
Shape = Callable[[Array], Array]


def _surprises(z: Array) -> Array:
    """−log softmax, measured from the leader so that no large offset or sure win blurs it."""
    z = real(z)
    leader = argmax_rows(z)
    top = jnp.take_along_axis(z, leader[:, None], axis=1, mode="clip")
    return softmax_loss(z, leader).loss[:, None] + (top - z)


def _weighed(share: Number, surprise: Array, shape: Shape = lambda x: x) -> Array:
    """An outcome that is not asked for costs nothing, even if the model rules it out."""
    return share * shape(jnp.where((share == 0) & jnp.isinf(surprise), 0, surprise))


def _over_sigmoids(on: Number, off: Number, z: Array, shape: Shape = lambda x: x) -> Array:
    z = real(z)
    return _weighed(on, jax.nn.softplus(-z), shape) + _weighed(off, jax.nn.softplus(z), shape)


def entropies(y_true: Array, head: Head, smoothing: Number = 0.0, z_loss: Number = 0.0) -> Array:
    """One for each row, or for sigmoids one for each cell."""
    z = head.logits
    if not head.softmax:
        return _smoothed(_over_sigmoids(y_true, 1 - y_true, z), head, smoothing)
    if y_true.ndim == 2:
        plain = _weighed(y_true, _surprises(z)).sum(1)
        normaliser = softmax_loss(real(z), argmax_rows(real(z))).normaliser
    else:
        plain, normaliser, _ = softmax_loss(z, y_true)
    smoothed = _smoothed(plain, head, smoothing)
    if is_off(z_loss):
        return smoothed
    return smoothed + _z_penalty(normaliser + head.offset, z_loss)


def _smoothed(plain: Array, head: Head, smoothing: Number) -> Array:
    if is_off(smoothing):
        return plain
    return _weighed(1 - smoothing, plain) + _weighed(smoothing, _against_uniform(head))


def _z_penalty(normaliser: Array, z_loss: Number) -> Array:
    """z_loss × normaliser². A masked row may hold anything, and gives `z_loss` no NaN gradient."""
    is_in_range = jnp.isfinite(jnp.square(normaliser))
    penalty = z_loss * jnp.square(jnp.where(is_in_range, normaliser, 0))
    return jnp.where(is_in_range | (z_loss == 0), penalty, jnp.inf)


def _against_uniform(head: Head) -> Array:
    """The mean surprise of the classes that no logit rules out.

    A probability of 0 rules nothing out: it may only have been rounded.
    """
    z = real(head.logits)
    if not head.softmax:
        is_decided = jnp.isinf(z) & (not head.is_probability)
        return jnp.where(is_decided, 0, _over_sigmoids(0.5, 0.5, jnp.where(is_decided, 0, z)))
    is_open = (z != -jnp.inf) | head.is_probability
    return sum_columns(jnp.where(is_open, _surprises(z), 0)) / sum_columns(real(is_open))


CROSS_ENTROPY = CellMean(Bound(entropies, 0.0, 0.0), long=True)


@dataclass(frozen=True)
class _ByClass(CellMean):
    """Each row also has the weight of its class."""

    def terms(self, y_true: Array, y_pred: Head, rows: Rows) -> Terms:
        weight = y_pred.weight if rows.weight is None else rows.weigh(y_pred.weight)  # type: ignore[arg-type]
        return super().terms(y_true, y_pred, replace(rows, weight=weight))


def _mean_loss(term: Bound, class_weight: ClassWeight) -> Plan[Scalar]:
    if class_weight is None:
        return mean_of(CellMean(term, long=True))
    weights = lax.stop_gradient(real(class_weight))
    least = jnp.where(weights > 0, weights, jnp.inf).min()
    return mean_of(_ByClass(term, long=True)).weighed(lambda total: total.weight / least)


def _focused(surprise: Array, gamma: Number) -> Array:
    """(1 − p)^γ · −log p, with a finite slope at p = 1 and at p = 0."""
    # The second derivative of the logarithm overflows below this floor, where the loss is nil.
    floor = float(jnp.finfo(surprise.dtype).tiny) ** 0.4
    between = (surprise > floor) & (surprise < CERTAIN)
    doubt = -jnp.expm1(-jnp.where(between, surprise, 1))
    factor = jnp.exp(gamma * jnp.log(doubt))
    tiny = lax.stop_gradient(jnp.minimum(surprise, floor) ** gamma)
    return surprise * jnp.where(between, factor, jnp.where(surprise > floor, 1, tiny))


def _focal(y_true: Array, head: Head, gamma: Number, alpha: Alpha) -> Array:
    z = head.logits
    shape = Bound(_focused, gamma)
    classes = z.shape[1] if head.softmax else 2
    weights = jnp.ones(classes, float) if alpha is None else real(alpha)
    if weights.ndim == 0:
        weights = jnp.stack([1 - weights, weights])
    if weights.shape != (classes,):
        raise ValueError(f"alpha must hold a weight for each of the {classes} classes.")
    if not head.softmax:
        return _over_sigmoids(y_true * weights[1], (1 - y_true) * weights[0], z, shape)
    if y_true.ndim == 2:
        return _weighed(y_true * weights[None], _surprises(z), shape).sum(1)
    return _weighed(weights[y_true], softmax_loss(z, y_true).loss, shape)


@loss
def cross_entropy(
    y_true: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    label_smoothing: Smoothing = 0.0,
    z_loss: ZLoss = 0.0,
    class_weight: ClassWeight = None,
    multilabel: Multilabel = None,
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """The mean of −Σ y log p, in nats, computed from the logits and never through probabilities.

    Integer classes take a softmax over the logits, and a single logit a sigmoid. A table of truth
    is one-hot or soft with `multilabel=False`. With True its labels are independent sigmoids, and
    the loss is the mean over all cells. Tokens need `sample_ndim=2`, and their padding `where=`.

    Args:
        label_smoothing: The share of the truth to spread evenly over all classes, but for those
            that a logit of -inf rules out.
        z_loss: Adds this times the square of logsumexp(logits) to each row's loss, which keeps the
            logits from drifting (PaLM has 1e-4). It needs `logits=` of a softmax.

    >>> jm.cross_entropy([2], logits=[[0, -np.inf, 0]])
    0.6931...
    """
    return _mean_loss(Bound(entropies, label_smoothing, z_loss), class_weight)


@loss
def perplexity(
    y_true: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    multilabel: Multilabel = None,
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """The exponential of the cross-entropy, pooled over all tokens.

    >>> round(jm.perplexity([[0, 3]], logits=np.zeros((1, 2, 4)), sample_ndim=2), 6)
    4.0
    """
    return Plan(lambda total: jnp.exp(total.mean), CROSS_ENTROPY).on(Scale(1, link=Link.LOGARITHM))


@loss
def focal_loss(
    y_true: ArrayLike,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    gamma: NonNegative = 2.0,
    alpha: Alpha = None,
    class_weight: ClassWeight = None,
    multilabel: Multilabel = None,
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """The mean of −Σ α y (1 − p)^γ log p: cross-entropy with easy rows turned down (Lin et al.).

    A soft target y is a mixture of hard ones: the loss is y times that of a positive, plus 1 − y
    times that of a negative, each with its own factor (1 − p)^γ. So with γ > 0 it is least not at
    p = y, but nearer to 0.5.

    Args:
        gamma: How strongly easy rows are turned down. At 0 this is the cross-entropy.
        alpha: A weight for each class; or for sigmoids and two classes, that of the positive, the
            negative getting 1 − alpha. Unlike `class_weight`, it leaves the mean's divisor alone.

    >>> jm.focal_loss([1], logits=[0.0])
    0.1732...
    """
    return _mean_loss(Bound(_focal, gamma, alpha), class_weight)


def _divergences(y_true: Array, head: Head, true_logits: bool) -> Array:
    if y_true.shape != head.values.shape:
        return entropies(y_true, head)  # One-hot truth has no entropy of its own.
    teacher = Head(y_true, head.softmax, not true_logits)

    def surprises(x: Head) -> Array:
        z = real(x.logits)
        return _surprises(z) if head.softmax else jax.nn.softplus(jnp.stack([z, -z], axis=-1))

    true_surprise = surprises(teacher)
    predicted_surprise = surprises(head)
    possible = true_surprise < jnp.inf
    true_surprise = jnp.where(possible, true_surprise, 0)
    true_share = jnp.exp(-true_surprise)
    excess = jnp.where(possible, predicted_surprise, 0) - true_surprise
    return jnp.where(possible, _weighed(true_share, excess), 0).sum(-1)


@metric(Distributions(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def kl_divergence(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    true_logits: bool = False,
    **rows: Unpack[LogitOptions],
) -> Plan[Scalar]:
    """The mean of Σ p log(p / q), in nats, from the reference p to the model's q.

    For distillation, pass the teacher's logits with `true_logits=True` and the student's as
    `logits=`, both divided by the temperature. Nothing then passes through probabilities.

    Args:
        true_logits: Whether `y_true` holds logits, and not probabilities.
        multilabel: True if the columns are independent (sigmoids), and not one distribution.

    >>> jm.kl_divergence([[1.0, 0.0]], logits=[[0.0, 0.0]])
    0.6931...
    """
    return mean_of(CellMean(Bound(_divergences, true_logits), long=True))
