"""Which of many models cannot be told from the best, when the same rows chose the best."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxmetrics.core.intervals import Basis, Spread, freedom_of, noise_of, normal_of, special_of
from jaxmetrics.kernels.threads import on_all_cores

MAX_MODELS = 5000  # The verdict holds a few tables with an entry for each pair.
BLOCK = 2**16  # So many numbers stay in the cache.


def require_few_models(count: int) -> None:
    if count > MAX_MODELS:
        raise ValueError(
            f"Ties with the best are found among at most {MAX_MODELS:,} models, not {count:,}. "
            "Choose some first, by evaluate without a key."
        )


def confidence_set_pvalues(
    values: np.ndarray, replicates: np.ndarray, basis: Basis | None = None
) -> np.ndarray:
    """The p-values of the model confidence set (Hansen, Lunde and Nason, 2011), by its range test.

    Higher `values` are better, and `replicates` has a column for each model. The model that is
    most clearly beaten is dropped, again and again. Each time its t-statistic is compared with the
    resamples' greatest among all pairs still in, so the choice of the best is allowed for. With a
    `basis`, each statistic allows for a small sample, as in `compare`. A model that no resample
    defines gets NaN.
    """
    pvalues = np.full(len(values), np.nan)
    usable = np.flatnonzero(np.isfinite(values) & (np.isfinite(replicates).sum(0) > 1))
    pvalues[values == -np.inf] = 0
    if not len(usable):
        return pvalues
    values, replicates = values[usable], replicates[:, usable]
    noise = np.where(np.isfinite(replicates), replicates - values, np.nan).T
    with np.errstate(all="ignore"):
        own = None if basis is None else Basis(*(x[usable] for x in basis))
        error = errors_of_gaps(noise, 0 * values if own is None else noise_of(own, values))
        beaten = _statistics(values, replicates, error, own)
        order, statistics = elimination_order(beaten, values)
        del beaten
        unit = np.nanmax(abs(noise)) or 1  # So that float32 holds them.
        scales = np.where(error > 0, unit / error, 0).astype(np.float32)[np.ix_(order, order)]
    noise, steps = (noise[order] / unit).astype(np.float32), []
    # Each step adds one model's pairs to those of the last.
    so_far = np.fmax.accumulate(_greatest_gaps(noise, scales))
    for i, (statistic, greatest) in enumerate(zip(statistics, so_far[1:], strict=True), start=1):
        counted = greatest[~np.isnan(noise[0] + noise[i])]
        # Each resample is part of the error that scales it, and the data must be too, or among
        # many pairs they stand out by its noise. The cap lies beyond any critical value.
        seen = statistic / np.sqrt(1 + (min(abs(statistic), 8) ** 2 - 1) / len(greatest))
        share = (1 + int(np.count_nonzero(counted >= seen * (1 - 1e-6)))) / (1 + len(counted))
        if own is not None:
            # Resamples of a handful of units never stray far, so Bonferroni's bound takes over.
            alone = min(2 * special_of(values).ndtr(-statistic), 1)
            doubt = min(6 / min(own.size[order[0]], own.size[order[i]]), 1) ** 2
            share = max(share, alone, share + doubt * (min(alone * i * (i + 1) / 2, 1) - share))
        steps.append(0.0 if statistic == np.inf else share)
    pvalues[usable[order]] = pvalues_from_steps(steps)
    return pvalues


def _in_blocks(shape: tuple[int, int], of_rows: Callable[[slice], np.ndarray]) -> np.ndarray:
    """A table, of which all cores fill in a few rows at a time."""
    table, size = np.empty(shape), max(BLOCK // shape[0], 1)

    def fill(start: int) -> None:
        with np.errstate(all="ignore"):
            table[start : start + size] = of_rows(slice(start, start + size))

    on_all_cores(fill, range(0, shape[0], size))
    return table


def _greatest_gaps(noise: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """For each model and resample, its greatest scaled gap from any model before it."""
    size = max(4 * BLOCK // noise.shape[1], 1)

    def of_model(i: int) -> np.ndarray:
        greatest = np.zeros(noise.shape[1], noise.dtype)
        for start in range(0, i, size):
            others = slice(start, min(start + size, i))
            gaps = noise[others] - noise[i]
            gaps *= scales[i, others, None]
            np.fmax(greatest, np.fmax.reduce(np.abs(gaps, out=gaps)), out=greatest)
        return greatest

    def of_rows(rows: slice) -> np.ndarray:
        return np.array([of_model(i) for i in range(len(noise))[rows]])

    return _in_blocks((len(noise), noise.shape[1]), of_rows).astype(noise.dtype)


def errors_of_gaps(noise: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """For each pair of rows, the standard deviation of their difference, where both are known."""
    known = 1.0 * ~np.isnan(noise)
    x = np.nan_to_num(noise - np.nanmean(noise, 1, keepdims=True))
    products, squares, is_whole = x @ x.T, x * x, known.all()
    totals = squares.sum(1)

    def of_rows(rows: slice) -> np.ndarray:
        if is_whole:
            count, both, sums = len(x.T), np.add.outer(totals[rows], totals), 0
        else:
            count = known[rows] @ known.T
            both = squares[rows] @ known.T + known[rows] @ squares.T
            sums = x[rows] @ known.T - known[rows] @ x.T
        scatter = both - 2 * products[rows] - sums**2 / count
        error = np.sqrt(np.where(scatter > 1e-13 * both, scatter, 0) / (count - 1))
        return np.where(error <= np.add.outer(rounding[rows], rounding), 0, error)

    return _in_blocks((len(x), len(x)), of_rows)


def _statistics(
    values: np.ndarray, replicates: np.ndarray, error: np.ndarray, basis: Basis | None
) -> np.ndarray:
    """By how many normal deviations the model of each row is beaten by that of each column."""
    if basis is None:
        lead = values[None] - values[:, None]
        return np.nan_to_num(lead / error, copy=False, nan=0, posinf=np.inf, neginf=-np.inf)
    rounding = noise_of(basis, values)
    step = Spread.of(replicates).step(rounding)
    step = np.where(step > 0, step, step.max())  # What never varies lies on the others' grid.
    by_signs = -special_of(values).ndtri(np.maximum(2.0**-basis.size, 1e-300))

    def of_rows(rows: slice) -> np.ndarray:
        def paired(combine: np.ufunc, x: np.ndarray) -> np.ndarray:
            return combine.outer(x[rows], x)

        lead = values - values[rows, None]
        t = np.maximum(abs(lead) - paired(np.minimum, step) / 2, 0) / error[rows]
        t /= np.sqrt(paired(np.maximum, basis.inflation))
        z = normal_of(t, freedom_of(paired(np.minimum, basis.size)))
        z = np.where(error[rows] == 0, paired(np.minimum, by_signs), z)
        return np.nan_to_num(np.sign(lead) * z * (abs(lead) > paired(np.add, rounding)))

    return _in_blocks((len(values), len(values)), of_rows)


def elimination_order(beaten: np.ndarray, values: np.ndarray) -> tuple[list[int], list[float]]:
    """The models from the last one left to the first one dropped, and the statistics of those.

    A model whose rival has gone is beaten by no more than before, so it is looked at again only if
    it comes up. Looking at all at once would take cubic time among equal models.
    """
    worst, rival, left = beaten.max(1), beaten.argmax(1), np.argsort(values, kind="stable")
    order, statistics, is_gone = [], [], np.zeros(len(values), bool)
    while len(left) > 1:
        model = left[worst[left].argmax()]
        if is_gone[rival[model]]:
            rival[model] = left[beaten[model, left].argmax()]
            worst[model] = beaten[model, rival[model]]
            continue
        order.append(model)
        statistics.append(worst[model])
        left, is_gone[model] = left[left != model], True
    return [left[0], *order[::-1]], statistics[::-1]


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
