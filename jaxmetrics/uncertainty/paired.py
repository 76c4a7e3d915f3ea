"""The difference of two models that were scored on the same resamples: its interval and its test.

It is built from the models' own intervals and their correlation. For independent models that is
Newcombe's (1998) squaring and adding, and for symmetric intervals it is Zou and Donner's (2008)
formula. For skewed ones theirs keeps the whole skew however closely the models agree, and so cannot
tell two similar models apart. Here the skew cancels as the error does.
"""

from typing import NamedTuple

import jax
import numpy as np
from typing_extensions import TypeAliasType

from jaxmetrics.core.plan import exportable
from jaxmetrics.core.scale import Outcomes
from jaxmetrics.inputs.types import Number, Results
from jaxmetrics.uncertainty.distributions import (
    Numbers,
    namespace_of,
    normal_quantile,
    quotient,
    root,
    tail_beyond,
)
from jaxmetrics.uncertainty.doubt import Doubt, ResampledArray, further_rows, with_further_rows
from jaxmetrics.uncertainty.intervals import Method, percentile_interval
from jaxmetrics.uncertainty.slack import Slack
from jaxmetrics.uncertainty.spread import Spread

# A p-value is interpolated between the intervals at these multiples of the level's own quantile.
Z_MULTIPLES = 2.0 ** (np.arange(-24, 19) / 4)
GREATEST_Z = 38.0  # The tail beyond it is the least that a float64 can hold.


@exportable
class Comparison(NamedTuple):
    """A paired test of two models, a and b.

    Attributes:
        difference: The metric of a, less that of b. It is NaN if either is undefined.
        low: The lower end of the difference's confidence interval.
        high: Its upper end.
        pvalue: The two-sided p-value of no difference.

    Examples:
        >>> jm.compare(jm.mean_absolute_error, [0, 0], [3, 5], [1, 1], key=0).difference
        3.0
    """

    difference: Results
    low: Results
    high: Results
    pvalue: Results


Comparisons = TypeAliasType("Comparisons", Comparison | dict[str, Comparison])


class Extent(NamedTuple):
    """One model's part in one end of a difference."""

    reach: Numbers  # From its value to the end of its own interval.
    error: Numbers  # The standard deviation of its resamples, or 0 if they differ only by rounding.
    step: Numbers  # How far one further row moves it.
    shift: Numbers  # How far as many rows as the sample may lack do so.
    is_counted: Numbers  # Whether its outcomes are `Outcomes.COUNTED`.

    @classmethod
    def of(cls, doubt: Doubt, sign: int, z: Numbers) -> "Extent":
        xp = namespace_of(doubt.error)
        shift = doubt.side(sign).shift
        return cls(
            reach=sign * (doubt.end(sign, z) - doubt.value),
            error=xp.where(doubt.varies, doubt.error, 0),
            step=shift.by(1),
            shift=shift.by(further_rows(z)),
            is_counted=doubt.outcomes == Outcomes.COUNTED,
        )


def reach_of_difference(a: Extent, b: Extent, error: Numbers, z: Numbers) -> Numbers:
    """How far a − b may be off, if a is off one way and b the other. `error` is that of a − b."""
    xp = namespace_of(error, a.reach)
    unpaired_variance = a.error * a.error + b.error * b.error
    left = quotient(error * error, unpaired_variance, 1)  # The share that pairing leaves.
    shared = xp.maximum(1 - left, 0)
    twice_correlation = quotient(shared * unpaired_variance, a.error * b.error)
    # In what the models share, one's long side meets the other's short side, and the skews cancel.
    squares = (1 - shared) * (a.reach * a.reach + b.reach * b.reach)
    reach = root(left * (squares + xp.minimum(twice_correlation, 2) * a.reach * b.reach))
    # However alike two classifiers are, a further row may be a hit for only one of them.
    may_differ = a.is_counted | (error == 0)
    further = with_further_rows(z * error, error, a.step + b.step, a.shift + b.shift)
    reach = xp.where(may_differ, xp.maximum(reach, further), reach)
    return xp.minimum(reach, a.reach + b.reach)  # Intervals that lie apart show a difference.


