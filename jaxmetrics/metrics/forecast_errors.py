"""Scores of forecasts: quantiles, ensembles, normal distributions, intervals and scaled errors."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.definition import Options
from jaxmetrics.core.diagnostics import Noted, fail_if, needs_squares, noted, undefined_if
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import Count, Multioutput, NumberOption, fraction
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import NON_NEGATIVE, RATE, ROOT
from jaxmetrics.core.series_option import ByGroup, SeriesOption, by_series
from jaxmetrics.inputs.kinds.forecast_parts import Bounds, Members, Normal, Quantiles
from jaxmetrics.inputs.panel import Panel
from jaxmetrics.inputs.types import ArrayLike, Number, Prediction, Score
from jaxmetrics.kernels.pairwise import finite_scores, soft_step
from jaxmetrics.kernels.row_ranks import sum_by_rank
from jaxmetrics.metrics.outputs import mean_of, over_outputs
from jaxmetrics.metrics.regression.errors import absolute, error, pinball, squared
from jaxmetrics.statistics.arithmetic import along_rows, difference, is_float, ratio, real, root
from jaxmetrics.statistics.base import Bound, Function, PyTree
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import ComparingMean, Mean, Total

Levels = Annotated[
    Number | ArrayLike, NumberOption("from 0 to 1, or a vector of such", fraction, ndims=(0, 1))
]
Miss = Annotated[Number, NumberOption("above 0 and below 1", lambda x: (x > 0) & (x < 1))]


class _Changes(SeriesOption):
    """Series of which only the differences count, so an offset is taken out before rounding."""

    def as_floats(self, array: PyTree) -> PyTree:
        if not array.ndim or not len(array):
            return super().as_floats(array)
        if isinstance(array, Array):
            return array if is_float(array) else difference(array, array[:1])
        if array.dtype.kind in "iu":
            return (array.astype(np.uint64) - array.min(0).astype(np.uint64)).astype(float)
        array = array.astype(float)
        return array - np.nan_to_num(np.fmin.reduce(array), posinf=0, neginf=0)


def _naive_error(
    term: Function, season: int, count: int | None, train: Array, series: Array | None = None
) -> Array:
    """The mean error of repeating the last season, in each column of each of `count` series."""
    is_observed = ~jnp.isnan(train)
    train = jnp.where(is_observed, train, 0)
    is_pair = is_observed[season:] & is_observed[:-season]
    if series is not None:
        is_pair &= along_rows(series[season:] == series[:-season], is_pair)
        series = series[season:]
    rows = Rows(len(is_pair), None, is_pair, series, count)
    return ratio(rows.total(term(train[season:], train[:-season])), rows.mass(), 0)


def _naive_errors(term: Function, panel: Panel, options: Options) -> np.ndarray:
    season = min(options["season"], max(int(panel.series.lengths.max()), 1))
    return by_series(panel, _naive_error, (term, season), least=season + 1)


def _past(term: Function) -> _Changes:
    allowed = "an array of numbers or NaN, or a dict with one for each group"
    summarise = partial(_naive_errors, term)
    return _Changes(allowed, lambda x: abs(x) != math.inf, range(1, 32), summarise=summarise)


Past = ArrayLike | Mapping[Any, ArrayLike]
Forecast = tuple[Array, Array]


def _pinball_by_level(y_true: Array, y_pred: Array, alpha: Levels) -> Array:
    levels = real(alpha)
    truth = y_true if y_true.ndim == y_pred.ndim else y_true[..., None]
    return pinball(truth, y_pred, levels.reshape((1,) * (y_pred.ndim - 1) + (-1,)))


@metric(Quantiles(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    alpha: Levels = 0.5,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The loss that the `alpha` quantile minimises.

    Each unit by which the prediction is too low costs α, and each unit too high 1 − α.

    Args:
        alpha: The quantile that is predicted, from 0 to 1. For a vector of them, `y_pred` has a
            further last axis with a prediction for each, which `multioutput` treats as outputs.

    >>> jm.mean_pinball_loss([4, 4], [2, 4], alpha=0.75)
    0.75
    >>> jm.mean_pinball_loss([4], [[2, 5]], alpha=[0.25, 0.75], multioutput="raw_values")
    array([0.5 , 0.25])
    """
    return mean_of(Bound(_pinball_by_level if np.ndim(alpha) else pinball, alpha), multioutput)


