"""The compiled programs that score a model or a stack, and the one that scores all stacks at once.

Each wraps the step for one model, which is `score` with resamples and `plain_answers` without.
"""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxmetrics.core.finish import outcomes_of
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Answer
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.types import Vector
from jaxmetrics.kernels.dispatch import by_platform
from jaxmetrics.kernels.draw import Draws, Seeds, in_batches
from jaxmetrics.resampling.replicates import Scored, score
from jaxmetrics.resampling.resamples import Resamples, draw
from jaxmetrics.resampling.stacks import Stack, as_one_array, with_predictions
from jaxmetrics.resampling.units import Units
from jaxmetrics.statistics.base import Function, PyTree

# A stack's metrics and arrays, which are those of its first model.
_CallData = tuple[Sequence[BoundMetric], Sequence[Arrays]]


def plain_answers(metrics: Sequence[BoundMetric], data: Sequence[Arrays]) -> list[Answer]:
    """Each metric's value without resamples, with NaN where it is undefined."""
    outcomes = outcomes_of(metrics, data, diagnose=True)
    return [outcome.answer()._replace(value=outcome.defined()) for outcome in outcomes]


def plain_answers_of_stack(
    metrics: Sequence[BoundMetric], data: Sequence[Arrays], predictions: list[Array]
) -> list[Answer]:
    """`plain_answers`, with a first axis of models."""

    def of_model(prediction: list[Array]) -> list[Answer]:
        return plain_answers(metrics, with_predictions(data, prediction))

    if any(leaf.definition.is_formula for metric in metrics for leaf in metric.leaves()):
        return lax.map(of_model, predictions)  # A user's formula need not work under `vmap`.
    return jax.vmap(of_model)(predictions)


def _score_each(
    map_models: Function,
    n_resamples: int,
    metrics: Sequence[BoundMetric],
    data: Sequence[Arrays],
    predictions: list[Array],
    *resamples: PyTree,
) -> Scored:
    """`score`, with a first axis of models. `resamples` are its arguments after the data."""

    def of_model(position: Array) -> Scored:
        arrays = with_predictions(data, [models[position] for models in predictions])
        return score(n_resamples, metrics, arrays, *resamples)

    return map_models(of_model, lax.iota(np.uint32, len(predictions[0])))


def score_stack_in_turn(*arguments: PyTree) -> Scored:
    """`score` of one model after another, since the resamples fill a CPU's vector lanes already."""
    return _score_each(lax.map, *arguments)


def score_in_one_program(stacks: Sequence[Stack], resamples: Resamples) -> list[Scored]:
    """Score every stack on all resamples, under a trace, on an accelerator or across devices."""
    static = (resamples.count, resamples.chunks.with_lanes)
    calls = [(stack.call.metrics, stack.call.arrays) for stack in stacks]
    predictions = [_stacked_predictions(stack) for stack in stacks]
    arrays = (calls, predictions, resamples.units, resamples.key, resamples.chunks.numbers)
    is_widened = any(stack.call.precision == "widened" for stack in stacks)
    run_program = partial(resamples.run, precision="widened" if is_widened else None)

    sharding = _sharding_of_models(predictions)
    if sharding is None:
        return run_program(_score_all, static, *arrays)
    # The axes are automatic, whatever the user's are, so that XLA may gather the rows.
    mesh = Mesh(sharding.mesh.devices, sharding.mesh.axis_names)
    by_model = PartitionSpec(sharding.spec[0])
    specs = tuple(by_model if x is predictions else PartitionSpec() for x in arrays)
    with jax.set_mesh(mesh):
        placed = [_put(x, NamedSharding(mesh, spec)) for x, spec in zip(arrays, specs, strict=True)]
        return run_program(_score_by_device, (specs, *static), *placed)


def _stacked_predictions(stack: Stack) -> list[Vector] | None:
    if stack.predictions is None:
        return None
    return [as_one_array(models, range(len(models))) for models in stack.predictions]


def _sharding_of_models(predictions: Sequence[list[Vector] | None]) -> NamedSharding | None:
    """The sharding of the predictions, if they are one stack whose models are spread on a mesh."""
    if len(predictions) != 1 or not predictions[0]:
        return None
    sharding = getattr(predictions[0][0], "sharding", None)
    return sharding if isinstance(sharding, NamedSharding) and any(sharding.spec[:1]) else None


def _put(tree: PyTree, sharding: NamedSharding) -> PyTree:
    return jax.tree.map(
        lambda x: jax.device_put(x, sharding) if isinstance(x, jax.Array) else x, tree
    )


def _score_by_device(
    specs: tuple[PartitionSpec, ...], n_resamples: int, with_lanes: bool, *arrays: PyTree
) -> list[Scored]:
    """`_score_all`, where each device draws the same resamples and scores the models it holds."""
    _, by_model, *_ = specs

    def on_device(*shards: PyTree) -> list[Scored]:
        return lax.all_gather(_score_all(n_resamples, with_lanes, *shards), by_model[0], tiled=True)

    on_all = jax.shard_map(on_device, in_specs=specs, out_specs=PartitionSpec(), check_vma=False)
    return on_all(*arrays)


def _score_all(
    n_resamples: int,
    with_lanes: bool,
    calls: list[_CallData],
    predictions: list[list[Array] | None],
    units: Units,
    key: Array,
    numbers: Array,
) -> list[Scored]:
    """Draw one chunk of resamples after another, and score every stack on each."""

    def score_stack(call: _CallData, stacked: list[Array] | None, draws: Draws) -> Scored:
        metrics, data = call
        if stacked is None:
            return score(n_resamples, metrics, data, units, None, draws)
        cells = numbers.shape[1] * sum(array.size for array in jax.tree.leaves(data))

        def map_models(fn: Function, positions: Array) -> Scored:
            several_at_once = partial(in_batches, fn, cells=cells)
            return by_platform(positions, cpu=partial(lax.map, fn), accelerator=several_at_once)

        return _score_each(map_models, n_resamples, metrics, data, stacked, units, None, draws)

    def score_chunk(chunk: Array) -> list[Scored]:
        draws = draw(with_lanes, Seeds.of(key, chunk), units)
        return [score_stack(call, x, draws) for call, x in zip(calls, predictions, strict=True)]

    join_each_model = jax.vmap(_join_chunks, in_axes=1)
    return [
        _join_chunks(scored) if stacked is None else join_each_model(scored)
        for scored, stacked in zip(lax.map(score_chunk, numbers), predictions, strict=True)
    ]


def _join_chunks(scored: Scored) -> Scored:
    """Remove a first axis of chunks. The first of them begins with the original sample."""
    return Scored(
        first=jax.tree.map(lambda x: x[0], scored.first),
        replicates=jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), scored.replicates),
    )
