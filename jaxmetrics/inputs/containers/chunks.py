"""The columns that a call with `data=` names, and that data's rows in chunks of a useful size.

Every frame here is a narwhals frame. What `selected` and `Columns` hand on is the library's own.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import chain
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.inputs.containers.model_columns import by_column
from jaxmetrics.inputs.containers.take_apart import as_frame, batches_of, without_views
from jaxmetrics.inputs.schema.label_lists import preview

# A chunk has at most so many rows, and fewer if they would take more than so many bytes.
CHUNK_ROWS = 2**18
CHUNK_BYTES = 2**24
FEWEST_CHUNK_ROWS = 256  # So many rows are also enough to estimate the size of a row from.
Selection = tuple[Hashable, ...]  # The names of some columns.


class ColumnChoice(NamedTuple):
    """Which columns hold each argument and each model. Several make a table."""

    arguments: dict[str, Selection]
    models: dict[str, Selection]

    @classmethod
    def from_names(cls, predictions: Any, **arguments: object) -> "ColumnChoice":
        """From the user's names of columns. A model without a name is called after its column."""
        if not isinstance(predictions, Mapping):
            predictions = {name: name for name in _selection("predictions", predictions)}
        if not predictions:
            raise ValueError("The dict of models is empty.")
        of_arguments = {
            argument: _selection(argument, names)
            for argument, names in arguments.items()
            if names is not None
        }
        of_models: dict[Any, Selection] = {
            model: _selection("predictions", names) for model, names in predictions.items()
        }
        return cls(arguments=of_arguments, models=of_models)

    def names(self, *skipped_arguments: str) -> list[Hashable]:
        """The name of each column, once, less those that only the skipped arguments need."""
        selections = [
            names for argument, names in self.arguments.items() if argument not in skipped_arguments
        ]
        return list(dict.fromkeys(chain(*selections, *self.models.values())))

    def argument(self, frame: Any, name: str) -> Any:
        """The series or the frame for this argument, or None if the call has none."""
        return selected(frame, self.arguments[name]) if name in self.arguments else None

    def by(self, frame: Any) -> dict[Hashable, Any] | None:
        """Each column that splits the rows into segments, or None if there is none."""
        names = self.arguments.get("by")
        if not names:
            return None
        return {name: selected(frame, (name,)) for name in names}

    def predictions(self, frame: Any) -> dict[str, Any]:
        """Each model's series or frame."""
        are_called_after_columns = all(names == (model,) for model, names in self.models.items())
        if are_called_after_columns:
            return by_column(frame[:, list(map(frame.columns.index, self.models))].to_native())
        return {model: selected(frame, names) for model, names in self.models.items()}

    def described(self, model: str) -> str:
        """Says, for a message, which columns the arguments and this model's prediction are."""
        selections = self.arguments | {"the prediction": self.models[model]}
        selections.pop("by", None)
        return ", ".join(
            f"{argument} is {' and '.join(map(repr, names))}"
            for argument, names in selections.items()
        )


def _selection(argument: str, value: object) -> Selection:
    """The names of columns that the user gave as this argument."""
    listed = value if isinstance(value, list | tuple) else (value,)
    names = tuple(name.item() if isinstance(name, np.generic) else name for name in listed)
    if not names or not all(type(name) in (str, int) for name in names):
        raise TypeError(f"With data=, {argument} takes the name of a column, or a list of names.")
    if len(set(names)) < len(names):
        raise ValueError(f"{argument} lists a column twice: {preview(names)}.")
    return names


def selected(frame: Any, names: Selection) -> Any:
    """One column as a series, or several as a frame, of the library that they came from."""
    columns = frame.get_column(names[0]) if len(names) == 1 else select(frame, names)
    return columns.to_native()


def select(frame: Any, names: Sequence[Hashable], holder: str = "data") -> Any:
    """The frame with only these columns. If one is missing, the error calls the frame `holder`."""
    available = frame.columns
    missing = [name for name in names if name not in available]
    if missing:
        raise ValueError(f"{holder} has no column {missing[0]!r}, but {preview(available)}.")
    return frame[:, list(map(available.index, names))]


