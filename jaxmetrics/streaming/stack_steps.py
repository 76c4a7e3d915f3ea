"""The compiled steps of a `StateStack`. They take their arguments as `update_steps.py`'s do."""

from collections.abc import Sequence
from operator import itemgetter

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming import format, result_steps
from jaxmetrics.streaming.format import State
from jaxmetrics.streaming.increment import summarise_batch
from jaxmetrics.streaming.layout import StreamLayout
from jaxmetrics.streaming.packing import Leaves
from jaxmetrics.streaming.poisson_bootstrap import Sampling, resampled_part
from jaxmetrics.streaming.state import PlannedStream
from jaxmetrics.streaming.state_outcomes import approximate_metrics, require_monotone
from jaxmetrics.streaming.tiled_batch import Tiles


def add_tiles(
    layout: StreamLayout,
    has_clusters: bool,
    metrics: Sequence[BoundMetric],
    leaves: Leaves,
    tiles: Tiles,
) -> Leaves:
    """Add each tile to the state in its slot."""
    planned = PlannedStream(layout, metrics)
    packing = layout.packing

    def add_tile(number: Array, stack: Leaves) -> Leaves:
        arrays, ids, slot = jax.tree.map(itemgetter(number), (tiles.arrays, tiles.ids, tiles.slots))
        state = packing.unpack([leaf[slot] for leaf in stack])
        sampling = None
        if ids is not None:
            sampling = Sampling(resampled_part(state).ledger, clusters=ids, rows_each=None)
        increment = summarise_batch(planned, arrays, sampling)
        if sampling is not None and not has_clusters:
            increment = _as_unclustered(increment)
        added = packing.pack(planned.add(state, increment))
        return tuple(
            lax.dynamic_update_index_in_dim(leaf, new, slot, axis=0)
            for leaf, new in zip(stack, added, strict=True)
        )

    return lax.fori_loop(0, tiles.num_used, add_tile, tuple(leaves))


def _as_unclustered(increment: State) -> State:
    """Rows that have ids are drawn as clusters are. But each is a unit, which the state counts."""
    resampled = resampled_part(increment)
    flags = format.pack_ledger_flags(is_clustered=jnp.array(False))
    ledger = resampled.ledger._replace(flags=flags)
    return increment._replace(resampled=resampled._replace(ledger=ledger))


def merge(layout: StreamLayout, metrics: Sequence[BoundMetric], a: Leaves, b: Leaves) -> Leaves:
    """Merge two blocks of states, slot by slot."""
    packing = layout.packing
    merge_two = PlannedStream(layout, metrics).merge
    return packing.pack(jax.vmap(merge_two)(packing.unpack(a), packing.unpack(b)))


def bounds_of_binned(
    layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves
) -> list[tuple[PyTree, PyTree] | None]:
    """The least and the greatest value of each metric, or None for one that is exact."""
    binned = approximate_metrics(PlannedStream(layout, metrics))
    lows, highs = result_steps.bounds(layout, metrics, leaves)
    return [
        (low.value, high.value) if name in binned else None
        for name, low, high in zip(layout.names, lows, highs, strict=True)
    ]


def require_bounds(layout: StreamLayout, metrics: Sequence[BoundMetric]) -> None:
    """Refuse metrics that would be approximate, with no bounds on their error."""
    jax.eval_shape(lambda: require_monotone(PlannedStream(layout, metrics)))
