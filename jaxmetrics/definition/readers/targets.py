"""The reader of a training loss: logits, against integer, one-hot, soft or multilabel truth."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.definition.classes import Column, preview
from jaxmetrics.definition.faults import Check, Fault
from jaxmetrics.definition.layout import Data, Shape, ShapeMismatch
from jaxmetrics.definition.readers.base import (
    Batch,
    Context,
    Reader,
    as_labels,
    distribution_checks,
    logit_checks,
    off_simplex,
    probability_checks,
    require_told,
    require_width,
    squeezed,
    within,
)
from jaxmetrics.kernels.softmax import softmax_loss
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.rows import Rows


class Head(NamedTuple):
    """A model's output, of shape (rows, columns): logits, unless it came as probabilities."""

    values: Array
    softmax: bool
    is_probability: bool

    @property
    def logits(self) -> Array:
        if not self.is_probability:
            return self.values
        p = real(self.values)
        return _log(p) if self.softmax else _log(p) - _log(1 - p)


def _log(p: Array) -> Array:
    return jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1)), -jnp.inf)


@dataclass(frozen=True)
class Targets(Reader):
    """Gives the truth as int32 labels or as a float table, and the prediction as a `Head`."""

    def tails(self, truth: Shape, pred: Shape, context: Context) -> tuple[Shape, Shape]:
        truth, pred = squeezed(truth), squeezed(pred)
        if len(pred) > 1 or (truth and truth != pred):
            raise ShapeMismatch(
                "after the sample_ndim axes there may be one axis of classes, which the truth "
                "shares or lacks"
            )
        if pred and not truth and context.multilabel:
            raise ShapeMismatch("multilabel=True needs a table of truth")
        return truth, pred

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        require_width(2 if y_pred.ndim == 1 else y_pred.shape[1], context)
        softmax = y_pred.ndim == 2 and (y_true.ndim == 1 or not require_told(context))
        if not jnp.issubdtype(y_pred.dtype, jnp.floating):
            y_pred = real(y_pred)
        head = Head(y_pred.reshape(rows.size, -1), softmax, context.names[1] == "y_proba")
        checks = probability_checks(y_pred) if head.is_probability else []
        if softmax and head.is_probability:
            checks.append(Check(Fault.PRED_NOT_NORMALISED, off_simplex(y_pred)))
        if softmax and y_true.ndim == 1:
            labels, whole = as_labels(y_true, Fault.TRUE_NOT_LABEL)
            labels, in_range = within(labels, y_pred.shape[1], Fault.TRUE_OUT_OF_RANGE)
            # The loss computes this normaliser anyway, so the check costs no pass over the logits.
            _, normaliser = lax.stop_gradient(softmax_loss(head.logits, labels))
            checks += [*whole, *in_range, Check(Fault.BAD_LOGITS, ~jnp.isfinite(normaliser))]
            return Batch(labels, head, checks)
        checks += logit_checks(head.logits, softmax)
        if softmax:
            checks += distribution_checks(y_true)
        else:
            checks += probability_checks(y_true, Fault.TRUE_NOT_PROBABILITY)
        return Batch(real(y_true).reshape(head.values.shape), head, checks)

    def template(self, context: Context) -> tuple[Shape, Shape]:
        width = context.num_classes
        if context.multilabel:
            return (width or 2,), (width or 2,)
        return (), () if width is None else (width,)

    def conversion(self, context: Context) -> Hashable:
        return Targets, context.multilabel, context.names[1]

    def encode(self, data: Data, context: Context) -> tuple[Data, list[Any] | None]:
        if data.y_true.ndim == 2 or not any(isinstance(x, str) for x in data.y_true[:1].tolist()):
            return data, None
        column = Column(context.names[0], data.y_true, data.where)
        width = 2 if data.y_pred.ndim == 1 else data.y_pred.shape[1]
        if len(column.classes) != width:
            raise ValueError(
                f"{context.names[1]} is for {width} classes, but {context.names[0]} holds "
                f"{preview(column.classes)}. Number the classes from 0."
            )
        return data._replace(y_true=column.encoded(column.classes)), column.classes
