"""The speed of the bootstrap, and by simulation, whether intervals and tests keep their word."""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rapidstats
import sklearn.metrics as sk
from jax import lax, random
from scipy import special, stats

import jaxmetrics as jm
from benchmarks.inputs import binary, for_jax, for_polars

N, TRIALS = 1000, 2000
RATE, GAP = 0.3, 1.0


def test_bootstrap(race):
    data = binary(10**5)
    by_scipy = partial(
        stats.bootstrap, data, sk.roc_auc_score, paired=True, method="percentile", batch=10, rng=0
    )
    peers = {
        "rapidstats": lambda: rapidstats.Bootstrap(1000, method="percentile", seed=0).roc_auc(
            *for_polars(*data)
        )[::2],
        "SciPy": lambda: tuple(by_scipy(n_resamples=1000).confidence_interval),
    }
    ours = partial(lambda *x: jm.bootstrap(jm.roc_auc_score, *x, key=0)[1:3], *for_jax(*data))
    title = "1000 bootstrap resamples of ROC AUC, n = 10⁵"
    race(title, ours, peers, {"rapidstats": 8, "SciPy": 20}, rtol=1e-3, rounds=5)


def test_leaderboard(fact):
    def measure():
        (y, scores), start = binary(10**5, (50,)), time.perf_counter()
        metrics = {"auc": jm.roc_auc_score, "loss": jm.log_loss}
        board = jm.leaderboard(metrics, y, {str(i): s for i, s in enumerate(scores)}, key=0)
        seconds = time.perf_counter() - start
        assert board["7"]["auc"].value == pytest.approx(sk.roc_auc_score(y, scores[7]))
        yield (
            "A leaderboard of 50 models by AUC and log loss, n = 10⁵",
            f"{seconds:.0f} s",
            "",
            True,
        )

    fact(measure)


def sample(key):
    """Labels, two equally good scores, and normal errors that share half their variance in tens."""
    a, b, c = random.split(key, 3)
    y = random.bernoulli(a, RATE, (N,))
    shared, first, second = random.normal(b, (3, N)) * 0.5**0.5
    clustered = first + random.normal(c, (N // 10,)).repeat(10) * 0.5**0.5
    return y, GAP * y + shared + first, GAP * y + shared + second, clustered


def test_coverage_and_size(fact):
    auc, mae = special.ndtr(GAP / 2**0.5), (2 / np.pi) ** 0.5
    hits, alarms = RATE * special.ndtr(GAP / 2), (1 - RATE) * special.ndtr(-GAP / 2)
    f1 = 2 * hits / (RATE + hits + alarms)

    def trial(key):
        key, draws = random.split(key)
        (y, a, b, clustered), zero = sample(key), jnp.zeros(N)
        bootstrap, compare = partial(jm.bootstrap, key=draws), partial(jm.compare, key=draws)
        intervals = {
            "AUC": (bootstrap(jm.roc_auc_score, y, a), auc),
            "F1": (bootstrap(jm.f1_score, y, a > GAP / 2), f1),
            "MAE": (bootstrap(jm.mean_absolute_error, GAP * y, a), mae),
            "clustered MAE": (
                bootstrap(jm.mean_absolute_error, zero, clustered, clusters=jnp.arange(N) // 10),
                mae,
            ),
            "DeLong": (jm.delong(y, a), auc),
        }
        tests = {
            "AUC": compare(jm.roc_auc_score, y, a, b),
            "F1": compare(jm.f1_score, y, a > GAP / 2, b > GAP / 2),
            "MAE": compare(jm.mean_absolute_error, GAP * y, a, b),
            "DeLong": jm.delong_test(y, a, b),
        }
        covered = {
            name: (x.low <= true) & (true <= x.high) for name, (x, true) in intervals.items()
        }
        return covered, {name: x.pvalue < 0.05 for name, x in tests.items()}

    def measure():
        outcomes = jax.jit(partial(lax.map, trial))(random.split(random.key(0), TRIALS))
        titles = "95% intervals that cover the truth", "True nulls rejected at 0.05"
        for title, found, low in zip(titles, outcomes, (93, 3), strict=True):
            shares = {name: 100 * x.mean() for name, x in found.items()}
            text = ", ".join(f"{name} {x:.1f}%" for name, x in shares.items())
            met = all(low <= x <= low + 4 for x in shares.values())
            yield f"{title}, {TRIALS} trials of n = {N}", text, f"{low} to {low + 4}%", met

    fact(measure)
