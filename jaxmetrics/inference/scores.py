"""What a report is made from: the estimates of every model in every segment."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.diagnostics import announce, prefix_of
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inference.draws import Resampling
from jaxmetrics.inference.entries import By
from jaxmetrics.inference.estimates import Estimates, by_segment
from jaxmetrics.inference.report import Segment
from jaxmetrics.inference.scoring import Reporter
from jaxmetrics.inference.standings import named
from jaxmetrics.inference.study import OnError, Resolved, Skipped, Study, leaves_of, resolved
from jaxmetrics.inputs.arguments import Arguments
from jaxmetrics.inputs.host import preview
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Form, Metrics
from jaxmetrics.statistics.base import PyTree

Segments = tuple[By, dict[Segment, np.ndarray]]  # The columns, and each one's rows.


class Scores(NamedTuple):
    by: By  # The columns that make the segments.
    sizes: dict[Segment, int]
    found: dict[Segment, Estimates]
    # For each model and each of the library's metrics, what the axes of its result stand for.
    schemas: dict[str, dict[str | None, Schema]]
    skipped: Skipped


class Request(NamedTuple):
    """What `evaluate` is to do with whatever rows it gets."""

    metrics: Metrics
    threshold: float | Mapping[str, float] | None
    resampling: Resampling | None
    on_error: OnError
    baseline: str | None = None

    def metrics_of(self, model: str | None) -> Resolved:
        """With that model's threshold, if each has its own."""
        cut = self.threshold
        return named(resolved(self.metrics, cut.get(model) if isinstance(cut, Mapping) else cut))  # type: ignore[arg-type]

    @property
    def implied_form(self) -> Form:
        """A threshold needs something to cut. One of 0.5 may also stand beside labels."""
        cut = self.threshold
        if cut is None or (type(cut) is float and cut == 0.5):
            return None
        leaves = leaves_of(resolved(self.metrics, None))
        return "y_proba" if any("threshold" in x.definition.offered for x in leaves) else None

    def require_thresholds(self, models: Mapping[str, PyTree]) -> None:
        if isinstance(self.threshold, Mapping) and self.threshold.keys() != models.keys():
            raise ValueError(
                f"threshold is given for {preview(list(self.threshold))}, but the models are "
                f"{preview(list(models))}. Give one for each, or None for the default."
            )

    def scores(
        self,
        data: Arguments,
        models: Mapping[str, PyTree],
        ids: tuple[PyTree, PyTree],
        segments_of: Callable[[Study], Segments],
        report: Reporter,
    ) -> Scores:
        """Of rows in memory. Models that are read apart still meet the same resamples."""
        if not isinstance(self.threshold, Mapping):
            study = Study.of(self.metrics_of(None), data, models, ids, on_error=self.on_error)
            return self._of_study(study, segments_of, report)
        parts, skipped = [], Skipped(self.on_error, len(models))
        for i, (name, prediction) in enumerate(models.items()):
            with skipped.on_error_in(name):
                study = Study.of(self.metrics_of(name), data, {name: prediction}, ids)
                share = lambda x, i=i: report((i + x) / len(models))  # noqa: E731
                parts.append(self._of_study(study, segments_of, share))
        return parts[0]._replace(
            found={k: {m: y for x in parts for m, y in x.found[k].items()} for k in parts[0].found},
            schemas={name: y for x in parts for name, y in x.schemas.items()},
            skipped=skipped,
        )

    def _of_study(
        self, study: Study, segments_of: Callable[[Study], Segments], report: Reporter
    ) -> Scores:
        if not study.on_host:
            raise TypeError(
                "evaluate runs on the host, so bind the metrics' options as NumPy arrays."
            )
        names, segments = segments_of(study)
        if not any(map(len, segments.values())):
            raise ValueError("There are no rows: the inputs are empty, or all are masked.")
        found = by_segment(study, list(segments.values()), self.resampling, report)
        sizes = {segment: len(rows) for segment, rows in segments.items()}
        return Scores(
            names, sizes, dict(zip(segments, found, strict=True)), schemas_of(study), study.skipped
        )


def schemas_of(study: Study) -> dict[str, dict[str | None, Schema]]:
    ours = [name for name, x in study.metrics.items() if isinstance(x, BoundMetric)]
    found: dict[str, dict[str | None, Schema]] = {name: {} for name in study.predictions}
    for stack in study.stacks:
        own = dict(zip(ours, stack.call.schemas, strict=True))
        found.update(dict.fromkeys(stack.names, own))
    return found


def raise_for_faults(scores: Scores, model: str) -> None:
    """A bad value in any segment's rows is an error, where an undefined result is not."""
    for segment in scores.found.values():
        for metric, x in segment[model].items():
            if any(np.asarray(part.codes)[..., 0].any() for part in x.diagnostics):
                groups = scores.schemas[model].get(metric, Schema()).groups
                announce(x.diagnostics, f"Model {model!r}: {prefix_of(metric)}", groups)
