"""Whether events predicted with probability p happen that often."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.keywords import LogitOptions, ScoreOptions
from jaxmetrics.core.options import IntegerOption, LabelList, PosLabel
from jaxmetrics.core.plan import Padded, Plan, exportable
from jaxmetrics.core.scale import EXTREME
from jaxmetrics.inputs.kinds.class_scores import BinaryForecasts, Forecasts
from jaxmetrics.inputs.types import ArrayLike, Scalar, Vector
from jaxmetrics.kernels.scan import compact, fill_back
from jaxmetrics.kernels.softmax import argmax_rows
from jaxmetrics.statistics.arithmetic import is_float, magnitude, ratio, real, unit_scale
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.order import Ordered, Read, Sorted, previous
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import Histogram

NumBins = Annotated[int, IntegerOption(1, 2**20)]
Strategy = Literal["uniform", "quantile"]
BIASED = EXTREME._replace(
    refusal="Noise makes the calibration error too large, and that of a resample larger still, so "
    "it has no interval. The Brier score has one."
)


@exportable
class CalibrationCurve(NamedTuple):
    prob_true: Vector
    prob_pred: Vector


def _forecast(y_true: Array, y_proba: Array) -> tuple[Array, Array]:
    """The probability of an event and whether it happened: the positive class, or the likeliest."""
    p = real(y_proba)
    return (p, y_true) if p.ndim == 1 else (p.max(1), argmax_rows(p) == y_true)


def _uniform_bin(p: Array, precision: np.dtype, n_bins: int) -> Array:
    """The bin (low, high] of each probability. An edge is rounded as the probabilities were."""
    exact = np.maximum(np.linspace(0, 1, n_bins + 1), np.arange(n_bins + 1) / n_bins)
    edges = jnp.asarray(exact.astype(precision).astype(p.dtype))
    edge = jnp.clip(jnp.round(lax.stop_gradient(p) * n_bins).astype(jnp.int32), 0, n_bins)
    return jnp.clip(edge - (p <= edges[edge]).astype(jnp.int32), 0, n_bins - 1)


def _binned(y_true: Array, y_proba: Array, n_bins: int) -> tuple[Array, tuple[Array, ...]]:
    p, happened = _forecast(y_true, y_proba)
    return _uniform_bin(p, y_proba.dtype if is_float(y_proba) else p.dtype, n_bins), (happened, p)


def _binned_gap(y_true: Array, y_proba: Array, n_bins: int) -> tuple[Array, tuple[Array, ...]]:
    index, (happened, p) = _binned(y_true, y_proba, n_bins)
    return index, (real(happened) - p,)


def _by_quantile(
    column: Sorted, n_bins: int, kind: type[Histogram] = Histogram
) -> tuple[Array, ...]:
    """A value lies above the q quantile of n values if more than q (n − 1) of them are smaller."""
    (order,) = column.orders
    ((p, happened),) = column.ordered
    rows = order.rows
    one_row = 1 if rows.weight is None else jnp.minimum(-rows.weighty().max(-real(rows.weight)), 1)
    smaller = real(order.ranks(jnp.ones(rows.size, bool))[0])
    place = lax.stop_gradient(ratio(smaller * n_bins, rows.spread(real(rows.mass()) - one_row), 0))
    edge = jnp.clip(jnp.ceil(place).astype(jnp.int32), 0, n_bins)
    lighter = rows.weighty().hide(jnp.ones(rows.size, bool), False)
    below = order.at_first(previous(fill_back(p[::-1], lighter[::-1])[::-1]))
    moves_up = (place == real(edge)) & _edge_falls_short(
        *lax.stop_gradient((below, p, smaller)), edge, n_bins
    )
    index = jnp.clip(edge - 1 + moves_up.astype(jnp.int32), 0, n_bins - 1)
    return kind(_forecast, n_bins).summarise((index, (happened, p)), rows)


def _edge_falls_short(below: Array, value: Array, rank: Array, edge: Array, n_bins: int) -> Array:
    """Whether NumPy, and so scikit-learn, puts an edge just under the value that it should equal.

    In float64 the rank 0.7 × 90 is 62.99999999999999, and the edge is interpolated towards the
    value `below`. This repeats those roundings in units of the last place, so float32 can do it.
    """
    levels = np.linspace(0, 1, n_bins + 1) * 100 / 100
    errors = [1 - Fraction(x) * n_bins / max(i, 1) for i, x in enumerate(levels.tolist())]
    shortfall = jnp.asarray(np.array(errors, float) * 2.0**53, value.dtype)[edge]

    def power_above(x: Array) -> Array:
        power = 1 / unit_scale(x)
        return jnp.where(power == 2 * x, x, power)

    units = jnp.round(shortfall * rank / power_above(rank))
    return (edge > 0) & ((value - below) * units * power_above(rank) > power_above(value) / 2)


@dataclass(frozen=True)
class _WithSizes(Histogram):
    """Also each bin's number of rows, and the sum of their squared weights."""

    def summarise(self, terms: tuple[Array, tuple[Array, ...]], rows: Rows) -> tuple[Array, ...]:
        bin_of_row, _ = terms
        count = rows.weighty().unweighted().histogram(bin_of_row, self.size)
        squares = rows.histogram(bin_of_row, self.size, rows.weight)
        return *super().summarise(terms, rows), count, squares


