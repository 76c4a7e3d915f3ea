"""Statistics that merge by adding, and the maximum."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.pair import Pair
from jaxmetrics.kernels.sums import settled
from jaxmetrics.statistics.arithmetic import ratio
from jaxmetrics.statistics.base import Statistic
from jaxmetrics.statistics.rows import Rows


def map_pairs(fn: Any, *trees: Any) -> Any:
    """`jax.tree.map` that takes each `Pair` for a leaf."""
    return jax.tree.map(fn, *trees, is_leaf=lambda x: isinstance(x, Pair))


@dataclass(frozen=True)
class Additive(Statistic):
    """A summary made of sums. A state keeps each as a `Pair`, so that it never drifts or stalls."""

    counts: ClassVar[bool] = False  # Whether the sums are integers when there are no weights.

    def lift(self, summary: Any) -> Any:
        return jax.tree.map(Pair.of, summary)

    def merge(self, a: Any, b: Any) -> Any:
        return map_pairs(Pair.plus, a, b)

    def restore(self, state: Any, whole: bool) -> Any:
        dtype = int if whole and self.counts else float
        return map_pairs(lambda pair: pair.value.astype(dtype), state)


class Total(NamedTuple):
    """A weighted sum, and the weight behind it."""

    sum: Array
    weight: Array

    @property
    def mean(self) -> Array:
        return ratio(self.sum, self.weight)


@dataclass(frozen=True)
class Mean(Additive):
    """The weighted sum and mean of a term of any shape."""

    def summarise(self, terms: Array, rows: Rows) -> Total:
        return Total(rows.total(terms), rows.mass())


@dataclass(frozen=True)
class LongMean(Mean):
    """A `Mean` of a long formula, which a CPU vectorises on its own but not inside the sum."""

    def summarise(self, terms: Array, rows: Rows) -> Total:
        return super().summarise(settled(terms), rows)


@dataclass(frozen=True)
class RowCount(Additive):
    """The number of rows, whatever their weights."""

    term: Callable[..., None] = lambda y_true, y_pred: None

    def summarise(self, terms: None, rows: Rows) -> Array:
        return rows.count()


@dataclass(frozen=True)
class Histogram(Additive):
    """The weight in each of `size` bins, for a term `(bin, values)`, and the sums of the values."""

    size: int

    def summarise(self, terms: tuple[Array, tuple[Array, ...]], rows: Rows) -> tuple[Array, ...]:
        index, values = terms
        return tuple(rows.histogram(index, self.size, x) for x in (None, *values))


@dataclass(frozen=True)
class Maximum(Statistic):
    """The greatest term among the rows of positive weight."""

    def summarise(self, terms: Array, rows: Rows) -> Array:
        return rows.weighty().max(terms)

    def merge(self, a: Array, b: Array) -> Array:
        return jnp.maximum(a, b)
