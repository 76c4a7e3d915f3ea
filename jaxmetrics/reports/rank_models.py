"""Many models on many data sets, compared by their ranks as Demšar (2006) describes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.intervals import LEVEL
from jaxmetrics.core.options import ChoiceOption
from jaxmetrics.inputs.alignment import require_aligned
from jaxmetrics.inputs.arguments import fetched
from jaxmetrics.inputs.frames import by_column
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.types import Models
from jaxmetrics.reports.tables.figures import Figure
from jaxmetrics.reports.tables.tabular import Cell, Page, Tabular, cell_of
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.confidence_set import holm
from jaxmetrics.uncertainty.rank_tests import friedman_and_nemenyi, ranks_of, rounding_of, wilcoxon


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
        figure = Figure(self.mean_ranks[model], kind=Ranking, decimals=2)
        return cell_of(figure, model in self.tied_with_best)

    def _page(self) -> Page:
        rows = [
            [Cell(str(model)), self._cell(model), Cell("<0.001" if p < 0.001 else f"{p:.3f}")]
            for model, p in self.pvalues[self.tied_with_best[0]].items()
        ]
        gap = self.critical_difference
        bold = f"The best, or within Nemenyi's critical difference of it, {gap:.2f}."
        note = f"Friedman's chi-squared = {self.statistic:.2f}, p = {self.pvalue:.3g}."
        return Page(
            ["model", "mean rank", "p against the best (Wilcoxon, Holm)"], rows, [note], bold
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
    """From a table with a column for each model, in which lower is better and infinity is last."""
    rounding, k = rounding_of(losses), len(names)
    ranks = np.array(list(map(ranks_of, losses, rounding)))
    pairs, pvalues = list(combinations(range(k), 2)), np.ones((k, k))
    raw = [wilcoxon(losses[:, a], losses[:, b], rounding[:, a] + rounding[:, b]) for a, b in pairs]
    for (a, b), p in zip(pairs, holm(np.array(raw)), strict=True):
        pvalues[a, b] = pvalues[b, a] = p
    order = np.argsort(ranks.mean(0), kind="stable")
    return Ranking(
        {names[i]: ranks[:, i].mean().item() for i in order},
        *friedman_and_nemenyi(ranks, level),
        {names[a]: {names[b]: pvalues[a, b].item() for b in order} for a in order},
        level,
    )


def _table_of(scores: PyTree) -> tuple[list[str], np.ndarray]:
    columns = by_column(fetched(scores))
    if not isinstance(columns, Mapping):
        table = Argument("scores", columns).numbers()
        columns = dict(enumerate(table.T)) if table.ndim == 2 else {}
    require_aligned({repr(k): x for k, x in columns.items()})
    arrays = [Argument(f"The column {name!r}", x).numbers() for name, x in columns.items()]
    if len(arrays) < 2 or any(
        x.shape != arrays[0].shape or x.ndim != 1 or len(x) < 2 for x in arrays
    ):
        raise ValueError(
            "scores needs a row for each data set and a column for each model, two or more of each."
        )
    for name, x in zip(columns, arrays, strict=True):
        if not np.isfinite(x).all():
            raise ValueError(
                f"Model {name!r} has NaN or infinity in row {np.isfinite(x).argmin()}. Ranks need "
                "every model on every data set: drop the row or the model."
            )
    return list(columns), np.stack(arrays, axis=1).astype(float)
