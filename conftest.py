"""Four CPU devices, quick compilation, and the names that docstrings' examples may use."""

import gc
import os
from functools import partial
from itertools import count
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxmetrics as jm

os.environ["MPLBACKEND"] = "agg"
jax.config.update("jax_num_cpu_devices", 4)
# The tests' time is nearly all compilation, and many compile the same program.
cache = Path(__file__).parent / ".jax_cache"
jax.config.update("jax_compilation_cache_dir", str(cache))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
MAPS, _tests_run = Path("/proc/self/maps"), count()


def pytest_addoption(parser):
    parser.addoption(
        "--optimiser",
        choices=["off", "on"],
        help="off: compile cheaply, and skip the tests marked `optimised`; on: run only those",
    )


def pytest_configure(config):
    if config.getoption("optimiser") == "off":
        jax.config.update("jax_disable_most_optimizations", True)
        os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # For the processes that tests start.
        flags = ["--xla_cpu_parallel_codegen_split_count=1"]  # The workers use all cores already.
        if jax.__version_info__ < (0, 11):  # Later versions have no other emitters to fall back on.
            flags.append("--xla_cpu_use_fusion_emitters=false")
        os.environ["XLA_FLAGS"] = " ".join(flags)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.nodeid.startswith("jaxmetrics/metrics/"):  # Each has a quick test of its answer.
            item.add_marker(pytest.mark.thorough)
    if chosen := config.getoption("optimiser"):
        items[:] = [x for x in items if bool(x.get_closest_marker("optimised")) == (chosen == "on")]


def pytest_collection_finish():
    """Tracing makes many objects, and collecting garbage among them took a fifth of the time."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True)
def _names(doctest_namespace):
    doctest_namespace.update(jax=jax, jm=jm, jnp=jax.numpy, np=np, partial=partial)


@pytest.fixture(autouse=True)
def _room_for_compiled_code():
    """Linux gives a process 65,530 memory maps. Each kernel takes a few, and XLA crashes beyond."""
    if next(_tests_run) % 16 == 0 and MAPS.exists() and MAPS.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()
