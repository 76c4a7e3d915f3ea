"""`partial_report` and `PartialReport`: a report of some rows, which merges with others."""

import sys
from typing import Any

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.options import IntegerOption
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.types import Column, Cutoffs, Form, Key, Metrics, Models
from jaxmetrics.reports.part_scores import report_scores, score_part
from jaxmetrics.reports.reading_parts import merged, read_partition
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.report_inputs import ReportInputs, recipe_of
from jaxmetrics.reports.report_layout import LayoutOptions, report_of
from jaxmetrics.reports.report_part import ReportPart
from jaxmetrics.reports.request import Request, read_resampling
from jaxmetrics.reports.tidy_report import Report
from jaxmetrics.resampling.model_set import OnError, shared_data
from jaxmetrics.resampling.progress import Progress, reporter
from jaxmetrics.uncertainty.intervals import Method

PARTITION = IntegerOption(0, 2**63 - 2)


class PartialReport:
    """What `partial_report` has learnt from some rows. Merge all parts, and `finish` the result.

    It never changes, and it can be pickled for another process that has the same release of
    jaxmetrics. It is no format to store.

    Examples:
        >>> def part(i, values):
        ...     data = {"x": values}
        ...     return jm.partial_report(jm.summary.mean, None, "x", data=data, partition=i)
        >>> part(0, [1, 2]).merge(part(1, [6])).finish().entries[0].value
        3.0
    """

    def __init__(self, recipe: Recipe, partitions: frozenset[int], part: ReportPart | None) -> None:
        self._recipe = recipe
        self._partitions = partitions
        self._part = part

    def __repr__(self) -> str:
        return f"PartialReport(partitions={preview(sorted(self._partitions))})"

    def __reduce__(self) -> tuple[object, ...]:
        """The release is checked before anything is unpickled that another may have changed."""
        return _blank_part, (_release(),), self.__dict__

    @documented
    def merge(self, other: "PartialReport") -> "PartialReport":
        """The part of the rows of both, in whichever order parts are merged.

        Args:
            other: A part that was made with the same arguments, from other partitions.

        Returns:
            A new `PartialReport`.

        >>> part = jm.partial_report(jm.summary.max, None, "x", data={"x": [1]}, partition=0)
        >>> part.merge(jm.partial_report(jm.summary.max, None, "x", data={"x": [5]}, partition=1))
        PartialReport(partitions=[0, 1])
        """
        if not isinstance(other, PartialReport):
            raise TypeError(f"A part is merged with a part, not with {type(other).__name__}.")
        _require_same_arguments(self._recipe, other._recipe)
        repeated = self._partitions & other._partitions
        if repeated:
            raise ValueError(
                f"Both parts hold the partitions {preview(sorted(repeated))}, whose rows would "
                "count twice. Give each part a partition= of its own, and merge it once."
            )
        partitions = self._partitions | other._partitions
        return PartialReport(self._recipe, partitions, merged(self._part, other._part))

    @documented
    def finish(
        self,
        *,
        baseline: str | None = None,
        min_rows: int | None = None,
        confidence_level: float = 0.95,
        method: Method = "auto",
        higher_is_better: bool | None = None,
        progress: Progress = False,
    ) -> Report:
        """The report of all rows so far.

        Args:
            baseline: The name of a model, from which each other one gets its paired difference.
            min_rows: A segment with fewer rows is left undefined.
            higher_is_better: Which way the first metric is better, if it does not say so itself.

        Returns:
            A `Report`.

        >>> part = jm.partial_report(jm.max_error, "y", "p", data={"y": [0, 0], "p": [1, 3]})
        >>> part.finish().entries[0].value
        3.0
        """
        options = LayoutOptions.read(baseline, min_rows, higher_is_better)
        request = self._recipe.request._replace(baseline=baseline)
        if request.resampling is not None:
            key, n_resamples, _, _ = request.resampling
            resampling = read_resampling(key, n_resamples, confidence_level, method)
            request = request._replace(resampling=resampling)
        request.require_valid_for(self._recipe.columns.models)
        scored = []
        if self._part is not None:
            scored = [score_part(self._part, reporter(progress, "finish"))]
        return report_of(report_scores(self._recipe, scored), request, options)


def _require_same_arguments(a: Recipe, b: Recipe) -> None:
    of_a = a.identity()
    of_b = b.identity()
    differing = [name for name in of_a | of_b if of_a.get(name) != of_b.get(name)]
    if differing:
        raise ValueError(
            f"These parts were made with different arguments, so they cannot be merged: "
            f"{', '.join(differing)}."
        )


def _release() -> str:
    return sys.modules["jaxmetrics"].__version__


def _blank_part(release: str) -> Any:
    if release != _release():
        raise ValueError(
            f"This part was made by jaxmetrics {release}, and this is {_release()}. Install one "
            "release in every process, and make the part again."
        )
    return object.__new__(PartialReport)


@documented
def partial_report(
    metrics: Metrics,
    y_true: Column,
    predictions: Models,
    *,
    data: object,
    partition: int = 0,
    by: Models | None = None,
    overall: bool = False,
    key: Key | None = None,
    n_resamples: int = 1000,
    bins: int | None = None,
    clusters: Column = None,
    stratify: Column = None,
    form: Form = None,
    threshold: Cutoffs = None,
    sample_weight: Column = None,
    where: Column = None,
    groups: Column = None,
    num_relevant: Column = None,
    sample_ndim: int = 1,
    on_error: OnError = "raise",
) -> PartialReport:
    """`evaluate` of one partition of the rows, as a part that merges with those of the others.

    A part finds its own classes and segments, and merging aligns them by their labels. Every
    argument that is a column is given by its name.

    Args:
        y_true: The truth's column, or None for metrics of one array.
        predictions: A column for each model, or a dict from each model's name to its columns.
        data: The partition's rows: a data frame, a dict of arrays, or batches of those.
        partition: The partition's number, which no other part may have. It seeds the resamples.
        by: The columns whose labels make the segments.
        overall: Add a first segment of all rows, with the label "(all)".
        key: A JAX random key or an integer seed, the same for all parts. Without it there are no
            intervals.
        bins: As for `evaluate`.
        threshold: As for `evaluate`.
        num_relevant: For the list metrics, the column with each list's number of relevant items.

    Returns:
        A `PartialReport`.

    >>> halves = [{"y": ["a", "a"], "p": ["a", "b"]}, {"y": ["b", "b"], "p": ["b", "b"]}]
    >>> a, b = (
    ...     jm.partial_report(jm.accuracy_score, "y", "p", data=half, partition=i)
    ...     for i, half in enumerate(halves)
    ... )
    >>> a.merge(b).finish().entries[0].value
    0.75
    """
    number = PARTITION.read("partition", partition) or 0
    request = Request(
        metrics=metrics,
        threshold=threshold,
        resampling=read_resampling(key, n_resamples),
        on_error=on_error,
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
    recipe = recipe_of(request, inputs, template, overall, bins, is_partitioned=True)
    return PartialReport(recipe, frozenset([number]), read_partition(recipe, data, number))
