"""From a stream's resamples to estimates, as `bootstrap` makes them from its own."""

from collections.abc import Sequence
from functools import partial
from hashlib import blake2s

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.call import Call
from jaxmetrics.core.diagnostics import fail_if
from jaxmetrics.core.estimate import (
    Design,
    Estimate,
    designs,
    missing_id,
    of_results,
    require_resamplable,
    scaled,
    standard_promotion,
)
from jaxmetrics.core.finish import combine
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.padding import padded, size_class
from jaxmetrics.inputs.alignment import require_aligned
from jaxmetrics.inputs.arguments import Arguments, fetched, is_traced
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.types import Shape
from jaxmetrics.kernels.draw import GOLDEN_RATIO, in_batches
from jaxmetrics.kernels.varying import varying_axes, varying_over
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.streaming import format, resampled
from jaxmetrics.streaming.format import Flag, Ledger, LedgerFlag, State
from jaxmetrics.streaming.resampled import Sampling
from jaxmetrics.streaming.state import Layout, Planned


def sampling_of(ledger: Ledger | None, clusters: PyTree, given: Arguments, call: Call) -> Sampling:
    if ledger is None:
        raise TypeError(
            "clusters= is for a stream that has a key, as in jm.stream(metrics, key=0)."
        )
    if clusters is not None:
        require_aligned(given.data | {"clusters": clusters})
        # Only ids that can be null are worth a wait for the mask.
        are_integers = isinstance(clusters, Array | np.ndarray) and clusters.dtype.kind in "iub"
        where = given.where if (present := call.present()) is None else present
        needs_mask = not (are_integers or is_traced(where))
        mask = host_mask(fetched(where)) if needs_mask else None
        clusters = _numbers(clusters, call.samples, mask, call.on_host)
    return Sampling(ledger, clusters, call.rows_each)


def _numbers(clusters: PyTree, samples: Shape, where: np.ndarray | None, pad: bool) -> PyTree:
    """32 bits for each id, the same in every batch and process."""
    ids, size = Argument("clusters", clusters, where), samples[0] if samples else 1
    if ids.shape not in ((size,), (size, 1), *[()] * (size == 1)):
        raise ValueError(
            f"clusters has shape {ids.shape}, but it needs one id for each of the {size} entries "
            "of axis 0."
        )
    values = ids.parts.values
    if not ids.on_host and values.dtype.kind not in "iub":
        raise TypeError(f"clusters must hold integers, not {values.dtype}.")
    if ids.on_host and (ids.missing is not None or any(x != x for x in ids.distinct[0])):
        raise ValueError(missing_id("clusters"))
    if ids.on_host and (ids.parts.categories is not None or values.dtype.kind not in "iub"):
        values = np.array([*map(_as_integer, ids.distinct[0]), 0], np.int64)[ids.distinct[1]]
    if values.dtype.itemsize == 8:
        high = (values - values.astype(np.int32).astype(values.dtype)) >> 32
        values = values.astype(np.uint32) + high.astype(np.uint32) * GOLDEN_RATIO
    numbers = values.astype(np.uint32).reshape(size)
    return padded(np.asarray(numbers), size_class(size)) if pad else numbers


def _as_integer(label: object) -> int:
    if isinstance(label, int | float) and label % 1 == 0 and -(2**63) <= label < 2**63:
        return int(label)
    return int.from_bytes(blake2s(str(label).encode(), digest_size=8).digest(), signed=True)


@standard_promotion()
def estimates(
    layout: Layout, metrics: Sequence[BoundMetric], leaves: Sequence[Array]
) -> list[PyTree]:
    """The fields of each metric's `Estimate`. A stack's axes come after that of the resamples."""
    of_state: Function = partial(_of_state, Planned(layout, metrics))
    for _ in format.stack_shape(format.flags_of(leaves)):
        of_state = jax.vmap(of_state, out_axes=[(0, 0, 1, 0, 0)] * len(metrics))
    return of_state(
        jax.tree.unflatten(layout.structure, varying_over(leaves, varying_axes(leaves)))
    )


