"""Checks that two streams' states belong together. Under a trace, they cannot raise."""

import jax
import numpy as np
from jax import Array

from jaxmetrics.inputs.call_data import is_traced
from jaxmetrics.inputs.types import Vector
from jaxmetrics.streaming import marks
from jaxmetrics.streaming.contents import StreamContents


def require_same_names(flags_a: Vector, flags_b: Vector) -> None:
    """Refuse different names where they can be seen at once. Otherwise the state remembers it."""
    if not is_traced((flags_a, flags_b)):
        marks.require_no_clash(*jax.device_get((flags_a, flags_b)))


def require_same_key(a: StreamContents, b: StreamContents, consequence: str) -> None:
    """Refuse two streams of the same settings that resample under different keys."""
    if a.has_key:
        message = f"These streams have different keys, so {consequence}."
        _require_equal(a.ledger.seed, b.ledger.seed, message)


def require_paired(a: StreamContents, b: StreamContents) -> Array | None:
    """Refuse two streams whose resamples differ. Under a trace, give whether they are the same."""
    message = (
        "These streams did not see the same truth under the same key, in the same order and "
        "clusters, so they cannot be compared."
    )
    return _require_equal(a.ledger.checksum, b.ledger.checksum, message)


def _require_equal(a: Array, b: Array, message: str) -> Array | None:
    if is_traced((a, b)):
        return a == b
    if np.any(np.not_equal(*jax.device_get((a, b)))):
        raise ValueError(message)
    return None
