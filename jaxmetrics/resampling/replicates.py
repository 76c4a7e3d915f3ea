"""`score`: the traced step that computes one model's metrics on a chunk of resamples.

A resample is never gathered. It is a count for each unit, by which the rows are weighted. So each
statistic finds its terms and its order once, and only the weights change from one to the next.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.batch import Batch, Summaries
from jaxmetrics.core.diagnostics import fail_if
from jaxmetrics.core.finish import finish
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.pieces import read_batches
from jaxmetrics.core.plan import Need, reading_of, statistic_of
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.kinds.labels import SPLIT_DOCUMENT
from jaxmetrics.kernels.draw import Draws
from jaxmetrics.resampling.units import Units
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import Function, PyTree, Reading, Statistic, Terms
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import RowCount
from jaxmetrics.uncertainty.basis import Design, designs
from jaxmetrics.uncertainty.estimate import (
    Original,
    Replicate,
    require_resamplable,
    standard_promotion,
)
from jaxmetrics.uncertainty.footing import Finished, Leaf, finish_metrics, has_fractions


@dataclass(frozen=True)
class _Weight(RowCount):
    """The weight of the rows, which in a resample may vanish, in all or in some group."""

    def terms(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Terms:
        return Terms(None, rows.whole())

    def summarise(self, terms: None, rows: Rows) -> Array:
        return rows.mass()


class Scored(NamedTuple):
    """Some metrics on a chunk of resamples. Each list has an entry for each metric."""

    # On the chunk's first resample, which in the first chunk is the original sample.
    first: list[Original]
    replicates: list[Replicate]


class _SharedStatistic(NamedTuple):
    """A statistic that some metrics share, and what they read from it."""

    statistic: Statistic
    terms: Terms
    slot: Array  # The unit of each row.
    readings: list[Reading | None]


_Statistics = dict[Hashable, _SharedStatistic]
# For each statistic, what is read from it, or None if it must be summarised resample by resample.
_Readings = list[list[PyTree] | None]


@standard_promotion()
def score(
    n_resamples: int,
    metrics: Sequence[BoundMetric],
    data: Sequence[Arrays],
    units: Units,
    rows_each: Sequence[Array] | None,
    draws: Draws,
    totals: Array | None = None,
) -> Scored:
    """Compute the metrics on each resample of `draws`.

    For padded data, `rows_each` says how many rows an entry of axis 0 has become. `totals` are the
    resamples' totals of `tables_by_unit`, if they have been found for many models together.
    """
    batches, slots, statistics = _read(metrics, data, units, rows_each)
    # Sums, and some other statistics, are found for all resamples at once. The others go in turn.
    totals_by_key = _totals(statistics, units, draws, totals)
    readings: _Readings = []
    resamplers = {}
    for key, (statistic, terms, slot, wanted) in statistics.items():
        if key in totals_by_key:
            total = totals_by_key[key]
            readings.append(statistic.resample_at_once(terms, slot, draws, total, wanted))
        else:
            readings.append(None)
            resamplers[key] = statistic.resampler(terms, slot)

    scorer = _ResampleScorer(n_resamples, metrics, batches, slots, units, statistics, resamplers)
    return scorer.score_all(draws, readings, data)


@standard_promotion()
def tables_by_unit(
    metrics: Sequence[BoundMetric],
    data: Sequence[Arrays],
    units: Units,
    rows_each: Sequence[Array] | None,
) -> list[Array]:
    """The columns whose `Draws.totals` `score` needs. Many models can share one product."""
    _, _, statistics = _read(metrics, data, units, rows_each)
    return [column for table in _tables(statistics, units).values() for column in table.T]


def _read(
    metrics: Sequence[BoundMetric],
    data: Sequence[Arrays],
    units: Units,
    rows_each: Sequence[Array] | None,
) -> tuple[list[Batch], list[Array], _Statistics]:
    """For each leaf its batch and the unit of each row, and the statistics that they all need."""
    batches = read_batches(metrics, data)
    slots = []
    statistics: _Statistics = {}
    for batch in batches:
        slot = _slot_of_each_row(batch, units, rows_each)
        slots.append(slot)
        for need in _needs(batch).values():
            statistic = statistic_of(need)
            key = batch.key(statistic)
            if key not in statistics:
                statistic.require_by_row(batch.clean.y_true, batch.clean.y_pred, batch.rows)
                terms = batch.terms(statistic)
                statistics[key] = _SharedStatistic(
                    statistic, terms, terms.rows.from_batch(slot), []
                )
            statistics[key].readings.append(reading_of(need))
    return batches, slots, statistics


def _slot_of_each_row(batch: Batch, units: Units, rows_each: Sequence[Array] | None) -> Array:
    size = batch.rows.size
    per_entry = size // len(units.slot) if rows_each is None else rows_each[batch.metric.source]
    per_slot = per_entry // prod(units.slot.shape[1:])
    positions = lax.div(lax.iota(jnp.int32, size), jnp.asarray(per_slot, jnp.int32))
    return units.slot.ravel().at[positions].get(mode="clip", wrap_negative_indices=False)


def _needs(batch: Batch) -> dict[str, Need]:
    """What a leaf's plan needs, and the weight of the rows if a resample could leave none."""
    may_vanish = batch.rows.weight is not None or batch.rows.groups is not None
    return batch.plan.needs | ({"weight": _Weight()} if may_vanish else {})


