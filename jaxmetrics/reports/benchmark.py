"""`benchmark`: a leaderboard on each of many data sets, and a ranking over them all."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from typing_extensions import TypeAliasType

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.options import ChoiceOption
from jaxmetrics.inputs.call_data import fetched
from jaxmetrics.inputs.containers.model_columns import by_column
from jaxmetrics.inputs.containers.take_apart import as_frame
from jaxmetrics.inputs.schema.label_lists import preview, quoted_label
from jaxmetrics.inputs.types import Column, Form, Key, Metrics, Models
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.reports.benchmark_report import MEAN, ReportBuilder
from jaxmetrics.reports.benchmark_result import Benchmark, about_dropped, defined_value
from jaxmetrics.reports.data_set_scores import DataSetScores, Judged, RunDesign, estimates_by_metric
from jaxmetrics.reports.leaderboard import BoardRules, Leaderboard, sound_estimates
from jaxmetrics.reports.long_table import LongTable, Missing
from jaxmetrics.reports.rank_models import Ranking, ranking_of
from jaxmetrics.reports.repeated_runs import Contest
from jaxmetrics.resampling.estimate_models import estimate_models
from jaxmetrics.resampling.metric_set import as_columns, leaves_of, resolve_metrics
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

Datasets = TypeAliasType("Datasets", Mapping[str, tuple[object, ...]] | Models)


@documented
def benchmark(
    metrics: Metrics,
    datasets: Datasets,
    *,
    y_true: Column = None,
    y_pred: Column = None,
    model: Column = None,
    dataset: Column = None,
    run: Column = None,
    row: Column = None,
    sample: Column = None,
    sample_weight: Column = None,
    groups: Column = None,
    clusters: Column = None,
    baseline: str | None = None,
    missing: Missing = "raise",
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
) -> "Benchmark":  # In quotes, so that help() shows it without its module.
    """A leaderboard on each of several data sets, with the mean and a ranking over them all.

    A model that has no value on a data set, or that a long table lacks there, ranks last there and
    has no mean. A data set on which none has a value is left out of the ranking, with a warning.

    In a long table a run is one training of a model, and a model's value is the mean over its runs.
    Intervals and ties allow for both the rows and the runs. Runs may be folds, with different rows,
    but every model needs the same ones.

    Args:
        datasets: A dict from each data set's name to `(y_true, predictions)`, as `leaderboard`
            takes them. A third entry may be a dict of its own `sample_weight`, `where`, `groups`,
            `clusters` and `stratify`. Or a long table: a pandas, Polars or Arrow frame with an
            entry for each data set, model, run and row, whose columns the next arguments name.
        y_true: The column of the truth, or a list of columns for a table. A metric of one array,
            such as `summary.mean` of a column of scores, needs none.
        y_pred: The column of the prediction, or a list, such as one for each class.
        model: The column that names the model.
        dataset: The column that names the data set. Without it there is one, called "(all)".
        run: The column or columns that name the run, such as `["seed", "fold"]`.
        row: The column or columns that name a row within its data set, in every model and run.
        sample: The column or columns that tell several predictions for one row apart, such as the
            answers to one question. A row counts the same however many it has, and is resampled
            whole. `pass_at_k` needs this.
        sample_weight: The column of each row's weight.
        groups: The column of each row's group, such as its series, for a `grouped` metric.
        clusters: The column of each row's cluster, such as the patient. Those are resampled whole.
        baseline: The name of the model that the others are compared with, on each data set and in
            the mean. `Benchmark.regressions` needs it.
        missing: What to do if a model has a data set but lacks some of its rows: "raise", or "drop"
            to score the rows that all models have. A warning then says how many were left out.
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
        metrics=as_columns(resolve_metrics(metrics, threshold)),
        resampling=None if key is None else Resampling.read(key, n_resamples, level, method),
        level=level,
        higher_is_better=higher_is_better,
    )
    rules.directions()  # It may raise, which is better done before the work.
    missing = ChoiceOption(("raise", "drop")).read("missing", missing)
    template = shared_data(form=form, sample_ndim=sample_ndim)
    contest = Contest(rules=rules, template=template, stratify=stratify, on_error=on_error)
    columns = {
        "y_true": y_true,
        "y_pred": y_pred,
        "model": model,
        "dataset": dataset,
        "run": run,
        "row": row,
        "sample": sample,
        "sample_weight": sample_weight,
        "groups": groups,
        "clusters": clusters,
    }
    on_progress = reporter(progress, "benchmark")
    frame = as_frame(datasets)
    if frame is None:
        entries = _read_dict(datasets, columns, missing)
        models = _common_models(entries)
        scores = _scores_of_dict(contest, entries, len(models), on_progress)
    else:
        table = LongTable(frame, columns, missing)
        _require_fitting_options(contest, table)
        models = list(table.models.labels)
        scores = _scores_of_table(contest, table, on_progress)
    require_few_models(len(models))
    _require_baseline(baseline, models)
    return _benchmark_of(rules, models, scores, baseline)


Scores = Iterator[tuple[str, DataSetScores]]  # Each data set is scored when its turn comes.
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


def _read_dict(
    datasets: object, columns: Mapping[str, Column], missing: Missing
) -> dict[str, _DictEntry]:
    if not isinstance(datasets, Mapping) or not datasets:
        raise TypeError(
            "datasets must be a dict from each name to (y_true, predictions), or a data frame. "
            "Collect a lazy frame first."
        )
    for argument, column in columns.items():
        if column is not None:
            raise TypeError(f"{argument}= names a column of a long table, but datasets is a dict.")
    if missing == "drop":
        raise TypeError('missing="drop" is for the rows of a long table, but datasets is a dict.')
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


