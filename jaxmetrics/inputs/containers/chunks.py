"""The columns that a call with `data=` names, and that data's rows in chunks of a useful size.

Every frame here is a `Table`. What `selected` and `ColumnChoice` hand on is the library's own.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.inputs.containers.array_table import ArrayTable
from jaxmetrics.inputs.containers.frame_table import FrameTable, frame_with
from jaxmetrics.inputs.containers.model_columns import by_column
from jaxmetrics.inputs.containers.sources import batches_of, require_columns
from jaxmetrics.inputs.containers.take_apart import as_frame, as_lazy_frame
from jaxmetrics.inputs.schema.label_lists import preview

# A chunk has at most so many rows, and fewer if they would take more than so many bytes.
CHUNK_ROWS = 2**18
CHUNK_BYTES = 2**24
FEWEST_CHUNK_ROWS = 256
Selection = tuple[Hashable, ...]  # The names of some columns.
Table = FrameTable | ArrayTable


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

    def argument(self, frame: Table, name: str) -> Any:
        """The series or the frame for this argument, or None if the call has none."""
        return selected(frame, self.arguments[name]) if name in self.arguments else None

    def by(self, frame: Table) -> dict[Hashable, Any] | None:
        """Each column that splits the rows into segments, or None if there is none."""
        names = self.arguments.get("by")
        if not names:
            return None
        return {name: selected(frame, (name,)) for name in names}

    def predictions(self, frame: Table) -> dict[str, Any]:
        """Each model's series or frame."""
        are_called_after_columns = all(names == (model,) for model, names in self.models.items())
        if are_called_after_columns:
            return by_column(select(frame, list(self.models)).native())
        return {model: selected(frame, names) for model, names in self.models.items()}

    def described(self, *models: str) -> str:
        """Says, for a message, which columns the arguments and these models' predictions are."""
        predictions = tuple(name for model in models for name in self.models[model])
        selections = self.arguments | {"the prediction": predictions}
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


def as_table(data: object) -> Table | None:
    """The table that a frame or a dict of arrays is, to `select` from. None for anything else."""
    if isinstance(data, FrameTable | ArrayTable):
        return data
    if isinstance(data, Mapping):
        return ArrayTable(data)
    frame = as_frame(data)
    return None if frame is None else FrameTable(frame)


def selected(frame: Table, names: Selection) -> Any:
    """One column as a series, or several as a frame, of the library that they came from."""
    return frame.column(names[0]) if len(names) == 1 else select(frame, names).native()


def select(frame: Any, names: Sequence[Hashable], holder: str = "data") -> Any:
    """A table or a narwhals frame with only these columns. An error calls it `holder`."""
    require_columns(names, frame.columns, holder)
    if isinstance(frame, FrameTable | ArrayTable):
        return frame.select(names, holder)
    return frame_with(frame, names)


class Chunk(NamedTuple):
    """Some rows, and the batches in which they came, so that an error can name its batch.

    Attributes:
        frame: The rows.
        numbers: For each run of rows that came in one batch, the number of that batch, from 1.
        ends: The row at which each such run ends.
    """

    frame: Table
    numbers: np.ndarray
    ends: np.ndarray

    @property
    def size(self) -> int:
        return len(self.frame)

    @property
    def batch(self) -> np.ndarray:
        """The number of each row's batch."""
        return self.numbers.repeat(np.diff(self.ends, prepend=0))

    @property
    def nbytes(self) -> int:
        """An estimate of the memory that the rows take."""
        return self.frame.nbytes + self.numbers.nbytes + self.ends.nbytes

    def take(self, rows: np.ndarray | slice) -> "Chunk":
        if len(self.numbers) == 1:
            frame = self.frame.take(rows)
            return Chunk(frame, self.numbers, ends=np.array([len(frame)]))
        places = np.arange(self.size)[rows] if isinstance(rows, slice) else rows
        batch = self.numbers[self.ends.searchsorted(places, side="right")]
        last_of_runs = np.flatnonzero(np.diff(batch, append=np.int32(0)))  # No batch is number 0.
        return Chunk(self.frame.take(rows), numbers=batch[last_of_runs], ends=last_of_runs + 1)

    def compact(self, names: Sequence[Hashable]) -> "Chunk":
        """Only these columns, with a byte for each small integer until the rows are `joined`."""
        return self._replace(frame=select(self.frame, names).compact())

    @staticmethod
    def joined(chunks: Sequence["Chunk"]) -> "Chunk":
        """All their rows as one chunk, in the types in which they came, which must agree."""
        frames: list[Any] = [chunk.frame for chunk in chunks]
        common_types = _CommonTypes("an earlier one")
        for frame in frames:
            common_types.require(frame, "one part of the data")
        starts = np.cumsum([0, *(chunk.size for chunk in chunks[:-1])])
        ends = [chunk.ends + start for chunk, start in zip(chunks, starts, strict=True)]
        return Chunk(
            frame=frames[0].joined(frames),
            numbers=np.concatenate([chunk.numbers for chunk in chunks]),
            ends=np.concatenate(ends),
        )


