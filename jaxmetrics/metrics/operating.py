"""Where to operate a binary score: cost curves, the best threshold and the break-even point."""

from typing import Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.notes import fail_if, warn_if
from jaxmetrics.definition.options import ArrayLike, CostMatrix, Label, RowOptions
from jaxmetrics.definition.plan import Padded, Plan
from jaxmetrics.definition.readers.costs import matrix_size
from jaxmetrics.definition.readers.scores import BINARY, Scores
from jaxmetrics.kernels.scan import compact
from jaxmetrics.metrics.curves import from_origin, scored, whole_curve
from jaxmetrics.metrics.trapezoid import trapezoids
from jaxmetrics.statistics.arithmetic import exactly_real, ratio, real
from jaxmetrics.statistics.hull import upper_hull
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.ranking import Curve, Ranking, Step, Sweep

ONE_SCORE = Scores("rank", (BINARY,), against_rest=True)


def _envelope(curve: Curve) -> tuple[Array, Array, Array]:
    """Each edge of the ROC hull is a vertex of the envelope: where its two ends cost the same."""
    one_class = (curve.positives == 0) | (curve.negatives == 0)
    warn_if(one_class, "y_true holds one class only, so the cost curve is NaN.")
    curve = curve.rescaled()
    _, tps, fps = from_origin([curve.score, *curve.only_live()])
    index, _ = compact(upper_hull(fps, tps))
    tps, fps = tps[index], fps[index]
    width, rise = ratio(jnp.diff(fps), curve.negatives, 0), ratio(jnp.diff(tps), curve.positives, 0)
    x, rest = ratio(width, width + rise, 0), ratio(rise, width + rise, 0)
    misses = ratio(curve.positives - tps[1:], curve.positives, 0)
    y = misses * x + ratio(fps[1:], curve.negatives, 0) * rest
    # An upright or level edge has its vertex at an end of the curve, and both ends are added here.
    index, count = compact(jnp.pad((width > 0) & (rise > 0), 1, constant_values=True))
    x, y = jnp.pad(x, 1, constant_values=(0, 1))[index], jnp.pad(y, 1)[index]
    return jnp.where(one_class, jnp.nan, x), jnp.where(one_class, jnp.nan, y), count


@metric(ONE_SCORE, higher_is_better=None)
def cost_curve(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label = None, **rows: Unpack[RowOptions]
) -> Plan:
    """`(probability_cost, normalized_cost)`: the least cost at any threshold, for any costs.

    A ROC point costs fnr · x + fpr · (1 − x), where the probability cost x is the positives' share
    of class frequency times cost of error. These are the exact vertices of the lower envelope of
    all such lines (Drummond and Holte, 2006), from (0, 0) to (1, 0). One class only gives NaN.
    From JAX arrays the results have length n + 2.

    >>> jm.cost_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    (array([0. , 0.5, 1. ]), array([0.  , 0.25, 0.  ]))
    """

    def finish(curve: Curve) -> tuple[Padded, Padded]:
        x, y, count = _envelope(curve)
        return Padded(x, count), Padded(y, count)

    return Plan(finish, whole_curve())


@metric(ONE_SCORE, higher_is_better=False)
def cost_curve_area(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label = None, **rows: Unpack[RowOptions]
) -> Plan:
    """The area under `cost_curve`: 0 for a perfect score, and 0.25 for one that tells nothing.

    >>> jm.cost_curve_area([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.125
    """
    return Plan(lambda curve: trapezoids(*_envelope(curve)[:2]), whole_curve())


@metric(ONE_SCORE, higher_is_better=None)
def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    cost_matrix: CostMatrix,
    pos_label: Label = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The score at or above which predicting positive costs least; of equal costs, the highest.

    `cost_matrix` is 2 × 2, with the truth on the rows and the negative class first. The threshold
    is infinite if it is cheapest to predict no positive at all.

    >>> jm.best_threshold([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], cost_matrix=[[0, 1], [10, 0]])
    0.3
    """
    matrix_size(cost_matrix, 2)

    def finish(curve: Curve) -> Array:
        (true_negative, false_alarm), (miss, hit) = real(cost_matrix)
        cost = (false_alarm - true_negative) * real(curve.fps) - (miss - hit) * real(curve.tps)
        cost = jnp.where(curve.live, cost, jnp.inf)
        best = jnp.argmin(cost)
        threshold = exactly_real(curve.score[best])
        fail_if(jnp.isnan(threshold), "The best threshold is an integer too large for a float.")
        return jnp.where(cost[best] < 0, threshold, jnp.inf)

    return Plan(finish, whole_curve())


def _break_even(sweep: Sweep) -> Array:
    positives = real(sweep.positives) * sweep.scale

    def share_taken(step: Step) -> Array:
        surplus = step.fp - (sweep.segments.spread(positives) - step.tp)
        return jnp.clip(1 - ratio(surplus, step.gained + step.tied, 0), 0, 1)

    return ratio(sweep.total(share_taken), positives)


@metric(ONE_SCORE, higher_is_better=True)
def break_even_point(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label = None, **rows: Unpack[RowOptions]
) -> Plan:
    """The value at which precision equals recall: as many predicted positive as are positive.

    If that cut falls inside a tie, the tied rows count in proportion. No positives give NaN.

    >>> jm.break_even_point([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.5
    """

    def finish(value: Array) -> Array:
        warn_if(jnp.isnan(value), "y_true has no positives, so the break-even point is NaN.")
        return value

    return Plan(finish, Read(Ranking(scored), _break_even))
