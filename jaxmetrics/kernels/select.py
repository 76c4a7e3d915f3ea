"""The values at given ranks, found by counting and not by sorting.

Each pass counts the keys up to a pivot, in one vectorised reduction. The next pivot comes from the
secant through the last two counts, so smooth data take about eight passes. Whenever that fails to
halve the miss, the range of keys is halved instead, which bounds the passes on any data.

On an accelerator a loop of unknown length waits for the host in every round, so there the passes
are fixed, and each tries many pivots.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.keys import extremes, from_order_key, order_key
from jaxmetrics.kernels.loops import in_any_lane
from jaxmetrics.kernels.reductions import is_whole
from jaxmetrics.kernels.varying import varying_like

SAMPLE = 1024  # The size of the sample from which a CPU guesses its first pivot.
DIGIT = 4  # The bits that an accelerator settles in one pass.
Guess = tuple[Array, Array, Array]


def order_statistics(
    values: Array, low: Array, high: Array, present: Array | None = None
) -> tuple[Array, Array]:
    """The present values at the ascending ranks `low` and `high`, which is `low` or `low + 1`.

    Tied values share the gradient.
    """
    return _select(values, low, high, present)


class _Search(NamedTuple):
    """The wanted key lies from `least` to `greatest`. A miss is a count less the wanted one."""

    least: Array
    greatest: Array
    following: Array  # The key after `greatest`, or itself if it also holds the next rank.
    pivot: Array
    last_pivot: Array
    last_miss: Array
    trusted: Array  # Whether the next pass may follow the secant however this one fares.


def _split(key: Array, pivot: Array) -> tuple[Array, Array, Array]:
    """How many keys are at most the pivot, the greatest of them, and the least of the others."""
    zero = np.zeros((), key.dtype)
    within = key <= pivot
    return lax.reduce(
        (within.astype(jnp.int32), jnp.where(within, key, zero), jnp.where(within, ~zero, key)),
        (np.int32(0), zero, ~zero),
        lambda a, b: (a[0] + b[0], lax.max(a[1], b[1]), lax.min(a[2], b[2])),
        (0,),
    )


def _gap(a: Array, b: Array) -> Array:
    """`a - b` of unsigned keys, as a float that may be negative."""
    return jnp.where(a >= b, (a - b).astype(jnp.float32), -(b - a).astype(jnp.float32))


def _search(key: Array, rank: Array, guess: Guess | None = None) -> tuple[Array, Array]:
    """The keys at `rank` and after it. `guess` is a first pivot, and a known point beside it."""

    def narrow(search: _Search) -> _Search:
        count, below, above = _split(key, search.pivot)
        miss = count - (rank + 1)
        least = jnp.where(miss < 0, above, jnp.where(miss == 0, below, search.least))
        greatest = jnp.where(miss < 0, search.greatest, below)
        following = jnp.where(miss < 0, search.following, jnp.where(miss == 0, above, below))
        error = miss.astype(jnp.float32)
        last_error = search.last_miss.astype(jnp.float32)
        move = error * _gap(search.pivot, search.last_pivot) / (last_error - error)
        offset = _gap(search.pivot, least) + move
        halved = 2 * abs(error) <= abs(last_error)
        usable = (
            (halved | search.trusted) & (offset < _gap(greatest, least)) & (error != last_error)
        )
        step = jnp.where(usable, jnp.maximum(offset, 0).astype(key.dtype), (greatest - least) // 2)
        pivot = least + jnp.minimum(step, greatest - least - 1)
        return _Search(
            least=least,
            greatest=greatest,
            following=following,
            pivot=pivot,
            last_pivot=search.pivot,
            last_miss=miss,
            trusted=halved | ~usable,
        )

    if guess is None:
        least, greatest, _ = extremes(key, None)
        guess = least + (greatest - least) // 2, least, -rank
    zero = jnp.zeros((), key.dtype)
    pivot, last_pivot, last_miss = guess
    start = _Search(
        least=zero,
        greatest=~zero,
        following=~zero,
        pivot=pivot,
        last_pivot=last_pivot,
        last_miss=last_miss,
        trusted=jnp.asarray(True),
    )
    start = varying_like(start, key)
    final = lax.while_loop(lambda s: in_any_lane(s.least < s.greatest), narrow, start)
    return final.greatest, final.following


def _guess(key: Array, rank: Array) -> Guess:
    """From an even sample: the key at this rank's share, and one a twentieth of the rows away."""
    n = key.shape[0]
    sample = key[:: n // SAMPLE]
    spacing = n / len(sample)
    near = jnp.minimum((rank.astype(jnp.float32) / spacing).astype(jnp.int32), len(sample) - 1)
    away = jnp.where(near > SAMPLE // 2, -SAMPLE // 20, SAMPLE // 20).astype(jnp.int32)
    pivot, other = jax.vmap(lambda r: _search(sample, r)[0])(jnp.stack([near, near + away]))
    return pivot, other, away * int(spacing)


def _by_digits(key: Array, rank: Array) -> tuple[Array, Array]:
    """The keys at `rank` and after it, in a fixed number of passes that each settle one digit."""
    bits = 8 * key.dtype.itemsize
    digits = np.arange(1, 2**DIGIT, dtype=key.dtype)

    def settle(prefix: Array, shift: Array) -> tuple[Array, None]:
        below = (key[None] < (prefix | digits << shift)[:, None]).sum(1, dtype=jnp.int32)
        return prefix | (below <= rank).sum(dtype=key.dtype) << shift, None

    zero = varying_like(jnp.zeros((), key.dtype), (key, rank))
    key_at_rank = lax.scan(settle, zero, jnp.arange(0, bits, DIGIT, dtype=key.dtype), reverse=True)[
        0
    ]
    count, _, above = _split(key, key_at_rank)
    return key_at_rank, jnp.where(count > rank + 1, key_at_rank, above)


@jax.custom_jvp
def _select(values: Array, low: Array, high: Array, present: Array | None) -> tuple[Array, Array]:
    key = order_key(values)
    key = key if present is None else jnp.where(present, key, ~np.zeros((), key.dtype))

    def by_secant(key: Array, rank: Array) -> tuple[Array, Array]:
        guess = _guess(key, rank) if is_whole(key) and key.shape[0] >= 64 * SAMPLE else None
        return _search(key, rank, guess)

    first, following = by_platform(key, low, cpu=by_secant, accelerator=_by_digits)
    second = jnp.where(high > low, following, first)
    return from_order_key(first, values.dtype), from_order_key(second, values.dtype)


@_select.defjvp
def _select_jvp(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    values, _, _, present = primals
    first, second = _select(*primals)

    def slope(value: Array) -> Array:
        tied = order_key(values) == order_key(value)
        tied = tied if present is None else tied & present
        return jnp.where(tied, tangents[0], 0).sum() / jnp.maximum(tied.sum(dtype=value.dtype), 1)

    return (first, second), (slope(first), slope(second))
