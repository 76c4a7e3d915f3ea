"""A scan for accelerators, in which each entry reduces those before it in its block.

That is more work than a tree, but a tree takes a kernel or two for every doubling of the length.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.reductions import Arrays

Combine = Callable[[Arrays, Arrays], Arrays]


def scan_by_blocks(combine: Combine, terms: Arrays, block: int, run: Array | None = None) -> Arrays:
    """The inclusive scan along axis 1. `combine` is commutative, and zeros are its identity.

    It starts again wherever `run`, which never falls, changes.
    """
    count, n = terms[0].shape
    width = min(block, n)

    def in_blocks(x: Array) -> Array:
        return jnp.pad(x, [(0, 0), (0, -n % width)]).reshape(len(x), -1, width)

    is_included = jnp.tri(width, dtype=bool)[None, None]
    if run is not None:
        run = in_blocks(run[None])
        is_included = is_included & (run[..., None] == run[:, :, None])
    scanned = lax.reduce(
        tuple(jnp.where(is_included, in_blocks(x)[:, :, None], 0) for x in terms),
        tuple(np.zeros((), x.dtype) for x in terms),
        combine,
        (3,),
    )
    if n > width:
        scanned = combine(_from_earlier_blocks(combine, scanned, block, run), scanned)
    return tuple(x.reshape(count, -1)[:, :n] for x in scanned)


def _from_earlier_blocks(
    combine: Combine, scanned: Arrays, block: int, run: Array | None
) -> Arrays:
    """What each entry takes over from earlier blocks, given the scan within each block."""
    final_run = None if run is None else run[0, :, -1]
    through = scan_by_blocks(combine, tuple(x[..., -1] for x in scanned), block, final_run)
    continues_run = True if final_run is None else run == jnp.roll(final_run, 1)[None, :, None]
    before = (jnp.pad(x[:, :-1, None], [(0, 0), (1, 0), (0, 0)]) for x in through)
    spread = (jnp.broadcast_to(x, scanned[0].shape) for x in before)
    return tuple(jnp.where(continues_run, x, 0) for x in spread)
