"""Summarising one batch under a trace, as the *increment* that it adds to a stream's state."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.batch import Batch, Tally, read_batch, tally_each
from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.pieces import in_pieces
from jaxmetrics.core.plan import statistic_of
from jaxmetrics.inputs.call_data import Arrays, Format, first_array
from jaxmetrics.inputs.faults import exact_as_float
from jaxmetrics.inputs.linear_logits import is_linear
from jaxmetrics.inputs.types import Shape
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.base import Statistic, Terms
from jaxmetrics.statistics.order import Read
from jaxmetrics.streaming import format, poisson_bootstrap
from jaxmetrics.streaming.format import Amount, BatchFlags, Flag, Resampled, State
from jaxmetrics.streaming.layout import StreamLayout
from jaxmetrics.streaming.poisson_bootstrap import Sampling, StatisticTerms
from jaxmetrics.streaming.state import PlannedStream


def summarise_batch(
    planned: PlannedStream, arrays: Sequence[Arrays], sampling: Sampling | None
) -> State:
    """What a batch adds to a state. For a statistic that sorts rows, that is the rows' terms."""
    batches = _read_batches(planned, arrays)
    tallies = tally_each(batches)
    is_weighted = batches[0].is_weighted()
    resampled = None
    if sampling is not None and planned.layout.n_resamples:
        resampled = _resample(planned, batches, arrays[0], sampling, planned.layout.n_resamples)
    owned = zip(planned.statistics, planned.owners, strict=True)
    return State(
        flags=_batch_flags(planned.layout, arrays[0].format, is_weighted, tallies[0]),
        faults=jnp.concatenate([tally.fault.ravel() for tally in tallies]),
        negatives=jnp.stack([tally.negatives for tally in tallies]),
        amounts=_amounts(batches, tallies),
        statistics=tuple(batches[owner].increment(statistic) for statistic, owner in owned),
        resampled=resampled,
    )


def _read_batches(planned: PlannedStream, arrays: Sequence[Arrays]) -> list[Batch]:
    """Each metric leaf's reading of a batch, which must fit the state."""
    batches = []
    for i, leaf in enumerate(planned.metric_leaves):
        source = arrays[leaf.source]
        with naming(planned.prefix(i)):
            batch = read_batch(leaf, source, planned.layout.batches[i])
            if not _fits(batch, planned.examples[i]):
                raise ValueError(
                    f"A prediction of shape {first_array(source.y_pred).shape} "
                    "does not fit what the stream was made for. Describe the batches with "
                    "num_classes=, and with multilabel=True if they are multilabel."
                )
        batches.append(batch)
    return [_with_width_checks(batch) for batch in in_pieces(batches, arrays)]


def _fits(batch: Batch, example: Batch) -> bool:
    """Whether a batch can go into the state that was made for the example."""
    names = list(batch.plan.needs)
    if names != list(example.plan.needs):
        return False
    return all(_need_fits(batch, example, name) for name in names)


def _need_fits(batch: Batch, example: Batch, name: str) -> bool:
    """Whether one statistic serves this need of both, and would keep the same shapes."""
    need = batch.plan.needs[name]
    statistic = statistic_of(need)
    example_statistic = statistic_of(example.plan.needs[name])
    if statistic != example_statistic:
        return False
    terms = _example_terms(batch, statistic)
    example_terms = _example_terms(example, example_statistic)
    if _tails(terms) == _tails(example_terms):
        return True
    if isinstance(need, Read):  # It keeps the terms themselves.
        return False
    return _summary_shapes(statistic, terms) == _summary_shapes(example_statistic, example_terms)


def _example_terms(batch: Batch, statistic: Statistic) -> Terms:
    rows = replace(batch.rows.whole(), weight=None)
    return statistic.example_terms(batch.clean.y_true, batch.clean.y_pred, rows)


def _tails(terms: Terms) -> list[Shape]:
    return [term.shape[1:] for term in jax.tree.leaves(terms.values)]


def _summary_shapes(statistic: Statistic, terms: Terms) -> list[Shape]:
    summary = jax.eval_shape(statistic.summarise, terms.values, terms.rows)
    return [array.shape for array in jax.tree.leaves(summary)]


def _with_width_checks(batch: Batch) -> Batch:
    """A state keeps the values to be sorted as floats, which must not make two integers equal."""
    checks = []
    for need in batch.plan.needs.values():
        if isinstance(need, Read):
            for sort_values in batch.terms(need.statistic).values[: need.statistic.keys]:
                checks += exact_as_float(sort_values)
    return batch._replace(clean=batch.clean.with_checks(checks))


def _batch_flags(
    layout: StreamLayout, batch_format: Format, is_weighted: Array | bool, tally: Tally
) -> Array:
    flags = BatchFlags(
        weighted=is_weighted,
        logits=batch_format.form == "logits",
        y_proba=batch_format.form == "y_proba",
    )
    sorts_rows = bool(layout.capacity or layout.bins)
    is_rounded = sorts_rows and batch_format.precision == "rounded"
    further_flag = Flag.ROUNDED if is_rounded else format.NO_FLAG
    return format.pack_batch_flags(flags, further_flag, row_count=tally.rows.max())


def _amounts(batches: Sequence[Batch], tallies: Sequence[Tally]) -> tuple[Amount, ...]:
    """The batch's rows and weight, for each distinct number of groups."""
    chosen = [tallies[i] for i in poisson_bootstrap.one_leaf_per_grouping(batches)]
    return tuple(Amount(Pair.of(tally.rows), Pair.of(tally.weight)) for tally in chosen)


def _resample(
    planned: PlannedStream,
    batches: Sequence[Batch],
    arrays: Arrays,
    sampling: Sampling,
    n_resamples: int,
) -> Resampled:
    """What the batch adds to the resamples."""
    inputs = [
        StatisticTerms(statistic, owner, batches[owner].terms(statistic))
        for statistic, owner in zip(planned.statistics, planned.owners, strict=True)
    ]
    for statistic, owner, _ in inputs:
        batch = batches[owner]
        statistic.require_by_row(batch.clean.y_true, batch.clean.y_pred, batch.rows)
    shape = first_array(arrays.y_pred).shape
    num_entries = max(shape[0], 1) if shape else 1
    truth = None if is_linear(arrays.y_true) else batches[0].clean.y_true
    return poisson_bootstrap.increment(
        n_resamples, batches, inputs, sampling, num_entries, truth, planned.layout.draw
    )
