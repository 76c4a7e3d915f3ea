"""Bootstrap resamples, as the number of times each row is drawn."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.cross import multiply_high
from jaxmetrics.kernels.dispatch import by_platform

CELLS_AT_ONCE = 2**24
ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
KEY_PARITY = 0x1BD11BDA


def map_resamples(fn: Callable[[Array], Any], xs: Array, cells: int) -> Any:
    """`fn` of each entry, in memory that does not grow with their number. One touches `cells`.

    A CPU is fastest on one resample, which stays in its cache. An accelerator needs many at once.
    """
    batch = min(max(CELLS_AT_ONCE // max(cells, 1), 1), len(xs)) if isinstance(cells, int) else 1
    return by_platform(
        xs, cpu=partial(lax.map, fn), accelerator=partial(lax.map, fn, batch_size=batch)
    )


def draw_counts(key: Array, start: Array, size: Array) -> Array:
    """How often each slot is drawn when slot j draws one of `start[j] + range(size[j])`.

    A slot of size 0 draws nothing. A slot's draw depends on the key and its position alone.
    """
    start, size = jnp.broadcast_arrays(start, size)
    n = start.shape[0]
    high, low = _threefry(jax.random.bits(key, (2,), jnp.uint32), lax.iota(jnp.uint32, n))
    drawn = start + _scale(high, low, size.astype(jnp.uint32)).astype(jnp.int32)
    return jnp.zeros(n, jnp.int32).at[jnp.where(size > 0, drawn, n)].add(1, mode="drop")


def _threefry(seed: Array, counter: Array) -> tuple[Array, Array]:
    """64 random bits a counter, as two words: Threefry-2x32 with 20 rounds (Salmon et al., 2011).

    JAX's own runs its rounds as a loop over whole arrays on a CPU. Unrolled, they fuse.
    """
    keys = (seed[0], seed[1], seed[0] ^ seed[1] ^ jnp.uint32(KEY_PARITY))
    a, b = keys[0], counter + keys[1]
    for block in range(1, 6):
        for rotation in ROTATIONS[(block - 1) % 2]:
            a = a + b
            b = a ^ (b << rotation | b >> (32 - rotation))
        a, b = a + keys[block % 3], b + (keys[(block + 1) % 3] + block)
    return a, b


def _scale(high: Array, low: Array, size: Array) -> Array:
    """The whole part of `size` times the 64-bit fraction `high, low`.

    32 bits would not do: at a size of 10**8 some results would be 2% likelier than others.
    """
    middle = high * size
    carry = middle + multiply_high(low, size) < middle
    return multiply_high(high, size) + carry.astype(jnp.uint32)
