"""jm.nnx.Metric in a Flax training step."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import sklearn.metrics as sk
from flax import nnx

import jaxmetrics as jm


def test_in_a_multimetric_under_nnx_jit():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(5, 32, 3)))
    labels, mask = x.argmax(-1), rng.random((5, 32)) < 0.8
    model = nnx.Linear(3, 3, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.sgd(1.0), wrt=nnx.Param)
    ours = jm.nnx.Metric({"f1": partial(jm.f1_score, average="macro")}, num_classes=3)
    metrics, traces = nnx.MultiMetric(loss=nnx.metrics.Average("loss"), ours=ours), []

    @nnx.jit
    def step(model, optimizer, metrics, x, labels, mask):
        traces.append(1)
        loss, grads = nnx.value_and_grad(lambda m: jm.cross_entropy(labels, logits=m(x)))(model)
        optimizer.update(model, grads)
        metrics.update(loss=loss * mask, labels=labels, logits=model(x), mask=mask)
        return model(x).argmax(1)

    for _ in range(2):
        metrics.reset()
        guesses = np.stack(
            [step(model, optimizer, metrics, *b) for b in zip(x, labels, mask, strict=True)]
        )
        want = sk.f1_score(labels[mask], guesses[mask], average="macro")
        assert metrics.compute()["ours"]["f1"] == pytest.approx(want)
    assert len(traces) == 1


def test_keywords_can_be_renamed_and_the_state_restored():
    def make():
        return jm.nnx.Metric(jm.max_error, keywords={"labels": "y", "y_pred": "p", "logits": None})

    metric, other = make(), make()
    metric.update(
        y=jnp.zeros(2),
        p=jnp.array([3.0, 9]),
        where=[True, False],
        labels="not ours",
        logits=0,
        groups=1,
    )
    other.restore(metric.stream.to_state_dict())
    assert other.compute(host=True) == 3
    with pytest.raises(ValueError, match="can rename"):
        jm.nnx.Metric(jm.max_error, keywords={"label": "y"})
