"""Rows of several lengths, such as sentences of words or the boxes of each image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Any

import jax
import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.containers.numpy_parts import Parts, from_objects, if_any, is_null
from jaxmetrics.inputs.containers.take_apart import as_plain_array, take_apart
from jaxmetrics.inputs.types import Shape

# Gives the items of a row that is no list, as `str.split` does for a sentence. None is a null.
RowSplitter = Callable[[object], Sequence[object] | None]


@dataclass(frozen=True, kw_only=True)
class Ragged:
    """The items of all rows end to end, in NumPy, so that no short row is padded.

    Attributes:
        values: The items, along axis 0. An item may have axes of its own, as a box has corners.
        lengths: The number of each row's items, in the shape of the samples.
    """

    values: np.ndarray
    lengths: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        """Where each row's items begin among the values."""
        ends = self.lengths.cumsum().reshape(self.lengths.shape)
        return ends - self.lengths

    @property
    def row_of_item(self) -> np.ndarray:
        """For each value, its row, with the sample axes joined."""
        return np.arange(self.lengths.size).repeat(self.lengths.ravel())

    def take(self, rows: np.ndarray) -> "Ragged":
        """These rows, which may repeat, in the shape of `rows`. The sample axes count as one."""
        lengths = np.asarray(self.lengths.ravel()[rows])
        new_starts = lengths.cumsum() - lengths.ravel()
        shifts = self.starts.ravel()[rows].ravel() - new_starts
        places = np.arange(lengths.sum()) + shifts.repeat(lengths.ravel())
        return Ragged(values=self.values[places], lengths=lengths)

    def only(self, is_kept: np.ndarray) -> "Ragged":
        """Without the other values, so that their rows are shorter."""
        lengths = np.bincount(self.row_of_item[is_kept], minlength=self.lengths.size)
        return Ragged(values=self.values[is_kept], lengths=lengths.reshape(self.lengths.shape))

    def padded(self, filler: float) -> np.ndarray:
        """A table that `jit` can take, as wide as the longest row and at least 1."""
        width = int(self.lengths.max(initial=1))
        dtype = np.result_type(self.values, np.min_scalar_type(filler))
        table = np.full((*self.lengths.shape, width, *self.values.shape[1:]), filler, dtype)
        table[np.arange(width) < self.lengths[..., None]] = self.values
        return table


class RaggedArgument(Argument):
    """An argument that came as a list for each row. It has the shape of the samples.

    `missing` marks the rows that are null, and `items` holds the entries of all the others.
    """

    def __init__(
        self, name: str, rows: np.ndarray, split_row: RowSplitter, where: np.ndarray | None
    ) -> None:
        lists = [row if _is_list(row) else split_row(row) for row in rows.ravel().tolist()]
        lengths = np.array([-1 if row is None else len(row) for row in lists], np.int64)
        is_no_list = (lengths < 0).reshape(rows.shape)
        lengths = np.maximum(lengths, 0)
        super().__init__(name, Parts(lengths.reshape(rows.shape), if_any(is_no_list)), where)
        if is_no_list.any():
            self._require_nulls(rows, is_no_list)
        filled: list[Any] = list(compress(lists, lengths.tolist()))
        self.items = Argument(name, _end_to_end(name, filled))
        self.is_text = self.items.is_text
        self._where = where

    @cached_property
    def present_items(self) -> Argument:
        """`items`, which know the mask. That may go by row, or by cell of the padded table."""
        if self._where is None or self.present is None:
            return self.items
        ragged = self.ragged(self.items.parts.values)
        rows = ragged.row_of_item
        is_present = self.present.ravel()[rows]
        if self._where.ndim == self.ndim + 1:
            width = self._where.shape[-1]
            cells = np.broadcast_to(self._where, (*self.shape, width)).reshape(-1, width)
            places = np.arange(len(rows)) - ragged.starts.ravel()[rows]
            is_present = cells[rows, places.clip(max=width - 1)]
        return Argument(self.name, self.items.parts, is_present)

    def _require_nulls(self, rows: np.ndarray, is_no_list: np.ndarray) -> None:
        is_stray = is_no_list.copy()
        is_stray[is_no_list] = [not is_null(row) for row in rows[is_no_list]]
        if self.present is not None:
            is_stray &= self.present
        if is_stray.any():
            type_name = type(rows[is_stray][0]).__name__
            message = f"{self.name} needs a list for each row, but one is of the type {type_name}."
            raise self.error_at(is_stray, message)

    def ragged(self, values: np.ndarray | None = None) -> Ragged:
        """Its items as numbers, or these `values` in their place."""
        if values is None:
            values = self.items.numbers()
        return Ragged(values=values, lengths=self.parts.values)


