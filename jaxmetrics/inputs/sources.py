"""Columns that are given by name, and the frames that hold them, in chunks of a useful size."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.inputs.containers import as_frame, batches_of, without_views
from jaxmetrics.inputs.frames import by_column
from jaxmetrics.inputs.host import preview
from jaxmetrics.statistics.base import PyTree

CHUNK_ROWS, CHUNK_BYTES = 2**18, 2**24
Selection = tuple[Hashable, ...]


class Columns(NamedTuple):
    """Which columns hold each argument and each model. Several make a table."""

    arguments: dict[str, Selection]
    models: dict[str, Selection]

    @classmethod
    def of(cls, predictions: PyTree, **arguments: PyTree) -> "Columns":
        if not isinstance(predictions, Mapping):
            predictions = {x: x for x in _selection("predictions", predictions)}
        if not predictions:
            raise ValueError("The dict of models is empty.")
        return cls(
            {k: _selection(k, x) for k, x in arguments.items() if x is not None},
            {k: _selection("predictions", x) for k, x in predictions.items()},
        )

    def names(self, *but: str) -> list[Hashable]:
        """Each once, less those that only these arguments need."""
        own = [x for k, x in self.arguments.items() if k not in but]
        return list(dict.fromkeys(x for y in (*own, *self.models.values()) for x in y))

    def argument(self, frame: Any, name: str) -> PyTree:
        return selected(frame, self.arguments[name]) if name in self.arguments else None

    def by(self, frame: Any) -> dict[Hashable, PyTree] | None:
        return {x: selected(frame, (x,)) for x in self.arguments.get("by", ())} or None

    def predictions(self, frame: Any) -> dict[str, PyTree]:
        if all(x == (name,) for name, x in self.models.items()):
            return by_column(frame[:, list(map(frame.columns.index, self.models))].to_native())
        return {name: selected(frame, x) for name, x in self.models.items()}

    def described(self, model: str) -> str:
        """For a message: the columns that the arguments in it stand for."""
        own = self.arguments | {"the prediction": self.models[model]}
        return ", ".join(
            f"{k} is {' and '.join(map(repr, x))}" for k, x in own.items() if k != "by"
        )


def _selection(argument: str, given: PyTree) -> Selection:
    listed = given if isinstance(given, list | tuple) else (given,)
    names = tuple(x.item() if isinstance(x, np.generic) else x for x in listed)
    if not names or not all(type(x) in (str, int) for x in names):
        raise TypeError(f"With data=, {argument} takes the name of a column, or a list of names.")
    if len(set(names)) < len(names):
        raise ValueError(f"{argument} lists a column twice: {preview(names)}.")
    return names


def selected(frame: Any, names: Selection) -> PyTree:
    own = frame.get_column(names[0]) if len(names) == 1 else select(frame, names)
    return own.to_native()


def select(frame: Any, names: Sequence[Hashable], holder: str = "data") -> Any:
    known = frame.columns
    if missing := [x for x in names if x not in known]:
        raise ValueError(f"{holder} has no column {missing[0]!r}, but {preview(known)}.")
    return frame[:, list(map(known.index, names))]


class Chunk(NamedTuple):
    """Some rows as a narwhals frame, and the batches in which they came: each run's and its end."""

    frame: Any
    numbers: np.ndarray
    ends: np.ndarray
    narrowed: Mapping[Hashable, Any] = MappingProxyType({})  # The types that `compact` replaced.

    @property
    def size(self) -> int:
        return len(self.frame)

    @property
    def batch(self) -> np.ndarray:
        """Each row's."""
        return self.numbers.repeat(np.diff(self.ends, prepend=0))

    def take(self, rows: np.ndarray | slice) -> "Chunk":
        import narwhals

        batch = self.batch[rows]
        last = np.flatnonzero(np.diff(batch, append=np.int32(0)))
        frame = narwhals.maybe_reset_index(self.frame[rows])
        return Chunk(frame, batch[last], last + 1, self.narrowed)

    def compact(self, names: Sequence[Hashable]) -> "Chunk":
        """Only these columns, with a byte for each small integer until the rows are `joined`."""
        import narwhals

        frame = select(self.frame, names)
        narrowed = {x.name: x.dtype for x in frame.iter_columns() if _fits_a_byte(x)}
        frame = _cast(frame, dict.fromkeys(narrowed, narwhals.Int8))
        return self._replace(frame=frame, narrowed=narrowed)

    @staticmethod
    def joined(chunks: Sequence["Chunk"]) -> "Chunk":
        """In the types in which the rows came."""
        import narwhals

        frames = [_cast(x.frame, x.narrowed) for x in chunks]
        starts = np.cumsum([0, *(x.size for x in chunks)])
        return Chunk(
            narwhals.maybe_reset_index(narwhals.concat(frames) if frames[1:] else frames[0]),
            np.concatenate([x.numbers for x in chunks]),
            np.concatenate([x.ends + start for x, start in zip(chunks, starts, strict=False)]),
        )


