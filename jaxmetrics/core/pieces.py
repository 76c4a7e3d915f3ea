"""Batches whose wide rows must never be joined into one table: `linear_logits`, and sharded ones.

Each metric is planned on the whole batch, as always. But its terms and checks are then taken from
pieces of the batch, so nothing uses the whole table, and JAX drops the code that would make it.

A piece is a block of rows for `linear_logits`, and a device's share for sharded sample axes.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.batch import Batch, FromPieces, read_batch
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.plan import statistic_of
from jaxmetrics.inputs.call_data import Arrays, first_array
from jaxmetrics.inputs.faults import Check
from jaxmetrics.inputs.kinds.kind import Shapes
from jaxmetrics.inputs.linear_logits import MOST_WHOLE_COLUMNS, LinearLogits, in_full, is_linear
from jaxmetrics.inputs.shapes import check_shapes, flatten
from jaxmetrics.inputs.types import Shape
from jaxmetrics.kernels.mesh_lanes import Classes
from jaxmetrics.kernels.reductions import devices_of
from jaxmetrics.kernels.tiles import Tiling, default_block_rows
from jaxmetrics.kernels.varying import varying_like
from jaxmetrics.statistics.arithmetic import along_rows, real
from jaxmetrics.statistics.base import PyTree, Statistic, Terms
from jaxmetrics.statistics.order import Ordered
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import Mean

# The sum of the terms of each of a metric's means, by the statistic's place in the plan.
_Sums = dict[int, Array]


class _Piece(NamedTuple):
    """The inputs of one piece."""

    hidden: dict[str, Array]  # For each argument that is `linear_logits`, the rows of its factor.
    arrays: list[Arrays]  # Each metric's other arguments.


class _Extract(NamedTuple):
    """What one metric takes from a piece. Statistics go by their place in the plan.

    Each statistic has its terms here, or else its summary if the terms are too wide to be kept.
    """

    checks: list[Check]
    terms: dict[int, Terms]
    summaries: dict[int, PyTree]
    whole_rows: Rows
    is_weighted: Array
    common_fault: Array | None


def read_batches(metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]) -> list[Batch]:
    """A batch for each leaf of the metrics."""
    leaves = [leaf for metric in metrics for leaf in metric.leaves()]
    return in_pieces([read_batch(leaf, arrays[leaf.source]) for leaf in leaves], arrays)


def in_pieces(batches: Sequence[Batch], arrays: Sequence[Arrays]) -> list[Batch]:
    """The batches of one call, of which those that need it have been read in pieces.

    Batches with the same sample axes share one pass over the pieces.
    """
    arrays = [_host_factors_as_on_device(data) for data in arrays]
    passes: dict[tuple[Shape, Shape], dict[int, Shapes]] = {}
    for index, batch in enumerate(batches):
        data = arrays[batch.metric.source]
        if _linear_arguments(data):
            shapes = _shapes_of_linear_logits(batch, data)
        else:
            shapes = _shapes_of_sharded_samples(batch, data)
        if shapes is not None:
            # Once they are padded, a host's tokens and its sequences may be equally many. So the
            # samples alone do not tell two layouts apart.
            layout = (shapes.samples, first_array(data.y_pred).shape)
            passes.setdefault(layout, {})[index] = shapes

    results = list(batches)
    for shapes_by_index in passes.values():
        members = [batches[index] for index in shapes_by_index]
        members = _read_in_one_pass(members, arrays, list(shapes_by_index.values()))
        for index, batch in zip(shapes_by_index, members, strict=True):
            results[index] = batch
    return results


def _linear_arguments(data: Arrays) -> dict[str, LinearLogits]:
    """Those of the truth and the prediction that are `linear_logits`, by their field's name."""
    arguments = {"y_true": data.y_true, "y_pred": data.y_pred}
    return {name: argument for name, argument in arguments.items() if is_linear(argument)}


def _host_factors_as_on_device(data: Arrays) -> Arrays:
    """Give the host's `linear_logits`, which have been flattened and padded, a device's form.

    They are multiplied in the program's widest floats.
    """
    is_from_host = data.format.sample_ndim is None
    linear = _linear_arguments(data)
    if not is_from_host or not linear:
        return data
    data = data._replace(**{name: jax.tree.map(real, x) for name, x in linear.items()})
    where = data.where
    if data.length is not None:
        where = jnp.arange(len(data.y_pred), dtype=jnp.int32) < data.length
    return data._replace(where=where, length=None, format=data.format._replace(sample_ndim=1))


def _statistics(batch: Batch) -> list[Statistic]:
    return [statistic_of(need) for need in batch.plan.needs.values()]


# Which batches are read in pieces.


def _shapes_of_linear_logits(batch: Batch, data: Arrays) -> Shapes | None:
    """The shapes of `linear_logits` that are to be read in blocks, and otherwise None."""
    shapes = _shapes_if_wide(batch, data)
    if shapes is None or not shapes.samples:
        return None
    _require_terms_by_row(batch)
    return shapes


