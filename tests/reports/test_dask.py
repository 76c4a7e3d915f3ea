"""`evaluate` of a Dask data frame gives the values of one frame, on every scheduler."""

import os
import signal
import subprocess
import sys
import warnings
from collections import Counter
from contextlib import contextmanager
from functools import partial, reduce

import dask
import dask.dataframe as dd
import jax
import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.reports import on_dask

MODELS = ["old", "new"]
N = 600
PARTITION_ROWS = 100
rng = np.random.default_rng(0)
LATE = np.arange(N) >= 500  # Only the last partition has the class "ant" and the segment "east".
ANIMAL = np.where(LATE & (rng.random(N) < 0.3), "ant", rng.choice(["cat", "dog"], N))
Y = rng.integers(0, 2, N)
FRAME = pd.DataFrame(
    {
        "y": Y,
        "old": (Y + 3 * rng.random(N)) / 4,
        "new": (Y + 2 * rng.random(N)) / 3,
        "animal": ANIMAL,
        "guess": np.where(rng.random(N) < 0.7, ANIMAL, "cat"),
        "region": np.where(LATE & (rng.random(N) < 0.4), "east", rng.choice(["west", "north"], N)),
        "user": rng.integers(0, 80, N),
        "kept": rng.random(N) < 0.9,
    }
)
SPOILT = FRAME.assign(new=FRAME["new"].where(np.arange(N) != 345))  # A NaN in partition 3.
SPOILT_ERROR = r"In partition 3, where .*the prediction is 'new'.*NaN"
RESAMPLED = {"key": 0, "n_resamples": 20}


def exhaustive(test):
    return pytest.mark.thorough(pytest.mark.exhaustive(test))


def partitions_of(frame):
    return [frame[start : start + PARTITION_ROWS] for start in range(0, N, PARTITION_ROWS)]


def dask_frame(partitions):
    numbers = range(len(partitions))
    return dd.from_map(lambda number: partitions[number], numbers, meta=partitions[-1][:0])


def cells(report):
    return [(x.segment, x.model, x.metric, x.n) for x in report.entries]


def assert_alike(report, expected, *fields):
    assert cells(report) == cells(expected)
    for field in fields:
        numbers = [[getattr(x, field) for x in side.entries] for side in (report, expected)]
        np.testing.assert_allclose(*np.array(numbers, float), rtol=1e-6, err_msg=field)


def assert_right(metrics, partitions, truth="y", models=MODELS, data=None, **options):
    """The values are those of one frame, and the intervals those of parts merged by hand."""
    arguments = metrics, truth, models
    data = dask_frame(partitions) if data is None else data
    report = jm.evaluate(*arguments, data=data, **options)
    assert_alike(report, jm.evaluate(*arguments, data=pd.concat(partitions), **options), "value")
    parts = [
        jm.partial_report(*arguments, data=rows, partition=number, **options)
        for number, rows in enumerate(partitions)
    ]
    by_hand = reduce(jm.PartialReport.merge, parts).finish()
    assert_alike(report, by_hand, "value", "low", "high")
    return report


def assert_agrees_with(oracle, report):
    regions = dict(list(FRAME.groupby("region")))
    assert [x.segment for x in report.entries if x.model == "new"] == [(x,) for x in regions]
    for entry in report.entries:
        rows = regions[entry.segment[0]]
        assert entry.n == len(rows)
        assert entry.value == pytest.approx(oracle(rows["y"], rows[entry.model]), rel=1e-6)


@contextmanager
def two_workers():
    from distributed import Client, LocalCluster

    shared_cache = {
        "JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        env=shared_cache,
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard the scheduler serves HTTP, by default on every interface.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


def test_on_threads_each_partition_is_read_once():
    reads = Counter()

    def read(number):
        reads[number] += 1
        return partitions_of(FRAME)[number]

    data = dd.from_map(read, range(6), meta=FRAME[:0])
    report = jm.evaluate(jm.roc_auc_score, "y", ["new"], data=data, by="region")
    assert_agrees_with(sk.roc_auc_score, report)
    assert reads == dict.fromkeys(range(6), 1)


@pytest.mark.thorough
def test_a_cluster_that_loses_a_worker(tmp_path):
    partitions = partitions_of(FRAME)
    log = tmp_path / "reads"
    client_pid = os.getpid()

    def read(number):
        """The worker that holds the first part is killed, once, when it comes back for more."""
        assert os.getpid() != client_pid
        with log.open("a") as file:
            print(number, os.getpid(), file=file)
        first_pid = int(log.read_text().split()[1])
        if number and os.getpid() == first_pid:
            os.kill(first_pid, signal.SIGKILL)
        return partitions[number]

    data = dd.from_map(read, range(6), meta=FRAME[:0])
    evaluate = partial(jm.evaluate, jm.mean_absolute_error, "y", ["new"], by="region", **RESAMPLED)
    with two_workers():
        report = evaluate(data=data)
        with pytest.raises(ValueError, match=SPOILT_ERROR):
            evaluate(data=dask_frame(partitions_of(SPOILT)))
    assert log.read_text().split()[::2].count("0") > 1  # Its part was lost, and was made again.
    assert_agrees_with(sk.mean_absolute_error, report)
    assert_alike(report, evaluate(data=dask_frame(partitions)), "low", "high")


@exhaustive
def test_more_kinds_of_report_on_a_cluster():
    partitions = partitions_of(FRAME)
    with two_workers():
        options = {"by": "region", "overall": True, "n_resamples": 20}
        assert_right(jm.roc_auc_score, partitions, key=jax.random.key(1), **options)
        assert_right({"gap": lambda y, p: np.abs(y - p).max()}, partitions, key=0, **options)
        assert_skips_the_spoilt_model(jm.roc_auc_score)
        for data in dask_frame(partitions).persist(), dask_frame(partitions).shuffle("user"):
            report = jm.evaluate(jm.roc_auc_score, "y", MODELS, data=data, by="region")
            assert_agrees_with(sk.roc_auc_score, report)


@exhaustive
@pytest.mark.parametrize("scheduler", ["synchronous", "processes"])
def test_other_schedulers(scheduler):
    with dask.config.set(scheduler=scheduler, num_workers=1):
        assert_right(jm.log_loss, partitions_of(FRAME), by="region", **RESAMPLED)


@exhaustive
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        (jm.log_loss, {}),
        (jm.log_loss, {"by": "region", "clusters": "user", "overall": True}),
        (jm.roc_auc_score, {}),
        (jm.roc_auc_score, {"by": ["region", "guess"], "clusters": "user", "overall": True}),
        (jm.roc_auc_score, {"by": "region", "bins": 64}),
        ({"gap": lambda y, p: np.abs(y - p).max()}, {"by": "region"}),
    ],
)
def test_values_and_intervals(metric, options, monkeypatch):
    monkeypatch.setattr(on_dask, "FAN_IN", 2)
    assert_right(metric, partitions_of(FRAME), **options, **RESAMPLED)