class Pairing(NamedTuple):
    """The uncertainty of a − b, for each entry."""

    a: Doubt
    b: Doubt
    error: Numbers  # The standard deviation of the resamples' differences, or 0 for mere rounding.

    @classmethod
    def of(cls, a: Doubt, b: Doubt, differences: Numbers) -> "Pairing":
        """`differences` has a − b in each resample."""
        xp = namespace_of(differences)
        error = Spread.of(differences).error
        error = xp.where(error <= a.noise + b.noise, 0, error)
        return cls(a, b, xp.where(a.is_sound & b.is_sound & (error < np.inf), error, np.nan))

    @property
    def difference(self) -> Numbers:
        return self.a.value - self.b.value

    @property
    def has_only_signs(self) -> Numbers:
        """Whether all resamples agree, and nothing says how far a further row could differ."""
        return (self.error == 0) & ~(self.a.has_room | self.b.has_room)

    @property
    def tail_of_signs(self) -> Numbers:
        """The chance that all units would differ in one given direction by luck."""
        return 0.5 ** namespace_of(self.error).minimum(self.a.size, self.b.size)

    def reach(self, sign: int, z: Numbers) -> Numbers:
        """How far the true difference may lie below the observed one, or for a `sign` of 1 above.

        Where there are only signs, it is 0 if those are beyond chance, and otherwise infinite.
        """
        xp = namespace_of(self.error)
        a = Extent.of(self.a, sign, z)
        b = Extent.of(self.b, -sign, z)
        by_signs = xp.where(self.tail_of_signs <= tail_beyond(z), 0, np.inf)
        reach = xp.where(self.has_only_signs, by_signs, reach_of_difference(a, b, self.error, z))
        return xp.where(xp.isnan(self.error + self.difference + z), np.nan, reach)

    def ends(self, z: Numbers) -> list[Numbers]:
        """The two ends of the interval at this normal quantile."""
        xp = namespace_of(self.error)
        ends = (self.difference + sign * self.reach(sign, z) for sign in (-1, 1))
        return [xp.where(self.has_only_signs, np.nan, end) for end in ends]

    def pvalue(self, z: Numbers, slack: Slack | None = None) -> Numbers:
        """The two-sided p-value: 1 less the level at which the interval just reaches 0.

        The interval at `z` is among those tried, so the two agree. If all resamples do too, the
        p-value is at least the sign test's. `slack` is that of the difference.
        """
        xp = namespace_of(self.error)
        gap = abs(self.difference if slack is None else slack.nearest_zero(self.difference))
        multiples = xp.asarray(Z_MULTIPLES, self.error.dtype).reshape(-1, *(1,) * self.error.ndim)
        tried = xp.minimum(z * multiples, GREATEST_Z)
        stacked = _with_first_axis(self)
        is_positive = stacked.difference > 0
        reaches = xp.where(is_positive, stacked.reach(-1, tried), stacked.reach(1, tried))
        pvalue = 2 * tail_beyond(_interpolated(gap, reaches, tried))

        is_only_rounding = gap <= self.a.noise + self.b.noise
        by_signs = xp.where(is_only_rounding, 1, xp.minimum(2 * self.tail_of_signs, 1))
        pvalue = xp.where(self.error == 0, xp.maximum(pvalue, by_signs), pvalue)
        pvalue = xp.where(self.has_only_signs, by_signs, pvalue)
        return xp.where(xp.isnan(self.error + gap + z), np.nan, pvalue)


def _with_first_axis(pairing: Pairing) -> Pairing:
    return jax.tree.map(lambda field: field[None], pairing)


def _interpolated(gap: Numbers, reaches: Numbers, quantiles: Numbers) -> Numbers:
    """The normal quantile at which a reach first equals the gap, from those on a first axis."""
    xp = namespace_of(reaches)
    falls_short = reaches < gap[None]
    quantile_before = xp.where(falls_short, quantiles, 0).max(0)
    is_next = quantiles > quantile_before[None]
    quantile_after = xp.where(is_next, quantiles, GREATEST_Z).min(0)
    reach_before = xp.where(falls_short, reaches, 0).max(0)
    reach_after = xp.where(is_next, reaches, np.inf).min(0)
    share = quotient(gap - reach_before, reach_after - reach_before)
    return quantile_before + share * (quantile_after - quantile_before)


def comparison(a: ResampledArray, b: ResampledArray, level: Number, method: Method) -> Comparison:
    """The paired test of a − b, entry by entry."""
    differences = a.replicates - b.replicates
    if method == "percentile":
        return _percentile_test(a.value - b.value, differences, level)
    pairing = Pairing.of(Doubt.of(a, level), Doubt.of(b, level), differences)
    z = normal_quantile(level, pairing.error)
    low, high = pairing.ends(z)
    return Comparison(pairing.difference, low, high, pairing.pvalue(z))


def _percentile_test(difference: Numbers, replicates: Numbers, level: Number) -> Comparison:
    """The p-value is twice the share of resamples on the rarer side of 0, with one for the data."""
    xp = namespace_of(replicates)
    _, low, high, _, count = percentile_interval(difference, replicates, level)
    rarer = xp.minimum((replicates <= 0).sum(0), (replicates >= 0).sum(0))
    pvalue = xp.where(count > 0, xp.minimum(2 * (rarer + 1) / (count + 1), 1), np.nan)
    return Comparison(difference, low, high, pvalue)
