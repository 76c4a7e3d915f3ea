"""How often predicted labels are right, in all or beyond chance."""

import math
from typing import Annotated, Literal, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, noted, undefined_if, warn_if
from jaxmetrics.core.keywords import LabelOptions, RowOptions
from jaxmetrics.core.options import LabelList, NumClasses, StaticOption, stand_in
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import CORRELATION, COUNT, RATE, Outcomes, Room, Support, rate_support
from jaxmetrics.inputs.kinds.labels import Matches, Sequences, SingleLabels
from jaxmetrics.inputs.types import ArrayLike, Scalar
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.metrics.classification.classwise import class_count, counts_of
from jaxmetrics.metrics.classification.confusion import both_listed, listed_truth, require_listed
from jaxmetrics.metrics.outputs import mean_of, mean_or_sum
from jaxmetrics.statistics.arithmetic import (
    clamp,
    is_float,
    others,
    ratio,
    real,
    root,
    unit_scale,
    weighted_mean,
)
from jaxmetrics.statistics.base import Bound, Function
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.counts import ClassCounts, Confusion, ConfusionTable, Counts
from jaxmetrics.statistics.sums import CellMean, RowMean, Total


def _mean_recall_support(counts: Counts) -> Support:
    recalls = ratio(counts.tp, counts.support, 0)
    return rate_support(recalls, counts.support).averaged(counts.support > 0)


def _adjusted_recall_support(counts: Counts) -> Support:
    """With k classes, the adjustment stretches every distance by k / (k − 1)."""
    plain = _mean_recall_support(counts)
    classes = plain.share.sum()
    stretch = ratio(classes, classes - 1, 1)
    assert plain.down is not None and plain.up is not None
    return plain._replace(
        down=plain.down._replace(distance=stretch * plain.down.distance),
        up=plain.up._replace(distance=stretch * plain.up.distance),
    )


def _beyond_chance_support(summary: Counts | ConfusionTable) -> Support:
    """The support of 1 − misses / those expected by chance, which is kappa and nearly the MCC.

    The rooms are its derivatives by a hit in the rarest class, and by a miss between two classes.
    """
    if isinstance(summary, Counts):
        true = real(summary.support)
        predicted = real(summary.predicted)
        misses = real(summary.fn).sum()
    else:
        true = real(summary.matrix.sum(1))
        predicted = real(summary.matrix.sum(0))
        misses = true.sum() - real(summary.matrix.trace())
    total = true.sum()
    chance_misses = (true * ratio(others(predicted), total, 0)).sum()
    chance_share = ratio(chance_misses, total, 0)
    shortfall = ratio(misses, chance_misses, 0)
    rarest = jnp.where(true + predicted > 0, ratio(true + predicted, total, 0), 2).min()
    down = Room(jnp.maximum(1 - shortfall * (1 - chance_share), 0), chance_misses)
    up = Room(shortfall, ratio(chance_misses, 2 - rarest - chance_share, 0))
    return Support.of(chance_misses, down, up)._replace(total=total)


AGREEMENT = CORRELATION._replace(outcomes=Outcomes.COUNTED)
mistakes = metric(Matches(), higher_is_better=False, smooth="counts", scale=RATE)
by_class = metric(
    SingleLabels(),
    higher_is_better=True,
    smooth="counts",
    scale=AGREEMENT.on(_beyond_chance_support),
)


def _missed(y_true: Array, y_pred: Array) -> Array:
    """Whether each label is wrong, or if it is predicted with a probability, the chance of that."""
    return jnp.where(y_true, 1 - y_pred, y_pred) if is_float(y_pred) else y_true != y_pred


def _wrong(y_true: Array, y_pred: Array, cells: Cells) -> Array:
    missed = cells.keep(_missed(y_true, y_pred))
    if is_float(missed):
        return 1 - (1 - missed).prod(1)
    return missed.any(tuple(range(1, missed.ndim)))


def _right(y_true: Array, y_pred: Array, cells: Cells) -> Array:
    wrong = _wrong(y_true, y_pred, cells)
    return 1 - wrong if is_float(wrong) else ~wrong


