"""Splits the arguments of a plot of curves into one binary problem for each curve.

There is a curve for each segment of `by`, each model, and each class or label. The metric reads a
single column or a binary model's two, as in a direct call. For wider tables, `inputs/schema/` says
which class each column is for.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from jaxmetrics.core.options import read_form
from jaxmetrics.core.registry import resolve
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments, fetched
from jaxmetrics.inputs.containers.alignment import require_aligned
from jaxmetrics.inputs.containers.model_columns import by_column, holds_models
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.schema.classes import classes_of_columns
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.names import in_order_of
from jaxmetrics.inputs.types import ArrayLike, Form, Label, MetricFunction, Models, Results
from jaxmetrics.plot.canvas import Style, plain_text
from jaxmetrics.reports.entries import label_text
from jaxmetrics.reports.segments import segments_of

ROW_KEYWORDS = ("sample_weight", "where", "sample_ndim")
RESAMPLING_KEYWORDS = ("key", "n_resamples", "confidence_level", "method", "clusters", "stratify")
MAX_SEGMENTS = 100
LINE_STYLES = ("-", "--", ":", "-.")


class PlotKeywords(NamedTuple):
    """The `**style` of a plot of curves, sorted by what each keyword is for."""

    options: dict[str, Any]  # The metric's own, such as `pos_label`.
    rows: dict[str, Any]  # The weights, the mask and `sample_ndim`.
    resampling: dict[str, Any]  # Those of `bootstrap`, for a band.
    style: Style  # All the others, which are for Matplotlib's line.
    form: Form

    @property
    def sample_ndim(self) -> int:
        return self.rows.get("sample_ndim", 1)


def sort_keywords(metric: MetricFunction, keywords: Mapping[str, object]) -> PlotKeywords:
    def among(names: Collection[str]) -> dict[str, Any]:
        return {name: fetched(value) for name, value in keywords.items() if name in names}

    options = among(resolve(metric).definition.offered)
    rows = among(ROW_KEYWORDS)
    resampling = among(RESAMPLING_KEYWORDS)
    taken = {*options, *rows, *resampling, "form"}
    style = {name: value for name, value in keywords.items() if name not in taken}
    return PlotKeywords(
        options=options,
        rows=rows,
        resampling=resampling,
        form=read_form(keywords.get("form")),
        style=normalize_kwargs(style, Line2D),  # So that `lw` overrides a default `linewidth`.
    )


class BinaryProblem(NamedTuple):
    """All that one curve is drawn from."""

    name: str | None
    y_true: ArrayLike
    y_score: ArrayLike
    keywords: PlotKeywords  # These hold the mask of the curve's segment, and the curve's style.

    def measure(self, metric: MetricFunction, **default_options: object) -> Results:
        """Call the metric on this problem. The user's options override the defaults."""
        score_argument = self.keywords.form or resolve(metric).definition.arguments[-1]
        scores = {score_argument: self.y_score}
        options = default_options | self.keywords.options
        return metric(self.y_true, **scores, **self.keywords.rows, **options)


class _ScoreColumn(NamedTuple):
    """The scores of one model for one class, and the truth that goes with them."""

    names: tuple[object, ...]  # What sets this column apart: its model, its class, or both.
    y_true: ArrayLike
    y_score: ArrayLike


class _MaskedSegment(NamedTuple):
    name: str | None
    where: np.ndarray | None  # It includes the user's mask.


ALL_ROWS = _MaskedSegment(name=None, where=None)


def binary_problems(
    y_true: ArrayLike, scores: Models, by: Models | None, label: str | None, keywords: PlotKeywords
) -> list[BinaryProblem]:
    """A problem for each segment, each model in a dict or a data frame, and each class."""
    y_true = fetched(y_true)
    models: dict[Any, Any] = dict(scores) if isinstance(scores, Mapping) else {None: scores}
    if not models:
        raise ValueError("The dict of models is empty.")
    columns = _columns_of_all_models(y_true, models, keywords)
    segments = [ALL_ROWS] if by is None else _masked_segments(fetched(by), y_true, models, keywords)

    # If it can, the colour tells the segment and the line's style the column.
    has_two_codes = len(segments) > 1 and 1 < len(columns) <= len(LINE_STYLES)
    problems = []
    for i, segment in enumerate(segments):
        for j, column in enumerate(columns):
            default_style = {"color": f"C{i}", "linestyle": LINE_STYLES[j]} if has_two_codes else {}
            problem = BinaryProblem(
                name=_curve_name(label, *column.names, segment.name),
                y_true=column.y_true,
                y_score=column.y_score,
                keywords=_keywords_of_curve(keywords, segment, default_style),
            )
            problems.append(problem)
    return problems


def _curve_name(*names: object) -> str | None:
    return ", ".join(plain_text(name) for name in names if name is not None) or None


def _keywords_of_curve(
    keywords: PlotKeywords, segment: _MaskedSegment, default_style: Style
) -> PlotKeywords:
    rows = keywords.rows
    if segment.where is not None:
        rows = rows | {"where": segment.where}
    return keywords._replace(rows=rows, style=default_style | keywords.style)


