"""Host arrays are padded to one of a few lengths, so that few programs are compiled."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

import numpy as np

from jaxmetrics.core.buffers import aligned_empty
from jaxmetrics.inputs.call_data import Arrays, first_array
from jaxmetrics.inputs.compound import map_rows
from jaxmetrics.statistics.base import PyTree

SMALL_CELLS = 2**12  # Up to this size, compiling takes far longer than any number of padded rows.
_COARSE_BITS = 14  # Inputs of up to 2 ** this many cells are padded to a power of two.
_ALIGNED_FROM = 2**14  # XLA copies a smaller array in less time than it takes to align it.


class Padding(NamedTuple):
    """The size classes that a route allows. See `size_class`."""

    least_cells: int = SMALL_CELLS
    is_coarse: bool = False
    is_exact: bool = False  # Whether no row may be added at all.
    models: int = 1  # So many predictions of this size run side by side.


SIZE_CLASSES = Padding()
NO_PADDING = Padding(is_exact=True)
Pad = Callable[[np.ndarray, int], PyTree]  # Gives an array at a length, as `padded` does.


@lru_cache(maxsize=1024)
def size_class(length: int, width: int = 1, small: int = SMALL_CELLS, coarse: bool = False) -> int:
    """The number of rows to pad to, so that few lengths are ever compiled for.

    All inputs of up to `small` cells share one size. Large ones grow by an eighth at most, or if
    the classes are to be `coarse`, to a power of two.
    """
    width = max(width, 1)
    least_rows = 1 << max((small // width).bit_length() - 1, 0)
    if length <= least_rows:
        return least_rows
    length_bits = (length - 1).bit_length()
    cell_bits = length_bits + (width - 1).bit_length()
    if coarse or cell_bits <= _COARSE_BITS:
        return power_of_two_from(length)
    # The larger the input, the more its padding costs, so the more classes a doubling has.
    significant_bits = min(max(cell_bits - _COARSE_BITS, 2), 4)
    step = 1 << max(length_bits - significant_bits, 0)
    return -(-length // step) * step


def padded(x: np.ndarray, length: int) -> np.ndarray:
    """A copy of `x` with rows of zeros added.

    It is a copy even if none are, because XLA may read it after the call has returned.
    """
    shape = (length, *x.shape[1:])
    if x.size < _ALIGNED_FROM:
        out = np.zeros(shape, x.dtype)
    else:
        out = aligned_empty(shape, x.dtype)
        out[len(x) :] = 0
    out[: len(x)] = x
    return out


def padded_sizes(sources: Sequence[Arrays], padding: Padding) -> tuple[tuple[int, ...] | None, int]:
    """The rows to pad each source to, or None if none are added, and the cells of the last."""
    shapes = [first_array(arrays.y_pred).shape for arrays in sources]
    width = padding.models * max([prod(shape[1:]) for shape in shapes])
    if padding.is_exact:
        return None, shapes[-1][0] * width
    rows = [size_class(shape[0], width, padding.least_cells, padding.is_coarse) for shape in shapes]
    return tuple(rows), rows[-1] * width


def pad_rows(
    sources: Sequence[Arrays], rows: Sequence[int] | None, pad: Pad = padded
) -> list[Arrays]:
    """Copies that have so many rows. With None they have their own."""
    if rows is None:
        return [_copy_of(arrays, None, pad) for arrays in sources]
    return [_copy_of(arrays, size, pad) for arrays, size in zip(sources, rows, strict=True)]


def _copy_of(arrays: Arrays, size: int | None, pad: Pad) -> Arrays:
    length = len(first_array(arrays.y_pred))
    needs_length = size is not None and arrays.where is None  # A mask is padded with False.
    if size is None:
        size = length
    return Arrays(
        y_true=_padded_argument(arrays.y_true, size, pad),
        y_pred=_padded_argument(arrays.y_pred, size, pad),
        sample_weight=_padded_argument(arrays.sample_weight, size, pad),
        where=_padded_argument(arrays.where, size, pad),
        groups=_padded_argument(arrays.groups, size, pad),
        length=np.int32(length) if needs_length else None,
        format=arrays.format,
    )


def _padded_argument(argument: PyTree, size: int, pad: Pad) -> PyTree:
    if argument is None:
        return None
    if type(argument) is np.ndarray:
        return pad(argument, size)
    return map_rows(partial(padded, length=size), argument, of_items=_padded_items)


def _padded_items(items: np.ndarray) -> np.ndarray:
    return padded(items, size_class(len(items)))


def power_of_two_from(count: int) -> int:
    """The least power of two that is at least `count`."""
    return 1 << (count - 1).bit_length()
