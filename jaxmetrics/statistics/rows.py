"""Which rows count, how much, and for which group: the only code that masks and weights."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.count import bincount, segment_max, segment_sum
from jaxmetrics.kernels.sums import max_rows, sum_each
from jaxmetrics.statistics.arithmetic import along_rows, least_of

MAX_CELLS = 2**30


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """The standing of each of `size` rows. None means all alike, and lets kernels take a shortcut.

    Reductions drop the row axis, and put a group axis in its place if there are groups.
    """

    size: int = field(metadata={"static": True})
    weight: Array | None = None  # Floats, or int32 numbers of repeats.
    present: Array | None = None
    groups: Array | None = None  # In range, in absent rows too.
    num_groups: int | None = field(default=None, metadata={"static": True})
    unit_weights: Array | None = None  # True if it is known at run time that every weight is 1.

    def total(self, x: Array) -> Array:
        """The weighted sum. Booleans are counted in integers, unless the weights are floats."""
        return self.totals(x)[0]

    def totals(self, *xs: Array) -> tuple[Array, ...]:
        """Several weighted sums, in one pass where that is possible."""
        terms = tuple(self.weigh(x) for x in xs)
        if self.groups is None or self.num_groups is None:
            return tuple(sum_each(terms))
        return tuple(segment_sum(x, self.groups, self.num_groups) for x in terms)

    def count(self) -> Array:
        """The number of rows present."""
        if self.present is None and self.groups is None:
            return jnp.asarray(self.size, jnp.int32)
        return self.unweighted().mass()

    def mass(self) -> Array:
        """The total weight."""
        if self.weight is None and self.present is None and self.groups is None:
            return self.count()
        return self.total(jnp.ones(self.size, bool))

    def max(self, x: Array) -> Array:
        """The maximum over the rows present, whatever their weight."""
        x = self.hide(x, least_of(x.dtype))
        if self.groups is None or self.num_groups is None:
            return max_rows(x)
        return segment_max(x, self.groups, self.num_groups)

    def histogram(self, index: Array, size: int, x: Array | None = None) -> Array:
        """The weight, or the weighted sum of `x`, in each bin. An index of `size` is in none."""
        cells, count = self.cells(index, size)
        if x is None and self.weight is None:
            return self.by_group(bincount(cells, count))
        terms = self.weigh(jnp.ones(self.size, bool) if x is None else x)
        return self.by_group(segment_sum(terms, cells, count))

    def cells(self, index: Array, size: int) -> tuple[Array, int]:
        """Each row's place in a flat table of groups by bins, and the table's size."""
        count = size * (self.num_groups or 1)
        if count > MAX_CELLS:
            raise ValueError(f"This needs a table of {count:,} counts; the limit is {MAX_CELLS:,}.")
        if self.groups is not None:
            index = jnp.where(index == size, count, self.groups * size + index)
        return self.hide(index, count), count

    def by_group(self, table: Array) -> Array:
        """A flat table from `cells`, with its group axis restored."""
        if self.num_groups is None:
            return table
        return table.reshape(self.num_groups, -1, *table.shape[1:])

    def spread(self, x: Array) -> Array:
        """The reverse of a reduction: for each row, its group's entry of `x`."""
        return x[None] if self.groups is None else x[self.groups]

    def hide(self, x: Array, fill: Any) -> Array:
        """`x` with `fill` in the absent rows."""
        return x if self.present is None else jnp.where(along_rows(self.present, x), x, fill)

    def weigh(self, x: Array) -> Array:
        """`x` times the weight of its row, and zero in absent rows."""
        x = self.hide(x.astype(jnp.int32) if x.dtype == bool else x, 0)
        if self.weight is None:
            return x
        weight = along_rows(self.hide(self.weight, 0), x)
        if x.dtype == weight.dtype == jnp.int32:
            return x * weight
        x = jnp.where((weight == 0) & jnp.isinf(x), 0, x)
        return x.astype(float) * weight.astype(float)

    def only(self, keep: Array) -> "Rows":
        """The same rows, less those where `keep` is False."""
        return replace(self, present=keep if self.present is None else self.present & keep)

    def weighty(self) -> "Rows":
        """The same rows, less those of weight zero."""
        return self if self.weight is None else self.only(self.weight > 0)

    def unweighted(self) -> "Rows":
        """The same rows, each counted once."""
        return replace(self, weight=None, unit_weights=None)

    def ungrouped(self) -> "Rows":
        """The same rows, all in one group."""
        return replace(self, groups=None, num_groups=None)

    def repeated(self, times: Array) -> "Rows":
        """Each row as often as `times` says."""
        return replace(self, weight=self.weigh(times), unit_weights=None).only(times > 0)

    def take(self, index: Array) -> "Rows":
        """The rows at `index`, in that order."""
        weight, present, groups = jax.tree.map(
            lambda x: x[index], (self.weight, self.present, self.groups)
        )
        return replace(self, size=index.shape[0], weight=weight, present=present, groups=groups)
