"""Where each model stands by one metric: its interval, and whether it is tied with the best."""

import math
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.resampling.foreign import Foreign
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.uncertainty.confidence_set import OwnIntervals, confidence_set_pvalues
from jaxmetrics.uncertainty.doubt import Doubt, ResampledArray
from jaxmetrics.uncertainty.estimate import Estimate, why_no_interval
from jaxmetrics.uncertainty.intervals import Interval, interval_of_doubt, percentile_interval
from jaxmetrics.uncertainty.slack import Ends, Slack

TIED = "The best, or not distinguishable from it (model confidence set)."


class Standing(NamedTuple):
    """One model by one metric."""

    interval: Interval
    defined: float  # Its value, or NaN where that is only a stand-in.
    pvalue: float  # For being as good as the best. Without resamples it is 1 for the best, or 0.
    reason: str  # Why it has a value and no interval.


class Contenders(NamedTuple):
    """Every model's estimate of one number. Without resamples, the other two fields are None.

    After the axis of models there may be one of segments, each of which is a contest of its own.
    """

    by_model: Estimate
    resampling: Resampling | None
    doubt: Doubt | None

    @classmethod
    def of(cls, by_model: Estimate, resampling: Resampling | None) -> "Contenders":
        """From an estimate that has an entry for each model."""
        if resampling is None or by_model.replicates is None:
            return cls(by_model, resampling=None, doubt=None)
        array = ResampledArray(by_model.defined, by_model.replicates, *by_model.bases)
        with np.errstate(all="ignore"):
            return cls(by_model, resampling, Doubt.of(array, resampling.level))

    @property
    def slack(self) -> Slack | None:
        """None if all values are exact."""
        bounds = self.by_model.bounds
        return None if bounds is None else Slack.of(self.by_model.defined, *bounds)

    @property
    def limits(self) -> Ends:
        """The metric's range, which only resampled estimates have."""
        (basis,) = self.by_model.bases
        return basis.low, basis.high


def standings(
    metric: BoundMetric | Foreign, contenders: Contenders, higher_is_better: bool | None
) -> list[Standing]:
    """Each model's standing, or one for each of its segments in turn."""
    by_model, resampling, _ = contenders
    with np.errstate(all="ignore"):
        intervals = _intervals(contenders)
        pvalues = to_floats(_pvalues_of_being_best(contenders, higher_is_better))
    defined = to_floats(by_model.defined)
    result = []
    for i, interval in enumerate(intervals):
        reason = ""
        if resampling is not None and math.isnan(interval.low):
            position = np.unravel_index(i, by_model.value.shape)
            reason = why_no_interval(metric, [_select_model(by_model, position)], interval)
        result.append(Standing(interval, defined=defined[i], pvalue=pvalues[i], reason=reason))
    return result


def _select_model(by_model: Estimate, position: tuple[np.intp, ...]) -> Estimate:
    """One entry of a resampled estimate that has an entry for each model."""
    return Estimate(
        value=by_model.value[..., *position],
        defined=by_model.defined[..., *position],
        replicates=by_model.replicates[..., *position],
        bases=jax.tree.map(lambda field: field[..., *position], by_model.bases),
    )


def _intervals(contenders: Contenders) -> list[Interval]:
    arrays = _intervals_from_resamples(contenders)
    slack = contenders.slack
    if slack is not None and contenders.doubt is not None:
        low, high = slack.widen((arrays.low, arrays.high), contenders.limits)
        arrays = arrays._replace(low=low, high=high)
    return [Interval._make(fields) for fields in zip(*map(to_floats, arrays), strict=True)]


def _intervals_from_resamples(contenders: Contenders) -> Interval:
    by_model, resampling, doubt = contenders
    if resampling is None or doubt is None:
        blank = np.full(by_model.value.shape, np.nan)
        num_valid = np.zeros(blank.shape, int)
        return Interval(by_model.value, blank, blank, standard_error=blank, num_valid=num_valid)
    if resampling.method == "percentile":
        return percentile_interval(by_model.value, by_model.replicates, resampling.level)
    return interval_of_doubt(doubt, resampling.level)._replace(value=by_model.value)


def _pvalues_of_being_best(contenders: Contenders, higher_is_better: bool | None) -> np.ndarray:
    """They are NaN for a model without a value, and for all if no direction is better."""
    sign = 1 if higher_is_better else -1
    merits = sign * contenders.by_model.defined
    is_undefined = np.isnan(merits)
    if higher_is_better is None or is_undefined.all():
        return np.full(merits.shape, np.nan)
    slack = contenders.slack
    if slack is not None and not higher_is_better:
        slack = slack.negated()
    if contenders.resampling is None:
        down, up = slack or (0, 0)
        return np.where(is_undefined, np.nan, merits + up >= np.fmax.reduce(merits - down))
    all_tied = np.where(is_undefined, np.nan, 1.0)
    if len(merits) == 1:
        return all_tied
    pvalues = _pvalues_from_resamples(contenders, sign, slack)
    best = np.where(is_undefined, -np.inf, merits).argmax(0, keepdims=True)
    # Nothing can be told from a best that has no interval.
    return np.where(np.isnan(np.take_along_axis(pvalues, best, 0)), all_tied, pvalues)


def _pvalues_from_resamples(contenders: Contenders, sign: int, slack: Slack | None) -> np.ndarray:
    """`slack` is that of the values times `sign`."""
    by_model, resampling, doubt = contenders
    assert resampling is not None and doubt is not None
    merits = sign * by_model.defined
    replicates = sign * by_model.replicates
    if resampling.method == "percentile":
        return confidence_set_pvalues(merits, replicates, slack=slack)
    intervals = OwnIntervals(doubt, sign, float(resampling.level))
    pvalues = confidence_set_pvalues(
        merits, np.where(doubt.is_sound, replicates, np.nan), intervals, slack
    )
    # A model without an interval cannot be told from the best, unless it is infinitely worse.
    return np.where(~doubt.is_sound & np.isfinite(merits), 1.0, pvalues)


def to_floats(array: np.ndarray) -> list[float]:
    """Python's numbers, with one object for every NaN, so that equal tables compare as equal."""
    return [math.nan if math.isnan(x) else x for x in array.ravel().tolist()]
