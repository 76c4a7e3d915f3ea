"""How well each row's scores put its true labels above the others."""

from typing import Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.options import ArrayLike, RowOptions
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.scores import MULTILABEL, Scores
from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.rows import outranking
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.statistics.arithmetic import ratio, real

TABLES = Scores("decision", (MULTILABEL,))


def _depth(y_true: Array, y_score: Array) -> Array:
    key = order_key(y_score)
    lowest = ~jnp.where(y_true, ~key, 0).max(1, keepdims=True)
    return real(jnp.where(y_true.any(1), (key >= lowest).sum(1), 0))


def _over_true_labels(x: Array, y_true: Array, otherwise: float) -> Array:
    return ratio(jnp.where(y_true, x, 0).sum(1), y_true.sum(1), otherwise)


def _precision(y_true: Array, y_score: Array) -> Array:
    (_, true_above), (_, above) = outranking(y_score, y_true), outranking(y_score)
    return _over_true_labels(ratio(true_above, above), y_true, 1)


def _misordered(y_true: Array, y_score: Array) -> Array:
    _, false_above = outranking(y_score, ~y_true)
    return ratio(_over_true_labels(real(false_above), y_true, 0), (~y_true).sum(1), 0)


@metric(TABLES, higher_is_better=False)
def coverage_error(y_true: ArrayLike, y_score: ArrayLike, **rows: Unpack[RowOptions]) -> Plan:
    """How far down a row's ranking one must go, on average, to cover all its true labels.

    Both arguments are (n, k) tables. Ties take their worst rank, and a row with no label counts 0.

    >>> jm.coverage_error([[1, 0, 1]], [[0.9, 0.5, 0.1]])
    3.0
    """
    return mean_of(_depth)


@metric(TABLES, higher_is_better=True)
def label_ranking_average_precision_score(
    y_true: ArrayLike, y_score: ArrayLike, **rows: Unpack[RowOptions]
) -> Plan:
    """For each true label, the share of true ones among those scored as high; averaged by row.

    Both arguments are (n, k) tables. A row with no true label scores 1.

    >>> jm.label_ranking_average_precision_score([[0, 1, 0]], [[0.9, 0.5, 0.1]])
    0.5
    """
    return mean_of(_precision)


@metric(TABLES, higher_is_better=False)
def label_ranking_loss(y_true: ArrayLike, y_score: ArrayLike, **rows: Unpack[RowOptions]) -> Plan:
    """The mean share of a row's pairs of a true and a false label that are tied or misordered.

    Both arguments are (n, k) tables. A row with no such pair counts 0.

    >>> jm.label_ranking_loss([[0, 1, 0]], [[0.9, 0.5, 0.1]])
    0.5
    """
    return mean_of(_misordered)
