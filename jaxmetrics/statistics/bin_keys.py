"""The keys by which a histogram bins values. They are stored: see `streaming/format.py`."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_OCTAVE = 2**23  # The number of float32 values from one power of two to the next.
_SIGN = 2**31
# These are the bits of three float32 values.
_TINY = int(np.float32(2.0**-24).view(np.uint32))
_HALF = int(np.float32(0.5).view(np.uint32))
_ONE = int(np.float32(1.0).view(np.uint32))


def bin_key(values: Array) -> Array:
    """A 32-bit key that never falls as the value rises, and spreads usual scores out evenly.

    It is the float32's bits, with two changes. Values from 0.5 to 1 are keyed by their distance
    from 1, so that confident probabilities are told apart as well as small ones. The room for that
    comes from magnitudes under 2**-24, which give up three bits.
    """
    values = values.astype(jnp.float32)
    size = lax.bitcast_convert_type(jnp.abs(values), jnp.uint32)
    key = jnp.where(size < _TINY, size >> 3, size - np.uint32(_TINY - (_TINY >> 3)))
    at_half = _HALF - _TINY + (_TINY >> 3)
    mirrored = np.uint32(at_half + _HALF) - lax.bitcast_convert_type(1 - values, jnp.uint32)
    # The values from 0.5 to 1 get 24 octaves of keys, so those from 1 on move up by 23.
    positive = jnp.where(size < _HALF, key, jnp.where(size < _ONE, mirrored, key + 23 * _OCTAVE))
    return jnp.where(jnp.signbit(values), np.uint32(_SIGN) - key, np.uint32(_SIGN) + positive)
