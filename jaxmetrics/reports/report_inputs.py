"""The rows of a report, however they were given: as arrays, or by name in a frame or in batches."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxmetrics.core.data_options import column_named_by, require_none_by_row
from jaxmetrics.core.options import require_concrete
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments, Format, fetched
from jaxmetrics.inputs.containers.chunks import ColumnChoice, as_table, select
from jaxmetrics.inputs.containers.model_columns import by_column, holds_models
from jaxmetrics.inputs.containers.take_apart import columns_of
from jaxmetrics.inputs.schema.label_lists import are_default
from jaxmetrics.reports.on_dask import is_dask_frame, score_partitions
from jaxmetrics.reports.part_scores import report_scores, score_part
from jaxmetrics.reports.reading_parts import read_batches
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.request import ReportScores, Request
from jaxmetrics.reports.segments import Segments, segments_of
from jaxmetrics.resampling.metric_set import NamedMetrics, foreign_metrics, leaves_of
from jaxmetrics.resampling.model_matrix import by_model
from jaxmetrics.resampling.model_set import ON_ERROR, ModelSet, ResampleBy
from jaxmetrics.resampling.progress import Progress, reporter
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming.stream_options import RULES


class ReportInputs(NamedTuple):
    """The arguments of `evaluate` that are columns, or the names of columns."""

    y_true: PyTree
    predictions: PyTree
    by: PyTree
    clusters: PyTree
    stratify: PyTree
    sample_weight: PyTree
    where: PyTree
    groups: PyTree


def score_inputs(
    request: Request,
    inputs: ReportInputs,
    template: Arguments,
    *,
    data: object,
    model_axis: int | None,
    overall: bool,
    bins: int | None,
    progress: Progress,
) -> ReportScores:
    """Score the rows of a report. `template` has the `form` and `sample_ndim` of the arguments."""
    if data is None:
        if bins is not None:
            raise TypeError("bins= saves memory in reading data=. Leave it out beside arrays.")
        inputs = _from_arrays(request, inputs, model_axis)
        return _score_in_memory(request, inputs, template, overall, progress)

    if model_axis is not None:
        raise TypeError("With data=, list the models' columns, and leave out model_axis.")
    if is_dask_frame(data):
        recipe = recipe_of(request, inputs, template, overall, bins, is_partitioned=True)
        scores = report_scores(recipe, score_partitions(recipe, data))
        reporter(progress, "evaluate")(1.0)
        return scores
    frame = as_table(data)
    if frame is None or bins is not None:
        recipe = recipe_of(request, inputs, template, overall, bins, is_partitioned=False)
        return _score_batches(recipe, data, progress)
    columns = _columns_named_by(request, inputs)
    frame = select(frame, columns.names())
    request = request.with_columns_of(frame)
    return _score_in_memory(request, _from_frame(frame, columns), template, overall, progress)


def _columns_named_by(request: Request, inputs: ReportInputs) -> ColumnChoice:
    if isinstance(inputs.stratify, bool):
        inputs = inputs._replace(stratify=inputs.y_true if inputs.stratify else None)
    return ColumnChoice.from_names(**inputs._asdict(), num_relevant=request.option_columns or None)


def recipe_of(
    request: Request,
    inputs: ReportInputs,
    template: Arguments,
    overall: bool,
    bins: int | None,
    is_partitioned: bool,
) -> Recipe:
    """Check the arguments of a report whose rows come in parts."""
    columns = _columns_named_by(request, inputs)
    request.require_valid_for(columns.models)
    ON_ERROR.read("on_error", request.on_error)
    for leaf in leaves_of(request.metrics_of(None)):
        options = {name: x for name, x in leaf.numbers.items() if column_named_by(x) is None}
        require_none_by_row(options, "Give it the name of a column.")
    bins = RULES["bins"].read("bins", bins)
    return Recipe(request, columns, template, bool(overall), bins, is_partitioned)


def _from_arrays(request: Request, inputs: ReportInputs, model_axis: int | None) -> ReportInputs:
    """The inputs on the host, with the predictions as a mapping from each model's name."""
    require_concrete("An input of evaluate", inputs)
    inputs = ReportInputs._make(map(fetched, inputs))
    if model_axis is not None:
        return inputs._replace(predictions=by_model(inputs.predictions, model_axis))
    metrics = request.metrics_of(None)
    predictions = inputs.predictions
    if not isinstance(predictions, Mapping) and _columns_are_models(metrics, inputs):
        predictions = by_column(predictions)
    if not isinstance(predictions, Mapping):
        predictions = {"model": predictions}
    if not predictions:
        raise ValueError("The dict of models is empty.")
    return inputs._replace(predictions=predictions)


def _columns_are_models(metrics: NamedMetrics, inputs: ReportInputs) -> bool:
    """Whether the predictions are a frame with a column for each model, and not one table."""
    columns = columns_of(inputs.predictions)
    if columns is None:
        return False
    kinds = [leaf.kind(Format()) for leaf in leaves_of(metrics)]
    takes_table = {kind.prediction_is_table for kind in kinds} - {None}
    if takes_table:
        return takes_table == {False}
    takes_truth = any(kind.true_name for kind in kinds) or foreign_metrics(metrics)
    if takes_truth and inputs.y_true is not None:
        return holds_models(inputs.predictions, Argument("y_true", inputs.y_true))
    return not are_default(tuple(columns))


def _from_frame(frame: Any, columns: ColumnChoice) -> ReportInputs:
    """The columns themselves, in place of their names."""
    inputs = ReportInputs._make(columns.argument(frame, name) for name in ReportInputs._fields)
    return inputs._replace(predictions=columns.predictions(frame), by=columns.by(frame))


def _score_in_memory(
    request: Request, inputs: ReportInputs, template: Arguments, overall: bool, progress: Progress
) -> ReportScores:
    def find_segments(models: ModelSet) -> Segments:
        beside = models.arguments_of(next(iter(models.predictions)))
        return segments_of(inputs.by, models.ids.present_entries, beside, overall)

    request.require_valid_for(inputs.predictions)
    shared = template._replace(
        y_true=inputs.y_true,
        sample_weight=inputs.sample_weight,
        where=inputs.where,
        groups=inputs.groups,
    )
    resample_by = ResampleBy(inputs.clusters, inputs.stratify)
    on_progress = reporter(progress, "evaluate")
    return request.score(shared, inputs.predictions, resample_by, find_segments, on_progress)


def _score_batches(recipe: Recipe, data: object, progress: Progress) -> ReportScores:
    def show_rows(num_rows: int) -> None:
        # The share of the work that is done is not known until all rows have been read.
        if callable(progress):
            progress(0.0)
        elif progress:
            print(f"\revaluate: {num_rows:,} rows read", end="", file=sys.stderr, flush=True)

    part = read_batches(recipe, data, show_rows)
    if progress and not callable(progress):
        print(file=sys.stderr)
    scored = [] if part is None else [score_part(part, reporter(progress, "evaluate"))]
    return report_scores(recipe, scored)
