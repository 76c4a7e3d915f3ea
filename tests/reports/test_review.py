"""A review against a baseline: differences, small segments, a row for each class, and the gate."""

import math
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm
from tests.ways import UNDEFINED

RNG = np.random.default_rng(0)
MAE, RECALLS = jm.mean_absolute_error, partial(jm.recall_score, average=None)
ERRORS = {"old": RNG.random(400), "new": RNG.random(400) + np.repeat([0, 0.3], 200)}
BY = ["a"] * 200 + ["b"] * 200
review = partial(jm.evaluate, MAE, np.zeros(400), by=BY, baseline="old")


def cells(report):
    return {(x.model, *x.segment, *x.part): x.value for x in report.entries}


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["auto", "percentile"])
def test_a_difference_is_paired(method):
    report = review(ERRORS, key=0, method=method)
    x, rows = report.entries[3], [ERRORS[k][200:] for k in ("new", "old")]
    assert_allclose(x[-3:], jm.compare(MAE, np.zeros(200), *rows, key=0, method=method)[:3])
    assert_allclose(x[-2:], stats.ttest_rel(*rows).confidence_interval(), atol=0.008)
    assert report.entries[0].difference == 0 and math.isnan(report.entries[0].difference_low)
    assert list(report.to_polars().columns[-3:]) == list(x._fields[-3:])
    assert "mean_absolute_error vs old" in str(report)


def test_a_small_segment_is_undefined_without_a_warning():
    models = {"old": [1, 1, 1], "new": [1, 1, 9]}
    report = jm.evaluate(MAE, [0, 0, 0], models, by=list("aab"), min_rows=2, baseline="old")
    assert_allclose([x.value for x in report.entries], [1, np.nan, 1, np.nan])
    assert "fewer than 2 rows" in report.to_pandas().reason[1] and not report.regressions()


@UNDEFINED
def test_each_class_has_a_row_though_the_models_know_different_ones():
    y, models = list("bbccdd"), {"old": list("bbcddd"), "new": list("abccdb")}
    report = jm.evaluate({"recall": RECALLS, "accuracy": jm.accuracy_score}, y, models)
    for name, own in models.items():
        want = sk.recall_score(y, own, labels=list("bcd"), average=None)
        assert_allclose([cells(report)[name, x] for x in "bcda"], [*want, np.nan])
    assert report.to_polars()["part"].to_list()[:5] == ["b", "c", "d", "a", None]
    assert len(str(report).splitlines()[1:11]) == 10 and "no true" in report.entries[8].reason


@pytest.mark.thorough
def test_parts_are_named_for_outputs_labels_and_groups():
    truth = pd.DataFrame({"u": [1, 0, 1], "v": [0, 1, 1]})
    guess = pd.DataFrame({"v": [0, 1, 1], "u": [0, 0, 1]})
    raw = jm.evaluate(partial(MAE, multioutput="raw_values"), truth, guess)
    assert cells(raw) == pytest.approx({("model", "u"): 1 / 3, ("model", "v"): 0})
    chosen = jm.evaluate(partial(RECALLS, labels=[1, 0]), truth, guess)
    assert list(cells(chosen).items()) == [(("model", "v"), 1), (("model", "u"), 0.5)]
    both = jm.evaluate(jm.grouped(RECALLS), [3, 7, 3, 7], [3, 3, 7, 7], groups=list("yyxx"), key=0)
    want = {("x", 3): 0, ("x", 7): 1, ("y", 3): 1, ("y", 7): 0}
    assert {x.part: x.value for x in both.entries} == want
    scores = pd.DataFrame({"c": [0.1, 0.2, 0.7], "a": [0.1, 0.6, 0.2], "b": [0.8, 0.2, 0.1]})
    areas = partial(jm.roc_auc_score, average=None, multi_class="ovr")
    found = cells(jm.evaluate(areas, list("abc"), scores))
    assert found == {("model", "a"): 0, ("model", "b"): 0.5, ("model", "c"): 1}
    with pytest.raises(ValueError, match="what the entries of its result stand for"):
        jm.evaluate(partial(sk.recall_score, average=None), [0, 1], [0, 1])


@pytest.mark.thorough
def test_a_class_has_the_interval_that_bootstrap_gives_it():
    y, guess = RNG.integers(0, 3, (2, 200))
    report = jm.evaluate(RECALLS, y, guess, key=0)
    assert_allclose(
        [x[3:6] for x in report.entries], np.transpose(jm.bootstrap(RECALLS, y, guess, key=0)[:3])
    )


@pytest.mark.thorough
def test_parts_from_batches():
    frame = pl.DataFrame({"y": list("ccbbaa"), "p": list("cbbbcc"), "g": list("zzzxxx")})
    found = cells(jm.evaluate(RECALLS, "y", "p", data=frame.iter_slices(2)))
    assert found == {("p", "a"): 0, ("p", "b"): 1, ("p", "c"): 0.5}
    frame = frame.with_columns(y=0, p=pl.Series(range(6)))
    found = cells(jm.evaluate(jm.grouped(MAE), "y", "p", groups="g", data=frame.iter_slices(2)))
    assert found == {("p", "x"): 4, ("p", "z"): 1}


def test_columns_of_by_keep_their_order_and_may_have_any_name():
    size = pd.Categorical(["S", "L", None], ["S", "M", "L"], ordered=True)
    by = {"model": ["van", "car", "van"], "reason": size}
    report = jm.evaluate(MAE, [0, 0, 0], [1, 2, 6], by=by, overall=True)
    frame = report.to_pandas()
    assert report.by == ("model", "reason") and set(frame.model) == {"model"}
    assert frame.by_model.tolist() == ["(all)", "car", "van", "van"] and "reason_" in frame
    assert frame.reason.cat.categories.tolist() == ["(all)", "S", "L"] and frame.reason.cat.ordered
    assert frame.sort_values("reason").value.tolist() == [3, 1, 2, 6]


