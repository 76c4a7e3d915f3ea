"""Clustering scores from entropy: how much a row's cluster tells about its class."""

from typing import Annotated, Literal, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.data_options import CountsOption
from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, fail_if, noted
from jaxmetrics.core.options import NonNegative
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import AT_MOST_ONE, NON_NEGATIVE, UNIT_RANGE
from jaxmetrics.inputs.kinds.labellings import CountedPartitions, Partitions
from jaxmetrics.inputs.types import ArrayLike, Number, Scalar
from jaxmetrics.metrics.clustering.pairs_and_entropies import (
    TOO_SPARSE,
    ClusterOptions,
    Entropies,
    entropies_of,
    entropy_plan,
    overlap_plan,
)
from jaxmetrics.statistics.arithmetic import clamp, ratio, root
from jaxmetrics.statistics.chance import expected_entropies
from jaxmetrics.statistics.overlap import Overlap

SHARE = UNIT_RANGE.biased(TOO_SPARSE)
of_entropies = metric(Partitions(), higher_is_better=True, smooth=None, scale=SHARE)
AverageMethod = Literal["arithmetic", "geometric", "min", "max"]


def _average(a: Array, b: Array, method: AverageMethod) -> Array:
    if method == "geometric":
        return root(a * b)
    if method == "arithmetic":
        return (a + b) / 2
    return jnp.minimum(a, b) if method == "min" else jnp.maximum(a, b)


def _homogeneity(entropies: Entropies) -> Array:
    return clamp(ratio(entropies.mutual, entropies.of_class, 1), 0, 1)


def _completeness(entropies: Entropies) -> Array:
    return clamp(ratio(entropies.mutual, entropies.of_cluster, 1), 0, 1)


def _v_measure(entropies: Entropies, beta: Number) -> Array:
    homogeneity = _homogeneity(entropies)
    completeness = _completeness(entropies)
    return ratio((1 + beta) * homogeneity * completeness, beta * homogeneity + completeness, 0)


@of_entropies
def mutual_info_score(
    labels_true: ArrayLike | None,
    labels_pred: ArrayLike | None,
    *,
    contingency: Annotated[ArrayLike | None, CountsOption()] = None,
    **rows: Unpack[ClusterOptions],
) -> Plan[Scalar]:
    """The mutual information of class and cluster, in nats.

    Args:
        contingency: In a direct call, a table of counts by class and cluster, which may be sparse.
            It takes the place of the labels, which may then be None.

    >>> round(jm.mutual_info_score(["a", "a", "b", "b"], [7, 7, -1, -1]), 4)
    0.6931
    """
    scale = NON_NEGATIVE.biased(TOO_SPARSE)
    return entropy_plan(labels_true, labels_pred, lambda x: x.mutual, scale)


@of_entropies
def normalized_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: AverageMethod = "arithmetic",
    **rows: Unpack[ClusterOptions],
) -> Plan[Scalar]:
    """NMI: the mutual information of class and cluster, over an average of their entropies.

    It is 1 for one class and one cluster. Many small clusters score well by chance alone.

    >>> round(jm.normalized_mutual_info_score(["a", "a", "b", "b"], [0, 1, 2, 3]), 4)
    0.6667
    """

    def score(entropies: Entropies) -> Array:
        mutual = entropies.mutual
        average = _average(entropies.of_class, entropies.of_cluster, average_method)
        value = ratio(mutual, average, 0)
        return jnp.where(entropies.of_class + entropies.of_cluster == 0, 1, clamp(value, 0, 1))

    return entropy_plan(labels_true, labels_pred, score, SHARE)


def _beside_chance(overlap: Overlap) -> tuple[Entropies, Array]:
    return entropies_of(overlap), expected_entropies(overlap.classes, overlap.clusters)


@metric(
    CountedPartitions(), higher_is_better=True, smooth=None, scale=AT_MOST_ONE.biased(TOO_SPARSE)
)
def adjusted_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: AverageMethod = "arithmetic",
    **rows: Unpack[ClusterOptions],
) -> Plan[Scalar]:
    """AMI: the normalised mutual information, rescaled to be 0 by chance and at most 1.

    Chance is a shuffle of the rows that keeps the size of every class and cluster.

    >>> round(jm.adjusted_mutual_info_score(["a", "a", "b", "b"], [0, 1, 0, 1]), 4)
    -0.5
    """

    def finish(reading: tuple[Entropies, Array]) -> Noted:
        # An entropy less the expected mutual information is the expected entropy that is left.
        entropies, (class_left, cluster_left) = reading
        is_less = class_left <= cluster_left
        gain = jnp.where(
            is_less, class_left - entropies.class_left, cluster_left - entropies.cluster_left
        )
        if average_method == "geometric":
            both_left = class_left + cluster_left
            gap = root(entropies.of_class) - root(entropies.of_cluster)
            most = (both_left - gap**2) / 2
        else:
            most = _average(class_left, cluster_left, average_method)
        has_one_side = (entropies.of_class == 0) != (entropies.of_cluster == 0)
        return noted(
            jnp.where(has_one_side, 0, clamp(ratio(gain, most, 1), -jnp.inf, 1)),
            fail_if(jnp.isnan(most), "The classes and clusters have too many distinct weights."),
        )

    return overlap_plan(labels_true, labels_pred, _beside_chance, finish)


@of_entropies
def homogeneity_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, **rows: Unpack[ClusterOptions]
) -> Plan[Scalar]:
    """The share of the classes' entropy that the clusters explain: 1 if no cluster mixes classes.

    >>> jm.homogeneity_score(["a", "a", "b", "b"], [0, 1, 2, 3])
    1.0
    """
    return entropy_plan(labels_true, labels_pred, _homogeneity, SHARE)


@of_entropies
def completeness_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, **rows: Unpack[ClusterOptions]
) -> Plan[Scalar]:
    """The share of the clusters' entropy that the classes explain: 1 if no class is split.

    >>> round(jm.completeness_score(["a", "a", "b", "b"], [0, 1, 2, 3]), 6)
    0.5
    """
    return entropy_plan(labels_true, labels_pred, _completeness, SHARE)


@of_entropies
def v_measure_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    beta: NonNegative = 1.0,
    **rows: Unpack[ClusterOptions],
) -> Plan[Scalar]:
    """The harmonic mean of homogeneity and completeness.

    >>> round(jm.v_measure_score(["a", "a", "b", "b"], [0, 1, 2, 3]), 4)
    0.6667
    """
    return entropy_plan(labels_true, labels_pred, lambda x: _v_measure(x, beta), SHARE)


@metric(Partitions(), higher_is_better=None, smooth=None, scale=SHARE)
def homogeneity_completeness_v_measure(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    beta: NonNegative = 1.0,
    **rows: Unpack[ClusterOptions],
) -> Plan[tuple[Scalar, Scalar, Scalar]]:
    """Three scores from one count.

    Returns:
        `homogeneity_score`, `completeness_score` and `v_measure_score`.

    >>> jm.homogeneity_completeness_v_measure(["a", "b"], [7, 7])
    (0.0, 1.0, 0.0)
    """

    def scores(entropies: Entropies) -> tuple[Array, Array, Array]:
        return _homogeneity(entropies), _completeness(entropies), _v_measure(entropies, beta)

    return entropy_plan(labels_true, labels_pred, scores, SHARE)
