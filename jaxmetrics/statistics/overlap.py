"""How classes and clusters overlap: from a table of counts, or from rows in sorted order.

The table serves if it is no larger than the rows. Both give each entry the sizes of its class, of
its cluster and of their overlap, so every clustering score has one formula.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.scan import fill_back, running_sum
from jaxmetrics.statistics.arithmetic import others
from jaxmetrics.statistics.order import Order, Ordered, Sorted, changes
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import Additive


class Sizes(NamedTuple):
    """The weight of each class, or of each cluster, among entries that may also be 0."""

    sizes: Array
    rows: Rows  # Their groups.


class Overlap(NamedTuple):
    """Entries that each lie in one class and one cluster: the cells of a table, or the rows."""

    weight: Array
    both: Array  # The weight of all that shares the entry's class and its cluster.
    of_class: Array
    of_cluster: Array
    outside_class: Array
    outside_cluster: Array
    rows: Rows  # The entries' groups.
    classes: Sizes
    clusters: Sizes

    def total(self, x: Array) -> Array:
        """The weighted sum over the entries."""
        return self.rows.total(jnp.where(self.weight > 0, self.weight.astype(x.dtype) * x, 0))

    @classmethod
    def of_table(cls, table: Array) -> "Overlap":
        classes, clusters = (table.sum(axis, dtype=table.dtype) for axis in (1, 0))

        def by_cell(x: Array) -> Array:
            return jnp.broadcast_to(x, table.shape).ravel()

        return cls(
            weight=by_cell(table),
            both=by_cell(table),
            of_class=by_cell(classes[:, None]),
            of_cluster=by_cell(clusters[None]),
            outside_class=by_cell(others(classes)[:, None]),
            outside_cluster=by_cell(others(clusters)[None]),
            rows=Rows(table.size),
            classes=Sizes(classes, Rows(len(classes))),
            clusters=Sizes(clusters, Rows(len(clusters))),
        )


@dataclass(frozen=True)
class Contingency(Additive):
    """The weight in each class and cluster, for a term of two labels below these numbers."""

    shape: tuple[int, int]
    counts: ClassVar[bool] = True

    def summarise(self, terms: tuple[Array, Array], rows: Rows) -> Array:
        classes, clusters = self.shape
        label, cluster = terms
        table = rows.histogram(label * min(clusters, 2**30) + cluster, classes * clusters)
        return table.reshape(*table.shape[:-1], *self.shape)


@dataclass(frozen=True)
class Overlaps(Ordered):
    """The `Overlap` of any two labels, in memory that grows with the rows alone."""

    keys: int = 2

    def sort(self, terms: tuple[Array, ...], rows: Rows) -> Sorted:
        """By cluster, by class, and by both. The last two are one order, with other runs."""
        label, cluster = terms
        by_cluster = Order.of(cluster, rows)
        by_class = Order.of(label[by_cluster.source], by_cluster.rows)
        by_class = by_class._replace(source=by_cluster.source[by_class.source])
        by_both = by_class._replace(last=by_class.last | changes(cluster[by_class.source]))
        return Sorted(terms, rows, (by_cluster, by_class, by_both), ())

    def view(self, column: Sorted) -> Overlap:
        by_cluster, by_class, _ = column.orders
        in_cluster, in_class, both = map(_weight_of_run, column.orders)
        classes, clusters = (
            Sizes(jnp.where(order.last, x, 0), order.rows.only_groups())
            for order, x in ((by_class, in_class), (by_cluster, in_cluster))
        )
        rows = classes.rows
        in_cluster = by_cluster.unsort(in_cluster)[by_class.source]

        def outside(sizes: Sizes, inside: Array) -> Array:
            # The total is summed from the sizes, so that exactly 0 lies outside a single class.
            return jnp.maximum(rows.spread(sizes.rows.total(sizes.sizes)) - inside, 0)

        return Overlap(
            weight=by_class.rows.weigh(jnp.ones(rows.size, bool)),
            both=both,
            of_class=in_class,
            of_cluster=in_cluster,
            outside_class=outside(classes, in_class),
            outside_cluster=outside(clusters, in_cluster),
            rows=rows,
            classes=classes,
            clusters=clusters,
        )


def _weight_of_run(order: Order) -> Array:
    weight = order.rows.weigh(jnp.ones(order.rows.size, bool))
    return fill_back(running_sum(weight, order.first), order.last)
