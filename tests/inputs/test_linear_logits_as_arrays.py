"""Linear logits are indexed and scaled as their product would be."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import s_
from scipy import special

import jaxmetrics as jm
from jaxmetrics.inputs.linear_logits import in_full
from tests.matrix import assert_same

rng = np.random.default_rng(0)
HIDDEN, KERNEL, BIAS = (rng.standard_normal(x) for x in ((4, 5, 3), (3, 7), 7))
BIAS[-1] = -np.inf
Z = np.where(np.isinf(BIAS), -np.inf, 2 * np.tanh((HIDDEN @ KERNEL + BIAS) / 2))
Y = rng.integers(0, 6, (4, 5))
LOGITS = jm.linear_logits(HIDDEN, KERNEL, BIAS, soft_cap=2)


def test_indices_of_samples():
    indices = [s_[:, :-1], s_[..., 1:, :], s_[1], s_[1, 2], s_[...], s_[None, :, -1, ...], s_[()]]
    indices += [s_[[2, 0]], s_[Y > 2], s_[Y > 2, :], s_[[0, 1], None, [3, 4]], s_[:, :, :, ...]]
    for index in indices:
        np.testing.assert_allclose(in_full(LOGITS[index]), Z[index], strict=True)


def test_indices_of_classes_are_refused():
    indices = [s_[..., :-1], s_[:, :, 0], s_[..., None], s_[Z > 0], s_[Y > 2, 1], s_[0, 0, 0, ...]]
    for index in indices:
        with pytest.raises(IndexError, match="only on its sample axes"):
            LOGITS[index]
    with pytest.raises(IndexError, match="Too many indices"):
        LOGITS[:, :, :, :]
    with pytest.raises(TypeError, match="not iterable"):
        list(LOGITS)


def test_scaling_on_the_host():
    for scaled in (LOGITS / 4, 0.25 * LOGITS, np.float32(0.5) * LOGITS / np.array(2)):
        assert scaled.on_host
        np.testing.assert_allclose(in_full(scaled), Z / 4)
    np.testing.assert_allclose(in_full(LOGITS * -3), Z * -3)
    want = -np.take_along_axis(special.log_softmax(Z[:, :-1] / 0.7, -1), Y[:, 1:, None], -1).mean()
    got = jm.cross_entropy(Y[:, 1:], logits=LOGITS[:, :-1] / 0.7, sample_ndim=2)
    assert got == pytest.approx(want, rel=1e-12)


def test_what_is_no_scale_is_refused():
    for scale in (np.ones(7), jnp.ones((4, 5, 1)), "2", 1j, None):
        with pytest.raises(TypeError, match="only by a single real number"):
            LOGITS * scale
    with pytest.raises(ValueError, match="would not be finite"):
        LOGITS / 0


@pytest.mark.thorough
def test_a_traced_temperature_and_index_with_bfloat16_factors():
    hidden, kernel = (jnp.asarray(x, jnp.bfloat16) for x in (HIDDEN, KERNEL))

    def loss(temperature, bias, rows):
        logits = jm.linear_logits(hidden, kernel, bias, soft_cap=2)[rows, :-1]
        logits = temperature * logits / temperature**2
        return jm.cross_entropy(Y[:2, 1:], logits=logits, z_loss=0.1, sample_ndim=2)

    def by_hand(temperature, bias, rows):
        z = hidden.astype(float)[rows, :-1] @ kernel.astype(float)[:, :-1] + bias[:-1]
        z = 2 * jnp.tanh(z / 2) / temperature
        normaliser = jax.nn.logsumexp(z, -1)
        at_label = jnp.take_along_axis(z, Y[:2, 1:, None], -1)[..., 0]
        return jnp.mean(normaliser - at_label + 0.1 * normaliser**2)

    arguments = 0.7, BIAS, np.array([3, 1])
    got, want = (jax.jit(jax.value_and_grad(fn, (0, 1)))(*arguments) for fn in (loss, by_hand))
    assert_same(got, want, 1e-5)
