"""Sums and maxima over the rows of an array, fused with the expression that makes the rows.

XLA's CPU backend hands a large reduction to a library that fuses only plain arithmetic. An operand
with a `where` in it is written to memory first, which takes four times as long as the sum. So on a
CPU a first pass, which XLA compiles itself and fuses, folds every eight rows into one.
"""

import operator
from collections.abc import Callable
from functools import partial
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxmetrics.kernels.dispatch import by_platform

Arrays = tuple[Array, ...]

# LLVM vectorises across the lanes only if it can unroll the depth. With a long formula it gives up
# at a depth of 12, and the pass is then seven times slower.
_DEPTH = 8
_LANES = 16
_BLOCK = _DEPTH * _LANES
_FOLD_FROM = 2**13
# XLA splits a reduction over more entries than this into stages, and fuses nothing into them.
_UNSPLIT = 32


def sum_rows(x: Array) -> Array:
    """The sum over axis 0, in the type of `x`. Its rounding error does not grow with the rows."""
    return sum_each((x,))[0]


def sum_each(xs: Arrays) -> Arrays:
    """`sum_rows` of each array, in one pass if they have one shape and type."""
    if not _are_alike(xs):
        return tuple(sum_rows(x) for x in xs)
    if _are_few_integers(xs[0]):
        return _in_one_kernel(lax.add, np.zeros((), xs[0].dtype), xs)
    if not worth_folding(xs[0]):
        return _plain_sums(xs)
    return (_float_sums if _is_float(xs[0]) else _folded_sums)(xs)


def sum_columns(x: Array) -> Array:
    """The sum over axis 1 of a float matrix, fused as well where the width allows."""
    if not is_whole(x) or _UNSPLIT < x.shape[1] < _BLOCK:
        return lax.reduce_sum(x, (1,))
    if x.shape[1] <= _UNSPLIT:
        return lax.reduce(x, np.zeros((), x.dtype), fused_add, (1,))
    return jax.vmap(lambda row: _float_sums((row,))[0])(x)


def sum_each_row(*xs: Array) -> Arrays:
    """Each matrix's sums over axis 1, fused with what makes it. Booleans are counted in int32."""
    terms = tuple(x.astype(jnp.int32) if x.dtype == bool else x for x in xs)
    if _is_float(terms[0]):
        return tuple(sum_columns(x) for x in terms)
    if len(terms) > 1:
        return reduce_together(lax.add, np.int32(0), 1, terms)
    # XLA's CPU backend fuses a reduction with several results, but not one with one.
    return by_platform(
        *terms,
        cpu=lambda x: (lax.max(*sum_each_row(x, x)),),
        accelerator=lambda x: (lax.reduce_sum(x, (1,)),),
    )


def mean_about(x: Array, origin: Array) -> Array:
    """The mean of a few rows, from their distances to `origin`, which is exact if all equal it."""

    def in_one_kernel(gaps: Array, origin: Array) -> Array:
        is_last = lax.broadcasted_iota(jnp.int32, gaps.shape, 0) == len(gaps) - 1
        return (gaps / len(gaps) + jnp.where(is_last, origin[None], 0)).sum(0)

    # After the accelerator's form, a CPU takes fifteen times as long for a pass that uses the mean.
    return by_platform(
        x - origin[None], origin, cpu=lambda gaps, at: at + gaps.mean(0), accelerator=in_one_kernel
    )


def max_rows(x: Array) -> Array:
    """The maximum over axis 0, or NaN if there is one. Tied maxima share the gradient."""
    if _are_few_integers(x):
        return max_each((x,))[0]
    return _float_max(x) if _is_float(x) else _max(x)


def max_of_each(xs: Arrays) -> Arrays:
    """`max_rows` of any arrays. Small ones of integers share a kernel if they are all alike."""
    if _are_alike(xs) and _are_few_integers(xs[0]):
        return max_each(xs)
    return tuple(map(max_rows, xs))


def max_each(xs: Arrays) -> Arrays:
    """`max_rows` of integer arrays of one shape and type, in one pass."""
    if not is_whole(*xs):
        return tuple(map(_max, xs))
    return _in_one_kernel(lax.max, least(xs[0].dtype), xs)


def leading(size: int, count: Array) -> Array:
    """For each count, `size` flags on a new last axis, of which the first `count` are True."""
    return compare_positions(operator.lt, size, count)