def _shapes_of_sharded_samples(batch: Batch, data: Arrays) -> Shapes | None:
    """The shapes of a batch that is to be read on each device's share, and otherwise None.

    XLA would gather the whole batch to join two sample axes that are sharded. That is only slower,
    so a metric that cannot be read in pieces is left to it.
    """
    sample_ndim = data.format.sample_ndim
    if sample_ndim is None or sample_ndim < 2 or devices_of(*jax.tree.leaves(data)) <= 1:
        return None
    shapes = _shapes_if_wide(batch, data)
    if shapes is None or len(shapes.samples) < 2:
        return None
    try:
        _require_terms_by_row(batch)
    except ValueError:
        return None
    sorts_rows = any(isinstance(statistic, Ordered) for statistic in _statistics(batch))
    return None if sorts_rows else shapes


def _shapes_if_wide(batch: Batch, data: Arrays) -> Shapes | None:
    """None if there are no rows, if they are narrow, or if the sizes are symbolic."""
    sample_ndim = data.format.sample_ndim
    assert sample_ndim is not None
    shapes = check_shapes(batch.kind, in_full(data.y_true), in_full(data.y_pred), sample_ndim)
    num_rows = prod(shapes.samples)
    width = prod(shapes.predictions[0])
    if jax.export.is_symbolic_dim(num_rows) or jax.export.is_symbolic_dim(width):
        return None
    return shapes if num_rows and width > MOST_WHOLE_COLUMNS else None


def _require_terms_by_row(batch: Batch) -> None:
    for statistic in _statistics(batch):
        statistic.require_by_row(batch.clean.y_true, batch.clean.y_pred, batch.rows)


# The pass over the pieces.


def _read_in_one_pass(
    batches: list[Batch], arrays: Sequence[Arrays], shapes: list[Shapes]
) -> list[Batch]:
    # Each device of a `shard_map` takes its own gradient of the kernel.
    arrays = varying_like(arrays, ())
    linear = _linear_arguments(arrays[batches[0].metric.source])
    tiling = _tiling(shapes[0], jax.tree.leaves(arrays), list(linear.values()))
    to_split = [
        _arrays_to_split(batch, arrays[batch.metric.source], batch_shapes, linear, tiling)
        for batch, batch_shapes in zip(batches, shapes, strict=True)
    ]
    hidden = {
        name: _blank_absent_rows(jnp.asarray(x.hidden), to_split[0].where)
        for name, x in linear.items()
    }
    pieces = jax.tree.map(tiling.split, _Piece(hidden, to_split))

    def read_piece(piece: _Piece) -> tuple[list[_Extract], list[_Sums]]:
        return _read_block(batches, linear, piece) if linear else _read_share(batches, piece)

    extracts, sums = tiling.map(read_piece, pieces)
    return [
        _with_extracts(batch, extracts[index], sums[index], tiling)
        for index, batch in enumerate(batches)
    ]


def _tiling(shapes: Shapes, arrays: list[Array], linear: list[LinearLogits]) -> Tiling:
    if not linear:
        return Tiling.in_one_step(shapes.samples, arrays)
    block_rows = _block_rows(linear, width=prod(shapes.predictions[0]))
    class_axes = {name for logits in linear for name in logits.class_axes}
    classes = Classes(size=linear[0].shape[-1], mesh_axes=class_axes)
    return Tiling.in_blocks(shapes.samples, arrays, block_rows, classes)


