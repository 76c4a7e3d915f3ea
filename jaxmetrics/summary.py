"""Metrics of one array, such as losses or gradient norms. A scalar is one row.

They stream, group and resample like any other metric.

Examples:
    >>> state = jm.stream({"mean": jm.summary.mean, "max": jm.summary.max})
    >>> state.update(1.0).update([2.0, 6.0]).compute(host=True)
    {'max': 6.0, 'mean': 3.0}
"""

from typing import Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import Decorator, metric
from jaxmetrics.core.diagnostics import Noted, needs_squares, noted
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import Fraction
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import ANY, EXTREME, ROOT, Scale
from jaxmetrics.inputs.faults import Check, exact_as_float
from jaxmetrics.inputs.kinds.values import Numbers
from jaxmetrics.inputs.types import ArrayLike, Scalar
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.arithmetic import is_wide, real, root
from jaxmetrics.statistics.moments import Centred, Moments
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.quantiles import Distribution
from jaxmetrics.statistics.sums import Maximum, Mean

__all__ = ["max", "mean", "min", "quantile", "std", "sum"]


def _summary(name: str, scale: Scale = ANY) -> Decorator:
    return metric(
        Numbers(), higher_is_better=None, smooth="already", scale=scale, name=f"summary.{name}"
    )


# A term takes a truth, as every metric's does. For these metrics it is None.


def _as_float(y_true: None, x: Array) -> Array:
    return real(x)


def _with_all_digits(y_true: None, x: Array) -> Pair | Array:
    """Values that one float would round are summed as pairs."""
    return Pair.of(x) if is_wide(x) else x


def _fits_a_float(y_true: None, x: Array) -> list[Check]:
    """A result that is one of the values must be that value."""
    return exact_as_float(x)


def _negated(y_true: None, x: Array) -> Array:
    return -real(x)


def _as_only_variable(y_true: None, x: Array) -> tuple[Array]:
    return (x,)


@_summary("mean", Scale(may_be_rate=True))
def mean(x: ArrayLike, **rows: Unpack[RowOptions]) -> Plan[Scalar]:
    """The weighted mean.

    >>> jm.summary.mean([1, 4], sample_weight=[2, 1])
    2.0
    """
    return Plan(lambda total: total.mean, Mean(_with_all_digits), is_mean=True)


@_summary("sum")
def sum(x: ArrayLike, **rows: Unpack[RowOptions]) -> Plan[Scalar]:
    """The weighted sum.

    >>> jm.summary.sum([1, 4])
    5.0
    """
    return Plan(lambda total: total.sum, Mean(_with_all_digits), is_mean=True)


@_summary("std", ROOT)
def std(x: ArrayLike, **rows: Unpack[RowOptions]) -> Plan[Scalar]:
    """The standard deviation, of the population, as NumPy's is.

    >>> jm.summary.std([1, 5])
    2.0
    """

    def finish(moments: Centred) -> Noted:
        deviation = root(jnp.maximum(moments.variances[0], 0))
        return noted(deviation, needs_squares(*moments.spreads, "root"))

    return Plan(finish, Moments(_as_only_variable))


@_summary("min", EXTREME)
def min(x: ArrayLike, **rows: Unpack[RowOptions]) -> Plan[Scalar]:
    """The least value among the rows of positive weight.

    >>> jm.summary.min([1, 4])
    1.0
    """
    return Plan(jnp.negative, Maximum(_negated), domain=_fits_a_float)


@_summary("max", EXTREME)
def max(x: ArrayLike, **rows: Unpack[RowOptions]) -> Plan[Scalar]:
    """The greatest value among the rows of positive weight.

    >>> jm.summary.max([1, 4])
    4.0
    """
    return Plan(lambda greatest: greatest, Maximum(_as_float), domain=_fits_a_float)


@_summary("quantile")
def quantile(x: ArrayLike, *, q: Fraction, **rows: Unpack[RowOptions]) -> Plan[Scalar]:
    """The value that the share `q` of the weight lies under; between two values, their midpoint.

    That is NumPy's method "averaged_inverted_cdf". A stream needs `capacity=` or `bins=`.

    Args:
        q: From 0 to 1.

    >>> jm.summary.quantile([1, 2, 3, 10], q=0.5)
    2.5
    """
    return Plan(
        lambda value: value,
        Read(Distribution(_as_only_variable), lambda sample: sample.quantile(q), bounded=True),
        domain=_fits_a_float,
    ).on(Scale(quantile_share=jnp.maximum(q, 1 - q)))
