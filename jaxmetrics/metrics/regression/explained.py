"""Scores that compare a model's error with that of the best constant prediction."""

from typing import Annotated, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, needs_finite, needs_squares, noted, on_value
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import Fraction, Multioutput, output_weights
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import AT_MOST_ONE
from jaxmetrics.inputs.kinds.values import Values
from jaxmetrics.inputs.types import ArrayLike, Number, Score
from jaxmetrics.metrics.outputs import needs_two_rows, over_outputs, share_explained
from jaxmetrics.metrics.regression.errors import pinball, squared
from jaxmetrics.statistics.arithmetic import difference, real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.moments import Centred, Moments
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.quantiles import Distribution, Sample
from jaxmetrics.statistics.sums import Mean, RowCount, Total

score = metric(Values(), higher_is_better=True, smooth="already", scale=AT_MOST_ONE)
VarianceMultioutput = Annotated[
    str | ArrayLike, output_weights("raw_values", "uniform_average", "variance_weighted")
]


def truth_alone(y_true: Array, y_pred: Array) -> tuple[Array]:
    return (y_true,)


def _residual(y_true: Array, y_pred: Array) -> tuple[Array]:
    return (difference(y_true, y_pred),)


def _with_range(value: Array | Noted, error: Array, truth: Centred) -> Noted:
    """An error that underflows is nothing beside a variance that does not."""
    overflow = real(~(error < jnp.inf))
    return noted(
        value, needs_squares(*truth.spreads, "divisor"), needs_squares(overflow, error, "divisor")
    )


def _of_variance(scores: Noted, truth: Centred, multioutput: Multioutput) -> Array | Noted:
    (variance,) = truth.variances
    weight = truth.weight.value
    if not (isinstance(multioutput, str) and multioutput == "variance_weighted"):
        return over_outputs(scores, multioutput, weight)
    variance = jnp.where(weight > 0, variance, 0)
    by_output = jnp.where(weight > 0, scores.value, 0)
    mean = over_outputs(by_output, jnp.where((variance == 0).all(), 1, variance), weight)
    # Unforced, a constant output's NaN or -inf must show, though its weight is zero.
    shown = on_value(lambda x: x + jnp.where(variance.any(), 0 * by_output.sum(), 0), mean)
    return noted(
        shown, *(x._replace(applies=(x.applies | (weight == 0)).all()) for x in scores.notes)
    )


@score
def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: VarianceMultioutput = "uniform_average",
    force_finite: bool = True,
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The coefficient of determination, 1 − MSE / Var(y_true).

    A single row gives NaN.

    Args:
        multioutput: "uniform_average", "variance_weighted", "raw_values" for a result for each
            output, or a weight for each.

    >>> jm.r2_score([0, 1, 2, 3], [0.5, 1, 2, 2.5])
    0.9
    """

    def finish(error: Total, truth: Centred, count: Array) -> Array | Noted:
        scores = share_explained(error.mean, truth.variances[0], "R²", force_finite)
        value = _of_variance(needs_two_rows(scores, count, "R²"), truth, multioutput)
        return _with_range(value, error.sum, truth)

    return Plan(finish, Mean(squared), truth=Moments(truth_alone), count=RowCount())


@score
def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: VarianceMultioutput = "uniform_average",
    force_finite: bool = True,
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """1 − Var(y_true − y_pred) / Var(y_true): R², but forgiving a constant offset.

    Args:
        multioutput: "uniform_average", "variance_weighted", "raw_values" for a result for each
            output, or a weight for each.

    >>> jm.explained_variance_score([1, 2, 3], [11, 12, 13])
    1.0
    """

    def finish(error: Centred, truth: Centred) -> Array | Noted:
        (missed,) = error.variances
        (variance,) = truth.variances
        scores = share_explained(missed, variance, "the explained variance", force_finite)
        return _with_range(_of_variance(scores, truth, multioutput), error.spreads[0], truth)

    return Plan(finish, Moments(_residual), truth=Moments(truth_alone))


def _loss_of_quantile(sample: Sample, alpha: Number) -> Total:
    """The loss is the same at both neighbours, which unlike their midpoint need no rounding."""
    return Total(*sample.mean(Bound(pinball, alpha), sample.neighbours(alpha)[0]))


def _of_pinball(alpha: Number, multioutput: Multioutput) -> Plan[Score]:
    def finish(model: Total, baseline: Total, count: Array) -> Array | Noted:
        scores = needs_two_rows(share_explained(model.sum, baseline.sum, "D²"), count, "D²")
        return noted(over_outputs(scores, multioutput, model.weight), needs_finite(baseline.sum))

    constant = Read(Distribution(truth_alone), Bound(_loss_of_quantile, alpha))
    return Plan(finish, Mean(Bound(pinball, alpha)), baseline=constant, count=RowCount())


@score
def d2_pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    alpha: Fraction = 0.5,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """1 − the pinball loss over that of always predicting the truth's `alpha` quantile.

    If that constant has no loss, the score is 1 for a model with none and otherwise 0. A single
    row gives NaN.

    Args:
        alpha: The quantile that is predicted, from 0 to 1.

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
) -> Plan[Score]:
    """1 − the mean absolute error over that of always predicting the truth's median.

    >>> jm.d2_absolute_error_score([0, 4, 8], [0, 4, 6])
    0.75
    """
    return _of_pinball(0.5, multioutput)
