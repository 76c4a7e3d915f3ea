"""NumPy's vectorised sort on all cores, for a program that the library runs and waits for.

It sorts plain words, so each row's flag or number rides in the low bits of its key.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.buffer_callback import buffer_callback

from jaxmetrics.kernels.keys import extremes
from jaxmetrics.kernels.loops import in_any_lane
from jaxmetrics.kernels.reductions import reduce_together
from jaxmetrics.kernels.threads import cores, on_all_cores

THREADS_FROM = 2**17  # A thread takes as long to start as some 30,000 words to sort.


def sort_flags(
    key: Array, flag: Array, present: Array | None, descending: bool
) -> tuple[Array, Array]:
    """Unsigned keys and their flags in order. An absent row takes the last key present.

    The key's top bit must make room for the flag. Floats of both signs use that bit, but leave a
    wide gap around zero, and once that is closed they seldom do. If so, they are sorted in two
    parts.
    """
    dtype = key.dtype
    key = key.astype(jnp.uint32) if dtype.itemsize < 4 else key
    key = ~key if descending else key
    top = 8 * key.dtype.itemsize - 1
    # This is the key of the float 0.0, which inverting the bits moves down by one.
    zero = key.dtype.type((1 << top) - 1 if descending else 1 << top)
    least, inverted_greatest, gap = _extremes_and_gap(key, present, zero)

    def moved(x: Array, outwards: Array) -> Array:
        return x + jnp.where(x > zero, outwards, jnp.where(x < zero, -outwards, 0))

    start = moved(least, -gap)
    greatest = jnp.maximum(~inverted_greatest, least)
    distance = moved(key if present is None else jnp.where(present, key, greatest), -gap) - start

    upper = distance >> top == 1
    is_split = (moved(greatest, -gap) - start) >> top == 1
    word = _in_place(_sort_by_part, distance << 1 | flag.astype(key.dtype), upper, is_split)
    lower = lax.cond(
        in_any_lane(is_split), lambda: (~upper).sum(dtype=jnp.int32), lambda: jnp.int32(len(key))
    )
    upper = (lax.iota(jnp.int32, len(key)) >= lower).astype(key.dtype) << top
    key = moved((word >> 1 | upper) + start, gap)
    return (~key if descending else key).astype(dtype), word & 1 == 1


def _extremes_and_gap(key: Array, present: Array | None, zero: np.integer) -> tuple[Array, ...]:
    """The least key, the inverse of the greatest, and the unused keys on either side of `zero`.

    Each is written as a minimum, so that one pass finds all three.
    """
    most = ~key.dtype.type(0)
    terms: tuple[Array, ...] = key, ~key, jnp.where(key > zero, key - zero, zero - key) - 1
    if present is not None:
        terms = tuple(jnp.where(present, x, most) for x in terms)
    return reduce_together(lax.min, most, 0, terms)


def sort_pairs(key: Array, payload: Array) -> tuple[Array, Array]:
    """Keys and payloads of 32 bits each, in the order of the keys and then of their own bits."""
    with jax.enable_x64(True):
        high, low = (
            lax.bitcast_convert_type(x, np.uint32).astype(np.uint64) for x in (key, payload)
        )
        words = _in_place(_sort, high << 32 | low)
        low = lax.bitcast_convert_type(words.astype(np.uint32), payload.dtype)
        return (words >> 32).astype(key.dtype), low


def stable_order(key: Array, segments: Array | None = None, num_segments: int = 1) -> Array:
    """The rows by ascending segment, and then by their unsigned keys.

    If a word cannot hold a whole key it takes the leading bits, and NumPy mends the few rows that
    this leaves out of order.
    """
    row_bits = (len(key) - 1).bit_length()
    segment_bits = (num_segments - 1).bit_length()
    room = 64 - row_bits - segment_bits
    width = 8 * key.dtype.itemsize
    with jax.enable_x64(True):
        dtype = np.uint32 if row_bits + segment_bits + width <= 32 else np.uint64
        lead = key.astype(dtype)
        mend = []
        if width > room:
            least, greatest, _ = extremes(key, None)
            least = least.astype(dtype)
            greatest = greatest.astype(dtype)
            dropped_bits = jnp.maximum(64 - lax.clz(greatest - least), room) - room
            loses_bits = ((lead - least) & ((1 << dropped_bits) - 1)).any()
            lead = (lead - least) >> dropped_bits
            mend = [key, loses_bits]
        if segments is not None:
            lead |= segments.astype(dtype) << min(width, room)
        words = lead << row_bits | lax.iota(dtype, len(key))
        words = _in_place(partial(_sort_and_mend, row_bits) if mend else _sort, words, *mend)
        return (words & dtype((1 << row_bits) - 1)).astype(jnp.int32)


def _in_place(sort: Callable[..., None], words: Array, *others: Array) -> Array:
    """NumPy works on XLA's own buffers, with a row for each lane of any `vmap`."""

    def callback(context: object, out: object, _: object, *others: object) -> None:
        rows = np.asarray(out).reshape(-1, length)
        sort(rows, *(np.asarray(x).reshape(len(rows), -1) for x in others))

    length = len(words)
    result_type = jax.ShapeDtypeStruct(words.shape, words.dtype)
    call = buffer_callback(
        callback, result_type, vmap_method="broadcast_all", input_output_aliases={0: 0}
    )
    return call(words, *others)


