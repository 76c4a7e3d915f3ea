"""The cells of a report in which a model is worse than the baseline."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from jaxmetrics.inputs.host import preview
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.reports.entries import (
    OVERALL,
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
from jaxmetrics.reports.tables.tabular import Cell, Page, Tabular, figures

BY_VALUE = "This metric has no interval in any cell, so the values alone decide."


class Regression(NamedTuple):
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
        return tidy(self.by, self.entries, Regression._fields[2:])

    def _page(self) -> Page:
        numbers, has_parts = note_numbers([x.reason for x in self]), any(x.part for x in self)
        rows = [
            [
                *(Cell(label_text(label)) for label in x.segment),
                Cell(str(x.model)),
                Cell(x.metric),
                *[Cell(labels_text(x.part))] * has_parts,
                Cell(str(x.n or "")),
                figures(x.baseline),
                figures(x.value),
                with_note(figures(x.difference, x.low, x.high), x.reason, numbers),
            ]
            for x in self
        ]
        head = [*headings(self.by), "model", "metric", *["part"] * has_parts, "n"]
        notes = [self._verdict(), *(f"({i}) {reason}" for reason, i in numbers.items())]
        notes += [_about_untested(self.untested)] if self.untested else []
        return Page([*head, "baseline", "value", "difference"], rows, notes, "")

    def _verdict(self) -> str:
        count = f"{len(self) or 'No'} regression{'s' * (len(self) != 1)}"
        margins = ", ".join(f"{x:g} for {name}" for name, x in self.margins.items())
        if self.confidence_level is None:
            how = "There is no key, so the values alone decide."
        else:
            how = f"The intervals hold together at {100 * self.confidence_level:g}%."
        return f"{count} from the baseline {self.baseline}, with a margin of {margins}. {how}"


def margins_of(
    margin: float | Mapping[str, float], higher_is_better: Mapping[str, bool | None]
) -> dict[str, float]:
    """Of the metrics that are to be checked."""
    given = margin if isinstance(margin, Mapping) else dict.fromkeys(higher_is_better, margin)
    if strays := [x for x in given if x not in higher_is_better]:
        raise ValueError(
            f"margin names {preview(strays)}, but the report's metrics are "
            f"{preview(list(higher_is_better))}."
        )
    for x in given.values():
        if isinstance(x, bool) or not isinstance(x, Real):
            raise TypeError(f"margin must be a number, or a dict of them by metric, not {x!r}.")
        if not x >= 0:
            raise ValueError(f"margin is how much worse a model may be, so at least 0, not {x}.")
    margins = {k: x for k in higher_is_better if (x := float(given.get(k, 0))) < math.inf}
    if not margins:
        raise ValueError("Every margin is infinite, so there is nothing to check.")
    if unknown := [name for name in margins if higher_is_better[name] is None]:
        raise ValueError(
            f"It is not known which way {unknown[0]!r} is better. Make it evaluate's first metric "
            f"and pass higher_is_better=, or leave it out with margin={{{unknown[0]!r}: math.inf}}."
        )
    return margins


def paired(
    entries: Sequence[Entry], joint: Sequence[tuple[float, float]], baseline: str
) -> list[Regression]:
    """Each other model's cells that the baseline defines."""
    values = {(x.segment, x.metric, x.part): x.value for x in entries if x.model == baseline}
    return [
        Regression(*x[:3], x.part, x.n, old, x.value, x.difference, *ends, x.reason)
        for x, ends in zip(entries, joint, strict=True)
        if x.model != baseline and not math.isnan(old := values[x.segment, x.metric, x.part])
    ]


def worse(
    cells: Sequence[Regression],
    margins: Mapping[str, float],
    higher_is_better: Mapping[str, bool | None],
    has_key: bool,
) -> tuple[list[Regression], list[Regression]]:
    """Those that count, and those that look worse and cannot be tested."""
    found, untested, tested = [], [], {x.metric for x in cells if not math.isnan(x.low)}
    for x in cells:
        margin, higher = margins[x.metric], higher_is_better[x.metric]
        drop, least = (-x.difference, -x.high) if higher else (x.difference, x.low)
        rounding = 8 * sys.float_info.epsilon * (abs(x.value) + abs(x.baseline))
        if math.isnan(x.value):
            found.append(x._replace(reason=f"Only the baseline has a value. {x.reason}"))
        elif drop == math.inf:
            found.append(x._replace(reason="The model is infinitely worse."))
        elif not drop > margin + rounding:
            continue
        elif x.metric not in tested:
            found.append(x._replace(reason=BY_VALUE * has_key))
        elif math.isnan(least):
            untested.append(x)
        elif least > margin:
            found.append(x._replace(reason=""))
    if untested:
        warn(_about_untested(untested), UndefinedMetricWarning)
    return found, untested


def _about_untested(cells: Sequence[Regression]) -> str:
    x = cells[0]
    return (
        f"Cells that look worse but have no interval do not count. There are {len(cells)}, and the "
        f"first is {x.metric!r} of {x.model!r} in {x.segment + x.part}."
    )
