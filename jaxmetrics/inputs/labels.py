"""Predicted labels: vectors of classes, or tables of 0 and 1."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.decisions import Decided
from jaxmetrics.inputs.faults import Check, Checked, Fault, as_indicator, as_labels, within
from jaxmetrics.inputs.host import preview, union
from jaxmetrics.inputs.kind import (
    ArgumentDocs,
    Clean,
    Found,
    ShapeMismatch,
    Shapes,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.positives import (
    Default,
    find_positives,
    is_for_positive,
    positive_class,
    require_same_text,
)
from jaxmetrics.inputs.types import Label, Shape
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
    def is_binary(self) -> bool:
        return self.average == "binary"

    @property
    def counts_by_class(self) -> bool:
        return not self.is_binary and self.average != "samples"

    @property
    def needs_num_classes(self) -> bool:
        return self.counts_by_class and self.num_classes is None and self.labels is None

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        truth, pred = squeezed(truth), squeezed(pred)
        if len(truth) > 1 or len(pred) > 1:
            raise ShapeMismatch("there may be one axis of labels after the sample_ndim axes")
        if truth != pred and (truth or not self.form):
            raise ShapeMismatch(
                "they must be the same; pass scores as logits= or y_proba=, which takes the argmax"
            )
        if truth and not self.takes_tables and (not self.form or self.multilabel):
            raise ShapeMismatch("this metric takes one label a sample, not multilabel tables")
        return truth, pred

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return truth if truth and (not self.form or self.is_multilabel()) else None

    def example(self) -> tuple[Shape, Shape]:
        if not self.multilabel and self.average != "samples":
            return (), (self.num_classes,) if self.form and self.num_classes else ()
        if self.num_classes is None and (self.counts_by_class or self.is_binary):
            raise ValueError("A multilabel stream needs num_classes, the number of labels.")
        width = self.num_classes or max(2, 1 + max(map(int, self.labels or [0])))
        return (width,), (width,)

    def sharing_key(self) -> object:
        positive = self.is_binary and (self.average, self.named_positive, self.labels)
        numbers = map(identity_of, (self.temperature, self.threshold))
        return Labels, self.num_classes, positive, *numbers

    def labelled(self, shapes: Shapes, has_names: bool) -> int:
        is_numbered = self.num_classes and not (self.form or has_names or self.uses_class_order)
        return 0 if shapes.truth or is_numbered else 1 if self.form else 2

    def settled(self, found: Found) -> dict[str, Any]:
        if self.form:
            return self._for_columns(found)
        if self.labels is not None:
            union(found.known, self.labels)  # Text and numbers do not mix.
        if len(found.classes) > (self.num_classes or math.inf):
            raise ValueError(Fault.TRUE_OUT_OF_RANGE.message(self.true_name, ""))
        if self.is_binary:
            return {"pos_label": self._positive(found.known), "labels": None}
        if self.needs_num_classes:
            return {"num_classes": max(len(found.classes), 1)}
        return {"labels": self.labels}

    def _positive(self, seen: Sequence[Label]) -> Label | None:
        if len(seen) > 2:
            advice = " Choose average='micro', 'macro', 'weighted' or None."
            raise ValueError(
                f"This takes binary labels, but they are multiclass: {preview(seen)}."
                + advice * ("average" in self.offered)
            )
        binary = self._for_positive()
        require_same_text(seen, binary.pos_label)
        if binary.labels is not None and not set(seen) <= set(binary.labels):
            raise ValueError(f"The data hold {preview(seen)}, but labels is {list(binary.labels)}.")
        return positive_class(binary, Default.GREATER, seen if len(seen) == 2 else ())

    def _for_columns(self, found: Found) -> dict[str, Any]:
        self.require_all_columns(found)
        positive = self.pos_label if self.is_binary else None
        named = {"labels": self.labels or (), "pos_label": (positive, self.column_class)}
        for option, labels in named.items():
            for label in set(labels).difference([None], found.classes):
                raise ValueError(
                    f"{option} holds {label!r}, which is not among {preview(found.classes)}."
                )
        return {"labels": self.labels, "pos_label": positive}

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        self.require_form()
        clean = self.read_decided(y_true, y_pred, rows)
        if self.temperature is None:
            return clean
        chances = self.chances(y_true, y_pred)
        if clean.y_pred.ndim == 1:
            return clean._replace(y_pred=Chances(self.by_label(chances, y_pred.ndim), clean.y_pred))
        if y_true.ndim == 2 and self.multilabel:
            return clean._replace(y_pred=chances)
        direct, _ = is_for_positive(jnp.zeros(1, jnp.int32), y_pred.ndim, self._for_positive())
        return clean._replace(y_pred=chances[:, 1:] if direct else chances[:, :1])

    def by_label(self, chances: Array, columns: int) -> Array:
        """A model's probabilities, in the order of the labels that `read_decided` gives."""
        return chances[:, ::-1] if columns == 1 and self.column_class == 0 else chances

    def read_decided(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        """With one label for each row or cell, even if the prediction is a model's output."""
        checks: list[Check] = []
        size = self.num_classes
        if self.form:
            self.require_classes(size := width_of(y_pred.shape[1:]))
            if y_true.ndim == 2 and not self.is_multilabel():
                y_true, checks = most_likely(y_true)
            columns = y_pred.ndim
            y_pred, more = self.decide(y_pred, y_true.ndim < y_pred.ndim)
            checks += more
            if y_true.ndim == 1 and self._has_a_positive(columns):
                if size != 2:
                    advice = " Choose an average=." if "average" in self.offered else ""
                    raise ValueError(f"A binary metric cannot score {size} classes.{advice}")
                clean = self._against_column(y_true, y_pred.astype(bool), columns, rows)
                return clean._replace(checks=[*checks, *clean.checks])
            if columns == 1 and self.column_class == 0:
                y_pred = ~y_pred
        if y_true.ndim == 2:
            if self.is_binary:
                raise ValueError(
                    "average='binary' does not apply to multilabel data. Choose 'micro', 'macro', "
                    "'weighted', 'samples' or None. If both axes hold samples, pass sample_ndim=2."
                )
            self.require_classes(y_true.shape[1])
            y_true, bad_truth = as_indicator(y_true, Fault.TRUE_NOT_INDICATOR)
            y_pred, bad_guess = as_indicator(y_pred, Fault.PRED_NOT_INDICATOR)
            return Clean(y_true, y_pred, checks + bad_truth + bad_guess)

        truth, bad_truth = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        guess, bad_guess = as_labels(y_pred, Fault.PRED_NOT_LABEL)
        checks += bad_truth + bad_guess
        if size is not None and not self.numbered:
            truth, bad_truth = within(truth, size, Fault.TRUE_OUT_OF_RANGE)
            guess, bad_guess = (
                (guess, []) if self.form else within(guess, size, Fault.PRED_OUT_OF_RANGE)
            )
            checks += bad_truth + bad_guess
        if not self.is_binary:
            return Clean(truth, guess, checks)
        (truth, guess), more, negatives = find_positives(
            (truth, guess), rows, self._for_positive(), Default.GREATER
        )
        return Clean(truth[:, None], guess[:, None], checks + more, negatives)

    def _has_a_positive(self, columns: int) -> bool:
        """Whether a model's output is read as positive or not, which serves any two labels."""
        named = columns == 1 and self.column_class not in (None, 0)
        return self.is_binary or (named and not self.counts_by_class)

    def _for_positive(self) -> "Labels":
        return self.but_with(labels=None)

    def _against_column(self, y_true: Array, second: Array, columns: int, rows: Rows) -> Clean:
        labels, whole = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        binary = self._for_positive()
        (truth,), checks, negatives = find_positives([labels], rows, binary, Default.NEITHER)
        direct, clear = is_for_positive(labels, columns, binary)
        both = (
            x[:, None] if self.is_binary else x.astype(jnp.int32) for x in (truth, second == direct)
        )
        return Clean(next(both), next(both), whole + checks + clear, negatives)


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

    def settled(self, found: Found) -> dict[str, Any]:
        if found.order is None or not self.uses_class_order:
            return super().settled(found)
        return self.but_with(labels=found.order, num_classes=None).settled(found) | {
            "num_classes": None
        }


class BinaryLabels(SingleLabels):
    """Two classes, for a metric whose `labels` are the negative and the positive one."""

    is_binary = True

    @property
    def named_positive(self) -> Label | None:
        if self.labels is not None and len(self.labels) != 2:
            raise ValueError(
                f"labels must be the negative and the positive label, not {self.labels}."
            )
        return None if self.labels is None else self.labels[1]

    def _for_positive(self) -> Labels:
        listed = self.labels and tuple(sorted(self.labels))
        return self.but_with(labels=listed, pos_label=self.named_positive)

    def settled(self, found: Found) -> dict[str, Any]:
        if self.form:
            return super().settled(found)
        positive = super().settled(found)["pos_label"]
        return {"labels": (next((x for x in found.classes if x != positive), None), positive)}

    def example(self) -> tuple[Shape, Shape]:
        return (), ()


class Sequences(Decided):
    """Gives two int32 tables, with a row for each sequence and a column for each position."""

    docs = ArgumentDocs(
        "The true tokens, of shape (n, length).",
        "The predicted tokens, in the same shape.",
        "tokens, such as padding",
    )
    compares_spelling = False
    has_fixed_columns = False

    def sample_axes(self, truth: Shape, pred: Shape, given: int) -> int:
        """Where metrics of single tokens are given the same batch, its last axis is still time."""
        return given - 1 if len(truth) == given > 1 else given

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if (
            len(truth) > 1
            or truth != (pred[:-1] if self.form else pred)
            or (self.form and not pred)
        ):
            raise ShapeMismatch("this takes a token, or its logits, for each sequence and position")
        return truth or (1,), (truth or (1,)) + pred[len(truth) :]

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return truth

    def example(self) -> tuple[Shape, Shape]:
        return (2,), (2, 2) if self.form else (2,)

    def sharing_key(self) -> object:
        return Sequences, identity_of(self.temperature)

    def labelled(self, shapes: Shapes, has_names: bool) -> int:
        return 0 if self.form else 2

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        self.require_form()
        truth, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        if not self.form:
            guess, more = as_labels(y_pred, Fault.PRED_NOT_LABEL)
            return Clean(truth, guess, checks + more)
        guess, more = jax.vmap(lambda z: self.decide(z, True))(y_pred)
        checks += [Check(x.fault, x.bad.any(tuple(range(2, x.bad.ndim)))) for x in more]
        truth, in_range = within(truth, y_pred.shape[-1], Fault.TRUE_OUT_OF_RANGE)
        if self.temperature is None:
            return Clean(truth, guess, checks + in_range)
        # As a table of labels that are all true, each predicted with its true token's probability.
        chances = jax.vmap(self.chances)(truth, y_pred)
        own = jnp.take_along_axis(chances, truth[..., None], axis=2)[..., 0]
        return Clean(jnp.ones(truth.shape, bool), own, checks + in_range)


def most_likely(y_true: Array) -> Checked:
    """The class of one-hot or soft truth."""
    return top_class(real(y_true))[0], faults.distributions(y_true)
