"""Bootstrap intervals for one model, and paired tests for two."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import jax

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.outcome import to_host
from jaxmetrics.core.prepare import by_key, is_dict_of_arrays, one_prediction
from jaxmetrics.core.present import present
from jaxmetrics.inputs.call_data import Arguments, is_traced
from jaxmetrics.inputs.types import ArrayLike, Form, Key, Metrics, Number, Prediction, Results
from jaxmetrics.resampling.estimate_models import Estimates, estimate_models
from jaxmetrics.resampling.metric_set import (
    NamedMetrics,
    leaves_of,
    library_metrics,
    resolve_metrics,
)
from jaxmetrics.resampling.model_set import ModelSet, ResampleBy, read_models, shared_data
from jaxmetrics.resampling.progress import Progress, Reporter, reporter
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.resampling.stacks import Stack
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.estimate import summarise_and_warn
from jaxmetrics.uncertainty.intervals import Interval, Intervals, Method
from jaxmetrics.uncertainty.paired import Comparison, Comparisons


class _Bootstrap(NamedTuple):
    """What `bootstrap` and `compare` share: all of a call but its one or two predictions."""

    metrics: NamedMetrics
    data: Arguments
    resample_by: ResampleBy
    resampling: Resampling
    on_progress: Reporter

    def results(self, predictions: dict[str, PyTree]) -> Results:
        """Each prediction is listed under the words that begin a message about it.

        Predictions that are dicts of arrays give a dict of results, on the same resamples.
        """
        first, *others = predictions.values()
        if not is_dict_of_arrays(self.metrics.values(), first):
            return self._results_of_arrays(predictions)
        if any(not isinstance(x, Mapping) or x.keys() != first.keys() for x in others):
            raise ValueError("The two dicts of arrays must have the same keys.")
        by_array = {key: {model: x[key] for model, x in predictions.items()} for key in first}
        return by_key(by_array, self.results)

    def _results_of_arrays(self, predictions: dict[str, PyTree]) -> Results:
        key = self.resampling.key
        models = read_models(
            self.metrics,
            self.data,
            predictions,
            self.resample_by,
            prefix=str,
            other_inputs=[self.resampling.level, key if is_traced(key) else None],
        )
        estimates = estimate_models(models, self.resampling, self.on_progress)
        library_names = list(library_metrics(self.metrics))
        results = {}
        for name in self.metrics:
            if name in library_names:
                value = next(iter(estimates.values()))[name].value
                _require_same_classes(value, models.stacks, library_names.index(name))
            result = self._summarise(name, models, estimates)
            if name in library_names:
                result = _present_fields(result, models.stacks, library_names.index(name))
            elif models.on_host:
                result = to_host(result)
            results[name] = result
        return results.get(None, results)

    def _summarise(
        self, name: str | None, models: ModelSet, estimates: Estimates
    ) -> Interval | Comparison:
        """One metric's interval or comparison, after its errors and warnings."""
        by_model = {model: by_metric[name] for model, by_metric in estimates.items()}
        faulty = [model for model, x in by_model.items() if models.on_host and x.has_fault]
        with models.locating_errors_in(faulty[0]) if faulty else nullcontext():
            return summarise_and_warn(
                name,
                self.metrics[name],
                list(by_model.values()),
                [(prefix, models.groups) for prefix in by_model],
                self.resampling.level,
                self.resampling.method,
                models.on_host,
            )


def _require_same_classes(value: PyTree, models: Sequence[Stack], position: int) -> None:
    """Two results by class can be compared only if their entries stand for the same classes."""
    first = models[0].call
    metric = first.metrics[position]
    group_axes = 1 if metric.num_groups else 0
    is_by_class = any(array.ndim > group_axes for array in jax.tree.leaves(value))
    classes = first.schemas[position].classes
    if not is_by_class or classes == models[-1].call.schemas[position].classes:
        return
    option = next((name for name in ("tags", "labels") if name in metric.offered), None)
    remedy = f"Fix them with {option}=." if option else "Use evaluate with a baseline=."
    raise ValueError(f"The two models name different classes. {remedy}")


