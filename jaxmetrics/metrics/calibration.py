"""Whether events predicted with probability p happen that often."""

from typing import Annotated, Any, Literal, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.options import ArrayLike, Label, LabelList, RowOptions, Whole
from jaxmetrics.definition.plan import Padded, Plan
from jaxmetrics.definition.readers.scores import BINARY, MULTICLASS, Scores
from jaxmetrics.kernels.scan import compact
from jaxmetrics.kernels.softmax import argmax_rows
from jaxmetrics.statistics.arithmetic import magnitude, ratio, real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.order import Ordered, Read, Sorted
from jaxmetrics.statistics.sums import Histogram

NumBins = Annotated[int, Whole(1, 2**20)]


def _forecast(y_true: Array, y_proba: Array) -> tuple[Array, Array]:
    """The probability of an event and whether it happened: the positive class, or the likeliest."""
    p = real(y_proba)
    return (p, y_true) if p.ndim == 1 else (p.max(1), argmax_rows(p) == y_true)


def _uniform_bin(p: Array, n_bins: int) -> Array:
    """The bin (low, high] of each probability, with the edges that float64 would have."""
    exact = np.linspace(0, 1, n_bins + 1)
    nearest = exact.astype(p.dtype)
    edges = jnp.asarray(np.where(nearest > exact, np.nextafter(nearest, p.dtype.type(0)), nearest))
    edge = jnp.clip(jnp.round(lax.stop_gradient(p) * n_bins).astype(jnp.int32), 0, n_bins)
    return jnp.clip(edge - (p <= edges[edge]).astype(jnp.int32), 0, n_bins - 1)


def _binned(y_true: Array, y_proba: Array, n_bins: int) -> tuple[Array, tuple[Array, ...]]:
    p, happened = _forecast(y_true, y_proba)
    return _uniform_bin(p, n_bins), (happened, p)


def _binned_gap(y_true: Array, y_proba: Array, n_bins: int) -> tuple[Array, tuple[Array, ...]]:
    index, (happened, p) = _binned(y_true, y_proba, n_bins)
    return index, (real(happened) - p,)


def _by_quantile(column: Sorted, n_bins: int) -> tuple[Array, ...]:
    """A value lies above the q quantile of n values if more than q (n − 1) of them are smaller."""
    (order,), ((p, happened),) = column.orders, column.ordered
    rows = order.rows
    one_row: Any = 1
    if rows.weight is not None:
        one_row = jnp.minimum(-rows.weighty().max(-real(rows.weight)), 1)
    smaller, _ = order.ranks(jnp.ones(rows.size, bool))
    place = ratio(real(smaller) * n_bins, rows.spread(real(rows.mass()) - one_row), 0)
    index = jnp.clip(jnp.ceil(place).astype(jnp.int32) - 1, 0, n_bins - 1)
    return Histogram(_forecast, n_bins).summarise((index, (happened, p)), rows)


@metric(Scores("probability", (BINARY,)), higher_is_better=None)
def calibration_curve(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    pos_label: Label = None,
    n_bins: NumBins = 5,
    strategy: Literal["uniform", "quantile"] = "uniform",
    **rows: Unpack[RowOptions],
) -> Plan:
    """`(prob_true, prob_pred)`: each bin's share of positives and mean probability.

    Both arguments have shape (n,). Bins are of equal width, or with "quantile" of equal weight,
    which needs the order of the rows. Empty bins are left out. From JAX arrays the results have
    length `n_bins`.

    >>> jm.calibration_curve([0, 1, 1, 1], [0.25, 0.25, 0.5, 1.0], n_bins=4)
    (array([0.5, 1. , 1. ]), array([0.25, 0.5 , 1.  ]))
    """

    def finish(sums: tuple[Array, ...]) -> tuple[Padded, ...]:
        weight, *totals = sums
        index, count = compact(weight > 0)
        return tuple(Padded(ratio(x, weight, 0)[index], count) for x in totals)

    if strategy == "uniform":
        return Plan(finish, Histogram(Bound(_binned, n_bins), n_bins))
    return Plan(finish, Read(Ordered(_forecast), Bound(_by_quantile, n_bins)))


@metric(Scores("probability", (BINARY, MULTICLASS)), higher_is_better=False)
def expected_calibration_error(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    n_bins: NumBins = 15,
    pos_label: Label = None,
    labels: LabelList = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean of |frequency − mean probability| over bins of equal width, by their weight.

    For (n,) probabilities the event is the positive class. For (n, k) it is that the likeliest
    class is right, and `labels` names the columns. A bin holds its upper edge.

    >>> jm.expected_calibration_error([0, 1, 1, 1], [0.25, 0.25, 1.0, 1.0])
    0.125
    """
    return Plan(
        lambda sums: ratio(magnitude(sums[1]).sum(), sums[0].sum()),
        Histogram(Bound(_binned_gap, n_bins), n_bins),
    )
