"""`compute`: a direct call of some metrics, from their data to their results."""

from collections.abc import Sequence

import numpy as np

from jaxmetrics.core.bad_rows import locating_errors
from jaxmetrics.core.by_row import compute_rows
from jaxmetrics.core.call import Call, run_call
from jaxmetrics.core.diagnostics import announce, checking, prefix_of
from jaxmetrics.core.finish import outcomes_of
from jaxmetrics.core.in_place import joined, padded_in_place
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Answer
from jaxmetrics.core.prepare import by_key, is_dict_of_arrays, prepare_direct
from jaxmetrics.core.present import in_input_precision, present
from jaxmetrics.core.subnormals import outweighs_subnormals, with_subnormals_widened
from jaxmetrics.inputs.call_data import Arguments, Arrays
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.statistics.base import PyTree


def compute(
    metrics: Sequence[BoundMetric], arguments: Arguments, names: Sequence[str | None] = (None,)
) -> list[PyTree]:
    """The metrics' results: Python floats and NumPy arrays for host data, and else JAX arrays.

    `names` are the metrics' keys in a dict of them, with which their messages begin.
    """
    if is_dict_of_arrays(metrics, arguments.y_pred):
        return _compute_each_entry(metrics, arguments, names)
    call = prepare_direct(metrics, arguments)
    if call.metrics[0].is_by_row:
        return [compute_rows(call)]
    if call.is_in_place:
        return _compute_in_place(call, names)
    if call.on_host:
        return _compute_on_host(call, names)
    return _compute_on_device(call, names)


def _compute_each_entry(
    metrics: Sequence[BoundMetric], arguments: Arguments, names: Sequence[str | None]
) -> list[dict[str, PyTree]]:
    """For each metric, a dict with its result on each entry of a dict of arrays."""

    def compute_entry(array: object) -> list[PyTree]:
        return compute(metrics, arguments._replace(y_pred=array), names)

    results_by_key = by_key(arguments.y_pred, compute_entry)
    return [
        {key: results[index] for key, results in results_by_key.items()}
        for index in range(len(metrics))
    ]


def _compute_on_device(call: Call, names: Sequence[str | None]) -> list[PyTree]:
    """Nothing looks at the values, so the call waits for no device and may be part of a trace."""
    values = run_call(_device_results, (tuple(names),), call)
    results = []
    for index, value in enumerate(values):
        results.append(present(call.metrics[index], call.schemas[index], value, on_host=False))
    return results


def _compute_in_place(call: Call, names: Sequence[str | None]) -> list[PyTree]:
    """The search for subnormal numbers comes last, as the result may show that none can matter."""
    answers = run_call(_answers, (False,), call, pad=padded_in_place)
    metric = call.metrics[0]
    if not outweighs_subnormals(metric, np.asarray(answers[0].value)):
        arrays = with_subnormals_widened(call.arrays[0], metric.definition.kind)
        if arrays is not call.arrays[0]:
            return _compute_on_host(call._replace(arrays=[arrays], is_in_place=False), names)
    return _host_results(call, answers, names)


def _compute_on_host(call: Call, names: Sequence[str | None]) -> list[PyTree]:
    return _host_results(call, run_call(_answers, (False,), call), names)


def _host_results(call: Call, answers: list[Answer], names: Sequence[str | None]) -> list[PyTree]:
    if _has_messages(answers):
        answers = _diagnosed(call, answers)
        with locating_errors(call):
            for name, answer, schema in zip(names, answers, call.schemas, strict=True):
                announce(answer.diagnostics, prefix_of(name), schema.groups)
    results = []
    for index, answer in enumerate(answers):
        result = present(call.metrics[index], call.schemas[index], answer.value, on_host=True)
        results.append(in_input_precision(call, result))
    return results


def _has_messages(answers: Sequence[Answer]) -> bool:
    for answer in answers:
        for diagnostics in answer.diagnostics:
            if np.count_nonzero(np.asarray(diagnostics.codes)):
                return True
    return False


def _diagnosed(call: Call, answers: list[Answer]) -> list[Answer]:
    """If the first run found only that some row is bad, a second one finds the cause."""
    faults = np.asarray(answers[0].diagnostics[0].codes)[..., 0]
    if Fault.UNDIAGNOSED in faults:
        return run_call(_answers, (True,), call)
    return answers


def _answers(
    diagnose: bool, metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]
) -> list[Answer]:
    """The traced step of a call on the host."""
    return [outcome.answer() for outcome in outcomes_of(metrics, joined(arrays), diagnose)]


def _device_results(
    names: Sequence[str | None], metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]
) -> list[PyTree]:
    """The traced step of a call on JAX arrays. Only `checked` needs the cause of a fault."""
    answers = _answers(checking.value, metrics, arrays)
    return [answer.on_device(prefix_of(name)) for name, answer in zip(names, answers, strict=True)]
