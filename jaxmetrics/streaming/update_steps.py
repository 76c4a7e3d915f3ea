"""The compiled steps that make or change a state. `core/runner.py` jits them.

Each takes the layout and any other static arguments, then the metrics, and then arrays. A state
comes and goes as its leaves.
"""

from collections.abc import Sequence
from functools import partial
from math import prod

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.diagnostics import Diagnostics, checking
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.types import Shape
from jaxmetrics.kernels.dispatch import together
from jaxmetrics.kernels.varying import varying_axes, varying_like, varying_over
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Terms
from jaxmetrics.streaming import copies, format
from jaxmetrics.streaming.collective import AxisNames, is_one_state, merge_across
from jaxmetrics.streaming.format import State
from jaxmetrics.streaming.increment import summarise_batch
from jaxmetrics.streaming.layout import StreamLayout, over_stack, stack_shape_of
from jaxmetrics.streaming.packing import Leaves, Packing
from jaxmetrics.streaming.poisson_bootstrap import Sampling
from jaxmetrics.streaming.state import PlannedStream


def empty(
    layout: StreamLayout, varying: AxisNames, metrics: Sequence[BoundMetric], seed: Array | None
) -> Leaves:
    """An empty state, which may differ between the devices on the `varying` axes."""
    return varying_over(layout.packing.pack_empty(_empty_state(layout, metrics, seed)), varying)


def reset(layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves) -> Leaves:
    """An empty state with the seed, the stack's shape and the varying axes of this one."""
    resampled = layout.packing.without_packed_sums(leaves).resampled
    seed = None if resampled is None else resampled.ledger.seed
    fresh = varying_like(layout.packing.pack_empty(_empty_state(layout, metrics, seed)), leaves)
    return tuple(jnp.broadcast_to(new, old.shape) for new, old in zip(fresh, leaves, strict=True))


def _empty_state(layout: StreamLayout, metrics: Sequence[BoundMetric], seed: Array | None) -> State:
    state = PlannedStream(layout, metrics).empty()
    if state.resampled is None or seed is None:
        return state
    ledger = state.resampled.ledger._replace(seed=seed)
    return state._replace(resampled=state.resampled._replace(ledger=ledger))


def repack(
    layout: StreamLayout, packing: Packing, metrics: Sequence[BoundMetric], leaves: Leaves
) -> Leaves:
    """The same state, in the leaves of another packing."""
    return packing.pack(layout.packing.unpack(leaves))


def as_member(layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves) -> Leaves:
    """The state that each entry of a dict of arrays starts from.

    Earlier rows would belong to none of the entries, so they are a fault.
    """
    state = _checked_state(layout, leaves)
    has_rows = copies.has_rows(state).any()
    faults = jnp.where(has_rows, jnp.int32(Fault.HAS_ROWS), state.faults)
    return layout.packing.pack(state._replace(faults=faults))


def update(
    layout: StreamLayout,
    axes: AxisNames,
    metrics: Sequence[BoundMetric],
    leaves: Leaves,
    arrays: Sequence[Arrays],
    sampling: Sampling | None,
    name_hashes: Array | None,
) -> Leaves:
    """Summarise a batch and add it, with those of the other devices on these axes."""
    _require_one_state(leaves)
    planned = PlannedStream(layout, metrics)
    increment = summarise_batch(planned, arrays, sampling)
    return _add_increment(planned, axes, leaves, increment, name_hashes)


def add(
    layout: StreamLayout,
    axes: AxisNames,
    metrics: Sequence[BoundMetric],
    leaves: Leaves,
    increment: State,
    host_flags: Array,
) -> Leaves:
    """Add a batch that another program has summarised, in float64."""
    _require_one_state(leaves)
    return _add_increment(PlannedStream(layout, metrics), axes, leaves, increment, host_flags)


def _add_increment(
    planned: PlannedStream,
    axes: AxisNames,
    leaves: Leaves,
    increment: State,
    host_flags: Array | None,
) -> Leaves:
    """`host_flags` are the packed flags and hashes that the host found for this batch."""
    packing = planned.layout.packing
    state = _checked_state(planned.layout, leaves)
    if host_flags is not None:
        increment = increment._replace(flags=format.with_packed(increment.flags, host_flags))
    if checking.value:
        _stage_faults(planned, increment)
    if axes:
        return packing.pack(_add_across_devices(planned, axes, state, increment))
    state = copies.before_own_rows(state, increment)
    increment = together(increment)
    added = planned.add(varying_like(state, increment), increment)
    return packing.pack(varying_like(added, increment))


