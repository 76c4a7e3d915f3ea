"""One true and one predicted box in each row."""

from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.kinds.kind import ArgumentDocs, Clean, InputKind, ShapeMismatch
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.box_overlap import BoxFormat, Corners
from jaxmetrics.statistics.rows import Rows

BOX = (4,)


class PairedBoxes(InputKind):
    """Gives both arguments as `Corners`."""

    docs = ArgumentDocs(
        "The true boxes, of shape (n, 4).", "The box that is predicted for each, in the same shape."
    )
    keeps_precision = True
    has_fixed_columns = False
    format: BoxFormat = "xyxy"

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if self.form:
            raise TypeError("A metric of boxes takes coordinates, not logits= or y_proba=.")
        if truth != BOX or pred != BOX:
            raise ShapeMismatch(
                "this takes a box of four numbers for each sample; for a single one, pass "
                "sample_ndim=0, and for several in each image, sample_ndim=2"
            )
        return BOX, BOX

    def example(self) -> tuple[Shape, Shape]:
        return BOX, BOX

    def sharing_key(self) -> object:
        return PairedBoxes, self.format

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        truth = Corners.of(y_true, self.format)
        guess = Corners.of(y_pred, self.format)
        checks = [
            *faults.finite(y_true, Fault.TRUE_NOT_FINITE),
            *faults.finite(y_pred, Fault.PRED_NOT_FINITE),
            Check(Fault.TRUE_BAD_BOX, truth.size < 0),
            Check(Fault.PRED_BAD_BOX, guess.size < 0),
        ]
        return Clean(truth, guess, checks)