def compare_positions(compare: Callable[[Array, Array], Array], size: int, count: Array) -> Array:
    """For each count, `compare(position, count)` for `size` positions on a new last axis.

    Inside a fold, a CPU builds each vector of row numbers one entry at a time, which can take
    longer than the formula. Here one side is the same in every step, and the other is a constant.
    """
    if size % _BLOCK:
        positions = lax.broadcasted_iota(jnp.int32, (*count.shape, size), count.ndim)
        return compare(positions, count[..., None])
    shape = (*count.shape, size // _BLOCK, _DEPTH, _LANES)
    block, step, lane = (lax.broadcasted_iota(jnp.int32, shape, count.ndim + i) for i in range(3))
    left = lax.broadcast_in_dim(count, shape, tuple(range(count.ndim))) - block * _BLOCK
    return compare(lane - left, step * -_LANES).reshape(*count.shape, size)


def is_whole(*arrays: Array) -> bool:
    """Whether the arrays may be cut into blocks: their shapes are known, and no mesh splits them.

    The partitioner would bring sharded rows together to cut them.
    """
    is_symbolic = any(jax.export.is_symbolic_dim(length) for x in arrays for length in x.shape)
    return not is_symbolic and devices_of(*arrays) == 1


def devices_of(*arrays: Array) -> int:
    """Among how many devices XLA may split these arrays."""
    meshes = [jax.sharding.get_abstract_mesh(), *(jax.typeof(x).sharding.mesh for x in arrays)]
    return max(prod(m.shape[a] for a in m.axis_names if a not in m.manual_axes) for m in meshes)


def settled(x: Array) -> Array:
    """An array that a CPU writes to memory, instead of computing it again inside each reader.

    JAX 0.10 drops `optimization_barrier` before it fuses, but nothing fuses through a scatter, even
    one that writes nowhere.
    """
    if not is_whole(x):
        return x
    # Not a NumPy array: a kernel with its own rule for `vmap` must close over no constant.
    nowhere = lax.iota(jnp.int32, 2) + len(x)

    def on_cpu(x: Array) -> Array:
        return x.at[nowhere].set(0, mode="drop", unique_indices=True)

    return by_platform(x, cpu=on_cpu, accelerator=lambda x: x)


def recomputed(x: Array) -> Array:
    """The reverse of `settled`: floats that each reader computes again, so that none are written.

    XLA writes out a quotient that has two readers, and any result of two arrays if one of its
    readers waits for another. But it always copies a step with one operand into each reader, and
    what comes before then follows. This step changes no value.
    """
    info = jnp.finfo(x.dtype)
    return lax.reduce_precision(x, info.nexp, info.nmant)


def reduce_together(
    combine: Callable[[Array, Array], Array],
    identity: np.generic | np.ndarray,
    axis: int,
    xs: Arrays,
) -> Arrays:
    """One reduction with a result for each array: one pass on a CPU, and one launch on a GPU."""
    return lax.reduce(xs, (identity,) * len(xs), lambda a, b: tuple(map(combine, a, b)), (axis,))


def _in_one_kernel(
    combine: Callable[[Array, Array], Array], identity: np.ndarray, xs: Arrays
) -> Arrays:
    """Reduce the rows of integer arrays, fused with what makes them.

    XLA's CPU backend cuts a reduction with one result into three kernels, and never one with more.
    """
    if len(xs) > 1:
        return reduce_together(combine, identity, 0, xs)
    return (lax.max(*reduce_together(combine, identity, 0, xs * 2)),)


def least(dtype: DTypeLike) -> np.ndarray:
    """The maximum of no values."""
    is_float = jnp.issubdtype(dtype, jnp.floating)
    return np.array(-np.inf if is_float else jnp.iinfo(dtype).min, dtype)


def fused_add(a: Array, b: Array) -> Array:
    """`a + b`, spelt so that XLA's CPU backend keeps a reduction by it away from its library."""
    return lax.sub(a, lax.neg(b))


def fused_max(a: Array, b: Array) -> Array:
    """The maximum, spelt for the same reason as `fused_add`. It is NaN if either is."""
    return lax.select((a > b) | (a != a), a, b)


def _is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def _are_alike(xs: Arrays) -> bool:
    return len({jax.typeof(x).update(weak_type=False) for x in xs}) == 1


def _are_few_integers(x: Array) -> bool:
    """Whether XLA would cut a reduction of these rows into kernels that outlast the work itself."""
    is_integer = jnp.issubdtype(x.dtype, jnp.integer)
    return is_integer and is_whole(x) and len(x) > _UNSPLIT and not worth_folding(x)


def worth_folding(x: Array) -> bool:
    return is_whole(x) and x.shape[0] >= _BLOCK and x.size >= _FOLD_FROM


def _blocks(x: Array, identity: np.ndarray) -> Array:
    """The rows as (blocks, depth, lanes, ...), filled up with `identity`."""
    n = x.shape[0]
    tail = x.shape[1:]
    if n % _BLOCK:
        # The last block overlaps its neighbour. Padding would stop vectorisation, and a separate
        # tail would be a second use of `x`, for which XLA writes `x` to memory.
        wanted = lax.iota(jnp.int32, -(-n // _BLOCK)) * _BLOCK
        start = jnp.minimum(wanted, n - _BLOCK)
        x = jax.vmap(
            lambda row: lax.dynamic_slice_in_dim(x, row, _BLOCK, allow_negative_indices=False)
        )(start)
        is_repeated = lax.broadcast_in_dim(leading(_BLOCK, wanted - start), x.shape, (0, 1))
        x = jnp.where(is_repeated, identity, x)
    return x.reshape(-1, _DEPTH, _LANES, *tail)


def _fold(xs: Arrays, combine: Callable[[Array, Array], Array], identity: np.ndarray) -> Arrays:
    """An eighth of the rows, as (blocks, lanes, ...), which reduce to the same results."""
    return reduce_together(combine, identity, 1, tuple(_blocks(x, identity) for x in xs))


def _plain_sums(xs: Arrays) -> Arrays:
    return tuple(lax.reduce_sum(x, (0,)) for x in xs)


def _folded_sums(xs: Arrays) -> Arrays:
    zero = np.zeros((), xs[0].dtype)
    columns = [n for n in xs[0].shape[1:] if n != 1]

    def on_cpu(xs: Arrays) -> Arrays:
        folded = _fold(xs, fused_add, zero)
        if not _is_float(xs[0]):
            return tuple(lax.reduce_sum(x, (0, 1)) for x in folded)
        # The library adds thousands of float32 terms in a row, and equal ones then drift by 2e-6.
        # It is slow in float64, so that gets one term a block. An axis of size 1 slows it too.
        blocks = [lax.reduce_sum(x.reshape(len(x), _LANES, *columns), (1,)) for x in folded]
        with jax.enable_x64(True):
            sums = [lax.reduce_sum(x.astype(np.float64), (0,)).astype(x.dtype) for x in blocks]
        return tuple(x.reshape(xs[0].shape[1:]) for x in sums)

    return by_platform(xs, cpu=on_cpu, accelerator=partial(reduce_together, lax.add, zero, 0))


_float_sums = jax.custom_jvp(_folded_sums)


@_float_sums.defjvp
def _sums_jvp(primals: tuple[Arrays], tangents: tuple[Arrays]) -> tuple[Arrays, Arrays]:
    return _float_sums(*primals), _plain_sums(*tangents)


def _plain_max(x: Array) -> Array:
    top = lax.reduce_max(x, (0,))
    if not _is_float(x):
        return top
    # A large maximum on a CPU can skip NaN, and so can one across devices. A sum cannot.
    return jnp.where(jnp.isnan(lax.reduce_sum(abs(x), (0,))), jnp.nan, top)


def _max(x: Array) -> Array:
    if not worth_folding(x):
        return _plain_max(x)
    lowest = least(x.dtype)

    def on_cpu(x: Array) -> Array:
        if not _is_float(x):
            return lax.reduce_max(_fold((x,), fused_max, lowest)[0], (0, 1))
        # A sum of the same terms must not share their blocks, or XLA would write those out.
        (x,) = _fold((recomputed(x),), fused_max, lowest)
        # The library's maximum can skip NaN, and a sum that finds it takes longer than the fold.
        return lax.reduce(settled(x), lowest, fused_max, (0, 1))

    return by_platform(x, cpu=on_cpu, accelerator=_plain_max)


_float_max = jax.custom_jvp(_max)


@_float_max.defjvp
def _max_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,) = primals
    (tangent,) = tangents
    top = _float_max(x)
    is_top = x == top[None]
    ties = jnp.maximum(is_top.sum(0, dtype=x.dtype), 1)
    return top, jnp.where(is_top, tangent, 0).sum(0) / ties
