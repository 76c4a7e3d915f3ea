"""Areas under the ROC and precision-recall curves, for binary, multiclass and multilabel truth."""

from typing import Annotated, Literal, NamedTuple, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, noted, undefined_if, warn_if
from jaxmetrics.core.keywords import ScoreOptions
from jaxmetrics.core.options import LabelList, NumberOption, PosLabel
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import RANKED_RATE, UNIT_RANGE, Support, rate_support
from jaxmetrics.inputs.kinds.class_scores import AucScores, RankScores
from jaxmetrics.inputs.types import ArrayLike, Number, Score
from jaxmetrics.metrics.curves.threshold_curves import precision_of, rarer_class, scored
from jaxmetrics.metrics.outputs import one_hot, some_and_all
from jaxmetrics.statistics.arithmetic import ratio, real, weighted_mean
from jaxmetrics.statistics.base import Bound, Function, PyTree, Reading
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.order import Ordered, Read, Sorted
from jaxmetrics.statistics.ranking import ScoreOrder, SmoothSweep, Step, Sweep, Walked
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import RowMean, Total

Average = Literal["micro", "macro", "weighted", "samples", None]
MaxFpr = Annotated[
    Number | None,
    NumberOption(
        "above 0 and at most 1", lambda x: (x > 0) & (x <= 1), words=(None,), special=(1.0,)
    ),
]
MAX_PAIRED_CLASSES = 2**12
ONE_CLASS = "y_true holds one class only, or lacks one that has scores, so the ROC AUC is NaN."


class Area(NamedTuple):
    value: Array
    positives: Array
    negatives: Array


def _one_vs_rest(y_true: Array, y_score: Array) -> tuple[Array, Array]:
    return y_score, one_hot(y_true, y_score.shape[1])


def _roc_area(sweep: Sweep, max_fpr: Number | None) -> Area:
    """Each positive is a strip of the plot, as long as the negatives that it outranks."""
    positives, negatives = (real(x) * sweep.scale for x in (sweep.positives, sweep.negatives))
    if max_fpr is None:
        area = ratio(sweep.total(lambda step: step.tn + step.tied / 2), positives * negatives)
        return Area(sweep.share(area), sweep.positives, sweep.negatives)
    limit = sweep.segments.spread(max_fpr * negatives)

    def inside(step: Step) -> Array:
        reach = jnp.maximum(limit - (step.fp - step.tied), 0)
        cut_short = ratio(reach**2, 2 * step.tied, 0)
        strip = jnp.where(step.fp <= limit, reach - step.tied / 2, cut_short)
        if not isinstance(sweep, SmoothSweep):
            return strip
        fpr = ratio(step.fp, sweep.segments.spread(negatives), 0)
        return limit * sweep.within(fpr, max_fpr / 2, ratio(strip, limit, 0))

    area = ratio(sweep.total(inside), positives * negatives)
    chance = max_fpr**2 / 2
    standardised = (1 + (area - chance) / (max_fpr - chance)) / 2  # 0.5 by chance, and 1 at best.
    return Area(sweep.share(standardised), sweep.positives, sweep.negatives)


def _precision_area(sweep: Sweep) -> Area:
    total = sweep.total(lambda step: precision_of(step.tp, step.fp))
    area = ratio(total, real(sweep.positives) * sweep.scale, 0)
    return Area(sweep.share(area), sweep.positives, sweep.negatives)


def weight_against_row(positives: Array, negatives: Array) -> Array:
    """The weight that resists a further row in an AUC, which it passes only in part.

    Near an AUC of 1, the variance grows by (1 / positives + 1 / negatives) / 4 for each unit that
    the AUC falls (Newcombe, 2006). Rows of that size make a count whose variance grows alike.
    """
    return 4 * real(positives) * ratio(negatives, real(positives) + real(negatives), 0)


def roc_area_support(area: Area) -> Support:
    rates = rate_support(area.value, weight_against_row(area.positives, area.negatives))
    return rarer_class(area)._replace(down=rates.down, up=rates.up)


