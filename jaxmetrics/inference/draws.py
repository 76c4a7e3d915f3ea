"""The resamples on which all models are scored."""

from collections.abc import Hashable
from math import inf
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxmetrics.core.devices import is_on_one_cpu
from jaxmetrics.core.diagnostics import Diagnostics
from jaxmetrics.core.estimate import Design, Estimate, Scaled, standard_promotion, typed_key
from jaxmetrics.core.intervals import LEVEL, METHOD, Method
from jaxmetrics.core.options import IntegerOption
from jaxmetrics.core.padding import SMALL_CELLS, padded, size_class
from jaxmetrics.core.placement import AS_CALLED, place
from jaxmetrics.core.runner import run
from jaxmetrics.inference.parallel import Chunks
from jaxmetrics.inference.units import Ids, Units
from jaxmetrics.inputs.arguments import Precision, is_traced
from jaxmetrics.inputs.types import Key, Number, Vector
from jaxmetrics.kernels.draw import Draws
from jaxmetrics.statistics.base import Function, PyTree

MAX_RESAMPLES = 10**7


class Resampling(NamedTuple):
    key: Key
    n_resamples: int
    level: Number
    method: Method

    @classmethod
    def of(
        cls, key: Key, n_resamples: int, confidence_level: Number, method: Method
    ) -> "Resampling":
        count = IntegerOption(2, MAX_RESAMPLES).read("n_resamples", n_resamples) or 0
        return cls(
            key,
            count,
            LEVEL.read("confidence_level", confidence_level),
            METHOD.read("method", method),
        )


class SharedSize(NamedTuple):
    """How to pad host inputs, so that several segments or data sets share one program."""

    least_rows: int = 0  # A power of two.
    coarse: bool = False


class Drawing:
    """The units of some rows, and their resamples in chunks, on which `calls` are to be scored."""

    def __init__(
        self,
        resampling: Resampling,
        ids: Ids,
        calls: PyTree,
        models: int,
        is_stacked: bool,
        on_host: bool,
        padding: SharedSize,
    ) -> None:
        self.count, self.on_host, self.present = resampling.n_resamples, on_host, ids.present
        self.has_clusters, self.key = ids.clusters is not None, typed_key(resampling.key, on_host)
        # Few resamples cost so little that all small inputs may share one compiled size.
        cheap = 0 if is_stacked else min(2**22 // self.count, SMALL_CELLS)
        self.small = max(cheap, 128, padding.least_rows)
        if on_host:
            size = size_class(len(ids.present), 1, self.small, padding.coarse)
            ids = jax.tree.map(lambda x: padded(x, size), ids)
        placement = place(on_host=True, size=inf) if on_host else AS_CALLED
        self.units = run(Units.of, (), ids, placement=placement)
        # Under a trace, on an accelerator and across devices, all is done in one program.
        arrays = () if on_host else (self.units, self.key, calls)
        self.is_staged = not is_on_one_cpu(arrays)
        self.placement = place(on_host=on_host, others=arrays, size=inf)
        if self.has_clusters and not is_traced(self.units):
            self.units = self.units.trimmed()
        sizes = len(self.units.slot), len(self.units.size), models
        self.chunks = Chunks.of(self.count, *sizes, threads=not self.is_staged)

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
        """On the host: score data that hold only these entries, on the resamples of them all."""
        slot = np.asarray(self.units.slot)
        self.units = self.units._replace(slot=padded(slot[entries], len(slot)))
        self.present = self.present[entries]

    def draw(self, numbers: Vector, with_lanes: bool) -> Draws:
        return self.run(draw, (with_lanes,), self.key, numbers, self.units)

    def estimate(
        self,
        value: PyTree,
        chunks: list[PyTree],
        scales: list[Scaled],
        design: Design,
        diagnostics: tuple[Diagnostics, ...] = (),
        fetched: bool = False,
    ) -> Estimate:
        """From the result and its supports on each chunk of resamples."""
        arrays = value, chunks, scales, design
        if not (self.on_host or fetched):
            return Estimate(*self.run(_joined, (self.count,), *arrays), diagnostics)  # type: ignore[call-arg]
        return Estimate(*_joined(self.count, *jax.tree.map(np.asarray, arrays)), diagnostics)  # type: ignore[call-arg]


def draw(with_lanes: bool, key: Array, numbers: Array, units: Units) -> Draws:
    return Draws.of(key, numbers, units.start, units.size, with_lanes)


@standard_promotion()
def _joined(
    n_resamples: int, value: PyTree, chunks: list[PyTree], scales: list[Scaled], design: Design
) -> tuple[PyTree, ...]:
    def join(*parts: Vector) -> Vector:
        return parts[0].__array_namespace__().concatenate(parts)[: n_resamples + 1]

    drawn, supports = jax.tree.map(join, *chunks)
    scales = [x._replace(support=y) for x, y in zip(scales, supports, strict=True)]
    return Estimate.of(value, drawn, scales, design)[:4]
