"""Scoring a report's rows in memory: a `Request` says how, and gives `ReportScores`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from jaxmetrics.core.data_options import column_named_by
from jaxmetrics.core.diagnostics import announce, prefix_of
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.prepare import with_data
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.containers.chunks import selected
from jaxmetrics.inputs.schema.label_lists import preview, quoted_label
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Form, Key, Metrics
from jaxmetrics.reports.entries import By, Segment
from jaxmetrics.reports.segments import Segments
from jaxmetrics.resampling.estimate_models import Estimates, estimate_segments
from jaxmetrics.resampling.metric_set import (
    NamedMetrics,
    as_columns,
    leaves_of,
    library_metrics,
    resolve_metrics,
    takes_threshold,
)
from jaxmetrics.resampling.model_set import (
    ModelSet,
    OnError,
    ResampleBy,
    Skipped,
    model_prefix,
    read_models,
)
from jaxmetrics.resampling.progress import Reporter, report_step
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.confidence_set import require_few_models
from jaxmetrics.uncertainty.estimate import Estimate
from jaxmetrics.uncertainty.intervals import Method

SchemaByMetric = dict[str | None, Schema]
FindSegments = Callable[[ModelSet], Segments]


class ReportScores(NamedTuple):
    """Every model's estimates in every segment, before they are split into single numbers."""

    by: By  # The columns that make the segments.
    sizes: dict[Segment, int]  # The number of rows in each.
    estimates: dict[Segment, Estimates]
    # For each model and each of the library's metrics, what the axes of its result stand for.
    schemas: dict[str, SchemaByMetric]
    skipped: Skipped
    # The set that each model was read in, if that holds all the user's rows in their order.
    model_sets: dict[str, ModelSet]

    def raise_for_faults(self, model: str) -> None:
        """A bad value in any segment's rows is an error, where an undefined result is not."""
        for by_model in self.estimates.values():
            for metric, estimate in by_model[model].items():
                if estimate.has_fault:
                    self._raise(model, metric, estimate)

    def _raise(self, model: str, metric: str | None, estimate: Estimate) -> None:
        groups = self.schemas[model].get(metric, Schema()).groups
        models = self.model_sets.get(model)
        with nullcontext() if models is None else models.locating_errors_in(model):
            announce(estimate.diagnostics, model_prefix(model) + prefix_of(metric), groups)


def read_resampling(
    key: Key | None, n_resamples: int, confidence_level: float = 0.95, method: Method = "auto"
) -> Resampling | None:
    if key is None:
        return None
    return Resampling.read(key, n_resamples, float(confidence_level), method)


class Request(NamedTuple):
    """What `evaluate` is to do with whatever rows it gets."""

    metrics: Metrics
    threshold: float | Mapping[str, float] | None
    resampling: Resampling | None
    on_error: OnError
    baseline: str | None = None
    num_relevant: PyTree = None
    is_library_only: bool = False  # Whether to leave out the user's own functions.
    frame: Any = None  # The table in which to find the columns that the metrics' options name.

    def metrics_of(self, model: str | None) -> NamedMetrics:
        """The metrics with that model's threshold, if each has its own. None is for no model."""
        if isinstance(self.threshold, Mapping):
            threshold = self.threshold.get(model)  # type: ignore[arg-type]
        else:
            threshold = self.threshold
        metrics = as_columns(resolve_metrics(self.metrics, threshold))
        of_library = library_metrics(metrics)
        bound = with_data(list(of_library.values()), "num_relevant", self.num_relevant)
        if self.frame is not None:
            bound = [metric.map_leaves(self._with_column) for metric in bound]
        by_name: NamedMetrics = dict(zip(of_library, bound, strict=True))
        return by_name if self.is_library_only else metrics | by_name

    def _with_column(self, leaf: BoundMetric) -> BoundMetric:
        name = column_named_by(leaf.numbers.get("num_relevant"))
        if name is None:
            return leaf
        return leaf.with_options({"num_relevant": selected(self.frame, (name,))})

    def with_columns_of(self, frame: Any) -> "Request":
        return self._replace(frame=frame)

    @property
    def option_columns(self) -> list[str]:
        """The columns that the metrics' options name."""
        leaves = leaves_of(self.metrics_of(None))
        names = (column_named_by(leaf.numbers.get("num_relevant")) for leaf in leaves)
        return [name for name in dict.fromkeys(names) if name is not None]

    @property
    def implied_form(self) -> Form:
        """A threshold needs probabilities to cut. One of 0.5 may also stand beside labels."""
        is_default = type(self.threshold) is float and self.threshold == 0.5
        if self.threshold is None or is_default:
            return None
        metrics = resolve_metrics(self.metrics, None)
        return "y_proba" if any(map(takes_threshold, leaves_of(metrics))) else None

    def require_valid_for(self, models: Mapping[str, PyTree]) -> None:
        """Check the number of models, and that the thresholds and the baseline name them."""
        if self.resampling is not None:
            require_few_models(len(models))
        if isinstance(self.threshold, Mapping) and self.threshold.keys() != models.keys():
            raise ValueError(
                f"threshold is given for {preview(list(self.threshold))}, but the models are "
                f"{preview(list(models))}. Give one for each, or None for the default."
            )
        if self.baseline is not None and self.baseline not in models:
            raise ValueError(
                f"baseline is {quoted_label(self.baseline)}, but the models are "
                f"{preview(list(models))}."
            )

    def score(
        self,
        data: Arguments,
        predictions: Mapping[str, PyTree],
        resample_by: ResampleBy,
        find_segments: FindSegments,
        on_progress: Reporter,
    ) -> ReportScores:
        """Read the models beside the data that they share, and score them in every segment."""
        if not isinstance(self.threshold, Mapping):
            metrics = self.metrics_of(None)
            models = read_models(metrics, data, predictions, resample_by, on_error=self.on_error)
            return self._score_segments(models, find_segments, on_progress)

        # With a threshold each, the models are read apart. They still meet the same resamples.
        skipped = Skipped(self.on_error, len(predictions))
        by_model = []
        for i, (name, prediction) in enumerate(predictions.items()):
            with skipped.on_error_in(name):
                model = read_models(self.metrics_of(name), data, {name: prediction}, resample_by)
                report_model = report_step(on_progress, i, len(predictions))
                by_model.append(self._score_segments(model, find_segments, report_model))
        return _merge_models(by_model, skipped)

    def _score_segments(
        self, models: ModelSet, find_segments: FindSegments, on_progress: Reporter
    ) -> ReportScores:
        if not models.on_host:
            raise TypeError(
                "evaluate runs on the host, so bind the metrics' options as NumPy arrays."
            )
        by, segments = find_segments(models)
        sizes = {segment: len(rows) for segment, rows in segments.items()}
        if not any(sizes.values()):
            raise ValueError("There are no rows: the inputs are empty, or all are masked.")
        estimates = estimate_segments(models, list(segments.values()), self.resampling, on_progress)
        return ReportScores(
            by=by,
            sizes=sizes,
            estimates=dict(zip(segments, estimates, strict=True)),
            schemas=models.schemas(),
            skipped=models.skipped,
            model_sets=dict.fromkeys(models.predictions, models),
        )


def _merge_models(by_model: Sequence[ReportScores], skipped: Skipped) -> ReportScores:
    """Join the scores of different models on the same segments."""
    merged = by_model[0]._replace(skipped=skipped)
    for scores in by_model[1:]:
        merged.schemas.update(scores.schemas)
        merged.model_sets.update(scores.model_sets)
        for segment, estimates in merged.estimates.items():
            estimates.update(scores.estimates[segment])
    return merged
