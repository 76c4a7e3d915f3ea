"""`ArrayTable`: the rows of a dict of arrays. It has the methods of `FrameTable`."""

from collections.abc import Hashable, Mapping, Sequence, Set, Sized
from functools import cached_property
from typing import Any, cast

import numpy as np

from jaxmetrics.inputs.containers.array_columns import (
    as_column,
    copied_column,
    joined_columns,
    type_name,
)
from jaxmetrics.inputs.containers.frame_table import FrameTable
from jaxmetrics.inputs.containers.named_columns import NamedColumns
from jaxmetrics.inputs.containers.take_apart import as_categorical_series, labelled_axes

OBJECT_BYTES = 64  # A guess at the size of a Python object in a column.


class ArrayTable:
    """Needs no library of data frames.

    `arrays` are the user's values until `select` has checked them and made them NumPy's, so that
    columns that a call does not name may hold anything. `narrowed` has the types that columns had
    before `compact` replaced them.
    """

    library = "a dict"

    def __init__(
        self, arrays: Mapping[Hashable, Any], narrowed: Mapping[Hashable, Any] | None = None
    ) -> None:
        self.arrays = arrays
        self.narrowed = narrowed or {}

    def __len__(self) -> int:
        return next((len(values) for values in self.arrays.values() if _has_rows(values)), 0)

    @property
    def columns(self) -> list[Hashable]:
        return list(self.arrays)

    @property
    def nbytes(self) -> int:
        return sum(map(_bytes_of, self.arrays.values()))

    @cached_property
    def types(self) -> dict[Hashable, str]:
        """The columns that are known to hold numbers, or text."""
        names = {name: type_name(array) for name, array in self.arrays.items()}
        return {name: words for name, words in names.items() if words}

    def column(self, name: Hashable) -> Any:
        return self.arrays[name]

    def native(self) -> NamedColumns:
        return NamedColumns(dict(self.arrays))

    def select(self, names: Sequence[Hashable], holder: str) -> "ArrayTable | FrameTable":
        entries = {name: self.arrays[name] for name in names}
        _require_columns(entries, holder)
        _require_one_index(entries, holder)
        arrays = {
            name: as_column(f"The column {name!r}", values) for name, values in entries.items()
        }
        categoricals = {
            name: series
            for name, values in entries.items()
            if (series := as_categorical_series(values)) is not None
        }
        if categoricals:
            return _frame_around(categoricals, arrays)
        return ArrayTable(arrays, self.narrowed)

    def take(self, rows: np.ndarray | slice) -> "ArrayTable":
        return ArrayTable({name: x[rows] for name, x in self.arrays.items()}, self.narrowed)

    def copied(self) -> "ArrayTable":
        """A true copy, because a source may fill the same buffer for its next batch."""
        arrays = {name: copied_column(array) for name, array in self.arrays.items()}
        return ArrayTable(arrays, self.narrowed)

    def compact(self) -> "ArrayTable":
        """With a byte for each small integer until the rows are `joined`."""
        narrowed = {name: x.dtype for name, x in self.arrays.items() if _fits_a_byte(x)}
        narrow_arrays = {name: self.arrays[name].astype(np.int8) for name in narrowed}
        return ArrayTable({**self.arrays, **narrow_arrays}, {**narrowed, **self.narrowed})

    @staticmethod
    def joined(tables: Sequence["ArrayTable"]) -> "ArrayTable":
        return ArrayTable(
            {
                name: joined_columns([table._widened(name) for table in tables])
                for name in tables[0].arrays
            }
        )

    def _widened(self, name: Hashable) -> np.ndarray:
        array = self.arrays[name]
        return array.astype(self.narrowed[name]) if name in self.narrowed else array


def _has_rows(values: object) -> bool:
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Sized):
        return False
    return getattr(values, "ndim", 1) > 0


def _require_columns(entries: Mapping[Hashable, Any], holder: str) -> None:
    for name, values in entries.items():
        if not _has_rows(values):
            raise TypeError(
                f"{holder} has a single {type(values).__name__} as its column {name!r}, and no "
                "array with an entry for each row. If the dict is one row, pass batches of rows, "
                "such as a Hugging Face data set's .iter(batch_size=10_000)."
            )
    lengths = {name: len(values) for name, values in entries.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"{holder} has columns of different lengths: {lengths}. Give each one entry for each "
            "row. If the dict is one row, pass batches of rows."
        )


def _require_one_index(entries: Mapping[Hashable, Any], holder: str) -> None:
    """Rows are paired by position, which is wrong for series that are in different orders."""
    indexes = [
        (name, index)
        for name, values in entries.items()
        for _, index in labelled_axes(values)[:1]
        if index is not None
    ]
    for name, index in indexes[1:]:
        first_name, first_index = indexes[0]
        if not index.equals(first_index):
            raise ValueError(
                f"{holder} has different indexes in its columns {first_name!r} and {name!r}. Align "
                "them, or pass their .to_numpy() to pair the rows by position."
            )


def _frame_around(
    categoricals: Mapping[Hashable, Any], arrays: Mapping[Hashable, np.ndarray]
) -> FrameTable:
    """Only a series' own library keeps the order of its categories, so the table becomes theirs."""
    import narwhals

    library = next(iter(categoricals.values())).implementation
    columns = []
    for name, array in arrays.items():
        if name in categoricals:
            columns.append(narwhals.maybe_reset_index(categoricals[name]).alias(name))
        else:
            values = _for_series(array, library.is_pandas())
            columns.append(narwhals.new_series(cast(str, name), values, backend=library))
    frame = narwhals.concat([column.to_frame() for column in columns], how="horizontal")
    return FrameTable(frame)


def _for_series(array: np.ndarray, is_pandas: bool) -> Any:
    """Pandas would round a list's integers beside a null, and the others take no objects."""
    is_taken = array.ndim == 1 and (is_pandas or array.dtype != object)
    return array if is_taken else array.tolist()


def _bytes_of(array: np.ndarray) -> int:
    return array.size * OBJECT_BYTES if array.dtype == object else array.nbytes


def _fits_a_byte(array: np.ndarray) -> bool:
    if array.dtype.kind != "i" or not array.size:
        return False
    return bool(array.min() > -128 and array.max() < 128)
