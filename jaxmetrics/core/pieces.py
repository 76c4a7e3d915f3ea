"""Batches whose wide rows must never be joined into one table: `linear_logits`, and sharded ones.

Each metric is planned on the whole batch, as always. But its terms and checks are then taken from
pieces of the batch, so nothing uses the whole table, and JAX drops the code that would make it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.batch import Batch, Known, read_batch
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.plan import statistic_of
from jaxmetrics.inputs.arguments import Arrays, first_array
from jaxmetrics.inputs.faults import Check
from jaxmetrics.inputs.kind import Shapes
from jaxmetrics.inputs.linear import FEW, in_full, is_linear
from jaxmetrics.inputs.shapes import check_shapes, flatten
from jaxmetrics.inputs.types import Shape
from jaxmetrics.kernels.sums import devices_of
from jaxmetrics.kernels.tiles import Tiling
from jaxmetrics.kernels.varying import varying_like
from jaxmetrics.statistics.arithmetic import along_rows, real
from jaxmetrics.statistics.base import PyTree, Statistic, Terms
from jaxmetrics.statistics.order import Ordered
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import Mean


class _Found(NamedTuple):
    """What one metric takes from a piece. Terms and summaries go by the statistic's number."""

    checks: list[Check]
    terms: dict[int, Terms]
    summaries: dict[int, PyTree]
    rows: Rows
    is_weighted: Array
    common_fault: Array | None


def read_batches(metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]) -> list[Batch]:
    """One for each leaf of the metrics."""
    leaves = (leaf for metric in metrics for leaf in metric.leaves())
    return in_pieces([read_batch(leaf, arrays[leaf.source]) for leaf in leaves], arrays)


def in_pieces(batches: Sequence[Batch], arrays: Sequence[Arrays]) -> list[Batch]:
    """The same batches, which are of one call. Those with the same sample axes share one pass."""
    arrays = [_as_given(x) for x in arrays]
    passes: dict[tuple[Shape, Shape], dict[int, Shapes]] = {}
    for i, batch in enumerate(batches):
        data = arrays[batch.metric.source]
        if shapes := _shapes_to_cut(batch, data):
            # Padded, a host's tokens and its sequences may be equally many.
            layout = shapes.samples, first_array(data.y_pred).shape
            passes.setdefault(layout, {})[i] = shapes
    found = dict(enumerate(batches))
    for own in passes.values():
        done = _one_pass([batches[i] for i in own], arrays, list(own.values()))
        found.update(zip(own, done, strict=True))
    return list(found.values())


def _as_given(data: Arrays) -> Arrays:
    """The host's factors, which the reader has flattened and padded, as a device's would come.

    They are multiplied in the program's widest floats.
    """
    if data.format.sample_ndim is not None or not any(map(is_linear, data[:2])):
        return data
    y_true, y_pred = (jax.tree.map(real, x) if is_linear(x) else x for x in data[:2])
    where = data.where
    if data.length is not None:
        where = jnp.arange(len(y_pred), dtype=jnp.int32) < data.length
    format = data.format._replace(sample_ndim=1)
    return data._replace(y_true=y_true, y_pred=y_pred, where=where, length=None, format=format)


def _statistics(batch: Batch) -> list[Statistic]:
    return [statistic_of(need) for need in batch.plan.needs.values()]


def _shapes_to_cut(batch: Batch, data: Arrays) -> Shapes | None:
    ndim, has_factors = data.format.sample_ndim, any(map(is_linear, data[:2]))
    if ndim is None or not (has_factors or (ndim > 1 and devices_of(*jax.tree.leaves(data)) > 1)):
        return None
    shapes = check_shapes(batch.kind, in_full(data.y_true), in_full(data.y_pred), ndim)
    sizes = prod(shapes.samples), prod(shapes.predictions[0])
    if any(map(jax.export.is_symbolic_dim, sizes)) or not sizes[0] or sizes[1] <= FEW:
        return None
    if len(shapes.samples) < 2 - has_factors:
        return None
    with suppress(*[] if has_factors else [ValueError]):
        for statistic in _statistics(batch):
            statistic.require_by_row(*batch.clean[:2], batch.rows)
        if has_factors or not any(isinstance(x, Ordered) for x in _statistics(batch)):
            return shapes
    return None


