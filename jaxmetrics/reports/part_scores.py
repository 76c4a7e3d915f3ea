"""Scoring the segments of a `ReportPart`, a group at a time, and putting them in their order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from jaxmetrics.reports.entries import Segment
from jaxmetrics.reports.held_rows import ALL_ROWS, gather, in_groups
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.report_part import ReportPart
from jaxmetrics.reports.request import ReportScores, SchemaByMetric
from jaxmetrics.reports.rows_in_memory import BAD_INPUT
from jaxmetrics.reports.segments import MAX_SEGMENTS, SegmentNames, overall_segment
from jaxmetrics.resampling.estimate_models import Estimates
from jaxmetrics.resampling.metric_set import foreign_metrics
from jaxmetrics.resampling.model_set import Skipped
from jaxmetrics.resampling.progress import Reporter, report_nothing, report_step

STATE_BYTES_AT_ONCE = 2**26  # Those of a group of segments whose rows are summarised only now.


class PartScores(NamedTuple):
    """The results of some segments. Nothing in them grows with the rows."""

    sizes: dict[Segment, int]
    names: SegmentNames
    estimates: dict[Segment, Estimates]
    schemas: dict[str, SchemaByMetric]
    skipped: Mapping[str, str]


def score_part(part: ReportPart, on_progress: Reporter = report_nothing) -> PartScores:
    """Score every segment, for which the part must have all rows."""
    part = _without_failing_functions(part.ready_to_score())
    most_segments = MAX_SEGMENTS
    if part.states is not None:
        most_segments = max(STATE_BYTES_AT_ONCE // part.states.segment_bytes, 1)

    estimates: dict[Segment, Estimates] = {}
    total = sum(part.sizes.values())
    done = 0
    for sizes in in_groups(part.sizes, most_segments):
        num_rows = sum(sizes.values())
        report_group = report_step(on_progress, done, total, num_rows)
        group, of_group = _score_group(part.only(sizes), report_group)
        estimates |= of_group
        part = part.without_models(group.skipped)
        done += num_rows
    schemas = part.in_memory.check_examples(part.models, part.examples.rows).schemas
    return PartScores(part.sizes, part.names, estimates, schemas, part.skipped)


def _without_failing_functions(part: ReportPart) -> ReportPart:
    """A user's function that fails only in some segments leaves those undefined, and no more."""
    if part.recipe.request.on_error == "raise" or not foreign_metrics(part.recipe.metrics):
        return part
    all_rows = gather(part.only(part.sizes).pieces, {ALL_ROWS: None}).rows
    return part.without_failing(partial(part.in_memory.error_of_functions, all_rows), part.models)


def _score_group(
    group: ReportPart, on_progress: Reporter
) -> tuple[ReportPart, dict[Segment, Estimates]]:
    """The segments' estimates, after the part without any models that had to be set aside."""
    group = group.summarised()
    if group.states is not None:
        estimates = group.states.estimates(list(group.recipe.metrics))
        on_progress(1.0)
        return group, estimates

    rows, entries = gather(group.pieces, group.sizes)
    group = replace(group, pieces=())
    try:
        scores = group.in_memory.score(rows, entries, group.models, on_progress)
    except BAD_INPUT:
        sound = group.without_bad_models(rows, group.models)
        if sound.models == group.models:
            raise
        group = sound
        scores = group.in_memory.score(rows, entries, group.models, on_progress)
    return group, scores.estimates


def report_scores(recipe: Recipe, parts: Sequence[PartScores]) -> ReportScores:
    """Join the scores of different segments, and warn of the models that were set aside."""
    if not parts:
        raise ValueError("There are no rows: the data are empty, or all are masked.")
    skipped = _skipped_in(parts, recipe)
    models = recipe.models_without(skipped)

    sizes: dict[Segment, int] = {}
    estimates: dict[Segment, Estimates] = {}
    for part in parts:
        sizes |= part.sizes
        estimates |= part.estimates
    by, segments = parts[0].names.in_order(recipe.columns.arguments.get("by", ()))
    keys = {segment: segment for segment in segments}
    if recipe.overall and by:
        keys = {overall_segment(len(by), keys): ALL_ROWS} | keys
    return ReportScores(
        by=by,
        sizes={label: sizes[key] for label, key in keys.items()},
        estimates={label: estimates[key] for label, key in keys.items()},
        schemas={model: parts[0].schemas[model] for model in models},
        skipped=skipped,
        model_sets={},
    )


def _skipped_in(parts: Sequence[PartScores], recipe: Recipe) -> Skipped:
    skipped = Skipped(recipe.request.on_error, len(recipe.columns.models))
    for model in recipe.columns.models:
        reasons = [part.skipped[model] for part in parts if model in part.skipped]
        if reasons:
            with skipped.on_error_in(model):
                raise ValueError(reasons[0])
    return skipped
