"""The deviances of the Tweedie family: normal, Poisson, gamma and those between."""

import math
from typing import Annotated, Unpack

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, needs_squares, noted, undefined_if
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import NumberOption, is_finite
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import AT_MOST_ONE, NON_NEGATIVE
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.kinds.values import OneOutput
from jaxmetrics.inputs.types import ArrayLike, Number, Scalar
from jaxmetrics.kernels.logarithm import log_in_parts, polynomial
from jaxmetrics.kernels.reductions import recomputed
from jaxmetrics.metrics.outputs import mean_of, needs_two_rows
from jaxmetrics.metrics.regression.explained import truth_alone
from jaxmetrics.statistics.arithmetic import difference, ratio, real, square
from jaxmetrics.statistics.base import Bound, Function
from jaxmetrics.statistics.moments import Centred, Dispersion
from jaxmetrics.statistics.sums import Mean, RowCount, Total

deviance = metric(
    OneOutput(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE, reads_once=True
)
Power = Annotated[
    Number,
    NumberOption(
        "0 or less, or 1 or more",
        lambda p: ((p <= 0) | (p >= 1)) & is_finite(p),
        special=(0.0, 1.0, 2.0),
    ),
]
SERIES_RADIUS = 0.25


def _pick(condition: bool | Array, if_true: Function, if_false: Function) -> Array:
    """`where` for two thunks, which traces only one if the condition is a Python bool."""
    if isinstance(condition, bool):
        return if_true() if condition else if_false()
    return jnp.where(condition, if_true(), if_false())


# JAX takes the slope as expm1(x) + 1, which has no digits left where x is far below 0.
_expm1 = jax.custom_jvp(jnp.expm1)
_expm1.defjvps(lambda tangent, _, x: tangent * jnp.exp(x))


def _box_cox(log: Array, exponent: Number) -> Array:
    """(exp(exponent · log) − 1) / exponent, with its limit at exponent 0."""
    return _pick(
        exponent == 0,
        lambda: log + exponent * log**2 / 2,
        lambda: _expm1(exponent * log) / _or_one(exponent),
    )


def _or_one(x: Number) -> Array:
    return _pick(x == 0, lambda: 1.0, lambda: x)


def _power_times(base: Array, exponent: Number, factor: Array) -> Array:
    """base^exponent · factor, where the power alone might leave the range of floats."""
    if isinstance(exponent, float) and exponent in (-1, 0, 1):
        if exponent == -1:
            return recomputed(factor / base)
        return factor * base if exponent == 1 else factor
    half = base ** (exponent / 2)
    return half * factor * half


def _power_gap(y: Array, mu: Array, log: Array, exponent: Number, factor: Array) -> Array:
    """factor · (y^exponent − μ^exponent) / exponent, taken about the greater of the two powers."""
    if isinstance(exponent, float) and exponent == 0:
        return factor * log
    rises = exponent * log > 0
    share = jnp.where(rises, -1, 1) * _box_cox(jnp.where(rises, -log, log), exponent)
    return _power_times(jnp.where(rises, y, mu), exponent, factor * share)


def _series(log: Array, q: Number) -> Array:
    """Σ Lᵏ (1 + q + … + qᵏ⁻²) / k! over k ≥ 2, for a small L."""
    coefficients: list[Number] = []
    geometric: Number = 1.0
    for k in range(2, 9 if log.dtype == jnp.float32 else 15):
        coefficients.append(geometric / float(math.factorial(k)))
        geometric = 1 + q * geometric
    return polynomial(coefficients, log) * log**2


def _half_deviance(y: Array, mu: Array, gap: Array, q: Number) -> Array:
    """(y^q − μ^q − q μ^(q − 1) (y − μ)) / (q (q − 1)) for positive y and μ, without cancellation.

    Near y = μ the closed form loses every digit. There it is μ^q times a series in log(y/μ). The
    ratio y/μ is never formed, as it may overflow.
    """
    y, mu, gap = jnp.broadcast_arrays(y, mu, gap)
    log, s, log_tail = log_in_parts(y, mu, gap)
    near = jnp.abs(log) * jnp.maximum(1, jnp.maximum(q, -q)) < SERIES_RADIUS
    if isinstance(q, float) and q in (0, 1):
        # Only the first term of the logarithm's own series cancels, so the rest of that serves.
        tangent = _power_times(mu, q - 1, gap)
        close = s * tangent + (y * log_tail if q == 1 else -log_tail)
    else:
        series = _series(jnp.where(near, log, 0), q)
        close = tangent = _power_times(mu, q - 1, jnp.where(near, mu * series, gap))
    closed = _pick(
        q < 0.5,
        lambda: (_power_gap(y, mu, log, q, jnp.ones_like(y)) - tangent) / _or_one(q - 1),
        lambda: (_power_gap(y, mu, log, q - 1, y) - tangent) / _or_one(q),
    )
    return jnp.where(near, close, closed)


def unit_deviance(y: Array, mu: Array, gap: Array, power: Number, checked: bool = False) -> Array:
    """The deviance of `y` from `mu`, given `gap = y - mu` as well.

    It goes on to μ ≤ 0 as the Bregman divergence that it is, since a batch may have such a mean.
    If the arguments are `checked` against the power's domain, the cases outside it are not traced.
    """

    def general() -> Array:
        q = 2 - power
        has_mu = True if checked else mu > 0
        inside = True if checked and power >= 2 else (y > 0) & has_mu
        base = _pick(has_mu, lambda: mu, lambda: 1.0)
        safe_y = _pick(inside, lambda: y, lambda: base)
        usual = _half_deviance(safe_y, base, _pick(inside, lambda: gap, lambda: 0.0), q)

        def no_y() -> Array:
            below = _pick(power < 0, lambda: y / _or_one(q - 1), lambda: 0.0)
            return _power_times(base, q - 1, jnp.where(inside, 0, base / _or_one(q) - below))

        value = _pick(inside, lambda: usual, no_y)
        no_mu = _pick(
            power < 0,
            lambda: jnp.where(y > 0, jnp.where(y > 0, y, 1) ** q, 0) / _or_one(q * (q - 1)),
            lambda: 0.0,
        )
        return 2 * _pick(has_mu, lambda: value, lambda: no_mu)

    return _pick(power == 0, lambda: square(gap), general)


def _deviance(y_true: Array, y_pred: Array, power: Number) -> Array:
    y = real(y_true)
    mu = real(y_pred)
    gap = difference(y_true, y_pred)
    return unit_deviance(y, mu, gap, power, checked=isinstance(power, float))


def tweedie_domain(y_true: Array, y_pred: Array, power: float | Array) -> list[Check]:
    """The support of the Tweedie distribution, which shrinks as the power grows."""
    limits = (
        (power != 0, Fault.PRED_NOT_POSITIVE, y_pred <= 0),
        (power >= 1, Fault.TRUE_NEGATIVE, y_true < 0),
        (power >= 2, Fault.TRUE_NOT_POSITIVE, y_true <= 0),
    )
    return [Check(fault, bad & applies) for applies, fault, bad in limits if applies is not False]


def _model_deviance(power: Number) -> Mean:
    return Mean(Bound(_deviance, power), long=not (isinstance(power, float) and power == 0))


def _mean_deviance(power: Number) -> Plan[Scalar]:
    return mean_of(_model_deviance(power), domain=Bound(tweedie_domain, power))


@metric(
    OneOutput(),
    higher_is_better=False,
    smooth="already",
    scale=NON_NEGATIVE,
    reads_once=True,
    is_norm=lambda options: options["power"] == 0,
)
def mean_tweedie_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, *, power: Power = 0.0, **rows: Unpack[RowOptions]
) -> Plan[Scalar]:
    """The mean deviance of a single output whose variance grows as its mean to the `power`.

    With y the truth, μ the prediction and p the power, a row's deviance is
    2 (max(y, 0)^(2−p) / ((1−p)(2−p)) − y μ^(1−p) / (1−p) + μ^(2−p) / (2−p)), or its limit.
    Power 0 is the squared error. Any other needs μ > 0; from 1 on y ≥ 0, and from 2 on y > 0.

    Args:
        power: The Tweedie power: 0 for normal, 1 for Poisson and 2 for gamma. It is 0 or less, or 1
            or more.

    >>> [round(jm.mean_tweedie_deviance([y], [1.5 * y], power=2), 4) for y in (1, 100)]
    [0.1443, 0.1443]
    """
    return _mean_deviance(power)


