"""Errors with the shape of their inputs."""

from typing import Any, Unpack

import numpy as np

from jaxmetrics.definition.metric import Metric, bind
from jaxmetrics.definition.options import ArrayLike, RowOptions
from jaxmetrics.definition.recipe import resolve
from jaxmetrics.definition.rowwise import compute_rows
from jaxmetrics.metrics.errors import mean_absolute_error, mean_squared_error


def _elementwise(mean: Metric, y_true: Any, y_pred: Any, rows: RowOptions) -> Any:
    shape = min(np.shape(y_true), np.shape(y_pred), key=len)
    keywords = {"sample_ndim": min(len(shape), 1), **rows, "multioutput": "raw_values"}
    terms = compute_rows(bind(resolve(mean).definition, (y_true, y_pred), keywords))
    return terms.item() if isinstance(terms, np.ndarray) and not shape else terms.reshape(shape)


def squared_error(y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]) -> Any:
    """(y_true − y_pred)² for each entry, times its row's weight, and 0 in a masked row.

    >>> jm.squared_error([1, 2], [1, 5])
    array([0., 9.])
    """
    return _elementwise(mean_squared_error, y_true, y_pred, rows)


def absolute_error(y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]) -> Any:
    """|y_true − y_pred| for each entry, times its row's weight, and 0 in a masked row.

    >>> jm.absolute_error([1, 2], [1, 5])
    array([0., 3.])
    """
    return _elementwise(mean_absolute_error, y_true, y_pred, rows)
