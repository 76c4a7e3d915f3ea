"""`run`: compiles a traced step, keeps the program, and runs it where its `Placement` says."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from itertools import count
from random import Random
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import PartitionSpec, auto_axes, get_abstract_mesh, use_abstract_mesh
from jax.tree_util import PyTreeDef

from jaxmetrics.core import devices
from jaxmetrics.core.devices import Pin, outside_traces
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.placement import AS_CALLED, Device, Effort, Placement
from jaxmetrics.inputs.linear_logits import is_linear
from jaxmetrics.kernels.dispatch import cpu_only, favour_compile_time, is_resampling, may_call_numpy
from jaxmetrics.kernels.vector_sort import has_callback
from jaxmetrics.statistics.base import Function, PyTree

# A program takes about 3 MB and up to 90 memory maps. At Linux's limit of 65,530 maps XLA aborts.
MOST_PROGRAMS = 256
# Float64 formulas take a third less time in AVX-512, where there is that. Only an outermost jit
# may have options, and only a host call is sure to be one.
_WIDE_VECTORS: dict[str, object] = {"xla_cpu_prefer_vector_width": 512}
_UNOPTIMISED: dict[str, object] = {"xla_backend_optimization_level": 0}
_LIGHTLY_OPTIMISED: dict[str, object] = {"xla_backend_optimization_level": 1}


def run(
    step: Function,
    static: tuple[Hashable, ...],
    *args: PyTree,
    placement: Placement = AS_CALLED,
    name: str | None = None,
) -> PyTree:
    """`step(*static, *args)`, compiled. `name` is what JAX's profiles and errors call it."""
    leaves, structure = jax.tree.flatten(args)
    leaves = _with_new_views(leaves)
    device = placement.device
    is_widened = placement.precision == "widened"
    recipe = (step, static, structure, device, placement.effort, is_widened, name)
    program = _program_for(recipe, leaves)
    if device is Device.CALLERS:
        if is_widened:
            return outside_traces(True, program.jitted, *leaves)
        return unguarded(program.jitted, *leaves)

    if device is Device.HOST_CPU:
        pin = Pin(devices.host_cpu(), x64=placement.is_in_float64)
    else:
        pin = Pin(_cpu_of(leaves), x64=is_widened or jax.enable_x64.value)
    if program.calls_numpy is None:
        pin.call(program.look_for_callback, *leaves)
    if program.calls_numpy:
        return pin.call_away_from_signals(program.run_at_once, *leaves)
    return pin.call(program.run_at_once, *leaves)


def _with_new_views(leaves: list[PyTree]) -> list[PyTree]:
    """Replace each NumPy array by a new view, as it may be an option and so outlive the call.

    If a live jitted function has closed over an array in float32, JAX hands that to every program
    that is given the same object, also to one that expects float64.
    """
    return [leaf.view() if type(leaf) is np.ndarray else leaf for leaf in leaves]


def _cpu_of(leaves: list[PyTree]) -> "jax.Device | None":
    """The one CPU that holds the JAX arrays among these, or the host's if there are none."""
    for leaf in leaves:
        if isinstance(leaf, jax.Array):
            return leaf.device
    return devices.host_cpu()


class _Recipe(NamedTuple):
    """All that a program is compiled for, besides its arguments' shapes and types."""

    step: Function
    static: tuple[Hashable, ...]
    structure: PyTreeDef
    device: Device
    effort: Effort
    is_widened: bool  # Whether it computes in float64, and gives results in 32 bits.
    name: str | None