def _one_pass(batches: list[Batch], arrays: Sequence[Arrays], shapes: list[Shapes]) -> list[Batch]:
    # Each device of a `shard_map` takes its own gradient of the kernel.
    arrays = varying_like(arrays, ())
    first, samples = arrays[batches[0].metric.source], shapes[0].samples
    factors = {name: x for name in ("y_true", "y_pred") if is_linear(x := getattr(first, name))}
    without: PyTree = dict.fromkeys(factors)
    width = prod(shapes[0].predictions[0]) if factors else None
    tiling, data = Tiling.of(samples, jax.tree.leaves(arrays), width), []
    for batch, shape in zip(batches, shapes, strict=True):
        x = arrays[batch.metric.source]._replace(**{k: in_full(x) for k, x in factors.items()})
        x = flatten(batch.kind, x, shape, join=False)._replace(**without)
        needs_mask = x.where is None and tiling.is_padded
        data.append(x._replace(where=jnp.ones(samples, bool)) if needs_mask else x)
    hidden = {name: _blanked(x.hidden, data[0].where) for name, x in factors.items()}

    def read(piece: PyTree) -> tuple[list[_Found], list[dict[int, Array]]]:
        logits = {name: in_full(replace(factors[name], hidden=x)) for name, x in piece[0].items()}
        own = [
            _of_piece(batch, x._replace(**logits), bool(factors))
            for batch, x in zip(batches, piece[1], strict=True)
        ]
        return [x for x, _ in own], [x for _, x in own]

    found, sums = tiling.map(read, jax.tree.map(tiling.split, (hidden, data)))
    return list(map(_joined, batches, found, sums, [tiling] * len(batches)))


def _blanked(hidden: Array, where: Array | None) -> Array:
    """A NaN in an absent row would reach the kernel's gradient."""
    if where is None:
        return hidden
    present = where.astype(bool).any(tuple(range(hidden.ndim - 1, where.ndim)))
    return jnp.where(along_rows(present, hidden), hidden, 0)


def _of_piece(whole: Batch, piece: Arrays, has_factors: bool) -> tuple[_Found, dict[int, Array]]:
    """With the sums of its means, whose gradients are cheapest if taken piece by piece."""
    batch = read_batch(whole.metric, piece, whole.kind.stream)
    cells = first_array(piece.y_pred).size - 1 if has_factors else FEW * batch.rows.size
    kept, summaries, sums = {}, {}, {}
    for i, statistic in enumerate(_statistics(whole)):
        terms = batch.terms(statistic)
        if all(x.size <= cells for x in jax.tree.leaves(terms.values)):
            kept[i] = terms
            if has_factors and isinstance(statistic, Mean) and statistic.shows_nan(*terms):
                total = statistic.summarise(*terms).sum
                sums.update({} if total.ndim else {i: total})
        elif has_factors:
            raise TypeError(
                f"{whole.metric.name} needs a number for every class of every row, so it cannot "
                "take linear_logits. Pass hidden @ kernel."
            )
        else:
            summaries[i] = statistic.summarise(*terms)
    checks, is_weighted = (
        [Check(x.fault, x.rows) for x in batch.clean.checks],
        jnp.asarray(batch.is_weighted()),
    )
    return _Found(
        checks, kept, summaries, batch.rows.whole(), is_weighted, batch.common_fault
    ), sums


def _joined(batch: Batch, found: _Found, sums: dict[int, Array], tiling: Tiling) -> Batch:
    def rows_of(stacked: Rows, weighs_anew: bool = False) -> Rows:
        if batch.rows.columns:
            return replace(jax.tree.map(tiling.join, stacked), size=batch.rows.size)
        if weighs_anew and stacked.weight is not None:
            return replace(batch.rows, weight=tiling.join(stacked.weight))
        return batch.rows

    terms, summaries = {}, {}
    for i, statistic in enumerate(_statistics(batch)):
        if i in found.terms:
            values, rows = found.terms[i]
            terms[statistic] = Terms(
                jax.tree.map(tiling.join, values), rows_of(rows, bool(batch.plan.weight))
            )
            if i in sums:
                summaries[statistic] = statistic.summarise(*terms[statistic])._replace(sum=sums[i])
        else:
            summaries[statistic] = found.summaries[i]
            for _ in range(1 + len(tiling.lanes)):
                summaries[statistic] = statistic.pooled_summary(summaries[statistic])
    return batch._replace(
        clean=batch.clean._replace(checks=jax.tree.map(tiling.join, found.checks)),
        common_fault=None if found.common_fault is None else found.common_fault.max(),
        known=Known(terms, summaries, rows_of(found.rows), found.is_weighted.any()),
    )
