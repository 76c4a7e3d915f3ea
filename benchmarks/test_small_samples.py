"""By simulation: whether intervals and tests hold their level on small samples."""

import warnings
from functools import partial

import jax
import numpy as np
import pytest
from jax import lax, random
from scipy import integrate, special, stats

import jaxmetrics as jm

TRIALS, METHODS = 1000, ("auto", "percentile")


def coins(rng, rate, rows):
    return np.ones((TRIALS, rows), int), (rng.random((TRIALS, rows)) < rate).astype(int)


def scores(rng, auc, positives, rows=200):
    y = np.tile(np.arange(rows) < positives, (TRIALS, 1))
    return y, 2**0.5 * special.ndtri(auc) * y + rng.normal(size=y.shape)


def accuracy(rng, rate, rows):
    return jm.accuracy_score, coins(rng, rate, rows), rate, lambda y, p: (y == p).mean(-1)


def recall(rng, positives=15):
    y = np.tile(np.arange(200) < positives, (TRIALS, 1))
    guess = rng.random(y.shape) < np.where(y, 0.9, 0.1)
    return jm.recall_score, (y, guess), 0.9, lambda y, p: (y & p).sum(-1) / y.sum(-1)


def f1(rng, positives, rows=200):
    y = rng.random((TRIALS, rows)) < (share := positives / rows)
    guess = rng.random(y.shape) < np.where(y, 0.8, 0.02)
    truth = 1.6 * share / (1.8 * share + 0.02 * (1 - share))
    return (
        jm.f1_score,
        (y, guess),
        truth,
        lambda y, p: 2 * (y & p).sum(-1) / (y.sum(-1) + p.sum(-1)),
    )


def by_ranks(y, score):
    positives = y.sum(-1)
    ranks = (stats.rankdata(score, axis=-1) * y).sum(-1) - positives * (positives + 1) / 2
    return ranks / (positives * (~y).sum(-1))


def auc(rng, positives, rows=200):
    return jm.roc_auc_score, scores(rng, 0.95, positives, rows), 0.95, by_ranks


def by_precisions(y, score):
    hits = np.take_along_axis(y, np.argsort(-score), -1)
    return (hits * hits.cumsum(-1) / np.arange(1, y.shape[-1] + 1)).sum(-1) / y.sum(-1)


def average_precision(rng, positives, rows=200):
    gap, share = 2**0.5 * special.ndtri(0.9), positives / rows

    def part(t):
        found = share * special.ndtr(gap - t)
        return stats.norm.pdf(t - gap) * found / (found + (1 - share) * special.ndtr(-t))

    truth = integrate.quad(part, -8, 12)[0]
    return jm.average_precision_score, scores(rng, 0.9, positives, rows), truth, by_precisions


def mean(rng, rows, is_lognormal):
    z = rng.normal(size=(TRIALS, rows))
    x, truth = (np.exp(z), np.exp(0.5)) if is_lognormal else (z**2, 1)
    return jm.summary.mean, (x,), truth, lambda x: x.mean(-1)


def clustered(rng, clusters, is_rate):
    """Twenty rows a cluster, which share half their variance."""
    shared = rng.normal(size=(TRIALS, clusters)).repeat(20, axis=1)
    z = (shared + rng.normal(size=shared.shape)) / 2**0.5
    if is_rate:
        return jm.accuracy_score, (z < np.inf, z < special.ndtri(0.8)), 0.8, None
    return jm.mean_absolute_error, (0 * z, z), (2 / np.pi) ** 0.5, None


SMALL = {
    "accuracy 0.98, 50 rows": partial(accuracy, rate=0.98, rows=50),
    "accuracy 0.99, 200 rows": partial(accuracy, rate=0.99, rows=200),
    "recall 0.9, 15 positives": recall,
    **{f"F1, about {n} positives in 200": partial(f1, positives=n) for n in (10, 20)},
    **{f"AP, {n} positives in 200": partial(average_precision, positives=n) for n in (10, 20)},
    **{f"AUC 0.95, {n} positives in 200": partial(auc, positives=n) for n in (10, 15, 20)},
    **{
        f"accuracy, {n} clusters": partial(clustered, clusters=n, is_rate=True) for n in (5, 10, 20)
    },
    **{f"MAE, {n} clusters": partial(clustered, clusters=n, is_rate=False) for n in (5, 10, 20)},
    "mean of 30 squared normals": partial(mean, rows=30, is_lognormal=False),
    "mean of 50 lognormals": partial(mean, rows=50, is_lognormal=True),
}


def in_each_trial(fn, *data):
    keys = random.split(random.key(0), TRIALS)
    return jax.device_get(jax.jit(partial(lax.map, lambda x: fn(*x)))((keys, *data)))


def by_scipy(statistic, *sample):
    with warnings.catch_warnings(action="ignore"):
        found = stats.bootstrap(
            sample, lambda *x, axis: statistic(*x), paired=True, n_resamples=1000, rng=0
        )
    return found.confidence_interval