def _naive_error_of_all(
    y_train: ArrayLike, season: int, outputs: tuple[int, ...], term: Function
) -> Array:
    train = real(y_train).reshape(len(y_train), *(np.shape(y_train)[1:] or (1,)))  # type: ignore[arg-type]
    if train.shape[1:] != outputs or len(train) <= season:
        raise ValueError(
            f"y_train has shape {np.shape(y_train)}, but it needs more than season={season} steps "
            f"on axis 0, and then the shape of the outputs, {outputs}. For series in a long table, "
            "use grouped, with a dict from each series to its past."
        )
    return _naive_error(term, season, None, train)


def _scaled(term: Function, y_train: Past, season: int, multioutput: Multioutput) -> Plan[Score]:
    def of_all(total: Total) -> Array | Noted:
        return finish(total, _naive_error_of_all(y_train, season, total.sum.shape, term))  # type: ignore[arg-type]

    def of_group(total: Total, naive: Array) -> Noted:
        if naive.shape != total.sum.shape:
            raise ValueError(
                f"Each series in y_train has outputs of shape {naive.shape}, but y_true has "
                f"{total.sum.shape}."
            )
        is_missing = jnp.isnan(naive)
        note = fail_if(is_missing, "y_train has no series for a group that has rows.")
        return noted(finish(total, jnp.where(is_missing, 1, naive)), note)

    def finish(total: Total, naive: Array) -> Array | Noted:
        value = ratio(total.mean, naive)
        note = undefined_if(
            naive == 0,
            "A series of y_train never changes over a season, or has no two values a season apart, "
            "so its scaled error is NaN.",
        )
        if term is absolute:
            return over_outputs(noted(value, note), multioutput, total.weight)
        return noted(
            over_outputs(noted(root(value), note), multioutput, total.weight),
            needs_squares(total.sum, total.mean, "root"),
            needs_squares(naive, naive, "divisor"),
        )

    if isinstance(y_train, ByGroup):
        return Plan(of_group, Mean(term)).with_group_arrays(naive=y_train.values)
    return Plan(of_all, Mean(term), is_mean=term is absolute)


@error
def mean_absolute_scaled_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    y_train: Annotated[Past, _past(absolute)],
    season: Count = 1,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """MASE: each series' mean absolute error, over that of the seasonal naive forecast in training.

    Time is on axis 0, and each column is a series (Hyndman and Koehler, 2006).

    >>> jm.mean_absolute_scaled_error([7, 9], [8, 8], y_train=[1, 3, 5])
    0.5
    >>> by_series = jm.grouped(jm.mean_absolute_scaled_error)
    >>> by_series([7, 90], [8, 70], groups=["a", "b"], y_train={"a": [1, 3, 5], "b": [70, 80]})
    {'a': 0.5, 'b': 2.0}
    """
    return _scaled(absolute, y_train, season, multioutput)


@error
def root_mean_squared_scaled_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    y_train: Annotated[Past, _past(squared)],
    season: Count = 1,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """RMSSE: each series' root mean squared error, over that of the seasonal naive forecast.

    The naive forecast is scored in training. Time is on axis 0, and each column is a series.

    >>> jm.root_mean_squared_scaled_error([7, 9], [8, 8], y_train=[1, 3, 5])
    0.5
    """
    return _scaled(squared, y_train, season, multioutput).on(ROOT)


