"""A table with an entry for each data set, model, run and row, checked and put in order."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.inference.parallel import in_threads
from jaxmetrics.inference.report import OVERALL
from jaxmetrics.inputs.containers import take_apart, without_views
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.schema.groups import number_groups
from jaxmetrics.inputs.schema.single_column import spellings_in
from jaxmetrics.inputs.sources import select
from jaxmetrics.kernels.threads import cores
from jaxmetrics.statistics.base import PyTree

OF_THE_ROW = "y_true", "sample_weight", "groups", "clusters"  # The same for every model and run.
SAMPLE = 1024


class Numbered(NamedTuple):
    """The labels of one column, or their tuples for several, and each entry's place among them."""

    labels: Sequence[Any]
    codes: np.ndarray

    def of(self, entries: np.ndarray | slice) -> "Numbered":
        """With only the labels that these entries have."""
        found, codes = _distinct(self.codes[entries], len(self.labels))
        return Numbered([self.labels[i] for i in found], codes)


class Fold(NamedTuple):
    """The runs that were scored on the same rows."""

    rows: np.ndarray  # Their places among the data set's rows.
    shared: dict[str, PyTree]  # Those `OF_THE_ROW`.
    predictions: dict[Any, PyTree]  # By the model and the run's number.


class DataSet(NamedTuple):
    models: Sequence[Any]
    runs: Sequence[Any]
    size: int
    shared: dict[str, PyTree]  # Those `OF_THE_ROW`, with each row once.
    folds: list[Fold]


