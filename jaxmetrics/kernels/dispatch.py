"""Choose between a kernel's CPU branch and its accelerator branch."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxmetrics.kernels.varying import varying_like

T = TypeVar("T")

# `with as_accelerator(True):` runs the accelerator branches on any platform, which is how a CPU
# tests them. A user context is part of jit's cache key, so no stale trace survives the switch.
as_accelerator = jax.make_user_context(False)
# Set while tracing code that can only ever run on a CPU, so that no other branch is traced.
cpu_only = jax.make_user_context(False)
# Set while tracing a program for a CPU that the library will run and wait for. Only such a program
# may call NumPy: it cannot be exported, must not outlive the interpreter, and must not meet a
# signal.
may_call_numpy = jax.make_user_context(False)
# Set while tracing for inputs so small that the shortest program is the best.
favour_compile_time = jax.make_user_context(False)
# Set beside that while tracing resamples, whose loops take far longer than their one sort.
is_resampling = jax.make_user_context(False)


def together(tree: T) -> T:
    """The same values. An accelerator reads the scalars from one buffer, and so in one kernel."""
    leaves, structure = jax.tree.flatten(tree)
    chosen = [i for i, x in enumerate(leaves) if jax.typeof(x).shape == () and x.dtype == "f4"]
    if len(chosen) < 2:
        return tree
    scalars = by_platform(
        varying_like([leaves[i] for i in chosen], ()),
        cpu=list,
        accelerator=lambda xs: list(lax.optimization_barrier(jnp.stack(xs))),
    )
    for i, x in zip(chosen, scalars, strict=True):
        leaves[i] = x
    return jax.tree.unflatten(structure, leaves)


def by_platform(*args: object, cpu: Callable[..., T], accelerator: Callable[..., T]) -> T:
    """Call the branch for the platform being compiled for, which tracing does not yet know."""
    if as_accelerator.value:
        return accelerator(*args)
    if cpu_only.value:
        return cpu(*args)
    return lax.platform_dependent(*args, cpu=cpu, default=accelerator)
