"""The speed of the bootstrap, and of leaderboards."""

import time
from functools import partial

import numpy as np
import pytest
import rapidstats
import sklearn.metrics as sk

import jaxmetrics as jm
from benchmarks.inputs import binary, for_jax, for_polars


def by_rapidstats(y, score):
    bootstrap = rapidstats.Bootstrap(1000, method="percentile", seed=0)
    return bootstrap.roc_auc(*for_polars(y, score))[::2]


def named(scores):
    return {str(i): x for i, x in enumerate(scores)}


def test_bootstrap(race):
    data = binary(10**5)
    peers = {"rapidstats": partial(by_rapidstats, *data)}
    ours = partial(lambda *x: jm.bootstrap(jm.roc_auc_score, *x, key=0)[1:3], *for_jax(*data))
    title = "1000 bootstrap resamples of ROC AUC, n = 10⁵"
    race(title, ours, peers, {"rapidstats": 14}, rtol=1e-3, rounds=5)


def test_twenty_models(race):
    y, scores = binary(10**5, (20,))

    def ours():
        board = jm.leaderboard(jm.roc_auc_score, y, named(scores), key=0)
        return [next(iter(board[str(i)].values()))[1:3] for i in range(20)]

    peers = {"rapidstats": partial(by_rapidstats, y, scores[0])}
    title = "A leaderboard of 20 models by AUC, n = 10⁵"
    race(title, ours, peers, {"rapidstats": 60}, share=20, rtol=1e-3, rounds=2)


def test_leaderboard(race):
    y, scores = binary(10**5, (50,))
    metrics = {"auc": jm.roc_auc_score, "loss": jm.log_loss}

    def ours():
        value = jm.leaderboard(metrics, y, named(scores), key=0)["7"]["auc"].value
        assert value == pytest.approx(sk.roc_auc_score(y, scores[7]))

    race("A leaderboard of 50 models by AUC and log loss, n = 10⁵", ours, {}, {}, rounds=2)


def test_two_thousand_models(race):
    """rapidstats takes 20 of the models and finds no ties, and its time is multiplied up."""
    y, scores = binary(1000, (2000,))
    resampled = rapidstats.Bootstrap(200, method="percentile", seed=0)

    def ours():
        board = jm.leaderboard(jm.roc_auc_score, y, scores, model_axis=0, key=0, n_resamples=200)
        return [board[i]["roc_auc_score"].value for i in range(2000)]

    peers = {"rapidstats": lambda: [resampled.roc_auc(*for_polars(y, x))[1] for x in scores[:20]]}
    title = "A leaderboard of 2000 models by AUC with 200 resamples, n = 1000"
    race(title, ours, peers, {}, share=100, rounds=2)


def test_growth_with_the_models(fact):
    def seconds(fn, rows, models, **options):
        y, scores = binary(rows, (models,))
        times = []
        for _ in range(3):
            start = time.perf_counter()
            fn(jm.roc_auc_score, y, scores, model_axis=0, **options)
            times.append(time.perf_counter() - start)
        return min(times)

    def measure():
        few, many = (seconds(jm.evaluate, 1000, x) for x in (2000, 20_000))
        what = "Ten times the models: `evaluate` of 20,000 against 2000, n = 1000"
        yield what, f"{many / few:.1f}× the time", "at most 15×", many < 15 * few
        few, many = (seconds(jm.leaderboard, 1000, x, key=0, n_resamples=200) for x in (2000, 5000))
        what = "A leaderboard of 2000 models with 200 resamples, n = 1000"
        yield what, f"{few:.1f} s", "under 5 s", few < 5
        what = "The same with 5000 models, which have 6.25 times the pairs"
        yield what, f"{many / few:.1f}× the time", "at most 6.25×", many < 6.25 * few

    fact(measure)


def test_clustered_comparison(race):
    (y, scores), rng = binary(10**6, (2,)), np.random.default_rng(1)
    rows = {
        "sample_weight": rng.random(10**6, np.float32),
        "clusters": rng.integers(0, 10**5, 10**6),
    }
    ours = partial(jm.compare, jm.roc_auc_score, y, *scores, key=0, **rows)
    race("A weighted `compare` of AUC, n = 10⁶ in 10⁵ clusters", ours, {}, {}, rounds=2)
