"""`aligned_empty`: memory for the copies of host arrays, which XLA reads in place.

The allocator returns large blocks to the system as soon as they are freed, and fresh pages take
several times as long to fill as the copy itself. So a few blocks are kept, and lent out again.
"""

import weakref
from collections import deque
from math import prod
from typing import NamedTuple

import numpy as np

ALIGNMENT = 64  # XLA reads a buffer aligned like this in place.
KEPT_BLOCKS = 6
LEAST_KEPT_BYTES = 2**17  # The allocator itself keeps smaller blocks.
MOST_KEPT_BYTES = 2**24


class _Loan(NamedTuple):
    """A block, and the array on which all its views rest. Once that is gone, nothing reads it."""

    block: memoryview
    borrower: "weakref.ref[np.ndarray]"


_loans: deque[_Loan] = deque(maxlen=KEPT_BLOCKS)


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that shares its memory with no other that is alive. It may hold anything."""
    nbytes = prod(shape) * dtype.itemsize
    is_worth_keeping = LEAST_KEPT_BYTES <= nbytes <= MOST_KEPT_BYTES
    raw = _borrow(nbytes) if is_worth_keeping else _new_block(nbytes)
    return raw.view(dtype).reshape(shape)


def _new_block(nbytes: int) -> np.ndarray:
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + nbytes]


def _borrow(nbytes: int) -> np.ndarray:
    block = _take_free_block(nbytes) or _new_block(nbytes).data
    # A view refers to the last array in its chain of bases, so the block must not be one.
    borrower = np.frombuffer(block, np.uint8)
    _loans.append(_Loan(block, weakref.ref(borrower)))
    return borrower


def _take_free_block(nbytes: int) -> memoryview | None:
    """A loan is out of the queue while it is looked at, so no two threads can take one block."""
    for _ in range(len(_loans)):
        try:
            loan = _loans.pop()
        except IndexError:
            break
        if len(loan.block) == nbytes and loan.borrower() is None:
            return loan.block
        _loans.appendleft(loan)
    return None
