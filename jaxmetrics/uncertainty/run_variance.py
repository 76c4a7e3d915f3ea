"""Intervals and ties for a mean over runs, when both the rows and the runs are samples.

The resamples of the rows give one part of the doubt, and the scatter of the runs the other. Each
has its own quantile, and they add in squares (Banerjee, 1961). Some of the scatter is only the
noise of the rows, and in folds nearly all. The resamples show how much, so it is counted once.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.uncertainty.basis import Basis
from jaxmetrics.uncertainty.confidence_set import (
    elimination_order,
    errors_of_gaps,
    pvalues_from_steps,
)
from jaxmetrics.uncertainty.distributions import normal_quantile, student_of, tail_beyond
from jaxmetrics.uncertainty.estimate import Estimate
from jaxmetrics.uncertainty.intervals import Interval

# A normal quantile is found by bisection, from 0 up to `GREATEST_Z`.
GREATEST_Z = 10.0
HALVINGS = 30


class Runs(NamedTuple):
    """One metric of every run. Each array has the axes model × run."""

    value: np.ndarray
    defined: np.ndarray
    gaps: np.ndarray | None  # From each value to its resamples, which are on a further axis.
    basis: Basis | None

    @classmethod
    def of(cls, estimate: Estimate, num_models: int) -> "Runs":
        """From the estimate of a vector whose entries go by model, and then by run."""
        value = estimate.value.reshape(num_models, -1)
        defined = estimate.defined.reshape(num_models, -1)
        if estimate.replicates is None:
            return cls(value, defined, gaps=None, basis=None)
        gaps = (estimate.replicates - estimate.defined).T.reshape(*value.shape, -1)
        # A resample that leaves one small fold undefined still serves the others. The fold then
        # stays where it is, and strays further in the rest, so as to keep its variance.
        is_valid = ~np.isnan(gaps)
        every_run_has_some = is_valid.any(2, keepdims=True).all(1, keepdims=True)
        is_used = is_valid.any(1, keepdims=True) & every_run_has_some
        stretch = np.sqrt(is_used.sum(2, keepdims=True) / is_valid.sum(2, keepdims=True))
        gaps = np.where(is_used, np.where(is_valid, gaps * stretch, 0), np.nan)
        basis = jax.tree.map(lambda field: field.reshape(num_models, -1), estimate.bases[0])
        return cls(value, defined, gaps, basis)

    @property
    def offsets(self) -> np.ndarray:
        """Each value less that of the model's first run, so that equal runs give exactly 0."""
        return self.defined - self.defined[:, :1]

    @property
    def spread(self) -> np.ndarray:
        """The standard deviation of each model's runs."""
        return self.offsets.std(1, ddof=1)

    def means(self, share: float) -> Estimate:
        """Each model's mean, with resamples of the rows alone. A run has this `share` of them."""
        value = self.value.mean(1)
        defined = self.defined.mean(1)
        if self.gaps is None or self.basis is None:
            return Estimate(value, defined, replicates=None)
        basis = jax.tree.map(lambda field: field.mean(1), self.basis)
        if not basis.traits.is_quantile:
            basis = basis._replace(
                size=basis.size / share,
                down=basis.down._replace(rate=basis.down.rate * share),
                up=basis.up._replace(rate=basis.up.rate * share),
            )
        replicates = defined[:, None] + self.gaps.mean(1)
        return Estimate(value, defined, replicates.T, [basis])


class Scatter(NamedTuple):
    """The variance of a mean over runs, as the scatter of some groups of runs shows it."""

    observed: np.ndarray
    from_rows: np.ndarray  # What the rows alone would make it.
    freedom: int


