"""`bind`: sorts a call's arguments into its data and its options."""

from collections.abc import Sequence

from jaxmetrics.core.definition import MetricDefinition, Options
from jaxmetrics.core.options import Option, read_sample_ndim
from jaxmetrics.core.prepare import one_prediction
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.types import Form
from jaxmetrics.statistics.base import PyTree

_USUAL_ARGUMENTS = ("y_true", "y_pred")


def bind(
    metric: MetricDefinition | None, name: str, args: Sequence[Option], kwargs: Options
) -> tuple[Arguments, dict[str, Option]]:
    """Split a call's arguments into its data and its options. `name` is the function's.

    The signature is the metric's, or without a metric that of `Stream.update`.
    `inspect.Signature.bind` would take longer than a small call does.
    """
    data_names = _USUAL_ARGUMENTS if metric is None else metric.arguments
    positional = _USUAL_ARGUMENTS if metric is None else metric.positional
    if not kwargs and len(args) == 2 and positional[:2] == data_names:
        return Arguments(*args), {}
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
    metric: MetricDefinition | None, y_true: PyTree, y_pred: PyTree, keywords: dict[str, Option]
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
    metric: MetricDefinition | None, y_pred: PyTree, keywords: dict[str, Option]
) -> tuple[PyTree, Form]:
    """Remove `logits=` and `y_proba=`. One that the metric lacks is left, to be refused later."""
    by_form = {}
    for form in ("logits", "y_proba"):
        if form in keywords and (metric is None or form in metric.parameters):
            by_form[form] = keywords.pop(form)
    if not by_form:
        return y_pred, None
    return one_prediction(y_pred, by_form.get("logits"), by_form.get("y_proba"))