@deviance
def mean_poisson_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]
) -> Plan[Scalar]:
    """The mean of 2 (y log(y / μ) − y + μ), for a truth y ≥ 0 and a prediction μ > 0.

    >>> jm.mean_poisson_deviance([0, 2], [1.5, 2])
    1.5
    """
    return _mean_deviance(1.0)


@deviance
def mean_gamma_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]
) -> Plan[Scalar]:
    """The mean of 2 (log(μ / y) + y / μ − 1), for a positive truth y and prediction μ.

    >>> jm.mean_gamma_deviance([2], [3])
    0.1442...
    """
    return _mean_deviance(2.0)


@metric(OneOutput(), higher_is_better=True, smooth="already", scale=AT_MOST_ONE)
def d2_tweedie_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, power: Power = 0.0, **rows: Unpack[RowOptions]
) -> Plan[Scalar]:
    """1 − the Tweedie deviance over that of always predicting the truth's mean.

    It is NaN for a single row, a constant truth, or a mean that the power does not allow.

    Args:
        power: The Tweedie power: 0 for normal, 1 for Poisson and 2 for gamma. It is 0 or less, or 1
            or more.

    >>> jm.d2_tweedie_score([0, 1, 2, 3], [0.5, 1, 2, 2.5])
    0.9
    """

    def finish(model: Total, truth: Centred, count: Array) -> Noted:
        baseline = jnp.where((power != 0) & (truth.means[0].value <= 0), 0, truth.scatters[0].value)
        note = undefined_if(
            baseline == 0, "y_true is constant or has no usable mean, so D² is NaN."
        )
        in_range = needs_squares(baseline, ratio(baseline, truth.weight.value), "divisor")
        return needs_two_rows(noted(1 - ratio(model.sum, baseline)[0], note, in_range), count, "D²")

    return Plan(
        finish,
        _model_deviance(power),
        truth=Dispersion(truth_alone, Bound(unit_deviance, power)),
        count=RowCount(),
        domain=Bound(tweedie_domain, power),
    )
