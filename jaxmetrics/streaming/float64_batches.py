"""A batch of float64 in a stream of float32. It is summarised in float64, and then narrowed."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.call import Call, run_call
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.narrowing import ADVICE
from jaxmetrics.core.placement import Placement
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.kinds.values import Numbers
from jaxmetrics.statistics.base import PyTree, Terms, narrowed
from jaxmetrics.statistics.kept import Stored
from jaxmetrics.statistics.sums import Maximum
from jaxmetrics.streaming import format, underflow
from jaxmetrics.streaming.exact import SortValues, from_bits
from jaxmetrics.streaming.format import Flag, State
from jaxmetrics.streaming.increment import summarise_batch
from jaxmetrics.streaming.layout import SortKey, StreamLayout
from jaxmetrics.streaming.poisson_bootstrap import Sampling
from jaxmetrics.streaming.state import PlannedStream

TOO_LARGE = f"This batch's sums lie outside the range of the stream's float32. {ADVICE}"
ROUNDS_AN_INTEGER = (
    "The stream's float32 would round this batch's least or greatest integer. Subtract an offset, "
    "or turn on jax_enable_x64 at the start of the program."
)


class _SortBits(NamedTuple):
    """A batch's float64 values for one sort key. As two uint32 each, they are not narrowed."""

    bits: Array
    is_present: Array


def summarise_in_float64(
    layout: StreamLayout, call: Call, sampling: Sampling | None, placement: Placement
) -> tuple[State, SortValues]:
    """What the batch adds to a state of float32, and the exact values by which it is sorted."""
    if call.on_host and sampling is not None:
        sampling = jax.device_get(sampling)
    increment, refusals, sort_bits = run_call(
        _increment, (layout,), call, sampling, placement=placement
    )
    if call.on_host:  # As NumPy arrays, the increment can join a state on any device.
        increment, refusals, sort_bits = jax.device_get((increment, refusals, sort_bits))
    else:
        refusals, sort_bits = jax.device_get((refusals, sort_bits))
    is_too_large, rounds_an_integer = refusals
    if is_too_large:
        raise ValueError(TOO_LARGE)
    if rounds_an_integer:
        raise ValueError(ROUNDS_AN_INTEGER)
    sort_values = {
        key: from_bits(column.bits)[column.is_present] for key, column in sort_bits.items()
    }
    return increment, sort_values


def _increment(
    layout: StreamLayout,
    metrics: Sequence[BoundMetric],
    arrays: Sequence[Arrays],
    sampling: Sampling | None,
) -> tuple[State, Array, dict[SortKey, _SortBits]]:
    """The compiled step: the increment in float32, two reasons to refuse it, and the exact bits."""
    planned = PlannedStream(layout, metrics)
    wide = summarise_batch(planned, arrays, sampling)
    increment = narrowed(_with_underflows_rounded_up(planned, wide))
    return increment, _refusals(planned, wide), _sort_bits(planned, wide)


def _with_underflows_rounded_up(planned: PlannedStream, wide: State) -> State:
    statistics = list(wide.statistics)
    sums_with_units = [wide.amounts]  # A tiny loss or rate is as good as 0, unlike a tiny length.
    for i, (summary, owner) in enumerate(zip(wide.statistics, planned.owners, strict=True)):
        if planned.examples[owner].kind.has_unit and not isinstance(summary, Terms):
            sums_with_units.append(summary)
            statistics[i] = underflow.rounded_up(summary)
    has_underflowed = underflow.occurs_in(sums_with_units)
    return wide._replace(
        flags=format.with_flag_where(wide.flags, Flag.UNDERFLOWED, has_underflowed),
        amounts=underflow.rounded_up(wide.amounts),
        statistics=tuple(statistics),
    )


def _refusals(planned: PlannedStream, wide: State) -> Array:
    """Whether a sum is too large for float32, and whether that would round an extreme integer."""
    sums = [summary for summary in wide.statistics if not isinstance(summary, Terms)]
    extremes = []
    for statistic, owner, summary in zip(
        planned.statistics, planned.owners, wide.statistics, strict=True
    ):
        if isinstance(statistic, Maximum) and isinstance(planned.examples[owner].kind, Numbers):
            extremes.append(summary)
    return jnp.array([_is_too_large([wide.amounts, *sums]), _rounds_an_integer(extremes)])


def _is_too_large(sums: PyTree) -> Array:
    greatest = float(np.finfo(np.float32).max)
    empty_maximum = np.finfo(np.float64).max  # The size of a maximum over no rows.
    return underflow.any_size(sums, lambda size: (size > greatest) & (size < empty_maximum))


def _rounds_an_integer(extremes: list[Array]) -> Array:
    """The greatest of some ids, counts or times must be one of them."""

    def is_rounded(size: Array) -> Array:
        is_integer = (size == jnp.floor(size)) & (size < 2.0**63)
        as_float32 = lax.reduce_precision(size, exponent_bits=8, mantissa_bits=23)
        return is_integer & (as_float32 != size)

    return underflow.any_size(extremes, is_rounded)


def _sort_bits(planned: PlannedStream, wide: State) -> dict[SortKey, _SortBits]:
    sort_bits = {}
    for place, statistic in enumerate(planned.statistics):
        if not isinstance(statistic, Stored):
            continue
        values, rows = wide.statistics[place]
        is_present = rows.whole().hide(jnp.ones(rows.size, bool), False)
        for term in range(statistic.term.keys):
            bits = lax.bitcast_convert_type(values[term], jnp.uint32)
            sort_bits[SortKey(place, term)] = _SortBits(bits, is_present)
    return sort_bits