def _stage_faults(planned: PlannedStream, increment: State) -> None:
    """Under `checked`, a bad batch raises in its own update."""
    faults = planned.faults_by_leaf(increment)
    for i, (leaf, fault) in enumerate(zip(planned.metric_leaves, faults, strict=True)):
        names = leaf.definition.arguments
        Diagnostics.from_notes_and_fault(fault, (), (names[0], names[-1])).stage(planned.prefix(i))


def _add_across_devices(
    planned: PlannedStream, axes: AxisNames, state: State, increment: State
) -> State:
    """Merge the batches of all devices on these axes, and then merge that into the state."""
    exchanged = PlannedStream(
        _layout_for_exchange(planned.layout, axes, increment), planned.metrics
    )
    step_state = exchanged.add(varying_like(exchanged.empty(), increment), increment)
    step_state = varying_over(step_state, varying_axes(increment))
    for axis in axes:
        step_state = merge_across(step_state, exchanged.merge, axis)
    if varying_axes(step_state):  # It still differs along some other axis.
        state = copies.before_own_rows(state, step_state)
        return planned.merge(*varying_like((state, step_state), ()))
    return _merge_and_mark_copies(planned, *varying_like((state, step_state), ()))


def _layout_for_exchange(layout: StreamLayout, axes: AxisNames, increment: State) -> StreamLayout:
    """Devices exchange a state with no more room than this step's rows need."""
    if not layout.capacity:
        return layout
    row_counts = [part.rows.size for part in increment.statistics if isinstance(part, Terms)]
    num_devices = prod(lax.axis_size(axis) for axis in axes)
    return layout._replace(capacity=min(layout.capacity, max(row_counts, default=1) * num_devices))


def _merge_and_mark_copies(planned: PlannedStream, a: State, b: State) -> State:
    return copies.after_merging(a, b, planned.merge(a, b))


def merge(layout: StreamLayout, metrics: Sequence[BoundMetric], a: Leaves, b: Leaves) -> Leaves:
    """Merge two states, two stacks of one shape, or a state into each of a stack."""
    shape_a = stack_shape_of(a)
    shape_b = stack_shape_of(b)
    if shape_a and shape_b and shape_a != shape_b:
        raise ValueError(f"Stacks of shapes {shape_a} and {shape_b} cannot be merged.")
    stack_shape = shape_a or shape_b
    a, b = varying_like((a, b), ())
    merge_two = over_stack(
        stack_shape, partial(_merge_and_mark_copies, PlannedStream(layout, metrics))
    )
    merged = merge_two(
        _checked_state(layout, _as_stack(a, stack_shape)),
        _checked_state(layout, _as_stack(b, stack_shape)),
    )
    return layout.packing.pack(merged if stack_shape else copies.shared_unless_mapped(merged))


def _as_stack(leaves: Leaves, stack_shape: Shape) -> Leaves:
    if stack_shape_of(leaves):
        return leaves
    return tuple(lax.broadcast(leaf, stack_shape) for leaf in leaves)


def decay(
    layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves, factor: Array
) -> Leaves:
    state, factor = varying_like((_checked_state(layout, leaves), real(factor)), ())
    decay_one = partial(PlannedStream(layout, metrics).decay, factor=factor)
    return layout.packing.pack(over_stack(stack_shape_of(leaves), decay_one)(state))


def all_reduce(
    layout: StreamLayout, axes: AxisNames, metrics: Sequence[BoundMetric], leaves: Leaves
) -> Leaves:
    state = _checked_state(layout, leaves)
    merge_two = over_stack(stack_shape_of(leaves), PlannedStream(layout, metrics).merge)
    for axis in axes:
        if not is_one_state(state, axis):
            state = merge_across(copies.before_reducing(state, axis), merge_two, axis)
    return layout.packing.pack(copies.after_reducing(state))


def _require_one_state(leaves: Leaves) -> None:
    stack_shape = stack_shape_of(leaves)
    if stack_shape:
        raise ValueError(
            f"This is a stack of states, of shape {stack_shape}. Update it under vmap."
        )


def _checked_state(layout: StreamLayout, leaves: Leaves) -> State:
    """The state of these leaves, which must be in the precision that JAX computes in."""
    state = layout.packing.unpack(leaves)
    state_dtype = state.row_counts.dtype
    jax_dtype = jnp.result_type(float)
    if state_dtype != jax_dtype:
        raise TypeError(
            f"This state holds {state_dtype}, but JAX now computes in {jax_dtype}. Keep "
            "jax_enable_x64 as it was when the stream was made, and never cast a state."
        )
    return state