def _crps_of_members(y_true: Array, ensemble: tuple[Array, Array | None]) -> Array:
    """Twice the mean pinball loss of the sorted members at (i − ½) / m, so no terms cancel.

    A masked member is put at the truth, where it adds nothing and moves no other's factor.
    """
    members, present = ensemble
    size = members.shape[-1]
    errors = difference(members, y_true[..., None])
    count = size if present is None else real(present).sum(-1)
    errors = errors if present is None else jnp.where(present, errors, 0)

    def term(error: Array, place: Array) -> Array:
        return error * (real(error > 0) * size - (real(place) + 0.5))

    return ratio(2 * sum_by_rank(errors, term), real(count) ** 2, 0)


@metric(Members(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def crps_ensemble(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The continuous ranked probability score of an ensemble: the mean of E|X − y| − E|X − X′| / 2.

    X and X′ are drawn from the m members, with replacement. A row takes O(m log m).

    >>> jm.crps_ensemble([1], [[0, 2]])
    0.5
    """
    return mean_of(_crps_of_members, multioutput)


def _crps_of_normal(y_true: Array, forecast: Forecast) -> Array:
    mean, scale = forecast
    gap = difference(y_true, mean)
    scale = real(scale)
    z = gap / scale
    density = math.sqrt(2 / math.pi) * jnp.exp(-z * z / 2)
    return gap * lax.erf(z / math.sqrt(2)) + scale * (density - 1 / math.sqrt(math.pi))


@metric(Normal(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def crps_normal(
    y_true: ArrayLike,
    y_pred: Prediction,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean continuous ranked probability score of normal forecasts, in closed form.

    >>> round(jm.crps_normal([0.0], ([0.0], [1.0])), 4)
    0.2337
    """
    return mean_of(Mean(_crps_of_normal, long=True), multioutput)


def _normal_surprise(y_true: Array, forecast: Forecast) -> Array:
    mean, scale = forecast
    scale = real(scale)
    z = difference(y_true, mean) / scale
    return z**2 / 2 + jnp.log(scale) + math.log(2 * math.pi) / 2


@metric(Normal(), higher_is_better=False, smooth="already")
def gaussian_nll_loss(
    y_true: ArrayLike,
    y_pred: Prediction,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean negative log density of normal forecasts: (y − μ)² / 2σ² + log σ + log(2π) / 2.

    >>> round(jm.gaussian_nll_loss([0.0], ([0.0], [1.0])), 4)
    0.9189
    """
    return mean_of(_normal_surprise, multioutput)


def _room(y_true: Array, bounds: Forecast) -> tuple[Array, Array]:
    """How far the truth lies inside each end."""
    low, high = bounds
    return difference(y_true, low), difference(high, y_true)


def _covered(y_true: Array, bounds: Forecast, temperature: Array | None) -> Array:
    above, below = _room(y_true, bounds)
    if temperature is None:
        return (above >= 0) & (below >= 0)
    above_low = soft_step(-finite_scores(-above), temperature)
    below_high = soft_step(-finite_scores(-below), temperature)
    return above_low * below_high


@metric(Bounds(), higher_is_better=None, smooth="order", scale=RATE)
def interval_coverage(
    y_true: ArrayLike,
    y_pred: Prediction,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The share of true values that lie in their predicted interval, ends included.

    >>> jm.interval_coverage([1, 5], ([0, 0], [1, 4]))
    0.5
    """
    return mean_of(ComparingMean(_covered), multioutput)


def _winkler(y_true: Array, bounds: Forecast, alpha: Number) -> Array:
    outside = sum(jnp.maximum(-x, 0) for x in _room(y_true, bounds))
    low, high = bounds
    return difference(high, low) + 2 / alpha * outside


@metric(Bounds(), higher_is_better=False, smooth="already", scale=NON_NEGATIVE)
def interval_score(
    y_true: ArrayLike,
    y_pred: Prediction,
    *,
    alpha: Miss,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The mean of an interval's width, plus 2 / `alpha` times the distance by which it misses.

    Args:
        alpha: The share of values that the intervals are meant to miss, such as 0.1 for 90%.

    >>> jm.interval_score([5], ([0], [4]), alpha=0.5)
    8.0
    """
    return mean_of(Bound(_winkler, alpha), multioutput)