def has_callback(program: Any) -> bool:
    """Whether a jaxpr would call Python, for a sort or for a user's formula."""
    if any("callback" in step.params for step in program.eqns):
        return True
    # `jax.extend` has a function that finds the inner programs, but is slow to import.
    values = [value for step in program.eqns for value in step.params.values()]
    entries = [x for value in values for x in (value if isinstance(value, tuple) else (value,))]
    return any(has_callback(entry) for entry in entries if hasattr(entry, "eqns"))


def _sort(rows: np.ndarray) -> None:
    if rows.size < THREADS_FROM or cores() == 1:
        return rows.sort()
    if len(rows) >= 4 * cores() or not len(rows) % cores():
        return on_all_cores(np.ndarray.sort, np.array_split(rows, cores()))
    parts = list(rows)
    while len(parts) < cores() or len(parts) % 2:
        on_all_cores(lambda x: x.partition(len(x) // 2), parts)
        parts = [half for x in parts for half in np.split(x, [len(x) // 2])]
    on_all_cores(np.ndarray.sort, parts)


def _sort_by_part(rows: np.ndarray, upper: np.ndarray, is_split: np.ndarray) -> None:
    if not is_split.any():
        return _sort(rows)
    for row, is_upper in zip(rows, upper, strict=True):
        parts = row.compress(~is_upper), row.compress(is_upper)
        for part in parts:
            _sort(part[None])
        np.concatenate(parts, out=row)


def _sort_and_mend(low: int, rows: np.ndarray, keys: np.ndarray, loses_bits: np.ndarray) -> None:
    """The `low` bits of a word number its row. Words that are equal above them form a run."""
    _sort(rows)
    if not loses_bits.any():
        return
    words = rows.ravel()
    limit = np.uint64(1 << low)
    width = rows.shape[1]
    joined = np.append((words[1:] ^ words[:-1]) < limit, False)
    joined[width - 1 :: width] = False
    places = np.flatnonzero(joined | np.roll(joined, 1))
    members = words[places]
    goes_on = joined[places]
    whole_keys = keys.ravel()[places // width * width + (members & limit - 1).astype(np.intp)]
    falls = goes_on[:-1] & (whole_keys[1:] < whole_keys[:-1])
    if falls.any():
        run = np.cumsum(np.roll(~goes_on, 1))
        wrong = np.flatnonzero(np.isin(run, run[:-1][falls], kind="table"))
        words[places[wrong]] = members[wrong][np.lexsort((whole_keys[wrong], run[wrong]))]
