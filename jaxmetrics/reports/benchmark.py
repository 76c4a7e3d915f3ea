"""`benchmark`: a leaderboard on each of many data sets, and a ranking over them all."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.guards import unguarded
from jaxmetrics.inputs.call_data import fetched
from jaxmetrics.inputs.containers.model_columns import by_column
from jaxmetrics.inputs.containers.take_apart import as_frame
from jaxmetrics.inputs.schema.label_lists import preview, quoted_label
from jaxmetrics.inputs.types import Column, Form, Key, Metrics, Models
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.reports.entries import label_text
from jaxmetrics.reports.leaderboard import BoardRules, Leaderboard
from jaxmetrics.reports.long_table import LongTable
from jaxmetrics.reports.rank_models import Ranking, ranking_of
from jaxmetrics.reports.repeated_runs import Contest
from jaxmetrics.reports.tables.figures import Figure, about_intervals
from jaxmetrics.reports.tables.tabular import Cell, Page, Tabular, cell_of
from jaxmetrics.resampling.metric_set import name_lone_metric, resolve_metrics
from jaxmetrics.resampling.model_set import (
    ModelSet,
    OnError,
    Prefix,
    ResampleBy,
    model_prefix,
    read_models,
    shared_data,
)
from jaxmetrics.resampling.progress import Progress, Reporter, report_step, reporter
from jaxmetrics.resampling.resamples import Resampling, SharedSize
from jaxmetrics.resampling.shared_sizes import scorings_per_row, shared_sizes, vector_length
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.confidence_set import require_few_models
from jaxmetrics.uncertainty.distributions import LEVEL
from jaxmetrics.uncertainty.intervals import Method


class _Line(NamedTuple):
    """One row of a benchmark's data frame."""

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

    def _lines(self) -> list[_Line]:
        lines = []
        for dataset, board in self.leaderboards.items():
            ties = board._ties_by_metric()
            for model, metric in product(board.models, board.metrics):
                interval = board[model][metric]
                value = _defined_value(board, model, metric)
                line = _Line(
                    dataset=dataset,
                    model=model,
                    metric=metric,
                    value=value,
                    low=interval.low,
                    high=interval.high,
                    tied_with_best=model in ties[metric] and not math.isnan(value),
                    spread=board._spread(model, metric),
                    runs=board.num_runs,
                )
                lines.append(line)
        return lines

    def _columns(self) -> dict[str, list[object]]:
        lines = self._lines()
        columns = {name: [getattr(line, name) for line in lines] for name in _Line._fields}
        if not any(board.spreads for board in self.leaderboards.values()):
            del columns["spread"], columns["runs"]
        return columns

    def _page(self) -> Page:
        """A column for each model. Each metric has a row for each data set, and its mean ranks."""
        lines = self._lines()
        ranked = [model for ranking in self.rankings.values() for model in ranking.mean_ranks]
        models = list(dict.fromkeys(ranked + [line.model for line in lines]))
        rows = []
        for metric in dict.fromkeys(line.metric for line in lines):
            rows += self._rows_of(metric, models, lines)
        if any(board.has_intervals for board in self.leaderboards.values()):
            bold = (
                "The best, or not distinguishable from it: on a data set by a model confidence "
                "set, and in mean rank by Nemenyi's test."
            )
        else:
            bold = "The best on a data set. In mean rank, also its ties by Nemenyi's test."
        return Page(
            ["metric", "data set", *map(label_text, models)], rows, self._notes(lines), bold
        )

    def _rows_of(self, metric: str, models: list[str], lines: list[_Line]) -> list[list[Cell]]:
        cells = {}
        for line in lines:
            if line.metric == metric:
                row = (metric, line.dataset)  # Data sets may differ in scale.
                figure = Figure(line.value, line.low, line.high, spread=line.spread, kind=row)
                cells[line.dataset, line.model] = cell_of(figure, bold=line.tied_with_best)
        rows = []
        for dataset in self.leaderboards:
            values = [cells.get((dataset, model), Cell("")) for model in models]
            rows.append([Cell(metric), Cell(label_text(dataset)), *values])
        if metric in self.rankings:
            mean_ranks = map(self.rankings[metric]._cell, models)
            rows.append([Cell(metric), Cell("mean rank"), *mean_ranks])
        return rows

    def _notes_on_cells(self) -> list[str]:
        """What the numbers after a value are."""
        boards = self.leaderboards.values()
        levels = {board.confidence_level for board in boards if board.has_intervals}
        notes = [about_intervals(level) for level in levels]
        run_counts = {board.num_runs for board in boards if board.spreads}
        if run_counts:
            runs = " to ".join(map(str, sorted({min(run_counts), max(run_counts)})))
            notes.append(f"Mean ± standard deviation over {runs} runs.")
        return notes

    def _notes(self, lines: list[_Line]) -> list[str]:
        notes = self._notes_on_cells()
        for metric, ranking in self.rankings.items():
            notes.append(
                f"{metric}: Friedman's p = {ranking.pvalue:.3g}, "
                f"critical difference {ranking.critical_difference:.2f}."
            )
        if any(math.isnan(line.value) for line in lines):
            notes.append(
                "NaN: the metric is undefined there, or in some run. The model ranks last."
            )
        for board in self.leaderboards.values():
            notes += [f"Set aside: {reason}" for reason in board.skipped.values()]
        return notes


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
        stratify: Whether each class keeps its size in the resamples. That is right only if the
            sizes were fixed by design.
        higher_is_better: Which way the first metric is better, if it does not say so itself.

    Returns:
        A `Benchmark`.

    >>> models = {"near": [1, 2], "far": [3, 4]}
    >>> study = jm.benchmark(jm.huber_loss, {x: ([0, 0], models) for x in "ab"}, key=0)
    >>> study.rankings["huber_loss"].mean_ranks
    {'near': 1.0, 'far': 2.0}
    """
    level = float(LEVEL.read("confidence_level", confidence_level))
    rules = BoardRules(
        metrics=name_lone_metric(resolve_metrics(metrics, threshold)),
        resampling=None if key is None else Resampling.read(key, n_resamples, level, method),
        level=level,
        higher_is_better=higher_is_better,
    )
    template = shared_data(form=form, sample_ndim=sample_ndim)
    contest = Contest(rules=rules, template=template, stratify=stratify, on_error=on_error)
    columns = {
        "y_true": y_true,
        "y_pred": y_pred,
        "model": model,
        "dataset": dataset,
        "run": run,
        "row": row,
        "sample_weight": sample_weight,
        "groups": groups,
        "clusters": clusters,
    }
    on_progress = reporter(progress, "benchmark")
    frame = as_frame(datasets)
    if frame is None:
        models, boards = _boards_of_dict(contest, _read_dict(datasets, columns), on_progress)
    else:
        models, boards = _boards_of_table(contest, LongTable(frame, columns), on_progress)
    return Benchmark(leaderboards=boards, rankings=_rankings(rules, models, boards))


Boards = dict[str, Leaderboard]  # By data set.
ROW_ARRAYS = ("sample_weight", "where", "groups", "clusters", "stratify")


class _DictEntry(NamedTuple):
    """One data set, as the dict of them gives it."""

    y_true: PyTree
    predictions: Mapping[str, PyTree]
    row_arrays: dict[str, PyTree]  # Some of the `ROW_ARRAYS`.

    def read(self, contest: Contest, prefix: Prefix) -> ModelSet:
        arrays = self.row_arrays
        data = contest.template._replace(
            y_true=self.y_true,
            sample_weight=arrays.get("sample_weight"),
            where=arrays.get("where"),
            groups=arrays.get("groups"),
        )
        resample_by = ResampleBy(arrays.get("clusters"), arrays.get("stratify", contest.stratify))
        return read_models(
            contest.rules.metrics,
            data,
            self.predictions,
            resample_by,
            prefix=prefix,
            on_error=contest.on_error,
        )


def _read_dict(datasets: object, columns: Mapping[str, Column]) -> dict[str, _DictEntry]:
    if not isinstance(datasets, Mapping) or not datasets:
        raise TypeError(
            "datasets must be a dict from each name to (y_true, predictions), or a data frame. "
            "Collect a lazy frame first."
        )
    for argument, column in columns.items():
        if column is not None:
            raise TypeError(f"{argument}= names a column of a long table, but datasets is a dict.")
    return {name: _read_dict_entry(name, entry) for name, entry in datasets.items()}


def _read_dict_entry(name: str, entry: object) -> _DictEntry:
    if isinstance(entry, tuple | list) and len(entry) in (2, 3):
        y_true, predictions, *optional = entry
        predictions = by_column(predictions)
        row_arrays = optional[0] if optional else {}
        are_row_arrays = isinstance(row_arrays, Mapping) and set(row_arrays) <= set(ROW_ARRAYS)
        if isinstance(predictions, Mapping) and are_row_arrays:
            return _DictEntry(y_true, predictions, dict(row_arrays))
    raise TypeError(
        f"Data set {quoted_label(name)} must be (y_true, a dict of predictions), and may end "
        f"with a dict of some of {list(ROW_ARRAYS)}."
    )


@contextmanager
def _naming_data_set(name: str) -> Iterator[Prefix]:
    """Make errors name the data set, and give the prefix for messages about its models."""
    subject = f"Data set {quoted_label(name)}: "
    with naming(subject):
        yield lambda model: subject + model_prefix(model)


def _boards_of_table(
    contest: Contest, table: LongTable, on_progress: Reporter
) -> tuple[list[str], Boards]:
    """The models of a long table, and their leaderboard on each of its data sets."""
    if not isinstance(contest.stratify, bool):
        raise TypeError("stratify must be True or False.")
    require_few_models(len(table.models.labels))
    padding = SharedSize(coarse=len(set(table.lengths)) > 2)
    boards = {}
    for i, name in enumerate(table.names):
        report_board = report_step(on_progress, i, len(table.names))
        with _naming_data_set(name) as prefix:
            data = table.data_set(i)
            boards[name] = unguarded(contest.board, data, prefix, report_board, padding)
    return list(table.models.labels), boards


def _boards_of_dict(
    contest: Contest, datasets: dict[str, _DictEntry], on_progress: Reporter
) -> tuple[list[str], Boards]:
    """The models in a dict of data sets, and their leaderboard on each."""
    rules = contest.rules
    if rules.resampling is None:  # Without resamples, scoring is on the host.
        datasets = {name: _DictEntry._make(map(fetched, x)) for name, x in datasets.items()}
    models = _common_models(datasets)
    require_few_models(len(models))
    lengths = [
        max(map(vector_length, x.predictions.values()), default=0) for x in datasets.values()
    ]
    sizes = shared_sizes(lengths, scorings_per_row(len(models), rules.resampling))
    boards = {}
    for i, (name, entry) in enumerate(datasets.items()):
        report_board = report_step(on_progress, i, len(datasets))
        padding = SharedSize(sizes[i], coarse=True)
        with _naming_data_set(name) as prefix:
            boards[name] = unguarded(rules.rank, entry.read(contest, prefix), report_board, padding)
    return models, boards


def _common_models(datasets: Mapping[str, _DictEntry]) -> list[str]:
    models = list(next(iter(datasets.values())).predictions)
    for name, entry in datasets.items():
        unshared = set(entry.predictions) ^ set(models)
        if unshared:
            raise ValueError(
                f"Every data set needs the same models, but {quoted_label(name)} differs in "
                f"{preview(sorted(unshared, key=str))}."
            )
    return models


def _rankings(rules: BoardRules, models: list[str], boards: Boards) -> dict[str, Ranking]:
    """A ranking by each metric that has a direction. It needs two models and two data sets."""
    rankings = {}
    for metric, higher_is_better in rules.directions().items():
        if higher_is_better is None or len(models) < 2:
            continue
        losses = _losses(boards, models, metric, higher_is_better)
        if len(losses) > 1:
            rankings[metric] = ranking_of(models, losses, rules.level)
    return rankings


def _losses(boards: Boards, models: list[str], metric: str, higher_is_better: bool) -> np.ndarray:
    """A row for each data set on which some model has a value. A model that has none is last."""
    values = np.array(
        [[_defined_value(board, model, metric) for model in models] for board in boards.values()]
    )
    is_empty = np.isnan(values).all(1)
    if is_empty.any():
        empty_names = [name for name, empty in zip(boards, is_empty, strict=True) if empty]
        warn(
            f"No model has a {metric!r} on {preview(empty_names)}, which its ranking leaves out.",
            UndefinedMetricWarning,
        )
    losses = -values if higher_is_better else values
    return np.where(np.isnan(values), np.inf, losses)[~is_empty]


def _defined_value(board: Leaderboard, model: str, metric: str) -> float:
    """The value, or NaN if the model was set aside or the value only stands in for none."""
    if model not in board.intervals:
        return math.nan
    interval = board[model][metric]
    is_stand_in = board.has_intervals and not interval.num_valid
    return math.nan if is_stand_in else interval.value
