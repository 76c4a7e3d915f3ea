"""Regression errors: the size of `y_true - y_pred`, averaged in various ways."""

import math
from typing import Any, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.faults import log1p_domain
from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.notes import warn_if
from jaxmetrics.definition.options import ArrayLike, Fraction, Multioutput, Positive, RowOptions
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.values import Values
from jaxmetrics.metrics.outputs import mean_of, over_outputs
from jaxmetrics.statistics.arithmetic import magnitude, ratio, root
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.quantiles import Distribution, Sample
from jaxmetrics.statistics.sums import LongMean, Maximum, Mean, Total

error = metric(Values(), higher_is_better=False)
EPSILON = 2.0**-52  # The least divisor in a percentage error, as scikit-learn defines it.


def squared(y_true: Array, y_pred: Array) -> Array:
    return (y_true - y_pred) ** 2


def absolute(y_true: Array, y_pred: Array) -> Array:
    return magnitude(y_true - y_pred)


def pinball(y_true: Array, y_pred: Array, alpha: Any) -> Array:
    return absolute(y_true, y_pred) * jnp.where(y_true >= y_pred, alpha, 1 - alpha)


def _squared_log(y_true: Array, y_pred: Array) -> Array:
    # The logarithm of the ratio, as the difference of two logarithms cancels for close values.
    lesser = jnp.where(y_true < y_pred, y_true, y_pred)
    return (
        jnp.log1p(jnp.where(y_true < y_pred, y_pred - y_true, y_true - y_pred) / (1 + lesser)) ** 2
    )


def _percentage(y_true: Array, y_pred: Array) -> Array:
    return absolute(y_true, y_pred) / jnp.where(jnp.abs(y_true) > EPSILON, jnp.abs(y_true), EPSILON)


def _symmetric_percentage(y_true: Array, y_pred: Array) -> Array:
    return 2 * ratio(absolute(y_true, y_pred), magnitude(y_true) + magnitude(y_pred), 0)


def _size_of_truth(y_true: Array, y_pred: Array) -> Array:
    return magnitude(y_true)


def _huber(y_true: Array, y_pred: Array, delta: Any) -> Array:
    gap = y_true - y_pred
    return jnp.where(jnp.abs(gap) <= delta, gap * gap / 2, delta * (jnp.abs(gap) - delta / 2))


def _log_cosh(y_true: Array, y_pred: Array) -> Array:
    # One form keeps its digits near zero, and the other cannot overflow.
    gap = y_true - y_pred
    near, size = jnp.abs(gap) < 1, jnp.abs(gap)
    grown = jnp.expm1(jnp.where(near, gap, 0))
    small = jnp.log1p(grown**2 / (2 * (1 + grown)))
    return jnp.where(near, small, size + jnp.log1p(jnp.exp(-2 * size)) - math.log(2))


def _absolute_alone(y_true: Array, y_pred: Array) -> tuple[Array]:
    return (absolute(y_true, y_pred),)


def _median(sample: Sample) -> Array:
    return sample.quantile(0.5)


@error
def mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean of (y_true − y_pred)².

    Like every regression metric it takes two arrays of shape (n,) or (n, *outputs).
    `multioutput` is "uniform_average", "raw_values" for one result an output, or their weights.

    >>> jm.mean_squared_error([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    0.375
    """
    return mean_of(squared, multioutput)


@error
def sum_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """The sum of (y_true − y_pred)² over the rows. Outputs are combined as `multioutput` says.

    >>> jm.sum_squared_error([3, -0.5, 2, 7], [2.5, 0, 2, 8])
    1.5
    """
    return Plan(lambda total: over_outputs(total.sum, multioutput), Mean(squared), is_mean=True)


@error
def root_mean_squared_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """The square root of each output's mean squared error. At zero error its gradient is zero.

    >>> jm.root_mean_squared_error([0, 0], [1, 7])
    5.0
    """
    return Plan(lambda total: over_outputs(root(total.mean), multioutput), Mean(squared))


@error
def mean_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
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
) -> Plan:
    """The median of |y_true − y_pred|. Where the weight splits evenly, it is a midpoint.

    The gradient goes to the one or two rows in the middle.

    >>> jm.median_absolute_error([0, 0, 0, 0], [1, 2, 4, 100])
    3.0
    """
    median = Read(Distribution(_absolute_alone), _median, bounded=True)
    return Plan(lambda medians: over_outputs(medians, multioutput), median)


@metric(Values(single_output=True), higher_is_better=False)
def max_error(y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]) -> Plan:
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
) -> Plan:
    """The mean of (log(1 + y_true) − log(1 + y_pred))². Every value must be above −1.

    >>> jm.mean_squared_log_error([3, 5, 2.5, 7], [2.5, 5, 4, 8])
    0.03973...
    """
    return mean_of(_squared_log, multioutput, domain=log1p_domain)


@error
def root_mean_squared_log_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """The square root of each output's `mean_squared_log_error`. Guessing low costs more than high.

    >>> [round(jm.root_mean_squared_log_error([1000], [guess]), 3) for guess in (600, 1400)]
    [0.51, 0.336]
    """
    return Plan(
        lambda total: over_outputs(root(total.mean), multioutput),
        Mean(_squared_log),
        domain=log1p_domain,
    )


@error
def mean_absolute_percentage_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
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
) -> Plan:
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
) -> Plan:
    """Σ |y_true − y_pred| / Σ |y_true|. It is NaN for an output whose truth is all zero.

    >>> jm.weighted_mean_absolute_percentage_error([2, 8], [1, 10])
    0.3
    """

    def finish(missed: Total, size: Total) -> Array:
        warn_if(size.sum == 0, "y_true is all zero, so the percentage error is NaN.")
        return over_outputs(ratio(missed.sum, size.sum), multioutput)

    return Plan(finish, Mean(absolute), Mean(_size_of_truth))


@error
def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    alpha: Fraction = 0.5,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """The loss that the `alpha` quantile minimises: α a unit too low, and 1 − α a unit too high.

    >>> jm.mean_pinball_loss([4, 4], [2, 4], alpha=0.75)
    0.75
    """
    return mean_of(Bound(pinball, alpha), multioutput)


@error
def huber_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    delta: Positive = 1.0,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean of e² / 2 where the error e is within `delta`, and of δ (|e| − δ / 2) beyond.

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
) -> Plan:
    """The mean of log cosh(y_true − y_pred): quadratic near zero, linear far out, and smooth.

    >>> jm.log_cosh_loss([0], [1000])
    999.3068...
    """
    return mean_of(_log_cosh, multioutput, LongMean)
