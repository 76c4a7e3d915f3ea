"""`Doubt`: how far the truth may lie from a metric's value, each way and at any level.

Intervals, paired tests, ties and the gate all rest on it. It is a score interval: it holds each
value from which the observed one would be no surprise, given the variance that it would have there.
The resamples give the variance at the observed value. Three things say how it changes from there:

- the metric's range, since the variance vanishes at a bound (`_within_range`);
- the resamples' skew, for a metric of continuous outcomes (`_stretch`);
- a further row of the greatest weight and the worst outcome, where outcomes are known
  (`with_further_rows`).

The constants that cite no source were set on the grid of benchmarks/coverage_grid.py.
"""

from typing import NamedTuple

import numpy as np

from jaxmetrics.core.scale import Link, Outcomes
from jaxmetrics.inputs.types import Number
from jaxmetrics.uncertainty.basis import Basis
from jaxmetrics.uncertainty.distributions import (
    Numbers,
    freedom_of,
    namespace_of,
    normal_quantile,
    quotient,
    root,
    student_of,
    tail_beyond,
)
from jaxmetrics.uncertainty.footing import Shift, Traits
from jaxmetrics.uncertainty.links import from_link, to_link
from jaxmetrics.uncertainty.spread import Spread, percentiles

# That of a sum of two equal rows. Resamples of a ratio have more, from their rare outliers, and
# taking it all would make the interval of R² on ten heavy rows three times too wide.
GREATEST_SKEW = 0.5**0.5
# The samples whose intervals miss are those that lack the rare large values, and so look tamer
# than their source. A skew is a sign of such values: this times its square is taken for the weight
# of the tail. So a slight skew costs no power, and a strong one counts for more than it is.
# Without it, a log loss on ten heavy rows is covered in under 90% of trials.
TAIL_OF_SKEW = 3
LEAST_TAIL_FREEDOM = 3  # Fewer degrees of freedom for a tail add width, and hardly any coverage.
# Each row is taken to have this much more skew, away from a bound. Without it, an RMSE with a rare
# class of large errors is covered in 90% of trials.
UNSEEN_SKEW = 2 / 3
# One or two huge rows may be luck: a model as good has none as often. k equal ones lie √k standard
# errors from the remainder, so the short side of a loss reaches this many at least, unless that
# leaves under this share of the way to its bound. Otherwise two equal models with rare outliers
# would differ in 40% of trials.
LEAST_ERRORS = 1.5
LEAST_SHARE_LEFT = 1e-3
ONE_SIDED_Z = 1.645  # The normal quantile of a one-sided test at 5%.
# The resamples of a clustering score show about a third of its bias. If even they lie off centre
# by this many standard errors, or a table's cells hold under two rows each, they show far less.
BIAS_FACTOR = 3
GREATEST_BIAS = 2 / 3
SPARSE_INFLATION = 2
LEAST_BIASED_ROWS = 10  # Nor do those of fewer rows, which often agree perfectly by luck.
LEAST_TO_TELL = 20  # Fewer resamples cannot show that a value is an extreme.


class ResampledArray(NamedTuple):
    """One array of a metric's result, with all that its interval is made from."""

    value: Numbers
    replicates: Numbers  # The same, with a first axis of resamples.
    basis: Basis


class Side(NamedTuple):
    """What is known of one direction from the value, on the scale of the metric's link."""

    error: Numbers  # The standard error.
    ahead: Numbers  # The distance to the bound in this direction, which may be infinite.
    behind: Numbers  # That to the other bound.
    skew: Numbers  # The skew in this direction, less what the bounds account for.
    bias: Numbers  # How far the value may fall short in this direction.
    shift: Shift


