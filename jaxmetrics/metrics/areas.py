"""Areas under the ROC and precision-recall curves, for binary, multiclass and multilabel truth."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.notes import warn_if
from jaxmetrics.definition.options import ArrayLike, Label, LabelList, Number, Numeric, RowOptions
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.scores import Scores
from jaxmetrics.metrics.curves import precision_of, scored
from jaxmetrics.statistics.arithmetic import ratio, real, weighted_mean
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.order import Ordered, Read, Sorted
from jaxmetrics.statistics.ranking import Ranking, Step, Sweep
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import Mean, Total

Average = Literal["micro", "macro", "weighted", "samples", None]
MaxFpr = Annotated[
    Number | None,
    Numeric("above 0 and at most 1", lambda x: (x > 0) & (x <= 1), words=(None,), specialise=True),
]
MAX_PAIRED_CLASSES = 2**12


class Area(NamedTuple):
    value: Array
    positives: Array


def one_hot(labels: Array, width: int) -> Array:
    return labels[:, None] == jnp.arange(width, dtype=jnp.int32)[None]


def _one_vs_rest(y_true: Array, y_score: Array) -> tuple[Array, Array]:
    return y_score, one_hot(y_true, y_score.shape[1])


def _roc_area(sweep: Sweep, max_fpr: Any) -> Area:
    """Each positive is a strip of the plot, as long as the negatives that it outranks."""
    positives, negatives = (real(x) * sweep.scale for x in (sweep.positives, sweep.negatives))
    if max_fpr is None:
        area = ratio(sweep.total(lambda step: step.tn + step.tied / 2), positives * negatives)
        return Area(sweep.share(area), sweep.positives)
    limit = sweep.segments.spread(max_fpr * negatives)

    def inside(step: Step) -> Array:
        reach = jnp.maximum(limit - (step.fp - step.tied), 0)
        return jnp.where(step.fp <= limit, reach - step.tied / 2, ratio(reach**2, 2 * step.tied, 0))

    area, chance = ratio(sweep.total(inside), positives * negatives), max_fpr**2 / 2
    return Area(sweep.share((1 + (area - chance) / (max_fpr - chance)) / 2), sweep.positives)


def _precision_area(sweep: Sweep) -> Area:
    total = sweep.total(lambda step: precision_of(step.tp, step.fp))
    return Area(sweep.share(ratio(total, real(sweep.positives) * sweep.scale, 0)), sweep.positives)


def _of_each_row(y_true: Any, y_score: Any, term: Any, reading: Callable[[Sweep], Area]) -> Array:
    """Each row's area, and whether it is undefined, side by side."""
    flipped = tuple(x.T for x in term(y_true, y_score))
    area = Ranking(term).summarise(flipped, Rows(flipped[0].shape[0])).read(reading)
    undefined = jnp.isnan(area.value) | (area.positives == 0)
    return jnp.stack([jnp.nan_to_num(area.value), real(undefined)], axis=-1).reshape(-1, 2)


def _averaged(
    y_true: Any, y_score: Any, reading: Any, average: Any, warning: str, fallback: float
) -> Plan:
    """The plan of an area under each `average`. `fallback` is its value when undefined."""
    multiclass = y_true.ndim < y_score.ndim
    term = _one_vs_rest if multiclass else scored
    if average == "samples" and y_score.ndim == 2:

        def over_rows(total: Total) -> Array:
            warn_if(total.sum[1] > 0, warning)
            return total.mean[0] + jnp.where(total.sum[1] > 0, fallback, 0)

        return Plan(over_rows, Mean(Bound(_of_each_row, term, reading)), is_mean=True)

    def over_columns(area: Area) -> Array:
        absent = area.positives == 0
        warn_if(jnp.isnan(area.value) | absent, warning)
        if area.value.ndim == 0 or average is None:
            return area.value
        if average == "weighted":
            return weighted_mean(area.value, area.positives, 0)
        # A class that never occurs is no class of the problem, but NaN is left to show.
        skipped = absent & multiclass & ~jnp.isnan(area.value)
        return weighted_mean(area.value, ~skipped)

    ranking = Ranking(term, pooled=average == "micro" and y_score.ndim == 2)
    return Plan(over_columns, Read(ranking, reading, bounded=True))


