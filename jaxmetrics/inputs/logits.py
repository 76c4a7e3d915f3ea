"""What a training loss takes: logits, against integer, one-hot, soft or multilabel truth."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.classes import Default, column_classes, find_positives
from jaxmetrics.inputs.faults import Check, Fault, as_labels, within
from jaxmetrics.inputs.host import HostArray, preview, union
from jaxmetrics.inputs.names import classes_named
from jaxmetrics.inputs.task import (
    ArgumentDocs,
    Clean,
    Inputs,
    Numbering,
    ShapeMismatch,
    Task,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.types import Shape
from jaxmetrics.kernels.softmax import softmax_loss
from jaxmetrics.statistics.arithmetic import is_float, real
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

    @property
    def probabilities(self) -> Array:
        p = real(self.values)
        return (
            p if self.is_probability else jax.nn.softmax(p) if self.softmax else jax.nn.sigmoid(p)
        )


def _log(p: Array) -> Array:
    return jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1)), -jnp.inf)


def read_head(x: Array, softmax: bool, is_probability: bool) -> tuple[Head, list[Check]]:
    """A model's output, with every check but that on softmax logits, which may be had cheaper."""
    x = x if is_float(x) else real(x)
    checks = faults.probabilities(x) if is_probability else []
    if softmax and is_probability:
        checks.append(faults.normalised(x))
    return Head(x.reshape(x.shape[0], -1), softmax, is_probability), checks


@dataclass(frozen=True)
class Targets(Inputs):
    """Gives the truth as int32 labels or as a float table, and the prediction as a `Head`."""

    docs = ArgumentDocs(
        "Integer classes of shape (n,), against a logit for each class; or values from 0 to 1 in "
        "the shape of the logits, for binary, one-hot, soft or multilabel targets.",
        "Probabilities, of shape (n,) or (n, classes).",
        "labels",
    )
    has_class_axis = True

    def is_softmax(self, truth: Shape, pred: Shape, task: Task) -> bool:
        return bool(pred) and (not truth or not task.is_multilabel())

    def tails(self, truth: Shape, pred: Shape, task: Task) -> tuple[Shape, Shape]:
        truth, pred = squeezed(truth), squeezed(pred)
        if len(pred) > 1 or (truth and truth != pred):
            raise ShapeMismatch(
                "after the sample_ndim axes there may be one axis of classes, which the truth "
                "shares or lacks"
            )
        if pred and not truth and task.multilabel:
            raise ShapeMismatch("multilabel=True needs a table of truth")
        return truth, pred

    def cell_shape(self, truth: Shape, pred: Shape, task: Task) -> Shape | None:
        return pred if pred and not self.is_softmax(truth, pred, task) else None

    def example(self, task: Task) -> tuple[Shape, Shape]:
        width = task.num_classes
        if task.multilabel:
            return (width or 2,), (width or 2,)
        return (), () if width is None else (width,)

    def sharing_key(self, task: Task) -> Hashable:
        return Targets, task.multilabel, task.pred_name, task.true_logits

    def number_classes(
        self, truth: HostArray, pred: HostArray, tails: tuple[Shape, Shape], task: Task
    ) -> Numbering | None:
        column, width = task.column_class, width_of(tails[1])
        named = pred.parts.columns is not None and bool(tails[1])
        if tails[0] or not (truth.is_text or named or column is not None):
            return None
        if not truth.is_text and column in (None, 1) and _numbered_from_zero(truth, pred, width):
            return Numbering(range(width), task, columns=range(width)) if named else None
        classes = column_classes(truth, pred, width, None, named=column is not None)
        if column is not None:
            classes = [*(x for x in union(classes, [column]) if x != column), column]
        if len(classes) != width:
            raise ValueError(
                f"{task.pred_name} is for {width} classes, but {task.true_name} holds "
                f"{preview(classes)}. Number the classes from 0."
            )
        return Numbering(classes, task._replace(column_class=None), columns=classes)

    def read(self, y_true: Array, y_pred: Array, rows: Rows, task: Task) -> Clean:
        task.require_classes(width_of(y_pred.shape[1:]))
        softmax = self.is_softmax(y_true.shape[1:], y_pred.shape[1:], task)
        head, checks = read_head(y_pred, softmax, task.pred_name == "y_proba")
        if softmax and y_true.ndim == 1:
            labels, whole = as_labels(y_true, Fault.TRUE_NOT_LABEL)
            labels, in_range = within(labels, y_pred.shape[1], Fault.TRUE_OUT_OF_RANGE)
            # The loss computes this normaliser anyway, so the check costs no pass over the logits.
            _, normaliser = lax.stop_gradient(softmax_loss(head.logits, labels))
            checks += [*whole, *in_range, Check(Fault.BAD_LOGITS, ~jnp.isfinite(normaliser))]
            return Clean(labels, head, checks)
        negatives: list[tuple[Array, Array]] = []
        if task.true_logits:
            if y_true.shape != y_pred.shape:
                raise ValueError("With true_logits=True, y_true must have the shape of the logits.")
            checks += faults.logits(y_true, softmax)
        elif y_pred.ndim == 1 and task.column_class not in (None, 1):
            labels, whole = as_labels(y_true, Fault.TRUE_NOT_LABEL)
            (y_true,), _, negatives = find_positives([labels], rows, task, Default.NEITHER)
            checks += whole
        elif softmax:
            checks += faults.distributions(y_true)
        else:
            checks += faults.probabilities(y_true, Fault.TRUE_NOT_PROBABILITY)
        checks += faults.logits(head.logits, softmax)
        return Clean(real(y_true).reshape(head.values.shape), head, checks, negatives)


def _numbered_from_zero(truth: HostArray, pred: HostArray, width: int) -> bool:
    seen = truth.distinct[0]
    return all(0 <= float(x) <= width - 1 for x in classes_named(seen, pred.parts.columns) or seen)


@dataclass(frozen=True)
class Distributions(Targets):
    """As `Targets`, where a table of truth is one distribution a row unless it is multilabel."""

    docs = Targets.docs._replace(
        truth="The reference distribution, such as a teacher's, in the shape of the prediction."
    )

    def is_softmax(self, truth: Shape, pred: Shape, task: Task) -> bool:
        return bool(pred) and not task.multilabel

    def example(self, task: Task) -> tuple[Shape, Shape]:
        return (task.num_classes or 2,), (task.num_classes or 2,)
