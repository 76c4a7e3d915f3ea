"""Scoring every model by the library's metrics, and how that work is spread.

`estimate_stacks` is the one way through. A schedule splits the models into batches and the work
into tasks, threads run the tasks, and each batch's outputs are joined into its models' estimates.
Only the schedule varies:

- `_without_resamples` has a task for each batch.
- `_by_chunk` has a task for each batch on each chunk of resamples, for the cores of a CPU.
- `_in_one_program` has a single task: under a trace, on an accelerator or across devices.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.call import Call
from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.outcome import Answer
from jaxmetrics.core.padding import SMALL_CELLS, Padding
from jaxmetrics.core.placement import Placement, place
from jaxmetrics.core.runner import run
from jaxmetrics.kernels.draw import Draws
from jaxmetrics.kernels.threads import cores
from jaxmetrics.resampling.model_set import ModelSet
from jaxmetrics.resampling.parallel import in_threads, shared_totals
from jaxmetrics.resampling.progress import Reporter
from jaxmetrics.resampling.replicates import Scored, score, tables_by_unit
from jaxmetrics.resampling.resamples import Resamples, SharedSize
from jaxmetrics.resampling.stack_programs import (
    plain_answers,
    plain_answers_of_stack,
    score_in_one_program,
    score_stack_in_turn,
)
from jaxmetrics.resampling.stacks import STACK_FROM, Stack, predictions_in
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.uncertainty.estimate import Estimate

# From so many models and units on, one product for all models earns back its compilation.
SHARING_MODELS = 4
SHARING_UNITS = 2**14
THREADS_FROM = 2**18  # Without resamples, threads pay from so many cells of all models.

# What a program gives for a batch: `Scored` on some resamples, or without any an answer a metric.
_Output = Scored | list[Answer]


class _Task(NamedTuple):
    """One run of a program."""

    run: Callable[[], list[_Output]]
    batches: Sequence[int]  # The position of the batch that each of its outputs is for.
    work: int = 1  # Its part of the schedule's `work`.


class _Schedule(NamedTuple):
    batches: Sequence[Stack]
    # The tasks of one wave run side by side. A wave is made only once the one before it is done.
    waves: Iterable[list[_Task]]
    work: int = 1  # The total that progress is measured against.
    workers: int = 1


def estimate_stacks(
    models: ModelSet,
    resamples: Resamples | None,
    padding: SharedSize,
    on_progress: Reporter,
    may_use_threads: bool,
) -> dict[str, Sequence[Estimate]]:
    """For each model, an estimate for each of the library's metrics."""
    if not models.stacks:
        return {}
    if resamples is None:
        schedule = _without_resamples(models, padding, may_use_threads)
    elif resamples.needs_one_program:
        schedule = _in_one_program(models, resamples)
    else:
        schedule = _by_chunk(models, resamples, padding)

    estimates: dict[str, Sequence[Estimate]] = {}
    for batch, outputs in zip(schedule.batches, _run(schedule, on_progress), strict=True):
        estimates.update(zip(batch.names, _to_estimates(batch, outputs, resamples), strict=True))
    return estimates


def _run(schedule: _Schedule, on_progress: Reporter) -> list[list[_Output]]:
    """For each batch, its output on each chunk of resamples."""
    outputs: list[list[_Output]] = [[] for _ in schedule.batches]
    done = 0
    for wave in schedule.waves:
        results = in_threads(operator.call, [(task.run,) for task in wave], schedule.workers)
        for task, result in zip(wave, results, strict=True):
            if done:
                on_progress(done / schedule.work)
            done += task.work
            for batch, output in zip(task.batches, result, strict=True):
                outputs[batch].append(output)
        # The tasks hold this wave's resamples, which must go before the next wave's are drawn.
        del wave, task
    return outputs


def _to_estimates(
    batch: Stack, outputs: list[PyTree], resamples: Resamples | None
) -> list[Sequence[Estimate]]:
    """For each model of a batch, an estimate for each metric."""
    if not batch.is_alone:
        # With the models on a last axis, the host can treat them as the entries of one result.
        outputs = jax.tree.map(lambda x: np.moveaxis(np.asarray(x), 0, -1), outputs)
    if resamples is None:
        (answers,) = outputs
        by_metric = [Estimate.alone(answer.value, answer.diagnostics) for answer in answers]
    else:
        by_metric = resamples.join(outputs, are_fetched=not batch.is_alone)
    if batch.is_alone:
        return [by_metric]
    return list(zip(*(_split_models(x, len(batch.names)) for x in by_metric), strict=True))


def _split_models(estimate: Estimate, count: int) -> list[Estimate]:
    """The first so many entries along a last axis of models, which a constant lacks."""
    leaves, structure = jax.tree.flatten(estimate)
    by_leaf = [np.moveaxis(x, -1, 0)[:count] if np.ndim(x) else [x] * count for x in leaves]
    return [jax.tree.unflatten(structure, of_model) for of_model in zip(*by_leaf, strict=True)]


class _Batch(NamedTuple):
    """The models that one run of a program scores."""

    stack: Stack
    size: int  # The number of models that the program is compiled for, which may be more.
    prefix: str  # An error in tracing is as much the first model's as any other's.


