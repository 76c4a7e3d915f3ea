"""How well the scores of each list, such as a query's results, put its relevant items first.

Tied scores count as the mean over all their orders.
"""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.data_options import RowOption
from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Note, Noted, fail_if, noted, on_value, undefined_if
from jaxmetrics.core.keywords import ScoreOptions
from jaxmetrics.core.options import Count, Cutoff, Positive
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import ANY, RATE, UNIT_RANGE
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.kinds.ranked_lists import Lists, Retrieved
from jaxmetrics.inputs.types import ArrayLike, Number, Scalar
from jaxmetrics.metrics.outputs import one_hot
from jaxmetrics.statistics.arithmetic import AnyArray, clamp, is_float, ratio, real
from jaxmetrics.statistics.base import Bound, PyTree
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.lists import Items, Ranked, Smooth, ranked_column, ranked_table
from jaxmetrics.statistics.order import Read, Sorted
from jaxmetrics.statistics.sums import RowMean, Total

of_lists = metric(Lists(), higher_is_better=True, smooth="order", scale=UNIT_RANGE)
Empty = Literal["zero", "skip"]
Gain = Literal["linear", "exponential"]


NUM_RELEVANT = RowOption(
    "a number of items, an array of them", lambda x: (x >= 0) & (x % 1 == 0), words=(None,)
)
DEEPEST = 2**16  # With `num_relevant`, the most items in an ideal list.


class ListOptions(ScoreOptions, total=False):
    num_relevant: Annotated[ArrayLike | None, NUM_RELEVANT]


class _Rule(NamedTuple):
    """How to score one list."""

    score: Callable[[Ranked], Array]
    k: int | None
    gain: Gain = "linear"
    break_ties: bool = False
    signed: bool = False  # Whether a negative grade costs, and is not just irrelevant.

    def gains(self, grade: Array) -> Array:
        grade = grade if self.signed else jnp.where(grade < 0, 0, grade)
        return grade if self.gain == "linear" else jnp.exp2(grade) - 1


def _of_rows(y_true: PyTree, y_score: Array, cells: Cells, rule: _Rule, empty: Empty) -> Array:
    """Each row's score. To skip some, it stands beside whether the row counts."""
    y_true, count = y_true if isinstance(y_true, Retrieved) else (y_true, None)
    grade = y_true if y_true.ndim == 2 else real(one_hot(y_true, y_score.shape[1]))
    lists = ranked_table(grade, rule.gains, y_score, cells, rule.k, rule.break_ties)
    value = rule.score(lists.out_of(count))
    if empty == "zero":
        return value
    return jnp.stack([jnp.where(lists.relevant > 0, value, 0), real(lists.relevant > 0)], axis=1)


def _of_groups(column: Sorted, rule: _Rule) -> tuple[Array, ...]:
    lists = ranked_column(column, rule.gains, rule.k, rule.break_ties)
    rows = column.rows
    counts = column.terms[2] if len(column.terms) > 2 else None  # The option `num_relevant`.

    def varies_within_list(values: Array | None) -> Array:
        if values is None:
            return jnp.zeros_like(lists.relevant, bool)
        return rows.max(values) > -rows.max(-values)

    uneven = varies_within_list(rows.weight)
    miscounted = varies_within_list(counts)
    if counts is not None:
        miscounted |= rows.max(counts) < lists.relevant
        lists.out_of(jnp.maximum(rows.max(counts), 0))
    return rule.score(lists), lists.relevant, uneven, miscounted


def _items(y_true: PyTree, y_score: Array) -> tuple[Array, ...]:
    return y_score, *jax.tree.leaves(y_true)


