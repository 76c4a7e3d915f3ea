"""Which of many models cannot be told from the best, when the same rows chose the best."""

import numpy as np


def confidence_set_pvalues(values: np.ndarray, replicates: np.ndarray) -> np.ndarray:
    """The p-values of the model confidence set (Hansen, Lunde and Nason, 2011), by its range test.

    Higher `values` are better, and `replicates` has a column for each model. The model that is
    most clearly beaten is dropped, again and again. Each time its t-statistic is compared with the
    resamples' greatest among all pairs still in, so the choice of the best is allowed for. A model
    that no resample defines gets NaN.
    """
    pvalues = np.full(len(values), np.nan)
    usable = np.flatnonzero(np.isfinite(values) & (np.isfinite(replicates).sum(0) > 1))
    pvalues[values == -np.inf] = 0
    if not len(usable):
        return pvalues
    values = values[usable]
    noise = np.where(np.isfinite(replicates[:, usable]), replicates[:, usable] - values, np.nan)
    error = np.array([_deviation(noise - own[:, None]) for own in noise.T])
    lead = values[None] - values[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        beaten = np.nan_to_num(lead / error, nan=0, posinf=np.inf, neginf=-np.inf)
    # Each resample is part of the deviation that scales it, and the data must be too, or among
    # many pairs they stand out by its noise. The cap lies beyond any critical value.
    beaten /= np.sqrt(1 + (np.minimum(abs(beaten), 8) ** 2 - 1) / len(noise))

    left, dropped = list(np.argsort(values, kind="stable")), []
    while len(left) > 1:
        worst = beaten[np.ix_(left, left)].max(1)
        dropped.append((left.pop(int(worst.argmax())), worst.max()))

    # Backwards, so that each set of pairs adds one model's to the last.
    greatest, steps = np.zeros(len(noise)), []
    valid = ~np.isnan(noise[:, left[0]])
    for model, statistic in reversed(dropped):
        with np.errstate(divide="ignore", invalid="ignore"):
            t = abs(noise[:, left] - noise[:, [model]]) / error[model, left]
        greatest = np.fmax(greatest, np.where(np.isfinite(t), t, 0).max(1))
        counted = valid & ~np.isnan(noise[:, model])
        share = (1 + np.count_nonzero(greatest[counted] >= statistic * (1 - 1e-9))) / (
            1 + counted.sum()
        )
        steps.append(0.0 if statistic == np.inf else share)
        left.append(model)
    pvalues[usable[left]] = [1.0, *np.maximum.accumulate(steps[::-1])[::-1]]
    return pvalues


def _deviation(x: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, less its NaN."""
    known = ~np.isnan(x)
    count = known.sum(0)
    gaps = np.where(known, x - np.where(known, x, 0).sum(0) / np.maximum(count, 1), 0)
    return np.where(count > 1, np.sqrt((gaps**2).sum(0) / np.maximum(count - 1, 1)), np.nan)


def holm(pvalues: np.ndarray) -> np.ndarray:
    """P-values corrected for their number, by Holm's method."""
    order = np.argsort(pvalues)
    stepped = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]
