"""Masks, weights and groups: from flat JAX arrays to `Rows`, and arguments that are safe to use."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs.call_data import Arrays, first_array
from jaxmetrics.inputs.compound import map_rows
from jaxmetrics.inputs.faults import Check, Fault, within
from jaxmetrics.kernels.reductions import leading
from jaxmetrics.statistics.arithmetic import along_rows, is_float, real
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.rows import Rows, by_cell


class Masked(NamedTuple):
    """A batch whose absent entries are harmless, with its rows and the checks on their weights."""

    y_true: PyTree
    y_pred: PyTree
    rows: Rows
    checks: list[Check]
    common_fault: Array | None  # A fault in the mask or the groups, which spoils every group.


def apply_masks(data: Arrays, num_groups: int | None, keep_prediction: bool) -> Masked:
    """The batch's `Rows`, and its arguments with a harmless value in each absent entry.

    Masking a term would not be enough: zero times the slope at a NaN is a NaN gradient. With
    `keep_prediction`, which spares a copy of wide logits, the prediction's absent rows stay as they
    are and only pass no gradient.
    """
    data = _with_at_least_one_row(data)
    size = first_array(data.y_pred).shape[0]
    has_fault: dict[Fault, Array] = {}
    present = data.where
    if present is not None:
        if present.dtype != bool:
            has_fault[Fault.BAD_MASK] = ((present != 0) & (present != 1)).any()
            present = present != 0
        data = _with_absent_entries_hidden(data, present, keep_prediction)
    elif data.length is not None:
        present = leading(size, data.length)

    checks = []
    weight = data.sample_weight
    if weight is not None:
        weight = real(weight)
        checks.append(Check(Fault.BAD_WEIGHT, ~((weight >= 0) & (weight < jnp.inf))))

    rows = Rows(size, weight, present, length=data.length if data.where is None else None)
    if num_groups is not None:
        groups, is_stray = _group_numbers(data.groups, num_groups)
        has_fault[Fault.BAD_GROUP] = rows.hide(is_stray, False).any()
        rows = Rows(size, weight, present, groups, num_groups)
    return Masked(
        y_true=data.y_true,
        y_pred=data.y_pred,
        rows=rows,
        checks=checks,
        common_fault=_greatest_fault(has_fault),
    )


def _with_at_least_one_row(data: Arrays) -> Arrays:
    """An empty batch becomes one absent row, so that no later code meets an empty axis."""
    size = first_array(data.y_pred).shape[0]
    if not isinstance(size, int) or size:
        return data
    one_row = jax.tree.map(lambda x: jnp.ones((1, *x.shape[1:]), x.dtype), data)
    return one_row._replace(where=jnp.zeros(1, bool), length=None)


def _with_absent_entries_hidden(data: Arrays, present: Array, keep_prediction: bool) -> Arrays:
    def blank(array: Array) -> Array:
        return _blank(array, present)

    def hide_prediction(array: Array) -> Array:
        if keep_prediction and not by_cell(present) and is_float(array):
            return _without_gradient(array, present)
        return blank(array)

    return data._replace(
        y_true=map_rows(blank, data.y_true),
        sample_weight=jax.tree.map(blank, data.sample_weight),
        y_pred=map_rows(hide_prediction, data.y_pred),
    )


def _group_numbers(groups: Array, num_groups: int) -> tuple[Array, Array]:
    """Each row's group as an int32 that is safe to index with, and the rows that had no such."""
    narrowed = groups.astype(jnp.int32)
    numbers, (out_of_range,) = within(narrowed, num_groups, Fault.BAD_GROUP)
    has_overflowed = narrowed.astype(groups.dtype) != groups
    return numbers, out_of_range.bad | has_overflowed


def _greatest_fault(has_fault: dict[Fault, Array]) -> Array | None:
    codes = [jnp.where(occurs, jnp.int32(fault), 0) for fault, occurs in has_fault.items()]
    return jnp.stack(codes).max() if codes else None


def _blank(array: Array, present: Array) -> Array:
    """The array with 1 in its absent entries, because that is in every metric's domain.

    Integers have no gradient, so their absent rows can stay. Their absent cells cannot, because
    checks go by row, and an absent cell of a present row must pass them too.
    """
    lacks_the_cells = by_cell(present) and array.shape[: present.ndim] != present.shape
    if lacks_the_cells:
        present = present.any(tuple(range(1, present.ndim)))
    if not is_float(array) and not by_cell(present):
        return array
    return jnp.where(along_rows(present, array), array, jnp.ones((), array.dtype))


@jax.custom_jvp
def _without_gradient(x: Array, present: Array) -> Array:
    """`x` itself, but its absent rows pass no gradient."""
    return x


@_without_gradient.defjvp
def _without_gradient_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    x, present = primals
    tangent, _ = tangents
    return _without_gradient(x, present), jnp.where(along_rows(present, x), tangent, 0)
