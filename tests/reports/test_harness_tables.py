"""`benchmark` from an evaluation harness's table: scores with no truth, and repeated samples."""

import pickle
from functools import partial
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.metrics as sk
from scipy import stats

import jaxmetrics as jm

MEAN = {"s": jm.summary.mean}
COLUMNS = {"y_pred": "s", "model": "m", "dataset": "t", "row": "q", "higher_is_better": True}
N = 100


def harness(scores):
    """From {(model, task): an array of (questions, samples) or (questions,)}. NaN is no entry."""
    parts = []
    for (model, task), table in scores.items():
        table = np.reshape(table, (len(table), -1))
        q, i = np.nonzero(table == table)
        parts.append(pd.DataFrame({"m": model, "t": task, "q": q, "i": i, "s": table[q, i]}))
    return pd.concat(parts, ignore_index=True)


def study_of(table, metrics=MEAN, **options):
    return jm.benchmark(metrics, table, **COLUMNS | {"key": 0} | options)


def noise(seed, shape=N):
    return np.random.default_rng(seed).normal(size=shape)


def ragged(seed):
    """Whether each of two to four samples of each question is correct."""
    rng = np.random.default_rng(seed)
    is_present = np.arange(4) < rng.integers(2, 5, (N, 1))
    return np.where(is_present, rng.random((N, 4)) < rng.random((N, 1)), np.nan)


def test_each_task_counts_the_same():
    table = harness({(m, t): s for m in "ab" for t, s in {"x": [1, 1, 1, 0], "y": [0, 1]}.items()})
    overall = study_of(table).overall
    assert overall["a"]["s"].value == 0.625 and overall.tied_with_best == ("a", "b")
    assert 0 < overall["a"]["s"].low < 0.625 < overall["a"]["s"].high < 1
    assert study_of(table, key=None).overall["b"]["s"].value == 0.625


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_questions_count_the_same_however_many_samples_they_have(container):
    scores = {(m, t): ragged([ord(m), ord(t)]) for m in "ab" for t in "xy"}
    table = harness(scores).astype({"s": bool}).sample(frac=1, random_state=0)
    metrics = MEAN | {"p": partial(jm.pass_at_k, k=2), "own": jm.mean_metric(abs)}
    study = study_of(container(table), metrics, sample="i", key=None)
    for model in "ab":
        samples = np.concatenate([scores[model, task] for task in "xy"])
        failures = zip((samples == 0).sum(1), (samples >= 0).sum(1), strict=True)
        passes = np.mean([1 - comb(wrong, 2) / comb(n, 2) for wrong, n in failures])
        mean = np.nanmean(samples, 1).mean()
        values = [x.value for x in study.overall[model].values()]
        assert values == pytest.approx([mean, passes, mean])


@pytest.mark.thorough
def test_copies_of_a_sample_are_no_new_rows_and_meet_the_same_resamples():
    scores = noise(0)
    copies = np.where(np.isnan(ragged(0)), np.nan, scores[:, None])
    table = harness({("a", "x"): scores, ("b", "x"): copies, ("c", "x"): np.c_[(scores,) * 50]})
    board = study_of(table, sample="i").overall
    plain = jm.bootstrap(jm.summary.mean, scores, key=0)
    for model in "abc":
        assert board[model]["s"].standard_error == pytest.approx(plain.standard_error)
        assert board[model]["s"][:3] == pytest.approx(plain[:3], abs=0.005)
    assert len(board.tied_with_best) == 3


@pytest.mark.thorough
def test_samples_beside_a_truth_with_weights_and_folds():
    truth = np.array(["cat", "dog", "fox"])[np.arange(N) % 3]
    table = harness({(m, "x"): ragged(ord(m)) for m in "ab"})
    table = table.assign(y=truth[table.q], w=1 + table.q % 4, fold=table.q % 2)
    table = table.assign(s=table.y.where(table.s == 1, "dog").astype("category"))
    table["share"] = table.w / table.groupby(["m", "q"]).s.transform("size")
    options = {"y_true": "y", "sample": "i", "sample_weight": "w", "run": "fold"}
    board = study_of(table, {"f1": partial(jm.f1_score, average="macro")}, **options).overall
    for model, entries in table.groupby("m"):
        folds = [x for _, x in entries.groupby("fold")]
        want = [sk.f1_score(x.y, x.s, average="macro", sample_weight=x.share) for x in folds]
        assert board[model]["f1"].value == pytest.approx(np.mean(want))
        assert board[model]["f1"].low < np.mean(want) < board[model]["f1"].high


