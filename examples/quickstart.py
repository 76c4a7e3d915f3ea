"""Train on a metric, check every regression metric, and score 1000 classifiers in one call."""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from sklearn import datasets, metrics, preprocessing

import jaxmetrics as jm

SHARED = """explained_variance_score max_error mean_absolute_error mean_squared_error
root_mean_squared_error mean_squared_log_error root_mean_squared_log_error median_absolute_error
mean_absolute_percentage_error r2_score mean_poisson_deviance mean_gamma_deviance
mean_tweedie_deviance mean_pinball_loss d2_tweedie_score d2_pinball_score d2_absolute_error_score"""
BEYOND = """sum_squared_error huber_loss log_cosh_loss pearson_corrcoef spearman_corrcoef
concordance_corrcoef symmetric_mean_absolute_percentage_error
weighted_mean_absolute_percentage_error"""


def timed(fn):
    start = time.perf_counter()
    result = jax.block_until_ready(fn())
    return result, time.perf_counter() - start


def regression():
    x, y = datasets.load_diabetes(return_X_y=True)
    x, y = jnp.asarray(np.c_[preprocessing.scale(x), np.ones(len(x))]), jnp.asarray(y)

    @jax.jit
    def step(w):
        loss, slope = jax.value_and_grad(lambda w: jm.huber_loss(y, x @ w, delta=50.0))(w)
        return w - 0.3 * slope, loss

    print("A linear model of diabetes progression, by gradient descent on jm.huber_loss")
    w = jnp.zeros(x.shape[1])
    for i in range(201):
        w, loss = step(w)
        if i % 50 == 0:
            print(f"  step {i:3}  loss {loss:7.1f}")

    p = x @ w
    print(f"\n{'':42}{'jaxmetrics':>14}{'scikit-learn':>14}")
    for name in SHARED.split():
        ours, theirs = getattr(jm, name)(y, p), getattr(metrics, name)(np.float64(y), np.float64(p))
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
        print(f"{name:42}{ours:14.6g}{theirs:14.6g}")
    for name in BEYOND.split():
        print(f"{name:42}{getattr(jm, name)(y, p):14.6g}{'-':>14}")


def thousand_classifiers():
    x, y = datasets.load_breast_cancer(return_X_y=True)
    directions = np.random.default_rng(0).normal(size=(1000, x.shape[1]))
    scores = (directions @ preprocessing.scale(x).T).astype(np.float32)

    all_at_once = jax.jit(jax.vmap(jm.roc_auc_score, in_axes=(None, 0)))
    call = partial(all_at_once, jnp.asarray(y), jnp.asarray(scores))
    (_, first), (ours, warm) = timed(call), timed(call)
    theirs, loop = timed(lambda: [metrics.roc_auc_score(y, row) for row in scores])
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    print(
        f"\nThe exact ROC AUC of 1000 random linear classifiers on {len(y)} breast-cancer biopsies"
    )
    print(f"  one vmap of jaxmetrics  {warm * 1e3:8.1f} ms  (first call, compiling: {first:.1f} s)")
    print(f"  a loop of scikit-learn  {loop * 1e3:8.1f} ms  ({loop / warm:.0f} times as long)")
    print(f"  the best scores {ours.max():.6f} here, and {max(theirs):.6f} there")


if __name__ == "__main__":
    regression()
    thousand_classifiers()
