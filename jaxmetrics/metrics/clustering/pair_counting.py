"""Clustering scores that count the pairs of rows on which classes and clusters agree."""

from typing import Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import CORRELATION, NON_NEGATIVE, UNIT_RANGE
from jaxmetrics.inputs.kinds.labellings import CountedPartitions
from jaxmetrics.inputs.types import ArrayLike, Scalar, Vector
from jaxmetrics.metrics.clustering.pairs_and_entropies import (
    TOO_SPARSE,
    ClusterOptions,
    PairCounts,
    overlap_plan,
    pairs_of,
)
from jaxmetrics.statistics.arithmetic import ratio, real, root, unit_scale

of_pairs = metric(
    CountedPartitions(), higher_is_better=True, smooth=None, scale=UNIT_RANGE.biased(TOO_SPARSE)
)


@metric(
    CountedPartitions(), higher_is_better=None, smooth=None, scale=NON_NEGATIVE.biased(TOO_SPARSE)
)
def pair_confusion_matrix(
    labels_true: ArrayLike, labels_pred: ArrayLike, **rows: Unpack[ClusterOptions]
) -> Plan[Vector]:
    """How many ordered pairs of rows share their class (axis 0) and their cluster (axis 1).

    Returns:
        A 2 × 2 matrix, where index 1 stands for sharing. Without weights it holds int64. From JAX
        arrays without x64 it holds floats, because the counts soon pass 32 bits.

    >>> jm.pair_confusion_matrix(["a", "a", "b"], [7, 7, 7]).tolist()
    [[0, 4], [0, 2]]
    """
    return overlap_plan(labels_true, labels_pred, pairs_of, lambda x: jnp.stack(x).reshape(2, 2))


@of_pairs
def rand_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, **rows: Unpack[ClusterOptions]
) -> Plan[Scalar]:
    """The Rand index: the share of pairs of rows that both sides join, or both part.

    >>> jm.rand_score(["a", "a", "b", "b"], [7, 7, 7, -1])
    0.5
    """

    def score(x: PairCounts) -> Array:
        return ratio(x.both + x.neither, (x.both + x.neither) + (x.only_class + x.only_cluster), 1)

    return overlap_plan(labels_true, labels_pred, pairs_of, score)


@of_pairs
def adjusted_rand_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, **rows: Unpack[ClusterOptions]
) -> Plan[Scalar]:
    """ARI: the Rand index, rescaled to be 0 by chance and 1 for equal partitions.

    >>> round(jm.adjusted_rand_score(list("aabbcc"), [7, 7, -1, -1, -1, 3]), 4)
    0.4444
    """

    def score(pairs: PairCounts) -> Array:
        unit = unit_scale(real(jnp.stack(pairs)).sum())
        neither, joined, parted, both = (real(x) * unit for x in pairs)
        most = (both + parted) * (parted + neither) + (both + joined) * (joined + neither)
        return jnp.where(
            joined + parted == 0, 1, ratio(2 * (both * neither - joined * parted), most, 0)
        )

    plan = overlap_plan(labels_true, labels_pred, pairs_of, score)
    return plan.on(CORRELATION.biased(TOO_SPARSE))


@of_pairs
def fowlkes_mallows_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, **rows: Unpack[ClusterOptions]
) -> Plan[Scalar]:
    """The geometric mean of the precision and the recall with which pairs of rows are joined.

    It is 0 if no two rows share both their class and their cluster.

    >>> round(jm.fowlkes_mallows_score(["a", "a", "b", "b"], [7, 7, 7, 7]), 4)
    0.5774
    """

    def score(pairs: PairCounts) -> Array:
        precision = ratio(pairs.both, pairs.both + pairs.only_cluster, 0)
        recall = ratio(pairs.both, pairs.both + pairs.only_class, 0)
        return root(precision * recall)

    return overlap_plan(labels_true, labels_pred, pairs_of, score)
