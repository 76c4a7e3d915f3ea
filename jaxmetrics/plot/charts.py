"""Pictures of confusion, residuals, and bias and variance."""

from collections.abc import Hashable, Mapping
from numbers import Real

import numpy as np
from matplotlib.axes import Axes

from jaxmetrics.core.compute import bind, compute
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.metric import resolve
from jaxmetrics.core.prepare import prepare
from jaxmetrics.inputs.arguments import Arguments, fetched
from jaxmetrics.inputs.types import ArrayLike
from jaxmetrics.metrics import confusion
from jaxmetrics.metrics.ensemble import BiasVariance
from jaxmetrics.metrics.errors import root_mean_squared_error
from jaxmetrics.plot.canvas import GUIDE, axes, legend, plain
from jaxmetrics.statistics.arithmetic import along_rows
from jaxmetrics.statistics.base import PyTree

MOST_NUMBERS, MOST_TICKS, MOST_DOTS = 20, 40, 20_000


@documented
def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    display_labels: ArrayLike | None = None,
    target_names: ArrayLike | None = None,
    ax: Axes | None = None,
    **options: object,
) -> Axes:
    """The confusion matrix as a shaded table.

    Args:
        y_true: The true classes, of shape (n,).
        y_pred: The predicted classes.
        display_labels: What to call the classes.
        target_names: The same as `display_labels`.
        **options: Keywords for `jaxmetrics.confusion_matrix`, such as `normalize`.

    >>> jm.plot.confusion_matrix([0, 1], [0, 0], display_labels=["well", "ill"]).get_ylabel()
    'True'
    """
    if display_labels is not None and target_names is not None:
        raise TypeError("Pass display_labels= or target_names=, not both.")
    bound, given = (
        resolve(confusion.confusion_matrix),
        target_names if display_labels is None else display_labels,
    )
    data, chosen = bind(
        bound.definition, bound.name, [fetched(y_true), fetched(y_pred)], fetched(options)
    )
    bound = bound.with_options(chosen)
    matrix = compute([bound], data)[0]
    size = len(matrix)
    listed = bound.options["labels"] or prepare([bound], data).schemas[0].classes or range(size)
    names = list(listed) if given is None else np.asarray(given).tolist()
    if len(names) != size:
        raise ValueError(f"There are {len(names)} names, for {size} classes.")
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


@documented
def residuals(
    y_true: ArrayLike, y_pred: ArrayLike, *, where: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """y_true − y_pred against y_pred: dots, or for more than 20,000 their density.

    Args:
        y_true: The true values, of shape (n,) or (n, outputs).
        y_pred: The predicted values, in the same shape.

    >>> jm.plot.residuals([1, 2], [1, 4]).get_title()
    'RMSE = 1.414'
    """
    given = Arguments(fetched(y_true), fetched(y_pred), where=fetched(where))
    error = root_mean_squared_error(given.y_true, given.y_pred, where=given.where)
    (data,) = prepare([resolve(root_mean_squared_error)], given).arrays
    shown = np.ones(data.y_pred.shape, bool) & (
        True if where is None else along_rows(data.where, data.y_pred)
    )
    truth, predicted = (x[shown].astype(float) for x in data[:2])
    ax = axes(ax, xlabel="Predicted", ylabel="True − predicted", title=f"RMSE = {error:.4g}")
    if predicted.size > MOST_DOTS:
        cells = ax.hexbin(predicted, truth - predicted, gridsize=80, bins="log", linewidths=0.2)
        ax.figure.colorbar(cells, ax=ax, label="Samples")
    else:
        ax.scatter(predicted, truth - predicted, s=12, alpha=0.6, linewidths=0)
    ax.axhline(0, **GUIDE)
    return ax


@documented
def bias_variance(
    results: BiasVariance | Mapping[Hashable, BiasVariance],
    *,
    x: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The parts of `bias_variance_decomposition` across settings of a model.

    Args:
        results: A dict from each setting to its result, or one result whose fields are arrays, as
            `vmap` gives it.
        x: The settings, for the latter.

    >>> jm.plot.bias_variance({1: jm.BiasVariance(3, 2, 1, 0)}).get_ylabel()
    'Loss'
    """
    if isinstance(results, Mapping):
        settings, parts = list(results), np.array(list(results.values()), float).T
    else:
        parts = np.array(results, float).reshape(len(results), -1)
        settings = list(range(parts.shape[1])) if x is None else np.ravel(x).tolist()
    if parts.shape != (len(BiasVariance._fields), len(settings)):
        raise ValueError(f"There are {len(settings)} settings, for results of shape {parts.shape}.")
    places: PyTree = (
        settings if all(isinstance(s, Real) for s in settings) else list(map(plain, settings))
    )
    ax = axes(ax, ylabel="Loss")
    for name, values in zip(BiasVariance._fields, parts, strict=True):
        if name != "noise" or values.any():
            ax.plot(places, values, marker="o", markersize=4, label=name.capitalize())
    legend(ax, "best")
    return ax
