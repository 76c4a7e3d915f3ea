"""`StateStack`: many states of one stream, such as one for each segment, as NumPy's float64.

Each state is in a *slot* on the first axis. Programs take a block of slots at a time, so that few
sizes are compiled, and one program serves any number of slots.

Every unit has an id of its own, which the caller gives. So a row is drawn alike whichever state it
joins first, and merging needs no renumbering of the resamples.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf, prod
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.devices import on_host
from jaxmetrics.core.placement import Effort, place, place_resamples
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.types import Names
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.statistics.counts import among_more_classes
from jaxmetrics.streaming import resample_estimates, result_steps, stack_steps, update_steps
from jaxmetrics.streaming.contents import StreamContents
from jaxmetrics.streaming.format import State
from jaxmetrics.streaming.layout import StreamLayout
from jaxmetrics.streaming.settings import Settings
from jaxmetrics.streaming.stream import Stream
from jaxmetrics.streaming.tiled_batch import TiledBatch
from jaxmetrics.streaming.updating import read_update
from jaxmetrics.uncertainty.estimate import Estimate

BLOCK_BYTES = 2**24  # A block of slots takes at most so much, unless it is a single state.
FEW_SLOTS = 16
MOST_SLOTS = 256


HostLeaves = list[np.ndarray]


class StateStack(NamedTuple):
    """The states' leaves, each with a first axis of slots."""

    settings: Settings
    seed: np.ndarray | None  # That of the resamples, if the stream has a key.
    leaves: HostLeaves
    id_ends: np.ndarray  # For each slot, the greatest id of a unit, and the least's complement.

    @classmethod
    def of_stream(cls, stream: Stream) -> "StateStack":
        """A stack with no slots, for an empty stream that was made on the host."""
        contents = stream._contents
        if contents.layout.bins:
            on_host(stack_steps.require_bounds, contents.layout, contents.settings.metrics)
        seed = np.asarray(contents.ledger.seed) if contents.has_key else None
        leaves = [np.zeros((0, *leaf.shape), leaf.dtype) for leaf in contents.leaves]
        return cls(contents.settings, seed, leaves, np.zeros((0, 2), np.uint32))

    @property
    def size(self) -> int:
        return len(self.id_ends)

    @property
    def slot_bytes(self) -> int:
        return sum(prod(leaf.shape[1:]) * leaf.itemsize for leaf in self.leaves)

    @property
    def classes(self) -> Names:
        return self.settings.options.classes or ()

    @property
    def has_fault(self) -> bool:
        """Whether some row has held a bad value."""
        return bool(self.settings.layout.packing.without_packed_sums(self.leaves).faults.any())

    def take(self, slots: np.ndarray | slice) -> "StateStack":
        leaves = [leaf[slots] for leaf in self.leaves]
        return self._replace(leaves=leaves, id_ends=self.id_ends[slots])

    def emptied(self, size: int) -> "StateStack":
        """So many states without rows. Their arrays are new, and may be written to."""
        leaves = [np.repeat(leaf[None], size, axis=0) for leaf in self._empty_leaves()]
        return self._replace(leaves=leaves, id_ends=np.zeros((size, 2), np.uint32))

    def of_rows(
        self,
        rows: Arguments,
        entries_by_slot: Sequence[np.ndarray],
        *,
        row_ids: np.ndarray,
        clusters: PyTree,
        num_relevant: PyTree,
    ) -> "StateStack":
        """A stack like this one, with a slot for each of these sets of entries of axis 0.

        `row_ids` has a uint32 for each entry, which serves if there are no clusters.
        """
        empty = StreamContents(self.settings, tuple(self._empty_leaves()))  # type: ignore[arg-type]
        clusters = clusters if empty.has_key else None
        call, sampling = on_host(read_update, empty, rows, clusters, num_relevant)
        num_slots = len(entries_by_slot)
        block_size = self._block_size(num_slots)
        batch = TiledBatch.of(call, sampling, row_ids, entries_by_slot, self._cells_of_one_state())
        add_tiles = partial(self._run_update, call.metrics, batch)

        stack = self.emptied(num_slots)
        for slots in _blocks(num_slots, block_size):
            leaves = _filled(stack.take(slots).leaves, block_size)
            for tiles in batch.tiles_of(entries_by_slot[slots]):
                leaves = add_tiles(leaves, tiles)
            stack._write(slots, leaves)
        return stack._replace(id_ends=batch.id_ends(entries_by_slot))

    def merged(self, other: "StateStack", places: np.ndarray) -> "StateStack":
        """Merge the other's states into these slots. New slots must follow on from the last."""
        is_new = places >= self.size
        new = other.take(is_new)
        leaves = [np.concatenate(pair) for pair in zip(self.leaves, new.leaves, strict=True)]
        stack = self._replace(leaves=leaves, id_ends=np.concatenate([self.id_ends, new.id_ends]))

        shared = np.flatnonzero(~is_new)
        block_size = self._block_size(len(shared))
        for block in _blocks(len(shared), block_size):
            slots = places[shared[block]]
            a = stack.take(slots)
            b = other.take(shared[block])
            both = (_filled(side.leaves, block_size) for side in (a, b))
            stack._write(slots, self._run(stack_steps.merge, *both))
            stack.id_ends[slots] = np.maximum(a.id_ends, b.id_ends)
        return stack

    def with_classes_of(self, other: "StateStack") -> "StateStack":
        """These states, carried over to the settings of a stack that has their classes and more."""
        if self.classes == other.classes:
            return other._replace(leaves=self.leaves, id_ends=self.id_ends)
        places = np.array([other.classes.index(label) for label in self.classes])
        template = other.emptied(self.size)
        state = on_host(_among_more_classes, self._state(), template._state(), places)
        leaves = other.settings.layout.packing.pack(jax.device_get(state))
        return other._replace(leaves=list(map(np.asarray, leaves)), id_ends=self.id_ends)

    def estimates(self) -> Iterator[list[Estimate]]:
        """For each slot, each metric's estimate, in the order of the stream's names."""
        block_size = self._block_size(self.size)
        for slots in _blocks(self.size, block_size):
            block = self.take(slots)
            by_metric = self._estimates_of(_filled(block.leaves, block_size))
            is_one_unit = block.id_ends[:, 0] == ~block.id_ends[:, 1]
            by_slot = [_unstacked(estimate, is_one_unit) for estimate in by_metric]
            yield from map(list, zip(*by_slot, strict=True))

    def _estimates_of(self, leaves: HostLeaves) -> list[Estimate]:
        """Each metric's estimate for a block of slots."""
        layout = self.settings.layout
        if layout.n_resamples:
            finished = self._run(resample_estimates.estimates, leaves)
            estimates = [Estimate(*arrays) for arrays in finished]
        else:
            answers = self._run(result_steps.defined, leaves)
            estimates = [Estimate.alone(answer.value, answer.diagnostics) for answer in answers]
        if not layout.bins:
            return estimates
        all_bounds = self._run(stack_steps.bounds_of_binned, leaves)
        return [x._replace(bounds=bounds) for x, bounds in zip(estimates, all_bounds, strict=True)]

    @property
    def _layout(self) -> StreamLayout:
        return self.settings.layout._replace(has_own_ids=True)

    def _state(self) -> State:
        return self.settings.layout.packing.unpack(self.leaves)

    def _cells_of_one_state(self) -> int:
        state = self.take(slice(0))._state()
        return sum(prod(array.shape[1:]) for array in jax.tree.leaves(state.statistics))

    def _block_size(self, num_slots: int) -> int:
        most = FEW_SLOTS if num_slots <= FEW_SLOTS else MOST_SLOTS
        return max(min(most, BLOCK_BYTES // self.slot_bytes), 1)

    def _write(self, slots: np.ndarray | slice, leaves: HostLeaves) -> None:
        """Put the first of a block's states into these slots, of a stack that is still private."""
        count = len(self.id_ends[slots])
        for leaf, new in zip(self.leaves, leaves, strict=True):
            leaf[slots] = new[:count]

    def _empty_leaves(self) -> HostLeaves:
        contents = StreamContents(self.settings, ())
        placement = place(on_host=True, size=1)
        leaves = contents.run(update_steps.empty, self.seed, static=((),), placement=placement)
        return list(jax.device_get(leaves))

    def _run(self, step: Function, *blocks: HostLeaves) -> PyTree:
        """A step that only merges or finishes states takes less time to run than to compile."""
        placement = place(on_host=True, size=inf).with_effort(Effort.BRISK)
        metrics = self.settings.metrics
        return jax.device_get(run(step, (self._layout,), metrics, *blocks, placement=placement))

    def _run_update(
        self, metrics: PyTree, batch: TiledBatch, leaves: HostLeaves, tiles: PyTree
    ) -> HostLeaves:
        placement = place_resamples(batch.num_cells, on_host=True)
        static = (self._layout, batch.has_clusters)
        added = run(stack_steps.add_tiles, static, metrics, leaves, tiles, placement=placement)
        return list(jax.device_get(added))


def _blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _filled(leaves: HostLeaves, size: int) -> HostLeaves:
    """A full block, in which the last state is repeated."""
    slots = np.minimum(np.arange(size), len(leaves[0]) - 1)
    return [leaf[slots] for leaf in leaves]


def _among_more_classes(old: State, template: State, places: np.ndarray) -> State:
    def widen(statistics: PyTree, templates: PyTree) -> tuple[PyTree, ...]:
        pairs = zip(statistics, jax.device_put(templates), strict=True)
        return tuple(among_more_classes(counts, empty, places) for counts, empty in pairs)

    new = old._replace(statistics=widen(old.statistics, template.statistics))
    if old.resampled is None or template.resampled is None:
        return new
    statistics = widen(old.resampled.statistics, template.resampled.statistics)
    return new._replace(resampled=old.resampled._replace(statistics=statistics))


def _unstacked(block: Estimate, is_one_unit: np.ndarray) -> Iterator[Estimate]:
    """The estimate of each slot in use. A single row or cluster cannot be resampled."""
    plain = _entries_of((block.value, block.defined, block.diagnostics, block.bounds))
    by_slot_first = jax.tree.map(lambda array: np.moveaxis(array, 1, 0), block.replicates)
    resampled = _entries_of((by_slot_first, block.bases))
    for slot, is_alone in enumerate(is_one_unit):
        value, defined, diagnostics, bounds = plain(slot)
        replicates, bases = (None, ()) if is_alone else resampled(slot)
        yield Estimate(value, defined, replicates, bases, diagnostics, bounds=bounds)


def _entries_of(tree: PyTree) -> Callable[[int], PyTree]:
    """A function that gives one entry of the first axis of all the tree's arrays."""
    arrays, structure = jax.tree.flatten(tree)
    return lambda slot: jax.tree.unflatten(structure, [array[slot, ...] for array in arrays])
