"""`DataSetScores`: every model's estimates on one data set of a benchmark, or their mean over all.

Each run was scored as a model of its own. A model's value is the mean over its runs, and their
scatter widens its interval and its difference from a baseline.
"""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.reports.differences import Difference, differences, pairing_with
from jaxmetrics.reports.estimate_table import EstimateTable
from jaxmetrics.reports.leaderboard import BoardRules, Leaderboard
from jaxmetrics.reports.standings import Contenders, Standing, standings, to_floats
from jaxmetrics.resampling.estimate_models import Estimates
from jaxmetrics.resampling.foreign import Foreign
from jaxmetrics.resampling.model_set import Prefix
from jaxmetrics.uncertainty.data_set_mean import mean_over_data_sets
from jaxmetrics.uncertainty.distributions import normal_quantile
from jaxmetrics.uncertainty.estimate import Estimate
from jaxmetrics.uncertainty.paired import Pairing
from jaxmetrics.uncertainty.run_variance import (
    Runs,
    RunVariance,
    pvalues_over_runs,
    widen_intervals,
)

Grouping = tuple[int, ...]  # The number of each run's group.


class RunDesign(NamedTuple):
    """The runs that every model has on a data set."""

    labels: tuple[Any, ...] = (None,)
    share: float = 1.0  # The share of the rows that a run has.
    groupings: frozenset[Grouping] = frozenset()  # The ways in which runs may be alike.

    @classmethod
    def joined(cls, designs: Sequence["RunDesign"]) -> "RunDesign":
        """That of a mean over data sets whose runs have the same labels."""
        return cls(
            labels=designs[0].labels,
            share=max(design.share for design in designs),
            groupings=frozenset().union(*(design.groupings for design in designs)),
        )


