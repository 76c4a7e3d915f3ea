"""Find the eights among handwritten digits, one image in ten, training with each loss in turn."""

import jax
import jax.numpy as jnp
import optax
from sklearn import datasets
from sklearn.model_selection import train_test_split

import jaxmetrics as jm

x, digit = datasets.load_digits(return_X_y=True)
split = train_test_split(x / 16, digit == 8, test_size=0.5, stratify=digit, random_state=0)
x_train, x_test, y_train, y_test = map(jnp.asarray, split)


def train(loss):
    optimizer, params = optax.adamw(0.05, weight_decay=0.05), (jnp.zeros(64), jnp.zeros(()))

    def step(carry, _):
        params, state = carry
        slope = jax.grad(lambda p: loss(y_train, logits=x_train @ p[0] + p[1]))(params)
        updates, state = optimizer.update(slope, state, params)
        return (optax.apply_updates(params, updates), state), None

    return jax.lax.scan(step, (params, optimizer.init(params)), length=400)[0][0]


print(f"Held out: {len(y_test)} images, of which {y_test.mean():.1%} are eights")
print(f"{'trained on':20}{'F1':>8}{'ROC AUC':>9}{'AP':>8}")
for loss in jm.cross_entropy, jm.focal_loss, jm.soft_f1_loss, jm.pairwise_auc_loss:
    w, b = train(loss)
    # A ranking loss learns no threshold, so every model gets the best one for its training rows.
    f1, thresholds = jm.metric_at_thresholds(y_train, x_train @ w + b, jm.f1_score)
    score = x_test @ w + b
    print(
        f"{loss.__name__:20}{jm.f1_score(y_test, score >= thresholds[f1.argmax()]):8.3f}"
        f"{jm.roc_auc_score(y_test, score):9.4f}{jm.average_precision_score(y_test, score):8.3f}"
    )
