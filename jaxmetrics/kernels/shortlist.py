"""The largest entries of wide rows, found among the few blocks that can hold them."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.keys import from_order_key, order_key
from jaxmetrics.kernels.reductions import is_whole, reduce_together
from jaxmetrics.kernels.row_ranks import top_columns

BLOCK = 128


def top_of_wide_rows(x: Array, k: int) -> Array:
    """As `top_columns`. A CPU vectorises the blocks' maxima, which it cannot do for `top_k`."""
    if not is_whole(x) or x.shape[1] < 4 * k * BLOCK or x.dtype != jnp.float32:
        return top_columns(x, k)
    return by_platform(
        lax.stop_gradient(x),
        cpu=lambda x: _by_blocks(x, k),
        accelerator=lambda x: top_columns(x, k),
    )


def _by_blocks(x: Array, k: int) -> Array:
    """The `k` largest lie in the `k` blocks with the largest maxima, or after the last block."""
    rows, width = x.shape
    end = width - width % BLOCK
    key = order_key(x[:, :end]).reshape(rows, -1, BLOCK)
    zero = np.uint32(0)
    # XLA's CPU backend fuses a reduction with several results, but not one with one.
    twice = reduce_together(lax.max, zero, 2, (key, key))
    best = top_columns(from_order_key(lax.max(*twice), x.dtype), k)
    inside = best[:, :, None] * BLOCK + lax.broadcasted_iota(jnp.int32, (1, 1, BLOCK), 2)
    after = end + lax.broadcasted_iota(jnp.int32, (rows, width - end), 1)
    columns = jnp.concatenate([inside.reshape(rows, -1), after], axis=1)
    chosen = top_columns(jnp.take_along_axis(x, columns, 1, mode="promise_in_bounds"), k)
    return jnp.take_along_axis(columns, chosen, 1, mode="promise_in_bounds")
