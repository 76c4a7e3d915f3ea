"""A least-digit-first radix sort in scalar loops: on a CPU, up to twenty times `lax.sort`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.keys import extremes
from jaxmetrics.kernels.loops import ONE, read, repeat, write
from jaxmetrics.kernels.varying import varying_like


class _Digits(NamedTuple):
    """The bits in which keys differ, cut into `count` equal digits from bit `first` up."""

    first: Array
    width: Array
    count: Array
    table_size: int

    @classmethod
    def of(cls, span: Array, bits: Array, n: int) -> "_Digits":
        # A pass writes to one place for each value of the digit. With more places than these, they
        # fall out of the first cache or the TLB, and a pass takes three times as long.
        widest = 8 if n < 2**11 else 10 if n < 2**21 else 9
        first = lax.population_count(~bits & (bits - 1)).astype(jnp.uint32)
        top = 8 * span.dtype.itemsize - lax.clz(span).astype(jnp.uint32)
        needed = jnp.maximum(top, first) - first
        count = (needed + (widest - 1)) // widest
        return cls(first, (needed + count - 1) // jnp.maximum(count, 1), count, 2**widest)

    def shift(self, number: Array | int) -> Array:
        return self.first + self.width * number

    def take(self, key: Array, shift: Array) -> Array:
        return (key >> shift.astype(key.dtype)).astype(jnp.uint32) & ((ONE << self.width) - ONE)


def radix_sort(
    key: Array, payload: Array, present: Array | None, descending: bool
) -> tuple[Array, Array]:
    """Unsigned keys and their payload in stable order. An absent row takes the last key present.

    Only the bits that vary are sorted, so narrow types and narrow ranges take fewer passes.
    """
    n = key.shape[0]
    least, greatest, bits = extremes(key, present)
    span = jnp.maximum(greatest, least) - least
    distance = greatest - key if descending else key - least
    distance = distance if present is None else jnp.where(present, distance, span)
    digits = _Digits.of(span, bits, n)
    nothing = jnp.zeros(digits.table_size, jnp.uint32)

    def tally(i: Array, counts: Array) -> Array:
        return _bump(counts, digits.take(read(distance, i), digits.first))

    def deal(
        number: Array, source: tuple[Array, ...], target: tuple[Array, ...], counts: Array
    ) -> Any:
        shift, next_shift = digits.shift(number), digits.shift(number + 1)

        def step(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            places, counts, *target = carry
            row = [read(x, i) for x in source]
            digit = digits.take(row[0], shift)
            places = _bump(places, digit)
            place = read(places, digit)  # After the update, or the table would be copied.
            moved = (write(x, place, value) for x, value in zip(target, row, strict=True))
            return places, _bump(counts, digits.take(row[0], next_shift)), *moved

        before = varying_like(~jnp.zeros((), jnp.uint32), counts)
        places = lax.scan(lambda total, count: (total + count, total), before, counts)[1]
        rows = jnp.where(number < digits.count, np.uint32(n), 0)
        _, counts, *moved = repeat(rows, step, (places, nothing, *target), source)
        return tuple(moved), counts

    # Two passes a round, there and back: swapping the arrays in a loop would copy them.
    def there_and_back(number: Array, carry: tuple[Any, Any, Array]) -> tuple[Any, Any, Array]:
        here, there, counts = carry
        there, counts = deal(2 * number, here, there, counts)
        here, counts = deal(2 * number + 1, there, here, counts)
        return here, there, counts

    start = distance, payload
    carry = start, jax.tree.map(jnp.zeros_like, start), repeat(n, tally, nothing, distance)
    here, there, _ = repeat((digits.count + 1) // 2, there_and_back, carry, start)
    distance, payload = (
        jnp.where(digits.count % 2 == 0, *x) for x in zip(here, there, strict=True)
    )
    return greatest - distance if descending else least + distance, payload


def _bump(table: Array, i: Array) -> Array:
    return write(table, i, read(table, i) + ONE)
