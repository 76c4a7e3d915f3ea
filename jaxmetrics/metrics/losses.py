"""Cross-entropy and its relatives, from logits."""

from collections.abc import Callable
from typing import Annotated, Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.options import (
    ArrayLike,
    Multilabel,
    NonNegative,
    Number,
    Numeric,
    RowOptions,
    is_finite,
)
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.targets import Head, Targets
from jaxmetrics.kernels.softmax import argmax_rows, softmax_loss
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.sums import LongMean

loss = metric(Targets(), higher_is_better=False)
Smoothing = Annotated[
    Number, Numeric("from 0 to 1", lambda x: (x >= 0) & (x <= 1), specialise=True)
]
Alpha = Annotated[
    ArrayLike | None,
    Numeric(
        "from 0 to 1, or a non-negative weight for each class",
        lambda x: (x >= 0) & (is_finite(x) if np.ndim(x) else x <= 1),
        ndims=(0, 1),
        words=(None,),
    ),
]
CERTAIN = 80.0  # Beyond this surprise, 1 - p is 1 in any float.
Shape = Callable[[Array], Array]


def _surprises(z: Array) -> Array:
    """−log softmax, measured from the leader so that no large offset or sure win blurs it."""
    z = real(z)
    leader = argmax_rows(z)
    top = jnp.take_along_axis(z, leader[:, None], axis=1, mode="clip")
    return softmax_loss(z, leader)[0][:, None] + (top - z)


def _weighed(share: Any, surprise: Array, shape: Shape = lambda x: x) -> Array:
    """An outcome that is not asked for costs nothing, even if the model rules it out."""
    return share * shape(jnp.where((share == 0) & jnp.isinf(surprise), 0, surprise))


def _over_sigmoids(on: Array, off: Array, z: Array, shape: Shape = lambda x: x) -> Array:
    z = real(z)
    both = _weighed(on, jax.nn.softplus(-z), shape) + _weighed(off, jax.nn.softplus(z), shape)
    return both.mean(1)


def entropy_of_rows(y_true: Array, head: Head, smoothing: Any = 0.0) -> Array:
    z = head.logits
    if not head.softmax:
        on, off = (y * (1 - smoothing) + smoothing / 2 for y in (y_true, 1 - y_true))
        return _over_sigmoids(on, off, z)
    if y_true.ndim == 2:
        return _weighed(y_true * (1 - smoothing) + smoothing / z.shape[1], _surprises(z)).sum(1)
    own = softmax_loss(z, y_true)[0]
    if isinstance(smoothing, float) and smoothing == 0:
        return own
    return _weighed(1 - smoothing, own) + _weighed(smoothing, _surprises(z).mean(1))


def _focused(surprise: Array, gamma: Any) -> Array:
    """(1 − p)^γ · −log p, with a finite slope at p = 1 and at p = 0."""
    between = (surprise > 0) & (surprise < CERTAIN)
    doubt = -jnp.expm1(-jnp.where(between, surprise, 1))
    factor = jnp.exp(gamma * jnp.log(doubt))
    return surprise * jnp.where(between, factor, real((surprise > 0) | (gamma == 0)))


def _focal(y_true: Array, head: Head, gamma: Any, alpha: Any) -> Array:
    z, shape = head.logits, Bound(_focused, gamma)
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
    return _weighed(weights[y_true], softmax_loss(z, y_true)[0], shape)


@loss
def cross_entropy(
    y_true: ArrayLike,
    *,
    logits: ArrayLike,
    label_smoothing: Smoothing = 0.0,
    multilabel: Multilabel = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean of −Σ y log p, in nats, computed from the logits and never through probabilities.

    - (n,) integer labels and (n, k) logits: softmax.
    - (n,) truth in [0, 1] and one logit a sample: sigmoid.
    - (n, k) truth: one-hot or soft with `multilabel=False`; with True, k independent sigmoids,
      whose losses are averaged.

    `label_smoothing` moves that share of the truth evenly onto all classes. A logit of −inf rules
    a class out. Tokens need `sample_ndim=2`, and their padding `where=`.

    >>> jm.cross_entropy([2], logits=[[0, -np.inf, 0]])
    0.6931...
    """
    return mean_of(Bound(entropy_of_rows, label_smoothing), kind=LongMean)


@loss
def perplexity(
    y_true: ArrayLike,
    *,
    logits: ArrayLike,
    multilabel: Multilabel = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The exponential of `cross_entropy`, pooled over all tokens.

    >>> round(jm.perplexity([[0, 3]], logits=np.zeros((1, 2, 4)), sample_ndim=2), 6)
    4.0
    """
    return Plan(lambda total: jnp.exp(total.mean), LongMean(Bound(entropy_of_rows, 0.0)))


@loss
def focal_loss(
    y_true: ArrayLike,
    *,
    logits: ArrayLike,
    gamma: NonNegative = 2.0,
    alpha: Alpha = None,
    multilabel: Multilabel = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean of −Σ α y (1 − p)^γ log p: `cross_entropy` with easy rows turned down (Lin et al.).

    Shapes are as for `cross_entropy`. `alpha` is a weight for each class, or for sigmoids and two
    classes the weight of the positive, the negative getting 1 − α.

    >>> jm.focal_loss([1], logits=[0.0])
    0.1732...
    """
    return mean_of(Bound(_focal, gamma, alpha), kind=LongMean)
