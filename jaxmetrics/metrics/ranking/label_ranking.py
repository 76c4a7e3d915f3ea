"""How well each row's scores put its true labels above the others."""

from typing import Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.keywords import ScoreOptions
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import NON_NEGATIVE, UNIT_RANGE
from jaxmetrics.inputs.kinds.class_scores import LabelScores
from jaxmetrics.inputs.types import ArrayLike, Scalar
from jaxmetrics.kernels.keys import order_key
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.sums import RowMean

TABLES = LabelScores()


def _depth(y_true: Array, y_score: Array, cells: Cells) -> Array:
    true = cells.keep(y_true)
    key = order_key(y_score)
    if cells.temperature is not None:
        return jnp.where(true, cells.outranking(y_score)[1], 0).max(1)
    lowest = ~jnp.where(true, ~key, 0).max(1, keepdims=True)
    return real(jnp.where(true.any(1), cells.total(key >= lowest), 0))


def _over_true_labels(x: Array, y_true: Array, cells: Cells, otherwise: float) -> Array:
    return ratio(cells.total(jnp.where(y_true, x, 0)), cells.total(y_true), otherwise)


def _precision(y_true: Array, y_score: Array, cells: Cells) -> Array:
    (_, true_above) = cells.outranking(y_score, y_true)
    (_, above) = cells.outranking(y_score)
    return _over_true_labels(ratio(true_above, above, 0), y_true, cells, 1)


def _misordered(y_true: Array, y_score: Array, cells: Cells) -> Array:
    _, false_above = cells.outranking(y_score, ~y_true)
    return ratio(_over_true_labels(real(false_above), y_true, cells, 0), cells.total(~y_true), 0)


@metric(TABLES, higher_is_better=False, smooth="order", scale=NON_NEGATIVE)
def coverage_error(
    y_true: ArrayLike, y_score: ArrayLike | None = None, **rows: Unpack[ScoreOptions]
) -> Plan[Scalar]:
    """How far down a row's ranking one must go, on average, to cover all its true labels.

    Ties take their worst rank, and a row with no label counts 0.

    >>> jm.coverage_error([[1, 0, 1]], [[0.9, 0.5, 0.1]])
    3.0
    """
    return mean_of(RowMean(_depth))


@metric(TABLES, higher_is_better=True, smooth="order", scale=UNIT_RANGE)
def label_ranking_average_precision_score(
    y_true: ArrayLike, y_score: ArrayLike | None = None, **rows: Unpack[ScoreOptions]
) -> Plan[Scalar]:
    """For each true label, the share of true ones among those scored as high; averaged by row.

    A row with no true label scores 1.

    >>> jm.label_ranking_average_precision_score([[0, 1, 0]], [[0.9, 0.5, 0.1]])
    0.5
    """
    return mean_of(RowMean(_precision))


@metric(TABLES, higher_is_better=False, smooth="order", scale=UNIT_RANGE)
def label_ranking_loss(
    y_true: ArrayLike, y_score: ArrayLike | None = None, **rows: Unpack[ScoreOptions]
) -> Plan[Scalar]:
    """The mean share of a row's pairs of a true and a false label that are tied or misordered.

    A row with no such pair counts 0.

    >>> jm.label_ranking_loss([[0, 1, 0]], [[0.9, 0.5, 0.1]])
    0.5
    """
    return mean_of(RowMean(_misordered))
