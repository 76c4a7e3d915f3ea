"""Rows that several devices hold a copy of, which `all_reduce` would count once for each.

A state may be one that all devices share: it was reduced, restored, or filled outside the map. If
each device then adds rows of its own, the shared ones can no longer be told from those. Two flags
record that, because under `pmap` and `vmap` no type does:

- `HAS_OWN_ROWS`: this device or lane has added rows since the state was last shared.
- `HAS_COPIED_ROWS`: it holds shared rows too.
"""

from collections.abc import Hashable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.sharding import get_abstract_mesh

from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.types import Vector
from jaxmetrics.kernels.varying import varying_axes, varying_like
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming import format
from jaxmetrics.streaming.format import Flag, State


@custom_vmap
def _is_batched(arrays: list[Array]) -> Array:
    """Whether `vmap` maps over any of the arrays. Only its rule, below, can say that it does."""
    return jnp.array(False)


@_is_batched.def_vmap
def _under_vmap(size: int, in_batched: PyTree, arrays: list[Array]) -> tuple[Array, bool]:
    return jnp.array(any(jax.tree.leaves(in_batched))), False


def has_rows(state: State) -> Array:
    """Whether any row has been added, for each state of a stack."""
    return (state.row_counts > 0).reshape(*format.stack_shape(state.flags), -1).any(-1)


def _has_only_shared_rows(state: State) -> Array:
    return has_rows(state) & ~format.has_flag(state.flags, Flag.HAS_OWN_ROWS)


def _is_mapped(state: State) -> Array:
    """Whether the state may differ between devices or lanes."""
    if get_abstract_mesh().manual_axes:
        return jnp.array(True)
    return _is_batched(lax.stop_gradient(jax.tree.leaves(state)))


def before_own_rows(state: State, increment: State) -> State:
    """Flag the state for a batch that may differ between devices or lanes."""
    is_mapped = _is_mapped(increment)
    is_shared_by_type = bool(varying_axes(increment) - varying_axes(state))
    is_copied = has_rows(state) if is_shared_by_type else _has_only_shared_rows(state)
    flags = format.with_flag_where(state.flags, Flag.HAS_OWN_ROWS, is_mapped)
    flags = format.with_flag_where(flags, Flag.HAS_COPIED_ROWS, is_mapped & is_copied)
    return state._replace(flags=flags)


def after_merging(a: State, b: State, merged: State) -> State:
    """Flag the merge of two states if one brought its own rows and the other shared ones."""
    has_own_rows = format.has_flag(merged.flags, Flag.HAS_OWN_ROWS)
    is_copied = has_own_rows & (_has_only_shared_rows(a) | _has_only_shared_rows(b))
    flags = format.with_flag_where(merged.flags, Flag.HAS_COPIED_ROWS, is_copied)
    return merged._replace(flags=flags)


def shared_unless_mapped(state: State) -> State:
    """The devices' states, once merged outside the map, are one that all may start from again."""
    shared = format.without_flags(state.flags, Flag.HAS_OWN_ROWS | Flag.HAS_COPIED_ROWS)
    return state._replace(flags=jnp.where(_is_mapped(state), state.flags, shared))


def before_reducing(state: State, axis: Hashable) -> State:
    """Give the state a fault if devices on this axis hold the same rows."""
    if lax.axis_size(axis) == 1:
        return state
    has_copies = format.has_flag(state.flags, Flag.HAS_COPIED_ROWS).any()
    is_shared = _has_only_shared_rows(state).any()
    # One exchange carries all three facts.
    facts = jnp.stack([has_copies.astype(np.int32), is_shared.astype(np.int32), _checksum(state)])
    facts_by_device = lax.all_gather(varying_like(facts, lax.axis_index(axis)), axis)
    have_copies, are_shared, checksums = facts_by_device.T
    are_all_alike = are_shared.all() & (checksums == checksums[0]).all()
    counts_twice = (have_copies.sum() > 1) | are_all_alike
    faults = jnp.where(counts_twice, jnp.int32(Fault.COUNTED_TWICE), state.faults)
    return state._replace(faults=faults)


def _checksum(state: State) -> Array:
    """A hash of all the state's bits. Its factors are odd, so wrapping round loses no bit."""
    total = jnp.int32(0)
    for leaf in lax.stop_gradient(jax.tree.leaves(state)):
        words = leaf.astype(np.int32) if leaf.dtype.itemsize < 4 else leaf
        words = lax.bitcast_convert_type(words, np.int32).ravel()
        factors = 2 * lax.iota(np.int32, words.size) + 1
        total = 31 * total + (words * factors).sum(dtype=np.int32)
    return total


def after_reducing(state: State) -> State:
    """A reduced state is shared, unless its type says that it still differs along another axis."""
    cleared = Flag.HAS_COPIED_ROWS
    if not varying_axes(state):
        cleared |= Flag.HAS_OWN_ROWS
    return state._replace(flags=format.without_flags(state.flags, cleared))


def after_loading(leaves: list[Vector]) -> list[Vector]:
    """A stored stack whose states differ has each device's own rows. Any other state is shared."""
    flags = format.flags_of(leaves)
    stack_shape = format.stack_shape(flags)
    if not stack_shape or not all(isinstance(leaf, np.ndarray) for leaf in leaves):
        return leaves
    first_state = (slice(1),) * len(stack_shape)
    states_differ = np.array(any((leaf != leaf[first_state]).any() for leaf in leaves))
    flags = format.with_flag_where(np.asarray(flags), Flag.HAS_OWN_ROWS, states_differ)
    return format.replace_flags(leaves, flags)
