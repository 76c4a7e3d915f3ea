"""Reductions over the class axis of logits."""

import jax
import jax.numpy as jnp
from jax import Array, lax


def softmax_loss(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Each row's cross-entropy and the logarithm of its softmax denominator."""
    z = logits.astype(float)
    top = lax.stop_gradient(z.max(axis=1))
    rest = jnp.log(jnp.exp(z - top[:, None]).sum(axis=1))
    own = jnp.take_along_axis(z, labels[:, None], axis=1)[:, 0]
    return (top - own) + rest, top + rest


def argmax_rows(x: Array) -> Array:
    """The column of each row's maximum, the first on ties."""
    return jax.lax.argmax(x, 1, jnp.int32)
