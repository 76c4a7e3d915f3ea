"""Whether one score's curve encloses another's."""

from typing import Literal, Unpack

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, fail_if, noted
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.keywords import RowOptions, ScoreOptions
from jaxmetrics.core.options import PosLabel, read_form
from jaxmetrics.core.plan import Plan
from jaxmetrics.inputs.kinds.several_models import TwoScores
from jaxmetrics.inputs.types import ArrayLike, Form, Label, Prediction, Scalar
from jaxmetrics.kernels.cross import Point, height, uncertainty
from jaxmetrics.metrics.curves.threshold_curves import from_origin, whole_curve
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.order import previous
from jaxmetrics.statistics.ranking import Curve


def _at(points: Point, index: Array) -> Point:
    x, y = points
    return x.at[index].get(mode="clip"), y.at[index].get(mode="clip")


def _roc_leads(curve: Point, rival: Point) -> Array:
    """How far each point is above the rival curve, which is met at as many predicted positive."""
    fps, tps = curve
    rival_fps, rival_tps = rival
    predicted = fps + tps
    rival_predicted = rival_fps + rival_tps
    rival_points = rival_predicted, rival_tps
    # Each point is set against that edge of the rival which spans its number predicted positive.
    end = jnp.clip(jnp.searchsorted(rival_predicted, predicted), 1, rival_predicted.shape[0] - 1)
    start = _at(rival_points, end - 1)
    _, start_tps = start
    is_under = tps < start_tps - uncertainty(start_tps)
    lead = height(start, (predicted, jnp.maximum(tps, start_tps)), _at(rival_points, end))
    return jnp.where(is_under, -1, lead)


def _precision_leads(curve: Point, rival: Point) -> Array:
    """Where recall rises, how much steeper the ray from the origin is than at the rival's step."""
    fps, tps = curve
    _, rival_tps = rival
    rival_step = _at(rival, jnp.searchsorted(rival_tps, tps - uncertainty(tps)))
    origin = jnp.zeros_like(fps), jnp.zeros_like(tps)
    return jnp.where(tps > previous(tps), height(origin, curve, rival_step), 0)


@metric(TwoScores(), higher_is_better=None, smooth=None, name="curve_dominance")
def _dominance(
    y_true: ArrayLike,
    scores: Prediction | None = None,
    *,
    curve: Literal["pr", "roc"] = "pr",
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    def points(both: Curve, column: int) -> Point:
        single = jax.tree.map(lambda x: x[..., column], both).rescaled()
        _, tps, fps = from_origin([single.score, *single.only_live()])
        return fps, tps

    def finish(both: Curve) -> Noted:
        a = points(both, 0)
        b = points(both, 1)
        leads = _roc_leads if curve == "roc" else _precision_leads
        gaps = jnp.concatenate([leads(a, b), -leads(b, a)])
        one_class = (both.positives == 0) | ((both.negatives == 0) & (curve == "roc"))
        return noted(
            real((gaps > 0).any()) - real((gaps < 0).any()),
            fail_if(one_class, "y_true holds one class only, so there are no curves to compare."),
        )

    return Plan(finish, whole_curve())


@documented
def curve_dominance(
    y_true: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    *,
    curve: Literal["pr", "roc"] = "pr",
    pos_label: Label | None = None,
    form: Form = None,
    **rows: Unpack[RowOptions],
) -> int | Array:
    """1 if a's curve is nowhere below b's and somewhere above, −1 for the reverse, and else 0.

    ROC points are joined by straight lines, as in `roc_auc_score`. Precision is a staircase, as in
    `average_precision_score`: at any recall it is that of the first threshold to reach it. The
    curves are compared at every corner of both, exactly; with weights, gaps within the rounding of
    their sums count as none.

    Args:
        y_true: The true classes, of shape (n,).
        score_a: One score of the positive class, of shape (n,).
        score_b: Another.
        curve: "pr" for precision and recall, or "roc".

    Returns:
        1, −1 or 0. From JAX arrays it is a float, so that bad input can give NaN.

    >>> jm.curve_dominance([0, 1, 0, 1], [0.1, 0.8, 0.5, 0.9], [0.1, 0.3, 0.5, 0.9], curve="roc")
    1
    """
    scores: PyTree = {read_form(form) or "scores": {"score_a": score_a, "score_b": score_b}}
    verdict = _dominance(y_true, **scores, curve=curve, pos_label=pos_label, **rows)
    return int(verdict) if isinstance(verdict, float) else verdict