class Doubt(NamedTuple):
    """The uncertainty of each entry of an array."""

    traits: Traits
    value: Numbers
    count: Numbers  # The number of resamples that are not NaN.
    error: Numbers  # Their standard deviation.
    noise: Numbers  # The part of it that may be only rounding.
    size: Numbers  # The effective number of units.
    freedom: Numbers
    outcomes: Numbers
    is_sound: Numbers  # False where the resamples cannot be trusted.
    down: Side
    up: Side
    excess: Numbers | None = None  # See `Footing`.

    @classmethod
    def of(cls, array: ResampledArray, level: Number) -> "Doubt":
        """The `level` is the one at which a quantile's resamples are read."""
        value, replicates, basis = array
        xp = namespace_of(replicates)
        spread = Spread.of(replicates)
        noise = basis.noise(value)
        varies = spread.error > noise
        linked = _on_link_scale(array)
        linked_spread = spread if linked is array else Spread.of(linked.replicates)
        linked_spread = linked_spread._replace(error=xp.where(varies, linked_spread.error, 0))
        down, up = _sides(linked, linked_spread, level)
        return cls(
            traits=basis.traits,
            value=value,
            count=spread.count,
            error=spread.error,
            noise=noise,
            size=basis.size,
            freedom=_freedom(linked, linked_spread),
            outcomes=basis.outcomes,
            is_sound=(spread.error < np.inf) & ~_is_beyond_reach(array, spread, level),
            down=down,
            up=up,
            excess=basis.excess,
        )

    @property
    def varies(self) -> Numbers:
        return self.error > self.noise

    @property
    def has_room(self) -> Numbers:
        """Whether it is known how far a further row could move the value."""
        return self.down.shift.room + self.up.shift.room > 0

    def ends(self, z: Numbers) -> list[Numbers]:
        """The two ends of the interval at this normal quantile."""
        xp = namespace_of(self.error)
        has_evidence = self.varies | self.has_room | self.traits.is_quantile
        low, high = (self.end(sign, z) for sign in (-1, 1))
        if self.excess is not None:
            low = xp.maximum(low - xp.maximum(self.excess, 0), self.value - self.down.ahead)
            high = xp.minimum(high - xp.minimum(self.excess, 0), self.value + self.up.ahead)
        return [xp.where(self.is_sound & has_evidence, end, np.nan) for end in (low, high)]

    def end(self, sign: int, z: Numbers) -> Numbers:
        """The lower end for a `sign` of −1, and the upper for 1, whether or not it is sound.

        It leaves out the `excess`, which two models on the same rows share.
        """
        xp = namespace_of(self.error, z)
        side = self.side(sign)
        t = student_of(z, self.freedom)
        margin = t * side.error
        reach = margin
        if not self.traits.is_quantile:
            reach = _within_range(margin * _stretch(side.skew, z), side)
            is_continuous = self.outcomes == Outcomes.CONTINUOUS
            reach = xp.where(is_continuous, xp.maximum(reach, _past_outliers(side, z)), reach)

        # If no resample differs, a further row is all that there is to go by.
        allows_further_rows = (self.outcomes != Outcomes.CONTINUOUS) | ~self.varies
        rows = xp.where(allows_further_rows, further_rows(z), 0)
        further = with_further_rows(
            xp.minimum(reach, margin), side.error, side.shift.by(1), side.shift.by(rows)
        )
        reach = xp.minimum(xp.maximum(reach, further) + side.bias, side.ahead)
        link = self.traits.link
        end = from_link(link, to_link(link, self.value, self.value) + sign * reach, self.value)
        return xp.where(reach == 0, self.value, end)

    def side(self, sign: int) -> Side:
        return self.up if sign > 0 else self.down


def further_rows(z: Numbers) -> Numbers:
    """The most rows of some kind that a sample may be expected to have, and yet have none.

    For a 95% interval it is 3.7. A rate with no miss then gets Clopper and Pearson's interval.
    """
    xp = namespace_of(z)
    return xp.minimum(-xp.log(tail_beyond(z)), z * z + 1)  # The bound is for tails that underflow.


def with_further_rows(reach: Numbers, error: Numbers, step: Numbers, shift: Numbers) -> Numbers:
    """Lengthen the reach for rows that the sample may lack, as Fay and Feuer (1997) do.

    One such row moves the metric by `step`, and as many as it may lack by `shift`. A truth that
    lies off by those rows has their variance too. That counts for as much as it is of the whole,
    so it fades where the resamples vary by many steps.
    """
    unseen_variance = step * shift
    pull = shift * quotient(unseen_variance, unseen_variance + error * error)
    return pull / 2 + root(pull * pull / 4 + reach * reach)


