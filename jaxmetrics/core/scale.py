"""What a metric's definition says about its result, so that an interval can hold its level."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from jax import Array

from jaxmetrics.inputs.types import Number
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.base import PyTree


class Scale(NamedTuple):
    """The range of a result, and what it rests on. A `high` of None is the weight of all rows."""

    low: Number = -inf
    high: float | None = inf
    # From the plan's main summary, the weight of the rows that count: for a recall, the positives.
    support: Callable[[PyTree], Array] | None = None
    quantile_share: Number = 0.0  # For a quantile, the share of the rows on its longer side.
    refusal: str = ""  # Why resampling gives it no interval.
    of_pairs: bool = False  # Whether it is the share of pairs that are in order, as an AUC is.
    may_be_rate: bool = False  # Whether it is a mean that is a rate if all its terms are 0 or 1.
    is_biased: bool = False  # Whether noise alone moves it, so that a small sample has no interval.

    def biased(self, refusal: str) -> "Scale":
        return self._replace(is_biased=True, refusal=refusal)

    def on(self, support: Callable[[PyTree], Array]) -> "Scale":
        return self._replace(support=support)


ANY = Scale()
NON_NEGATIVE = Scale(low=0)
AT_MOST_ONE = Scale(high=1)
RATE = Scale(low=0, high=1)
CORRELATION = Scale(low=-1, high=1)
COUNT = Scale(low=0, high=None)
EXTREME = Scale(
    quantile_share=1.0,
    refusal="No resample can go beyond the most extreme row, so an extreme has no interval. Take a "
    "quantile instead.",
)


def of_equal_classes(sizes: Array) -> Array:
    """The support of a result to which each class on the last axis adds alike, however small."""
    count = real((sizes > 0).sum(-1))
    return ratio(count * (count + (count == 1)), 2 * ratio(1, sizes, 0).sum(-1), 0)
