"""The predictions of several models, against one truth."""

import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.containers import take_apart
from jaxmetrics.inputs.faults import Fault, as_labels
from jaxmetrics.inputs.host import ANY_ENTRY, Argument
from jaxmetrics.inputs.kind import ClassKind, Clean, Labelled, ShapeMismatch, Shapes, squeezed
from jaxmetrics.inputs.schema.names import in_order_of
from jaxmetrics.inputs.scores import BinaryAucScores
from jaxmetrics.inputs.shapes import alike
from jaxmetrics.inputs.types import Shape
from jaxmetrics.inputs.values import Values
from jaxmetrics.statistics.arithmetic import exactly_real
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.rows import Rows


def _side_by_side(*arrays: Array) -> Array:
    if len({x.dtype for x in arrays}) > 1:  # Rounding an integer could make a false tie.
        arrays = tuple(map(exactly_real, arrays))
    return jnp.stack(arrays, axis=-1)


class TwoScores(BinaryAucScores):
    """Takes a dict of two models' scores, and gives them as two columns."""

    takes_tree = True

    def read(self, y_true: Array, y_pred: PyTree, rows: Rows) -> Clean:
        a, b = (BinaryAucScores.read(self, y_true, x, rows) for x in y_pred.values())
        scores = _side_by_side(a.y_pred, b.y_pred)
        return a._replace(y_pred=scores, checks=[*a.checks, *b.checks, *faults.rankable(scores)])


class Refits(ClassKind):
    """Takes the truth with and without noise, and numbers or labels with a last axis of models."""

    docs = Values.docs

    loss: str = "squared"

    def truth_parts(self, y_true: PyTree) -> tuple[PyTree, ...]:
        return y_true

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if not pred or squeezed(truth) != squeezed(pred[:-1]):
            raise ShapeMismatch("each model's prediction must have the shape of the truth")
        return squeezed(truth), (*squeezed(truth), pred[-1])

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return truth or None

    def labelled(self, shapes: Shapes, has_names: bool) -> Labelled:
        return Labelled.NEITHER if self.loss == "squared" else Labelled.BOTH

    def read(self, y_true: PyTree, y_pred: Array, rows: Rows) -> Clean:
        if self.loss == "squared":
            return Values().read(_side_by_side(*y_true), y_pred, rows)
        truth, bad_truth = as_labels(_side_by_side(*y_true), Fault.TRUE_NOT_LABEL)
        guesses, bad_guess = as_labels(y_pred, Fault.PRED_NOT_LABEL)
        return Clean(truth, guesses, bad_truth + bad_guess)


def models_last(y_true: object, fits: PyTree) -> PyTree:
    """Predictions with a first axis of models, which may be a list of frames, turned round."""
    truth = Argument("y_true", y_true, ANY_ENTRY)
    if isinstance(fits, list | tuple) and truth.columns:
        fits = [in_order_of(truth.columns, Argument("y_pred", x)).parts.as_objects() for x in fits]
    parts = take_apart("y_pred", fits)
    fits = parts.values if parts.categories is parts.missing is None else parts.as_objects()
    if fits.ndim < 2 or not alike(truth.shape, fits.shape[1:]):
        raise ValueError(
            f"y_true has shape {truth.shape} and y_pred {fits.shape}: y_pred needs a first axis of "
            "models, and then the shape of y_true."
        )
    return fits.transpose(*range(1, fits.ndim), 0)
