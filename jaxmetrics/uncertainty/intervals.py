"""From a metric's resampled values to an interval or a test, entry by entry.

`interval` and `comparison` are the two ways in, and each is followed by the formulas that it uses.
The formulas take NumPy arrays on the host, which spares a compilation, and JAX arrays elsewhere.
"""

from types import ModuleType
from typing import Annotated, Any, Literal, NamedTuple

import jax
import numpy as np
from typing_extensions import TypeAliasType

from jaxmetrics.core.options import ChoiceOption, NumberOption
from jaxmetrics.core.plan import exportable
from jaxmetrics.inputs.types import Number, Results

LEVEL = NumberOption("above 0 and below 1", lambda x: (x > 0) & (x < 1))
ConfidenceLevel = Annotated[Number, LEVEL]
Method = TypeAliasType("Method", Literal["auto", "percentile"])
METHOD = ChoiceOption(("auto", "percentile"))
# Skewed data have heavy tails, so their variance is known less well. The factor was set by
# simulation: it lifts the coverage of 50 lognormals to 92%, and widens that of 1000 by 3%.
SKEW_TO_DOUBT = 0.3
MOST_LOG_MARGIN = 3  # A margin in logarithms multiplies the distance from a bound by at most e³.
LEAST_TO_TELL = 20  # Fewer resamples cannot show that a value is an extreme.

# A NumPy array, a JAX array or a plain number. No one static type has the operators of all three.
Numbers = Any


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


class Basis(NamedTuple):
    """What `method="auto"` needs to know of each entry of a result. See also `Scale`."""

    low: Numbers  # The least value that the metric can have.
    high: Numbers  # The greatest.
    quantile_share: Numbers  # It is above 0 for a quantile.
    of_pairs: Numbers  # It is 1 for a share of pairs of rows, such as the AUC.
    is_biased: Numbers  # It is 1 if the resamples may be off centre.
    size: Numbers  # The number of independent rows or clusters that the entry rests on.
    inflation: Numbers  # By this factor the resamples' variance falls short.
    eps: Numbers  # The machine epsilon of the floats in which it was computed.

    @property
    def is_bounded(self) -> Numbers:
        """Whether the metric has a finite range, as a rate has."""
        return self.high - self.low < np.inf


class ResampledArray(NamedTuple):
    """One array of a metric's result, with all that its interval is made from."""

    value: Numbers
    replicates: Numbers  # The same, with a first axis of resamples.
    basis: Basis


class Spread(NamedTuple):
    """The distribution of the resamples on the first axis, less those that are NaN."""

    ordered: Numbers  # The resamples in order, with infinity at the end for those that are NaN.
    count: Numbers
    mean: Numbers
    error: Numbers  # Their standard deviation.
    skew: Numbers

    @classmethod
    def of(cls, replicates: Numbers) -> "Spread":
        xp = _namespace(replicates)
        is_valid = ~xp.isnan(replicates)
        count = is_valid.sum(0)
        ordered = xp.sort(xp.where(is_valid, replicates, np.inf), axis=0)
        # They are measured from the least, so that equal resamples have an error of exactly 0.
        offsets = xp.where(is_valid, replicates - ordered[:1], 0)
        mean_offset = offsets.sum(0) / xp.maximum(count, 1)
        deviations = xp.where(is_valid, offsets - mean_offset[None], 0)
        error = _root((deviations * deviations).sum(0) / xp.maximum(count - 1, 1))
        z = deviations / xp.where(error > 0, error, 1)[None]
        skew = (z * z * z).sum(0) / xp.maximum(count, 1)
        return cls(
            ordered=ordered,
            count=count,
            mean=ordered[0] + mean_offset,
            error=xp.where(count > 1, error, np.nan),
            skew=skew,
        )

    def percentile(self, share: Numbers) -> Numbers:
        """The value below which this share of the resamples lies, interpolated linearly."""
        xp = _namespace(self.ordered)

        def resample_at(index: Numbers) -> Numbers:
            index = xp.clip(index, 0, len(self.ordered) - 1).astype("i4")
            return xp.take_along_axis(self.ordered, index[None], 0)[0]

        position = xp.nan_to_num(share * xp.maximum(self.count - 1, 0))
        low, high = map(resample_at, (xp.floor(position), xp.ceil(position)))
        between = xp.where(low == high, low, low + (high - low) * (position % 1))
        return xp.where(self.count > 0, between, np.nan)

    def step(self, noise: Numbers) -> Numbers:
        """The least gap between two resamples, which is that of the grid if they lie on one."""
        xp = _namespace(self.ordered)
        gaps = self.ordered[1:] - self.ordered[:-1]
        least = xp.where(gaps > noise[None], gaps, np.inf).min(0)
        return xp.where(least < np.inf, least, 0)


