"""A stream's compiled steps. Each takes a layout and the flat leaves of a state."""

from collections.abc import Hashable
from functools import partial
from math import prod

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.compute import prefix_of
from jaxmetrics.core.diagnostics import Diagnostics, checking
from jaxmetrics.core.outcome import Answer
from jaxmetrics.inputs.convert import Data
from jaxmetrics.kernels.dispatch import together
from jaxmetrics.kernels.varying import varying_axes, varying_like, varying_over
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Function, PyTree, Terms
from jaxmetrics.streaming.collective import merge_across
from jaxmetrics.streaming.format import State
from jaxmetrics.streaming.state import Layout

Leaves = tuple[Array, ...]
Axes = tuple[Hashable, ...]


def stacking(leaves: Leaves) -> tuple[int, ...]:
    """The leading axes that `vmap` put on a state."""
    return leaves[0].shape[:-1]


def empty(layout: Layout, varying: Axes) -> Leaves:
    return _flat(varying_over(layout.empty(), varying))


def reset(layout: Layout, leaves: Leaves) -> Leaves:
    fresh = varying_like(_flat(layout.empty()), leaves)
    return tuple(jnp.broadcast_to(x, old.shape) for x, old in zip(fresh, leaves, strict=True))


def update(layout: Layout, axes: Axes, leaves: Leaves, data: Data) -> Leaves:
    _require_one_state(leaves)
    return add(layout, axes, leaves, layout.increment(data), None)


def add(
    layout: Layout, axes: Axes, leaves: Leaves, increment: State, merged: Array | None
) -> Leaves:
    _require_one_state(leaves)
    _require_precision(layout, leaves)
    state = _state(layout, leaves)
    if checking.value:
        for member, fault in zip(layout.members, layout.faults_by_member(increment), strict=True):
            arguments = member.metric.definition.arguments
            Diagnostics.of(fault, (), (arguments[0], arguments[-1])).stage(prefix_of(member.name))
    if not axes:
        increment = together(increment)
        return _flat(
            varying_like(layout.add(varying_like(state, increment), increment, merged), increment)
        )
    rows = max((x.rows.size for x in increment.statistics if isinstance(x, Terms)), default=1)
    small = layout.keeping(rows * prod(map(lax.axis_size, axes)))
    own = varying_over(
        small.add(varying_like(small.empty(), increment), increment, merged),
        varying_axes(increment),
    )
    for axis in axes:
        own = merge_across(own, small.merge, axis)
    return _flat(layout.merge(*varying_like((state, own), ())))


def merge(layout: Layout, a: Leaves, b: Leaves) -> Leaves:
    for leaves in a, b:
        _require_precision(layout, leaves)
    if stacking(a) and stacking(b) and stacking(a) != stacking(b):
        raise ValueError(f"Stacks of shapes {stacking(a)} and {stacking(b)} cannot be merged.")
    shape = stacking(a) or stacking(b)
    states = (
        _state(layout, x if stacking(x) else tuple(lax.broadcast(y, shape) for y in x))
        for x in varying_like((a, b), ())
    )
    return _flat(_over(shape, layout.merge)(*states))


def decay(layout: Layout, leaves: Leaves, factor: Array) -> Leaves:
    _require_precision(layout, leaves)
    state, factor = varying_like((_state(layout, leaves), real(factor)), ())
    return _flat(_over(stacking(leaves), lambda state: layout.decay(state, factor))(state))


def all_reduce(layout: Layout, axes: Axes, leaves: Leaves) -> Leaves:
    for axis in axes:
        leaves = merge_across(leaves, partial(merge, layout), axis)
    return leaves


def answers(layout: Layout, unweighted: bool, lean: int, leaves: Leaves) -> list[Answer]:
    def finish(state: State) -> list[Answer]:
        return [outcome.answer() for outcome in layout.outcomes(state, unweighted, lean)]

    return _over(stacking(leaves), finish)(
        _state(layout, varying_over(leaves, varying_axes(leaves)))
    )


def bounds(layout: Layout, leaves: Leaves) -> tuple[list[Answer], list[Answer]]:
    sides = list(zip(*(answers(layout, False, lean, leaves) for lean in (-1, 1)), strict=True))
    low, high = (
        [Answer(jax.tree.map(pick, a.value, b.value), a.diagnostics) for a, b in sides]
        for pick in (jnp.minimum, jnp.maximum)
    )
    return low, high


def results(layout: Layout, leaves: Leaves) -> list[PyTree]:
    return _on_device(layout, answers(layout, False, 0, leaves))


def result_bounds(layout: Layout, leaves: Leaves) -> list[list[PyTree]]:
    return [_on_device(layout, side) for side in bounds(layout, leaves)]


def _on_device(layout: Layout, finished: list[Answer]) -> list[PyTree]:
    return [
        x.on_device(prefix_of(name))
        for name, x in zip(layout.settings.names, finished, strict=True)
    ]


def _flat(state: State) -> Leaves:
    return tuple(jax.tree.leaves(state))


def _state(layout: Layout, leaves: Leaves) -> State:
    return jax.tree.unflatten(layout.structure, leaves)


def _over(shape: tuple[int, ...], fn: Function) -> Function:
    for _ in shape:
        fn = jax.vmap(fn)
    return fn


def _require_one_state(leaves: Leaves) -> None:
    if stacking(leaves):
        raise ValueError(
            f"This is a stack of states, of shape {stacking(leaves)}. Update it under vmap."
        )


def _require_precision(layout: Layout, leaves: Leaves) -> None:
    held, wanted = _state(layout, leaves).amounts[0].rows.high.dtype, jnp.result_type(float)
    if held != wanted:
        raise TypeError(
            f"This state holds {held}, but JAX now computes in {wanted}. Keep jax_enable_x64 as it "
            "was when the stream was made, and never cast a state."
        )
