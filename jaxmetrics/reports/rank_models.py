"""Many models on many data sets, compared by their ranks as Demšar (2006) describes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.options import ChoiceOption
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import fetched
from jaxmetrics.inputs.containers.alignment import require_aligned
from jaxmetrics.inputs.containers.model_columns import by_column
from jaxmetrics.inputs.schema.label_lists import quoted_label
from jaxmetrics.inputs.types import Models
from jaxmetrics.reports.entries import label_text
from jaxmetrics.reports.tables.figures import Figure
from jaxmetrics.reports.tables.tabular import Cell, Page, Tabular, cell_of
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.distributions import LEVEL
from jaxmetrics.uncertainty.rank_tests import (
    friedman_and_nemenyi,
    pairwise_wilcoxon,
    ranks_of,
    rounding_of,
)


@dataclass(frozen=True, repr=False)
class Ranking(Tabular):
    """The result of `rank_models`.

    As a data frame it has the columns `model`, `mean_rank`, `pvalue` (against the best) and
    `tied_with_best`.

    Attributes:
        mean_ranks: Each model's mean rank, where 1 is best, from the best down.
        statistic: Friedman's χ², corrected for ties.
        pvalue: Its p-value, for the hypothesis that all models are equally good. For a small table
            it comes from shuffling each data set's ranks.
        critical_difference: The least difference of mean ranks that Nemenyi's test finds real.
        pvalues: `pvalues[a][b]` is that of Wilcoxon's exact signed-rank test, corrected by Holm's
            method for all pairs.
        confidence_level: That of the critical difference.

    Examples:
        >>> jm.rank_models({"a": [3, 5], "b": [1, 2]}, higher_is_better=True).mean_ranks
        {'a': 1.0, 'b': 2.0}
    """

    mean_ranks: dict[str, float]
    statistic: float
    pvalue: float
    critical_difference: float
    pvalues: dict[str, dict[str, float]]
    confidence_level: float

    @property
    def tied_with_best(self) -> tuple[str, ...]:
        """The best model, and those within the critical difference of it."""
        best = min(self.mean_ranks.values())
        return tuple(k for k, x in self.mean_ranks.items() if x - best < self.critical_difference)

    def _columns(self) -> dict[str, list[object]]:
        tied = self.tied_with_best
        return {
            "model": list(self.mean_ranks),
            "mean_rank": list(self.mean_ranks.values()),
            "pvalue": [self.pvalues[tied[0]][model] for model in self.mean_ranks],
            "tied_with_best": [model in tied for model in self.mean_ranks],
        }

    def _cell(self, model: str) -> Cell:
        """The model's mean rank, or a blank if it has none."""
        if model not in self.mean_ranks:
            return Cell("")
        figure = Figure(self.mean_ranks[model], kind=Ranking, decimals=2)
        return cell_of(figure, bold=model in self.tied_with_best)

    def _page(self) -> Page:
        best = self.tied_with_best[0]
        rows = []
        for model, pvalue in self.pvalues[best].items():
            pvalue_text = "<0.001" if pvalue < 0.001 else f"{pvalue:.3f}"
            rows.append([Cell(label_text(model)), self._cell(model), Cell(pvalue_text)])
        gap = self.critical_difference
        return Page(
            head=["model", "mean rank", "p against the best (Wilcoxon, Holm)"],
            rows=rows,
            notes=[f"Friedman's chi-squared = {self.statistic:.2f}, p = {self.pvalue:.3g}."],
            bold=f"The best, or within Nemenyi's critical difference of it, {gap:.2f}.",
        )


@documented
def rank_models(
    scores: Models, *, higher_is_better: bool, confidence_level: float = 0.95
) -> Ranking:
    """Rank models on each of several data sets, and test whether their ranks really differ.

    Scores that differ only by rounding are ties.

    Args:
        scores: A table with a row for each data set and a column for each model: a data frame, a
            dict of columns, or an array, whose models are numbered.
        higher_is_better: Which way the scores are better.
        confidence_level: That of the critical difference.

    Returns:
        A `Ranking`.

    >>> scores = {"a": [0.9, 0.6, 0.8], "b": [0.8, 0.5, 0.7], "c": [0.7, 0.55, 0.4]}
    >>> round(jm.rank_models(scores, higher_is_better=True).statistic, 2)
    4.67
    """
    level = float(LEVEL.read("confidence_level", confidence_level))
    sign = -1 if ChoiceOption((True, False)).read("higher_is_better", higher_is_better) else 1
    names, table = _table_of(scores)
    return ranking_of(names, sign * table, level)


def ranking_of(names: list[str], losses: np.ndarray, level: float) -> Ranking:
    """Rank the columns of a table with a row for each data set. Lower is better."""
    rounding = rounding_of(losses)
    ranks = np.array(list(map(ranks_of, losses, rounding)))
    pvalues = pairwise_wilcoxon(losses, rounding)
    statistic, pvalue, critical_difference = friedman_and_nemenyi(ranks, level)
    order = np.argsort(ranks.mean(0), kind="stable")
    return Ranking(
        mean_ranks={names[i]: ranks[:, i].mean().item() for i in order},
        statistic=statistic,
        pvalue=pvalue,
        critical_difference=critical_difference,
        pvalues={names[a]: {names[b]: pvalues[a, b].item() for b in order} for a in order},
        confidence_level=level,
    )


def _table_of(scores: PyTree) -> tuple[list[str], np.ndarray]:
    """The models' names, and their scores in a column each."""
    columns = by_column(fetched(scores))
    if not isinstance(columns, Mapping):
        table = Argument("scores", columns).numbers()
        columns = dict(enumerate(table.T)) if table.ndim == 2 else {}
    require_aligned({quoted_label(name): column for name, column in columns.items()})
    arrays = {
        name: Argument(f"The column {quoted_label(name)}", x).numbers()
        for name, x in columns.items()
    }
    _require_complete(arrays)
    return list(arrays), np.stack(list(arrays.values()), axis=1).astype(float)


def _require_complete(columns: Mapping[str, np.ndarray]) -> None:
    shapes = {column.shape for column in columns.values()}
    are_alike_vectors = len(shapes) == 1 and all(len(x) == 1 and x[0] >= 2 for x in shapes)
    if len(columns) < 2 or not are_alike_vectors:
        raise ValueError(
            "scores needs a row for each data set and a column for each model, two or more of each."
        )
    for name, column in columns.items():
        if not np.isfinite(column).all():
            raise ValueError(
                f"Model {quoted_label(name)} has NaN or infinity in row "
                f"{np.isfinite(column).argmin()}. Ranks need every model on every data set: drop "
                "the row or the model."
            )
