"""A batch of float64 in a stream of float32. It is summarised in float64, and then narrowed."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxmetrics.core.call import Call, run_call
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.precision import ADVICE, EXACT_IN_FLOAT32
from jaxmetrics.core.runner import has_float64
from jaxmetrics.inputs.arguments import Arrays
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.base import PyTree, Terms, narrowed
from jaxmetrics.streaming.exact import Keys
from jaxmetrics.streaming.format import State
from jaxmetrics.streaming.resampled import Sampling
from jaxmetrics.streaming.state import Layout, Planned


def is_too_precise(call: Call) -> bool:
    """Whether float32 would round some of the batch, and float64 is at hand."""

    def rounds(x: np.ndarray) -> bool:
        if x.dtype.kind in "iu" and x.dtype.itemsize >= 4 and x.size:
            return max(-int(x.min()), int(x.max())) > EXACT_IN_FLOAT32
        return x.dtype == np.float64

    if not call.on_host:
        return call.is_widened
    is_narrow = jax.dtypes.canonicalize_dtype(float) == np.float32
    return is_narrow and has_float64() and any(map(rounds, jax.tree.leaves(call.arrays)))


def increment_of(layout: Layout, call: Call, sampling: Sampling | None) -> tuple[State, Keys]:
    """What the batch adds to a state of float32, and its exact keys."""
    increment, fits, bits = run_call(
        _increment, (layout,), call, jax.device_get(sampling) if call.on_host else sampling
    )
    if call.on_host:
        increment = jax.device_get(increment)
    if not jax.device_get(fits):
        raise ValueError(
            f"This batch's sums lie outside the range of the stream's float32. {ADVICE}"
        )
    keys = {
        place: np.ascontiguousarray(x).view(np.float64)[..., 0][present]
        for place, (x, present) in jax.device_get(bits).items()
    }
    return increment, keys


def _increment(
    layout: Layout,
    metrics: Sequence[BoundMetric],
    arrays: Sequence[Arrays],
    sampling: Sampling | None,
) -> tuple[State, PyTree, PyTree]:
    planned = Planned(layout, metrics)
    wide = planned.increment(arrays, sampling)
    keys, fits = {}, [_fits(wide.amounts, True)]
    for i, ((statistic, owner), own) in enumerate(zip(planned.held, wide.statistics, strict=True)):
        if not isinstance(own, Terms):
            fits.append(_fits(own, planned.examples[owner].inputs.has_unit))
            continue
        present = own.rows.whole().hide(jnp.ones(own.rows.size, bool), False)
        for j, x in enumerate(own.values[: statistic.term.keys]):  # type: ignore[attr-defined]
            keys[i, j] = lax.bitcast_convert_type(x, jnp.uint32), present  # It stays 64 bits wide.
    return narrowed(wide), jnp.all(jnp.array(fits)), keys


def _fits(sums: PyTree, has_unit: bool) -> PyTree:
    """A tiny loss or rate is as good as 0, but a tiny length may be all that there is."""
    parts = jax.tree.leaves(sums, lambda x: isinstance(x, Pair))
    sizes = (abs(x.high if isinstance(x, Pair) else x) for x in parts)
    most, least = float(np.finfo("f4").max), float(np.finfo("f4").tiny) * has_unit
    huge = np.finfo("f8").max  # A maximum of no rows.
    beyond = [((x > most) & (x < huge)) | ((x > 0) & (x < least)) for x in sizes]
    return ~jnp.any(jnp.array([x.any() for x in beyond]))
