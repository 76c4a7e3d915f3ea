"""A scan for accelerators, in which each entry reduces those before it in its block.

That is more work than a tree, but a tree takes a kernel or two for every doubling of the length.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.sums import Arrays

Combine = Callable[[Arrays, Arrays], Arrays]


def scan_by_blocks(combine: Combine, terms: Arrays, block: int, run: Array | None = None) -> Arrays:
    """The inclusive scan along axis 1. `combine` is commutative, and zeros are its identity.

    It starts again wherever `run`, which never falls, changes.
    """
    count, n = terms[0].shape
    width = min(block, n)

    def cut(x: Array) -> Array:
        return jnp.pad(x, [(0, 0), (0, -n % width)]).reshape(len(x), -1, width)

    counts = jnp.tri(width, dtype=bool)[None, None]
    if run is not None:
        run = cut(run[None])
        counts = counts & (run[..., None] == run[:, :, None])
    own = lax.reduce(
        tuple(jnp.where(counts, cut(x)[:, :, None], 0) for x in terms),
        tuple(np.zeros((), x.dtype) for x in terms),
        combine,
        (3,),
    )
    if n > width:
        final = None if run is None else run[0, :, -1]
        through = scan_by_blocks(combine, tuple(x[..., -1] for x in own), block, final)
        goes_on = True if final is None else run == jnp.roll(final, 1)[None, :, None]
        before = (jnp.pad(x[:, :-1, None], [(0, 0), (1, 0), (0, 0)]) for x in through)
        spread = (jnp.broadcast_to(x, own[0].shape) for x in before)
        own = combine(tuple(jnp.where(goes_on, x, 0) for x in spread), own)
    return tuple(x.reshape(count, -1)[:, :n] for x in own)
