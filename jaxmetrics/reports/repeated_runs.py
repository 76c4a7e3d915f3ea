"""The leaderboard of one data set of a long table, whose models may each have several runs.

Each run is scored as a model of its own. A model's value is the mean over its runs, and their
scatter widens its interval.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.core.prepare import prepare
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.schema.label_lists import quoted_label
from jaxmetrics.reports.estimate_table import EstimateTable
from jaxmetrics.reports.leaderboard import BoardRules, Leaderboard, sound_estimates
from jaxmetrics.reports.long_table import DataSet, Fold, PredictionColumn
from jaxmetrics.reports.standings import Contenders, Standing, standings
from jaxmetrics.resampling.estimate_models import Estimates, estimate_models
from jaxmetrics.resampling.metric_set import NamedMetrics, library_metrics
from jaxmetrics.resampling.model_set import ModelSet, OnError, Prefix, ResampleBy, read_models
from jaxmetrics.resampling.progress import Reporter, report_step
from jaxmetrics.resampling.resamples import SharedSize
from jaxmetrics.resampling.stacks import stack_key
from jaxmetrics.resampling.units import Ids
from jaxmetrics.uncertainty.run_variance import (
    Runs,
    RunVariance,
    pvalues_over_runs,
    widen_intervals,
)


class Contest(NamedTuple):
    """What is the same on every data set of a benchmark."""

    rules: BoardRules
    template: Arguments  # It has the `form` and `sample_ndim` of the arguments.
    stratify: bool
    on_error: OnError

    def board(
        self, data: DataSet, prefix: Prefix, on_progress: Reporter, padding: SharedSize
    ) -> Leaderboard:
        self.rules.directions()  # It may raise, which is better done before the work.
        estimates, skipped = self._estimate_runs(data, prefix, on_progress, padding)
        models = [model for model in data.models if model not in skipped]
        if not models:
            raise ValueError(next(iter(skipped.values())))
        runs: Iterable[Any] = product(models, range(len(data.runs)))
        table = EstimateTable.of_one_segment({run: estimates[run] for run in runs})
        if len(data.runs) == 1:
            return self.rules.board(models, self.rules.standings_in(table), skipped, prefix)
        by_metric, spreads = self._standings_over_runs(table, models, data)
        board = self.rules.board(models, by_metric, skipped, prefix)
        return replace(board, spreads=spreads, num_runs=len(data.runs))

    def _estimate_runs(
        self, data: DataSet, prefix: Prefix, on_progress: Reporter, padding: SharedSize
    ) -> tuple[Estimates, dict[str, str]]:
        """The estimates under (model, run), and the models that were set aside."""

        def prefix_of_run(name: tuple[Any, int]) -> str:
            model, run = name
            if len(data.runs) == 1:
                return prefix(model)
            return f"{prefix(model)}Run {quoted_label(data.runs[run])}: "

        ids_of_all_rows = self._ids_across_folds(data)
        estimates: Estimates = {}
        skipped: dict[str, str] = {}
        for done, fold in enumerate(data.folds):
            runs = self._read_fold(fold, data.prediction, prefix_of_run)
            entries = None
            if ids_of_all_rows is not None:
                runs = runs._replace(ids=ids_of_all_rows)
                entries = fold.rows
            report_fold = report_step(on_progress, done, len(data.folds))
            of_fold = estimate_models(
                runs, self.rules.resampling, report_fold, padding, entries=entries
            )
            estimates |= sound_estimates(runs, of_fold)
            # A model keeps the reason from the first fold in which one of its runs failed.
            skipped = _reasons_by_model(runs.skipped) | skipped
        return estimates, skipped

    def _ids_across_folds(self, data: DataSet) -> Ids | None:
        """Several folds meet the same resamples of all the rows, so that a row counts once."""
        if self.rules.resampling is None or len(data.folds) == 1:
            return None
        if "groups" in data.shared and "clusters" not in data.shared:
            raise ValueError(
                "With folds and groups=, say what is resampled: pass the column of the "
                "series or lists as clusters=, or else that of the rows."
            )
        all_rows = self.template._replace(y_true=data.shared["y_true"])
        return Ids.of(all_rows, data.size, data.shared.get("clusters"), self.stratify)

    def _read_fold(self, fold: Fold, prediction: PredictionColumn, prefix: Prefix) -> ModelSet:
        metrics = self.rules.metrics
        shared = self.template._replace(
            y_true=fold.shared.get("y_true"),
            sample_weight=fold.shared.get("sample_weight"),
            groups=fold.shared.get("groups"),
        )
        # Bare numbers are faster to take and to read than a frame's columns. They save a quarter
        # of the time for the AUC of 20 models × 5 runs on 10,000 rows.
        first_run = next(iter(fold.entries.values()))
        is_bare = _title_changes_nothing(metrics, shared, prediction, first_run)
        take = prediction.take_bare if is_bare else prediction.take
        predictions = {run: take(entries) for run, entries in fold.entries.items()}
        resample_by = ResampleBy(fold.shared.get("clusters"), self.stratify)
        return read_models(
            metrics, shared, predictions, resample_by, prefix=prefix, on_error=self.on_error
        )

    def _standings_over_runs(
        self, table: EstimateTable, models: Sequence[str], data: DataSet
    ) -> tuple[dict[str, list[Standing]], dict[str, dict[str, float]]]:
        """The standings by metric, and the runs' standard deviations by model and by metric."""
        by_metric = {}
        spreads: dict[str, dict[str, float]] = {model: {} for model in models}
        for column, (metric, higher_is_better) in enumerate(self.rules.directions().items()):
            with np.errstate(all="ignore"):
                runs = Runs.of(table.across_models(0, column), len(models))
                by_metric[metric] = self._standings_of_means(metric, runs, higher_is_better, data)
                for model, spread in zip(models, runs.spread.tolist(), strict=True):
                    spreads[model][metric] = spread
        return by_metric, spreads

    def _standings_of_means(
        self, metric: str, runs: Runs, higher_is_better: bool | None, data: DataSet
    ) -> list[Standing]:
        """First allow for the rows alone, and then for the scatter of the runs."""
        rules = self.rules
        scored_rows = sum(len(fold.rows) * len(fold.entries) for fold in data.folds)
        means = runs.means(share=scored_rows / (data.size * len(data.runs) * len(data.models)))
        contenders = Contenders.of(means, rules.resampling)
        by_rows = standings(rules.metrics[metric], contenders, higher_is_better)
        if runs.gaps is None:
            return by_rows
        variance = RunVariance.of(runs, _groupings(data))
        intervals = widen_intervals([x.interval for x in by_rows], runs, variance, rules.level)
        pvalues = np.array([standing.pvalue for standing in by_rows])
        if higher_is_better is not None:
            pvalues = np.maximum(pvalues, pvalues_over_runs(runs, variance, higher_is_better))
        return [
            standing._replace(interval=interval, pvalue=pvalue)
            for standing, interval, pvalue in zip(by_rows, intervals, pvalues.tolist(), strict=True)
        ]


