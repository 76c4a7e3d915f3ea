"""The compiled step from a stream's resamples to estimates, like those that `bootstrap` makes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.batch import Tally
from jaxmetrics.core.diagnostics import fail_if
from jaxmetrics.core.finish import combine
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Outcome
from jaxmetrics.kernels.draw import in_batches
from jaxmetrics.kernels.varying import varying_axes, varying_over
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.streaming import format, poisson_bootstrap
from jaxmetrics.streaming.format import Flag, LedgerFlag, State
from jaxmetrics.streaming.layout import Leaves, StreamLayout, stack_shape_of
from jaxmetrics.streaming.poisson_bootstrap import ResampleReader, resampled_part
from jaxmetrics.streaming.state import PlannedStream
from jaxmetrics.streaming.state_outcomes import finish_leaves, leaf_tallies
from jaxmetrics.uncertainty.estimate import (
    Design,
    Estimate,
    ScaleArrays,
    designs,
    require_resamplable,
    scales_of_leaf,
    scales_of_results,
    standard_promotion,
)

MIXED_KEYS = "Streams with different keys were merged."
# To bound the memory, a finish is taken to need this many numbers for each one in the state.
WORK_PER_CELL = 16


class EstimateArrays(NamedTuple):
    """The fields of an `Estimate` that a compiled program can return."""

    value: PyTree
    defined: PyTree
    replicates: PyTree
    bases: PyTree
    diagnostics: PyTree

    def as_estimate(self) -> Estimate:
        return Estimate(**self._asdict())


class _FinishedMetric(NamedTuple):
    """One metric on one sample."""

    outcome: Outcome
    scales: list[ScaleArrays]  # One for each array of the result.


class _Replicate(NamedTuple):
    """What differs from one resample to the next."""

    value: PyTree
    supports: list[Array]


@standard_promotion()
def estimates(
    layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves
) -> list[EstimateArrays]:
    """Each metric's estimate. A stack's axes come after the axis of the resamples."""
    out_axes = EstimateArrays(value=0, defined=0, replicates=1, bases=0, diagnostics=0)
    estimate_state: Function = partial(_estimate_state, PlannedStream(layout, metrics))
    for _ in stack_shape_of(leaves):
        estimate_state = jax.vmap(estimate_state, out_axes=[out_axes] * len(metrics))
    return estimate_state(layout.unflatten(varying_over(leaves, varying_axes(leaves))))


def _estimate_state(planned: PlannedStream, state: State) -> list[EstimateArrays]:
    resampled = resampled_part(state)
    readers = poisson_bootstrap.readers(planned.statistics, state)
    summaries = [
        statistic.read(contents, False, 0)
        for statistic, contents in zip(planned.statistics, state.statistics, strict=True)
    ]
    originals = _finish_sample(planned, state, summaries, weights=None)
    resamples = in_batches(
        partial(_finish_resample, planned, state, readers, resampled.units.value),
        jnp.arange(resampled.size, dtype=jnp.uint32),
        WORK_PER_CELL * poisson_bootstrap.count_cells(state.statistics),
    )
    replicates = jax.tree.map(_prepend, _as_replicates(originals), resamples)
    metric_designs = designs(planned.metrics, planned.examples, _design(state))
    eps = jnp.finfo(resampled.units.high.dtype).eps
    return [
        _estimate_metric(original, replicate, design, eps)
        for original, replicate, design in zip(originals, replicates, metric_designs, strict=True)
    ]


def _prepend(original: Array, resamples: Array) -> Array:
    return jnp.concatenate([original[None], resamples])


def _finish_resample(
    planned: PlannedStream,
    state: State,
    readers: Sequence[ResampleReader],
    unit_counts: Array,
    number: Array,
) -> list[_Replicate]:
    # Each resample is scaled to the sample's size, so that a sum varies as it does in `bootstrap`.
    factor = ratio(unit_counts[0], unit_counts[number + 1], 0)
    weights = [factor * weight.value[number] for weight in resampled_part(state).weights]
    summaries = [read(number, factor) for read in readers]
    return _as_replicates(_finish_sample(planned, state, summaries, weights))


def _finish_sample(
    planned: PlannedStream, state: State, summaries: list[PyTree], weights: list[Array] | None
) -> list[_FinishedMetric]:
    """Finish each metric on a resample that has these weights, or on the original sample."""
    resampled = resampled_part(state)
    tallies = _sample_tallies(planned, state, weights)
    has_mixed_keys = format.has_ledger_flag(resampled.ledger.flags, LedgerFlag.MIXED_KEYS)
    leaves = finish_leaves(
        planned, state, summaries, tallies, [fail_if(has_mixed_keys, MIXED_KEYS)]
    )
    leaf_scales = [
        scales_of_leaf(example, leaf.summaries, leaf.outcome, fractions)
        for example, leaf, fractions in zip(
            planned.examples, leaves, resampled.fractions, strict=True
        )
    ]
    outcomes = combine(planned.metrics, [leaf.outcome for leaf in leaves])
    for metric, outcome in zip(planned.metrics, outcomes, strict=True):
        if not metric.parts and metric.definition.present is not None:
            raise TypeError(f"{metric.name} is no number or array, so it cannot be resampled.")
        require_resamplable(metric.name, outcome.value, resampled.size)
    scales = scales_of_results(planned.metrics, outcomes, leaf_scales)
    return list(map(_FinishedMetric, outcomes, scales))


def _sample_tallies(
    planned: PlannedStream, state: State, weights: list[Array] | None
) -> list[Tally]:
    """Each metric leaf's tally, with a resample's weights in place of the state's, if given."""
    tallies = []
    for leaf, tally in zip(planned.metric_leaves, leaf_tallies(planned, state), strict=True):
        grouping = planned.grouping_of(leaf)
        weight = tally.weight if weights is None else weights[grouping]
        ends = resampled_part(state).ends[grouping]
        if ends is None:
            copies = real(tally.copies)
        else:
            # As in `bootstrap`, a group that lies within one unit counts as often as that is drawn.
            is_within_one_unit = ends[:, 0] == ~ends[:, 1]
            copies = jnp.where(is_within_one_unit, ratio(weight, tally.weight, 0), 1)
        tallies.append(tally._replace(weight=weight, copies=copies))
    return tallies


