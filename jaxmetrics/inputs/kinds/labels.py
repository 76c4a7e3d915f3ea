"""Predicted labels: vectors of classes, or tables of 0 and 1."""

import math
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Checked, Fault, as_indicator, as_labels, within
from jaxmetrics.inputs.kinds.decisions import Decided
from jaxmetrics.inputs.kinds.kind import (
    ArgumentDocs,
    Clean,
    Labelled,
    ShapeMismatch,
    Shapes,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.kinds.two_classes import positive_rows, unclear_labels
from jaxmetrics.inputs.schema.label_lists import preview, union
from jaxmetrics.inputs.schema.positive import (
    BinaryColumn,
    Default,
    column_to_decide_class_1,
    column_to_decide_positive,
    positive_class,
    positive_number,
)
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering
from jaxmetrics.inputs.types import Label, Listed, Names, Shape
from jaxmetrics.kernels.softmax import top_class
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import identity_of
from jaxmetrics.statistics.expected import Chances
from jaxmetrics.statistics.rows import Rows


class Labels(Decided):
    """Gives int32 vectors or boolean tables. A binary problem becomes a table of one column."""

    docs = ArgumentDocs(
        "The true classes, of shape (n,), or a multilabel table of 0 and 1, of shape (n, labels).",
        "The predicted classes, in the same shape.",
        "labels",
    )
    takes_tables: ClassVar[bool] = True

    average: str | None = None

    @property
    def named_positive(self) -> Label | None:
        return self.pos_label if self.is_binary or self.pos_label != 1 else None

    @property
    def two_labels(self) -> Listed:
        """Here `labels` chooses the classes to score, and a binary metric ignores it."""
        return None

    @property
    def listed_classes(self) -> Names:
        return () if self.is_binary else self.labels or ()

    @property
    def is_binary(self) -> bool:
        return self.average == "binary"

    @property
    def counts_by_class(self) -> bool:
        return not self.is_binary and self.average != "samples"

    @property
    def needs_num_classes(self) -> bool:
        return self.counts_by_class and self.num_classes is None and self.labels is None

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        truth = squeezed(truth)
        pred = squeezed(pred)
        if len(truth) > 1 or len(pred) > 1:
            raise ShapeMismatch("there may be one axis of labels after the sample_ndim axes")
        are_labels_and_scores = not truth and self.form is not None
        if truth != pred and not are_labels_and_scores:
            raise ShapeMismatch(
                "they must be the same; pass scores as logits= or y_proba=, which takes the argmax"
            )
        if truth:
            self._require_usable_table()
        return truth, pred

    def _require_usable_table(self) -> None:
        """Any metric takes a one-hot table of truth beside scores, but not all take multilabel."""
        may_be_one_hot = self.form is not None and not self.multilabel
        if not (self.takes_tables or may_be_one_hot):
            raise ShapeMismatch("this metric takes one label a sample, not multilabel tables")

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return truth if truth and (not self.form or self.is_multilabel()) else None

    def example(self) -> tuple[Shape, Shape]:
        if self.multilabel or self.average == "samples":
            return self._example_of_tables()
        if self.form and self.num_classes:
            return (), (self.num_classes,)
        return (), ()

    def _example_of_tables(self) -> tuple[Shape, Shape]:
        if self.num_classes is None and (self.counts_by_class or self.is_binary):
            raise ValueError("A multilabel stream needs num_classes, the number of labels.")
        width = self.num_classes or max(2, 1 + max(map(int, self.labels or [0])))
        return (width,), (width,)

    def sharing_key(self) -> object:
        positive = (self.average, self.named_positive, self.labels) if self.is_binary else False
        numbers = map(identity_of, (self.temperature, self.threshold))
        return Labels, self.num_classes, positive, *numbers

    def labelled(self, shapes: Shapes, has_names: bool) -> Labelled:
        if shapes.truth:
            return Labelled.NEITHER
        if self.form:
            return Labelled.TRUTH
        are_numbered_already = self.num_classes and not (has_names or self.uses_class_order)
        return Labelled.NEITHER if are_numbered_already else Labelled.BOTH

    def options_for(self, numbering: Numbering) -> ClassOptions:
        if self.form:
            return self._options_for_scores(numbering)
        if self.labels is not None:
            union(numbering.known, self.labels)  # Text and numbers do not mix.
        if len(numbering.known) > (self.num_classes or math.inf):
            raise ValueError(Fault.TRUE_OUT_OF_RANGE.message(self.true_name, ""))
        if self.is_binary:
            self._require_two_classes(numbering.known)
            # Only a metric without `pos_label` comes to a default. F1 and its like name 1.
            default = Default.GREATER if len(numbering.known) == 2 else Default.ONE
            return {"pos_label": positive_class(self, default, numbering.known), "labels": None}
        if self.needs_num_classes:
            return {"num_classes": max(len(numbering.classes), 1)}
        return {"labels": self.labels}

    def _require_two_classes(self, seen: Sequence[Label]) -> None:
        if len(seen) > 2:
            message = f"This takes binary labels, but they are multiclass: {preview(seen)}."
            if "average" in self.offered:
                message += " Choose average='micro', 'macro', 'weighted' or None."
            raise ValueError(message)
        if self.two_labels is not None and not set(seen) <= set(self.two_labels):
            raise ValueError(
                f"The data hold {preview(seen)}, but labels is {list(self.two_labels)}."
            )

    def _options_for_scores(self, numbering: Numbering) -> ClassOptions:
        self.require_all_columns(numbering)
        positive = self.pos_label if self.is_binary else None
        _require_among_classes("labels", self.labels or (), numbering.classes)
        _require_among_classes("pos_label", (positive, self.column_class), numbering.classes)
        return {"labels": self.labels, "pos_label": positive}

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        self.require_form()
        if not self.form:
            if y_true.ndim == 2:
                return self._read_tables(y_true, y_pred)
            return self._read_vectors(y_true, y_pred, rows)

        self.require_classes(width_of(y_pred.shape[1:]))
        if y_true.ndim == 2 and self.is_multilabel():
            return self._read_multilabel_scores(y_true, y_pred)
        checks: list[Check] = []
        if y_true.ndim == 2:
            y_true, checks = most_likely(y_true)
        if self._wants_positive(y_pred):
            clean = self._read_scores_of_positive(y_true, y_pred, rows)
        else:
            clean = self._read_scores_by_class(y_true, y_pred)
        return clean.with_checks(checks)

    def _read_tables(self, y_true: Array, y_pred: Array) -> Clean:
        if self.is_binary:
            raise ValueError(
                "average='binary' does not apply to multilabel data. Choose 'micro', 'macro', "
                "'weighted', 'samples' or None. If both axes hold samples, pass sample_ndim=2."
            )
        self.require_classes(y_true.shape[1])
        truth, truth_checks = as_indicator(y_true, Fault.TRUE_NOT_INDICATOR)
        guess, guess_checks = as_indicator(y_pred, Fault.PRED_NOT_INDICATOR)
        return Clean(truth, guess, truth_checks + guess_checks)

    def _read_vectors(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        size = self.num_classes
        truth, checks = self._labels(y_true, size, Fault.TRUE_NOT_LABEL, Fault.TRUE_OUT_OF_RANGE)
        guess, guess_checks = self._labels(
            y_pred, size, Fault.PRED_NOT_LABEL, Fault.PRED_OUT_OF_RANGE
        )
        checks += guess_checks
        if not self.is_binary:
            return Clean(truth, guess, checks)
        positives = positive_rows((truth, guess), rows, positive_number(self, Default.GREATER))
        is_true, is_guessed = positives.flags
        checks += positives.checks
        return Clean(is_true[:, None], is_guessed[:, None], checks, positives.negatives)

    def _labels(self, x: Array, size: int | None, not_whole: Fault, outside: Fault) -> Checked:
        """As int32, and safe to index with if the number of classes is known."""
        labels, checks = as_labels(x, not_whole)
        if size is None or self.is_encoded:
            return labels, checks
        labels, range_checks = within(labels, size, outside)
        return labels, checks + range_checks

    def _read_multilabel_scores(self, y_true: Array, scores: Array) -> Clean:
        decisions, checks = self.decide_each(scores)
        clean = self._read_tables(y_true, decisions).with_checks(checks)
        if self.temperature is None:
            return clean
        return clean._replace(y_pred=self.label_chances(scores))

    def _wants_positive(self, scores: Array) -> bool:
        """Whether a model's output is read as positive or not, which serves any two labels."""
        is_for_named_class = scores.ndim == 1 and self.column_class not in (None, 0)
        return self.is_binary or (is_for_named_class and not self.counts_by_class)

    def _read_scores_by_class(self, y_true: Array, scores: Array) -> Clean:
        column = column_to_decide_class_1(self, has_two_columns=scores.shape[1:] == (2,))
        guess, guess_checks = self.decide_class(scores, column)
        size = width_of(scores.shape[1:])
        truth, checks = self._labels(y_true, size, Fault.TRUE_NOT_LABEL, Fault.TRUE_OUT_OF_RANGE)
        return Clean(truth, self._as_prediction(guess, scores, column), checks + guess_checks)

    def _as_prediction(self, guess: Array, scores: Array, column: BinaryColumn) -> Array | Chances:
        labels = guess.astype(jnp.int32)
        if self.temperature is None:
            return labels
        return Chances(self.class_chances(scores, column), labels)

    def _read_scores_of_positive(self, y_true: Array, scores: Array, rows: Rows) -> Clean:
        size = width_of(scores.shape[1:])
        if size != 2:
            self.decide_class(scores, BinaryColumn())  # A threshold's error says more.
            advice = " Choose an average=." if "average" in self.offered else ""
            raise ValueError(f"A binary metric cannot score {size} classes.{advice}")
        labels, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        # The truth alone may hold one class, and so cannot show which label is the greater.
        positives = positive_rows([labels], rows, positive_number(self, Default.REFUSE))
        (is_true,) = positives.flags
        column = column_to_decide_positive(self, has_two_columns=scores.ndim == 2)
        guess, guess_checks = self.decide_class(scores, column)
        checks += guess_checks + positives.checks + unclear_labels(labels, column)
        if not self.is_binary:
            prediction = self._as_prediction(guess, scores, column)
            return Clean(is_true.astype(jnp.int32), prediction, checks, positives.negatives)
        if self.temperature is None:
            table = guess.astype(bool)[:, None]
        else:
            table = self.class_chances(scores, column)[:, 1:]
        return Clean(is_true[:, None], table, checks, positives.negatives)


def _require_among_classes(
    option: str, labels: Sequence[Label | None], classes: Sequence[Label | None]
) -> None:
    strays = set(labels).difference([None], classes)
    if strays:
        raise ValueError(f"{option} holds {strays.pop()!r}, which is not among {preview(classes)}.")


class Matches(Labels):
    """For a metric that only asks whether labels are equal, and so needs no `num_classes`."""

    counts_by_class = False


class SingleLabels(Labels):
    """One class a sample, and no multilabel tables."""

    docs = ArgumentDocs("The true classes, of shape (n,).", "The predicted classes, of shape (n,).")
    takes_tables = False

    weights: str | None = None  # Those of a kappa.

    @property
    def uses_class_order(self) -> bool:
        return self.weights is not None and self.labels is None

    def options_for(self, numbering: Numbering) -> ClassOptions:
        if numbering.order is None or not self.uses_class_order:
            return super().options_for(numbering)
        in_order = self.but_with(labels=numbering.order, num_classes=None)
        return {**in_order.options_for(numbering), "num_classes": None}


class BinaryLabels(SingleLabels):
    """Two classes, for a metric whose `labels` are the negative and the positive one."""

    is_binary = True

    @property
    def named_positive(self) -> Label | None:
        if self.labels is not None and len(self.labels) != 2:
            raise ValueError(
                f"labels must be the negative and the positive label, not {preview(self.labels)}."
            )
        return None if self.labels is None else self.labels[1]

    @property
    def two_labels(self) -> Listed:
        return None if self.named_positive is None else tuple(sorted(self.labels or ()))

    def options_for(self, numbering: Numbering) -> ClassOptions:
        options = super().options_for(numbering)
        if self.form:
            return options
        positive = options["pos_label"]
        negatives = [label for label in numbering.classes if label != positive]
        negative = negatives[0] if negatives else None
        return {"labels": (negative, positive)}  # type: ignore[typeddict-item]

    def example(self) -> tuple[Shape, Shape]:
        return (), ()


SPLIT_DOCUMENT = "A resample must hold whole documents, so pass them as clusters= too."


class Sequences(Decided):
    """Gives two int32 tables, with a row for each sequence and a column for each position.

    If it `has_documents`, it gives two vectors instead, with a row for each token.
    """

    docs = ArgumentDocs(
        "The true tokens, of shape (n, length).",
        "The predicted tokens, in the same shape.",
        "tokens, such as padding",
    )
    compares_spelling = False
    has_fixed_columns = False
    takes_documents = True
    mismatch_message = (
        "Some batches had a group for each token, and others one for each sequence, as a single "
        "column is. Pass groups= in the same way in all."
    )

    def sample_axes(self, truth: Shape, pred: Shape, sample_ndim: int) -> int:
        """Where metrics of single tokens are given the same batch, its last axis is still time."""
        has_no_axis_of_time = len(truth) == sample_ndim and sample_ndim > 1
        return sample_ndim - 1 if has_no_axis_of_time and not self.has_documents else sample_ndim

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        predicted_positions = pred[:-1] if self.form else pred
        lacks_class_axis = self.form is not None and not pred
        if len(truth) > 1 or truth != predicted_positions or lacks_class_axis:
            raise ShapeMismatch("this takes a token, or its logits, for each sequence and position")
        positions = truth or (1,)
        return positions, positions + pred[len(truth) :]

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return truth

    def example(self) -> tuple[Shape, Shape]:
        return (2,), (2, 2) if self.form else (2,)

    def sharing_key(self) -> object:
        return Sequences, identity_of(self.temperature)

    def labelled(self, shapes: Shapes, has_names: bool) -> Labelled:
        return Labelled.NEITHER if self.form else Labelled.BOTH

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        clean = self._read_tables(y_true, y_pred)
        if self.stream and self.num_groups:  # All its batches must mean the same by a group.
            meaning = jnp.full(rows.size, self.has_documents, jnp.int32)
            clean = clean._replace(negatives=[(meaning, jnp.ones(rows.size, bool))])
        if not self.has_documents:
            return clean
        if self.temperature is not None:
            raise ValueError(
                "A smooth exact_match takes a group for each sequence, not each token."
            )
        return clean._replace(y_true=clean.y_true[:, 0], y_pred=clean.y_pred[:, 0])

    def _read_tables(self, y_true: Array, y_pred: Array) -> Clean:
        self.require_form()
        truth, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        if not self.form:
            guess, guess_checks = as_labels(y_pred, Fault.PRED_NOT_LABEL)
            return Clean(truth, guess, checks + guess_checks)
        vocabulary = y_pred.shape[-1]
        # A block of `linear_logits` has no axis of positions if each row is one token.
        y_pred = y_pred.reshape(*y_true.shape, vocabulary)
        column = column_to_decide_class_1(self, has_two_columns=vocabulary == 2)
        guess, score_checks = jax.vmap(partial(self.decide_class, column=column))(y_pred)
        for check in score_checks:
            by_token = check.bad.any(tuple(range(2, check.bad.ndim)))
            checks.append(Check(check.fault, by_token))
        truth, range_checks = within(truth, vocabulary, Fault.TRUE_OUT_OF_RANGE)
        checks += range_checks
        if self.temperature is None:
            return Clean(truth, guess, checks)
        # As a table of labels that are all true, each predicted with its true token's probability.
        chances = jax.vmap(partial(self.class_chances, column=column))(y_pred)
        chance_of_truth = jnp.take_along_axis(chances, truth[..., None], axis=2)[..., 0]
        return Clean(jnp.ones(truth.shape, bool), chance_of_truth, checks)


def most_likely(y_true: Array) -> Checked:
    """The class of one-hot or soft truth."""
    labels, _ = top_class(real(y_true))
    return labels, faults.distributions(y_true)