def as_table(argument: Argument, filler: float, item_shape: Shape = ()) -> np.ndarray:
    """A ragged argument filled up to one width, and any other as the numbers that it holds.

    A row that is null becomes NaN, which a kind's checks refuse unless the row is masked.
    `item_shape`, such as (4,) for a box, gives the table its last axes even if no row has an item.
    """
    if not isinstance(argument, RaggedArgument):
        return argument.numbers()
    ragged = argument.ragged()
    if not len(ragged.values):
        ragged = argument.ragged(ragged.values.reshape(0, *item_shape))
    table = ragged.padded(filler)
    null_rows = argument.parts.missing
    if null_rows is None:
        return table
    further_axes = (1,) * (table.ndim - null_rows.ndim)
    return np.where(null_rows.reshape(null_rows.shape + further_axes), np.nan, table)


def _is_list(row: object) -> bool:
    return isinstance(row, (list, tuple)) or bool(getattr(row, "shape", ()))


def _end_to_end(name: str, rows: list[Any]) -> Parts:
    if not rows:
        return Parts(np.zeros(0, np.int64))
    arrays = [array for array in map(as_plain_array, rows) if array is not None]
    if len(arrays) == len(rows):
        return take_apart(name, np.concatenate(arrays))
    lists = (row.tolist() if hasattr(row, "tolist") else row for row in rows)
    # A tuple would be taken for one label, and not for an item's numbers.
    items = [list(item) if type(item) is tuple else item for item in chain.from_iterable(lists)]
    return from_objects(name, items, (len(items),))


def ragged_rows(name: str, value: object, sample_ndim: int) -> np.ndarray | None:
    """An array of objects with each sample's list, unless it is a plain array of its own."""
    if isinstance(value, jax.Array | str | RaggedArgument | None):
        return None
    if sample_ndim and _starts_with_string(value):
        return None
    try:
        parts = value.parts if isinstance(value, Argument) else take_apart(name, value)
    except ValueError:  # The lists have several lengths.
        return _as_objects(value, sample_ndim)
    return _rows_of_table(parts, sample_ndim)


def _starts_with_string(value: Any) -> bool:
    is_vector = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) == 1
    if not (is_vector and hasattr(value, "__len__")):
        return False
    return isinstance(next(iter(value), None), str)


def _as_objects(value: Any, sample_ndim: int) -> np.ndarray:
    if isinstance(value, list | tuple) and sample_ndim == 1 and not _is_column_of_lists(value):
        return np.fromiter(value, object, len(value))
    rows = np.asarray(value, object)
    is_column = rows.shape[sample_ndim:] == (1,)
    return rows[..., 0] if is_column else rows


def _is_column_of_lists(rows: Sequence[Any]) -> bool:
    """As in [[[1, 2]], [[3]]], where each row holds nothing but its list."""
    return all(isinstance(row, list | tuple) and len(row) == 1 for row in rows)


def _rows_of_table(parts: Parts, sample_ndim: int) -> np.ndarray | None:
    """A table stands for lists if it holds words, or is filled up with nulls, or has no columns."""
    samples = parts.values.shape[:sample_ndim]
    tail = parts.values.shape[sample_ndim:]
    if not tail:
        holds_tuples = any(isinstance(category, tuple) for category in parts.categories or ())
        return parts.as_objects() if holds_tuples else None
    if parts.columns and parts.values.dtype.kind == "f":  # In pandas a null is NaN.
        parts = parts._replace(missing=if_any(np.isnan(parts.values)))
    if len(tail) > 1 or not _stands_for_lists(parts, width=tail[0]):
        return None
    table = parts.as_objects()
    rows = (_without_padding(table[sample].tolist()) for sample in np.ndindex(samples))
    return np.fromiter(rows, object).reshape(samples)


def _stands_for_lists(table: Parts, width: int) -> bool:
    if not width:
        return True
    if not table.categories:
        return table.missing is not None
    return width > 1 and any(isinstance(category, str) for category in table.categories)


def _without_padding(row: list[Any]) -> list[Any] | None:
    """Nulls at the end are padding. A row of nothing else is null itself."""
    length = len(row)
    while length and row[length - 1] is None:
        length -= 1
    return None if row and not length else row[:length]