def _fits_a_byte(column: Any) -> bool:
    if not column.dtype.is_signed_integer() or column.null_count():
        return False
    return bool(column.min() > -128 and column.max() < 128)


def _cast(frame: Any, types: Mapping[Hashable, Any]) -> Any:
    columns = [frame.get_column(name).cast(dtype) for name, dtype in types.items()]
    return frame.with_columns(*columns) if columns else frame


def chunk_rows(frame: Any) -> int:
    """So many rows like these make a chunk."""
    head = frame[np.arange(min(len(frame), 256))]
    return min(CHUNK_ROWS, max(CHUNK_BYTES * len(head) // max(int(head.estimated_size()), 1), 256))


def chunks_of(source: PyTree, names: Sequence[Hashable]) -> Iterator[Chunk]:
    """These columns of every batch, with small batches joined and large ones cut."""
    waiting, rows, size = list[Chunk](), 0, 0
    _require_batches(source)
    for number, frame in _checked(batches_of(source, names), names):
        size = size or chunk_rows(frame)
        for start in range(0, len(frame), 2 * size):
            part = _copied(frame[start : start + 2 * size])
            waiting.append(Chunk(part, np.array([number], np.int32), np.array([len(part)])))
            if (rows := rows + len(part)) >= size:
                yield Chunk.joined(waiting)
                waiting, rows = [], 0
    if waiting:
        yield Chunk.joined(waiting)


def _require_batches(source: PyTree) -> None:
    from narwhals.dependencies import is_polars_lazyframe

    if is_polars_lazyframe(source) and not hasattr(source, "collect_batches"):
        raise TypeError(
            "A lazy frame is read in batches, which needs Polars 1.34 or later. Upgrade it, or "
            "pass data=frame.collect()."
        )


def _copied(frame: Any) -> Any:
    """A source may fill the same buffer for its next batch.

    The libraries' own copies share memory, and so may a selection of all rows in their order.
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


def _are_alike(first: Any, second: Any) -> bool:
    """Whether a pandas column of objects is called text depends on the rows that are looked at."""
    import narwhals

    return first == second or all(x in (narwhals.String, narwhals.Object) for x in (first, second))


def _checked(batches: Iterable[object], names: Sequence[Hashable]) -> Iterator[tuple[int, Any]]:
    first = None
    for number, batch in enumerate(batches, start=1):
        if (frame := as_frame(batch)) is None:
            raise TypeError(
                f"Batch {number} of data is a {type(batch).__name__}, and no data frame."
            )
        if not len(frame):
            continue
        frame = without_views(select(frame, names, f"Batch {number} of data"))
        library, schema = first = first or (frame.implementation, frame.schema)
        if frame.implementation != library:
            raise TypeError(
                f"Batch {number} is from {frame.implementation}, the first from {library}."
            )
        for name, dtype in frame.schema.items():
            if not _are_alike(dtype, schema[name]):
                raise ValueError(
                    f"In batch {number} the column {name!r} holds {dtype}, but in the first it "
                    f"held {schema[name]}. Give every batch the same types, as with a CSV "
                    "reader's dtype=."
                )
        yield number, frame
