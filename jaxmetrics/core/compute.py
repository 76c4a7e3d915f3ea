"""A direct call of a metric: `bind` sorts its arguments, and `compute` gives its result."""

from collections.abc import Sequence

import numpy as np

from jaxmetrics.core.bad_rows import locating_errors
from jaxmetrics.core.by_row import compute_rows
from jaxmetrics.core.call import Call, run_call
from jaxmetrics.core.definition import Metric, Options
from jaxmetrics.core.diagnostics import announce, checking, prefix_of
from jaxmetrics.core.finish import outcomes_of
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.options import Option, read_sample_ndim
from jaxmetrics.core.outcome import Answer
from jaxmetrics.core.prepare import by_key, is_dict_of_arrays, one_prediction, prepare
from jaxmetrics.core.present import in_input_precision, present
from jaxmetrics.inputs.arguments import Arguments, Arrays
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.types import Form
from jaxmetrics.statistics.base import PyTree

_USUAL_ARGUMENTS = ("y_true", "y_pred")


def bind(
    metric: Metric | None, name: str, args: Sequence[Option], kwargs: Options
) -> tuple[Arguments, dict[str, Option]]:
    """Split a call's arguments into its data and its options. `name` is the function's.

    The signature is the metric's, or without a metric that of `Stream.update`.
    `inspect.Signature.bind` would take longer than a small call does.
    """
    data_names = _USUAL_ARGUMENTS if metric is None else metric.arguments
    positional = _USUAL_ARGUMENTS if metric is None else metric.positional
    keywords = dict(zip(positional, args, strict=False), **kwargs)
    if len(keywords) != len(args) + len(kwargs):
        raise _misplaced_argument(name, len(args), positional, prediction=data_names[-1])
    y_true = keywords.pop(data_names[0], None) if len(data_names) > 1 else None
    y_pred = keywords.pop(data_names[-1], None)
    if not keywords:
        return Arguments(y_true, y_pred), keywords
    return _take_data(metric, y_true, y_pred, keywords), keywords


def _misplaced_argument(
    name: str, num_args: int, positional: Sequence[str], prediction: str
) -> TypeError:
    if num_args <= len(positional):
        return TypeError(f"{name}() got an argument both by position and by keyword.")
    advice = "" if prediction in positional else f"the prediction as {prediction}=, and "
    return TypeError(
        f"{name}() takes only {' and '.join(positional)} by position. Pass {advice}the "
        "options by keyword."
    )


def _take_data(
    metric: Metric | None, y_true: PyTree, y_pred: PyTree, keywords: dict[str, Option]
) -> Arguments:
    """Remove the keywords that hold data, so that only the options are left."""
    form = None
    if "logits" in keywords or "y_proba" in keywords:
        y_pred, form = _take_prediction(metric, y_pred, keywords)
    data = Arguments(
        y_true=y_true,
        y_pred=y_pred,
        sample_weight=keywords.pop("sample_weight", None),
        where=keywords.pop("where", None),
        groups=keywords.pop("groups", None),
        form=form,
        sample_ndim=read_sample_ndim(keywords.pop("sample_ndim", 1)),
    )
    if metric is not None:
        for name, rule in metric.counts_options.items():
            if keywords.get(name) is not None:
                data = rule.in_place_of(name, keywords.pop(name), data)
    return data


def _take_prediction(
    metric: Metric | None, y_pred: PyTree, keywords: dict[str, Option]
) -> tuple[PyTree, Form]:
    """Remove `logits=` and `y_proba=`. One that the metric lacks is left, to be refused later."""
    by_form = {}
    for form in ("logits", "y_proba"):
        if form in keywords and (metric is None or form in metric.parameters):
            by_form[form] = keywords.pop(form)
    if not by_form:
        return y_pred, None
    return one_prediction(y_pred, by_form.get("logits"), by_form.get("y_proba"))


def compute(
    metrics: Sequence[BoundMetric], arguments: Arguments, names: Sequence[str | None] = (None,)
) -> list[PyTree]:
    """The metrics' results: Python floats and NumPy arrays for host data, and else JAX arrays.

    `names` are the metrics' keys in a dict of them, with which their messages begin.
    """
    if is_dict_of_arrays(metrics, arguments.y_pred):
        return _compute_each_entry(metrics, arguments, names)
    call = prepare(metrics, arguments)
    if call.metrics[0].is_by_row:
        return [compute_rows(call)]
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


def _compute_on_host(call: Call, names: Sequence[str | None]) -> list[PyTree]:
    answers = run_call(_answers, (False,), call)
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
    return [outcome.answer() for outcome in outcomes_of(metrics, arrays, diagnose)]


def _device_results(
    names: Sequence[str | None], metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]
) -> list[PyTree]:
    """The traced step of a call on JAX arrays. Only `checked` needs the cause of a fault."""
    answers = _answers(checking.value, metrics, arrays)
    return [answer.on_device(prefix_of(name)) for name, answer in zip(names, answers, strict=True)]
