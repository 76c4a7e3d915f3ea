"""Refit polynomials of each degree on 300 samples in one vmap, and plot bias against variance."""

from pathlib import Path

import jax
import jax.numpy as jnp

import jaxmetrics as jm

jax.config.update("jax_enable_x64", True)
DEGREES, NOISE, RIDGE = jnp.arange(13), 0.4, 1e-3


def truth(x):
    return jnp.sin(4 * x)


def sample(key, n):
    first, second = jax.random.split(key)
    x = jax.random.uniform(first, (n,), minval=-1, maxval=1)
    return x, truth(x) + NOISE * jax.random.normal(second, (n,))


def features(x, degree):
    return jnp.where(degree >= DEGREES, x[:, None] ** DEGREES, 0)


x_test, y_test = sample(jax.random.key(0), 2000)


def fit_and_predict(degree, key):
    x, y = sample(key, 40)
    design = features(x, degree)
    w = jnp.linalg.solve(design.T @ design + RIDGE * jnp.eye(len(DEGREES)), design.T @ y)
    return features(x_test, degree) @ w


@jax.jit
@jax.vmap
def decompose(degree):
    keys = jax.random.split(jax.random.key(1), 300)
    fits = jax.vmap(fit_and_predict, in_axes=(None, 0))(degree, keys)
    return jm.bias_variance_decomposition(y_test, fits, y_noiseless=truth(x_test))


parts = decompose(DEGREES)
print("degree    loss    bias  variance   noise")
for row in zip(DEGREES, *parts, strict=True):
    print("{:6}{:8.3f}{:8.3f}{:10.3f}{:8.3f}".format(*row))

ax = jm.plot.bias_variance(parts, x=DEGREES)
ax.set_xlabel("Degree of the polynomial")
picture = Path(__file__).parent / "output" / "bias_variance.png"
picture.parent.mkdir(exist_ok=True)
ax.figure.savefig(picture)
print(f"Saved {picture}")
