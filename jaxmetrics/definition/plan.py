"""What a metric's definition returns: the statistics that it needs, and how to finish."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from jaxmetrics.definition.faults import Check
from jaxmetrics.statistics.base import Statistic
from jaxmetrics.statistics.order import Read

Need = Statistic | Read


class Plan:
    """`finish` takes one summary for each need, and gives the metric's result.

    `domain` gives the checks that this metric adds to its reader's. `is_mean` says that the metric
    is the mean or sum of its first need's terms, so that `per_sample` can show them.
    """

    def __init__(
        self,
        finish: Callable[..., Any],
        *needs: Need,
        domain: Callable[[Any, Any], list[Check]] | None = None,
        is_mean: bool = False,
    ) -> None:
        self.finish, self.needs, self.domain, self.is_mean = finish, needs, domain, is_mean

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        return tuple(need.statistic if isinstance(need, Read) else need for need in self.needs)


class Padded(NamedTuple):
    """A result whose first `length` entries are its own. The rest repeat the last of them."""

    values: Array
    length: Array


def is_padded(x: Any) -> bool:
    return isinstance(x, Padded)
