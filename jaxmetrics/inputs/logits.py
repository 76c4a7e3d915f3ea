"""What a training loss takes: logits, against integer, one-hot, soft or multilabel truth."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Fault, as_labels, within
from jaxmetrics.inputs.kind import (
    ArgumentDocs,
    ClassKind,
    Clean,
    Labelled,
    ShapeMismatch,
    Shapes,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.schema.positive import Default, column_to_cut, positive_number
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering
from jaxmetrics.inputs.two_classes import positive_rows, turned_round
from jaxmetrics.inputs.types import Shape
from jaxmetrics.kernels.softmax import softmax_loss
from jaxmetrics.statistics.arithmetic import is_float, ratio, real, shifted_rows
from jaxmetrics.statistics.base import identity_of
from jaxmetrics.statistics.rows import Rows


class Head(NamedTuple):
    """A model's output, of shape (rows, columns): logits, unless it came as probabilities."""

    values: Array
    softmax: bool
    is_probability: bool
    weight: Array | None = None  # That of each row's class.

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
    x = x if is_float(x) else shifted_rows(x) if softmax and not is_probability else real(x)
    checks = faults.probabilities(x) if is_probability else []
    if softmax and is_probability:
        checks.append(faults.normalised(x))
    return Head(x.reshape(x.shape[0], -1), softmax, is_probability), checks


class Targets(ClassKind):
    """Gives the truth as int32 labels or as a float table, and the prediction as a `Head`."""

    docs = ArgumentDocs(
        "Integer classes of shape (n,), against a logit for each class; or values from 0 to 1 in "
        "the shape of the logits, for binary, one-hot, soft or multilabel targets.",
        "Probabilities, of shape (n,) or (n, classes).",
        "labels",
    )

    true_logits: bool = False
    class_weight: Array | None = None

    def is_softmax(self, truth: Shape, pred: Shape) -> bool:
        return bool(pred) and (not truth or not self.is_multilabel())

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        truth, pred = squeezed(truth), squeezed(pred)
        if len(pred) > 1 or (truth and truth != pred):
            raise ShapeMismatch(
                "after the sample_ndim axes there may be one axis of classes, which the truth "
                "shares or lacks"
            )
        if pred and not truth and self.multilabel:
            raise ShapeMismatch("multilabel=True needs a table of truth")
        return truth, pred

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return pred if pred and not self.is_softmax(truth, pred) else None

    def example(self) -> tuple[Shape, Shape]:
        width = self.num_classes
        if self.multilabel:
            return (width or 2,), (width or 2,)
        width = width or (None if self.class_weight is None else len(self.class_weight))
        return (), () if width is None else (width,)

    def sharing_key(self) -> object:
        return (
            Targets,
            self.multilabel,
            self.pred_name,
            self.true_logits,
            identity_of(self.class_weight),
        )

    def labelled(self, shapes: Shapes, has_names: bool) -> Labelled:
        """Plain numbers are the columns' own, or beside a single column may be soft targets."""
        names_a_class = has_names or self.column_class is not None
        return Labelled.TRUTH if names_a_class and not shapes.truth else Labelled.NEITHER

    def options_for(self, numbering: Numbering) -> ClassOptions:
        self.require_all_columns(numbering)
        return {}

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        clean = self._unweighted(y_true, y_pred, rows)
        if self.class_weight is None:
            return clean
        (truth, head), weights = clean[:2], real(self.class_weight)
        if not head.softmax and y_pred.ndim > 1:
            raise ValueError(
                "A multilabel row has no one class, so class_weight does not apply. Pass a "
                "sample_weight in the shape of the labels."
            )
        if len(weights) != (width := width_of(y_pred.shape[1:])):
            raise ValueError(
                f"class_weight has {len(weights)} weights, but there are {width} classes."
            )
        if truth.ndim == 1:
            return clean._replace(y_pred=head._replace(weight=weights[truth]))
        # A soft target is a mixture of rows, each of which gets the weight of its class.
        if (
            not head.softmax
        ):  # The target is the share of the column's class, whose weight is second.
            column = column_to_cut(self, has_two_columns=False, wants_positive=False)
            weights = turned_round(weights, column, "a pair")
        shares = (truth if head.softmax else jnp.hstack([1 - truth, truth])) * weights[None]
        weight = shares.sum(1)
        truth = ratio(shares, weight[:, None], 0)[:, -truth.shape[1] :]
        return clean._replace(y_true=truth, y_pred=head._replace(weight=weight))

    def _unweighted(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        self.require_classes(width_of(y_pred.shape[1:]))
        softmax = self.is_softmax(y_true.shape[1:], y_pred.shape[1:])
        head, checks = read_head(y_pred, softmax, self.pred_name == "y_proba")
        if softmax and y_true.ndim == 1:
            labels, whole = as_labels(y_true, Fault.TRUE_NOT_LABEL)
            labels, in_range = within(labels, y_pred.shape[1], Fault.TRUE_OUT_OF_RANGE)
            # The loss computes this normaliser anyway, so the check costs no pass over the logits.
            _, normaliser = lax.stop_gradient(softmax_loss(head.logits, labels))
            checks += [*whole, *in_range, Check(Fault.BAD_LOGITS, ~jnp.isfinite(normaliser))]
            return Clean(labels, head, checks)
        negatives: list[tuple[Array, Array]] = []
        if self.true_logits:
            if y_true.shape != y_pred.shape:
                raise ValueError("With true_logits=True, y_true must have the shape of the logits.")
            checks += faults.logits(y_true, softmax)
            y_true = shifted_rows(y_true) if softmax else y_true
        elif y_pred.ndim == 1 and self.column_class not in (None, 1):
            labels, whole = as_labels(y_true, Fault.TRUE_NOT_LABEL)
            positives = positive_rows([labels], rows, positive_number(self, Default.REFUSE))
            (y_true,) = positives.flags
            negatives = positives.negatives
            checks += whole
        elif softmax:
            checks += faults.distributions(y_true)
        else:
            checks += faults.probabilities(y_true, Fault.TRUE_NOT_PROBABILITY)
        checks += faults.logits(head.logits, softmax)
        return Clean(real(y_true).reshape(head.values.shape), head, checks, negatives)


class Distributions(Targets):
    """As `Targets`, where a table of truth is one distribution a row unless it is multilabel."""

    docs = Targets.docs._replace(
        truth="The reference distribution, such as a teacher's, in the shape of the prediction."
    )

    def is_softmax(self, truth: Shape, pred: Shape) -> bool:
        return bool(pred) and not self.multilabel

    def example(self) -> tuple[Shape, Shape]:
        return (self.num_classes or 2,), (self.num_classes or 2,)
