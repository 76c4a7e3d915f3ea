"""Choose between a kernel's CPU branch and its accelerator branch."""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax import lax

T = TypeVar("T")

# `with as_accelerator(True):` runs the accelerator branches on any platform, which is how a CPU
# tests them. A user context is part of jit's cache key, so no stale trace survives the switch.
as_accelerator = jax.make_user_context(False)
# Set while tracing code that can only ever run on a CPU, so that no other branch is traced.
cpu_only = jax.make_user_context(False)


def by_platform(*args: object, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """Call the branch for the platform being compiled for, which tracing does not yet know."""
    if as_accelerator.value:
        return accelerator(*args)
    if cpu_only.value:
        return cpu(*args)
    return lax.platform_dependent(*args, cpu=cpu, default=accelerator)