def interval(array: ResampledArray, level: Number, method: Method) -> Interval:
    """The confidence interval of each entry.

    With `method="auto"`, a metric with a finite range gets `score_interval`, and any other the
    corrected percentiles of `_bca_interval`. Where the resamples cannot be trusted, it is NaN.
    """
    value, replicates, basis = array
    xp = _namespace(replicates)
    spread = Spread.of(replicates)
    z = normal_quantile(level, spread.error)
    if method == "percentile":
        # z is NaN for a traced level that is out of range, and `0 * z` passes that on.
        low, high = (spread.percentile((1 + side * level) / 2) + 0 * z for side in (-1, 1))
    else:
        varies = spread.error > noise_of(basis, value)
        if_bounded = _bounded_interval(value, varies * spread.error, basis, z)
        has_evidence = basis.is_bounded | varies | (basis.quantile_share > 0)
        is_sound = has_evidence & ~is_beyond_reach(value, spread, basis, level)
        is_sound &= spread.error < np.inf
        if_unbounded = _bca_interval(value, spread, basis, z)
        low, high = (
            xp.where(is_sound, xp.where(basis.is_bounded, bounded, unbounded), np.nan)
            for bounded, unbounded in zip(if_bounded, if_unbounded, strict=True)
        )
    return Interval(value, low, high, standard_error=spread.error, num_valid=spread.count)


def _bounded_interval(value: Numbers, error: Numbers, basis: Basis, z: Numbers) -> list[Numbers]:
    """`score_interval`, on the metric's own range."""
    xp = _namespace(error)
    start = xp.where(basis.is_bounded, basis.low, 0)
    span = xp.where(basis.is_bounded, basis.high - basis.low, 1)
    error = error * xp.sqrt(basis.inflation) / span
    ends = score_interval((value - start) / span, error, basis.size, z, basis.of_pairs)
    return [start + span * end for end in ends]


def score_interval(
    value: Numbers, error: Numbers, size: Numbers, z: Numbers, of_pairs: Numbers
) -> tuple[Numbers, Numbers]:
    """Wilson's interval for a value from 0 to 1, at the size that would give it this `error`.

    That size is Korn and Graubard's (1998). Where there is no error, the interval is as wide as
    Clopper and Pearson's for `size` successes in as many trials.

    Among few rows, a share `of_pairs` often looks more certain than it is, for want of the one row
    that is far out of order. So a row counts for at most about the 6 trials that it is worth in
    normal scores with an AUC of 0.95. That bound fades as the rows grow.
    """
    xp = _namespace(value * error)
    value = _namespace(value).clip(value, 0, 1)
    variance = value * (1 - value)  # That of one trial.
    t = student_of(z, freedom_of(size))
    has_error = (error > 0) & (variance > 0)
    one_over_trials = xp.maximum(
        error**2 / xp.where(has_error, variance, 1), of_pairs / (size * (5 + size / 10))
    )
    # `pull` is Wilson's z² / n, which draws the interval's centre towards a half.
    clopper_pearson_pull = xp.expm1(-xp.log(special_of(z).ndtr(-z)) / size)
    pull = xp.where(has_error, t * t * one_over_trials, clopper_pearson_pull)
    margin = _root(pull * variance + pull * pull / 4)
    # Where the error is NaN, `0 * error` makes the ends so too.
    low, high = ((value + pull / 2 + x) / (1 + pull) + 0 * error for x in (-margin, margin))
    return xp.clip(low, 0, value), xp.clip(high, value, 1)


