"""The one place that compiles a traced step and runs it, on the host or on a device."""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack
from enum import Enum, auto
from functools import cache, lru_cache, partial
from itertools import count
from math import inf
from random import Random
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import PartitionSpec, auto_axes, get_abstract_mesh, use_abstract_mesh
from jax.tree_util import PyTreeDef

from jaxmetrics.core.padding import SMALL_CELLS
from jaxmetrics.inputs.arguments import is_traced
from jaxmetrics.kernels.dispatch import (
    as_accelerator,
    cpu_only,
    favour_compile_time,
    may_call_numpy,
)
from jaxmetrics.kernels.threads import away_from_signals, on_the_worker
from jaxmetrics.kernels.vector_sort import has_callback
from jaxmetrics.statistics.base import Function, PyTree

# A program that was compiled cheaply loses up to a millisecond a call, and optimising it takes up
# to half a second.
HOT_AFTER = 512
# Each takes about 3 MB and up to 90 memory maps. XLA aborts the process at Linux's 65,530 maps.
MOST_PROGRAMS = 256
_GUARDS = (
    jax.debug_nans,
    jax.debug_infs,
    jax.transfer_guard_host_to_device,
    jax.transfer_guard_device_to_device,
)
_THREAD_CONTEXTS: tuple[PyTree, ...] = (
    jax.enable_x64,
    jax.default_device,
    jax.threefry_partitionable,
    as_accelerator,
)
# Float64 formulas take a third less time in AVX-512, where there is that. Only an outermost jit
# may have options, and only a host call is sure to be one.
_WIDE_VECTORS: dict[str, object] = {"xla_cpu_prefer_vector_width": 512}


HOT_CELLS = 128  # The least size class of a small host call that is often made.


class Place(Enum):
    DEVICE = auto()  # As any JAX function: in a trace, or on the inputs' device.
    CPU = auto()  # Now, for concrete arrays on one CPU. This and the host's are waited for.
    HOST = auto()  # Now, even during a trace, on the CPU and in float64.
    SMALL_HOST = auto()  # The same, for inputs so small that compiling would take all the time.
    HOT_HOST = auto()  # Those, once it pays to optimise. NumPy's sort would not repay its thread.


def run(
    step: Function,
    static: tuple[Hashable, ...],
    *args: PyTree,
    host: bool = False,
    cells: float = inf,
    hot: bool = False,
    on_cpu: bool = False,
    wide: bool = False,
    name: str | None = None,
) -> PyTree:
    """`step(*static, *args)`, compiled.

    On the `host` it is compiled cheaply if it is for few `cells`, unless it is `hot`. Otherwise it
    runs as any JAX function does, and `on_cpu` promises that its arrays are on one CPU. If
    `can_widen`, it may be `wide`: in float64, with results in float32 and int32.
    """
    leaves, structure = jax.tree.flatten(args)
    leaves = _with_new_views(leaves)
    if host and cells <= SMALL_CELLS:
        place = Place.HOT_HOST if hot else Place.SMALL_HOST
    elif host:
        place = Place.HOST
    elif wide:
        place = Place.CPU if is_on_one_cpu(*leaves) else Place.DEVICE
    else:
        place = Place.CPU if on_cpu and not _is_tracing() else Place.DEVICE
    program = _program_for((step, static, structure, place, wide and not host, name), leaves)
    if place is Place.DEVICE and not wide:
        return unguarded(program.jitted, *leaves)
    if place is Place.DEVICE:
        return _now(True, program.jitted, *leaves)

    device = _cpu() if host else _cpu_of(leaves)
    x64 = has_float64() if host else wide or jax.enable_x64.value
    pin = Pin(device, x64)
    if program.calls_numpy is None:
        pin.call(program.inspect, *leaves)
    if program.calls_numpy:
        return pin.call_away_from_signals(program.run_and_wait, *leaves)
    return pin.call(program.run_and_wait, *leaves)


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
        is_default = default is None and self.device is _cpu() and jax.default_backend() == "cpu"
        if is_default or self.device is None:
            return _now(self.x64, fn, *args)
        with jax.default_device(default), jax.default_device(self.device):  # Twice: see `_now`.
            return _now(self.x64, fn, *args)

    def _for_another_thread(self, fn: Function, *args: PyTree) -> Callable[[], PyTree]:
        _require_not_forked()
        return with_callers_contexts(partial(self._call_here, fn, *args))


