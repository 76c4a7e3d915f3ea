"""Order statistics within each row of a matrix."""

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.keys import order_key


def outranking(
    score: Array, weight: Array | None = None, *, break_ties: bool = False
) -> tuple[Array, Array]:
    """For each entry, the weight in its row that scores higher, and at least as high."""
    key = order_key(lax.stop_gradient(score))
    own, other = key[:, :, None], key[:, None, :]
    above, through = other > own, other >= own
    if break_ties:
        column = jnp.arange(key.shape[1])
        later = (column[None, :] - column[:, None])[None]
        above, through = above | (through & (later > 0)), above | (through & (later >= 0))
    if weight is not None:
        above, through = above & weight[:, None, :], through & weight[:, None, :]
    return above.sum(2, dtype=jnp.int32), through.sum(2, dtype=jnp.int32)


def largest(x: Array, k: int) -> Array:
    """The `k` largest entries of each row, descending."""
    return lax.top_k(x, k)[0]
