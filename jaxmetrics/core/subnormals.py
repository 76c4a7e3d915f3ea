"""Host arrays of float32 or bfloat16 with values below 1e-38, which XLA on a CPU takes for zeros.

NumPy turns those into float64, where they are ordinary numbers. The subnormals of float16 are
ordinary in float32 already.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.kinds.kind import InputKind
from jaxmetrics.statistics.base import PyTree

BLOCK = 2**18  # So many entries stay in the cache from one pass over them to the next.
# Taking subnormals for zeros moves an error by under 3e-38. That changes a norm of the errors which
# is at least this, or its square, by far less than float64 rounds it.
LEAST_UNMOVED_NORM = 1e-15
# For each type: its bits as unsigned and as signed integers, and those of its least normal number.
_BITS = {
    np.dtype(np.float32): (np.uint32, np.int32, 1 << 23),
    np.dtype(jnp.bfloat16): (np.uint16, np.int16, 1 << 7),
}


def with_subnormals_widened(arrays: Arrays, kind: InputKind) -> Arrays:
    """Only where their values count. A sort goes by bits, and so tells them apart as they are."""
    if kind.stream and kind.ranks_prediction:  # It keeps float32, bit for bit.
        return arrays
    y_true = _widened(arrays.y_true) if kind.uses_true_values else arrays.y_true
    y_pred = _widened(arrays.y_pred) if kind.uses_predicted_values else arrays.y_pred
    weight = _widened(arrays.sample_weight)
    if y_true is arrays.y_true and y_pred is arrays.y_pred and weight is arrays.sample_weight:
        return arrays
    return arrays._replace(y_true=y_true, y_pred=y_pred, sample_weight=weight)


def outweighs_subnormals(metric: BoundMetric, result: np.ndarray) -> bool:
    """Whether a result holds, although any subnormal numbers in the rows were taken for zeros."""
    is_norm = metric.definition.is_norm
    if is_norm is None or not is_norm(metric.options):
        return False
    return result.ndim == 0 and result.item() >= LEAST_UNMOVED_NORM


def _widened(x: PyTree) -> PyTree:
    if x is None:
        return None
    if isinstance(x, (tuple, dict)):
        return jax.tree.map(_widened, x)
    return x.astype(np.float64) if has_subnormals(x) else x


def has_subnormals(x: PyTree) -> bool:
    if not isinstance(x, np.ndarray) or x.dtype not in _BITS:
        return False
    unsigned, signed, normal = _BITS[x.dtype]
    bits = x.ravel("K").view(unsigned)
    for start in range(0, len(bits), BLOCK):
        block = bits[start : start + BLOCK]
        # Most blocks have no zero either. Taking 1 from the bits moves a zero to the other end.
        if _least_size(block, signed) < normal and _least_size(block - 1, signed) < normal - 1:
            return True
    return False


def _least_size(bits: np.ndarray, signed: type) -> int:
    """The least of the bits without their sign. Finding an index is quicker than a reduction."""
    as_signed: np.ndarray = bits.view(signed)
    least_signed = as_signed.item(as_signed.argmin())
    if least_signed >= 0:  # No number is negative, so one pass is enough.
        return least_signed
    sign = 1 << (8 * bits.itemsize - 1)
    return min(bits.item(bits.argmin()), least_signed + sign)
