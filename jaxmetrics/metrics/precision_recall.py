"""Precision, recall and the other ratios of one class's counts."""

from typing import Annotated, Any, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.options import (
    ArrayLike,
    Choice,
    Label,
    LabelList,
    Number,
    NumClasses,
    Numeric,
    RowOptions,
    Static,
    ZeroDivision,
)
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.labels import Labels
from jaxmetrics.metrics.classwise import Average, Rate, rates_plan
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.counts import Counts

rate_metric = metric(Labels(), higher_is_better=True)
Beta = Annotated[Number, Numeric("0 or more", lambda x: x >= 0)]
WARNED = ("precision", "recall", "f-score")


def _warned(name: str, value: Any) -> tuple[str, ...]:
    chosen = {Choice(WARNED).read(name, x) for x in value}
    return tuple(x for x in WARNED if x in chosen)


def _f_parts(counts: Counts, beta: Any) -> tuple[Array, Array]:
    # Divided through by 1 + β², so that an infinite β gives the recall.
    of_fp = 1 / (1 + beta**2)
    of_fn = jnp.where(beta > 1, 1 - of_fp, jnp.where(beta > 1, 1, beta) ** 2 * of_fp)
    return counts.tp, counts.tp + of_fn * counts.fn + of_fp * counts.fp


def f_score(beta: Any) -> Rate:
    return Rate("f-score", Bound(_f_parts, beta), "true or predicted positives")


PRECISION = Rate("precision", lambda c: (c.tp, c.predicted), "predicted positives")
RECALL = Rate("recall", lambda c: (c.tp, c.support), "true positives to find")
SPECIFICITY = Rate("specificity", lambda c: (c.tn, c.tn + c.fp), "negatives")
JACCARD = Rate("Jaccard index", lambda c: (c.tp, c.support + c.fp), "true or predicted positives")


@rate_metric
def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: LabelList = None,
    pos_label: Label = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """tp / (tp + fp): the share of predicted positives that are right.

    Both arguments are (n,) labels, or (n, k) tables of 0 and 1. These options are the same for
    recall, specificity, the F-scores and the Jaccard index:

    - `average`: "binary" scores `pos_label` alone; None gives each class's score; "micro" pools
      the counts; "macro" is the plain mean over the classes seen, or over `labels`; "weighted"
      weighs them by support; "samples" is the mean over the rows of tables.
    - `zero_division`: the score where the divisor is zero: 0, 1, NaN to leave it out of an
      average, or "warn" for 0 with a warning.

    >>> jm.precision_score([0, 1, 1, 0], [1, 1, 0, 0])
    0.5
    """
    return rates_plan(y_true, [(PRECISION, zero_division)], average, labels, num_classes)


@rate_metric
def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: LabelList = None,
    pos_label: Label = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """tp / (tp + fn): the share of positives that are found. Options are as for `precision_score`.

    >>> jm.recall_score(["a", "b", "b"], ["a", "b", "a"], average=None)
    array([1. , 0.5])
    """
    return rates_plan(y_true, [(RECALL, zero_division)], average, labels, num_classes)


@rate_metric
def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: LabelList = None,
    pos_label: Label = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """tn / (tn + fp): the share of negatives left alone. Options are as for `precision_score`.

    >>> jm.specificity_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
    0.75
    """
    return rates_plan(y_true, [(SPECIFICITY, zero_division)], average, labels, num_classes)


@rate_metric
def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: LabelList = None,
    pos_label: Label = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """2 tp / (2 tp + fp + fn), the harmonic mean of precision and recall. See `precision_score`.

    >>> jm.f1_score([0, 0, 3, 3], [0, 3, 3, 3], average="macro")
    0.7333...
    """
    return rates_plan(y_true, [(f_score(1.0), zero_division)], average, labels, num_classes)


@rate_metric
def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: Beta,
    labels: LabelList = None,
    pos_label: Label = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """(1 + β²) tp / ((1 + β²) tp + fp + β² fn): precision at β = 0, and recall at infinity.

    The other options are as for `precision_score`.

    >>> round(jm.fbeta_score([1, 1, 0], [1, 1, 1], beta=2), 4)
    0.9091
    """
    return rates_plan(y_true, [(f_score(beta), zero_division)], average, labels, num_classes)


@rate_metric
def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: LabelList = None,
    pos_label: Label = 1,
    average: Average = "binary",
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """tp / (tp + fp + fn): intersection over union. Options are as for `precision_score`.

    >>> jm.jaccard_score([1, 1, 0, 1], [1, 1, 1, 0])
    0.5
    """
    return rates_plan(y_true, [(JACCARD, zero_division)], average, labels, num_classes)


@metric(Labels(), higher_is_better=None)
def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    average: Average,
    beta: Beta = 1.0,
    labels: LabelList = None,
    pos_label: Label = 1,
    warn_for: Annotated[Any, Static(_warned)] = WARNED,
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """`(precision, recall, fscore, support)` from one count. Support is None under an average.

    `average` has no default. `warn_for` names the scores whose zero divisors draw a warning.

    >>> jm.precision_recall_fscore_support([0, 1, 1], [0, 1, 0], average=None)[3]
    array([1, 2])
    """
    quiet = 0.0 if zero_division == "warn" else zero_division
    rates = [
        (rate, zero_division if rate.name in warn_for else quiet)
        for rate in (PRECISION, RECALL, f_score(beta))
    ]

    def arrange(scores: list[Array], counts: Counts | None) -> tuple[Any, ...]:
        return *scores, counts.support if counts and average is None else None

    return rates_plan(y_true, rates, average, labels, num_classes, arrange)
