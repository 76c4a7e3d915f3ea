"""Bootstrap resamples, as the number of times each row is drawn."""

from collections.abc import Callable
from functools import partial
from math import e, factorial, gcd, isqrt
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.cross import multiply_high
from jaxmetrics.kernels.dispatch import by_platform, favour_compile_time
from jaxmetrics.kernels.loops import IN_BOUNDS, UNROLL, read, repeat, write
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.kernels.reductions import is_whole, settled, sum_rows
from jaxmetrics.kernels.varying import varying_like

T = TypeVar("T")
Entry = TypeVar("Entry")  # An array, or a tuple of arrays of one length.
CELLS_AT_ONCE = 2**24  # An accelerator takes as many resamples at once as touch this many values.
# A count is a byte: the chance that one unit is drawn 256 times is under 1e-500. Four share a word,
# which leaves a quarter as many entries to transpose.
PER_WORD = 4
ORIGINAL = np.uint32(2**32 - 1)  # The number of the resample that draws each unit once.
PRODUCT_BLOCK = 1024  # The units in one matrix product of counts and terms.
GOLDEN_RATIO = np.uint32(0x9E3779B9)  # Its fractional part, in 32 bits.
# These two constants are part of the definition of Threefry.
ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
KEY_PARITY = 0x1BD11BDA
MURMUR_STEPS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))  # Each is a shift and a factor.
# The cumulative distribution of a Poisson count with mean 1, scaled to 32 bits.
POISSON_EDGES = (np.cumsum([2**32 / e / factorial(k) for k in range(11)])).astype(np.uint32)


class Seeds(NamedTuple):
    """All that some resamples take from the user's key."""

    words: Array  # (resamples, 2)
    is_original: Array  # (resamples,)

    @classmethod
    def of(cls, key: Array, numbers: Array) -> "Seeds":
        """The seeds of the resamples with these numbers."""

        def of_resample(number: Array) -> "Seeds":
            return cls(_seed_words(jax.random.fold_in(key, number)), number == ORIGINAL)

        if jax.random.key_impl(key) == "threefry2x32":
            return jax.vmap(of_resample)(numbers)
        return lax.map(of_resample, numbers)  # Other generators give other bits under `vmap`.