class Chunk(NamedTuple):
    """Some rows, and the batches in which they came, so that an error can name its batch.

    Attributes:
        frame: The rows.
        numbers: For each run of rows that came in one batch, the number of that batch, from 1.
        ends: The row at which each such run ends.
        narrowed: The types that the columns had before `compact` replaced them.
    """

    frame: Any
    numbers: np.ndarray
    ends: np.ndarray
    narrowed: Mapping[Hashable, Any] = MappingProxyType({})

    @property
    def size(self) -> int:
        return len(self.frame)

    @property
    def batch(self) -> np.ndarray:
        """The number of each row's batch."""
        return self.numbers.repeat(np.diff(self.ends, prepend=0))

    def take(self, rows: np.ndarray | slice) -> "Chunk":
        import narwhals

        batch = self.batch[rows]
        last_of_runs = np.flatnonzero(np.diff(batch, append=np.int32(0)))  # No batch is number 0.
        return Chunk(
            frame=narwhals.maybe_reset_index(self.frame[rows]),
            numbers=batch[last_of_runs],
            ends=last_of_runs + 1,
            narrowed=self.narrowed,
        )

    def compact(self, names: Sequence[Hashable]) -> "Chunk":
        """Only these columns, with a byte for each small integer until the rows are `joined`."""
        import narwhals

        frame = select(self.frame, names)
        narrowed = {
            column.name: column.dtype for column in frame.iter_columns() if _fits_a_byte(column)
        }
        frame = _cast(frame, dict.fromkeys(narrowed, narwhals.Int8))
        return self._replace(frame=frame, narrowed=narrowed)

    @staticmethod
    def joined(chunks: Sequence["Chunk"]) -> "Chunk":
        """All their rows as one chunk, in the types in which they came."""
        import narwhals

        frames = [_cast(chunk.frame, chunk.narrowed) for chunk in chunks]
        frame = narwhals.concat(frames) if len(frames) > 1 else frames[0]
        starts = np.cumsum([0, *(chunk.size for chunk in chunks[:-1])])
        ends = [chunk.ends + start for chunk, start in zip(chunks, starts, strict=True)]
        return Chunk(
            frame=narwhals.maybe_reset_index(frame),
            numbers=np.concatenate([chunk.numbers for chunk in chunks]),
            ends=np.concatenate(ends),
        )


def _fits_a_byte(column: Any) -> bool:
    if not column.dtype.is_signed_integer() or column.null_count():
        return False
    return bool(column.min() > -128 and column.max() < 128)


def _cast(frame: Any, types: Mapping[Hashable, Any]) -> Any:
    columns = [frame.get_column(name).cast(dtype) for name, dtype in types.items()]
    return frame.with_columns(*columns) if columns else frame


def chunk_rows(frame: Any) -> int:
    """How many rows like these make a chunk."""
    head = frame[np.arange(min(len(frame), FEWEST_CHUNK_ROWS))]
    head_bytes = max(int(head.estimated_size()), 1)
    rows_that_fit = CHUNK_BYTES * len(head) // head_bytes
    return min(CHUNK_ROWS, max(rows_that_fit, FEWEST_CHUNK_ROWS))


def chunks_of(source: object, names: Sequence[Hashable]) -> Iterator[Chunk]:
    """These columns of every batch, with small batches joined and large ones cut."""
    waiting: list[Chunk] = []
    waiting_rows = 0
    size = 0
    for number, frame in _numbered_frames(batches_of(source, names), names):
        size = size or chunk_rows(frame)
        longest = 2 * size  # A batch that is only a little too large is not cut.
        for start in range(0, len(frame), longest):
            piece = _copied(frame[start : start + longest])
            numbers = np.array([number], np.int32)
            waiting.append(Chunk(piece, numbers=numbers, ends=np.array([len(piece)])))
            waiting_rows += len(piece)
            if waiting_rows >= size:
                yield Chunk.joined(waiting)
                waiting = []
                waiting_rows = 0
    if waiting:
        yield Chunk.joined(waiting)


def _copied(frame: Any) -> Any:
    """A true copy, because a source may fill the same buffer for its next batch.

    The libraries' own copies share memory, and so may a selection of all rows in their order. So
    this selects the first row twice, and then drops it once.
    """
    import narwhals

    with_spare_row = frame[np.arange(-1, len(frame)).clip(0)]
    frame = with_spare_row[1:]
    for column in frame.iter_columns():
        entries = column.to_list() if column.dtype == narwhals.Object else []
        if {np.ndarray, list} & set(map(type, entries)):  # They may be views of one table.
            copies = np.fromiter(map(copy, entries), object, len(entries))
            frame = frame.with_columns(
                narwhals.new_series(column.name, copies, backend=frame.implementation)
            )
    return frame


def _numbered_frames(
    batches: Iterable[object], names: Sequence[Hashable]
) -> Iterator[tuple[int, Any]]:
    """Each batch that has rows, with its number. All must have one library and the same types."""
    library = None
    types: Mapping[Hashable, Any] = {}
    for number, batch in enumerate(batches, start=1):
        frame = as_frame(batch)
        if frame is None:
            raise TypeError(
                f"Batch {number} of data is a {type(batch).__name__}, and no data frame."
            )
        if not len(frame):
            continue
        frame = without_views(select(frame, names, f"Batch {number} of data"))
        if library is None:
            library = frame.implementation
            types = frame.schema
        if frame.implementation != library:
            raise TypeError(
                f"Batch {number} is from {frame.implementation}, the first from {library}."
            )
        _require_types(frame, number, types)
        yield number, frame


def _require_types(frame: Any, number: int, first_types: Mapping[Hashable, Any]) -> None:
    for name, dtype in frame.schema.items():
        if not _are_same_type(dtype, first_types[name]):
            raise ValueError(
                f"In batch {number} the column {name!r} holds {dtype}, but in the first it "
                f"held {first_types[name]}. Give every batch the same types, as with a CSV "
                "reader's dtype=."
            )


def _are_same_type(first: Any, second: Any) -> bool:
    """Whether a pandas column of objects is called text depends on the rows that are looked at."""
    import narwhals

    text_types = (narwhals.String, narwhals.Object)
    return first == second or (first in text_types and second in text_types)
