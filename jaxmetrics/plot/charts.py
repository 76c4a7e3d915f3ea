"""Pictures of confusion, residuals, bias and variance, and leaderboards."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxmetrics.definition.metric import bind, compute
from jaxmetrics.definition.options import ArrayLike
from jaxmetrics.definition.recipe import resolve
from jaxmetrics.inference.table import Leaderboard
from jaxmetrics.metrics import confusion
from jaxmetrics.metrics.ensemble import BiasVariance
from jaxmetrics.metrics.errors import root_mean_squared_error
from jaxmetrics.plot.canvas import GUIDE, axes, fetched, fetched_options, legend, plain

MOST_NUMBERS, MOST_TICKS, MOST_DOTS = 20, 40, 20_000


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    target_names: ArrayLike | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The confusion matrix as a shaded table. `options` go to `jaxmetrics.confusion_matrix`."""
    definition = resolve(confusion.confusion_matrix).definition
    call = bind(definition, tuple(fetched(y_true, y_pred)), fetched_options(options))
    matrix = compute(call)
    size = len(matrix)
    listed = call.classes or call.options.get("labels") or range(size)
    names = list(listed)[:size] if target_names is None else np.asarray(target_names).tolist()
    if len(names) != size:
        raise ValueError(f"target_names has {len(names)} names, for {size} classes.")
    ax = axes(ax, xlabel="Predicted", ylabel="True")
    image = ax.imshow(matrix, cmap="Blues", vmin=0)
    ticks = range(0, size, -(-size // MOST_TICKS))
    shown = [plain(names[i]) for i in ticks]
    ax.set_xticks(ticks, shown, rotation=90 * (max(map(len, shown)) * len(ticks) > 45))
    ax.set_yticks(ticks, shown)
    if size > MOST_NUMBERS:
        ax.figure.colorbar(image, ax=ax)
        return ax
    for (i, j), x in np.ndenumerate(matrix):
        text = f"{x:,.0f}" if x == round(x) or x >= 100 else f"{x:.2f}"
        colour = "white" if x > 0.55 * matrix.max() else "black"
        ax.text(j, i, text, ha="center", va="center", color=colour, fontsize=min(10, 110 / size))
    return ax


def residuals(
    y_true: ArrayLike, y_pred: ArrayLike, *, where: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """y_true − y_pred against y_pred: dots, or for more than 20,000 their density."""
    y_true, y_pred, where = fetched(y_true, y_pred, where)
    error = root_mean_squared_error(y_true, y_pred, where=where)
    shown = np.broadcast_to(True if where is None else np.ravel(where), np.shape(y_pred)[:1])
    truth, predicted = (np.asarray(x)[shown].astype(float).ravel() for x in (y_true, y_pred))
    ax = axes(ax, xlabel="Predicted", ylabel="True − predicted", title=f"RMSE = {error:.4g}")
    if predicted.size > MOST_DOTS:
        cells = ax.hexbin(predicted, truth - predicted, gridsize=80, bins="log", linewidths=0.2)
        ax.figure.colorbar(cells, ax=ax, label="Samples")
    else:
        ax.scatter(predicted, truth - predicted, s=12, alpha=0.6, linewidths=0)
    ax.axhline(0, **GUIDE)
    return ax


def bias_variance(
    results: BiasVariance | Mapping[Any, BiasVariance],
    *,
    x: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The parts of `bias_variance_decomposition` across settings of a model.

    `results` is a dict from each setting to its result, or one result whose fields are arrays, as
    `vmap` gives it, with the settings in `x`.
    """
    if isinstance(results, Mapping):
        settings, parts = list(results), np.array(list(results.values()), float).T
    else:
        parts = np.array(results, float).reshape(len(results), -1)
        settings = list(range(parts.shape[1])) if x is None else np.ravel(x).tolist()
    if parts.shape != (len(BiasVariance._fields), len(settings)):
        raise ValueError(f"There are {len(settings)} settings, for results of shape {parts.shape}.")
    places = settings if all(isinstance(s, Real) for s in settings) else list(map(plain, settings))
    ax = axes(ax, ylabel="Loss")
    for name, values in zip(BiasVariance._fields, parts, strict=True):
        if name != "noise" or values.any():
            ax.plot(places, values, marker="o", markersize=4, label=name.capitalize())
    legend(ax, "best")
    return ax


def leaderboard(board: Leaderboard, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Each model's value and interval by one metric, the first unless another is named."""
    metric = board.metrics[0] if metric is None else metric
    if metric not in board.metrics:
        raise ValueError(f"metric must be one of {board.metrics}, not {metric!r}.")
    own_figure = ax is None
    ax = axes(ax, xlabel=f"{plain(metric)}, with {100 * board.confidence_level:g}% intervals")
    value, low, high = np.array([board[model][metric][:3] for model in board.models]).T
    tied, rank = np.array([m in board.tied_with_best for m in board.models]), np.arange(len(value))
    kinds = (tied, "C0", f"Best by {plain(board.metrics[0])}, or tied"), (~tied, "0.5", "Worse")
    for chosen, colour, label in kinds:
        if chosen.any():
            ax.hlines(rank[chosen], low[chosen], high[chosen], colour)
            ax.plot(value[chosen], rank[chosen], "o", color=colour, label=label)
    ax.set_yticks(rank, list(map(plain, board.models)))
    ax.set_ylim(len(rank) - 0.5, -1)
    if own_figure:
        ax.figure.set_figheight(1.6 + 0.24 * len(rank))  # type: ignore[union-attr]
    legend(ax, "best")
    return ax
