"""`Benchmark`: the result of `benchmark`, and its tables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.reports.benchmark_report import MEAN
from jaxmetrics.reports.entries import Entry, label_text
from jaxmetrics.reports.leaderboard import Leaderboard
from jaxmetrics.reports.rank_models import Ranking
from jaxmetrics.reports.regressions import Regressions
from jaxmetrics.reports.tables.figures import Figure, about_intervals
from jaxmetrics.reports.tables.tabular import Cell, Page, Tabular, cell_of
from jaxmetrics.reports.tidy_report import Report

NOT_SCORED = "Only a result that `benchmark` made has this."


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
    values, and `runs`, their number. A baseline adds `difference`, `difference_low` and
    `difference_high`. The mean over the data sets is in the printed table, in `overall` and in
    `report`.

    Attributes:
        leaderboards: A `Leaderboard` for each data set.
        rankings: A `Ranking` of the models over the data sets, for each metric that says which way
            is better.
        dropped: For each data set of which `missing="drop"` left rows out, their number.

    Examples:
        >>> models = {"near": [1, 2], "far": [3, 4]}
        >>> study = jm.benchmark(jm.huber_loss, {x: ([0, 0], models) for x in "ab"}, key=0)
        >>> study.leaderboards["a"].best, study.rankings["huber_loss"].mean_ranks["far"]
        ('near', 2.0)
    """

    leaderboards: dict[str, Leaderboard]
    rankings: dict[str, Ranking]
    dropped: dict[str, int] = field(default_factory=dict)
    _overall: Leaderboard | str = field(default=NOT_SCORED, compare=False)  # Or why there is none.
    _report: Report | None = field(default=None, compare=False)

    @property
    def overall(self) -> Leaderboard:
        """The leaderboard of the mean over the data sets, in which each counts the same.

        Each is resampled by itself, so the intervals and ties are for these data sets, and not for
        others like them. With runs, every data set needs the same ones, or this raises an error.
        """
        if isinstance(self._overall, str):
            raise ValueError(self._overall)
        return self._overall

    @property
    def report(self) -> Report:
        """The same results, with a segment for each data set, and "(mean)" if there are several."""
        if self._report is None:
            raise ValueError(NOT_SCORED)
        return self._report

    def regressions(
        self, margin: float | Mapping[str, float] = 0.0, *, strict: bool = False
    ) -> Regressions:
        """The data sets, and their mean, on which a model is worse than the baseline.

        The tests are those of `Report.regressions`, and all hold together. A model that lacks one
        of the baseline's data sets counts as worse there and in the mean.

        Args:
            margin: How much worse a model may be, in the metric's own units: a number, or a dict
                by metric. A metric that the dict omits has 0, and `math.inf` leaves one out.
            strict: Whether to ask for proof that no cell is worse, so that inconclusive cells count
                too.

        Returns:
            A `Regressions`, which is false if there are none, and prints as a table.

        Examples:
            >>> datasets = {x: ([0], {"old": [2], "new": [p]}) for x, p in [("a", 5), ("b", 1)]}
            >>> study = jm.benchmark(jm.max_error, datasets, baseline="old")
            >>> [(x.segment, x.difference) for x in study.regressions()]
            [(('a',), 3.0), (('(mean)',), 1.0)]
        """
        if self._baseline is None:
            raise ValueError("The benchmark has no baseline. Pass baseline= to benchmark.")
        return self.report.regressions(margin, strict=strict)

    @property
    def _baseline(self) -> str | None:
        return None if self._report is None else self._report.baseline

    def _shown_boards(self) -> list[tuple[str, Leaderboard]]:
        """Those of the data sets, and then that of their mean."""
        boards = list(self.leaderboards.items())
        if len(boards) > 1 and isinstance(self._overall, Leaderboard):
            boards.append((MEAN, self._overall))
        return boards

    def _lines(self) -> list[_Line]:
        return [line for named in self.leaderboards.items() for line in _lines_of(*named)]

    def _entries(self) -> dict[tuple[object, str, str], Entry]:
        """The report's entries, by data set, model and metric."""
        return {(x.segment[0], x.model, x.metric): x for x in self.report.entries}

    def _columns(self) -> dict[str, list[object]]:
        lines = self._lines()
        columns = {name: [getattr(line, name) for line in lines] for name in _Line._fields}
        if not any(board.spreads for board in self.leaderboards.values()):
            del columns["spread"], columns["runs"]
        if self._baseline is not None:
            entries = self._entries()
            in_order = [entries[line.dataset, line.model, line.metric] for line in lines]
            for name in ("difference", "difference_low", "difference_high"):
                columns[name] = [getattr(entry, name) for entry in in_order]
        return columns

    def _page(self) -> Page:
        """A column for each model. Each metric has a row for each data set, and then the means."""
        lines = self._lines()
        models = self._models_in_order(lines)
        rows = []
        for metric in dict.fromkeys(line.metric for line in lines):
            rows += self._rows_of(metric, models)
            if self._baseline is not None:
                rows += self._rows_of_differences(metric, models)
        if any(board.has_intervals for board in self.leaderboards.values()):
            bold = (
                "The best, or not distinguishable from it: in value by a model confidence set, "
                "and in mean rank by Nemenyi's test."
            )
        else:
            bold = "The best value. In mean rank, also its ties by Nemenyi's test."
        return Page(
            ["metric", "data set", *map(label_text, models)], rows, self._notes(lines), bold
        )

    def _models_in_order(self, lines: list[_Line]) -> list[str]:
        ranked = [model for ranking in self.rankings.values() for model in ranking.mean_ranks]
        return list(dict.fromkeys(ranked + [line.model for line in lines]))

    def _rows_of(self, metric: str, models: list[str]) -> list[list[Cell]]:
        rows = []
        for dataset, board in self._shown_boards():
            kind = (metric, dataset)  # Data sets may differ in scale.
            cells = {}
            for line in _lines_of(dataset, board):
                if line.metric == metric:
                    figure = Figure(line.value, line.low, line.high, spread=line.spread, kind=kind)
                    cells[line.model] = cell_of(figure, bold=line.tied_with_best)
            values = [cells.get(model, Cell("")) for model in models]
            rows.append([Cell(metric), Cell(label_text(dataset)), *values])
        if metric in self.rankings:
            mean_ranks = map(self.rankings[metric]._cell, models)
            rows.append([Cell(metric), Cell("mean rank"), *mean_ranks])
        return rows

    def _rows_of_differences(self, metric: str, models: list[str]) -> list[list[Cell]]:
        entries = self._entries()
        title = Cell(f"{metric} vs {label_text(self._baseline)}")
        rows = []
        for dataset, _ in self._shown_boards():
            row = [title, Cell(label_text(dataset))]
            for model in models:
                entry = entries.get((dataset, model, metric))
                if entry is None or model == self._baseline:
                    row.append(Cell(""))
                    continue
                ends = (entry.difference_low, entry.difference_high)
                row.append(cell_of(Figure(entry.difference, *ends, kind=(title.text, dataset))))
            rows.append(row)
        return rows

    def _notes_on_rows(self) -> list[str]:
        notes = []
        if isinstance(self._overall, str) and self._overall != NOT_SCORED:
            notes.append(self._overall)
        if self._baseline is not None:
            baseline = label_text(self._baseline)
            notes.append(f"vs {baseline}: the model's value, less that of {baseline}.")
        if self.dropped:
            notes.append(about_dropped(self.dropped))
        return notes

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
        notes = self._notes_on_cells() + self._notes_on_rows()
        for metric, ranking in self.rankings.items():
            notes.append(
                f"{metric}: Friedman's p = {ranking.pvalue:.3g}, "
                f"critical difference {ranking.critical_difference:.2f}."
            )
        if any(math.isnan(line.value) for line in lines):
            notes.append(
                "NaN: the metric is undefined there or in some run, or the model lacks the data "
                "set. The model ranks last."
            )
        for board in self.leaderboards.values():
            notes += [f"Set aside: {reason}" for reason in board.skipped.values()]
        return notes


def _lines_of(dataset: str, board: Leaderboard) -> list[_Line]:
    ties = board._ties_by_metric()
    lines = []
    for model, metric in product(board.models, board.metrics):
        interval = board[model][metric]
        value = defined_value(board, model, metric)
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


def about_dropped(dropped: Mapping[str, int]) -> str:
    """A sentence on the rows that `missing="drop"` left out."""
    total = sum(dropped.values())
    rows = "1 row" if total == 1 else f"{total:,} rows"
    return f"Left out: {rows} that not every model has, of {preview(list(dropped))}."


def defined_value(board: Leaderboard, model: str, metric: str) -> float:
    """The value, or NaN if the model was set aside or the value only stands in for none."""
    if model not in board.intervals:
        return math.nan
    interval = board[model][metric]
    is_stand_in = board.has_intervals and not interval.num_valid
    return math.nan if is_stand_in else interval.value
