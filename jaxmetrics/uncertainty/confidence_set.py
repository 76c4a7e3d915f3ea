"""The model confidence set: the models that cannot be told from a best that the same rows chose."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.kernels.threads import on_all_cores
from jaxmetrics.uncertainty.distributions import normal_quantile, tail_beyond, z_of_tail
from jaxmetrics.uncertainty.doubt import Doubt
from jaxmetrics.uncertainty.paired import Extent, Pairing, reach_of_difference
from jaxmetrics.uncertainty.slack import Slack

MAX_MODELS = 5000  # The test holds a few tables with an entry for each pair.
BLOCK = 2**16  # So many numbers stay in the cache.
GREATEST_STATISTIC = 8  # So many normal deviations lie beyond any critical value.
FEW_UNITS = 6  # Up to so many rows or clusters, a step's p-value is wholly Bonferroni's.


def require_few_models(count: int) -> None:
    if count > MAX_MODELS:
        raise ValueError(
            f"Ties with the best are found among at most {MAX_MODELS:,} models, not {count:,}. "
            "Choose some first, by evaluate without a key."
        )


class OwnIntervals(NamedTuple):
    """The models' own intervals, from which their differences are built as in `compare`."""

    doubt: Doubt
    better_sign: int  # 1 if a greater value of the metric is better, and otherwise -1.
    level: float

    def take(self, index: object) -> "OwnIntervals":
        return self._replace(doubt=jax.tree.map(lambda field: field[index], self.doubt))


def confidence_set_pvalues(
    values: np.ndarray,
    replicates: np.ndarray,
    intervals: OwnIntervals | None = None,
    slack: Slack | None = None,
) -> np.ndarray:
    """The p-values of the model confidence set (Hansen, Lunde and Nason, 2011), by its range test.

    Higher `values` are better, and `replicates` has a column for each model. The model that is
    most clearly beaten is dropped, again and again. Each time its t-statistic is compared with the
    resamples' greatest among all pairs still in, so the choice of the best is allowed for. With the
    models' own `intervals`, each statistic is that of `compare`. A model that no resample defines
    gets NaN. A lead counts only as far as it exceeds the `slack` of the two values.

    All arrays may have a last axis of contests, each of which is decided by itself.
    """
    if values.ndim == 1:
        intervals = intervals and intervals.take((..., None))
        slack = slack and slack.take((..., None))
        return confidence_set_pvalues(values[:, None], replicates[..., None], intervals, slack)[
            :, 0
        ]

    pvalues = np.where(values == -np.inf, 0, np.nan)
    is_usable = np.isfinite(values) & (np.isfinite(replicates).sum(0) > 1)
    contests_by_models: dict[tuple[int, ...], list[int]] = {}
    for contest in np.flatnonzero(is_usable.any(0)):
        models = tuple(np.flatnonzero(is_usable[:, contest]).tolist())
        contests_by_models.setdefault(models, []).append(int(contest))
    for models, contests in contests_by_models.items():
        usable = np.ix_(models, contests)
        pvalues[usable] = _pvalues_of_usable(
            values[usable],
            replicates[:, usable[0], usable[1]],
            intervals and intervals.take(usable),
            slack and slack.take(usable),
        )
    return pvalues


def _pvalues_of_usable(
    values: np.ndarray, replicates: np.ndarray, intervals: OwnIntervals | None, slack: Slack | None
) -> np.ndarray:
    """`values` is model × contest. The costly formulas take all contests at once."""
    noises = np.ascontiguousarray(np.where(np.isfinite(replicates), replicates - values, np.nan).T)
    with np.errstate(all="ignore"):
        rounding = np.zeros_like(values) if intervals is None else intervals.doubt.noise
        error = np.stack(list(map(errors_of_gaps, noises, rounding.T)), axis=-1)
        beaten = _statistics(values, error, intervals, slack)
        eliminations = map(elimination_order, np.moveaxis(beaten, -1, 0), values.T)
        orders, statistics = map(np.array, zip(*eliminations, strict=True))
        if intervals is not None:
            statistics = _statistics_of_steps(orders.T, beaten, error, intervals, slack).T
    pvalues = np.empty(values.shape)
    for i, order in enumerate(orders):
        sizes = None if intervals is None else intervals.doubt.size[order, i]
        steps = _pvalues_of_steps(statistics[i].tolist(), order, noises[i], error[..., i], sizes)
        pvalues[order, i] = pvalues_from_steps(steps)
    return pvalues


