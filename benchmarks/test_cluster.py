"""`evaluate` of a Dask data frame on a local cluster, whose workers have one core each."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from benchmarks.memory import peak_bytes

PARTITIONS = 8
FEW_ROWS = 2 * 10**5
MANY_ROWS = 2 * 10**6


def rows(number, size):
    import pandas as pd

    rng = np.random.default_rng(number)
    y = rng.integers(0, 2, size)
    scores = {"old": (y + 3 * rng.random(size)) / 4, "new": (y + 2 * rng.random(size)) / 3}
    return pd.DataFrame({"y": y, "site": rng.integers(0, 10, size), **scores})


def timed_report(num_rows, partitions=PARTITIONS):
    """The seconds in all, the CPU seconds of this process, and its peak memory so far."""
    import dask.dataframe as dd

    import jaxmetrics as jm

    data = dd.from_map(rows, range(partitions), size=num_rows // PARTITIONS, meta=rows(0, 0))
    start = time.perf_counter()
    cpu_start = time.process_time()
    jm.evaluate(jm.log_loss, "y", ["old", "new"], data=data, by="site", key=0, n_resamples=200)
    return time.perf_counter() - start, time.process_time() - cpu_start, peak_bytes()


def keep_to_core(core):
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def compile_all():
    import dask

    with dask.config.set(scheduler="synchronous"):
        for num_rows in FEW_ROWS, MANY_ROWS:
            timed_report(num_rows, partitions=2)


def run_client():
    """This process is the client and the scheduler."""
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    figures = {}
    with cluster, Client(cluster) as client:
        workers = list(client.nthreads())
        for worker, core in zip(workers, os.sched_getaffinity(0), strict=False):
            client.run(keep_to_core, core, workers=[worker])
        client.run(compile_all)
        timed_report(FEW_ROWS)  # The client's own first call.
        figures["few"] = timed_report(FEW_ROWS)
        figures["many"] = timed_report(MANY_ROWS)
        client.retire_workers(workers[1:])
        figures["alone"] = timed_report(MANY_ROWS)
    print(json.dumps(figures))


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")
def test_workers_and_client(fact):
    def measure():
        code = "from benchmarks.test_cluster import run_client; run_client()"
        figures = json.loads(subprocess.check_output([sys.executable, "-c", code]))
        few_seconds, few_cpu, few_peak = figures["few"]
        seconds, cpu, peak = figures["many"]
        alone_seconds, _, _ = figures["alone"]
        yield (
            "`evaluate` on Dask, one worker and two: two log losses, 200 resamples, "
            "ten segments of 2 × 10⁶ rows in eight partitions",
            f"{alone_seconds:.1f} and {seconds:.1f} s",
            "two are faster",
            seconds < alone_seconds,
        )
        yield (
            "The same on two workers, CPU time of client and scheduler at 2 × 10⁵ and 2 × 10⁶ rows",
            f"{few_cpu:.2f} of {few_seconds:.1f} s, and {cpu:.2f} of {seconds:.1f} s",
            "its share does not grow",
            cpu / seconds <= few_cpu / few_seconds,
        )
        yield (
            "The same, peak memory of client and scheduler",
            f"{few_peak / 1e6:.0f} and {peak / 1e6:.0f} MB",
            "no growth: within a fiftieth",
            peak < 1.02 * few_peak,
        )

    fact(measure)
