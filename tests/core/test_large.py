"""Float32 stays within 1e-5 of float64 at sizes where plain sums do not."""

import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from scipy import special

import jaxmetrics as jm
from jaxmetrics.kernels.dispatch import as_accelerator
from tests.matrix import assert_same
from tests.oracles import oracle_for

N = 10**7
pytestmark = pytest.mark.optimised


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_regression_at_ten_million():
    rng = np.random.default_rng(0)
    y = 1e4 + rng.standard_normal(N, np.float32)
    p, w = y + rng.standard_normal(N, np.float32) / 2, rng.random(N, np.float32)
    wide, narrow = np.float64([y, p]), (jnp.asarray(y), jnp.asarray(p))
    for name in (
        "r2_score",
        "explained_variance_score",
        "mean_squared_log_error",
        "pearson_corrcoef",
    ):
        assert_same(
            getattr(jm, name)(*narrow, sample_weight=w),
            oracle_for(name)(*wide, sample_weight=np.float64(w)),
        )
    for name in "mean_squared_error", "median_absolute_error", "max_error":
        assert_same(getattr(jm, name)(*narrow), getattr(sk, name)(*wide))


@pytest.mark.parametrize("accelerator", [False, True])
@pytest.mark.thorough
def test_weighted_counts_at_ten_million(accelerator):
    rng = np.random.default_rng(1)
    y, p, w = rng.integers(0, 7, N), rng.integers(0, 7, N), np.full(N, 0.1, np.float32)
    with as_accelerator(accelerator):
        got = jm.confusion_matrix(jnp.asarray(y), p, sample_weight=w, num_classes=7)
    assert_same(got, np.bincount(7 * y + p).reshape(7, 7) * np.float64(w[0]))


@pytest.mark.parametrize(("n", "weighted"), [(N, False), (10**6 + 3, True)])
@pytest.mark.thorough
def test_ranking(n, weighted):
    rng = np.random.default_rng(2)
    y = rng.random(n) < 0.3
    s, w = (
        np.float32(special.expit(rng.normal(size=n) + y)),
        np.float32(rng.random(n)) if weighted else None,
    )
    for name in "roc_auc_score", "average_precision_score":
        got = getattr(jm, name)(jnp.asarray(y), jnp.asarray(s), sample_weight=w)
        assert_same(got, getattr(sk, name)(y, s, sample_weight=np.float64(w) if weighted else None))