def _over_lists(y_score: PyTree, rule: _Rule, empty: Empty, factor: Number = 1.0) -> Plan[Scalar]:
    """The mean score of a table's rows, or the score of a single list."""

    def checked(value: Array, nothing: Array | None, *notes: Note) -> Noted:
        if rule.gain == "exponential":
            text = "2 ** y_true overflows. Exponential gain is for small grades, such as 0 to 4."
            notes += (fail_if(~jnp.isfinite(value), text),)
        if nothing is not None:
            text = "No list has a relevant item, and empty='skip' leaves them out."
            value = jnp.where(nothing, jnp.nan, value)
            notes = (*notes, undefined_if(nothing, text))
        return noted(value * factor, *notes)

    def of_table(total: Total) -> Noted:
        if empty == "zero":
            return checked(total.mean, None)
        return checked(ratio(total.sum[0], total.sum[1], 0), total.sum[1] == 0)

    def of_one_list(reading: tuple[Array, ...]) -> Noted:
        value, relevant, uneven, miscounted = reading
        text = "sample_weight is that of a whole list, so it must be the same for all its items."
        about_count = (
            "num_relevant must be the same in all rows of a list, and at least the number of "
            "relevant items among them."
        )
        notes = fail_if(uneven, text), fail_if(miscounted, about_count)
        return checked(value, relevant == 0 if empty == "skip" else None, *notes)

    if np.ndim(y_score) == 2:
        return Plan(of_table, RowMean(Bound(_of_rows, rule, empty)), is_mean=True)
    return Plan(of_one_list, Read(Items(_items, keys=2), Bound(_of_groups, rule)))


def _log_discount(rank: AnyArray) -> AnyArray:
    return 1 / rank.__array_namespace__().log2(1 + rank)


def _dcg(lists: Ranked) -> Array:
    return lists.total(lists.gain * lists.discounted(_log_discount))


def _ndcg(lists: Ranked) -> Array:
    if lists.is_cut_short:  # Every relevant item has a gain of 1.
        ranks = 1.0 + np.arange(min(lists.k or DEEPEST, DEEPEST))
        ideal_by_count = real(np.append(0, _log_discount(ranks).cumsum()))
        ideal = ideal_by_count.at[lists.relevant].get(mode="clip")
    else:
        ideal = lists.ideal(_log_discount)
    value = clamp(ratio(_dcg(lists), ideal, 0), 0, 1)
    if isinstance(lists, Smooth):
        return value
    # A list in its best order must score exactly 1, though its two sums may round differently.
    is_best_order = value > 1 - 6 * jnp.finfo(value.dtype).eps
    return jnp.where(is_best_order, clamp(value, 1, 1), value)


def _has_ideal(y_true: PyTree, y_score: Array, k: int | None) -> list[Check]:
    """The best order of a list that was cut short is known only if all its grades are alike."""
    if not isinstance(y_true, Retrieved):
        return []
    gain, count = y_true
    checks = [Check(Fault.TRUE_TOO_MANY, (count if k is None else jnp.minimum(count, k)) > DEEPEST)]
    is_graded = (gain > 0) & (gain != 1)
    if is_float(gain):
        checks.append(Check(Fault.TRUE_GRADED, is_graded))
    return checks


def _hits_in_top(lists: Ranked) -> Array:
    return lists.total(lists.hit * lists.within(lists.k or 0))


def _recall(lists: Ranked) -> Array:
    return clamp(ratio(_hits_in_top(lists), lists.relevant, 0), 0, 1)


def _r_precision(lists: Ranked) -> Array:
    hits = lists.total(lists.hit * lists.within(lists.spread(lists.relevant)))
    return clamp(ratio(hits, lists.relevant, 0), 0, 1)


def _average_precision(lists: Ranked, most: int | None) -> Array:
    relevant = lists.relevant if most is None else jnp.minimum(lists.relevant, most)
    return clamp(ratio(lists.total(lists.hit * lists.precision()), relevant, 0), 0, 1)


def _reciprocal_rank(lists: Ranked) -> Array:
    rank, chance = lists.first_hit()
    return lists.total(chance / rank)


def _any_hit(lists: Ranked) -> Array:
    return clamp(lists.total(lists.first_hit()[1]), 0, 1)


@of_lists
def dcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    k: Cutoff = None,
    log_base: Positive = 2,
    ignore_ties: bool = False,
    gain: Gain = "linear",
    empty: Empty = "zero",
    **rows: Unpack[ListOptions],
) -> Plan[Scalar]:
    """The discounted cumulative gain: the mean over the lists of Σ gain / log(1 + rank).

    Args:
        log_base: The base of the logarithm.

    >>> jm.dcg_score([[1, 0, 4]], [[0.9, 0.5, 0.1]])
    3.0
    """
    rule = _Rule(_dcg, k, gain, ignore_ties, signed=True)
    return _over_lists(y_score, rule, empty, jnp.log2(real(log_base))).on(ANY)