def with_callers_contexts(fn: Callable[[], PyTree]) -> Callable[[], PyTree]:
    """For another thread, which would not see them, and so compute otherwise or elsewhere."""
    settings = [(context, context.value) for context in _THREAD_CONTEXTS]

    def call() -> PyTree:
        with ExitStack() as stack:
            for context, value in settings:
                stack.enter_context(context(value))
            return fn()

    return call


def _with_new_views(leaves: list[PyTree]) -> list[PyTree]:
    """Of the NumPy arrays, which may be a metric's options and so outlive the call.

    If a live jitted function has closed over an array in float32, JAX hands that to every program
    that is given the same object, also to one that expects float64.
    """
    return [x.view() if type(x) is np.ndarray else x for x in leaves]


def _cpu_of(leaves: list[PyTree]) -> "jax.Device | None":
    """The one CPU that holds the JAX arrays among these, or the host's if there are none."""
    return next((x.device for x in leaves if isinstance(x, jax.Array)), _cpu())


_nothing = jax.jit(lambda: False)


def _is_tracing() -> bool:
    """The arguments do not show it, because a trace may close over concrete arrays."""
    return isinstance(unguarded(_nothing), jax.core.Tracer)


def can_widen(args: PyTree) -> bool:
    """A trace has one precision, and a TPU has no float64."""
    return not is_traced(args) and jax.default_backend() != "tpu"


def _now(x64: bool, fn: Function, *args: PyTree) -> PyTree:
    """Outside any trace, and with float64 on or off.

    Ctrl-C can keep a JAX context from being undone. The outer one then undoes the inner.
    """
    with jax.enable_x64(jax.enable_x64.value), jax.enable_x64(x64), jax.core.eval_context():
        return unguarded(fn, *args)


def _in_32_bits(x: jax.Array) -> jax.Array:
    return x.astype(f"{x.dtype.kind}4") if x.dtype.itemsize == 8 else x


def is_hot(*call: Hashable) -> bool:
    """Count a small host call, and say whether its like are so many that optimising them pays."""
    return next(_counter(call)) >= HOT_AFTER


@lru_cache(maxsize=4096)
def _counter(call: Hashable) -> Iterator[int]:
    return count()


def is_on_one_cpu(*values: object) -> bool:
    """Whether every JAX array among these is concrete, and not sharded or on an accelerator."""
    if _cpu() is None:
        return False
    arrays = (x for x in values if isinstance(x, jax.Array))
    return all(not isinstance(x, jax.core.Tracer) and _is_one_cpu(x) for x in arrays)


def _is_one_cpu(x: jax.Array) -> bool:
    device = x.device  # Or its sharding, if it is on several.
    return getattr(device, "platform", None) == "cpu"


class _Program:
    """A step under `jit`, which takes the leaves of its arguments.

    Each shape and choice of options has its own, because `jit` can only forget all that it holds.
    """

    def __init__(
        self,
        step: Function,
        static: tuple[Hashable, ...],
        structure: PyTreeDef,
        place: Place,
        wide: bool,
        name: str | None,
    ) -> None:
        is_cpu = place is Place.CPU or (place is not Place.DEVICE and _cpu() is not None)
        cheaply = is_cpu and place is Place.SMALL_HOST
        self.traces = 0
        may_sort_in_numpy = is_cpu and place in (Place.CPU, Place.HOST)
        self.calls_numpy = None if may_sort_in_numpy else False  # None until `inspect`.

        def traced(*leaves: PyTree) -> PyTree:
            self.traces += 1
            _make_room()
            arrays = jax.tree.unflatten(structure, leaves)
            if place is Place.DEVICE:
                sharding = getattr(step, "result_sharding", None)
                result = on_any_mesh(partial(step, *static), sharding, *arrays)
            else:
                with (
                    cpu_only(is_cpu),
                    favour_compile_time(cheaply),
                    may_call_numpy(self.calls_numpy is not False),
                ):
                    result = step(*static, *arrays)
            return jax.tree.map(_in_32_bits, result) if wide else result

        traced.__name__ = traced.__qualname__ = name or step.__name__
        options = None
        if cheaply:
            options = _cheap_options()
        elif place in (Place.HOST, Place.HOT_HOST):
            options = _WIDE_VECTORS
        self.jitted = jax.jit(traced, compiler_options=options)
        self.used = 0

    def inspect(self, *leaves: PyTree) -> None:
        """Trace it, to learn whether it calls NumPy. `jit` keeps the trace for the run."""
        self.calls_numpy = has_callback(self.jitted.trace(*leaves).jaxpr.jaxpr)

    def run_and_wait(self, *leaves: PyTree) -> PyTree:
        return jax.block_until_ready(self.jitted(*leaves))


