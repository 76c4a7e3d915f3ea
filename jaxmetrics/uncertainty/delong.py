"""The ROC AUC's variance by DeLong, DeLong and Clarke-Pearson (1988), from one sort a score."""

from typing import Literal, NamedTuple, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Note, Noted, noted, warn_if
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.keywords import RowOptions, ScoreOptions
from jaxmetrics.core.options import PosLabel, read_form
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import Outcomes
from jaxmetrics.inputs.kinds.class_scores import BinaryAucScores
from jaxmetrics.inputs.kinds.several_models import TwoScores
from jaxmetrics.inputs.types import ArrayLike, Form, Label, Number, Prediction
from jaxmetrics.metrics.curves.threshold_curves import scored
from jaxmetrics.metrics.scores.areas import weight_against_row
from jaxmetrics.statistics.arithmetic import ratio, real, root
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.order import Order, Ordered, Read, Sorted
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.uncertainty.distributions import (
    ConfidenceLevel,
    freedom_of,
    normal_of,
    normal_quantile,
    student_of,
    tail_beyond,
)
from jaxmetrics.uncertainty.doubt import Doubt, Side, further_rows
from jaxmetrics.uncertainty.footing import Shift, Traits
from jaxmetrics.uncertainty.intervals import Interval
from jaxmetrics.uncertainty.paired import Comparison

Method = Literal["auto", "wald"]


class _Area(NamedTuple):
    """An area under the ROC curve, or the difference of two, with DeLong's variance."""

    value: Array
    variance: Array
    rows: Array
    positives: Array  # Their number, whatever they weigh.
    negatives: Array

    @property
    def size(self) -> Array:
        return jnp.minimum(self.positives, self.negatives)

    @property
    def rate(self) -> Array:
        """The `Shift.rate` of a further row."""
        return ratio(1, weight_against_row(self.positives, self.negatives), 0)

    @property
    def note(self) -> Note:
        return warn_if(jnp.isnan(self.variance), "DeLong's variance needs two rows of each class.")


def _placements(order: Order, positive: Array) -> Array:
    """For each row, the share of the other class with which it is in the right order."""
    rows = order.rows

    def share_below(in_class: Array) -> Array:
        below, through = order.ranks(in_class)  # Their mean counts a tie as a half.
        return ratio(real(below) + real(through), 2 * rows.spread(rows.total(in_class)), 0)

    negatives_below = share_below(~positive)
    positives_below = share_below(positive)
    return jnp.where(positive, negatives_below, 1 - positives_below)


def _area(placements: Array, positive: Array, rows: Rows) -> _Area:
    """The mean placement of either class is the area, and their variances give its variance."""
    means = []
    counts = []
    variance = real(0)
    for side in rows.only(positive), rows.only(~positive):
        mass = side.mass()
        count = side.weighty().count()
        counts.append(real(count))
        mean = ratio(side.total(placements), mass)
        means.append(mean)
        influence = ratio(side.weigh(placements - side.spread(mean)), side.spread(mass), 0)
        variance += side.unweighted().total(influence**2) * ratio(count, jnp.maximum(count - 1, 0))
    of_positives, of_negatives = means
    return _Area(
        value=jnp.where(jnp.isnan(of_negatives), jnp.nan, of_positives),
        variance=variance,
        rows=rows.weighty().count(),
        positives=counts[0],
        negatives=counts[1],
    )


def _area_of_one_score(column: Sorted) -> _Area:
    (order,) = column.orders
    ((_, positive),) = column.ordered
    return _area(_placements(order, positive), positive, order.rows)


def _difference_of_areas(column: Sorted) -> _Area:
    a, b = (
        order.unsort(_placements(order, positive))
        for order, (*_, positive) in zip(column.orders, column.ordered, strict=True)
    )
    *_, positive = column.terms
    return _area(a - b, positive, column.rows)


def _both_scored(y_true: Array, scores: Array) -> tuple[Array, Array, Array]:
    return scores[:, 0], scores[:, 1], y_true


def _doubt_of(area: _Area) -> Doubt:
    """What `bootstrap` would make of resamples that have DeLong's variance."""
    error = root(area.variance)
    zero = 0 * error

    def side(ahead: Array, behind: Array) -> Side:
        return Side(error, ahead, behind, skew=zero, bias=zero, shift=Shift(ahead, area.rate))

    return Doubt(
        traits=Traits(),
        value=area.value,
        count=area.rows,
        error=error,
        noise=zero,
        size=area.size,
        freedom=freedom_of(real(area.rows)),
        outcomes=zero + int(Outcomes.RANKED),
        is_sound=~jnp.isnan(error + area.value),
        down=side(area.value, 1 - area.value),
        up=side(1 - area.value, area.value),
    )


