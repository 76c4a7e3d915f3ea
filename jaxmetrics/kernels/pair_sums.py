"""Adding many pairs in few kernels.

XLA's CPU backend cuts one `Pair.plus` into eight kernels, because its terms are used so often, and
each takes as long to compile as a small formula. It never cuts the function of a reduction. So on a
CPU, small pairs of one shape are added by one reduction, over an axis that holds the two addends.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.pair import Pair, is_pair
from jaxmetrics.kernels.reductions import is_whole
from jaxmetrics.kernels.varying import varying_like

T = TypeVar("T")
# A reduction with many results is not vectorised, so a larger pair gets one of its own.
_MOST_CELLS_TO_SHARE = 2**5
# A reduction cannot write in place, so a pair that is larger still is added plainly.
_MOST_CELLS_TO_REDUCE = 2**15


def add_pairs(a: T, b: T) -> T:
    """`Pair.plus` of two trees of pairs that have the same shapes."""
    a, b = varying_like((a, b), ())
    pairs_a, structure = jax.tree.flatten(a, is_leaf=is_pair)
    pairs_b = jax.tree.leaves(b, is_leaf=is_pair)
    sums = by_platform(pairs_a, pairs_b, cpu=_add_on_cpu, accelerator=_add_each)
    return jax.tree.unflatten(structure, sums)


def _add_each(a: Sequence[Pair], b: Sequence[Pair]) -> list[Pair]:
    return [_plus(x, y) for x, y in zip(a, b, strict=True)]


_plus = jax.jit(Pair.plus, inline=True)  # Traced once for each shape.


def _add_on_cpu(a: Sequence[Pair], b: Sequence[Pair]) -> list[Pair]:
    sums = {}
    places_by_kernel: dict[Hashable, list[int]] = defaultdict(list)
    for place, (x, y) in enumerate(zip(a, b, strict=True)):
        if not is_whole(*x, *y) or x.high.size > _MOST_CELLS_TO_REDUCE:
            sums[place] = _plus(x, y)
        elif x.high.size > _MOST_CELLS_TO_SHARE:
            places_by_kernel[place].append(place)
        else:
            places_by_kernel[x.high.shape, x.high.dtype].append(place)
    for places in places_by_kernel.values():
        reduced = _add_by_reducing([a[i] for i in places], [b[i] for i in places])
        sums.update(zip(places, reduced, strict=True))
    return [sums[place] for place in range(len(a))]


@jax.custom_jvp
def _add_by_reducing(a: list[Pair], b: list[Pair]) -> list[Pair]:
    addends = jax.tree.map(lambda x, y: jnp.stack([x, y]), a, b)
    zeros = jax.tree.map(lambda x: np.zeros((), x.dtype), addends)
    return lax.reduce(addends, zeros, _add_each, (0,))


@_add_by_reducing.defjvp
def _add_jvp(
    primals: tuple[list[Pair], list[Pair]], tangents: tuple[list[Pair], list[Pair]]
) -> tuple[list[Pair], list[Pair]]:
    """JAX cannot differentiate a reduction in which only some operands have tangents."""
    return jax.jvp(_add_each, primals, tangents)
