"""`present`: turns a program's finished arrays into the result that the caller gets."""

from functools import partial
from operator import itemgetter

import jax
import numpy as np

from jaxmetrics.core.call import Call
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import to_host
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Names
from jaxmetrics.statistics.base import PyTree


def present(
    metric: BoundMetric, schema: Schema, value: PyTree, on_host: bool, axis: int = 0
) -> PyTree:
    """One metric's result. If its groups have labels, it is a dict by label.

    `axis` is the one on which the value has its groups.
    """
    if schema.groups is not None and metric.num_groups is not None:
        return _present_by_group(metric, schema.groups, schema.classes, value, on_host, axis)
    return _present_value(metric, schema.classes, value, on_host)


def _present_value(
    metric: BoundMetric, classes: Names | None, value: PyTree, on_host: bool
) -> PyTree:
    if on_host:
        value = to_host(value)
    if metric.parts:
        return value
    format_result = metric.definition.present
    if format_result is None:
        return value
    return unguarded(format_result, value, metric.options, classes)


def _present_by_group(
    metric: BoundMetric,
    labels: Names,
    classes: Names | None,
    value: PyTree,
    on_host: bool,
    axis: int,
) -> dict[object, PyTree]:
    """The value may have spare groups at its end, which have no label and are dropped."""
    if on_host:
        value = jax.device_get(value)
    is_a_number_each = type(value) is np.ndarray and value.ndim == 1
    if is_a_number_each and not metric.definition.present:
        # There may be many groups, and this is much faster than the loop below.
        return dict(zip(labels, value.tolist(), strict=False))
    earlier_axes = (slice(None),) * axis
    results = {}
    for index, label in enumerate(labels):
        take_group = partial(unguarded, itemgetter((*earlier_axes, index)))
        results[label] = _present_value(metric, classes, jax.tree.map(take_group, value), on_host)
    return results


def in_input_precision(call: Call, result: PyTree) -> PyTree:
    """The host computes in float64, but arrays of errors are float32 if the data came so."""
    if type(result) is np.ndarray:
        return result.astype(np.float32) if _keeps_float32(call) else result
    if not isinstance(result, dict):
        return result
    holds_only_floats = set(map(type, result.values())) == {float}
    if holds_only_floats:
        return result
    return {key: in_input_precision(call, entry) for key, entry in result.items()}


def _keeps_float32(call: Call) -> bool:
    if not call.metrics[0].definition.kind.keeps_precision:
        return False
    arrays = call.arrays[0]
    data = jax.tree.leaves((arrays.y_true, arrays.y_pred))
    return all(array.dtype == np.float32 for array in data)
