"""A batch of float64 in a stream of float32. It is summarised in float64, and then narrowed."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.call import Call, run_call
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.placement import Placement
from jaxmetrics.core.precision import ADVICE
from jaxmetrics.inputs.arguments import Arrays
from jaxmetrics.inputs.values import Numbers
from jaxmetrics.statistics.base import PyTree, Terms, narrowed
from jaxmetrics.statistics.sums import Maximum
from jaxmetrics.streaming import format, underflow
from jaxmetrics.streaming.exact import Keys, from_bits
from jaxmetrics.streaming.format import Flag, State
from jaxmetrics.streaming.resampled import Sampling
from jaxmetrics.streaming.state import Layout, Planned

TOO_LARGE = f"This batch's sums lie outside the range of the stream's float32. {ADVICE}"
ROUNDS_AN_INTEGER = (
    "The stream's float32 would round this batch's least or greatest integer. Subtract an offset, "
    "or turn on jax_enable_x64 at the start of the program."
)


def increment_of(
    layout: Layout, call: Call, sampling: Sampling | None, placement: Placement
) -> tuple[State, Keys]:
    """What the batch adds to a state of float32, and its exact keys."""
    if call.on_host:
        sampling = jax.device_get(sampling)
    increment, refusals, bits = run_call(_increment, (layout,), call, sampling, placement=placement)
    if call.on_host:
        increment = jax.device_get(increment)
    is_too_large, rounds_an_integer = jax.device_get(refusals)
    if is_too_large:
        raise ValueError(TOO_LARGE)
    if rounds_an_integer:
        raise ValueError(ROUNDS_AN_INTEGER)
    keys = {place: from_bits(x)[present] for place, (x, present) in jax.device_get(bits).items()}
    return increment, keys


def _increment(
    layout: Layout,
    metrics: Sequence[BoundMetric],
    arrays: Sequence[Arrays],
    sampling: Sampling | None,
) -> tuple[State, Array, PyTree]:
    planned = Planned(layout, metrics)
    wide = planned.increment(arrays, sampling)
    statistics = list(wide.statistics)
    keys = {}
    sums = [wide.amounts]
    sums_with_units = [wide.amounts]  # A tiny loss or rate is as good as 0, unlike a tiny length.
    extremes = []
    for i, (statistic, owner) in enumerate(planned.held):
        summary = statistics[i]
        kind = planned.examples[owner].kind
        if isinstance(summary, Terms):
            present = summary.rows.whole().hide(jnp.ones(summary.rows.size, bool), False)
            for j, x in enumerate(summary.values[: statistic.term.keys]):  # type: ignore[attr-defined]
                keys[i, j] = lax.bitcast_convert_type(x, jnp.uint32), present  # All 64 bits.
            continue
        sums.append(summary)
        if kind.has_unit:
            sums_with_units.append(summary)
            statistics[i] = underflow.rounded_up(summary)
        if isinstance(statistic, Maximum) and isinstance(kind, Numbers):
            extremes.append(summary)
    increment = wide._replace(
        seen=format.with_flag_where(
            wide.flags, Flag.UNDERFLOWED, underflow.occurs_in(sums_with_units)
        ),
        amounts=underflow.rounded_up(wide.amounts),
        statistics=tuple(statistics),
    )
    refusals = jnp.array([_is_too_large(sums), _rounds_an_integer(extremes)])
    return narrowed(increment), refusals, keys


def _is_too_large(sums: PyTree) -> Array:
    most = float(np.finfo(np.float32).max)
    of_no_rows = np.finfo(np.float64).max  # The size of a maximum that is empty.
    return underflow.any_size(sums, lambda size: (size > most) & (size < of_no_rows))


def _rounds_an_integer(extremes: list[Array]) -> Array:
    """The greatest of some ids, counts or times must be one of them."""

    def is_rounded(size: Array) -> Array:
        is_integer = (size == jnp.floor(size)) & (size < 2.0**63)
        return is_integer & (lax.reduce_precision(size, exponent_bits=8, mantissa_bits=23) != size)

    return underflow.any_size(extremes, is_rounded)
