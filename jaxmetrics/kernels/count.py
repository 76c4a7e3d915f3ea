"""Counts, sums and maxima by segment. A row whose index equals `size` is dropped."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.reductions import Arrays, is_whole, least, max_rows, sum_each, sum_rows

# Up to this many segments, comparing every row with each of them beats a scatter.
_FEW_ON_CPU = 4
_FEW_ON_ACCELERATOR = 32
_COMPARE_FROM = 2**14  # With fewer rows, a CPU scatters however few the segments are.
# From `_CHUNK_FROM` rows on, a CPU scatters `_CHUNK` rows at a time.
_CHUNK = 2**13
_CHUNK_FROM = 2**21
_SPREAD_CELLS = 2**16  # An accelerator's copies of a table have at most this many cells in all.
_EXPONENT_BITS = 0x7F800000  # The mask of a float32's exponent.
# An accelerator compares this many rows × classes in less time than it takes to launch a scatter.
_COMPARED_CELLS = 2**20
Counts = tuple[Array, Array, Array]


def bincount(index: Array, size: int) -> Array:
    """How many rows each segment has, as int32."""
    return _sum(None, index, size)


def segment_sum(values: Array, index: Array, size: int) -> Array:
    """The sum of each segment's rows. In float32 its error does not grow with their number."""
    is_float = jnp.issubdtype(values.dtype, jnp.floating)
    return (_float_sum if is_float else _sum)(values, index, size)


def segment_max(values: Array, index: Array, size: int) -> Array:
    """The maximum of each segment's rows, or `least` if it has none. Ties share the gradient."""
    is_float = jnp.issubdtype(values.dtype, jnp.floating)
    return (_float_max if is_float else _max)(values, index, size)


def _max(values: Array, index: Array, size: int) -> Array:
    lowest = least(values.dtype)

    def on_cpu(values: Array, index: Array) -> Array:
        table = jnp.full((size + 1, *values.shape[1:]), lowest)
        return table.at[index].max(values, wrap_negative_indices=False)[:size]

    def on_accelerator(values: Array, index: Array) -> Array:
        if size <= _FEW_ON_ACCELERATOR:
            return max_rows(_by_segment(values, index, size, lowest))
        return max_rows(_cells(values, index, size, lowest).max(values, mode="drop"))

    top = by_platform(values, index, cpu=on_cpu, accelerator=on_accelerator)
    if is_whole(values, index) or not jnp.issubdtype(values.dtype, jnp.floating):
        return top
    # A maximum across devices can skip NaN.
    return jnp.where(_sum(jnp.isnan(values).astype(jnp.int32), index, size) > 0, jnp.nan, top)


_float_max = jax.custom_jvp(_max, nondiff_argnums=(2,))


@_float_max.defjvp
def _max_jvp(size: int, primals: Arrays, tangents: Arrays) -> tuple[Array, Array]:
    values, index = primals
    top = _float_max(values, index, size)
    is_top = values == top.at[index].get(mode="clip")
    ties = jnp.maximum(_sum(is_top.astype(jnp.int32), index, size), 1).astype(values.dtype)
    return top, _spread_sum(jnp.where(is_top, tangents[0], 0), index, size) / ties


def class_counts(y_true: Array, y_pred: Array, weight: Array | None, size: int) -> Counts:
    """Each class's true positives, false positives and false negatives.

    A dropped row has `size` for both labels. Nothing is found by subtraction, which would cancel.
    """
    by_cells = partial(_counts_by_cells, size=size)
    can_compare = weight is None and is_whole(y_true, y_pred)
    if not can_compare or len(y_true) * size > _COMPARED_CELLS:
        return by_cells(y_true, y_pred, weight)

    def by_comparing(y_true: Array, y_pred: Array, weight: Array | None) -> Counts:
        hit = y_true == y_pred
        classes = lax.iota(jnp.int32, size)[:, None]
        sides = (hit, y_true), (~hit, y_pred), (~hit, y_true)
        tp, fp, fn = (
            (jnp.where(x, y, size)[None] == classes).sum(1, dtype=jnp.int32) for x, y in sides
        )
        return tp, fp, fn

    return by_platform(y_true, y_pred, weight, cpu=by_cells, accelerator=by_comparing)


