"""An option that is a series, such as a forecast's past, of which each group may have its own."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.metric import BoundMetric, Options
from jaxmetrics.core.options import Named, NumberOption, Option, OptionContext
from jaxmetrics.core.padding import SMALL_CELLS, padded, size_class
from jaxmetrics.core.placement import place
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.arguments import Arrays
from jaxmetrics.inputs.axes import require_one_past
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.panel import Panel
from jaxmetrics.inputs.ragged import Ragged
from jaxmetrics.inputs.types import Names
from jaxmetrics.statistics.base import Function, PyTree

BLOCK_CELLS = 2**17  # A block stays in the cache, and one program serves panels of any size.


class ByGroup(NamedTuple):
    """What a planner gets for a panel: each group's summary of its series, or NaN if it has none.

    There may be spare entries at the end, so that few lengths are compiled for.
    """

    values: PyTree


@dataclass(frozen=True)
class SeriesOption(NumberOption):
    """A mapping becomes a `Panel`, which `summarise` reduces to an entry for each series."""

    summarise: Callable[[Panel, Options], np.ndarray] = field(kw_only=True)

    def read(self, name: str, value: Option) -> Option:
        if isinstance(value, Mapping):
            return Panel(name, value, self.as_floats)
        return super().read(name, value)

    def names_in(self, name: str, table: Argument, value: object) -> Names | None:
        """The index is time, and names no outputs."""
        require_one_past(name, value, table.columns, in_panel=False)
        return table.columns

    def resolve(self, name: str, value: Option, context: OptionContext) -> tuple[Option, Arrays]:
        """A panel becomes each group's summary of its series."""
        if not isinstance(value, Panel):
            return super().resolve(name, value, context)
        num_groups = context.num_groups
        if num_groups is None:
            raise TypeError(
                f"{name} is a dict, with a series for each group, but {context.metric.name} is not "
                'grouped. Use grouped(metric), or grouped(metric, average="macro") for the mean '
                "over the series, and pass each row's series as groups=."
            )
        places = value.places(context.schema.groups, num_groups)
        by_series = self.summarise(value, context.metric.options)
        if value.columns:
            by_series = Named(by_series, value.columns).in_order(name, context.schema.columns)
        room = 1 << (num_groups - 1).bit_length()
        by_group = np.full((room, *by_series.shape[1:]), np.nan)
        has_series = places >= 0
        by_group[np.flatnonzero(has_series)] = by_series[places[has_series]]
        return ByGroup(by_group), context.arrays


def by_series(panel: Panel, step: Function, static: tuple[Hashable, ...], least: int) -> np.ndarray:
    """`step(*static, count, values, series)` of each block, on the host and only once.

    A block is padded to at least `least` rows, by a further series. `series` numbers each row's.
    """
    small = BLOCK_CELLS if panel.series.values.size > BLOCK_CELLS else SMALL_CELLS
    width = max(prod(panel.series.values.shape[1:]), 1)
    rows = size_class(1, width, small)
    room = max(rows // 8, 2)

    def of_block(block: Ragged) -> np.ndarray:
        values = block.values
        lengths = block.lengths
        size = size_class(max(len(values), least), width, small, coarse=True)
        numbers = np.arange(len(lengths) + 1, dtype=np.int32)
        arrays = padded(values, size), numbers.repeat(np.append(lengths, size - len(values)))
        found = run(step, (*static, room), *arrays, placement=place(on_host=True, size=small))
        return np.asarray(found)[: len(lengths)]

    if (step, static) not in panel.summaries:
        blocks = map(of_block, panel.blocks(rows, room - 1))
        panel.summaries[step, static] = np.concatenate(list(blocks))
    return panel.summaries[step, static]


def has_panel(metric: BoundMetric) -> bool:
    return any(isinstance(x, Panel) for leaf in metric.leaves() for x in leaf.numbers.values())
