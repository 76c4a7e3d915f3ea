"""Scores that compare a model's error with that of the best constant prediction."""

from typing import Annotated, Any, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.options import (
    ArrayLike,
    Fraction,
    Multioutput,
    RowOptions,
    output_weights,
)
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.values import Values
from jaxmetrics.metrics.errors import pinball, squared
from jaxmetrics.metrics.outputs import needs_two_rows, over_outputs, share_explained
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.moments import Centred, Moments
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.quantiles import Distribution, Sample
from jaxmetrics.statistics.sums import Mean, RowCount, Total

score = metric(Values(), higher_is_better=True)
VarianceMultioutput = Annotated[
    str | ArrayLike, output_weights("raw_values", "uniform_average", "variance_weighted")
]


def _truth(y_true: Array, y_pred: Array) -> tuple[Array]:
    return (y_true,)


def _residual(y_true: Array, y_pred: Array) -> tuple[Array]:
    return (y_true - y_pred,)


def _of_variance(missed: Array, truth: Centred, multioutput: Any, force_finite: bool) -> Array:
    (variance,) = truth.variances
    scores = share_explained(missed, variance, force_finite)
    if isinstance(multioutput, str) and multioutput == "variance_weighted":
        multioutput = jnp.where((variance == 0).all(), 1, variance)
        # Unforced, a constant output's NaN or -inf must show, though its weight is zero.
        return over_outputs(scores, multioutput) + jnp.where(variance.any(), 0 * scores.sum(), 0)
    return over_outputs(scores, multioutput)


@score
def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: VarianceMultioutput = "uniform_average",
    force_finite: bool = True,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The coefficient of determination, 1 − MSE / Var(y_true).

    A constant truth scores 1 if it is predicted exactly and 0 if not, or NaN and −inf with
    `force_finite=False`. A single row gives NaN. `multioutput` may also be "variance_weighted".

    >>> jm.r2_score([0, 1, 2, 3], [0.5, 1, 2, 2.5])
    0.9
    """

    def finish(error: Total, truth: Centred, count: Array) -> Array:
        return needs_two_rows(
            _of_variance(error.mean, truth, multioutput, force_finite), count, "R²"
        )

    return Plan(finish, Mean(squared), Moments(_truth), RowCount())


@score
def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: VarianceMultioutput = "uniform_average",
    force_finite: bool = True,
    **rows: Unpack[RowOptions],
) -> Plan:
    """1 − Var(y_true − y_pred) / Var(y_true): `r2_score`, but forgiving a constant offset.

    >>> jm.explained_variance_score([1, 2, 3], [11, 12, 13])
    1.0
    """
    return Plan(
        lambda error, truth: _of_variance(error.variances[0], truth, multioutput, force_finite),
        Moments(_residual),
        Moments(_truth),
    )


def _loss_of_quantile(sample: Sample, alpha: Any) -> Total:
    return Total(*sample.mean(Bound(pinball, alpha), sample.quantile(alpha)))


def _of_pinball(alpha: Any, multioutput: Any) -> Plan:
    def finish(model: Total, constant: Total, count: Array) -> Array:
        scores = over_outputs(share_explained(model.sum, constant.sum), multioutput)
        return needs_two_rows(scores, count, "D²")

    baseline = Read(Distribution(_truth), Bound(_loss_of_quantile, alpha))
    return Plan(finish, Mean(Bound(pinball, alpha)), baseline, RowCount())


@score
def d2_pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    alpha: Fraction = 0.5,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """1 − the pinball loss over that of always predicting the truth's `alpha` quantile.

    If that constant has no loss, the score is 1 for a model with none and otherwise 0. A single
    row gives NaN.

    >>> jm.d2_pinball_score([0, 4, 8], [0, 4, 6], alpha=0.75)
    0.5
    """
    return _of_pinball(alpha, multioutput)


@score
def d2_absolute_error_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """1 − the mean absolute error over that of always predicting the truth's median.

    >>> jm.d2_absolute_error_score([0, 4, 8], [0, 4, 6])
    0.75
    """
    return _of_pinball(0.5, multioutput)
