"""Intervals and tests, and how resampled values become them."""

from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.definition.options import Number, Numeric
from jaxmetrics.definition.outcome import exportable
from jaxmetrics.statistics.arithmetic import ratio, real, root

LEVEL = Numeric("above 0 and below 1", lambda x: (x > 0) & (x < 1))
ConfidenceLevel = Annotated[Number, LEVEL]


@exportable
class Interval(NamedTuple):
    """A metric's `value` on the data as they are, with its confidence interval.

    `num_valid` counts what the interval rests on: the resamples in which the metric was not NaN,
    or for `delong` the rows.
    """

    value: Any
    low: Any
    high: Any
    standard_error: Any
    num_valid: Any


@exportable
class Comparison(NamedTuple):
    """The `difference` a − b, its interval, and the two-sided p-value of no difference."""

    difference: Any
    low: Any
    high: Any
    pvalue: Any


def percentile_interval(value: Array, replicates: Array, level: Any) -> Interval:
    """The interval of the replicates on the first axis, less those that are NaN."""
    valid = ~jnp.isnan(replicates) & ~jnp.isnan(value)[None]
    count = valid.sum(0, dtype=int)
    ordered = jnp.sort(jnp.where(valid, replicates, jnp.inf), axis=0)

    def percentile(share: Any) -> Array:
        place = share * real(jnp.maximum(count - 1, 0))
        low, high = (
            jnp.take_along_axis(ordered, rounded(place).astype(jnp.int32)[None], 0, mode="clip")[0]
            for rounded in (jnp.floor, jnp.ceil)
        )
        between = jnp.where(low == high, low, low + (high - low) * (place % 1))
        return jnp.where((count > 0) & LEVEL.holds(level), between, jnp.nan)

    gaps = jnp.where(valid, replicates - ordered[:1], 0)
    gaps = jnp.where(valid, gaps - ratio(gaps.sum(0), count, 0)[None], 0)
    error = root(ratio((gaps**2).sum(0), jnp.maximum(count - 1, 0)))
    return Interval(value, percentile((1 - level) / 2), percentile((1 + level) / 2), error, count)


def percentile_test(difference: Array, replicates: Array, level: Any) -> Comparison:
    """The p-value is twice the share on the rarer side of zero, with one added for the data."""
    interval = percentile_interval(difference, replicates, level)
    rarer = jnp.minimum((replicates <= 0).sum(0), (replicates >= 0).sum(0))
    pvalue = jnp.minimum(ratio(2 * (rarer + 1), interval.num_valid + 1), 1)
    return Comparison(*interval[:3], jnp.where(interval.num_valid > 0, pvalue, jnp.nan))


def normal_pvalue(difference: Array, error: Array) -> Array:
    """Two-sided. With no error at all, a difference is certain and none is no evidence."""
    z = ratio(abs(difference), error, jnp.where(difference == 0, 0, jnp.inf))
    return lax.erfc(z / 2**0.5)
