"""A signal handler's exception comes out of any call intact, and harms nothing.

`python -m tests.core.test_interrupts COUNT` interrupts calls that many times in each way.
"""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.kernels import vector_sort
from tests.interrupts import Preempted, interrupt

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs Unix signals.")


def interrupt_aucs(rows, convert, count):
    rng = np.random.default_rng(0)
    y_true = rng.random(rows) < 0.3
    y_score = np.float32(rng.random(rows) + y_true / 2)
    arrays = convert(y_true.copy()), convert(y_score.copy())

    def auc():
        return float(jm.roc_auc_score(*arrays))

    auc()
    start = time.perf_counter()
    auc()
    seconds = time.perf_counter() - start
    for kind in KeyboardInterrupt, Preempted, TimeoutError, SystemExit:
        for _ in range(count):
            error = kind("from the handler")
            caught = interrupt(auc, error, rng.uniform(0.05, 1) * seconds)
            assert caught is error, repr(caught)
    assert not jax.enable_x64.value
    np.testing.assert_array_equal(arrays[0], y_true)
    np.testing.assert_array_equal(arrays[1], y_score)
    assert auc() == pytest.approx(sk.roc_auc_score(y_true, y_score))


def test_no_sort_runs_where_a_handler_could(monkeypatch):
    threads = set()
    sort = vector_sort._sort

    def watched(rows):
        threads.add(threading.current_thread())
        sort(rows)

    monkeypatch.setattr(vector_sort, "_sort", watched)
    y_true = jnp.arange(5003) % 2
    y_score = jnp.asarray(np.random.default_rng(0).random(5003))
    assert jm.roc_auc_score(y_true, y_score) == pytest.approx(sk.roc_auc_score(y_true, y_score))
    assert threads and threading.main_thread() not in threads


@pytest.mark.thorough
@pytest.mark.parametrize("count", [25, pytest.param(500, marks=pytest.mark.exhaustive)])
def test_interrupts_leave_their_exceptions_and_the_arrays_intact(count):
    command = [sys.executable, "-m", "tests.core.test_interrupts", str(count)]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=1800
    )
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    interrupt_aucs(10**6, np.asarray, int(sys.argv[1]))
    interrupt_aucs(2**18, jnp.asarray, int(sys.argv[1]))