def test_a_users_function_gets_the_table_of_samples():
    table = harness({("a", "x"): np.array([[1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 0, 0]])})
    metrics = {"vote": lambda x: np.mean(x.sum(1) > 1), "best": jm.mean_metric(lambda x: x.max(1))}
    values = study_of(table, metrics, sample="i", key=None).to_pandas().value
    assert values.tolist() == [0.5, 0.75]


def test_tasks_are_resampled_independently_and_models_in_pairs():
    old = noise(0)
    new = old + 0.1 + 0.2 * noise(1)
    table = harness({(m, t): s for m, s in {"old": old, "new": new}.items() for t in "wxyz"})
    study = study_of(table, baseline="old")
    error = study.overall["old"]["s"].standard_error
    assert error == pytest.approx(stats.sem(old) / 2, rel=0.07)
    (mean,) = study.report.to_pandas().query("dataset == '(mean)' and model == 'new'").itertuples()
    assert mean.difference == pytest.approx((new - old).mean()) and mean.n == 4 * N
    width = mean.difference_high - mean.difference_low
    assert width == pytest.approx(1.96 * stats.sem(new - old), rel=0.07)
    assert study.overall.tied_with_best == ("new",) and not study.regressions(strict=True)

    on_one = study.to_pandas().query("dataset == 'x' and model == 'new'").iloc[0, -3:]
    want = jm.compare(jm.summary.mean, None, new, old, key=0)
    assert on_one.tolist() == pytest.approx(want[:3])
    for text in (str(study), study.to_markdown(), study.to_latex()):
        assert "(mean)" in text and "s vs old" in text
    assert pickle.loads(pickle.dumps(study)).to_text() == study.to_text()


def test_a_small_task_without_an_error_leaves_the_mean_in_doubt():
    table = harness({("a", "large"): np.ones(N), ("a", "small"): np.ones(5)})
    interval = study_of(table).overall["a"]["s"]
    clopper_pearson = 0.025 ** (1 / 5)
    assert interval.high == 1 and interval.low == pytest.approx((1 + clopper_pearson) / 2, abs=0.02)


def test_the_gate_finds_a_loss_that_only_the_mean_shows():
    tasks = range(8)
    change = stats.zscore(noise(99)) - 0.15  # On one task, 1.5 standard errors.
    scores = {("old", t): noise(t) for t in tasks} | {("new", t): noise(t) + change for t in tasks}
    study = study_of(harness(scores), baseline="old")
    assert [x.segment for x in study.regressions()] == [("(mean)",)]
    assert len(study.regressions(strict=True)) == 9 and not study.regressions(margin=0.15)


def test_a_seed_is_the_same_on_every_task():
    skill = {"old": np.array([5.0, 6, 7.5, 5.5, 6.2]), "new": np.array([4.0, 5.9, 6, 3.5, 6.1])}
    table = harness(
        {(m, t): skill[m] + 1e-4 * noise(ord(m[0]), (N, 1)) for m in skill for t in "xy"}
    )
    study = study_of(table, run="i", baseline="old")
    want = stats.t.interval(0.95, 4, skill["old"].mean(), stats.sem(skill["old"]))
    assert study.overall["old"]["s"][1:3] == pytest.approx(want, rel=3e-3)
    want = stats.ttest_rel(skill["new"], skill["old"]).confidence_interval()
    for entry in study.report.entries:
        if entry.model == "new":
            assert (entry.difference_low, entry.difference_high) == pytest.approx([*want], abs=0.02)
    assert not study.regressions()

    uneven = study_of(table.query("t == 'x' or i < 3"), run="i")
    assert "different runs" in " ".join(str(uneven).split())
    with pytest.raises(ValueError, match="'x' and 'y' have different runs"):
        _ = uneven.overall


