"""Many models on many data sets, and McNemar's test."""

from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scikit_posthocs
import sklearn.metrics as sk
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm
from jaxmetrics.resampling.shared_sizes import COMPILATION, shared_sizes

RNG = np.random.default_rng(0)
SCORES = pd.DataFrame((RNG.normal(size=(14, 4)) + np.arange(4) / 2).round(1), columns=list("abcd"))


def test_three_models_on_five_data_sets():
    scores = {
        "a": [0.9, 0.6, 0.8, 0.95, 0.7],
        "b": [0.8, 0.7, 0.8, 0.9, 0.5],
        "c": [0.7, 0.5, 0.4, 0.85, 0.6],
    }
    for hold in dict, pd.DataFrame, pl.DataFrame:
        ranking = jm.rank_models(hold(scores), higher_is_better=True)
        assert_allclose([ranking.statistic, ranking.critical_difference], [6, 1.4822864])
        assert ranking.mean_ranks == {"a": 1.3, "b": 1.9, "c": 2.8}
        assert ranking.tied_with_best == ("a", "b")
    reverse = jm.rank_models(pd.DataFrame(scores).to_numpy(), higher_is_better=False)
    assert list(reverse.mean_ranks.items()) == [(2, 1.2), (1, 2.1), (0, 2.7)]


@pytest.mark.thorough
def test_the_critical_differences_of_demsars_example():
    for level, gap in (0.95, 1.25), (0.9, 1.12):
        ranking = jm.rank_models(SCORES, higher_is_better=True, confidence_level=level)
        assert round(ranking.critical_difference, 2) == gap


def test_wilcoxon_with_holms_correction():
    untied = SCORES + np.random.default_rng(1).normal(size=SCORES.shape) / 10
    found = pd.DataFrame(jm.rank_models(untied, higher_is_better=True).pvalues)
    want = scikit_posthocs.posthoc_wilcoxon(untied.melt(), "value", "variable", p_adjust="holm")
    assert_allclose(found.loc[list(SCORES), list(SCORES)], want)


@pytest.mark.parametrize("scale", [1, 10, 1e-9])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_scores_that_differ_only_by_rounding_are_ties(scale, dtype):
    """All nine gaps are equal, so this is the sign test of 7 against 2."""
    scores = scale * np.array([[0.8] * 7 + [0.2] * 2, [0.7] * 7 + [0.3] * 2]).T
    ranking = jm.rank_models(scores.astype(dtype), higher_is_better=True)
    assert ranking.pvalues[0][1] == pytest.approx(2 * (1 + 9 + 36) / 2**9)
    alike = jm.rank_models({"a": [0.1 + 0.2, 0.5], "b": [0.3, 0.5]}, higher_is_better=True)
    assert alike.mean_ranks == {"a": 1.5, "b": 1.5}


def test_four_wins_are_not_significant():
    ranking = jm.rank_models({"a": [2] * 4, "b": [1] * 4}, higher_is_better=True)
    assert ranking.pvalue == 2 / 2**4 and ranking.tied_with_best == ("a", "b")


@pytest.mark.thorough
@pytest.mark.parametrize(("datasets", "models"), [(4, 2), (7, 2), (3, 3), (4, 3)])
def test_friedman_and_nemenyi_hold_their_level_over_all_small_tables(datasets, models):
    rows = product(permutations(range(models)), repeat=datasets - 1)
    found = [jm.rank_models(np.array([range(models), *x]), higher_is_better=True) for x in rows]
    assert np.mean([x.pvalue <= 0.05 for x in found]) <= 0.05
    assert np.mean([len(x.tied_with_best) < models for x in found]) <= 0.05


def test_many_data_sets_against_scipy_and_scikit_posthocs():
    many = pd.DataFrame(
        (np.random.default_rng(1).normal(size=(300, 4)) + np.arange(4) / 12).round(1)
    )
    ranking = jm.rank_models(many, higher_is_better=True)
    assert_allclose([ranking.statistic, ranking.pvalue], stats.friedmanchisquare(*many.T.values))
    nemenyi = scikit_posthocs.posthoc_nemenyi_friedman(many)
    for a, b in combinations(many, 2):
        at_its_level = jm.rank_models(
            many, higher_is_better=True, confidence_level=1 - nemenyi[a][b]
        )
        gap = abs(ranking.mean_ranks[a] - ranking.mean_ranks[b])
        assert at_its_level.critical_difference == pytest.approx(gap, rel=1e-4)


@pytest.mark.parametrize("gaps", [[1, 1, -2, 3, 3, 4], [0, 1, 2, -3, 4, 5], [1, -1, 0], [3, 1, 2]])
def test_few_data_sets_with_ties_get_scipys_exact_test(gaps):
    ranking = jm.rank_models({"a": gaps, "b": [0] * len(gaps)}, higher_is_better=True)
    assert ranking.pvalues["a"]["b"] == pytest.approx(stats.wilcoxon(gaps).pvalue)


def test_identical_models_do_not_differ():
    ranking = jm.rank_models({"a": [1, 2], "b": [1, 2]}, higher_is_better=True)
    assert (ranking.statistic, ranking.pvalue, ranking.pvalues["a"]["b"]) == (0, 1, 1)


def test_scores_that_cannot_be_ranked():
    for cause, scores in {
        "Model 'a' has NaN or infinity in row 1": pl.DataFrame({"a": [1, None], "b": [1, 2]}),
        "two or more": {"a": [1, 2]},
        "a column for each model": [1, 2, 3],
        "'name' must hold numbers": pd.DataFrame({"name": ["x", "y"], "a": [1, 2]}),
    }.items():
        with pytest.raises(ValueError, match=cause):
            jm.rank_models(scores, higher_is_better=True)


