"""`LongTable`: a table with an entry for each data set, model, run and row, checked and sorted.

An entry is a line of the table. A row is a sample of a data set, which has an entry in each run of
each model. With `sample=` it has one for each of its samples there.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from typing_extensions import TypeAliasType

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.containers.chunks import select
from jaxmetrics.inputs.containers.numpy_parts import Parts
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

Missing = TypeAliasType("Missing", Literal["raise", "drop"])


class Numbered(NamedTuple):
    """The labels of one column, or their tuples for several, and each entry's position in them."""

    labels: Sequence[Any]
    codes: np.ndarray

    def take(self, entries: np.ndarray | slice) -> "Numbered":
        """Only these entries, and only the labels that they have."""
        occurring, codes = _distinct(self.codes[entries], len(self.labels))
        return Numbered([self.labels[i] for i in occurring], codes)


class Samples(NamedTuple):
    """The samples of each row, in each run of each model. The first stands for them all."""

    order: np.ndarray  # The entries, with those of a row together and in the order of their labels.
    start: np.ndarray  # For the entry of a first sample, its place in that order.
    length: np.ndarray  # For the entry of a first sample, how many samples its row has.

    @classmethod
    def of(cls, keys: np.ndarray, labels: Numbered, describe: Callable[[int], str]) -> "Samples":
        """Entries with one key are the samples of one row."""
        order = np.lexsort((labels.codes, keys))
        continues_row = np.diff(keys[order]) == 0
        is_repeated = continues_row & (np.diff(labels.codes[order]) == 0)
        if is_repeated.any():
            entry = order[is_repeated.argmax()]
            label = quoted_label(labels.labels[labels.codes[entry]])
            raise ValueError(
                f"The table has several entries for {describe(keys[entry])}, sample {label}. If "
                "they are from several seeds or data sets, name those columns in run= or dataset=."
            )
        starts = np.flatnonzero(np.append(True, ~continues_row))
        start = np.zeros_like(order)
        length = np.zeros_like(order)
        start[order[starts]] = starts
        length[order[starts]] = np.diff(starts, append=len(order))
        return cls(order, start, length)

    def cells_of(self, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A table of the entries of these rows, and its mask. Absent cells repeat the first."""
        counts = self.length[firsts, None]
        columns = np.arange(counts.max())
        is_present = columns < counts
        return self.order[self.start[firsts, None] + np.where(is_present, columns, 0)], is_present


def plain_values(parts: Parts) -> np.ndarray:
    """A column as one NumPy array, which holds objects if it has categories or nulls."""
    is_plain = parts.missing is None and parts.categories is None
    return parts.values if is_plain else parts.as_objects()


class PredictionColumn:
    """The column or columns of a data set's predictions."""

    def __init__(self, columns: Any, samples: Samples | None) -> None:
        self._columns = columns
        self.samples = samples
        parts = take_apart("y_pred", columns.to_native())
        self._parts = parts
        is_bare = parts.missing is None and parts.categories is None and parts.columns is None
        # A NumPy array, if that loses nothing but the column's title.
        self.bare_values: np.ndarray | None = parts.values if is_bare else None
        self.has_digit_in_title = any(map(str.isdigit, str(parts.title)))

    @cached_property
    def plain_values(self) -> np.ndarray:
        return plain_values(self._parts)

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
    models: Sequence[Any]  # Those that have entries here.
    runs: Sequence[Any]
    size: int  # The number of rows.
    shared: dict[str, PyTree]  # The `ROW_COLUMNS`, with each row once.
    prediction: PredictionColumn
    folds: list[Fold]
    dropped: int  # The number of rows that were left out, since some model lacks them.


class LongTable:
    """A long table. `columns` has the name, or names, of the columns of each argument."""

    def __init__(self, frame: Any, columns: dict[str, PyTree], missing: Missing) -> None:
        self.missing = missing
        self.columns = {
            argument: _column_names(argument, names)
            for argument, names in columns.items()
            if names is not None
        }
        for argument in ("y_pred", "model", "row"):
            if argument not in self.columns:
                raise TypeError(f"A long table needs {argument}=, the name of that column.")
        has_tables = any(len(self.columns.get(x, ())) > 1 for x in ("y_true", "y_pred"))
        if "sample" in self.columns and has_tables:
            raise TypeError("With sample=, y_true and y_pred each take one column.")
        frame = without_views(select(frame, self._names_of(self.columns), "The table"))
        if not len(frame):
            raise ValueError("The table has no rows.")
        tasks = [(frame, self.columns.get(x, ())) for x in ("dataset", "model", "run")]
        data_sets, self.models, self.runs = in_threads(_number_columns, tasks, cores())
        self.names = data_sets.labels
        self.entries = _entries_by_code(data_sets.codes)
        self.frame = select(frame, self._names_of(["row", "sample", "y_pred", *ROW_COLUMNS]))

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
        keys = self._keys(frame, entries)
        num_rows = len(keys.rows.labels)
        if self.missing == "drop":
            kept = keys.entries_of_complete_rows()
            if len(kept) < len(frame):
                frame = frame[kept]
                keys = self._keys(frame, np.arange(len(self.frame))[entries][kept])
        layout = _Layout(keys)
        shared = {x: _select(frame, self.columns[x]) for x in ROW_COLUMNS if x in self.columns}
        for name, column in shared.items():
            layout.require_agreement(Argument(name, column.to_native()))
        return DataSet(
            models=keys.models.labels,
            runs=keys.runs.labels,
            size=len(keys.rows.labels),
            shared=_take_each(shared, layout.first_entry),
            prediction=PredictionColumn(_select(frame, self.columns["y_pred"]), keys.samples),
            folds=layout.folds(shared),
            dropped=num_rows - len(keys.rows.labels),
        )

    def _keys(self, frame: Any, entries: np.ndarray | slice) -> "_Keys":
        """`frame` holds these entries of the table."""
        has_samples = "sample" in self.columns
        return _Keys(
            models=self.models.take(entries),
            runs=self.runs.take(entries),
            rows=_number_columns(frame, self.columns["row"]),
            samples=_number_columns(frame, self.columns["sample"]) if has_samples else None,
            has_runs="run" in self.columns,
        )


class _Keys:
    """Each entry's model and slot, as one number.

    A slot is a row of a run. The slots go by run and then by row.
    """

    def __init__(
        self,
        models: Numbered,
        runs: Numbered,
        rows: Numbered,
        samples: Numbered | None,
        has_runs: bool,
    ) -> None:
        self.models = models
        self.runs = runs
        self.rows = rows
        self.has_runs = has_runs
        num_rows = len(rows.labels)
        slots, slot_codes = _distinct(
            runs.codes * np.int64(num_rows) + rows.codes, len(runs.labels) * num_rows
        )
        self.run_of_slot, self.row_of_slot = np.divmod(slots, num_rows)
        self.codes = models.codes * np.int64(len(slots)) + slot_codes
        self.count = len(models.labels) * len(slots)
        self.samples = None if samples is None else Samples.of(self.codes, samples, self.describe)

    def entry_of_each(self) -> np.ndarray:
        """By model and by slot, the entry, or that of the first sample. Each must have one."""
        if self.samples is None:
            entries = _entry_of_each_key(self.codes, self.count, self.describe)
        else:
            firsts = np.flatnonzero(self.samples.length)
            entries = firsts[_entry_of_each_key(self.codes[firsts], self.count, self.describe)]
        return entries.reshape(len(self.models.labels), -1)

    def entries_of_complete_rows(self) -> np.ndarray:
        """The entries of the rows that every model has, in each run in which any has them."""
        occurring, times = np.unique(self.codes, return_counts=True)
        if self.samples is None:
            _require_no_repeats(occurring, times, self.describe)
        num_slots = len(self.row_of_slot)
        models_in_slot = np.bincount(occurring % num_slots, minlength=num_slots)
        is_complete = np.ones(len(self.rows.labels), bool)
        is_complete[self.row_of_slot[models_in_slot < len(self.models.labels)]] = False
        if not is_complete.any():
            raise ValueError(
                'There is no row that every model has in every run, so missing="drop" leaves none.'
            )
        return np.flatnonzero(is_complete[self.rows.codes])

    def describe(self, key: int) -> str:
        model, slot = divmod(key, len(self.run_of_slot))
        model_name = quoted_label(self.models.labels[model])
        run_name = quoted_label(self.runs.labels[self.run_of_slot[slot]])
        row_name = quoted_label(self.rows.labels[self.row_of_slot[slot]])
        in_run = f", run {run_name}" if self.has_runs else ""
        return f"model {model_name}{in_run}, row {row_name}"


class _Layout:
    """Which entry of a data set is for which model, run and row. Every model fills every slot."""

    def __init__(self, keys: _Keys) -> None:
        self.keys = keys
        self.entries = keys.entry_of_each()
        # The first model's first entry for each row. Of several writes, the last one stays.
        self.first_entry = np.empty(len(keys.rows.labels), np.intp)
        self.first_entry[keys.row_of_slot[::-1]] = self.entries[0, ::-1]

    def folds(self, shared: Mapping[str, Any]) -> list[Fold]:
        """Group the runs by their rows. `shared` has the `ROW_COLUMNS` of all entries."""
        folds: dict[bytes, Fold] = {}
        models = self.keys.models.labels
        starts = np.searchsorted(self.keys.run_of_slot, np.arange(len(self.keys.runs.labels) + 1))
        for run, (start, end) in enumerate(pairwise(starts)):
            rows = self.keys.row_of_slot[start:end]
            key = rows.tobytes()
            if key not in folds:
                folds[key] = Fold(rows, _take_each(shared, self.first_entry[rows]), entries={})
            for model, entries in zip(models, self.entries[:, start:end], strict=True):
                folds[key].entries[model, run] = entries
        return list(folds.values())

    def require_agreement(self, column: Argument) -> None:
        """Each entry must hold what the first entry of its row holds."""
        rows = self.keys.rows.codes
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

    def _describe_entry(self, entry: int) -> str:
        return self.keys.describe(self.keys.codes[entry])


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
    _require_no_repeats(occurring, times, describe)
    first_missing = int(np.append(occurring != np.arange(len(occurring)), True).argmax())
    raise ValueError(
        f"The table has no entry for {describe(first_missing)}, which another model has "
        f"({count - len(occurring):,} missing in all). Every model needs the same runs and rows. "
        "For a model that has no seed, repeat its predictions in each run. To score only the "
        'rows that all models have, pass missing="drop".'
    )


def _require_no_repeats(
    keys: np.ndarray, times: np.ndarray, describe: Callable[[int], str]
) -> None:
    if times.max() > 1:
        raise ValueError(
            f"The table has {times.max()} entries for {describe(keys[times.argmax()])}. If they "
            "are from several seeds, folds or data sets, name those columns in run= or dataset=. "
            "For several answers to one question, pass sample=."
        )
