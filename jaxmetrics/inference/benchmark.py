"""Many models on many data sets: a leaderboard for each, and a ranking over them all."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.intervals import LEVEL, Method
from jaxmetrics.inference.draws import Resampling, SharedSize
from jaxmetrics.inference.estimates import SCORING_ONCE, Progress, Reporter, reporter
from jaxmetrics.inference.leaderboard import Leaderboard, rank
from jaxmetrics.inference.long_table import LongTable
from jaxmetrics.inference.precision import Figure
from jaxmetrics.inference.ranks import Ranking, ranking_of
from jaxmetrics.inference.runs import Contest
from jaxmetrics.inference.sizes import shared_sizes, vector_length
from jaxmetrics.inference.standings import directions, named
from jaxmetrics.inference.study import OnError, Study, resolved, shared_data
from jaxmetrics.inference.tables import Cell, Page, Tabular, cell_of
from jaxmetrics.inference.verdict import require_few_models
from jaxmetrics.inputs.arguments import fetched
from jaxmetrics.inputs.containers import as_frame
from jaxmetrics.inputs.frames import by_column
from jaxmetrics.inputs.host import preview
from jaxmetrics.inputs.types import Column, Form, Key, Metrics, Models
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.statistics.base import PyTree


class _Line(NamedTuple):
    dataset: str
    model: str
    metric: str
    value: float
    low: float
    high: float
    tied_with_best: bool
    spread: float
    runs: int


@dataclass(frozen=True, repr=False)
class Benchmark(Tabular):
    """The result of `benchmark`.

    As a data frame it is tidy: the columns are `dataset`, `model`, `metric`, `value`, `low`, `high`
    and `tied_with_best`. With several runs there are also `spread`, the standard deviation of their
    values, and `runs`, their number.

    Attributes:
        leaderboards: A `Leaderboard` for each data set.
        rankings: A `Ranking` of the models over the data sets, for each metric that says which way
            is better.

    Examples:
        >>> models = {"near": [1, 2], "far": [3, 4]}
        >>> study = jm.benchmark(jm.huber_loss, {x: ([0, 0], models) for x in "ab"}, key=0)
        >>> study.leaderboards["a"].best, study.rankings["huber_loss"].mean_ranks["far"]
        ('near', 2.0)
    """

    leaderboards: dict[str, Leaderboard]
    rankings: dict[str, Ranking]

    def _cells(self) -> list[_Line]:
        return [
            _Line(name, model, metric, value, x.low, x.high, is_tied, spread, board.num_runs)
            for name, board in self.leaderboards.items()
            for ties in [board.ties | {board.metrics[0]: board.tied_with_best}]
            for model, row in board.intervals.items()
            for metric, x in row.items()
            for value, spread in [(_defined(board, model, metric), board._spread(model, metric))]
            for is_tied in [model in ties.get(metric, ()) and not math.isnan(value)]
        ]

    def _columns(self) -> dict[str, list[object]]:
        has_runs = any(x.spreads for x in self.leaderboards.values())
        names, cells = _Line._fields[: None if has_runs else -2], self._cells()
        return {name: [getattr(x, name) for x in cells] for name in names}

    def _page(self) -> Page:
        cells = {
            x[:3]: cell_of(Figure(x.value, spread=x.spread, kind=x.metric), x.tied_with_best)
            for x in self._cells()
        }
        ranked = [model for ranking in self.rankings.values() for model in ranking.mean_ranks]
        models, rows = list(dict.fromkeys([*ranked, *(x[1] for x in cells)])), []
        for metric in dict.fromkeys(x[2] for x in cells):
            for name in self.leaderboards:
                own = (cells.get((name, model, metric), Cell("")) for model in models)
                rows.append([Cell(metric), Cell(str(name)), *own])
            if ranking := self.rankings.get(metric):
                means = (ranking._cell(x) if x in ranking.mean_ranks else Cell("") for x in models)
                rows.append([Cell(metric), Cell("mean rank"), *means])
        bold = (
            "The best, or not distinguishable from it: on a data set by a model confidence set, "
            "and in mean rank by Nemenyi's test."
        )
        boards = self.leaderboards.values()
        if not any(x.has_intervals for x in boards):
            bold = "The best on a data set. In mean rank, also its ties by Nemenyi's test."
        counts = sorted({x.num_runs for x in boards if x.spreads})
        runs = " to ".join(map(str, dict.fromkeys(counts[:1] + counts[-1:])))
        notes = [f"Mean ± standard deviation over {runs} runs."] * bool(runs) + [
            f"{metric}: Friedman's p = {x.pvalue:.3g}, "
            f"critical difference {x.critical_difference:.2f}."
            for metric, x in self.rankings.items()
        ]
        if any(math.isnan(x.value) for x in self._cells()):
            notes.append(
                "NaN: the metric is undefined there, or in some run. The model ranks last."
            )
        notes += [f"Set aside: {x}" for b in self.leaderboards.values() for x in b.skipped.values()]
        return Page(["metric", "data set", *map(str, models)], rows, notes, bold)


@documented
def benchmark(
    metrics: Metrics,
    datasets: Mapping[str, tuple[object, ...]] | Models,
    *,
    y_true: Column = None,
    y_pred: Column = None,
    model: Column = None,
    dataset: Column = None,
    run: Column = None,
    row: Column = None,
    sample_weight: Column = None,
    groups: Column = None,
    clusters: Column = None,
    key: Key | None = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: Method = "auto",
    stratify: bool = False,
    form: Form = None,
    threshold: float | None = None,
    sample_ndim: int = 1,
    higher_is_better: bool | None = None,
    on_error: OnError = "raise",
    progress: Progress = False,
) -> Benchmark:
    """A leaderboard on each of several data sets, and a ranking of the models over them all.

    A model that has no value on a data set ranks last there. A data set on which none has a value
    is left out of the ranking, with a warning.

    In a long table a run is one training of a model, and a model's value is the mean over its runs.
    Intervals and ties allow for both the rows and the runs. Runs may be folds, with different rows,
    but every model needs the same ones.

    Args:
        datasets: A dict from each data set's name to `(y_true, predictions)`, as `leaderboard`
            takes them. A third entry may be a dict of its own `sample_weight`, `where`, `groups`,
            `clusters` and `stratify`. Or a long table: a pandas, Polars or Arrow frame with an
            entry for each data set, model, run and row, whose columns the next arguments name.
        y_true: The column of the truth, or a list of columns for a table.
        y_pred: The column of the prediction, or a list, such as one for each class.
        model: The column that names the model.
        dataset: The column that names the data set. Without it there is one, called "(all)".
        run: The column or columns that name the run, such as `["seed", "fold"]`.
        row: The column or columns that name a sample within its data set, in every model and run.
        sample_weight: The column of each row's weight.
        groups: The column of each row's group, such as its series, for a `grouped` metric.
        clusters: The column of each row's cluster, such as the patient. Those are resampled whole.
        key: A JAX random key or an integer seed. Without it there are no intervals.
        stratify: Whether each class keeps its size in the resamples.
        higher_is_better: Which way the first metric is better, if it does not say so itself.

    Returns:
        A `Benchmark`.

    >>> models = {"near": [1, 2], "far": [3, 4]}
    >>> study = jm.benchmark(jm.huber_loss, {x: ([0, 0], models) for x in "ab"}, key=0)
    >>> study.rankings["huber_loss"].mean_ranks
    {'near': 1.0, 'far': 2.0}
    """
    level, own = (
        float(LEVEL.read("confidence_level", confidence_level)),
        resolved(metrics, threshold),
    )
    resampling = None if key is None else Resampling.of(key, n_resamples, level, method)
    like = shared_data(None, None, None, None, form, sample_ndim)
    contest = Contest(named(own), like, stratify, resampling, level, higher_is_better, on_error)
    columns = {"y_true": y_true, "y_pred": y_pred, "model": model, "dataset": dataset, "run": run}
    columns |= {"row": row, "sample_weight": sample_weight, "groups": groups, "clusters": clusters}
    report = reporter(progress, "benchmark")
    if (frame := as_frame(datasets)) is not None:
        models, boards = _of_table(contest, LongTable(frame, columns), report)
    elif not isinstance(datasets, Mapping) or not datasets:
        raise TypeError(
            "datasets must be a dict from each name to (y_true, predictions), or a data frame. "
            "Collect a lazy frame first."
        )
    elif given := [name for name, x in columns.items() if x is not None]:
        raise TypeError(f"{given[0]}= names a column of a long table, but datasets is a dict.")
    else:
        models, boards = _of_dict(contest, datasets, report)
    rankings = {}
    for metric, higher in directions(contest.metrics, higher_is_better).items():
        if (
            higher is not None
            and len(models) > 1
            and len(losses := _losses(boards, models, metric, higher)) > 1
        ):
            rankings[metric] = ranking_of(models, losses, level)
    return Benchmark(boards, rankings)


Boards = tuple[list[str], dict[str, Leaderboard]]  # The models, and a board for each data set.


def _of_table(contest: Contest, table: LongTable, report: Reporter) -> Boards:
    if not isinstance(contest.stratify, bool):
        raise TypeError("stratify must be True or False.")
    models, boards = list(table.models.labels), {}
    require_few_models(len(models))
    for done, name in enumerate(table.names):
        share = partial(_share_of, report, done, len(table.names))
        with naming(subject := f"Data set {name!r}: "):
            prefix = partial("{}Model {!r}: ".format, subject)
            data, padding = table.data_set(done), SharedSize(0, len(set(table.lengths)) > 2)
            boards[name] = unguarded(contest.board, data, prefix, share, padding)
    return models, boards


def _of_dict(contest: Contest, datasets: Mapping[str, PyTree], report: Reporter) -> Boards:
    own, like, stratify, resampling, level, higher_is_better, on_error = contest
    entries = {name: _unpacked(name, entry) for name, entry in datasets.items()}
    if resampling is None:  # Without resamples, scoring is on the host.
        entries = {name: tuple(map(fetched, x)) for name, x in entries.items()}
    models = list(next(iter(entries.values()))[1])
    for name, (_, predictions, _) in entries.items():
        if odd := set(predictions) ^ set(models):
            raise ValueError(
                f"Every data set needs the same models, but {name!r} differs in "
                f"{preview(sorted(odd, key=str))}."
            )
    lengths = [max(map(vector_length, x.values()), default=0) for _, x, _ in entries.values()]
    require_few_models(len(models))
    scorings = len(models) * (resampling.n_resamples if resampling else SCORING_ONCE)
    boards, sizes = {}, shared_sizes(lengths, scorings)
    for done, (name, (y_true, predictions, rows)) in enumerate(entries.items()):
        weight, where, groups, clusters, strata = map(
            ({"stratify": stratify} | rows).get, ROW_ARRAYS
        )
        data = like._replace(y_true=y_true, sample_weight=weight, where=where, groups=groups)
        share, padding = (
            partial(_share_of, report, done, len(entries)),
            SharedSize(sizes[done], True),
        )
        with naming(subject := f"Data set {name!r}: "):
            prefix = partial("{}Model {!r}: ".format, subject)
            study = Study.of(own, data, predictions, (clusters, strata), prefix, on_error)
            boards[name] = unguarded(
                rank, study, resampling, level, higher_is_better, share, padding
            )
    return models, boards


ROW_ARRAYS = "sample_weight", "where", "groups", "clusters", "stratify"


def _defined(board: Leaderboard, model: str, metric: str) -> float:
    """The value, or NaN if it only stands in for one that is undefined in every resample."""
    interval = board[model][metric]
    return interval.value if interval.num_valid or not board.has_intervals else math.nan


def _losses(
    boards: dict[str, Leaderboard], models: list[str], metric: str, higher: bool
) -> np.ndarray:
    """A row for each data set on which some model has a value. A model that has none is last."""
    table = np.array(
        [
            [_defined(b, x, metric) if x in b.intervals else math.nan for x in models]
            for b in boards.values()
        ]
    )
    is_empty = np.isnan(table).all(1)
    if lacking := [name for name, empty in zip(boards, is_empty, strict=True) if empty]:
        warn(
            f"No model has a {metric!r} on {preview(lacking)}, which its ranking leaves out.",
            UndefinedMetricWarning,
        )
    return np.where(np.isnan(table), np.inf, -table if higher else table)[~is_empty]


def _unpacked(name: str, entry: PyTree) -> tuple[PyTree, Mapping[str, PyTree], dict[str, PyTree]]:
    if isinstance(entry, tuple | list) and len(entry) in (2, 3):
        predictions, own = by_column(entry[1]), entry[2] if len(entry) == 3 else {}
        known = isinstance(own, Mapping) and set(own) <= set(ROW_ARRAYS)
        if isinstance(predictions, Mapping) and known:
            return entry[0], predictions, dict(own)
    raise TypeError(
        f"Data set {name!r} must be (y_true, a dict of predictions), and may end with a dict of "
        f"some of {ROW_ARRAYS}."
    )


def _share_of(report: Callable[[float], None], done: int, count: int, share: float) -> None:
    report((done + share) / count)
