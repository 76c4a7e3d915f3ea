"""`Report`: the result of `evaluate`, with models × segments × metrics as one tidy table."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jaxmetrics.inputs.types import Label
from jaxmetrics.reports.differences import PairedEntries
from jaxmetrics.reports.entries import (
    OVERALL,
    Categories,
    Entry,
    Part,
    Segment,
    about_bins,
    footnotes,
    headings,
    label_text,
    labels_text,
    note_numbers,
    tidy,
    with_note,
)
from jaxmetrics.reports.gate import (
    Gate,
    judge,
    margins_of,
    require_something_to_check,
    warn_of_untested,
)
from jaxmetrics.reports.regressions import Regression, Regressions
from jaxmetrics.reports.standings import TIED
from jaxmetrics.reports.tables.figures import about_intervals
from jaxmetrics.reports.tables.tabular import Cell, Page, Tabular, number_cell

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Report(Tabular):
    """The result of `evaluate`.

    As a data frame it is tidy: the columns are `model`, those of `by`, `metric`, `value`, `low`,
    `high`, `n` (the number of rows in the segment), `reason` and `is_best`. A result for each
    class, output or group adds `part`, and a baseline adds the three columns of the difference.
    Values that come from `bins` add `bound_low` and `bound_high`.

    Attributes:
        by: The names of the columns that make the segments.
        entries: The cells, as named tuples of `model`, `segment` (a label for each of `by`),
            `metric`, `value`, `low`, `high`, `n`, `reason` (why it is NaN or in doubt), `is_best`,
            `part` (a tuple with its class, output or group, if it has one), `difference` (the
            value less the baseline's), `difference_low` and `difference_high`. They also have the
            attributes `bound_low` and `bound_high`, between which the exact value lies, or NaN if
            no bins were used.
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
    # The differences from the baseline, which the gate tests jointly.
    _joint: tuple[PairedEntries, ...] = field(default=(), compare=False)

    def regressions(
        self, margin: float | Mapping[str, float] = 0.0, *, strict: bool = False
    ) -> Regressions:
        """The cells in which a model is worse than the baseline by more than the margin.

        Each cell is shown to be so, or is cleared, or is inconclusive. The tests are one-sided, and
        hold together at the report's level, however many cells there are. Without a `key`, the
        values alone decide. A cell that only the baseline defines counts as worse, and so does a
        model that was set aside. A cell is inconclusive if the bounds of values that come from
        `bins` leave its verdict open.

        Args:
            margin: How much worse a model may be, in the metric's own units: a number, or a dict
                by metric. A metric that the dict omits has 0, and `math.inf` leaves one out. In a
                report with intervals, the values of a metric that has none decide only if the dict
                names it.
            strict: Whether to ask for proof that no cell is worse, so that inconclusive cells count
                too. An equally good model then needs a margin above 0, and enough rows.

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
        if not isinstance(strict, bool):
            raise TypeError(f"strict must be True or False, not {strict!r}.")
        margins = margins_of(margin, self.higher_is_better)
        gate = Gate(
            baseline=self.baseline,
            margins=margins,
            own_margins=frozenset(margin if isinstance(margin, Mapping) else ()),
            higher_is_better=self.higher_is_better,
            level=self.confidence_level,
        )
        verdicts = judge(gate, self.entries, self._joint)
        if not self.skipped:
            require_something_to_check(gate, verdicts, strict)
        counted = list(verdicts.worse)
        for model, reason in self.skipped.items():
            overall = (OVERALL,) * len(self.by)
            counted.append(Regression(model, overall, reason=f"Set aside: {reason}"))
        untested = tuple(x for x in verdicts.inconclusive if x.looks_worse and math.isnan(x.low))
        if strict:
            counted += verdicts.inconclusive
        else:
            warn_of_untested(untested)
        return Regressions(
            by=self.by,
            baseline=self.baseline,
            entries=tuple(counted),
            untested=untested,
            margins=margins,
            confidence_level=self.confidence_level,
            inconclusive=tuple(verdicts.inconclusive),
            num_cleared=verdicts.num_cleared,
            strict=strict,
            _about_bins=tuple(about_bins(self._entries_of(margins))),
        )

    def _entries_of(self, metrics: Container[str]) -> list[Entry]:
        return [entry for entry in self.entries if entry.metric in metrics]

    def to_pandas(self) -> "pandas.DataFrame":
        """The results with all their digits. A categorical column of `by` keeps its order.

        Returns:
            A pandas data frame, with the columns that this class describes.

        Examples:
            >>> list(jm.evaluate(jm.max_error, [0], [1]).to_pandas())
            ['model', 'metric', 'value', 'low', 'high', 'n', 'reason', 'is_best']
        """
        frame = super().to_pandas()
        names = headings(self.by)
        for i, categories in enumerate(self._categories):
            if categories is not None:
                labels = [entry.segment[i] for entry in self.entries]
                frame[names[i]] = _as_categorical(labels, categories)
        return frame

    def _columns(self) -> dict[str, list[object]]:
        fields = ["metric", "part", "value", "low", "high", "n", "reason", "is_best"]
        if self.baseline is not None:
            fields += ["difference", "difference_low", "difference_high"]
        if self._has_bounds():
            fields += ["bound_low", "bound_high"]
        return tidy(self.by, self.entries, fields)

    def _has_bounds(self) -> bool:
        return not all(math.isnan(entry.bound_low) for entry in self.entries)

    def _note_numbers(self) -> dict[str, int]:
        return note_numbers([x.reason for x in self.entries])

    def _about_best(self) -> str:
        if self.confidence_level is not None:
            return TIED
        return "The best, or may be so within the bounds." if self._has_bounds() else "The best."

    def _page(self) -> Page:
        """A line for each segment, part and model, and one or two columns for each metric."""
        metrics = list(dict.fromkeys(entry.metric for entry in self.entries))
        has_parts = any(entry.part for entry in self.entries)
        numbers = self._note_numbers()
        rows = []
        for line in self._lines():
            row = _label_cells(next(iter(line.values())), has_parts)
            for metric in metrics:
                row += self._number_cells(line.get(metric), numbers)
            rows.append(row)
        has_best = any(entry.is_best for entry in self.entries)
        return Page(
            head=self._head(metrics, has_parts),
            rows=rows,
            notes=self._notes(numbers),
            bold=self._about_best() if has_best else "",
            columns_per_metric=1 if self.baseline is None else 2,
        )

    def _lines(self) -> list[dict[str, Entry]]:
        """Each line's entries by metric. The lines go by segment, then by part, then by model."""
        nested: dict[Segment, dict[Part, dict[str, dict[str, Entry]]]] = {}
        for entry in self.entries:
            by_model = nested.setdefault(entry.segment, {}).setdefault(entry.part, {})
            by_model.setdefault(entry.model, {})[entry.metric] = entry
        return [
            line
            for by_part in nested.values()
            for by_model in by_part.values()
            for line in by_model.values()
        ]

    def _head(self, metrics: Sequence[str], has_parts: bool) -> list[str]:
        head = headings(self.by)
        if has_parts:
            head.append("part")
        head += ["model", "n"]
        for metric in metrics:
            head.append(metric)
            if self.baseline is not None:
                head.append(f"{metric} vs {label_text(self.baseline)}")
        return head

    def _number_cells(self, entry: Entry | None, numbers: Mapping[str, int]) -> list[Cell]:
        """The value, and with a baseline the difference. Without an entry they are blank."""
        value = Cell("")
        difference = Cell("")
        if entry is not None:
            value = number_cell(entry.value, entry.low, entry.high, bold=entry.is_best)
            value = with_note(value, entry.reason, numbers)
            if self.baseline is not None and entry.model != self.baseline:
                difference = number_cell(
                    entry.difference, entry.difference_low, entry.difference_high
                )
        return [value] if self.baseline is None else [value, difference]

    def _notes(self, numbers: Mapping[str, int]) -> list[str]:
        level = self.confidence_level
        notes = []
        if level is not None:
            notes.append(about_intervals(level))
        if self.baseline is not None:
            baseline = label_text(self.baseline)
            notes.append(f"vs {baseline}: the model's value, less that of {baseline}.")
        if level is not None and any(map(self._has_bare_difference, self.entries)):
            notes.append("A difference has no interval if a value has none, or it never varies.")
        notes += about_bins(self.entries)
        notes += footnotes(numbers)
        return notes + [f"Set aside: {reason}" for reason in self.skipped.values()]

    def _has_bare_difference(self, entry: Entry) -> bool:
        has_difference = entry.model != self.baseline and not math.isnan(entry.difference)
        return has_difference and math.isnan(entry.difference_low)


def _label_cells(entry: Entry, has_parts: bool) -> list[Cell]:
    """The cells that say what a line is about."""
    texts = [label_text(label) for label in entry.segment]
    if has_parts:
        texts.append(labels_text(entry.part))
    return [Cell(text) for text in (*texts, label_text(entry.model), str(entry.n))]


def _as_categorical(labels: list[Label | None], categories: Categories) -> "pandas.Categorical":
    import pandas

    order = list(categories.labels)
    if OVERALL in labels[:1]:  # The segment of all rows comes first, if there is one.
        order = list(dict.fromkeys([OVERALL, *order]))
    code_of: dict[Label | None, int] = {label: code for code, label in enumerate(order)}
    codes = [code_of.get(label, -1) for label in labels]
    return pandas.Categorical.from_codes(codes, pandas.Index(order), categories.are_ordered)
