"""Float32 as float64, with the subnormal numbers that a CPU's own conversion takes for zero."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

SIGN = np.uint32(1 << 31)
EXPONENT = np.uint32(0xFF << 23)
LEAST_NORMAL = np.uint32(1 << 23)


def widened(x: Array) -> Array:
    """Floats in the default type. It is too slow for a sum, but nothing beside a sort."""
    is_widening = x.dtype == np.float32 and jnp.result_type(float) == np.float64
    return _as_float64(x) if is_widening else x.astype(float)


@jax.custom_jvp
def _as_float64(x: Array) -> Array:
    """A subnormal is converted with the least normal number added, which is then taken away."""
    bits = lax.bitcast_convert_type(x, np.uint32)
    lift = jnp.where(bits & EXPONENT == 0, bits & SIGN | LEAST_NORMAL, 0)
    lifted, excess = (lax.bitcast_convert_type(y, np.float32) for y in (bits | lift, lift))
    return lifted.astype(np.float64) - excess.astype(np.float64)


_as_float64.defjvps(lambda slope, wide, _: slope.astype(wide.dtype))
