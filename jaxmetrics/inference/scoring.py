"""The library's metrics of every model, one at a time or in batches, on cores or on devices."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.estimate import Estimate
from jaxmetrics.core.finish import outcomes_of
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Answer
from jaxmetrics.core.padding import SMALL_CELLS, Padding
from jaxmetrics.core.placement import place
from jaxmetrics.core.runner import run
from jaxmetrics.inference.draws import Drawing, SharedSize, draw
from jaxmetrics.inference.parallel import in_threads, shared_totals
from jaxmetrics.inference.replicates import Scored, score, tables_by_unit
from jaxmetrics.inference.stacks import STACK_FROM, Stack, joined, predictions_in, with_predictions
from jaxmetrics.inference.study import Study
from jaxmetrics.inference.units import Units
from jaxmetrics.inputs.arguments import Arrays
from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.draw import Draws, in_batches
from jaxmetrics.kernels.threads import cores
from jaxmetrics.statistics.base import Function, PyTree

Reporter = Callable[[float], None]
ByModel = dict[str, Sequence[Estimate]]  # With one for each of the library's metrics.
# From so many models and units on, one product for all models earns back its compilation.
SHARING_MODELS, SHARING_UNITS = 4, 2**14
THREADS_FROM = 2**18  # The cells of all models.


class _Batch(NamedTuple):
    """What one run of a program scores. A `size` of 1 is a model alone."""

    stack: Stack
    size: int
    prefix: str  # An error in tracing is as much the first model's as any other's.


def _batches(study: Study, padding: SharedSize, alone: bool = False) -> list[_Batch]:
    sizes = [1 if alone else x.batch_size(padding.least_rows) for x in study.stacks]
    return [
        _Batch(x, size, study.prefix(x.names[0]))
        for stack, size in zip(study.stacks, sizes, strict=True)
        for x in stack.split(size)
    ]


def without_resamples(
    study: Study, padding: SharedSize, report: Reporter, threads: bool
) -> ByModel:
    """On the host."""

    def of_batch(stack: Stack, size: int, prefix: str) -> list[Sequence[Estimate]]:
        call = stack.call
        with naming(prefix):
            if size == 1:
                small = max(padding.least_rows, SMALL_CELLS)
                sizes = Padding(small, padding.coarse, not call.may_pad)
                placement = place(call.arrays, on_host=True, padding=sizes)
                own = run(_defined, (), call.metrics, call.padded(placement), placement=placement)
                return [[Estimate.alone(*x) for x in jax.device_get(own)]]
            arrays, tables = stack.padded(size, *padding)
            # It is compiled cheaply for as long as the smallest stack would be, model by model.
            cells = tables[0].size // STACK_FROM
            answers = run(
                _all_defined,
                (),
                call.metrics,
                arrays,
                tables,
                placement=place(on_host=True, size=cells),
            )
        each = (_unstacked(x, len(stack.names)) for x in answers)
        return list(zip(*([Estimate.alone(*x) for x in y] for y in each), strict=True))

    batches, found = _batches(study, padding), ByModel()
    cells = sum(len(x.names) * predictions_in(x.call.arrays)[0].size for x in study.stacks)
    workers = cores() if threads and cells > THREADS_FROM else 1
    for batch, own in zip(batches, in_threads(of_batch, batches, workers), strict=True):
        if found:
            report(len(found) / len(study.predictions))
        found.update(zip(batch.stack.names, own, strict=True))
    return found


def _defined(metrics: Sequence[BoundMetric], data: Sequence[Arrays]) -> list[Answer]:
    outcomes = outcomes_of(metrics, data, diagnose=True)
    return [x.answer()._replace(value=x.defined()) for x in outcomes]


def _all_defined(
    metrics: Sequence[BoundMetric], data: Sequence[Arrays], predictions: list[Array]
) -> list[Answer]:
    def one(own: list[Array]) -> list[Answer]:
        return _defined(metrics, with_predictions(data, own))

    if any(y.definition.is_formula for x in metrics for y in x.leaves()):
        return lax.map(one, predictions)  # A user's formula need not work under `vmap`.
    return jax.vmap(one)(predictions)


def _unstacked(tree: PyTree, count: int, axis: int = 0) -> Iterator[PyTree]:
    """On the host: the first so many entries along an axis of models, which a constant lacks."""
    leaves, structure = jax.tree.flatten(tree)
    each = (
        np.moveaxis(np.asarray(x), axis, 0)[:count] if np.ndim(x) else [x] * count for x in leaves
    )
    return (jax.tree.unflatten(structure, x) for x in zip(*each, strict=True))


def on_resamples(study: Study, drawing: Drawing, padding: SharedSize, report: Reporter) -> ByModel:
    scored = (
        _at_once(study.stacks, drawing)
        if drawing.is_staged
        else _in_parts(study, drawing, padding, report)
    )
    found = ByModel()
    for stack, chunks in scored:
        found.update(zip(stack.names, _estimates(stack, chunks, drawing), strict=True))
    return found


def _estimates(stack: Stack, chunks: list[Scored], drawing: Drawing) -> list[Sequence[Estimate]]:
    """For each model. Those of a stack are joined on the host, as if they were one result."""
    if is_stack := stack.predictions is not None:
        chunks = jax.tree.map(lambda x: np.moveaxis(np.asarray(x), 0, -1), chunks)
    own = [
        drawing.estimate(
            answer.value,
            [x.replicates[i] for x in chunks],
            scales,
            design,
            answer.diagnostics,
            fetched=is_stack,
        )
        for i, (answer, scales, design) in enumerate(chunks[0].first)
    ]
    if not is_stack:
        return [own]
    each = (_unstacked(x[:-1], len(stack.names), -1) for x in own)
    return list(zip(*([Estimate(*x) for x in y] for y in each), strict=True))


def _score_each(
    mapped: Function,
    n_resamples: int,
    metrics: Sequence[BoundMetric],
    data: Sequence[Arrays],
    predictions: list[Array],
    *more: PyTree,
) -> Scored:
    """`score`, with a first axis of models."""

    def one(place: Array) -> Scored:
        own = with_predictions(data, [x[place] for x in predictions])
        return score(n_resamples, metrics, own, *more)

    return mapped(one, lax.iota(np.uint32, len(predictions[0])))


def _at_once(stacks: Sequence[Stack], drawing: Drawing) -> list[tuple[Stack, list[Scored]]]:
    """In one program: under a trace, on an accelerator or across devices."""
    static = drawing.count, drawing.chunks.with_lanes
    shared = drawing.units, drawing.key, drawing.chunks.numbers
    predictions = [
        x.predictions and [joined(y, range(len(y))) for y in x.predictions] for x in stacks
    ]
    arrays = [x.call[:2] for x in stacks], predictions, *shared
    run = partial(
        drawing.run,
        precision="widened" if any(x.call.precision == "widened" for x in stacks) else None,
    )
    sharding = getattr(predictions[0][0], "sharding", None) if predictions[0] else None
    if len(stacks) == 1 and isinstance(sharding, NamedSharding) and any(sharding.spec[:1]):
        # With automatic axes, whatever the user's are, so that XLA may gather the rows.
        mesh = Mesh(sharding.mesh.devices, sharding.mesh.axis_names)
        specs = PartitionSpec(), PartitionSpec(sharding.spec[0]), *[PartitionSpec()] * 3
        with jax.set_mesh(mesh):
            placed = (
                _placed(x, NamedSharding(mesh, y)) for x, y in zip(arrays, specs, strict=True)
            )
            scored = run(_score_by_device, (specs, *static), *placed)
    else:
        scored = run(_score_all, static, *arrays)
    return [(x, [y]) for x, y in zip(stacks, scored, strict=True)]


def _placed(tree: PyTree, sharding: NamedSharding) -> PyTree:
    return jax.tree.map(
        lambda x: jax.device_put(x, sharding) if isinstance(x, jax.Array) else x, tree
    )


def _score_by_device(
    specs: tuple[PartitionSpec, ...], n_resamples: int, with_lanes: bool, *arrays: PyTree
) -> list[Scored]:
    """Each device draws the same resamples, and scores the models that it holds."""

    def own(*arrays: PyTree) -> list[Scored]:
        return lax.all_gather(_score_all(n_resamples, with_lanes, *arrays), specs[1][0], tiled=True)

    return jax.shard_map(own, in_specs=specs, out_specs=PartitionSpec(), check_vma=False)(*arrays)


def _score_all(
    n_resamples: int,
    with_lanes: bool,
    calls: PyTree,
    predictions: list[list[Array] | None],
    units: Units,
    key: Array,
    numbers: Array,
) -> list[Scored]:
    def of_stack(call: PyTree, own: list[Array] | None, draws: Draws) -> Scored:
        metrics, data = call
        if own is None:
            return score(n_resamples, metrics, data, units, None, draws)
        cells = numbers.shape[1] * sum(x.size for x in jax.tree.leaves(data))

        def mapped(fn: Function, places: Array) -> Scored:
            many = partial(in_batches, fn, cells=cells)
            return by_platform(places, cpu=partial(lax.map, fn), accelerator=many)

        return _score_each(mapped, n_resamples, metrics, data, own, units, None, draws)

    def of_chunk(numbers: Array) -> list[Scored]:
        draws = draw(with_lanes, key, numbers, units)
        return [of_stack(*x, draws) for x in zip(calls, predictions, strict=True)]

    def of_chunks(scored: Scored) -> Scored:
        return Scored(
            jax.tree.map(lambda x: x[0], scored.first),
            jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), scored.replicates),
        )

    return [
        of_chunks(x) if own is None else jax.vmap(of_chunks, in_axes=1)(x)
        for x, own in zip(lax.map(of_chunk, numbers), predictions, strict=True)
    ]


def _score_in_turn(*arguments: PyTree) -> Scored:
    """The resamples fill a CPU's vector lanes already."""
    return _score_each(lax.map, *arguments)


