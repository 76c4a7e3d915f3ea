"""Curves of one binary score, or of a dict of them on one axes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxmetrics.definition.options import ArrayLike
from jaxmetrics.metrics import calibration as calibrations
from jaxmetrics.metrics import curves, operating
from jaxmetrics.metrics.trapezoid import auc
from jaxmetrics.plot.canvas import (
    GUIDE,
    axes,
    by_model,
    fetched,
    fetched_options,
    legend,
    plain,
    thinned,
)

UNIT = -0.01, 1.01


def _each(metric: Any, y_true: Any, y_score: Any, options: dict[str, Any]) -> Any:
    (y_true,), options = fetched(y_true), fetched_options(options)
    return ((name, metric(y_true, x, **options)) for name, x in by_model(y_score).items())


def _draw(ax: Axes, x: Any, y: Any, name: Any, figure: str, value: float, **style: Any) -> None:
    text = f"{figure} = {value:.3f}"
    points = (x, y) if np.isnan(value) else thinned(x, y)
    ax.plot(*points, label=text if name is None else f"{plain(name)} ({text})", **style)


def _area(x: np.ndarray, y: np.ndarray) -> float:
    return auc(x, y) if np.isfinite(x + y).all() else np.nan


def roc(y_true: ArrayLike, y_score: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The ROC curve of a score, or of each in a dict. `options` go to `roc_curve`."""
    ax = axes(ax, xlabel="False positive rate", ylabel="True positive rate", xlim=UNIT, ylim=UNIT)
    for name, (fpr, tpr, _) in _each(curves.roc_curve, y_true, y_score, options):
        _draw(ax, fpr, tpr, name, "AUC", _area(fpr, tpr))
    _guide(ax, [0, 1], [0, 1], "Chance")
    legend(ax, "lower right")
    return ax


def precision_recall(
    y_true: ArrayLike, y_score: Any, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """The staircase whose area is the average precision. `options` go to its curve's function."""
    ax = axes(ax, xlabel="Recall", ylabel="Precision", xlim=UNIT, ylim=UNIT)
    for name, (precision, recall, _) in _each(
        curves.precision_recall_curve, y_true, y_score, options
    ):
        area = -np.diff(recall) @ precision[:-1]
        _draw(ax, recall, precision, name, "AP", area, drawstyle="steps-post")
    _guide(ax, [0, 1], [precision[0]] * 2, f"Chance ({precision[0]:.3f})")
    legend(ax, "lower left" if precision[0] > 0.25 else "best")
    return ax


def cost_curve(y_true: ArrayLike, y_score: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The cost curve of a score, or of each in a dict. `options` go to `jaxmetrics.cost_curve`."""
    ax = axes(ax, xlabel="Probability cost", ylabel="Normalized expected cost", xlim=UNIT)
    for name, (x, y) in _each(operating.cost_curve, y_true, y_score, options):
        _draw(ax, x, y, name, "area", _area(x, y))
    _guide(ax, [0, 0.5, 1], [0, 0.5, 0], "Chance")
    highest = max(
        np.max(np.nan_to_num(x.get_ydata())) for x in ax.lines if x.get_label() != "Chance"
    )
    ax.set_ylim(0, min(0.7, 2 * highest) or 0.5)
    legend(ax, "upper center")
    return ax


def calibration(y_true: ArrayLike, y_proba: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """How often each predicted probability came true. `options` go to `calibration_curve`."""
    ax = axes(ax, xlabel="Predicted probability", ylabel="Share of positives", xlim=UNIT, ylim=UNIT)
    for name, (observed, predicted) in _each(
        calibrations.calibration_curve, y_true, y_proba, options
    ):
        label = "Model" if name is None else plain(name)
        ax.plot(predicted, observed, marker="o", label=label, clip_on=False)
    _guide(ax, [0, 1], [0, 1], "Calibrated")
    legend(ax, "upper left")
    return ax


def _guide(ax: Axes, x: list[float], y: list[float], label: str) -> None:
    """A line to compare with, drawn once however many calls share the axes."""
    for line in list(ax.lines):
        if line.get_label() == label:
            line.remove()
    ax.plot(x, y, label=label, **GUIDE)
