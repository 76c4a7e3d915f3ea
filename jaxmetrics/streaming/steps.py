"""A stream's compiled steps. Each takes a layout, the metrics and the flat leaves of a state."""

from collections.abc import Hashable, Sequence
from functools import partial
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.diagnostics import Diagnostics, checking, prefix_of
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Answer
from jaxmetrics.inputs.arguments import Arrays
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.kernels.dispatch import together
from jaxmetrics.kernels.varying import varying_axes, varying_like, varying_over
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Function, PyTree, Terms
from jaxmetrics.statistics.counts import among_more_classes
from jaxmetrics.streaming import copies, format
from jaxmetrics.streaming.collective import is_one_state, merge_across
from jaxmetrics.streaming.format import Ledger, State
from jaxmetrics.streaming.resampled import Sampling
from jaxmetrics.streaming.state import Layout, Planned

Leaves = tuple[Array, ...]
Metrics = Sequence[BoundMetric]
Axes = tuple[Hashable, ...]


def stacking(leaves: Leaves) -> tuple[int, ...]:
    """The leading axes that `vmap` put on a state."""
    return format.stack_shape(format.flags_of(leaves))


def empty(layout: Layout, varying: Axes, metrics: Metrics, seed: Array | None) -> Leaves:
    return _flat(varying_over(_seeded(Planned(layout, metrics).empty(), seed), varying))


def reset(layout: Layout, metrics: Metrics, leaves: Leaves) -> Leaves:
    ledger = ledger_of(layout, leaves)
    fresh = varying_like(
        _flat(_seeded(Planned(layout, metrics).empty(), ledger and ledger.seed)), leaves
    )
    return tuple(jnp.broadcast_to(x, old.shape) for x, old in zip(fresh, leaves, strict=True))


def as_member(layout: Layout, metrics: Metrics, leaves: Leaves) -> Leaves:
    """What each entry of a dict starts from. Earlier rows would belong to none of them."""
    state = _checked(layout, leaves)
    has_rows = copies.has_rows(state).any()
    return _flat(
        state._replace(faults=jnp.where(has_rows, jnp.int32(Fault.HAS_ROWS), state.faults))
    )


def ledger_of(layout: Layout, leaves: Sequence[Array]) -> Ledger | None:
    return (
        jax.tree.unflatten(layout.structure, leaves).resampled.ledger
        if layout.n_resamples
        else None
    )


def _seeded(state: State, seed: Array | None) -> State:
    if state.resampled is None or seed is None:
        return state
    return state._replace(
        resampled=state.resampled._replace(ledger=state.resampled.ledger._replace(seed=seed))
    )


def update(
    layout: Layout,
    axes: Axes,
    metrics: Metrics,
    leaves: Leaves,
    arrays: Sequence[Arrays],
    sampling: Sampling | None,
    marks: Array | None,
) -> Leaves:
    _require_one_state(leaves)
    planned = Planned(layout, metrics)
    return _add(planned, axes, leaves, planned.increment(arrays, sampling), marks)


def add(
    layout: Layout,
    axes: Axes,
    metrics: Metrics,
    leaves: Leaves,
    increment: State,
    marks: Array,
) -> Leaves:
    _require_one_state(leaves)
    return _add(Planned(layout, metrics), axes, leaves, increment, marks)


def _add(
    planned: Planned, axes: Axes, leaves: Leaves, increment: State, marks: Array | None
) -> Leaves:
    layout = planned.layout
    state = _checked(layout, leaves)
    if marks is not None:
        increment = increment._replace(flags=format.with_packed(increment.flags, marks))
    if checking.value:
        faults = planned.faults_by_member(increment)
        for name, leaf, fault in zip(layout.members, planned.leaves, faults, strict=True):
            arguments = leaf.definition.arguments
            Diagnostics.of(fault, (), (arguments[0], arguments[-1])).stage(prefix_of(name))
    if not axes:
        state = copies.before_own_rows(state, increment)
        increment = together(increment)
        added = planned.add(varying_like(state, increment), increment)
        return _flat(varying_like(added, increment))
    # Devices exchange a state with no more room than this step's rows need.
    rows = max((x.rows.size for x in increment.statistics if isinstance(x, Terms)), default=1)
    room = layout.capacity and min(layout.capacity, rows * prod(map(lax.axis_size, axes)))
    small = Planned(layout._replace(capacity=room), planned.metrics)
    own = small.add(varying_like(small.empty(), increment), increment)
    own = varying_over(own, varying_axes(increment))
    for axis in axes:
        own = merge_across(own, small.merge, axis)
    if varying_axes(own):  # It still differs along some other axis.
        state = copies.before_own_rows(state, own)
        return _flat(planned.merge(*varying_like((state, own), ())))
    return _flat(_merged(planned, *varying_like((state, own), ())))


