"""Precision, recall and the other ratios of one class's counts."""

from collections.abc import Iterable
from typing import Annotated, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted
from jaxmetrics.core.keywords import LabelOptions
from jaxmetrics.core.options import (
    ChoiceOption,
    LabelList,
    NumberOption,
    NumClasses,
    PosLabel,
    StaticOption,
    ZeroDivision,
)
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import COUNT, UNIT_RANGE
from jaxmetrics.inputs.kinds.labels import Labels
from jaxmetrics.inputs.types import ArrayLike, Number, Score, Vector
from jaxmetrics.metrics.classification.classwise import QUIET, Average, Rate, rate_plan
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.counts import Counts
from jaxmetrics.statistics.sums import Total

rate_metric = metric(Labels(), higher_is_better=True, smooth="counts")
Beta = Annotated[Number, NumberOption("0 or more", lambda x: x >= 0)]
WARNED = ("precision", "recall", "f-score")


def _warned(name: str, value: Iterable[str]) -> tuple[str, ...]:
    chosen = {ChoiceOption(WARNED).read(name, x) for x in value}
    return tuple(x for x in WARNED if x in chosen)


def _f_parts(counts: Counts, beta: Number) -> tuple[Array, Array]:
    # Divided through by 1 + β², so that an infinite β gives the recall.
    of_fp = 1 / (1 + beta**2)
    of_fn = jnp.where(beta > 1, 1 - of_fp, jnp.where(beta > 1, 1, beta) ** 2 * of_fp)
    return counts.tp, counts.tp + of_fn * counts.fn + of_fp * counts.fp


def f_score(beta: Number) -> Rate:
    return Rate("f-score", Bound(_f_parts, beta), "true or predicted positives")


PRECISION = Rate("precision", lambda c: (c.tp, c.predicted), "predicted positives")
RECALL = Rate("recall", lambda c: (c.tp, c.support), "true positives to find")
SPECIFICITY = Rate("specificity", lambda c: (c.tn, c.tn + c.fp), "negatives")
FALSE_POSITIVE_RATE = Rate("false positive rate", lambda c: (c.fp, c.tn + c.fp), "negatives")
FALSE_NEGATIVE_RATE = Rate("false negative rate", lambda c: (c.fn, c.support), "positives")
NEGATIVE_PREDICTIVE_VALUE = Rate(
    "negative predictive value", lambda c: (c.tn, c.tn + c.fn), "predicted negatives"
)
JACCARD = Rate("Jaccard index", lambda c: (c.tp, c.support + c.fp), "true or predicted positives")


@rate_metric
def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Score]:
    """tp / (tp + fp): the share of predicted positives that are right.

    >>> jm.precision_score([0, 1, 1, 0], [1, 1, 0, 0])
    0.5
    """
    return rate_plan(y_true, PRECISION, average, labels, zero_division, num_classes)


@rate_metric
def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Score]:
    """tp / (tp + fn): the share of positives that are found.

    >>> jm.recall_score(["a", "b", "b"], ["a", "b", "a"], average=None)
    array([1. , 0.5])
    """
    return rate_plan(y_true, RECALL, average, labels, zero_division, num_classes)


@rate_metric
def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Score]:
    """tn / (tn + fp): the share of negatives left alone.

    >>> jm.specificity_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.75
    """
    return rate_plan(y_true, SPECIFICITY, average, labels, zero_division, num_classes)


@rate_metric
def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Score]:
    """2 tp / (2 tp + fp + fn), the harmonic mean of precision and recall: the Dice score.

    >>> jm.f1_score([0, 0, 3, 3], [0, 3, 3, 3], average="macro")
    0.7333...
    """
    return rate_plan(y_true, f_score(1.0), average, labels, zero_division, num_classes)


@rate_metric
def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    beta: Beta,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Score]:
    """(1 + β²) tp / ((1 + β²) tp + fp + β² fn): precision at β = 0, and recall at infinity.

    Args:
        beta: How many times as much recall counts as precision.

    >>> round(jm.fbeta_score([1, 1, 0], [1, 1, 1], beta=2), 4)
    0.9091
    """
    return rate_plan(y_true, f_score(beta), average, labels, zero_division, num_classes)


@rate_metric
def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Score]:
    """tp / (tp + fp + fn): intersection over union, or IoU.

    >>> jm.jaccard_score([1, 1, 0, 1], [1, 1, 1, 0])
    0.5
    """
    return rate_plan(y_true, JACCARD, average, labels, zero_division, num_classes)


@metric(Labels(), higher_is_better=None, smooth="counts")
def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    average: Average = None,
    beta: Beta = 1.0,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    warn_for: Annotated[Iterable[str], StaticOption(_warned)] = WARNED,
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[tuple[Score, Score, Score, Vector | None]]:
    """Precision, recall, F-score and support, from one count.

    Args:
        beta: How many times as much recall counts as precision.
        warn_for: The scores whose zero divisors draw a warning.

    Returns:
        `(precision, recall, fscore, support)`. Under an average they are numbers, and support is
        None.

    >>> jm.precision_recall_fscore_support([0, 1, 1], [0, 1, 0])[3]
    array([1, 2])
    """
    quiet = QUIET if zero_division == "warn" else zero_division
    plans = [
        rate_plan(
            y_true,
            rate,
            average,
            labels,
            zero_division if rate.name in warn_for else quiet,
            num_classes,
        )
        for rate in (PRECISION, RECALL, f_score(beta))
    ]
    main, of_recall, of_fscore = (plan.needs["main"] for plan in plans)

    def finish(main: Counts | Total, **others: Total) -> tuple[Noted | Array | None, ...]:
        summaries = main, others.get("recall", main), others.get("fscore", main)
        scores = (plan.finish(x) for plan, x in zip(plans, summaries, strict=True))
        return *scores, main.support if isinstance(main, Counts) and average is None else None

    if average != "samples":
        return Plan(finish, main).on((*(plan.scale for plan in plans), COUNT))  # type: ignore[arg-type]
    return Plan(finish, main, recall=of_recall, fscore=of_fscore, is_mean=True).on(UNIT_RANGE)


@metric(Labels(), higher_is_better=False, smooth="counts")
def false_positive_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Score]:
    """fp / (fp + tn): the share of negatives that are predicted positive.

    >>> jm.false_positive_rate([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.25
    """
    return rate_plan(y_true, FALSE_POSITIVE_RATE, average, labels, zero_division, num_classes)


@metric(Labels(), higher_is_better=False, smooth="counts")
def false_negative_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Score]:
    """fn / (fn + tp): the share of positives that are missed.

    >>> jm.false_negative_rate([1, 1, 1, 1, 0], [1, 1, 1, 0, 0])
    0.25
    """
    return rate_plan(y_true, FALSE_NEGATIVE_RATE, average, labels, zero_division, num_classes)


@rate_metric
def negative_predictive_value(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    pos_label: PosLabel = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Score]:
    """tn / (tn + fn): the share of predicted negatives that are right.

    >>> jm.negative_predictive_value([0, 0, 0, 1, 1], [0, 0, 0, 0, 1])
    0.75
    """
    return rate_plan(y_true, NEGATIVE_PREDICTIVE_VALUE, average, labels, zero_division, num_classes)