class LongTable:
    """`columns` has the name, or names, of the columns of each argument."""

    def __init__(self, frame: Any, columns: dict[str, PyTree]) -> None:
        self.columns = {k: _names(k, x) for k, x in columns.items() if x is not None}
        if lacking := [x for x in ("y_true", "y_pred", "model", "row") if x not in self.columns]:
            raise TypeError(f"A long table needs {lacking[0]}=, the name of that column.")
        names = list(dict.fromkeys(x for own in self.columns.values() for x in own))
        frame = without_views(select(frame, names, "The table"))
        if not len(frame):
            raise ValueError("The table has no rows.")
        tasks = [(frame, self.columns.get(x, ())) for x in ("dataset", "model", "run")]
        (self.names, codes), self.models, self.runs = in_threads(_numbered, tasks, cores())
        self.entries = _entries_of_each(codes)
        own = (x for k in ("row", "y_pred", *OF_THE_ROW) for x in self.columns.get(k, ()))
        self.frame = select(frame, list(dict.fromkeys(own)))

    @property
    def lengths(self) -> list[int]:
        """The entries of one model on each data set."""
        sizes = (x.stop - x.start if isinstance(x, slice) else len(x) for x in self.entries)
        return [x // len(self.models.labels) for x in sizes]

    def data_set(self, number: int) -> DataSet:
        entries = self.entries[number]
        frame, runs = self.frame[entries], self.runs.of(entries)
        models = self.models._replace(codes=self.models.codes[entries])
        rows = _numbered(frame, self.columns["row"])
        size = len(rows.labels)

        def said(model: int, run: int, row: int) -> str:
            in_run = f", run {runs.labels[run]!r}" * ("run" in self.columns)
            return f"model {models.labels[model]!r}{in_run}, row {rows.labels[row]!r}"

        # A slot is a row of a run. Each model needs one entry in each.
        slots, codes = _distinct(runs.codes * np.int64(size) + rows.codes, len(runs.labels) * size)
        run_of, row_of = np.divmod(slots, size)
        places = _places(
            models.codes * np.int64(len(slots)) + codes,
            len(models.labels) * len(slots),
            lambda x: said(x // len(slots), run_of[x % len(slots)], row_of[x % len(slots)]),
        ).reshape(-1, len(slots))
        first = np.empty(size, np.intp)
        first[row_of[::-1]] = places[0, ::-1]
        shared = {k: _columns(frame, self.columns[k]) for k in OF_THE_ROW if k in self.columns}
        for name, column in shared.items():
            _require_agreement(
                Argument(name, column.to_native()),
                first,
                rows.codes,
                lambda i: said(models.codes[i], runs.codes[i], rows.codes[i]),
            )
        take = _taker(_columns(frame, self.columns["y_pred"]), shared["y_true"][first])
        folds: dict[bytes, Fold] = {}
        ends = np.searchsorted(run_of, np.arange(len(runs.labels) + 1))
        for run, own in enumerate(map(slice, ends, ends[1:])):
            if (key := row_of[own].tobytes()) not in folds:
                given = {k: _taken(x, first[row_of[own]]) for k, x in shared.items()}
                folds[key] = Fold(row_of[own], given, {})
            for model, x in zip(models.labels, places[:, own], strict=True):
                folds[key].predictions[model, run] = take(x)
        whole = {k: _taken(x, first) for k, x in shared.items()}
        return DataSet(models.labels, runs.labels, size, whole, list(folds.values()))


def _names(argument: str, given: PyTree) -> tuple[Hashable, ...]:
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not names or not all(isinstance(x, str | int) for x in names):
        raise TypeError(f"{argument} takes the name of a column of the table, or a list of names.")
    return names


def _columns(frame: Any, names: Sequence[Hashable]) -> Any:
    return select(frame, names) if names[1:] else frame.get_column(names[0])


def _taken(columns: Any, entries: np.ndarray) -> PyTree:
    import narwhals

    return narwhals.maybe_reset_index(columns[entries]).to_native()


def _taker(prediction: Any, truth: Any) -> Callable[[np.ndarray], PyTree]:
    """NumPy is faster, but has no names, and a column may be named after a class or a quantile."""
    parts = take_apart("y_pred", prediction.to_native())
    is_plain = parts.missing is parts.categories is parts.columns is None
    is_text = Argument("y_true", truth.to_native()).is_text
    title = str(parts.title)
    is_silent = all(isinstance(x, str) for x in spellings_in(title))
    if is_plain and is_silent and not is_text and not any(map(str.isdigit, title)):
        return parts.values.__getitem__
    return lambda entries: _taken(prediction, entries)


def _numbered(frame: Any, names: Sequence[Hashable]) -> Numbered:
    if not names:
        return Numbered([OVERALL], np.zeros(len(frame), np.uint8))
    each = [_of_column(frame.get_column(x)) for x in names]
    if not each[1:]:
        return each[0]
    labels, codes = [(x,) for x in each[0].labels], each[0].codes
    for own in each[1:]:
        count = len(own.labels)
        found, codes = _distinct(codes * np.int64(count) + own.codes, len(labels) * count)
        labels = [(*labels[x // count], own.labels[x % count]) for x in found.tolist()]
    return Numbered(labels, codes)


def _of_column(column: Any) -> Numbered:
    """Most tables are made of long blocks with one label, so only their first entries are read."""
    is_blocked = len(column) > SAMPLE and len(_starts(column[:SAMPLE])) < SAMPLE // 16
    starts = _starts(column) if is_blocked else None
    read = column if starts is None else column[starts]
    labels, codes = number_groups(Argument(f"The column {column.name!r}", read.to_native()))
    if labels[-1] is None:
        raise ValueError(f"The column {column.name!r} holds a null or NaN, which labels nothing.")
    codes = codes.astype(np.min_scalar_type(len(labels)))
    return Numbered(
        labels, codes if starts is None else codes.repeat(np.diff(starts, append=len(column)))
    )


def _starts(column: Any) -> np.ndarray:
    differs = (column[1:] != column[:-1]).fill_null(True).to_numpy()
    return np.append(0, np.flatnonzero(differs) + 1)


def _distinct(codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of the codes below `count` occur, and each entry's place among those."""
    if count > 16 * len(codes):
        return np.unique(codes, return_inverse=True)
    seen = np.zeros(count, bool)
    seen[codes] = True
    return np.flatnonzero(seen), codes if seen.all() else (np.cumsum(seen) - 1)[codes]


def _entries_of_each(codes: np.ndarray) -> list[np.ndarray | slice]:
    """For each code. A slice spares a copy."""
    starts = np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)
    if len(starts) == int(codes.max()) + 1:
        ends = [*starts.tolist(), len(codes)]
        return [slice(ends[i], ends[i + 1]) for i in np.argsort(codes[starts])]
    return [*np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])]


def _places(keys: np.ndarray, count: int, said: Callable[[int], str]) -> np.ndarray:
    """The entry that has each key below `count`, if exactly one has."""
    if len(keys) == count:
        places = np.full(count, -1)
        places[keys] = np.arange(count)
        if places.min() >= 0:
            return places
    found, times = np.unique(keys, return_counts=True)
    if times.max() > 1:
        raise ValueError(
            f"The table has {times.max()} entries for {said(found[times.argmax()])}. If they are "
            "from several seeds, folds or data sets, name those columns in run= or dataset=."
        )
    lacking = np.append(found != np.arange(len(found)), True).argmax()
    raise ValueError(
        f"The table has no entry for {said(int(lacking))}, which another model has "
        f"({count - len(found):,} missing in all). Every model needs the same runs and rows. For a "
        "model that has no seed, repeat its predictions in each run."
    )


def _require_agreement(
    column: Argument, first: np.ndarray, rows: np.ndarray, said: Callable[[int], str]
) -> None:
    """Each entry must hold what the `first` of its row holds."""
    for values in _arrays(column):
        wanted = values[first].take(rows, axis=0)
        if (differs := values != wanted).any():
            differs &= (values == values) | (wanted == wanted)
        if differs.any():
            entry = int(differs.reshape(len(rows), -1).any(1).argmax())
            pair = [first[rows[entry]], entry]
            a, b = column.parts.as_objects()[pair].tolist()
            raise ValueError(
                f"{column.name} is {a!r} for {said(pair[0])}, but {b!r} for {said(entry)}. The "
                "column of row= must name the same sample in every model and run."
            )


def _arrays(column: Argument) -> Iterator[np.ndarray]:
    return (x for x in column.parts[:2] if x is not None)
