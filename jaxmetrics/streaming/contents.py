"""`StreamContents`: all that a single stream holds, for the files that implement its methods."""

from collections.abc import Hashable
from typing import NamedTuple

from jaxmetrics.core.placement import AS_CALLED, Placement
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.call_data import is_traced
from jaxmetrics.inputs.types import Shape, Vector
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.streaming import format
from jaxmetrics.streaming.exact import ExactColumns, ExactRows, as_columns
from jaxmetrics.streaming.format import Ledger
from jaxmetrics.streaming.layout import StreamLayout, stack_shape_of
from jaxmetrics.streaming.packing import Leaves
from jaxmetrics.streaming.poisson_bootstrap import resampled_part
from jaxmetrics.streaming.settings import Settings


class StreamContents(NamedTuple):
    """A stream's static settings and its arrays, which may be a stack's, or traced."""

    settings: Settings
    leaves: Leaves
    exact_rows: ExactRows | None = None  # Only once it has kept rows of float64.

    @property
    def layout(self) -> StreamLayout:
        return self.settings.layout

    @property
    def flags(self) -> Vector:
        return format.flags_of(self.leaves)

    @property
    def stack_shape(self) -> Shape:
        return stack_shape_of(self.leaves)

    @property
    def has_key(self) -> bool:
        return self.settings.layout.n_resamples is not None

    @property
    def ledger(self) -> Ledger:
        """The ledger of a stream that has a key."""
        return resampled_part(self.layout.packing.without_packed_sums(self.leaves)).ledger

    @property
    def exact_columns(self) -> ExactColumns | None:
        """The exact rows as leaves. Making those may cost as much as the capacity."""
        return None if self.exact_rows is None else as_columns(self.exact_rows)

    @property
    def is_concrete(self) -> bool:
        return not is_traced((self.leaves, self.exact_rows))

    def run(
        self,
        step: Function,
        *arrays: PyTree,
        static: tuple[Hashable, ...] = (),
        placement: Placement = AS_CALLED,
    ) -> PyTree:
        """Run `step(layout, *static, metrics, *arrays)`, compiled."""
        settings = self.settings
        return run(step, (settings.layout, *static), settings.metrics, *arrays, placement=placement)