def _with_labels(y_true: Array, y_score: Array) -> tuple[Array, Array, Array]:
    return *_one_vs_rest(y_true, y_score), y_true


def _wins_by_rival(column: Sorted, width: int) -> tuple[Array, Array]:
    """By one class's score: how much of it outranks each class, and the classes' weights."""
    (order,), ((_, own, label),) = column.orders, column.ordered
    below, through = order.ranks(own)
    size = order.rows.spread(order.rows.total(own))
    beaten = ratio(real(size - through) + real(through - below) / 2, size, 0)
    return order.rows.histogram(label, width, beaten), order.rows.histogram(label, width)


def _one_vs_one(width: int, average: Any) -> Plan:
    if average not in ("macro", "weighted"):
        raise ValueError(f"multi_class='ovo' takes average='macro' or 'weighted', not {average!r}.")
    if width > MAX_PAIRED_CLASSES:
        raise ValueError(f"multi_class='ovo' takes at most {MAX_PAIRED_CLASSES:,} classes.")

    def finish(tables: tuple[Array, Array]) -> Array:
        wins, size = tables[0], real(tables[1])
        pairs = (size > 0) & (size.T > 0) & ~jnp.eye(width, dtype=bool)
        warn_if(~pairs.any(), "y_true holds one class only, so the ROC AUC is NaN.")
        weight = jnp.where(pairs, size + size.T if average == "weighted" else 1, 0)
        return weighted_mean(ratio(wins, size, 0).ravel(), weight.ravel())

    return Plan(finish, Read(Ordered(_with_labels), Bound(_wins_by_rival, width)))


@metric(Scores("rank", greater_is_positive=True, normalised=True), higher_is_better=True)
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average = "macro",
    max_fpr: MaxFpr = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: LabelList = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The chance that a positive outscores a negative, with ties counting half. It is exact.

    Binary data have shape (n,), and the greater label is positive. Multilabel data are two (n, k)
    tables. Multiclass data are (n,) labels and (n, k) probabilities, with `multi_class` "ovr" for
    each class against the rest or "ovo" for every pair; `labels` names the columns.

    `max_fpr` takes the area up to that false positive rate, rescaled so that chance scores 0.5
    (McClish). With one class only the result is NaN.

    >>> jm.roc_auc_score([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.75
    """
    max_fpr = None if isinstance(max_fpr, float) and max_fpr == 1 else max_fpr
    if np.ndim(y_true) < np.ndim(y_score):
        if multi_class == "raise":
            raise ValueError("Multiclass data need multi_class='ovr' or multi_class='ovo'.")
        if max_fpr is not None or average == "samples":
            raise ValueError("max_fpr and average='samples' do not apply to multiclass data.")
        if multi_class == "ovo":
            return _one_vs_one(np.shape(y_score)[1], average)
    warning = "y_true holds one class only, so the ROC AUC is NaN."
    return _averaged(y_true, y_score, Bound(_roc_area, max_fpr), average, warning, jnp.nan)


def _average_precision(y_true: Any, y_score: Any, average: Any) -> Plan:
    warning = "y_true has no positives, so the average precision is taken to be 0."
    return _averaged(y_true, y_score, _precision_area, average, warning, 0.0)


@metric(Scores("rank"), higher_is_better=True)
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: Average = "macro",
    pos_label: Label = 1,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean, over the positives, of the precision at their score. Nothing is interpolated.

    Shapes are those of `roc_auc_score`, but multiclass scores need not be probabilities. A label
    with no positives scores 0. A multiclass macro average covers the classes that occur.

    >>> jm.average_precision_score([1, 0, 1, 0, 0], [0.7, 0.7, 0.3, 0.3, 0.1])
    0.5
    """
    return _average_precision(y_true, y_score, average)


@metric(Scores("rank"), higher_is_better=True)
def mean_average_precision(
    y_true: ArrayLike, y_score: ArrayLike, **rows: Unpack[RowOptions]
) -> Plan:
    """mAP: the mean of each label's `average_precision_score`, for (n, k) scores.

    >>> jm.mean_average_precision([[1, 0], [0, 1]], [[0.9, 0.8], [0.1, 0.2]])
    0.75
    """
    return _average_precision(y_true, y_score, "macro")
