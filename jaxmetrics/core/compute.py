"""A direct call of a metric, from its arguments to its result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from math import prod
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from jaxmetrics.core.bad_rows import locating_errors
from jaxmetrics.core.call import Call, run_call
from jaxmetrics.core.diagnostics import announce, checking, prefix_of
from jaxmetrics.core.finish import finish, outcomes_of
from jaxmetrics.core.given_data import CountsOption
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.metric import BoundMetric, Metric, Options
from jaxmetrics.core.options import Option, read_sample_ndim
from jaxmetrics.core.outcome import Answer, to_host
from jaxmetrics.core.pieces import read_batches
from jaxmetrics.core.plan import statistic_of
from jaxmetrics.core.prepare import by_key, is_dict_of_arrays, one_prediction, prepare
from jaxmetrics.inputs.arguments import ROW_ARGUMENTS, Arguments, Arrays, first_array
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.rows import SeparateRows


def bind(
    metric: Metric | None, name: str, args: Sequence[Option], kwargs: Options
) -> tuple[Arguments, dict[str, Option]]:
    """A call's data and its options, by a metric's signature, or else by that of `Stream.update`.

    `inspect.Signature.bind` would take longer than a small call does.
    """
    names = ("y_true", "y_pred") if metric is None else metric.arguments
    given = dict(zip(names if metric is None else metric.positional, args, strict=False))
    given.update(kwargs)
    if len(given) != len(args) + len(kwargs):
        allowed = names if metric is None else metric.positional
        if len(args) <= len(allowed):
            raise TypeError(f"{name}() got an argument both by position and by keyword.")
        prediction = "" if names[-1] in allowed else f"the prediction as {names[-1]}=, and "
        raise TypeError(
            f"{name}() takes only {' and '.join(allowed)} by position. Pass {prediction}the "
            "options by keyword."
        )
    y_true = given.pop(names[0], None) if len(names) > 1 else None
    y_pred, form = given.pop(names[-1], None), None
    if not given:
        return Arguments(y_true, y_pred), given
    takes = given.keys() if metric is None else given.keys() & metric.parameters.keys()
    if "logits" in takes or "y_proba" in takes:
        others = (given.pop(key) if key in takes else None for key in ("logits", "y_proba"))
        y_pred, form = one_prediction(y_pred, *others)
    ndim = read_sample_ndim(given.pop("sample_ndim")) if "sample_ndim" in given else 1
    weight, where, groups = [given.pop(key, None) for key in ROW_ARGUMENTS]
    data = Arguments(y_true, y_pred, weight, where, groups, form, ndim)
    for key in given.keys() & metric.rules.keys() if metric else ():
        if isinstance(rule := metric.rules[key], CountsOption) and given[key] is not None:  # type: ignore[union-attr]
            data = rule.in_place_of(key, given.pop(key), data)
    return data, given


def compute(
    metrics: Sequence[BoundMetric], given: Arguments, names: Sequence[str | None] = (None,)
) -> list[PyTree]:
    """The metrics' results: Python floats and NumPy arrays for host data, and else JAX arrays."""
    if is_dict_of_arrays(metrics, given.y_pred):
        found = by_key(given.y_pred, lambda x: compute(metrics, given._replace(y_pred=x), names))
        return [{key: x[i] for key, x in found.items()} for i in range(len(metrics))]
    call = prepare(metrics, given)
    if call.metrics[0].definition.by_row and call.metrics[0].is_by_row:
        return [compute_rows(call)]
    if not call.on_host:
        values = run_call(_results, (tuple(names),), call)
        return [
            present(*own, False) for own in zip(call.metrics, call.schemas, values, strict=True)
        ]
    answers = run_call(_answers, (False,), call)
    if any(np.count_nonzero(np.asarray(part.codes)) for x in answers for part in x.diagnostics):
        if Fault.UNDIAGNOSED in np.asarray(answers[0].diagnostics[0].codes)[..., 0]:
            answers = run_call(_answers, (True,), call)
        with locating_errors(call):
            for name, answer, schema in zip(names, answers, call.schemas, strict=True):
                announce(answer.diagnostics, prefix_of(name), schema.groups)
    each = zip(call.metrics, call.schemas, answers, strict=True)
    results = [present(metric, schema, x.value, True) for metric, schema, x in each]
    return [x if type(x) is float else _in_input_precision(call, x) for x in results]


