"""`mean_metric`: a user's own metric, from the formula for one row."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Unpack

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.define import Transformed, pickled_name
from jaxmetrics.core.definition import MetricDefinition
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.registry import definition_of
from jaxmetrics.core.scale import Scale
from jaxmetrics.inputs.call_data import first_array
from jaxmetrics.inputs.kinds.values import Anything
from jaxmetrics.inputs.types import ArrayLike, MetricFunction, Prediction, Scalar
from jaxmetrics.statistics.arithmetic import along_rows, real
from jaxmetrics.statistics.base import Bound, Function, PyTree, Terms
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import CellMean


@contextmanager
def explaining_numpy(maker: str) -> Iterator[None]:
    """Explain the error that JAX raises if a user's formula treats its tracers as NumPy arrays."""
    try:
        yield
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise TypeError(
            f"The formula of {maker} is compiled by JAX, so it cannot use NumPy functions, float() "
            "or `if` on its arguments. Write it with jax.numpy, such as jnp.abs and jnp.where. "
            "bootstrap, compare and leaderboard also take a NumPy function of all the rows."
        ) from error


@dataclass(frozen=True)
class _UserMean(CellMean):
    """The mean of a user's formula, which is not trusted to keep the rows apart."""

    def example_terms(self, y_true: Array, y_pred: PyTree, rows: Rows) -> Terms:
        return Terms(jnp.zeros(rows.size, float), rows)  # The formula may not take made-up shapes.

    def terms(self, y_true: Array, y_pred: PyTree, rows: Rows) -> Terms:
        if rows.present is not None or rows.groups is not None:
            self.require_by_row(y_true, y_pred, rows)
        if rows.present is not None:
            y_true, y_pred = jax.tree.map(Bound(_fill_absent, rows.present), (y_true, y_pred))
        return super().terms(y_true, y_pred, rows)

    def require_by_row(self, y_true: Array, y_pred: PyTree, rows: Rows) -> None:
        from jaxmetrics.transforms.row_mixing import mixes_rows  # It is slow to import.

        shape = (rows.size,) if rows.present is None else rows.present.shape
        if mixes_rows(jax.make_jaxpr(self.term)(y_true, y_pred).jaxpr, shape):
            cells = " or the masked axes" if len(shape) > 1 else ""
            raise ValueError(
                f"The formula of this mean_metric sums, averages or sorts over the rows{cells}, so "
                "it would see entries that are masked, in other groups, or not in a resample. Give "
                "each a value from itself alone, and combine such means with derived."
            )


def _fill_absent(x: Array, present: Array) -> Array:
    """Absent entries copy one that is present, at which the formula and its slopes are finite."""
    if x.shape[: present.ndim] != present.shape:
        return x
    first = jnp.unravel_index(jnp.argmax(present), present.shape)
    example = lax.stop_gradient(x[first])[(None,) * present.ndim]
    return jnp.where(along_rows(present, x), x, example)


def _one_value_a_row(y_true: Array, y_pred: PyTree, formula: Function) -> Array:
    with explaining_numpy("a mean_metric"):
        terms = real(formula(y_pred) if y_true is None else formula(y_true, y_pred))
    if terms.shape[:1] != first_array(y_pred).shape[:1]:
        raise ValueError(
            "The formula of a mean_metric must give a value for each row, with the rows on the "
            f"first axis, but it gave shape {terms.shape}. Leave the averaging to mean_metric."
        )
    return terms


def _takes_two(formula: Function) -> bool:
    """Whether the formula takes a truth and a prediction, and not a single array.

    A second parameter whose default is a value is an option, as in `lambda x, limit=100: ...`.
    """
    if isinstance(formula, jnp.ufunc):
        return formula.nin == 2
    parameters = inspect.signature(formula).parameters.values()
    positional = [x for x in parameters if x.kind not in (x.KEYWORD_ONLY, x.VAR_KEYWORD)]
    if any(x.kind is x.VAR_POSITIONAL for x in positional):
        return True
    if len(positional) < 2:
        return False
    default = positional[1].default
    return default is None or default is inspect.Parameter.empty


class _Keywords(RowOptions, total=False):
    logits: ArrayLike | None


def _plan_mean(formula: Function) -> Plan[Scalar]:
    statistic = _UserMean(Bound(_one_value_a_row, formula))
    return Plan(lambda total: total.mean, statistic, is_mean=True)


class _MeanMetric(Transformed):
    def __init__(self, formula: Function, higher_is_better: bool | None, name: str | None) -> None:
        # These two planners differ only in the signature that they give the metric.
        def plan_for_two_arrays(
            y_true: ArrayLike, y_pred: Prediction | None = None, **rows: Unpack[_Keywords]
        ) -> Plan[Scalar]:
            return _plan_mean(formula)

        def plan_for_one_array(x: Prediction | None, **rows: Unpack[RowOptions]) -> Plan[Scalar]:
            return _plan_mean(formula)

        definition = MetricDefinition(
            name=name or getattr(formula, "__name__", "mean_metric"),
            planner=plan_for_two_arrays if _takes_two(formula) else plan_for_one_array,
            kind=Anything(),
            higher_is_better=higher_is_better,
            smooth="already",
            scale=Scale(may_be_rate=True),
        )
        definition.origin = (definition_of, (self,))
        bound = BoundMetric(definition)
        super().__init__(definition.name, {None: bound}, _interned, formula, higher_is_better, name)
        self.__module__ = formula.__module__
        self.__doc__ = formula.__doc__

    def __repr__(self) -> str:
        return f"mean_metric({self.__name__})"

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickled_name(self) or super().__reduce__()


@lru_cache(maxsize=256)
def _interned(
    formula: Function, higher_is_better: bool | None, name: str | None = None
) -> MetricFunction:
    """One metric for one formula, so that streams of it merge and nothing compiles twice."""
    return _MeanMetric(formula, higher_is_better, name)


@documented
def mean_metric(
    formula: Callable[..., jax.Array],
    *,
    higher_is_better: bool | None = None,
    name: str | None = None,
) -> MetricFunction:
    """A metric that is the weighted mean of `formula(y_true, y_pred)`, or of `formula(x)`.

    It takes weights and masks, and streams, groups and resamples like any metric.

    Args:
        formula: A function of JAX arrays that gives a value for each row, from that row alone. The
            rows are on the first axis, and any shapes may follow. The prediction may be a tuple or
            a dict of arrays. Further axes of the result are averaged. It never sees padding, so
            it is compiled for each length. A formula of one argument gives a metric of one array.
        higher_is_better: Which way is better. A `leaderboard` needs it to rank by the metric.
        name: What to call it in tables and in stored states. By default, the formula's name.

    Returns:
        The new metric.

    >>> cubic = jm.mean_metric(lambda y_true, y_pred: abs(y_true - y_pred) ** 3, name="cubic")
    >>> cubic([0, 0], [1, 3], sample_weight=[3, 1])
    7.5
    >>> jm.mean_metric(lambda length: length > 100)([20, 150])
    0.5
    """
    if not callable(formula):
        raise TypeError(f"mean_metric takes a function of y_true and y_pred, not {formula!r}.")
    return _interned(formula, higher_is_better, name)
