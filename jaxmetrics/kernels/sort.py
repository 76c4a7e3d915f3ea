"""Stable ordering of rows."""

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.keys import order_key


def argsort(
    values: Array,
    present: Array | None = None,
    segments: Array | None = None,
    num_segments: int | None = None,
    *,
    descending: bool = False,
) -> Array:
    """The stable order of the rows: by ascending segment, then by value, with absent rows last."""
    keys = [~order_key(values) if descending else order_key(values)]
    if segments is not None:
        keys.insert(0, segments)
    if present is not None:
        keys = [~present, *(jnp.where(present, key, 0) for key in keys)]
    rows = lax.iota(jnp.int32, values.shape[0])
    return lax.sort((*keys, rows), num_keys=len(keys))[-1]
