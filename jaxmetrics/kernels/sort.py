"""Stable ordering of rows."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.dispatch import (
    as_accelerator,
    favour_compile_time,
    is_resampling,
    may_call_numpy,
)
from jaxmetrics.kernels.keys import extremes, order_key
from jaxmetrics.kernels.loops import IN_BOUNDS, looped_on_cpu, row_by_row
from jaxmetrics.kernels.radix import radix_sort
from jaxmetrics.kernels.reductions import is_whole
from jaxmetrics.kernels.row_ranks import outranking
from jaxmetrics.kernels.vector_sort import sort_flags, sort_pairs, stable_order

# Up to this length, comparing all pairs in vector registers beats the fixed costs of a radix sort.
PAIRS_UP_TO = 256
# XLA gives a GPU's radix sort one long row, or many. A few at once would get the bitonic sort.
RADIX_FROM = 2**15
FEW_ROWS = 49


def sort_by_key(
    key: Array, payload: Array, present: Array | None = None, *, descending: bool = False
) -> tuple[Array, Array]:
    """Unsigned keys and their payload in order. An absent row takes the last key.

    Among equal keys the payload keeps its order, or else it is sorted too. So row numbers keep it.
    """
    if _is_for_numpy(key):
        return _by_numpy(key, payload, present, descending)
    if favour_compile_time.value:
        return _up_to_padding(key, payload, present, descending)
    short = not jax.export.is_symbolic_dim(key.shape[0]) and key.shape[0] <= PAIRS_UP_TO
    radix = row_by_row(partial(radix_sort, descending=descending))
    return looped_on_cpu(
        key,
        payload,
        present,
        loop=partial(_by_pairs, descending=descending) if short else radix,
        parallel=partial(_by_platform_sort, descending=descending),
    )


def argsort(
    values: Array,
    present: Array | None = None,
    segments: Array | None = None,
    num_segments: int | None = None,
    *,
    descending: bool = False,
) -> Array:
    """The stable order of the rows: by ascending segment, then by value, with absent rows last."""
    key = order_key(values)
    count = 1 if segments is None else num_segments or 1
    if present is not None:  # The absent rows form one further segment.
        segments = ~present if segments is None else jnp.where(present, segments, count)
        count += 1
    if _is_for_numpy(key):
        key = _absent_last(key, present, descending)
        return stable_order(_flipped_if(descending, key), segments, count)
    order = sort_by_key(key, lax.iota(jnp.int32, key.shape[0]), present, descending=descending)[1]
    return order if segments is None else sort_by_key(order_key(segments)[order], order)[1]


def _is_for_numpy(key: Array) -> bool:
    return may_call_numpy.value and not as_accelerator.value and len(key) > PAIRS_UP_TO


def _by_numpy(
    key: Array, payload: Array, present: Array | None, descending: bool
) -> tuple[Array, Array]:
    if payload.dtype == bool:
        return sort_flags(key, payload, present, descending)
    key = _absent_last(key, present, descending)
    if key.dtype.itemsize == payload.dtype.itemsize == 4:
        key, payload = sort_pairs(_flipped_if(descending, key), payload)
        return _flipped_if(descending, key), payload
    order = stable_order(_flipped_if(descending, key))
    return key.at[order].get(**IN_BOUNDS), payload.at[order].get(**IN_BOUNDS)


def _flipped_if(descending: bool, key: Array) -> Array:
    """Inverting the bits of unsigned keys reverses their order."""
    return ~key if descending else key


def _absent_last(key: Array, present: Array | None, descending: bool) -> Array:
    if present is None:
        return key
    least, greatest, _ = extremes(key, present)
    return jnp.where(present, key, least if descending else greatest)


def _by_platform_sort(
    key: Array, payload: Array, present: Array | None, descending: bool
) -> tuple[Array, Array]:
    key = _absent_last(key, present, descending)
    # A GPU's radix sort takes a payload of 16 bits or more. Any other gets a bitonic sort.
    carried = payload.astype(jnp.uint16) if payload.dtype.itemsize == 1 else payload
    sort: Callable = partial(lax.sort, num_keys=1)
    if is_whole(key, payload) and len(key) >= RADIX_FROM:
        sort = row_by_row(sort, FEW_ROWS)
    key, carried = sort((_flipped_if(descending, key), carried))
    return _flipped_if(descending, key), carried.astype(payload.dtype)


def _up_to_padding(
    key: Array, payload: Array, present: Array | None, descending: bool
) -> tuple[Array, Array]:
    """Absent rows at the end are in place already, and in a small call most rows may be such."""
    n = len(key)
    if present is None or n < 4 * PAIRS_UP_TO or is_resampling.value:
        return _by_platform_sort(key, payload, present, descending)

    def sort_head(count: int, key: Array, payload: Array) -> tuple[Array, Array]:
        head_key, head_payload = _by_platform_sort(key[:count], payload[:count], None, descending)
        return key.at[:count].set(head_key), payload.at[:count].set(head_payload)

    counts = n // 16, n // 4, n
    reach = jnp.where(present, lax.iota(jnp.int32, n), 0).max()
    return lax.switch(
        (reach >= jnp.asarray(counts, jnp.int32)).sum(),
        [partial(sort_head, count) for count in counts],
        _absent_last(key, present, descending),
        payload,
    )


def _by_pairs(
    key: Array, payload: Array, present: Array | None, descending: bool
) -> tuple[Array, Array]:
    key = _absent_last(key, present, descending)
    later, _ = outranking(_flipped_if(descending, key)[None], break_ties=True)
    place = key.shape[0] - 1 - later[0]
    key, payload = (jnp.zeros_like(x).at[place].set(x, **IN_BOUNDS) for x in (key, payload))
    return key, payload
