"""The exact store of an ordered statistic: the rows themselves, up to a capacity."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.order import Columns, Ordered
from jaxmetrics.statistics.rows import MAX_CELLS, Rows


class Buffers(NamedTuple):
    """The first `used` rows are in use. A number above the capacity records an overflow."""

    terms: tuple[Array, ...]
    weight: Array
    groups: Array | None
    used: Array


@dataclass(frozen=True)
class Kept:
    """Keeps the terms of up to `capacity` rows. An update writes O(batch) entries."""

    statistic: Ordered
    capacity: int
    num_groups: int | None

    def empty(self, terms: tuple[Array, ...], rows: Rows) -> Buffers:
        cells = self.capacity * max(x[0].size for x in terms)
        if cells > MAX_CELLS:
            raise ValueError(
                f"capacity={self.capacity:,} would keep {cells:,} values; the limit is "
                f"{MAX_CELLS:,}."
            )
        return Buffers(
            tuple(jnp.zeros((self.capacity, *x.shape[1:]), x.dtype) for x in terms),
            jnp.zeros(self.capacity, float),
            None if rows.groups is None else jnp.zeros(self.capacity, jnp.int32),
            jnp.zeros((), jnp.int32),
        )

    def update(self, state: Buffers, terms: tuple[Array, ...], rows: Rows) -> Buffers:
        ones = jnp.ones(rows.size, jnp.int32)
        place = jnp.arange(rows.size, dtype=jnp.int32)
        if rows.present is not None:
            place = running_sum(rows.hide(ones, 0)) - 1
        place = rows.hide(jnp.minimum(state.used, self.capacity) + place, self.capacity)
        terms, weight, groups = jax.tree.map(
            lambda kept, new: kept.at[place].set(new, mode="drop"),
            (state.terms, state.weight, state.groups),
            (terms, real(ones if rows.weight is None else rows.weight), rows.groups),
        )
        room = jnp.maximum(self.capacity + 1 - state.used, 0)
        return Buffers(
            terms, weight, groups, state.used + jnp.minimum(rows.ungrouped().count(), room)
        )

    def merge(self, a: Buffers, b: Buffers) -> Buffers:
        merged = self.update(a, b.terms, self._rows(b))
        return merged._replace(used=jnp.maximum(merged.used, b.used))

    def overflowed(self, state: Buffers) -> Array:
        return state.used > self.capacity

    def restore(self, state: Buffers, whole: bool) -> Columns:
        return self.statistic.summarise(
            tuple(real(x) if jnp.issubdtype(x.dtype, jnp.floating) else x for x in state.terms),
            self._rows(state),
        )

    def _rows(self, state: Buffers) -> Rows:
        size = state.weight.shape[0]
        present = jnp.arange(size, dtype=jnp.int32) < state.used
        unit = jnp.all((state.weight == 1) | ~present)
        return Rows(size, real(state.weight), present, state.groups, self.num_groups, unit)
