"""How a metric of labels counts by class, and averages a rate over the classes or the rows."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.diagnostics import Note, Noted, filler_if, noted, undefined_if, warn_if
from jaxmetrics.core.options import LabelList, ZeroDivision
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import RATE, UNIT_RANGE, Room, Support
from jaxmetrics.inputs.kinds.two_classes import position_in
from jaxmetrics.inputs.types import ArrayLike, Listed, Score
from jaxmetrics.metrics.outputs import some_and_all
from jaxmetrics.statistics.arithmetic import ratio, real, weighted_mean
from jaxmetrics.statistics.base import Bound, Function
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.counts import ClassCounts, Counts, outcomes
from jaxmetrics.statistics.sums import RowMean, Total

Average = Literal["binary", "micro", "macro", "weighted", "samples", None]
QUIET = "quiet"  # A zero_division like "warn", without the warning.


class Rate(NamedTuple):
    """A ratio of counts. `parts` gives both terms, and `lacks` says what a zero divisor means."""

    name: str
    parts: Callable[[Counts], tuple[Array, Array]]
    lacks: str


def selected(y_true: Array, y_pred: Array, labels: Listed) -> tuple[Array, Array]:
    """The columns of tables that `labels` lists, or for vectors, each label's place in it."""
    if labels is None:
        return y_true, y_pred
    if y_true.ndim == 1:
        return position_in(y_true, labels), position_in(y_pred, labels)
    if not set(labels) <= set(range(y_true.shape[1])):
        raise ValueError(f"For tables, labels must be columns from 0 to {y_true.shape[1] - 1}.")
    columns = np.array(labels, np.int32)
    return y_true[:, columns], y_pred[:, columns]


def class_count(y_true: ArrayLike, labels: LabelList, num_classes: int | None) -> int:
    """The number of classes to keep counts for."""
    if labels is not None:
        return np.size(labels)
    if np.ndim(y_true) == 2:
        return np.shape(y_true)[1]
    if num_classes is None:
        raise ValueError(
            "num_classes is needed, because the labels are traced or still to come and their shape "
            "does not tell it."
        )
    return num_classes


def counts_of(y_true: ArrayLike, labels: LabelList, num_classes: int | None) -> ClassCounts:
    return ClassCounts(Bound(selected, labels), class_count(y_true, labels, num_classes))


def counts_by_row(y_true: Array, y_pred: Array, cells: Cells, labels: Listed) -> Counts:
    """Each row's counts over its labels."""
    if y_true.ndim != 2:
        raise ValueError("Counts for each sample need multilabel tables, not one label a sample.")
    chosen = (selected(x, x, labels)[0] for x in map(cells.keep, outcomes(y_true, y_pred)))
    tp, fp, fn, tn = map(Cells().total, chosen)
    return Counts(tp, fp, fn, tn, jnp.ones_like(tp))


def _stand_in(zero_division: ZeroDivision) -> float:
    return 0.0 if zero_division in ("warn", QUIET) else float(zero_division)


def _notes(
    rate: Rate, undefined: Array, enters: Array, unit: str, zero_division: ZeroDivision
) -> list[Note]:
    """A stand-in that the user did not choose leaves the result undefined, if it `enters` it."""
    text = (
        f"The {rate.name} of a {unit} with no {rate.lacks} is taken to be 0. Choose another value, "
        "or silence this, with zero_division=."
    )
    quiet_note = undefined_if(undefined & enters, text, quiet=True)
    warning = warn_if(undefined, text)
    if zero_division == "warn":
        return [quiet_note, warning]
    return [quiet_note] if zero_division == QUIET else []


def covered(counts: Counts, labels: LabelList, tables: bool) -> Array:
    """The classes that an average is over: those listed, or else those seen."""
    return counts.seen > 0 if labels is None or tables else jnp.ones(counts.seen.shape, bool)


