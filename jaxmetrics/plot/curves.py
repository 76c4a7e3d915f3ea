"""Curves of a score: for one model or several, and for one class or each."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.axes import Axes

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.scale import RATE
from jaxmetrics.inputs.types import ArrayLike, MetricFunction, Models
from jaxmetrics.metrics import cost_curves, curves
from jaxmetrics.metrics.trapezoid import auc
from jaxmetrics.plot.canvas import axes, guide, legend, thinned
from jaxmetrics.plot.series import Keywords, series_of
from jaxmetrics.resampling.bootstrap import bootstrap
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.transforms.derived import derived, on_scale

UNIT = -0.01, 1.01
# Where a band is found: closest together at the ends, where curves are steep.
GRID = (1 - np.cos(np.linspace(0, np.pi, 201))) / 2


class _Kind(NamedTuple):
    """A curve's function, and how to get its points, its figure and its height on the grid."""

    metric: MetricFunction
    points: Callable[[PyTree], tuple[np.ndarray, np.ndarray]]
    figure: str
    area: Callable[[np.ndarray, np.ndarray], float]
    on_grid: Callable[[PyTree], Array]
    drawstyle: str = "default"


def _area(x: np.ndarray, y: np.ndarray) -> float:
    return float(auc(x, y)) if np.isfinite(x + y).all() else np.nan


def _line_on_grid(curve: PyTree) -> Array:
    return jnp.interp(GRID, curve[0], curve[1])


def _steps_on_grid(curve: PyTree) -> Array:
    """The precision of the highest threshold that reaches each recall."""
    reached = len(curve.recall) - jnp.searchsorted(curve.recall[::-1], np.maximum(GRID, 1e-9))
    return curve.precision[jnp.maximum(reached - 1, 0)]


ROC = _Kind(curves.roc_curve, lambda x: x[:2], "AUC", _area, _line_on_grid)
GAIN = _Kind(curves.gain_curve, lambda x: x[:2], "area", _area, _line_on_grid)
COST = _Kind(cost_curves.cost_curve, lambda x: x[:2], "area", _area, _line_on_grid)
PRECISION_RECALL = _Kind(
    curves.precision_recall_curve,
    lambda x: (x.recall, x.precision),
    "AP",
    lambda recall, precision: -np.diff(recall) @ precision[:-1],
    _steps_on_grid,
    "steps-post",
)


def _draw(
    ax: Axes,
    kind: _Kind,
    y_true: PyTree,
    y_score: PyTree,
    by: PyTree,
    label: str | None,
    band: bool,
    given: PyTree,
) -> list[PyTree]:
    """Draw each curve, and return them."""
    keywords, found = Keywords.of(kind.metric, given), []
    if keywords.resampling and not band:
        raise TypeError(f"{next(iter(keywords.resampling))}= is for a band. Pass band=True.")
    metric = partial(kind.metric, **keywords.options)
    for name, truth, score, own in series_of(y_true, y_score, label, keywords, by):
        found.append(own.call(kind.metric, truth, score))
        x, y = kind.points(found[-1])
        text = f"{kind.figure} = {(area := kind.area(x, y)):.3f}"
        style: PyTree = {
            "drawstyle": kind.drawstyle,
            "label": text if name is None else f"{name} ({text})",
        }
        (line,) = ax.plot(*((x, y) if np.isnan(area) else thinned(x, y)), **style | own.style)
        if band:
            scheme: PyTree = (
                {"key": 0, "n_resamples": 500, "form": keywords.form}
                | keywords.resampling
                | own.rows
            )
            interval: PyTree = bootstrap(
                on_scale(derived(kind.on_grid, metric), RATE), truth, score, **scheme
            )
            ax.fill_between(
                GRID, interval.low, interval.high, color=line.get_color(), alpha=0.2, linewidth=0
            )
    return found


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
    ax = axes(ax, xlabel="False positive rate", ylabel="True positive rate", xlim=UNIT, ylim=UNIT)
    _draw(ax, ROC, y_true, y_score, by, label, band, style)
    guide(ax, [0, 1], [0, 1], "Chance")
    legend(ax, "lower right")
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
    ax = axes(ax, xlabel="Recall", ylabel="Precision", xlim=UNIT, ylim=UNIT)
    found = _draw(ax, PRECISION_RECALL, y_true, y_score, by, label, band, style)
    rates = [x.precision[0] for x in found]
    if np.allclose(rates, rates[0]):  # Classes of different sizes have no one chance level.
        guide(ax, [0, 1], [rates[0]] * 2, f"Chance ({rates[0]:.3f})")
    legend(ax, "lower left" if min(rates) > 0.25 else "best")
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
    ax = axes(
        ax, xlabel="Share of rows, from the highest score down", ylabel="Share of positives found"
    )
    ax.set(xlim=UNIT, ylim=UNIT)
    _draw(ax, GAIN, y_true, y_score, by, label, band, style)
    guide(ax, [0, 1], [0, 1], "Chance")
    legend(ax, "lower right")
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
    ax = axes(ax, xlabel="Probability cost", ylabel="Normalized expected cost", xlim=UNIT)
    _draw(ax, COST, y_true, y_score, by, label, band, style)
    guide(ax, [0, 0.5, 1], [0, 0.5, 0], "Chance")
    highest = max(
        np.max(np.nan_to_num(x.get_ydata())) for x in ax.lines if x.get_label() != "Chance"
    )
    ax.set_ylim(0, min(0.7, 2 * highest) or 0.5)
    legend(ax, "upper center")
    return ax