def _bca_interval(value: Numbers, spread: Spread, basis: Basis, z: Numbers) -> list[Numbers]:
    """Efron's BCa interval, stretched by Student's quantile over the normal one (Hesterberg, 2015).

    The acceleration is a sixth of the resamples' skew, less what is only their noise. A quantile
    gets neither that nor the correction for bias.
    """
    error = spread.error
    xp = _namespace(error)
    is_smooth = basis.quantile_share == 0
    # The skew of n normal resamples has a variance of 6 / n.
    skew = is_smooth * spread.skew**3 / (spread.skew**2 + 6 / xp.maximum(spread.count, 1))
    off_centre = (spread.mean - value) / xp.where(error > 0, error, 1)
    bias = is_smooth * xp.clip(skew / 6 - off_centre, -0.5, 0.5)
    freedom = 1 / (1 / freedom_of(basis.size) + SKEW_TO_DOUBT * skew**2)
    stretch = student_of(z, xp.maximum(freedom, 1)) * xp.sqrt(basis.inflation) / z

    def end(side: int, opposite_bound: Numbers) -> Numbers:
        shifted = bias + side * z
        corrected = bias + shifted / (1 - xp.clip(skew / 6 * shifted, -0.5, 0.5))
        percentile = spread.percentile(special_of(error).ndtr(corrected))
        reach = stretch * xp.maximum(side * (percentile - value), 0)
        least_reach = _reach_in_logs(value, stretch * z * error, opposite_bound, is_smooth)
        return xp.clip(value + side * xp.maximum(reach, least_reach), basis.low, basis.high)

    return [end(-1, basis.high), end(1, basis.low)]


def _reach_in_logs(value: Numbers, margin: Numbers, bound: Numbers, is_smooth: Numbers) -> Numbers:
    """How far away from a bound a normal interval goes, if it is for the log of the distance."""
    xp = _namespace(margin)
    has_room = is_smooth & xp.isfinite(bound) & (value != bound)
    room = xp.where(has_room, abs(value - xp.where(has_room, bound, 0)), 1)
    return xp.where(has_room, room * xp.expm1(xp.minimum(margin / room, MOST_LOG_MARGIN)), 0)


def noise_of(basis: Basis, *values: Numbers) -> Numbers:
    """The size up to which differences between such values are only rounding."""
    return 8 * basis.eps * sum(map(abs, values))


def is_beyond_reach(value: Numbers, spread: Spread, basis: Basis, level: Number) -> Numbers:
    """Whether the truth may well lie beyond every row, and so beyond every resample."""
    xp = _namespace(spread.error)
    # A quantile does so if all rows may well have fallen on one side of it.
    is_unseen = (basis.quantile_share > 0) & (
        xp.maximum(basis.quantile_share, 0.5) ** basis.size > (1 - level) / 2
    )

    # A bias shows in that the resamples lie as far again from the value.
    is_off_centre = abs(spread.mean - value) > spread.error + noise_of(basis, value)
    shows_bias = (basis.is_biased > 0) & is_off_centre

    # An extreme that is not declared as one shows in that most resamples repeat it, and none
    # passes it.
    is_at_one_end = (value == spread.ordered[0]) != (value == spread.percentile(1.0))
    is_stuck = is_at_one_end & (spread.percentile(0.5) == value) & (spread.count >= LEAST_TO_TELL)
    is_at_bound = (value == basis.low) | (value == basis.high)
    is_extreme = is_stuck & (basis.quantile_share == 0) & ~basis.is_bounded & ~is_at_bound
    return is_unseen | shows_bias | is_extreme


def comparison(a: ResampledArray, b: ResampledArray, level: Number, method: Method) -> Comparison:
    """The paired test of a − b, entry by entry. The two have the same resamples."""
    difference = a.value - b.value
    replicates = a.replicates - b.replicates
    if method == "percentile":
        return _percentile_test(ResampledArray(difference, replicates, a.basis), level)
    xp = _namespace(replicates)
    spread = Spread.of(replicates)
    noise = noise_of(a.basis, a.value, b.value)
    varies = spread.error > noise
    error = varies * spread.error * xp.sqrt(xp.maximum(a.basis.inflation, b.basis.inflation))
    for model in (a, b):
        is_unsound = is_beyond_reach(model.value, Spread.of(model.replicates), model.basis, level)
        error = xp.where(is_unsound, np.nan, error)
    is_only_rounding = (error == 0) & (abs(difference) <= noise)
    test = student_test(
        xp.where(is_only_rounding, 0, difference),
        error,
        size=xp.minimum(a.basis.size, b.basis.size),
        span=xp.maximum(a.basis.high, b.basis.high) - xp.minimum(a.basis.low, b.basis.low),
        z=normal_quantile(level, spread.error),
        step=spread.step(xp.asarray(noise)),
    )
    return test._replace(difference=difference)


