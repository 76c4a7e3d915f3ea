"""The cells of a report, and the columns that say which cell a row of a table is about."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxmetrics.inputs.types import Label, Names
from jaxmetrics.reports.tables.tabular import Cell

Segment = tuple[Label | None, ...]
Part = tuple[Label | None, ...]  # A class, an output or a group; a group and a class; or nothing.
OVERALL = "(all)"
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


def label_text(label: Label | None) -> str:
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
    by: Sequence[str], rows: Sequence[NamedTuple], fields: Sequence[str]
) -> dict[str, list[object]]:
    """A data frame's columns: the model, the segment, and these fields of the rows."""

    def column(field: str) -> list[object]:
        values = [getattr(x, field) for x in rows]
        return list(map(_part_label, values)) if field == "part" else values

    columns, segments = {"model": column("model")}, [x.segment for x in rows]  # type: ignore[attr-defined]
    columns |= {name: [x[i] for x in segments] for i, name in enumerate(headings(by))}
    for field in fields:
        name = field
        while name in columns:
            name += "_"
        if field != "part" or any(x.part for x in rows):  # type: ignore[attr-defined]
            columns[name] = column(field)
    return columns


def _part_label(part: Part) -> Label | None:
    return part[0] if len(part) == 1 else labels_text(part) or None


def note_numbers(reasons: Sequence[str]) -> dict[str, int]:
    return {x: i for i, x in enumerate(dict.fromkeys(filter(None, reasons)), start=1)}


def with_note(cell: Cell, reason: str, numbers: Mapping[str, int]) -> Cell:
    return cell._replace(text=f"{cell.text} ({numbers[reason]})") if reason else cell
