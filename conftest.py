"""Names that every docstring's example may use without importing them."""

import os
from functools import partial

import pytest

# Four CPU devices for the sharding tests. This must be set before JAX starts.
os.environ["XLA_FLAGS"] = (
    os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=4"
)


@pytest.fixture(autouse=True)
def _names(doctest_namespace):
    import jax
    import numpy as np

    import jaxmetrics as jm

    doctest_namespace.update(jax=jax, jm=jm, jnp=jax.numpy, np=np, partial=partial)
