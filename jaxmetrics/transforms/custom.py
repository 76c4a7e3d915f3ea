"""A user's own metric, from the formula for one row."""

import pkgutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.metric import Metric, bind, compute, register
from jaxmetrics.definition.options import ArrayLike, RowOptions
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.values import Anything
from jaxmetrics.definition.recipe import Definition, Spec
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.sums import Mean

Formula = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class _UserMean(Mean):
    def example_terms(self, y_true: Array, y_pred: Array) -> Array:
        return jnp.zeros(y_pred.shape[0], float)  # The formula may not take made-up shapes.


def _one_value_a_row(y_true: Array, y_pred: Array, formula: Formula) -> Array:
    terms = real(formula(y_true, y_pred))
    if terms.shape[:1] != y_pred.shape[:1]:
        raise ValueError(
            "The formula of a mean_metric must give a value for each row, with the rows on the "
            f"first axis, but it gave shape {terms.shape}. Leave the averaging to mean_metric."
        )
    return terms.mean(tuple(range(1, terms.ndim)))


class _MeanMetric:
    def __init__(self, formula: Formula, higher_is_better: bool | None) -> None:
        def planner(y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]) -> Plan:
            term = _UserMean(Bound(_one_value_a_row, formula))
            return Plan(lambda total: total.mean, term, is_mean=True)

        self.__name__ = planner.__name__ = getattr(formula, "__name__", "mean_metric")
        self.__module__, self.__doc__ = formula.__module__, formula.__doc__
        self._made_from = formula, higher_is_better
        self._definition = Definition(planner, Anything(), higher_is_better)
        self.__signature__ = self._definition.signature
        register(self, Spec(self._definition, {}))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return compute(bind(self._definition, args, kwargs))

    def __repr__(self) -> str:
        return f"mean_metric({self.__name__})"

    def __reduce__(self) -> Any:
        # As a decorator this has taken the formula's name, under which pickle would look for it.
        with suppress(AttributeError, ImportError, ValueError):
            if pkgutil.resolve_name(f"{self.__module__}:{self.__name__}") is self:
                return self.__name__
        return _interned, self._made_from


@lru_cache(maxsize=1024)
def _interned(formula: Formula, higher_is_better: bool | None) -> Metric:
    """One metric for one formula, so that streams of it merge and nothing compiles twice."""
    return _MeanMetric(formula, higher_is_better)


def mean_metric(formula: Formula, *, higher_is_better: bool | None = None) -> Metric:
    """A metric that is the weighted mean of `formula(y_true, y_pred)`, with all that a metric has.

    The formula gets JAX arrays with the rows on the first axis, and gives a value for each row,
    from that row alone. Any further axes of its result are averaged. The truth has the shape of
    the prediction, or one value a row. A `leaderboard` needs `higher_is_better` to rank by it.

    >>> cubic = jm.mean_metric(lambda y_true, y_pred: abs(y_true - y_pred) ** 3)
    >>> cubic([0, 0], [1, 3], sample_weight=[3, 1])
    7.5
    """
    if not callable(formula):
        raise TypeError(f"mean_metric takes a function of y_true and y_pred, not {formula!r}.")
    return _interned(formula, higher_is_better)