@pytest.mark.parametrize("options", [{"sample": "i"}, {"run": "i"}, {"run": "i", "key": None}])
def test_a_model_that_lacks_a_task(options):
    pairs = ["ax", "ay", "bx", "cx", "cy"]
    table = harness({(m, t): noise(0, (N, 2)) + ord(m) for m, t in pairs})
    with pytest.warns(jm.UndefinedMetricWarning, match="'b' lacks 'y'"):
        study = study_of(table, baseline="a", **options)
    for board in (study.overall, study.leaderboards["y"]):
        assert board.models == ("c", "a", "b") and board.tied_with_best == ("c",)
        assert np.isnan(board["b"]["s"][:3]).all()
    assert [(x.model, *x.segment) for x in study.regressions()] == [("b", "y"), ("b", "(mean)")]
    assert "lacks the data set" in " ".join(str(study).split())


@pytest.mark.parametrize("options", [{"sample": "i"}, {"run": "i"}])
def test_missing_rows_are_an_error_or_are_dropped(options):
    table = harness({(m, t): noise(ord(m), (N, 2)) for m in "ab" for t in "xy"})
    holed = table.query("not (t == 'y' and (m == 'a' and q < 2 or m == 'b' and q == 7))")
    with pytest.raises(ValueError, match=r"no entry for model 'a'.* row 0.*missing=\"drop\""):
        study_of(holed, **options)
    with pytest.warns(UserWarning, match="3 rows"):
        study = study_of(holed.sample(frac=1, random_state=0), missing="drop", **options)
    want = study_of(table.query("t == 'x' or q not in (0, 1, 7)"), **options)
    assert study.dropped == {"y": 3} and "3 rows" in str(study)
    assert study.overall == want.overall


def test_a_bad_sample_names_its_model_or_sets_it_aside():
    table = harness({(m, t): noise(0, (N, 2)) for m in "ab" for t in "xy"})
    table.loc[len(table) - 1, "s"] = np.nan
    with pytest.raises(ValueError, match=r"Data set 'y': Model 'b': .*NaN"):
        study_of(table, sample="i")
    with pytest.warns(UserWarning, match="set aside"):
        study = study_of(table, sample="i", on_error="skip", baseline="a")
    assert (study.overall.models, list(study.overall.skipped)) == (("a",), ["b"])
    assert [x.model for x in study.regressions()] == ["b"]


def test_what_is_refused():
    table = harness({(m, "x"): np.eye(2) for m in "ab"})
    repeated = pd.concat([table, table[-1:]])
    with_truth = table.assign(y=table.q.map({0: "cat", 1: "dog"}), cat=table.s / 2)
    for cause, (frame, options) in {
        "several entries for model 'b', row 1, sample 1": (repeated, {}),
        "2 entries for model 'a', row 0.*sample=": (table, {"sample": None, "missing": "drop"}),
        "leaves none": (table.assign(q=table.index), {"missing": "drop"}),
        "missing must be": (table, {"missing": "skip"}),
        "needs y_true=.*accuracy_score": (table, {"metrics": jm.accuracy_score}),
        "so it needs y_true": (table, {"stratify": True}),
        "each take one column": (table, {"y_pred": ["s", "i"]}),
        "leave sample_ndim out": (table, {"sample_ndim": 2}),
        "Model 'a': .*k=3": (table, {"metrics": partial(jm.pass_at_k, k=3)}),
        "baseline 'c' is none": (table, {"baseline": "c"}),
        "Rename that one": (table.assign(t="(mean)"), {"baseline": "a", "key": None}),
        "no jaxmetrics metric": (with_truth, {"metrics": sk.accuracy_score, "y_true": "y"}),
        "cannot say which class": (
            with_truth,
            {"metrics": jm.roc_auc_score, "y_true": "y", "y_pred": "cat"},
        ),
    }.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            study_of(frame, **{"sample": "i"} | options)
    with pytest.raises(ValueError, match="Pass baseline= to benchmark"):
        study_of(table, sample="i", key=None).regressions()
