"""Finishes that many metrics share: over their outputs, and against a baseline."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.notes import warn_if
from jaxmetrics.definition.plan import Plan
from jaxmetrics.statistics.arithmetic import ratio, real, weighted_mean
from jaxmetrics.statistics.sums import Mean, Total


def over_outputs(scores: Array, multioutput: Any) -> Array:
    """Apply `multioutput`: keep one score for each output, or average them."""
    if isinstance(multioutput, str):
        return scores if multioutput == "raw_values" else ratio(scores.sum(), scores.size)
    weights = real(multioutput)
    if weights.shape != scores.shape:
        raise ValueError(
            f"multioutput has shape {weights.shape}, but the outputs have shape {scores.shape}."
        )
    return weighted_mean(scores.ravel(), weights.ravel())


def mean_of(
    term: Callable[..., Array],
    multioutput: Any = "uniform_average",
    kind: type[Mean] = Mean,
    **more: Any,
) -> Plan:
    """The plan of a metric that is the weighted mean of `term`."""
    return Plan(
        lambda total: over_outputs(total.mean, multioutput), kind(term), is_mean=True, **more
    )


def share_explained(missed: Array, baseline: Array, force_finite: bool = True) -> Array:
    """1 - missed / baseline. With nothing to explain: 1 or 0 if forced, else NaN or -inf."""
    perfect, imperfect = (1.0, 0.0) if force_finite else (jnp.nan, -jnp.inf)
    fallback = jnp.where(missed == 0, perfect, imperfect)
    return jnp.where(baseline == 0, fallback, 1 - ratio(missed, baseline, 0))


def needs_two_rows(scores: Array, count: Array, name: str) -> Array:
    """NaN, with a warning, for a score that compares with the variation among the rows."""
    warn_if(count < 2, f"{name} is undefined for a single row, so it is NaN.")
    return jnp.where(count < 2, jnp.nan, scores)


def mean_or_sum(total: Total, normalize: bool) -> Array:
    return total.mean if normalize else real(total.sum)
