"""A panel: a series of its own length for each group, from a mapping of them."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import Any

import jax
import numpy as np

from jaxmetrics.inputs.argument import ANY_ENTRY, Argument
from jaxmetrics.inputs.axes import require_one_past
from jaxmetrics.inputs.containers.numpy_parts import EXACT_IN_FLOAT64
from jaxmetrics.inputs.ragged import Ragged
from jaxmetrics.inputs.schema.label_lists import preview, quoted_label
from jaxmetrics.inputs.types import ArrayLike, Names


class Panel:
    """A copy of the series, as the rows of a `Ragged` that has a column for each output.

    Args:
        name: What messages call the mapping, such as "y_train".
        series: Each group's series, with time on axis 0.
        as_floats: Converts a series whose integers float64 would round.
    """

    def __init__(
        self,
        name: str,
        series: Mapping[Hashable, ArrayLike],
        as_floats: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        if not series:
            raise ValueError(f"{name} is an empty dict, but it needs a series for each group.")
        self.name = name
        self.labels = list(series)
        self.summaries: dict[Hashable, np.ndarray] = {}  # Kept, because each model asks again.
        self.columns: Names | None = None  # The names in the first series that is a table.
        self._first_table: str | None = None  # What messages call that series.
        arrays: list[Any] = list(series.values())
        if not _are_plain_vectors(arrays):
            arrays = list(map(self._numbers, self.labels, arrays))
        values = self._end_to_end(arrays)
        if _greatest_size(values) >= EXACT_IN_FLOAT64:
            self._require_no_infinity(arrays)
            values = self._end_to_end(list(map(as_floats, arrays)))
        lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
        self.series = Ragged(values=values, lengths=lengths)

    def _name_of(self, label: Hashable) -> str:
        return f"{self.name}[{quoted_label(label)}]"

    def _numbers(self, label: Hashable, series: object) -> np.ndarray:
        """A vector, or a table with its columns in the order of the first table's."""
        name = self._name_of(label)
        past = _host_argument(name, series)
        values = past.numbers()
        if not past.ndim:
            raise ValueError(f"{name} must be a series, with time on axis 0, not {series!r}.")
        require_one_past(name, series, past.columns, in_panel=True)
        if past.shape[1:] in ((), (1,)):
            return values.ravel()
        return self._in_shared_order(name, values, past.columns)

    def _in_shared_order(self, name: str, table: np.ndarray, columns: Names | None) -> np.ndarray:
        if self._first_table is None:
            self._first_table = name
            self.columns = columns
        if columns == self.columns:
            return table
        if columns and self.columns and set(columns) == set(self.columns):
            return table[..., list(map(columns.index, self.columns))]
        raise ValueError(
            f"{name} has the named columns {preview(columns or ())}, but {self._first_table} has "
            f"{preview(self.columns or ())}."
        )

    def _require_no_infinity(self, arrays: list[np.ndarray]) -> None:
        for label, array in zip(self.labels, arrays, strict=True):
            if np.isinf(array).any():
                raise ValueError(f"{self._name_of(label)} must hold numbers or NaN, not infinity.")

    def _end_to_end(self, arrays: list[np.ndarray]) -> np.ndarray:
        """All the series as one table of floats."""
        try:
            values = np.concatenate(arrays, dtype=float)
        except ValueError:
            first = arrays[0]
            odd = next(i for i, array in enumerate(arrays) if array.shape[1:] != first.shape[1:])
            raise ValueError(
                f"{self._name_of(self.labels[odd])} has shape {arrays[odd].shape}, but "
                f"{self._name_of(self.labels[0])} has {first.shape}. Only their lengths may differ."
            ) from None
        return values if values.ndim > 1 else values[:, None]

    def blocks(self, most_rows: int, most_series: int) -> Iterator[Ragged]:
        """The series in turn, a few at a time. A block has more rows only if it is one series."""
        values = self.series.values
        lengths = self.series.lengths
        starts = np.append(self.series.starts, len(values))
        first = 0
        while first < len(lengths):
            end_by_rows = int(starts.searchsorted(starts[first] + most_rows, "right")) - 1
            end = max(min(end_by_rows, first + most_series), first + 1)
            yield Ragged(values=values[starts[first] : starts[end]], lengths=lengths[first:end])
            first = end

    @cached_property
    def _place_of_label(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, range(len(self.labels)), strict=True))

    def places(self, groups: Names | None, count: int) -> np.ndarray:
        """The position of each group's series. If `groups` is None, there are `count` numbers.

        A numbered group that has no series gets -1. That is no error yet, as it may have no rows.
        """
        labels: Sequence[Hashable] = range(count) if groups is None else groups
        places = np.fromiter(
            map(self._place_of_label.get, labels, repeat(-1)), np.int64, len(labels)
        )
        lacking = np.flatnonzero(places < 0).tolist()
        if lacking and (groups is not None or len(lacking) == count):
            raise ValueError(
                f"{self.name} has no series for the groups "
                f"{preview([labels[i] for i in lacking])}. Its keys are "
                f"{preview(self.labels)}."
            )
        return places


def _host_argument(name: str, series: object) -> Argument:
    try:
        on_host = np.asarray(series) if isinstance(series, jax.Array) else series
        return Argument(name, on_host, ANY_ENTRY)
    except jax.errors.TracerArrayConversionError:
        raise TypeError(
            f"{name} is traced, but a series for each group must be concrete. Bind the dict "
            "with functools.partial, outside jit or vmap."
        ) from None


def _greatest_size(values: np.ndarray) -> float:
    """The greatest absolute value other than NaN, found without a copy of the values."""
    least = np.fmin.reduce(values, None, initial=0)
    greatest = np.fmax.reduce(values, None, initial=0)
    return max(abs(least), abs(greatest))


def _are_plain_vectors(arrays: list[Any]) -> bool:
    """Such series need no conversion, which for many short ones would take most of the call."""
    return (
        set(map(type, arrays)) == {np.ndarray}
        and set(map(attrgetter("ndim"), arrays)) == {1}
        and all(dtype.kind in "fiu" for dtype in set(map(attrgetter("dtype"), arrays)))
    )
