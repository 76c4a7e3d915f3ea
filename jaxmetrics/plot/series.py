"""From what a plot of curves is given, to one binary problem for each curve."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from jaxmetrics.core.metric import resolve
from jaxmetrics.core.options import read_form
from jaxmetrics.inputs.alignment import require_aligned
from jaxmetrics.inputs.arguments import Arguments, fetched
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.frames import by_column, holds_models
from jaxmetrics.inputs.host import Argument, preview
from jaxmetrics.inputs.schema.classes import classes_of_columns
from jaxmetrics.inputs.schema.names import in_order_of
from jaxmetrics.inputs.types import Form, MetricFunction
from jaxmetrics.plot.canvas import plain
from jaxmetrics.reports.entries import label_text
from jaxmetrics.reports.segments import segments_of
from jaxmetrics.statistics.base import PyTree

RESAMPLING = "key", "n_resamples", "confidence_level", "method", "clusters", "stratify"
MAX_SEGMENTS = 100
LINE_STYLES = "-", "--", ":", "-."


class Series(NamedTuple):
    name: str | None
    y_true: PyTree
    y_score: PyTree
    keywords: "Keywords"  # With the mask of its segment, and its own style.


class Keywords(NamedTuple):
    """A plot's keywords, by what they are for."""

    options: dict[str, PyTree]
    rows: dict[str, PyTree]
    resampling: dict[str, PyTree]
    style: dict[str, PyTree]
    form: Form

    @classmethod
    def of(cls, metric: MetricFunction, given: Mapping[str, PyTree]) -> "Keywords":
        kinds = (
            resolve(metric).definition.offered,
            ("sample_weight", "where", "sample_ndim"),
            RESAMPLING,
        )
        options, rows, resampling = (
            {k: fetched(x) for k, x in given.items() if k in kind} for kind in kinds
        )
        style = {k: x for k, x in given.items() if not any(k in kind for kind in kinds)}
        form = read_form(style.pop("form", None))
        return cls(options, rows, resampling, normalize_kwargs(style, Line2D), form)

    def call(
        self, metric: MetricFunction, y_true: PyTree, score: PyTree, **options: PyTree
    ) -> PyTree:
        given = {self.form or resolve(metric).definition.arguments[-1]: score}
        return metric(y_true, **given, **self.rows, **options | self.options)


def series_of(
    y_true: PyTree, scores: PyTree, label: str | None, keywords: Keywords, by: PyTree = None
) -> list[Series]:
    """A curve for each segment, model in a dict or data frame, and class of multiclass scores."""
    y_true, named = fetched(y_true), dict(scores) if isinstance(scores, Mapping) else {None: scores}
    if not named:
        raise ValueError("The dict of models is empty.")
    curves = [
        ((label, model, own), arrays)
        for model, score in named.items()
        for own, *arrays in _columns(y_true, fetched(score), keywords)
    ]
    masks: list[PyTree] = [] if by is None else _masks(fetched(by), y_true, named, keywords)
    found = []
    for i, (segment, mask) in enumerate(masks or [(None, None)]):
        for j, (names, (truth, score)) in enumerate(curves):
            own = keywords if mask is None else keywords._replace(rows=keywords.rows | mask)
            if len(masks) > 1 and 1 < len(curves) <= len(LINE_STYLES):
                look = {"color": f"C{i}", "linestyle": LINE_STYLES[j]}
                own = own._replace(style=look | own.style)
            name = ", ".join(plain(x) for x in (*names, segment) if x is not None)
            found.append(Series(name or None, truth, score, own))
    return found


def _masks(
    by: PyTree, y_true: PyTree, scores: Mapping[PyTree, PyTree], keywords: Keywords
) -> list[tuple[str, dict[str, np.ndarray]]]:
    """Each segment's name, and its `where`. A number or a boolean needs its column's name."""
    given = keywords.rows.get("where")
    where = host_mask(given, None, y_true)
    if where is None:
        where = np.ones(
            Argument("y_true", y_true).shape[: keywords.rows.get("sample_ndim", 1)], bool
        )
    for score in scores.values():
        require_aligned({"y_score": score, "where": given, "by": by})
    beside = Arguments(y_true, next(iter(scores.values())), where=given)
    columns, segments = segments_of(by, np.asarray(where.reshape(len(where), -1).any(1)), beside)
    if len(segments) > MAX_SEGMENTS:
        raise ValueError(
            f"by makes {len(segments):,} segments, but a picture shows at most {MAX_SEGMENTS}."
        )
    found = []
    for segment, rows in segments.items():
        mask = np.zeros(where.shape, bool)
        mask[rows] = where[rows]
        names = (
            x if isinstance(x, str) else f"{column} {label_text(x)}"
            for column, x in zip(columns, segment, strict=True)
        )
        found.append((", ".join(names), {"where": mask}))
    return found


def _columns(
    y_true: PyTree, score: PyTree, keywords: Keywords
) -> list[tuple[object, PyTree, PyTree]]:
    ndim = keywords.rows.get("sample_ndim", 1)
    where = host_mask(keywords.rows.get("where"))
    truth, table = Argument("y_true", y_true, where), Argument("y_score", score, where)
    if table.shape[ndim:] in ((), (1,)):
        return [(None, y_true, score)]
    width, names = table.shape[-1], table.columns
    require_aligned({"y_true": y_true, "y_score": score})
    if truth.shape == table.shape:
        truths, table = truth.numbers(), in_order_of(truth.columns, table)
        names = truth.columns or names or tuple(range(width))
        return [(x, truths[..., i], table.numbers()[..., i]) for i, x in enumerate(names)]
    if len(truth.classes) <= 2 and holds_models(score, truth):
        return [(name, y_true, column) for name, column in by_column(score).items()]
    if width == 2:
        return [(None, y_true, score)]
    classes = classes_of_columns([], truth, table, width)[1]
    if len(classes) != width or "pos_label" in keywords.options:
        raise ValueError(
            f"The scores have {width} columns, for the classes {preview(classes)}. Pass one for "
            "each class and no pos_label, or for several models a dict."
        )
    scores, codes = (
        in_order_of(classes, table).numbers(),
        truth.encoded({x: i for i, x in enumerate(classes)}),
    )
    if keywords.form == "logits":  # Each class's log-odds against the rest.
        rest = [np.logaddexp.reduce(np.delete(scores, i, -1), -1, float) for i in range(width)]
        scores = scores - np.stack(rest, -1)
    return [(x, codes == i, scores[..., i]) for i, x in enumerate(classes) if x in truth.classes]
