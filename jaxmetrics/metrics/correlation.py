"""Correlations between the truth and the prediction."""

from typing import Any, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.notes import warn_if
from jaxmetrics.definition.options import ArrayLike, Multioutput, RowOptions
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.values import Values
from jaxmetrics.metrics.outputs import over_outputs
from jaxmetrics.statistics.arithmetic import clamp, ratio, real, root
from jaxmetrics.statistics.moments import Centred, Moments, centred
from jaxmetrics.statistics.order import Ordered, Read, Sorted

correlation = metric(Values(), higher_is_better=True)


def _both(y_true: Array, y_pred: Array) -> tuple[Array, Array]:
    return y_true, y_pred


def _moments_of_ranks(column: Sorted) -> Centred:
    """Tied rows share the middle of their ranks, and a row takes as many ranks as it weighs."""
    ranks = []
    for order in column.orders:
        before, through = order.ranks(jnp.ones(order.rows.size, bool))
        ranks.append(
            order.unsort(
                ratio(real(before) + real(through), order.rows.spread(order.rows.mass()), 0)
            )
        )
    return centred(tuple(ranks), column.rows)


def _pearson(moments: Centred, multioutput: Any) -> Array:
    xx, xy, yy = moments.variances
    warn_if((xx == 0) | (yy == 0), "y_true or y_pred is constant, so the correlation is NaN.")
    return over_outputs(clamp(ratio(xy, root(xx) * root(yy)), -1, 1), multioutput)


@correlation
def pearson_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """Cov(y_true, y_pred) / (σ_true σ_pred) of each output. It is NaN if either is constant.

    >>> round(jm.pearson_corrcoef([1, 2, 3], [1, 3, 2]), 6)
    0.5
    """
    return Plan(lambda moments: _pearson(moments, multioutput), Moments(_both))


@correlation
def spearman_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """The Pearson correlation of the ranks, with ties averaged. It is NaN if either is constant.

    A weight counts as that many copies of its row. Ranks move in steps, so the gradient is zero.

    >>> round(jm.spearman_corrcoef([1, 2, 3], [1, 10, 1000]), 6)
    1.0
    """
    ranks = Read(Ordered(_both, keys=2), _moments_of_ranks)
    return Plan(lambda moments: _pearson(moments, multioutput), ranks)


@correlation
def concordance_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan:
    """Lin's agreement with the diagonal: 2 Cov / (σ²_true + σ²_pred + (μ_true − μ_pred)²).

    The moments are those of the population. It is NaN if both are the same constant.

    >>> round(jm.concordance_corrcoef([1, 3], [2, 4]), 4)
    0.6667
    """

    def finish(moments: Centred) -> Array:
        xx, xy, yy = moments.variances
        spread = xx + yy + moments.means[0].gap_to(moments.means[1]) ** 2
        warn_if(spread == 0, "y_true and y_pred are one constant, so the concordance is NaN.")
        return over_outputs(clamp(ratio(2 * xy, spread), -1, 1), multioutput)

    return Plan(finish, Moments(_both))
