"""`TiledBatch`: a host batch, cut into tiles of one size, each of whose rows are for one slot.

A program adds one tile after another to its slot's state, as an ordinary update would. So it needs
no groups, its rows and their resamples stay in the cache, and its shapes depend on neither the
number of rows nor that of the slots.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.call import Call
from jaxmetrics.core.padding import pad_rows, padded, power_of_two_from
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.types import Vector
from jaxmetrics.streaming.poisson_bootstrap import Sampling

# A tile has so many entries of axis 0: few if most slots have few, and more beside a large state,
# whose update costs as much for one row as for thousands.
SMALL_TILE = 64
USUAL_TILE = 1024
LARGEST_TILE = 2**14
CELLS_AT_ONCE = 2**19  # In all the tiles that one program takes.
MOST_TILES = 256


class Tiles(NamedTuple):
    """Some tiles, on a first axis. Only the first `num_used` are in use."""

    arrays: Sequence[Arrays]
    ids: Vector | None  # A uint32 for each unit, if the stream has a key.
    slots: Vector
    num_used: Vector


class TiledBatch(NamedTuple):
    """Each array has the entries on a first axis, and after the last an absent one."""

    arrays: Sequence[Arrays]
    ids: np.ndarray | None
    has_clusters: bool
    num_entries: int
    cells_each: int
    tile_size: int

    @classmethod
    def of(
        cls,
        call: Call,
        sampling: Sampling | None,
        row_ids: np.ndarray,
        entries_by_slot: Sequence[np.ndarray],
        state_cells: int,
    ) -> "TiledBatch":
        num_entries = len(row_ids)
        assert call.rows_each is not None
        padded_rows = [(num_entries + 1) * int(rows_each) for rows_each in call.rows_each]
        arrays = [x._replace(length=None) for x in pad_rows(call.arrays, padded_rows)]
        arrays = [_by_entry(x, num_entries + 1) for x in arrays]
        cells_each = max(prod(array.shape[1:]) for array in jax.tree.leaves(arrays))
        mean_entries = sum(map(len, entries_by_slot)) / len(entries_by_slot)
        return cls(
            arrays=arrays,
            ids=None if sampling is None else _ids_by_entry(call, sampling, row_ids),
            has_clusters=sampling is not None and sampling.clusters is not None,
            num_entries=num_entries,
            cells_each=max(cells_each, 1),
            tile_size=_tile_size(mean_entries, cells_each, state_cells),
        )

    @property
    def num_cells(self) -> int:
        return self.num_entries * self.cells_each

    def tiles_of(self, entries_by_slot: Sequence[np.ndarray]) -> Iterator[Tiles]:
        """The tiles of these slots, which are numbered from 0, as many at a time as fit."""
        counts = np.array([len(entries) for entries in entries_by_slot])
        tiles_each = -(-counts // self.tile_size)
        slots = np.arange(len(counts), dtype=np.int32).repeat(tiles_each)
        at_once = min(max(CELLS_AT_ONCE // (self.tile_size * self.cells_each), 1), MOST_TILES)
        num_tiles = -(-len(slots) // at_once) * at_once

        entries = np.full(num_tiles * self.tile_size, self.num_entries)
        starts = (np.cumsum(tiles_each) - tiles_each) * self.tile_size
        for start, of_slot in zip(starts, entries_by_slot, strict=True):
            entries[start : start + len(of_slot)] = of_slot
        by_tile = entries.reshape(num_tiles, self.tile_size)

        for first in range(0, num_tiles, at_once):
            in_use = slots[first : first + at_once]
            chosen = by_tile[first : first + at_once]
            yield Tiles(
                arrays=[self._gathered(arrays, chosen) for arrays in self.arrays],
                ids=None if self.ids is None else self.ids[chosen].reshape(at_once, -1),
                slots=padded(in_use, at_once),
                num_used=np.array(len(in_use), np.int32),
            )

    def id_ends(self, entries_by_slot: Sequence[np.ndarray]) -> np.ndarray:
        """For each slot, its greatest id and the complement of its least."""
        ends = np.zeros((len(entries_by_slot), 2), np.uint32)
        if self.ids is not None:
            for slot, entries in enumerate(entries_by_slot):
                ids = self.ids[entries]
                ends[slot] = ids.max(), ~ids.min()
        return ends

    def _gathered(self, by_entry: Arrays, entries: np.ndarray) -> Arrays:
        """The arrays of a tile for each row of `entries`."""

        def gather(array: np.ndarray) -> np.ndarray:
            rows_in_tile = self.tile_size * array.shape[1]
            return array.take(entries, axis=0).reshape(len(entries), rows_in_tile, *array.shape[2:])

        tiles = jax.tree.map(gather, by_entry)
        if by_entry.where is not None:  # That leaves the absent entry out.
            return tiles
        rows_each = jax.tree.leaves(by_entry)[0].shape[1]
        lengths = (entries < self.num_entries).sum(1, dtype=np.int32) * rows_each
        return tiles._replace(length=lengths)


def _by_entry(arrays: Arrays, num_entries: int) -> Arrays:
    def split_rows(array: np.ndarray) -> np.ndarray:
        return array.reshape(num_entries, len(array) // num_entries, *array.shape[1:])

    return jax.tree.map(split_rows, arrays)


def _ids_by_entry(call: Call, sampling: Sampling, row_ids: np.ndarray) -> np.ndarray:
    """The ids of each entry's units. It has several if each sample has a cluster of its own."""
    num_entries = len(row_ids)
    if sampling.clusters is None:
        return padded(row_ids[:, None], num_entries + 1)
    assert call.rows_each is not None and sampling.rows_each is not None
    ids_each = int(max(call.rows_each) // max(sampling.rows_each))
    ids = np.asarray(sampling.clusters)[: num_entries * ids_each]
    return padded(ids.reshape(num_entries, ids_each), num_entries + 1)


def _tile_size(mean_entries: float, cells_each: int, state_cells: int) -> int:
    if mean_entries < 2 * SMALL_TILE:
        size = SMALL_TILE
    else:
        size = min(max(USUAL_TILE, power_of_two_from(state_cells)), LARGEST_TILE)
    return max(min(size, CELLS_AT_ONCE // max(cells_each, 1)), 1)
