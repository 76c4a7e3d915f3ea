"""From the scores of all segments to their `Report`."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from jaxmetrics.core.options import IntegerOption
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.reports.entries import Entry, cell_name
from jaxmetrics.reports.report_cells import EntryMaker, tabulate
from jaxmetrics.reports.request import ReportScores, Request
from jaxmetrics.reports.tidy_report import Report
from jaxmetrics.resampling.metric_set import directions


class LayoutOptions(NamedTuple):
    """The arguments that are needed only once all rows have been scored."""

    min_rows: int
    higher_is_better: bool | None

    @classmethod
    def read(
        cls, baseline: object, min_rows: int | None, higher_is_better: bool | None
    ) -> "LayoutOptions":
        if not isinstance(baseline, Hashable):
            raise TypeError("baseline takes the name of one of the models, not its predictions.")
        return cls(
            IntegerOption(0, optional=True).read("min_rows", min_rows) or 0, higher_is_better
        )


def report_of(scores: ReportScores, request: Request, options: LayoutOptions) -> Report:
    """`tabulate` lays the scores out as single numbers, and `EntryMaker` adds all the rest."""
    min_rows, higher_is_better = options
    metrics = request.metrics_of(None)
    baseline = request.baseline
    resampling = request.resampling
    table = tabulate(scores, metrics, min_rows)
    if baseline is not None and baseline in scores.skipped:
        raise ValueError(f"The baseline cannot be set aside. {scores.skipped[baseline]}")
    direction_by_metric = directions(metrics, higher_is_better)
    maker = EntryMaker(
        table=table,
        sizes=scores.sizes,
        metrics=metrics,
        higher_is_better=direction_by_metric,
        baseline=baseline,
        resampling=resampling,
    )
    entries, paired = maker.entries()
    _warn_of_undefined(entries, min_rows)
    return Report(
        by=tuple(scores.by),
        entries=entries,
        confidence_level=None if resampling is None else float(resampling.level),
        skipped=dict(scores.skipped),
        baseline=baseline,
        higher_is_better=direction_by_metric,
        _categories=tuple(scores.by.values()),
        _joint=paired,
    )


def _warn_of_undefined(entries: Sequence[Entry], min_rows: int) -> None:
    undefined = [entry for entry in entries if math.isnan(entry.value) and entry.n >= min_rows]
    if undefined:
        first = undefined[0]
        warn(
            f"{len(undefined)} of the report's {len(entries)} cells are undefined, and so NaN. The "
            f"first is {cell_name(first)}: {first.reason}",
            UndefinedMetricWarning,
        )
