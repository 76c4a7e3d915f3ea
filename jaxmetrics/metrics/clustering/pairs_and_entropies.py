"""What the clustering scores share: their plan, the counts of pairs, and the entropies."""

from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import NumClasses
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import Scale, Support
from jaxmetrics.inputs.kinds.labellings import Labelling
from jaxmetrics.statistics.arithmetic import clamp, is_float, ratio, real
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.overlap import Contingency, Overlap, Overlaps

TOO_SPARSE = (
    "With so few rows in each class and cluster, a resample's repeated rows move this clustering "
    "score by more than its standard error, so it has no interval."
)


class ClusterOptions(RowOptions, total=False):
    num_classes: NumClasses
    num_clusters: NumClasses


def _labels(truth: Labelling, guess: Labelling) -> tuple[Array, Array]:
    return truth.labels, guess.labels


def overlap_plan(
    truth: PyTree, guess: PyTree, reading: Callable[[Overlap], PyTree], finish: Function
) -> Plan:
    """From a table if the labels have known ranges, and else from a sort."""
    if truth.size is None:
        return Plan(finish, Read(Overlaps(_labels), reading))
    table = Contingency(_labels, (truth.size, guess.size))
    return Plan(lambda counts: finish(reading(Overlap.of_table(counts))), table)


class PairCounts(NamedTuple):
    """Ordered pairs of rows, by whether they share their class and their cluster."""

    neither: Array
    only_cluster: Array
    only_class: Array
    both: Array


def pairs_of(overlap: Overlap) -> PairCounts:
    """Only int64 holds such counts, or else floats must."""
    strangers = overlap.of_cluster - overlap.both
    others = overlap.outside_class - strangers, strangers, overlap.of_class - overlap.both
    is_exact = not is_float(overlap.weight) and jnp.result_type(int).itemsize == 8
    counts = (x.astype(int if is_exact else float) for x in (*others, overlap.both - 1))
    return PairCounts(*map(overlap.total, counts))


class Entropies(NamedTuple):
    """In nats: those of the class and of the cluster, and of each once the other is known."""

    of_class: Array
    of_cluster: Array
    class_left: Array
    cluster_left: Array

    @property
    def mutual(self) -> Array:
        """From the side with less entropy, where less cancels."""
        is_less = self.of_class <= self.of_cluster
        gain = jnp.where(
            is_less, self.of_class - self.class_left, self.of_cluster - self.cluster_left
        )
        return clamp(gain, 0, jnp.inf)


def entropies_of(overlap: Overlap) -> Entropies:
    """Each is a mean of log(1 + rest / part), none of which is negative."""
    both = overlap.both
    total = overlap.rows.total(overlap.weight)
    shares = (
        (overlap.outside_class, overlap.of_class),
        (overlap.outside_cluster, overlap.of_cluster),
        (overlap.of_cluster - both, both),
        (overlap.of_class - both, both),
    )
    logs = (jnp.log1p(clamp(ratio(*x, 0), 0, jnp.inf)) for x in shares)
    return Entropies(*(ratio(overlap.total(x), real(total), 0) for x in logs))


def entropy_plan(
    truth: PyTree, guess: PyTree, finish: Callable[[Entropies], PyTree], scale: Scale
) -> Plan:
    """The plan of a function of the entropies, which are the more biased the sparser the table."""

    def overlap_support(overlap: Overlap) -> Support:
        cells = overlap.total(ratio(1, overlap.both, 0))
        return Support.of(overlap.rows.total(overlap.weight))._replace(cells=cells[..., None])

    if truth.size is not None:
        plan = overlap_plan(truth, guess, entropies_of, finish)
        return plan.on(scale.on(lambda counts: overlap_support(Overlap.of_table(counts))))
    plan = overlap_plan(
        truth,
        guess,
        lambda overlap: (entropies_of(overlap), overlap_support(overlap)),
        lambda reading: finish(reading[0]),
    )
    return plan.on(scale.on(itemgetter(1)))
