"""The picture of a loss and its parts (bias, variance and noise) across settings of a model."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxmetrics.core.docstrings import documented
from jaxmetrics.inputs.types import ArrayLike
from jaxmetrics.metrics.regression.bias_variance import BiasVariance
from jaxmetrics.plot.canvas import add_legend, labelled_axes, plain_text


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
    settings, parts = _settings_and_parts(results, x)
    are_numbers = all(isinstance(setting, Real) for setting in settings)
    if not are_numbers:
        settings = [plain_text(setting) for setting in settings]

    ax = labelled_axes(ax, ylabel="Loss")
    for name, values in zip(BiasVariance._fields, parts, strict=True):
        if name == "noise" and not values.any():
            continue  # The noise is 0 unless the decomposition was given `y_noiseless`.
        ax.plot(settings, values, marker="o", markersize=4, label=name.capitalize())
    add_legend(ax, "best")
    return ax


def _settings_and_parts(
    results: BiasVariance | Mapping[Hashable, BiasVariance], x: ArrayLike | None
) -> tuple[list[Any], np.ndarray]:
    """The settings, and a table of shape (parts of the loss, settings)."""
    settings: list[Any]
    if isinstance(results, Mapping):
        parts = np.array(list(results.values()), float).T
        settings = list(results)
    else:
        parts = np.array(results, float).reshape(len(results), -1)
        settings = list(range(parts.shape[1])) if x is None else np.ravel(x).tolist()
    if parts.shape != (len(BiasVariance._fields), len(settings)):
        raise ValueError(f"There are {len(settings)} settings, for results of shape {parts.shape}.")
    return settings, parts
