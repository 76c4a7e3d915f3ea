"""A result for each class, output or group, split into single numbers that the schema names."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import jax
import numpy as np

from jaxmetrics.core.entry_labels import labels_of_entries
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Label, Shape
from jaxmetrics.reports.entries import Part
from jaxmetrics.resampling.foreign import Foreign
from jaxmetrics.uncertainty.estimate import Estimate


def parts_of(
    name: str, metric: BoundMetric | Foreign, estimate: Estimate, schema: Schema
) -> dict[Part, Estimate]:
    """Each entry of a metric's result, under its labels. A single number has the labels `()`."""
    shape = getattr(estimate.value, "shape", None)
    if shape == ():
        return {(): estimate}
    if isinstance(metric, Foreign):
        if shape and estimate.value.size == 1:
            return {(): estimate}
        raise ValueError(
            f"A table needs one number from {name!r}, which is no jaxmetrics metric, and so does "
            "not say what the entries of its result stand for."
        )
    axes = _labels_of_axes(name, metric, schema, shape)
    positions = np.ndindex(*map(len, axes))
    # The reason is text, which is no array to fetch.
    on_host = jax.device_get(estimate._replace(reason=None))  # type: ignore[arg-type]
    return {
        part: _entry(on_host, position)
        for part, position in zip(product(*axes), positions, strict=True)
    }


def _labels_of_axes(
    name: str, metric: BoundMetric, schema: Schema, shape: Shape | None
) -> list[Sequence[Label | None]]:
    """The labels along a result's axis of groups and its axis of classes or outputs, if any."""
    group_axes = 1 if metric.num_groups else 0
    if shape is None or len(shape) > group_axes + 1:
        raise ValueError(
            f"A table needs one number from {name!r}, or one for each class, output or group, not "
            "a matrix or several arrays."
        )
    axes: list[Sequence[Label | None]] = []
    filled_shape = list(shape)
    if metric.num_groups:
        groups = schema.groups or range(shape[0])
        axes.append(groups)
        # A call adds empty groups at the end, so that few numbers of them are compiled for.
        filled_shape[0] = min(shape[0], len(groups))
    if len(shape) > group_axes:
        labels = labels_of_entries(metric, schema, shape[-1])
        axes.append([f"[{i}]" for i in range(shape[-1])] if labels is None else labels)
    labelled_shape = tuple(map(len, axes))
    if labelled_shape != tuple(filled_shape):
        raise ValueError(
            f"{name!r} has a result of shape {shape}, but its classes, outputs or groups make "
            f"{labelled_shape}. Fix them with labels=, or pass the groups as by=."
        )
    return axes


def _entry(result: Estimate, position: tuple[int, ...]) -> Estimate:
    """The estimate of one entry of an array."""

    def entry_of(array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, result.value.shape)[position]

    diagnostics = []
    for notes in result.diagnostics:
        is_by_group = notes.grouped and len(notes.codes) == len(result.value)
        if is_by_group:
            notes = replace(notes, codes=notes.codes[position[0]], grouped=False)
        diagnostics.append(notes)
    return Estimate(
        value=entry_of(result.value),
        defined=entry_of(result.defined),
        replicates=None if result.replicates is None else result.replicates[:, *position],
        bases=jax.tree.map(entry_of, result.bases),
        diagnostics=tuple(diagnostics),
        bounds=jax.tree.map(entry_of, result.bounds),
    )