def _reasons_by_model(by_run: Mapping[Any, str]) -> dict[str, str]:
    return {model: reason for (model, _), reason in by_run.items()}


def _title_changes_nothing(
    metrics: NamedMetrics, shared: Arguments, prediction: PredictionColumn, entries: np.ndarray
) -> bool:
    """Whether one run resolves to the same schemas with its column's title and without it.

    A title may name a class or a quantile. All runs of a fold share the title and the truth, so
    what holds for one of them holds for all.
    """
    if prediction.bare_values is None or Argument("y_true", shared.y_true).is_text:
        return False
    library = list(library_metrics(metrics).values())
    has_foreign = len(library) < len(metrics)
    if has_foreign and prediction.has_digit_in_title:  # Its name may matter to a user's function.
        return False
    if not library:
        return True
    try:
        titled = prepare(library, shared._replace(y_pred=prediction.take(entries)))
        bare = prepare(library, shared._replace(y_pred=prediction.take_bare(entries)))
    except (TypeError, ValueError):  # The error is raised again when the run is read by name.
        return False
    return stack_key(titled) == stack_key(bare)


def _groupings(data: DataSet) -> list[np.ndarray]:
    """Ways to group the runs: each alone, by their rows, and by each column that names them."""
    fold_of_run = {run: i for i, fold in enumerate(data.folds) for _, run in fold.entries}
    runs = range(len(data.runs))
    labellings: list[Sequence[Hashable]] = [runs, [fold_of_run[run] for run in runs]]
    if isinstance(data.runs[0], tuple):
        labellings += zip(*data.runs, strict=True)
    groupings = set()
    for labels in labellings:
        numbers = {label: i for i, label in enumerate(dict.fromkeys(labels))}
        if len(numbers) > 1:
            groupings.add(tuple(numbers[label] for label in labels))
    return [np.array(groups) for groups in groupings]
