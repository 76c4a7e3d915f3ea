"""`evaluate`: every metric of every model in every segment."""

from jaxmetrics.core.docstrings import documented
from jaxmetrics.inputs.types import Column, Cutoffs, Form, Key, Metrics, Models
from jaxmetrics.reports.report_inputs import ReportInputs, score_inputs
from jaxmetrics.reports.report_layout import LayoutOptions, report_of
from jaxmetrics.reports.request import Request, read_resampling
from jaxmetrics.reports.tidy_report import Report
from jaxmetrics.resampling.model_set import OnError, shared_data
from jaxmetrics.resampling.progress import Progress
from jaxmetrics.uncertainty.intervals import Method


@documented
def evaluate(
    metrics: Metrics,
    y_true: Column,
    predictions: Models,
    *,
    data: object = None,
    model_axis: int | None = None,
    by: Models | None = None,
    overall: bool = False,
    baseline: str | None = None,
    min_rows: int | None = None,
    key: Key | None = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    method: Method = "auto",
    clusters: Column = None,
    stratify: Column = None,
    form: Form = None,
    threshold: Cutoffs = None,
    sample_weight: Column = None,
    where: Column = None,
    groups: Column = None,
    sample_ndim: int = 1,
    higher_is_better: bool | None = None,
    on_error: OnError = "raise",
    progress: Progress = False,
    bins: int | None = None,
    num_relevant: Column = None,
) -> "Report":  # In quotes, so that help() shows it without its module.
    """Every metric of every model in every segment of the rows, with counts and intervals.

    Each segment is resampled by itself, and its models on the same resamples. A metric that is
    undefined in a segment, such as the AUC of one class, is NaN there, and the report says why.
    One with a result for each class, output or group, as with `average=None`, has a row for each.

    Args:
        y_true: The truth, as the metrics take it.
        predictions: One prediction, a dict from each model's name to its prediction, or a data
            frame with a column for each model. A frame is one prediction if the truth is a table
            too, if its columns are named by the classes or numbered from 0, or if the metric takes
            a forecast of several columns.
        data: A data frame or a dict of arrays, any iterable of those, a Polars lazy frame, a Dask
            data frame, or a source of Arrow batches such as a DuckDB relation. The arguments that
            are columns are then given by name: a list of names as `predictions` has a model for
            each, and in a dict such a list is one model's table.
        model_axis: If `predictions` is one array that holds all models, the axis along which they
            lie. Their numbers name them. For a data frame it is 1, and the columns name them.
        by: A label for each row, or a dict, list or data frame of several such columns. A null is
            a segment of its own.
        overall: Add a first segment of all rows, with the label "(all)".
        baseline: The name of a model. Each other one gets its paired difference from it, with an
            interval, and `Report.regressions` finds where it is worse.
        min_rows: A segment with fewer rows is left undefined.
        threshold: For the metrics of predicted labels, the least probability of a positive, or a
            dict with one for each model. Without `form`, it says that the predictions are
            probabilities.
        key: A JAX random key or an integer seed. Without it there are no intervals.
        higher_is_better: Which way the first metric is better, if it does not say so itself.
        bins: With `data`, keep AUC, average precision and quantiles in a histogram of this size.
            Their memory is then constant, and the report shows the bounds on their error.
        num_relevant: For the list metrics, each list's number of relevant items in all.

    Returns:
        A `Report`.

    >>> jm.evaluate(jm.mean_absolute_error, [0, 0, 0], [1, 3, 8], by={"site": ["a", "a", "b"]})
    site  model  n  mean_absolute_error
    a     model  2  2.000
    b     model  1  8.000
    """
    options = LayoutOptions.read(baseline, min_rows, higher_is_better)
    request = Request(
        metrics=metrics,
        threshold=threshold,
        resampling=read_resampling(key, n_resamples, confidence_level, method),
        on_error=on_error,
        baseline=baseline,
        num_relevant=num_relevant,
    )
    inputs = ReportInputs(
        y_true=y_true,
        predictions=predictions,
        by=by,
        clusters=clusters,
        stratify=stratify,
        sample_weight=sample_weight,
        where=where,
        groups=groups,
    )
    template = shared_data(form=form or request.implied_form, sample_ndim=sample_ndim)
    scores = score_inputs(
        request,
        inputs,
        template,
        data=data,
        model_axis=model_axis,
        overall=overall,
        bins=bins,
        progress=progress,
    )
    return report_of(scores, request, options)