@of_lists
def ndcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    k: Cutoff = None,
    ignore_ties: bool = False,
    gain: Gain = "linear",
    empty: Empty = "zero",
    **rows: Unpack[ListOptions],
) -> Plan[Scalar]:
    """The normalised discounted cumulative gain: each list's DCG over that of its best order.

    DCG is Σ gain / log(1 + rank), and the result is the mean over the lists. A negative gain
    counts as 0. Without `num_relevant`, the best order is of the list's own items alone. With it,
    the grades must be 0 and 1.

    >>> jm.ndcg_score([[0, 0, 1]], [[0.9, 0.5, 0.1]])
    0.5
    """
    plan = _over_lists(y_score, _Rule(_ndcg, k, gain, ignore_ties), empty)
    plan.domain = Bound(_has_ideal, k)
    return plan


@of_lists
def precision_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    k: Count,
    empty: Empty = "zero",
    **rows: Unpack[ListOptions],
) -> Plan[Scalar]:
    """The mean over the lists of the relevant items among the `k` best, divided by `k`.

    Ties count as the mean over all their orders.

    >>> jm.precision_at_k([[1, 0, 1]], [[0.9, 0.5, 0.1]], k=2)
    0.5
    """
    plan = _over_lists(y_score, _Rule(_hits_in_top, k), empty)
    return plan.then(lambda hits: on_value(lambda x: ratio(x, k), hits))


@of_lists
def recall_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    k: Count,
    empty: Empty = "zero",
    **rows: Unpack[ListOptions],
) -> Plan[Scalar]:
    """The mean over the lists of the share of their relevant items that are among the `k` best.

    Ties count as the mean over all their orders. If a list holds only what an index retrieved, pass
    `num_relevant`, or the recall will be far too high.

    >>> jm.recall_at_k([[1, 0, 1]], [[0.9, 0.5, 0.1]], k=1)
    0.5
    >>> jm.recall_at_k([[1, 0, 1]], [[0.9, 0.5, 0.1]], k=3, num_relevant=[8])
    0.25
    """
    return _over_lists(y_score, _Rule(_recall, k), empty)


@of_lists
def hit_rate_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    k: Count,
    empty: Empty = "zero",
    **rows: Unpack[ListOptions],
) -> Plan[Scalar]:
    """The share of lists that have a relevant item among the `k` best.

    Ties count as the mean over all their orders.

    >>> jm.hit_rate_at_k([1, 2], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]], k=2)
    0.5
    """
    return _over_lists(y_score, _Rule(_any_hit, k), empty).on(RATE)


@of_lists
def mean_reciprocal_rank(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    k: Cutoff = None,
    empty: Empty = "zero",
    **rows: Unpack[ListOptions],
) -> Plan[Scalar]:
    """The mean over the lists of 1 / the rank of the first relevant item, or 0 if it is past `k`.

    Ties count as the mean over all their orders.

    >>> jm.mean_reciprocal_rank([[0, 1, 1], [1, 0, 0]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]])
    0.75
    """
    return _over_lists(y_score, _Rule(_reciprocal_rank, k), empty)


@of_lists
def average_precision_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    k: Cutoff = None,
    denominator: Literal["relevant", "min"] = "relevant",
    empty: Empty = "zero",
    **rows: Unpack[ListOptions],
) -> Plan[Scalar]:
    """MAP: the mean over the lists of the precision at each relevant item among the `k` best.

    Ties count as the mean over all their orders. Without `num_relevant`, only the relevant items
    that a list holds enter its denominator.

    Args:
        denominator: What a list's sum of precisions is divided by: "relevant" for all its relevant
            items, as in trec_eval, or "min" for at most `k` of them.

    >>> jm.average_precision_at_k([[0, 1, 1]], [[0.9, 0.5, 0.1]], k=2)
    0.25
    """
    score = Bound(_average_precision, k if denominator == "min" else None)
    return _over_lists(y_score, _Rule(score, k), empty)


@of_lists
def r_precision(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    *,
    empty: Empty = "zero",
    **rows: Unpack[ListOptions],
) -> Plan[Scalar]:
    """The mean over the lists of the precision among the R best, for a list of R relevant items.

    Ties count as the mean over all their orders. R is `num_relevant`, or else the number that the
    list holds. Ranks past a list's end count as misses.

    >>> jm.r_precision([[1, 0, 1]], [[0.9, 0.5, 0.1]])
    0.5
    """
    return _over_lists(y_score, _Rule(_r_precision, None), empty)