def _percentile_test(difference: ResampledArray, level: Number) -> Comparison:
    """The p-value is twice the share of resamples on the rarer side of 0, with one for the data."""
    replicates = difference.replicates
    xp = _namespace(replicates)
    value, low, high, _, count = interval(difference, level, "percentile")
    rarer = xp.minimum((replicates <= 0).sum(0), (replicates >= 0).sum(0))
    pvalue = xp.where(count > 0, xp.minimum(2 * (rarer + 1) / (count + 1), 1), np.nan)
    return Comparison(value, low, high, pvalue)


def student_test(
    difference: Numbers, error: Numbers, size: Numbers, span: Numbers, z: Numbers, step: Numbers = 0
) -> Comparison:
    """The paired t-test, with a continuity correction for a grid of this `step`.

    Where there is no error it is the sign test, and the interval allows for the share of rows that
    may be unlike all that were seen. That needs the `span` of the metric's range.
    """
    xp = _namespace(difference * error)
    freedom = freedom_of(size)
    varies = error > 0
    t = xp.maximum(abs(difference) - step / 2, 0) / xp.where(varies, error, 1)
    by_signs = xp.where(difference == 0, 1, xp.minimum(2.0 ** (1 - size), 1))
    pvalue = xp.where(varies, 2 * special_of(t).ndtr(-normal_of(t, freedom)), by_signs)

    unseen_share = xp.where(varies, 0, z * z / (size + z * z))
    unseen_margin = unseen_share * xp.where(span < np.inf, span, np.nan)
    margin = xp.where(varies, student_of(z, freedom) * error + step / 2, unseen_margin)
    centre = difference * (1 - unseen_share)
    low, high = (xp.clip(centre + x, -span, span) for x in (-margin, margin))
    is_sound = (error < np.inf) & (difference == difference) & (z == z)  # None of them is NaN.
    return Comparison(difference, *(xp.where(is_sound, x, np.nan) for x in (low, high, pvalue)))


def normal_quantile(level: Number, beside: Numbers) -> Numbers:
    """The z of a two-sided interval, in the library and the type of the array `beside` it."""
    xp = _namespace(beside)
    z = special_of(beside).ndtri((1 + xp.asarray(level, beside.dtype)) / 2)
    return xp.where(LEVEL.holds(level), z, np.nan)


def student_of(z: Numbers, freedom: Numbers) -> Numbers:
    """Student's quantile at the level of this normal one, or a little more (Wallace, 1959)."""
    xp = _namespace(z * freedom)
    return xp.sqrt(freedom * xp.expm1((z * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom))


def normal_of(t: Numbers, freedom: Numbers) -> Numbers:
    """The inverse of `student_of`."""
    xp = _namespace(t)
    return (8 * freedom + 1) / (8 * freedom + 3) * _root(freedom * xp.log1p(t * t / freedom))


def freedom_of(size: Numbers) -> Numbers:
    """The degrees of freedom of so many independent units."""
    return _namespace(size).maximum(size - 1, 1)


def _namespace(x: Numbers) -> ModuleType:
    return jax.numpy if isinstance(x, jax.Array) else np


def special_of(x: Numbers) -> ModuleType:
    """The module of special functions for this array: JAX's or SciPy's."""
    if isinstance(x, jax.Array):
        from jax.scipy import special as jax_special

        return jax_special
    from scipy import special  # It is slow to import, and few programs need it.

    return special


def _root(x: Numbers) -> Numbers:
    """The square root, with a derivative of 0 and not infinity at 0."""
    xp = _namespace(x)
    return xp.where(x == 0, 0, xp.sqrt(xp.where(x == 0, 1, x)))


Intervals = TypeAliasType("Intervals", Interval | dict[str, Interval])
Comparisons = TypeAliasType("Comparisons", Comparison | dict[str, Comparison])
