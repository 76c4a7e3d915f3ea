"""Order statistics within each row of a matrix."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.sums import is_whole

# The widest rows for which comparing all pairs beats a sort. A CPU's sort is not vectorised.
_PAIRS_ON_CPU, _PAIRS_ON_ACCELERATOR = 2048, 256


def outranking(
    score: Array, weight: Array | None = None, *, break_ties: bool = False
) -> tuple[Array, Array]:
    """For each entry, the weight in its row that scores higher, and that scores at least as high.

    `weight` is boolean, or None for ones. With `break_ties`, the later of two equal scores is the
    higher.
    """
    key = order_key(score)

    def branch(widest: int) -> Callable[..., tuple[Array, Array]]:
        columns = key.shape[1]
        narrow = not jax.export.is_symbolic_dim(columns) and columns <= widest
        return partial(_by_pairs if narrow else _by_sorting, break_ties=break_ties)

    return by_platform(
        key, weight, cpu=branch(_PAIRS_ON_CPU), accelerator=branch(_PAIRS_ON_ACCELERATOR)
    )


def largest(x: Array, k: int) -> Array:
    """The `k` largest entries of each row, descending."""

    def by_rank(x: Array) -> Array:
        place, _ = outranking(x, break_ties=True)
        columns = lax.broadcasted_iota(jnp.int32, x.shape, 1)
        # Entries that miss the top share one spare place, which spares a CPU a branch.
        chosen = _put(columns, jnp.minimum(place, k), k + 1)[:, :k]
        return jnp.take_along_axis(x, chosen, axis=1, mode="promise_in_bounds")

    def by_top_k(x: Array) -> Array:
        return lax.top_k(x, k)[0]

    # The partitioner gathers the rows for `top_k`, and a CPU has a fast one only for float32.
    if not is_whole(x):
        return by_rank(x)
    return by_platform(x, cpu=by_top_k if x.dtype == jnp.float32 else by_rank, accelerator=by_top_k)


def _put(values: Array, place: Array, width: int) -> Array:
    """Rows of `width` entries, with each of `values` at its `place`."""
    return jax.vmap(lambda v, p: jnp.zeros(width, v.dtype).at[p].set(v))(values, place)


def _by_pairs(key: Array, weight: Array | None, break_ties: bool) -> tuple[Array, Array]:
    own, other = key[:, :, None], key[:, None, :]
    above, through = other > own, other >= own
    if break_ties:
        row, column = (lax.broadcasted_iota(jnp.int32, above.shape, axis) for axis in (1, 2))
        above = through = jnp.where(column > row, through, above)
    counts = np.int32(1) if weight is None else weight.astype(jnp.int32)[:, None, :]
    # A CPU writes all the pairs to memory for a reduction with one result, but fuses one with two.
    # The minimum and maximum keep both alive when the caller uses only one answer.
    totals = lax.reduce(
        tuple(jnp.where(side, counts, 0) for side in (above, through)),
        (np.int32(0),) * 2,
        lambda a, b: tuple(map(lax.add, a, b)),
        (2,),
    )
    above, through = lax.min(*totals), lax.max(*totals)
    return above, through + _counts(key, weight) if break_ties else through


def _counts(key: Array, weight: Array | None) -> Array:
    return jnp.ones(key.shape, jnp.int32) if weight is None else weight.astype(jnp.int32)


def _by_sorting(key: Array, weight: Array | None, break_ties: bool) -> tuple[Array, Array]:
    columns = lax.broadcasted_iota(jnp.int32, key.shape, 1)
    key, columns, counts = lax.sort((key, columns, _counts(key, weight)), dimension=1, num_keys=1)
    through = lax.cumsum(counts, axis=1, reverse=True)
    above = through - counts
    if not break_ties:
        # Both fall along the row, so running extremes carry them from a tie's ends across it.
        ends = key != jnp.roll(key, -1, axis=1)
        above = lax.cummax(jnp.where(ends, above, 0), axis=1, reverse=True)
        through = lax.cummin(jnp.where(jnp.roll(ends, 1, axis=1), through, through[:, :1]), axis=1)
    return _put(above, columns, key.shape[1]), _put(through, columns, key.shape[1])
