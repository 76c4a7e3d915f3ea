"""Scoring one data set of a long table, whose models may each have several runs.

Each run is scored as a model of its own.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from jaxmetrics.core.prepare import prepare
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.schema.label_lists import quoted_label
from jaxmetrics.reports.data_set_scores import (
    DataSetScores,
    Grouping,
    RunDesign,
    estimates_by_metric,
)
from jaxmetrics.reports.leaderboard import BoardRules, sound_estimates
from jaxmetrics.reports.long_table import DataSet, Fold, PredictionColumn
from jaxmetrics.reports.repeated_samples import SampleTable, by_reading
from jaxmetrics.resampling.estimate_models import Estimates, estimate_models
from jaxmetrics.resampling.metric_set import NamedMetrics, library_metrics
from jaxmetrics.resampling.model_set import (
    ModelSet,
    OnError,
    Prefix,
    ResampleBy,
    Skipped,
    read_models,
)
from jaxmetrics.resampling.progress import Reporter, report_nothing, report_step
from jaxmetrics.resampling.resamples import SharedSize
from jaxmetrics.resampling.stacks import stack_key
from jaxmetrics.resampling.units import Ids
from jaxmetrics.uncertainty.estimate import Estimate

Run = tuple[Any, int]  # A model, and the number of one of its runs.


class Contest(NamedTuple):
    """What is the same on every data set of a benchmark."""

    rules: BoardRules
    template: Arguments  # It has the `form` and `sample_ndim` of the arguments.
    stratify: bool
    on_error: OnError

    def score(
        self,
        data: DataSet,
        all_models: Sequence[Any],
        prefix: Prefix,
        on_progress: Reporter,
        padding: SharedSize,
    ) -> DataSetScores:
        """Those of `all_models` that the data set lacks are undefined."""
        estimates, skipped = self._estimate_runs(data, prefix, on_progress, padding)
        if len(skipped) == len(data.models):
            raise ValueError(next(iter(skipped.values())))
        models = [model for model in all_models if model not in skipped]
        undefined = dict.fromkeys(self.rules.metrics, Estimate.alone(np.float64("nan")))
        runs: Iterable[Any] = product(models, range(len(data.runs)))
        return DataSetScores(
            models=models,
            by_metric=estimates_by_metric({run: estimates.get(run, undefined) for run in runs}),
            runs=_run_design(data),
            size=data.size,
            skipped=skipped,
            absent=[model for model in models if model not in data.models],
            dropped=data.dropped,
        )

    def _estimate_runs(
        self, data: DataSet, prefix: Prefix, on_progress: Reporter, padding: SharedSize
    ) -> tuple[Estimates, dict[str, str]]:
        """The estimates under (model, run), and the models that were set aside."""

        def prefix_of_run(name: Run) -> str:
            model, run = name
            if len(data.runs) == 1:
                return prefix(model)
            return f"{prefix(model)}Run {quoted_label(data.runs[run])}: "

        ids_of_all_rows = self._ids_across_folds(data)

        def estimate(fold: Fold, runs: ModelSet, report: Reporter) -> Estimates:
            entries = None
            if ids_of_all_rows is not None:
                runs = runs._replace(ids=ids_of_all_rows)
                entries = fold.rows
            of_runs = estimate_models(runs, self.rules.resampling, report, padding, entries=entries)
            return sound_estimates(runs, of_runs)

        score_fold = self._score_fold if data.prediction.samples is None else self._score_samples
        estimates: Estimates = {}
        skipped: dict[str, str] = {}
        for done, fold in enumerate(data.folds):
            report_fold = report_step(on_progress, done, len(data.folds))
            of_fold, failed_runs = score_fold(
                fold, data.prediction, prefix_of_run, partial(estimate, fold), report_fold
            )
            estimates |= of_fold
            # A model keeps the reason from the first fold in which one of its runs failed.
            skipped = _reasons_by_model(failed_runs) | skipped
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
        all_rows = self.template._replace(y_true=data.shared.get("y_true"))
        return Ids.of(all_rows, data.size, data.shared.get("clusters"), self.stratify)

    def _arguments_of(self, fold: Fold) -> Arguments:
        return self.template._replace(
            y_true=fold.shared.get("y_true"),
            sample_weight=fold.shared.get("sample_weight"),
            groups=fold.shared.get("groups"),
        )

    def _score_fold(
        self,
        fold: Fold,
        prediction: PredictionColumn,
        prefix: Prefix,
        estimate: Callable[[ModelSet, Reporter], Estimates],
        on_progress: Reporter,
    ) -> tuple[Estimates, Skipped]:
        """The estimates of a fold's runs, which are scored together, and the runs that failed."""
        metrics = self.rules.metrics
        shared = self._arguments_of(fold)
        # Bare numbers are faster to take and to read than a frame's columns. They save a quarter
        # of the time for the AUC of 20 models × 5 runs on 10,000 rows.
        first_run = next(iter(fold.entries.values()))
        is_bare = _title_changes_nothing(metrics, shared, prediction, first_run)
        take = prediction.take_bare if is_bare else prediction.take
        predictions = {run: take(entries) for run, entries in fold.entries.items()}
        resample_by = ResampleBy(fold.shared.get("clusters"), self.stratify)
        runs = read_models(
            metrics, shared, predictions, resample_by, prefix=prefix, on_error=self.on_error
        )
        return estimate(runs, on_progress), runs.skipped

    def _score_samples(
        self,
        fold: Fold,
        prediction: PredictionColumn,
        prefix: Prefix,
        estimate: Callable[[ModelSet, Reporter], Estimates],
        on_progress: Reporter,
    ) -> tuple[Estimates, Skipped]:
        """The same for rows that have several samples, a run at a time."""
        shared = self._arguments_of(fold)
        readings = by_reading(self.rules.metrics, has_truth=shared.y_true is not None)
        self._require_idle_title(shared, prediction, next(iter(fold.entries.values())))
        strata = shared.y_true if self.stratify else None
        resample_by = ResampleBy(fold.shared.get("clusters"), strata)
        estimates: Estimates = {}
        skipped = Skipped(self.on_error, len(fold.entries))
        for done, (run, entries) in enumerate(fold.entries.items()):
            samples = SampleTable.of(prediction, entries)
            by_metric: dict[str | None, Estimate] = {}
            with skipped.on_error_in(run):
                for reading, metrics in readings.items():
                    data = samples.arguments(shared, reading)
                    one_run = read_models(
                        metrics, data, {run: samples.values}, resample_by, prefix=prefix
                    )
                    by_metric |= estimate(one_run, report_nothing)[run]
                estimates[run] = {name: by_metric[name] for name in self.rules.metrics}
            on_progress((done + 1) / len(fold.entries))
        return estimates, skipped

    def _require_idle_title(
        self, shared: Arguments, prediction: PredictionColumn, entries: np.ndarray
    ) -> None:
        """A table of samples has no title, so none may say which class a score is for."""
        if shared.y_true is None or prediction.plain_values.dtype.kind != "f":
            return
        titled = shared._replace(y_pred=prediction.take(entries))
        prepare(list(library_metrics(self.rules.metrics).values()), titled)  # It may raise.
        if not _title_changes_nothing(self.rules.metrics, shared, prediction, entries):
            raise ValueError(
                "With sample=, the name of the column y_pred cannot say which class or quantile it "
                "is for. Make the truth boolean or numeric, and give y_pred a plain name."
            )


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


def _run_design(data: DataSet) -> RunDesign:
    scored_rows = sum(len(fold.rows) * len(fold.entries) for fold in data.folds)
    share = scored_rows / (data.size * len(data.runs) * len(data.models))
    return RunDesign(labels=tuple(data.runs), share=share, groupings=_groupings(data))


def _groupings(data: DataSet) -> frozenset[Grouping]:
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
    return frozenset(groupings)
