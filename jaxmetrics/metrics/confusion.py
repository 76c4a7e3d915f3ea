"""Tables of what was predicted against what is true."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.notes import fail_if, warn_if
from jaxmetrics.definition.options import (
    ArrayLike,
    LabelList,
    NumClasses,
    RowOptions,
    Static,
    stand_in,
)
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.base import position_in
from jaxmetrics.definition.readers.labels import Labels
from jaxmetrics.metrics.classwise import class_count, counts_by_row, counts_of, selected
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.counts import Confusion, Counts, Table
from jaxmetrics.statistics.sums import Mean, Total


def both_listed(y_true: Array, y_pred: Array, labels: Any) -> tuple[Array, Array]:
    """Places in `labels`. A row with either label outside them has both outside."""
    truth, guess = selected(y_true, y_pred, labels)
    if labels is None:
        return truth, guess
    outside = jnp.maximum(truth, guess) == len(labels)
    return jnp.where(outside, len(labels), truth), jnp.where(outside, len(labels), guess)


def _is_listed(y_true: Array, y_pred: Array, labels: Any) -> Array:
    return position_in(y_true, labels) < len(labels)


def listed_truth(labels: Any) -> tuple[Mean, ...]:
    """What `require_listed` needs: nothing, unless there are `labels`."""
    return () if labels is None else (Mean(Bound(_is_listed, labels)),)


def require_listed(*listed: Total) -> None:
    for total in listed:
        fail_if(total.sum == 0, "None of `labels` occurs in the truth.")


def _two_by_two(counts: Counts) -> Array:
    return jnp.stack([counts.tn, counts.fp, counts.fn, counts.tp], axis=-1).reshape(-1, 2, 2)


def _two_by_two_of_row(y_true: Array, y_pred: Array, labels: Any) -> Array:
    return _two_by_two(counts_by_row(y_true, y_pred, labels))


@metric(Labels(tables=False), higher_is_better=None)
def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: LabelList = None,
    normalize: Literal["true", "pred", "all", None] = None,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """Entry (i, j) is the number, or the weight, of the rows of class i predicted as j.

    `labels` chooses and orders the classes. `normalize` divides by the sum of each row ("true"),
    of each column ("pred") or of all, and leaves an empty one at zero.

    >>> jm.confusion_matrix([0, 0, 1, 1], [0, 1, 1, 1])
    array([[1, 1],
           [0, 2]])
    """

    def finish(table: Table, *listed: Total) -> Array:
        require_listed(*listed)
        if normalize is None:
            return table.matrix
        axis = {"true": 1, "pred": 0, "all": None}[normalize]
        return ratio(table.matrix, table.matrix.sum(axis, keepdims=True), 0)

    statistic = Confusion(Bound(both_listed, labels), class_count(y_true, labels, num_classes))
    return Plan(finish, statistic, *listed_truth(labels))


@metric(Labels(), higher_is_better=None, rowwise=lambda options: options["samplewise"])
def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: LabelList = None,
    samplewise: bool = False,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """[[tn, fp], [fn, tp]] for each class against the rest, from labels or from (n, k) tables.

    `samplewise` gives one matrix for each row of the tables instead, all zero for a masked row.

    >>> jm.multilabel_confusion_matrix([0, 1, 2], [0, 2, 2], labels=[2])
    array([[[1, 1],
            [0, 1]]])
    """
    if samplewise:
        return Plan(lambda total: total.sum, Mean(Bound(_two_by_two_of_row, labels)), is_mean=True)
    return Plan(_two_by_two, counts_of(y_true, labels, num_classes))


def _replacements(name: str, value: Any) -> tuple[Any, Any]:
    if isinstance(value, Mapping) and value.keys() == {"LR+", "LR-"}:
        value = value["LR+"], value["LR-"]
    plus, minus = value if isinstance(value, tuple) else (value, value)
    return stand_in(1, math.inf)(f"{name} for 'LR+'", plus), stand_in(0, 1)(
        f"{name} for 'LR-'", minus
    )


@metric(Labels(tables=False, sized=False, binary=True), higher_is_better=None)
def class_likelihood_ratios(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: LabelList = None,
    replace_undefined_by: Annotated[Any, Static(_replacements)] = math.nan,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """`(LR+, LR−)`: how a positive and a negative prediction multiply the odds of a positive.

    LR+ is tpr / fpr and LR− is fnr / tnr, for (n,) binary labels; `labels` is the negative and the
    positive one. Without a false positive, or a true negative, the ratio that divides by it is
    `replace_undefined_by`: NaN, 1.0, or a dict with the keys "LR+" and "LR-".

    >>> jm.class_likelihood_ratios([1, 1, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0])
    (4.0, 0.0)
    """
    plus, minus = map(float, _replacements("replace_undefined_by", replace_undefined_by))

    def finish(counts: Counts) -> tuple[Array, Array]:
        tp, fp, fn, tn, _ = (real(x[0]) for x in counts)
        warn_if(tp + fn == 0, "y_true has no positives, so the likelihood ratios are undefined.")
        warn_if(fp == 0, "There is no false positive, so LR+ is replace_undefined_by.")
        warn_if(tn == 0, "There is no true negative, so LR- is replace_undefined_by.")
        return (
            ratio(ratio(tp, tp + fn), ratio(fp, fp + tn, 0), plus),
            ratio(ratio(fn, tp + fn), ratio(tn, fp + tn, 0), minus),
        )

    return Plan(finish, counts_of(y_true, None, None))
