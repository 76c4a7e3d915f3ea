"""A kind of input whose rows have several lengths, and the errors for one that lacks a step."""

from dataclasses import dataclass
from typing import NamedTuple, Unpack

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxmetrics as jm
from jaxmetrics.core.define import metric
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.plan import Plan
from jaxmetrics.inputs.kinds.kind import ArgumentDocs, Clean, InputKind, Recoded
from jaxmetrics.inputs.kinds.values import Values
from jaxmetrics.inputs.ragged import Ragged, as_table
from jaxmetrics.statistics.base import Statistic
from jaxmetrics.statistics.sums import Mean
from tests import ways
from tests.ways import close

ROWS = Ragged(values=np.array([1, 2, 3, 4]), lengths=np.array([1, 0, 3]))


def test_rows_are_taken_filtered_and_padded():
    assert ROWS.padded(-1).tolist() == [[1, -1, -1], [-1, -1, -1], [2, 3, 4]]
    assert ROWS.take(np.array([2, 0, 0])).padded(0).tolist() == [[2, 3, 4], [1, 0, 0], [1, 0, 0]]
    assert ROWS.only(ROWS.values % 2 == 0).padded(0).tolist() == [[0, 0], [0, 0], [2, 4]]


class UnfinishedSpans(InputKind):
    """Each row has any number of (start, end) pairs, which tables fill up with zeros."""

    docs = ArgumentDocs("The true spans.", "The predicted spans.")
    takes_ragged = True

    def tails(self, truth, pred):
        return truth, pred

    def example(self):
        return (1, 2), (1, 2)

    def read(self, y_true, y_pred, rows):
        return Clean(y_true, y_pred)


class Spans(UnfinishedSpans):
    def recoded(self, y_true, y_pred, declared):
        return Recoded(as_table(y_true, 0, item_shape=(2,)), as_table(y_pred, 0, item_shape=(2,)))


def surplus(y_true, y_pred):
    covered = [(x[..., 1] - x[..., 0]).sum(1).astype(float) for x in (y_true, y_pred)]
    return covered[1] - covered[0]


def defined(kind, plan):
    def mean_surplus(y_true, y_pred, **rows: Unpack[RowOptions]):
        """A metric for a test."""
        return plan

    return metric(kind, higher_is_better=None, smooth=None)(mean_surplus)


def mean(total):
    return total.sum / total.weight


MEAN_SURPLUS = defined(Spans(), Plan(mean, Mean(surplus)))
TRUTH = [[[0, 2]], [], [[0, 1], [4, 7]]]  # They cover 2, 0 and 4.
GUESS = [[[0, 1], [3, 5], [6, 9]], [[1, 2]], [[0, 5]]]  # 6, 1 and 5.


@ways.ALL
def test_lists_of_several_lengths_in_calls_groups_resamples_and_streams(way):
    close(way(MEAN_SURPLUS, TRUTH, GUESS), 2)


@pytest.mark.thorough
def test_and_reports():
    table = pl.DataFrame({"truth": TRUTH, "guess": GUESS, "site": ["a", "a", "b"]})
    for data in (table, [table[:1], table[1:]]):
        report = jm.evaluate(MEAN_SURPLUS, "truth", ["guess"], data=data, by="site")
        close([entry.value for entry in report.entries], [2.5, 1])


def test_a_prediction_without_any_item():
    close(MEAN_SURPLUS(TRUTH, [[], [], []]), -2)


def in_arrays(rows):
    return [np.reshape(row, (-1, 2)) for row in rows]


def in_tuples(rows):
    return [[tuple(span) for span in row] for row in rows]


@pytest.mark.parametrize("hold", [pd.Series, pl.Series, in_arrays, in_tuples])
def test_in_any_container(hold):
    close(MEAN_SURPLUS(hold(TRUTH), hold(GUESS)), 2)
    close(MEAN_SURPLUS(hold(TRUTH), hold(GUESS), where=[True, True, False]), 2.5)


def test_a_kind_that_lacks_a_step():
    unfinished = defined(UnfinishedSpans(), Plan(mean, Mean(surplus)))
    with pytest.raises(NotImplementedError, match="UnfinishedSpans lacks the step `recoded`"):
        unfinished(TRUTH, GUESS)
    with pytest.raises(NotImplementedError, match="lacks the step `docs`"):
        defined(InputKind(), None)
    with_docs = InputKind().but_with(docs=Spans.docs)
    with pytest.raises(NotImplementedError, match="lacks the step `tails`"):
        defined(with_docs, None)([1], [1])


class Extremes(NamedTuple):
    least: object
    greatest: object


@dataclass(frozen=True)
class Range(Statistic):
    def summarise(self, terms, rows):
        return Extremes(-rows.max(-terms), rows.max(terms))


def width(extremes):
    return (extremes.greatest - extremes.least)[0]


def test_a_statistic_that_lacks_a_step():
    with pytest.raises(NotImplementedError, match="Statistic lacks the step `summarise`"):
        defined(Values(), Plan(width, Statistic(jnp.subtract)))([1], [1])
    empty = jm.stream(defined(Values(), Plan(width, Range(jnp.subtract))))
    with pytest.raises(NotImplementedError, match="Range lacks the step `merge`"):
        empty.update([1], [1])
    with pytest.raises(NotImplementedError, match="Add a case for it to `fields`"):
        empty.to_state_dict()


def test_a_plan_whose_keyword_is_new():
    plan = Plan(lambda main, spans: mean(spans), Mean(surplus), spans=Mean(surplus))
    with pytest.raises(NotImplementedError, match=r"spans=.* `NEEDS`"):
        jm.stream(defined(Spans(), plan))
