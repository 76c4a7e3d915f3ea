"""An error about a bad value in one of several models says in which row of the data it is."""

from functools import partial

import numpy as np
import pytest

import jaxmetrics as jm
from jaxmetrics.inputs.data_error import DataError

MAE = jm.mean_absolute_error
TRUTH = np.arange(12.0)
BAD = np.where(TRUTH == 7, np.nan, TRUTH)
FEW = {"good": TRUTH + 1, "bad": BAD}
MANY = {str(i): TRUTH + i for i in range(16)} | {"bad": BAD}
KEY = {"key": 0, "n_resamples": 20}

CALLS = {
    "bootstrap": partial(jm.bootstrap, MAE, TRUTH, BAD, **KEY),
    "compare": partial(jm.compare, MAE, TRUTH, TRUTH + 1, BAD, **KEY),
    "leaderboard": partial(jm.leaderboard, MAE, TRUTH, FEW, **KEY),
    "segments": partial(jm.evaluate, MAE, TRUTH, FEW, by=TRUTH % 2),
    "a stack": partial(jm.evaluate, MAE, TRUTH, MANY),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_argument_and_the_first_bad_row(call):
    with pytest.raises(DataError) as caught:
        call()
    assert (caught.value.argument, caught.value.row) == ("y_pred", 7)
