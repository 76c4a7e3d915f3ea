"""The predictions of several models, against one truth."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.argument import ANY_ENTRY, Argument
from jaxmetrics.inputs.containers.take_apart import take_apart
from jaxmetrics.inputs.faults import Fault, as_labels
from jaxmetrics.inputs.kinds.class_scores import BinaryAucScores
from jaxmetrics.inputs.kinds.kind import (
    ClassKind,
    Clean,
    Labelled,
    ShapeMismatch,
    Shapes,
    alike,
    squeezed,
)
from jaxmetrics.inputs.kinds.values import Values
from jaxmetrics.inputs.schema.names import in_order_of
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import exactly_real
from jaxmetrics.statistics.rows import Rows


def _as_columns(*arrays: Array) -> Array:
    if len({array.dtype for array in arrays}) > 1:  # Rounding an integer could make a false tie.
        arrays = tuple(map(exactly_real, arrays))
    return jnp.stack(arrays, axis=-1)


class TwoScores(BinaryAucScores):
    """Takes a dict of two models' scores, and gives them as two columns."""

    takes_tree = True

    def read(self, y_true: Array, y_pred: Any, rows: Rows) -> Clean:
        first, second = (
            BinaryAucScores.read(self, y_true, scores, rows) for scores in y_pred.values()
        )
        table = _as_columns(first.y_pred, second.y_pred)
        return first._replace(y_pred=table).with_checks([*second.checks, *faults.rankable(table)])


class Refits(ClassKind):
    """Takes the truth with and without noise, and numbers or labels with a last axis of models."""

    docs = Values.docs

    loss: str = "squared"

    def truth_parts(self, y_true: tuple[Any, ...]) -> tuple[Any, ...]:
        return y_true

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if not pred or squeezed(truth) != squeezed(pred[:-1]):
            raise ShapeMismatch("each model's prediction must have the shape of the truth")
        return squeezed(truth), (*squeezed(truth), pred[-1])

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return truth or None

    def labelled(self, shapes: Shapes, has_names: bool) -> Labelled:
        return Labelled.NEITHER if self.loss == "squared" else Labelled.BOTH

    def read(self, y_true: tuple[Array, Array], y_pred: Array, rows: Rows) -> Clean:
        if self.loss == "squared":
            return Values().read(_as_columns(*y_true), y_pred, rows)
        truth, truth_checks = as_labels(_as_columns(*y_true), Fault.TRUE_NOT_LABEL)
        guesses, guess_checks = as_labels(y_pred, Fault.PRED_NOT_LABEL)
        return Clean(truth, guesses, truth_checks + guess_checks)


def models_last(y_true: object, fits: object) -> np.ndarray:
    """Moves the predictions' first axis, that of models, to the end. They may be several frames."""
    truth = Argument("y_true", y_true, ANY_ENTRY)
    if isinstance(fits, list | tuple) and truth.columns:
        frames = (in_order_of(truth.columns, Argument("y_pred", fit)) for fit in fits)
        fits = [frame.parts.as_objects() for frame in frames]
    parts = take_apart("y_pred", fits)
    are_plain_numbers = parts.categories is None and parts.missing is None
    stack = parts.values if are_plain_numbers else parts.as_objects()
    if stack.ndim < 2 or not alike(truth.shape, stack.shape[1:]):
        raise ValueError(
            f"y_true has shape {truth.shape} and y_pred {stack.shape}: y_pred needs a first axis "
            "of models, and then the shape of y_true."
        )
    return stack.transpose(*range(1, stack.ndim), 0)
