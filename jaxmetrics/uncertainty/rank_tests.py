"""The distributions of rank statistics, which must hold on few data sets."""

import math
from functools import lru_cache
from itertools import permutations

import numpy as np

MOST_EXACT_GAPS = 500  # The exact signed-rank distribution takes cubic time.
MOST_ENUMERATED = 2**20  # Sums of ranks × the orders of one more row.
SHUFFLES, MOST_SHUFFLED = 20_000, 1000  # The latter is of data sets × models.


def rounding_of(table: np.ndarray) -> np.ndarray:
    """For each score, how far rounding may have moved it. Whole numbers are exact."""
    size = abs(np.where(np.isfinite(table), table, 0))
    with np.errstate(over="ignore"):
        is_float32 = (size % 1).any() and (size.astype(np.float32) == size).all()
    return size * (2.0**-22 if is_float32 else 2.0**-44) * (size % 1).any()


def ranks_of(x: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """From 1 up. Values that differ only by their `rounding` share the mean of their ranks."""
    order = np.argsort(x)
    ordered, room = x[order], rounding[order]
    run = np.cumsum(np.r_[False, ordered[1:] - room[1:] > ordered[:-1] + room[:-1]])
    sizes = np.bincount(run)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[run][np.argsort(order)]


def wilcoxon(a: np.ndarray, b: np.ndarray, rounding: np.ndarray) -> float:
    """The two-sided p-value of the signed-rank test. Pairs that are equal are left out."""
    with np.errstate(invalid="ignore"):
        moved = abs(a - b) > rounding
    gaps = a[moved] - b[moved]
    if not len(gaps):
        return 1.0
    doubled = np.rint(2 * ranks_of(abs(gaps), rounding[moved])).astype(int)
    rarer = min(doubled[gaps > 0].sum(), doubled[gaps < 0].sum())
    if len(gaps) <= MOST_EXACT_GAPS:
        return min(2 * _signed_sums(tuple(sorted(doubled.tolist())))[rarer], 1.0)
    return math.erfc((doubled.sum() - 2 * rarer) / math.sqrt(2 * (doubled**2.0).sum()))


@lru_cache(maxsize=32)
def _signed_sums(ranks: tuple[int, ...]) -> np.ndarray:
    """The chance that the ranks with a minus sign add up to at most each number, to half of all."""
    chances, reach = np.eye(1, sum(ranks) // 2 + 1)[0], 0
    for rank in ranks:
        reach += rank
        head = chances[: reach + 1]
        head[rank:] += head[: max(len(head) - rank, 0)].copy()
    return np.cumsum(chances) / 2.0 ** len(ranks)


def rank_sums(ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """The models' sums of ranks if each row is shuffled, the chance of each, and if that is exact.

    A table that is too large for this is large enough for the usual formulas.
    """
    n, k = ranks.shape
    if n * k > MOST_SHUFFLED:
        return None
    sums = np.sort(ranks[:1])
    chances: np.ndarray = np.ones(1)
    for row in ranks[1:]:
        if len(sums) * math.factorial(k) * k > MOST_ENUMERATED:
            rng = np.random.default_rng(0)
            shuffled = sum(rng.permuted(np.tile(x, (SHUFFLES, 1)), axis=1) for x in ranks)
            return np.sort(shuffled), np.full(SHUFFLES, 1 / SHUFFLES), False
        orders = np.array(list(permutations(row)))
        every = np.sort((sums[:, None] + orders).reshape(-1, k))
        sums, place = np.unique(every, axis=0, return_inverse=True)
        chances = np.bincount(place.ravel(), chances.repeat(len(orders)) / len(orders))
    return sums, chances, True


def friedman_and_nemenyi(ranks: np.ndarray, level: float) -> tuple[float, float, float]:
    """Friedman's χ², its p-value, and the least difference of mean ranks that counts as real."""
    from scipy import stats  # Slow to import, and needed by few programs.

    (n, k), centred = ranks.shape, ranks - (ranks.shape[1] + 1) / 2
    seen = (centred.sum(0) ** 2).sum()
    statistic = (k - 1) * seen / (centred**2).sum() if centred.any() else 0.0
    pvalue = stats.chi2.sf(statistic, k - 1)
    critical = stats.studentized_range.ppf(level, k, np.inf) * math.sqrt(k * (k + 1) / (12 * n))
    if (found := rank_sums(centred)) is not None:
        sums, chances, is_exact = found
        share = chances[(sums**2).sum(1) >= seen].sum()
        # Beyond the reach of the shuffles, χ² errs on the safe side.
        pvalue = min(share, 1) if is_exact or share * SHUFFLES >= 10 else pvalue
        gaps = sums[:, -1] - sums[:, 0]
        while chances[gaps >= critical * n].sum() > 1 - level + 1e-12:
            critical = (gaps[gaps >= critical * n].min() + 0.25) / n  # Sums move in halves.
    return float(statistic), float(pvalue), float(critical)
