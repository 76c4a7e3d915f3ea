"""`evaluate(data=)` gives the values of one call in memory, whatever the batches."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.inputs.containers import chunks
from jaxmetrics.reports import report_part
from jaxmetrics.streaming import poisson_bootstrap
from tests.matrix import CASES, each

thorough, N = pytest.mark.thorough, 1200
rng = np.random.default_rng(0)
LATE = np.arange(N) > 900  # Only here are there a class "ant" and a segment "east".
ANIMAL = np.where(LATE & (rng.random(N) < 0.3), "ant", rng.choice(["cat", "dog"], N))
Y = rng.integers(0, 2, N)
FRAME = pl.DataFrame(
    {
        "animal": ANIMAL,
        "guess": np.where(rng.random(N) < 0.7, ANIMAL, rng.permutation(ANIMAL[:900]).repeat(2)[:N]),
        "y": Y,
        "old": (Y + 3 * rng.random(N)) / 4,
        "new": (Y + 2 * rng.random(N)) / 3,
        "region": np.where(LATE & (rng.random(N) < 0.2), "east", rng.choice(["west", "north"], N)),
        "w": rng.random(N),
        "kept": rng.random(N) < 0.9,
        "user": np.arange(N) // 6,
    }
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 200)
    monkeypatch.setattr(report_part, "WAITING_BYTES", 0)


def batches(frame=FRAME):
    return frame.iter_slices(70)


def values(report):
    return {(x.model, *x.segment, x.metric): x.value for x in report.entries}


SOURCES = {
    "Polars frames": batches,
    "a frame": lambda: FRAME,
    "a lazy frame": FRAME.lazy,
    "pandas frames": lambda: (x.to_pandas().astype({"region": "category"}) for x in batches()),
    "an Arrow reader": lambda: pa.table(FRAME).to_reader(70),
}


@pytest.mark.parametrize(
    "source", [pytest.param(x, marks=() if x == "Polars frames" else thorough) for x in SOURCES]
)
@pytest.mark.thorough
def test_classes_and_segments_that_come_late(source):
    pairs = {
        "F1": (partial(jm.f1_score, average="macro"), partial(sk.f1_score, average="macro")),
        "MCC": (jm.matthews_corrcoef, sk.matthews_corrcoef),
        "kappa": (jm.cohen_kappa_score, sk.cohen_kappa_score),
    }
    metrics, rows = {k: x[0] for k, x in pairs.items()}, {"sample_weight": "w", "where": "kept"}
    report = jm.evaluate(
        metrics, "animal", "guess", data=SOURCES[source](), by="region", overall=True, **rows
    )
    kept = FRAME.filter("kept")
    parts = {"(all)": kept} | {x: kept.filter(region=x) for x in ("east", "north", "west")}
    want = {
        ("guess", region, name): fn(x["animal"], x["guess"], sample_weight=x["w"])
        for region, x in parts.items()
        for name, (_, fn) in pairs.items()
    }
    assert values(report) == pytest.approx(want, rel=1e-12)
    assert [x.n for x in report.entries[::3]] == list(map(len, parts.values()))


def test_a_metric_of_order_is_exact():
    report = jm.evaluate(jm.roc_auc_score, "y", ["old", "new"], data=batches(), by="region")
    want = {
        (model, region, "roc_auc_score"): sk.roc_auc_score(x["y"], x[model])
        for (region,), x in FRAME.group_by("region")
        for model in ("old", "new")
    }
    assert values(report) == pytest.approx(want, rel=1e-12)


@thorough
def test_rows_are_let_go(monkeypatch):
    held, merged = [], report_part.ReportPart.merged

    def counting(a, b):
        part = merged(a, b)
        held.append(sum(piece.rows.size for piece in part.pieces))
        return part

    monkeypatch.setattr(report_part.ReportPart, "merged", counting)
    jm.evaluate(jm.log_loss, "y", "new", data=[FRAME] * 10, by="region", key=0, n_resamples=20)
    assert len(held) > 20 and max(held) < 500


@thorough
@pytest.mark.parametrize("clusters", [None, "user"])
@pytest.mark.optimised
@pytest.mark.exhaustive
def test_intervals_and_thresholds_are_like_those_in_memory(clusters):
    metrics = {"F1": jm.f1_score, "loss": jm.log_loss}
    options = {"key": 0, "clusters": clusters, "threshold": {"old": 0.4, "new": 0.6}}
    got, want = (
        jm.evaluate(metrics, "y", ["old", "new"], data=x, form="y_proba", **options).to_pandas()
        for x in (batches(), FRAME)
    )
    assert got.value[0] == pytest.approx(sk.f1_score(Y, FRAME["old"] >= 0.4))
    np.testing.assert_allclose(got.value, want.value, rtol=1e-12)
    np.testing.assert_allclose(got.high - got.low, want.high - want.low, rtol=0.15)


@thorough
def test_scores_wait_for_all_their_classes():
    p = rng.dirichlet([1, 1, 1], N)
    frame = FRAME.with_columns(p=p)
    report = jm.evaluate(jm.log_loss, "animal", "p", data=batches(frame), by="region")
    want = [
        sk.log_loss(x["animal"], x["p"].to_numpy(), labels=["ant", "cat", "dog"])
        for _, x in frame.sort("region").group_by("region", maintain_order=True)
    ]
    assert [x.value for x in report.entries] == pytest.approx(want, rel=1e-12)


def is_one_number(case):
    return case.name not in ("delong", "classification_report") and "curve" not in case.name


@each(list(filter(is_one_number, CASES)), quick=lambda case: False, sampled=True)
def test_every_metric(case, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 16)
    y, p = case.data()
    want = case.expected(y, p)
    if not np.isscalar(want) and np.shape(want) != ():
        pytest.skip("It is no single number.")
    frame, form = (
        pl.DataFrame({"y": y, "p": p}),
        "logits" if "logits" in case.definition.arguments else None,
    )
    truth = "y" if case.definition.arguments[1:] else None
    metric = partial(getattr(jm, case.name), **case.options)
    (entry,) = jm.evaluate(metric, truth, "p", data=frame.iter_slices(10), form=form).entries
    assert entry.value == pytest.approx(want, rel=1e-9)


def test_a_function_gets_the_integers_that_came():
    frame = pd.DataFrame({"y": [30, 45, 60], "p": [50, 25, 40]})
    report = jm.evaluate(lambda a, b: ((a - b) ** 2).mean(), "y", ["p"], data=[frame])
    assert report.entries[0].value == 400


VIEWS = {
    "Polars": lambda p: pl.DataFrame({"y": np.zeros(9), "p": p}),
    "Arrow": lambda p: pa.table({"y": np.zeros(9), "p": p}),
    "pandas": lambda p: pd.DataFrame({"y": np.zeros(9), "p": p}, copy=False),
    "pandas on Arrow": lambda p: VIEWS["Arrow"](p).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars rows": lambda p: pl.DataFrame({"y": np.zeros((3, 3)), "p": p.reshape(3, 3)}),
    "pandas rows": lambda p: pd.DataFrame({"y": [[0, 0, 0]] * 3, "p": list(p.reshape(3, 3))}),
}


@pytest.mark.parametrize("view", VIEWS)
def test_batches_may_reuse_a_buffer(view):
    def refilled():
        buffer = np.zeros(9)
        for i in range(5):
            buffer.fill(i)
            yield VIEWS[view](buffer)

    assert jm.evaluate(jm.mean_squared_error, "y", ["p"], data=refilled()).entries[0].value == 6


def test_a_large_segment_ranks_only_its_own_classes():
    columns = {
        "y": [1, 3, 4, 3, 4, 4] * 100 + [2],
        "p": [1, 1, 4, 3, 3, 4] * 100 + [2],
        "g": ["x"] * 600 + ["z"],
    }
    kappa = partial(jm.cohen_kappa_score, weights="quadratic", replace_undefined_by=0.0)
    report = jm.evaluate(kappa, "y", ["p"], by="g", data=[pd.DataFrame(columns)])
    assert report.entries[0].value == pytest.approx(0.75)


@thorough
def test_more_classes_than_a_stream_has_room_for(monkeypatch):
    monkeypatch.setattr(poisson_bootstrap, "MAX_ENTRIES", 7 * 25)
    macro = partial(jm.recall_score, average="macro")
    run = partial(jm.evaluate, macro, "animal", "guess", key=0, n_resamples=7)
    with pytest.raises(ValueError, match="Pass data= as one frame"):
        run(data=batches())
    want = sk.recall_score(ANIMAL, FRAME["guess"], average="macro")
    assert run(data=FRAME).entries[0].value == pytest.approx(want)


def test_a_lazy_frame_of_an_old_polars(monkeypatch):
    monkeypatch.delattr(pl.LazyFrame, "collect_batches")
    run = partial(jm.evaluate, jm.mean_absolute_error, "y", ["new"])
    with pytest.raises(TypeError, match=r"Polars 1\.34 or later.*collect\(\)"):
        run(data=FRAME.lazy())
    want = sk.mean_absolute_error(Y, FRAME["new"])
    assert run(data=FRAME.lazy().collect()).entries[0].value == pytest.approx(want)


def spoilt(column, value, row=500):
    return FRAME.with_columns(FRAME[column].clone().scatter(row, value))


@pytest.mark.parametrize(
    "metric", [jm.brier_score_loss, pytest.param(jm.roc_auc_score, marks=thorough)]
)
def test_a_bad_value_names_its_column_and_batch(metric):
    run = partial(jm.evaluate, metric, "y", ["old", "new"], by="region")
    with pytest.raises(ValueError, match=r"In batch 8, .*the prediction is 'new'.*NaN"):
        run(data=batches(spoilt("new", np.nan)))
    with pytest.raises(ValueError, match=r"In batch 8, where y_true is 'y'.*missing"):
        run(data=batches(spoilt("y", None)))
    with pytest.raises(ValueError, match=r"In batch 8, where y_true is 'y'"):
        run(data=batches(spoilt("y", 2)))
    with pytest.warns(UserWarning, match="set aside"):
        report = run(data=batches(spoilt("new", np.nan)), on_error="skip")
    assert list(report.skipped) == ["new"]
    assert values(report) == pytest.approx(
        values(jm.evaluate(metric, "y", "old", data=FRAME, by="region"))
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.drop("new"), "data has no column 'new'"),
        (FRAME.lazy().drop("new"), "has no column 'new'"),
        ([FRAME[:9], FRAME.drop("new")], "Batch 2 of data has no column 'new'"),
        ([FRAME[:9], FRAME.cast({"y": str})], "In batch 2 the column 'y' holds String"),
        ([FRAME[:9], pd.DataFrame({"y": [1], "new": [1.0]})], "Batch 2 is from pandas"),
        ([FRAME[:9], [1]], "Batch 2 of data is a list"),
        ("rows.parquet", "scan_parquet"),
        ([], "no rows"),
    ],
)
def test_what_is_wrong_with_a_source(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jm.evaluate(jm.mean_absolute_error, "y", ["new"], data=data)


def test_progress(capsys):
    jm.evaluate(jm.roc_auc_score, "y", "new", data=batches(), progress=True)
    assert "1,200 rows read" in (shown := capsys.readouterr().err) and "100%" in shown


@thorough
def test_groups_of_two_columns_in_batches_and_as_lists():
    frame = pd.DataFrame({"y": [1, 0, 0, 1], "p": [2, 1, 4, 1], "id": "a", "cut": [1, 1, 2, 2]})
    by_group = jm.grouped(jm.mean_absolute_error)
    report = jm.evaluate(by_group, "y", ["p"], data=[frame[:2], frame[2:]], groups=["id", "cut"])
    assert [(x.part, x.value) for x in report.entries] == [((("a", 1),), 1), ((("a", 2),), 2)]
    mean = jm.grouped(jm.mean_reciprocal_rank, average="macro")
    interval = partial(jm.bootstrap, mean, frame.y, frame.p, key=0, n_resamples=8)
    assert interval(groups=frame[["id", "cut"]]) == interval(groups=frame.cut)


def test_columns_that_numpy_has_numbered():
    classes = np.arange(2)
    frame = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=classes)
    for label in classes:
        data = frame.assign(y=classes == label)
        assert jm.evaluate(jm.roc_auc_score, "y", [label], data=data).entries[0].value == 1