class PairingOverRuns(NamedTuple):
    """A `Pairing` of each model with the baseline, which also allows for the runs."""

    by_rows: Pairing
    variance: RunVariance  # Of each model's difference from the baseline.

    def reach(self, sign: int, z: np.ndarray) -> np.ndarray:
        return self.widened(self.by_rows.reach(sign, z), z)

    def widened(self, reach: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.hypot(reach, np.sqrt(self.variance.added_squared_margin(z)))


class MetricScores(NamedTuple):
    """Every model by one metric. The last two fields are None if there is only one run."""

    contenders: Contenders  # They allow for the rows alone.
    runs: Runs | None = None
    variance: RunVariance | None = None  # It is also None without resamples.

    def standings(
        self, metric: BoundMetric | Foreign, higher_is_better: bool | None, level: float
    ) -> list[Standing]:
        """First allow for the rows alone, and then for the scatter of the runs."""
        by_rows = standings(metric, self.contenders, higher_is_better)
        if self.runs is None or self.variance is None:
            return by_rows
        intervals = widen_intervals([x.interval for x in by_rows], self.runs, self.variance, level)
        pvalues = np.array([standing.pvalue for standing in by_rows])
        if higher_is_better is not None:
            over_runs = pvalues_over_runs(self.runs, self.variance, higher_is_better)
            pvalues = np.maximum(pvalues, over_runs)
        return [
            standing._replace(interval=interval, pvalue=pvalue)
            for standing, interval, pvalue in zip(by_rows, intervals, pvalues.tolist(), strict=True)
        ]

    def differences(
        self, baseline: int, level: float
    ) -> tuple[list[Difference], Pairing | PairingOverRuns | None]:
        """Each model's difference from the one at this position, and what the gate tests."""
        pairing = pairing_with(baseline, self.contenders)
        by_rows = differences(self.contenders, baseline, pairing)
        if pairing is None or self.variance is None:
            return by_rows, pairing
        over_runs = PairingOverRuns(pairing, self.variance.of_differences_from(baseline))
        value, low, high = np.array([(x.value, x.low, x.high) for x in by_rows]).T
        z = normal_quantile(level, value)
        low = value - over_runs.widened(value - low, z)
        high = value + over_runs.widened(high - value, z)
        return list(map(Difference, *map(to_floats, (value, low, high)))), over_runs


@dataclass(frozen=True, kw_only=True)
class DataSetScores:
    """The estimates of the models that were not set aside.

    Attributes:
        models: Their names.
        by_metric: The estimate of a vector, whose entries go by model and then by run.
        runs: The runs of each model.
        size: The number of rows.
        skipped: The models that were set aside, each with the reason.
        absent: The models that have no entries here. They are among `models`, and undefined.
        dropped: The number of rows that `missing="drop"` left out.
    """

    models: Sequence[Any]
    by_metric: dict[str, Estimate]
    runs: RunDesign
    size: int
    skipped: dict[str, str]
    absent: Sequence[Any] = ()
    dropped: int = 0

    @classmethod
    def mean_of(cls, data_sets: Sequence["DataSetScores"], level: float) -> "DataSetScores":
        """The mean over data sets that have the same runs, run by run."""
        first = data_sets[0]
        skipped = dict(ChainMap(*(x.skipped for x in data_sets)))
        models = [model for model in first.models if model not in skipped]
        by_metric = {
            metric: mean_over_data_sets([x._estimate_of(models, metric) for x in data_sets], level)
            for metric in first.by_metric
        }
        return cls(
            models=models,
            by_metric=by_metric,
            runs=RunDesign.joined([x.runs for x in data_sets]),
            size=sum(x.size for x in data_sets),
            skipped=skipped,
            absent=[model for x in data_sets for model in x.absent],
        )

    def _estimate_of(self, models: Sequence[Any], metric: str) -> Estimate:
        """One metric's estimate, for only these models and in their order."""
        num_runs = len(self.runs.labels)
        first_entry = {model: i * num_runs for i, model in enumerate(self.models)}
        entries = [first_entry[model] + run for model, run in product(models, range(num_runs))]
        return Estimate(*jax.tree.map(lambda x: x[..., entries], self.by_metric[metric].arrays()))

    def of_metric(self, metric: str, rules: BoardRules) -> MetricScores:
        estimate = self.by_metric[metric]
        if len(self.runs.labels) == 1:
            return MetricScores(Contenders.of(estimate, rules.resampling))
        runs = Runs.of(estimate, len(self.models))
        contenders = Contenders.of(runs.means(self.runs.share), rules.resampling)
        if runs.gaps is None:
            return MetricScores(contenders, runs)
        groupings = [np.array(groups) for groups in self.runs.groupings]
        return MetricScores(contenders, runs, RunVariance.of(runs, groupings))


def estimates_by_metric(estimates: Estimates) -> dict[str, Estimate]:
    """From each model's or run's estimates, those of vectors with an entry for each."""
    table = EstimateTable.of_one_segment(estimates)
    return {column.metric: table.across_models(0, i) for i, column in enumerate(table.columns)}


class Judged(NamedTuple):
    """The scores of a data set, with where each model stands. The dicts go by metric."""

    scores: DataSetScores
    by_metric: dict[str, MetricScores]
    standings: dict[str, list[Standing]]

    @classmethod
    def of(cls, scores: DataSetScores, rules: BoardRules) -> "Judged":
        by_metric = {}
        ranked = {}
        with np.errstate(all="ignore"):
            for name, higher_is_better in rules.directions().items():
                by_metric[name] = scores.of_metric(name, rules)
                metric = rules.metrics[name]
                ranked[name] = by_metric[name].standings(metric, higher_is_better, rules.level)
        return cls(scores, by_metric, ranked)

    def board(self, rules: BoardRules, prefix: Prefix | None) -> Leaderboard:
        """Without a `prefix` there is no warning of a missing interval."""
        models = self.scores.models
        board = rules.board(models, self.standings, self.scores.skipped, prefix)
        spreads: dict[str, dict[str, float]] = {}
        for metric, scores in self.by_metric.items():
            if scores.runs is not None:
                with np.errstate(all="ignore"):
                    by_model = scores.runs.spread.tolist()
                for model, spread in zip(models, by_model, strict=True):
                    spreads.setdefault(model, {})[metric] = spread
        return replace(board, spreads=spreads, num_runs=len(self.scores.runs.labels))
