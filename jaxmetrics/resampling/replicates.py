"""Metrics on resamples, as traced steps. Terms and orders are found once; only weights change."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.batch import Batch, Summaries
from jaxmetrics.core.diagnostics import fail_if
from jaxmetrics.core.estimate import (
    Design,
    Scaled,
    designs,
    has_fractions,
    of_results,
    require_resamplable,
    scaled,
    standard_promotion,
)
from jaxmetrics.core.finish import combine, finish
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Answer, Outcome
from jaxmetrics.core.pieces import read_batches
from jaxmetrics.core.plan import Need, reading_of, statistic_of
from jaxmetrics.inputs.arguments import Arrays
from jaxmetrics.kernels.draw import Draws
from jaxmetrics.resampling.units import Units
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import PyTree, Reading, Statistic, Terms
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import RowCount


@dataclass(frozen=True)
class _Weight(RowCount):
    """The weight of the rows, which in a resample may vanish, in all or in some group."""

    def terms(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Terms:
        return Terms(None, rows.whole())

    def summarise(self, terms: None, rows: Rows) -> Array:
        return rows.mass()


class Scored(NamedTuple):
    """Some metrics on some resamples, of which the first may be the original sample."""

    first: list[tuple[Answer, list[Scaled], Design]]
    # With a first axis of resamples: the result, with NaN where it is undefined, and its supports.
    replicates: list[tuple[PyTree, list[Array]]]


class _Shared(NamedTuple):
    """A statistic that some metrics share, and what they read from it."""

    statistic: Statistic
    terms: Terms
    slot: Array
    readings: list[Reading | None]


def _read(
    metrics: Sequence[BoundMetric],
    data: Sequence[Arrays],
    units: Units,
    rows_each: Sequence[Array] | None,
) -> tuple[list[Batch], list[Array], dict[Hashable, _Shared]]:
    """The batches, each row's unit in each, and the statistics that they need."""
    batches, slots, wanted = read_batches(metrics, data), [], dict[Hashable, _Shared]()
    for batch in batches:
        size = batch.rows.size
        each = size // len(units.slot) if rows_each is None else rows_each[batch.metric.source]
        slots.append(units.slot.at[jnp.arange(size, dtype=jnp.int32) // each].get(mode="clip"))
        for need in _needs(batch).values():
            statistic = statistic_of(need)
            if (key := batch.key(statistic)) not in wanted:
                statistic.require_by_row(*batch.clean[:2], batch.rows)
                wanted[key] = _Shared(statistic, batch.terms(statistic), slots[-1], [])
            wanted[key].readings.append(reading_of(need))
    return batches, slots, wanted


def _tables(wanted: dict[Hashable, _Shared], units: Units) -> dict[Hashable, Array]:
    count = len(units.size)
    found = {k: x.statistic.by_unit(x.terms, x.slot, count, x.readings) for k, x in wanted.items()}
    return {key: table for key, table in found.items() if table is not None}


@standard_promotion()
def tables_by_unit(
    metrics: Sequence[BoundMetric],
    data: Sequence[Arrays],
    units: Units,
    rows_each: Sequence[Array] | None,
) -> list[Array]:
    """The columns whose `Draws.totals` `score` needs. Many models can share one product."""
    tables = _tables(_read(metrics, data, units, rows_each)[2], units)
    return [column for table in tables.values() for column in table.T]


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
    """`rows_each` says, for padded data, how many rows an entry of axis 0 has become."""
    batches, slots, wanted = _read(metrics, data, units, rows_each)
    needs, tables = list(map(_needs, batches)), _tables(wanted, units) if draws.has_lanes else {}
    own_totals = {}
    if tables:
        totals = draws.totals(jnp.hstack(list(tables.values()))) if totals is None else totals
        parts = lax.split(totals, [x.shape[1] for x in tables.values()], axis=1)
        own_totals = dict(zip(tables, parts, strict=True))
    at_once, in_turn = list[list[PyTree] | None](), {}
    for key, (statistic, terms, slot, readings) in wanted.items():
        if key in tables:
            at_once.append(
                statistic.resample_at_once(terms, slot, draws, own_totals[key], readings)
            )
        else:
            at_once.append(None)
            in_turn[key] = statistic.resampler(terms, slot)
    finishers = [_finisher(batch, slot, units) for batch, slot in zip(batches, slots, strict=True)]

    fractions = list(map(has_fractions, batches))
    each = designs(metrics, batches, _design(batches[0].rows, units))

    steadied = {
        key: x.statistic.steadier(partial(x.statistic.summarise, *x.terms))
        for key, x in wanted.items()
    }

    def one(counts: Array | None, found: list[PyTree]) -> Scored:
        taken = {}
        for (key, (statistic, _, _, readings)), ready in zip(wanted.items(), found, strict=True):
            summary = in_turn[key](counts) if ready is None else None  # type: ignore[arg-type]
            own = ready or [statistic.take(summary, reading) for reading in readings]
            taken[key] = map(steadied[key], own)
        outcomes, scales = [], []
        for batch, its, finisher, has in zip(batches, needs, finishers, fractions, strict=True):
            summaries = {name: next(taken[batch.key(statistic_of(x))]) for name, x in its.items()}
            outcomes.append(finisher(summaries))
            scales.append(scaled(batch, summaries, outcomes[-1], has))
        outcomes = combine(metrics, outcomes)
        for metric, outcome in zip(metrics, outcomes, strict=True):
            require_resamplable(metric.name, outcome.value, n_resamples)
        results = list(zip(outcomes, of_results(metrics, outcomes, scales), strict=True))
        return Scored(
            [
                (x._replace(value=jax.tree.map(real, x.value)).answer(), y, design)
                for (x, y), design in zip(results, each, strict=True)
            ],
            [(x.defined(), [scale.support for scale in y]) for x, y in results],
        )

    if in_turn:
        cells = sum(x.size for x in jax.tree.leaves(data))
        scored = draws.map(
            lambda counts, i: one(counts, jax.tree.map(lambda x: x[i], at_once)), cells
        )
    else:
        scored = jax.vmap(partial(one, None))(at_once)
    return Scored(jax.tree.map(lambda x: x[0], scored.first), scored.replicates)


def _design(rows: Rows, units: Units) -> Design:
    rows, design = rows.whole().ungrouped(), units.design
    count = rows.count()
    is_plain = count == design.units
    if rows.weight is not None:
        is_plain &= rows.max(rows.weight) == -rows.max(-rows.weight)
    return design._replace(rows_by_weight=ratio(count, rows.mass(), 0), is_plain=is_plain)


def _needs(batch: Batch) -> dict[str, Need]:
    may_vanish = batch.rows.weight is not None or batch.rows.groups is not None
    return batch.plan.needs | ({"weight": _Weight()} if may_vanish else {})


def _finisher(batch: Batch, slot: Array, units: Units) -> Callable[[Summaries], Outcome]:
    rows, whole = batch.rows.whole(), batch.tally()
    problems = [
        fail_if(units.straddles, "A cluster must lie within one stratum."),
        fail_if(
            units.size.max() == 1,
            "There is nothing to resample: no stratum has two rows or clusters.",
        ),
    ]
    is_list = any(statistic_of(need).needs_whole_groups for need in batch.plan.needs.values())
    in_one_unit = rows.max(slot) <= ~rows.max(~slot) if is_list or rows.groups is not None else None
    if in_one_unit is not None and is_list:
        text = (
            "The items of a list cannot be resampled. Pass several lists, and clusters that hold "
            "whole ones."
        )
        problems.append(fail_if(~in_one_unit.all(), text))

    def of_resample(summaries: Summaries) -> Outcome:
        weight = summaries.pop("weight", whole.weight)
        # A group that is drawn twice as a whole counts twice in an average over the groups.
        copies = (
            whole.copies
            if in_one_unit is None
            else jnp.where(in_one_unit, ratio(weight, whole.weight, 0), 1)
        )
        return finish(batch, whole._replace(weight=weight, copies=copies), summaries, problems)

    return of_resample
