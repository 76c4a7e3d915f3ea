"""The segments of a report: the combinations of labels that occur in `by`, and their rows."""

from collections.abc import Container, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.containers.alignment import require_aligned
from jaxmetrics.inputs.containers.chunks import Chunk, selected
from jaxmetrics.inputs.containers.take_apart import columns_of, title_of
from jaxmetrics.inputs.schema.groups import number_groups
from jaxmetrics.inputs.schema.label_lists import preview, quoted_label
from jaxmetrics.inputs.types import Label
from jaxmetrics.reports.entries import (
    OVERALL,
    RESERVED_COLUMNS,
    By,
    Categories,
    Segment,
    label_text,
)
from jaxmetrics.statistics.base import PyTree

MAX_SEGMENTS = 10**5
TOO_MANY = f"by makes more than the limit of {MAX_SEGMENTS:,} segments. Use grouped."

# The columns that make the segments, and the entries of axis 0 in each segment.
Segments = tuple[By, dict[Segment, np.ndarray]]


def segments_of(
    by: PyTree, present: np.ndarray, beside: Arguments, overall: bool = False
) -> Segments:
    """Split the entries that are `present` by their labels. `by` must align with `beside`."""
    if by is None:
        return {}, {(): np.flatnonzero(present)}
    columns = _named_columns(by)
    require_aligned(
        beside.data | {f"by[{quoted_label(name)}]": column for name, column in columns.items()}
    )
    categories, segments, codes = _number_combinations(columns, present)

    codes = np.where(present, codes, len(segments)).astype(np.min_scalar_type(len(segments)))
    entries = dict(zip(segments, split_by_code(codes, len(segments)), strict=True))
    if overall:
        entries = {overall_segment(len(columns), segments): np.flatnonzero(present)} | entries
    return categories, entries


def split_by_code(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of each code below `count`, in their order. That code itself is left out."""
    ends = np.cumsum(np.bincount(codes, minlength=count)[:count])
    return np.split(np.argsort(codes, kind="stable"), ends)[:count]


def first_of_each(codes: np.ndarray, count: int) -> np.ndarray:
    """The first position of each of so many codes. Most often all of them come early."""
    length = 8 * count + 256
    while True:
        distinct, positions = np.unique(codes[:length], return_index=True)
        if len(distinct) == count or length >= len(codes):
            return positions
        length *= 8


def number_segments(
    columns: Mapping[Hashable, PyTree] | None, size: int
) -> tuple[list[Segment], np.ndarray]:
    """The segments of so many rows, and each row's position among them."""
    if columns is None:
        return [()], np.zeros(size, np.uint8)
    _, segments, codes = _number_combinations(_named_columns(columns), np.ones(size, bool))
    return segments, codes.astype(np.min_scalar_type(len(segments)))


class SegmentNames(NamedTuple):
    """One row of the columns of `by` for each segment. Their types decide the segments' order."""

    rows: Chunk | None  # None if there is no `by`.
    segments: list[Segment]

    @classmethod
    def among(
        cls, rows: Chunk | None, segments: list[Segment], codes: np.ndarray
    ) -> "SegmentNames":
        if rows is None:
            return cls(None, segments)
        return cls(rows.take(first_of_each(codes, len(segments))), segments)

    def merged(self, other: "SegmentNames") -> "SegmentNames":
        """Those of both. It raises if their columns have different types."""
        if self.rows is None or other.rows is None:
            return self
        rows = Chunk.joined([self.rows, other.rows])
        segments = self.segments + other.segments
        row_of = {segment: row for row, segment in enumerate(segments)}
        return SegmentNames(rows.take(np.array(list(row_of.values()))), list(row_of))

    def in_order(self, names: Sequence[Hashable]) -> tuple[By, list[Segment]]:
        """The columns that make the segments, and those in the order of one call on all rows."""
        if self.rows is None:
            return {}, self.segments
        columns = {name: selected(self.rows.frame, (name,)) for name in names}
        by, segments, _ = _number_combinations(columns, np.ones(self.rows.size, bool))
        return by, segments


def _named_columns(by: PyTree) -> Mapping[Hashable, PyTree]:
    """The columns of `by`, which is one column, or a list, a dict or a frame of several."""
    columns = columns_of(by) or by
    if isinstance(by, str):
        raise TypeError(
            f"by takes the column itself, as in by=frame[{by!r}], or with data= its name."
        )
    if _is_list_of_columns(by):
        columns = {title_of(x) or f"group {i}": x for i, x in enumerate(by, start=1)}
        if len(columns) < len(by):
            raise ValueError("Each column in by needs a name of its own. Pass a dict of them.")
    if not isinstance(columns, Mapping):
        title = title_of(by)
        return {"group" if title in (None, "", *RESERVED_COLUMNS) else title: by}
    if len(set(map(label_text, columns))) < len(columns):
        raise ValueError(
            f"Each column in by needs a name of its own, not {preview(list(columns))}."
        )
    return columns


def _is_list_of_columns(by: PyTree) -> bool:
    if not isinstance(by, list | tuple) or not by:
        return False
    return all(hasattr(column, "__array__") and np.ndim(column) for column in by)


def _number_combinations(
    columns: Mapping[Hashable, PyTree], present: np.ndarray
) -> tuple[By, list[Segment], np.ndarray]:
    """Each column's categories, the combinations of labels, and each entry's position in those."""
    where = None if present.all() else present
    categories: By = {}
    segments: list[Segment] = [()]
    codes = np.zeros(len(present), np.int64)
    for name, values in columns.items():
        column = Argument(f"by[{quoted_label(name)}]", values, where)
        if column.shape not in (present.shape, (*present.shape, 1)):
            raise ValueError(
                f"{column.name} has shape {column.shape}, but there are {len(present)} rows."
            )
        labels, label_codes = number_groups(column)
        categories[label_text(name)] = _categories_of(column, labels)
        # A pair is a segment so far and a label of this column, as one number.
        if len(segments) > 1:
            pairs, codes = Argument("by", codes * len(labels) + label_codes.ravel(), where).distinct
        else:
            pairs = list(range(len(labels)))
            codes = label_codes.ravel()
        segments = [(*segments[x // len(labels)], labels[x % len(labels)]) for x in pairs]
        if len(segments) > MAX_SEGMENTS:
            raise ValueError(TOO_MANY)
        codes = codes.astype(np.int64)
    return categories, segments, codes


def _categories_of(column: Argument, labels: Sequence[Label | None]) -> Categories | None:
    if not column.parts.declared:
        return None
    return Categories(tuple(x for x in labels if x is not None), are_ordered=bool(column.order))


def overall_segment(num_columns: int, other_segments: Container[Segment]) -> Segment:
    """The label of the segment that `overall=True` adds."""
    label = (OVERALL,) * num_columns
    if label in other_segments:
        raise ValueError(f"by holds the label {OVERALL!r}, which overall=True needs. Rename it.")
    return label