def _as_replicates(metrics: Sequence[_FinishedMetric]) -> list[_Replicate]:
    return [
        _Replicate(metric.outcome.defined(), [scale.support for scale in metric.scales])
        for metric in metrics
    ]


def _estimate_metric(
    original: _FinishedMetric, replicates: _Replicate, design: Design, eps: np.floating
) -> EstimateArrays:
    """In `replicates`, the original sample comes before the resamples."""
    outcome = original.outcome
    answer = outcome._replace(value=jax.tree.map(real, outcome.value)).answer()
    scales = [
        scale._replace(support=support)
        for scale, support in zip(original.scales, replicates.supports, strict=True)
    ]
    estimate = Estimate.of(answer.value, replicates.value, scales, design, answer.diagnostics)
    # The state's sums limit the accuracy, even if the host finishes them in float64.
    bases = [basis._replace(eps=eps + 0 * basis.size) for basis in estimate.bases]
    return EstimateArrays(
        value=estimate.value,
        defined=estimate.defined,
        replicates=estimate.replicates,
        bases=bases,
        diagnostics=estimate.diagnostics,
    )


def _design(state: State) -> Design:
    """How the rows were resampled.

    A state cannot list its clusters, so they are counted by how much the resamples' sizes vary.
    """
    resampled = resampled_part(state)
    unit_counts = resampled.units.value
    sample_units = unit_counts[0]
    rows = state.amounts[0].rows.value.sum()
    weight = state.amounts[0].weight.value.sum()

    is_clustered = format.has_ledger_flag(resampled.ledger.flags, LedgerFlag.CLUSTERED)
    is_counted = ~is_clustered & (sample_units == real(resampled.ledger.units))  # Not if decayed.
    relative_variance = ratio(unit_counts[1:], sample_units, 0).var()
    is_weighted = format.has_flag(state.flags, Flag.WEIGHTED)
    return Design(
        units=jnp.where(is_counted, sample_units, ratio(1, relative_variance, 1)),
        strata=1,
        rows_by_weight=ratio(rows, weight, 0),
        is_plain=is_counted & (rows == sample_units) & ~is_weighted,
    )