def test_a_gate_finds_the_one_segment_that_got_worse():
    models = {"old": [1, 1, 1, 0] * 100, "new": [1, 1, 1, 0] * 50 + [1, 0, 0, 0] * 50}
    report = jm.evaluate(jm.accuracy_score, [1] * 400, models, by=BY, baseline="old", key=0)
    found = pickle.loads(pickle.dumps(report)).regressions()
    assert len(found) == 1 and [x[:2] + x[4:8] for x in found] == [
        ("new", ("b",), 200, 0.75, 0.25, -0.5)
    ]
    assert found.to_markdown().splitlines()[2].startswith("| b | new | accuracy\\_score | 200 |")
    assert report.regressions(0.4) and not report.regressions({"accuracy_score": 0.45})
    assert "No regressions" in str(none := report.regressions(1)) and none.to_pandas().empty
    assert none.to_polars().is_empty()


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["auto", "percentile"])
def test_the_level_is_shared_among_more_cells_than_resamples_resolve(method):
    """A drop of 2.8 standard errors counts among 2 cells, and not among 400."""
    noise = stats.zscore(RNG.normal(size=200), ddof=1)
    new = 10 + np.concatenate([noise, noise + 2.8 / 200**0.5])
    models = {"old": np.full(400, 10.0), "new": new}
    (x,) = review(models, key=0, method=method, n_resamples=10_000).regressions()
    # Holm's last step has one cell left, and the test is one-sided.
    assert_allclose(x.difference - x.low, stats.t.ppf(0.95, 199) / 200**0.5, rtol=0.07)
    many = review(models | dict.fromkeys(map(str, range(199)), new), key=0, method=method)
    assert many.entries[3].difference_low > 0 and not many.regressions()


def test_without_a_key_the_values_decide():
    report = jm.evaluate(MAE, [0], {"old": [0.7], "new": [0.75], "good": [0.1]}, baseline="old")
    assert [x.model for x in report.regressions(0.049)] == ["new"] and not report.regressions(0.05)
    assert "no key" in str(report.regressions())


@UNDEFINED
@pytest.mark.filterwarnings("ignore:.*set aside")
def test_a_model_that_predicts_nothing_or_is_set_aside_fails():
    models = {"old": [1, 1, 0], "nothing": [0, 0, 0], "short": [1]}
    run = partial(jm.evaluate, jm.precision_score, [1, 0, 0], models, on_error="skip")
    found = run(baseline="old").regressions(margin=1)
    assert [(x.model, x.reason[:9]) for x in found] == [
        ("nothing", "Only the "),
        ("short", "Set aside"),
    ]
    assert all(x.reason in " ".join(str(found).split()) for x in found)
    with pytest.raises(ValueError, match="baseline cannot be set aside"):
        run(baseline="short")


@pytest.mark.thorough
def test_differences_without_an_interval():
    old = ERRORS["old"]
    assert len(review({"old": old, "new": old + 1, "same": old}, key=0).regressions()) == 2
    models = {"old": old, "new": old + np.eye(400)[0]}
    with pytest.warns(jm.UndefinedMetricWarning, match="look worse"):
        lone = review(models, by=np.arange(400) > 0, key=0).regressions()
    assert not lone and lone.untested[0].segment == (False,) and "inconclusive" in str(lone)
    extremes = jm.evaluate(jm.max_error, 0 * old, models, baseline="old", key=0)
    with pytest.raises(ValueError, match="a margin of its own"):
        extremes.regressions()
    (x,) = extremes.regressions({"max_error": 0})
    assert "values alone decide" in x.reason


def test_refusals():
    report, metrics = review(ERRORS), {"mae": MAE, "own": lambda y, p: np.mean(p)}
    unknown = jm.evaluate(metrics, np.zeros(400), ERRORS, baseline="old")
    assert len(unknown.regressions({"own": math.inf})) == 1
    for cause, call in {
        "no baseline": review(ERRORS, baseline=None).regressions,
        "margin names .*mae": partial(report.regressions, {"mae": 0}),
        "at least 0": partial(report.regressions, math.nan),
        "must be a number": partial(report.regressions, "1%"),
        "which way 'own'": unknown.regressions,
        "Every margin": partial(report.regressions, math.inf),
        "only model": review({"old": ERRORS["old"]}).regressions,
        "no value in any cell": review(ERRORS, min_rows=500).regressions,
        "but the models are": partial(review, ERRORS, baseline="older"),
        "not its predictions": partial(review, ERRORS, baseline=ERRORS["old"]),
        "min_rows": partial(review, ERRORS, min_rows=-1),
    }.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            call()


@pytest.mark.thorough
def test_one_stray_class_hides_no_regression():
    y = np.tile([0, 1, 2], 700)
    old, new = np.where(np.arange(2100) % 20, y, 0), np.r_[np.zeros(600, int), y[600:-1], 3]
    f1 = partial(jm.f1_score, average="macro")
    assert jm.evaluate(f1, y, {"old": old, "new": new}, baseline="old", key=0).regressions()
    streamed = jm.stream(f1, num_classes=4, key=0).update(y, new).intervals(host=True)
    assert streamed.high - streamed.low < 0.05


def test_thresholds_say_that_the_predictions_are_probabilities():
    models = dict.fromkeys("ab", (0.1, 0.9, 0.4, 0.2))
    report = jm.evaluate(jm.recall_score, [0, 1, 1, 0], models, threshold={"a": 0.3, "b": 0.5})
    assert [x.value for x in report.entries] == [1, 0.5]
