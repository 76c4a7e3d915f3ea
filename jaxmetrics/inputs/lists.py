"""Ranked lists: a row of a table is one list, and so is a pair of vectors."""

from collections.abc import Hashable
from dataclasses import dataclass

from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Checked, Fault
from jaxmetrics.inputs.host import HostArray, preview
from jaxmetrics.inputs.scores import MULTICLASS, MULTILABEL, LabelScores
from jaxmetrics.inputs.task import ArgumentDocs, Clean, Numbering, ShapeMismatch, Task, squeezed
from jaxmetrics.inputs.types import Shape
from jaxmetrics.inputs.warn import warn
from jaxmetrics.statistics.arithmetic import is_float, real
from jaxmetrics.statistics.rows import Rows


@dataclass(frozen=True)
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

    def sample_ndim(self, truth: Shape, pred: Shape, given: int, task: Task) -> int:
        """In a stream that keeps each list's score, a pair of vectors is one such list."""
        return 0 if task.stream and not task.long_table and len(pred) == given == 1 else given

    def tails(self, truth: Shape, pred: Shape, task: Task) -> tuple[Shape, Shape]:
        if truth == pred == (1,) or not (truth or pred):
            return truth, pred
        if pred == (1,) or not pred:
            raise ShapeMismatch(
                "pass two vectors for one list, or two columns for lists of one item"
            )
        return super().tails(squeezed(truth), pred, task)

    def check_grouped(self, pred: Shape) -> None:
        if pred[1:] == (1,):
            warn(
                "The scores have shape (n, 1), so each row is taken to be a list of one item. For "
                "a long table, in which each group is a list, pass vectors of shape (n,)."
            )

    def cell_shape(self, truth: Shape, pred: Shape, task: Task) -> Shape | None:
        return pred or None

    def example(self, task: Task) -> tuple[Shape, Shape]:
        width = () if task.long_table else (task.num_classes or 2,)
        return width, width

    def sharing_key(self, task: Task) -> Hashable:
        return self.family

    def number_classes(
        self, truth: HostArray, pred: HostArray, tails: tuple[Shape, Shape], task: Task
    ) -> Numbering | None:
        if tails[0] == tails[1]:
            return None
        numbering = super().number_classes(truth, pred, tails, task)
        seen, is_named = truth.classes, truth.is_text or task.labels or pred.parts.columns
        if not is_named and not set(seen) <= set(range(pred.shape[-1])):
            text = f"{truth.name} holds {preview(seen)}, which are not all columns of {pred.name}."
            if seen[0] < 0:  # type: ignore[operator]
                raise ValueError(f"{text} Leave out lists that have no relevant item with where=.")
            warn(f"{text} They are taken for the columns' labels, in sorted order.")
        return numbering

    def read_table(self, y_true: Array) -> Checked:
        return real(y_true), faults.finite(y_true, Fault.TRUE_NOT_FINITE)

    def prediction(self, x: Array, softmax: bool, task: Task) -> tuple[Array, list[Check]]:
        x = x.astype("uint8") if x.dtype == bool else x
        if task.form == "logits":
            return x, [Check(Fault.BAD_LOGITS, x != x)] if is_float(x) else []
        return x, faults.probabilities(x) if task.form else faults.rankable(x)

    def read(self, y_true: Array, y_pred: Array, rows: Rows, task: Task) -> Clean:
        if y_true.ndim < y_pred.ndim:
            return super().read(y_true, y_pred, rows, task)
        if y_pred.ndim == 2 and y_pred.shape[1] != 1:
            task.require_classes(y_pred.shape[1])
        (gain, bad_gain), (score, bad_score) = (
            self.read_table(y_true),
            self.prediction(y_pred, False, task),
        )
        return Clean(gain, score, bad_gain + bad_score)