def _student_test(gap: _Area, z: Array) -> Comparison:
    """The paired t-test. With no variance it is the sign test, beside what further rows allow."""
    error = root(gap.variance)
    freedom = freedom_of(gap.size)
    by_student = 2 * tail_beyond(normal_of(ratio(abs(gap.value), error, 0), freedom))
    by_signs = jnp.where(gap.value == 0, 1, jnp.minimum(2.0 ** (1 - gap.size), 1))
    pvalue = jnp.where(error > 0, by_student, by_signs)

    def end(sign: int) -> Array:
        further = Shift(1 - sign * gap.value, gap.rate).by(further_rows(z))
        reach = jnp.where(error > 0, student_of(z, freedom) * error, further)
        return jnp.clip(gap.value + sign * reach, -1, 1)

    is_sound = ~jnp.isnan(error + gap.value + z)
    fields = (jnp.where(is_sound, x, jnp.nan) for x in (end(-1), end(1), pvalue))
    return Comparison(gap.value, *fields)


@metric(BinaryAucScores(), higher_is_better=None, smooth=None)
def delong(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    confidence_level: ConfidenceLevel = 0.95,
    method: Method = "auto",
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Interval]:
    """The `Interval` of a binary ROC AUC from DeLong's variance, with no resampling.

    As in `bootstrap`, a weight is a row's importance and not a number of independent copies. With
    fewer than two rows of a class the interval is NaN.

    Args:
        method: "auto" makes the interval as `bootstrap` does, from this variance. "wald" is the
            textbook's normal interval, which is too narrow for an area near 1 on few rows.
        pos_label: The positive class. By default it is the greater label.

    Returns:
        An `Interval`.

    >>> result = jm.delong([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    >>> result.value, round(result.standard_error, 4)
    (0.75, 0.3536)
    """

    def finish(area: _Area) -> Noted:
        error = root(area.variance)
        z = normal_quantile(confidence_level, area.value)
        if method == "auto":
            low, high = _doubt_of(area).ends(z)
        else:
            low, high = (jnp.clip(area.value + side * z * error, 0, 1) for side in (-1, 1))
        return noted(Interval(area.value, low, high, error, area.rows), area.note)

    return Plan(finish, Read(Ordered(scored), _area_of_one_score))


@metric(TwoScores(), higher_is_better=None, smooth=None, name="delong_test")
def _test(
    y_true: ArrayLike,
    scores: Prediction | None = None,
    *,
    confidence_level: ConfidenceLevel,
    method: Method,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Comparison]:
    def finish(gap: _Area) -> Noted:
        value = gap.value
        error = root(gap.variance)
        z = normal_quantile(confidence_level, value)
        if method == "auto":
            return noted(_student_test(gap, z), gap.note)
        deviations = ratio(abs(value), error, jnp.where(value == 0, 0, jnp.inf))
        pvalue = 2 * tail_beyond(deviations)
        return noted(Comparison(value, value - z * error, value + z * error, pvalue), gap.note)

    return Plan(finish, Read(Ordered(_both_scored, keys=2), _difference_of_areas))


@documented
def delong_test(
    y_true: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    *,
    confidence_level: Number = 0.95,
    method: Method = "auto",
    pos_label: Label | None = None,
    form: Form = None,
    **rows: Unpack[RowOptions],
) -> Comparison:
    """DeLong's paired `Comparison` of two ROC AUCs on the same rows, a − b.

    Args:
        y_true: The true classes, of shape (n,).
        score_a: One score of the positive class, of shape (n,).
        score_b: The other model's score.
        method: "auto" takes Student's distribution for the rows of the rarer class, and "wald" the
            textbook's normal one.
        pos_label: The positive class. By default it is the greater label.

    Returns:
        A `Comparison`.

    >>> result = jm.delong_test([0, 1, 0, 1], [0.1, 0.8, 0.5, 0.9], [0.1, 0.3, 0.5, 0.9])
    >>> result.difference, round(result.pvalue, 4)
    (0.25, 0.6024)
    """
    scores: PyTree = {read_form(form) or "scores": {"score_a": score_a, "score_b": score_b}}
    return _test(
        y_true,
        **scores,
        confidence_level=confidence_level,
        method=method,
        pos_label=pos_label,
        **rows,
    )
