"""Readers of real numbers: regression targets, and the arguments of a user's own formula."""

from collections.abc import Hashable
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.faults import Check, Fault, finite
from jaxmetrics.definition.layout import Shape, ShapeMismatch
from jaxmetrics.definition.readers.base import Batch, Context, Reader, as_labels, squeezed
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.rows import Rows


@dataclass(frozen=True)
class Values(Reader):
    """Two float arrays of one shape, with at least one axis of outputs."""

    single_output: bool = False

    def tails(self, truth: Shape, pred: Shape, context: Context) -> tuple[Shape, Shape]:
        if context.form == "logits":
            raise TypeError("A regression metric takes predicted values, not logits=.")
        truth, pred = truth or (1,), pred or (1,)
        if truth != pred:
            raise ShapeMismatch("they must be the same")
        if self.single_output and truth != (1,):
            raise ShapeMismatch(
                "this metric takes a single output; if every axis holds samples, say so with "
                "sample_ndim="
            )
        if context.stream and truth != context.stream.num_outputs:
            raise ShapeMismatch(
                f"the stream was made for outputs of shape {context.stream.num_outputs}; set them "
                "with num_outputs="
            )
        return truth, pred

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        checks = finite(y_true, Fault.TRUE_NOT_FINITE) + finite(y_pred, Fault.PRED_NOT_FINITE)
        return Batch(real(y_true), real(y_pred), checks)

    def template(self, context: Context) -> tuple[Shape, Shape]:
        assert context.stream is not None
        return context.stream.num_outputs, context.stream.num_outputs

    def conversion(self, context: Context) -> Hashable:
        return Values


@dataclass(frozen=True)
class Anything(Reader):
    """Numbers of any shapes. Integer truth stays so beside a prediction of another shape."""

    def tails(self, truth: Shape, pred: Shape, context: Context) -> tuple[Shape, Shape]:
        if squeezed(truth) not in ((), pred):
            raise ShapeMismatch("they must be the same, or the truth must have one value a sample")
        return squeezed(truth), squeezed(pred)

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        checks = finite(y_true, Fault.TRUE_NOT_FINITE)
        if context.form == "logits":
            checks.append(Check(Fault.BAD_LOGITS, jnp.isnan(y_pred)))
        else:
            checks += finite(y_pred, Fault.PRED_NOT_FINITE)
        if y_true.shape == y_pred.shape or jnp.issubdtype(y_true.dtype, jnp.floating):
            return Batch(real(y_true), real(y_pred), checks)
        labels, more = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        return Batch(labels, real(y_pred), checks + more)

    def template(self, context: Context) -> tuple[Shape, Shape]:
        return (), ()
