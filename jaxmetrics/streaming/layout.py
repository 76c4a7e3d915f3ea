"""`StreamLayout`: which statistics a stream's state holds, and how its leaves carry them."""

from collections.abc import Sequence
from typing import NamedTuple

import jax

from jaxmetrics.inputs.kinds.kind import Batches
from jaxmetrics.inputs.types import Shape, Vector
from jaxmetrics.kernels.draw import poisson, quick_poisson
from jaxmetrics.statistics.base import Function
from jaxmetrics.streaming import format
from jaxmetrics.streaming.packing import Packing


class StatisticUse(NamedTuple):
    """Which of the state's statistics serves one need of a plan."""

    need: str
    place: int  # In `State.statistics`.


class SortKey(NamedTuple):
    """One of the terms by which a statistic's kept rows are sorted."""

    statistic: int
    term: int


class StreamLayout(NamedTuple):
    """What a stream's programs are compiled for.

    A metric that is made of others stands for the plain metrics in it, its *leaves*. The fields
    from `uses` to `sort_keys` follow from the others, and `find_layout` fills them in.
    """

    names: tuple[str | None, ...]  # One for each metric.
    leaf_names: tuple[str | None, ...]  # For each metric leaf, the name of its metric.
    batches: tuple[Batches, ...]  # For each metric leaf, what it was told about the batches.
    capacity: int | None
    bins: int | None
    n_resamples: int | None
    uses: tuple[tuple[StatisticUse, ...], ...] = ()  # For each metric leaf, one for each need.
    planned_packing: Packing | None = None
    by_value: frozenset[int] = frozenset()  # The kept statistics that use more than their order.
    sort_keys: tuple[SortKey, ...] = ()
    # Whether every unit comes with an id that no other has. Only a `StateStack` sets it.
    has_own_ids: bool = False

    @property
    def draw(self) -> Function:
        """How often ids are drawn in a resample. Stored states rest on the slower generator."""
        return quick_poisson if self.has_own_ids else poisson

    @property
    def packing(self) -> Packing:
        assert self.planned_packing is not None
        return self.planned_packing


def stack_shape_of(leaves: Sequence[Vector]) -> Shape:
    """The leading axes that `vmap` put on a state. A single state has none."""
    return format.stack_shape(format.flags_of(leaves))


def over_stack(stack_shape: Shape, fn: Function) -> Function:
    """Make a function of single states take stacks of this shape."""
    for _ in stack_shape:
        fn = jax.vmap(fn)
    return fn