def _present_fields(
    result: Interval | Comparison, models: Sequence[Stack], position: int
) -> Interval | Comparison:
    """Give each field the form in which a direct call gives the metric at this position."""
    first = models[0].call
    metric = first.metrics[position]
    schema = first.schemas[position]
    return type(result)(*(present(metric, schema, field, first.on_host) for field in result))


@documented
def bootstrap(
    metrics: Metrics,
    y_true: ArrayLike | None,
    y_pred: Prediction | None = None,
    *,
    key: Key,
    n_resamples: int = 1000,
    confidence_level: Number = 0.95,
    method: Method = "auto",
    clusters: ArrayLike | None = None,
    stratify: ArrayLike | bool | None = None,
    form: Form = None,
    threshold: float | None = None,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_ndim: int = 1,
    progress: Progress = False,
) -> Intervals:
    """The bootstrap interval of a metric, or of several from shared resamples.

    Axis 0 is resampled, so a sequence's tokens stay together, and each row keeps its weight. A
    resample in which the metric is undefined, such as a recall with no positives, is left out
    unless you chose a `zero_division`. `num_valid` counts the rest.

    Args:
        y_true: The truth, as the metrics take it. For metrics of one array it is that array.
        y_pred: The prediction.

    Returns:
        An `Interval`, or a dict of them.

    >>> result = jm.bootstrap(jm.mean_absolute_error, np.zeros(100), np.arange(100), key=0)
    >>> result.value, round(result.standard_error)
    (49.5, 3)
    """
    named_metrics = resolve_metrics(metrics, threshold)
    takes_one_array = all(len(x.definition.arguments) == 1 for x in leaves_of(named_metrics))
    has_no_prediction = y_pred is None and logits is None and y_proba is None
    if takes_one_array and has_no_prediction:
        y_pred = y_true
        y_true = None
    y_pred, named_form = one_prediction(y_pred, logits, y_proba)
    if named_form and form not in (None, named_form):
        raise ValueError(f"form={form!r} contradicts {named_form}=.")
    data = shared_data(
        y_true,
        sample_weight=sample_weight,
        where=where,
        groups=groups,
        form=named_form or form,
        sample_ndim=sample_ndim,
    )
    job = _Bootstrap(
        metrics=named_metrics,
        data=data,
        resample_by=ResampleBy(clusters, stratify),
        resampling=Resampling.read(key, n_resamples, confidence_level, method),
        on_progress=reporter(progress, "bootstrap"),
    )
    return unguarded(job.results, {"": y_pred})


@documented
def compare(
    metrics: Metrics,
    y_true: ArrayLike | None,
    a: Prediction,
    b: Prediction,
    *,
    key: Key,
    n_resamples: int = 1000,
    confidence_level: Number = 0.95,
    method: Method = "auto",
    clusters: ArrayLike | None = None,
    stratify: ArrayLike | bool | None = None,
    form: Form = None,
    threshold: float | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_ndim: int = 1,
    progress: Progress = False,
) -> Comparisons:
    """The paired bootstrap test of two predictions, a − b, scored on the same resamples.

    A resample in which either is undefined is left out. By default it is a t-test with
    the resamples' standard error.

    Args:
        y_true: The truth, as the metrics take it.
        a: One model's prediction.
        b: The other model's prediction.

    Returns:
        A `Comparison`, or a dict of them.

    >>> truth = np.arange(100)
    >>> result = jm.compare(jm.mean_absolute_error, truth, truth + 1, truth * 1.1, key=0)
    >>> round(result.difference, 2), result.pvalue < 0.01
    (-3.95, True)
    """
    data = shared_data(
        y_true,
        sample_weight=sample_weight,
        where=where,
        groups=groups,
        form=form,
        sample_ndim=sample_ndim,
    )
    job = _Bootstrap(
        metrics=resolve_metrics(metrics, threshold),
        data=data,
        resample_by=ResampleBy(clusters, stratify),
        resampling=Resampling.read(key, n_resamples, confidence_level, method),
        on_progress=reporter(progress, "compare"),
    )
    return unguarded(job.results, {"Model a: ": a, "Model b: ": b})