def _by_bin(n_bins: int, strategy: Strategy, kind: type[Histogram] = Histogram) -> Plan:
    """The share of positives, the mean probability and the weight of each bin that is not empty."""

    def finish(sums: tuple[Array, ...]) -> tuple[Padded, ...]:
        weight, *totals = sums
        index, count = compact(weight > 0)
        means = [ratio(total, weight, 0) for total in totals]
        return tuple(Padded(by_bin[index], count) for by_bin in (*means, weight))

    if strategy == "uniform":
        return Plan(finish, kind(Bound(_binned, n_bins), n_bins))
    return Plan(finish, Read(Ordered(_forecast), Bound(_by_quantile, n_bins, kind)))


@metric(BinaryForecasts(), higher_is_better=None, smooth=None)
def calibration_curve(
    y_true: ArrayLike,
    y_prob: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    n_bins: NumBins = 5,
    strategy: Strategy = "uniform",
    **rows: Unpack[ScoreOptions],
) -> Plan[CalibrationCurve]:
    """Each bin's share of positives, against its mean probability.

    A bin holds its upper edge. Empty bins are left out.

    Returns:
        The named tuple `(prob_true, prob_pred)`. From JAX arrays each is padded to length `n_bins`
        by repeating its last entry.

    >>> jm.calibration_curve([0, 1, 1, 1], [0.25, 0.25, 0.5, 1.0], n_bins=4)[:]
    (array([0.5, 1. , 1. ]), array([0.25, 0.5 , 1.  ]))
    """

    return _by_bin(n_bins, strategy).then(lambda x: CalibrationCurve(*x[:2]))


@metric(BinaryForecasts(), higher_is_better=None, smooth=None, name="calibration_curve")
def calibration_bins(
    y_true: ArrayLike,
    y_prob: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    n_bins: NumBins = 5,
    strategy: Strategy = "uniform",
    **rows: Unpack[ScoreOptions],
) -> Plan[tuple[Vector, ...]]:
    """The curve, then for each bin rows / weight, Σ weight² / weight, and the weight."""
    return _by_bin(n_bins, strategy, _WithSizes)


@metric(Forecasts(), higher_is_better=False, smooth="already", scale=BIASED)
def expected_calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    n_bins: NumBins = 15,
    strategy: Strategy = "uniform",
    pos_label: PosLabel = None,
    labels: LabelList = None,
    **rows: Unpack[LogitOptions],
) -> Plan[Scalar]:
    """The mean of |frequency − mean probability| over the bins, by their weight.

    For (n,) probabilities the event is the positive class. For (n, k) it is that the likeliest
    class is right. A bin holds its upper edge.

    >>> jm.expected_calibration_error([0, 1, 1, 1], [0.25, 0.25, 1.0, 1.0])
    0.125
    """

    def finish(sums: tuple[Array, ...]) -> Array:
        if strategy == "uniform":
            weight, gaps = sums
        else:
            weight, happened, predicted = sums
            gaps = real(happened) - predicted
        return ratio(magnitude(gaps).sum(), weight.sum())

    if strategy == "uniform":
        return Plan(finish, Histogram(Bound(_binned_gap, n_bins), n_bins))
    return Plan(finish, Read(Ordered(_forecast), Bound(_by_quantile, n_bins)))