def _answers(
    diagnose: bool, metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]
) -> list[Answer]:
    return [outcome.answer() for outcome in outcomes_of(metrics, arrays, diagnose)]


def _results(
    names: Sequence[str | None], metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]
) -> list[PyTree]:
    answers = _answers(checking.value, metrics, arrays)
    return [x.on_device(prefix_of(name)) for name, x in zip(names, answers, strict=True)]


def present(
    metric: BoundMetric, schema: Schema, value: PyTree, on_host: bool, axis: int = 0
) -> PyTree:
    """One metric's finished arrays as its result. Groups on that axis give a dict, if named."""
    if schema.groups is not None and metric.num_groups is not None:
        value, one = jax.device_get(value) if on_host else value, Schema(classes=schema.classes)
        if type(value) is np.ndarray and value.ndim == 1 and not metric.definition.present:
            return dict(zip(schema.groups, value.tolist(), strict=False))  # They may be many.
        entries = (partial(unguarded, itemgetter((slice(None),) * axis + (i,))) for i in count())
        return {
            label: present(metric, one, jax.tree.map(entry, value), on_host)
            for label, entry in zip(schema.groups, entries, strict=False)
        }
    value = to_host(value) if on_host else value
    format = None if metric.parts else metric.definition.present
    return value if format is None else unguarded(format, value, metric.options, schema.classes)


def _in_input_precision(call: Call, value: PyTree) -> PyTree:
    """The host computes in float64, but gives arrays of regression errors as float32 came."""
    if isinstance(value, dict):
        has_arrays = set(map(type, value.values())) != {float}
        return {k: _in_input_precision(call, x) for k, x in value.items()} if has_arrays else value
    keeps = type(value) is np.ndarray and call.metrics[0].definition.kind.keeps_precision
    if keeps and all(x.dtype == np.float32 for x in jax.tree.leaves(call.arrays[0][:2])):
        return value.astype(np.float32)
    return value


def compute_rows(call: Call) -> PyTree:
    """Each row's term times its weight: 0 if it is masked, and NaN or an error if it is bad."""
    if not call.on_host:
        return run_call(_row_results, (), call)
    with locating_errors(call):
        by_row = run_call(_row_answer, (), call).on_host()
    return jax.tree.map(
        lambda x: _in_input_precision(call, x) if x.ndim else x.item(),
        _as_samples(by_row, call.samples),
    )


def _row_answer(metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]) -> Answer:
    """Each row is finished as a group of its own, so no formula is needed but the metric's."""
    (batch,) = read_batches(metrics, arrays)
    if not batch.plan.is_mean:
        raise TypeError(
            f"With these options and shapes {batch.metric.name} is not a mean or sum over the "
            "rows, so it has no value for each of them."
        )
    rows = batch.terms(statistic_of(batch.plan.needs["main"])).rows.whole()
    once = jnp.ones(rows.size, jnp.int32)
    summaries = {}
    for name, need in batch.plan.needs.items():
        terms, own = batch.terms(statistic := statistic_of(need))
        by_cell = own.weight if own.weight is not None and own.weight.ndim > 1 else None
        summaries[name] = statistic.summarise(terms, SeparateRows(own.size, by_cell, own.present))
    tally = batch.tally(rows.hide(batch.row_faults(), 0))._replace(
        rows=once, weight=once, copies=once
    )
    outcome = finish(
        batch._replace(metric=replace(batch.metric, num_groups=rows.size)), tally, summaries
    )
    diagnostics = jax.tree.map(lambda x: x.max(0), replace(outcome.diagnostics[0], grouped=False))
    return Answer(jax.tree.map(rows.weigh, outcome.result()), (diagnostics,))


def _row_results(metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]) -> PyTree:
    samples = first_array(arrays[0].y_pred).shape[: arrays[0].format.sample_ndim]
    return _as_samples(_row_answer(metrics, arrays).on_device(), samples)


def _sharded_as_rows(metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]) -> PartitionSpec:
    spec = jax.typeof(first_array(arrays[0].y_pred)).sharding.spec
    return PartitionSpec(*spec[: arrays[0].format.sample_ndim])


vars(_row_results)["result_sharding"] = _sharded_as_rows


def _as_samples(value: PyTree, samples: Shape) -> PyTree:
    return jax.tree.map(lambda x: x[: prod(samples)].reshape(samples + x.shape[1:]), value)