def _batches(models: ModelSet, padding: SharedSize, one_by_one: bool = False) -> list[_Batch]:
    batches = []
    for stack in models.stacks:
        size = 1 if one_by_one else stack.batch_size(padding.least_rows)
        prefix = models.prefix(stack.names[0])
        batches += [_Batch(part, size, prefix) for part in stack.split(size)]
    return batches


def _place_alone(call: Call, least_cells: int, padding: SharedSize) -> Placement:
    """The placement of one model's call on the host."""
    size_classes = Padding(least_cells, is_coarse=padding.coarse, is_exact=not call.may_pad)
    return place(call.arrays, on_host=True, padding=size_classes)


def _without_resamples(models: ModelSet, padding: SharedSize, may_use_threads: bool) -> _Schedule:
    """The schedule for plain values, which are always computed on the host."""
    batches = _batches(models, padding)
    tasks = [
        _Task(partial(_plain_answers_of, batch, padding), [i], work=len(batch.stack.names))
        for i, batch in enumerate(batches)
    ]
    cells = sum(len(x.names) * predictions_in(x.call.arrays)[0].size for x in models.stacks)
    return _Schedule(
        batches=[batch.stack for batch in batches],
        waves=[tasks],
        work=len(models.predictions),
        workers=cores() if may_use_threads and cells > THREADS_FROM else 1,
    )


def _plain_answers_of(batch: _Batch, padding: SharedSize) -> list[_Output]:
    call = batch.stack.call
    with naming(batch.prefix):
        if batch.stack.is_alone:
            placement = _place_alone(call, max(padding.least_rows, SMALL_CELLS), padding)
            arrays = call.padded(placement)
            answers = run(plain_answers, (), call.metrics, arrays, placement=placement)
        else:
            arrays, tables = batch.stack.padded(batch.size, padding)
            # It is compiled cheaply for as long as the smallest stack would be, model by model.
            placement = place(on_host=True, size=tables[0].size // STACK_FROM)
            step = plain_answers_of_stack
            answers = run(step, (), call.metrics, arrays, tables, placement=placement)
        return [jax.device_get(answers)]


def _in_one_program(models: ModelSet, resamples: Resamples) -> _Schedule:
    stacks = models.stacks
    task = _Task(lambda: [*score_in_one_program(stacks, resamples)], batches=range(len(stacks)))
    return _Schedule(stacks, waves=[[task]])


def _by_chunk(models: ModelSet, resamples: Resamples, padding: SharedSize) -> _Schedule:
    """The schedule for a CPU. A wave draws a few chunks, and scores every batch on each."""
    chunks = resamples.chunks
    has_many_units = len(resamples.units.size) >= SHARING_UNITS
    batches = _batches(models, padding, one_by_one=has_many_units)
    shares_totals = has_many_units and len(batches) >= SHARING_MODELS and chunks.with_lanes
    scorer = _ChunkScorer(resamples, padding, batches, shares_totals)
    starts = range(0, len(chunks.numbers), chunks.at_once)
    return _Schedule(
        batches=[batch.stack for batch in batches],
        waves=(scorer.wave(chunks.numbers[i : i + chunks.at_once]) for i in starts),
        work=len(batches) * len(chunks.numbers),
        workers=chunks.workers,
    )


class _ChunkScorer(NamedTuple):
    """Makes and runs the tasks of `_by_chunk`."""

    resamples: Resamples
    padding: SharedSize
    batches: list[_Batch]
    shares_totals: bool  # Whether the sums of all models come from `shared_totals`.

    def wave(self, chunk_numbers: np.ndarray) -> list[_Task]:
        """Draw these chunks, and give a task for each batch on each of them."""
        chunks = self.resamples.chunks
        arguments = [(numbers, chunks.with_lanes) for numbers in chunk_numbers]
        drawn = list(in_threads(self.resamples.draw, arguments, chunks.workers))
        return [
            _Task(partial(self._score, self.batches[i], draws, totals), [i])
            for draws in drawn
            for i, totals in enumerate(self._totals(draws))
        ]

    def _totals(self, draws: Draws) -> list[np.ndarray | None]:
        """Each batch's totals on these draws, or None where its own program is to find them."""
        if not self.shares_totals:
            return [None] * len(self.batches)
        tables = (self._run_step(tables_by_unit, (), batch) for batch in self.batches)
        return shared_totals(self.resamples.run, draws, tables)

    def _score(self, batch: _Batch, draws: Draws, totals: np.ndarray | None) -> list[_Output]:
        step = score if batch.stack.is_alone else score_stack_in_turn
        return [self._run_step(step, (self.resamples.count,), batch, draws, totals)]

    def _run_step(
        self, step: Function, static: tuple[int, ...], batch: _Batch, *last_arguments: PyTree
    ) -> PyTree:
        call = batch.stack.call
        data: Sequence[PyTree]
        if not batch.stack.is_alone:
            data = batch.stack.padded(batch.size, self.padding)
        elif call.on_host:
            data = [call.padded(_place_alone(call, self.resamples.least_cells, self.padding))]
        else:
            data = [call.arrays]
        arguments = (call.metrics, *data, self.resamples.units, call.rows_each, *last_arguments)
        with naming(batch.prefix):
            return self.resamples.run(step, static, *arguments, precision=call.precision)