class _Program:
    """A step under `jit`, which takes the leaves of its arguments.

    Each shape and choice of options has its own, because `jit` can only forget all that it holds.
    """

    def __init__(self, recipe: _Recipe) -> None:
        self._recipe = recipe
        self._is_cpu = recipe.device is not Device.CALLERS and devices.host_cpu() is not None
        self._is_short = self._is_cpu and recipe.effort in (Effort.QUICK, Effort.BRISK)
        may_sort_in_numpy = self._is_cpu and recipe.effort is Effort.FULL
        self.calls_numpy = None if may_sort_in_numpy else False  # None until it has been traced.
        self.traces = 0
        self.last_used = 0

        def traced(*leaves: PyTree) -> PyTree:
            return self._trace(leaves)

        traced.__name__ = recipe.name or recipe.step.__name__
        traced.__qualname__ = traced.__name__
        self.jitted = jax.jit(traced, compiler_options=self._compiler_options())

    def _compiler_options(self) -> dict[str, object] | None:
        if self._is_short and self._recipe.effort is Effort.QUICK:
            return _brisk_options() | _UNOPTIMISED
        if self._is_short:
            return _brisk_options() | _LIGHTLY_OPTIMISED | _WIDE_VECTORS
        if self._recipe.device is Device.HOST_CPU and self._recipe.effort is not Effort.QUICK:
            return _WIDE_VECTORS
        return None

    def _trace(self, leaves: tuple[PyTree, ...]) -> PyTree:
        self.traces += 1
        _make_room()
        recipe = self._recipe
        step = partial(recipe.step, *recipe.static)
        arguments = jax.tree.unflatten(recipe.structure, leaves)
        if recipe.device is Device.CALLERS:
            result = on_any_mesh(step, getattr(recipe.step, "result_sharding", None), *arguments)
        else:
            with (
                cpu_only(self._is_cpu),
                favour_compile_time(self._is_short),
                is_resampling(recipe.effort is Effort.BRISK),
                may_call_numpy(self.calls_numpy is not False),
            ):
                result = step(*arguments)
        return jax.tree.map(_in_32_bits, result) if recipe.is_widened else result

    def look_for_callback(self, *leaves: PyTree) -> None:
        """Trace it, to learn whether it calls NumPy. `jit` keeps the trace for the run."""
        self.calls_numpy = has_callback(self.jitted.trace(*leaves).jaxpr.jaxpr)

    def run_at_once(self, *leaves: PyTree) -> PyTree:
        """Large work is waited for, because a program that calls NumPy must not outlive Python.

        A small program calls none, and its caller waits when it reads the result.
        """
        result = self.jitted(*leaves)
        return jax.block_until_ready(result) if self._recipe.effort is Effort.FULL else result


def _in_32_bits(x: jax.Array) -> jax.Array:
    return x.astype(f"{x.dtype.kind}4") if x.dtype.itemsize == 8 else x


def _brisk_options() -> dict[str, object]:
    """What spares the compiler work, at any level of optimisation."""
    # Splitting a small program among the cores is more work than compiling it in one piece.
    options: dict[str, object] = {"xla_cpu_parallel_codegen_split_count": 1}
    if jax.__version_info__ < (0, 11):  # The older code generator takes a third less time.
        options["xla_cpu_use_fusion_emitters"] = False
    return options


_programs: dict[Hashable, _Program] = {}
_clock = count()
_chance = Random(0)


def _program_for(recipe: tuple[PyTree, ...], leaves: list[PyTree]) -> _Program:
    """`recipe` has the fields of a `_Recipe`, which is slower to make than a plain tuple."""
    key = (recipe, *[getattr(leaf, "shape", None) for leaf in leaves])
    program = _programs.get(key)
    if program is None:
        program = _programs.setdefault(key, _Program(_Recipe(*recipe)))
    program.last_used = next(_clock)
    return program


def _make_room() -> None:
    """Forget some program of the older half.

    If it were always the oldest, a loop over one shape too many would compile in every round.
    """
    by_age = sorted(_programs.copy().items(), key=lambda item: item[1].last_used)
    traces = sum(program.traces for _, program in by_age)
    while traces > MOST_PROGRAMS:
        older_half = max(len(by_age) // 2, 1)
        key, program = by_age.pop(_chance.randrange(older_half))
        traces -= program.traces
        _programs.pop(key, None)
        program.jitted.clear_cache()  # type: ignore[attr-defined]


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
    args = jax.tree.map(_with_class_axes, args, is_leaf=is_linear)
    with use_abstract_mesh(mesh):
        return auto_axes(fn, axes=mesh.explicit_axes, out_sharding=spec)(*args)


def _with_class_axes(x: PyTree) -> PyTree:
    """Note how the classes of `linear_logits` are sharded, while their types still say so."""
    if not is_linear(x):
        return x
    row_axes = jax.tree.leaves(tuple(jax.typeof(x.hidden).sharding.spec)[:-1])
    class_axes = jax.tree.leaves(jax.typeof(x.kernel).sharding.spec[-1])
    return replace(x, class_axes=frozenset(class_axes) - frozenset(row_axes))
