"""From what users hold (lists, NumPy, pandas, Polars) to plain arrays."""

from decimal import Decimal
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

ALIGNMENT = 64  # XLA reads a buffer aligned like this in place.


def as_numpy(name: str, x: Any) -> np.ndarray:
    """A NumPy array of any type, with NaN for the entries that a masked array hides."""
    if type(x) is np.ndarray:
        return x
    if hasattr(x, "tocsr"):
        raise TypeError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        return np.ma.filled(x.astype(object), np.nan)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind == "U" and isinstance(x, list | tuple):
        return np.asarray(x, object)  # NumPy would spell a number or NaN among strings as text.
    return array


def is_missing(value: Any) -> bool:
    """None, NaN or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or value != value


def as_numbers(name: str, x: np.ndarray) -> np.ndarray:
    """A real array that JAX can take, with NaN for missing entries."""
    kind = x.dtype.kind
    if kind == "O":
        values = [np.nan if is_missing(v) else v for v in x.ravel().tolist()]
        for cls in set(map(type, values)):
            if not issubclass(cls, Real | Decimal | np.bool_):
                raise TypeError(f"{name} must hold numbers here, not {cls.__name__}.")
        array = np.array(values).reshape(x.shape)
        return array.astype(float) if array.dtype == object else array
    if kind not in "biuf" and not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"{name} must hold real numbers here, not {x.dtype}.")
    if x.dtype.itemsize > 8:
        return x.astype(float)
    return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("="))


def for_device(name: str, x: Any) -> Any:
    """An argument of a call on JAX arrays: itself, or a host array narrowed to JAX's types."""
    if x is None or isinstance(x, jax.Array):
        return x
    array = as_numbers(name, as_numpy(name, x))
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype != array.dtype and dtype.kind in "iu" and array.size:
        limits = np.iinfo(dtype)
        if array.min() < limits.min or array.max() > limits.max:
            raise ValueError(
                f"{name} holds integers that do not fit in {dtype}, which JAX uses without x64."
            )
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def size_class(length: int) -> int:
    """The length to pad to. Small inputs share few sizes; large ones grow by an eighth at most."""
    if length <= 128:
        return 128
    bits = (length - 1).bit_length()
    step = 1 << (bits if bits <= 13 else bits - 2 if bits <= 17 else bits - 4)
    return -(-length // step) * step


def padded(x: np.ndarray, length: int) -> np.ndarray:
    """A copy of `x` with rows of zeros added.

    It is a copy even if none are: JAX caches an array that a jitted function closed over in its
    narrowed type, and the same array under x64 then crashes XLA.
    """
    shape = (length, *x.shape[1:])
    if x.size < 2**14:
        out = np.zeros(shape, x.dtype)
    else:
        nbytes = length * (x.nbytes // len(x))
        raw = np.empty(nbytes + ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % ALIGNMENT
        out = raw[start : start + nbytes].view(x.dtype).reshape(shape)
        out[len(x) :] = 0
    out[: len(x)] = x
    return out
