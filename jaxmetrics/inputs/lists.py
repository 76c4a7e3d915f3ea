"""Ranked lists: a row of a table is one list, and so is a pair of vectors."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Checked, Fault, as_labels
from jaxmetrics.inputs.host import preview
from jaxmetrics.inputs.kind import ArgumentDocs, Clean, Labelled, ShapeMismatch, Shapes, squeezed
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering
from jaxmetrics.inputs.scores import MULTICLASS, MULTILABEL, LabelScores
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import is_float, real
from jaxmetrics.statistics.base import PyTree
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
    layouts = MULTICLASS, MULTILABEL
    groups_are_lists = True
    uses_true_values = True
    num_relevant: float | None = None  # Only a stream's settings hold it. A call's truth does.

    @property
    def _keeps_items(self) -> bool:
        return self.stream is not None and self.stream.long_table

    def sample_axes(self, truth: Shape, pred: Shape, given: int) -> int:
        """In a stream that keeps each list's score, a pair of vectors is one such list."""
        return 0 if self.stream and not self._keeps_items and len(pred) == given == 1 else given

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if pred == (1,) and self.num_groups:
            raise ShapeMismatch(
                "each row would be a list of one item; for a long table, in which each group is a "
                "list, pass vectors of shape (n,)"
            )
        if truth == pred == (1,) or not (truth or pred):
            return truth, pred
        if pred == (1,) or not pred:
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
        x = x.astype("uint8") if x.dtype == bool else x
        if self.form == "logits":
            return x, [Check(Fault.BAD_LOGITS, x != x)] if is_float(x) else []
        return x, faults.probabilities(x) if self.form else faults.rankable(x)

    def read(self, y_true: PyTree, y_pred: Array, rows: Rows) -> Clean:
        if not isinstance(y_true, tuple):
            return self._gains(y_true, y_pred, rows)
        if self._keeps_items:
            raise ValueError(
                "A stream of a long table cannot keep num_relevant. In its place, add the relevant "
                "items that were not retrieved, with a score of -inf."
            )
        (gain, count), mask = y_true, Cells.of(rows).mask
        clean, held = self._gains(gain, y_pred, rows), int(gain.ndim < y_pred.ndim)
        if count.ndim == 2:  # It is the same in every cell that is present.
            place = None if mask is None else mask.argmax(1, keepdims=True)
            count = (count if place is None else jnp.take_along_axis(count, place, 1))[:, 0]
            held = Cells(mask).total(clean.y_true > 0)  # type: ignore[assignment]
        count, checks = as_labels(count, Fault.TRUE_BAD_COUNT)
        checks = [*clean.checks, *checks, Check(Fault.TRUE_BAD_COUNT, count < held)]
        return clean._replace(y_true=Retrieved(clean.y_true, count), checks=checks)

    def _gains(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        if y_true.ndim < y_pred.ndim:
            return super().read(y_true, y_pred, rows)
        if y_pred.ndim == 2 and y_pred.shape[1] != 1:
            self.require_classes(y_pred.shape[1])
        (gain, bad_gain), (score, bad_score) = (
            self.read_table(y_true),
            self.prediction(y_pred, False),
        )
        return Clean(gain, score, bad_gain + bad_score)
