"""The faster ways that large inputs, many models and frequent calls take give the same answers."""

from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.core.placement import HOT_AFTER
from jaxmetrics.resampling.parallel import Chunks
from tests.matrix import assert_same


@pytest.mark.parametrize("n", [2, 255, 256, 257, 1024, 1025, 4096])
def test_a_small_call_sorts_as_far_as_its_rows_reach(n):
    rng = np.random.default_rng(n)
    y, score = np.arange(n) % 2, rng.normal(size=n).round(1)
    assert jm.roc_auc_score(y, score) == pytest.approx(sk.roc_auc_score(y, score), rel=1e-12)


def test_a_frequent_call_keeps_its_answer_when_it_is_optimised():
    results = {jm.max_error([1, 2, 5], [1, 2.5, 2]) for _ in range(HOT_AFTER + 2)}
    assert results == {3}
    with pytest.raises(ValueError, match="y_pred holds NaN"):
        jm.max_error([1, 2, 5], [1, np.nan, 2])


def test_large_host_calls_from_several_threads():
    def error(i):
        return jm.mean_absolute_error(np.zeros(300_000 - i), np.full(300_000 - i, float(i)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(error, range(24))) == list(range(24))


@pytest.mark.optimised
def test_moments_about_a_sampled_pivot_keep_their_digits():
    n, rng = 2**17 + 3, np.random.default_rng(0)
    noise, place = rng.normal(size=n), np.arange(n)
    for truth in 1e5 + noise, np.sort(noise), noise + 1e6 * (place == 0), 1e3 * (place % 64 == 0):
        y, p = np.float32(truth), np.float32(truth + truth.std() * rng.normal(size=n))
        want = sk.r2_score(np.float64(y), np.float64(p))
        assert jm.r2_score(jnp.asarray(y), jnp.asarray(p)) == pytest.approx(want, abs=2e-6)
    assert jm.r2_score(jnp.full(n, 0.1), jnp.full(n, 0.2)) == 0


@pytest.mark.thorough
@pytest.mark.parametrize("put", [np.asarray, jnp.asarray], ids=["host", "device"])
@pytest.mark.exhaustive
def test_models_that_share_a_product_get_their_own_intervals(put):
    n, rng = 2**14, np.random.default_rng(0)
    y, weight = rng.random(n) < 0.3, put(rng.random(n))
    models = {str(i): put((0.2 * y + 0.1 + 0.6 * rng.random(n)).round(2)) for i in range(35)}
    metrics = {"auc": jm.roc_auc_score, "brier": jm.brier_score_loss}
    options = {"key": 3, "n_resamples": 20, "sample_weight": weight}
    board = jm.leaderboard(metrics, put(y), models, **options)
    for name in "0", "34":
        alone = jm.bootstrap(metrics, put(y), models[name], **options)
        assert_same(
            {k: x[:3] for k, x in board[name].items()}, {k: x[:3] for k, x in alone.items()}, 1e-6
        )


@pytest.mark.parametrize("models", [1, 50])
@pytest.mark.parametrize("n", [10, 10**5, 10**6, 10**7, 3 * 10**7])
def test_the_counts_held_at_once_stay_under_256_mb(n, models):
    chunks = Chunks.of(1000, n, n, models, threads=True)
    assert (1 + chunks.with_lanes) * chunks.at_once * chunks.numbers.shape[1] * n < 256e6
    assert chunks.numbers.ravel()[1:1001].tolist() == list(range(1000))
