import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from jaxmetrics.kernels.softmax import argmax_rows, softmax_loss, top_class
from tests.kernels.checks import (
    assert_close,
    assert_composes,
    assert_rows_stay_put,
)

pytestmark = [pytest.mark.optimised, pytest.mark.usefixtures("branch")]


def batch(n, k):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, k)).astype(np.float32), rng.integers(0, k, n, dtype=np.int32)


def exact(logits, labels):
    z = logits.astype(np.float64)
    return logsumexp(z - z[np.arange(len(z)), labels][:, None], axis=1), logsumexp(z, axis=1)


def everything(logits, labels):
    gradient = jax.grad(lambda z: softmax_loss(z, labels).loss.sum())(logits)
    return softmax_loss(logits, labels)[:2], gradient, argmax_rows(logits)


def oracle(logits, labels):
    gradient = softmax(logits.astype(np.float64), axis=1) - np.eye(logits.shape[1])[labels]
    return exact(logits, labels), gradient, logits.argmax(1)


@pytest.mark.parametrize(
    ("k", "dtype"),
    [
        (1, "float32"),
        (10, "float32"),
        (100, "float64"),
        (300, "float32"),
        (256, "float32"),
        (300, jnp.bfloat16),
    ],
)
@pytest.mark.thorough
def test_large_logits_tiny_losses_and_ties(k, dtype):
    logits, labels = batch(6, k)
    logits[0] += 1e4
    logits[1] -= 1e4
    logits[2, labels[2]] = 30
    logits[3] = 0
    logits[4, (np.arange(k) % 2 == 0) & (np.arange(k) != labels[4])] = -np.inf
    logits = logits.astype(dtype)
    with jax.enable_x64(dtype == "float64"):
        values, gradient, top = jax.device_get(jax.jit(everything)(logits, labels))
    want_values, want_gradient, want_top = oracle(logits, labels)
    np.testing.assert_allclose(values, want_values, rtol=1e-13 if dtype == "float64" else 2e-6)
    rtol = 2**-8 if dtype == jnp.bfloat16 else 2e-6
    np.testing.assert_allclose(gradient.astype(float), want_gradient, rtol=rtol, atol=1e-15)
    np.testing.assert_array_equal(top, want_top)


@pytest.mark.parametrize("k", [3, 5000])
def test_bad_rows_are_flagged_and_have_no_gradient(k):
    logits, labels = np.zeros((7, k), np.float32), np.zeros(7, np.int32)
    logits[0, 0], logits[1, 1], logits[2, 0], logits[3, 1] = np.nan, np.nan, np.inf, np.inf
    logits[4], logits[5, 0], logits[6, 1:] = -np.inf, -np.inf, -np.inf
    (loss, normaliser), gradient, _ = jax.device_get(jax.jit(everything)(logits, labels))
    assert np.isfinite(normaliser).tolist() == [False] * 5 + [True] * 2
    assert softmax_loss(logits, labels).is_bad.tolist() == [True] * 5 + [False] * 2
    _, is_finite = jax.jit(top_class)(logits)
    assert is_finite.tolist() == [False] * 5 + [True] * 2
    assert loss[5:].tolist() == [np.inf, 0]
    assert not gradient[[0, 1, 2, 3, 4, 6]].any()
    assert_close(gradient[5], np.r_[-1, np.full(k - 1, 1 / (k - 1))])


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
def test_second_derivatives(outer):
    logits = np.array([[0, 0, 0], [2, 2, -1], [1, -np.inf, 3], [np.nan, 0, 0]], np.float32)
    labels = np.array([0, 1, 0, 1], np.int32)

    def both(z, label):
        return jnp.concatenate(softmax_loss(z[None], label[None])[:2])

    got = np.asarray(jax.jit(jax.vmap(outer(jax.jacrev(both))))(logits, labels))
    for hessians, p in zip(got, softmax(logits[:3].astype(np.float64), axis=1), strict=False):
        assert_close(hessians, np.stack([np.diag(p) - np.outer(p, p)] * 2))


@pytest.mark.parametrize(
    ("width", "dtype"), [(70, "float32"), (70, "float16"), (70, "int32"), (21, "float32")]
)
def test_argmax_takes_the_first(width, dtype):
    x = np.random.default_rng(1).integers(-9, 1, (50, width)).astype(dtype)
    x[0, 0] = -0.0
    if dtype != "int32":
        x[1], x[2, 9], x[2, 20] = -np.inf, -np.nan, np.nan
    got = jax.jit(argmax_rows)(x)
    assert got.dtype == np.int32
    np.testing.assert_array_equal(got, x.argmax(1))


@pytest.mark.parametrize("dtype", ["float32", jnp.bfloat16])
def test_the_gradient_needs_no_copy_of_the_logits(dtype, branch):
    if branch == "accelerator":
        pytest.skip("the accelerator branch leaves fusion to its own compiler")
    logits, labels = batch(64, 4000)
    step = jax.jit(jax.value_and_grad(lambda z, y: softmax_loss(z, y).loss.mean()))
    memory = step.lower(logits.astype(dtype), labels).compile().memory_analysis()
    assert memory.temp_size_in_bytes < logits.nbytes / 4


@pytest.mark.thorough
def test_composes_and_keeps_sharded_rows():
    assert_composes(everything, oracle, *batch(8, 130))
    assert_rows_stay_put(everything, oracle, *batch(8, 130), most=0)
