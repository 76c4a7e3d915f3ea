"""What a metric's definition says about its result, so that an interval can hold its level."""

from collections.abc import Callable
from enum import Enum, IntEnum, auto
from math import inf
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs.types import Number
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import PyTree


class Outcomes(IntEnum):
    """What is known of the outcomes that a further row may have."""

    CONTINUOUS = 0  # Nothing: only the sample shows how far a row may stray.
    RANKED = 1  # It takes some place in a ranking, and similar models give it similar places.
    COUNTED = 2  # It is a hit or a miss, and even similar models may differ on it.


class Link(Enum):
    """The rising function that turns a metric into the plainer one whose interval it takes."""

    IDENTITY = auto()
    SQUARE = auto()  # From RMSE to MSE.
    LOGARITHM = auto()  # From perplexity to cross-entropy.
    FROM_DECIBELS = auto()  # From PSNR to the negative of MSE.


class Room(NamedTuple):
    """How far further rows of one outcome can move a result, and what weight resists them.

    A light row of weight w moves the result by `distance * w / weight`. A recall of 0.8 on ten
    positives has a room of (0.8, 10) downwards, and one of (0.2, 10) upwards.
    """

    distance: Array
    weight: Array


class Support(NamedTuple):
    """The rows that a result rests on. All but `total` have a last axis of parts.

    The result is a mean of its parts, such as classes. Most results have only one.
    """

    total: Array  # The weight of all those rows: for a recall, the positives.
    weight: Array  # The weight that a part's precision depends on: for an AUC, the rarer class.
    share: Array  # A part's share of the result, in any unit.
    # Without these, the room reaches from the result to the ends of its range, against `weight`.
    down: Room | None = None
    up: Room | None = None
    cells: Array | None = None  # For a sum over the cells of a table, how many are occupied.

    @classmethod
    def of(cls, weight: Array, down: Room | None = None, up: Room | None = None) -> "Support":
        """The support of a result that has no parts."""
        weight = real(weight)
        return cls(
            total=weight,
            weight=weight[..., None],
            share=jnp.ones_like(weight)[..., None],
            down=_as_only_part(down),
            up=_as_only_part(up),
        )

    def averaged(self, share: Array) -> "Support":
        """From the support of a vector, that of the mean of its entries by these shares."""
        return Support(
            total=jnp.where(share > 0, self.total, 0).sum(-1),
            weight=self.weight[..., 0],
            share=real(share),
            down=_as_parts(self.down),
            up=_as_parts(self.up),
        )


def _as_only_part(room: Room | None) -> Room | None:
    return None if room is None else Room(*(real(x)[..., None] for x in room))


def _as_parts(room: Room | None) -> Room | None:
    return None if room is None else Room(*(x[..., 0] for x in room))


def rate_support(rate: Array, weight: Array) -> Support:
    """The support of the share of hits among rows of this weight."""
    return Support.of(weight, down=Room(rate, weight), up=Room(1 - rate, weight))


class Scale(NamedTuple):
    """The range of a result, and what it rests on. A `high` of None is the weight of all rows."""

    low: Number = -inf
    high: Number | None = inf
    # From the plan's main summary. By default a result rests on all rows alike.
    support: Callable[[PyTree], Support] | None = None
    outcomes: Outcomes = Outcomes.CONTINUOUS
    link: Link = Link.IDENTITY
    # For a quantile, the share of the rows on its longer side.
    quantile_share: Number | None = None
    refusal: str = ""  # Why resampling gives it no interval.
    may_be_rate: bool = False  # Whether it is a mean that is a rate if all its terms are 0 or 1.
    is_biased: bool = False  # Whether noise alone moves it, so that a small sample has no interval.
    # A part of n rows may be too high by `excess / n`, beyond the bias that its resamples show.
    excess: float | None = None

    def biased(self, refusal: str) -> "Scale":
        return self._replace(is_biased=True, refusal=refusal)

    def on(self, support: Callable[[PyTree], Support]) -> "Scale":
        return self._replace(support=support)


ANY = Scale()
NON_NEGATIVE = Scale(low=0)
ROOT = Scale(low=0, link=Link.SQUARE)
AT_MOST_ONE = Scale(high=1)
UNIT_RANGE = Scale(low=0, high=1)
RATE = Scale(low=0, high=1, outcomes=Outcomes.COUNTED)
RANKED_RATE = Scale(low=0, high=1, outcomes=Outcomes.RANKED)
CORRELATION = Scale(low=-1, high=1)
COUNT = Scale(low=0, high=None, outcomes=Outcomes.COUNTED)
EXTREME = Scale(
    quantile_share=1.0,
    refusal="No resample can go beyond the most extreme row, so an extreme has no interval. Take a "
    "quantile instead.",
)
