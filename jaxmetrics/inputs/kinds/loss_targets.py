"""What a training loss takes: logits, against integer, one-hot, soft or multilabel truth."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Fault, as_labels, within
from jaxmetrics.inputs.kinds.kind import (
    ArgumentDocs,
    ClassKind,
    Clean,
    Labelled,
    ShapeMismatch,
    Shapes,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.kinds.two_classes import positive_rows, turned_round
from jaxmetrics.inputs.schema.positive import Default, column_to_decide_class_1, positive_number
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering
from jaxmetrics.inputs.types import Number, Shape
from jaxmetrics.kernels.softmax import softmax_loss
from jaxmetrics.statistics.arithmetic import is_float, is_wide, ratio, real, shifted_rows
from jaxmetrics.statistics.base import identity_of
from jaxmetrics.statistics.rows import Rows


class Head(NamedTuple):
    """A model's output, of shape (rows, columns): logits, unless it came as probabilities."""

    values: Array
    softmax: bool  # Whether a row's columns compete. Otherwise each has a sigmoid of its own.
    is_probability: bool
    weight: Array | None = None  # The weight of each row's class, if there is a `class_weight`.
    offset: Number = 0.0  # What has been taken off each row of a softmax's logits.

    @property
    def logits(self) -> Array:
        if not self.is_probability:
            return self.values
        p = real(self.values)
        return _log(p) if self.softmax else _log(p) - _log(1 - p)

    @property
    def probabilities(self) -> Array:
        values = real(self.values)
        if self.is_probability:
            return values
        return jax.nn.softmax(values) if self.softmax else jax.nn.sigmoid(values)


def _log(p: Array) -> Array:
    """The logarithm, with a gradient of 0 and not NaN where p is 0."""
    return jnp.where(p > 0, jnp.log(jnp.where(p > 0, p, 1)), -jnp.inf)


def read_head(output: Array, softmax: bool, is_probability: bool) -> tuple[Head, list[Check]]:
    """A model's output, and the checks on probabilities.

    Logits are left for the caller to check, which may have a cheaper way than a pass over them.
    """
    offset: Number = 0.0
    if softmax and not is_probability and is_wide(output):
        offset = real(output.max(1))
        output = shifted_rows(output)
    elif not is_float(output):
        output = real(output)
    checks = faults.probabilities(output) if is_probability else []
    if softmax and is_probability:
        checks.append(faults.normalised(output))
    return Head(output.reshape(output.shape[0], -1), softmax, is_probability, offset=offset), checks


def is_off(option: Number) -> bool:
    """Whether a numeric option is known to be 0 before the program runs."""
    return isinstance(option, float) and option == 0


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
    z_loss: Number = 0.0

    def is_softmax(self, truth: Shape, pred: Shape) -> bool:
        return bool(pred) and (not truth or not self.is_multilabel())

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        truth = squeezed(truth)
        pred = squeezed(pred)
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
        if width:
            return (), (width,)
        if self.class_weight is not None:
            return (), (len(self.class_weight),)
        return (), (() if is_off(self.z_loss) else (2,))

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
        self.require_classes(width_of(y_pred.shape[1:]))
        softmax = self.is_softmax(y_true.shape[1:], y_pred.shape[1:])
        head, checks = read_head(y_pred, softmax, is_probability=self.pred_name == "y_proba")
        if not is_off(self.z_loss):
            _require_normaliser(head)
        if softmax and y_true.ndim == 1:
            clean = _with_integer_targets(y_true, head, checks)
        else:
            clean = self._with_table_of_targets(y_true, y_pred.shape, head, checks, rows)
        if self.class_weight is None:
            return clean
        return self._weighted_by_class(clean, real(self.class_weight), y_pred.shape[1:])

    def _with_table_of_targets(
        self, y_true: Array, logits_shape: Shape, head: Head, checks: list[Check], rows: Rows
    ) -> Clean:
        """Gives a target for each logit: a probability, or with `true_logits` a teacher's logit."""
        negatives: list[tuple[Array, Array]] = []
        is_for_named_class = len(logits_shape) == 1 and self.column_class not in (None, 1)
        if self.true_logits:
            if y_true.shape != logits_shape:
                raise ValueError("With true_logits=True, y_true must have the shape of the logits.")
            truth_checks = faults.logits(y_true, head.softmax)
            y_true = shifted_rows(y_true) if head.softmax else y_true
        elif is_for_named_class:
            labels, truth_checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
            positives = positive_rows([labels], rows, positive_number(self, Default.REFUSE))
            (y_true,) = positives.flags
            negatives = positives.negatives
        elif head.softmax:
            truth_checks = faults.distributions(y_true)
        else:
            truth_checks = faults.probabilities(y_true, Fault.TRUE_NOT_PROBABILITY)
        checks = checks + truth_checks + faults.logits(head.logits, head.softmax)
        return Clean(real(y_true).reshape(head.values.shape), head, checks, negatives)

    def _weighted_by_class(self, clean: Clean, class_weights: Array, tail: Shape) -> Clean:
        """The same data, where the head has each row's weight."""
        truth = clean.y_true
        head = clean.y_pred
        if tail and not head.softmax:
            raise ValueError(
                "A multilabel row has no one class, so class_weight does not apply. Pass a "
                "sample_weight in the shape of the labels."
            )
        width = width_of(tail)
        if len(class_weights) != width:
            raise ValueError(
                f"class_weight has {len(class_weights)} weights, but there are {width} classes."
            )
        if truth.ndim == 1:
            return clean._replace(y_pred=head._replace(weight=class_weights[truth]))

        # A soft target is a mixture of rows, each of which gets the weight of its class.
        shares = truth
        if not head.softmax:
            # The target is the share of the column's class, so that one's weight must come second.
            column = column_to_decide_class_1(self, has_two_columns=False)
            class_weights = turned_round(class_weights, column, "a pair")
            shares = jnp.hstack([1 - truth, truth])
        weighted_shares = shares * class_weights[None]
        row_weight = weighted_shares.sum(1)
        new_shares = ratio(weighted_shares, row_weight[:, None], 0)
        new_truth = new_shares[:, -truth.shape[1] :]  # A single column keeps only the second class.
        return clean._replace(y_true=new_truth, y_pred=head._replace(weight=row_weight))


def _require_normaliser(head: Head) -> None:
    if head.is_probability:
        raise ValueError(
            "z_loss needs logits=. Probabilities sum to 1, so y_proba leaves it nothing to measure."
        )
    if not head.softmax:
        raise ValueError(
            "z_loss needs a softmax over a logit for each class. Binary and multilabel logits have "
            "a sigmoid each, with no common offset that could drift."
        )


def _with_integer_targets(y_true: Array, head: Head, checks: list[Check]) -> Clean:
    """Gives each row's class as a column of the softmax."""
    labels, label_checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
    labels, range_checks = within(labels, head.values.shape[1], Fault.TRUE_OUT_OF_RANGE)
    # The loss makes the same call, so the check costs no pass over the logits.
    logits_check = Check(Fault.BAD_LOGITS, softmax_loss(head.logits, labels).is_bad)
    return Clean(labels, head, [*checks, *label_checks, *range_checks, logits_check])


class Distributions(Targets):
    """Targets whose table of truth has one distribution a row, unless it is multilabel."""

    docs = Targets.docs._replace(
        truth="The reference distribution, such as a teacher's, in the shape of the prediction."
    )

    def is_softmax(self, truth: Shape, pred: Shape) -> bool:
        return bool(pred) and not self.multilabel

    def example(self) -> tuple[Shape, Shape]:
        return (self.num_classes or 2,), (self.num_classes or 2,)
