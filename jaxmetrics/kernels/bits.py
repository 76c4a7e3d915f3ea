"""Scans over flags, 32 to a word: vector code on any platform, with a short scan over the words."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.sums import settled
from jaxmetrics.kernels.varying import varying_like

WORD = 32
_ONE = np.uint32(1)


def count_through(flags: tuple[Array, ...], last: Array | None = None) -> tuple[Array, ...]:
    """How many of each array's flags are set up to each row, or up to the next that is `last`."""
    n = flags[0].shape[0]
    if last is None:
        reach = (_ONE << _places(n) << _ONE) - _ONE
        return tuple(
            _unpack(_before(x)[:, None] + _ones(x[:, None] & reach), n) for x in _pack(flags)
        )
    ends, *words = _pack((last, *flags))
    ahead = ends[:, None] & ~np.uint32(0) << _places(n)
    counts = []
    for word in words:
        before = _before(word)
        at_first_end = before + _ones(word & _through_lowest(ends))
        beyond = _from_later_word(at_first_end, ends, before[-1] + _ones(word[-1]))
        within = before[:, None] + _ones(word[:, None] & _through_lowest(ahead))
        counts.append(_unpack(jnp.where(ahead == 0, beyond[:, None], within), n))
    return tuple(counts)


def next_set(flags: Array) -> Array:
    """The nearest row at or after each whose flag is set, or else the final row."""
    n = flags.shape[0]
    (word,) = _pack((flags,))
    before = lax.iota(jnp.int32, len(word)) * WORD - 1
    beyond = _from_later_word(before + _ones(_through_lowest(word)), word, jnp.int32(n - 1))
    ahead = word[:, None] & ~np.uint32(0) << _places(n)
    within = before[:, None] + _ones(_through_lowest(ahead))
    return _unpack(jnp.where(ahead == 0, beyond[:, None], within), n)


def _places(n: int) -> Array:
    return lax.broadcasted_iota(jnp.uint32, (-(-n // WORD), WORD), 1)


def _pack(flags: tuple[Array, ...]) -> tuple[Array, ...]:
    places = _places(flags[0].shape[0])
    spare = [(0, places.size - flags[0].shape[0], 0)]
    bits = tuple(
        lax.pad(x, np.False_, spare).reshape(places.shape).astype(jnp.uint32) << places
        for x in flags
    )
    zeros = (np.uint32(0),) * len(bits)
    return tuple(lax.reduce(bits, zeros, lambda a, b: tuple(map(lax.bitwise_or, a, b)), (1,)))


def _unpack(x: Array, n: int) -> Array:
    # Fused into a reader that shifts or slices the rows, this would no longer be vectorised.
    return settled(x).reshape(-1)[:n]


def _ones(word: Array) -> Array:
    return lax.population_count(word).astype(jnp.int32)


def _through_lowest(word: Array) -> Array:
    return word ^ (word - _ONE)


def _before(word: Array) -> Array:
    return _exclusive(lax.add, lax.cumsum, _ones(word), jnp.zeros((), jnp.int32), reverse=False)


def _from_later_word(rising: Array, ends: Array, final: Array) -> Array:
    """For each word, `rising` at the next one that has a flag, or else `final`."""
    return _exclusive(lax.min, lax.cummin, jnp.where(ends == 0, final, rising), final, reverse=True)


def _exclusive(combine: Any, cumulate: Any, x: Array, start: Array, reverse: bool) -> Array:
    """For each entry, `start` combined with all before it. A CPU compiles a loop much faster."""

    def in_a_loop(x: Array, start: Array) -> Array:
        return lax.scan(
            lambda a, b: (combine(a, b), a), varying_like(start, x), x, reverse=reverse
        )[1]

    def in_parallel(x: Array, start: Array) -> Array:
        return cumulate(
            jnp.append(x[1:], start) if reverse else jnp.append(start, x[:-1]), reverse=reverse
        )

    return by_platform(x, start, cpu=in_a_loop, accelerator=in_parallel)
