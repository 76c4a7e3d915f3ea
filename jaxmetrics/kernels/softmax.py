"""Reductions over the class axis of logits."""

import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.reductions import (
    Arrays,
    compare_positions,
    is_whole,
    reduce_together,
    sum_columns,
)


@jax.jit  # A loss and the check on its logits both call this, and then share one trace.
def softmax_loss(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Each row's cross-entropy and the logarithm of its softmax denominator.

    The second is not finite exactly when the row holds NaN, +inf or only -inf. Such a row has
    gradient zero, so masking the results is enough to keep it out of a gradient.
    """
    return _loss(logits, labels)


def argmax_rows(x: Array) -> Array:
    """The column of each row's maximum, the first on ties. NaN counts as the maximum."""

    def plain(x: Array) -> Array:
        return lax.argmax(x, 1, jnp.int32)

    if jax.export.is_symbolic_dim(x.shape[1]) or x.shape[1] < 32 or x.dtype.itemsize > 4:
        return plain(x)
    return by_platform(x, cpu=_packed_argmax, accelerator=plain)


def top_class(x: Array) -> tuple[Array, Array]:
    """`argmax_rows`, and whether each row's maximum is finite, as a softmax needs it to be."""
    best = argmax_rows(x)
    top = jnp.take_along_axis(x, best[:, None], axis=1, mode="promise_in_bounds")[:, 0]
    return best, jnp.isfinite(top)


def _packed_argmax(x: Array) -> Array:
    """A CPU vectorises a maximum of integers, not an argmax, so the column rides in the key."""
    key = jnp.where(x != x, np.uint32(2**32 - 1), order_key(x).astype(jnp.uint32))
    column = lax.broadcasted_iota(jnp.uint32, x.shape, 1)
    with jax.enable_x64(True):
        packed = (key.astype(jnp.uint64) << 32) | (~column).astype(jnp.uint64)
        # With two results, XLA fuses the reduction instead of splitting it into stages.
        tops = reduce_together(lax.max, np.uint64(0), 1, (packed, packed))
        return (~lax.max(*tops).astype(jnp.uint32)).astype(jnp.int32)


def _is_label(logits: Array, labels: Array) -> Array:
    return lax.broadcasted_iota(labels.dtype, logits.shape, 1) == labels[:, None]


def _is_label_in_vectors(logits: Array, labels: Array) -> Array:
    """`_is_label` in a form that a CPU vectorises inside a sum."""
    return compare_positions(operator.eq, logits.shape[1], labels.astype(jnp.int32))


class _Softmax(NamedTuple):
    """A softmax's parts. Its terms are the exponentials of the logits less their row's greatest."""

    loss: Array
    normaliser: Array
    top: Array
    label_gap: Array  # The label's logit less the top.
    rivals: Array  # The terms, with 0 for the label's.
    rival_sum: Array


def _forward(logits: Array, labels: Array, keeps_terms: bool) -> _Softmax:
    """Unless the caller `keeps_terms`, they are made inside their sum and never written."""
    top = lax.stop_gradient(logits).max(axis=1).astype(float)
    label_logit = jnp.take_along_axis(logits, labels[:, None], axis=1, mode="clip")[:, 0]
    label_gap = label_logit.astype(float) - top
    if keeps_terms or not is_whole(logits):
        is_label = _is_label(logits, labels)
    else:
        is_label = by_platform(logits, labels, cpu=_is_label_in_vectors, accelerator=_is_label)
    # Leaving the label's term out of the sum keeps the digits of a tiny loss.
    rivals = jnp.where(is_label, 0, jnp.exp(logits.astype(float) - top[:, None]))
    rival_sum = rivals.sum(1) if keeps_terms else sum_columns(rivals)
    excess = jnp.log1p(rival_sum + jnp.expm1(label_gap))
    return _Softmax(excess - label_gap, top + excess, top, label_gap, rivals, rival_sum)


@jax.custom_jvp
def _loss(logits: Array, labels: Array) -> tuple[Array, Array]:
    softmax = _forward(logits, labels, keeps_terms=False)
    return softmax.loss, softmax.normaliser


@_loss.defjvp
def _loss_jvp(primals: Arrays, tangents: Arrays) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    logits, labels = primals
    # The terms can wait in the gradient's buffer, unless that has a narrower type. Then they are
    # computed again, with the subtraction reversed so that XLA does not see them as the same.
    keeps_terms = logits.dtype == jnp.result_type(float)
    softmax = _forward(logits, labels, keeps_terms)
    rivals = softmax.rivals
    if not keeps_terms:
        rivals = jnp.exp(-(softmax.top[:, None] - logits.astype(float)))
    label_term = jnp.exp(softmax.label_gap)
    denominator = softmax.rival_sum + label_term
    is_valid = jnp.isfinite(denominator)
    # A bad row is masked at both ends: here for a gradient, and below for the forward mode.
    tangent = jnp.where(is_valid[:, None], tangents[0].astype(float), 0)

    # Both results move with these two sums, so a gradient of both costs no more than that of one.
    is_label = _is_label(logits, labels)
    along_rivals = (rivals * jnp.where(is_label, 0, tangent)).sum(1)
    along_label = jnp.where(is_label, tangent, 0).sum(1)

    def slope(at_label: Array) -> Array:
        return jnp.where(is_valid, (along_rivals + at_label * along_label) / denominator, 0)

    return (softmax.loss, softmax.normaliser), (slope(-softmax.rival_sum), slope(label_term))
