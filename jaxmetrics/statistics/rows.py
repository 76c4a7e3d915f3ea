"""Which rows count, how much, and for which group: the only code that masks and weights."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeGuard

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxmetrics.kernels.count import bincount, segment_max, segment_sum
from jaxmetrics.kernels.reductions import least, max_each, max_rows, sum_each
from jaxmetrics.statistics.arithmetic import along_rows, is_float, ratio, real, weighted

MAX_CELLS = 2**30


class TooLarge(ValueError):
    """A size limit is crossed, perhaps only by padded rows or spare groups, not the user's own."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """The weight, presence and group of `size` rows. None means all alike, which is faster.

    Reductions drop the row axis, and put a group axis in its place if there are groups. `weight`
    and `present` may have further axes, to weigh or mask single cells: each column is then reduced
    over its own rows.
    """

    size: int = field(metadata={"static": True})
    weight: Array | None = None  # Floats, or int32 numbers of repeats.
    present: Array | None = None
    groups: Array | None = None  # In range, in absent rows too.
    num_groups: int | None = field(default=None, metadata={"static": True})
    unit_weights: Array | None = None  # True if it is known at run time that every weight is 1.
    length: Array | None = None  # Given if the absent rows are just padding after so many.
    origin: Array | None = None  # If they are items of a batch's rows: the row of each.

    @property
    def columns(self) -> tuple[int, ...]:
        """The axes along which cells differ in weight or presence."""
        return max((x.shape[1:] for x in (self.weight, self.present) if x is not None), default=())

    @property
    def plain_length(self) -> int | Array | None:
        """The number of rows, if they all count alike and only padding follows them."""
        if self.weight is not None or self.groups is not None:
            return None
        return self.size if self.present is None else self.length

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
        return self.unweighted().mass()

    def mass(self) -> Array:
        """The total weight."""
        if self.plain_length is not None:
            return jnp.asarray(self.plain_length, jnp.int32)
        return self.total(jnp.ones((self.size, *self.columns), bool))

    def max(self, x: Array) -> Array:
        """The maximum over the rows present, whatever their weight."""
        x = self.hide(x, least(x.dtype))
        if self.groups is None or self.num_groups is None:
            return max_rows(x)
        return segment_max(x, self.groups, self.num_groups)

    def extremes(self, x: Array) -> tuple[Array, Array]:
        """The least and the greatest of some integers in the rows present, whatever their group."""
        low, high = max_each(tuple(self.hide(y, least(x.dtype)) for y in (~x, x)))
        return ~low, high

    def histogram(self, index: Array, size: int, x: Array | None = None) -> Array:
        """The weight, or the weighted sum of `x`, in each bin. An index of `size` is in none."""
        slots, count = self.slots(index, size)
        if x is None and self.weight is None:
            return self.by_group(bincount(slots, count))
        terms = self.weigh(jnp.ones(self.size, bool) if x is None else x)
        return self.by_group(segment_sum(terms, slots, count))

    def slots(self, index: Array, size: int) -> tuple[Array, int]:
        """Each row's place in a flat table of groups by bins, and the table's size."""
        count = size * (self.num_groups or 1)
        if count > MAX_CELLS:
            raise TooLarge(f"This needs a table of {count:,} counts; the limit is {MAX_CELLS:,}.")
        if self.groups is not None:
            index = jnp.where(index == size, count, self.groups * size + index)
        return self.hide(index, count), count

    def by_group(self, table: Array) -> Array:
        """A flat table from `slots`, with its group axis restored."""
        if self.num_groups is None:
            return table
        return table.reshape(self.num_groups, -1, *table.shape[1:])

    def spread(self, x: Array) -> Array:
        """The reverse of a reduction: for each row, its group's entry of `x`."""
        return x[None] if self.groups is None else x[self.groups]

    def hide(self, x: Array, fill: ArrayLike) -> Array:
        """`x` with `fill` in the absent rows and cells."""
        if self.present is None:
            return x
        return jnp.where(along_rows(self.present, x), along_rows(x, self.present), fill)

    def weigh(self, x: Array) -> Array:
        """`x` times the weight of its row, and zero in absent rows."""
        x = self.hide(x.astype(jnp.int32) if x.dtype == bool else x, 0)
        if self.weight is None:
            return x
        weight = along_rows(self.hide(self.weight, 0), x)
        x = along_rows(x, weight)
        if x.dtype == weight.dtype == jnp.int32:
            return x * weight
        if not is_float(x):
            return real(x) * real(weight)
        x = real(jnp.where((weight == 0) & jnp.isinf(x), 0, x))
        return weighted(x, real(weight)) if is_float(weight) else x * real(weight)

    def only(self, keep: Array) -> "Rows":
        """The same rows, less those where `keep` is False."""
        return replace(self, present=self.hide(keep, False), length=None)

    def weighty(self) -> "Rows":
        """The same rows, less those of weight zero."""
        return self if self.weight is None else self.only(self.weight > 0)

    def unweighted(self) -> "Rows":
        """The same rows, each counted once."""
        return replace(self, weight=None, unit_weights=None)

    def ungrouped(self) -> "Rows":
        """The same rows, all in one group."""
        return replace(self, groups=None, num_groups=None)

    def only_groups(self) -> "Rows":
        """The groups alone, for sums of terms that already hold their weights."""
        return replace(self.unweighted(), present=None)

    def repeated(self, times: Array) -> "Rows":
        """Each row as often as `times` says."""
        weight = times if self.weight is None else replace(self, present=None).weigh(times)
        return replace(self, weight=weight, unit_weights=None).only(times > 0)

    def take(self, index: Array) -> "Rows":
        """The rows at `index`, in that order."""
        weight, present, groups = jax.tree.map(
            lambda x: x[index], (self.weight, self.present, self.groups)
        )
        return Rows(
            index.shape[0],
            weight=weight,
            present=present,
            groups=groups,
            num_groups=self.num_groups,
            unit_weights=self.unit_weights,
        )

    def of_items(self, origin: Array, is_present: Array) -> "Rows":
        """A row for each item of these rows, with the weight and the group of its `origin`."""
        return replace(self.take(origin).only(is_present), origin=origin)

    def from_batch(self, x: Array) -> Array:
        """For each of these rows, the entry of an array that goes by the batch's rows."""
        return x if self.origin is None else x[self.origin]

    def map_cells(self, fn: Callable[[Array], Array]) -> "Rows":
        """The same rows, with `fn` applied to the weights and the mask if they go by cell."""
        weight, present = (fn(x) if by_cell(x) else x for x in (self.weight, self.present))
        return replace(self, weight=weight, present=present)

    def whole(self) -> "Rows":
        """Each row as one: present if any of its cells is, and with their mean weight."""
        if not self.columns:
            return self
        axes = tuple(range(1, 1 + len(self.columns)))
        weight = self.weight
        if by_cell(weight):
            cells = jnp.ones((self.size, *self.columns), bool)
            weight = ratio(self.weigh(cells).sum(axes), self.hide(cells, False).sum(axes), 0)
        return replace(self.map_cells(lambda x: x.any(axes)), weight=weight)


def by_cell(x: Array | None) -> TypeGuard[Array]:
    """Whether a weight or a mask has an entry for each cell, and not just one for each row."""
    return x is not None and x.ndim > 1


class SeparateRows(Rows):
    """Each row is a group of its own, so a sum leaves its terms as they are."""

    def totals(self, *xs: Array) -> tuple[Array, ...]:
        return tuple(self.weigh(x) for x in xs)

    def mass(self) -> Array:
        return self.total(jnp.ones((self.size, *self.columns), bool))
