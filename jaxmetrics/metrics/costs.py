"""The cost of decisions, where `cost_matrix[i, j]` is that of predicting j when the truth is i."""

from typing import Any, Unpack

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.options import ArrayLike, CostMatrix, LabelList, RowOptions
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.costs import Beliefs, CostedLabels
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.sums import Mean


def _cost(y_true: Array, y_pred: Array, cost_matrix: Any) -> Array:
    return real(cost_matrix)[y_true, y_pred]


def _risks(y_proba: Array, cost_matrix: Any) -> Array:
    return jnp.matmul(y_proba, real(cost_matrix), precision=lax.Precision.HIGHEST)


def _least_risk(y_true: None, y_proba: Array, cost_matrix: Any) -> Array:
    return _risks(y_proba, cost_matrix).min(1)


def _safest(y_true: None, y_proba: Array, cost_matrix: Any) -> Array:
    return lax.argmin(_risks(y_proba, cost_matrix), 1, jnp.int32)


@metric(CostedLabels(), higher_is_better=False)
def cost_sensitive_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    cost_matrix: CostMatrix,
    labels: LabelList = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean of `cost_matrix[y_true, y_pred]`, for (n,) labels of any number of classes.

    Integer labels index the matrix, and strings are taken in sorted order, unless `labels` names
    the classes of its rows and columns.

    >>> jm.cost_sensitive_error([1, 0, 0, 1], [0, 1, 0, 1], cost_matrix=[[0, 1], [10, 0]])
    2.75
    """
    return mean_of(Bound(_cost, cost_matrix))


@metric(Beliefs(), higher_is_better=False)
def bayes_risk(y_proba: ArrayLike, *, cost_matrix: CostMatrix, **rows: Unpack[RowOptions]) -> Plan:
    """The mean expected cost of `bayes_decision`, by the model's own probabilities.

    It takes no truth: if the model is calibrated, this is what its decisions will cost.

    >>> jm.bayes_risk([0.25, 0.0], cost_matrix=[[0, 1], [10, 0]])
    0.375
    """
    return mean_of(Bound(_least_risk, cost_matrix))


def _plan(y_proba: ArrayLike, *, cost_matrix: CostMatrix, **rows: Unpack[RowOptions]) -> Plan:
    return Plan(lambda total: total.sum, Mean(Bound(_safest, cost_matrix)), is_mean=True)


_plan.__name__ = "bayes_decision"
_decide = metric(Beliefs(), higher_is_better=None, rowwise=lambda options: True)(_plan)


def bayes_decision(y_proba: ArrayLike, *, cost_matrix: ArrayLike, sample_ndim: int = 1) -> Any:
    """Each sample's class j of least expected cost Σᵢ pᵢ cost_matrix[i, j]; on ties the first.

    `y_proba` is (n, classes), or (n,) for the positive of two classes. From JAX arrays, a row that
    is no distribution gives −1.

    >>> jm.bayes_decision([0.25, 0.05], cost_matrix=[[0, 1], [10, 0]])
    array([1, 0])
    """
    return _decide(y_proba, cost_matrix=cost_matrix, sample_ndim=sample_ndim)
