"""Pictures of the ROC, precision-recall, gain and cost curves, with bands from the bootstrap."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.scale import UNIT_RANGE
from jaxmetrics.inputs.types import ArrayLike, MetricFunction, Models
from jaxmetrics.metrics.costs.cost_curves import CostCurve
from jaxmetrics.metrics.costs.cost_curves import cost_curve as cost_curve_metric
from jaxmetrics.metrics.curves.threshold_curves import (
    GainCurve,
    PrecisionRecallCurve,
    RocCurve,
    gain_curve,
    precision_recall_curve,
    roc_curve,
)
from jaxmetrics.metrics.curves.trapezoid import auc
from jaxmetrics.plot.binary_problems import BinaryProblem, binary_problems, sort_keywords
from jaxmetrics.plot.canvas import Style, add_legend, draw_guide, labelled_axes, thinned
from jaxmetrics.resampling.bootstrap import bootstrap
from jaxmetrics.transforms.derived import derived, on_scale

UNIT_LIMITS = (-0.01, 1.01)  # With a little room, so that the frame hides no line at 0 or 1.
# A band is computed at these x. They are closest together at the ends, where curves are steep.
BAND_GRID = (1 - np.cos(np.linspace(0, np.pi, 201))) / 2
BAND_DEFAULTS = {"key": 0, "n_resamples": 500}
CHANCE = "Chance"


class _CurveKind(NamedTuple):
    """What sets one kind of curve apart from the others."""

    metric: MetricFunction
    # The x and y of the points, from what the metric gives.
    points: Callable[[Any], tuple[np.ndarray, np.ndarray]]
    # The height at each x of `BAND_GRID`, from the same. It is traced, for the resamples.
    heights_on_grid: Callable[[Any], Array]
    area: Callable[[np.ndarray, np.ndarray], float]
    area_name: str  # What the legend calls the area.
    drawstyle: str = "default"


def _area_under_line(x: np.ndarray, y: np.ndarray) -> float:
    is_defined = np.isfinite(x + y).all()
    return float(auc(x, y)) if is_defined else np.nan


def _area_under_steps(recall: np.ndarray, precision: np.ndarray) -> float:
    """The average precision. The points come by descending recall."""
    return -np.diff(recall) @ precision[:-1]


def _line_on_grid(curve: RocCurve | GainCurve | CostCurve) -> Array:
    x, y, *_ = curve
    return jnp.interp(BAND_GRID, x, y)


def _steps_on_grid(curve: PrecisionRecallCurve) -> Array:
    """The precision of the highest threshold that reaches each recall of the grid."""
    # A recall of exactly 0 would be reached by the last point, which predicts no positive.
    recalls = np.maximum(BAND_GRID, 1e-9)
    points_that_reach = len(curve.recall) - jnp.searchsorted(curve.recall[::-1], recalls)
    return jnp.asarray(curve.precision)[jnp.maximum(points_that_reach - 1, 0)]


ROC = _CurveKind(
    metric=roc_curve,
    points=attrgetter("fpr", "tpr"),
    heights_on_grid=_line_on_grid,
    area=_area_under_line,
    area_name="AUC",
)
GAIN = _CurveKind(
    metric=gain_curve,
    points=attrgetter("fraction", "gain"),
    heights_on_grid=_line_on_grid,
    area=_area_under_line,
    area_name="area",
)
COST = _CurveKind(
    metric=cost_curve_metric,
    points=attrgetter("probability_cost", "normalized_cost"),
    heights_on_grid=_line_on_grid,
    area=_area_under_line,
    area_name="area",
)
PRECISION_RECALL = _CurveKind(
    metric=precision_recall_curve,
    points=attrgetter("recall", "precision"),
    heights_on_grid=_steps_on_grid,
    area=_area_under_steps,
    area_name="AP",
    drawstyle="steps-post",
)


def _draw_curves(
    ax: Axes,
    kind: _CurveKind,
    y_true: ArrayLike,
    y_score: Models,
    *,
    by: Models | None,
    label: str | None,
    band: bool,
    style: Mapping[str, object],
) -> list[Any]:
    """Draw a curve for each binary problem in the data, and return the metric's result for each."""
    keywords = sort_keywords(kind.metric, style)
    if keywords.resampling and not band:
        first_keyword = next(iter(keywords.resampling))
        raise TypeError(f"{first_keyword}= is for a band. Pass band=True.")
    curves = []
    for problem in binary_problems(y_true, y_score, by, label, keywords):
        curve = problem.measure(kind.metric)
        x, y = kind.points(curve)
        colour = _draw_line(ax, kind, problem, x, y)
        if band:
            _draw_band(ax, kind, problem, colour)
        curves.append(curve)
    return curves


def _draw_line(
    ax: Axes, kind: _CurveKind, problem: BinaryProblem, x: np.ndarray, y: np.ndarray
) -> ColorType:
    """Draw one curve, with its area in its label, and return the colour that it got."""
    area = kind.area(x, y)
    label = f"{kind.area_name} = {area:.3f}"
    if problem.name is not None:
        label = f"{problem.name} ({label})"
    if not np.isnan(area):  # An undefined curve holds NaN, which cannot be thinned.
        x, y = thinned(x, y)
    default_style: Style = {"drawstyle": kind.drawstyle, "label": label}
    (line,) = ax.plot(x, y, **default_style | problem.keywords.style)
    return line.get_color()


