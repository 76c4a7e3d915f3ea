"""From the estimates of a report to its entries: each cell's value, interval and difference."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import jax
import numpy as np

from jaxmetrics.inputs.schema.schema import NO_NAMES, Schema
from jaxmetrics.reports.differences import (
    Difference,
    PairedEntries,
    differences,
    joined,
    pairing_with,
)
from jaxmetrics.reports.entries import Entry, Segment
from jaxmetrics.reports.estimate_table import EstimateTable, MetricPart, Position
from jaxmetrics.reports.request import ReportScores, SchemaByMetric
from jaxmetrics.reports.result_parts import parts_of
from jaxmetrics.reports.standings import Contenders, Standing, standings, to_floats
from jaxmetrics.resampling.metric_set import NamedMetrics
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.uncertainty.estimate import TOO_FEW, Estimate
from jaxmetrics.uncertainty.paired import Pairing

MOST_UNDEFINED_RESAMPLES = 0.05  # Beyond this share, an interval gets a remark.


def tabulate(scores: ReportScores, metrics: NamedMetrics, min_rows: int) -> EstimateTable:
    """Lay out the scores as single numbers. A model with a bad value anywhere is left out."""
    for model in scores.schemas:
        with scores.skipped.on_error_in(model):
            scores.raise_for_faults(model)
    models = [model for model in scores.schemas if model not in scores.skipped]
    numbers = _single_numbers(scores, metrics, models)
    columns = dict.fromkeys(column for _, _, column in numbers)
    _require_same_classes(columns, metrics, [scores.schemas[model] for model in models])

    too_small = Estimate.alone(
        np.float64("nan"), reason=f"The segment has fewer than {min_rows:,} rows (min_rows)."
    )
    small_segments = [segment for segment, size in scores.sizes.items() if size < min_rows]
    numbers.update(dict.fromkeys(product(small_segments, models, columns), too_small))
    return EstimateTable.collect(numbers)


def _single_numbers(
    scores: ReportScores, metrics: NamedMetrics, models: Sequence[str]
) -> dict[Position, Estimate]:
    """Each part of each result, with the reason if it is undefined."""
    numbers: dict[Position, Estimate] = {}
    for segment, (name, metric), model in product(scores.estimates, metrics.items(), models):
        schema = scores.schemas[model].get(name, NO_NAMES)
        result = scores.estimates[segment][model][name]
        for part, number in parts_of(str(name), metric, result, schema).items():
            numbers[segment, model, MetricPart(str(name), part)] = _with_reason(number, schema)
    return numbers


def _require_same_classes(
    columns: Iterable[MetricPart], metrics: NamedMetrics, schemas: Sequence[SchemaByMetric]
) -> None:
    """A derived metric's entries are known only by position, so the models' classes must agree."""
    for name in dict.fromkeys(column.metric for column in columns if column.part):
        is_derived = bool(getattr(metrics[name], "parts", ()))
        if is_derived and len({by_metric[name].classes for by_metric in schemas}) > 1:
            raise ValueError(
                f"The models have different classes, so the entries of {name!r} cannot be paired. "
                "Fix the classes with labels=."
            )


def _with_reason(number: Estimate, schema: Schema) -> Estimate:
    """If a single number is undefined, fill in why."""
    if not math.isnan(np.asarray(number.defined).item()):
        return number
    reason = number.reason or _reason_in_diagnostics(number, schema)
    # A report shows no stand-in, so the reason must not name one.
    return number._replace(reason=re.sub(r"taken to be \S*\w", "undefined", reason))


def _reason_in_diagnostics(number: Estimate, schema: Schema) -> str:
    """The notes do not say which class they are for. One on a divisor is true of a filler too."""
    notes = [note for part in number.diagnostics for note in part.applying_messages(schema.groups)]
    if notes:
        return min(notes, key=lambda x: (not (x.is_error or x.is_undefined), x.is_filler)).text
    if schema.groups:
        return "The metric is NaN for these rows, or the group has none."
    return "The metric is NaN for these rows."


@dataclass(frozen=True, kw_only=True)
class EntryMaker:
    """Turns the table of a report into its entries."""

    table: EstimateTable
    sizes: Mapping[Segment, int]
    metrics: NamedMetrics
    higher_is_better: Mapping[str, bool | None]
    baseline: str | None
    resampling: Resampling | None

    def entries(self) -> tuple[tuple[Entry, ...], tuple[PairedEntries, ...]]:
        """Every entry, by model, segment and column, and their pairings with the baseline."""
        table = self.table
        shape = (len(table.models), len(table.segments), len(table.columns))
        places = np.arange(math.prod(shape)).reshape(shape)
        entry_at: dict[int, Entry] = {}
        paired = []
        for column in range(len(table.columns)):
            for segments, estimate in table.blocks(column):
                positions = places[:, segments, column].ravel()
                entries, pairing = self._entries_of(estimate, segments, column)
                entry_at.update(zip(positions.tolist(), entries, strict=True))
                if pairing is not None:
                    paired.append(PairedEntries(positions, jax.tree.map(np.ravel, pairing)))
        return tuple(entry_at[position] for position in range(places.size)), joined(paired)

    def _entries_of(
        self, estimate: Estimate, segments: Sequence[int], column: int
    ) -> tuple[list[Entry], Pairing | None]:
        """The entries of one of the table's blocks, by model and then by segment."""
        table = self.table
        name, part = table.columns[column]
        contenders = Contenders.of(estimate, self.resampling)
        gaps, pairing = self._differences(contenders)
        ranking = standings(self.metrics[name], contenders, self.higher_is_better[name])
        alpha = 0 if self.resampling is None else 1 - float(self.resampling.level)
        no_bounds = np.full((2, len(ranking)), np.nan)
        bound_low, bound_high = map(to_floats, estimate.bounds or no_bounds)
        entries = []
        for i, (model, segment) in enumerate(product(range(len(table.models)), segments)):
            label = table.segments[segment]
            standing = ranking[i]
            gap = gaps[i]
            entry = Entry(
                model=table.models[model],
                segment=label,
                metric=name,
                value=standing.defined,
                low=standing.interval.low,
                high=standing.interval.high,
                n=self.sizes[label],
                reason=self._remark(standing, table.reason[segment, model, column]),
                is_best=len(table.models) > 1 and standing.pvalue > alpha,
                part=part,
                difference=gap.value,
                difference_low=gap.low,
                difference_high=gap.high,
            )
            if not math.isnan(bound_low[i]):
                entry = entry.within(bound_low[i], bound_high[i])
            entries.append(entry)
        return entries, pairing

    def _differences(self, contenders: Contenders) -> tuple[list[Difference], Pairing | None]:
        if self.baseline is None:
            return [Difference()] * contenders.by_model.value.size, None
        baseline = self.table.models.index(self.baseline)
        pairing = pairing_with(baseline, contenders)
        return differences(contenders, baseline, pairing), pairing

    def _remark(self, standing: Standing, why_undefined: str) -> str:
        """Why the value or its interval is NaN or in doubt, or "" if all is well."""
        if math.isnan(standing.defined):
            return why_undefined
        if self.resampling is None:
            return ""
        if math.isnan(standing.interval.low):
            return standing.reason or TOO_FEW
        least_valid = (1 - MOST_UNDEFINED_RESAMPLES) * self.resampling.n_resamples
        if standing.interval.num_valid < least_valid:
            return "The interval may be too narrow: over 5% of the resamples have no value."
        return ""
