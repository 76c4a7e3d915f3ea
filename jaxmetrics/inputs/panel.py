"""A panel: a series of its own length for each group, from a mapping of them."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import Any

import jax
import numpy as np

from jaxmetrics.inputs.axes import require_one_past
from jaxmetrics.inputs.host import ANY_ENTRY, Argument, preview
from jaxmetrics.inputs.parts import EXACT_IN_FLOAT64
from jaxmetrics.inputs.ragged import Ragged
from jaxmetrics.inputs.types import ArrayLike, Names


class Panel:
    """A copy of the series, as the rows of a `Ragged` that has a column for each output.

    `as_floats` converts a series whose integers float64 would round.
    """

    def __init__(
        self,
        name: str,
        series: Mapping[Hashable, ArrayLike],
        as_floats: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        if not series:
            raise ValueError(f"{name} is an empty dict, but it needs a series for each group.")
        self.name, self.labels = name, list(series)
        self.summaries: dict[Hashable, np.ndarray] = {}  # Kept, because each model asks again.
        self.columns: Names | None = None
        self._first_columns: tuple[Hashable, Names | None] | None = None
        arrays: list[Any] = list(series.values())
        if not _are_plain_vectors(arrays):
            arrays = list(map(self._numbers, self.labels, arrays))
        values = self._joined(arrays)
        greatest = (abs(f.reduce(values, None, initial=0)) for f in (np.fmin, np.fmax))
        if max(greatest) >= EXACT_IN_FLOAT64:
            for label, x in zip(self.labels, arrays, strict=True):
                if np.isinf(x).any():
                    raise ValueError(f"{name}[{label!r}] must hold numbers or NaN, not infinity.")
            values = self._joined(list(map(as_floats, arrays)))
        lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
        self.series = Ragged(values=values, lengths=lengths)

    def _numbers(self, label: Hashable, given: object) -> np.ndarray:
        """A vector, or a table with its columns in the order of the first table's."""
        name = f"{self.name}[{label!r}]"
        try:
            x = Argument(
                name, np.asarray(given) if isinstance(given, jax.Array) else given, ANY_ENTRY
            )
        except jax.errors.TracerArrayConversionError:
            raise TypeError(
                f"{name} is traced, but a series for each group must be concrete. Bind the dict "
                "with functools.partial, outside jit or vmap."
            ) from None
        values = x.numbers()
        if not x.ndim:
            raise ValueError(f"{name} must be a series, with time on axis 0, not {given!r}.")
        require_one_past(name, given, x.columns, in_panel=True)
        if x.shape[1:] in ((), (1,)):
            return values.ravel()
        own = x.columns
        first, self.columns = self._first_columns = self._first_columns or (label, own)
        if own == self.columns:
            return values
        if own and self.columns and set(own) == set(self.columns):
            return values[..., list(map(own.index, self.columns))]
        raise ValueError(
            f"{name} has the named columns {preview(own or ())}, but {self.name}[{first!r}] has "
            f"{preview(self.columns or ())}."
        )

    def _joined(self, arrays: list[np.ndarray]) -> np.ndarray:
        try:
            values = np.concatenate(arrays, dtype=float)
        except ValueError:
            odd = next(i for i, x in enumerate(arrays) if x.shape[1:] != arrays[0].shape[1:])
            raise ValueError(
                f"{self.name}[{self.labels[odd]!r}] has shape {arrays[odd].shape}, but "
                f"{self.name}[{self.labels[0]!r}] has {arrays[0].shape}. Only their lengths may "
                "differ."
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
    def _place(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, range(len(self.labels)), strict=True))

    def places(self, groups: Names | None, count: int) -> np.ndarray:
        """Each group's series. Without labels they are numbers, and -1 marks one that has none.

        That is no error yet, because a numbered group may have no rows either.
        """
        labels: Sequence[Hashable] = range(count) if groups is None else groups
        places = np.fromiter(map(self._place.get, labels, repeat(-1)), np.int64, len(labels))
        lacking = np.flatnonzero(places < 0).tolist()
        if lacking and (groups is not None or len(lacking) == count):
            raise ValueError(
                f"{self.name} has no series for the groups "
                f"{preview([labels[i] for i in lacking[:7]])}. Its keys are "
                f"{preview(self.labels)}."
            )
        return places


def _are_plain_vectors(arrays: list[Any]) -> bool:
    """Such series need no conversion, which for many short ones would take most of the call."""
    return (
        set(map(type, arrays)) == {np.ndarray}
        and set(map(attrgetter("ndim"), arrays)) == {1}
        and all(x.kind in "fiu" for x in set(map(attrgetter("dtype"), arrays)))
    )
