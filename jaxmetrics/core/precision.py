"""Host arrays beside JAX arrays, whose types may be narrower than theirs.

Where narrowing would round the data, a call outside any trace computes in float64. Inside one it
cannot, so the data are rounded if that is harmless, and else refused.
"""

from collections.abc import Sequence

import jax
import numpy as np

from jaxmetrics.core.subnormals import has_subnormals
from jaxmetrics.inputs.arguments import ROW_ARGUMENTS, Arrays
from jaxmetrics.inputs.host import aligned
from jaxmetrics.inputs.kind import InputKind
from jaxmetrics.statistics.base import PyTree

EXACT_IN_FLOAT32 = 2**24
# A false tie counts as half right, so it moves an AUC by about its share of all pairs.
MOST_FALSE_PAIRS = 1e-5
ADVICE = "Turn on jax_enable_x64 at the start of the program, or shift and rescale the values."


def for_device(
    sources: Sequence[Arrays], kinds: Sequence[InputKind], may_widen: bool
) -> list[Arrays]:
    """With copies of the host arrays, because XLA reads an array after the call has returned."""
    narrow = [jax.tree.map(_narrowed, x) for x in sources]
    pairs = zip(*(jax.tree.leaves([x[:2] for x in own]) for own in (sources, narrow)), strict=True)
    narrowed = [(x, y) for x, y in pairs if x.dtype != y.dtype]
    is_rounded = any(((x != y) & (x == x)).any() for x, y in narrowed)
    if may_widen and (is_rounded or any(has_subnormals(y) for _, y in narrowed)):
        wide = jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, sources)
        return [x._replace(format=x.format._replace(precision="widened")) for x in wide]
    for arrays, kind in zip(sources, kinds, strict=True):
        _require_harmless(arrays, kind, is_rounded)
    if not is_rounded:
        return narrow
    return [x._replace(format=x.format._replace(precision="rounded")) for x in narrow]


def _narrowed(x: PyTree) -> PyTree:
    if not isinstance(x, np.ndarray):
        return x
    with np.errstate(over="ignore"):
        return x.astype(jax.dtypes.canonicalize_dtype(x.dtype))


def _require_harmless(arrays: Arrays, kind: InputKind, is_rounded: bool) -> None:
    names, ranked = (
        (kind.true_name, kind.pred_name, *ROW_ARGUMENTS),
        (kind.ranks_truth, kind.ranks_prediction, False, False, False),
    )
    for i in range(0 if is_rounded else 2, len(names)):
        for x in jax.tree.leaves(arrays[i]):
            if isinstance(x, np.ndarray) and x.dtype.itemsize == 8:
                mask = aligned(arrays.where, x.shape) if type(arrays.where) is np.ndarray else None
                in_jax_type(
                    names[i], x if mask is None else x[mask], ranked[i], i < 2 and kind.has_unit
                )
    a, b = arrays[:2]
    if kind.keeps_precision and type(a) is type(b) is np.ndarray and a.shape == b.shape:
        with np.errstate(all="ignore"):
            gap = a - 1.0 * b
            lost = np.nansum(abs(_narrowed(a) - 1.0 * _narrowed(b).astype(float) - gap))
        if is_rounded and not kind.ranks_prediction and lost > 1e-4 * np.nansum(abs(gap)):
            raise ValueError(f"In the float32 of this trace the errors would be rounded. {ADVICE}")


def in_jax_type(name: str, x: PyTree, ranked: bool = False, has_unit: bool = False) -> PyTree:
    """A copy in JAX's type, or an error if that loses what its order or its differences need."""
    narrow = _narrowed(x)
    if narrow.dtype == x.dtype or not ((narrow != x) & (x == x)).any():
        return narrow
    if x.dtype.kind in "iu":
        raise ValueError(
            f"{name} holds integers that do not fit in {narrow.dtype}, which JAX uses without x64."
        )
    size = abs(x[np.isfinite(x)]).max(initial=0)
    leaves_range = size > np.finfo(narrow.dtype).max or size < np.finfo(narrow.dtype).tiny
    if harms_order(x.ravel()) if ranked else leaves_range or (has_unit and varies_too_little(x)):
        raise ValueError(
            f"{name} is float64, and holds values that the float32 of this trace cannot tell "
            f"apart. {ADVICE}"
        )
    return narrow


def varies_too_little(x: np.ndarray) -> bool:
    """Whether float32 would keep fewer than three digits of the differences among these values."""
    finite = x[np.isfinite(x)]
    low, high = finite.min(initial=np.inf), finite.max(initial=-np.inf)
    size = max(-low, high)
    return bool(high - low < 2.0**-14 * size and (low < high or size > EXACT_IN_FLOAT32))


def harms_order(x: np.ndarray) -> bool:
    """Whether float32 makes more ties in a vector than it does by chance among ordinary scores."""
    ordered = np.sort(x[x == x])
    with np.errstate(over="ignore"):
        rounded = ordered.astype(np.float32)
    rounded[abs(rounded) < np.finfo(np.float32).tiny] = 0  # XLA compares them so.
    own, merged = (np.flatnonzero(np.r_[True, y[1:] != y[:-1], True]) for y in (ordered, rounded))
    if len(own) == len(merged):
        return False
    size, distinct_in_a_tie = len(ordered), np.diff(np.searchsorted(own, merged)).max()
    false_pairs = ((np.diff(merged) ** 2.0).sum() - (np.diff(own) ** 2.0).sum()) / 2
    are_many = false_pairs > MOST_FALSE_PAIRS * size**2 / 2 and false_pairs >= min(3, size / 4)
    return bool(are_many or distinct_in_a_tie > 8 + 4e-6 * size)
