"""`LongTable`: a table with an entry for each data set, model, run and row, checked and sorted.

An entry is a line of the table. A row is a sample of a data set, which has an entry in each run of
each model.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.containers.chunks import select
from jaxmetrics.inputs.containers.take_apart import take_apart, without_views
from jaxmetrics.inputs.schema.groups import number_groups
from jaxmetrics.inputs.schema.label_lists import quoted_label
from jaxmetrics.kernels.threads import cores
from jaxmetrics.reports.entries import OVERALL
from jaxmetrics.resampling.parallel import in_threads
from jaxmetrics.statistics.base import PyTree

# The arguments that describe a row, and so are the same in every model and run.
ROW_COLUMNS = ("y_true", "sample_weight", "groups", "clusters")
SAMPLE = 1024  # So many of a column's first entries show whether it is made of long blocks.
LONG_BLOCK = 16
MOST_FLAGS_PER_ENTRY = 16  # Beyond this, sorting the codes is cheaper than a flag for each.


class Numbered(NamedTuple):
    """The labels of one column, or their tuples for several, and each entry's position in them."""

    labels: Sequence[Any]
    codes: np.ndarray

    def take(self, entries: np.ndarray | slice) -> "Numbered":
        """Only these entries, and only the labels that they have."""
        occurring, codes = _distinct(self.codes[entries], len(self.labels))
        return Numbered([self.labels[i] for i in occurring], codes)


class PredictionColumn:
    """The column or columns of a data set's predictions."""

    def __init__(self, columns: Any) -> None:
        self._columns = columns
        parts = take_apart("y_pred", columns.to_native())
        is_bare = parts.missing is None and parts.categories is None and parts.columns is None
        # A NumPy array, if that loses nothing but the column's title.
        self.bare_values: np.ndarray | None = parts.values if is_bare else None
        self.has_digit_in_title = any(map(str.isdigit, str(parts.title)))

    def take(self, entries: np.ndarray) -> PyTree:
        """These entries, in the table's own kind of container."""
        return _take_native(self._columns, entries)

    def take_bare(self, entries: np.ndarray) -> np.ndarray:
        assert self.bare_values is not None
        return self.bare_values[entries]


class Fold(NamedTuple):
    """The runs that were scored on the same rows."""

    rows: np.ndarray  # Their positions among the data set's rows.
    shared: dict[str, PyTree]  # The `ROW_COLUMNS` of these rows.
    entries: dict[Any, np.ndarray]  # By the model and the run's number, each row's entry.


class DataSet(NamedTuple):
    models: Sequence[Any]
    runs: Sequence[Any]
    size: int  # The number of rows.
    shared: dict[str, PyTree]  # The `ROW_COLUMNS`, with each row once.
    prediction: PredictionColumn
    folds: list[Fold]


