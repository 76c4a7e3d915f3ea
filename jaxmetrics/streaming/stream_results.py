"""The Python side of finishing a stream: where that runs, and how the results are presented."""

from collections.abc import Hashable, Sequence
from typing import Literal

import jax
import numpy as np
from jax import Array

from jaxmetrics.core.devices import has_float64
from jaxmetrics.core.diagnostics import Diagnostics, announce, prefix_of
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Answer, spoil, with_nan_for_counts
from jaxmetrics.core.placement import place
from jaxmetrics.core.present import present
from jaxmetrics.inputs.call_data import is_traced
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Names, Number, Results, Vector
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.streaming import exact, format, resample_estimates, result_steps
from jaxmetrics.streaming.compatibility import require_paired
from jaxmetrics.streaming.contents import StreamContents
from jaxmetrics.streaming.format import Flag
from jaxmetrics.uncertainty.distributions import LEVEL
from jaxmetrics.uncertainty.estimate import Estimate, summarise_and_warn
from jaxmetrics.uncertainty.intervals import METHOD, Method

OnError = Literal["raise", "nan"]


def compute(contents: StreamContents, host: bool, on_error: OnError) -> Results:
    """The results, as `Stream.compute` gives them."""
    if not host:
        return _present_values(contents, _finish(contents, result_steps.results), host=False)
    _require_concrete(contents)
    is_unweighted = not format.has_flag(np.asarray(contents.flags), Flag.WEIGHTED).any()
    answers = finish_on_host(contents, result_steps.answers, is_unweighted)
    return _report_answers(contents, answers, on_error)


def error_bounds(contents: StreamContents, host: bool) -> tuple[Results, Results]:
    """The low and the high results, as `Stream.error_bounds` gives them."""
    if host:
        low, high = finish_on_host(contents, result_steps.bounds)
        return _report_answers(contents, low), _report_answers(contents, high)
    low, high = _finish(contents, result_steps.result_bounds)
    return _present_values(contents, low, host=False), _present_values(contents, high, host=False)


def summarise_resamples(
    contents: StreamContents,
    other: StreamContents | None,
    level: Number,
    method: Method,
    host: bool,
) -> Results:
    """Each metric's `Interval`, or its `Comparison` with another stream. Both have a key."""
    level = LEVEL.read("confidence_level", level)
    method = METHOD.read("method", method)
    are_paired = None if other is None else require_paired(contents, other)
    models = [contents] if other is None else [contents, other]
    estimates_by_model = [resampled_estimates(model, host) for model in models]

    options = contents.settings.options
    prefixes_and_groups = [("", options.groups)] * len(models)
    results = {}
    for name, metric, *estimates in zip(
        options.names, options.metrics, *estimates_by_model, strict=True
    ):
        summary = summarise_and_warn(
            name, metric, estimates, prefixes_and_groups, level, method, host
        )
        results[name] = _present_summary(contents, metric, summary, are_paired, host)
    return _lone_or_by_name(results)


def resampled_estimates(contents: StreamContents, host: bool) -> list[Estimate]:
    """Each metric's estimate, for a stream that has a key."""
    if host:
        finished = jax.device_get(finish_on_host(contents, resample_estimates.estimates))
    else:
        finished = _finish(contents, resample_estimates.estimates)
    return [Estimate(*arrays) for arrays in finished]


def _present_summary(
    contents: StreamContents,
    metric: BoundMetric,
    summary: PyTree,
    are_paired: Array | None,
    host: bool,
) -> PyTree:
    """Present each field of an `Interval` or a `Comparison` as the metric's result would be."""
    fields = list(summary)
    if are_paired is not None:  # A trace cannot raise, so unpaired streams give NaN.
        fields = [spoil(field, ~are_paired) for field in fields]
    schema = Schema(groups=contents.settings.options.groups if host else None)
    group_axis = len(contents.stack_shape)
    return type(summary)(*(present(metric, schema, field, host, group_axis) for field in fields))


def _finish(contents: StreamContents, step: Function) -> PyTree:
    """Run a finishing step where the state is, or on the host's CPU if it has exact rows."""
    leaves = _leaves_to_finish(contents)
    has_exact_rows = contents.exact_rows is not None
    if has_exact_rows and any(leaf.dtype == np.float64 for leaf in leaves):
        leaves = jax.device_get(leaves)
        flags = format.with_flags(np.asarray(format.flags_of(leaves)), Flag.ROUNDED)
        leaves = format.replace_flags(leaves, flags)
        placement = place(precision="widened")
    else:
        placement = place(others=leaves, size=contents.layout.capacity)
    return contents.run(step, leaves, placement=placement)


def finish_on_host(contents: StreamContents, step: Function, *static: Hashable) -> PyTree:
    """Fetch the state, and run a finishing step on the host's CPU, in float64."""
    _require_concrete(contents)
    leaves = [np.array(leaf) for leaf in jax.device_get(_leaves_to_finish(contents))]
    placement = place(on_host=True, size=sum(leaf.size for leaf in leaves))
    return contents.run(step, leaves, static=static, placement=placement)


def _require_concrete(contents: StreamContents) -> None:
    if is_traced(contents.leaves):
        raise TypeError("host=True needs a concrete state. Return the state from jit first.")


def _leaves_to_finish(contents: StreamContents) -> Sequence[Vector]:
    """The leaves, with the exact rows if those can be used, and else with what they show."""
    layout = contents.layout
    columns = contents.exact_columns
    if columns is None or not contents.is_concrete:
        return contents.leaves
    if has_float64() and exact.covers_all_rows(layout, contents.leaves, columns):
        return exact.with_exact_values(layout, contents.leaves, columns)
    return exact.with_rounding_flags(layout, contents.leaves, columns)


def _report_answers(
    contents: StreamContents, answers: list[Answer], on_error: OnError = "raise"
) -> Results:
    """Raise or warn as the answers' diagnostics say, and present their values on the host."""
    options = contents.settings.options
    values = []
    for name, answer in zip(options.names, answers, strict=True):
        if on_error == "nan" and _has_error(answer.diagnostics):
            values.append(with_nan_for_counts(jax.device_get(answer.value)))
        else:
            announce(answer.diagnostics, prefix_of(name), options.groups)
            values.append(answer.value)
    return _present_values(contents, values, host=True)


def _has_error(diagnostics: Sequence[Diagnostics]) -> bool:
    return any(finding.is_error for part in diagnostics for finding in part.applying_messages())


def _present_values(contents: StreamContents, values: list[PyTree], host: bool) -> Results:
    options = contents.settings.options
    groups = options.groups if host else None
    group_axis = len(contents.stack_shape)
    results = {}
    for name, metric, value in zip(options.names, options.metrics, values, strict=True):
        schema = Schema(classes=classes_in_result(metric, options.classes), groups=groups)
        results[name] = present(metric, schema, value, host, group_axis)
    return _lone_or_by_name(results)


def classes_in_result(metric: BoundMetric, classes: Names | None) -> Names | None:
    """The stream's classes, or those of them that the metric's `labels=` lists."""
    if not classes:
        return classes
    positions = metric.options.get("labels")
    return tuple(classes[i] for i in positions) if positions else classes


def _lone_or_by_name(results: dict[str | None, PyTree]) -> Results:
    """A lone metric has the name None, and its result stands alone."""
    return results.get(None, results)