METRICS = {"auc": jm.roc_auc_score, "ap": jm.average_precision_score}


def dataset(n):
    y = np.arange(n) % 2
    return y, {name: RNG.normal(size=n) + y * gain for name, gain in (("poor", 0), ("good", 3))}


DATASETS = {f"set {n}": dataset(n) for n in (60, 90, 200)}


def test_a_benchmark_is_a_leaderboard_for_each_data_set_and_a_ranking_for_each_metric():
    shares = []
    study = jm.benchmark(METRICS, DATASETS, key=0, progress=shares.append)
    assert shares == sorted(shares) and shares[-1] == 1
    assert study.leaderboards["set 90"] == jm.leaderboard(METRICS, *DATASETS["set 90"], key=0)
    scores = pd.DataFrame(
        [{k: sk.roc_auc_score(y, x) for k, x in models.items()} for y, models in DATASETS.values()]
    )
    assert study.rankings["auc"] == jm.rank_models(scores, higher_is_better=True)
    table = study.to_pandas().query("metric == 'auc'")
    assert_allclose(table.value, scores[["good", "poor"]].values.ravel())
    assert table.tied_with_best.tolist() == [True, False] * 3


@pytest.mark.thorough
def test_a_data_set_has_its_own_rows_and_frames():
    y, models = DATASETS["set 200"]
    kept = np.arange(200) < 150
    study = jm.benchmark(METRICS, {"one": (y, pl.DataFrame(models), {"where": kept})}, key=0)
    want = sk.roc_auc_score(y[kept], models["poor"][kept])
    assert study.leaderboards["one"]["poor"]["auc"].value == pytest.approx(want)
    assert study.rankings == {}


@pytest.mark.thorough
def test_an_undefined_data_set_and_a_broken_model_do_not_lose_the_rest():
    datasets = DATASETS | {"flat": (np.zeros(60), DATASETS["set 60"][1])}
    datasets = {name: (y, x | {"broken": y * np.nan}) for name, (y, x) in datasets.items()}
    with pytest.warns(UserWarning) as said:
        study = jm.benchmark(METRICS, datasets, key=0, on_error="skip")
    text = "\n".join(str(x.message) for x in said)
    assert "Data set 'flat': Model 'good': 'auc'" in text and "a 'auc' on ['flat']" in text
    assert study.rankings["auc"].mean_ranks == {"good": 1, "poor": 2, "broken": 3}
    assert "Set aside: Data set 'set 60': Model 'broken'" in str(study)
    with pytest.raises(ValueError, match=r"^Data set 'set 60': Model 'broken'"):
        jm.benchmark(METRICS, datasets, key=0)


@pytest.mark.thorough
def test_a_model_ranks_last_where_only_it_is_undefined():
    fair = [1, 1] + [0, 1] * 19
    datasets = {i: ([0, 1] * 20, {"lazy": [0, i < 2] * 20, "fair": fair}) for i in range(8)}
    with pytest.warns(jm.UndefinedMetricWarning):
        study = jm.benchmark(jm.precision_score, datasets, key=0, n_resamples=50)
    assert study.rankings["precision_score"].mean_ranks == {"fair": 1.25, "lazy": 1.75}


def test_data_sets_share_a_compiled_size_while_padding_costs_less_than_compiling():
    lengths = [100, 900, 0, 3000, 60_000]
    assert shared_sizes(lengths, 1) == [65536, 65536, 0, 65536, 65536]
    assert shared_sizes(lengths, COMPILATION // 10_000) == [4096, 4096, 0, 4096, 65536]
    assert shared_sizes(lengths, COMPILATION) == [128, 1024, 0, 4096, 65536]


def test_data_sets_that_do_not_fit():
    y, models = DATASETS["set 60"]
    for cause, entry in {
        r"'odd' differs in \['good'\]": (y, {"poor": y}),
        "'odd' must be": (y, y),
        "may end with": (y, models, {"weights": y}),
        "^Data set 'odd': clusters has shape": (y, models, {"clusters": [0]}),
    }.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            jm.benchmark(METRICS, {"fine": (y, models), "odd": entry}, key=0)


def test_mcnemar():
    """Of 30 rows both get 14 right, only a gets 9, only b gets 2, and neither gets 5."""
    y = np.array(["cat", "dog", "fox"] * 10)
    right = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [14, 9, 2, 5], axis=0)
    a, b = np.where(right.T, y, [["owl"], ["elk"]])
    result = jm.mcnemar_test(pd.Series(y), pl.Series(a), b)
    assert_allclose([result.difference, result.pvalue], [7 / 30, 2 * (1 + 11 + 55) / 2**11])
    error = np.sqrt(12 - 49 / 32) / 32
    assert_allclose(result[1:3], 7 / 32 + np.array([-1, 1]) * 1.959964 * error, rtol=1e-6)
    assert jm.mcnemar_test(y, a, b, exact=False).pvalue == pytest.approx(stats.chi2.sf(36 / 11, 1))
    assert jm.mcnemar_test(y, a, a)[::3] == (0, 1)
    kept = np.arange(30) % 3 > 0
    assert jm.mcnemar_test(y, a, b, where=kept) == jm.mcnemar_test(y[kept], a[kept], b[kept])
    with pytest.raises(ValueError, match=r"Model b.*same number"):
        jm.mcnemar_test(y, a, b[1:])


def test_mcnemar_of_probabilities():
    y, a, b = [1, 1, 1, 0], [0.9, 0.8, 0.7, 0.6], [0.6, 0.6, 0.9, 0.7]
    assert jm.mcnemar_test(y, a, b, form="y_proba", threshold=0.65)[::3] == (0.75, 0.25)
