"""A least-digit-first radix sort: on a CPU, up to twenty times as fast as `lax.sort`.

A pass goes through the rows in blocks that stay in the cache. Only the claiming of places needs a
scalar loop. Counting and moving are scatters, whose tighter loops overlap more cache misses.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.keys import extremes
from jaxmetrics.kernels.loops import IN_BOUNDS, ONE, OR_DROPPED, UNROLL, read, repeat, write

BLOCK = 2**14


def _widest_digit(n: int) -> int:
    """Wide digits save passes, while their table is small beside the rows.

    Past the size of the cache, a pass that writes to more than 512 places misses the TLB, and takes
    three times as long.
    """
    if n < 2**11:
        return 8
    if n < 2**16:
        return 11
    if n < 2**22:
        return 16
    return 9


def radix_sort(
    key: Array, payload: Array, present: Array | None, descending: bool
) -> tuple[Array, Array]:
    """Unsigned keys and their payload in stable order. An absent row takes the last key present.

    Only the bits that vary are sorted, so narrow types and narrow ranges take fewer passes.

    A boolean payload rides in the key's word, which saves moving it. The top bit makes room: the
    first pass parts the rows by that bit as well, and from then on a row's position tells it.
    """
    dtype = key.dtype
    key = key.astype(jnp.uint32) if dtype.itemsize < 4 else key
    least, greatest, bits = extremes(key, present)
    span = jnp.maximum(greatest, least) - least
    top = 8 * key.dtype.itemsize - 1
    distance = greatest - key if descending else key - least
    distance = distance if present is None else jnp.where(present, distance, span)
    # Only the bits from `first` up to `stop` can differ between keys.
    first = lax.population_count(~bits & (bits - 1)).astype(jnp.uint32)
    stop = top + 1 - lax.clz(span).astype(jnp.uint32)

    if payload.dtype == bool:
        word = distance << 1 | payload.astype(key.dtype)
        upper = distance >> top == 1
        (word,), upper = _sort([word], upper, first + 1, jnp.minimum(stop, top) + 1)
        distance = word >> 1 | upper.astype(key.dtype) << top
        payload = word & 1 == 1
    else:
        (distance, payload), _ = _sort([distance, payload], None, first, stop)
    key = greatest - distance if descending else least + distance
    return key.astype(dtype), payload


def _sort(columns: list[Array], upper: Any, first: Array, stop: Array) -> tuple[list[Array], Any]:
    """Sort the columns and `upper` by that flag, then by bits `first` to `stop` of column 0.

    `upper` is a boolean array, or None. A pass counts the rows with each digit, adds the counts up
    to find where each digit's rows start, and deals the rows out to their places.
    """
    n = len(columns[0])
    widest = _widest_digit(n)
    varying_bits = jnp.maximum(stop, first + 1) - first
    passes = (varying_bits + (widest - 1)) // widest
    radix = ONE << (varying_bits + passes - 1) // passes
    # The last block reaches back to be whole, as padding would cost a slow pass. The rows that it
    # sees again get a spare digit, whose places lie past the end.
    blocks = max(-(-n // BLOCK), 2 if n % UNROLL else 1)
    block = -(-n // (blocks * UNROLL)) * UNROLL
    spare_digit = 2**widest * (1 if upper is None else 2)
    zeros = jnp.zeros(spare_digit + 1, jnp.uint32)
    digits_in_use = radix if upper is None else jnp.where(upper.any(), 2 * radix, radix)

    def block_of(x: Array, i: Array) -> Array:
        return lax.dynamic_slice_in_dim(x, i * block, block, allow_negative_indices=False)

    def one_pass(number: Array, carry: tuple[list[Array], list[Array], Any]) -> Any:
        source, target, upper = carry
        shift = (first + number * lax.population_count(radix - ONE)).astype(source[0].dtype)

        def digits(i: Array) -> Array:
            # With more operations than bytes, XLA would wake a second thread for every block.
            digit = (block_of(source[0], i) >> shift).astype(jnp.uint32) & (radix - ONE)
            digit = digit if upper is None else digit | jnp.where(block_of(upper, i), radix, 0)
            seen = jnp.maximum(i * block, n - block) - (n - block)
            return jnp.where(lax.iota(jnp.uint32, block) < seen, spare_digit, digit)

        def count(i: Array, counts: Array) -> Array:
            return counts.at[digits(i).astype(jnp.int32)].add(ONE, **IN_BOUNDS)

        def add_up(digit: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            total, places = carry
            return total + read(counts, digit), write(places, digit, total)

        def deal(i: Array, carry: tuple[list[Array], Array]) -> tuple[list[Array], Array]:
            target, places = carry
            places, claimed = _claim(places, digits(i))
            moves = zip(target, source, strict=True)
            return [x.at[claimed].set(block_of(y, i), **OR_DROPPED) for x, y in moves], places

        counts = repeat(blocks, count, zeros, carry)
        # The table holds the last place taken for each digit, so the running total starts at -1.
        _, places = repeat(digits_in_use, add_up, (~jnp.zeros((), jnp.uint32), zeros + n), counts)
        target, places = repeat(blocks, deal, (target, places), carry)
        if upper is not None:
            upper = lax.iota(jnp.uint32, n) >= read(places, radix - ONE) + ONE
        return target, target, upper

    start = columns, jax.tree.map(jnp.zeros_like, columns), upper
    done, _, upper = repeat(passes, one_pass, start, ())
    return done, upper


def _claim(places: Array, digit: Array) -> tuple[Array, Array]:
    """Give each row the place after the last one taken for its digit."""

    def step(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        places, claimed = carry
        digits = [read(digit, i * UNROLL + j) for j in range(UNROLL)]
        for d in digits:
            places = write(places, d, read(places, d) + ONE)
        # Only the table's last value may be read, so later rows with the digit are taken off.
        for j, d in enumerate(digits):
            place = read(places, d) - sum((d == e).astype(jnp.uint32) for e in digits[j + 1 :])
            claimed = write(claimed, i * UNROLL + j, place.astype(jnp.int32))
        return places, claimed

    start = places, jnp.zeros(digit.shape, jnp.int32)
    return repeat(np.uint32(len(digit) // UNROLL), step, start, digit)