def _pvalues_of_steps(
    statistics: list[float],
    order: np.ndarray,
    noise: np.ndarray,
    error: np.ndarray,
    sizes: np.ndarray | None,
) -> list[float]:
    """The p-value of each step. Step i drops `order[i]`, when only those before it are left."""
    with np.errstate(all="ignore"):
        unit = np.nanmax(abs(noise)) or 1  # In this unit float32 holds the noise.
        scales = np.where(error > 0, unit / error, 0).astype(np.float32)[np.ix_(order, order)]
    noise = (noise[order] / unit).astype(np.float32)
    # Each step has the pairs of the one before it, and those of one more model.
    greatest_by_step = np.fmax.accumulate(_greatest_gaps(noise, scales))
    pvalues = []
    for i, statistic in enumerate(statistics, start=1):
        is_valid = ~np.isnan(noise[0] + noise[i])
        pvalue = _share_beyond(statistic, greatest_by_step[i], is_valid)
        if sizes is not None:
            pvalue = _allow_for_few_units(pvalue, statistic, i + 1, min(sizes[0], sizes[i]))
        pvalues.append(0.0 if statistic == np.inf else pvalue)
    return pvalues


def _share_beyond(statistic: float, greatest: np.ndarray, is_valid: np.ndarray) -> float:
    """The share of valid resamples whose `greatest` gap reaches the statistic, with the data."""
    # Each resample is part of the error that scales it, and the data must be too, or among many
    # pairs they stand out by its noise.
    capped = min(abs(statistic), GREATEST_STATISTIC)
    shrunk = statistic / np.sqrt(1 + (capped**2 - 1) / len(greatest))
    valid = greatest[is_valid]
    # The gaps are in float32, so one that equals the statistic may be a little below it.
    return (1 + int(np.count_nonzero(valid >= shrunk * (1 - 1e-6)))) / (1 + len(valid))


def _allow_for_few_units(pvalue: float, statistic: float, models: int, units: float) -> float:
    """Resamples of a handful of units never stray far, so Bonferroni's bound takes over.

    Its weight fades with the square of the number of units. The p-value is also never below that
    of the one pair alone, nor above that bound, as skewed resamples could make it.
    """
    of_one_pair = min(2 * float(tail_beyond(statistic)), 1)
    bonferroni = min(of_one_pair * (models - 1) * models / 2, 1)
    weight = min(FEW_UNITS / units, 1) ** 2
    return min(max(of_one_pair, pvalue + weight * (bonferroni - pvalue)), bonferroni)


