"""Unsigned integers that stand in for values wherever only their order matters."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def order_key(values: Array) -> Array:
    """Unsigned integers as wide as `values` that order as they do, with -0.0 equal to 0.0.

    The work is all on bits, because XLA's float comparisons flush subnormals to zero.
    """
    if values.dtype == bool:
        return values.astype(jnp.uint8)
    if jnp.issubdtype(values.dtype, jnp.unsignedinteger):
        return values
    unsigned = np.dtype(f"uint{8 * values.dtype.itemsize}")
    sign = unsigned.type(1 << (8 * unsigned.itemsize - 1))
    bits = lax.bitcast_convert_type(lax.stop_gradient(values), unsigned)
    if jnp.issubdtype(values.dtype, jnp.signedinteger):
        return bits ^ sign
    # Negation takes both zeros to the same key, and keeps trailing zero bits zero.
    return jnp.where(bits >= sign, -bits, bits | sign)


def from_order_key(key: Array, dtype: Any) -> Array:
    """The values of that type which have these keys."""
    if jnp.issubdtype(dtype, bool) or jnp.issubdtype(dtype, jnp.unsignedinteger):
        return key.astype(dtype)
    sign = key.dtype.type(1 << (8 * key.dtype.itemsize - 1))
    is_float = jnp.issubdtype(dtype, jnp.floating)
    bits = jnp.where(key >= sign, key ^ sign, -key) if is_float else key ^ sign
    return lax.bitcast_convert_type(bits, dtype)


def extremes(key: Array, present: Array | None) -> tuple[Array, Array, Array]:
    """The least and the greatest key present, and all their bits together.

    XLA's CPU backend fuses and vectorises a reduction with several results, but not one with one.
    """
    zero = np.zeros((), key.dtype)
    low, high = (key if present is None else jnp.where(present, key, x) for x in (~zero, zero))
    return lax.reduce(
        (low, high, high),
        (~zero, zero, zero),
        lambda a, b: (lax.min(a[0], b[0]), lax.max(a[1], b[1]), a[2] | b[2]),
        (0,),
    )
