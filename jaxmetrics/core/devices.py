"""Which devices there are, and how a call is pinned to one, whatever its caller has set."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import NamedTuple

import jax
from jax.sharding import get_abstract_mesh

from jaxmetrics.core.guards import require_not_forked, unguarded
from jaxmetrics.kernels.dispatch import as_accelerator
from jaxmetrics.kernels.threads import away_from_signals, on_the_worker
from jaxmetrics.statistics.base import Function, PyTree

# These settings belong to a thread, and change what a program computes or where.
_THREAD_CONTEXTS: tuple[PyTree, ...] = (
    jax.enable_x64,
    jax.default_device,
    jax.threefry_partitionable,
    as_accelerator,
)
_constant = jax.jit(lambda: False)


@cache
def host_cpu() -> "jax.Device | None":
    """None if JAX was started without a CPU backend."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


@cache
def has_float64() -> bool:
    """Whether calls on the host compute in float64, which a TPU cannot."""
    return host_cpu() is not None or jax.default_backend() != "tpu"


@cache
def _default_cpu() -> "jax.Device | None":
    """The host's CPU, if that is where JAX runs by default."""
    return host_cpu() if jax.default_backend() == "cpu" else None


def is_tracing() -> bool:
    """The arguments do not show it, because a trace may close over concrete arrays."""
    return isinstance(unguarded(_constant), jax.core.Tracer)


def is_on_one_cpu(values: PyTree) -> bool:
    """Whether every JAX array among these is concrete, and not sharded or on an accelerator."""
    if host_cpu() is None:
        return False
    for value in jax.tree.leaves(values):
        if not isinstance(value, jax.Array):
            continue
        if isinstance(value, jax.core.Tracer):
            return False
        # An array that is on several devices gives its sharding here, which has no platform.
        if getattr(value.device, "platform", None) != "cpu":
            return False
    return True


class Pin(NamedTuple):
    """The device and the precision for a call, whatever trace, mesh or default its caller has."""

    device: "jax.Device | None"
    x64: bool

    def call(self, fn: Function, *args: PyTree) -> PyTree:
        if get_abstract_mesh().empty:
            return self._call_here(fn, *args)
        # A mesh overrides the default device, and inside `shard_map` it cannot be unset.
        return on_the_worker(self._for_another_thread(fn, *args))

    def call_away_from_signals(self, fn: Function, *args: PyTree) -> PyTree:
        if get_abstract_mesh().empty:
            return away_from_signals(self._for_another_thread(fn, *args))
        return self.call(fn, *args)

    def _call_here(self, fn: Function, *args: PyTree) -> PyTree:
        default = jax.default_device.value
        is_default = default is None and self.device is _default_cpu()
        if is_default or self.device is None:
            return outside_traces(self.x64, fn, *args)
        # The context is entered twice, for the reason that `outside_traces` gives.
        with jax.default_device(default), jax.default_device(self.device):
            return outside_traces(self.x64, fn, *args)

    def _for_another_thread(self, fn: Function, *args: PyTree) -> Callable[[], PyTree]:
        require_not_forked()
        return with_callers_contexts(partial(self._call_here, fn, *args))


def outside_traces(x64: bool, fn: Function, *args: PyTree) -> PyTree:
    """Call `fn` at once, even during a trace, with float64 on or off.

    Ctrl-C can keep a JAX context from being undone. The outer one then undoes the inner.
    """
    with jax.enable_x64(jax.enable_x64.value), jax.enable_x64(x64), jax.core.eval_context():
        return unguarded(fn, *args)


def with_callers_contexts(fn: Callable[[], PyTree]) -> Callable[[], PyTree]:
    """For another thread, which would not see them, and so compute otherwise or elsewhere."""
    settings = [(context, context.value) for context in _THREAD_CONTEXTS]

    def call() -> PyTree:
        with ExitStack() as stack:
            for context, value in settings:
                stack.enter_context(context(value))
            return fn()

    return call


def on_host(fn: Function, *args: PyTree) -> PyTree:
    """Run JAX code now, even during a trace, in float64, with no lasting change to JAX.

    It runs on the CPU, so as to leave a GPU's memory alone. If JAX was started without a CPU
    backend it runs on the default device, and on a TPU, which has no float64, in float32.
    """
    return Pin(host_cpu(), has_float64()).call(fn, *args)
