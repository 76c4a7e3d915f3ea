"""Order statistics within each row of a matrix."""

from collections.abc import Callable
from functools import partial
from math import gcd

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.keys import from_order_key, order_key
from jaxmetrics.kernels.reductions import devices_of, is_whole, reduce_together

# The widest rows for which comparing all pairs beats a sort. A CPU's sort is not vectorised.
_PAIRS_ON_CPU = 2048
_PAIRS_ON_ACCELERATOR = 256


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
    return jnp.take_along_axis(x, top_columns(x, k), axis=1, mode="promise_in_bounds")


def top_columns(x: Array, k: int, later_first: bool = False) -> Array:
    """Where each row's `k` largest entries are, from the largest down.

    Of equal entries any may come first, unless `later_first` says which.
    """
    x = lax.stop_gradient(x)

    def by_top_k(x: Array) -> Array:
        if not later_first:
            return lax.top_k(x, k)[1]
        return x.shape[1] - 1 - lax.top_k(from_order_key(order_key(x), x.dtype)[:, ::-1], k)[1]

    # The partitioner gathers the rows for `top_k`, and a CPU has a fast one only for float32.
    if any(map(jax.export.is_symbolic_dim, x.shape)):
        return _top_by_rank(order_key(x), k)
    if not is_whole(x):
        return _top_by_shards(order_key(x), k, gcd(x.shape[1], devices_of(x)))
    narrow = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize <= 4

    def on_cpu(x: Array) -> Array:
        return by_top_k(x.astype(jnp.float32)) if narrow else _top_by_blocks(order_key(x), k)

    return by_platform(x, cpu=on_cpu, accelerator=by_top_k)


def _top_by_rank(key: Array, k: int) -> Array:
    place, _ = outranking(key, break_ties=True)
    columns = lax.broadcasted_iota(jnp.int32, key.shape, 1)
    # Entries that miss the top share one spare place, which spares a CPU a branch.
    return _put(columns, jnp.minimum(place, k), k + 1)[:, :k]


def _top_by_shards(key: Array, k: int, shards: int) -> Array:
    """Each device that may hold a part of a row finds that part's best, and only those meet."""
    rows = len(key)
    width = key.shape[1] // shards
    parts = key.reshape(rows, shards, width)
    best = jax.vmap(lambda x: _top_by_blocks(x, min(k, width)), 1, 1)(parts)
    columns = best + width * lax.broadcasted_iota(jnp.int32, best.shape, 1)
    keys = jnp.take_along_axis(parts, best, axis=2)
    _, ascending = lax.sort((keys.reshape(rows, -1), columns.reshape(rows, -1)), num_keys=2)
    return ascending[:, ::-1][:, :k]


def _top_by_blocks(key: Array, k: int) -> Array:
    """The `k` largest entries lie in the `k` blocks that have the largest maxima."""
    rows, width = key.shape
    block = round((width / k) ** 0.5)
    if block < 3:
        return _top_by_rank(key, k)
    spare = -width % block  # Padding goes in front, so that it loses every tie.
    blocks = jnp.pad(key, ((0, 0), (spare, 0))).reshape(rows, -1, block)
    best = jnp.sort(_top_by_blocks(blocks.max(2), k), axis=1)
    candidates = jnp.take_along_axis(blocks, best[:, :, None], axis=1).reshape(rows, -1)
    chosen = _top_by_blocks(candidates, k)
    return jnp.take_along_axis(best, chosen // block, axis=1) * block + chosen % block - spare


def _put(values: Array, place: Array, width: int) -> Array:
    """Rows of `width` entries, with each of `values` at its `place`."""
    return jax.vmap(lambda v, p: jnp.zeros(width, v.dtype).at[p].set(v))(values, place)


def _by_pairs(key: Array, weight: Array | None, break_ties: bool) -> tuple[Array, Array]:
    entry = key[:, :, None]
    other = key[:, None, :]
    above = other > entry
    through = other >= entry
    if break_ties:
        row, column = (lax.broadcasted_iota(jnp.int32, above.shape, axis) for axis in (1, 2))
        above = through = jnp.where(column > row, through, above)
    counts = np.int32(1) if weight is None else weight.astype(jnp.int32)[:, None, :]
    # A CPU writes all the pairs to memory for a reduction with one result, but fuses one with two.
    # The minimum and maximum keep both alive when the caller uses only one answer.
    terms = tuple(jnp.where(side, counts, 0) for side in (above, through))
    totals = reduce_together(lax.add, np.int32(0), 2, terms)
    above = lax.min(*totals)
    through = lax.max(*totals)
    if break_ties:
        through = through + _counts(key, weight)
    return above, through


def _counts(key: Array, weight: Array | None) -> Array:
    return jnp.ones(key.shape, jnp.int32) if weight is None else weight.astype(jnp.int32)


def _by_sorting(key: Array, weight: Array | None, break_ties: bool) -> tuple[Array, Array]:
    columns = lax.broadcasted_iota(jnp.int32, key.shape, 1)
    counts = _counts(key, weight)
    # The column and its count of 0 or 1 share a word, so that the sort moves only one payload.
    key, code = lax.sort((key, 2 * columns + counts), dimension=1, num_keys=1)
    columns = code >> 1
    counts = code & 1
    through = lax.cumsum(counts, axis=1, reverse=True)
    above = through - counts
    if not break_ties:
        # Both fall along the row, so running extremes carry them from a tie's ends across it.
        ends = key != jnp.roll(key, -1, axis=1)
        above = lax.cummax(jnp.where(ends, above, 0), axis=1, reverse=True)
        through = lax.cummin(jnp.where(jnp.roll(ends, 1, axis=1), through, through[:, :1]), axis=1)
    return _put(above, columns, key.shape[1]), _put(through, columns, key.shape[1])


def sum_by_rank(x: Array, term: Callable[[Array, Array], Array]) -> Array:
    """Each row's sum of `term(entry, place)`, where the places ascend with the entries from 0."""
    if x.ndim > 2:  # Joining the leading axes would make XLA gather them, if they are sharded.
        return jax.vmap(partial(sum_by_rank, term=term))(x)
    width = x.shape[1]
    if width <= _PAIRS_ON_ACCELERATOR:
        return term(x, width - 1 - outranking(x, break_ties=True)[0]).sum(1)
    return term(jnp.sort(x, axis=1), lax.broadcasted_iota(jnp.int32, x.shape, 1)).sum(1)
