"""Where each model stands by one metric: its interval, and whether it is tied with the best."""

import math
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.resampling.foreign import Foreign
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.uncertainty.confidence_set import confidence_set_pvalues
from jaxmetrics.uncertainty.estimate import Estimate, summarise_estimates, why_no_interval
from jaxmetrics.uncertainty.intervals import Interval, Spread, is_beyond_reach

TIED = "The best, or not distinguishable from it (model confidence set)."


class Standing(NamedTuple):
    """One model by one metric."""

    interval: Interval
    defined: float  # Its value, or NaN where that is only a stand-in.
    pvalue: float  # For being as good as the best. Without resamples it is 1 for the best, or 0.
    reason: str  # Why it has a value and no interval.


def standings(
    metric: BoundMetric | Foreign,
    by_model: Estimate,
    higher_is_better: bool | None,
    resampling: Resampling | None,
) -> list[Standing]:
    """Each model's standing, from an estimate with an entry for each model."""
    if by_model.replicates is None:
        resampling = None
    intervals = _intervals(by_model, resampling)
    pvalues = to_floats(_pvalues_of_being_best(by_model, higher_is_better, resampling))
    defined = to_floats(by_model.defined)
    result = []
    for i, interval in enumerate(intervals):
        reason = ""
        if resampling is not None and math.isnan(interval.low):
            reason = why_no_interval(metric, [select_models(by_model, i)], interval)
        result.append(Standing(interval, defined=defined[i], pvalue=pvalues[i], reason=reason))
    return result


def select_models(by_model: Estimate, positions: int | np.ndarray) -> Estimate:
    """The entries at these positions, of a resampled estimate with an entry for each model."""
    return Estimate(
        value=by_model.value[..., positions],
        defined=by_model.defined[..., positions],
        replicates=by_model.replicates[..., positions],
        bases=jax.tree.map(lambda field: field[..., positions], by_model.bases),
    )


def _intervals(by_model: Estimate, resampling: Resampling | None) -> list[Interval]:
    if resampling is None:
        blank = np.full(len(by_model.value), np.nan)
        num_valid = np.zeros(len(blank), int)
        arrays = Interval(by_model.value, blank, blank, standard_error=blank, num_valid=num_valid)
    else:
        arrays = summarise_estimates([by_model], resampling.level, resampling.method, on_host=True)
    return [Interval._make(fields) for fields in zip(*map(to_floats, arrays), strict=True)]


def _pvalues_of_being_best(
    by_model: Estimate, higher_is_better: bool | None, resampling: Resampling | None
) -> np.ndarray:
    """They are NaN for a model without a value, and for all if no direction is better."""
    sign = 1 if higher_is_better else -1
    merits = sign * by_model.defined
    is_undefined = np.isnan(merits)
    if higher_is_better is None or is_undefined.all():
        return np.full(len(merits), np.nan)
    if resampling is None:
        return np.where(is_undefined, np.nan, merits == np.nanmax(merits))
    if len(merits) > 1:
        pvalues = _pvalues_from_resamples(by_model, sign, resampling)
        if not np.isnan(pvalues[np.nanargmax(merits)]):
            return pvalues
    # Nothing can be told from a best that has no interval.
    return np.where(is_undefined, np.nan, 1.0)


def _pvalues_from_resamples(by_model: Estimate, sign: int, resampling: Resampling) -> np.ndarray:
    values = by_model.defined
    replicates = by_model.replicates
    if resampling.method == "percentile":
        return confidence_set_pvalues(sign * values, sign * replicates)
    (basis,) = by_model.bases
    with np.errstate(all="ignore"):
        is_unsound = is_beyond_reach(values, Spread.of(replicates), basis, resampling.level)
    sound_replicates = np.where(is_unsound, np.nan, sign * replicates)
    pvalues = confidence_set_pvalues(sign * values, sound_replicates, basis)
    return np.where(is_unsound & ~np.isnan(values), 1.0, pvalues)


def to_floats(vector: np.ndarray) -> list[float]:
    """Python's numbers, with one object for every NaN, so that equal tables compare as equal."""
    return [math.nan if math.isnan(x) else x for x in vector.tolist()]
