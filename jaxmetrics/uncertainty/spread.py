"""The distribution of a metric's resamples, which lie on a first axis. A NaN is left out."""

from typing import NamedTuple

import numpy as np

from jaxmetrics.uncertainty.distributions import Numbers, namespace_of, quotient, root


class Spread(NamedTuple):
    """The moments of the resamples."""

    count: Numbers
    least: Numbers
    mean: Numbers
    error: Numbers  # Their standard deviation.
    skew: Numbers

    @classmethod
    def of(cls, replicates: Numbers) -> "Spread":
        xp = namespace_of(replicates)
        is_valid = ~xp.isnan(replicates)
        count = is_valid.sum(0)
        least = xp.where(is_valid, replicates, np.inf).min(0)
        # They are measured from the least, so that equal resamples have an error of exactly 0.
        offsets = xp.where(is_valid, replicates - least[None], 0)
        mean_offset = offsets.sum(0) / xp.maximum(count, 1)
        deviations = xp.where(is_valid, offsets - mean_offset[None], 0)
        error = root((deviations * deviations).sum(0) / xp.maximum(count - 1, 1))
        z = quotient(deviations, error[None])
        return cls(
            count=count,
            least=least,
            mean=least + mean_offset,
            error=xp.where(count > 1, error, np.nan),
            skew=(z * z * z).sum(0) / xp.maximum(count, 1),
        )


def percentiles(replicates: Numbers, *shares: Numbers) -> list[Numbers]:
    """The values below which these shares of the resamples lie, interpolated linearly."""
    xp = namespace_of(replicates)
    is_valid = ~xp.isnan(replicates)
    count = is_valid.sum(0)
    ordered = xp.sort(xp.where(is_valid, replicates, np.inf), axis=0)

    def resample_at(index: Numbers) -> Numbers:
        index = xp.clip(index, 0, len(ordered) - 1).astype("i4")
        return xp.take_along_axis(ordered, index[None], 0)[0]

    def percentile(share: Numbers) -> Numbers:
        position = xp.nan_to_num(share * xp.maximum(count - 1, 0))
        low, high = map(resample_at, (xp.floor(position), xp.ceil(position)))
        between = xp.where(low == high, low, low + (high - low) * (position % 1))
        return xp.where(count > 0, between, np.nan)

    return list(map(percentile, shares))
