"""The values at given ranks."""

from jax import Array

from jaxmetrics.kernels.sort import argsort


def order_statistics(
    values: Array, low: Array, high: Array, present: Array | None = None
) -> tuple[Array, Array]:
    """The present values at the ascending ranks `low` and `high`, which is `low` or `low + 1`."""
    order = argsort(values, present)
    return values[order[low]], values[order[high]]
