"""Regression errors: the size of `y_true - y_pred`, averaged in various ways."""

import math
from functools import partial
from typing import Unpack

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, needs_finite, needs_squares, noted, undefined_if
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import Multioutput, Positive
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import EXTREME, NON_NEGATIVE, ROOT, Scale
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.kinds.values import OneOutput, Values
from jaxmetrics.inputs.types import ArrayLike, Number, Scalar, Score
from jaxmetrics.kernels.logarithm import log_ratio
from jaxmetrics.metrics.outputs import mean_of, over_outputs
from jaxmetrics.statistics.arithmetic import (
    difference,
    least_square,
    magnitude,
    ratio,
    real,
    root,
    square,
    without_trace,
)
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.quantiles import Distribution, Sample
from jaxmetrics.statistics.sums import Maximum, Mean, Total

error = metric(
    Values(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE, reads_once=True
)
_norm = partial(
    metric, higher_is_better=False, smooth="already", reads_once=True, is_norm=lambda options: True
)
norm_of_errors = _norm(Values(), scale=NON_NEGATIVE)
EPSILON = 2.0**-52  # The least divisor in a percentage error, as scikit-learn defines it.
NEGLIGIBLE = 2.0**-80  # A sum of squares that is as good as 0.


def squared(y_true: Array, y_pred: Array) -> Array:
    return square(difference(y_true, y_pred))


def absolute(y_true: Array, y_pred: Array) -> Array:
    return magnitude(difference(y_true, y_pred))


def pinball(y_true: Array, y_pred: Array, alpha: Number) -> Array:
    return absolute(y_true, y_pred) * jnp.where(difference(y_true, y_pred) >= 0, alpha, 1 - alpha)


def _squared_log(y_true: Array, y_pred: Array) -> Array:
    # The logarithm of the ratio, as the difference of two logarithms cancels for close values.
    return square(log_ratio(1 + real(y_true), 1 + real(y_pred), difference(y_true, y_pred)))


def _mean_square(total: Total, multioutput: Multioutput) -> Array | Noted:
    return over_outputs(without_trace(total.mean), multioutput, total.weight)


def _sum_of_squares(total: Total, multioutput: Multioutput) -> Noted:
    """Squares that underflow count as 0, unless huge weights would have made something of them."""
    has_only_traces = total.mean < 2 * least_square(total.sum.dtype)
    sums = without_trace(total.sum - lax.stop_gradient(jnp.where(has_only_traces, total.sum, 0)))
    matters = (total.sum > NEGLIGIBLE) & (total.sum < jnp.inf)
    note = needs_squares(real(matters), total.mean, "root")
    return noted(over_outputs(sums, multioutput, total.weight), note)


def _root_mean_square(total: Total, multioutput: Multioutput) -> Noted:
    value = over_outputs(root(total.mean), multioutput, total.weight)
    return noted(value, needs_squares(total.sum, total.mean, "root"))


def log1p_domain(y_true: Array, y_pred: Array) -> list[Check]:
    return [
        Check(Fault.TRUE_NOT_ABOVE_MINUS_ONE, real(y_true) <= -1),
        Check(Fault.PRED_NOT_ABOVE_MINUS_ONE, real(y_pred) <= -1),
    ]


def _percentage(y_true: Array, y_pred: Array) -> Array:
    size = jnp.abs(real(y_true))
    return absolute(y_true, y_pred) / jnp.where(size > EPSILON, size, EPSILON)


def _symmetric_percentage(y_true: Array, y_pred: Array) -> Array:
    return 2 * ratio(absolute(y_true, y_pred), magnitude(real(y_true)) + magnitude(real(y_pred)), 0)


def _size_of_truth(y_true: Array, y_pred: Array) -> Array:
    return magnitude(real(y_true))


def _huber(y_true: Array, y_pred: Array, delta: Number) -> Array:
    gap = difference(y_true, y_pred)
    return jnp.where(jnp.abs(gap) <= delta, gap * gap / 2, delta * (jnp.abs(gap) - delta / 2))


def _log_cosh(y_true: Array, y_pred: Array) -> Array:
    # One form keeps its digits near zero, and the other cannot overflow.
    gap = difference(y_true, y_pred)
    near = jnp.abs(gap) < 1
    size = jnp.abs(gap)
    grown = jnp.expm1(jnp.where(near, gap, 0))
    small = jnp.log1p(grown**2 / (2 * (1 + grown)))
    return jnp.where(near, small, size + jnp.log1p(jnp.exp(-2 * size)) - math.log(2))


def _absolute_alone(y_true: Array, y_pred: Array) -> tuple[Array]:
    return (absolute(y_true, y_pred),)


def _median(sample: Sample) -> tuple[Array, Array]:
    return sample.quantile(0.5), sample.rows.mass()


@norm_of_errors
def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean of (y_true − y_pred)².

    >>> jm.mean_squared_error([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    0.375
    """
    return Plan(Bound(_mean_square, multioutput), Mean(squared), is_mean=True)


@norm_of_errors
def sum_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The sum of (y_true − y_pred)² over the rows. Outputs are combined as `multioutput` says.

    >>> jm.sum_squared_error([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    1.5
    """
    return Plan(Bound(_sum_of_squares, multioutput), Mean(squared), is_mean=True)


@norm_of_errors
def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The square root of each output's mean squared error. At zero error its gradient is zero.

    >>> jm.root_mean_squared_error([0, 0], [1, 7])
    5.0
    """
    return Plan(Bound(_root_mean_square, multioutput), Mean(squared)).on(ROOT)


@norm_of_errors
def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean of |y_true − y_pred|.

    >>> jm.mean_absolute_error([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    0.5
    """
    return mean_of(absolute, multioutput)


@error
def median_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The median of |y_true − y_pred|. Where the weight splits evenly, it is a midpoint.

    The gradient goes to the one or two rows in the middle.

    >>> jm.median_absolute_error([0, 0, 0, 0], [1, 2, 4, 100])
    3.0
    """

    def finish(reading: tuple[Array, Array]) -> Array | Noted:
        medians, weight = reading
        return over_outputs(medians, multioutput, weight)

    median = Read(Distribution(_absolute_alone), _median, bounded=True)
    return Plan(finish, median).on(Scale(0, quantile_share=0.5))


@_norm(OneOutput(), scale=EXTREME)
def max_error(y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]) -> Plan[Scalar]:
    """The greatest |y_true − y_pred| of a single output, among the rows of positive weight.

    >>> jm.max_error([3, 2, 7, 1], [9, 2, 7, 1])
    6.0
    """
    return Plan(lambda greatest: greatest[0], Maximum(absolute))


@error
def mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean of (log(1 + y_true) − log(1 + y_pred))². Every value must be above −1.

    >>> jm.mean_squared_log_error([3, 5, 2.5, 7], [2.5, 5, 4, 8])
    0.03973...
    """
    squares = Mean(_squared_log, long=True)
    return Plan(Bound(_mean_square, multioutput), squares, domain=log1p_domain, is_mean=True)


@error
def root_mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The root of each output's mean squared log error. Guessing low costs more than high.

    >>> [round(jm.root_mean_squared_log_error([1000], [guess]), 3) for guess in (600, 1400)]
    [0.51, 0.336]
    """
    return Plan(
        Bound(_root_mean_square, multioutput),
        Mean(_squared_log, long=True),
        domain=log1p_domain,
    ).on(ROOT)


@error
def mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean of |y_true − y_pred| / |y_true|, as a fraction.

    A truth of zero is divided by 2⁻⁵² instead, as in scikit-learn, and gives a huge result.

    >>> jm.mean_absolute_percentage_error([2, 10], [1, 10])
    0.25
    """
    return mean_of(_percentage, multioutput)


@error
def symmetric_mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean of 2 |y_true − y_pred| / (|y_true| + |y_pred|), from 0 to 2. Two zeros count 0.

    >>> jm.symmetric_mean_absolute_percentage_error([1, 0], [3, 0])
    0.5
    """
    return mean_of(_symmetric_percentage, multioutput)


@error
def weighted_mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """Σ |y_true − y_pred| / Σ |y_true|. It is NaN for an output whose truth is all zero.

    >>> jm.weighted_mean_absolute_percentage_error([2, 8], [1, 10])
    0.3
    """

    def finish(missed: Total, size: Total) -> Array | Noted:
        note = undefined_if(size.sum == 0, "y_true is all zero, so the percentage error is NaN.")
        errors = noted(ratio(missed.sum, size.sum), note, needs_finite(size.sum))
        return over_outputs(errors, multioutput, size.weight)

    return Plan(finish, Mean(absolute), size=Mean(_size_of_truth))


@error
def huber_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    delta: Positive = 1.0,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean of e² / 2 where the error e is within `delta`, and of δ (|e| − δ / 2) beyond.

    Args:
        delta: The size of error at which the loss turns from quadratic to linear.

    >>> jm.huber_loss([0, 0], [1, 3], delta=1.0)
    1.5
    """
    return mean_of(Bound(_huber, delta), multioutput)


@error
def log_cosh_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean of log cosh(y_true − y_pred): quadratic near zero, linear far out, and smooth.

    >>> jm.log_cosh_loss([0], [1000])
    999.3068...
    """
    return mean_of(Mean(_log_cosh, long=True), multioutput)
