"""XLA's real GPU compiler, aimed at an H100 from a machine that has no GPU.

It needs JAX's CUDA plugin but none of the CUDA libraries, and can neither run nor time a program.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import jax
from jax.experimental import topologies
from jax.extend.core import jaxprs_in_params
from jax.interpreters import mlir

from jaxmetrics.kernels.dispatch import as_accelerator

H100 = """
gpu_device_info {
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000  l2_cache_size: 52428800  device_memory_size: 84942979072
  cuda_compute_capability { major: 9 }
}
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
"""
# XLA needs a device to size CUB's radix sort. With this option it fails with NOT_FOUND exactly when
# a real GPU would use CUB. Any other sort is the much slower bitonic one.
INSIST_ON_CUB = {"xla_gpu_deviceless_cub_mode": "DEVICELESS_CUB_NO_FALLBACK"}
QUICKLY = {"xla_gpu_disable_gpuasm_optimizations": True}  # That stage comes after fusion.
LONG_SORT = 2**15


class Census(NamedTuple):
    kernels: int  # Fusions in the optimised program, and long sorts.
    open_loops: int  # Loops whose length depends on the data: each round waits for the host.
    radix_sorts: int
    slow_sorts: int  # Long sorts that CUB cannot take.


@cache
def _sharding():
    topology = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(topology.devices[0])


def _traced(fn, *args):
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=_sharding()), args
    )
    with as_accelerator(True):
        return jax.jit(fn).trace(*shapes)


def _equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _equations(inner)


@cache
def _is_for_cub(operands, **params):
    try:
        _traced(lambda *x: jax.lax.sort(x, **params), *operands).lower().compile(INSIST_ON_CUB)
    except jax.errors.JaxRuntimeError as error:
        if "NOT_FOUND" not in str(error):
            raise
        return True
    return False


def _long_sorts(traced):
    """For each, whether CUB takes it."""
    return [
        _is_for_cub(tuple(x.aval for x in equation.invars), **equation.params)
        for equation in _equations(traced.jaxpr.jaxpr)
        if equation.primitive is jax.lax.sort_p
        and equation.invars[0].aval.shape[equation.params["dimension"]] >= LONG_SORT
    ]


def make_sorts_opaque():
    """From now on lower a sort to a barrier: as with a call of CUB, nothing fuses through it.

    Without a device XLA would build a bitonic sort in its place, which takes ten seconds each.
    """
    barrier = mlir.lower_fun(lambda *x, **_: jax.lax.optimization_barrier(x))
    mlir.register_lowering(jax.lax.sort_p, barrier, platform="cuda")


def take_census(programs):
    """What each of some named `(function, *arguments)` would launch. Call it once in a process."""
    traced = {name: _traced(*program) for name, program in programs.items()}
    sorts = {name: _long_sorts(x) for name, x in traced.items()}
    make_sorts_opaque()

    def count(name):
        text, own = traced[name].lower().compile(QUICKLY).as_text(), sorts[name]
        loops = re.findall(r" while\(.*", text)
        return Census(
            len(re.findall(r" fusion\(", text)) + len(own),
            sum("known_trip_count" not in loop for loop in loops),
            sum(own),
            len(own) - sum(own),
        )

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(programs, pool.map(count, programs), strict=True))
