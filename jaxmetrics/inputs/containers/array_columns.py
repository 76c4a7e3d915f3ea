"""One entry of a dict as a NumPy array with a row on axis 0, and how such columns are joined.

What NumPy would change, such as a huge integer among floats or lists of several lengths, is held as
objects.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from jaxmetrics.inputs.containers.numpy_parts import (
    Parts,
    exact_array,
    is_null,
    would_round_integers,
)
from jaxmetrics.inputs.containers.take_apart import take_apart

_PYTHON_TYPES = frozenset({type(None), bool, int, float, str, list, tuple})


def as_column(name: str, values: Any) -> np.ndarray:
    """The values of any array-like, with None for a null. Messages call it `name`."""
    if type(values) is np.ndarray and values.dtype.names is None:
        return values
    if isinstance(values, Sequence):
        return _from_rows(name, values)
    parts = take_apart(name, values)
    if parts.columns is not None:
        raise TypeError(
            f"{name} is a table with names of its own. Give each of its columns an entry in the "
            "dict, and list their names."
        )
    are_plain_numbers = parts.categories is None and parts.missing is None
    return np.asarray(parts.values) if are_plain_numbers else parts.as_objects()


def _from_rows(name: str, rows: Sequence[Any]) -> np.ndarray:
    row_types = set(map(type, rows))
    if str in row_types:  # NumPy would pad every text to the length of the longest.
        return _objects(rows)
    if not row_types <= _PYTHON_TYPES:
        rows = [_on_host(name, row) for row in rows]
    try:
        return exact_array(rows)
    except ValueError:  # The rows have several lengths.
        return _objects(rows)


def _on_host(name: str, row: Any) -> Any:
    """A tensor or another library's array as NumPy's, and anything else as it is."""
    is_array = hasattr(row, "__array__") and not isinstance(row, np.generic)
    return as_column(name, row)[()] if is_array else row


def _objects(rows: Any) -> np.ndarray:
    return np.fromiter(rows, object, len(rows))


def copied_column(column: np.ndarray) -> np.ndarray:
    """A copy that shares no list and no array with the column."""
    holds_rows = column.dtype == object and {np.ndarray, list} & set(map(type, column.flat))
    if not holds_rows:
        return column.copy()
    return _objects(list(map(_copied_row, column.flat))).reshape(column.shape)


def _copied_row(row: Any) -> Any:
    if isinstance(row, list):
        return list(map(_copied_row, row))
    return copied_column(row) if isinstance(row, np.ndarray) else row


def type_name(column: np.ndarray) -> str | None:
    """Whether it holds numbers or text, by its first value that is no null. Otherwise None."""
    for value in column.flat:
        if isinstance(value, str):
            return "text"
        if isinstance(value, list | tuple | np.ndarray):
            return None
        if not is_null(value):
            return "numbers" if isinstance(value, Real | np.bool_) else None
    return None


def joined_columns(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One after another, in a type that changes no value."""
    if len({column.shape[1:] for column in columns}) > 1:
        return _objects([row for column in columns for row in _rows_of(column)])
    kinds = {column.dtype.kind for column in columns}
    if len(kinds) == 1:
        return np.concatenate(columns)
    if kinds <= set("biuf") and not would_round_integers(list(map(Parts, columns))):
        return np.concatenate(columns)
    return np.concatenate(list(map(_as_objects, columns)))


def _rows_of(column: np.ndarray) -> list[Any]:
    return _as_objects(column).tolist()


def _as_objects(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "mM":  # NumPy would turn nanoseconds into integers.
        return _objects(column.ravel()).reshape(column.shape)
    return column.astype(object, copy=False)
