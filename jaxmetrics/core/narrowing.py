"""Host arrays beside JAX arrays, whose types may be narrower than theirs.

Where narrowing would round the data, a call outside any trace computes in float64. Inside one it
cannot, so the data are rounded if that is harmless, and else refused.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.subnormals import has_subnormals
from jaxmetrics.inputs.argument import aligned
from jaxmetrics.inputs.call_data import ROW_ARGUMENTS, Arrays, Precision
from jaxmetrics.inputs.kinds.kind import InputKind
from jaxmetrics.inputs.types import Vector
from jaxmetrics.statistics.base import PyTree

EXACT_IN_FLOAT32 = 2**24
# A false tie counts as half right, so it moves an AUC by about its share of all pairs.
MOST_FALSE_PAIRS = 1e-5
# Float32 has 24 bits, so differences of this share of the values keep 10, or three digits.
LEAST_RELATIVE_SPREAD = 2.0**-14
ADVICE = "Turn on jax_enable_x64 at the start of the program, or shift and rescale the values."


class Rounding(NamedTuple):
    """What JAX's own types would do to the host's truths and predictions."""

    changes_values: bool
    makes_subnormals: bool


def rounding_of(sources: Sequence[Arrays]) -> Rounding:
    changes_values = False
    makes_subnormals = False
    for array in jax.tree.leaves([(arrays.y_true, arrays.y_pred) for arrays in sources]):
        if not isinstance(array, np.ndarray) or _jax_type(array) == array.dtype:
            continue
        narrow = _narrowed(array)
        changes_values = changes_values or _is_changed(array, narrow)
        makes_subnormals = makes_subnormals or has_subnormals(narrow)
    return Rounding(changes_values, makes_subnormals)


def float32_would_round(sources: Sequence[Arrays]) -> bool:
    """Whether a host batch holds float64, or integers that float32 cannot count up to."""
    for array in jax.tree.leaves(sources):
        if array.dtype == np.float64:
            return True
        may_be_large = array.dtype.kind in "iu" and array.dtype.itemsize >= 4 and array.size
        if may_be_large and max(-int(array.min()), int(array.max())) > EXACT_IN_FLOAT32:
            return True
    return False


def in_precision(arrays: Arrays, kind: InputKind, precision: Precision) -> Arrays:
    """Copy the host's arrays into that precision. XLA may read them after the call has returned."""
    if precision == "widened":
        copies = jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, arrays)
    else:
        if precision == "rounded":
            _require_harmless_rounding(arrays, kind)
        for name in ROW_ARGUMENTS:
            _require_narrowable(name, getattr(arrays, name), arrays.where)
        copies = jax.tree.map(_narrowed, arrays)
    return copies._replace(format=arrays.format._replace(precision=precision))


def _jax_type(array: np.ndarray) -> np.dtype:
    return jax.dtypes.canonicalize_dtype(array.dtype)


def _narrowed(x: PyTree) -> PyTree:
    if not isinstance(x, np.ndarray):
        return x
    with np.errstate(over="ignore"):
        return x.astype(_jax_type(x))


def _is_changed(array: np.ndarray, narrow: np.ndarray) -> bool:
    is_a_number = array == array
    return bool(((narrow != array) & is_a_number).any())


def _require_harmless_rounding(arrays: Arrays, kind: InputKind) -> None:
    truth = arrays.y_true
    prediction = arrays.y_pred
    where = arrays.where
    _require_narrowable(kind.true_name, truth, where, kind.ranks_truth, kind.has_unit)
    _require_narrowable(kind.pred_name, prediction, where, kind.ranks_prediction, kind.has_unit)
    are_on_host = type(truth) is np.ndarray and type(prediction) is np.ndarray
    takes_differences = kind.keeps_precision and not kind.ranks_prediction
    if takes_differences and are_on_host and truth.shape == prediction.shape:
        _require_exact_errors(truth, prediction)


