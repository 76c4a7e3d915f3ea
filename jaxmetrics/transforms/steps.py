"""A stream's compiled steps. Each takes a blueprint and the flat leaves of a state."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.definition.layout import Data
from jaxmetrics.definition.meshes import on_any_mesh
from jaxmetrics.definition.outcome import Outcome, Status, checking
from jaxmetrics.definition.readers.base import Form
from jaxmetrics.kernels.varying import varying_axes, varying_like, varying_over
from jaxmetrics.transforms.blueprint import Blueprint, State
from jaxmetrics.transforms.collective import merge_across

Leaves = tuple[Array, ...]
Axes = tuple[Hashable, ...]


@lru_cache(maxsize=4096)
def compiled(step: Callable[..., Any], blueprint: Blueprint, *static: Any) -> Callable[..., Any]:
    """`step(blueprint, *static, *arrays)` as a jitted function of the arrays."""

    def run(*arrays: Any) -> Any:
        return step(blueprint, *static, *arrays)

    run.__name__ = run.__qualname__ = f"stream_{step.__name__}"
    return jax.jit(on_any_mesh(run))


def stacking(leaves: Leaves) -> tuple[int, ...]:
    """The leading axes that `vmap` put on a state."""
    return leaves[0].shape[:-1]


def empty(blueprint: Blueprint, varying: Axes) -> Leaves:
    return _flat(varying_over(blueprint.empty(), varying))


def reset(blueprint: Blueprint, leaves: Leaves) -> Leaves:
    fresh = varying_like(_flat(blueprint.empty()), leaves)
    return tuple(jnp.broadcast_to(x, old.shape) for x, old in zip(fresh, leaves, strict=True))


def update(
    blueprint: Blueprint, form: Form, sample_ndim: int, axes: Axes, leaves: Leaves, data: Data
) -> Leaves:
    if stacking(leaves):
        raise ValueError(
            f"This is a stack of states, of shape {stacking(leaves)}. Update it under vmap."
        )
    state, jobs = _state(blueprint, leaves), blueprint.read(data, form, sample_ndim)
    _require_precision(blueprint, leaves)
    if checking.value:
        for i, job in enumerate(jobs):
            status = Status(job.tally().fault.max(), (), job.context.names)
            status.stage_checks(blueprint.prefix(i))
    if not axes:
        return _flat(varying_like(blueprint.update(varying_like(state, data), jobs), data))
    small = blueprint.keeping(jobs[0].rows.size * prod(map(lax.axis_size, axes)))
    batch = varying_like(small.update(varying_like(small.empty(), data), jobs), data)
    for axis in axes:
        batch = merge_across(batch, small.merge, axis)
    return _flat(blueprint.merge(*varying_like((state, batch), ())))


def merge(blueprint: Blueprint, a: Leaves, b: Leaves) -> Leaves:
    for leaves in a, b:
        _require_precision(blueprint, leaves)
    if stacking(a) and stacking(b) and stacking(a) != stacking(b):
        raise ValueError(f"Stacks of shapes {stacking(a)} and {stacking(b)} cannot be merged.")
    shape = stacking(a) or stacking(b)
    states = (
        _state(blueprint, x if stacking(x) else tuple(lax.broadcast(y, shape) for y in x))
        for x in varying_like((a, b), ())
    )
    return _flat(_over(shape, blueprint.merge)(*states))


def all_reduce(blueprint: Blueprint, axes: Axes, leaves: Leaves) -> Leaves:
    for axis in axes:
        leaves = merge_across(leaves, partial(merge, blueprint), axis)
    return leaves


def outcomes(blueprint: Blueprint, whole: bool, lean: int, leaves: Leaves) -> list[Outcome]:
    finish = partial(blueprint.outcomes, whole=whole, lean=lean)
    state = _state(blueprint, varying_over(leaves, varying_axes(leaves)))
    return _over(stacking(leaves), finish)(state)


def bounds(blueprint: Blueprint, leaves: Leaves) -> tuple[list[Outcome], list[Outcome]]:
    leanings = list(
        zip(*(outcomes(blueprint, False, lean, leaves) for lean in (-1, 1)), strict=True)
    )
    low, high = (
        [Outcome(jax.tree.map(pick, a.value, b.value), a.status) for a, b in leanings]
        for pick in (jnp.minimum, jnp.maximum)
    )
    return low, high


def results(blueprint: Blueprint, leaves: Leaves) -> list[Any]:
    return _on_device(blueprint, outcomes(blueprint, False, 0, leaves))


def result_bounds(blueprint: Blueprint, leaves: Leaves) -> list[list[Any]]:
    return [_on_device(blueprint, side) for side in bounds(blueprint, leaves)]


def _on_device(blueprint: Blueprint, finished: list[Outcome]) -> list[Any]:
    return [outcome.on_device(blueprint.prefix(i)) for i, outcome in enumerate(finished)]


def _flat(state: State) -> Leaves:
    return tuple(jax.tree.leaves(state))


def _state(blueprint: Blueprint, leaves: Leaves) -> State:
    return blueprint.structure.unflatten(leaves)


def _over(shape: tuple[int, ...], fn: Callable[..., Any]) -> Callable[..., Any]:
    for _ in shape:
        fn = jax.vmap(fn)
    return fn


def _require_precision(blueprint: Blueprint, leaves: Leaves) -> None:
    held, wanted = _state(blueprint, leaves).tallies[0][0].high.dtype, jnp.result_type(float)
    if held != wanted:
        raise TypeError(
            f"This state holds {held}, but JAX now computes in {wanted}. Keep jax_enable_x64 as it "
            "was when the stream was made, and never cast a state."
        )
