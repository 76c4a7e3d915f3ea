"""Each model's paired difference from a baseline."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.reports.standings import Contenders, to_floats
from jaxmetrics.uncertainty.distributions import normal_quantile
from jaxmetrics.uncertainty.intervals import percentile_interval
from jaxmetrics.uncertainty.paired import Pairing


class Difference(NamedTuple):
    """A model's value less the baseline's, with its interval."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


class PairedEntries(NamedTuple):
    """The `Pairing` of some of a report's entries with the baseline's, which the gate tests."""

    positions: np.ndarray  # Their places among all entries.
    pairing: Pairing


def pairing_with(baseline: int, contenders: Contenders) -> Pairing | None:
    """Every model, beside the one at position `baseline`. None if there are no resamples."""
    doubt = contenders.doubt
    if doubt is None:
        return None
    of_baseline = jax.tree.map(lambda field: np.full_like(field, field[baseline]), doubt)
    with np.errstate(all="ignore"):
        return Pairing.of(doubt, of_baseline, _resampled_gaps(contenders, baseline))


def _resampled_gaps(contenders: Contenders, baseline: int) -> np.ndarray:
    replicates = contenders.by_model.replicates
    return replicates - replicates[:, baseline, None]


def differences(contenders: Contenders, baseline: int, pairing: Pairing | None) -> list[Difference]:
    """Each model's difference from the one at position `baseline`, which gets no interval."""
    by_model, resampling, _ = contenders
    with np.errstate(all="ignore"):
        gaps = by_model.defined - by_model.defined[baseline]
        if resampling is None or pairing is None:
            return [Difference(gap) for gap in to_floats(gaps)]
        if resampling.method == "percentile":
            resampled_gaps = _resampled_gaps(contenders, baseline)
            _, low, high, *_ = percentile_interval(gaps, resampled_gaps, resampling.level)
        else:
            low, high = pairing.ends(normal_quantile(resampling.level, gaps))
        slack = contenders.slack
        if slack is not None:
            least, greatest = contenders.limits
            limits = (least - greatest[baseline], greatest - least[baseline])
            low, high = slack.less(slack.take(baseline)).widen((low, high), limits)
    is_baseline = np.indices(gaps.shape)[0] == baseline
    ends = [to_floats(np.where(is_baseline, np.nan, end)) for end in (low, high)]
    return [Difference._make(fields) for fields in zip(to_floats(gaps), *ends, strict=True)]


def joined(parts: Sequence[PairedEntries]) -> tuple[PairedEntries, ...]:
    """The same entries in as few parts as may be: one for each formula that they take."""
    by_traits: dict[object, list[PairedEntries]] = {}
    for part in parts:
        by_traits.setdefault(part.pairing.a.traits, []).append(part)
    return tuple(jax.tree.map(lambda *x: np.concatenate(x), *same) for same in by_traits.values())