def _in_blocks(shape: tuple[int, ...], of_rows: Callable[[slice], np.ndarray]) -> np.ndarray:
    """A table, of which all cores fill in a few rows at a time."""
    table = np.empty(shape)
    size = max(BLOCK // (len(table) * math.prod(shape[2:])), 1)

    def fill(start: int) -> None:
        with np.errstate(all="ignore"):
            table[start : start + size] = of_rows(slice(start, start + size))

    on_all_cores(fill, range(0, len(table), size))
    return table


def _greatest_gaps(noise: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """For each model and resample, its greatest scaled gap from any model before it."""
    num_models, n_resamples = noise.shape
    size = max(4 * BLOCK // n_resamples, 1)

    def of_model(i: int) -> np.ndarray:
        greatest = np.zeros(n_resamples, noise.dtype)
        for start in range(0, i, size):
            others = slice(start, min(start + size, i))
            gaps = noise[others] - noise[i]
            gaps *= scales[i, others, None]
            np.fmax(greatest, np.fmax.reduce(np.abs(gaps, out=gaps)), out=greatest)
        return greatest

    def of_rows(rows: slice) -> np.ndarray:
        return np.array([of_model(i) for i in range(num_models)[rows]])

    return _in_blocks((num_models, n_resamples), of_rows).astype(noise.dtype)


def errors_of_gaps(noise: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """For each pair of rows, the standard deviation of their difference, where neither is NaN.

    It is 0 where it does not exceed the `rounding` of the two rows.
    """
    valid = (~np.isnan(noise)).astype(float)
    all_valid = valid.all()
    centred = np.nan_to_num(noise - np.nanmean(noise, 1, keepdims=True))
    products = centred @ centred.T
    squares = centred * centred
    sums_of_squares = squares.sum(1)

    def of_rows(rows: slice) -> np.ndarray:
        if all_valid:
            count = noise.shape[1]
            both_squares = np.add.outer(sums_of_squares[rows], sums_of_squares)
            sums = 0
        else:
            count = valid[rows] @ valid.T
            both_squares = squares[rows] @ valid.T + valid[rows] @ squares.T
            sums = centred[rows] @ valid.T - valid[rows] @ centred.T
        scatter = both_squares - 2 * products[rows] - sums**2 / count
        # Two equal rows leave a remainder of cancellation, which is no scatter.
        error = np.sqrt(np.where(scatter > 1e-13 * both_squares, scatter, 0) / (count - 1))
        return np.where(error <= np.add.outer(rounding[rows], rounding), 0, error)

    return _in_blocks((len(noise), len(noise)), of_rows)


def _leads(values: np.ndarray, slack: Slack | None, rows: slice) -> np.ndarray:
    """How far the model of each column is ahead of that of each of these rows, at the least."""
    lead = values - values[rows, None]
    return lead if slack is None else slack.less(slack.take((rows, None))).nearest_zero(lead)


def _statistics(
    values: np.ndarray, error: np.ndarray, intervals: OwnIntervals | None, slack: Slack | None
) -> np.ndarray:
    """By how many normal deviations the model of each row is beaten by that of each column.

    With `intervals`, that is exact near the verdict, which is enough to put the models in order.
    """
    if intervals is None:
        lead = _leads(values, slack, slice(None))
        return np.nan_to_num(lead / error, copy=False, nan=0, posinf=np.inf, neginf=-np.inf)
    doubt, better_sign, level = intervals
    pairs = max(len(values) * (len(values) - 1) // 2, 1)
    z = normal_quantile(1 - (1 - level) / pairs, doubt.error)
    worse = Extent.of(doubt, -better_sign, z)
    better = Extent.of(doubt, better_sign, z)
    by_sign_test = z_of_tail(np.maximum(2.0**-doubt.size, 1e-300))

    def of_rows(rows: slice) -> np.ndarray:
        lead = _leads(values, slack, rows)
        beaten = Extent._make(field[rows, None] for field in better)
        statistic = z * abs(lead) / reach_of_difference(worse, beaten, error[rows], z)
        by_signs = np.minimum(by_sign_test[rows, None], by_sign_test)
        statistic = np.where(error[rows] == 0, np.fmin(statistic, by_signs), statistic)
        exceeds_rounding = abs(lead) > doubt.noise[rows, None] + doubt.noise
        return np.nan_to_num(np.sign(lead) * statistic * exceeds_rounding)

    return _in_blocks(error.shape, of_rows)


def _statistics_of_steps(
    order: np.ndarray,
    beaten: np.ndarray,
    error: np.ndarray,
    intervals: OwnIntervals,
    slack: Slack | None,
) -> np.ndarray:
    """For each model that is dropped, `compare`'s p-value beside its rival, as a normal z."""
    contests = np.arange(order.shape[1])
    rival_models = np.empty_like(order[1:])
    for i, model in enumerate(order[1:], start=1):
        rival_models[i - 1] = order[beaten[model, order[:i], contests].argmax(0), contests]
    dropped = (order[1:], contests)
    rivals = (rival_models, contests)
    error_of_pairs = error[order[1:], rival_models, contests]
    pairing = Pairing(intervals.take(rivals).doubt, intervals.take(dropped).doubt, error_of_pairs)
    if slack is not None:
        slack = slack.take(rivals).less(slack.take(dropped))
        # The pairing is of the metric's own values, whichever way is better.
        slack = slack if intervals.better_sign > 0 else slack.negated()
    pvalues = pairing.pvalue(normal_quantile(intervals.level, error), slack)
    return z_of_tail(np.nan_to_num(pvalues, nan=1) / 2)


def elimination_order(beaten: np.ndarray, values: np.ndarray) -> tuple[list[int], list[float]]:
    """The models from the last one left to the first one dropped, and the statistics of those.

    `beaten[i, j]` is how clearly model j beats model i. A model whose rival has gone is beaten by
    no more than before, so it is looked at again only if it comes up. Looking at all at once would
    take cubic time among equal models.
    """
    worst_defeat = beaten.max(1)
    rival = beaten.argmax(1)
    left = np.argsort(values, kind="stable")
    is_gone = np.zeros(len(values), bool)
    dropped = []
    statistics = []
    while len(left) > 1:
        model = left[worst_defeat[left].argmax()]
        if is_gone[rival[model]]:
            rival[model] = left[beaten[model, left].argmax()]
            worst_defeat[model] = beaten[model, rival[model]]
            continue
        dropped.append(model)
        statistics.append(worst_defeat[model])
        is_gone[model] = True
        left = left[left != model]
    return [left[0], *dropped[::-1]], statistics[::-1]


def pvalues_from_steps(steps: Sequence[float] | np.ndarray) -> list[float]:
    """The models' p-values in `elimination_order`, from those of the steps that dropped them.

    A model can be dropped only after those behind it, so it gets the greatest of their p-values.
    """
    return [1.0, *np.maximum.accumulate(steps[::-1])[::-1]]


def holm(pvalues: np.ndarray) -> np.ndarray:
    """P-values corrected for their number, by Holm's method."""
    order = np.argsort(pvalues)
    stepped = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]
