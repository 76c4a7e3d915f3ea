"""Unsigned integers that stand in for values wherever only their order matters."""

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
