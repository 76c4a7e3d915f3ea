"""The expected statistics of labels, for a prediction that is a probability of each class."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.kernels.count import segment_sum
from jaxmetrics.statistics.arithmetic import others, real
from jaxmetrics.statistics.base import Bound, Function, Statistic, Terms
from jaxmetrics.statistics.counts import ClassCounts, Confusion, ConfusionTable, Counts
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import Mean, RowMean


class Chances(NamedTuple):
    """A prediction of one class a row: each class's probability, and the likeliest."""

    probabilities: Array
    labels: Array


def expected(statistic: Statistic) -> Statistic:
    """The same statistic for `Chances`. The terms of multilabel tables take probabilities too."""
    if isinstance(statistic, Confusion):
        return _ExpectedConfusion(statistic.term, statistic.size)
    if isinstance(statistic, ClassCounts):
        return _ExpectedCounts(statistic.term, statistic.size)
    assert isinstance(statistic, Mean)
    mean_type = RowMean if isinstance(statistic, RowMean) else type(statistic)
    return mean_type(Bound(_expectation, statistic.term))


def _for_each_class(term: Function, y_true: Array, guess: Chances, *arguments: object) -> Array:
    """The term as it would be if each class were predicted, with the classes on axis 1."""
    classes = jnp.arange(guess.probabilities.shape[1], dtype=jnp.int32)
    return jax.vmap(lambda c: term(y_true, jnp.full_like(y_true, c), *arguments), out_axes=1)(
        classes
    )


def _expectation(y_true: Array, guess: Chances | Array, *cells_and_term: object) -> Array:
    *cells, term = cells_and_term
    assert callable(term)
    if not isinstance(guess, Chances):
        return term(y_true, guess, *cells)
    return (real(_for_each_class(term, y_true, guess, *cells)) * guess.probabilities).sum(1)


class _Spread(NamedTuple):
    """Each row spread over the classes. Places are as the term numbers them, and `size` is none."""

    truth: Array
    shares: Array  # (rows, classes), with zero where the term leaves the pair out.
    columns: Array  # (1, classes): each class's place.
    likeliest: tuple[Array, Array]


def _spread(term: Function, size: int, y_true: Array, guess: Chances) -> _Spread:
    truths, guesses = _for_each_class(term, y_true, guess)
    classes = jnp.arange(guess.probabilities.shape[1], dtype=jnp.int32)
    shares = jnp.where((truths < size) | (guesses < size), guess.probabilities, 0)
    _, columns = term(classes, classes)
    truth, _ = term(y_true, y_true)
    return _Spread(truth, shares, columns[None], likeliest=term(y_true, guess.labels))


def _placed(by_class: Array, columns: Array, size: int) -> Array:
    """The last axis, from the model's classes to the places that the term gives them."""
    return jnp.moveaxis(segment_sum(jnp.moveaxis(by_class, -1, 0), columns[0], size), 0, -1)


@dataclass(frozen=True)
class _ExpectedCounts(ClassCounts):
    """A class is seen if it is true or likeliest, so averages cover what the plain metric's do."""

    def terms(self, y_true: Array, y_pred: Chances | Array, rows: Rows) -> Terms:
        if not isinstance(y_pred, Chances):
            return super().terms(y_true, y_pred, rows)
        return Terms(_spread(self.term, self.size, y_true, y_pred), rows)

    def summarise(self, terms: _Spread | tuple[Array, Array], rows: Rows) -> Counts:
        if not isinstance(terms, _Spread):
            return super().summarise(terms, rows)
        hit = terms.truth[:, None] == terms.columns
        misses = jnp.where(hit, 0, terms.shares)
        right = jnp.where(hit, terms.shares, 0).sum(1)
        tp, fn = (rows.histogram(terms.truth, self.size + 1, x) for x in (right, misses.sum(1)))
        fp = _placed(rows.total(misses), terms.columns, self.size + 1)
        tn = jnp.maximum(others(tp + fn) - fp, 0)
        seen = super().summarise(terms.likeliest, rows).seen
        return Counts(tp[..., :-1], fp[..., :-1], fn[..., :-1], tn[..., :-1], seen)


@dataclass(frozen=True)
class _ExpectedConfusion(Confusion):
    def terms(self, y_true: Array, y_pred: Chances, rows: Rows) -> Terms:
        return Terms(_spread(self.term, self.size, y_true, y_pred), rows)

    def summarise(self, terms: _Spread, rows: Rows) -> ConfusionTable:  # type: ignore[override]
        matrix = _placed(
            rows.histogram(terms.truth, self.size, terms.shares), terms.columns, self.size
        )
        return ConfusionTable(matrix, super().summarise(terms.likeliest, rows).seen)
