"""`FrameTable`: the rows of a data frame of any library. `ArrayTable` has the same methods."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from jaxmetrics.inputs.containers.array_columns import copied_column
from jaxmetrics.inputs.containers.take_apart import as_frame, take_rows, without_views

SAMPLE_ROWS = 256  # So many rows are enough to estimate the size of a row from.


class FrameTable:
    """Holds a narwhals frame, and hands on the series and frames of the library behind it.

    `narrowed` has the types that columns had before `compact` replaced them.
    """

    def __init__(self, frame: Any, narrowed: Mapping[Hashable, Any] | None = None) -> None:
        self.frame = frame
        self.narrowed = narrowed or {}

    def __len__(self) -> int:
        return len(self.frame)

    def __reduce__(self) -> tuple[Any, ...]:
        """Arrow would pickle the whole buffer that a slice is a view of."""
        return _from_native, (self.copied().native(), self.narrowed)

    @property
    def columns(self) -> list[Hashable]:
        return self.frame.columns

    @property
    def library(self) -> str:
        return str(self.frame.implementation)

    @cached_property
    def nbytes(self) -> int:
        """Estimated from the first rows, because pandas would look at every object."""
        head = self.frame[np.arange(min(len(self), SAMPLE_ROWS))]
        return int(head.estimated_size()) * len(self) // max(len(head), 1)

    @cached_property
    def types(self) -> dict[Hashable, str]:
        """Each column's type, in words that are equal if two columns can be joined."""
        schema = self.frame.schema
        return {name: _type_name(self.narrowed.get(name, schema[name])) for name in schema}

    def column(self, name: Hashable) -> Any:
        return self.frame.get_column(name).to_native()

    def native(self) -> Any:
        return self.frame.to_native()

    def select(self, names: Sequence[Hashable], holder: str) -> "FrameTable":
        narrowed = {name: dtype for name, dtype in self.narrowed.items() if name in names}
        return FrameTable(without_views(frame_with(self.frame, names)), narrowed)

    def take(self, rows: np.ndarray | slice) -> "FrameTable":
        import narwhals

        return FrameTable(narwhals.maybe_reset_index(self.frame[rows]), self.narrowed)

    def copied(self) -> "FrameTable":
        """A true copy, because a source may fill the same buffer for its next batch.

        The libraries' own copies share memory, and so may a selection of all rows in their order.
        So this selects the first row twice, and then drops it once.
        """
        import narwhals

        if not len(self):  # Narwhals would take a slice.
            return FrameTable(as_frame(take_rows(self.native(), np.arange(0))), self.narrowed)
        with_spare_row = self.frame[np.arange(-1, len(self)).clip(0)]
        frame = with_spare_row[1:]
        for column in frame.iter_columns():
            entries = column.to_list() if column.dtype == narwhals.Object else []
            if {np.ndarray, list} & set(map(type, entries)):  # They may be views of one table.
                copies = copied_column(np.fromiter(entries, object, len(entries)))
                frame = frame.with_columns(
                    narwhals.new_series(column.name, copies, backend=frame.implementation)
                )
        return FrameTable(narwhals.maybe_reset_index(frame), self.narrowed)

    def compact(self) -> "FrameTable":
        """With a byte for each small integer until the rows are `joined`."""
        import narwhals

        narrowed = {x.name: x.dtype for x in self.frame.iter_columns() if _fits_a_byte(x)}
        frame = _cast(self.frame, dict.fromkeys(narrowed, narwhals.Int8))
        return FrameTable(frame, {**narrowed, **self.narrowed})

    @staticmethod
    def joined(tables: Sequence["FrameTable"]) -> "FrameTable":
        import narwhals

        frames = [_cast(table.frame, table.narrowed) for table in tables]
        frame = narwhals.concat(_with_same_categories(frames)) if len(frames) > 1 else frames[0]
        return FrameTable(narwhals.maybe_reset_index(frame))


def frame_with(frame: Any, names: Sequence[Hashable]) -> Any:
    """These columns of a narwhals frame, whose own `select` takes no numbers as names."""
    return frame[:, list(map(frame.columns.index, names))]


def _from_native(native: Any, narrowed: Mapping[Hashable, Any]) -> FrameTable:
    return FrameTable(as_frame(native), narrowed)


def _type_name(dtype: Any) -> str:
    """Whether a pandas column of objects is called text depends on the rows that are looked at."""
    import narwhals

    return "String or objects" if dtype in (narwhals.String, narwhals.Object) else str(dtype)


def _fits_a_byte(column: Any) -> bool:
    if not len(column) or not column.dtype.is_signed_integer() or column.null_count():
        return False
    return bool(column.min() > -128 and column.max() < 128)


def _cast(frame: Any, types: Mapping[Hashable, Any]) -> Any:
    columns = [frame.get_column(name).cast(dtype) for name, dtype in types.items()]
    return frame.with_columns(*columns) if columns else frame


def _with_same_categories(frames: list[Any]) -> list[Any]:
    """Pandas would give a column another type on joining, if its categories differed."""
    import narwhals

    if not frames[0].implementation.is_pandas():
        return frames
    names = [name for name, dtype in frames[0].schema.items() if dtype == narwhals.Categorical]
    for name in names:
        columns = [frame.to_native()[name].cat for frame in frames]
        categories = reduce(lambda a, b: a.union(b), (column.categories for column in columns))
        frames = [
            frame.with_columns(
                narwhals.from_native(column.set_categories(categories), series_only=True)
            )
            for frame, column in zip(frames, columns, strict=True)
        ]
    return frames
