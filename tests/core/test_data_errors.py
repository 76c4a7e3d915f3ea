"""An error about a bad value says which argument holds it, and in which row."""

import pickle
from functools import partial

import numpy as np
import polars as pl
import pytest

import jaxmetrics as jm
from jaxmetrics.inputs.data_error import DataError

NAN = float("nan")
GOOD = [1.0, 2.0, 3.0, 4.0]
MSE = jm.mean_squared_error
ANIMALS = ["cat", "dog", "cat", "dog"]
PETS = jm.stream(jm.accuracy_score, classes=["cat", "dog"])
BY_SITE = jm.stream(jm.grouped(MSE), groups=[5, 7])
TOKENS = np.ones((3, 2))

CASES = {
    "NaN": (partial(MSE, GOOD, [1, 2, NAN, NAN]), "y_pred", 2),
    "a masked NaN before it": (
        partial(MSE, [NAN, 2, 3, NAN], GOOD, where=[False, True, True, True]),
        "y_true",
        3,
    ),
    "a weight": (partial(MSE, GOOD, GOOD, sample_weight=[1, -1, 1, 1]), "sample_weight", 1),
    "a mask": (partial(MSE, GOOD, GOOD, where=[1, 0, 2, 1]), "where", 2),
    "two sample axes": (
        partial(MSE, TOKENS, [[1, 1], [1, NAN], [1, 1]], sample_ndim=2),
        "y_pred",
        1,
    ),
    "a group": (partial(jm.grouped(MSE), GOOD, [1, 2, 3, NAN], groups=ANIMALS), "y_pred", 3),
    "a row's own term": (partial(jm.squared_error, [1, NAN], [1, 2]), "y_true", 1),
    "text for a number": (partial(MSE, GOOD, [1, "two", 3, 4]), "y_pred", 1),
    "Polars text": (partial(MSE, GOOD, pl.Series(list("dcba"))), "y_pred", 0),
    "a missing label": (partial(jm.accuracy_score, ["a", "b", None], ["a"] * 3), "y_true", 2),
    "a score for a label": (partial(jm.accuracy_score, [0, 1, 1], [0, 0.5, 1]), "y_pred", 1),
    "an undeclared class": (
        partial(PETS.update, ANIMALS, ["cat", "cat", "ant", "ant"]),
        "y_pred",
        2,
    ),
    "groups that are all null": (partial(BY_SITE.update, [1], [1], groups=[None]), "groups", 0),
    "a number for a sentence": (partial(jm.word_error_rate, [["a"], 3], ["a", "b"]), "y_true", 1),
    "a missing sentence": (partial(jm.word_error_rate, ["a", "b"], ["a", None]), "y_pred", 1),
}


@pytest.mark.parametrize(("call", "argument", "row"), CASES.values(), ids=list(CASES))
def test_the_argument_and_the_first_bad_row(call, argument, row):
    with pytest.raises(DataError) as caught:
        call()
    assert (caught.value.argument, caught.value.row) == (argument, row)


def test_a_stream_remembers_the_argument_but_not_the_row():
    with pytest.raises(DataError) as caught:
        jm.stream(MSE).update(GOOD, [1, 2, NAN, 4]).compute(host=True)
    assert (caught.value.argument, caught.value.row) == ("y_pred", None)


def test_it_can_be_sent_to_another_process():
    error = pickle.loads(pickle.dumps(DataError("Bad.", "y_true", 3)))
    assert (str(error), error.argument, error.row) == ("Bad.", "y_true", 3)
