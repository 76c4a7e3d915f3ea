"""Counts of agreement between true and predicted labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.kernels.count import class_counts
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.arithmetic import along_rows, others, real
from jaxmetrics.statistics.base import PyTree, Terms
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import Additive

MAX_CONFUSION_CLASSES = 2**14
TRACE = 2.0**-60  # A count that is positive, and changes no sum.


class Counts(NamedTuple):
    """Each class against the rest. `seen` is positive if a row, of any weight, names the class.

    In a table, where every row speaks of every class, it is positive if the column has a cell.
    """

    tp: Array
    fp: Array
    fn: Array
    tn: Array
    seen: Array

    @property
    def support(self) -> Array:
        return self.tp + self.fn

    @property
    def predicted(self) -> Array:
        return self.tp + self.fp


def outcomes(truth: Array, guess: Array) -> tuple[Array, Array, Array, Array]:
    """The true and false positives, and the false and true negatives, of two boolean arrays.

    If either holds probabilities instead, these are their expected values.
    """
    if truth.dtype == guess.dtype == bool:
        return truth & guess, ~truth & guess, truth & ~guess, ~truth & ~guess
    y = real(truth)
    p = real(guess)
    return y * p, (1 - y) * p, y * (1 - p), (1 - y) * (1 - p)


@dataclass(frozen=True)
class ClassCounts(Additive):
    """`Counts` in O(classes) memory, for terms `(truth, guess)`.

    They are boolean tables with a column for each class, or integers up to `size`, where `size`
    itself stands for every class that was not asked for.
    """

    size: int
    counts: ClassVar[bool] = True

    def terms(self, y_true: Array, y_pred: Array, rows: Rows) -> Terms:
        """The term may choose among a table's columns, and must then do so for the mask too."""
        return Terms(self.term(y_true, y_pred), rows.map_cells(lambda x: self.term(x, x)[0]))

    def summarise(self, terms: tuple[Array, Array], rows: Rows) -> Counts:
        truth, guess = terms
        if truth.ndim == 2:
            tp, fp, fn, tn = rows.totals(*outcomes(truth, guess))
            return Counts(tp, fp, fn, tn, jnp.broadcast_to(along_rows(rows.count(), tp), tp.shape))
        true_cells, count = rows.slots(truth, self.size + 1)
        guessed_cells, _ = rows.slots(guess, self.size + 1)

        def tables(weight: Array | None) -> list[Array]:
            return [
                rows.by_group(x) for x in class_counts(true_cells, guessed_cells, weight, count)
            ]

        tp, fp, fn = tables(rows.weight)
        # Repeats are positive in every row present, so only true weights can hide a class.
        may_hide_a_class = rows.weight is not None and rows.weight.dtype != jnp.int32
        seen = sum(tables(None)) if may_hide_a_class else tp + fp + fn
        # With one class asked for, its true negatives are the true positives of "any other class".
        tn = tp[..., ::-1] if self.size == 1 else jnp.maximum(others(tp + fn) - fp, 0)
        return Counts(*(jnp.asarray(x)[..., :-1] for x in (tp, fp, fn, tn, seen)))

    def steadier(self, original: Callable[[], Counts]) -> Callable[[Counts], Counts]:
        """Every resample gets a trace of the data, so a class that it lacks keeps its rates.

        If a rare class came and went, a macro average would jump, or be undefined in most
        resamples. A single class gets no trace, since without it there is nothing to measure.
        """
        if self.size == 1:
            return super().steadier(original)
        whole = original()

        def steadied(resampled: Counts) -> Counts:
            return jax.tree.map(lambda x, y: real(x) + TRACE * real(y), resampled, whole)

        return steadied


@dataclass(frozen=True)
class EntityCounts(ClassCounts):
    """`Counts` for terms that give each row's correct, true and predicted entities of each type.

    Entities have no true negatives, and a type is seen only in rows of positive weight.
    """

    def terms(self, y_true: Array, y_pred: Array, rows: Rows) -> Terms:
        return Terms(self.term(y_true, y_pred), rows.whole())

    def summarise(self, terms: tuple[Array, ...], rows: Rows) -> Counts:
        correct, true, predicted = terms
        tp, fp, fn = rows.totals(correct, predicted - correct, true - correct)
        return Counts(tp, fp, fn, jnp.zeros_like(tp), tp + fp + fn)


class ConfusionTable(NamedTuple):
    """Weights by true class and predicted class, and the number of times each class is named."""

    matrix: Array
    seen: Array


@dataclass(frozen=True)
class Confusion(Additive):
    """The `ConfusionTable` of integer terms `(truth, guess)`. A row with `size` is left out."""

    size: int
    counts: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.size > MAX_CONFUSION_CLASSES:
            raise ValueError(
                f"A confusion matrix takes at most {MAX_CONFUSION_CLASSES:,} classes, not "
                f"{self.size:,}. Choose some with labels=, or use multilabel_confusion_matrix."
            )

    def summarise(self, terms: tuple[Array, Array], rows: Rows) -> ConfusionTable:
        truth, guess = terms
        size = self.size
        cell = jnp.where((truth == size) | (guess == size), size**2, truth * size + guess)
        matrix = rows.histogram(cell, size**2)
        matrix = matrix.reshape(*matrix.shape[:-1], size, size)
        if rows.weight is None:
            return ConfusionTable(matrix, matrix.sum(-1) + matrix.sum(-2))
        once = rows.unweighted()
        return ConfusionTable(matrix, once.histogram(truth, size) + once.histogram(guess, size))


def among_more_classes(state: PyTree, empty: PyTree, places: np.ndarray) -> PyTree:
    """A state in the shapes of an empty one. Each row so far is a true negative of a new class."""
    if all(x.shape == y.shape for x, y in zip(*map(jax.tree.leaves, (state, empty)), strict=True)):
        return state

    def put(old: PyTree, new: PyTree, *index: np.ndarray) -> PyTree:
        return jax.tree.map(lambda x, y: y.at[..., *index].set(x), old, new)

    if isinstance(state, ConfusionTable):
        matrix = put(state.matrix, empty.matrix, places[:, None], places[None])
        return ConfusionTable(matrix, put(state.seen, empty.seen, places))
    assert isinstance(state, Counts), state
    # Any one class's four counts add up to all the rows.
    four_counts = state.tp, state.fp, state.fn, state.tn
    total = reduce(Pair.plus, jax.tree.map(lambda x: x[..., :1], four_counts))
    return put(state, empty._replace(tn=jax.tree.map(jnp.add, empty.tn, total)), places)
