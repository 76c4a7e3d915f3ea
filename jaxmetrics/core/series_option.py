"""An option that is a series, such as a forecast's past, of which each group may have its own.

Each group's past is reduced once, and the finish gets the result. So the statistic stays a plain
mean, and resamples and segments never read the pasts again.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.definition import Options
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.named_option import Named
from jaxmetrics.core.options import NumberOption, Option, OptionContext
from jaxmetrics.core.padding import SMALL_CELLS, padded, power_of_two_from, size_class
from jaxmetrics.core.placement import place
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.axes import require_one_past
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.panel import Panel
from jaxmetrics.inputs.ragged import Ragged
from jaxmetrics.inputs.types import Names
from jaxmetrics.statistics.base import Function, PyTree

BLOCK_CELLS = 2**17  # A block stays in the cache, and one program serves panels of any size.
ROWS_A_SERIES = 8  # A block has room for as many series as would fill it at this length.


class ByGroup(NamedTuple):
    """What a planner gets for a panel: each group's summary of its series, or NaN if it has none.

    There may be spare entries at the end, so that few lengths are compiled for.
    """

    values: PyTree  # A NumPy array, until it is passed to the program.


@dataclass(frozen=True)
class SeriesOption(NumberOption):
    """A series, or a dict of them. A dict becomes a `Panel`.

    `summarise` reduces a panel to an entry for each series.
    """

    summarise: Callable[[Panel, Options], np.ndarray] = field(kw_only=True)

    def read(self, name: str, value: Option) -> Option:
        if isinstance(value, Mapping):
            return Panel(name, value, self.as_floats)
        return super().read(name, value)

    def names_in(self, name: str, table: Argument, value: object) -> Names | None:
        """Only columns can name the outputs, because the index is time."""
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
        summaries = self.summarise(value, context.metric.options)
        if value.columns:
            summaries = Named(summaries, value.columns).in_order(name, context.schema.columns)
        by_group = np.full((power_of_two_from(num_groups), *summaries.shape[1:]), np.nan)
        has_series = places >= 0
        by_group[np.flatnonzero(has_series)] = summaries[places[has_series]]
        return ByGroup(by_group), context.arrays


def by_series(panel: Panel, step: Function, static: tuple[Hashable, ...], least: int) -> np.ndarray:
    """A summary of each series of the panel. It is computed on the host, once, block by block.

    Args:
        panel: The series, which keep the result for later calls.
        step: `step(*static, count, values, series)` summarises a block. `series` gives each row of
            `values` the number of its series, which is below `count`.
        static: The step's first arguments.
        least: Each block is padded to at least so many rows, which form a further series.
    """
    key = (step, static)
    if key not in panel.summaries:
        panel.summaries[key] = _summarise_blocks(panel, step, static, least)
    return panel.summaries[key]


def _summarise_blocks(
    panel: Panel, step: Function, static: tuple[Hashable, ...], least_rows: int
) -> np.ndarray:
    cells = BLOCK_CELLS if panel.series.values.size > BLOCK_CELLS else SMALL_CELLS
    width = max(prod(panel.series.values.shape[1:]), 1)
    block_rows = size_class(1, width, cells)
    num_series = max(block_rows // ROWS_A_SERIES, 2)  # One of them is kept for the padding.
    placement = place(on_host=True, size=cells)

    def summarise_block(block: Ragged) -> np.ndarray:
        length = len(block.values)
        size = size_class(max(length, least_rows), width, cells, coarse=True)
        lengths = np.append(block.lengths, size - length)
        series = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        values = padded(block.values, size)
        summaries = run(step, (*static, num_series), values, series, placement=placement)
        return np.asarray(summaries)[: len(block.lengths)]

    blocks = panel.blocks(block_rows, num_series - 1)
    return np.concatenate([summarise_block(block) for block in blocks])


def has_panel(metric: BoundMetric) -> bool:
    options = (value for leaf in metric.leaves() for value in leaf.numbers.values())
    return any(isinstance(value, Panel) for value in options)
