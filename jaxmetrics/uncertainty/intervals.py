"""From a metric's resampled values to its confidence interval, entry by entry."""

from typing import Literal, NamedTuple

from typing_extensions import TypeAliasType

from jaxmetrics.core.options import ChoiceOption
from jaxmetrics.core.plan import exportable
from jaxmetrics.inputs.types import Number, Results
from jaxmetrics.uncertainty.distributions import Numbers, normal_quantile
from jaxmetrics.uncertainty.doubt import Doubt, ResampledArray
from jaxmetrics.uncertainty.spread import Spread, percentiles

Method = TypeAliasType("Method", Literal["auto", "percentile"])
METHOD = ChoiceOption(("auto", "percentile"))


@exportable
class Interval(NamedTuple):
    """A metric's `value` on the data as they are, with its confidence interval.

    For a metric with several results, each field holds them all.

    Attributes:
        value: What a direct call gives. Where the metric is undefined that may be scikit-learn's
            stand-in, such as a recall of 0, while `low` and `high` are NaN.
        low: The interval's lower end. It is NaN where no sound interval exists, and on the host a
            warning says why.
        high: Its upper end.
        standard_error: The standard deviation of the resamples' values, or DeLong's estimate.
        num_valid: The resamples in which the metric was defined, or for `delong` the rows.

    Examples:
        >>> value, low, high, *_ = jm.bootstrap(jm.accuracy_score, [1] * 10, [1] * 10, key=0)
        >>> value, round(low, 2), high
        (1.0, 0.69, 1.0)
    """

    value: Results
    low: Results
    high: Results
    standard_error: Results
    num_valid: Results


Intervals = TypeAliasType("Intervals", Interval | dict[str, Interval])


def interval(array: ResampledArray, level: Number, method: Method) -> Interval:
    """The confidence interval of each entry."""
    if method == "percentile":
        return percentile_interval(array.value, array.replicates, level)
    return interval_of_doubt(Doubt.of(array, level), level)


def interval_of_doubt(doubt: Doubt, level: Number) -> Interval:
    low, high = doubt.ends(normal_quantile(level, doubt.error))
    return Interval(doubt.value, low, high, standard_error=doubt.error, num_valid=doubt.count)


def percentile_interval(value: Numbers, replicates: Numbers, level: Number) -> Interval:
    spread = Spread.of(replicates)
    ends = percentiles(replicates, (1 - level) / 2, (1 + level) / 2)
    # z is NaN for a traced level that is out of range, and `0 * z` passes that on.
    low, high = (end + 0 * normal_quantile(level, spread.error) for end in ends)
    return Interval(value, low, high, standard_error=spread.error, num_valid=spread.count)