def _precision_area_support(area: Area) -> Support:
    """An average precision is a mean over the positives."""
    return rate_support(area.value, area.positives)._replace(total=rarer_class(area).total)


def _of_each_row(
    y_true: Array, y_score: Array, cells: Cells, term: Function, reading: Reading
) -> Array:
    """Each row's area, and whether it is undefined, side by side."""
    flipped = tuple(x.T for x in term(y_true, y_score))
    rows = Rows(flipped[0].shape[0], present=None if cells.mask is None else cells.mask.T)
    ranking = ScoreOrder(
        term, temperature=None if cells.temperature is None else lambda: cells.temperature
    )
    area = ranking.summarise(flipped, rows).read(reading)
    undefined = jnp.isnan(area.value) | (area.positives == 0)
    return jnp.stack([jnp.nan_to_num(area.value), real(undefined)], axis=-1).reshape(-1, 2)


def _averaged(
    y_true: PyTree,
    y_score: PyTree,
    reading: Reading,
    average: str | None,
    warning: str,
    is_auc: bool,
) -> Plan[Score]:
    """The plan of an area under each `average`. If it is undefined, an AUC is NaN and an AP 0."""
    fallback = jnp.nan if is_auc else 0.0
    multiclass = y_true.ndim < y_score.ndim
    term = _one_vs_rest if multiclass else scored
    if average == "samples" and y_score.ndim == 2:

        def over_rows(total: Total) -> Noted:
            value = total.mean[0] + jnp.where(total.sum[1] > 0, fallback, 0)
            return noted(value, undefined_if(some_and_all(total.sum[1], total.weight), warning))

        return Plan(over_rows, RowMean(Bound(_of_each_row, term, reading)), is_mean=True).on(
            UNIT_RANGE
        )

    def over_columns(area: Area) -> Noted:
        absent = area.positives == 0
        has_cells = area.positives + area.negatives > 0
        undefined = (jnp.isnan(area.value) | absent) & has_cells
        if area.value.ndim == 0 or average is None:
            return noted(
                jnp.where(has_cells, area.value, jnp.nan), undefined_if(undefined, warning)
            )
        if average == "weighted":
            value = weighted_mean(area.value, area.positives, 0)
            enters = ~absent | absent.all()
        else:  # A class that never occurs is no class of the problem, but NaN is left to show.
            enters = has_cells & ~(absent & multiclass & ~jnp.isnan(area.value))
            value = weighted_mean(area.value, enters)
        return noted(
            value,
            warn_if(undefined, warning),
            undefined_if(undefined & enters, warning, quiet=True),
        )

    ranking = ScoreOrder(term, pooled=average == "micro" and y_score.ndim == 2)

    def support(area: Area) -> Support:
        by_column = roc_area_support(area) if is_auc else _precision_area_support(area)
        if area.value.ndim == 0 or average is None:
            return by_column
        shares = area.positives if average == "weighted" else area.positives > 0
        # Every column has the same rows.
        return by_column.averaged(shares)._replace(total=by_column.total.max())

    return Plan(over_columns, Read(ranking, reading, bounded=True)).on(RANKED_RATE.on(support))


def _with_labels(y_true: Array, y_score: Array) -> tuple[Array, Array, Array]:
    return *_one_vs_rest(y_true, y_score), y_true


def _wins_by_rival(column: Sorted, width: int) -> tuple[Array, Array]:
    """By one class's score: how much of it outranks each class, and the classes' weights."""
    (order,) = column.orders
    ((_, is_of_class, label),) = column.ordered
    below, through = order.ranks(is_of_class)
    size = order.rows.spread(order.rows.total(is_of_class))
    beaten = ratio(real(size - through) + real(through - below) / 2, size, 0)
    return order.rows.histogram(label, width, beaten), order.rows.histogram(label, width)


