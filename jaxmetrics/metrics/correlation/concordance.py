"""How many pairs of rows two orders agree on."""

from typing import Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, noted, undefined_if
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import Multioutput
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import CORRELATION, RANKED_RATE, Support
from jaxmetrics.inputs.kinds.survival import Survival
from jaxmetrics.inputs.kinds.values import RankedValues
from jaxmetrics.inputs.types import ArrayLike, Prediction, Scalar, Score
from jaxmetrics.metrics.correlation.coefficients import CONSTANT, both
from jaxmetrics.metrics.outputs import over_outputs
from jaxmetrics.metrics.scores.areas import Area, roc_area_support
from jaxmetrics.statistics.arithmetic import clamp, ratio, real, root
from jaxmetrics.statistics.concordant_pairs import count_pairs
from jaxmetrics.statistics.order import Ordered, Read, Sorted


def _tau(column: Sorted) -> tuple[Array, Array, Array]:
    pairs = count_pairs(column)
    agreement = pairs.comparable - pairs.tied - 2 * pairs.falling
    same = pairs.comparable == pairs.distinct
    scale = jnp.where(
        same, (pairs.comparable + pairs.distinct) / 2, root(pairs.comparable) * root(pairs.distinct)
    )
    return clamp(ratio(agreement, scale), -1, 1), scale, column.rows.mass()


@metric(RankedValues(), higher_is_better=True, smooth="order", scale=CORRELATION)
def kendall_tau(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: Multioutput = "uniform_average",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """Kendall's tau-b: concordant less discordant pairs, over the root of each side's untied pairs.

    It takes O(n log n). A weight counts as that many copies of its row. It is NaN if either
    argument is constant.

    >>> round(jm.kendall_tau([1, 2, 3], [1, 3, 2]), 4)
    0.3333
    """

    def finish(reading: tuple[Array, Array, Array]) -> Array | Noted:
        tau, scale, weight = reading
        return over_outputs(noted(tau, undefined_if(scale == 0, CONSTANT)), multioutput, weight)

    return Plan(finish, Read(Ordered(both, keys=2, prediction=1), _tau))


def _with_events(y_true: tuple[Array, Array], y_score: Array) -> tuple[Array, Array, Array]:
    time, event = y_true
    return time, y_score, event


def _harrell(column: Sorted) -> tuple[Array, Array]:
    """The index, and the weight of the events."""
    _, _, event = column.terms
    pairs = count_pairs(column, event)
    index = clamp(ratio(pairs.falling + pairs.tied / 2, pairs.comparable), 0, 1)
    return index, column.rows.total(event)


def _of_events(reading: tuple[Array, Array]) -> Support:
    """It is like an AUC of the events against as many other rows."""
    index, events = reading
    return roc_area_support(Area(index, events, events))._replace(total=real(events))


@metric(
    Survival(),
    higher_is_better=True,
    smooth="order",
    scale=RANKED_RATE.on(_of_events),
)
def concordance_index(
    y_true: Prediction, y_score: ArrayLike, **rows: Unpack[RowOptions]
) -> Plan[Scalar]:
    """Harrell's C: the share of comparable pairs in which the earlier event has the higher risk.

    A pair is comparable if one row has its event while the other is known to survive: until later,
    or until a censoring at the same time. Equal risks count half. It takes O(n log n), and is NaN
    if there is no such pair. For predicted times, pass their negatives.

    >>> jm.concordance_index(([1, 2, 3], [True, False, True]), [0.5, 0.9, 0.1])
    0.5
    """

    def finish(reading: tuple[Array, Array]) -> Noted:
        value, _ = reading
        return noted(
            value, undefined_if(jnp.isnan(value), "No pair is comparable, so the index is NaN.")
        )

    return Plan(finish, Read(Ordered(_with_events, keys=2, prediction=1), _harrell))
