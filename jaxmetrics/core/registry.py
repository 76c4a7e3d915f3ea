"""How to find the `BoundMetric` behind a user's function, or behind a dict of them."""

from collections.abc import Hashable, Mapping
from functools import partial

from jaxmetrics.core.definition import MetricDefinition
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.types import MetricFunction

# The metric behind each public function. It is found by the function's identity, because
# `functools.wraps` would copy an attribute to a user's wrapper, which may compute something else.
REGISTRY: dict[MetricFunction, BoundMetric] = {}


class Composite:
    """A function that a transformation made, which holds its own metrics and is in no registry."""

    _named: dict[str | None, BoundMetric]  # A single metric has the name None.


def is_metric(fn: object) -> bool:
    """Whether `fn` is one of this library's metrics, or a `functools.partial` of one."""
    while isinstance(fn, partial) and not fn.args:
        fn = fn.func
    return isinstance(fn, Composite) or (isinstance(fn, Hashable) and fn in REGISTRY)


def resolve_named(metrics: object) -> dict[str | None, BoundMetric]:
    """The metrics behind a user's dict of them, or behind a single one, under the name None."""
    if isinstance(metrics, Mapping):
        return _resolve_dict(metrics)
    if isinstance(metrics, partial):
        if metrics.args:
            raise TypeError("Bind a metric's options by keyword, and leave its data unbound.")
        named = resolve_named(metrics.func)
        return {name: metric.with_options(metrics.keywords) for name, metric in named.items()}
    if isinstance(metrics, Composite):
        return metrics._named
    if callable(metrics) and is_metric(metrics):
        return {None: REGISTRY[metrics]}
    raise _not_a_metric(metrics)


def _resolve_dict(metrics: Mapping[str, object]) -> dict[str | None, BoundMetric]:
    if not metrics or not all(isinstance(name, str) for name in metrics):
        raise ValueError("A dict of metrics needs at least one, and strings for their names.")
    return {name: resolve(fn) for name, fn in metrics.items()}


def _not_a_metric(value: object) -> TypeError:
    if isinstance(value, list | tuple | set):
        return TypeError("Pass several metrics as a dict from each one's name to the metric.")
    if isinstance(value, str):
        return TypeError(f"Pass the metric itself, such as jm.accuracy_score, not {value!r}.")
    return TypeError(
        f"{getattr(value, '__name__', value)!r} is not a jaxmetrics metric of y_true and a "
        "prediction, so it has no statistics to reuse. Bind options with functools.partial, "
        "not with a lambda or a wrapper, and define a metric of your own with mean_metric or "
        "derived."
    )


def resolve(fn: object) -> BoundMetric:
    """The single metric behind a user's function."""
    named = resolve_named(fn)
    if None not in named:
        raise TypeError(f"This takes a single metric, not a dict of them: {list(named)}.")
    return named[None]


def definition_of(fn: MetricFunction) -> MetricDefinition:
    return resolve(fn).definition
