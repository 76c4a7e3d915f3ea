"""Metrics that are a formula of other metrics."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import jax
import jax.numpy as jnp

from jaxmetrics.core.define import Transformed
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.outcome import FILLER, Outcome, undefined_where_nan, unpadded
from jaxmetrics.core.registry import resolve
from jaxmetrics.core.scale import Scale
from jaxmetrics.inputs.types import MetricFunction
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Bound, Function
from jaxmetrics.transforms.mean_metric import explaining_numpy


@documented
def derived(
    formula: Callable[..., object],
    *metrics: MetricFunction,
    higher_is_better: bool | None = None,
    name: str | None = None,
) -> MetricFunction:
    """A metric that is a formula of the results of others, whose statistics it shares.

    It streams, groups, resamples and ranks a leaderboard like any metric.

    Args:
        formula: A function of JAX arrays of floats, one for each of `metrics`. The rate of a class
            that does not occur at all is NaN, and so is the result of an empty group.
        metrics: Metrics that take the same truth and prediction. They may be grouped.
        higher_is_better: Which way is better. A `leaderboard` needs it to rank by the metric.
        name: What to call it in tables and in stored states.

    Returns:
        The new metric. Its other keywords go to the `metrics` that have them.

    >>> worst = jm.derived(lambda m: (jnp.diag(m) / m.sum(1)).min(), jm.confusion_matrix)
    >>> worst([0, 0, 1, 1], [0, 0, 1, 0])
    0.5
    """
    if not callable(formula) or not metrics:
        raise TypeError("derived takes a formula, and then at least one metric to apply it to.")
    parts = tuple(map(resolve, metrics))
    for part in parts:
        part.require_summary("part of a derived metric")
        if part.is_presented:
            raise TypeError(
                f"{part.name} is no number or array, so nothing can be derived from it."
            )
    rule = Combination(name or "derived", Bound(_apply_formula, formula), higher_is_better)
    bound = BoundMetric(rule, parts=parts)
    return Transformed(rule.name, {None: bound}, _derived, formula, metrics, higher_is_better, name)


def on_scale(metric: MetricFunction, scale: Scale) -> MetricFunction:
    """The same derived metric, with the range that its intervals are to respect."""
    bound = resolve(metric)
    assert isinstance(bound.metric, Combination)
    rule = replace(bound.metric, scale=scale)
    return Transformed(bound.name, {None: replace(bound, metric=rule)}, on_scale, metric, scale)


def _derived(
    formula: Function, metrics: tuple[MetricFunction, ...], higher: bool | None, name: str | None
) -> MetricFunction:
    """`derived` with its arguments by position, as pickle passes them."""
    return derived(formula, *metrics, higher_is_better=higher, name=name)


def _apply_formula(parts: list[Outcome], formula: Function) -> Outcome:
    """The result is undefined where it would be NaN if its parts had no stand-ins."""
    with explaining_numpy("derived"):
        value = jax.tree.map(real, formula(*(part.defined(FILLER) for part in parts)))
        undefined = undefined_where_nan(formula(*(part.defined() for part in parts)))
    invalid = reduce(jnp.logical_or, (part.invalid.any() for part in parts))
    first = parts[0]
    # If the formula takes all groups at once, its result is no longer that of one group.
    copies = jnp.ones((), jnp.int32) if first.copies.ndim else first.copies
    return Outcome(
        value=value,
        undefined=undefined,
        invalid=invalid,
        rows=first.rows.sum(),
        weight=first.weight.sum(),
        copies=copies,
        diagnostics=tuple(diagnostics for part in parts for diagnostics in part.diagnostics),
    )


@documented
def zero_if_empty(metric: MetricFunction) -> MetricFunction:
    """The same metric, but 0, with gradient zero, for a batch in which every row is masked.

    A plain metric is NaN there, which would end a training run. Bad values still give NaN.

    Args:
        metric: A metric, usually a loss.

    Returns:
        The new metric.

    >>> jm.zero_if_empty(jm.cross_entropy)([-100], logits=[[0.0, 1.0]], where=[False])
    0.0
    """
    part = resolve(metric)
    is_by_row = not part.parts and part.is_by_row
    if part.num_groups or part.is_presented or is_by_row:
        raise TypeError(
            "zero_if_empty takes a metric of numbers. Put grouped around it, not inside."
        )
    rule = Combination(
        f"zero_if_empty_{part.name}", _zero_if_empty, part.higher_is_better, scale=None
    )
    return Transformed(rule.name, {None: BoundMetric(rule, parts=(part,))}, zero_if_empty, metric)


def _zero_if_empty(parts: list[Outcome]) -> Outcome:
    (part,) = parts
    empty = part.empty
    return part._replace(
        value=jax.tree.map(lambda x: jnp.where(empty, 0, x), unpadded(part.value)),
        undefined=jax.tree.map(lambda x: jnp.where(empty, 0, x), part.undefined),
        copies=jnp.where(empty, 0, part.copies),  # An average over groups still leaves it out.
        rows=jnp.where(empty, 1, part.rows),
        weight=jnp.where(empty, 1, part.weight),
    )
