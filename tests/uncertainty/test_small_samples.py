"""The default intervals and tests on few rows. Their coverage is measured in the benchmarks."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm

RNG = np.random.default_rng(0)


def test_ten_of_ten_gets_clopper_and_pearsons_interval():
    y = [1] * 10 + [0] * 90
    found = jm.bootstrap(jm.recall_score, y, y, key=0)
    assert_allclose(found[:3], [1, stats.binomtest(10, 10).proportion_ci().low, 1])
    assert jm.bootstrap(jm.recall_score, y, y, key=0, method="percentile")[:3] == (1, 1, 1)


def test_a_rate_is_near_wilsons_interval():
    found = jm.bootstrap(jm.accuracy_score, [1] * 200, [1] * 190 + [0] * 10, key=0)
    assert_allclose(found[1:3], stats.binomtest(190, 200).proportion_ci(method="wilson"), atol=3e-3)


@pytest.mark.thorough
def test_a_mean_of_booleans_is_a_rate():
    hit = jm.mean_metric(lambda y, p: y == p, name="hit")
    y, p = np.ones(20), 1.0 * (np.arange(20) > 0)
    want = jm.bootstrap(jm.accuracy_score, y, p, key=0)
    assert_allclose(jm.bootstrap(hit, y, p, key=0), want)
    assert_allclose(jm.bootstrap(hit, y, y, key=0).low, 0.025 ** (1 / 20))


def test_three_rows_get_the_sign_test():
    found = jm.compare(jm.accuracy_score, [1, 1, 1], [1, 1, 1], [0, 0, 0], key=0)
    assert found.pvalue == 0.25 and found.low < 0


@pytest.mark.thorough
def test_a_difference_of_means_is_near_the_paired_t_test():
    a, b = RNG.random((2, 12))
    found = jm.compare(jm.mean_absolute_error, 0 * a, a, b, key=0, n_resamples=4000)
    want = stats.ttest_rel(a, b)
    assert found.pvalue == pytest.approx(want.pvalue, rel=0.1)
    assert_allclose(found[1:3], want.confidence_interval(), atol=0.02)


def test_a_difference_from_an_undefined_value_is_nan():
    with pytest.warns(jm.UndefinedMetricWarning, match="a:"):
        found = jm.compare(jm.precision_score, [0, 1] * 50, [0] * 100, [0, 1] * 50, key=0)
    assert np.isnan(found).all()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("metric", "rows", "reason"),
    [
        (jm.max_error, 200, "an extreme has no interval"),
        (lambda y, p: abs(y - p).max(), 200, "an extreme has no interval"),
        (jm.expected_calibration_error, 200, "too large"),
        (jm.median_absolute_error, 4, "too few rows"),
    ],
)
def test_what_resampling_cannot_serve_is_refused_with_the_reason(metric, rows, reason):
    y, p = np.arange(rows) % 2, RNG.random(rows)
    with pytest.warns(jm.UndefinedMetricWarning, match=reason):
        found = jm.bootstrap(metric, y, p, key=0)
    assert found.value == pytest.approx(metric(y, p)) and np.isnan(found[1:3]).all()
    assert np.isfinite(jm.bootstrap(metric, y, p, key=0, method="percentile")).all()


@pytest.mark.thorough
def test_resamples_that_all_agree_are_no_proof_of_certainty():
    with pytest.warns(jm.UndefinedMetricWarning, match="All resamples agree"):
        assert np.isnan(jm.bootstrap(jm.mean_squared_error, [0, 0, 0], [2, 2, 2], key=0).low)
    y = np.arange(20) % 2
    assert 0.5 < jm.delong(y, y).low < 0.9 and jm.delong(y, y, method="wald").low == 1


@pytest.mark.thorough
@pytest.mark.parametrize("metric", [jm.roc_auc_score, jm.mean_squared_error])
def test_jit_and_vmap_give_the_hosts_interval(metric):
    y, scores = np.arange(40) % 2, np.float32(RNG.normal(size=(2, 40)) + np.arange(40) % 2)
    interval = partial(jm.bootstrap, metric, key=0, n_resamples=200)
    found = jax.jit(jax.vmap(interval, (None, 0)))(jnp.asarray(y), scores)
    assert_allclose(np.transpose(found), [interval(y, x) for x in scores], rtol=1e-3)


def test_an_unknown_method():
    with pytest.raises(ValueError, match="method"):
        jm.bootstrap(jm.accuracy_score, [0, 1], [0, 1], key=0, method="bca")
