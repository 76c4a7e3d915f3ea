"""Correlations between the truth and the prediction."""

from typing import Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, needs_squares, noted, undefined_if
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import Multioutput
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import CORRELATION
from jaxmetrics.inputs.kinds.values import RankedValues, Values
from jaxmetrics.inputs.types import ArrayLike, Score
from jaxmetrics.metrics.outputs import over_outputs
from jaxmetrics.statistics.arithmetic import clamp, ratio, real, root
from jaxmetrics.statistics.moments import Centred, Moments, centred
from jaxmetrics.statistics.order import Ordered, Read, Sorted

correlation = metric(Values(), higher_is_better=True, smooth="already", scale=CORRELATION)
CONSTANT = "y_true or y_pred is constant, so the correlation is NaN."


def both(y_true: Array, y_pred: Array) -> tuple[Array, Array]:
    return y_true, y_pred


def _moments_of_ranks(column: Sorted) -> Centred:
    """Tied rows share the middle of their ranks, and a row takes as many ranks as it weighs."""
    ranks = []
    for order in column.orders:
        before, through = order.ranks(jnp.ones(order.rows.size, bool))
        scaled_rank = ratio(real(before) + real(through), order.rows.spread(order.rows.mass()), 0)
        ranks.append(order.unsort(scaled_rank))
    return centred(tuple(ranks), column.rows)


def _over_outputs(value: Noted, moments: Centred, multioutput: Multioutput) -> Noted:
    mean = over_outputs(value, multioutput, moments.weight.value)
    return noted(mean, needs_squares(*moments.spreads, "divisor"))


def _pearson(moments: Centred, multioutput: Multioutput) -> Array | Noted:
    xx, xy, yy = moments.variances
    value = clamp(ratio(xy, jnp.where(xx == yy, (xx + yy) / 2, root(xx) * root(yy))), -1, 1)
    note = undefined_if((xx == 0) | (yy == 0), CONSTANT)
    return _over_outputs(noted(value, note), moments, multioutput)


@correlation
def pearson_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """Cov(y_true, y_pred) / (σ_true σ_pred) of each output. It is NaN if either is constant.

    >>> round(jm.pearson_corrcoef([1, 2, 3], [1, 3, 2]), 6)
    0.5
    """
    return Plan(lambda moments: _pearson(moments, multioutput), Moments(both))


@metric(RankedValues(), higher_is_better=True, smooth="order", scale=CORRELATION)
def spearman_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The Pearson correlation of the ranks, with ties averaged. It is NaN if either is constant.

    A weight counts as that many copies of its row.

    >>> round(jm.spearman_corrcoef([1, 2, 3], [1, 10, 1000]), 6)
    1.0
    """
    ranks = Read(Ordered(both, keys=2, prediction=1), _moments_of_ranks)
    return Plan(lambda moments: _pearson(moments, multioutput), ranks)


@correlation
def concordance_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """Lin's agreement with the diagonal: 2 Cov / (σ²_true + σ²_pred + (μ_true − μ_pred)²).

    The moments are those of the population. It is NaN if both are the same constant.

    >>> round(jm.concordance_corrcoef([1, 3], [2, 4]), 4)
    0.6667
    """

    def finish(moments: Centred) -> Array | Noted:
        xx, xy, yy = moments.variances
        spread = xx + yy + moments.means[0].gap_to(moments.means[1]) ** 2
        note = undefined_if(spread == 0, "y_true and y_pred are one constant, so this is NaN.")
        value = noted(clamp(ratio(2 * xy, spread), -1, 1), note)
        return _over_outputs(value, moments, multioutput)

    return Plan(finish, Moments(both))