class Draws(NamedTuple):
    """How often each unit is drawn in each of some resamples, in two layouts."""

    words: Array  # (resamples / PER_WORD, units), for taking the resamples one by one.
    lanes: Array | None  # (units, resamples) bytes, for taking them all at once, if that pays.
    in_use: Array  # The number of units that may be drawn. Those after them are padding.

    @classmethod
    def of(
        cls, seeds: Seeds, start: Array, size: Array, in_use: Array, with_lanes: bool
    ) -> "Draws":
        """Draw the resamples of these seeds, whose count is a multiple of `PER_WORD`."""
        units = size.shape[0]
        place = lax.iota(jnp.int32, units)

        def add_resample(counts: Array, resample: tuple[Seeds, Array]) -> tuple[Array, None]:
            seed, one_in_its_byte = resample
            drawn = jnp.where(seed.is_original, place, _drawn(seed.words, start, size))
            drawn = jnp.where(size > 0, drawn, units)  # An empty slot draws a spare unit.
            if favour_compile_time.value:
                return _add_in_a_loop(counts, drawn, one_in_its_byte, in_use), None
            return counts.at[drawn].add(one_in_its_byte, **IN_BOUNDS), None

        def packed_counts(of_word: Seeds) -> Array:
            ones = np.uint32(1) << 8 * np.arange(PER_WORD, dtype=np.uint32)
            zeros = varying_like(jnp.zeros(units + 1, jnp.uint32), (seeds, size))
            counts, _ = lax.scan(add_resample, zeros, (of_word, jnp.asarray(ones)))
            return counts[:-1]

        by_word = jax.tree.map(lambda x: x.reshape(-1, PER_WORD, *x.shape[1:]), seeds)
        words = _mapped(packed_counts, by_word, units)
        if not with_lanes:
            return cls(words, None, in_use)
        return cls(words, lax.bitcast_convert_type(words.T, jnp.uint8).reshape(units, -1), in_use)

    @property
    def units(self) -> int:
        return self.words.shape[1]

    @property
    def has_lanes(self) -> bool:
        return self.lanes is not None

    def counts(self, position: Array | int) -> Array:
        """How often each unit is drawn in the resample at this position."""
        word = lax.dynamic_index_in_dim(self.words, position // PER_WORD, keepdims=False)
        return (word >> 8 * (position % PER_WORD) & 0xFF).astype(jnp.int32)

    def map(self, fn: Callable[[Array, Array], T], cells: int) -> T:
        """`fn(counts, position)` of each resample, stacked. A call touches about `cells` values."""

        positions = lax.iota(jnp.uint32, PER_WORD * len(self.words))
        return _mapped(lambda i: fn(self.counts(i), i), positions, cells)

    def totals(self, table: Array) -> Array:
        """For each resample, the sum of a table's rows, each as often as its unit is drawn."""

        # Zero times an infinite term would spoil the resamples that do not draw it.
        def with_flags(x: Array) -> Array:
            return jnp.hstack(
                [jnp.where(jnp.isfinite(x), x, 0), (~jnp.isfinite(x)).astype(x.dtype)]
            )

        sums, spoilt = jnp.split(self.finite_totals(table, with_flags), 2, axis=1)
        non_finite_sums = sum_rows(jnp.where(jnp.isfinite(table), 0, table))
        return jnp.where(spoilt > 0, non_finite_sums[None], sums)

    def finite_totals(self, table: Array, columns: Callable[[Array], Array] = lambda x: x) -> Array:
        """`totals` of some finite `columns`, which are made from a block of the table at a time."""
        assert self.lanes is not None
        lanes = self.lanes
        block = min(PRODUCT_BLOCK, self.units)

        def add(position: Array, total: Pair) -> Pair:
            start = jnp.asarray(position, jnp.int32) * block
            first = jnp.minimum(start, self.units - block)  # The last block overlaps its neighbour.
            terms, counts = (lax.dynamic_slice_in_dim(x, first, block) for x in (table, lanes))
            is_new = lax.iota(jnp.int32, block) >= start - first
            terms = jnp.where(is_new[:, None], columns(terms), 0)
            part = jnp.matmul(terms.T, counts.astype(terms.dtype), precision=lax.Precision.HIGHEST)
            return total.plus(Pair.of(part))

        zeros = jnp.zeros((columns(table[:1]).shape[1], lanes.shape[1]))
        # Small inputs may be mostly padding. Only a loop of a fixed length has a gradient.
        length = self.in_use if favour_compile_time.value else self.units
        nothing = varying_like(Pair.of(zeros), (table, lanes))
        return lax.fori_loop(0, (length + block - 1) // block, add, nothing).value.T


def _add_in_a_loop(counts: Array, drawn: Array, one: Array, length: Array) -> Array:
    """Count the first so many draws, and perhaps some after them, which are of the spare last unit.

    A scatter would count all the padding too, and XLA's quick code generator makes it slow.
    """
    at_once = gcd(len(drawn), UNROLL)

    def add_several(i: Array, counts: Array) -> Array:
        for j in range(at_once):
            unit = read(drawn, i * at_once + j)
            counts = write(counts, unit, read(counts, unit) + one)
        return counts

    rounds = lax.div((length + (at_once - 1)).astype(jnp.uint32), np.uint32(at_once))
    return repeat(rounds, add_several, counts, drawn)


def _mapped(fn: Callable[[Entry], T], xs: Entry, cells: int) -> T:
    """`fn` of each entry, in memory that does not grow with their number.

    A CPU is fastest on one at a time, which stays in its cache. An accelerator needs many at once.
    """
    return by_platform(xs, cpu=partial(lax.map, fn), accelerator=lambda x: in_batches(fn, x, cells))


def in_batches(fn: Callable[[Entry], T], xs: Entry, cells: int) -> T:
    """`fn` of each entry, for as many at once as fit, if each touches about `cells` values."""
    length = len(jax.tree.leaves(xs)[0])
    most = min(max(CELLS_AT_ONCE // max(cells, 1), 1), length) if isinstance(cells, int) else 1
    # The size divides the length, because a shorter last batch would be compiled separately.
    size = next(x for x in range(most, 0, -1) if length % x == 0)
    return lax.map(fn, xs, batch_size=size if size > 1 else None)


def draw_counts(key: Array, start: Array, size: Array) -> Array:
    """How often each slot is drawn when slot j draws one of `start[j] + range(size[j])`.

    A slot of size 0 draws nothing. A slot's draw depends on the key and its position alone.
    """
    n = size.shape[0]
    drawn = jnp.where(size > 0, _drawn(_seed_words(key), start, size), n)
    return jnp.zeros(n, jnp.int32).at[drawn].add(1, mode="drop")


def scattered_sample(x: Array, n: int | Array) -> Array | None:
    """4√len(x) of the first n rows, in no regular pattern, if that is far fewer than all.

    With so many, an outlier among them moves their mean by at most a quarter of the standard
    deviation of all rows.
    """
    if not is_whole(x) or len(x) < 2**16:
        return None
    turns = lax.iota(jnp.uint32, 4 * isqrt(len(x))) * GOLDEN_RATIO
    return x.at[multiply_high(turns, jnp.uint32(n)).astype(jnp.int32)].get(**IN_BOUNDS)


def _seed_words(key: Array) -> Array:
    return jax.random.bits(key, (2,), jnp.uint32)


def _drawn(seed: Array, start: Array, size: Array) -> Array:
    """For each slot j, a uniform draw from `start[j] + range(size[j])`."""
    counter = lax.iota(jnp.uint32, size.shape[0])
    high, low = _threefry(seed, counter)
    return start + _scale(high, low, size.astype(jnp.uint32)).astype(jnp.int32)


def scrambled(a: Array | np.uint32, b: Array | np.uint32) -> Array:
    """32 random bits for each pair of 32-bit numbers."""
    return _threefry(np.zeros(2, np.uint32), a, b)[0]


def poisson(ids: Array, number: Array) -> Array:
    """How often each id is drawn in the resample of this number: once on average, independently."""
    return _poisson_of(scrambled(ids, number))


def quick_poisson(ids: Array, number: Array) -> Array:
    """As `poisson`, with other draws, in a fifth of the operations for many resamples at once.

    The ids and the numbers are scrambled apart, which XLA does once for all pairs. What is left
    for each pair is the finaliser of MurmurHash3 (Appleby, 2011).
    """
    bits = settled(scrambled(ids, np.uint32(0))) ^ scrambled(np.uint32(0), ~number)
    for shift, factor in MURMUR_STEPS:
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return _poisson_of(bits ^ (bits >> 16))


def _poisson_of(bits: Array) -> Array:
    return sum(((bits >= edge).astype(jnp.int32) for edge in POISSON_EDGES), start=jnp.int32(0))


def _threefry(seed: Array | np.ndarray, counter: Any, other: Any = 0) -> tuple[Array, Array]:
    """64 random bits a counter, as two words: Threefry-2x32 with 20 rounds (Salmon et al., 2011).

    JAX's own runs its rounds as a loop over whole arrays on a CPU. Unrolled, they fuse.
    """
    keys = (seed[0], seed[1], seed[0] ^ seed[1] ^ jnp.uint32(KEY_PARITY))
    a = keys[0] + other
    b = counter + keys[1]
    for block in range(1, 6):
        for rotation in ROTATIONS[(block - 1) % 2]:
            a = a + b
            b = a ^ (b << rotation | b >> (32 - rotation))
        a = a + keys[block % 3]
        b = b + (keys[(block + 1) % 3] + block)
    return a, b


def _scale(high: Array, low: Array, size: Array) -> Array:
    """The whole part of `size` times the 64-bit fraction `high, low`.

    32 bits would not do: at a size of 10**8 some results would be 2% likelier than others.
    """
    middle = high * size
    carry = middle + multiply_high(low, size) < middle
    return multiply_high(high, size) + carry.astype(jnp.uint32)
