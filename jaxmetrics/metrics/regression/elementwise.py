"""Errors with the shape of their inputs."""

from typing import Unpack

import numpy as np

from jaxmetrics.core.bind import bind
from jaxmetrics.core.by_row import compute_rows
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.prepare import prepare
from jaxmetrics.core.registry import resolve
from jaxmetrics.inputs.argument import ANY_ENTRY, Argument
from jaxmetrics.inputs.types import ArrayLike, MetricFunction, Score
from jaxmetrics.metrics.regression.errors import mean_absolute_error, mean_squared_error


def _elementwise(
    mean: MetricFunction, y_true: ArrayLike, y_pred: ArrayLike, rows: RowOptions
) -> Score:
    shape = min((Argument("An input", x, ANY_ENTRY).shape for x in (y_true, y_pred)), key=len)
    keywords = {"sample_ndim": min(len(shape), 1), **rows, "multioutput": "raw_values"}
    data, options = bind(resolve(mean).definition, mean.__name__, (y_true, y_pred), keywords)
    terms = compute_rows(prepare([resolve(mean).with_options(options)], data))
    return terms.item() if isinstance(terms, np.ndarray) and not shape else terms.reshape(shape)


@documented
def squared_error(y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]) -> Score:
    """(y_true − y_pred)² for each entry, times its row's weight, and 0 where it is masked.

    Args:
        y_true: The true values, of any shape.
        y_pred: The predicted values, in the same shape.

    Returns:
        An array of that shape.

    >>> jm.squared_error([1, 2], [1, 5])
    array([0., 9.])
    """
    return _elementwise(mean_squared_error, y_true, y_pred, rows)


@documented
def absolute_error(y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]) -> Score:
    """|y_true − y_pred| for each entry, times its row's weight, and 0 where it is masked.

    Args:
        y_true: The true values, of any shape.
        y_pred: The predicted values, in the same shape.

    Returns:
        An array of that shape.

    >>> jm.absolute_error([1, 2], [1, 5])
    array([0., 3.])
    """
    return _elementwise(mean_absolute_error, y_true, y_pred, rows)
