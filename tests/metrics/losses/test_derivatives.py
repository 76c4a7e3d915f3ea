"""Wherever a loss of logits is finite, so are its first and second derivatives."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmetrics as jm
from tests.matrix import CASES, VARIANTS
from tests.ways import close

SIZES = np.r_[0, 1e-3, 1, 5, np.arange(8, 112, 2), 150, 200]
SIZES = np.float32(np.r_[-SIZES, SIZES])


def is_loss_of_logits(case):
    metric = case.definition
    return metric.smooth == "already" and "logits" in metric.parameters


def changes_the_formula(case):
    return case.chosen.keys() <= {"gamma", "label_smoothing", "smoothing", "average"}


LOSSES = [x for x in VARIANTS if is_loss_of_logits(x) and changes_the_formula(x)]
SMOOTHED = [x for x in CASES if x.name in ("f1_score", "matthews_corrcoef", "cohen_kappa_score")]
QUICK = "soft_f1_loss-multiclass", "focal_loss-binary"


def sweep(layout):
    """The truth, and logits in which one class, one entry or everything grows."""
    if layout == "binary":
        truth, patterns = np.array([0, 1, 1]), [[1, 1, 1], [-1, 1, 1], [0, 1, 0], [1, 0, 0]]
    else:
        truth = np.array([0, 1, 3])  # Class 2 is never true.
        own = np.eye(4)[truth]
        patterns = [own, 2 * own - 1, *(np.eye(4)[[k] * 3] for k in (0, 2)), own * [1, 0, 0, 0]]
        truth = truth if layout == "multiclass" else own.astype(int)
    start = np.random.default_rng(0).normal(size=np.shape(patterns[0]))
    return truth, np.float32([start + size * np.array(x) for x in patterns for size in SIZES])


def assert_finite_derivatives(loss, logits):
    def derivatives(z):
        gradient, second = jax.linearize(jax.grad(loss), z)
        return loss(z), gradient, second(jnp.cos(jnp.arange(z.size)).reshape(z.shape))

    value, *both = jax.device_get(jax.jit(jax.vmap(derivatives))(logits))
    assert np.isfinite(value).mean() > 0.5
    for order, x in enumerate(both, 1):
        broken = np.isfinite(value) & ~np.isfinite(x).reshape(len(x), -1).all(1)
        assert not broken.any(), f"derivative {order} at {logits[broken][0]}"


@pytest.mark.parametrize(
    "case",
    [pytest.param(x, marks=() if str(x) in QUICK else pytest.mark.thorough) for x in LOSSES],
    ids=str,
)
def test_losses(case):
    truth, logits = sweep(case.layout)
    tables = {"multilabel": True} if case.layout == "multilabel" else {}
    if "brier" in case.name or "log_loss" in case.name:
        tables = dict.fromkeys(tables, False)  # Their table of truth is one-hot.
    given = [truth][: len(case.definition.arguments) - 1]
    assert_finite_derivatives(lambda z: case.metric(*given, logits=z, **tables), logits)


@pytest.mark.thorough
@pytest.mark.parametrize("case", SMOOTHED, ids=str)
@pytest.mark.exhaustive
def test_smooth_metrics_of_counts(case):
    truth, logits = sweep(case.layout)
    smooth, tables = jm.smooth(case.metric), case.layout == "multilabel" or None
    assert_finite_derivatives(lambda z: smooth(truth, logits=z, multilabel=tables), logits)


@pytest.mark.thorough
def test_distillation_from_a_confident_teacher():
    _, logits = sweep("multiclass")
    loss = partial(jm.kl_divergence, true_logits=True)
    assert_finite_derivatives(
        lambda z: loss(z[0], logits=z[1]), np.stack([logits, logits[::-1]], 1)
    )


def test_soft_f1_does_not_jump_when_a_probability_underflows():
    logits = np.float32([[[9, 0, -size], [0, 9, -size]] for size in (30, 80, 90, 110, 200)])
    losses = jax.vmap(lambda z: jm.soft_f1_loss(jnp.arange(2), logits=z))(logits)
    close(losses, [1 - 2 / 3 / (1 + np.exp(-9))] * 5, 1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("power", [-1.0, 3.0, 4.0])
def test_a_deviances_slope_far_from_the_truth(power):
    y, mu = jnp.full(3, 3.0), np.float32([4e-4, 2e4, 3e6])
    slope = jax.grad(lambda mu: jm.mean_tweedie_deviance(y, mu, power=power))(mu)
    np.testing.assert_allclose(slope, 2 / 3 * (mu - 3) / np.float64(mu) ** power, rtol=1e-5)
