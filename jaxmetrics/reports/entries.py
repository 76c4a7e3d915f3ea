"""The cells of a report, and the columns that say which cell a row of a table is about."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple, Protocol

from jaxmetrics.inputs.schema.label_lists import quoted_label
from jaxmetrics.inputs.types import Label, Names
from jaxmetrics.reports.tables.tabular import Cell

Segment = tuple[Label | None, ...]
Part = tuple[Label | None, ...]  # A class, an output or a group; a group and a class; or nothing.
OVERALL = "(all)"
NO_BOUNDS = (math.nan, math.nan)
# Every report has these columns, so no column of `by` may keep one of their names.
RESERVED_COLUMNS = ("model", "metric", "value", "low", "high", "n")


class Categories(NamedTuple):
    """Those that occur in a categorical column of `by`, in its order."""

    labels: Names
    are_ordered: bool


By = dict[str, Categories | None]  # The columns that make the segments.


class Entry(NamedTuple):
    """One cell of a `Report`."""

    model: str
    segment: Segment
    metric: str
    value: float
    low: float
    high: float
    n: int
    reason: str  # Why the value or its interval is NaN or in doubt, if it is.
    is_best: bool  # Whether the model is the best here, or tied with it.
    part: Part = ()
    difference: float = math.nan  # The value, less the baseline's.
    difference_low: float = math.nan
    difference_high: float = math.nan

    # The bounds are no fields, so that every entry unpacks alike.

    @property
    def bound_low(self) -> float:
        """If the value comes from bins, the least that the exact one can be. Otherwise NaN."""
        return getattr(self, "bounds", NO_BOUNDS)[0]

    @property
    def bound_high(self) -> float:
        return getattr(self, "bounds", NO_BOUNDS)[1]

    def within(self, low: float, high: float) -> "Entry":
        """The entry of a value from bins."""
        entry = BinnedEntry(*self)
        entry.bounds = (low, high)
        return entry


class BinnedEntry(Entry):
    """An `Entry` whose exact value lies between `bound_low` and `bound_high`."""

    bounds: tuple[float, float]


class NamedCell(Protocol):
    """An entry of a report or of the gate."""

    @property
    def model(self) -> str: ...
    @property
    def segment(self) -> Segment: ...
    @property
    def metric(self) -> str: ...
    @property
    def part(self) -> Part: ...


def cell_name(cell: NamedCell) -> str:
    """For a message: which metric of which model, and where."""
    name = f"{cell.metric!r} of {quoted_label(cell.model)}"
    place = cell.segment + cell.part
    return f"{name} in {quoted_label(place)}" if place else name


def label_text(label: object) -> str:
    """A label for a table or a picture. One that several columns make is written as `north, 3`."""
    if isinstance(label, tuple):
        return labels_text(label)
    return "(null)" if label is None else str(label)


def labels_text(labels: Segment | Part) -> str:
    return ", ".join(map(label_text, labels))


def headings(by: Sequence[str]) -> list[str]:
    """The names of the columns of `by`, which give way to those that every report has."""
    taken = {*RESERVED_COLUMNS, *by}
    names = []
    for name in by:
        if name in RESERVED_COLUMNS:
            while name in taken:
                name = f"by_{name}"
        names.append(name)
    return names


def tidy(
    by: Sequence[str], entries: Sequence[Any], fields: Sequence[str]
) -> dict[str, list[object]]:
    """A data frame's columns: the model, the segment, and these fields of the entries.

    The field "part" is left out if no entry has one. A name that is taken gets an underscore.
    """
    columns: dict[str, list[object]] = {"model": [entry.model for entry in entries]}
    for i, name in enumerate(headings(by)):
        columns[name] = [entry.segment[i] for entry in entries]
    for field in fields:
        values = [getattr(entry, field) for entry in entries]
        if field == "part":
            if not any(values):
                continue
            values = list(map(_part_label, values))
        name = field
        while name in columns:
            name += "_"
        columns[name] = values
    return columns


def _part_label(part: Part) -> Label | None:
    """A single label keeps its type. Several are joined as text, and none gives a null."""
    if len(part) == 1:
        return part[0]
    return labels_text(part) or None


def note_numbers(reasons: Sequence[str]) -> dict[str, int]:
    """The number of the footnote for each distinct reason."""
    distinct = dict.fromkeys(reason for reason in reasons if reason)
    return {reason: number for number, reason in enumerate(distinct, start=1)}


def about_bins(entries: Sequence[Entry]) -> list[str]:
    """A note for each metric whose values come from bins, with their greatest error."""
    errors: dict[str, float] = {}
    for entry in entries:
        if not math.isnan(entry.bound_low):
            error = max(entry.value - entry.bound_low, entry.bound_high - entry.value)
            errors[entry.metric] = max(errors.get(entry.metric, 0), error)
    return [
        f"{metric} comes from bins: each value is within {_rounded_up(error):g} of the exact one."
        for metric, error in errors.items()
    ]


def _rounded_up(error: float) -> float:
    """To two digits, once the rounding of a subtraction is dropped."""
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(f"{error:.9g}"))


def footnotes(numbers: Mapping[str, int]) -> list[str]:
    return [f"({number}) {reason}" for reason, number in numbers.items()]


def with_note(cell: Cell, reason: str, numbers: Mapping[str, int]) -> Cell:
    """The cell with the number of its footnote, if it has a reason."""
    return cell._replace(text=f"{cell.text} ({numbers[reason]})") if reason else cell
