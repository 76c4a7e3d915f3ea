"""Ranked lists: a row of a table is one list, and so is a pair of vectors."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Checked, Fault, as_labels
from jaxmetrics.inputs.kinds.class_scores import MULTICLASS, MULTILABEL, LabelScores
from jaxmetrics.inputs.kinds.kind import (
    ArgumentDocs,
    Clean,
    Labelled,
    ShapeMismatch,
    Shapes,
    squeezed,
)
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.rows import Rows


class Retrieved(NamedTuple):
    """The truth of lists that lack some of their relevant items."""

    gain: Array
    num_relevant: Array  # For each row.


class Lists(LabelScores):
    """Gives float gains in the shape of the scores, or the int32 column of one relevant item."""

    docs = ArgumentDocs(
        "Each item's gain, of shape (lists, items), where a positive gain is relevant; or the "
        "column of each list's one relevant item, of shape (lists,). Two vectors are a single "
        "list, or with `grouped` a long table of many.",
        "Each item's score, of shape (lists, items). An item at −inf was not retrieved: it counts "
        "among the relevant, and earns nothing.",
        "items, which shortens a list",
    )
    family = "list"
    layouts = (MULTICLASS, MULTILABEL)
    groups_are_lists = True
    uses_true_values = True
    # This is set only in a stream. In any other call the option travels with the truth.
    num_relevant: float | None = None

    @property
    def _keeps_items(self) -> bool:
        """Whether this is a stream of a long table, whose rows are single items."""
        return self.stream is not None and self.stream.long_table

    def sample_axes(self, truth: Shape, pred: Shape, sample_ndim: int) -> int:
        """In a stream that keeps each list's score, a pair of vectors is one such list."""
        keeps_scores = self.stream is not None and not self._keeps_items
        return 0 if keeps_scores and len(pred) == sample_ndim == 1 else sample_ndim

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if pred == (1,) and self.num_groups:
            raise ShapeMismatch(
                "each row would be a list of one item; for a long table, in which each group is a "
                "list, pass vectors of shape (n,)"
            )
        if truth == pred and pred in ((), (1,)):
            return truth, pred
        if pred in ((), (1,)):
            raise ShapeMismatch(
                "pass two vectors for one list, or two columns for lists of one item"
            )
        return super().tails(squeezed(truth), pred)

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return pred or None

    def example(self) -> tuple[Shape, Shape]:
        width = () if self._keeps_items else (self.num_classes or 2,)
        return width, width

    def sharing_key(self) -> object:
        return self.family, self.num_relevant

    def labelled(self, shapes: Shapes, has_names: bool) -> Labelled:
        holds_gains = shapes.truth == shapes.predictions[0]
        return Labelled.NEITHER if holds_gains else Labelled.TRUTH

    def options_for(self, numbering: Numbering) -> ClassOptions:
        options = super().options_for(numbering)
        seen = numbering.known
        is_named = numbering.has_named_columns or any(isinstance(x, str | bytes) for x in seen)
        if not is_named and not set(seen) <= set(range(numbering.score_width or 0)):
            raise ValueError(
                f"y_true holds {preview(seen)}, which are not all columns of {self.pred_name}. "
                "Number the items from 0. If some lists lack their relevant item, pass a table of "
                "gains, in which their rows are all 0. Leave out padding with where=."
            )
        return options

    def read_table(self, y_true: Array) -> Checked:
        return real(y_true), faults.finite(y_true, Fault.TRUE_NOT_FINITE)

    def prediction(self, x: Array, softmax: bool) -> tuple[Array, list[Check]]:
        """Only the order within a list counts, so logits stay as they are."""
        scores = x.astype("uint8") if x.dtype == bool else x
        if self.form == "y_proba":
            return scores, faults.probabilities(scores)
        fault = Fault.BAD_LOGITS if self.form == "logits" else Fault.PRED_NOT_FINITE
        return scores, faults.rankable(scores, fault)

    def read(self, y_true: Array | tuple[Array, Array], y_pred: Array, rows: Rows) -> Clean:
        """A truth that is a pair holds the gains, and then the option `num_relevant`."""
        if not isinstance(y_true, tuple):
            return self._read_gains(y_true, y_pred, rows)
        if self._keeps_items:
            raise ValueError(
                "A stream of a long table cannot keep num_relevant. In its place, add the relevant "
                "items that were not retrieved, with a score of -inf."
            )
        gain, num_relevant = y_true
        mask = Cells.of(rows).mask
        clean = self._read_gains(gain, y_pred, rows)
        # A truth that is the column of a relevant item puts one in its list.
        relevant_in_list: Array | int = 1 if gain.ndim < y_pred.ndim else 0
        if num_relevant.ndim == 2:
            num_relevant = _first_present(num_relevant, mask)
            relevant_in_list = Cells(mask).total(clean.y_true > 0)
        num_relevant, checks = as_labels(num_relevant, Fault.TRUE_BAD_COUNT)
        checks.append(Check(Fault.TRUE_BAD_COUNT, num_relevant < relevant_in_list))
        return clean._replace(y_true=Retrieved(clean.y_true, num_relevant)).with_checks(checks)

    def _read_gains(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        if y_true.ndim < y_pred.ndim:  # The truth is the column of each list's one relevant item.
            return super().read(y_true, y_pred, rows)
        if y_pred.ndim == 2 and y_pred.shape[1] != 1:
            self.require_classes(y_pred.shape[1])
        gain, gain_checks = self.read_table(y_true)
        scores, score_checks = self.prediction(y_pred, softmax=False)
        return Clean(gain, scores, gain_checks + score_checks)


def _first_present(table: Array, mask: Array | None) -> Array:
    """Each row's value, from a table that repeats it in every cell that is present."""
    if mask is None:
        return table[:, 0]
    return jnp.take_along_axis(table, mask.argmax(1, keepdims=True), 1)[:, 0]
