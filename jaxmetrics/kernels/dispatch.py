"""Choose between a kernel's CPU branch and its accelerator branch."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax

T = TypeVar("T")

# `with as_accelerator(True):` runs the accelerator branches on any platform, which is how a CPU
# tests them. A user context is part of jit's cache key, so no stale trace survives the switch.
as_accelerator = jax.make_user_context(False)


def by_platform(*args: Any, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """Call the branch for the platform being compiled for, which tracing does not yet know."""
    if as_accelerator.value:
        return accelerator(*args)
    return lax.platform_dependent(*args, cpu=cpu, default=accelerator)


def settled(x: jax.Array) -> jax.Array:
    """An array that a CPU writes to memory, instead of computing it again inside each reader.

    JAX 0.10 drops `optimization_barrier` before it fuses, but nothing fuses through a scatter, even
    one that writes nowhere.
    """
    nowhere = np.full(2, len(x), np.int32)
    return by_platform(x, cpu=lambda x: x.at[nowhere].set(0, mode="drop"), accelerator=lambda x: x)
