"""The compiled step from a stream's resamples to estimates, like those that `bootstrap` makes."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.batch import Tally
from jaxmetrics.core.diagnostics import Note, fail_if
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.kinds.labels import SPLIT_DOCUMENT
from jaxmetrics.kernels.draw import in_batches
from jaxmetrics.kernels.varying import varying_axes, varying_over
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.streaming import format, poisson_bootstrap
from jaxmetrics.streaming.format import Flag, LedgerFlag, State
from jaxmetrics.streaming.layout import StreamLayout, stack_shape_of
from jaxmetrics.streaming.packing import Leaves
from jaxmetrics.streaming.poisson_bootstrap import ResampleReader, resampled_part
from jaxmetrics.streaming.state import PlannedStream
from jaxmetrics.streaming.state_outcomes import finish_leaves, leaf_tallies
from jaxmetrics.uncertainty.basis import Design, designs, heavy_weight
from jaxmetrics.uncertainty.estimate import (
    Estimate,
    EstimateArrays,
    Original,
    Replicate,
    require_resamplable,
    standard_promotion,
)
from jaxmetrics.uncertainty.footing import Finished, Leaf, finish_metrics

MIXED_KEYS = "Streams with different keys were merged."
# To bound the memory, a finish is taken to need this many numbers for each one in the state.
WORK_PER_CELL = 16


@standard_promotion()
def estimates(
    layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves
) -> list[EstimateArrays]:
    """Each metric's estimate. A stack's axes come after the axis of the resamples."""
    out_axes = Estimate(value=0, defined=0, replicates=1, bases=0, diagnostics=0).arrays()  # type: ignore[arg-type]
    estimate_state: Function = partial(_estimate_state, PlannedStream(layout, metrics))
    for _ in stack_shape_of(leaves):
        estimate_state = jax.vmap(estimate_state, out_axes=[out_axes] * len(metrics))
    return estimate_state(layout.packing.unpack(varying_over(leaves, varying_axes(leaves))))


def _estimate_state(planned: PlannedStream, state: State) -> list[EstimateArrays]:
    resampled = resampled_part(state)
    readers = poisson_bootstrap.readers(planned.statistics, state)
    summaries = [
        statistic.read(contents, False, 0)
        for statistic, contents in zip(planned.statistics, state.statistics, strict=True)
    ]
    design = _design(state)
    finished = _finish_sample(planned, state, summaries, weights=None, heaviest=design.heaviest)
    originals = map(Original.of, finished, designs(planned.metrics, planned.examples, design))
    replicates = in_batches(
        partial(_finish_resample, planned, state, readers),
        jnp.arange(resampled.size, dtype=jnp.uint32),
        WORK_PER_CELL * poisson_bootstrap.count_cells(state.statistics),
    )
    # The state's sums limit the accuracy, even if the host finishes them in float64.
    eps = jnp.finfo(resampled.units.high.dtype).eps
    by_metric = []
    for estimate in map(Estimate.of, originals, replicates):
        bases = [basis._replace(eps=eps + 0 * basis.size) for basis in estimate.bases]
        by_metric.append(estimate._replace(bases=bases).arrays())
    return by_metric


def _finish_resample(
    planned: PlannedStream, state: State, readers: Sequence[ResampleReader], number: Array
) -> list[Replicate]:
    resampled = resampled_part(state)
    # Each resample is scaled to the sample's size, so that a sum varies as it does in `bootstrap`.
    unit_counts = resampled.units.value
    factor = ratio(unit_counts[0], unit_counts[number + 1], 0)
    weights = [factor * weight.value[number] for weight in resampled.weights]
    summaries = [read(number, factor) for read in readers]
    finished = _finish_sample(planned, state, summaries, weights, heaviest=None)
    return list(map(Replicate.of, finished))


def _finish_sample(
    planned: PlannedStream,
    state: State,
    summaries: list[PyTree],
    weights: list[Array] | None,
    heaviest: Array | None,
) -> list[Finished]:
    """Finish each metric on a resample that has these weights, or on the original sample."""
    resampled = resampled_part(state)
    tallies = _sample_tallies(planned, state, weights)
    has_mixed_keys = format.has_ledger_flag(resampled.ledger.flags, LedgerFlag.MIXED_KEYS)
    problems = [fail_if(has_mixed_keys, MIXED_KEYS), *_split_documents(planned, state)]
    leaves = []
    for i, leaf in enumerate(finish_leaves(planned, state, summaries, tallies, problems)):
        is_one_unit = _is_one_unit(planned, state, planned.metric_leaves[i])
        example = planned.examples[i]
        leaves.append(
            Leaf(example, leaf.summaries, leaf.outcome, resampled.fractions[i], is_one_unit)
        )
    finished = finish_metrics(planned.metrics, leaves, heaviest)
    for metric, (outcome, _) in zip(planned.metrics, finished, strict=True):
        if not metric.parts and metric.definition.present is not None:
            raise TypeError(f"{metric.name} is no number or array, so it cannot be resampled.")
        require_resamplable(metric.name, outcome.value, resampled.size)
    return finished


def _split_documents(planned: PlannedStream, state: State) -> list[Note]:
    """A failure for each metric leaf whose groups may be documents, if one lies in two units."""
    failures = []
    for i, leaf in enumerate(planned.metric_leaves):
        ends = resampled_part(state).ends[planned.grouping_of(leaf)]
        if ends is None or not leaf.definition.kind.takes_documents:
            continue
        has_documents = state.negatives[i, 0] == 1  # As `Sequences.read` notes it.
        is_split = ends[:, 0] > ~ends[:, 1]
        failures.append(fail_if(has_documents & is_split.any(), SPLIT_DOCUMENT))
    return failures


def _is_one_unit(planned: PlannedStream, state: State, leaf: BoundMetric) -> Array | None:
    """For each of the leaf's groups, if it has any, whether that lies within one unit."""
    ends = resampled_part(state).ends[planned.grouping_of(leaf)]
    return None if ends is None else ends[:, 0] == ~ends[:, 1]


