"""Sums over all pairs of rows: of those out of order, and of sigmoids."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.loops import IN_BOUNDS
from jaxmetrics.kernels.reductions import reduce_together
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.kernels.varying import varying_like

LAST_BITS = 7  # Blocks this short are finished by comparing all their pairs.
PAIRS_AT_ONCE = 2**20


def weight_overtaken(ranks: Array, weight: Array | None) -> Array:
    """For each rank of a permutation, the weight of the earlier rows that have a greater one.

    This is a radix sort from the top bit down, in O(n log n). Rows that agree in the bits so far
    fill an aligned block, in which a row with a 0 overtakes the rows before it that have a 1.
    """
    n = ranks.shape[0]
    bits = max((n - 1).bit_length(), LAST_BITS)
    size = -(-n // 2**LAST_BITS) * 2**LAST_BITS
    place = lax.iota(jnp.int32, size)
    ranks = jnp.concatenate([ranks, place[n:]])
    weight = None if weight is None else jnp.pad(weight, (0, size - n))
    Carry = tuple[Array, Array | None, Array]

    def split(level: Array, carry: Carry) -> Carry:
        ranks, weight, total = carry
        bit = bits - 1 - level.astype(jnp.int32)
        is_one = (ranks >> bit) & 1 == 1
        start = (place >> (bit + 1)) << (bit + 1)
        # Every earlier block is full, so half of its rows have a 1.
        ones = passed = running_sum(is_one) - (start >> 1)
        if weight is not None:
            passed = running_sum(jnp.where(is_one, weight, 0), place == start)
        target = jnp.where(is_one, start + (1 << bit) + ones - 1, place - ones)
        moved = ranks, weight, total + jnp.where(is_one, 0, passed)
        return jax.tree.map(lambda x: jnp.zeros_like(x).at[target].set(x, **IN_BOUNDS), moved)

    start = varying_like((ranks, weight, jnp.zeros_like(ranks if weight is None else weight)), ())
    ranks, weight, total = lax.fori_loop(0, bits - LAST_BITS, split, start)
    total += _overtaken_within_blocks(ranks, weight, place[: 2**LAST_BITS])
    return jnp.zeros_like(total).at[ranks].set(total, **IN_BOUNDS)[:n]


def _overtaken_within_blocks(ranks: Array, weight: Array | None, order: Array) -> Array:
    """Compare all pairs within each short block. `order` numbers the places in one block."""
    blocks = ranks.reshape(-1, len(order))
    overtaken = (blocks[:, None, :] > blocks[:, :, None]) & (order[None, :] < order[:, None])[None]
    weights = np.int32(1) if weight is None else weight.reshape(len(blocks), 1, -1)
    passed = jnp.where(overtaken, weights, 0)
    # A CPU writes all the pairs to memory for a reduction with one result, but fuses one with two.
    twice = reduce_together(jnp.add, np.zeros((), passed.dtype), 2, (passed, passed))
    return lax.max(*twice).ravel()


def soft_step(gap: Array, temperature: Array) -> Array:
    """sigmoid(gap / temperature), by tanh, whose derivatives of every order stay finite."""
    return (1 + jnp.tanh(gap * (0.5 / temperature))) / 2


def finite_scores(score: Array) -> Array:
    """Floats in which an infinity is only far from the rest, so that differences are never NaN."""
    score = score.astype(float)
    far = float(jnp.finfo(score.dtype).max) ** 0.5
    return jnp.clip(score, -far, far)


def softening(
    score: Array,
    weights: tuple[Array, ...],
    temperature: Array,
    rivals: tuple[Array, Array, Array] | None = None,
) -> tuple[Array, ...]:
    """What the weight that scores above each row gains when sigmoids replace the comparisons.

    A tie counts half either way. With `rivals = (key, low, high)`, row i is compared only with the
    rows j for which `low[i] <= key[j] < high[i]`. The time is O(n²), and the memory O(n), in a
    gradient too.
    """
    score = finite_scores(score)
    table = jnp.stack([x.astype(float) for x in weights], axis=1)

    def of_row(row: tuple[Array, ...]) -> Array:
        row_score, *key_range = row
        gap = score - row_score
        excess = soft_step(gap, temperature) - (1 + jnp.sign(gap)) / 2
        if rivals is not None:
            key, _, _ = rivals
            low, high = key_range
            excess = jnp.where((low <= key) & (key < high), excess, 0)
        return jnp.matmul(excess, table, precision=lax.Precision.HIGHEST)

    rows = (score,) if rivals is None else (score, *rivals[1:])
    return tuple(_in_blocks(of_row, rows, len(score)).T)


def soft_above(score: Array, weight: Array, temperature: Array) -> Array:
    """For each entry of a table, the weight in its row that scores higher, by sigmoids."""
    width = score.shape[1]

    def of_entry(entry: Array, score: Array, weight: Array) -> Array:
        return (soft_step(score - entry, temperature) * weight).sum()

    def of_row(row: tuple[Array, Array]) -> Array:
        scores, weights = row
        return _in_blocks(lambda entry: of_entry(entry, scores, weights), scores, width)

    return _in_blocks(of_row, (finite_scores(score), weight.astype(float)), width**2)


def _in_blocks(fn: Callable[..., Array], xs: Array | tuple[Array, ...], pairs: int) -> Array:
    """`fn` of each entry, which compares that many pairs. A gradient computes each block again."""
    count = len(jax.tree.leaves(xs)[0])
    at_once = max(PAIRS_AT_ONCE // pairs, 1)
    if count <= at_once:
        return jax.vmap(fn)(xs)
    return lax.map(jax.checkpoint(fn), xs, batch_size=at_once)
