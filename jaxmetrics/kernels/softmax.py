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
    least,
    reduce_together,
    sum_columns,
)


class SoftmaxLoss(NamedTuple):
    """Each row's cross-entropy, and the logarithm of its softmax denominator."""

    loss: Array
    normaliser: Array
    is_bad: Array  # Whether the row holds NaN, +inf or only -inf.


@jax.jit  # A loss and the check on its logits both call this, and then share one trace.
def softmax_loss(logits: Array, labels: Array) -> SoftmaxLoss:
    """A bad row has gradient zero, so masking the results keeps it out of a gradient."""
    return _loss(logits, labels)


def argmax_rows(x: Array) -> Array:
    """The column of each row's maximum, the first on ties. NaN counts as the maximum."""
    column, _ = top_class(x)
    return column


def top_class(x: Array) -> tuple[Array, Array]:
    """`argmax_rows`, and whether each row's maximum is finite, as a softmax needs it to be."""
    x = lax.stop_gradient(x)
    if jax.export.is_symbolic_dim(x.shape[1]) or x.shape[1] < 32 or x.dtype.itemsize > 4:
        return _paired_top(x)
    return by_platform(x, cpu=_packed_top, accelerator=_paired_top)


def _paired_top(x: Array) -> tuple[Array, Array]:
    """The reduction of `lax.argmax`, which finds the maximum too but does not return it."""

    def better(a: Arrays, b: Arrays) -> Arrays:
        a_value, a_column = a
        b_value, b_column = b
        is_greater = lax.gt(a_value, b_value) | lax.ne(a_value, a_value)
        wins_tie = lax.eq(a_value, b_value) & lax.lt(a_column, b_column)
        value = lax.select(is_greater, a_value, b_value)
        return value, lax.select(is_greater | wins_tie, a_column, b_column)

    if x.dtype.itemsize == 1:  # Some such types have no -inf to start from.
        x = x.astype(jnp.float32)
    columns = lax.broadcasted_iota(jnp.int32, x.shape, 1)
    top, column = lax.reduce((x, columns), (least(x.dtype), np.int32(0)), better, (1,))
    return column, jnp.isfinite(top)


def _packed_top(x: Array) -> tuple[Array, Array]:
    """A CPU vectorises a maximum of integers, not an argmax, so the column rides in the key."""
    key = jnp.where(x != x, np.uint32(2**32 - 1), order_key(x).astype(jnp.uint32))
    column = lax.broadcasted_iota(jnp.uint32, x.shape, 1)
    with jax.enable_x64(True):
        packed = (key.astype(jnp.uint64) << 32) | (~column).astype(jnp.uint64)
        # With two results, XLA fuses the reduction instead of splitting it into stages.
        tops = reduce_together(lax.max, np.uint64(0), 1, (packed, packed))
        best = (~lax.max(*tops).astype(jnp.uint32)).astype(jnp.int32)
    return best, jnp.isfinite(_at_columns(x, best))


def _at_columns(x: Array, columns: Array) -> Array:
    """Each row's entry in its column. `jnp.take_along_axis` takes longer to trace and compile."""
    dimensions = lax.GatherDimensionNumbers(
        offset_dims=(),
        collapsed_slice_dims=(1,),
        start_index_map=(1,),
        operand_batching_dims=(0,),
        start_indices_batching_dims=(0,),
    )
    return lax.gather(x, columns[:, None], dimensions, slice_sizes=(1, 1), mode="clip")


def _is_label(logits: Array, labels: Array) -> Array:
    return lax.broadcasted_iota(labels.dtype, logits.shape, 1) == labels[:, None]


def _is_label_in_vectors(logits: Array, labels: Array) -> Array:
    """`_is_label` in a form that a CPU vectorises inside a sum."""
    return compare_positions(operator.eq, logits.shape[1], labels.astype(jnp.int32))


class _Softmax(NamedTuple):
    """A softmax's parts. Its terms are the exponentials of the logits less their row's greatest."""

    results: SoftmaxLoss
    top: Array
    label_gap: Array  # The label's logit less the top.
    rivals: Array  # The terms, with 0 for the label's.
    rival_sum: Array


def _forward(logits: Array, labels: Array, keeps_terms: bool) -> _Softmax:
    """Unless the caller `keeps_terms`, they are made inside their sum and never written."""
    top = lax.stop_gradient(logits).max(axis=1).astype(float)
    label_gap = _at_columns(logits, labels).astype(float) - top
    if keeps_terms or not is_whole(logits):
        is_label = _is_label(logits, labels)
    else:
        is_label = by_platform(logits, labels, cpu=_is_label_in_vectors, accelerator=_is_label)
    # Leaving the label's term out of the sum keeps the digits of a tiny loss.
    rivals = jnp.where(is_label, 0, jnp.exp(logits.astype(float) - top[:, None]))
    rival_sum = rivals.sum(1) if keeps_terms else sum_columns(rivals)
    excess = jnp.log1p(rival_sum + jnp.expm1(label_gap))
    # With no logarithm before it, the check needs no kernel of its own.
    is_bad = jnp.isnan(rival_sum + label_gap)
    results = SoftmaxLoss(loss=excess - label_gap, normaliser=top + excess, is_bad=is_bad)
    return _Softmax(results, top, label_gap, rivals, rival_sum)


@jax.custom_jvp
def _loss(logits: Array, labels: Array) -> SoftmaxLoss:
    return _forward(logits, labels, keeps_terms=False).results


@_loss.defjvp
def _loss_jvp(primals: Arrays, tangents: Arrays) -> tuple[SoftmaxLoss, SoftmaxLoss]:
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
    is_bad = softmax.results.is_bad
    # A bad row is masked at both ends: here for a gradient, and below for the forward mode.
    tangent = jnp.where(is_bad[:, None], 0, tangents[0].astype(float))

    # Both results move with these two sums, so a gradient of both costs no more than that of one.
    is_label = _is_label(logits, labels)
    along_rivals = (rivals * jnp.where(is_label, 0, tangent)).sum(1)
    along_label = jnp.where(is_label, tangent, 0).sum(1)

    def slope(at_label: Array) -> Array:
        return jnp.where(is_bad, 0, (along_rivals + at_label * along_label) / denominator)

    no_slope = jnp.zeros_like(is_bad, jax.dtypes.float0)
    return softmax.results, SoftmaxLoss(slope(-softmax.rival_sum), slope(label_term), no_slope)