def _counts_by_cells(y_true: Array, y_pred: Array, weight: Array | None, size: int) -> Counts:
    def total(index: Array, cells: int) -> Array:
        return bincount(index, cells) if weight is None else segment_sum(weight, index, cells)

    # The confusion matrix takes one pass instead of two, but must stay small beside the rows, and
    # beside the result if devices are to exchange it.
    room = min(max(y_true.shape[0] // 4, 2**10), 2**18) if is_whole(y_true, y_pred) else 16
    if size**2 <= room:
        matrix = total(jnp.minimum(y_true * size + y_pred, size**2), size**2).reshape(size, size)
        diagonal = jnp.eye(size, dtype=bool)
        hits = jnp.where(diagonal, matrix, 0)
        misses = jnp.where(diagonal, 0, matrix)
        return (
            lax.reduce_sum(hits, (1,)),
            lax.reduce_sum(misses, (0,)),
            lax.reduce_sum(misses, (1,)),
        )
    hit = y_true == y_pred
    by_truth = total(jnp.where(hit, y_true + size, y_true), 2 * size)
    return by_truth[size:], total(jnp.where(hit, size, y_pred), size), by_truth[:size]


def _sum(values: Array | None, index: Array, size: int) -> Array:
    """Sums by segment, of ones if there are no values."""
    return by_platform(
        values,
        index,
        cpu=partial(_sum_on_cpu, size=size),
        accelerator=partial(_sum_on_accelerator, size=size),
    )


_float_sum = jax.custom_jvp(_sum, nondiff_argnums=(2,))


@_float_sum.defjvp
def _sum_jvp(size: int, primals: Arrays, tangents: Arrays) -> tuple[Array, Array]:
    values, index = primals
    return _float_sum(values, index, size), _spread_sum(tangents[0], index, size)


def _or_ones(values: Array | None, index: Array) -> Array:
    return jnp.ones(index.shape, jnp.int32) if values is None else values


def _sum_on_cpu(values: Array | None, index: Array, size: int) -> Array:
    terms = _or_ones(values, index)
    whole = is_whole(terms, index)
    if size <= _FEW_ON_CPU and whole and len(index) >= _COMPARE_FROM:
        column = lax.broadcast_in_dim(index, terms.shape, (0,))
        return jnp.stack(sum_each(tuple(jnp.where(column == i, terms, 0) for i in range(size))))

    # A float32 cell that takes a million terms one by one is off by 1%. Every CPU has float64.
    wide = np.float64 if jnp.issubdtype(terms.dtype, jnp.floating) else terms.dtype

    def add(table: Array, rows: tuple[Array | None, Array]) -> Array:
        values, index = rows
        terms = _or_ones(values, index).astype(wide)
        return table.at[index.astype(jnp.int32)].add(terms, wrap_negative_indices=False)

    with jax.enable_x64(True):
        # Dropped rows get a cell of their own: skipping them would be an unpredictable branch.
        table = jnp.zeros((size + 1, *terms.shape[1:]), wide)
        if not whole or len(index) < _CHUNK_FROM:
            return add(table, (values, index))[:size].astype(terms.dtype)

        # A scatter reads its operands from memory, and fresh pages for them cost more than the
        # scatter itself. So the index is stored narrow, and widened a chunk at a time.
        rows = values, index.astype(np.min_scalar_type(size))
        head = (len(index) - 1) % _CHUNK + 1

        def add_chunk(table: Array, start: Array) -> tuple[Array, None]:
            take_chunk = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=_CHUNK)
            return add(table, jax.tree.map(take_chunk, rows)), None

        table = add(table, jax.tree.map(lambda x: x[:head], rows))
        starts = jnp.arange(head, len(index), _CHUNK, dtype=np.uint32)
        return lax.scan(add_chunk, table, starts)[0][:size].astype(terms.dtype)


def _sum_on_accelerator(values: Array | None, index: Array, size: int) -> Array:
    terms = _or_ones(values, index)
    if size <= _FEW_ON_ACCELERATOR:
        return sum_rows(_by_segment(terms, index, size, np.zeros((), terms.dtype)))
    return (_fixed_point_sum if terms.dtype == jnp.float32 else _spread_sum)(terms, index, size)


def _by_segment(values: Array, index: Array, size: int, fill: np.ndarray) -> Array:
    """(n, size, ...): each row's value under its segment, and `fill` under the others."""
    shape = (values.shape[0], size, *values.shape[1:])
    member = lax.broadcast_in_dim(index, shape, (0,)) == lax.broadcasted_iota(jnp.int32, shape, 1)
    return jnp.where(member, values[:, None], fill)


def _cells(values: Array, index: Array, size: int, fill: np.ndarray) -> Any:
    """Each row's place in one of many copies of the table, so that atomic updates rarely meet."""
    n = index.shape[0]
    copies = max(min(n // 32, _SPREAD_CELLS) // size, 1) if is_whole(values, index) else 1
    table = jnp.full((copies, size, *values.shape[1:]), fill)
    return table.at[lax.rem(lax.iota(jnp.int32, n), np.int32(copies)), index]


def _spread_sum(values: Array, index: Array, size: int) -> Array:
    cells = _cells(values, index, size, np.zeros((), values.dtype))
    return lax.reduce_sum(cells.add(values, mode="drop"), (0,))


def _digit_widths(n: int) -> list[int]:
    """The bits in each digit of a fixed-point sum of `n` rows, from the leading digit down."""
    # No sum of digits may overflow. The first is bounded by the magnitude, which is under 4 units
    # and may be too low by a factor of 1 + n / 2**24; the others by the number of rows.
    bits = [28 - (1 + (n >> 24)).bit_length()]
    while sum(bits) < n.bit_length() + 21:
        bits.append(32 - n.bit_length())
    return bits


def _fixed_point_sum(values: Array, index: Array, size: int) -> Array:
    """Accurate float32 sums without float64: integers add exactly, in any order.

    Each value is written as int32 digits in units of its segment's total magnitude, with enough
    digits that what all the rows lose together is under 2**-22 of that magnitude.
    """
    n = 2**30 - 1 if jax.export.is_symbolic_dim(index.shape[0]) else index.shape[0]
    # The last axis holds a plain float sum, and the sum of the magnitudes.
    rough = _spread_sum(jnp.stack([values, abs(values)], axis=-1), index, size)
    magnitude = rough[..., 1]
    exponent = lax.bitcast_convert_type(magnitude, jnp.int32) & _EXPONENT_BITS
    unit = jnp.clip(lax.bitcast_convert_type(exponent, jnp.float32), 2.0**-126, 2.0**126)

    bits = _digit_widths(n)
    remainder = values / unit.at[index].get(mode="clip")
    digits = []
    for width in bits:
        remainder = remainder * 2.0**width
        digit = jnp.round(remainder)
        digits.append(digit.astype(jnp.int32))
        remainder = remainder - digit
    sums = _spread_sum(jnp.stack(digits, axis=-1), index, size).astype(jnp.float32)
    total = jnp.zeros_like(unit)
    for place in reversed(range(len(bits))):
        total = (total + sums[..., place]) * 2.0 ** -bits[place]
    return jnp.where(jnp.isfinite(magnitude), total * unit, rough[..., 0])
