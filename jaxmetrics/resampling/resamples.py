"""`Resamples`: the bootstrap resamples of some rows, on which all models are scored."""

from collections.abc import Hashable, Sequence
from math import inf
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.devices import is_on_one_cpu
from jaxmetrics.core.options import IntegerOption
from jaxmetrics.core.padding import SMALL_CELLS, padded, size_class
from jaxmetrics.core.placement import AS_CALLED, Effort, Placement, place_resamples
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.call_data import Precision, is_traced
from jaxmetrics.inputs.compound import most_items_in
from jaxmetrics.inputs.types import Key, Number, Vector
from jaxmetrics.kernels.draw import Draws, Seeds
from jaxmetrics.resampling.parallel import Chunks
from jaxmetrics.resampling.replicates import Scored
from jaxmetrics.resampling.units import Ids, Units
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.uncertainty.distributions import LEVEL
from jaxmetrics.uncertainty.estimate import (
    Estimate,
    EstimateArrays,
    Original,
    Replicate,
    standard_promotion,
    typed_key,
)
from jaxmetrics.uncertainty.intervals import METHOD, Method

MAX_RESAMPLES = 10**7
CHEAP_WORK = 2**22  # So many rows × resamples take too little time to be worth a compilation.
LEAST_PADDED_CELLS = 128


class Resampling(NamedTuple):
    """The user's options for resampling."""

    key: Key
    n_resamples: int
    level: Number
    method: Method

    @classmethod
    def read(
        cls, key: Key, n_resamples: int, confidence_level: Number, method: Method
    ) -> "Resampling":
        return cls(
            key=key,
            n_resamples=IntegerOption(2, MAX_RESAMPLES).read("n_resamples", n_resamples) or 0,
            level=LEVEL.read("confidence_level", confidence_level),
            method=METHOD.read("method", method),
        )


class SharedSize(NamedTuple):
    """How to pad host inputs, so that several segments or data sets share one program."""

    least_rows: int = 0  # A power of two.
    coarse: bool = False  # Whether to use fewer size classes, with more padding.
    is_busy: bool = False  # Whether the program has so much work in all that the best code pays.


NO_SHARED_SIZE = SharedSize()


class Resamples:
    """The units of some rows, and their resamples, which are drawn a chunk at a time.

    `inputs` are all the arrays that will be scored. They decide where the programs run.
    """

    def __init__(
        self,
        resampling: Resampling,
        ids: Ids,
        *,
        inputs: PyTree,
        num_models: int,
        is_stacked: bool,
        on_host: bool,
        padding: SharedSize,
    ) -> None:
        self.count = resampling.n_resamples
        self.key = typed_key(resampling.key, on_host)
        self.on_host = on_host
        self.present = ids.present
        self.has_clusters = ids.clusters is not None

        # Few resamples cost so little that all small inputs may share one compiled size.
        cheap_cells = 0 if is_stacked else min(CHEAP_WORK // self.count, SMALL_CELLS)
        self.least_cells = max(cheap_cells, LEAST_PADDED_CELLS, padding.least_rows)
        if on_host:
            size = size_class(len(ids.present), ids.width, self.least_cells, padding.coarse)
            ids = jax.tree.map(lambda x: padded(x, size), ids)
        # A program that scores many models or many segments repays the best code.
        is_busy = is_stacked or padding.is_busy
        cells = inf if is_busy else max(map(np.size, jax.tree.leaves((ids, inputs))))
        self.placement = place_resamples(cells, on_host=on_host, others=(ids, self.key, inputs))
        self.units = _find_units(ids, on_host, self.placement)

        device_inputs = () if on_host else (self.units, self.key, inputs)
        # Threads cannot share the work under a trace, on an accelerator or across devices.
        self.needs_one_program = not is_on_one_cpu(device_inputs)
        if self.has_clusters and not is_traced(self.units):
            self.units = self.units.trimmed()
        self.chunks = Chunks.of(
            self.count,
            rows=max(self.units.slot.size, most_items_in(inputs)),
            units=len(self.units.size),
            models=num_models,
            threads=not self.needs_one_program,
        )

    def run(
        self,
        step: Function,
        static: tuple[Hashable, ...],
        *args: PyTree,
        precision: Precision = None,
    ) -> PyTree:
        """Run a step where the resamples are, for calls that were read in this precision."""
        placement = self.placement
        if precision == "widened":
            placement = placement._replace(precision=precision)
        return run(step, static, *args, placement=placement)

    def keep(self, entries: np.ndarray) -> None:
        """On the host: prepare to score only these entries, on the resamples of them all."""
        slot = np.asarray(self.units.slot)
        kept: PyTree = padded(slot[entries], len(slot))
        self.units = self.units._replace(slot=kept)
        self.present = self.present[entries]

    def draw(self, numbers: Vector, with_lanes: bool) -> Draws:
        """Draw the resamples that have these numbers."""
        # A step in a traced loop must stay in that trace.
        placement = AS_CALLED if is_traced(numbers) else self.placement
        # The seeds are little work, and their program serves any number of rows.
        seeds = run(Seeds.of, (), self.key, numbers, placement=placement.with_effort(Effort.QUICK))
        return run(draw, (with_lanes,), seeds, self.units, placement=placement)

    def join(self, chunks: Sequence[Scored], are_fetched: bool) -> list[Estimate]:
        """Each metric's estimate, from what `score` gave on each chunk of resamples."""
        estimates = []
        for i, original in enumerate(chunks[0].first):
            replicates = [chunk.replicates[i] for chunk in chunks]
            estimates.append(self.estimate(original, replicates, are_fetched))
        return estimates

    def estimate(
        self, original: Original, chunks: list[Replicate], are_fetched: bool = False
    ) -> Estimate:
        """One metric's estimate, from its replicates on each chunk of resamples."""
        if self.on_host or are_fetched:
            arrays = jax.tree.map(np.asarray, (original, chunks))
            with np.errstate(all="ignore"):
                return Estimate(*_estimate_arrays(self.count, *arrays))
        return Estimate(*self.run(_estimate_arrays, (self.count,), original, chunks))


def _find_units(ids: Ids, on_host: bool, placement: Placement) -> Units:
    if on_host and ids.are_plain:  # That takes NumPy a few steps, which spares a compilation.
        return Units.of(ids)
    return run(Units.of, (), ids, placement=placement)


def draw(with_lanes: bool, seeds: Seeds, units: Units) -> Draws:
    return Draws.of(seeds, units.start, units.size, units.number, with_lanes)


@standard_promotion()
def _estimate_arrays(
    n_resamples: int, original: Original, chunks: list[Replicate]
) -> EstimateArrays:
    def concatenate(*parts: Vector) -> Vector:
        # The original sample comes first, and the last chunk may have resamples to spare.
        return parts[0].__array_namespace__().concatenate(parts)[1 : n_resamples + 1]

    return Estimate.of(original, jax.tree.map(concatenate, *chunks)).arrays()