def _in_parts(
    study: Study, drawing: Drawing, padding: SharedSize, report: Reporter
) -> list[tuple[Stack, list[Scored]]]:
    """On a CPU, each batch on each chunk is a task for one of its cores."""
    numbers, with_lanes, workers, at_once = drawing.chunks
    is_long = len(drawing.units.size) >= SHARING_UNITS
    batches = _batches(study, padding, alone=is_long)

    def of_batch(batch: _Batch, step: Function, static: tuple[int, ...], *more: PyTree) -> PyTree:
        call = batch.stack.call
        arrays: tuple[PyTree, ...] = (call.arrays,)
        if batch.size > 1:
            step, arrays = _score_in_turn, batch.stack.padded(batch.size, *padding)
        elif call.on_host:
            sizes = Padding(drawing.small, padding.coarse, not call.may_pad)
            arrays = (call.padded(place(call.arrays, on_host=True, padding=sizes)),)
        with naming(batch.prefix):
            return drawing.run(
                step,
                static,
                call.metrics,
                *arrays,
                drawing.units,
                call.rows_each,
                *more,
                precision=call.precision,
            )

    def tasks_for(draws: Draws) -> list[tuple[PyTree, ...]]:
        totals: list[PyTree] = [None] * len(batches)
        if len(batches) >= SHARING_MODELS and is_long and with_lanes:
            totals = shared_totals(
                drawing.run, draws, (of_batch(x, tables_by_unit, ()) for x in batches)
            )
        return [
            (x, score, (drawing.count,), draws, y) for x, y in zip(batches, totals, strict=True)
        ]

    found: list[Scored] = []
    for start in range(0, len(numbers), at_once):
        wave = [(x, with_lanes) for x in numbers[start : start + at_once]]
        tasks = [
            task for x in list(in_threads(drawing.draw, wave, workers)) for task in tasks_for(x)
        ]
        for own in in_threads(of_batch, tasks, workers):
            if found:
                report(len(found) / (len(batches) * len(numbers)))
            found.append(own)
        del tasks
    return [(x.stack, found[i :: len(batches)]) for i, x in enumerate(batches)]
