"""`z_loss` adds its weight times the square of each row's logsumexp."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxmetrics as jm
from tests.matrix import assert_same

rng = np.random.default_rng(0)
Z = rng.standard_normal((6, 4), np.float32) + 1
Y = np.array([0, 1, 2, 2, 1, 0])
SOFT = np.float32(rng.dirichlet(np.ones(4), 6))
MASK = np.array([True, False, True, True, False, True])
CLASS_WEIGHT = np.float32([0.5, 1, 2, 4])
thorough = pytest.mark.thorough


@pytest.mark.parametrize(
    "logits",
    [[[1, 2, 3]], jnp.array([[1, 2, 3]]), jnp.array([[1, 2, 3, -np.inf]], jnp.bfloat16)],
    ids=["host integers", "integers", "a class ruled out"],
)
def test_a_row_by_hand(logits):
    assert jm.cross_entropy([0], logits=logits, z_loss=0.1) == pytest.approx(3.5687838)


@thorough
@pytest.mark.parametrize(
    ("truth", "options"),
    [
        (Y, {}),
        (SOFT, {"multilabel": False}),
        (Y, {"label_smoothing": 0.2, "class_weight": CLASS_WEIGHT}),
    ],
    ids=["plain", "soft", "smoothed and weighted"],
)
def test_gradients_with_anything_in_masked_rows(truth, options):
    def by_hand(z, z_loss):
        smoothing = options.get("label_smoothing", 0)
        table = truth if truth.ndim == 2 else np.eye(4)[truth]
        table = (1 - smoothing) * table + smoothing / 4
        terms = -(table * jax.nn.log_softmax(z)).sum(1) + z_loss * jax.nn.logsumexp(z, 1) ** 2
        return jnp.average(terms, weights=MASK * options.get("class_weight", np.ones(4))[Y])

    def loss(z, z_loss):
        return jm.cross_entropy(truth, logits=z, z_loss=z_loss, where=MASK, **options)

    spoilt = Z.copy()
    spoilt[1] = np.nan
    spoilt[4] = 1e30
    got = jax.jit(jax.value_and_grad(loss, (0, 1)))(spoilt, 0.3)
    assert_same(got, jax.jit(jax.value_and_grad(by_hand, (0, 1)))(Z, 0.3), 1e-5)


@thorough
def test_perplexity_in_the_same_stream_goes_without():
    metrics = {"loss": partial(jm.cross_entropy, z_loss=0.5), "perplexity": jm.perplexity}
    got = jm.stream(metrics).update(Y, logits=Z).compute(host=True)
    normaliser = special.logsumexp(np.float64(Z), 1)
    plain = np.mean(normaliser - Z[np.arange(6), Y])
    want = {"loss": plain + 0.5 * np.mean(normaliser**2), "perplexity": np.exp(plain)}
    assert got == pytest.approx(want)


def test_what_has_no_normaliser_is_refused():
    loss = partial(jm.cross_entropy, z_loss=0.1)
    with pytest.raises(ValueError, match="z_loss needs logits="):
        loss(Y, y_proba=SOFT)
    with pytest.raises(ValueError, match="z_loss needs a softmax"):
        loss(Y % 2, logits=Z[:, 0])
    with pytest.raises(ValueError, match="z_loss needs a softmax"):
        loss(Z > 1, logits=Z, multilabel=True)
    with pytest.raises(ValueError, match="z_loss needs a softmax"):
        jm.stream(loss).update(Y % 2, logits=Z[:, 0])
    with pytest.raises(ValueError, match="z_loss must be 0 or more"):
        loss(Y, logits=Z, z_loss=-1)