@pytest.mark.parametrize("name", SMALL)
def test_coverage(fact, name):
    metric, data, truth, statistic = SMALL[name](np.random.default_rng(0))
    rows = {"clusters": np.arange(data[0].shape[1]) // 20} if "clusters" in name else {}

    def trial(key, *sample):
        return {x: jm.bootstrap(metric, *sample, key=key, method=x, **rows)[1:3] for x in METHODS}

    def measure():
        ends = in_each_trial(trial, *data)
        if statistic:
            ends["SciPy's BCa"] = np.transpose(
                [by_scipy(statistic, *x) for x in zip(*data, strict=True)]
            )
        if "AUC" in name:
            ends["`delong`"] = in_each_trial(lambda _, *x: jm.delong(*x)[1:3], *data)
        found = {
            k: (np.mean((a <= truth) & (truth <= b)), np.nanmean(b - a))
            for k, (a, b) in ends.items()
        }
        text = "; ".join(f"{k} {x:.1%} ({width:.3f})" for k, (x, width) in found.items())
        share, _ = found["auto"]
        least = 0.9 if "lognormal" in name else 0.91
        title = f"Coverage (width) of 95% intervals: {name}"
        yield title, text, f"at least {least:.0%}", share >= least

    fact(measure)


def equal_models(rng, rows, count, clusters=None):
    """Signed errors of equally good models. Within a cluster, each model has its own luck."""
    z = rng.normal(size=(count, TRIALS, rows))
    if clusters:
        z = (z + rng.normal(size=(count, TRIALS, clusters)).repeat(rows // clusters, 2)) / 2**0.5
    return z


def scored_by(z):
    y = np.broadcast_to(np.arange(z.shape[2]) % 2, z.shape[1:])
    return {
        jm.accuracy_score: (y, y ^ (z > 0.5)),
        jm.f1_score: (y, y ^ (z > 0.5)),
        jm.mean_absolute_error: (0.0 * y, z),
        jm.roc_auc_score: (y, y + z),
    }


SETTINGS = [(n, None) for n in (3, 5, 10, 20, 30)] + [(100, 5), (200, 10)]


def test_false_alarms(fact):
    def of_setting(rows, clusters):
        ids = clusters and np.arange(rows) // (rows // clusters)
        rng, paired, boards = np.random.default_rng(rows), [], []
        for metric, (y, models) in scored_by(equal_models(rng, rows, 5, clusters)).items():
            test = partial(jm.compare, metric, clusters=ids)
            found = in_each_trial(
                lambda key, *x, test=test: test(*x, key=key).pvalue, y, *models[:2]
            )
            paired.append(np.mean(found <= 0.05))
            with warnings.catch_warnings(action="ignore"):
                board = partial(jm.leaderboard, metric, y[0], clusters=ids, n_resamples=400)
                each = (board(dict(enumerate(models[:, i])), key=i) for i in range(TRIALS))
                boards.append(np.mean([any(p <= 0.05 for p in x.pvalues.values()) for x in each]))
        return max(paired), max(boards)

    def measure():
        found = np.transpose([of_setting(*x) for x in SETTINGS])
        names = [f"{k} clusters" if k else f"{n} rows" for n, k in SETTINGS]
        for what, shares in zip(("`compare`", "a leaderboard of five"), found, strict=True):
            text = ", ".join(f"{x:.1%} with {name}" for name, x in zip(names, shares, strict=True))
            title = f"True nulls that {what} rejects, at worst among accuracy, F1, MAE and AUC"
            yield title, text, "at most 7%", shares.max() <= 0.07

    fact(measure)


def test_power(fact):
    def measure():
        z, found = equal_models(np.random.default_rng(0), 500, 2), {}
        z[1] *= 1.25
        z[1] += 0.05
        for metric, (y, models) in scored_by(z).items():

            def trial(key, *x, metric=metric):
                return [jm.compare(metric, *x, key=key, method=m).pvalue <= 0.05 for m in METHODS]

            found[metric.__name__] = np.mean(in_each_trial(trial, y, *models), axis=1)
        text = ", ".join(f"`{k}` {a:.1%} and {b:.1%}" for k, (a, b) in found.items())
        met = all(a >= b - 0.03 for a, b in found.values())
        yield "Power of `compare` at n = 500, auto and percentile", text, "within 3 points", met

    fact(measure)


def test_the_cost_of_the_default(race):
    y, score = (x[0] for x in scores(np.random.default_rng(0), 0.8, 300, 1000))
    interval = partial(jm.bootstrap, jm.roc_auc_score, y, score, key=0)
    name = "the percentile method"
    peers = {name: partial(interval, method="percentile")}
    race("A bootstrap of ROC AUC, n = 10³", interval, peers, {name: 0.91}, unlike=peers)