def _tables(statistics: _Statistics, units: Units) -> dict[Hashable, Array]:
    """A table with a row for each unit, for the statistics that can take all resamples at once."""
    tables = {}
    for key, (statistic, terms, slot, readings) in statistics.items():
        table = statistic.by_unit(terms, slot, len(units.size), readings)
        if table is not None:
            tables[key] = table
    return tables


def _totals(
    statistics: _Statistics, units: Units, draws: Draws, totals: Array | None
) -> dict[Hashable, Array]:
    """Each of the `_tables`, summed for each resample. All their columns go in one product."""
    tables = _tables(statistics, units) if draws.has_lanes else {}
    if not tables:
        return {}
    if totals is None:
        totals = draws.totals(jnp.hstack(list(tables.values())))
    widths = [table.shape[1] for table in tables.values()]
    return dict(zip(tables, lax.split(totals, widths, axis=1), strict=True))


class _ResampleScorer:
    """Goes from the statistics to the metrics. What all resamples share is found once, here."""

    def __init__(
        self,
        n_resamples: int,
        metrics: Sequence[BoundMetric],
        batches: list[Batch],
        slots: list[Array],
        units: Units,
        statistics: _Statistics,
        resamplers: dict[Hashable, Function],
    ) -> None:
        self.n_resamples = n_resamples
        self.metrics = metrics
        self.batches = batches
        self.statistics = statistics
        self.resamplers = resamplers
        self.finishers = [_finisher(x, slot, units) for x, slot in zip(batches, slots, strict=True)]
        self.design = _design(batches[0].rows, units)
        self.steadiers = {
            key: shared.statistic.steadier(partial(shared.statistic.summarise, *shared.terms))
            for key, shared in statistics.items()
        }

    def score_all(self, draws: Draws, readings: _Readings, data: Sequence[Arrays]) -> Scored:
        """Score every resample. The `readings` have a first axis of resamples."""

        def readings_of(resample: Array | int) -> _Readings:
            return jax.tree.map(lambda x: x[resample], readings)

        def in_turn(counts: Array, resample: Array) -> list[Replicate]:
            return self._replicate(counts, readings_of(resample))

        if self.resamplers:
            cells = sum(array.size for array in jax.tree.leaves(data))
            replicates = draws.map(in_turn, cells)
        else:
            replicates = jax.vmap(partial(self._replicate, None))(readings)
        return Scored(self._original(draws.counts(0), readings_of(0)), replicates)

    def _original(self, counts: Array, readings: _Readings) -> list[Original]:
        finished = self._finish(counts, readings, self.design.heaviest)
        return list(map(Original.of, finished, designs(self.metrics, self.batches, self.design)))

    def _replicate(self, counts: Array | None, readings: _Readings) -> list[Replicate]:
        return list(map(Replicate.of, self._finish(counts, readings, heaviest=None)))

    def _finish(
        self, counts: Array | None, readings: _Readings, heaviest: Array | None
    ) -> list[Finished]:
        """Finish the metrics on the resample that has so many copies of each unit."""
        by_key = self._complete(counts, readings)
        leaves = []
        for batch, finisher in zip(self.batches, self.finishers, strict=True):
            summaries = {
                name: next(by_key[batch.key(statistic_of(need))])
                for name, need in _needs(batch).items()
            }
            leaves.append(finisher(summaries))
        finished = finish_metrics(self.metrics, leaves, heaviest)
        for metric, (outcome, _) in zip(self.metrics, finished, strict=True):
            require_resamplable(metric.name, outcome.value, self.n_resamples)
        return finished

    def _complete(
        self, counts: Array | None, readings: _Readings
    ) -> dict[Hashable, Iterator[PyTree]]:
        """Each statistic's readings on one resample, in the order in which the leaves need them."""
        by_key: dict[Hashable, Iterator[PyTree]] = {}
        for (key, shared), values in zip(self.statistics.items(), readings, strict=True):
            if values is None:
                summary = self.resamplers[key](counts)
                values = [shared.statistic.take(summary, reading) for reading in shared.readings]
            by_key[key] = map(self.steadiers[key], values)
        return by_key


