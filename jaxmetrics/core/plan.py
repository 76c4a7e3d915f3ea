"""`Plan`: the statistics that a metric needs of the rows, and how to finish them."""

from collections.abc import Callable
from copy import copy
from typing import Generic, NamedTuple, TypeVar

import jax
from jax import Array

from jaxmetrics.core.scale import Scale
from jaxmetrics.inputs.faults import Check
from jaxmetrics.statistics.base import Function, PyTree, Reading, Statistic
from jaxmetrics.statistics.order import Read

Need = Statistic | Read  # A statistic, or one reading of a statistic that sorts the rows.
Result = TypeVar("Result")
Class = TypeVar("Class", bound=type)


class Plan(Generic[Result]):
    """What a planner returns.

    Args:
        finish: `finish(main, **others)` takes a summary for each need, and gives the `Result`.
        main: The need whose summary comes first.
        domain: From the clean arguments, the checks that this metric adds to those of its inputs.
        is_mean: Whether the metric is the mean or sum of the main need's terms, or a ratio of
            their sums, so that `per_sample` can show each row's own.
        is_threshold: Whether the result is a threshold. That, or a result's field `thresholds`, is
            put on the scale that `threshold=` takes.
        others: Further needs, by the finish's keyword for each. None is left out.
    """

    def __init__(
        self,
        finish: Function,
        main: Need,
        *,
        domain: Callable[[PyTree, PyTree], list[Check]] | None = None,
        is_mean: bool = False,
        is_threshold: bool = False,
        **others: Need | None,
    ) -> None:
        self.finish = finish
        self.domain = domain
        self.is_mean = is_mean
        self.is_threshold = is_threshold
        self.scale: Scale | tuple[Scale, ...] | None = None
        self.by_group: dict[str, Array] = {}
        self.weight: Function | None = None
        self.join: Function = dict
        self.needs = {"main": main} | {name: x for name, x in others.items() if x is not None}

    def on(self, scale: Scale | tuple[Scale, ...] | None) -> "Plan[Result]":
        """Set a scale in place of the metric's own, or one for each array of the result."""
        self.scale = scale
        return self

    def weighed(self, weight: Function) -> "Plan[Result]":
        """Say that the main need weighs the rows anew.

        `weight` gives their total weight from its summary, in any unit.
        """
        self.weight = weight
        return self

    def with_group_arrays(self, **by_group: Array) -> "Plan[Result]":
        """Set further keywords for the finish, of which each group gets its entry of axis 0."""
        self.by_group = by_group
        return self

    def joined_by(self, join: Function) -> "Plan[Result]":
        """Set a step from the dict of summaries to that which the finish takes.

        It sees all groups at once, so it can read one need's sorted rows beside another's sums.
        """
        self.join = join
        return self

    def then(self, step: Function) -> "Plan[Result]":
        """A copy of the plan, in which `step` is applied to what the finish gives."""
        plan = copy(self)
        plan.finish = lambda *args, **kwargs: step(self.finish(*args, **kwargs))
        return plan

    def apply(self, summaries: dict[str, PyTree]) -> PyTree:
        """Call the finish with a summary for each need."""
        others = dict(summaries)
        main = others.pop("main")
        return self.finish(main, **others)


def statistic_of(need: Need) -> Statistic:
    return need.statistic if isinstance(need, Read) else need


def reading_of(need: Need) -> Reading | None:
    return need.reading if isinstance(need, Read) else None


class Padded(NamedTuple):
    """A curve in an array of fixed size. After `length` points it repeats the last of them."""

    values: Array
    length: Array


def is_padded(x: object) -> bool:
    return isinstance(x, Padded)


def exportable(result: Class) -> Class:
    """Let `jax.export` serialise a function that returns this named tuple."""
    name = f"jaxmetrics.{result.__name__}"
    jax.export.register_namedtuple_serialization(result, serialized_name=name)
    return result
