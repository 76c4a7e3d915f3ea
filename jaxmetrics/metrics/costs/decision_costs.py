"""The cost of decisions, where `cost_matrix[i, j]` is that of predicting j when the truth is i."""

from typing import Unpack

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.keywords import LabelOptions, LogitOptions
from jaxmetrics.core.options import CostMatrix, LabelList
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import Outcomes, Scale
from jaxmetrics.inputs.kinds.cost_matrices import Beliefs, CostedLabels
from jaxmetrics.inputs.types import ArrayLike, Scalar, Vector
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.sums import Mean


def _cost(y_true: Array, y_pred: Array, cost_matrix: CostMatrix) -> Array:
    return real(cost_matrix)[y_true, y_pred]


def _risks(y_proba: Array, cost_matrix: CostMatrix) -> Array:
    return jnp.matmul(y_proba, real(cost_matrix), precision=lax.Precision.HIGHEST)


def _least_risk(y_true: None, y_proba: Array, cost_matrix: CostMatrix) -> Array:
    return _risks(y_proba, cost_matrix).min(1)


def _safest(y_true: None, y_proba: Array, cost_matrix: CostMatrix) -> Array:
    return lax.argmin(_risks(y_proba, cost_matrix), 1, jnp.int32)


@metric(CostedLabels(), higher_is_better=False, smooth="counts")
def cost_sensitive_error(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    cost_matrix: CostMatrix,
    labels: LabelList = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Scalar]:
    """The mean of `cost_matrix[y_true, y_pred]`, for (n,) labels of any number of classes.

    Args:
        labels: The classes of the matrix's rows and columns. By default integers index it, and
            strings are sorted, unless a data frame or an ordered Categorical gives their order.

    >>> jm.cost_sensitive_error([1, 0, 0, 1], [0, 1, 0, 1], cost_matrix=[[0, 1], [10, 0]])
    2.75
    """
    costs = real(cost_matrix)
    scale = Scale(low=costs.min(), high=costs.max(), outcomes=Outcomes.COUNTED)
    return mean_of(Bound(_cost, cost_matrix)).on(scale)


@metric(Beliefs(), higher_is_better=False, smooth="already")
def bayes_risk(
    y_proba: ArrayLike | None = None, *, cost_matrix: CostMatrix, **rows: Unpack[LogitOptions]
) -> Plan[Scalar]:
    """The mean expected cost of the cheapest decision, by the model's own probabilities.

    It takes no truth: if the model is calibrated, this is what its decisions will cost.

    >>> jm.bayes_risk([0.25, 0.0], cost_matrix=[[0, 1], [10, 0]])
    0.375
    """
    return mean_of(Bound(_least_risk, cost_matrix))


@metric(Beliefs(), higher_is_better=None, smooth=None, name="bayes_decision", by_row=lambda _: True)
def _decide(
    y_proba: ArrayLike | None = None, *, cost_matrix: CostMatrix, **rows: Unpack[LogitOptions]
) -> Plan[Vector]:
    return Plan(lambda total: total.sum, Mean(Bound(_safest, cost_matrix)), is_mean=True)


@documented
def bayes_decision(y_proba: ArrayLike, *, cost_matrix: ArrayLike, sample_ndim: int = 1) -> Vector:
    """Each sample's class j of least expected cost Σᵢ pᵢ cost_matrix[i, j]; on ties the first.

    Args:
        y_proba: Probabilities, of shape (n, classes), or of shape (n,) for the second of two
            classes.

    Returns:
        Column numbers, of shape (n,). From JAX arrays, a row that is no distribution gives −1.

    >>> jm.bayes_decision([0.25, 0.05], cost_matrix=[[0, 1], [10, 0]])
    array([1, 0])
    """
    return _decide(y_proba, cost_matrix=cost_matrix, sample_ndim=sample_ndim)
