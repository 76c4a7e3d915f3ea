"""Tests of models' ranks over data sets, with distributions that hold even on few data sets."""

import math
from functools import lru_cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from jaxmetrics.uncertainty.confidence_set import holm

MOST_EXACT_GAPS = 500  # The exact signed-rank distribution takes cubic time.
MOST_ENUMERATED = 2**20  # Sums of ranks × the orders of one more row.
SHUFFLES = 20_000
MOST_SHUFFLED = 1000  # Beyond so many data sets × models, the usual formulas hold.
LEAST_HITS = 10  # A p-value from shuffles needs so many that are as extreme as the data.
# The relative error of a score in float32 and in float64, with room for a few roundings.
ROUNDING_32 = 2.0**-22
ROUNDING_64 = 2.0**-44


def rounding_of(table: np.ndarray) -> np.ndarray:
    """For each score, how far rounding may have moved it. A table of whole numbers is exact."""
    size = abs(np.where(np.isfinite(table), table, 0))
    if not (size % 1).any():
        return np.zeros_like(size)
    with np.errstate(over="ignore"):
        is_float32 = (size.astype(np.float32) == size).all()
    return size * (ROUNDING_32 if is_float32 else ROUNDING_64)


def ranks_of(values: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """Ranks from 1 up. Values that differ only by their `rounding` share the mean of theirs."""
    order = np.argsort(values)
    lowest = values[order] - rounding[order]
    highest = values[order] + rounding[order]
    tie_group = np.cumsum(np.r_[False, lowest[1:] > highest[:-1]])
    sizes = np.bincount(tie_group)
    mean_ranks = np.cumsum(sizes) - (sizes - 1) / 2
    return mean_ranks[tie_group][np.argsort(order)]


def pairwise_wilcoxon(table: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """The p-value for each pair of columns, corrected by Holm's method for the number of pairs."""
    count = table.shape[1]
    pairs = list(combinations(range(count), 2))
    raw = [wilcoxon(table[:, a], table[:, b], rounding[:, a] + rounding[:, b]) for a, b in pairs]
    pvalues = np.ones((count, count))
    for (a, b), pvalue in zip(pairs, holm(np.array(raw)), strict=True):
        pvalues[a, b] = pvalues[b, a] = pvalue
    return pvalues


def wilcoxon(a: np.ndarray, b: np.ndarray, rounding: np.ndarray) -> float:
    """The two-sided p-value of the signed-rank test. Pairs that are equal are left out."""
    with np.errstate(invalid="ignore"):
        differ = abs(a - b) > rounding
    gaps = a[differ] - b[differ]
    if not len(gaps):
        return 1.0
    # Tied ranks may end in a half, so they are doubled to make integers.
    ranks = np.rint(2 * ranks_of(abs(gaps), rounding[differ])).astype(int)
    lesser_sum = min(ranks[gaps > 0].sum(), ranks[gaps < 0].sum())
    if len(gaps) <= MOST_EXACT_GAPS:
        return min(2 * _signed_rank_cdf(tuple(sorted(ranks.tolist())))[lesser_sum], 1.0)
    return math.erfc((ranks.sum() - 2 * lesser_sum) / math.sqrt(2 * (ranks**2.0).sum()))


@lru_cache(maxsize=32)
def _signed_rank_cdf(ranks: tuple[int, ...]) -> np.ndarray:
    """The chance that the ranks with a minus sign add up to at most each number, to half of all."""
    ways = np.zeros(sum(ranks) // 2 + 1)  # The number of ways to get each sum.
    ways[0] = 1
    greatest_sum = 0
    for rank in ranks:
        greatest_sum += rank
        reachable = ways[: greatest_sum + 1]
        reachable[rank:] += reachable[: max(len(reachable) - rank, 0)].copy()
    return np.cumsum(ways) / 2.0 ** len(ranks)


class _RankSums(NamedTuple):
    """The distribution of the models' sums of ranks, if each data set's ranks are shuffled."""

    sums: np.ndarray  # A sorted row for each outcome.
    chances: np.ndarray
    is_exact: bool  # Whether all outcomes were enumerated, and not sampled.

    @classmethod
    def of(cls, ranks: np.ndarray) -> "_RankSums":
        k = ranks.shape[1]
        sums = np.sort(ranks[:1])
        chances: np.ndarray = np.ones(1)
        for row in ranks[1:]:
            if len(sums) * math.factorial(k) * k > MOST_ENUMERATED:
                return cls._sampled(ranks)
            orders = np.array(list(permutations(row)))
            outcomes = np.sort((sums[:, None] + orders).reshape(-1, k))
            sums, positions = np.unique(outcomes, axis=0, return_inverse=True)
            chances = np.bincount(positions.ravel(), chances.repeat(len(orders)) / len(orders))
        return cls(sums, chances, is_exact=True)

    @classmethod
    def _sampled(cls, ranks: np.ndarray) -> "_RankSums":
        rng = np.random.default_rng(0)
        sums = sum(rng.permuted(np.tile(row, (SHUFFLES, 1)), axis=1) for row in ranks)
        return cls(np.sort(sums), np.full(SHUFFLES, 1 / SHUFFLES), is_exact=False)

    def raise_critical_difference(self, critical: float, n: int, level: float) -> float:
        """Raise a critical difference of mean ranks over n data sets until it keeps its level."""
        ranges = self.sums[:, -1] - self.sums[:, 0]
        while self.chances[ranges >= critical * n].sum() > 1 - level + 1e-12:
            # Sums move in halves, so a quarter more passes this range and no other.
            critical = (ranges[ranges >= critical * n].min() + 0.25) / n
        return critical


def friedman_and_nemenyi(ranks: np.ndarray, level: float) -> tuple[float, float, float]:
    """Friedman's χ², its p-value, and the least difference of mean ranks that counts as real."""
    from scipy import stats  # It is slow to import, and few programs need it.

    n, k = ranks.shape
    centred = ranks - (k + 1) / 2
    squared_sums = (centred.sum(0) ** 2).sum()
    statistic = (k - 1) * squared_sums / (centred**2).sum() if centred.any() else 0.0
    pvalue = stats.chi2.sf(statistic, k - 1)
    critical = stats.studentized_range.ppf(level, k, np.inf) * math.sqrt(k * (k + 1) / (12 * n))
    if n * k <= MOST_SHUFFLED:
        shuffled = _RankSums.of(centred)
        share = shuffled.chances[(shuffled.sums**2).sum(1) >= squared_sums].sum()
        # Beyond the reach of the shuffles, χ² errs on the safe side.
        if shuffled.is_exact or share * SHUFFLES >= LEAST_HITS:
            pvalue = min(share, 1)
        critical = shuffled.raise_critical_difference(critical, n, level)
    return float(statistic), float(pvalue), float(critical)
