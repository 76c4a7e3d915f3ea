"""NumPy's sort gives the order of a stable sort, and runs only where the library waits for it."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_array_equal

import jaxmetrics as jm
from jaxmetrics.kernels import vector_sort
from jaxmetrics.kernels.dispatch import may_call_numpy
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.kernels.sweep import sweep
from tests.kernels.test_order import awkward, slow_sweep

thorough = pytest.mark.thorough


@pytest.mark.parametrize(
    ("dtype", "cores"),
    [
        ("f4", 2),
        ("f8", 3),
        *(pytest.param(x, 1, marks=thorough) for x in ("i1", "f2", "u4", "i4", "i8")),
    ],
)
def test_orders_and_ties(dtype, cores, monkeypatch):
    monkeypatch.setattr(vector_sort, "THREADS_FROM", 0)
    monkeypatch.setattr(vector_sort, "cores", lambda: cores)
    n, rng = 3001, np.random.default_rng(1)
    positive, present = rng.random(n) < 0.3, np.append(True, rng.random(n - 1) < 0.7)
    weight, segments = np.float32(rng.integers(0, 8, n)) / 4, rng.integers(0, 300, n, np.int32)
    ways = (), (None, present), (weight, present)
    near = np.append(1 + rng.integers(0, 999, n - 1) * 2.0**-52, -100)  # Alike in the leading bits.
    columns = [*awkward(n, dtype), near.astype(dtype), (9 * rng.normal(size=n)).astype(dtype)]

    def run(x):
        return [sweep(positive, x, *more) for more in ways], argsort(x, present, segments, 300)

    with jax.enable_x64(dtype[1] == "8"), may_call_numpy(True):
        one, stacked = jax.jit(run), jax.device_get(jax.jit(jax.vmap(run))(np.stack(columns)))
        for i, x in enumerate(columns):
            want = np.flatnonzero(present)[np.lexsort((x[present], segments[present]))]
            for swept, order in jax.device_get(one(x)), jax.tree.map(lambda y, i=i: y[i], stacked):
                assert_array_equal(order[: len(want)], want)
                for got, more in zip(swept, ways, strict=True):
                    for a, b in zip(got, slow_sweep(positive, x, *more), strict=True):
                        assert_array_equal(a, b)


def test_only_a_call_that_is_waited_for_uses_numpy(monkeypatch):
    sorts, sort = [], vector_sort._sort
    monkeypatch.setattr(vector_sort, "_sort", lambda x: sorts.append(x.size) or sort(x))
    y, s = jnp.arange(5003) % 2, jnp.asarray(np.random.default_rng(0).random(5003))
    assert jm.roc_auc_score(y, s) == pytest.approx(sk.roc_auc_score(y, s))
    assert sorts == [5003]
    for fn in (
        jax.jit(lambda: jm.roc_auc_score(y, s)),
        lambda: jax.vmap(jm.roc_auc_score)(y[None], s[None]),
    ):
        assert "callback" not in str(jax.make_jaxpr(fn)())
    assert jax.vmap(jm.roc_auc_score, (None, 0))(y, s[None]) == pytest.approx(
        sk.roc_auc_score(y, s)
    )
    assert sorts == [5003]


SCRIPT = """
import atexit, os, signal, sys, threading
if sys.argv[1] == "one core":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from concurrent.futures import ThreadPoolExecutor
import jax.numpy as jnp, numpy as np, jaxmetrics as jm

s = np.random.default_rng(0).permutation(400_000).astype("f4")
def score(convert):
    return float(jm.roc_auc_score(convert(s >= 1000), convert(s)))

with ThreadPoolExecutor(4) as pool:
    assert set(pool.map(score, [np.asarray, jnp.asarray] * 6)) == {1}
atexit.register(lambda: print(score(jnp.asarray)))
threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    while True:
        score(jnp.asarray)
except KeyboardInterrupt:
    jm.roc_auc_score(jnp.asarray(s >= 1000), jnp.asarray(s))
"""


@thorough
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="It needs Linux.")
@pytest.mark.parametrize("cores", ["one core", "all cores"])
def test_threads_an_interrupt_and_the_exit(cores):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, cores], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stdout.strip()) == (0, "1.0"), done.stderr