def _block_rows(linear: list[LinearLogits], width: int) -> int:
    """A metric's row has `width` logits, and may be a whole sequence. The user counts tokens."""
    limits = [x.block_rows * x.shape[-1] for x in linear if x.block_rows is not None]
    if limits:
        return max(min(limits) // width, 1)
    return default_block_rows(max(len(x.kernel) for x in linear), width)


def _arrays_to_split(
    batch: Batch, data: Arrays, shapes: Shapes, linear: dict[str, LinearLogits], tiling: Tiling
) -> Arrays:
    """A metric's arrays in clean shapes, without the logits, which each piece makes for itself."""
    data = data._replace(**{name: in_full(logits) for name, logits in linear.items()})
    data = flatten(batch.kind, data, shapes, join=False)
    no_logits: PyTree = dict.fromkeys(linear)
    data = data._replace(**no_logits)
    if data.where is None and tiling.is_padded:  # The rows that fill the last piece get False.
        data = data._replace(where=jnp.ones(tiling.samples, bool))
    return data


def _blank_absent_rows(hidden: Array, where: Array | None) -> Array:
    """A NaN in an absent row would reach the kernel's gradient."""
    if where is None:
        return hidden
    cell_axes = tuple(range(hidden.ndim - 1, where.ndim))
    is_present = where.astype(bool).any(cell_axes)
    return jnp.where(along_rows(is_present, hidden), hidden, 0)


def _read_block(
    batches: list[Batch], linear: dict[str, LinearLogits], piece: _Piece
) -> tuple[list[_Extract], list[_Sums]]:
    """Multiply out one block of `linear_logits`, and let every metric read it."""
    logits = {name: in_full(replace(linear[name], hidden=x)) for name, x in piece.hidden.items()}
    extracts = []
    sums = []
    for whole, arrays in zip(batches, piece.arrays, strict=True):
        extract, sums_of_means = _extract_from_block(whole, arrays._replace(**logits))
        extracts.append(extract)
        sums.append(sums_of_means)
    return extracts, sums


def _extract_from_block(whole: Batch, arrays: Arrays) -> tuple[_Extract, _Sums]:
    """The means are summed here too, as their gradients are cheapest while the block is at hand."""
    block = read_batch(whole.metric, arrays, whole.kind.stream)
    num_logits = first_array(arrays.y_pred).size
    kept_terms = {}
    sums = {}
    for place, statistic in enumerate(_statistics(whole)):
        terms = block.terms(statistic)
        if _largest_size(terms) >= num_logits:
            raise TypeError(
                f"{whole.metric.name} needs a number for every class of every row, so it cannot "
                "take linear_logits. Pass hidden @ kernel."
            )
        kept_terms[place] = terms
        if isinstance(statistic, Mean) and statistic.shows_nan(*terms):
            total = statistic.summarise(*terms).sum
            if total.ndim == 0:
                sums[place] = total
    return _extract(block, kept_terms, summaries={}), sums


def _read_share(batches: list[Batch], piece: _Piece) -> tuple[list[_Extract], list[_Sums]]:
    """Let every metric read one device's share of the samples. Nothing is summed at once."""
    extracts = [
        _extract_from_share(whole, arrays)
        for whole, arrays in zip(batches, piece.arrays, strict=True)
    ]
    return extracts, [{} for _ in batches]


def _extract_from_share(whole: Batch, arrays: Arrays) -> _Extract:
    """Narrow terms are kept. Wide ones are summarised on the device that holds them."""
    share = read_batch(whole.metric, arrays, whole.kind.stream)
    kept_terms = {}
    summaries = {}
    for place, statistic in enumerate(_statistics(whole)):
        terms = share.terms(statistic)
        if _largest_size(terms) <= MOST_WHOLE_COLUMNS * share.rows.size:
            kept_terms[place] = terms
        else:
            summaries[place] = statistic.summarise(*terms)
    return _extract(share, kept_terms, summaries)


def _largest_size(terms: Terms) -> int:
    return max((array.size for array in jax.tree.leaves(terms.values)), default=0)


def _extract(piece: Batch, terms: dict[int, Terms], summaries: dict[int, PyTree]) -> _Extract:
    return _Extract(
        checks=[Check(check.fault, check.rows) for check in piece.clean.checks],
        terms=terms,
        summaries=summaries,
        is_weighted=jnp.asarray(piece.is_weighted()),
        whole_rows=piece.rows.whole(),
        common_fault=piece.common_fault,
    )


# From the pieces back to the batch.


def _with_extracts(batch: Batch, stacked: _Extract, sums: _Sums, tiling: Tiling) -> Batch:
    """The batch, with the terms and checks of all its pieces in place of its own."""
    terms = {}
    summaries = {}
    for place, statistic in enumerate(_statistics(batch)):
        if place not in stacked.terms:
            summaries[statistic] = _pool(statistic, stacked.summaries[place], tiling)
            continue
        values, rows = stacked.terms[place]
        terms[statistic] = Terms(
            values=jax.tree.map(tiling.join, values),
            rows=_join_rows(batch, rows, tiling, weighs_anew=batch.plan.weight is not None),
        )
        if place in sums:
            summaries[statistic] = statistic.summarise(*terms[statistic])._replace(sum=sums[place])
    return batch._replace(
        clean=batch.clean._replace(checks=jax.tree.map(tiling.join, stacked.checks)),
        common_fault=None if stacked.common_fault is None else stacked.common_fault.max(),
        from_pieces=FromPieces(
            terms=terms,
            summaries=summaries,
            whole_rows=_join_rows(batch, stacked.whole_rows, tiling, weighs_anew=False),
            is_weighted=stacked.is_weighted.any(),
        ),
    )


def _pool(statistic: Statistic, stacked: PyTree, tiling: Tiling) -> PyTree:
    """Merge the pieces' summaries, which lie on an axis of steps and on the axes of the lanes."""
    for _ in range(1 + len(tiling.lanes)):
        stacked = statistic.pooled_summary(stacked)
    return stacked


def _join_rows(batch: Batch, stacked: Rows, tiling: Tiling, weighs_anew: bool) -> Rows:
    """The batch's own rows serve, unless they go by cell or a statistic has changed the weights."""
    if batch.rows.columns:
        return replace(jax.tree.map(tiling.join, stacked), size=batch.rows.size)
    if weighs_anew and stacked.weight is not None:
        return replace(batch.rows, weight=tiling.join(stacked.weight))
    return batch.rows
