"""The picture of a regression's residuals against its predictions."""

import numpy as np
from matplotlib.axes import Axes

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.prepare import prepare
from jaxmetrics.core.registry import resolve
from jaxmetrics.inputs.call_data import Arguments, fetched
from jaxmetrics.inputs.types import ArrayLike
from jaxmetrics.metrics.regression.errors import root_mean_squared_error
from jaxmetrics.plot.canvas import GUIDE_STYLE, labelled_axes
from jaxmetrics.statistics.arithmetic import along_rows

MOST_DOTS = 20_000  # More dots would hide each other, so their density is drawn instead.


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
    data = Arguments(fetched(y_true), fetched(y_pred), where=fetched(where))
    rmse = root_mean_squared_error(data.y_true, data.y_pred, where=data.where)
    truth, predicted = _unmasked_values(data)
    residual = truth - predicted

    title = f"RMSE = {rmse:.4g}"
    ax = labelled_axes(ax, xlabel="Predicted", ylabel="True − predicted", title=title)
    if predicted.size > MOST_DOTS:
        hexagons = ax.hexbin(predicted, residual, gridsize=80, bins="log", linewidths=0.2)
        ax.figure.colorbar(hexagons, ax=ax, label="Samples")
    else:
        ax.scatter(predicted, residual, s=12, alpha=0.6, linewidths=0)
    ax.axhline(0, **GUIDE_STYLE)
    return ax


def _unmasked_values(data: Arguments) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted values as two vectors, read as the metric reads them."""
    (arrays,) = prepare([resolve(root_mean_squared_error)], data).arrays
    is_shown = np.ones(arrays.y_pred.shape, bool)
    if data.where is not None:
        is_shown = is_shown & along_rows(arrays.where, arrays.y_pred)
    return arrays.y_true[is_shown].astype(float), arrays.y_pred[is_shown].astype(float)
