"""Operating points of a binary score: the best that a threshold can do under a constraint."""

from collections.abc import Callable
from typing import Annotated, NamedTuple, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, fail_if, noted, on_value, undefined_if
from jaxmetrics.core.keywords import ScoreOptions
from jaxmetrics.core.options import Fraction, NumberOption, PosLabel, fraction
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import NON_NEGATIVE, RANKED_RATE, Scale
from jaxmetrics.inputs.kinds.class_scores import CurveScores
from jaxmetrics.inputs.types import ArrayLike, Number, Scalar
from jaxmetrics.metrics.curves.threshold_curves import precision_of, rarer_class, scored
from jaxmetrics.statistics.arithmetic import exactly_real, ratio, real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.ranking import ScoreOrder, SmoothSweep, Step, Sweep

operating = metric(
    CurveScores(), higher_is_better=True, smooth="order", scale=RANKED_RATE.on(rarer_class)
)
OptionalFraction = Annotated[Number | None, NumberOption("from 0 to 1", fraction, words=(None,))]
TopFraction = Annotated[Number, NumberOption("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))]


class _Measure(NamedTuple):
    value: Array
    positives: Array
    negatives: Array


class _PointCounts(NamedTuple):
    """The counts at each point of a sweep, and the totals of the point's group."""

    tp: Array
    fp: Array
    positives: Array
    negatives: Array


class _Point(NamedTuple):
    value: Array
    threshold: Array
    predicts_positives: Array  # False if it is best to predict no positive.
    positives: Array
    negatives: Array
    highest: Array  # The highest of all scores.


def as_threshold(score: Array, predicts_positives: Array, highest: Array) -> Noted:
    """The score as a float, or infinity if no row is to be predicted positive."""
    threshold = exactly_real(score)
    return noted(
        jnp.where(predicts_positives, threshold, jnp.inf),
        fail_if(
            predicts_positives & jnp.isnan(threshold),
            "The threshold is an integer too large for a float.",
        ),
        fail_if(
            ~predicts_positives & (highest == jnp.inf),
            "It is best to predict no positive, but a score of +inf reaches every threshold.",
        ),
    )


def _totals(sweep: Sweep) -> tuple[Array, Array]:
    """The positives and the negatives, for each entry and on the scale of its point."""
    positives, negatives = (real(x) * sweep.scale for x in (sweep.positives, sweep.negatives))
    return sweep.segments.spread(positives), sweep.segments.spread(negatives)


def _at_most(a: Array, b: Array) -> Array:
    """A constraint that is met exactly, as by 3 of 10 at 0.3, must not fail by a rounding."""
    return a <= b * (1 + 2 * float(jnp.finfo(a.dtype).eps))


def _smooth_recall(sweep: SmoothSweep, met: Array, rate: Array, limit: Number) -> Array:
    """The share of the positives down to the last one at whose score the constraint is met."""
    rows = sweep.segments
    place = jnp.arange(sweep.segments.size, dtype=jnp.int32)
    reached = place <= rows.spread(rows.only(met & (sweep.positive_weight > 0)).max(place))
    recalled = rows.total(sweep.positive_weight * sweep.within(rate, limit, real(reached)))
    return ratio(recalled, sweep.positives, 0)


def _best_point(sweep: Sweep, constraint: str, limit: Number) -> _Point:
    """The best recall under a limit on fpr or precision, or the best precision at some recall."""
    counts = _PointCounts(*sweep.points(), *_totals(sweep))
    value, met, at_origin = _objective(counts, constraint, limit)
    best, threshold = _best_allowed(sweep, value, met)
    if isinstance(sweep, SmoothSweep):
        best = _smooth_best(sweep, counts, value, met, constraint, limit)
    predicts_positives = best > at_origin
    best = jnp.where(predicts_positives, best, at_origin)
    highest = sweep.segments.only(sweep.live).max(sweep.score)
    return _Point(
        value=best,
        threshold=threshold,
        predicts_positives=predicts_positives,
        positives=sweep.positives,
        negatives=sweep.negatives,
        highest=highest,
    )


def _objective(counts: _PointCounts, constraint: str, limit: Number) -> tuple[Array, Array, Array]:
    """Each point's value, whether it meets the limit, and the value of predicting no positive."""
    tp, fp, positives, negatives = counts
    if constraint == "recall":
        return precision_of(tp, fp), _at_most(limit * positives, tp), real(limit <= 0)
    if constraint == "fpr":
        met = _at_most(fp, limit * negatives)
    else:
        met = _at_most(limit * (tp + fp), tp)
    return ratio(tp, positives, 0), met, real(0)


def _best_allowed(sweep: Sweep, value: Array, met: Array) -> tuple[Array, Array]:
    """The best value of the points that meet the limit, and the highest score that gives it."""
    rows = sweep.segments
    allowed = rows.only(met & sweep.live)
    best = allowed.max(value)
    place = jnp.arange(rows.size, dtype=jnp.int32)
    # `Rows` has no minimum, and ~ reverses the order of integers.
    first = ~allowed.only(_at_most(rows.spread(best), value)).max(~place)
    return best, sweep.score[jnp.minimum(first, rows.size - 1)]


def _smooth_best(
    sweep: SmoothSweep,
    counts: _PointCounts,
    value: Array,
    met: Array,
    constraint: str,
    limit: Number,
) -> Array:
    """The best value under `jm.smooth`, where a point near the limit counts in part."""
    tp, fp, positives, negatives = counts
    if constraint == "recall":
        shares = sweep.within(1 - ratio(tp, positives, 0), 1 - limit, real(met))
        return sweep.segments.only(sweep.live).max(value * shares)
    if constraint == "fpr":
        return _smooth_recall(sweep, met, ratio(fp, negatives, 0), limit)
    return _smooth_recall(sweep, met, 1 - precision_of(tp, fp), 1 - limit)


def _needs_classes(value: Array | Noted, positives: Array, negatives: Array | None = None) -> Noted:
    lacking = positives == 0 if negatives is None else (positives == 0) | (negatives == 0)
    text = "has no positives" if negatives is None else "holds one class only"
    note = undefined_if(lacking, f"y_true {text}, so the result is NaN.")
    return noted(on_value(lambda x: jnp.where(lacking, jnp.nan, x), value), note)


def _constrained(constraint: str, limit: Number, as_score: bool = False) -> Plan[Scalar]:
    def finish(point: _Point) -> Noted:
        value: Array | Noted = point.value
        if as_score:
            value = as_threshold(point.threshold, point.predicts_positives, point.highest)
        negatives = point.negatives if constraint == "fpr" else None
        return _needs_classes(value, point.positives, negatives)

    return Plan(
        finish,
        Read(ScoreOrder(scored), Bound(_best_point, constraint, limit)),
        is_threshold=as_score,
    )


def _of_sweep(reading: Callable[[Sweep], Array], needs_negatives: bool) -> Plan[Scalar]:
    def finish(x: _Measure) -> Noted:
        return _needs_classes(x.value, x.positives, x.negatives if needs_negatives else None)

    return Plan(
        finish, Read(ScoreOrder(scored), lambda x: _Measure(reading(x), x.positives, x.negatives))
    )


def _recall_at_cut(sweep: Sweep, of_tp: Number, of_fp: Number, boundary: Number) -> Array:
    """The recall where `of_tp * tp + of_fp * fp` reaches `boundary`. A tie there counts in part."""

    def share_taken(step: Step) -> Array:
        surplus = of_fp * step.fp - (boundary - of_tp * step.tp)
        share = jnp.clip(1 - ratio(surplus, of_tp * step.gained + of_fp * step.tied, 0), 0, 1)
        if not isinstance(sweep, SmoothSweep):
            return share
        positives, negatives = _totals(sweep)
        whole = of_tp * positives + of_fp * negatives
        return sweep.within(ratio(surplus + boundary, whole, 0), ratio(boundary, whole, 0), share)

    return sweep.share(ratio(sweep.total(share_taken), real(sweep.positives) * sweep.scale))


@operating
def recall_at_fpr(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    fpr: Fraction,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The best recall of any threshold whose false positive rate is at most `fpr`.

    Nothing is interpolated. With one class only the result is NaN.

    Args:
        fpr: The greatest false positive rate to allow.
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    >>> jm.recall_at_fpr([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], fpr=0.25)
    0.5
    """
    return _constrained("fpr", fpr)


@operating
def recall_at_precision(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    precision: Fraction,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The best recall of any threshold whose precision is at least `precision`, or 0 if none is.

    Nothing is interpolated. With no positives the result is NaN.

    Args:
        precision: The least precision to allow.
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    >>> jm.recall_at_precision([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], precision=0.6)
    1.0
    """
    return _constrained("precision", precision)


@operating
def precision_at_recall(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    recall: Fraction,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The best precision of any threshold whose recall is at least `recall`.

    Nothing is interpolated. With no positives the result is NaN.

    Args:
        recall: The least recall to allow. At 0 nothing need be predicted, which has precision 1.
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    >>> jm.precision_at_recall([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], recall=0.75)
    0.6666...
    """
    return _constrained("recall", recall)


@metric(
    CurveScores(),
    higher_is_better=None,
    smooth=None,
    scale=Scale(support=rarer_class, quantile_share=0.5),
)
def threshold_at(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    fpr: OptionalFraction = None,
    precision: OptionalFraction = None,
    recall: OptionalFraction = None,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The score at or above which to predict positive, so as to do best under one constraint.

    Of equally good thresholds it is the highest. It is infinite if it is best to predict no
    positive at all. From `logits=` it is a probability, as `threshold=` takes it.

    Args:
        fpr: Get the best recall at no more than this false positive rate.
        precision: Get the best recall at no less than this precision.
        recall: Get the best precision at no less than this recall.
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    >>> jm.threshold_at([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], recall=0.75)
    0.3
    """
    limits = {"fpr": fpr, "precision": precision, "recall": recall}
    constraints = [(name, limit) for name, limit in limits.items() if limit is not None]
    if len(constraints) != 1:
        raise ValueError("threshold_at takes exactly one of fpr=, precision= and recall=.")
    constraint, limit = constraints[0]
    return _constrained(constraint, limit, as_score=True)


@operating
def ks_statistic(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The Kolmogorov-Smirnov distance between the two classes' scores: the greatest |tpr − fpr|.

    With one class only the result is NaN.

    Args:
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    >>> jm.ks_statistic([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.5
    """

    def distance(sweep: Sweep) -> Array:
        tpr, fpr = (
            ratio(x, total, 0) for x, total in zip(sweep.points(), _totals(sweep), strict=True)
        )
        return sweep.share(jnp.maximum(sweep.segments.only(sweep.live).max(abs(tpr - fpr)), 0))

    return _of_sweep(distance, needs_negatives=True)


@metric(CurveScores(), higher_is_better=False, smooth="order", scale=RANKED_RATE.on(rarer_class))
def equal_error_rate(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The rate at which false positives and false negatives are equally frequent in their classes.

    It is where the ROC curve, with its points joined by straight lines, meets fpr = 1 − tpr. With
    one class only the result is NaN.

    Args:
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    >>> jm.equal_error_rate([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.5
    """

    def rate(sweep: Sweep) -> Array:
        positives, negatives = _totals(sweep)
        return 1 - _recall_at_cut(sweep, negatives, positives, positives * negatives)

    return _of_sweep(rate, needs_negatives=True)


@operating
def lift_score(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    fraction: TopFraction,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """How many times as frequent positives are in the best-scored rows as in all.

    A row or a tie that the cut falls inside counts in proportion. No positives give NaN.

    Args:
        fraction: The share of the rows, or of their weight, to take from the top.
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    >>> jm.lift_score([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], fraction=0.25)
    2.0
    """

    def lift(sweep: Sweep) -> Array:
        top_weight = fraction * sum(_totals(sweep))
        return _recall_at_cut(sweep, of_tp=1, of_fp=1, boundary=top_weight) / fraction

    return _of_sweep(lift, needs_negatives=False).on(NON_NEGATIVE.on(rarer_class))


@operating
def break_even_point(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    pos_label: PosLabel = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[Scalar]:
    """The value at which precision equals recall: as many predicted positive as are positive.

    If that cut falls inside a tie, the tied rows count in proportion. No positives give NaN.

    Args:
        pos_label: The positive class. It is needed unless the labels are 0 and 1, or −1 and 1.

    >>> jm.break_even_point([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.5
    """

    def recall(sweep: Sweep) -> Array:
        positives, _ = _totals(sweep)
        return _recall_at_cut(sweep, of_tp=1, of_fp=1, boundary=positives)

    return _of_sweep(recall, needs_negatives=False)
