"""True and false positives at every threshold."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.keys import from_order_key, order_key
from jaxmetrics.kernels.loops import looped_on_cpu, row_by_row
from jaxmetrics.kernels.reductions import sum_rows
from jaxmetrics.kernels.scan import sums_through_ties
from jaxmetrics.kernels.sort import PAIRS_UP_TO, sort_by_key

Swept = tuple[Array, Array, Array]


def sweep(
    positive: Array, score: Array, weight: Array | None = None, present: Array | None = None
) -> Swept:
    """Scores in descending order, and the positive and negative weight at or above each.

    An absent row has no weight, and ties with the least score. Without weights the sums are int32.
    """
    key = order_key(score)
    if weight is None:
        key, tps, fps = _sweep(positive, key, None, present)
    else:
        weight = weight if present is None else jnp.where(present, weight, 0)
        key, tps, fps = _weighted(positive, key, weight, present)
    return from_order_key(key, score.dtype), tps, fps


def _ends(key: Array) -> Array:
    return key != lax.pad(key[1:], np.zeros((), key.dtype), [(0, 1, 0)])


def _sweep(positive: Array, key: Array, weight: Array | None, present: Array | None) -> Swept:
    """All that a row adds rides through the sort with its key, so that nothing is gathered."""
    if weight is None:
        positive = positive if present is None else positive & present
        key, positive = sort_by_key(key, positive, present, descending=True)
        tps, fps = sums_through_ties((positive, ~positive), _ends(key))
        if present is not None:  # Absent rows have been counted as negatives of the last tie.
            fps = jnp.minimum(fps, sum_rows(present.astype(jnp.int32)) - tps[-1])
        return key, tps, fps
    # One payload holds both weight and class: a negative row's weight has its bits inverted.
    bits = lax.bitcast_convert_type(abs(weight), np.dtype(f"int{8 * weight.dtype.itemsize}"))
    key, code = sort_by_key(key, jnp.where(positive, bits, ~bits), present, descending=True)
    sides = (lax.bitcast_convert_type(jnp.maximum(x, 0), weight.dtype) for x in (code, ~code))
    tps, fps = sums_through_ties(tuple(sides), _ends(key))
    return key, tps, fps


def _in_one_piece(
    positive: Array, key: Array, weight: Array | None, present: Array | None
) -> Swept:
    """Under `vmap` on a CPU, a long row is sorted and summed while it is still in the cache."""
    if jax.export.is_symbolic_dim(key.shape[0]) or key.shape[0] <= PAIRS_UP_TO:
        return _sweep(positive, key, weight, present)
    return looped_on_cpu(positive, key, weight, present, loop=row_by_row(_sweep), parallel=_sweep)


_weighted = jax.custom_jvp(_in_one_piece)


@_weighted.defjvp
def _weighted_jvp(primals: Any, tangents: Any) -> tuple[Swept, Swept]:
    positive, key, weight, present = primals
    key, order = sort_by_key(key, lax.iota(jnp.int32, key.shape[0]), present, descending=True)

    def sums(weight: Array) -> tuple[Array, ...]:
        sides = (jnp.where(x[order], weight[order], 0) for x in (positive, ~positive))
        return sums_through_ties(tuple(sides), _ends(key))

    values, slopes = jax.jvp(sums, (weight,), (tangents[2],))
    return (key, *values), (np.zeros(key.shape, jax.dtypes.float0), *slopes)  # type: ignore[return-value]
