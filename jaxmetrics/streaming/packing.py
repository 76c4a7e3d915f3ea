"""How a stream carries its `State` as leaves, with all its small sums packed into one pair.

However small a leaf is, it costs a buffer in every call and a kernel in every update. Packed sums
are cut apart on the way into a program and joined on the way out. Where the same sums are joined
that were just cut apart, XLA drops both steps.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import PyTreeDef

from jaxmetrics.inputs.types import Shape, Vector
from jaxmetrics.kernels.pair import Pair, is_pair
from jaxmetrics.kernels.pair_sums import add_pairs
from jaxmetrics.kernels.reductions import recomputed
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.streaming import format
from jaxmetrics.streaming.format import State

T = TypeVar("T")
Leaves = tuple[Array, ...]  # The arrays that a stream carries. The first is the flags.

# A kernel that fills one array from many is not vectorised, so a larger sum stays a pair of leaves.
MOST_PACKED_CELLS = 2**10
_MOST_FUSED_OPERANDS = 8  # XLA's CPU backend fuses no longer concatenation.


class Packing(NamedTuple):
    """The leaves are the state's loose arrays in their order, and then the packed pair, if any."""

    structure: PyTreeDef  # That of the `State`.
    is_packed: tuple[bool, ...]  # For each pair that a batch only adds to, in the state's order.
    places: tuple[Pair, ...]  # Where each packed pair's parts stand among the state's arrays.
    shapes: tuple[Shape, ...]  # Of the packed pairs.

    @property
    def num_leaves(self) -> int:
        if not self.places:
            return self.structure.num_leaves
        return self.structure.num_leaves - 2 * len(self.places) + 2

    def pack(self, state: State) -> Leaves:
        """The leaves of a state or a stack, whose arrays may be NumPy's."""
        arrays = jax.tree.leaves(state)
        if not self.places:
            return tuple(arrays)
        pairs = jax.tree.map(arrays.__getitem__, self.places)
        loose = [arrays[place] for place in self._loose_places()]
        return (*loose, *_join(pairs, format.stack_shape(state.flags), _concatenate))

    def pack_empty(self, state: State) -> Leaves:
        """`pack` for a single state whose sums are all zero, with no kernel to join them."""
        if not self.places:
            return self.pack(state)
        arrays = jax.tree.leaves(state)
        zeros = jnp.zeros(sum(map(prod, self.shapes)), state.row_counts.dtype)
        return (*(arrays[place] for place in self._loose_places()), *Pair.of(zeros))

    def unpack(self, leaves: Sequence[Vector]) -> State:
        """The state of these leaves. Outside a trace, fetch them first."""
        arrays = self._loose_arrays(leaves)
        if self.places:
            pairs = _split(Pair._make(leaves[-2:]), self.shapes)
            for place, array in zip(*map(jax.tree.leaves, (self.places, pairs)), strict=True):
                arrays[place] = array
        return jax.tree.unflatten(self.structure, arrays)

    def without_packed_sums(self, leaves: Sequence[Vector]) -> State:
        """The state with None for each packed array. Unlike `unpack`, it computes nothing."""
        return jax.tree.unflatten(self.structure, self._loose_arrays(leaves))

    def add(self, old: T, new: T) -> T:
        """Add two trees of all a state's sums, with those that are packed as one pair."""
        if not self.places:
            return add_pairs(old, new)
        old_pairs, structure = jax.tree.flatten(old, is_leaf=is_pair)
        new_pairs = jax.tree.leaves(new, is_leaf=is_pair)
        is_packed = self.is_packed

        def with_packed_first(pairs: Sequence[Pair], concatenate: Function) -> list[Pair]:
            packed = [pair for pair, is_in in zip(pairs, is_packed, strict=True) if is_in]
            loose = [pair for pair, is_in in zip(pairs, is_packed, strict=True) if not is_in]
            return [_join(packed, (), concatenate), *loose]

        joined, *loose = add_pairs(
            with_packed_first(old_pairs, _concatenate),
            with_packed_first(new_pairs, _concatenate_in_stages),
        )
        packed = _split(joined, self.shapes)
        sums = [packed.pop(0) if is_in else loose.pop(0) for is_in in is_packed]
        return jax.tree.unflatten(structure, sums)

    def _loose_places(self) -> list[int]:
        packed = {place for pair in self.places for place in pair}
        return [place for place in range(self.structure.num_leaves) if place not in packed]

    def _loose_arrays(self, leaves: Iterable[Vector]) -> list[Any]:
        arrays: list[Any] = [None] * self.structure.num_leaves
        for place, leaf in zip(self._loose_places(), leaves, strict=False):
            arrays[place] = leaf
        return arrays


def numbered(structure: PyTreeDef) -> Any:
    """A state that has, in place of each array, that array's place among all.

    They are NumPy's integers, because `format.fields` knows a lone array by its shape.
    """
    return jax.tree.unflatten(structure, np.arange(structure.num_leaves))


def find_packing(state: State, sums: PyTree, kept_apart: PyTree) -> Packing:
    """Pack the small `sums` that are not `kept_apart`. Both are parts of the `numbered` state."""
    arrays, structure = jax.tree.flatten(state)
    loose = set(jax.tree.leaves(kept_apart))
    is_packed = []
    places = []
    for pair in jax.tree.leaves(sums, is_leaf=is_pair):
        is_small = arrays[pair.high].size <= MOST_PACKED_CELLS
        is_packed.append(is_small and pair.high not in loose)
        if is_packed[-1]:
            places.append(jax.tree.map(int, pair))
    shapes = tuple(arrays[pair.high].shape for pair in places)
    return Packing(structure, tuple(is_packed), tuple(places), shapes)


def _join(pairs: Sequence[Pair], stack_shape: Shape, concatenate: Function) -> Pair:
    """The pairs end to end, on one axis after those of the stack."""
    rank = len(stack_shape)

    def join_parts(*parts: Vector) -> Vector:
        return concatenate([x.reshape(*stack_shape, prod(x.shape[rank:])) for x in parts])

    return jax.tree.map(join_parts, *pairs)


def _concatenate(parts: Sequence[Vector]) -> Vector:
    xp = jnp if any(isinstance(part, Array) for part in parts) else np
    return xp.concatenate(parts, axis=-1)


def _concatenate_in_stages(parts: Sequence[Array]) -> Array:
    """The same, in such a way that what makes the parts is fused into what reads the result."""
    if len(parts) <= _MOST_FUSED_OPERANDS:
        return jnp.concatenate(parts)
    starts = range(0, len(parts), _MOST_FUSED_OPERANDS)
    stages = [jnp.concatenate(parts[i : i + _MOST_FUSED_OPERANDS]) for i in starts]
    return _concatenate_in_stages([recomputed(stage) for stage in stages])  # Or XLA merges them.


def _split(joined: Pair, shapes: Sequence[Shape]) -> list[Pair]:
    """The reverse of `_join`."""
    sizes = [prod(shape) for shape in shapes]

    def split_part(array: Vector) -> list[Any]:
        parts: Sequence[Any]
        if isinstance(array, Array):
            parts = lax.split(array, sizes, array.ndim - 1)
        else:
            parts = [part.copy() for part in np.split(array, np.cumsum(sizes)[:-1], axis=-1)]
        stack_shape = array.shape[:-1]
        return [x.reshape(stack_shape + shape) for x, shape in zip(parts, shapes, strict=True)]

    return list(map(Pair, split_part(joined.high), split_part(joined.low)))
