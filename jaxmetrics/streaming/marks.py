"""What a state remembers of its batches, in the three integers of `State.seen`.

In each, bit 0 is one of `format.SEEN`, and bits 1 and 31 are flags below. The bits between hold a
hash of names that all batches must share: those of the columns, and the ordered categories of the
truth and of the prediction. It is 0 until a batch has such names, and `CLASH` once two differ.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs.schema.names import bare
from jaxmetrics.inputs.schema.schema import Schema

AnyArray = Any  # NumPy's or JAX's. A function here gives back the kind that it is given.

# Kept values were rounded to float32; that made false ties; a sum was too small for float32.
ROUNDED, HARMED, UNDERFLOWED = 2 * np.eye(3, dtype=np.int32)
# The state was decayed; for the other two, see `copies.py`. Only the last is stored.
DECAYED, HAS_OWN_ROWS, HAS_COPIED_ROWS = -(2**31) * np.eye(3, dtype=np.int32)
WEIGHTED = np.array([1, 0, 0], np.int32)  # The first of `format.SEEN`.
CLASH = 2**29 - 1
FLAGS = ~(CLASH << 2)
CLASHES = (
    "The stream's batches name their columns differently, or have them in different orders. Give "
    "the stream columns=[...] or classes=[...], and it will match them by name.",
    *["The stream's batches rank different categories. Give every batch the same ones."] * 2,
)


def of_names(schemas: Sequence[Schema]) -> np.ndarray | None:
    columns = next((bare(x.columns) for x in schemas if x.columns), None)
    names = columns, *schemas[0].orders
    if not any(names):
        return None
    hashes = [zlib.crc32(repr(x).encode()) % (CLASH - 1) + 1 if x else 0 for x in names]
    return np.array(hashes, np.int32) << 2


def hashes_in(seen: AnyArray) -> AnyArray:
    return (seen >> 2) & CLASH


def joined(a: Array, b: Array) -> Array:
    x = hashes_in(a)
    y = hashes_in(b)
    agree = (x == 0) | (y == 0) | (x == y)
    return ((a | b) & FLAGS) | (jnp.where(agree, jnp.maximum(x, y), CLASH) << 2)


def has(seen: AnyArray, flag: np.ndarray) -> AnyArray:
    return ((seen & _for_stack(flag, seen)) != 0).any(-1)


def with_flag(seen: AnyArray, flag: np.ndarray, condition: AnyArray) -> AnyArray:
    """The marks, with the flag set in each state for which the condition holds."""
    factor = condition.astype(np.int32)[..., None]
    return seen | (_for_stack(flag, seen) * _for_stack(factor, seen))


def without(seen: AnyArray, flag: np.ndarray) -> AnyArray:
    return seen & ~_for_stack(flag, seen)


def _for_stack(x: AnyArray, seen: AnyArray) -> AnyArray:
    return x.reshape((1,) * (seen.ndim - x.ndim) + x.shape)


def stored(seen: AnyArray) -> AnyArray:
    return without(seen, DECAYED | HAS_OWN_ROWS)


def require_no_clash(a: np.ndarray, b: np.ndarray) -> None:
    for i, text in enumerate(CLASHES):
        if len({*hashes_in(a[..., i]).flat, *hashes_in(b[..., i]).flat} - {0}) > 1:
            raise ValueError(text)
