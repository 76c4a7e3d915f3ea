"""Loops over single elements, for a CPU.

XLA compiles a loop whose body touches only scalars to one native loop, at 1 or 2 ns a step. Two
things undo that, at a cost of a thousand times or more. If an array's old value is read after it
has been updated, XLA copies the array at every step. And `vmap` turns scalars into vectors, so a
function with such a loop needs a batching rule of its own.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.reductions import is_whole
from jaxmetrics.kernels.varying import varying_like

T = TypeVar("T")
ONE = np.uint32(1)
# A step stores all the loop's variables, so taking four rows at a time halves its cost. With many
# more, XLA no longer finds the body small enough for a native loop.
UNROLL = 4
IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
OR_DROPPED: dict[str, Any] = {**IN_BOUNDS, "mode": "drop"}


def read(array: Array, i: Array) -> Array:
    return lax.dynamic_index_in_dim(array, i, keepdims=False, allow_negative_indices=False)


def write(array: Array, i: Array, value: Array) -> Array:
    return lax.dynamic_update_index_in_dim(array, value, i, 0, allow_negative_indices=False)


def repeat(
    count: Array | int | np.integer, step: Callable[[Array, T], T], carry: T, reads: object
) -> T:
    """`step(i, carry)` for i below `count`. `reads` are the other arrays that the step uses."""

    def is_unfinished(state: tuple[Array, T]) -> Array:
        i, _ = state
        return i < count

    def advance(state: tuple[Array, T]) -> tuple[Array, T]:
        i, carry = state
        return i + ONE, step(i, carry)

    start = jnp.zeros((), jnp.uint32), varying_like(carry, reads)
    _, carry = lax.while_loop(is_unfinished, advance, start)
    return carry


def looped_on_cpu(*args: Any, loop: Callable[..., T], parallel: Callable[..., T]) -> T:
    """`loop` on a CPU, unless the arrays are sharded or of unknown length; else `parallel`."""
    if not is_whole(*jax.tree.leaves(args)):
        return parallel(*args)
    return by_platform(*args, cpu=loop, accelerator=parallel)


def seldom(*args: object, checked: Callable[..., T], unchecked: Callable[..., T]) -> T:
    """Work that is seldom needed. A CPU checks first; an accelerator would wait for the host."""
    return by_platform(*args, cpu=checked, accelerator=unchecked)


def row_by_row(fn: Callable[..., T], up_to: float = math.inf) -> Callable[..., T]:
    """Under `vmap`, take one row after the other, unless there are more than `up_to`."""
    wrapped = custom_vmap(fn)

    @wrapped.def_vmap
    def rule(size: int, batched: Any, *args: Any) -> Any:
        leaves, structure = jax.tree.flatten(args)
        is_batched = jax.tree.leaves(batched)
        in_turn = not isinstance(size, int) or size <= up_to

        def call_on_row(rows: list[Array]) -> T:
            remaining = iter(rows)
            arguments = [
                next(remaining) if flag else x for x, flag in zip(leaves, is_batched, strict=True)
            ]
            return (wrapped if in_turn else fn)(*jax.tree.unflatten(structure, arguments))

        rows = [x for x, flag in zip(leaves, is_batched, strict=True) if flag]
        result = lax.map(call_on_row, rows) if in_turn else jax.vmap(call_on_row)(rows)
        return result, jax.tree.map(lambda _: True, result)

    return wrapped


def end_to_end(fn: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """For a scan `fn(arrays, cuts)`: under `vmap`, join the rows, with a cut before each."""
    wrapped = custom_vmap(fn)

    @wrapped.def_vmap
    def rule(size: int, batched: Any, arrays: Any, cuts: Array | None) -> Any:
        arrays, cuts = jax.tree.map(
            lambda x, flag: x if flag else lax.broadcast(x, (size,)), (arrays, cuts), tuple(batched)
        )
        shape = arrays[0].shape
        edges = lax.broadcasted_iota(jnp.int32, shape, 1) == 0
        flat = jax.tree.map(jnp.ravel, (arrays, edges if cuts is None else edges | cuts))
        result = tuple(x.reshape(shape) for x in wrapped(*flat))
        return result, (True,) * len(result)

    return wrapped


@custom_vmap
def in_any_lane(flag: Array) -> Array:
    """The condition of a loop whose body does no harm once it is done: under `vmap`, one for all.

    `checkify` refuses a loop whose condition is batched.
    """
    return flag


@in_any_lane.def_vmap
def _any_lane_rule(size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return in_any_lane(flags.any()), False
