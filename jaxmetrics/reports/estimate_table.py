"""`EstimateTable`: the single numbers that a report, a leaderboard or a benchmark is made from."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmetrics.reports.entries import Part, Segment
from jaxmetrics.resampling.estimate_models import Estimates
from jaxmetrics.uncertainty.basis import Basis
from jaxmetrics.uncertainty.estimate import Estimate
from jaxmetrics.uncertainty.slack import Ends

BLOCK = 2**18  # The formulas take about so many resampled values at a time.


class MetricPart(NamedTuple):
    """A metric, or one entry of a metric that has a result for each class, output or group."""

    metric: str
    part: Part = ()


Position = tuple[Segment, Hashable, MetricPart]  # A segment, a model's name and a column.

# It stands in for a model whose result lacks a part that another model's has.
ABSENT = Estimate.alone(
    np.float64("nan"), reason="The class is neither in the truth nor among the model's predictions."
)


@dataclass(frozen=True, kw_only=True)
class EstimateTable:
    """Estimates in float64 on the host, on the axes segment × model × column.

    Metrics differ in their numbers of parts, so metric × part is one axis, of `MetricPart`s.

    Attributes:
        segments: The labels of the first axis.
        models: The labels of the second axis.
        columns: The labels of the third axis.
        value: What a direct call of the metric gives.
        defined: The value, or NaN where it only stands in for an undefined one.
        resamples: By segment and column, each model's value in each resample, or NaN where that is
            undefined. Only those that have any take memory, as most small segments have none.
        bases: For the same segments and columns, what `method="auto"` needs to know of each value.
        reason: Why the value is undefined, where that is known, and otherwise "".
        bounds: By segment and column, the least and the greatest that each model's exact value can
            be, or NaN if it has no bounds. Only those that have any are there.
    """

    segments: Sequence[Segment]
    models: Sequence[Any]
    columns: Sequence[MetricPart]
    value: np.ndarray
    defined: np.ndarray
    resamples: dict[tuple[int, int], np.ndarray]
    bases: dict[tuple[int, int], Basis]
    reason: np.ndarray
    bounds: dict[tuple[int, int], Ends] = field(default_factory=dict)

    @classmethod
    def collect(cls, estimates: Mapping[Position, Estimate]) -> "EstimateTable":
        """Lay out estimates of single numbers. Each axis has its labels in the order they occur."""
        segments, models, columns = (
            list(dict.fromkeys(labels)) for labels in zip(*estimates, strict=True)
        )
        shape = (len(segments), len(models), len(columns))
        table = cls(
            segments=segments,
            models=models,
            columns=columns,
            value=np.full(shape, np.nan),
            defined=np.full(shape, np.nan),
            resamples={},
            bases={},
            reason=np.full(shape, "", object),
        )
        for (i, segment), (k, column) in product(enumerate(segments), enumerate(columns)):
            table._fill(i, k, [estimates.get((segment, name, column), ABSENT) for name in models])
        return table

    @classmethod
    def of_one_segment(cls, estimates: Estimates) -> "EstimateTable":
        """The table of a leaderboard, in which each metric must be a single number."""
        metrics = next(iter(estimates.values()))
        return cls.collect(
            {
                ((), model, MetricPart(str(metric))): by_metric[metric]
                for metric in metrics
                for model, by_metric in estimates.items()
            }
        )

    def _fill(self, segment: int, column: int, estimates: Sequence[Estimate]) -> None:
        """Write every model's estimate at these positions of the other two axes."""
        if any(getattr(x.value, "size", 0) != 1 for x in estimates):
            metric = self.columns[column].metric
            raise ValueError(f"A table needs one number from {metric!r}, not an array or several.")
        models = (segment, slice(None), column)
        self.value[models] = [np.asarray(x.value).item() for x in estimates]
        self.defined[models] = [np.asarray(x.defined).item() for x in estimates]
        self.reason[models] = [x.reason for x in estimates]
        self._fill_resamples(segment, column, estimates)
        self._fill_bounds(segment, column, estimates)

    def _fill_bounds(self, segment: int, column: int, estimates: Sequence[Estimate]) -> None:
        if all(x.bounds is None for x in estimates):
            return
        lows, highs = zip(*(x.bounds or (np.nan, np.nan) for x in estimates), strict=True)
        is_undefined = np.isnan(self.defined[segment, :, column])
        self.bounds[segment, column] = (
            np.where(is_undefined, np.nan, _side_by_side(*lows)),
            np.where(is_undefined, np.nan, _side_by_side(*highs)),
        )

    def _fill_resamples(self, segment: int, column: int, estimates: Sequence[Estimate]) -> None:
        first_resampled = next((x for x in estimates if x.replicates is not None), None)
        if first_resampled is None:
            return
        by_model = np.full((len(estimates), len(first_resampled.replicates)), np.nan)
        self.resamples[segment, column] = by_model
        for model, estimate in enumerate(estimates):
            if estimate.replicates is not None:
                by_model[model] = np.ravel(estimate.replicates)
        # A model without resamples borrows a basis, so that formulas can take all at once.
        bases = [(estimate.bases or first_resampled.bases)[0] for estimate in estimates]
        self.bases[segment, column] = jax.tree.map(_side_by_side, *bases)

    def across_models(self, segment: int, column: int) -> Estimate:
        """The estimate of a vector with an entry for each model, at these two positions."""
        models = (segment, slice(None), column)
        bounds = self.bounds.get((segment, column))
        if (segment, column) not in self.resamples:
            return Estimate(
                self.value[models], self.defined[models], replicates=None, bounds=bounds
            )
        return Estimate(
            value=self.value[models],
            defined=self.defined[models],
            replicates=self.resamples[segment, column].T,
            bases=[self.bases[segment, column]],
            bounds=bounds,
        )

    def blocks(self, column: int) -> Iterator[tuple[list[int], Estimate]]:
        """Segments that take the same formulas, each time with their model × segment estimate."""
        by_traits: dict[object, list[int]] = {}
        for segment in range(len(self.segments)):
            basis = self.bases.get((segment, column))
            by_traits.setdefault(basis and basis.traits, []).append(segment)
        for segments in by_traits.values():
            num_resampled = np.size(self.resamples.get((segments[0], column), ()))
            # The search for ties holds a number for each pair of models.
            size = max(BLOCK // max(num_resampled, len(self.models) ** 2), 1)
            for start in range(0, len(segments), size):
                block = segments[start : start + size]
                yield block, self._across_segments(block, column)

    def _across_segments(self, segments: list[int], column: int) -> Estimate:
        cells = [(segment, column) for segment in segments]
        estimate = Estimate(
            value=self.value[segments, :, column].T,
            defined=self.defined[segments, :, column].T,
            replicates=None,
        )
        if any(cell in self.bounds for cell in cells):
            no_bounds = np.full((2, len(self.models)), np.nan)
            low, high = _stacked(*(self.bounds.get(cell, no_bounds) for cell in cells))
            estimate = estimate._replace(bounds=(low, high))
        if cells[0] not in self.resamples:
            return estimate
        return estimate._replace(
            # Each model's resamples stay side by side in memory, so sums round as for one segment.
            replicates=np.array([self.resamples[cell] for cell in cells]).T,
            bases=[jax.tree.map(_stacked, *(self.bases[cell] for cell in cells))],
        )


def _stacked(*arrays: np.ndarray | Ends) -> np.ndarray:
    """Along a new last axis."""
    return np.moveaxis(np.array(arrays), 0, -1)


def _side_by_side(*numbers: np.ndarray) -> np.ndarray:
    return np.array([np.asarray(number).item() for number in numbers], float)