class LongTable:
    """A long table. `columns` has the name, or names, of the columns of each argument."""

    def __init__(self, frame: Any, columns: dict[str, PyTree]) -> None:
        self.columns = {
            argument: _column_names(argument, names)
            for argument, names in columns.items()
            if names is not None
        }
        for argument in ("y_true", "y_pred", "model", "row"):
            if argument not in self.columns:
                raise TypeError(f"A long table needs {argument}=, the name of that column.")
        frame = without_views(select(frame, self._names_of(self.columns), "The table"))
        if not len(frame):
            raise ValueError("The table has no rows.")
        tasks = [(frame, self.columns.get(x, ())) for x in ("dataset", "model", "run")]
        data_sets, self.models, self.runs = in_threads(_number_columns, tasks, cores())
        self.names = data_sets.labels
        self.entries = _entries_by_code(data_sets.codes)
        self.frame = select(frame, self._names_of(["row", "y_pred", *ROW_COLUMNS]))

    def _names_of(self, arguments: Iterable[str]) -> list[Hashable]:
        """The names of these arguments' columns, each once."""
        return list(dict.fromkeys(name for x in arguments for name in self.columns.get(x, ())))

    @property
    def lengths(self) -> list[int]:
        """The number of entries of one model on each data set."""
        sizes = (x.stop - x.start if isinstance(x, slice) else len(x) for x in self.entries)
        return [size // len(self.models.labels) for size in sizes]

    def data_set(self, number: int) -> DataSet:
        """Check the data set at this position of `names`, and sort its entries into folds."""
        entries = self.entries[number]
        frame = self.frame[entries]
        layout = _Layout(
            models=self.models._replace(codes=self.models.codes[entries]),
            runs=self.runs.take(entries),
            rows=_number_columns(frame, self.columns["row"]),
            has_runs="run" in self.columns,
        )
        shared = {x: _select(frame, self.columns[x]) for x in ROW_COLUMNS if x in self.columns}
        for name, column in shared.items():
            layout.require_agreement(Argument(name, column.to_native()))
        return DataSet(
            models=layout.models.labels,
            runs=layout.runs.labels,
            size=len(layout.rows.labels),
            shared=_take_each(shared, layout.first_entry),
            prediction=PredictionColumn(_select(frame, self.columns["y_pred"])),
            folds=layout.folds(shared),
        )


class _Layout:
    """Which entry of a data set is for which model, run and row.

    A slot is a row of a run. The slots go by run and then by row, and every model needs exactly one
    entry in each.
    """

    def __init__(self, models: Numbered, runs: Numbered, rows: Numbered, has_runs: bool) -> None:
        self.models = models
        self.runs = runs
        self.rows = rows
        self.has_runs = has_runs
        num_rows = len(rows.labels)
        slots, slot_codes = _distinct(
            runs.codes * np.int64(num_rows) + rows.codes, len(runs.labels) * num_rows
        )
        self.run_of_slot, self.row_of_slot = np.divmod(slots, num_rows)
        keys = models.codes * np.int64(len(slots)) + slot_codes
        entries = _entry_of_each_key(keys, len(models.labels) * len(slots), self._describe_key)
        self.entries = entries.reshape(-1, len(slots))  # By model and by slot.
        # The first model's first entry for each row. Of several writes, the last one stays.
        self.first_entry = np.empty(num_rows, np.intp)
        self.first_entry[self.row_of_slot[::-1]] = self.entries[0, ::-1]

    def folds(self, shared: Mapping[str, Any]) -> list[Fold]:
        """Group the runs by their rows. `shared` has the `ROW_COLUMNS` of all entries."""
        folds: dict[bytes, Fold] = {}
        starts = np.searchsorted(self.run_of_slot, np.arange(len(self.runs.labels) + 1))
        for run, (start, end) in enumerate(pairwise(starts)):
            rows = self.row_of_slot[start:end]
            key = rows.tobytes()
            if key not in folds:
                folds[key] = Fold(rows, _take_each(shared, self.first_entry[rows]), entries={})
            for model, entries in zip(self.models.labels, self.entries[:, start:end], strict=True):
                folds[key].entries[model, run] = entries
        return list(folds.values())

    def require_agreement(self, column: Argument) -> None:
        """Each entry must hold what the first entry of its row holds."""
        rows = self.rows.codes
        for values in (column.parts.values, column.parts.missing):
            if values is None:
                continue
            expected = values[self.first_entry].take(rows, axis=0)
            differs = values != expected
            if differs.any():
                differs &= (values == values) | (expected == expected)  # Two NaNs agree.
            if differs.any():
                entry = int(differs.reshape(len(rows), -1).any(1).argmax())
                first = self.first_entry[rows[entry]]
                a, b = column.parts.as_objects()[[first, entry]].tolist()
                raise ValueError(
                    f"{column.name} is {a!r} for {self._describe_entry(first)}, but {b!r} for "
                    f"{self._describe_entry(entry)}. The column of row= must name the same sample "
                    "in every model and run."
                )

    def _describe(self, model: int, run: int, row: int) -> str:
        in_run = f", run {quoted_label(self.runs.labels[run])}" if self.has_runs else ""
        model_name = quoted_label(self.models.labels[model])
        return f"model {model_name}{in_run}, row {quoted_label(self.rows.labels[row])}"

    def _describe_entry(self, entry: int) -> str:
        model = self.models.codes[entry]
        return self._describe(model, self.runs.codes[entry], self.rows.codes[entry])

    def _describe_key(self, key: int) -> str:
        model, slot = divmod(key, len(self.run_of_slot))
        return self._describe(model, self.run_of_slot[slot], self.row_of_slot[slot])


def _column_names(argument: str, value: PyTree) -> tuple[Hashable, ...]:
    names = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not names or not all(isinstance(name, str | int) for name in names):
        raise TypeError(f"{argument} takes the name of a column of the table, or a list of names.")
    return names


def _select(frame: Any, names: Sequence[Hashable]) -> Any:
    """A frame of several columns, or a series for one."""
    return select(frame, names) if len(names) > 1 else frame.get_column(names[0])


def _take_native(columns: Any, entries: np.ndarray) -> PyTree:
    import narwhals

    return narwhals.maybe_reset_index(columns[entries]).to_native()


def _take_each(columns: Mapping[str, Any], entries: np.ndarray) -> dict[str, PyTree]:
    return {name: _take_native(column, entries) for name, column in columns.items()}


def _number_columns(frame: Any, names: Sequence[Hashable]) -> Numbered:
    """Number the combinations of labels in these columns. With no column, all entries are alike."""
    if not names:
        return Numbered([OVERALL], np.zeros(len(frame), np.uint8))
    first, *further = [_number_column(frame.get_column(name)) for name in names]
    if not further:
        return first
    labels = [(label,) for label in first.labels]
    codes = first.codes
    for column in further:
        count = len(column.labels)
        pairs, codes = _distinct(codes * np.int64(count) + column.codes, len(labels) * count)
        labels = [(*labels[x // count], column.labels[x % count]) for x in pairs.tolist()]
    return Numbered(labels, codes)


def _number_column(column: Any) -> Numbered:
    """Most tables are made of long blocks with one label, so only their first entries are read."""
    if len(column) <= SAMPLE or len(_block_starts(column[:SAMPLE])) >= SAMPLE // LONG_BLOCK:
        return _number_every_entry(column)
    starts = _block_starts(column)
    labels, codes = _number_every_entry(column[starts])
    return Numbered(labels, codes.repeat(np.diff(starts, append=len(column))))


def _number_every_entry(column: Any) -> Numbered:
    labels, codes = number_groups(Argument(f"The column {column.name!r}", column.to_native()))
    if labels[-1] is None:
        raise ValueError(f"The column {column.name!r} holds a null or NaN, which labels nothing.")
    return Numbered(labels, codes.astype(np.min_scalar_type(len(labels))))


def _block_starts(column: Any) -> np.ndarray:
    differs = (column[1:] != column[:-1]).fill_null(True).to_numpy()
    return np.append(0, np.flatnonzero(differs) + 1)


def _distinct(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of the codes below `count` occur, and each entry's position among those."""
    if count > MOST_FLAGS_PER_ENTRY * len(codes):
        return np.unique(codes, return_inverse=True)
    occurs = np.zeros(count, bool)
    occurs[codes] = True
    positions = codes if occurs.all() else (np.cumsum(occurs) - 1)[codes]
    return np.flatnonzero(occurs), positions


def _entries_by_code(codes: np.ndarray) -> list[np.ndarray | slice]:
    """The entries that have each code. If each code is one block, slices spare the copies."""
    starts = np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)
    if len(starts) == int(codes.max()) + 1:
        bounds = [*starts.tolist(), len(codes)]
        return [slice(bounds[i], bounds[i + 1]) for i in np.argsort(codes[starts])]
    return [*np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])]


def _entry_of_each_key(keys: np.ndarray, count: int, describe: Callable[[int], str]) -> np.ndarray:
    """The entry that has each key below `count`. It is an error unless exactly one has it."""
    if len(keys) == count:
        entries = np.full(count, -1)
        entries[keys] = np.arange(count)
        if entries.min() >= 0:
            return entries
    occurring, times = np.unique(keys, return_counts=True)
    if times.max() > 1:
        raise ValueError(
            f"The table has {times.max()} entries for {describe(occurring[times.argmax()])}. If "
            "they are from several seeds, folds or data sets, name those columns in run= or "
            "dataset=."
        )
    first_missing = int(np.append(occurring != np.arange(len(occurring)), True).argmax())
    raise ValueError(
        f"The table has no entry for {describe(first_missing)}, which another model has "
        f"({count - len(occurring):,} missing in all). Every model needs the same runs and rows. "
        "For a model that has no seed, repeat its predictions in each run."
    )