def _of_state(planned: Planned, state: State) -> list[PyTree]:
    drawn, held = state.resampled, [x for x, _ in planned.held]
    assert drawn is not None
    units, readers = drawn.units.value, resampled.readers(held, state)

    def finished(summaries: list[PyTree], weights: list[Array] | None) -> tuple[PyTree, PyTree]:
        tallies = planned.tallies(state)
        for i, (leaf, tally) in enumerate(zip(planned.leaves, tallies, strict=True)):
            place = planned.groupings.index(leaf.num_groups or 0)
            weight, copies = weights[place] if weights else tally.weight, real(tally.copies)
            if (
                ends := drawn.ends[place]
            ) is not None:  # As in `bootstrap`, for groups within a unit.
                copies = jnp.where(ends[:, 0] == ~ends[:, 1], ratio(weight, tally.weight, 0), 1)
            tallies[i] = tally._replace(weight=weight, copies=copies)
        problem = fail_if(
            format.has_ledger_flag(drawn.ledger.flags, LedgerFlag.MIXED_KEYS),
            "Streams with different keys were merged.",
        )
        own = planned.of_leaves(state, summaries, tallies, problem)
        each = zip(planned.examples, own, drawn.fractions, strict=True)
        scales = [scaled(batch, taken, outcome, has) for batch, (taken, outcome), has in each]
        outcomes = combine(planned.metrics, [outcome for _, outcome in own])
        for metric, outcome in zip(planned.metrics, outcomes, strict=True):
            if not metric.parts and metric.definition.present is not None:
                raise TypeError(f"{metric.name} is no number or array, so it cannot be resampled.")
            require_resamplable(metric.name, outcome.value, len(units) - 1)
        return outcomes, of_results(planned.metrics, outcomes, scales)

    def of_resample(i: Array) -> list[PyTree]:
        factor = ratio(units[0], units[i + 1], 0)  # So that a sum varies as it does in `bootstrap`.
        weights = [factor * x.value[i] for x in drawn.weights]
        return _drawn(*finished([read(i, factor) for read in readers], weights))

    outcomes, scales = finished(
        [x.read(y, False, 0) for x, y in zip(held, state.statistics, strict=True)], None
    )
    cells = sum(x.size for x in jax.tree.leaves(state.statistics))
    others = in_batches(of_resample, jnp.arange(len(units) - 1, dtype=jnp.uint32), 16 * cells)
    both = jax.tree.map(
        lambda x, y: jnp.concatenate([x[None], y]), _drawn(outcomes, scales), others
    )
    eps, found = jnp.finfo(drawn.units.high.dtype).eps, []
    each = designs(planned.metrics, planned.examples, _design(state))
    for outcome, own, (values, supports), design in zip(outcomes, scales, both, each, strict=True):
        value, diagnostics = outcome._replace(value=jax.tree.map(real, outcome.value)).answer()
        own = [x._replace(support=y) for x, y in zip(own, supports, strict=True)]
        x = Estimate.of(value, values, own, design, diagnostics)
        found.append(x._replace(bases=[y._replace(eps=eps + 0 * y.size) for y in x.bases])[:5])
    return found


def _drawn(outcomes: PyTree, scales: PyTree) -> list[PyTree]:
    return [(x.defined(), [z.support for z in y]) for x, y in zip(outcomes, scales, strict=True)]


def _design(state: State) -> Design:
    """Clusters are counted by how much their total varies, as a state cannot list them."""
    drawn = state.resampled
    assert drawn is not None
    units, (rows, weight) = drawn.units.value, (x.value.sum() for x in state.amounts[0])
    is_clustered = format.has_ledger_flag(drawn.ledger.flags, LedgerFlag.CLUSTERED)
    is_counted = ~is_clustered & (units[0] == real(drawn.ledger.units))
    size = jnp.where(is_counted, units[0], ratio(1, ratio(units[1:], units[0], 0).var(), 1))
    is_plain = is_counted & (rows == units[0]) & ~format.has_flag(state.flags, Flag.WEIGHTED)
    return Design(size, 1, ratio(rows, weight, 0), is_plain)
