"""Models × segments × metrics, as one tidy table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jaxmetrics.reports.entries import (
    OVERALL,
    Categories,
    Entry,
    Part,
    Segment,
    headings,
    label_text,
    labels_text,
    note_numbers,
    tidy,
    with_note,
)
from jaxmetrics.reports.gate import Regression, Regressions, margins_of, paired, worse
from jaxmetrics.reports.standings import TIED
from jaxmetrics.reports.tables.tabular import Cell, Page, Tabular, figures

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Report(Tabular):
    """The result of `evaluate`.

    As a data frame it is tidy: the columns are `model`, those of `by`, `metric`, `value`, `low`,
    `high`, `n` (the number of rows in the segment), `reason` and `is_best`. A result for each
    class, output or group adds `part`, and a baseline adds the three columns of the difference.

    Attributes:
        by: The names of the columns that make the segments.
        entries: The cells, as named tuples of `model`, `segment` (a label for each of `by`),
            `metric`, `value`, `low`, `high`, `n`, `reason` (why it is NaN or in doubt), `is_best`,
            `part` (a tuple with its class, output or group, if it has one), `difference` (the
            value less the baseline's), `difference_low` and `difference_high`.
        confidence_level: That of the intervals, or None if there are none.
        skipped: The models that `on_error="skip"` set aside, each with the reason.
        baseline: The name of the model that the others are compared with, or None.
        higher_is_better: For each metric, which way it is better, or None if that is not known.

    Examples:
        >>> report = jm.evaluate(jm.max_error, [0, 0], [1, 2], by=["a", "b"])
        >>> [(entry.segment, entry.value) for entry in report.entries]
        [(('a',), 1.0), (('b',), 2.0)]
    """

    by: tuple[str, ...]
    entries: tuple[Entry, ...]
    confidence_level: float | None
    skipped: dict[str, str]
    baseline: str | None = None
    higher_is_better: dict[str, bool | None] = field(default_factory=dict)
    _categories: tuple[Categories | None, ...] = ()  # For each of `by`.
    # For each entry, the interval of its difference that holds together with all others.
    _joint: tuple[tuple[float, float], ...] = ()

    def regressions(self, margin: float | Mapping[str, float] = 0.0) -> Regressions:
        """The cells in which a model is worse than the baseline by more than the margin.

        A cell counts if the whole interval of its difference lies beyond the margin. These
        intervals are widened so that they hold together at the report's level, however many cells
        there are. Without a `key`, the values alone decide. A cell that only the baseline defines
        counts too, and so does a model that was set aside.

        Args:
            margin: How much worse a model may be, in the metric's own units: a number, or a dict
                by metric. A metric that the dict omits has 0, and `math.inf` leaves one out.

        Returns:
            A `Regressions`, which is false if there are none, and prints as a table.

        Examples:
            >>> models = {"old": [1, 1, 1, 0] * 50, "new": [1, 0, 0, 0] * 50}
            >>> report = jm.evaluate(jm.accuracy_score, [1] * 200, models, baseline="old", key=0)
            >>> len(report.regressions()), len(report.regressions(margin=0.6))
            (1, 0)
        """
        if self.baseline is None:
            raise ValueError("The report has no baseline. Pass baseline= to evaluate.")
        margins, level = margins_of(margin, self.higher_is_better), self.confidence_level
        cells = [x for x in paired(self.entries, self._joint, self.baseline) if x.metric in margins]
        if not (cells or self.skipped):
            raise ValueError(
                f"There is nothing to check: the baseline {self.baseline!r} is the only model, or "
                "has no value in any cell."
            )
        found, untested = worse(cells, margins, self.higher_is_better, level is not None)
        found += [
            Regression(name, (OVERALL,) * len(self.by), reason=f"Set aside: {reason}")
            for name, reason in self.skipped.items()
        ]
        return Regressions(self.by, self.baseline, tuple(found), tuple(untested), margins, level)

    def to_pandas(self) -> "pandas.DataFrame":
        """The results with all their digits. A categorical column of `by` keeps its order.

        Returns:
            A pandas data frame, with the columns that this class describes.

        Examples:
            >>> list(jm.evaluate(jm.max_error, [0], [1]).to_pandas())
            ['model', 'metric', 'value', 'low', 'high', 'n', 'reason', 'is_best']
        """
        import pandas

        frame = super().to_pandas()
        for i, (name, own) in enumerate(zip(headings(self.by), self._categories, strict=False)):
            if own is not None:
                labels = [x.segment[i] for x in self.entries]
                order = dict.fromkeys([OVERALL] * (OVERALL in labels[:1]) + list(own.labels))
                codes = {label: code for code, label in enumerate(order)}
                frame[name] = pandas.Categorical.from_codes(
                    [codes.get(x, -1) for x in labels], pandas.Index(list(order)), own.are_ordered
                )
        return frame

    def _columns(self) -> dict[str, list[object]]:
        fields = ["metric", "part", "value", "low", "high", "n", "reason", "is_best"]
        if self.baseline is not None:
            fields += ["difference", "difference_low", "difference_high"]
        return tidy(self.by, self.entries, fields)

    def _note_numbers(self) -> dict[str, int]:
        return note_numbers([x.reason for x in self.entries])

    def _about_best(self) -> str:
        return "The best." if self.confidence_level is None else TIED

    def _page(self) -> Page:
        lines: dict[Segment, dict[Part, dict[str, dict[str, Entry]]]] = {}
        for x in self.entries:
            parts = lines.setdefault(x.segment, {})
            parts.setdefault(x.part, {}).setdefault(x.model, {})[x.metric] = x
        metrics, numbers = list(dict.fromkeys(x.metric for x in self.entries)), self._note_numbers()
        has_parts, has_baseline = any(x.part for x in self.entries), self.baseline is not None

        def cells(x: Entry | None) -> list[Cell]:
            if x is None:
                return [Cell("")] * (1 + has_baseline)
            value = with_note(figures(x.value, x.low, x.high, x.is_best), x.reason, numbers)
            if not has_baseline:
                return [value]
            is_other = x.model != self.baseline
            return [value, figures(*x[-3:]) if is_other else Cell("")]

        rows = [
            [
                *(Cell(label_text(x)) for x in segment),
                *[Cell(labels_text(part))] * has_parts,
                Cell(str(model)),
                Cell(str(next(iter(own.values())).n)),
                *(cell for metric in metrics for cell in cells(own.get(metric))),
            ]
            for segment, parts in lines.items()
            for part, models in parts.items()
            for model, own in models.items()
        ]
        head = [*headings(self.by), *["part"] * has_parts, "model", "n"]
        head += [y for x in metrics for y in (x, *[f"{x} vs {self.baseline}"] * has_baseline)]
        bold = self._about_best() * any(x.is_best for x in self.entries)
        return Page(head, rows, self._notes(numbers), bold)

    def _notes(self, numbers: Mapping[str, int]) -> list[str]:
        level = self.confidence_level
        notes = [] if level is None else [f"{100 * level:g}% intervals."]
        if self.baseline is not None:
            notes.append(f"vs {self.baseline}: the model's value, less that of {self.baseline}.")
        if level is not None and any(
            x.model != self.baseline and math.isnan(x.difference_low) > math.isnan(x.difference)
            for x in self.entries
        ):
            notes.append("A difference has no interval if a value has none, or it never varies.")
        notes += [f"({i}) {reason}" for reason, i in numbers.items()]
        return notes + [f"Set aside: {reason}" for reason in self.skipped.values()]