def _require_fitting_options(contest: Contest, table: LongTable) -> None:
    if not isinstance(contest.stratify, bool):
        raise TypeError("stratify must be True or False.")
    if "sample" in table.columns and contest.template.sample_ndim != 1:
        raise ValueError("sample= lays out the samples itself, so leave sample_ndim out.")
    if "y_true" in table.columns:
        return
    for leaf in leaves_of(contest.rules.metrics):
        if len(leaf.definition.arguments) > 1:
            raise TypeError(
                f"A long table needs y_true=, the name of that column, for {leaf.name}. For a "
                "column of scores, take a metric of one array, such as summary.mean."
            )
    if contest.stratify:
        raise ValueError("stratify=True makes a stratum of each class, so it needs y_true=.")


def _require_baseline(baseline: object, models: list[str]) -> None:
    if not isinstance(baseline, Hashable):
        raise TypeError("baseline takes the name of one of the models, not its predictions.")
    if baseline is not None and baseline not in models:
        raise ValueError(
            f"The baseline {quoted_label(baseline)} is none of the models, {preview(models)}."
        )


def _scores_of_table(contest: Contest, table: LongTable, on_progress: Reporter) -> Scores:
    padding = SharedSize(coarse=len(set(table.lengths)) > 2)
    for i, name in enumerate(table.names):
        report = report_step(on_progress, i, len(table.names))
        with _naming_data_set(name) as prefix:
            data = table.data_set(i)
            scores = unguarded(contest.score, data, table.models.labels, prefix, report, padding)
        yield name, scores


def _scores_of_dict(
    contest: Contest, datasets: dict[str, _DictEntry], num_models: int, on_progress: Reporter
) -> Scores:
    rules = contest.rules
    if rules.resampling is None:  # Without resamples, scoring is on the host.
        datasets = {name: _DictEntry._make(map(fetched, x)) for name, x in datasets.items()}
    lengths = [
        max(map(vector_length, x.predictions.values()), default=0) for x in datasets.values()
    ]
    sizes = shared_sizes(lengths, scorings_per_row(num_models, rules.resampling))
    for i, (name, entry) in enumerate(datasets.items()):
        report = report_step(on_progress, i, len(datasets))
        padding = SharedSize(sizes[i], coarse=True)
        with _naming_data_set(name) as prefix:
            scores = unguarded(_score_models, rules, entry.read(contest, prefix), report, padding)
        yield name, scores


def _score_models(
    rules: BoardRules, models: ModelSet, on_progress: Reporter, padding: SharedSize
) -> DataSetScores:
    estimates = estimate_models(models, rules.resampling, on_progress, padding)
    estimates = sound_estimates(models, estimates)
    return DataSetScores(
        models=list(estimates),
        by_metric=estimates_by_metric(estimates),
        runs=RunDesign(),
        size=int(models.ids.present_entries.sum()),
        skipped=dict(models.skipped),
    )


def _benchmark_of(
    rules: BoardRules, models: list[str], scores: Scores, baseline: str | None
) -> Benchmark:
    builder = ReportBuilder(rules, baseline)
    by_data_set = {}
    boards = {}
    for name, of_data_set in scores:
        if name == MEAN and baseline is not None:
            raise ValueError(f"{MEAN!r} stands for the mean over the data sets. Rename that one.")
        judged = Judged.of(of_data_set, rules)
        with _naming_data_set(name) as prefix:
            boards[name] = judged.board(rules, prefix)
        builder.add(name, judged)
        by_data_set[name] = of_data_set
    dropped = {name: x.dropped for name, x in by_data_set.items() if x.dropped}
    _warn_of_gaps(by_data_set, dropped)

    skipped = {model: why for x in boards.values() for model, why in x.skipped.items()}
    overall: Leaderboard | str = _why_no_mean(
        by_data_set, are_all_skipped=len(skipped) == len(models)
    )
    if len(boards) == 1:
        (overall,) = boards.values()
    elif not overall:
        judged = Judged.of(DataSetScores.mean_of(list(by_data_set.values()), rules.level), rules)
        overall = judged.board(rules, prefix=None)  # Each data set has given its own warnings.
        builder.add(MEAN, judged)
    return Benchmark(
        leaderboards=boards,
        rankings=_rankings(rules, models, boards),
        dropped=dropped,
        _overall=overall,
        _report=builder.report(skipped),
    )


def _why_no_mean(by_data_set: Mapping[str, DataSetScores], are_all_skipped: bool) -> str:
    """The reason why there is no mean over the data sets, or "" if there is one."""
    if are_all_skipped:
        return "There is no mean over the data sets, since each model was set aside on some."
    first_name, first = next(iter(by_data_set.items()))
    for name, scores in by_data_set.items():
        if scores.runs.labels != first.runs.labels:
            return (
                "The mean over the data sets is taken run by run, but there is none, since "
                f"{quoted_label(first_name)} and {quoted_label(name)} have different runs."
            )
    return ""


def _warn_of_gaps(by_data_set: Mapping[str, DataSetScores], dropped: Mapping[str, int]) -> None:
    absent = [(model, name) for name, scores in by_data_set.items() for model in scores.absent]
    if absent:
        model, name = map(quoted_label, absent[0])
        further = f", and {len(absent) - 1:,} more such pairs are absent" if absent[1:] else ""
        warn(
            f"The model {model} lacks {name}{further}. A model is undefined on a data set that it "
            "lacks, and in the mean, and ranks last there.",
            UndefinedMetricWarning,
        )
    if dropped:
        warn(about_dropped(dropped))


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
        [[defined_value(board, model, metric) for model in models] for board in boards.values()]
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
