"""On the host: the estimate of a mean over data sets, each of which was resampled by itself.

Its resamples are the means of theirs. Its `Basis` is that of a macro average over groups: a small
data set limits the degrees of freedom, and a further row goes where it moves the mean most.
"""

from collections.abc import Sequence

import jax
import numpy as np

from jaxmetrics.uncertainty.basis import Basis
from jaxmetrics.uncertainty.distributions import quotient
from jaxmetrics.uncertainty.doubt import Doubt, ResampledArray
from jaxmetrics.uncertainty.estimate import Estimate
from jaxmetrics.uncertainty.footing import ROWS_TRIED, Shift, greatest_shift
from jaxmetrics.uncertainty.run_variance import Runs


def mean_over_data_sets(estimates: Sequence[Estimate], level: float) -> Estimate:
    """Each estimate is of a vector. An entry that some data set leaves undefined is NaN."""
    defined = np.stack([estimate.defined for estimate in estimates])
    with np.errstate(all="ignore"):
        mean = defined.mean(0)
        if any(estimate.replicates is None for estimate in estimates):
            return Estimate(mean, mean, replicates=None)
        by_data_set = ResampledArray(
            value=defined,
            replicates=np.stack([_reordered(x.replicates, i) for i, x in enumerate(estimates)], 1),
            basis=jax.tree.map(lambda *fields: np.stack(fields), *(x.bases[0] for x in estimates)),
        )
        doubt = Doubt.of(by_data_set, level)
        is_sound = doubt.is_sound.all(0)  # A mean is no better known than its parts.
        replicates = np.where(is_sound, mean + _mean_gaps(by_data_set), np.nan)
        return Estimate(mean, mean, replicates, [_basis_of_mean(by_data_set.basis, doubt)])


def _reordered(replicates: np.ndarray, seed: int) -> np.ndarray:
    """Data sets share a key, and so their draws. In another order each, they are independent."""
    return replicates[np.random.default_rng(seed).permutation(len(replicates))]


def _mean_gaps(by_data_set: ResampledArray) -> np.ndarray:
    """From the mean to each resample. As with folds, one undefined part does not spoil that."""
    value, replicates, basis = by_data_set
    entries = value.T.ravel()
    resampled_entries = replicates.transpose(0, 2, 1).reshape(len(replicates), -1)
    bases = [jax.tree.map(lambda field: field.T.ravel(), basis)]
    parts = Runs.of(Estimate(entries, entries, resampled_entries, bases), value.shape[1])
    assert parts.gaps is not None
    return parts.gaps.mean(1).T


def _basis_of_mean(basis: Basis, doubt: Doubt) -> Basis:
    """Both arguments have the data sets on a first axis."""
    count = len(basis.size)
    variances = np.nan_to_num(doubt.error) ** 2 * basis.inflation
    # A small data set may look calm by luck, and a large one may truly vary more. So each data
    # set's share of the variance is taken both as if all rows varied alike, and as it was seen.
    by_size = _shares(1 / basis.size)
    as_seen = np.where(variances.any(0), _shares(variances), by_size)
    shares = np.stack([by_size, as_seen])

    def shift_of_mean(shift: Shift) -> Shift:
        return greatest_shift(shift._replace(room=shift.room / count), divide=quotient)

    return Basis(
        traits=basis.traits,
        low=basis.low.mean(0),
        high=basis.high.mean(0),
        quantile_share=basis.quantile_share.max(0),
        outcomes=_outcomes_of_least_certain(basis, variances),
        down=shift_of_mean(basis.down),
        up=shift_of_mean(basis.up),
        size=1 / (shares * shares / _sizes(basis)).sum(1).max(0),  # Satterthwaite's formula.
        rows_per_unit=(by_size * basis.rows_per_unit).sum(0),
        inflation=1 / (shares / basis.inflation).sum(1).min(0),
        eps=basis.eps.max(0),
        excess=None if basis.excess is None else basis.excess.mean(0),
    )


def _sizes(basis: Basis) -> np.ndarray:
    """Without a bound nothing hints at the skew of a few rows, which costs a degree of freedom.

    Otherwise the mean of 5 and of 500 exponential scores is covered in under 90% of trials.
    """
    has_no_bound = np.isinf(basis.low) & np.isinf(basis.high)
    return np.where(has_no_bound, np.maximum(basis.size - 1, 1), basis.size)


def _shares(variances: np.ndarray) -> np.ndarray:
    return quotient(variances, variances.sum(0))


def _outcomes_of_least_certain(basis: Basis, variances: np.ndarray) -> np.ndarray:
    """Some data sets may hold hits and misses, and others continuous scores."""
    unseen = [shift.by(1) * shift.by(ROWS_TRIED) for shift in (basis.down, basis.up)]
    least_certain = np.argmax(variances + np.maximum(*unseen), axis=0, keepdims=True)
    return np.take_along_axis(basis.outcomes, least_certain, axis=0)[0]
