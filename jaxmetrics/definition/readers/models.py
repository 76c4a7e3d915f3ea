"""Readers of several models' predictions, which a function has stacked on the last axis."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.call import as_array, has_jax
from jaxmetrics.definition.classes import Column, union
from jaxmetrics.definition.faults import Fault, finite
from jaxmetrics.definition.layout import Data, Shape, ShapeMismatch
from jaxmetrics.definition.readers.base import Batch, Context, Reader, as_labels, squeezed
from jaxmetrics.definition.readers.scores import BINARY, Scores
from jaxmetrics.definition.readers.values import Values
from jaxmetrics.statistics.arithmetic import exactly_real
from jaxmetrics.statistics.rows import Rows

ONE_SCORE = Scores("rank", (BINARY,), greater_is_positive=True)


def alike(a: Shape, b: Shape) -> bool:
    """Equal shapes, or a vector's and a column's."""
    return a in (b, (*b, 1)) or b == (*a, 1)


def side_by_side(arrays: dict[str, Any], others: list[Any]) -> Any:
    """Two arguments of one shape, stacked on a last axis, in the column that all inputs choose."""
    on_device = has_jax(*arrays.values(), *others)
    a, b = (as_array(name, x, on_device) for name, x in arrays.items())
    if not alike(a.shape, b.shape):
        first, second = arrays
        raise ValueError(f"{first} has shape {a.shape} and {second} {b.shape}: they must be equal.")
    shape = min(a.shape, b.shape, key=len)
    if a.dtype != b.dtype and {a.dtype.kind, b.dtype.kind} <= set("biufV"):
        a, b = exactly_real(a), exactly_real(b)  # Rounding an integer could make a false tie.
    return (jnp if on_device else np).stack([a.reshape(shape), b.reshape(shape)], axis=-1)


@dataclass(frozen=True)
class Rivals(Reader):
    """Binary truth, as booleans, and two scores a row."""

    def tails(self, truth: Shape, pred: Shape, context: Context) -> tuple[Shape, Shape]:
        if squeezed(truth) or squeezed(pred[:-1]):
            raise ShapeMismatch("this takes one label a sample, and one score from each model")
        return (), (2,)

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        batch = ONE_SCORE.read(y_true, y_pred[:, 0], rows, context)
        return batch._replace(
            y_pred=y_pred, checks=[*batch.checks, *finite(y_pred, Fault.PRED_NOT_FINITE)]
        )

    def encode(self, data: Data, context: Context) -> tuple[Data, list[Any] | None]:
        first, _ = ONE_SCORE.encode(data._replace(y_pred=data.y_pred[:, 0]), context)
        return data._replace(y_true=first.y_true), None


@dataclass(frozen=True)
class Ensemble(Reader):
    """The truth with and without noise, and a prediction from each model: numbers or labels."""

    def tails(self, truth: Shape, pred: Shape, context: Context) -> tuple[Shape, Shape]:
        outputs = squeezed(truth[:-1])
        if outputs != squeezed(pred[:-1]):
            raise ShapeMismatch("each model's prediction must have the shape of the truth")
        return (*outputs, truth[-1]), (*outputs, pred[-1])

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        if context.options["loss"] == "squared":
            return Values().read(y_true, y_pred, rows, context)
        truth, bad_truth = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        guesses, bad_guess = as_labels(y_pred, Fault.PRED_NOT_LABEL)
        return Batch(truth, guesses, bad_truth + bad_guess)

    def encode(self, data: Data, context: Context) -> tuple[Data, list[Any] | None]:
        if context.options["loss"] == "squared":
            return data, None
        arrays = data.y_true, data.y_pred
        columns = [
            Column(name, x.ravel(), None if data.where is None else data.where.repeat(x[0].size))
            for name, x in zip(context.names, arrays, strict=True)
        ]
        classes = union(*(column.classes for column in columns))
        y_true, y_pred = (
            column.encoded(classes).reshape(x.shape)
            for column, x in zip(columns, arrays, strict=True)
        )
        return data._replace(y_true=y_true, y_pred=y_pred), classes
