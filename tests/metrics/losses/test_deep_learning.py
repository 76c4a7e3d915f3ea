"""Common needs of deep learning: logits everywhere, sequences, distillation and empty batches."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import jaxmetrics as jm
from jaxmetrics.inputs.kinds import labels
from tests.matrix import CASES, assert_same, each

J = jnp.asarray


@each([x for x in CASES if isinstance(x.definition.kind, labels.Labels)])
def test_every_metric_of_labels_takes_logits(case):
    y, guess = case.data()
    z = np.eye(case.classes)[guess] if case.layout == "multiclass" else guess - 0.5
    more = {"multilabel": True} if case.layout == "multilabel" else {}
    assert_same(case.metric(y, logits=z, **more), case.expected(y, guess))


@pytest.mark.thorough
def test_exact_match_from_logits_alone_and_beside_token_metrics():
    y, z = J([[0, 1, -100], [2, 2, 1]]), jnp.eye(3)[J([[0, 1, 2], [2, 2, 0]])]
    assert jm.exact_match(y, logits=z, where=y >= 0) == 0.5
    state = jm.stream({"sequences": jm.exact_match, "tokens": jm.accuracy_score})
    got = state.update(y, logits=z, where=y >= 0, sample_ndim=2).compute()
    assert got == pytest.approx({"sequences": 0.5, "tokens": 0.8})


def test_distillation_from_logits_that_probabilities_could_not_hold():
    teacher = np.float32([[0, -150, -np.inf], [1, 2, 3]])
    student = np.float32([[-120, 0, 1], [3, 1, 2]])
    p, q = (special.softmax(np.float64(z), 1) for z in (teacher, student))
    loss = jax.value_and_grad(lambda z: jm.kl_divergence(teacher, logits=z, true_logits=True))
    value, slope = loss(J(student))
    assert_allclose(value, special.rel_entr(p, q).sum(1).mean(), rtol=1e-6)
    assert_allclose(slope, (q - p) / 2, atol=1e-6)


def test_cosine_similarity_of_zero_huge_and_parallel_vectors():
    y, p = J([[1.0, 2], [3e30, 4e30], [1, 1]]), J([[0.0, 0], [1e-30, 0], [7, 7]])
    assert_allclose(jm.per_sample(jm.cosine_similarity)(y, p), [0, 0.6, 1], rtol=1e-6)
    slope = jax.grad(jm.cosine_similarity, 1)(y, p)
    assert np.isfinite(slope).all() and not slope[0].any()


def test_psnr_of_bytes_does_not_wrap_round():
    y, p = np.uint8([[[0, 200], [9, 9]]]), np.uint8([[[10, 190], [19, 19]]])
    assert jm.peak_signal_noise_ratio(J(y), J(p), data_range=255) == pytest.approx(
        20 * np.log10(25.5)
    )


@pytest.mark.parametrize(
    "loss",
    [
        jm.cross_entropy,
        pytest.param(jm.soft_f1_loss, marks=pytest.mark.thorough),
        pytest.param(jm.pairwise_auc_loss, marks=pytest.mark.thorough),
        pytest.param(jm.smooth(jm.matthews_corrcoef), marks=pytest.mark.thorough),
    ],
    ids=lambda x: x.__name__,
)
def test_a_fully_masked_batch_can_cost_nothing(loss):
    y, safe = J([0, 1]), jm.zero_if_empty(loss)
    both = jax.jit(jax.value_and_grad(lambda z, where: safe(y, logits=z, where=where)))
    value, slope = both(J([0.5, jnp.nan]), J([False, False]))
    assert value == 0
    assert_array_equal(slope, 0)
    assert jnp.isnan(both(J([0.5, jnp.nan]), J([True, True]))[0])
    assert both(J([0.5, 1]), J([True, True]))[0] == pytest.approx(loss([0, 1], logits=[0.5, 1]))


def test_an_empty_mask_predicted_empty_is_perfect_with_smoothing():
    y, z = jnp.zeros((2, 4)), jnp.full((2, 4), -40.0)
    assert jm.soft_f1_loss(y, logits=z, sample_ndim=2, smoothing=1.0) == pytest.approx(0, abs=1e-7)
    assert jm.soft_f1_loss([1, 0], [0.75, 0.5], smoothing=1.0) == pytest.approx(1 - 2.5 / 3.25)


def test_focal_loss_takes_a_soft_target_for_a_mixture_of_hard_ones():
    z = J([-1.0, 2])
    positive, negative = (optax.sigmoid_focal_loss(z, jnp.full(2, y)) for y in (1.0, 0.0))
    want = (0.3 * positive + 0.7 * negative).mean()
    assert jm.focal_loss(jnp.full(2, 0.3), logits=z) == pytest.approx(want)
