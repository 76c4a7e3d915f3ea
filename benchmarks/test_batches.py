"""`evaluate(data=)` on tables that are read in batches."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")

ROWS, MODELS = 5 * 10**7, ["old", "new"]
IN_A_NEW_PROCESS = """
import sys, time, jaxmetrics as jm, pyarrow.parquet as pq
from itertools import islice
from benchmarks.memory import peak_bytes
path, metric, batches, resamples, *bins = sys.argv[1:]
data = islice(pq.ParquetFile(path, pre_buffer=False).iter_batches(10**5), int(batches))
start = time.perf_counter()
jm.evaluate(
    getattr(jm, metric), "y", ["old", "new"], data=data, by="site",
    key=0 if int(resamples) else None, n_resamples=int(resamples),
    bins=int(bins[0]) if bins else None,
)
print(peak_bytes() / 1e9, time.perf_counter() - start)
"""
MANY_SEGMENTS = """
import sys, time, numpy as np, polars as pl, jaxmetrics as jm
from benchmarks.memory import peak_bytes
metric, route = sys.argv[1:]
rng, size = np.random.default_rng(0), 4 * 10**5

def batch():
    y = rng.integers(0, 2, size)
    scores = {"old": (y + 2 * rng.random(size)) / 3, "new": (y + 3 * rng.random(size)) / 4}
    return pl.DataFrame({"y": y, "site": rng.integers(0, 10**4, size), **scores})

batches = [batch() for _ in range(10)]
data = pl.concat(batches, rechunk=False) if route == "frame" else batches
before, start = peak_bytes(), time.perf_counter()
jm.evaluate(getattr(jm, metric), "y", ["old", "new"], data=data, by="site")
print(peak_bytes() - before, time.perf_counter() - start)
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    import pyarrow.parquet as pq

    path, rng = tmp_path_factory.mktemp("rows") / "rows.parquet", np.random.default_rng(0)
    sites, size = pl.Series([f"site {i}" for i in range(10)]), 10**6

    def table():
        y = rng.integers(0, 2, size)
        scores = {x: (y + i * rng.random(size)) / (i + 1) for i, x in enumerate(MODELS, start=2)}
        return pl.DataFrame({"y": y, "site": sites[rng.integers(0, 10, size)], **scores}).to_arrow()

    with pq.ParquetWriter(path, table().schema, use_dictionary=["y", "site"]) as writer:
        for _ in range(ROWS // size):
            writer.write_table(table())
    yield path
    path.unlink()


def peak_and_time(*arguments):
    command = [sys.executable, "-c", IN_A_NEW_PROCESS, *map(str, arguments)]
    return map(float, subprocess.check_output(command).split())


def test_beside_a_group_by(race, path):
    def ours():
        report = jm.evaluate(jm.roc_auc_score, "y", MODELS, data=pl.scan_parquet(path), by="site")
        return [x.value for x in report.entries][:2]

    def theirs():
        parts = pl.read_parquet(path).partition_by("site", as_dict=True)
        return [sk.roc_auc_score(x["y"], x[m]) for m in MODELS for _, x in sorted(parts.items())][
            :2
        ]

    title = "`evaluate` of two AUCs in ten segments of 5 × 10⁷ Parquet rows"
    name = "Polars and scikit-learn"
    race(title, ours, {name: theirs}, {name: 2}, rounds=1)


def test_the_memory_of_kept_rows(fact, path):
    def measure():
        peak, seconds = peak_and_time(path, "roc_auc_score", 500, 200)
        yield (
            "Peak memory of `evaluate`: two AUCs, 200 resamples, "
            "ten segments of 5 × 10⁷ Parquet rows",
            f"{peak:.2f} GB, in {seconds:.0f} s",
            "under 2.5 GB",
            peak < 2.5,
        )

    fact(measure)


def test_a_loss_with_resamples(fact, path):
    def measure():
        (few, _), (many, seconds) = (peak_and_time(path, "log_loss", x, 200) for x in (10, 100))
        yield (
            "Log loss with 200 resamples from batches, peak memory at 10⁶ and 10⁷ rows",
            f"{few:.2f} and {many:.2f} GB, in {seconds:.0f} s",
            "no growth: within a tenth; at most 15 s",
            many < 1.1 * few and seconds <= 15,
        )

    fact(measure)


def test_the_memory_of_bins(fact, path):
    def measure():
        few, _ = peak_and_time(path, "roc_auc_score", 20, 0, 1024)
        many, seconds = peak_and_time(path, "roc_auc_score", 200, 0, 1024)
        yield (
            "AUC in 1024 bins from batches, peak memory at 2 × 10⁶ and 2 × 10⁷ rows",
            f"{few:.2f} and {many:.2f} GB, in {seconds:.0f} s",
            "no growth: within a tenth",
            many < 1.1 * few,
        )

    fact(measure)


@pytest.mark.parametrize("metric", ["log_loss", "roc_auc_score"])
def test_many_segments(fact, metric):
    def growth_and_time(route):
        command = [sys.executable, "-c", MANY_SEGMENTS, metric, route]
        return map(float, subprocess.check_output(command).split())

    def measure():
        frame_bytes, frame_seconds = growth_and_time("frame")
        batch_bytes, batch_seconds = growth_and_time("batches")
        time_ratio = batch_seconds / frame_seconds
        memory_ratio = batch_bytes / frame_bytes
        yield (
            f"`{metric}` in 10,000 segments of 4 × 10⁶ rows: ten batches beside one frame",
            f"{time_ratio:.2f}× its {frame_seconds:.1f} s, {memory_ratio:.2f}× its extra memory",
            "at most 2× the time, and less memory",
            time_ratio <= 2 and memory_ratio < 1,
        )

    fact(measure)
