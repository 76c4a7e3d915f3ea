"""Does fine-tuning on the metric itself help? Tell which patients' diabetes will progress most.

A logistic model is trained on cross-entropy. Each fine-tuning then takes as many further steps, and
is scored on held-out patients, for each of several random splits.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn import datasets
from sklearn.model_selection import StratifiedShuffleSplit

import jaxmetrics as jm

SEEDS, STEPS = 10, 150

x, progression = datasets.load_diabetes(return_X_y=True)
x, y = np.c_[x / x.std(0), np.ones(len(x))], progression > np.quantile(progression, 0.85)
splits = StratifiedShuffleSplit(SEEDS, test_size=0.5, random_state=0).split(x, y)
train_rows, test_rows = map(np.stack, zip(*splits, strict=True))


def trainer(loss):
    """A function that trains a model for each split, all at once."""
    optimizer = optax.adamw(0.03, weight_decay=0.1)

    @jax.vmap
    def fit(weights, x, y):
        def step(carry, _):
            weights, state = carry
            slope = jax.grad(lambda w: loss(y, x @ w))(weights)
            updates, state = optimizer.update(slope, state, weights)
            return (weights + updates, state), None

        return jax.lax.scan(step, (weights, optimizer.init(weights)), length=STEPS)[0][0]

    return partial(jax.jit(fit), x=x[train_rows], y=y[train_rows])


def cross_entropy(y, logits):
    return jm.cross_entropy(y, logits=logits)


def as_loss(metric):
    return lambda y, logits: 1 - jm.smooth(metric)(y, logits=logits)


def held_out(metric, weights):
    logits = np.einsum("srf,sf->sr", x[test_rows], weights)
    return np.array([metric(a, logits=z) for a, z in zip(y[test_rows], logits, strict=True)])


train = trainer(cross_entropy)
start = train(jnp.zeros((SEEDS, x.shape[1])))
baseline = train(start)
print(f"{len(y)} patients, {y.mean():.0%} positive. Held-out mean ± deviation of {SEEDS} splits:")
print(f"{'metric':16}{'cross-entropy':>16}{'smooth metric':>16}   splits won")
for metric in jm.f1_score, jm.roc_auc_score:
    before, after = held_out(metric, baseline), held_out(metric, trainer(as_loss(metric))(start))
    cells = "".join(f"{f'{v.mean():.3f} ± {v.std():.3f}':>16}" for v in (before, after))
    print(f"{metric.__name__:16}{cells}   {(after > before).sum()} of {SEEDS}")
print("Cross-entropy does not aim at a cut for F1: moving its threshold is a cheaper cure to try.")
