"""Bootstrap intervals for one model, and paired tests for two."""

from collections.abc import Mapping, Sequence

import jax

from jaxmetrics.core.compute import present
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.estimate import reported
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.intervals import Comparisons, Intervals, Method
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import to_host
from jaxmetrics.core.prepare import by_key, is_dict_of_arrays, one_prediction
from jaxmetrics.inference.draws import Resampling
from jaxmetrics.inference.estimates import Progress, Reporter, estimate, reporter
from jaxmetrics.inference.stacks import Stack
from jaxmetrics.inference.study import Resolved, Study, leaves_of, resolved, shared_data
from jaxmetrics.inputs.arguments import Arguments, is_traced
from jaxmetrics.inputs.types import ArrayLike, Form, Key, Metrics, Number, Prediction, Results
from jaxmetrics.statistics.base import PyTree


def _results(
    metrics: Resolved,
    data: Arguments,
    predictions: dict[str, PyTree],
    ids: tuple[PyTree, PyTree],
    resampling: Resampling,
    report: Reporter,
) -> Results:
    """Each prediction goes by the words that begin a message about it."""
    others = resampling.level, resampling.key if is_traced(resampling.key) else None
    study = Study.of(metrics, data, predictions, ids, prefix=str, others=others)
    found, results = estimate(study, resampling, report), {}
    own = [name for name, metric in metrics.items() if isinstance(metric, BoundMetric)]
    for name in metrics:
        estimates, about = [x[name] for x in found.values()], [(x, study.groups) for x in found]
        result = reported(name, metrics[name], estimates, about, *resampling[2:], study.on_host)
        if name in own:
            results[name] = _presented(result, study.stacks, own.index(name))
        else:
            results[name] = to_host(result) if study.on_host else result
    return results.get(None, results)


def _of_each(
    metrics: Resolved, data: Arguments, predictions: dict[str, PyTree], *how: PyTree
) -> Results:
    """Dicts of arrays give a dict of results, on the same resamples."""
    first, *others = predictions.values()
    if not is_dict_of_arrays(metrics.values(), first):
        return _results(metrics, data, predictions, *how)
    if any(not isinstance(x, Mapping) or x.keys() != first.keys() for x in others):
        raise ValueError("The two dicts of arrays must have the same keys.")
    by_name = {name: {k: x[name] for k, x in predictions.items()} for name in first}
    return by_key(by_name, lambda own: _of_each(metrics, data, own, *how))


def _presented(result: PyTree, models: Sequence[Stack], which: int) -> PyTree:
    first, last = models[0].call, models[-1].call
    by_class = any(x.ndim > bool(first.metrics[which].num_groups) for x in jax.tree.leaves(result))
    if by_class and first.schemas[which].classes != last.schemas[which].classes:
        raise ValueError("The two models name different classes. Fix them with labels=.")
    return type(result)(
        *(present(first.metrics[which], first.schemas[which], x, first.on_host) for x in result)
    )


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
    own = resolved(metrics, threshold)
    takes_one_array = all(len(x.definition.arguments) == 1 for x in leaves_of(own))
    if y_pred is None and logits is None and y_proba is None and takes_one_array:
        y_true, y_pred = None, y_true
    y_pred, named_form = one_prediction(y_pred, logits, y_proba)
    if named_form and form not in (None, named_form):
        raise ValueError(f"form={form!r} contradicts {named_form}=.")
    data = shared_data(y_true, sample_weight, where, groups, named_form or form, sample_ndim)
    how = Resampling.of(key, n_resamples, confidence_level, method), reporter(progress, "bootstrap")
    return unguarded(_of_each, own, data, {"": y_pred}, (clusters, stratify), *how)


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
    data = shared_data(y_true, sample_weight, where, groups, form, sample_ndim)
    own, models = resolved(metrics, threshold), {"Model a: ": a, "Model b: ": b}
    how = Resampling.of(key, n_resamples, confidence_level, method), reporter(progress, "compare")
    return unguarded(_of_each, own, data, models, (clusters, stratify), *how)
