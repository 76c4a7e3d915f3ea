import jax
import pytest

from jaxmetrics.kernels.dispatch import as_accelerator


@pytest.fixture(params=["cpu", "accelerator"])
def branch(request):
    """Run on each branch, with JAX's strictest promotion rules."""
    with (
        as_accelerator(request.param == "accelerator"),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        yield request.param
