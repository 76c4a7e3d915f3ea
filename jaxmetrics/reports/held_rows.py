"""The rows that a part of a report still holds, each with its segment and an id for resampling."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2s
from typing import NamedTuple

import numpy as np

from jaxmetrics.inputs.containers.chunks import Chunk
from jaxmetrics.reports.entries import Segment
from jaxmetrics.reports.segments import split_by_code

ALL_ROWS: Segment = ()  # The only segment if there is no `by`, and else that of `overall=True`.
# Segments are scored in groups. Each group looks through all rows, so there must be few.
USUAL_GROUPS = 16
FEWEST_ROWS_IN_GROUP = 2**16


class Piece(NamedTuple):
    """Some rows that came together, in their order, and none of which is masked."""

    origin: tuple[int, int]  # The number of the partition, and that of the chunk in it.
    rows: Chunk
    segments: Sequence[Segment]
    codes: np.ndarray  # Each row's position among the segments.
    positions: np.ndarray | None = None  # If rows were taken out: where these were before.

    def ids(self) -> np.ndarray:
        """A uint32 for each row, which is the same wherever and whenever it is summarised."""
        digest = blake2s(repr(self.origin).encode(), digest_size=4).digest()
        return np.frombuffer(digest, "<u4") + self._positions()

    def only(self, segments: Mapping[Segment, object]) -> "Piece":
        """The rows of these segments."""
        if ALL_ROWS in segments:
            return self
        wanted = [code for code, segment in enumerate(self.segments) if segment in segments]
        if len(wanted) == len(self.segments):
            return self
        kept = np.flatnonzero(np.isin(self.codes, wanted, kind="sort"))
        positions = kept.astype(np.uint32) if self.positions is None else self.positions[kept]
        return self._replace(rows=self.rows.take(kept), codes=self.codes[kept], positions=positions)

    def _positions(self) -> np.ndarray:
        if self.positions is None:
            return np.arange(len(self.codes), dtype=np.uint32)
        return self.positions


class Gathered(NamedTuple):
    """The rows of some segments as one table, in the order of their origins."""

    rows: Chunk
    entries: dict[Segment, np.ndarray]  # The rows of each segment that has any.


def pieces_of(pieces: Sequence[Piece], segments: Mapping[Segment, object]) -> list[Piece]:
    """The rows of these segments, in an order that does not depend on how parts were merged."""
    chosen = (piece.only(segments) for piece in sorted(pieces, key=lambda piece: piece.origin))
    return [piece for piece in chosen if len(piece.codes)]


def gather(pieces: Sequence[Piece], segments: Mapping[Segment, object]) -> Gathered:
    """Join what `pieces_of` gave for these segments."""
    rows = Chunk.joined([piece.rows for piece in pieces])
    if len(segments) == 1:  # All rows are its own.
        return Gathered(rows, dict.fromkeys(segments, np.arange(rows.size, dtype=np.int32)))
    entries = {ALL_ROWS: np.arange(rows.size, dtype=np.int32)} if ALL_ROWS in segments else {}
    labelled = [segment for segment in segments if segment != ALL_ROWS]
    return Gathered(rows, entries | _entries_by_segment(pieces, labelled))


def _entries_by_segment(
    pieces: Sequence[Piece], segments: Sequence[Segment]
) -> dict[Segment, np.ndarray]:
    code_of = {segment: code for code, segment in enumerate(segments)}
    other = len(segments)
    codes = []
    for piece in pieces:
        new_codes = [code_of.get(segment, other) for segment in piece.segments]
        codes.append(np.array(new_codes, np.min_scalar_type(other))[piece.codes])
    by_segment = zip(segments, split_by_code(np.concatenate(codes), other), strict=True)
    return {segment: entries for segment, entries in by_segment if len(entries)}


def in_groups(sizes: Mapping[Segment, int], most_segments: int) -> Iterator[dict[Segment, int]]:
    """The segments, in groups that have a small share of the rows, or else only one segment."""
    most_rows = max(sum(sizes.values()) // USUAL_GROUPS, FEWEST_ROWS_IN_GROUP)
    group: dict[Segment, int] = {}
    num_rows = 0
    for segment, size in sizes.items():
        is_full = num_rows + size > most_rows or len(group) == most_segments
        if group and is_full:
            yield group
            group = {}
            num_rows = 0
        group[segment] = size
        num_rows += size
    yield group
