"""Each model's paired difference from a baseline: by itself, and among all of a report's cells."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxmetrics.reports.estimate_table import EstimateTable
from jaxmetrics.reports.standings import select_models, to_floats
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.uncertainty.estimate import Estimate, summarise_estimates
from jaxmetrics.uncertainty.intervals import normal_quantile, special_of, student_of

LEAST_ALPHA = 1e-15  # A level any nearer to 1 would round to 1, whose quantile is infinite.


class Difference(NamedTuple):
    """A model's value less the baseline's, with its intervals."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    # The interval that holds together with those of all other cells. NaN if there is no test.
    joint_low: float = math.nan
    joint_high: float = math.nan


def joint_level(table: EstimateTable, baseline: str, resampling: Resampling) -> float:
    """The level for each difference at which all hold together, by Bonferroni's bound.

    A standard error from few resamples is itself uncertain, which tells far out in the tails. So
    the level is that of Student's quantile for their number.
    """
    can_test = table.is_resampled[:, None] & ~np.isnan(table.defined)
    can_test_baseline = can_test[:, table.models.index(baseline)]
    other_models = can_test.sum(axis=1) - 1
    tests = int(other_models[can_test_baseline].sum())
    level = np.float64(1 - (1 - float(resampling.level)) / max(tests, 1))
    with np.errstate(over="ignore"):
        t = student_of(normal_quantile(level, level), resampling.n_resamples - 1)
    return 1 - max(2 * float(special_of(t).ndtr(-t)), LEAST_ALPHA)


def differences(
    models: Estimate, baseline: int, resampling: Resampling | None, joint: float
) -> list[Difference]:
    """Each model's difference from the one at position `baseline`, which gets no interval.

    `models` has an entry for each model, and `joint` is the report's `joint_level`.
    """
    with np.errstate(invalid="ignore"):
        gaps = models.defined - models.defined[baseline]
    if resampling is None or models.replicates is None:
        return [Difference(gap) for gap in to_floats(gaps)]

    pair = [models, select_models(models, np.full(len(gaps), baseline))]
    alone = summarise_estimates(pair, resampling.level, resampling.method, on_host=True)
    joint_low, joint_high = _joint_interval(pair, gaps, joint)
    is_baseline = np.arange(len(gaps)) == baseline
    ends = [
        to_floats(np.where(is_baseline, np.nan, end))
        for end in (alone.low, alone.high, joint_low, joint_high)
    ]
    return [Difference._make(fields) for fields in zip(to_floats(gaps), *ends, strict=True)]


def _joint_interval(
    pair: Sequence[Estimate], gaps: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    # Percentiles end at the last resample. Student's interval reaches any level.
    test = summarise_estimates(pair, level, "auto", on_host=True)
    # Where all resamples agree there may be no interval, but there is still the sign test. If that
    # finds a difference the interval is the point itself, and otherwise it is unbounded.
    reach = np.where(test.pvalue <= 1 - level, 0, np.inf)
    reach = np.where(np.isnan(test.pvalue), np.nan, reach)
    with np.errstate(invalid="ignore"):
        low = np.where(np.isnan(test.low), gaps - reach, test.low)
        high = np.where(np.isnan(test.high), gaps + reach, test.high)
    return low, high