def _columns_of_all_models(
    y_true: ArrayLike, models: Mapping[object, ArrayLike], keywords: PlotKeywords
) -> list[_ScoreColumn]:
    return [
        column._replace(names=(model, *column.names))
        for model, y_score in models.items()
        for column in _columns_of(y_true, fetched(y_score), keywords)
    ]


def _columns_of(
    y_true: ArrayLike, y_score: ArrayLike, keywords: PlotKeywords
) -> list[_ScoreColumn]:
    """Split one array or data frame of scores, by what its columns stand for."""
    where = host_mask(keywords.rows.get("where"))
    truth = Argument("y_true", y_true, where)
    scores = Argument("y_score", y_score, where)
    unsplit = [_ScoreColumn(names=(), y_true=y_true, y_score=y_score)]
    is_single_column = scores.shape[keywords.sample_ndim :] in ((), (1,))
    if is_single_column:
        return unsplit

    require_aligned({"y_true": y_true, "y_score": y_score})
    if truth.shape == scores.shape:
        return _column_of_each_label(truth, scores)
    if len(truth.classes) <= 2 and holds_models(y_score, truth):
        return [
            _ScoreColumn(names=(model,), y_true=y_true, y_score=column)
            for model, column in by_column(y_score).items()
        ]
    if scores.shape[-1] == 2:
        return unsplit  # The metric itself takes the positive class's column.
    return _column_of_each_class(truth, scores, keywords)


def _column_of_each_label(truth: Argument, scores: Argument) -> list[_ScoreColumn]:
    """Pair the columns of a multilabel truth with those of its scores."""
    labels = truth.columns or scores.columns or range(scores.shape[-1])
    true_table = truth.numbers()
    score_table = in_order_of(truth.columns, scores).numbers()
    return [
        _ScoreColumn(names=(label,), y_true=true_table[..., i], y_score=score_table[..., i])
        for i, label in enumerate(labels)
    ]


def _column_of_each_class(
    truth: Argument, scores: Argument, keywords: PlotKeywords
) -> list[_ScoreColumn]:
    """Set each class that occurs in a multiclass truth against all the others."""
    width = scores.shape[-1]
    # Only the classes that occur, or that a column is called after, count here.
    _, classes = classes_of_columns(kinds=[], truth=truth, scores=scores, width=width)
    if len(classes) != width or "pos_label" in keywords.options:
        raise ValueError(
            f"The scores have {width} columns, for the classes {preview(classes)}. Pass one for "
            "each class and no pos_label, or for several models a dict."
        )
    score_table = in_order_of(classes, scores).numbers()
    true_numbers = truth.encoded({label: number for number, label in enumerate(classes)})
    if keywords.form == "logits":
        score_table = _log_odds_against_others(score_table)
    return [
        _ScoreColumn(names=(label,), y_true=true_numbers == i, y_score=score_table[..., i])
        for i, label in enumerate(classes)
        if label in truth.classes
    ]


def _log_odds_against_others(logits: np.ndarray) -> np.ndarray:
    """From the logits of a softmax, each class's binary logit against all the other classes."""
    log_sums_of_others = [
        np.logaddexp.reduce(np.delete(logits, i, axis=-1), axis=-1, dtype=float)
        for i in range(logits.shape[-1])
    ]
    return logits - np.stack(log_sums_of_others, axis=-1)


def _masked_segments(
    by: Models, y_true: ArrayLike, models: Mapping[object, ArrayLike], keywords: PlotKeywords
) -> list[_MaskedSegment]:
    """The segments of `by` in which some row is not masked."""
    users_where = keywords.rows.get("where")
    where = host_mask(users_where, None, y_true)
    if where is None:
        sample_shape = Argument("y_true", y_true).shape[: keywords.sample_ndim]
        where = np.ones(sample_shape, bool)
    for y_score in models.values():
        require_aligned({"y_score": y_score, "where": users_where, "by": by})

    is_present = np.asarray(where.reshape(len(where), -1).any(axis=1))
    first_model = next(iter(models.values()))
    data = Arguments(y_true, first_model, where=users_where)
    by_columns, rows_of_segments = segments_of(by, is_present, data)
    if len(rows_of_segments) > MAX_SEGMENTS:
        raise ValueError(
            f"by makes {len(rows_of_segments):,} segments, but a picture shows at most "
            f"{MAX_SEGMENTS}."
        )
    segments = [
        _MaskedSegment(name=_segment_name(by_columns, labels), where=_only_in_rows(where, rows))
        for labels, rows in rows_of_segments.items()
    ]
    # With no rows at all, the metric is still called once, and says what is wrong.
    return segments or [ALL_ROWS]


def _segment_name(by_columns: Collection[str], labels: Collection[Label | None]) -> str:
    """Text speaks for itself. A number or a boolean follows its column's name, as in "site 1"."""
    return ", ".join(
        label if isinstance(label, str) else f"{column} {label_text(label)}"
        for column, label in zip(by_columns, labels, strict=True)
    )


def _only_in_rows(where: np.ndarray, rows: np.ndarray) -> np.ndarray:
    mask = np.zeros(where.shape, bool)
    mask[rows] = where[rows]
    return mask
