"""What a binary score costs: at its best threshold, and for any costs at all."""

from typing import NamedTuple, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Note, Noted, noted, undefined_if
from jaxmetrics.core.keywords import ScoreOptions
from jaxmetrics.core.options import CostMatrix, PosLabel
from jaxmetrics.core.plan import Plan, exportable
from jaxmetrics.core.scale import (
    ANY,
    Scale,
)
from jaxmetrics.inputs.kinds.class_scores import CurveScores
from jaxmetrics.inputs.kinds.cost_matrices import matrix_size
from jaxmetrics.inputs.types import ArrayLike, Scalar, Vector
from jaxmetrics.kernels.scan import compact
from jaxmetrics.metrics.curves.threshold_curves import (
    from_origin,
    padded_curve,
    rarer_class,
    whole_curve,
)
from jaxmetrics.metrics.curves.trapezoid import trapezoids
from jaxmetrics.metrics.scores.operating_points import as_threshold
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.hull import upper_hull
from jaxmetrics.statistics.ranking import Curve


@exportable
class CostCurve(NamedTuple):
    probability_cost: Vector
    normalized_cost: Vector


def _envelope(curve: Curve) -> tuple[Array, Array, Array, Note]:
    """Each edge of the ROC hull is a vertex of the envelope: where its two ends cost the same."""
    one_class = (curve.positives == 0) | (curve.negatives == 0)
    note = undefined_if(one_class, "y_true holds one class only, so the cost curve is NaN.")
    curve = curve.rescaled()
    _, tps, fps = from_origin([curve.score, *curve.only_live()])
    index, _ = compact(upper_hull(fps, tps))
    tps = tps[index]
    fps = fps[index]
    width = ratio(jnp.diff(fps), curve.negatives, 0)
    rise = ratio(jnp.diff(tps), curve.positives, 0)
    x = ratio(width, width + rise, 0)
    one_minus_x = ratio(rise, width + rise, 0)
    misses = ratio(curve.positives - tps[1:], curve.positives, 0)
    y = misses * x + ratio(fps[1:], curve.negatives, 0) * one_minus_x
    # An upright or level edge has its vertex at an end of the curve, and both ends are added here.
    index, count = compact(jnp.pad((width > 0) & (rise > 0), 1, constant_values=True))
    x = jnp.pad(x, 1, constant_values=(0, 1))[index]
    y = jnp.pad(y, 1)[index]
    return jnp.where(one_class, jnp.nan, x), jnp.where(one_class, jnp.nan, y), count, note


@metric(CurveScores(), higher_is_better=None, smooth=None, scale=ANY.on(rarer_class))
def cost_curve(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[CostCurve]:
    """The cost curve: the least cost at any threshold, for any costs.

    A ROC point costs fnr · x + fpr · (1 − x), where the probability cost x is the positives' share
    of class frequency times cost of error. These are the exact vertices of the lower envelope of
    all such lines (Drummond and Holte, 2006), from (0, 0) to (1, 0). One class only gives NaN.

    Args:
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    Returns:
        The named tuple `(probability_cost, normalized_cost)`. From JAX arrays each is padded to
        length n + 2 by repeating its last entry.

    >>> jm.cost_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])[:]
    (array([0. , 0.5, 1. ]), array([0.  , 0.25, 0.  ]))
    """

    def finish(curve: Curve) -> Noted:
        x, y, count, note = _envelope(curve)
        return noted(padded_curve(CostCurve, count, x, y), note)

    return Plan(finish, whole_curve())


@metric(CurveScores(), higher_is_better=False, smooth=None, scale=Scale(0, 0.25, rarer_class))
def cost_curve_area(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The area under the cost curve: 0 for a perfect score, and 0.25 for one that tells nothing.

    >>> jm.cost_curve_area([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.125
    """

    def finish(curve: Curve) -> Noted:
        x, y, _, note = _envelope(curve)
        return noted(trapezoids(x, y), note)

    return Plan(finish, whole_curve())


@metric(
    CurveScores(),
    higher_is_better=None,
    smooth=None,
    scale=Scale(support=rarer_class, quantile_share=0.5),
)
def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    cost_matrix: CostMatrix,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The score at or above which predicting positive costs least; of equal costs, the highest.

    The threshold is infinite if it is cheapest to predict no positive at all. From `logits=` it is
    a probability, as `threshold=` takes it.

    Args:
        cost_matrix: The 2 × 2 costs, with the truth on the rows and the negative class first.

    >>> jm.best_threshold([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], cost_matrix=[[0, 1], [10, 0]])
    0.3
    """
    matrix_size(np.shape(cost_matrix), 2)

    def finish(curve: Curve) -> Noted:
        (true_negative, false_alarm), (miss, hit) = real(cost_matrix)
        cost = (false_alarm - true_negative) * real(curve.fps) - (miss - hit) * real(curve.tps)
        cost = jnp.where(curve.live, cost, jnp.inf)
        best = jnp.argmin(cost)
        return as_threshold(
            curve.score[best],
            predicts_positives=cost[best] < 0,
            highest=jnp.where(curve.live, real(curve.score), 0).max(),
        )

    return Plan(finish, whole_curve(), is_threshold=True)
