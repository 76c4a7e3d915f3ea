"""Whether the weights have taken a metric's sums out of the range of their floats."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.batch import Summaries
from jaxmetrics.core.diagnostics import Note, fail_if
from jaxmetrics.statistics.moments import Centred
from jaxmetrics.statistics.sums import Total

# Underflow takes at most the least float from each row. A sum this many times greater keeps four
# digits.
MARGIN = 2.0**14
# Weights are light if their mean is below this. Under heavier ones a sum is lost only if the mean
# of its terms is below 1e-30, which is as good as 0.
LIGHT = 2.0**-12
# For terms without a unit, such as losses, a mean below 1e-22 is as good as 0 already.
LIGHT_WITHOUT_UNIT = 2.0**-40
# Weights are heavy if their mean is above this. Under lighter ones an infinite sum is taken to come
# from an infinite term, such as a PSNR.
HEAVY = 2.0**32
# Float64 leaves no trace of an underflow. Under weights that take half its range, 0 may be one.
UNTRACED = 2.0**-511
# The total weight must stay this many times below the greatest float.
HEADROOM = 8

TOO_LIGHT = (
    "sample_weight is so small that the weighted sums underflow. Divide it by a constant, such as "
    "its mean."
)
TOO_HEAVY = (
    "sample_weight is so large that a weighted sum overflows. Divide it by a constant, such as its "
    "greatest value."
)


def weight_failures(
    summaries: Summaries, weight: Array, rows: Array, precision: np.dtype, has_unit: bool
) -> list[Note]:
    """The errors for one group, whose `rows` have this total `weight` in floats."""
    least_sum = rows * (float(jnp.finfo(precision).tiny) * MARGIN)
    is_light = weight < rows * (LIGHT if has_unit else LIGHT_WITHOUT_UNIT)
    is_heavy = weight > rows * HEAVY
    underflows = (weight > 0) & (weight < least_sum)
    overflows = weight > jnp.finfo(weight.dtype).max / HEADROOM
    zero_may_be_lost = (weight > 0) & (weight < rows * UNTRACED)
    for total in _weighted_sums(summaries):
        is_lost = (abs(total) < least_sum) & ((total != 0) | zero_may_be_lost)
        underflows |= is_light & is_lost.any()
        overflows |= is_heavy & jnp.isinf(total).any()
    return [fail_if(overflows, TOO_HEAVY), fail_if(underflows, TOO_LIGHT)]


def _weighted_sums(summaries: Summaries) -> Iterator[Array]:
    """The sums of real terms. In float32, `weighted` keeps an underflow from leaving one at 0."""
    for summary in jax.tree.leaves(summaries, lambda x: isinstance(x, Total | Centred)):
        if isinstance(summary, Total):
            yield summary.sum
        elif isinstance(summary, Centred):
            scatters, _ = summary.spreads
            is_covariance = scatters.ndim > 1 + summary.means[0].high.ndim
            yield jnp.trace(scatters[0]) if is_covariance else scatters
