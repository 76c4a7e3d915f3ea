"""Finishes that many metrics share: over their outputs, and against a baseline."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.diagnostics import Noted, noted, on_value, undefined_if
from jaxmetrics.core.options import Multioutput
from jaxmetrics.core.plan import Plan
from jaxmetrics.inputs.faults import Check
from jaxmetrics.statistics.arithmetic import along_rows, ratio, real, weighted_mean
from jaxmetrics.statistics.base import Function
from jaxmetrics.statistics.sums import Mean, Total


def over_outputs(scores: Array | Noted, multioutput: Multioutput, weight: Array) -> Array | Noted:
    """Apply `multioutput`: keep one score for each output, or average them.

    `weight` is that of the rows. If it goes by output, one that has no cell is NaN, and left out.
    """
    if weight.ndim:
        weight = along_rows(weight, scores.value if isinstance(scores, Noted) else scores)
    if isinstance(scores, Noted):
        notes = (x._replace(applies=x.applies & (weight > 0)) for x in scores.notes)
        return noted(over_outputs(scores.value, multioutput, weight), *notes)
    if not isinstance(multioutput, str):
        return _mean_of_outputs(scores, real(multioutput), weight)
    if multioutput == "raw_values":
        return jnp.where(weight > 0, scores, jnp.nan) if weight.ndim else scores
    if weight.ndim:
        return _mean_of_outputs(scores, jnp.ones(scores.shape, float), weight)
    return real(scores.sum()) if scores.size == 1 else ratio(scores.sum(), scores.size)


def _mean_of_outputs(scores: Array, shares: Array, weight: Array) -> Array:
    """The mean of the scores by their `shares`, without the outputs that have no weight."""
    if shares.shape != scores.shape:
        raise ValueError(
            f"multioutput has shape {shares.shape}, but the outputs have shape {scores.shape}."
        )
    return weighted_mean(scores.ravel(), jnp.where(weight > 0, shares, 0).ravel())


def mean_of(
    term: Function | Mean,
    multioutput: Multioutput = "uniform_average",
    domain: Callable[[Array, Array], list[Check]] | None = None,
) -> Plan:
    """The plan of a metric that is the weighted mean of a term."""
    return Plan(
        lambda total: over_outputs(total.mean, multioutput, total.weight),
        term if isinstance(term, Mean) else Mean(term),
        domain=domain,
        is_mean=True,
    )


def share_explained(missed: Array, baseline: Array, name: str, force_finite: bool = True) -> Noted:
    """1 - missed / baseline. With nothing to explain: 1 or 0 if forced, else NaN or -inf."""
    perfect = 1.0 if force_finite else jnp.nan
    imperfect = 0.0 if force_finite else -jnp.inf
    fallback = jnp.where(missed == 0, perfect, imperfect)
    return noted(
        jnp.where(baseline == 0, fallback, 1 - ratio(missed, baseline, 0)),
        undefined_if(baseline == 0, f"y_true is constant, so {name} has no meaning.", quiet=True),
    )


def needs_two_rows(scores: Array | Noted, count: Array, name: str) -> Noted:
    """NaN, with a warning, for a score that compares with the variation among the rows."""
    return noted(
        on_value(lambda x: jnp.where(count < 2, jnp.nan, x), scores),
        undefined_if(count < 2, f"{name} is undefined for a single row, so it is NaN."),
    )


def some_and_all(part: Array, whole: Array) -> Array:
    """For a note about the rows that a mean is over: whether it applies to some, and to all."""
    return jnp.stack([part > 0, (part > 0) & (part >= real(whole))])


def mean_or_sum(total: Total, normalize: bool) -> Array:
    return total.mean if normalize else real(total.sum)


def one_hot(labels: Array, width: int) -> Array:
    return labels[:, None] == jnp.arange(width, dtype=jnp.int32)[None]