class RunVariance(NamedTuple):
    """What the runs add to the variance, with a `Scatter` for each way of grouping them."""

    scatters: list[Scatter]

    @classmethod
    def of(cls, runs: Runs, groupings: Sequence[np.ndarray]) -> "RunVariance":
        """Tables with each model's variance on the diagonal, and covariances beside it."""
        assert runs.gaps is not None
        is_used = np.isfinite(runs.gaps).all(1, keepdims=True)
        count = np.maximum(is_used.sum(2, keepdims=True), 1)
        gaps = np.where(is_used, runs.gaps, 0)
        gaps = is_used * (gaps - gaps.sum(2, keepdims=True) / count) / np.sqrt(count)
        scatters = []
        for groups in groupings:
            num_groups = groups.max() + 1
            membership = (groups == np.arange(num_groups)[:, None]).astype(float)
            # Each group's part in the deviation from the mean, as in a cluster-robust variance.
            parts = (membership - membership.mean(1, keepdims=True)) / len(groups)
            parts *= np.sqrt(num_groups / (num_groups - 1))
            observed = runs.offsets @ parts.T
            noise = (parts @ gaps).reshape(len(gaps), -1)
            scatters.append(Scatter(observed @ observed.T, noise @ noise.T, num_groups - 1))
        return cls(scatters)

    def _map(self, fn: Callable[[np.ndarray], np.ndarray]) -> "RunVariance":
        return RunVariance(
            [Scatter(fn(x.observed), fn(x.from_rows), x.freedom) for x in self.scatters]
        )

    def of_models(self) -> "RunVariance":
        """The variance of each model's mean."""
        return self._map(np.diagonal)

    def of_pairs(self, models: np.ndarray) -> "RunVariance":
        """The variance of the difference of each pair of these models."""

        def of_differences(covariances: np.ndarray) -> np.ndarray:
            table = covariances[np.ix_(models, models)]
            return np.add.outer(table.diagonal(), table.diagonal()) - 2 * table

        return self._map(of_differences)

    def of_differences_from(self, model: int) -> "RunVariance":
        """The variance of each model's difference from this one."""
        every_model = np.arange(len(self.scatters[0].observed))
        return self.of_pairs(every_model)._map(lambda table: table[:, model].copy())

    def added_variance(self) -> np.ndarray:
        """What the runs add to the variance of the rows, by the grouping that adds most."""
        added = [x.observed - x.from_rows for x in self.scatters]
        return np.maximum(np.max(added, axis=0), 0)

    def added_squared_margin(self, z: np.ndarray) -> np.ndarray:
        """What they add to the square of an interval's margin, at this normal quantile."""
        added = [
            student_of(z, np.float64(x.freedom)) ** 2 * x.observed - z**2 * x.from_rows
            for x in self.scatters
        ]
        return np.maximum(np.max(added, axis=0), 0)


def widen_intervals(
    intervals: Sequence[Interval], runs: Runs, variance: RunVariance, level: float
) -> list[Interval]:
    """Widen intervals that allow for the rows alone. They stay within the metric's range."""
    assert runs.basis is not None
    value, low, high, error, num_valid = map(np.array, zip(*intervals, strict=True))
    variance = variance.of_models()
    margin = np.sqrt(variance.added_squared_margin(normal_quantile(level, value)))
    widened = Interval(
        value=value,
        low=np.maximum(value - np.hypot(value - low, margin), runs.basis.low.mean(1)),
        high=np.minimum(value + np.hypot(high - value, margin), runs.basis.high.mean(1)),
        standard_error=np.hypot(error, np.sqrt(variance.added_variance())),
        num_valid=num_valid,
    )
    return list(map(Interval, *(field.tolist() for field in widened)))


def pvalues_over_runs(runs: Runs, variance: RunVariance, higher_is_better: bool) -> np.ndarray:
    """Each model's p-value for being the best: a confidence set with Bonferroni's bound a step.

    It is 0, and so adds nothing to the rows' verdict, for a model that has no resamples, and for
    all if no runs differ.
    """
    assert runs.gaps is not None
    values = runs.defined.mean(1) * (1 if higher_is_better else -1)
    noise = runs.gaps.mean(1)
    usable = np.flatnonzero(np.isfinite(values) & (np.isfinite(noise).sum(1) > 1))
    pvalues = np.zeros(len(values))
    if len(usable) < 2 or not runs.spread[usable].any():
        return pvalues
    values = values[usable]
    noise = np.where(np.isfinite(noise), noise, np.nan)[usable]
    lead = values - values[:, None]
    error = errors_of_gaps(noise, np.zeros_like(values))
    z = _quantile_that_reaches_zero(lead, error, variance.of_pairs(usable))
    order, statistics = elimination_order(np.sign(lead) * z, values)
    models_left = np.arange(2, len(order) + 1)
    ordered_pairs = models_left * (models_left - 1)
    steps = np.minimum(ordered_pairs * tail_beyond(np.array(statistics)), 1)
    pvalues[usable[order]] = pvalues_from_steps(steps)
    return pvalues


def _quantile_that_reaches_zero(
    lead: np.ndarray, error: np.ndarray, variance: RunVariance
) -> np.ndarray:
    """For each pair, the normal quantile at which the interval of its `lead` just reaches 0."""
    z = np.zeros_like(lead)
    step = GREATEST_Z
    for _ in range(HALVINGS):
        step /= 2
        further = z + step
        squared_margin = (further * error) ** 2 + variance.added_squared_margin(further)
        z = np.where(squared_margin < lead**2, further, z)
    return z
