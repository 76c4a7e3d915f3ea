"""Running sums, and the other passes in which a row depends on its neighbours."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.bits import count_through, next_set
from jaxmetrics.kernels.blocks import Combine, scan_by_blocks
from jaxmetrics.kernels.dispatch import by_platform, favour_compile_time
from jaxmetrics.kernels.loops import (
    IN_BOUNDS,
    UNROLL,
    end_to_end,
    looped_on_cpu,
    read,
    repeat,
    write,
)
from jaxmetrics.kernels.pair import sum_and_error
from jaxmetrics.kernels.reductions import Arrays, is_whole
from jaxmetrics.kernels.varying import varying_like

BLOCK = 32
UNROLL_FROM = 2**12  # A shorter loop would not earn back its longer compilation.


def running_sum(x: Array, restart: Array | None = None) -> Array:
    """Inclusive prefix sums of non-negative terms, starting again where `restart` is True.

    Booleans and integers are summed as int32. Float sums neither drift nor ever fall.
    """
    return running_sums((x,), restart)[0]


def running_sums(xs: Arrays, restart: Array | None = None) -> Arrays:
    """`running_sum` of several arrays of one type, in one pass."""
    if _are_flags(xs, restart):
        return count_through(xs)
    return (_float_sums if _is_float(xs[0]) else _sums)(xs, restart)


def running_max(x: Array, restart: Array) -> Array:
    """The greatest so far of some non-negative floats, starting again where `restart` is True."""
    return _running_maxima(x[None], restart)[0]


def fill_back(x: Array, last: Array) -> Array:
    """For each row, `x` at the nearest row at or after it that is `last`, or is the final row."""
    n = last.shape[0]
    rows = lax.iota(jnp.int32, n)
    if not is_whole(last):
        return x[lax.cummin(jnp.where(last, rows, n - 1), reverse=True)]
    if favour_compile_time.value:
        rows_to_end = running_sum(jnp.ones_like(rows), restart=last[::-1])[::-1]
        return x.at[rows + rows_to_end - 1].get(**IN_BOUNDS)
    return x.at[next_set(last)].get(**IN_BOUNDS)


def sums_through_ties(xs: Arrays, last: Array, restart: Array | None = None) -> Arrays:
    """The `running_sums` at the nearest row at or after each that is `last`."""
    if _are_flags(xs, restart):
        return count_through(xs, last)
    return tuple(fill_back(x, last) for x in running_sums(xs, restart))


def compact(keep: Array) -> tuple[Array, Array]:
    """The positions of the True rows, padded by repeating the last (or 0), and their number."""
    n = keep.shape[0]
    rows = lax.iota(jnp.int32, n)
    kept = running_sum(keep)
    # Each row writes to the next free place, and the one that is kept is the last to do so. That
    # leaves a CPU no branch to mispredict.
    place = kept - keep.astype(jnp.int32)
    positions = jnp.zeros_like(rows).at[place].max(rows, **IN_BOUNDS)
    final = jnp.where(kept[-1] > 0, positions[jnp.maximum(kept[-1] - 1, 0)], 0)
    return jnp.where(rows < kept[-1], positions, final), kept[-1]


def _are_flags(xs: Arrays, restart: Array | None) -> bool:
    """Whether to count them by words, which runs faster than a loop and compiles slower."""
    if favour_compile_time.value:
        return False
    return xs[0].dtype == bool and restart is None and is_whole(*xs)


def _is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def _sums(xs: Arrays, restart: Array | None) -> Arrays:
    return looped_on_cpu(xs, restart, loop=_sums_in_a_loop, parallel=_sums_in_parallel)


_float_sums = jax.custom_jvp(_sums)


@_float_sums.defjvp
def _sums_jvp(
    primals: tuple[Arrays, Array | None], tangents: tuple[Arrays, Array | None]
) -> tuple[Arrays, Arrays]:
    xs, restart = primals
    slopes = jnp.stack(tangents[0])
    if restart is None:
        slopes = lax.cumsum(slopes, axis=1)
    else:  # Unlike a reduction by a function of our own, this can be transposed.
        (slopes,) = _by_doubling(lambda a, b: (a[0] + b[0],), (slopes,), restart)
    return _float_sums(xs, restart), tuple(slopes)


@end_to_end
def _sums_in_a_loop(xs: Arrays, restart: Array | None) -> Arrays:
    # Every CPU has float64, in which a sum of float32 terms does not drift.
    result_type = xs[0].dtype if _is_float(xs[0]) else np.int32
    wide = np.float64 if _is_float(xs[0]) else np.int32

    def step(i: Array, carry: tuple[Arrays, Arrays]) -> tuple[Arrays, Arrays]:
        totals, sums = carry
        if restart is not None:
            totals = tuple(jnp.where(read(restart, i), wide(0), total) for total in totals)
        totals = tuple(t + read(x, i).astype(wide) for t, x in zip(totals, xs, strict=True))
        sums = tuple(write(s, i, t.astype(result_type)) for s, t in zip(sums, totals, strict=True))
        return totals, sums

    def unrolled_steps(i: Array, carry: tuple[Arrays, Arrays]) -> tuple[Arrays, Arrays]:
        for j in range(UNROLL):
            carry = step(i * UNROLL + j, carry)
        return carry

    n = len(xs[0])
    reads = xs, restart
    is_unrolled = n >= UNROLL_FROM and not favour_compile_time.value
    head = n // UNROLL * UNROLL if is_unrolled else 0
    with jax.enable_x64(True):
        totals = tuple(jnp.zeros((), wide) for _ in xs)
        sums = tuple(jnp.zeros(x.shape, result_type) for x in xs)
        carry = totals, sums
        if head:
            carry = repeat(np.uint32(head // UNROLL), unrolled_steps, carry, reads)
        if head < n:
            carry = repeat(np.uint32(n - head), lambda i, x: step(i + head, x), carry, reads)
        _, sums = carry
        return sums


def _sums_in_parallel(xs: Arrays, restart: Array | None) -> Arrays:
    xs = lax.optimization_barrier(xs)  # XLA would take minutes to fold the sums of a constant.

    def of_integers(x: Array) -> Array:
        total = lax.cumsum(x)
        return total if restart is None else total - lax.cummax(jnp.where(restart, total - x, 0))

    if not _is_float(xs[0]):
        return tuple(of_integers(x.astype(jnp.int32)) for x in xs)
    x = jnp.stack(xs)
    high, low = _scan(_add_pairs, (x, jnp.zeros_like(x)), restart)
    # Neighbours are summed in different orders. The maximum keeps a sum from falling by a
    # rounding, and from moving at a zero.
    total = jnp.where(x == 0, 0, jnp.where(jnp.isfinite(high), high + low, high))
    return tuple(_running_maxima(total, restart))


def _running_maxima(x: Array, restart: Array | None) -> Array:
    (maxima,) = _scan(lambda a, b: (lax.max(a[0], b[0]),), (x,), restart)
    return maxima


def _add_pairs(a: Arrays, b: Arrays) -> Arrays:
    """Terms of one sign cannot cancel, so the low parts need no care."""
    total, error = sum_and_error(a[0], b[0])
    return total, lax.add(error, lax.add(a[1], b[1]))


def _scan(combine: Combine, terms: Arrays, restart: Array | None) -> Arrays:
    """A parallel scan along axis 1 that starts again at each `restart`.

    `combine` is commutative, and zeros are its identity.
    """
    doubling = partial(_by_doubling, combine)
    if jax.export.is_symbolic_dim(terms[0].shape[1]):
        return doubling(terms, restart)

    def blocks(terms: Arrays, restart: Array | None) -> Arrays:
        return scan_by_blocks(
            combine, terms, BLOCK, None if restart is None else running_sum(restart)
        )

    return by_platform(terms, restart, cpu=doubling, accelerator=blocks)


def _by_doubling(combine: Combine, terms: Arrays, restart: Array | None) -> Arrays:
    """A scan in log n rounds. In each, a row joins the one twice as far back as the last time."""
    n = terms[0].shape[1]
    rows = lax.iota(jnp.int32, n)

    def double(level: Array, carry: tuple[Arrays, Array]) -> tuple[Arrays, Array]:
        scanned, done = carry
        reach = jnp.int32(1) << level.astype(jnp.int32)
        source = jnp.maximum(rows - reach, 0)
        joined = combine(tuple(x[:, source] for x in scanned), scanned)
        kept = (jnp.where(done[None], x, y) for x, y in zip(scanned, joined, strict=True))
        return tuple(kept), done | done[source]

    levels = 30 if jax.export.is_symbolic_dim(n) else (n - 1).bit_length()
    is_start = rows == 0 if restart is None else restart | (rows == 0)
    start = terms, is_start
    return lax.fori_loop(0, levels, double, varying_like(start, ()))[0]
