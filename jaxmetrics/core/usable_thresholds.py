"""Makes a threshold in a result give its own operating point back when passed as `threshold=`.

`threshold=` takes a probability, and predicts a positive at or above it. So a threshold that is a
logit becomes a probability, and no rounding may lift it above the score that it came from.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.diagnostics import Note, fail_if
from jaxmetrics.core.plan import Plan
from jaxmetrics.statistics.base import PyTree

# Probabilities near 1 are coarse. One whose logit is further than this below the threshold no
# longer stands for it.
LARGEST_GAP = 0.01
TOO_CERTAIN = (
    "The threshold is a logit so far from 0 that no probability stands for it. Pass the logits by "
    "position, and compare them with the result yourself."
)


def with_usable_thresholds(
    plan: Plan, value: PyTree, of_logits: bool | Array, is_rounded: bool | Array, in_float32: bool
) -> tuple[PyTree, list[Note]]:
    """The result with its thresholds converted, if it has any, and the notes about that.

    Args:
        plan: The plan, which says whether the result itself is a threshold.
        value: The result. The thresholds of a curve are its field `thresholds`.
        of_logits: Whether the scores were logits. A stream knows that only at run time.
        is_rounded: Whether the scores were rounded to float32, by which they may have risen.
        in_float32: Whether the result is about to be rounded so.
    """
    notes: list[Note] = []

    def convert(score: Array) -> Array:
        if is_rounded is not False:
            below = _float32_below(lax.stop_gradient(score).astype(np.float32))
            score = jnp.where(is_rounded & (score < jnp.inf), below, score)
        if of_logits is not False:
            p = _probability_below(score, np.dtype(np.float32) if in_float32 else score.dtype)
            gap = score - (jnp.log(p) - jnp.log1p(-p))
            if plan.is_threshold:
                notes.append(fail_if(of_logits & (score > 0) & (gap > LARGEST_GAP), TOO_CERTAIN))
            score = jnp.where(of_logits & (score < jnp.inf), p, score)
        return _rounded_down(score) if in_float32 else score

    if plan.is_threshold:
        return convert(value), notes
    thresholds = getattr(value, "thresholds", None)
    if thresholds is None:
        return value, notes
    thresholds = thresholds._replace(values=convert(thresholds.values))
    return value._replace(thresholds=thresholds), notes


def _float32_below(x: Array) -> Array:
    return jnp.nextafter(x, np.float32(-np.inf))


def _rounded_down(x: Array) -> Array:
    """The greatest float32 that is not above `x`, in the type of `x`."""
    nearest = x.astype(np.float32)
    return jnp.where(nearest > x, _float32_below(nearest), nearest).astype(x.dtype)


def _probability_below(logit: Array, dtype: np.dtype) -> Array:
    """A probability whose own logit is not above this one, however that is rounded."""
    eps = float(jnp.finfo(dtype).eps)
    return jax.nn.sigmoid(logit - 4 * eps * jnp.maximum(abs(logit), 1)) * (1 - 2 * eps)