class _CommonTypes:
    """The library and the columns' types of some tables, which messages call `earlier`."""

    def __init__(self, earlier: str) -> None:
        self.earlier = earlier
        self.library = ""
        self.types: dict[Hashable, str] = {}

    def require(self, frame: Table, holder: str) -> None:
        """Raise unless this table agrees with those before it."""
        self.library = self.library or frame.library
        if frame.library != self.library:
            raise TypeError(
                f"{holder.capitalize()} is from {frame.library}, {self.earlier} from "
                f"{self.library}. Pass the columns {preview(frame.columns)} in one kind of table."
            )
        for name, dtype in frame.types.items():
            if self.types.setdefault(name, dtype) != dtype:
                raise ValueError(
                    f"In {holder} the column {name!r} holds {dtype}, but in {self.earlier} it "
                    f"held {self.types[name]}. Give every batch the same types, as with a CSV "
                    "reader's dtype=."
                )


def chunk_rows(frame: Table) -> int:
    """How many rows like these make a chunk."""
    rows_that_fit = CHUNK_BYTES * len(frame) // max(frame.nbytes, 1)
    return min(CHUNK_ROWS, max(rows_that_fit, FEWEST_CHUNK_ROWS))


def chunks_of(source: object, names: Sequence[Hashable]) -> Iterator[Chunk]:
    """These columns of every batch, with small batches joined and large ones cut.

    A table in memory is batch 1.
    """
    waiting: list[Chunk] = []
    waiting_rows = 0
    size = 0
    may_refill = as_lazy_frame(source) is None  # A query's batches are new each time.
    for number, frame in _numbered_frames(source, names):
        size = size or chunk_rows(frame)
        longest = 2 * size  # A batch that is only a little too large is not cut.
        for start in range(0, len(frame), longest):
            piece = frame.take(slice(start, start + longest))
            if may_refill:
                piece = piece.copied()
            numbers = np.array([number], np.int32)
            waiting.append(Chunk(piece, numbers=numbers, ends=np.array([len(piece)])))
            waiting_rows += len(piece)
            if waiting_rows >= size:
                yield Chunk.joined(waiting)
                waiting = []
                waiting_rows = 0
    if waiting:
        yield Chunk.joined(waiting)


def _numbered_frames(source: object, names: Sequence[Hashable]) -> Iterator[tuple[int, Table]]:
    """Each batch that has rows, with its number. All must have one library and the same types."""
    table = as_table(source)
    if table is not None:
        yield 1, select(table, names)
        return
    common_types = _CommonTypes("the first")
    for number, frame in _selected_batches(batches_of(source, names), names):
        common_types.require(frame, f"batch {number}")
        yield number, frame


def _selected_batches(
    batches: Iterable[object], names: Sequence[Hashable]
) -> Iterator[tuple[int, Table]]:
    for number, batch in enumerate(batches, start=1):
        frame = as_table(batch)
        if frame is None:
            raise TypeError(
                f"Batch {number} of data is a {type(batch).__name__}, and no data frame or dict "
                "of arrays."
            )
        if isinstance(frame, FrameTable) and not len(frame):  # It may well lack columns too.
            continue
        frame = select(frame, names, f"Batch {number} of data")
        if len(frame):
            yield number, frame
