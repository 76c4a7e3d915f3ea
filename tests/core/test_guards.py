"""Valid calls pass JAX's debugging guards, and a forked child gets an error and not a hang."""

import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pytest

import jaxmetrics as jm
from tests.matrix import CASES, ROWS, assert_same, each, is_typical, mask, poisoned

Y, P = np.arange(12) % 2, np.linspace(0.1, 0.9, 12)
DEVICE_Y, DEVICE_P = jax.device_put((Y, P))


def guarded(call):
    with jax.debug_nans(True), jax.debug_infs(True), jax.transfer_guard("disallow"):
        return jax.device_get(call())


@each(
    CASES,
    quick=lambda case: str(case) in ("f1_score-multiclass", "roc_auc_score-binary"),
    sampled=True,
    in_ci=is_typical,
)
@pytest.mark.thorough
def test_a_metric_passes_the_guards(case):
    (y_true, y_pred), where = case.data(), mask()
    rows = {"sample_weight": case.weights(), "where": where}
    want = case.expected(y_true[where], y_pred[where], sample_weight=case.weights()[where])
    y_true, y_pred = poisoned(y_true, where), poisoned(y_pred, where)
    with jax.debug_nans(False):
        on_device = jax.device_put(y_pred)
    assert_same(guarded(lambda: case(y_true, y_pred, **rows)), want)
    assert_same(guarded(lambda: case(y_true, on_device, **rows)), want, padded=True)
    streamed = guarded(lambda: case.stream().update(y_true, y_pred, **rows).compute(host=True))
    assert_same(streamed, want)


def stored_and_decayed():
    empty = jm.stream({"auc": jm.roc_auc_score, "r2": jm.r2_score}, capacity=ROWS)
    state = empty.from_state_dict(empty.update(Y, DEVICE_P).to_state_dict())
    return state.decay(0.5).merge(state.reset()).compute()


RESAMPLES = {"key": 0, "n_resamples": 8}
OTHERS = {
    "stream": stored_and_decayed,
    "groups": lambda: jm.grouped(jm.max_error)(Y, P, groups=list("abcdefghijkk")),
    "device groups": lambda: jm.grouped(jm.max_error)(Y, DEVICE_P, groups=list("abcdefghijkk")),
    "classes": lambda: jm.f1_score(DEVICE_Y, DEVICE_Y, average="macro"),
    "auc": lambda: jm.auc(DEVICE_P, P),
    "delong": lambda: jm.delong_test(Y, DEVICE_P, P[::-1]),
    "survival": lambda: jm.concordance_index((DEVICE_P, Y), P),
    "bootstrap": lambda: jm.bootstrap(jm.roc_auc_score, Y, P, **RESAMPLES),
    "compare": lambda: jm.compare(jm.r2_score, Y, DEVICE_P, P / 2, clusters=Y, **RESAMPLES),
    "leaderboard": lambda: jm.leaderboard(jm.r2_score, Y, {"a": DEVICE_P}, **RESAMPLES).intervals,
    "evaluate": lambda: jm.evaluate(jm.r2_score, Y, P, by=P > 0.5, **RESAMPLES).entries[0][3:7],
    "checked": lambda: jm.checked(partial(jm.huber_loss, delta=2.0))(DEVICE_Y, DEVICE_P),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", OTHERS)
def test_other_calls_pass_the_guards(name):
    assert_same(guarded(OTHERS[name]), jax.device_get(OTHERS[name]()), rtol=0)


FORKS = """
import os, signal, sys, jax, jaxmetrics as jm

def in_a_child():
    if os.fork():
        return os.wait()
    signal.alarm(60)
    try:
        print(jm.max_error([0], [3]), flush=True)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)

in_a_child()
jax.numpy.ones(2).sum().block_until_ready()
in_a_child()
"""


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_a_child_is_told_to_spawn_only_if_jax_had_started():
    before, after = subprocess.check_output([sys.executable, "-c", FORKS], text=True).splitlines()
    assert before == "3.0" and "spawn" in after
