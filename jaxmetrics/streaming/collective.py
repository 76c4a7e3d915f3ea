"""Merging the states of the devices along a named axis."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.varying import varying_axes, varying_like

T = TypeVar("T")


def axes_of(axis_name: Hashable) -> tuple[Hashable, ...]:
    if axis_name is None:
        return ()
    return tuple(axis_name) if isinstance(axis_name, tuple | list) else (axis_name,)


def is_one_state(state: object, axis: Hashable) -> bool:
    """Whether its type says that all devices on the axis hold a copy of the same state."""
    return axis in varying_axes(lax.axis_index(axis)) - varying_axes(state)


def merge_across(state: T, merge: Callable[[T, T], T], axis: Hashable) -> T:
    """The merge of every device's state, with the same bits on each, in log₂(devices) exchanges.

    A sum across devices would not do: moments and histograms do not merge by adding, and a pair of
    floats would lose its low part.
    """
    size, place = lax.axis_size(axis), lax.axis_index(axis)
    if is_one_state(state, axis):
        return state
    state, step = varying_like(state, place), 1
    while step < size:
        ahead = lax.ppermute(state, axis, [((i + step) % size, i) for i in range(size)])
        state = _choose(place + step < size, merge(state, ahead), state)
        step *= 2

    def from_first(x: Array) -> Array:
        own = jnp.where(place == 0, x, jnp.zeros_like(x))
        return lax.psum(own.astype(jnp.int32) if x.dtype == bool else own, axis).astype(x.dtype)

    return jax.tree.map(from_first, state)


def _choose(condition: Array, a: T, b: T) -> T:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), a, b)
