"""`Regressions`: the gate's result, and its table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from jaxmetrics.reports.entries import (
    OVERALL,
    Part,
    Segment,
    footnotes,
    headings,
    label_text,
    labels_text,
    note_numbers,
    tidy,
    with_note,
)
from jaxmetrics.reports.tables.tabular import Cell, Page, Tabular, number_cell

MOST_INCONCLUSIVE_SHOWN = 20


class Regression(NamedTuple):
    """One cell of a model beside the baseline's, or a whole model that was set aside."""

    model: str
    segment: Segment
    metric: str = OVERALL
    part: Part = ()
    n: int = 0
    baseline: float = math.nan  # The baseline's value.
    value: float = math.nan
    difference: float = math.nan
    low: float = math.nan
    high: float = math.nan
    reason: str = ""  # Why it counts or is inconclusive, if not by its interval.
    looks_worse: bool = True  # Whether its value is worse by more than the margin, or is missing.


@dataclass(frozen=True, repr=False)
class Regressions(Tabular):
    """The result of `Report.regressions`. It has a length, and is false if no cell counts.

    As a data frame it has a row for each entry, with a column for each of `by`.

    Attributes:
        by: The names of the columns that make the segments.
        baseline: The baseline's name.
        entries: The cells that count: those shown to be worse by more than the margin, and in a
            strict gate then the inconclusive ones. They are named tuples of `model`, `segment`,
            `metric`, `part`, `n`, the `baseline`'s value, the model's `value`, their `difference`,
            the bounds `low` and `high` that the tests found for it, `reason` (why it is listed, if
            not by those) and `looks_worse`. Iterating gives them too.
        inconclusive: The same for cells that are neither shown to be worse by more than the margin
            nor cleared of that. Those that look worst come first.
        untested: Those of them that look worse, and have no interval.
        num_cleared: The number of cells that are shown to be within the margin, or better.
        margins: The margin of each metric that was checked.
        confidence_level: That at which the tests hold together, or None if there are none.
        strict: Whether inconclusive cells count.

    Examples:
        >>> report = jm.evaluate(jm.max_error, [0], {"old": [1], "new": [3]}, baseline="old")
        >>> [(x.model, x.difference) for x in report.regressions()]
        [('new', 2.0)]
    """

    by: tuple[str, ...]
    baseline: str
    entries: tuple[Regression, ...]
    untested: tuple[Regression, ...]
    margins: dict[str, float]
    confidence_level: float | None
    inconclusive: tuple[Regression, ...] = ()
    num_cleared: int = 0
    strict: bool = False
    _about_bins: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Regression]:
        return iter(self.entries)

    def _columns(self) -> dict[str, list[object]]:
        left_out = ("model", "segment", "looks_worse")
        return tidy(self.by, self.entries, [x for x in Regression._fields if x not in left_out])

    @property
    def _worse(self) -> tuple[Regression, ...]:
        return self.entries[: len(self) - len(self.inconclusive)] if self.strict else self.entries

    def _page(self) -> Page:
        """The cells that are worse, and then the inconclusive ones that count or look worse."""
        doubtful = [x for x in self.inconclusive if self.strict or x.looks_worse]
        listed = [(entry, "worse") for entry in self._worse]
        listed += [(entry, "inconclusive") for entry in doubtful[:MOST_INCONCLUSIVE_SHOWN]]
        numbers = note_numbers([entry.reason for entry, _ in listed])
        has_parts = any(entry.part for entry, _ in listed)
        head = [*headings(self.by), "model", "metric"]
        if has_parts:
            head.append("part")
        head += ["n", "verdict", "baseline", "value", "difference"]
        rows = [_row_of(entry, verdict, has_parts, numbers) for entry, verdict in listed]
        notes = [self._verdict(), *self._about_inconclusive(len(doubtful))]
        notes += [*self._about_bins, *footnotes(numbers)]
        return Page(head, rows, notes, bold="")

    def _verdict(self) -> str:
        worse = len(self._worse)
        counts = "No regressions"
        if worse or self.inconclusive:
            counts = "1 regression" if worse == 1 else f"{worse:,} regressions"
        margins = ", ".join(f"{margin:g} for {name}" for name, margin in self.margins.items())
        verdict = (
            f"{counts} from the baseline {label_text(self.baseline)}, with a margin of {margins}."
        )
        if worse or self.inconclusive:
            verdict += f" {len(self.inconclusive):,} inconclusive, {self.num_cleared:,} cleared."
        if self.confidence_level is None:
            return f"{verdict} There is no key, so the values alone decide."
        return f"{verdict} The one-sided tests hold together at {100 * self.confidence_level:g}%."

    def _about_inconclusive(self, num_doubtful: int) -> list[str]:
        notes = []
        if self.strict and self.inconclusive:
            notes.append("The gate is strict, so inconclusive cells count.")
        elif num_doubtful:
            notes.append("Inconclusive cells do not count. Those that look worse are listed.")
        if num_doubtful > MOST_INCONCLUSIVE_SHOWN:
            left_out = num_doubtful - MOST_INCONCLUSIVE_SHOWN
            notes.append(f"{left_out:,} more of them are left out: see `inconclusive`.")
        return notes


def _row_of(
    entry: Regression, verdict: str, has_parts: bool, numbers: Mapping[str, int]
) -> list[Cell]:
    texts = [*map(label_text, entry.segment), label_text(entry.model), entry.metric]
    if has_parts:
        texts.append(labels_text(entry.part))
    texts += [str(entry.n) if entry.n else "", verdict]
    difference = number_cell(entry.difference, entry.low, entry.high)
    return [
        *map(Cell, texts),
        number_cell(entry.baseline),
        number_cell(entry.value),
        with_note(difference, entry.reason, numbers),
    ]
