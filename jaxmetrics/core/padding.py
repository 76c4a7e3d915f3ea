"""Host arrays are padded to one of a few lengths, so that few programs are compiled."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from jaxmetrics.inputs.arguments import Arrays, first_array
from jaxmetrics.inputs.linear import map_rows

ALIGNMENT = 64  # XLA reads a buffer aligned like this in place.
SMALL_CELLS = 2**12


def size_class(length: int, width: int = 1, small: int = SMALL_CELLS, coarse: bool = False) -> int:
    """The number of rows to pad to, so that few lengths are ever compiled for.

    All inputs of up to `small` cells share one size. Large ones grow by an eighth at most, or if
    the classes are to be `coarse`, to a power of two.
    """
    least = 1 << max((small // max(width, 1)).bit_length() - 1, 0)
    if length <= least:
        return least
    bits = (length - 1).bit_length()
    cells = bits + (max(width, 1) - 1).bit_length()
    finer = 0 if cells <= 14 or coarse else min(max(cells - 14, 2), 4)
    step = 1 << max(bits - finer, 0)
    return -(-length // step) * step


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    nbytes = prod(shape) * dtype.itemsize
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + nbytes].view(dtype).reshape(shape)


def padded(x: np.ndarray, length: int) -> np.ndarray:
    """A copy of `x` with rows of zeros added.

    It is a copy even if none are, because XLA may read it after the call has returned.
    """
    shape = (length, *x.shape[1:])
    if x.size < 2**14:
        out = np.zeros(shape, x.dtype)
    else:
        out = aligned_empty(shape, x.dtype)
        out[len(x) :] = 0
    out[: len(x)] = x
    return out


def pad_rows(
    sources: Sequence[Arrays],
    small: int = SMALL_CELLS,
    coarse: bool = False,
    exact: bool = False,
    models: int = 1,
) -> tuple[list[Arrays], int]:
    """Copies that have the rows of their size class, or if `exact` their own, and their cells.

    The cells are those of so many `models` together.
    """
    preds = [first_array(x.y_pred).shape for x in sources]
    width, copies = models * max(prod(shape[1:]) for shape in preds), []
    for (y_true, y_pred, weight, where, groups, _, format), shape in zip(
        sources, preds, strict=True
    ):
        size = shape[0] if exact else size_class(shape[0], width, small, coarse)
        arrays = [
            x
            if x is None
            else padded(x, size)
            if type(x) is np.ndarray
            else map_rows(partial(padded, length=size), x)
            for x in (y_true, y_pred, weight, where, groups)
        ]
        length = np.int32(shape[0]) if where is None and not exact else None
        copies.append(Arrays._make([*arrays, length, format]))
    return copies, size * width
