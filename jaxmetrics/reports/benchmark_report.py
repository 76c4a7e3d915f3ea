"""A benchmark as a `Report` whose segments are the data sets, for its differences and its gate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxmetrics.reports.data_set_scores import Judged
from jaxmetrics.reports.differences import Difference, PairedEntries
from jaxmetrics.reports.entries import Entry
from jaxmetrics.reports.leaderboard import BoardRules
from jaxmetrics.reports.standings import Standing
from jaxmetrics.reports.tidy_report import Report

MEAN = "(mean)"  # The label of the mean over the data sets.
ABSENT = "The model lacks this data set, or one of those in the mean."
UNDEFINED = "The metric is undefined there, or in some run."


@dataclass
class ReportBuilder:
    """Collects the entries, a data set at a time."""

    rules: BoardRules
    baseline: str | None
    entries: list[Entry] = field(default_factory=list)
    paired: list[PairedEntries] = field(default_factory=list)

    def add(self, label: Any, judged: Judged) -> None:
        scores = judged.scores
        if self.baseline in scores.skipped:
            raise ValueError(f"The baseline cannot be set aside. {scores.skipped[self.baseline]}")
        for metric, standings in judged.standings.items():
            gaps = self._differences(judged, metric)
            for model, standing, gap in zip(scores.models, standings, gaps, strict=True):
                entry = Entry(
                    model=model,
                    segment=(label,),
                    metric=metric,
                    value=standing.defined,
                    low=standing.interval.low,
                    high=standing.interval.high,
                    n=scores.size,
                    reason=ABSENT if model in scores.absent else _reason_of(standing),
                    is_best=len(standings) > 1 and standing.pvalue > 1 - self.rules.level,
                    difference=gap.value,
                    difference_low=gap.low,
                    difference_high=gap.high,
                )
                self.entries.append(entry)

    def _differences(self, judged: Judged, metric: str) -> list[Difference]:
        """Those of the entries that come next. Their pairing is kept for the gate."""
        models = judged.scores.models
        if self.baseline is None:
            return [Difference()] * len(models)
        baseline = models.index(self.baseline)
        with np.errstate(all="ignore"):
            gaps, pairing = judged.by_metric[metric].differences(baseline, self.rules.level)
        if pairing is not None:
            positions = len(self.entries) + np.arange(len(models))
            self.paired.append(PairedEntries(positions, pairing))  # type: ignore[arg-type]
        return gaps

    def report(self, skipped: Mapping[str, str]) -> Report:
        return Report(
            by=("dataset",),
            entries=tuple(self.entries),
            confidence_level=None if self.rules.resampling is None else self.rules.level,
            skipped=dict(skipped),
            baseline=self.baseline,
            higher_is_better=self.rules.directions(),
            _joint=tuple(self.paired),
        )


def _reason_of(standing: Standing) -> str:
    return UNDEFINED if math.isnan(standing.defined) else standing.reason