def _within_range(margin: Numbers, side: Side) -> Numbers:
    """The reach r at which r² = margin² (1 − r / ahead) (1 + r / behind).

    For a rate that is Wilson's interval, at the size that the resamples' variance implies (Korn and
    Graubard, 1998). With one bound it is that of a Poisson count, and with none it is the margin.
    """
    ahead = quotient(margin, side.ahead)
    behind = quotient(margin, side.behind)
    lean = (behind - ahead) / 2
    curve = 1 + ahead * behind
    radical = root(lean * lean + curve)
    # The two forms are equal, and each is free of cancellation for one sign of the lean.
    ratio = namespace_of(lean).where(lean > 0, (lean + radical) / curve, 1 / (radical + abs(lean)))
    return margin * ratio


def _past_outliers(side: Side, z: Numbers) -> Numbers:
    """The least reach, which gets past what one or two rows add. It shrinks at low levels."""
    xp = namespace_of(side.error, z)
    errors = LEAST_ERRORS * xp.minimum(z / ONE_SIDED_Z, 1)
    return xp.minimum(errors * side.error, (1 - LEAST_SHARE_LEFT) * side.ahead)


def _stretch(skew: Numbers, z: Numbers) -> Numbers:
    """By this factor a margin grows if the variance rises towards the skew, as a mean's does."""
    lean = skew * z / 2
    return lean + root(lean * lean + 1)


def _on_link_scale(array: ResampledArray) -> ResampledArray:
    value, replicates, basis = array
    link = basis.traits.link
    if link is Link.IDENTITY:
        return array
    low, high = (to_link(link, bound, value) for bound in (basis.low, basis.high))
    return ResampledArray(
        value=to_link(link, value, value),
        replicates=to_link(link, replicates, value[None]),
        basis=basis._replace(low=low, high=high),
    )


def _sides(array: ResampledArray, spread: Spread, level: Number) -> list[Side]:
    """The downward side and the upward one."""
    if array.basis.traits.is_quantile:
        return _sides_of_quantile(array, spread, level)
    return [_side(array, spread, sign) for sign in (-1, 1)]


def _side(array: ResampledArray, spread: Spread, sign: int) -> Side:
    value, _, basis = array
    xp = namespace_of(spread.error)
    below = xp.maximum(value - basis.low, 0)
    above = xp.maximum(basis.high - value, 0)
    ahead, behind = (above, below) if sign > 0 else (below, above)

    lean = quotient(1, behind) - quotient(1, ahead)
    skew = _beyond_noise(sign * _skew_of_rows(array, spread) - spread.error * lean, spread)
    skew = xp.where(skew > 0, TAIL_OF_SKEW * skew**2, skew)
    is_away_from_bound = xp.maximum(quotient(lean, quotient(1, behind) + quotient(1, ahead)), 0)
    skew += is_away_from_bound * UNSEEN_SKEW / xp.sqrt(basis.size)

    # Resamples that lie to one side of the value show that it lies to that side of the truth.
    bias = xp.maximum(-sign * _off_centre(value, spread), 0) * spread.error
    # If no resample differs, nothing shows that the rows of a cluster are independent.
    shift = basis.up if sign > 0 else basis.down
    rows_each = xp.where(spread.error > 0, 1, basis.rows_per_unit)
    return Side(
        error=spread.error * xp.sqrt(basis.inflation),
        ahead=ahead,
        behind=behind,
        skew=xp.where(basis.outcomes == Outcomes.CONTINUOUS, skew, 0),
        bias=bias * (BIAS_FACTOR if basis.traits.is_biased else 1),
        shift=shift._replace(rate=shift.rate * rows_each),
    )


def _sides_of_quantile(array: ResampledArray, spread: Spread, level: Number) -> list[Side]:
    """A quantile's resamples lie on a few rows, so each side goes by their percentile."""
    value, replicates, basis = array
    xp = namespace_of(replicates)
    z = normal_quantile(level, spread.error)
    shares = ((1 + sign * level) / 2 + 0 * value for sign in (-1, 1))
    low, high = percentiles(replicates, *shares)

    def side(reach: Numbers, ahead: Numbers) -> Side:
        zero = 0 * spread.error
        error = xp.maximum(reach, 0) / z * xp.sqrt(basis.inflation)
        return Side(error, ahead, ahead, skew=zero, bias=zero, shift=Shift(zero, zero))

    return [side(value - low, value - basis.low), side(high - value, basis.high - value)]