def _plain_mean(term: Function, normalize: bool = True) -> Plan[Scalar]:
    return Plan(lambda total: mean_or_sum(total, normalize), RowMean(term), is_mean=True).on(
        RATE if normalize else COUNT
    )


@metric(Matches(), higher_is_better=True, smooth="counts")
def accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    normalize: bool = True,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Scalar]:
    """The share of rows predicted right, or without `normalize` their number.

    A row of a table must be right in every label. Of equal `logits=` the first is the prediction,
    as with argmax, whereas `top_k_accuracy_score` by default takes the last.

    >>> jm.accuracy_score(["cat", "dog", "dog", "eel"], ["cat", "dog", "cat", "eel"])
    0.75
    """
    return _plain_mean(_right, normalize)


@mistakes
def zero_one_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    normalize: bool = True,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Scalar]:
    """The share of rows predicted wrong, in any label, or their number.

    >>> jm.zero_one_loss([0, 1, 2, 3], [0, 1, 0, 0], normalize=False)
    2.0
    """
    return _plain_mean(_wrong, normalize)


@mistakes
def error_rate(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Scalar]:
    """1 − accuracy, counted directly so that a tiny rate keeps its digits.

    >>> jm.error_rate([0, 1, 2, 3], [0, 1, 2, 0])
    0.25
    """
    return _plain_mean(_wrong)


@mistakes
def hamming_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Scalar]:
    """The share of labels that are wrong. In (n, k) tables each cell counts by itself.

    >>> jm.hamming_loss([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.25
    """
    labels_per_row = math.prod(jnp.shape(y_true)[1:])  # type: ignore[arg-type]
    scale = RATE.on(lambda total: Support.of(total.weight.mean() * labels_per_row))
    return mean_of(CellMean(_missed)).on(scale)


@by_class
def balanced_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    adjusted: bool = False,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Scalar]:
    """The mean recall of the classes in `y_true`, for (n,) labels.

    Args:
        adjusted: Rescale so that chance scores 0, which is undefined for a single class.

    >>> jm.balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """

    def finish(counts: Counts) -> Noted:
        occurs = counts.support > 0
        note = warn_if((counts.seen > 0) & ~occurs, "y_pred holds classes that y_true lacks.")
        score = weighted_mean(ratio(counts.tp, counts.support, 0), occurs)
        classes = real(occurs.sum())
        if adjusted:
            score = ratio(classes * score - 1, classes - 1, jnp.where(score < 1, -jnp.inf, jnp.nan))
        return noted(
            score, note, undefined_if(classes < 2, "y_true holds one class only.", quiet=True)
        )

    scale = AGREEMENT.on(_adjusted_recall_support) if adjusted else RATE.on(_mean_recall_support)
    return Plan(finish, counts_of(y_true, None, num_classes)).on(scale)


def _as_shares(counts: Counts) -> Counts:
    """Scaled exactly, to where no product of counts can overflow."""
    scale = unit_scale(real(counts.support).sum())
    return Counts(*(real(x) * scale for x in counts))


@by_class
def matthews_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Scalar]:
    """The correlation of the true and the predicted class, from −1 to 1, for (n,) labels.

    With two classes it is (tp tn − fp fn) / √((tp + fp)(tp + fn)(tn + fp)(tn + fn)). It is 0 if
    either argument is constant.

    >>> jm.matthews_corrcoef([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """

    def finish(counts: Counts) -> Noted:
        c = _as_shares(counts)
        true, predicted = ((x * others(x)).sum() for x in (c.support, c.predicted))
        scale = jnp.where(true == predicted, (true + predicted) / 2, root(true) * root(predicted))
        value = clamp(ratio((c.tp * c.tn - c.fp * c.fn).sum(), scale, 0), -1, 1)
        value = jnp.where((c.fp + c.fn).any() | (scale == 0), value, 1)
        text = "y_true or y_pred is constant, so the correlation is taken to be 0."
        return noted(value, undefined_if(scale == 0, text, quiet=True))

    return Plan(finish, counts_of(y_true, None, num_classes))


def _disagreement(counts: Counts) -> tuple[Array, Array]:
    """What is observed and what chance would give, both times the total weight."""
    c = _as_shares(counts)
    return c.fn.sum() * c.support.sum(), (c.support * others(c.predicted)).sum()