def _sample_tallies(
    planned: PlannedStream, state: State, weights: list[Array] | None
) -> list[Tally]:
    """Each metric leaf's tally, with a resample's weights in place of the state's, if given."""
    tallies = []
    for leaf, tally in zip(planned.metric_leaves, leaf_tallies(planned, state), strict=True):
        weight = tally.weight if weights is None else weights[planned.grouping_of(leaf)]
        is_one_unit = _is_one_unit(planned, state, leaf)
        if is_one_unit is None:
            copies = real(tally.copies)
        else:
            # As in `bootstrap`, a group that lies within one unit counts as often as that is drawn.
            copies = jnp.where(is_one_unit, ratio(weight, tally.weight, 0), 1)
        tallies.append(tally._replace(weight=weight, copies=copies))
    return tallies


def _design(state: State) -> Design:
    """How the rows were weighted and resampled.

    A state lists neither its clusters nor its weights. Both show in how the resamples vary.
    """
    resampled = resampled_part(state)
    unit_counts = resampled.units.value
    sample_units = unit_counts[0]
    rows = state.amounts[0].rows.value.sum()
    weight = state.amounts[0].weight.value.sum()

    is_clustered = format.has_ledger_flag(resampled.ledger.flags, LedgerFlag.CLUSTERED)
    is_counted = ~is_clustered & (sample_units == real(resampled.ledger.units))  # Not if decayed.
    relative_sizes = ratio(unit_counts[1:], sample_units, 0)
    is_weighted = format.has_flag(state.flags, Flag.WEIGHTED)

    # Decay thins the count of units as it does their weight, so it leaves this mean as it was.
    fresh_rows = rows * ratio(sample_units, resampled.ledger.units, 1)
    mean_weight = ratio(weight, fresh_rows, 0)
    weights = resampled.weights[0].value.reshape(resampled.size, -1).sum(1)
    excess_variance = (ratio(weights, weight, 0) - relative_sizes).var()
    typical = jnp.where(is_weighted, mean_weight + weight * excess_variance, 1)
    return Design(
        units=jnp.where(is_counted, sample_units, ratio(1, relative_sizes.var(), 1)),
        heaviest=jnp.where(is_weighted, heavy_weight(typical, mean_weight), 1),
        typical=typical,
        is_plain=is_counted & (rows == sample_units) & ~is_weighted,
    )
