"""`evaluate`: models × segments × metrics, from data as people hold it."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose

import jaxmetrics as jm

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 240)
FRAME = pd.DataFrame(
    {
        "y": Y,
        "new": (RNG.random(240) + Y / 2) / 1.5,
        "old": RNG.random(240).round(1),
        "region": RNG.choice(["us", "eu", None], 240),
        "channel": pd.Categorical(RNG.choice(["app", "web"], 240), ["web", "shop", "app"]),
        "weight": RNG.random(240),
    }
)
METRICS = {"auc": jm.roc_auc_score, "ap": jm.average_precision_score}
ORACLES = sk.roc_auc_score, sk.average_precision_score
HOLDERS = pytest.mark.parametrize(
    "frame",
    [FRAME, pl.DataFrame({k: [None if x != x else x for x in FRAME[k]] for k in FRAME})],
    ids=["pandas", "polars"],
)


def values(report):
    return [x.value for x in report.entries]


@HOLDERS
def test_each_cell_is_the_metric_of_its_rows_and_a_null_is_a_segment(frame):
    report = jm.evaluate(METRICS, frame["y"], frame[["new", "old"]], by=frame["region"])
    table = report.to_pandas()
    assert list(table) == [
        "model",
        "region",
        "metric",
        "value",
        "low",
        "high",
        "n",
        "reason",
        "is_best",
    ]
    parts = [x for _, x in FRAME.groupby("region", dropna=False)]
    want = [f(x.y, x[model]) for model in ("new", "old") for x in parts for f in ORACLES]
    assert_allclose(table.value, want, rtol=1e-12)
    assert table.n.tolist() == [len(x) for x in parts for _ in METRICS] * 2
    assert table.low.isna().all()
    assert report.to_polars()["region"].to_list()[:6:2] == ["eu", "us", None]
    assert [x.is_best for x in report.entries] == [True] * 6 + [False] * 6


@HOLDERS
def test_several_columns_make_the_segments(frame):
    columns = {name: frame[name] for name in ("channel", "region")}
    parts = FRAME.groupby(list(columns), dropna=False, observed=True)
    want = {(c, r if r == r else None): sk.roc_auc_score(x.y, x.new) for (c, r), x in parts}
    for by in columns, frame[list(columns)], list(columns.values()):
        report = jm.evaluate(METRICS, frame["y"], frame["new"], by=by)
        assert report.by == ("channel", "region")
        assert {x.segment: x.value for x in report.entries[::2]} == pytest.approx(want)


@pytest.mark.parametrize(
    "by, labels",
    [
        (pd.Categorical(["a", "z", "a"], ["z", "unused", "a"]), ["z", "a"]),
        (pl.Series(["a", "z", "a"], dtype=pl.Enum(["z", "a"])), ["z", "a"]),
        ([np.nan, 0.5, np.nan], [0.5, None]),
        (pd.array([None, 2**60 + 1, None], "Int64"), [2**60 + 1, None]),
        (pd.to_datetime([None, "2024-05-01", None]), [pd.Timestamp("2024-05-01"), None]),
        (pd.cut([9, 1, 9], [0, 5, 10]), [pd.Interval(0, 5), pd.Interval(5, 10)]),
        (jnp.array([True, False, True]), [False, True]),
    ],
)
def test_kinds_of_segment(by, labels):
    report = jm.evaluate(jm.mean_absolute_error, [0, 0, 0], [1, 8, 3], by=by)
    assert report.by == ("group",) and values(report) == [8, 2]
    assert [x.segment for x in report.entries] == [(x,) for x in labels]


@pytest.mark.thorough
def test_masks_and_weights():
    kept = FRAME.region.notna()
    score, weight = FRAME.new.where(kept), FRAME.weight
    report = jm.evaluate(METRICS, FRAME.y, score, by=FRAME.region, where=kept, sample_weight=weight)
    parts = [x for _, x in FRAME.groupby("region")]
    want = [f(x.y, x.new, sample_weight=x.weight) for x in parts for f in ORACLES]
    assert_allclose(values(report), want, rtol=1e-12)


@pytest.mark.parametrize("key", [None, pytest.param(0, marks=pytest.mark.thorough)])
def test_an_undefined_cell_is_nan_and_says_why(key):
    y, score, by = [0, 1, 0, 1, 0, 0, 1], [0.1, 0.3, 0.5, 0.9, 0.2, 0.4, 0.6], list("aaaabbc")
    with pytest.warns(jm.UndefinedMetricWarning, match="3 of the report's 6 cells"):
        report = jm.evaluate(METRICS, y, score, by=by, key=key)
    assert_allclose(values(report), [0.75, 5 / 6, np.nan, np.nan, np.nan, 1])
    assert "one class" in report.entries[2].reason
    assert report.entries[3].reason.endswith("the average precision is undefined.")
    assert ("too few rows" in report.entries[5].reason) == (key is not None)
    assert all(x.reason in str(report) for x in report.entries)


@pytest.mark.thorough
def test_intervals_are_those_of_each_segment_alone():
    shares, models = [], FRAME[["new", "old"]].assign(twin=2 * FRAME.new)
    report = jm.evaluate(METRICS, FRAME.y, models, by=FRAME.channel, key=3, progress=shares.append)
    assert shares == sorted(shares) and shares[-1] == 1
    for x in report.entries:
        part = FRAME.channel == x.segment[0]
        alone = jm.leaderboard(METRICS, FRAME.y[part], models[part], key=3)[x.model][x.metric]
        assert_allclose([x.value, x.low, x.high], alone[:3], rtol=1e-12)
        assert x.is_best == (x.model != "old")


@pytest.mark.thorough
def test_clusters_and_strata_reach_each_segment():
    web, mae = FRAME.channel == "web", jm.mean_absolute_error
    how = {"clusters": np.arange(240) // 5, "stratify": np.arange(240) // 60}
    x = jm.evaluate(mae, FRAME.y, FRAME.new, by=FRAME.channel, key=0, **how).entries[0]
    own = {name: ids[web] for name, ids in how.items()}
    alone = jm.bootstrap(mae, FRAME.y[web], FRAME.new[web], key=0, **own)
    assert_allclose([x.value, x.low, x.high], alone[:3], rtol=1e-12)


@pytest.mark.parametrize("key", [None, 0])
@pytest.mark.thorough
def test_segments_of_many_sizes_share_their_padding(key):
    by = np.repeat([0, 1, 2, 3], [10, 5000, 9000, 17000])
    errors = RNG.random(len(by))
    report = jm.evaluate(jm.mean_absolute_error, 0 * errors, errors, by=by, key=key, n_resamples=50)
    assert_allclose(values(report), pd.Series(errors).groupby(by).mean(), rtol=1e-12)
    if key is not None:
        alone = jm.bootstrap(
            jm.mean_absolute_error, np.zeros(10), errors[:10], key=0, n_resamples=50
        )
        assert_allclose(report.entries[0][3:6], alone[:3], rtol=1e-12)


def test_probabilities_of_a_named_class():
    label = np.where(Y, "fraud", "ok")
    metrics = {
        f.__name__: partial(f, pos_label="fraud") for f in (jm.recall_score, jm.roc_auc_score)
    }
    report = jm.evaluate(metrics, label, FRAME.new, form="y_proba", threshold=0.7)
    want = sk.recall_score(Y, FRAME.new > 0.7), sk.roc_auc_score(Y, FRAME.new)
    assert_allclose(values(report), want)


def test_a_frame_of_classes_or_outputs_is_one_model():
    proba = pd.DataFrame({"b": [0.2, 0.6, 0.1], "a": [0.8, 0.4, 0.9]})
    assert_allclose(values(jm.evaluate(jm.log_loss, list("aba"), proba)), -np.log(0.432) / 3)
    assert_allclose(values(jm.evaluate(jm.mean_absolute_error, proba[["a", "b"]] + 1, proba)), 1)


def test_another_librarys_function_and_its_direction():
    models = {"near": [1, 1, 1], "far": [2, 2, 5]}
    report = jm.evaluate(sk.max_error, [0, 0, 0], models, by=list("aab"), higher_is_better=False)
    assert [(x.value, x.is_best) for x in report.entries] == [(1, 1), (1, 1), (2, 0), (5, 0)]


def test_a_bad_model_raises_or_is_set_aside():
    models = {"nan": FRAME.old.where(Y == 0), "new": FRAME.new, "short": Y[1:], "none": None}
    run = partial(jm.evaluate, METRICS, Y, by=FRAME.region)
    with pytest.raises(ValueError, match=r"Model 'nan'.*NaN"):
        run({name: models[name] for name in ("new", "nan")})
    with pytest.warns(UserWarning, match="set aside"):
        report = run(models, on_error="skip")
    assert report.entries == run({"new": FRAME.new}).entries
    assert report.skipped.keys() == {"nan", "short", "none"}


def test_refusals():
    run = partial(jm.evaluate, METRICS, Y, FRAME.new)
    for cause, call in {
        "the column itself": partial(run, by="region"),
        "there are 240 rows": partial(run, by=["a", "b"]),
        "name of its own": partial(run, by=[FRAME.y, FRAME.y]),
        "no rows": partial(run, where=Y > 1),
        "on_error": partial(run, on_error="ignore"),
        "empty": partial(jm.evaluate, METRICS, Y, {}),
        "one number": partial(jm.evaluate, jm.confusion_matrix, Y, Y),
    }.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            call()
    with pytest.raises(ValueError, match="another order"):
        jm.evaluate(METRICS, FRAME.y, FRAME.new, by=FRAME.region[::-1])


def test_a_frame_is_models_or_one_forecast_as_the_metric_says():
    risks = pd.DataFrame({"good": [3, 2, 1], "bad": [1, 2, 3]})
    report = jm.evaluate(jm.concordance_index, (np.arange(3), np.ones(3)), risks)
    assert [(x.model, x.value) for x in report.entries] == [("good", 1), ("bad", 0)]
    bounds = pd.DataFrame({"low": [0, 0], "high": [2, 2]})
    assert [x.value for x in jm.evaluate(jm.interval_coverage, [1, 5], bounds).entries] == [0.5]


def test_segments_keep_their_labels_in_data_frames():
    ids, ages = pd.Series([2**60, 2**60 + 1, None], dtype="Int64"), pd.cut([1, 1, 9], [0, 5, 10])
    report = partial(jm.evaluate, jm.max_error, [0, 0, 0], [1, 2, 3])
    assert report(by=ids).to_pandas().group[:2].tolist() == [2**60, 2**60 + 1]
    assert report(by=ages).to_polars()["group"].to_list() == ["(0, 5]", "(5, 10]"]
    assert report(by=[np.arange(3), np.ones(3, int)]).by == ("group 1", "group 2")
