"""What differs on a GPU or a TPU, as far as a CPU can stand in for one."""

import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from jax import lax

import jaxmetrics as jm
from jaxmetrics.core import devices
from jaxmetrics.kernels import divide
from jaxmetrics.kernels.dispatch import as_accelerator
from tests.matrix import assert_same

N = 41
LABELS, VALUES = np.arange(N) % 3, np.sqrt(np.arange(N), dtype=np.float32)
PERFECT = [
    *(
        (partial(fn, average=average, num_classes=3), LABELS, LABELS)
        for fn in (jm.f1_score, jm.jaccard_score)
        for average in ("macro", "weighted")
    ),
    *((fn, LABELS, LABELS) for fn in (jm.accuracy_score, jm.balanced_accuracy_score)),
    *((fn, LABELS, LABELS) for fn in (jm.matthews_corrcoef, jm.cohen_kappa_score)),
    *((fn, VALUES > 3, VALUES) for fn in (jm.roc_auc_score, jm.average_precision_score)),
    *((fn, VALUES, VALUES) for fn in (jm.r2_score, jm.pearson_corrcoef, jm.spearman_corrcoef)),
    (jm.kendall_tau, VALUES, VALUES),
    (jm.ndcg_score, VALUES[None], VALUES[None]),
    (jm.ndcg_score, LABELS[None], LABELS[None]),
    (partial(jm.ndcg_score, k=20), LABELS[None], LABELS[None]),
    (partial(jm.recall_at_k, k=N), LABELS[None] == 0, VALUES[None]),
]


@pytest.mark.thorough
@pytest.mark.parametrize("error", [-(2.0**-22), 2.0**-22])
def test_perfect_predictions_give_exactly_one_although_division_is_approximate(monkeypatch, error):
    def approximate(a, b):  # A product with the reciprocal, which for a power of two is exact.
        return lax.div(a, b) * jnp.where(abs(jnp.frexp(b)[0]) == 0.5, 1, 1 + error)

    monkeypatch.setattr(divide, "quotient", approximate)
    jax.clear_caches()
    try:
        with as_accelerator(True):
            assert jm.mean_absolute_error(jnp.zeros(3), jnp.full(3, 3.0)) != 3  # The error shows.
            assert [float(f(*map(jnp.asarray, data))) for f, *data in PERFECT] == [1] * len(PERFECT)
    finally:
        jax.clear_caches()


@pytest.mark.thorough
@pytest.mark.parametrize("bins", [64, 100])
def test_bins_widen_as_they_do_on_a_cpu(bins):
    rng = np.random.default_rng(0)
    batches = [
        (jnp.asarray(rng.random(50) < 0.4), jnp.asarray(0.3 + spread * rng.normal(size=50)))
        for spread in (1e-6, 1e-6, 1e-3, 1e-3, 1e4, 1)
    ]

    def streamed(accelerator):
        state = jm.stream(jm.roc_auc_score, bins=bins)
        with as_accelerator(accelerator):
            return [(state := state.update(*batch)).to_state_dict() for batch in batches]

    assert_same(streamed(True), streamed(False), rtol=0)


def test_a_few_long_rows_are_sorted_in_turn():
    rng = np.random.default_rng(0)
    y, scores = rng.random(2**15) < 0.3, rng.random((2, 2**15), np.float32).round(3)
    with as_accelerator(True):
        got = jax.vmap(jm.roc_auc_score, (None, 0))(jnp.asarray(y), jnp.asarray(scores))
    assert_same(got, np.array([sk.roc_auc_score(y, x) for x in scores]), rtol=1e-6)


def test_a_host_call_needs_no_cpu_backend(monkeypatch):
    monkeypatch.setattr(devices, "host_cpu", lambda: None)
    new_metric = jm.mean_metric(lambda y, p: y - p)  # A new metric, which nothing has compiled yet.
    assert new_metric([1e9 + 1.5, 3], [1e9, 1]) == 1.75


@pytest.mark.thorough
def test_a_host_call_leaves_the_default_device_alone():
    script = """
import jax, jaxmetrics as jm
from jaxmetrics.core import devices
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_default_device", jax.devices()[1])
jax.default_backend = lambda: "gpu"
assert devices.on_host(jax.numpy.ones, 2).device == jax.devices()[0]
assert jm.roc_auc_score([0, 1, 1], [0.2, 0.1, 0.4]) == 0.5
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