def _one_vs_one(width: int, average: str | None) -> Plan[Score]:
    if average not in ("macro", "weighted"):
        raise ValueError(f"multi_class='ovo' takes average='macro' or 'weighted', not {average!r}.")
    if width > MAX_PAIRED_CLASSES:
        raise ValueError(f"multi_class='ovo' takes at most {MAX_PAIRED_CLASSES:,} classes.")

    def finish(tables: tuple[Array, Array]) -> Noted:
        wins, class_weights = tables
        size = real(class_weights)
        pairs = (size > 0) & (size.T > 0) & ~jnp.eye(width, dtype=bool)
        weight = jnp.where(pairs, size + size.T if average == "weighted" else 1, 0)
        value = weighted_mean(ratio(wins, size, 0).ravel(), weight.ravel())
        return noted(value, undefined_if(~pairs.any(), ONE_CLASS))

    def support(tables: tuple[Array, Array]) -> Support:
        _, class_weights = tables
        size = real(class_weights[:, 0])
        area = jnp.broadcast_to(finish(tables).value, size.shape)
        by_class = roc_area_support(Area(area, size, size.sum() - size))
        shares = size if average == "weighted" else size > 0
        return by_class.averaged(shares)._replace(total=size.sum())

    wins = Read(Ordered(_with_labels), Bound(_wins_by_rival, width))
    return Plan(finish, wins).on(RANKED_RATE.on(support))


@metric(AucScores(), higher_is_better=True, smooth="order")
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    average: Average = "macro",
    max_fpr: MaxFpr = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: LabelList = None,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Score]:
    """The chance that a positive outscores a negative, with ties counting half. It is exact.

    Multiclass scores must be probabilities, or `logits=`. With one class only the result is NaN.

    Args:
        max_fpr: Take the area only up to this false positive rate, rescaled so that chance scores
            0.5 (McClish).
        multi_class: "ovr" for each class against the rest, or "ovo" for every pair. Multiclass data
            need one of them.
        pos_label: The positive class of binary data. By default it is the greater label.

    >>> jm.roc_auc_score([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.75
    """
    max_fpr = None if isinstance(max_fpr, float) and max_fpr == 1 else max_fpr
    assert y_score is not None
    if np.ndim(y_true) < np.ndim(y_score):
        if multi_class == "raise":
            raise ValueError("Multiclass data need multi_class='ovr' or multi_class='ovo'.")
        if max_fpr is not None or average == "samples":
            raise ValueError("max_fpr and average='samples' do not apply to multiclass data.")
        if multi_class == "ovo":
            return _one_vs_one(np.shape(y_score)[1], average)
    reading = Bound(_roc_area, max_fpr)
    return _averaged(
        y_true,
        y_score,
        Walked(reading, 0.5) if max_fpr is None else reading,
        average,
        ONE_CLASS,
        is_auc=True,
    )


def _average_precision(y_true: PyTree, y_score: PyTree, average: str | None) -> Plan[Score]:
    warning = "y_true has no positives, so the average precision is taken to be 0."
    return _averaged(y_true, y_score, Walked(_precision_area, 0.0), average, warning, is_auc=False)


@metric(RankScores(), higher_is_better=True, smooth="order")
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    average: Average = "macro",
    pos_label: PosLabel = 1,
    **rows: Unpack[ScoreOptions],
) -> Plan[Score]:
    """The mean, over the positives, of the precision at their score. Nothing is interpolated.

    A label with no positives scores 0. A multiclass macro average covers the classes that occur.

    >>> jm.average_precision_score([1, 0, 1, 0, 0], [0.7, 0.7, 0.3, 0.3, 0.1])
    0.5
    """
    return _average_precision(y_true, y_score, average)


@metric(RankScores(), higher_is_better=True, smooth="order")
def mean_average_precision(
    y_true: ArrayLike, y_score: ArrayLike | None = None, **rows: Unpack[ScoreOptions]
) -> Plan[Score]:
    """mAP: the mean over the classes, which are the columns, of their average precision.

    This is not the MAP of information retrieval, which is a mean over queries: for that, use
    `average_precision_at_k`. Nor is it the mAP of object detection, which first matches boxes.

    >>> jm.mean_average_precision([[1, 0], [0, 1]], [[0.9, 0.8], [0.1, 0.2]])
    0.75
    """
    return _average_precision(y_true, y_score, "macro")