def over_classes(
    counts: Counts,
    rate: Rate,
    average: str | None,
    labels: LabelList,
    zero_division: ZeroDivision,
    tables: bool,
) -> Noted:
    """The rate under any average but "samples". A NaN from `zero_division` is left out."""
    included = covered(counts, labels, tables)
    counts = Counts(*(jnp.where(included, real(x), 0) for x in counts))
    if average in ("binary", "micro"):
        counts = Counts(*(x.sum() for x in counts))
        included = included.any()
    top, bottom = rate.parts(counts)
    scores = ratio(top, bottom, _stand_in(zero_division))
    undefined = (bottom == 0) & included
    if average not in ("macro", "weighted"):
        notes = _notes(rate, undefined, jnp.asarray(True), "class", zero_division)
        if average is None and tables:  # A label that has no cell has no score.
            scores = jnp.where(included, scores, jnp.nan)
        elif average is None and zero_division in ("warn", QUIET):
            notes.append(filler_if(~included, "A class does not occur at all."))
        return noted(scores, *notes)
    included &= ~jnp.isnan(scores)
    value = weighted_mean(scores, included)
    enters = included
    if average == "weighted":
        support = jnp.where(included, counts.support, 0)
        value = weighted_mean(scores, support, value)
        enters = (support > 0) | ~support.any()
    return noted(value, *_notes(rate, undefined, enters, "class", zero_division))


def _row_rate(
    y_true: Array,
    y_pred: Array,
    cells: Cells,
    parts: Function,
    labels: Listed,
    stand_in: ZeroDivision,
) -> Array:
    """Each row's rate, whether it enters the mean, and whether it is undefined."""
    top, bottom = parts(Counts(*map(real, counts_by_row(y_true, y_pred, cells, labels))))
    skipped = (bottom == 0) & (stand_in == "nan")
    score = ratio(top, bottom, 0 if stand_in == "nan" else _stand_in(stand_in))
    return jnp.stack([score, real(~skipped), real(bottom == 0)], axis=1)


def row_mean(rate: Rate, labels: LabelList, zero_division: ZeroDivision) -> RowMean:
    return RowMean(
        Bound(_row_rate, rate.parts, labels, 0.0 if zero_division == QUIET else zero_division)
    )


def over_rows(total: Total, rate: Rate, zero_division: ZeroDivision) -> Noted:
    """The rate under the "samples" average, from its `row_mean`."""
    undefined = some_and_all(total.sum[2], total.weight)  # The sums are those of `_row_rate`.
    notes = _notes(rate, undefined, jnp.asarray(True), "sample", zero_division)
    return noted(ratio(total.sum[0], total.sum[1]), *notes)


def support_of_rate(counts: Counts, rate: Rate, average: str | None) -> Support:
    """What the rate rests on under any average but "samples"."""
    counts = Counts(*(jnp.where(counts.seen > 0, real(x), 0) for x in counts))
    if average in ("binary", "micro"):
        counts = Counts(*(x.sum() for x in counts))
    top, bottom = rate.parts(counts)
    scores = ratio(top, bottom, 0)
    # The parts are linear, so this is what one row of each outcome adds to them.
    row_top, row_bottom = rate.parts(Counts(*jnp.eye(len(Counts._fields))))
    by_class = Support.of(
        bottom,
        down=Room(scores, bottom / (row_bottom - row_top).max()),
        up=Room(1 - scores, bottom / row_top.max()),
    )
    if average == "macro":
        is_stray = (counts.support == 0) & (top == 0)
        return _held_at_zero(by_class, is_stray).averaged(bottom > 0)
    if average == "weighted":
        return by_class.averaged(jnp.where(bottom > 0, counts.support, 0))
    return by_class


def _held_at_zero(by_class: Support, is_stray: Array) -> Support:
    """A class that is predicted and never true scores 0, and adds no doubt to an average.

    Otherwise one stray prediction would widen the interval enough to hide a real loss.
    """
    assert by_class.up is not None
    is_stray = is_stray[..., None]
    return by_class._replace(
        weight=jnp.where(is_stray, jnp.inf, by_class.weight),
        up=by_class.up._replace(distance=jnp.where(is_stray, 0, by_class.up.distance)),
    )


def rate_plan(
    y_true: ArrayLike,
    rate: Rate,
    average: str | None,
    labels: LabelList,
    zero_division: ZeroDivision,
    num_classes: int | None,
) -> Plan[Score]:
    if average == "samples":
        finish = Bound(over_rows, rate, zero_division)
        return Plan(finish, row_mean(rate, labels, zero_division), is_mean=True).on(UNIT_RANGE)
    labels = None if average == "binary" else labels
    tables = np.ndim(y_true) == 2
    finish = Bound(over_classes, rate, average, labels, zero_division, tables)
    scale = RATE.on(Bound(support_of_rate, rate, average))
    return Plan(finish, counts_of(y_true, labels, num_classes)).on(scale)