@exhaustive
@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("order", [np.arange(N), np.argsort(ANIMAL)], ids=["mixed", "sorted"])
def test_classes_and_segments_that_few_partitions_have(dtype, order):
    frame = FRAME.assign(region=FRAME["region"].where(np.arange(N) > 40)).iloc[order]
    types = dict.fromkeys(["animal", "guess", "region"], dtype)
    partitions = [rows.astype(types) for rows in partitions_of(frame)]
    data = dask_frame(partitions)
    if dtype == "category":
        data = data.assign(**{name: data[name].cat.as_unknown() for name in types})
    recall = partial(jm.recall_score, average=None)
    with warnings.catch_warnings(action="ignore", category=jm.UndefinedMetricWarning):
        report = assert_right(recall, partitions, "animal", ["guess"], data, by="region", key=0)
    assert {x.segment[0] for x in report.entries} == {"east", "north", "west", None}


@exhaustive
@pytest.mark.parametrize("metric", [jm.log_loss, jm.roc_auc_score])
def test_partitions_without_rows(metric):
    nothing = [FRAME[:0], FRAME[:50].assign(kept=False)]
    options = {"by": "region", "where": "kept", **RESAMPLED}
    assert_right(metric, nothing + partitions_of(FRAME) + nothing, **options)
    with pytest.raises(ValueError, match="There are no rows"):
        jm.evaluate(metric, "y", MODELS, data=dask_frame(nothing), **options)


def assert_skips_the_spoilt_model(metric):
    data = dask_frame(partitions_of(SPOILT))
    with pytest.warns(UserWarning, match=SPOILT_ERROR):
        report = jm.evaluate(metric, "y", MODELS, data=data, by="region", on_error="skip")
    assert list(report.skipped) == ["new"]
    assert_alike(report, jm.evaluate(metric, "y", ["old"], data=FRAME, by="region"), "value")


@exhaustive
@pytest.mark.parametrize("metric", [jm.log_loss, jm.roc_auc_score])
def test_a_model_is_set_aside(metric):
    assert_skips_the_spoilt_model(metric)


@exhaustive
def test_a_function_that_fails_in_one_segment_sets_no_model_aside():
    def mean_of_many(y_true, y_pred):
        if len(y_true) < 100:
            raise ValueError("Too few rows.")
        return np.mean(y_pred)

    with pytest.warns(jm.UndefinedMetricWarning, match="Too few rows"):
        report = assert_right(mean_of_many, partitions_of(FRAME), by="region", on_error="skip")
    assert not report.skipped


@exhaustive
def test_parquet_partitions_keep_their_numbers(tmp_path):
    """Dask would join these partitions, since few of their columns are read."""

    def stored(frame, name):
        dask_frame(partitions_of(frame)).to_parquet(tmp_path / name)
        rows = dd.read_parquet(tmp_path / name)
        return rows[rows["user"] >= 0]

    data = stored(FRAME, "sound")
    assert_right(jm.log_loss, partitions_of(FRAME), models=["new"], data=data, **RESAMPLED)
    with pytest.raises(ValueError, match=SPOILT_ERROR):
        jm.evaluate(jm.log_loss, "y", ["new"], data=stored(SPOILT, "spoilt"))
    with pytest.raises(ValueError, match="'newer'"):
        jm.evaluate(jm.log_loss, "y", ["newer"], data=data)


@exhaustive
def test_other_data_do_not_import_dask():
    code = (
        "import sys, jaxmetrics as jm\n"
        "jm.evaluate(jm.max_error, 'y', 'p', data=[{'y': [0], 'p': [1]}])\n"
        "assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
