"""Weighted quantiles."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.select import order_statistics
from jaxmetrics.statistics.arithmetic import difference, real
from jaxmetrics.statistics.order import Ordered, Sorted
from jaxmetrics.statistics.ranking import ROUNDING
from jaxmetrics.statistics.rows import Rows


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sample:
    """One column's values: sorted, with the `running` weight, or as they came if all count alike.

    For a histogram, `tie_order` at -1 or 1 makes each quantile a lower or an upper bound.
    """

    values: Array
    rows: Rows
    running: Array | None = None
    tie_order: int = field(default=0, metadata={"static": True})

    def quantile(self, level: float | Array) -> Array:
        """The value that `level` of the weight lies under; between two values, their midpoint."""
        low, high = self.neighbours(level)
        return (real(low) + difference(high, low) / 2) * (1 + self.tie_order * ROUNDING)

    def neighbours(self, level: float | Array) -> tuple[Array, Array]:
        """The two values, equal or adjacent, between which the quantile lies."""
        running = self.running
        if running is None:
            ranks = _ranks(self.rows.count(), level)
            low, high = order_statistics(self.values, *ranks, self.rows.present)
        elif jnp.issubdtype(running.dtype, jnp.integer):
            ranks = _ranks(self.rows.mass(), level)
            low, high = (self.values[self._first(running > self.rows.spread(r))] for r in ranks)
        else:
            total = self.rows.spread(self.rows.max(running))
            target = level * total * (1 + self.tie_order * ROUNDING)
            # A running sum of weights such as 0.1 can pass the target by rounding alone.
            slack = jnp.finfo(running.dtype).eps * jnp.minimum(total, 1)
            reached = self._first((running >= target) & (running > 0))
            passed = self._first((running - target > slack) | (running == total))
            low = self.values[reached]
            high = self.values[jnp.maximum(reached, passed)]
        return low, high

    def mean(self, term: Callable[[Array, Array], Array], centre: Array) -> tuple[Array, Array]:
        """The weighted sum of `term(values, centre)`, and the weight."""
        return self.rows.total(term(self.values, self.rows.spread(centre))), self.rows.mass()

    def _first(self, condition: Array) -> Array:
        """Each group's first row that meets the condition, or the last of all rows if none does."""
        place = jnp.arange(self.rows.size, dtype=jnp.int32)
        latest = self.rows.max(jnp.where(condition, -place, 1 - self.rows.size))
        return -jnp.maximum(latest, 1 - self.rows.size)


def _ranks(count: Array, level: float | Array) -> tuple[Array, Array]:
    """The two ranks, equal or adjacent, between which a quantile of `count` values lies."""
    if isinstance(level, float) and level == 0.5:
        # The median's ranks are found in integers, because float32 cannot count past 2**24.
        low = (count - 1) // 2
        high = count // 2
    else:
        target = level * real(count)
        high = jnp.floor(target).astype(jnp.int32)
        low = jnp.ceil(target).astype(jnp.int32) - 1
    top = jnp.maximum(count - 1, 0)
    return jnp.clip(low, 0, top), jnp.clip(high, 0, top)


@dataclass(frozen=True)
class Distribution(Ordered):
    """The `Sample` of a term `(values,)`."""

    goes_by_value = True

    def view(self, column: Sorted) -> Sample:
        (order,) = column.orders
        (sorted_terms,) = column.ordered
        (values,) = sorted_terms
        return Sample(values, order.rows, order.running(jnp.ones(order.rows.size, bool)))

    def direct_view(self, terms: tuple[Array, ...], rows: Rows) -> Sample:
        if rows.weight is None and rows.groups is None:
            return Sample(terms[0], rows)
        return super().direct_view(terms, rows)