_programs: dict[Hashable, _Program] = {}
_clock = count()
_chance = Random(0)


def _program_for(recipe: tuple[PyTree, ...], leaves: list[PyTree]) -> _Program:
    key = recipe, *[getattr(leaf, "shape", None) for leaf in leaves]
    program = _programs.get(key)
    if program is None:
        program = _programs.setdefault(key, _Program(*recipe))
    program.used = next(_clock)
    return program


def _make_room() -> None:
    """Forget some program of the older half.

    If it were always the oldest, a loop over one shape too many would compile in every round.
    """
    by_age = sorted(_programs.copy().items(), key=lambda item: item[1].used)
    traces = sum(program.traces for _, program in by_age)
    while traces > MOST_PROGRAMS:
        key, program = by_age.pop(_chance.randrange(max(len(by_age) // 2, 1)))
        traces -= program.traces
        _programs.pop(key, None)
        program.jitted.clear_cache()  # type: ignore[attr-defined]


def unguarded(fn: Function, *args: PyTree) -> PyTree:
    """Call `fn` past JAX's debugging guards, which are meant for the caller's own code.

    Host arguments are moved on purpose, and NaN and infinity mark padding and undefined results.
    """
    _require_not_forked()
    if not any([guard.value for guard in _GUARDS]):  # noqa: C419
        return fn(*args)
    with jax.debug_nans(False), jax.debug_infs(False), jax.transfer_guard("allow"):
        return fn(*args)


def _require_not_forked() -> None:
    if _is_forked:
        raise RuntimeError(
            "This process was forked after JAX had started, so JAX would hang in it. Start "
            'processes with the "spawn" method, as by multiprocessing.get_context("spawn").'
        )


def _notice_fork() -> None:
    """JAX refuses a change to its number of CPU devices exactly if it has started."""
    global _is_forked
    devices = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", abs(devices) + 1)
    except RuntimeError:
        _is_forked = True
    else:
        jax.config.update("jax_num_cpu_devices", devices)


_is_forked = False
if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(after_in_child=_notice_fork)


def on_host(fn: Function, *args: PyTree) -> PyTree:
    """Run JAX code now, even during a trace, in float64, with no lasting change to JAX.

    It runs on the CPU, so as to leave a GPU's memory alone. If JAX was started without a CPU
    backend it runs on the default device, and on a TPU, which has no float64, in float32.
    """
    return Pin(_cpu(), has_float64()).call(fn, *args)


@cache
def _cpu() -> "jax.Device | None":
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


@cache
def has_float64() -> bool:
    """Whether `on_host` computes in float64."""
    return _cpu() is not None or jax.default_backend() != "tpu"


@cache
def _cheap_options() -> dict[str, object]:
    """These compile three times as fast. XLA's older code generator goes away after JAX 0.10."""
    options: dict[str, object] = {"xla_backend_optimization_level": 0}
    return options | (
        {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    )


def on_any_mesh(fn: Function, result_sharding: Function | None, *args: PyTree) -> PyTree:
    """Inside `jit`: call `fn` with XLA left to partition it, whatever the mesh.

    Explicit axes demand an output sharding for every gather, scatter and sort. The result is
    replicated, unless `result_sharding` gives its specification from the same arguments.
    """
    meshes = [get_abstract_mesh(), *(jax.typeof(x).sharding.mesh for x in jax.tree.leaves(args))]
    mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    if mesh is None:
        return fn(*args)
    spec = PartitionSpec() if result_sharding is None else result_sharding(*args)
    with use_abstract_mesh(mesh):
        return auto_axes(fn, axes=mesh.explicit_axes, out_sharding=spec)(*args)
