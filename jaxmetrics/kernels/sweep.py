"""True and false positives at every threshold."""

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.keys import order_key
from jaxmetrics.kernels.scan import fill_back, running_sum
from jaxmetrics.kernels.sort import argsort


def sweep(
    positive: Array, score: Array, weight: Array | None = None, present: Array | None = None
) -> tuple[Array, Array, Array]:
    """Scores in descending order, and the positive and negative weight at or above each."""
    order = argsort(score, present, descending=True)
    weight = jnp.ones(score.shape, jnp.int32) if weight is None else weight
    if present is not None:
        weight = jnp.where(present, weight, 0)
    score, positive, weight = lax.stop_gradient(score)[order], positive[order], weight[order]
    key = order_key(score)
    return score, *sweep_sorted(
        jnp.where(positive, weight, 0), jnp.where(positive, 0, weight), key != jnp.roll(key, -1)
    )


def sweep_sorted(
    positive_weight: Array, negative_weight: Array, last: Array, restart: Array | None = None
) -> tuple[Array, Array]:
    """The counts of `sweep` for rows already in order."""
    tps, fps = (
        fill_back(running_sum(w, restart), last) for w in (positive_weight, negative_weight)
    )
    return tps, fps
