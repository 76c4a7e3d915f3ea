"""Scans over flags, 32 to a word: vector code on any platform, with a short scan over the words."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.blocks import scan_by_blocks
from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.reductions import reduce_together, settled
from jaxmetrics.kernels.varying import varying_like

Arrays = Sequence[Array]
WORD = 32  # The flags in one word.
BLOCK = 256  # The words in one block of an accelerator's scan.
_ONE = np.uint32(1)


def count_through(flags: tuple[Array, ...], last: Array | None = None) -> tuple[Array, ...]:
    """How many of each array's flags are set up to each row, or up to the next that is `last`."""
    n = flags[0].shape[0]
    if last is None:
        words = _pack(flags)
        reach = (
            _ONE << _bit_positions(n) << _ONE
        ) - _ONE  # The bits up to and including each row's.
        return tuple(
            _unpack(before[:, None] + _count_ones(word[:, None] & reach), n)
            for word, before in zip(words, _count_before(words), strict=True)
        )
    ends, *flag_words = _pack((last, *flags))
    pairs = list(zip(flag_words, _count_before(flag_words), strict=True))
    # These counts serve a row that has no end at or after it in its own word.
    beyonds = _from_later_word(
        [before + _count_ones(word & _through_lowest(ends)) for word, before in pairs],
        ends,
        [before[-1] + _count_ones(word[-1]) for word, before in pairs],
    )
    ahead = ends[:, None] & ~np.uint32(0) << _bit_positions(n)
    counts = []
    for (word, before), beyond in zip(pairs, beyonds, strict=True):
        within = before[:, None] + _count_ones(word[:, None] & _through_lowest(ahead))
        counts.append(_unpack(jnp.where(ahead == 0, beyond[:, None], within), n))
    return tuple(counts)


def next_set(flags: Array) -> Array:
    """The nearest row at or after each whose flag is set, or else the final row."""
    n = flags.shape[0]
    (word,) = _pack((flags,))
    before = lax.iota(jnp.int32, len(word)) * WORD - 1
    (beyond,) = _from_later_word(
        [before + _count_ones(_through_lowest(word))], word, [jnp.int32(n - 1)]
    )
    ahead = word[:, None] & ~np.uint32(0) << _bit_positions(n)
    within = before[:, None] + _count_ones(_through_lowest(ahead))
    return _unpack(jnp.where(ahead == 0, beyond[:, None], within), n)


def _bit_positions(n: int) -> Array:
    """The position of each row's bit in its word, with the shape (words, WORD)."""
    return lax.broadcasted_iota(jnp.uint32, (-(-n // WORD), WORD), 1)


def _pack(flags: tuple[Array, ...]) -> tuple[Array, ...]:
    places = _bit_positions(flags[0].shape[0])
    spare = [(0, places.size - flags[0].shape[0], 0)]
    bits = tuple(
        lax.pad(x, np.False_, spare).reshape(places.shape).astype(jnp.uint32) << places
        for x in flags
    )
    return reduce_together(lax.bitwise_or, np.uint32(0), 1, bits)


def _unpack(x: Array, n: int) -> Array:
    # Fused into a reader that shifts or slices the rows, this would no longer be vectorised.
    return settled(x).reshape(-1)[:n]


def _count_ones(word: Array) -> Array:
    return lax.population_count(word).astype(jnp.int32)


def _through_lowest(word: Array) -> Array:
    """A mask of the bits up to and including the lowest that is set, or of all bits if none is."""
    return word ^ (word - _ONE)


def _count_before(words: Arrays) -> Arrays:
    """For each word, the number of flags set in all earlier words."""
    return _exclusive_scan(lax.add, [_count_ones(x) for x in words], reverse=False)


def _from_later_word(rising: Arrays, ends: Array, finals: Arrays) -> Arrays:
    """For each word, each of `rising` at the next one that has a flag, or else its final value."""
    short = [jnp.where(ends == 0, 0, final - x) for x, final in zip(rising, finals, strict=True)]
    return list(map(lax.sub, finals, _exclusive_scan(lax.max, short, reverse=True)))


def _exclusive_scan(combine: Callable[[Array, Array], Array], xs: Arrays, reverse: bool) -> Arrays:
    """For each entry, zero combined with all before it, in one scan for all the arrays."""

    def combine_all(a: Arrays, b: Arrays) -> tuple[Array, ...]:
        return tuple(map(combine, a, b))

    def in_a_loop(*xs: Array) -> Arrays:  # A CPU compiles a loop much faster.
        zeros = varying_like((jnp.zeros((), jnp.int32),) * len(xs), xs)
        return lax.scan(lambda a, b: (combine_all(a, b), a), zeros, xs, reverse=reverse)[1]

    def in_parallel(*xs: Array) -> Arrays:
        direction = slice(None, None, -1 if reverse else 1)
        shifted = tuple(jnp.pad(x[direction][:-1], (1, 0))[None] for x in xs)
        return tuple(x[0, direction] for x in scan_by_blocks(combine_all, shifted, BLOCK))

    return by_platform(*xs, cpu=in_a_loop, accelerator=in_parallel)