def _draw_band(ax: Axes, kind: _CurveKind, problem: BinaryProblem, colour: ColorType) -> None:
    """Shade the bootstrap's interval of the curve's height, which holds at each x by itself."""
    keywords = problem.keywords
    curve_metric = partial(kind.metric, **keywords.options)
    heights_metric = on_scale(derived(kind.heights_on_grid, curve_metric), UNIT_RANGE)
    resampling: dict[str, Any] = BAND_DEFAULTS | keywords.resampling | keywords.rows
    interval: Any = bootstrap(
        heights_metric, problem.y_true, problem.y_score, form=keywords.form, **resampling
    )
    ax.fill_between(BAND_GRID, interval.low, interval.high, color=colour, alpha=0.2, linewidth=0)


@documented
def roc(
    y_true: ArrayLike,
    y_score: Models,
    *,
    by: Models | None = None,
    ax: Axes | None = None,
    label: str | None = None,
    band: bool = False,
    **style: object,
) -> Axes:
    """The ROC curve, with its area in the legend.

    >>> jm.plot.roc([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], label="model").lines[0].get_label()
    'model (AUC = 0.750)'
    """
    ax = labelled_axes(ax, xlabel="False positive rate", ylabel="True positive rate")
    ax.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
    _draw_curves(ax, ROC, y_true, y_score, by=by, label=label, band=band, style=style)
    draw_guide(ax, [0, 1], [0, 1], CHANCE)
    add_legend(ax, "lower right")
    return ax


@documented
def precision_recall(
    y_true: ArrayLike,
    y_score: Models,
    *,
    by: Models | None = None,
    ax: Axes | None = None,
    label: str | None = None,
    band: bool = False,
    **style: object,
) -> Axes:
    """The precision-recall curve, as the staircase whose area is the average precision.

    >>> jm.plot.precision_recall([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9]).lines[0].get_label()
    'AP = 0.833'
    """
    ax = labelled_axes(ax, xlabel="Recall", ylabel="Precision")
    ax.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
    curves = _draw_curves(
        ax, PRECISION_RECALL, y_true, y_score, by=by, label=label, band=band, style=style
    )
    # A curve's first point calls every row positive, so its precision is that of chance.
    chance_levels = [curve.precision[0] for curve in curves]
    chance = chance_levels[0]
    if np.allclose(chance_levels, chance):  # Classes of different sizes have no one chance level.
        draw_guide(ax, [0, 1], [chance, chance], f"{CHANCE} ({chance:.3f})")
    has_room_below_chance = min(chance_levels) > 0.25
    add_legend(ax, "lower left" if has_room_below_chance else "best")
    return ax


@documented
def gain(
    y_true: ArrayLike,
    y_score: Models,
    *,
    by: Models | None = None,
    ax: Axes | None = None,
    label: str | None = None,
    band: bool = False,
    **style: object,
) -> Axes:
    """The cumulative gain: the share of positives found, against the share of rows looked at.

    >>> jm.plot.gain([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9]).lines[0].get_label()
    'area = 0.625'
    """
    ax = labelled_axes(
        ax, xlabel="Share of rows, from the highest score down", ylabel="Share of positives found"
    )
    ax.set(xlim=UNIT_LIMITS, ylim=UNIT_LIMITS)
    _draw_curves(ax, GAIN, y_true, y_score, by=by, label=label, band=band, style=style)
    draw_guide(ax, [0, 1], [0, 1], CHANCE)
    add_legend(ax, "lower right")
    return ax


@documented
def cost_curve(
    y_true: ArrayLike,
    y_score: Models,
    *,
    by: Models | None = None,
    ax: Axes | None = None,
    label: str | None = None,
    band: bool = False,
    **style: object,
) -> Axes:
    """The cost curve: the least cost at any threshold, for any costs and class frequencies.

    >>> jm.plot.cost_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9]).lines[0].get_label()
    'area = 0.125'
    """
    ax = labelled_axes(ax, xlabel="Probability cost", ylabel="Normalized expected cost")
    ax.set(xlim=UNIT_LIMITS)
    _draw_curves(ax, COST, y_true, y_score, by=by, label=label, band=band, style=style)
    draw_guide(ax, [0, 0.5, 1], [0, 0.5, 0], CHANCE)
    ax.set_ylim(0, _top_of_cost_axis(ax))
    add_legend(ax, "upper center")
    return ax


def _top_of_cost_axis(ax: Axes) -> float:
    """A limit that leaves room for the legend above all cost curves so far. Chance peaks at 0.5."""
    curves = [line for line in ax.lines if line.get_label() != CHANCE]
    highest_cost = max(np.max(np.nan_to_num(line.get_ydata())) for line in curves)
    if highest_cost == 0:
        return 0.5
    return min(0.7, 2 * highest_cost)
