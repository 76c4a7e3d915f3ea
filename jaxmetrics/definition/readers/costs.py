"""Readers for metrics that take a cost matrix, whose size says how many classes there are."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.classes import preview
from jaxmetrics.definition.faults import Check, Fault
from jaxmetrics.definition.layout import Data, Shape, ShapeMismatch
from jaxmetrics.definition.readers.base import (
    Batch,
    Context,
    Reader,
    as_labels,
    off_simplex,
    position_in,
    require_width,
    squeezed,
)
from jaxmetrics.definition.readers.labels import Labels
from jaxmetrics.definition.readers.scores import Scores
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.rows import Rows


def matrix_size(cost_matrix: Any, expected: int | None = None) -> int:
    """The number of classes of a cost matrix, which must be `expected` if that is given."""
    shape = np.shape(cost_matrix)
    size = expected or shape[0]
    if shape != (size, size) or not size:
        needed = f"have shape {(size, size)}, for {size} classes" if expected else "be square"
        raise ValueError(f"cost_matrix must {needed}, but it has shape {shape}.")
    return size


@dataclass(frozen=True)
class CostedLabels(Labels):
    """Gives rows and columns of the matrix: the labels themselves, or their places in `labels`."""

    tables: bool = False
    sized: bool = False

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        listed, checks = context.options["labels"], list[Check]()
        size = matrix_size(context.options["cost_matrix"], len(listed or ()) or context.num_classes)

        def placed(x: Array, fault: Fault) -> Array:
            labels, whole = as_labels(x, fault)
            checks.extend(whole)
            return position_in(labels, sorted(listed))

        if listed is not None:
            y_true = placed(y_true, Fault.TRUE_NOT_LABEL) if y_true.ndim == 1 else y_true
            y_pred = y_pred if context.form else placed(y_pred, Fault.PRED_NOT_LABEL)
        batch = super().read(y_true, y_pred, rows, context._replace(options={"num_classes": size}))
        if listed is None:
            return batch
        # Columns of scores are in sorted order, so that order serves until a class is chosen.
        place = jnp.asarray(np.argsort(listed), jnp.int32)
        return Batch(place[batch.y_true], place[batch.y_pred], [*checks, *batch.checks])

    def template(self, context: Context) -> tuple[Shape, Shape]:
        return (), ()

    def conversion(self, context: Context) -> Hashable:
        return self, context.options["labels"]

    def encode(self, data: Data, context: Context) -> tuple[Data, list[Any] | None]:
        listed = context.options["labels"]
        named = any(isinstance(x, str | bytes) for x in data.y_true[:1].tolist())
        if listed is None and not named:
            return data, None
        data, classes = super().encode(data, context)
        size = matrix_size(context.options["cost_matrix"])
        if listed is None and classes and len(classes) != size:
            raise ValueError(
                f"cost_matrix is for {size} classes, but the labels are {preview(classes)}. Name "
                "the classes of its rows with labels=."
            )
        return data, classes


@dataclass(frozen=True)
class Beliefs(Reader):
    """Takes no truth, and gives a table of probabilities with a column for each class."""

    def tails(self, truth: Shape, pred: Shape, context: Context) -> tuple[Shape, Shape]:
        if len(pred) > 1:
            raise ShapeMismatch("there may be one axis of classes after the sample_ndim axes")
        return squeezed(pred), squeezed(pred)

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        width = 2 if y_pred.ndim == 1 else y_pred.shape[1]
        require_width(matrix_size(context.options["cost_matrix"], width), context)
        p, checks = Scores("probability").prediction(y_pred, y_pred.ndim == 2, context)
        if p.ndim == 1:
            return Batch(None, jnp.stack([1 - real(p), real(p)], axis=1), checks)
        return Batch(None, real(p), [*checks, Check(Fault.PRED_NOT_NORMALISED, off_simplex(p))])

    def template(self, context: Context) -> tuple[Shape, Shape]:
        return (), (matrix_size(context.options["cost_matrix"]),)