def _merged(planned: Planned, a: State, b: State) -> State:
    return copies.merged(a, b, planned.merge(a, b))


def merge(layout: Layout, metrics: Metrics, a: Leaves, b: Leaves) -> Leaves:
    if stacking(a) and stacking(b) and stacking(a) != stacking(b):
        raise ValueError(f"Stacks of shapes {stacking(a)} and {stacking(b)} cannot be merged.")
    shape = stacking(a) or stacking(b)
    states = (
        _checked(layout, x if stacking(x) else tuple(lax.broadcast(y, shape) for y in x))
        for x in varying_like((a, b), ())
    )
    merged = _over(shape, partial(_merged, Planned(layout, metrics)))(*states)
    return _flat(merged if shape else copies.shared_unless_mapped(merged))


def decay(layout: Layout, metrics: Metrics, leaves: Leaves, factor: Array) -> Leaves:
    state, factor = varying_like((_checked(layout, leaves), real(factor)), ())
    return _flat(
        _over(stacking(leaves), partial(Planned(layout, metrics).decay, factor=factor))(state)
    )


def all_reduce(layout: Layout, axes: Axes, metrics: Metrics, leaves: Leaves) -> Leaves:
    state = _checked(layout, leaves)
    merge_two = _over(stacking(leaves), Planned(layout, metrics).merge)
    for axis in axes:
        if not is_one_state(state, axis):
            state = merge_across(copies.before_reducing(state, axis), merge_two, axis)
    return _flat(copies.after_reducing(state))


def answers(
    layout: Layout,
    unweighted: bool,
    metrics: Metrics,
    leaves: Leaves,
    tie_order: int = 0,
) -> list[Answer]:
    planned = Planned(layout, metrics)
    if tie_order:
        planned.require_monotone()

    def finish(state: State) -> list[Answer]:
        return [outcome.answer() for outcome in planned.outcomes(state, unweighted, tie_order)]

    state = jax.tree.unflatten(layout.structure, varying_over(leaves, varying_axes(leaves)))
    return _over(stacking(leaves), finish)(state)


def defined(layout: Layout, metrics: Metrics, leaves: Leaves) -> list[Answer]:
    """With NaN for a stand-in."""
    outcomes = Planned(layout, metrics).outcomes(
        jax.tree.unflatten(layout.structure, leaves), False, 0
    )
    return [x.answer()._replace(value=x.defined()) for x in outcomes]


def with_more_classes(state: State, like: State, places: np.ndarray) -> State:
    """In the shapes of `like`, where the classes so far have these places."""

    def widened(own: PyTree, wanted: PyTree) -> PyTree:
        pairs = zip(own.statistics, wanted.statistics, strict=True)
        return own._replace(statistics=tuple(among_more_classes(*x, places) for x in pairs))

    drawn = state.resampled and widened(state.resampled, like.resampled)
    return widened(state, like)._replace(resampled=drawn)


def bounds(layout: Layout, metrics: Metrics, leaves: Leaves) -> tuple[list[Answer], list[Answer]]:
    sides = list(zip(*(answers(layout, False, metrics, leaves, x) for x in (-1, 1)), strict=True))
    low, high = (
        [Answer(jax.tree.map(pick, a.value, b.value), a.diagnostics) for a, b in sides]
        for pick in (jnp.minimum, jnp.maximum)
    )
    return low, high


def results(layout: Layout, metrics: Metrics, leaves: Leaves) -> list[PyTree]:
    return _on_device(layout, answers(layout, False, metrics, leaves))


def result_bounds(layout: Layout, metrics: Metrics, leaves: Leaves) -> list[list[PyTree]]:
    return [_on_device(layout, side) for side in bounds(layout, metrics, leaves)]


def _on_device(layout: Layout, finished: list[Answer]) -> list[PyTree]:
    return [x.on_device(prefix_of(name)) for name, x in zip(layout.names, finished, strict=True)]


def _flat(state: State) -> Leaves:
    return tuple(jax.tree.leaves(state))


def _over(shape: tuple[int, ...], fn: Function) -> Function:
    for _ in shape:
        fn = jax.vmap(fn)
    return fn


def _require_one_state(leaves: Leaves) -> None:
    if stacking(leaves):
        raise ValueError(
            f"This is a stack of states, of shape {stacking(leaves)}. Update it under vmap."
        )


def _checked(layout: Layout, leaves: Leaves) -> State:
    state = jax.tree.unflatten(layout.structure, leaves)
    held, wanted = state.amounts[0].rows.high.dtype, jnp.result_type(float)
    if held != wanted:
        raise TypeError(
            f"This state holds {held}, but JAX now computes in {wanted}. Keep jax_enable_x64 as it "
            "was when the stream was made, and never cast a state."
        )
    return state
