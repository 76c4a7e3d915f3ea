"""Running sums, and the other passes in which a row depends on its neighbours."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.pair import Pair


def running_sum(x: Array, restart: Array | None = None) -> Array:
    """Inclusive prefix sums, starting again at the rows where `restart` is True."""
    n = x.shape[0]
    rows = lax.iota(jnp.int32, n)
    first = 0 if restart is None else lax.cummax(jnp.where(restart, rows, 0))
    if jnp.issubdtype(x.dtype, jnp.integer):
        total = lax.cumsum(x)
        return total if restart is None else total - (total - x)[first]

    def double(level: Array, total: Pair) -> Pair:
        source = rows - (jnp.int32(1) << level.astype(jnp.int32))
        return total.plus(Pair(*(jnp.where(source >= first, part[source], 0) for part in total)))

    x = jnp.where(rows >= first, x, 0)
    levels = 31 if jax.export.is_symbolic_dim(n) else (n - 1).bit_length()
    total = lax.fori_loop(0, levels, double, Pair(x, jnp.zeros_like(x)))
    return total.high + total.low


def fill_back(x: Array, last: Array) -> Array:
    """For each row, `x` at the nearest row at or after it that is `last`, or is the final row."""
    n = x.shape[0]
    return x[lax.cummin(jnp.where(last, lax.iota(jnp.int32, n), n - 1), reverse=True)]


def compact(keep: Array) -> tuple[Array, Array]:
    """The positions of the True rows, padded by repeating the last (or 0), and their number."""
    n = keep.shape[0]
    rows = lax.iota(jnp.int32, n)
    kept = running_sum(keep.astype(jnp.int32))
    padding = jnp.full_like(kept, jnp.max(jnp.where(keep, rows, 0)))
    return padding.at[jnp.where(keep, kept - 1, n)].set(rows, mode="drop"), kept[-1]
