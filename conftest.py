"""Four CPU devices, a compilation cache, and the names that docstrings' examples may use."""

from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxmetrics as jm

jax.config.update("jax_num_cpu_devices", 4)
# The tests' time is nearly all compilation, and many compile the same program.
cache = Path(__file__).parent / ".jax_cache"
jax.config.update("jax_compilation_cache_dir", str(cache))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(autouse=True)
def _names(doctest_namespace):
    doctest_namespace.update(jax=jax, jm=jm, jnp=jax.numpy, np=np, partial=partial)
