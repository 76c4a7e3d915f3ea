"""The regression gate: the cells of a report in which a model is worse than the baseline."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.reports.entries import (
    OVERALL,
    Entry,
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

BY_VALUE = "This metric has no interval in any cell, so the values alone decide."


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
    reason: str = ""  # Why it counts, if not by its interval.


@dataclass(frozen=True, repr=False)
class Regressions(Tabular):
    """The result of `Report.regressions`. It has a length, and is false if there are none.

    As a data frame it has a row for each entry, with a column for each of `by`.

    Attributes:
        by: The names of the columns that make the segments.
        baseline: The baseline's name.
        entries: Named tuples of `model`, `segment`, `metric`, `part`, `n`, the `baseline`'s value,
            the model's `value`, their `difference`, its interval from `low` to `high`, and `reason`
            (why it counts, if not by that interval). Iterating gives them too.
        untested: The same for cells that are worse by more than the margin, but have no interval
            where others of their metric do. They do not count.
        margins: The margin of each metric that was checked.
        confidence_level: That at which all intervals hold together, or None if there are none.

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

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Regression]:
        return iter(self.entries)

    def _columns(self) -> dict[str, list[object]]:
        fields = [field for field in Regression._fields if field not in ("model", "segment")]
        return tidy(self.by, self.entries, fields)

    def _page(self) -> Page:
        numbers = note_numbers([entry.reason for entry in self])
        has_parts = any(entry.part for entry in self)
        head = [*headings(self.by), "model", "metric"]
        if has_parts:
            head.append("part")
        head += ["n", "baseline", "value", "difference"]
        notes = [self._verdict(), *footnotes(numbers)]
        if self.untested:
            notes.append(_about_untested(self.untested))
        rows = [_row_of(entry, has_parts, numbers) for entry in self]
        return Page(head, rows, notes, bold="")

    def _verdict(self) -> str:
        count = "1 regression" if len(self) == 1 else f"{len(self) or 'No'} regressions"
        margins = ", ".join(f"{margin:g} for {name}" for name, margin in self.margins.items())
        if self.confidence_level is None:
            how = "There is no key, so the values alone decide."
        else:
            how = f"The intervals hold together at {100 * self.confidence_level:g}%."
        return f"{count} from the baseline {self.baseline}, with a margin of {margins}. {how}"


def _row_of(entry: Regression, has_parts: bool, numbers: Mapping[str, int]) -> list[Cell]:
    texts = [*map(label_text, entry.segment), str(entry.model), entry.metric]
    if has_parts:
        texts.append(labels_text(entry.part))
    texts.append(str(entry.n) if entry.n else "")
    difference = number_cell(entry.difference, entry.low, entry.high)
    return [
        *map(Cell, texts),
        number_cell(entry.baseline),
        number_cell(entry.value),
        with_note(difference, entry.reason, numbers),
    ]


def margins_of(
    margin: float | Mapping[str, float], higher_is_better: Mapping[str, bool | None]
) -> dict[str, float]:
    """The margin of each metric that is to be checked, from the argument `margin`."""
    metrics = list(higher_is_better)
    stated = margin if isinstance(margin, Mapping) else dict.fromkeys(metrics, margin)
    _require_valid_margins(stated, metrics)
    margins = {name: float(stated.get(name, 0)) for name in metrics}
    margins = {name: size for name, size in margins.items() if size < math.inf}
    if not margins:
        raise ValueError("Every margin is infinite, so there is nothing to check.")
    for name in margins:
        if higher_is_better[name] is None:
            raise ValueError(
                f"It is not known which way {name!r} is better. Make it evaluate's first metric "
                f"and pass higher_is_better=, or leave it out with margin={{{name!r}: math.inf}}."
            )
    return margins


def _require_valid_margins(margins: Mapping[str, float], metrics: list[str]) -> None:
    strays = [name for name in margins if name not in metrics]
    if strays:
        raise ValueError(
            f"margin names {preview(strays)}, but the report's metrics are {preview(metrics)}."
        )
    for size in margins.values():
        if isinstance(size, bool) or not isinstance(size, Real):
            raise TypeError(f"margin must be a number, or a dict of them by metric, not {size!r}.")
        if not size >= 0:
            raise ValueError(f"margin is how much worse a model may be, so at least 0, not {size}.")


def pair_with_baseline(
    entries: Sequence[Entry], joint: Sequence[tuple[float, float]], baseline: str
) -> list[Regression]:
    """The candidates: every other model's cells in which the baseline has a value.

    `joint` has for each entry the interval of its difference that holds together with all others.
    """
    of_baseline = {(x.segment, x.metric, x.part): x.value for x in entries if x.model == baseline}
    candidates = []
    for entry, (low, high) in zip(entries, joint, strict=True):
        baseline_value = of_baseline[entry.segment, entry.metric, entry.part]
        if entry.model == baseline or math.isnan(baseline_value):
            continue
        candidates.append(
            Regression(
                model=entry.model,
                segment=entry.segment,
                metric=entry.metric,
                part=entry.part,
                n=entry.n,
                baseline=baseline_value,
                value=entry.value,
                difference=entry.difference,
                low=low,
                high=high,
                reason=entry.reason,
            )
        )
    return candidates


def find_regressions(
    cells: Sequence[Regression],
    margins: Mapping[str, float],
    higher_is_better: Mapping[str, bool | None],
    has_key: bool,
) -> tuple[list[Regression], list[Regression]]:
    """The cells that count as regressions, and those that look worse but cannot be tested."""
    metrics_with_intervals = {cell.metric for cell in cells if not math.isnan(cell.low)}
    by_value = BY_VALUE if has_key else ""
    regressions = []
    untested = []
    for cell in cells:
        margin = margins[cell.metric]
        drop, least_drop = _drop_of(cell, higher_is_better[cell.metric])
        rounding = 8 * sys.float_info.epsilon * (abs(cell.value) + abs(cell.baseline))
        if math.isnan(cell.value):
            reason = f"Only the baseline has a value. {cell.reason}"
            regressions.append(cell._replace(reason=reason))
        elif drop == math.inf:
            regressions.append(cell._replace(reason="The model is infinitely worse."))
        elif not drop > margin + rounding:
            continue
        elif cell.metric not in metrics_with_intervals:
            regressions.append(cell._replace(reason=by_value))
        elif math.isnan(least_drop):
            untested.append(cell)
        elif least_drop > margin:
            regressions.append(cell._replace(reason=""))
    _warn_of(untested)
    return regressions, untested


def _drop_of(cell: Regression, higher_is_better: bool | None) -> tuple[float, float]:
    """How much worse the model is than the baseline, and the least that its interval allows."""
    if higher_is_better:
        return -cell.difference, -cell.high
    return cell.difference, cell.low


def _warn_of(untested: Sequence[Regression]) -> None:
    if untested:
        warn(_about_untested(untested), UndefinedMetricWarning)


def _about_untested(cells: Sequence[Regression]) -> str:
    first = cells[0]
    return (
        f"Cells that look worse but have no interval do not count. There are {len(cells)}, and the "
        f"first is {first.metric!r} of {first.model!r} in {first.segment + first.part}."
    )
