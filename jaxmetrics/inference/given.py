"""The rows of a report, however they were given: as arrays, or by name in frames."""

import sys
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.given_data import require_none_by_row
from jaxmetrics.core.options import require_concrete
from jaxmetrics.inference.estimates import Progress, reporter
from jaxmetrics.inference.foreign import Foreign
from jaxmetrics.inference.gather import Gatherer
from jaxmetrics.inference.matrix import by_model
from jaxmetrics.inference.scores import Request, Scores, Segments
from jaxmetrics.inference.segments import segments_of
from jaxmetrics.inference.study import Resolved, Study, leaves_of
from jaxmetrics.inference.verdict import require_few_models
from jaxmetrics.inputs.arguments import Arguments, Format, fetched
from jaxmetrics.inputs.containers import as_frame, columns_of
from jaxmetrics.inputs.frames import by_column, holds_models
from jaxmetrics.inputs.host import Argument, are_default, preview
from jaxmetrics.inputs.sources import Columns, chunks_of, select
from jaxmetrics.statistics.base import PyTree


class Given(NamedTuple):
    """The arguments of `evaluate` that are columns, or their names."""

    y_true: PyTree
    predictions: PyTree
    by: PyTree
    clusters: PyTree
    stratify: PyTree
    sample_weight: PyTree
    where: PyTree
    groups: PyTree


def scores_of(
    request: Request,
    given: Given,
    like: Arguments,
    data: PyTree,
    model_axis: int | None,
    overall: bool,
    progress: Progress,
) -> Scores:
    """`like` has the form and `sample_ndim` of the arguments."""
    if data is None:
        require_concrete("An input of evaluate", given)
        given = Given(*map(fetched, given))
        if model_axis is None:
            models = _models(request.metrics_of(None), given.y_true, given.predictions)
        else:
            models = by_model(given.predictions, model_axis)
        return _in_memory(request, given._replace(predictions=models), like, overall, progress)
    if model_axis is not None:
        raise TypeError("With data=, list the models' columns, and leave out model_axis.")
    if isinstance(given.stratify, bool):
        given = given._replace(stratify=given.y_true if given.stratify else None)
    columns = Columns.of(**given._asdict())
    if (frame := as_frame(data)) is None:
        _require_fit(request, columns.models)
        for leaf in leaves_of(request.metrics_of(None)):
            require_none_by_row(
                leaf.numbers, "Pass data= as one frame, or update a stream with it."
            )
        return _from_batches(Gatherer(request, columns, like, overall), data, progress)
    frame = select(frame, columns.names())
    given = Given(*(columns.argument(frame, x) for x in Given._fields))
    given = given._replace(predictions=columns.predictions(frame), by=columns.by(frame))
    return _in_memory(request, given, like, overall, progress)


def _require_fit(request: Request, models: Mapping[str, PyTree]) -> None:
    require_few_models(len(models) if request.resampling else 1)
    request.require_thresholds(models)
    if (name := request.baseline) is not None and name not in models:
        raise ValueError(f"baseline is {name!r}, but the models are {preview(list(models))}.")


def _in_memory(
    request: Request, given: Given, like: Arguments, overall: bool, progress: Progress
) -> Scores:
    def segments(study: Study) -> Segments:
        beside = study.given(next(iter(study.predictions)))
        return segments_of(given.by, np.asarray(study.ids.present), beside, overall)

    _require_fit(request, given.predictions)
    shared = like._replace(**{x: getattr(given, x) for x in like._fields if x in given._fields})
    ids, report = (given.clusters, given.stratify), reporter(progress, "evaluate")
    return request.scores(shared, given.predictions, ids, segments, report)


def _from_batches(gatherer: Gatherer, data: PyTree, progress: Progress) -> Scores:
    """The share of the work that is done is not known until all rows have been read."""
    rows = 0
    for chunk in chunks_of(data, gatherer.columns.names()):
        gatherer.add(chunk)
        rows += chunk.size
        if callable(progress):
            progress(0.0)
        elif progress:
            print(f"\revaluate: {rows:,} rows read", end="", file=sys.stderr, flush=True)
    if progress and not callable(progress):
        print(file=sys.stderr)
    return gatherer.scores(reporter(progress, "evaluate"))


def _models(metrics: Resolved, y_true: PyTree, predictions: PyTree) -> Mapping[str, PyTree]:
    if not isinstance(predictions, Mapping) and _has_a_model_a_column(metrics, y_true, predictions):
        predictions = by_column(predictions)
    if isinstance(predictions, Mapping) and not predictions:
        raise ValueError("The dict of models is empty.")
    return predictions if isinstance(predictions, Mapping) else {"model": predictions}


def _has_a_model_a_column(metrics: Resolved, y_true: PyTree, predictions: PyTree) -> bool:
    if (columns := columns_of(predictions)) is None:
        return False
    kinds = [leaf.kind(Format()) for leaf in leaves_of(metrics)]
    if takes_table := {x.prediction_is_table for x in kinds} - {None}:
        return takes_table == {False}
    takes_truth = any(x.true_name for x in kinds) or any(
        isinstance(x, Foreign) for x in metrics.values()
    )
    if y_true is not None and takes_truth:
        return holds_models(predictions, Argument("y_true", y_true))
    return not are_default(tuple(columns))
