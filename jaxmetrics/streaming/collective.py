"""Merging the states of the devices along a named axis."""

from collections.abc import Callable, Hashable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.varying import varying_axes, varying_like

T = TypeVar("T")
AxisNames = tuple[Hashable, ...]


def axes_of(axis_name: Hashable) -> AxisNames:
    """The axes that a user named: none, one, or several."""
    if axis_name is None:
        return ()
    return tuple(axis_name) if isinstance(axis_name, tuple | list) else (axis_name,)


def is_one_state(state: object, axis: Hashable) -> bool:
    """Whether the state's type says that all devices on the axis hold a copy of the same state."""
    return axis in varying_axes(lax.axis_index(axis)) - varying_axes(state)


def merge_across(state: T, merge: Callable[[T, T], T], axis: Hashable) -> T:
    """The merge of every device's state, with the same bits on each, in log₂(devices) exchanges.

    A sum across devices would not do: moments and histograms do not merge by adding, and a pair of
    floats would lose its low part.
    """
    num_devices = lax.axis_size(axis)
    device = lax.axis_index(axis)
    if is_one_state(state, axis):
        return state
    state = varying_like(state, device)
    # In each round a device takes in the one that is `distance` ahead. The first ends up with all.
    distance = 1
    while distance < num_devices:
        routes = [((i + distance) % num_devices, i) for i in range(num_devices)]
        ahead = lax.ppermute(state, axis, routes)
        state = _choose(device + distance < num_devices, merge(state, ahead), state)
        distance *= 2

    def copy_from_first_device(array: Array) -> Array:
        share = jnp.where(device == 0, array, jnp.zeros_like(array))
        if array.dtype == bool:
            share = share.astype(jnp.int32)
        return lax.psum(share, axis).astype(array.dtype)

    return jax.tree.map(copy_from_first_device, state)


def _choose(condition: Array, a: T, b: T) -> T:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), a, b)
