"""Factors that are no JAX arrays are host data, as their product would be."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk
from scipy import special

import jaxmetrics as jm
from jaxmetrics.kernels import tiles

rng = np.random.default_rng(0)
HIDDEN, KERNEL, BIAS = (rng.standard_normal(x, np.float32) for x in ((6, 5, 3), (3, 7), 7))
Z = np.float64(HIDDEN) @ KERNEL + BIAS
Y = np.where(rng.random((6, 5)) < 0.8, Z.argmax(-1), 2)
LOSSES = -np.take_along_axis(special.log_softmax(Z, -1), Y[..., None], -1)[..., 0]
MASK = rng.random(Y.shape) < 0.8
LOGITS = jm.linear_logits(HIDDEN, KERNEL, BIAS)
loss = partial(jm.cross_entropy, sample_ndim=2)
thorough = pytest.mark.thorough


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(tiles, "BLOCK_CELLS", 1)


def test_the_result_is_a_python_float_with_all_digits():
    value = loss(Y, logits=LOGITS)
    assert type(value) is float
    assert value == pytest.approx(LOSSES.mean(), rel=1e-13)


def test_bad_values_are_errors():
    with pytest.raises(ValueError, match="out of range"):
        jm.cross_entropy([0, -100], logits=jm.linear_logits(np.ones((2, 3)), np.ones((3, 4))))
    with pytest.raises(ValueError, match="NaN"):
        jm.cross_entropy([0, 1], logits=jm.linear_logits(np.ones((2, 3)), np.full((3, 4), np.nan)))
    with pytest.raises(ValueError, match="hidden must hold numbers"):
        jm.linear_logits([["a"]], [[1.0, 2.0]])


def test_the_factors_are_copied():
    factors = [x.copy() for x in (HIDDEN, KERNEL, BIAS)]
    logits = jm.linear_logits(*factors)
    for x in factors:
        x.fill(0)
    assert loss(Y, logits=logits) == pytest.approx(LOSSES.mean(), rel=1e-13)


@thorough
def test_tensors_frames_and_lists():
    tensor = pytest.importorskip("torch").tensor(HIDDEN[0], requires_grad=True)
    logits = jm.linear_logits(tensor, pd.DataFrame(KERNEL), BIAS.tolist())
    assert jm.cross_entropy(Y[0], logits=logits) == pytest.approx(LOSSES[0].mean(), rel=1e-13)


@thorough
def test_masked_rows_may_hold_anything():
    logits = jm.linear_logits(np.where(MASK[..., None], HIDDEN, np.nan), KERNEL, BIAS)
    value = loss(np.where(MASK, Y, -100), logits=logits, where=MASK)
    assert value == pytest.approx(LOSSES[MASK].mean(), rel=1e-13)


@thorough
@pytest.mark.parametrize("width", [1, 2, 3])
def test_labels_that_are_text(width):
    names = np.array(["ant", "bee", "cat"])
    z = Z.reshape(30, 7)[:, :width]
    y = names[np.arange(30) % max(width, 2)]
    guess = names[z.argmax(1) if width > 1 else np.int32(z[:, 0] > 0)]
    logits = jm.linear_logits(HIDDEN.reshape(30, 3), KERNEL[:, :width], BIAS[:width])
    want = sk.f1_score(y, guess, average=None)
    np.testing.assert_allclose(jm.f1_score(y, logits=logits, average=None), want)


@thorough
def test_a_teacher():
    teacher = jm.linear_logits(HIDDEN, -KERNEL, -BIAS)
    want = special.rel_entr(special.softmax(-Z, -1), special.softmax(Z, -1)).sum(-1).mean()
    value = jm.kl_divergence(teacher, logits=LOGITS, true_logits=True, sample_ndim=2)
    assert value == pytest.approx(want, rel=1e-12)


@thorough
def test_tokens_and_sequences_by_segment():
    metrics = {"loss": jm.cross_entropy, "exact": jm.exact_match}
    by = np.arange(6) % 2
    models = dict.fromkeys(range(16), LOGITS)
    report = jm.evaluate(metrics, Y, models, by=by, form="logits", sample_ndim=2)
    is_exact = (Z.argmax(-1) == Y).all(1)
    want = [x[by == i].mean() for i in (0, 1) for x in (LOSSES, is_exact)]
    assert [x.value for x in report.entries] == pytest.approx(want * 16, rel=1e-13)


@thorough
def test_streams_groups_and_intervals():
    rows = {"logits": LOGITS, "sample_ndim": 2}
    state = jm.stream(jm.cross_entropy).update(Y, **rows)
    assert state.compute(host=True) == pytest.approx(LOSSES.mean(), rel=1e-6)
    by_group = jm.grouped(jm.cross_entropy)(Y, groups=np.where(MASK, "a", "b"), **rows)
    assert by_group == pytest.approx({"a": LOSSES[MASK].mean(), "b": LOSSES[~MASK].mean()})
    resampled = partial(jm.bootstrap, jm.cross_entropy, Y, key=0, n_resamples=20, sample_ndim=2)
    assert resampled(logits=LOGITS) == pytest.approx(resampled(logits=Z), rel=1e-10)


@thorough
def test_beside_jax_arrays_it_is_on_the_device():
    value = loss(Y, logits=jm.linear_logits(jnp.asarray(HIDDEN), KERNEL, BIAS))
    assert isinstance(value, jax.Array)
    assert value == pytest.approx(LOSSES.mean(), rel=1e-5)


@thorough
def test_after_a_jitted_function_that_closed_over_them():
    logits = jm.linear_logits(*(np.float64(x) for x in (HIDDEN, KERNEL, BIAS)))
    step = jax.jit(lambda y: loss(y, logits=logits))
    assert step(Y) == pytest.approx(LOSSES.mean(), rel=1e-5)
    assert loss(Y, logits=logits) == pytest.approx(LOSSES.mean(), rel=1e-13)