def _off_centre(value: Numbers, spread: Spread) -> Numbers:
    """By how many standard errors the resamples lie above the value, less their mean's error."""
    xp = namespace_of(spread.error)
    offset = quotient(spread.mean - value, spread.error)
    return xp.sign(offset) * xp.maximum(abs(offset) - 1 / xp.sqrt(xp.maximum(spread.count, 1)), 0)


def _skew_of_rows(array: ResampledArray, spread: Spread) -> Numbers:
    """The resamples' skew, less what comes from a curved formula and not from the rows."""
    value, _, basis = array
    xp = namespace_of(spread.skew)
    sign = xp.sign(spread.skew)
    size = xp.minimum(abs(spread.skew), GREATEST_SKEW)
    # No mean of bounded rows has a skew above 1, as a correlation of few rows does.
    is_bounded = basis.high - basis.low < np.inf
    size /= xp.where(is_bounded, xp.maximum(abs(spread.skew), 1), 1)
    # Curvature also shows in a bias.
    return sign * xp.maximum(size - xp.maximum(sign * _off_centre(value, spread), 0), 0)


def _beyond_noise(skew: Numbers, spread: Spread) -> Numbers:
    """A skew, shrunk by the variance of 6 / n that n normal resamples would give it."""
    return skew**3 / (skew**2 + 6 / namespace_of(skew).maximum(spread.count, 1))


def _freedom(array: ResampledArray, spread: Spread) -> Numbers:
    """The degrees of freedom of the standard error, by Satterthwaite's formula.

    They are those of the units, or fewer if the rows are skewed, since heavy tails leave a variance
    less well known. The variance of a rate follows from the rate, but for the part that clusters
    or tiny classes add. The number of resamples limits them too.
    """
    basis = array.basis
    xp = namespace_of(spread.error)
    # Each of these is one over some degrees of freedom.
    of_units = 1 / freedom_of(basis.size)
    of_rate = of_units * (1 - 1 / (basis.rows_per_unit * basis.inflation))
    of_continuous = of_units
    if not basis.traits.is_quantile:
        skew = _beyond_noise(_skew_of_rows(array, spread), spread)
        of_tail = xp.minimum(TAIL_OF_SKEW * skew**4, 1 / LEAST_TAIL_FREEDOM)
        of_continuous = xp.maximum(of_units, of_tail)
    of_data = xp.where(basis.outcomes == Outcomes.CONTINUOUS, of_continuous, of_rate)
    return xp.maximum(1 / (of_data + 1 / freedom_of(spread.count)), 1)


def _is_beyond_reach(array: ResampledArray, spread: Spread, level: Number) -> Numbers:
    """Whether the truth may well lie beyond every row, and so beyond every resample."""
    value, replicates, basis = array
    xp = namespace_of(replicates)
    if basis.traits.is_quantile:  # All rows may well have fallen on one side of it.
        return xp.maximum(basis.quantile_share, 0.5) ** basis.size > (1 - level) / 2

    if basis.traits.is_biased:
        limit = GREATEST_BIAS * spread.error + basis.noise(value)
        has_few_rows = basis.size * basis.rows_per_unit < LEAST_BIASED_ROWS
        is_sparse = (basis.inflation >= SPARSE_INFLATION) | has_few_rows
        return (abs(spread.mean - value) > limit) | is_sparse

    # An extreme that is not declared as one shows in that most resamples repeat it, and none
    # passes it.
    below = (replicates < value[None]).sum(0)
    above = (replicates > value[None]).sum(0)
    is_at_one_end = (below == 0) != (above == 0)
    is_stuck = is_at_one_end & (2 * (below + above) < spread.count)
    has_no_range = (basis.high - basis.low == np.inf) & (basis.outcomes == Outcomes.CONTINUOUS)
    is_at_bound = (value == basis.low) | (value == basis.high)
    return is_stuck & (spread.count >= LEAST_TO_TELL) & has_no_range & ~is_at_bound
