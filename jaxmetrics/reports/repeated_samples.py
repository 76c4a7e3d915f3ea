"""Scoring a long table whose rows have several samples, such as a model's answers to a question.

A run's predictions become a table with a cell for each sample, so the row is what is resampled.
Each run has a mask of its own, and so is scored by itself. The key gives them the same resamples.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.containers.take_apart import take_apart
from jaxmetrics.inputs.kinds.tokens_and_attempts import Attempts
from jaxmetrics.inputs.kinds.values import Anything
from jaxmetrics.reports.long_table import PredictionColumn, plain_values
from jaxmetrics.resampling.foreign import Foreign
from jaxmetrics.resampling.metric_set import NamedMetrics
from jaxmetrics.statistics.base import PyTree


class Reading(Enum):
    """How a metric takes the table of samples."""

    ROWS = auto()  # It scores each row as a whole, as `pass_at_k` does.
    FORMULA = auto()  # A user's formula gets the table, and the cells of its result are averaged.
    CELLS = auto()  # It scores each sample, against the truth of the row if there is one.


def by_reading(metrics: NamedMetrics, has_truth: bool) -> dict[Reading, NamedMetrics]:
    """The metrics, grouped by how they take the samples."""
    groups: dict[Reading, NamedMetrics] = {}
    for name, metric in metrics.items():
        groups.setdefault(_reading_of(metric, has_truth), {})[name] = metric
    return groups


def _reading_of(metric: BoundMetric | Foreign, has_truth: bool) -> Reading:
    if isinstance(metric, Foreign):
        if has_truth:
            raise TypeError(
                f"{metric.name} is no jaxmetrics metric, so it is not known how it would take a "
                "truth beside several samples. Use jaxmetrics' own, or a column of scores."
            )
        return Reading.ROWS
    reading, *others = {_reading_of_leaf(leaf, has_truth) for leaf in metric.leaves()}
    if others:
        raise TypeError(
            f"With sample=, the parts of {metric.name} must take the samples alike, but some "
            "score whole rows and some single samples. Pass them as separate metrics."
        )
    return reading


def _reading_of_leaf(leaf: BoundMetric, has_truth: bool) -> Reading:
    kind = leaf.definition.kind
    if isinstance(kind, Attempts):
        return Reading.ROWS
    return Reading.FORMULA if isinstance(kind, Anything) and not has_truth else Reading.CELLS


class SampleTable(NamedTuple):
    """The predictions of one run, with a row for each row and a column for each sample."""

    values: np.ndarray
    is_present: np.ndarray

    @classmethod
    def of(cls, prediction: PredictionColumn, entries: np.ndarray) -> "SampleTable":
        """`entries` has the first sample of each row."""
        assert prediction.samples is not None
        cells, is_present = prediction.samples.cells_of(entries)
        return cls(prediction.plain_values[cells], is_present)

    def arguments(self, shared: Arguments, reading: Reading) -> Arguments:
        """The arguments that go beside the values, from those of the rows."""
        weight = _plain("sample_weight", shared.sample_weight)
        is_ragged = not self.is_present.all()
        if is_ragged and reading is not Reading.ROWS:
            # A row counts the same, however many samples it has.
            weight = (1 if weight is None else weight) / self.is_present.sum(1)
        shared = shared._replace(sample_weight=weight, where=self.is_present if is_ragged else None)
        if reading is not Reading.CELLS:
            return shared
        return shared._replace(
            y_true=self._for_each_cell(_plain("y_true", shared.y_true)),
            sample_weight=self._for_each_cell(weight),
            groups=self._for_each_cell(_plain("groups", shared.groups)),
            sample_ndim=2,
        )

    def _for_each_cell(self, by_row: np.ndarray | None) -> np.ndarray | None:
        return None if by_row is None else by_row[:, None].repeat(self.values.shape[1], axis=1)


def _plain(name: str, column: PyTree) -> np.ndarray | None:
    return None if column is None else plain_values(take_apart(name, column))
