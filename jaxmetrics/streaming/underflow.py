"""Sums of a float64 batch that are too small for a stream's float32.

Such a sum enters the state as the least normal float32, and not as 0. Beside an ordinary batch it
vanishes. If no batch is ordinary it still shows, and the stream gives no result.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.narrowing import ADVICE
from jaxmetrics.kernels.pair import Pair, is_pair
from jaxmetrics.statistics.arithmetic import is_float
from jaxmetrics.statistics.base import PyTree, map_pairs

LEAST = float(np.finfo(np.float32).tiny)
RELIABLE_FROM = LEAST * 2**24  # From here on, adding `LEAST` changes no digit of a float32.
MESSAGE = f"The stream's sums are too small for its float32. {ADVICE}"


def any_size(sums: PyTree, holds: Callable[[Array], Array]) -> Array:
    """Whether a condition holds for the absolute value of any of these floats or pairs."""
    parts = jax.tree.leaves(sums, is_pair)
    arrays = [part.high if isinstance(part, Pair) else part for part in parts]
    return jnp.array([holds(abs(array)).any() for array in arrays if is_float(array)], bool).any()


def _underflows(size: Array) -> Array:
    return (size > 0) & (size < LEAST)


def occurs_in(wide_sums: PyTree) -> Array:
    """Whether float32 would take any of these float64 sums for 0."""
    return any_size(wide_sums, _underflows)


def rounded_up(wide_sums: PyTree) -> PyTree:
    """Give each sum that would underflow the least size that float32 has.

    A sum, which is a pair, becomes positive, so that two cannot cancel. A maximum keeps its sign.
    """

    def round_up(part: Pair | Array) -> Pair | Array:
        if isinstance(part, Pair):
            return part._replace(high=jnp.where(_underflows(abs(part.high)), LEAST, part.high))
        if not is_float(part):
            return part
        return jnp.where(_underflows(abs(part)), jnp.sign(part) * LEAST, part)

    return map_pairs(round_up, wide_sums)


def shows_in(sums: PyTree) -> Array:
    """Whether some sum of a state may consist of what was rounded up."""
    return any_size(sums, lambda size: (size > 0) & (size < RELIABLE_FROM))
