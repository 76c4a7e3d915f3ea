"""The threads that share out models and resamples, under signals and JAX's contexts.

`python -m tests.resampling.test_threads COUNT` interrupts calls that many times in each way.
"""

import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.resampling import parallel, schedules
from jaxmetrics.resampling.parallel import in_threads
from tests.interrupts import Preempted, interrupt

TASKS = [(i,) for i in range(6)]


def test_results_and_the_first_error_come_in_order():
    def inverse(i):
        time.sleep(0.01 * (i == 0))
        return [1 / (3 - i)][i // 4]

    results = in_threads(inverse, TASKS, 2)
    assert [next(results) for _ in range(3)] == [1 / 3, 1 / 2, 1]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_the_threads_have_their_callers_device_and_precision():
    def settings(i):
        is_main = threading.current_thread() is threading.main_thread()
        return is_main, jax.default_device.value, jax.enable_x64.value

    device = jax.devices()[2]
    with jax.default_device(device), jax.enable_x64(True):
        assert set(in_threads(settings, TASKS, 2)) == {(False, device, True)}


def interrupt_reports(count):
    parallel.THREADS_FROM = schedules.THREADS_FROM = 0
    parallel.cores = schedules.cores = lambda: 2
    rng = np.random.default_rng(0)
    y_true = rng.random(10**4) < 0.3
    scores = rng.random((4, len(y_true)))
    report = partial(jm.evaluate, jm.roc_auc_score, y_true, scores, model_axis=0)
    bare_threads = partial(in_threads, abs, TASKS, 2)
    for call in report, partial(report, key=0, n_resamples=15), lambda: list(bare_threads()):
        call()
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        for kind in (KeyboardInterrupt, Preempted, TimeoutError) * count:
            error = kind("from the handler")
            caught = interrupt(call, error, rng.uniform(0.05, 1) * seconds)
            # jax.tree.map trips over its own variable if an exception falls into its `try`.
            if isinstance(caught, UnboundLocalError):
                caught = caught.__context__
            assert caught is error, repr(caught)
    want = [sk.roc_auc_score(y_true, x) for x in scores]
    assert [x.value for x in report().entries] == pytest.approx(want)


@pytest.mark.thorough
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs Unix signals.")
@pytest.mark.parametrize("count", [15, pytest.param(500, marks=pytest.mark.exhaustive)])
def test_a_handlers_exception_comes_out_intact(count):
    command = [sys.executable, "-m", "tests.resampling.test_threads", str(count)]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=1800
    )
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    interrupt_reports(int(sys.argv[1]))