def _design(rows: Rows, units: Units) -> Design:
    rows = rows.whole().ungrouped()
    design = units.design
    is_one_row_each = rows.count() == design.units
    if rows.weight is None:
        return design._replace(heaviest=real(1), typical=real(1), is_plain=is_one_row_each)
    weight = real(rows.weight)
    heaviest = rows.max(weight)
    return design._replace(
        heaviest=heaviest,
        typical=heaviest * ratio(rows.total(ratio(weight, heaviest, 0)), rows.mass(), 0),
        is_plain=is_one_row_each & (heaviest == -rows.max(-weight)),
    )


def _finisher(batch: Batch, slot: Array, units: Units) -> Callable[[Summaries], Leaf]:
    """The function that finishes a leaf from its summaries on one resample."""
    rows = batch.rows.whole()
    tally = batch.tally()
    fractions = has_fractions(batch)
    problems = [
        fail_if(units.straddles, "A cluster must lie within one stratum."),
        fail_if(
            (units.number > 0) & (units.number == units.strata),
            "There is nothing to resample: no stratum has two rows or clusters.",
        ),
    ]
    is_list = any(statistic_of(need).needs_whole_groups for need in batch.plan.needs.values())
    in_one_unit = None
    if is_list or rows.groups is not None:
        # For each group, whether its greatest slot is also its least, which is `~max(~slot)`.
        in_one_unit = rows.max(slot) <= ~rows.max(~slot)
        if is_list:
            text = (
                "The items of a list cannot be resampled. Pass several lists, and clusters that "
                "hold whole ones."
            )
            problems.append(fail_if(~in_one_unit.all(), text))
        if batch.kind.has_documents:
            problems.append(fail_if(~in_one_unit.all(), SPLIT_DOCUMENT))

    def finish_resample(summaries: Summaries) -> Leaf:
        weight = summaries.pop("weight", tally.weight)
        copies = tally.copies
        if in_one_unit is not None:
            # A group that is drawn twice as a whole counts twice in an average over the groups.
            copies = jnp.where(in_one_unit, ratio(weight, tally.weight, 0), 1)
        outcome = finish(batch, tally._replace(weight=weight, copies=copies), summaries, problems)
        return Leaf(batch, summaries, outcome, fractions, in_one_unit)

    return finish_resample
