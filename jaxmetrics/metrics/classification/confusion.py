"""Tables of what was predicted against what is true."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Note, Noted, fail_if, noted, undefined_if, warn_if
from jaxmetrics.core.keywords import LabelOptions
from jaxmetrics.core.options import LabelList, NumClasses, Option, StaticOption, stand_in
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import COUNT, RATE, Outcomes, Room, Scale, Support
from jaxmetrics.inputs.kinds.labels import BinaryLabels, Labels, SingleLabels
from jaxmetrics.inputs.kinds.two_classes import position_in
from jaxmetrics.inputs.types import ArrayLike, Label, Listed, Scalar, Vector
from jaxmetrics.metrics.classification.classwise import (
    class_count,
    counts_by_row,
    counts_of,
    selected,
)
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.counts import Confusion, ConfusionTable, Counts
from jaxmetrics.statistics.sums import Mean, RowMean, Total


def both_listed(y_true: Array, y_pred: Array, labels: Listed) -> tuple[Array, Array]:
    """Places in `labels`. A row with either label outside them has both outside."""
    truth, guess = selected(y_true, y_pred, labels)
    if labels is None:
        return truth, guess
    outside = jnp.maximum(truth, guess) == len(labels)
    return jnp.where(outside, len(labels), truth), jnp.where(outside, len(labels), guess)


def _is_listed(y_true: Array, y_pred: Array, labels: tuple[Label, ...]) -> Array:
    return position_in(y_true, labels) < len(labels)


def listed_truth(labels: LabelList) -> Mean | None:
    """What `require_listed` needs: nothing, unless there are `labels`."""
    return None if labels is None else Mean(Bound(_is_listed, labels))


def require_listed(listed: Total | None) -> list[Note]:
    if listed is None:
        return []
    return [fail_if(listed.sum == 0, "None of `labels` occurs in the truth.")]


def _two_by_two(counts: Counts) -> Array:
    return jnp.stack([counts.tn, counts.fp, counts.fn, counts.tp], axis=-1).reshape(-1, 2, 2)


def _two_by_two_of_row(y_true: Array, y_pred: Array, cells: Cells, labels: Listed) -> Array:
    return _two_by_two(counts_by_row(y_true, y_pred, cells, labels))


@metric(SingleLabels(), higher_is_better=None, smooth="counts", scale=COUNT)
def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    normalize: Literal["true", "pred", "all", None] = None,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Vector]:
    """Entry (i, j) is the number, or the weight, of the rows of class i predicted as j.

    Args:
        normalize: Divide by the sum of each row ("true"), of each column ("pred") or of all
            ("all"). An empty one stays zero.

    Returns:
        An array of shape (classes, classes): integers, unless there are weights or it is
        normalised.

    >>> jm.confusion_matrix([0, 0, 1, 1], [0, 1, 1, 1])
    array([[1, 1],
           [0, 2]])
    """

    def finish(table: ConfusionTable, listed: Total | None = None) -> Noted:
        matrix = table.matrix
        if normalize is None:
            return noted(matrix, *require_listed(listed))
        total = matrix.sum(axis, keepdims=True)
        empty = jnp.broadcast_to(total == 0, matrix.shape)
        text = "The shares of a class with no rows are taken to be 0."
        note = undefined_if(empty, text, quiet=True)
        return noted(ratio(matrix, total, 0), *require_listed(listed), note)

    statistic = Confusion(Bound(both_listed, labels), class_count(y_true, labels, num_classes))
    axis = {"true": 1, "pred": 0}.get(normalize or "")
    shares = RATE.on(lambda table: Support.of(table.matrix.sum(axis, keepdims=True)))
    return Plan(finish, statistic, listed=listed_truth(labels)).on(shares if normalize else None)


@metric(
    Labels(),
    higher_is_better=None,
    smooth="counts",
    by_row=lambda options: options["samplewise"],
    scale=COUNT,
)
def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    samplewise: bool = False,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Vector]:
    """[[tn, fp], [fn, tp]] for each class against the rest, from labels or from (n, k) tables.

    Args:
        samplewise: Give a matrix for each row of a table instead, all zero for a masked row.

    Returns:
        An array of shape (classes, 2, 2), or (n, 2, 2).

    >>> jm.multilabel_confusion_matrix([0, 1, 2], [0, 2, 2], labels=[2])
    array([[[1, 1],
            [0, 1]]])
    """
    if samplewise:
        return Plan(
            lambda total: total.sum, RowMean(Bound(_two_by_two_of_row, labels)), is_mean=True
        )
    return Plan(_two_by_two, counts_of(y_true, labels, num_classes))


def _ratio_support(counts: Counts, is_plus: bool) -> Support:
    """A likelihood ratio is a rate among the positives, over one among the negatives."""
    tp, fp, fn, tn, _ = (real(x[0]) for x in counts)
    positives = tp + fn
    negatives = fp + tn
    top = ratio(tp if is_plus else fn, positives, 0)
    bottom = ratio(fp if is_plus else tn, negatives, 0)
    down = Room(ratio(top, bottom, 0), positives)
    up = Room(ratio(1 - top, bottom, 0), positives)
    support = Support.of(jnp.minimum(positives, negatives), down, up)
    return support._replace(total=positives + negatives)


def _ratio_scale(is_plus: bool) -> Scale:
    return Scale(low=0, support=Bound(_ratio_support, is_plus), outcomes=Outcomes.COUNTED)


def _replacements(name: str, value: Option) -> tuple[str | float, str | float]:
    if isinstance(value, Mapping) and value.keys() == {"LR+", "LR-"}:
        value = value["LR+"], value["LR-"]
    plus, minus = value if isinstance(value, tuple) else (value, value)
    read_plus = stand_in(1, math.inf)
    read_minus = stand_in(0, 1)
    return read_plus(f"{name} for 'LR+'", plus), read_minus(f"{name} for 'LR-'", minus)


@metric(BinaryLabels(), higher_is_better=None, smooth="counts")
def class_likelihood_ratios(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    replace_undefined_by: Annotated[
        float | Mapping[str, float], StaticOption(_replacements)
    ] = math.nan,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[tuple[Scalar, Scalar]]:
    """How a positive and a negative prediction multiply the odds of a positive.

    LR+ is tpr / fpr, and LR− is fnr / tnr.

    Args:
        labels: The negative and the positive label. By default the greater is positive.
        replace_undefined_by: LR+ if there is no false positive, and LR− if there is no true
            negative: NaN, 1.0, or a dict with the keys "LR+" and "LR-".

    Returns:
        `(LR+, LR−)`.

    >>> jm.class_likelihood_ratios([1, 1, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0])
    (4.0, 0.0)
    """
    plus, minus = map(float, _replacements("replace_undefined_by", replace_undefined_by))

    def finish(counts: Counts) -> Noted:
        tp, fp, fn, tn, _ = (real(x[0]) for x in counts)
        ratios = (
            ratio(ratio(tp, tp + fn), ratio(fp, fp + tn, 0), plus),
            ratio(ratio(fn, tp + fn), ratio(tn, fp + tn, 0), minus),
        )
        return noted(
            ratios,
            undefined_if(
                tp + fn == 0, "y_true has no positives, so the likelihood ratios are undefined."
            ),
            warn_if(fp == 0, "There is no false positive, so LR+ is replace_undefined_by."),
            warn_if(tn == 0, "There is no true negative, so LR- is replace_undefined_by."),
        )

    scales = (_ratio_scale(is_plus=True), _ratio_scale(is_plus=False))
    return Plan(finish, counts_of(y_true, None, None)).on(scales)
