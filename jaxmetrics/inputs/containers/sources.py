"""The batches of whatever `data=` is, if it is no table in memory. Nothing here is collected."""

from collections.abc import Hashable, Iterable, Sequence
from importlib.util import find_spec
from typing import Any

from jaxmetrics.inputs.containers.take_apart import as_lazy_frame
from jaxmetrics.inputs.schema.label_lists import preview

READ_AHEAD = 2  # An Arrow data set reads so many batches ahead, from one file at a time.


def batches_of(source: Any, columns: Sequence[Hashable]) -> Iterable[Any]:
    """The source's batches. One that can be asked to reads only these columns."""
    lazy_frame = as_lazy_frame(source)
    if lazy_frame is not None:
        require_columns(columns, lazy_frame.collect_schema().names(), "data")
        source = lazy_frame.select(list(columns)).to_native()
        if lazy_frame.implementation.is_polars():
            return _batches_of_polars(source)
    if hasattr(type(source), "scanner"):  # An Arrow data set.
        require_columns(columns, source.schema.names, "data")
        source = source.scanner(
            columns=list(columns), batch_readahead=READ_AHEAD, fragment_readahead=1
        )
    if hasattr(type(source), "to_reader"):  # An Arrow scanner.
        return source.to_reader()
    if hasattr(type(source), "__arrow_c_stream__"):
        return _batches_of_arrow_stream(source)
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise TypeError(
            "data takes a data frame, a dict of arrays, an iterable of either, a Polars lazy "
            "frame, an Arrow data set or anything with Arrow's stream interface, not "
            f"{type(source).__name__}. For a file, pass polars.scan_parquet(path) or the like."
        )
    return source


def require_columns(names: Sequence[Hashable], available: Sequence[Hashable], holder: str) -> None:
    missing = [name for name in names if name not in available]
    if missing:
        raise ValueError(f"{holder} has no column {missing[0]!r}, but {preview(available)}.")


def _batches_of_polars(frame: Any) -> Iterable[Any]:
    if not hasattr(frame, "collect_batches"):
        raise TypeError(
            "A lazy frame is read in batches, which needs Polars 1.34 or later. Upgrade it, or "
            "pass data=frame.collect()."
        )
    return frame.collect_batches()


def _batches_of_arrow_stream(source: Any) -> Iterable[Any]:
    if find_spec("pyarrow") is None:
        raise ImportError(
            f"A {type(source).__name__} is read as an Arrow stream, which needs PyArrow. "
            "Install pyarrow."
        )
    from pyarrow import RecordBatchReader

    if isinstance(source, RecordBatchReader):  # Through the C interface its errors lose their type.
        return source
    return RecordBatchReader.from_stream(source)
