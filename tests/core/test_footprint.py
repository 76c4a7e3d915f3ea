"""Compilations and memory stay bounded, and compiled code can be kept between processes."""

import os
import re
import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm


@pytest.mark.parametrize(
    ("dtype", "masked"),
    [(np.float64, False), pytest.param(np.float32, True, marks=pytest.mark.thorough)],
)
@pytest.mark.thorough
def test_a_stream_compiles_once_for_many_lengths(dtype, masked):
    rng = np.random.default_rng(0)
    batches = [(rng.integers(0, 2, n), rng.integers(0, 64, n).astype(dtype)) for n in range(1, 201)]
    metrics = {name: getattr(jm, name) for name in ("r2_score", "roc_auc_score")}

    def update(state, y, score):
        return state.update(y, score, where=score >= 0 if masked else None)

    state = update(jm.stream(metrics, bins=4096), *batches[0])
    with jax.no_tracing(True):
        for batch in batches[1:]:
            state = update(state, *batch)
    y, score = (np.concatenate(x, dtype=float) for x in zip(*batches, strict=True))
    want = {name: getattr(sk, name)(y, score) for name in metrics}
    assert state.compute(host=True) == pytest.approx(want, rel=1e-6)


@pytest.mark.thorough
def test_batches_of_tokens_are_padded_too():
    def update(state, length):
        tokens = np.zeros((2, length), int)
        return state.update(tokens, logits=np.zeros((2, length, 4), "f4"), sample_ndim=2)

    state = update(jm.stream(jm.perplexity, num_classes=4), 1)
    with jax.no_tracing(True):
        for length in range(2, 40):
            state = update(state, length)
    assert state.compute(host=True) == pytest.approx(4)


@pytest.mark.parametrize("fn", [jm.bootstrap, jm.compare])
def test_too_many_resampled_cells_are_refused(fn):
    y = np.arange(1000)
    with pytest.raises(ValueError, match=r"134,217,728.*fewer resamples"):
        fn(jm.confusion_matrix, y, *[y] * (1 + (fn is jm.compare)), key=0)


@pytest.mark.thorough
def test_a_large_result_is_the_callers_own():
    matrix = partial(jm.confusion_matrix, *[np.arange(2000)] * 2)
    result = matrix()
    result[0, 1] = 5
    assert result.sum() == 2005 and matrix().sum() == 2000


@pytest.mark.thorough
def test_a_second_process_finds_its_code_in_the_cache(tmp_path):
    script = f"""
import jax, jaxmetrics as jm
jax.config.update("jax_compilation_cache_dir", {str(tmp_path)!r})
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event, **_: print(event))
jm.f1_score([0, 1], [1, 1]), jm.max_error(jax.numpy.ones(2), jax.numpy.ones(2))
"""
    run = partial(subprocess.check_output, [sys.executable, "-c", script], text=True, timeout=300)
    first, second = (run(env=os.environ | {"JAX_PLATFORMS": "cpu"}) for _ in range(2))
    assert first.count("cache_misses") == second.count("cache_hits") >= 2
    assert "cache_misses" not in second


@pytest.mark.parametrize("name", ["confusion_matrix", "r2_score", "expected_calibration_error"])
def test_an_empty_state_and_a_reset_only_fill_arrays(name):
    make = partial(jm.stream, getattr(jm, name), num_classes=40)
    for program in jax.jit(make).lower(), jax.jit(jm.Stream.reset).lower(make()):
        assert set(re.findall(r"stablehlo\.(\w+)", program.as_text())) <= {
            "constant",
            "broadcast_in_dim",
        }


SCORES = np.linspace(0.1, 0.9, 8)
SWEEPS = {
    "threshold": lambda t: (
        jm.recall_score([1] * 8, logits=np.log(SCORES / (1 - SCORES)), threshold=t),
        np.greater(SCORES, t).mean(),
    ),
    "power": lambda t: [
        m.mean_tweedie_deviance(SCORES, SCORES[::-1], power=1 + t) for m in (jm, sk)
    ],
    "max_fpr": lambda t: [m.roc_auc_score([0, 0, 1, 0] * 2, SCORES, max_fpr=t) for m in (jm, sk)],
    "y_train": lambda t: (jm.mean_absolute_scaled_error([0], [1], y_train=[0, t]), 1 / t),
}


@pytest.mark.parametrize("option", SWEEPS)
def test_a_new_value_of_an_option_compiles_nothing(option):
    SWEEPS[option](0.3)
    with jax.no_tracing(True):
        got, want = SWEEPS[option](0.7)
    assert got == pytest.approx(want)


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("metric", "arrays"),
    [
        (jm.explained_variance_score, 0),
        (jm.max_error, 0),
        (jm.mean_squared_log_error, 1),
        (jm.mean_poisson_deviance, 1),
        (jm.mean_gamma_deviance, 1),
    ],
)
def test_a_regression_metric_writes_out_its_term_at_most(metric, arrays):
    """XLA reuses its buffers, so the arrays are counted in the program and not by their bytes."""
    y = jax.ShapeDtypeStruct((100_003,), np.float32)
    steps = jax.jit(metric).lower(y, y).compile().as_text().partition("\nENTRY")[2]
    written = re.findall(r"%(\S+) = f32\[100003\S* fusion\(", steps)
    assert len([x for x in written if "scatter" not in x]) == arrays
