"""The `metrics=` of a call that resamples, checked and put in a dict by name."""

from collections.abc import Mapping

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.options import THRESHOLD
from jaxmetrics.core.registry import is_metric, resolve, resolve_named
from jaxmetrics.inputs.types import Metrics, Number
from jaxmetrics.resampling.foreign import Foreign

# The name of a metric that was passed alone, and not in a dict, is None.
NamedMetrics = dict[str | None, BoundMetric | Foreign]


def resolve_metrics(metrics: Metrics, threshold: Number | None) -> NamedMetrics:
    """The metrics by name. Those of the library's that decide labels get the threshold."""
    threshold = THRESHOLD.read("threshold", threshold)
    if isinstance(metrics, Mapping) and metrics and all(isinstance(name, str) for name in metrics):
        return {
            name: Foreign(fn) if _is_foreign(fn) else _for_resampling(resolve(fn), threshold)
            for name, fn in metrics.items()
        }
    if callable(metrics) and _is_foreign(metrics):
        return {None: Foreign(metrics)}
    return {name: _for_resampling(x, threshold) for name, x in resolve_named(metrics).items()}


def _is_foreign(fn: object) -> bool:
    return callable(fn) and not is_metric(fn)


def _for_resampling(metric: BoundMetric, threshold: Number | None) -> BoundMetric:
    metric.require_summary("resampled")
    if not metric.parts and metric.definition.present is not None:
        raise TypeError(f"{metric.name} is no number or array, so it cannot be resampled.")
    if threshold is not None and any(map(takes_threshold, metric.leaves())):
        return metric.with_options({"threshold": threshold})
    return metric


def takes_threshold(leaf: BoundMetric) -> bool:
    return "threshold" in leaf.definition.offered


def as_columns(metrics: NamedMetrics) -> NamedMetrics:
    """The metrics as a table heads them: each has a name, and none gives a dict of numbers."""
    columns: NamedMetrics = {}
    for name, metric in metrics.items():
        for head, column in _columns_of(name, metric).items():
            if columns.setdefault(head, column) is not column:
                raise ValueError(f"Two columns would be called {head!r}. Rename a metric.")
    return columns


def _columns_of(name: str | None, metric: BoundMetric | Foreign) -> NamedMetrics:
    """The columns of one dict share its statistics, so they cost little more than it does."""
    if isinstance(metric, Foreign) or not metric.keys_of_result:
        return {metric.name if name is None else name: metric}
    option = str(metric.definition.split_by)
    prefix = "" if name is None else f"{name}/"
    return {prefix + key: metric.with_options({option: key}) for key in metric.keys_of_result}


def leaves_of(metrics: NamedMetrics) -> list[BoundMetric]:
    """The library's metrics, with each derived one replaced by those that it is made from."""
    return [leaf for metric in metrics.values() for leaf in metric.leaves()]


def library_metrics(metrics: NamedMetrics) -> dict[str | None, BoundMetric]:
    return {name: metric for name, metric in metrics.items() if isinstance(metric, BoundMetric)}


def foreign_metrics(metrics: NamedMetrics) -> list[Foreign]:
    return [metric for metric in metrics.values() if isinstance(metric, Foreign)]


def directions(metrics: NamedMetrics, of_first: bool | None) -> dict[str, bool | None]:
    """Whether higher is better, by metric. Unless `of_first` is None, it says so for the first."""
    higher_is_better = {str(name): metric.higher_is_better for name, metric in metrics.items()}
    if of_first is not None:
        higher_is_better[next(iter(higher_is_better))] = of_first
    return higher_is_better
