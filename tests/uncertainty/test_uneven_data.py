"""The default intervals where few rows carry the result. `make coverage` measures their level."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm
from jaxmetrics.core import runner

thorough = pytest.mark.thorough
bootstrap = partial(jm.bootstrap, key=0, n_resamples=400)
RNG = np.random.default_rng(0)

# Classes of 300, 100 and 5 rows, with recalls of 0.8, 0.8 and 1.
CLASSES = np.repeat([0, 1, 2], [300, 100, 5])
GUESSES = np.where(np.arange(405) % 5 + (CLASSES == 2), CLASSES, 2)
FIVE_OF_FIVE = stats.binomtest(5, 5).proportion_ci().low
RECALLS = partial(jm.recall_score, average=None)


def test_one_light_error_says_little_of_the_heavy_rows():
    weights = np.r_[[100] * 10, [1] * 490]
    interval = partial(bootstrap, jm.accuracy_score, np.ones(500), sample_weight=weights)
    # 3.69 further rows of weight 100, beside a total of 1490.
    want = np.exp(-3.69 * 100 / 1490)
    assert interval(np.ones(500)).low == pytest.approx(want, abs=0.001)
    assert interval(np.arange(500) < 499).low == pytest.approx(want, abs=0.002)


@thorough
@pytest.mark.parametrize("metric", [jm.matthews_corrcoef, jm.cohen_kappa_score])
def test_two_rare_labels_that_never_meet_need_not_repel(metric):
    rows = np.arange(200)
    interval = bootstrap(metric, rows < 10, rows >= 190)
    with_two_hits = metric(np.r_[rows < 10, 1, 1], np.r_[rows >= 190, 1, 1])
    assert -0.1 < interval.low < interval.value < 0 < with_two_hits < interval.high < 0.35


@thorough
def test_a_cost_allows_for_the_dear_error_that_was_not_seen():
    rows = np.arange(200)
    cost = partial(jm.cost_sensitive_error, cost_matrix=[[0, 1], [100, 0]])
    assert bootstrap(cost, rows < 20, rows < 30).high > 3 * 100 / 200


MEANS_OF_RECALLS = {
    "balanced accuracy": (jm.balanced_accuracy_score, {}),
    "macro recall": (partial(jm.recall_score, average="macro"), {}),
    "groups": (jm.grouped(jm.accuracy_score, average="macro"), {"groups": CLASSES}),
    "a formula": (jm.derived(jnp.mean, RECALLS), {}),
}


@thorough
@pytest.mark.parametrize("name", MEANS_OF_RECALLS)
def test_a_mean_is_no_surer_than_its_smallest_part(name):
    metric, options = MEANS_OF_RECALLS[name]
    interval = bootstrap(metric, CLASSES, GUESSES, **options)
    assert interval.low == pytest.approx((0.8 + 0.8 + FIVE_OF_FIVE) / 3, abs=0.01)
    assert interval.high < 0.91


@thorough
def test_the_worst_class_may_be_one_that_looks_perfect():
    assert bootstrap(jm.derived(jnp.min, RECALLS), CLASSES, GUESSES).low < 0.55


@thorough
def test_weights_that_go_by_class_leave_each_recall_as_sure_as_it_was():
    weighted = bootstrap(RECALLS, CLASSES, GUESSES, sample_weight=np.array([1, 3, 60])[CLASSES])
    assert_allclose(weighted[1:3], bootstrap(RECALLS, CLASSES, GUESSES)[1:3], atol=0.005)
    assert weighted.low[2] == pytest.approx(FIVE_OF_FIVE)


@thorough
def test_a_decayed_stream_rests_on_its_recent_rows():
    stream = jm.stream(jm.accuracy_score, key=0)
    for _ in range(30):
        stream = stream.decay(0.8).update(np.ones(16, int), np.ones(16, int))
    # It weighs 80 fresh rows, and is as good as 144 equal ones.
    assert 0.025 ** (1 / 70) < stream.intervals(host=True).low < 0.025 ** (1 / 144)


@thorough
def test_a_stored_stream_and_a_trace_allow_for_heavy_rows_too():
    weights = np.r_[[100.0] * 10, [1] * 490]
    y, guess = np.ones(500, int), 1 * (np.arange(500) < 499)
    empty = jm.stream(jm.accuracy_score, key=0)
    stored = empty.update(y, guess, sample_weight=weights).to_state_dict()
    assert 0.65 < jax.jit(jm.Stream.intervals)(empty.from_state_dict(stored)).low < 0.85


@thorough
def test_clusters_that_mean_nothing_cost_only_degrees_of_freedom():
    y = np.arange(2000) % 3 == 0
    score = 1.8 * y + RNG.normal(size=2000)
    clusters = np.arange(2000) % 10
    plain = bootstrap(jm.roc_auc_score, y, score)
    clustered = bootstrap(jm.roc_auc_score, y, score, clusters=clusters)
    assert clustered.high - clustered.low < 2 * (plain.high - plain.low)
    with_itself = jm.compare(jm.roc_auc_score, y, score, score, clusters=clusters, key=0)
    assert with_itself.pvalue == 1 and -0.01 < with_itself.low < 0 < with_itself.high < 0.01


@thorough
def test_a_monotone_function_has_the_transformed_interval():
    errors = RNG.normal(size=(30, 1))
    metrics = {
        "mse": jm.mean_squared_error,
        "rmse": jm.root_mean_squared_error,
        "psnr": partial(jm.peak_signal_noise_ratio, data_range=10),
    }
    intervals = bootstrap(metrics, 0 * errors, errors)
    mse = np.array(intervals["mse"][:3])
    assert_allclose(intervals["rmse"][:3], np.sqrt(mse))
    assert_allclose(intervals["psnr"][:3], 10 * np.log10(100 / mse[[0, 2, 1]]))
    metrics = {"loss": jm.cross_entropy, "perplexity": jm.perplexity}
    intervals = bootstrap(metrics, np.zeros(8, int), logits=np.c_[np.zeros(8), np.arange(8.0)])
    assert_allclose(intervals["perplexity"][:3], np.exp(intervals["loss"][:3]))


@thorough
def test_independent_rates_get_newcombes_difference():
    rows = np.arange(100)
    a, b = rows % 10 > 0, rows >= 30  # They are right on 90 and 70 rows, and both on 63.
    (low_a, high_a), (low_b, high_b) = (
        stats.binomtest(k, 100).proportion_ci(method="wilson") for k in (90, 70)
    )
    want = 0.2 - np.hypot(0.9 - low_a, high_b - 0.7), 0.2 + np.hypot(high_a - 0.9, 0.7 - low_b)
    test = partial(jm.compare, jm.accuracy_score, rows >= 0, a, b, key=0, n_resamples=4000)
    assert_allclose(test()[1:3], want, atol=0.005)
    assert test(confidence_level=1 - test().pvalue).low == pytest.approx(0, abs=0.001)


@thorough
def test_two_models_are_tied_as_compare_says():
    a, b = RNG.lognormal(size=(2, 40))
    board = jm.leaderboard(jm.mean_squared_error, 0 * a, {"a": a, "b": 1.5 * b}, key=0)
    test = jm.compare(jm.mean_squared_error, 0 * a, a, 1.5 * b, key=0)
    assert board.pvalues[board.models[1]] == pytest.approx(test.pvalue)


@thorough
@pytest.mark.parametrize(("outliers", "differ"), [(1, False), (2, False), (4, True)])
def test_one_or_two_outliers_may_be_luck(outliers, differ):
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    a[:outliers] = 100
    assert (jm.compare(jm.mean_squared_error, 0 * a, a, b, key=0).pvalue < 0.05) == differ


@thorough
def test_a_class_of_one_row_decides_no_comparison():
    y = np.r_[np.arange(200) % 10, 10]
    a = np.where(np.arange(201) % 7, y, 0)
    test = jm.compare(jm.balanced_accuracy_score, y, a, np.r_[a[:-1], 0], key=0)
    assert test.low < 0 < test.difference and test.pvalue > 0.2


@thorough
def test_each_stream_of_a_stack_has_its_own_bounds():
    empty = jm.stream(jm.grouped(jm.summary.mean, num_groups=2), key=0, n_resamples=50)
    values = jnp.array([RNG.random(40) < 0.5, 5 + RNG.normal(size=40)])
    update = partial(empty.update, groups=jnp.arange(40) % 2)
    stacked = jax.vmap(update)(values).intervals(host=True)
    assert_allclose(stacked.high, [update(x).intervals(host=True).high for x in values], rtol=1e-5)


@thorough
def test_listing_all_labels_keeps_every_resample_and_one_program(monkeypatch):
    f1 = partial(jm.f1_score, average="macro", zero_division=np.nan)
    y = np.r_[np.arange(8), RNG.integers(0, 2, 100)]
    guess = np.where(RNG.random(108) < 0.8, y, 0)
    listed = bootstrap(partial(jm.f1_score, average="macro", labels=range(8)), y, guess)
    assert listed.num_valid == 400
    assert_allclose(listed, bootstrap(f1, y, guess))

    f1 = partial(f1, labels=range(8))
    bootstrap(f1, y, guess)
    monkeypatch.delattr(runner._Program, "_trace")
    bootstrap(f1, np.where(y == 3, 0, y), np.where(guess == 3, 9, guess))


@thorough
def test_entropies_of_a_sparse_table_have_no_interval():
    classes, clusters = RNG.integers(0, 60, (2, 100))
    with pytest.warns(jm.UndefinedMetricWarning):
        assert np.isnan(bootstrap(jm.normalized_mutual_info_score, classes, clusters).low)
