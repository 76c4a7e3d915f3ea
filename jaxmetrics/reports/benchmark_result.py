"""`Benchmark`: the result of `benchmark`, and its tables."""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from jaxmetrics.reports.entries import label_text
from jaxmetrics.reports.leaderboard import Leaderboard
from jaxmetrics.reports.rank_models import Ranking
from jaxmetrics.reports.tables.figures import Figure, about_intervals
from jaxmetrics.reports.tables.tabular import Cell, Page, Tabular, cell_of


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


def defined_value(board: Leaderboard, model: str, metric: str) -> float:
    """The value, or NaN if the model was set aside or the value only stands in for none."""
    if model not in board.intervals:
        return math.nan
    interval = board[model][metric]
    is_stand_in = board.has_intervals and not interval.num_valid
    return math.nan if is_stand_in else interval.value