def _require_narrowable(
    name: str, argument: PyTree, where: Vector | None, ranked: bool = False, has_unit: bool = False
) -> None:
    for array in jax.tree.leaves(argument):
        if isinstance(array, np.ndarray) and array.dtype.itemsize == 8:
            mask = aligned(where, array.shape) if type(where) is np.ndarray else None
            in_jax_type(name, array if mask is None else array[mask], ranked, has_unit)


def _require_exact_errors(truth: np.ndarray, prediction: np.ndarray) -> None:
    """The errors must keep four digits."""
    with np.errstate(all="ignore"):
        errors = truth - 1.0 * prediction
        narrow_errors = _narrowed(truth) - _narrowed(prediction).astype(float)
        lost = np.nansum(abs(narrow_errors - errors))
    if lost > 1e-4 * np.nansum(abs(errors)):
        raise ValueError(f"In the float32 of this trace the errors would be rounded. {ADVICE}")


def in_jax_type(name: str, x: PyTree, ranked: bool = False, has_unit: bool = False) -> PyTree:
    """A copy in JAX's type, or an error if that loses what its order or its differences need."""
    narrow = _narrowed(x)
    if narrow.dtype == x.dtype or not _is_changed(x, narrow):
        return narrow
    if x.dtype.kind in "iu":
        raise ValueError(
            f"{name} holds integers that do not fit in {narrow.dtype}, which JAX uses without x64."
        )
    size = abs(x[np.isfinite(x)]).max(initial=0)
    leaves_range = size > np.finfo(narrow.dtype).max or size < np.finfo(narrow.dtype).tiny
    if ranked:
        is_harmed = harms_order(x.ravel())
    else:
        is_harmed = leaves_range or (has_unit and varies_too_little(x))
    if is_harmed:
        raise ValueError(
            f"{name} is float64, and holds values that the float32 of this trace cannot tell "
            f"apart. {ADVICE}"
        )
    return narrow


def varies_too_little(x: np.ndarray) -> bool:
    """Whether float32 would keep fewer than three digits of the differences among these values."""
    finite = x[np.isfinite(x)]
    low = finite.min(initial=np.inf)
    high = finite.max(initial=-np.inf)
    size = max(-low, high)
    is_narrow = high - low < LEAST_RELATIVE_SPREAD * size
    may_have_differences = low < high or size > EXACT_IN_FLOAT32
    return bool(is_narrow and may_have_differences)


def harms_order(x: np.ndarray) -> bool:
    """Whether float32 makes more ties in a vector than it does by chance among ordinary scores."""
    ordered = np.sort(x[x == x])
    with np.errstate(over="ignore"):
        rounded = ordered.astype(np.float32)
    rounded[abs(rounded) < np.finfo(np.float32).tiny] = 0  # XLA compares them so.
    true_bounds = _bounds_of_ties(ordered)
    rounded_bounds = _bounds_of_ties(rounded)
    if len(true_bounds) == len(rounded_bounds):
        return False
    size = len(ordered)
    false_pairs = (_sum_of_squared_runs(rounded_bounds) - _sum_of_squared_runs(true_bounds)) / 2
    all_pairs = size**2 / 2
    has_many_false_pairs = false_pairs > MOST_FALSE_PAIRS * all_pairs
    # One or two false pairs may arise by chance, unless the vector is very short.
    is_beyond_chance = false_pairs >= min(3, size / 4)
    most_values_in_a_tie = np.diff(np.searchsorted(true_bounds, rounded_bounds)).max()
    has_crowded_tie = most_values_in_a_tie > 8 + 4e-6 * size
    return bool((has_many_false_pairs and is_beyond_chance) or has_crowded_tie)


def _bounds_of_ties(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and where the last one ends."""
    return np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True])


def _sum_of_squared_runs(bounds: np.ndarray) -> float:
    return (np.diff(bounds) ** 2.0).sum()
