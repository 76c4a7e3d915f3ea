"""How well each row's scores put its relevant items first. A row is a query, a column an item."""

from typing import Any, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.definition.faults import gain_domain
from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.options import ArrayLike, Count, Cutoff, Positive, RowOptions
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.scores import MULTICLASS, MULTILABEL, Scores
from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.rows import largest, outranking
from jaxmetrics.metrics.areas import one_hot
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.statistics.arithmetic import clamp, ratio, real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.sums import Mean

graded = metric(Scores("decision", (MULTILABEL,), graded=True), higher_is_better=True)
relevance = metric(Scores("decision", (MULTICLASS, MULTILABEL), graded=True), higher_is_better=True)


def _discounts(y_score: Array, k: int | None) -> np.ndarray:
    return 1 / np.log2(2 + np.arange(min(y_score.shape[1], k or y_score.shape[1])))


def _dcg(y_true: Array, y_score: Array, k: int | None, ignore_ties: bool) -> Array:
    """Tied items share the discounts of the places that they fill."""
    above, through = outranking(y_score, break_ties=ignore_ties)
    running = np.append(0, np.cumsum(_discounts(y_score, k), dtype=np.longdouble))
    # In two parts, so that a late discount is not lost in the difference of two large sums.
    high = running.astype(y_true.dtype)
    parts = (jnp.asarray(x) for x in (high, (running - high).astype(high.dtype)))
    shared = sum(x.at[through].get(mode="clip") - x.at[above].get(mode="clip") for x in parts)
    return (y_true * shared / real(through - above)).sum(1)


def _ndcg(y_true: Array, y_score: Array, k: int | None, ignore_ties: bool) -> Array:
    discounts = real(_discounts(y_score, k))
    ideal = (largest(y_true, len(discounts)) * discounts[None]).sum(1)
    return clamp(ratio(_dcg(y_true, y_score, k, ignore_ties), ideal, 0), 0, 1)


def _relevant(y_true: Array, y_score: Array) -> Array:
    return y_true > 0 if y_true.ndim == 2 else one_hot(y_true, y_score.shape[1])


def _found(y_true: Array, y_score: Array, k: int) -> Array:
    """The relevant items among the best k, on average over the orders of ties."""
    above, through = outranking(y_score)
    chance = ratio(jnp.minimum(through, k) - jnp.minimum(above, k), through - above)
    return jnp.where(_relevant(y_true, y_score), chance, 0).sum(1)


def _recall(y_true: Array, y_score: Array, k: int) -> Array:
    return ratio(_found(y_true, y_score, k), _relevant(y_true, y_score).sum(1), 0)


def _reciprocal_rank(y_true: Array, y_score: Array, k: int | None) -> Array:
    relevant, key = _relevant(y_true, y_score), order_key(y_score)
    best = jnp.where(relevant, key, 0).max(1, keepdims=True)
    above, tied, wanted = (
        real(x.sum(1, keepdims=True)) for x in (key > best, key == best, relevant & (key == best))
    )
    # Going down a shuffled tie: the chance of a relevant item at each place, given none so far.
    place = real(jnp.arange(min(key.shape[1], k or key.shape[1])))[None]
    hazard = jnp.minimum(wanted / jnp.maximum(tied - place, 1), 1)
    none_yet = jnp.pad(lax.cumprod(1 - hazard, axis=1)[:, :-1], ((0, 0), (1, 0)), constant_values=1)
    rank = above + place + 1
    return jnp.where(rank <= (k or jnp.inf), none_yet * hazard / rank, 0).sum(1)


def _scaled(term: Any, factor: Any, **more: Any) -> Plan:
    return Plan(lambda total: total.mean * factor, Mean(term), is_mean=True, **more)


@graded
def dcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: Cutoff = None,
    log_base: Positive = 2,
    ignore_ties: bool = False,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean over the rows of Σ gain / log(1 + rank), down to rank `k`, for (n, items) tables.

    Tied items share their ranks' discounts. With `ignore_ties` the later column ranks higher.

    >>> jm.dcg_score([[1, 0, 4]], [[0.9, 0.5, 0.1]])
    3.0
    """
    return _scaled(Bound(_dcg, k, ignore_ties), jnp.log2(real(log_base)))


@graded
def ndcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: Cutoff = None,
    ignore_ties: bool = False,
    **rows: Unpack[RowOptions],
) -> Plan:
    """The mean of each row's `dcg_score` over that of the best order, or 0 if it has no gain.

    Gains must not be negative.

    >>> jm.ndcg_score([[0, 0, 1]], [[0.9, 0.5, 0.1]])
    0.5
    """
    return mean_of(Bound(_ndcg, k, ignore_ties), domain=gain_domain)


@relevance
def precision_at_k(
    y_true: ArrayLike, y_score: ArrayLike, *, k: Count, **rows: Unpack[RowOptions]
) -> Plan:
    """The mean over the rows of the relevant items among the `k` best, divided by `k`.

    Scores are (n, items). The truth is a table in which a positive entry is relevant, or the (n,)
    columns of one relevant item a row. Ties count as the mean over all their orders.

    >>> jm.precision_at_k([[1, 0, 1]], [[0.9, 0.5, 0.1]], k=2)
    0.5
    """
    return _scaled(Bound(_found, k), 1 / k, domain=gain_domain)


@relevance
def recall_at_k(
    y_true: ArrayLike, y_score: ArrayLike, *, k: Count, **rows: Unpack[RowOptions]
) -> Plan:
    """The mean share of a row's relevant items that are among its `k` best, or 0 if it has none.

    Shapes and ties are as for `precision_at_k`.

    >>> jm.recall_at_k([[1, 0, 1]], [[0.9, 0.5, 0.1]], k=1)
    0.5
    """
    return mean_of(Bound(_recall, k), domain=gain_domain)


@relevance
def mean_reciprocal_rank(
    y_true: ArrayLike, y_score: ArrayLike, *, k: Cutoff = None, **rows: Unpack[RowOptions]
) -> Plan:
    """The mean of 1 / the rank of a row's first relevant item, or 0 if none is within rank `k`.

    Shapes and ties are as for `precision_at_k`.

    >>> jm.mean_reciprocal_rank([[0, 1, 1], [1, 0, 0]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]])
    0.75
    """
    return mean_of(Bound(_reciprocal_rank, k), domain=gain_domain)