def _graded_disagreement(table: ConfusionTable, power: int, listed: bool) -> tuple[Array, Array]:
    matrix = real(table.matrix) * unit_scale(real(table.matrix).sum())
    place = real(running_sum(((table.seen > 0) | listed).astype(jnp.int32)))
    distance = abs(place[:, None] - place[None]) ** power
    chance = matrix.sum(1, keepdims=True) * matrix.sum(0, keepdims=True)
    return (distance * matrix).sum() * matrix.sum(), (distance * chance).sum()


@by_class
def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    weights: Literal["linear", "quadratic", None] = None,
    replace_undefined_by: Annotated[float, StaticOption(stand_in(-1, 1))] = math.nan,
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Scalar]:
    """1 − the disagreement of two (n,) labellings over what chance would give.

    Args:
        labels: The classes, in their order. Rows with another label are left out. By default they
            are sorted, or in the order of an ordered Categorical or an Enum.
        weights: "linear" counts a disagreement by how many places apart its classes stand, and
            "quadratic" by the square of that.
        replace_undefined_by: The result if chance allows no disagreement.

    >>> jm.cohen_kappa_score([0, 0, 1, 1], [0, 0, 1, 0])
    0.5
    """

    def finish(summary: Counts | ConfusionTable, listed: Total | None = None) -> Noted:
        if isinstance(summary, Counts):
            observed, chance = _disagreement(summary)
        else:
            power = 1 if weights == "linear" else 2
            observed, chance = _graded_disagreement(summary, power, labels is not None)
        value = jnp.where(chance == 0, float(replace_undefined_by), 1 - ratio(observed, chance, 0))
        note = warn_if(chance == 0, "With fewer than two classes, kappa is replace_undefined_by.")
        return noted(value, *require_listed(listed), note)

    kind = ClassCounts if weights is None else Confusion
    statistic = kind(Bound(both_listed, labels), class_count(y1, labels, num_classes))
    return Plan(finish, statistic, listed=listed_truth(labels))


# The term of a wrong token, which outweighs all the right ones of its document. So a document's
# sums merge across batches and devices as any mean's do, and are negative once it has an error.
_VETO = -(2.0**64)


def _right_or_veto(y_true: Array, y_pred: Array, cells: Cells) -> Array:
    """Whether each sequence is right. Vectors hold the tokens of documents."""
    if y_true.ndim > 1:
        return _right(y_true, y_pred, cells)
    return real(jnp.where(y_true == y_pred, 1.0, _VETO))


def _zero_if_vetoed(total: Total) -> Array:
    return jnp.where(total.sum < 0, 0, total.mean)


class _SequenceOptions(RowOptions, total=False):
    logits: ArrayLike | None
    y_proba: ArrayLike | None


@metric(Sequences(), higher_is_better=True, smooth="counts")
def exact_match(
    y_true: ArrayLike, y_pred: ArrayLike | None = None, **rows: Unpack[_SequenceOptions]
) -> Plan[Scalar]:
    """The share of sequences in which every token is right.

    Beside metrics of single tokens, as in a stream that is updated with `sample_ndim=2`, the last
    sample axis is still taken for the positions.

    For a packed batch, pass a `grouped` one `sample_ndim=2` and each token's document as `groups=`.
    A document then scores 1 if all its tokens are right, and else 0, in whichever sequences and
    batches they lie. `average="macro"` gives the share of such documents.

    Args:
        logits: In place of `y_pred`: logits of shape (n, length, vocabulary).
        y_proba: Or probabilities, in that shape.

    >>> jm.exact_match([[4, 2, 0], [7, 1, 5]], [[4, 2, 9], [7, 1, 3]], where=[[1, 1, 0], [1, 1, 1]])
    0.5
    >>> by_document = jm.grouped(jm.exact_match)
    >>> by_document([[4, 2], [7, 1]], [[4, 2], [0, 1]], groups=[[0, 1], [1, 2]], sample_ndim=2)
    {0: 1.0, 1: 0.0, 2: 1.0}
    """
    return Plan(_zero_if_vetoed, RowMean(_right_or_veto), is_mean=True).on(RATE)
