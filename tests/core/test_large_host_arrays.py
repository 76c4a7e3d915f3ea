"""Large NumPy arrays are read in place, or copied into memory that is used again."""

import numpy as np
import pytest

import jaxmetrics as jm
from jaxmetrics.core.buffers import ALIGNMENT, LEAST_KEPT_BYTES, aligned_empty
from jaxmetrics.core.in_place import LEAST_ROWS
from jaxmetrics.inputs.data_error import DataError

PADDED_ROWS = LEAST_ROWS * 9 // 8


def whole_numbers(length, offset, seed):
    """Their sums are exact. The array starts so many cells after an aligned address."""
    array = aligned_empty((offset + length,), np.dtype(np.float32))[offset:]
    array[:] = np.random.default_rng(seed).integers(-1000, 1000, length)
    return array


@pytest.mark.parametrize("length", [LEAST_ROWS + 1, PADDED_ROWS - 77, PADDED_ROWS])
@pytest.mark.parametrize("offsets", [(0, 0), (1, 15), (12, 0)])
def test_each_row_counts_once_at_any_alignment(length, offsets):
    y = whole_numbers(length, offsets[0], seed=0)
    guess = whole_numbers(length, offsets[1], seed=1)
    assert jm.sum_squared_error(y, guess) == np.sum((np.float64(y) - guess) ** 2)


def test_an_array_in_place_beside_one_with_gaps():
    y = np.arange(PADDED_ROWS - 1)
    guess = whole_numbers(2 * len(y), 0, seed=0)[::2]
    assert jm.sum_squared_error(y, guess) == np.sum((y - np.int64(guess)) ** 2)


@pytest.mark.parametrize("row", [0, 128, LEAST_ROWS])
def test_a_bad_row_is_found_in_any_part(row):
    y = np.zeros(LEAST_ROWS + 1, np.float32)
    guess = y.copy()
    guess[row] = np.inf
    with pytest.raises(DataError, match="y_pred holds NaN or infinity") as error:
        jm.sum_squared_error(y, guess)
    assert error.value.row == row


def test_memory_is_lent_again_only_once_no_view_of_it_is_left():
    def borrow():
        return aligned_empty((LEAST_KEPT_BYTES + 3,), np.dtype(np.uint8))

    first = borrow()
    address = first.ctypes.data
    view = first[5:].reshape(-1, 1)
    del first
    second = borrow()
    assert address % ALIGNMENT == 0
    assert not np.shares_memory(view, second)
    del view
    assert borrow().ctypes.data == address


@pytest.mark.parametrize("row", [0, 128, LEAST_ROWS])
@pytest.mark.parametrize("tiny", [2.0**-149, -(2.0**-126 - 2.0**-149), 2.0**-126])
def test_a_subnormal_counts_in_any_part(row, tiny):
    y = np.zeros(LEAST_ROWS + 1, np.float32)
    guess = -y
    guess[row] = tiny
    assert jm.sum_squared_error(y, guess) == tiny**2


@pytest.mark.thorough
def test_a_subnormal_counts_beside_a_large_result_that_is_no_norm():
    y = np.ones(LEAST_ROWS, np.float32)
    guess = y.copy()
    y[500] = 2.0**-140
    guess[500] = 2.0**-141
    guess[501] = 2
    deviances = 2 * (np.log(1 / 2) + 2 - 1) + 2 * (np.log(2) + 1 / 2 - 1)
    assert jm.mean_tweedie_deviance(y, guess, power=2) == pytest.approx(deviances / len(y), 1e-12)
