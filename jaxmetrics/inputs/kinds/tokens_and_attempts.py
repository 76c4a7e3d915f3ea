"""What a language model gives: tokens of a vocabulary, and attempts at problems."""

import numpy as np
from jax import Array

from jaxmetrics.inputs.faults import Check, Fault, as_indicator
from jaxmetrics.inputs.kinds.kind import ArgumentDocs, Clean, InputKind, ShapeMismatch
from jaxmetrics.inputs.kinds.loss_targets import Targets
from jaxmetrics.inputs.types import ArrayLike, Shape
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.rows import Rows


class Tokens(Targets):
    """Integer tokens, against a logit for each entry of the option `token_bytes`."""

    docs = Targets.docs._replace(truth="The true tokens, as integers of shape (n,).", cells="")
    token_bytes: ArrayLike = ()

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        tails = super().tails(truth, pred)
        if tails != self.example():
            vocabulary_size = np.shape(self.token_bytes)[0]
            raise ShapeMismatch(
                f"this takes integer tokens, and a logit for each of the {vocabulary_size:,} "
                "entries of token_bytes"
            )
        return tails

    def example(self) -> tuple[Shape, Shape]:
        return (), np.shape(self.token_bytes)


class Attempts(InputKind):
    """One boolean table, with a row for each problem and a column for each sample."""

    docs = ArgumentDocs(
        "", "Whether each sample solves its problem, of shape (problems, samples).", "samples"
    )
    has_unit = False
    has_fixed_columns = False
    k: int = 1

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if len(pred) != 1:
            raise ShapeMismatch("this takes a row for each problem and a column for each sample")
        if pred[0] < self.k:
            raise ShapeMismatch(f"k={self.k} needs at least that many samples of each problem")
        return pred, pred

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return pred

    def example(self) -> tuple[Shape, Shape]:
        return (self.k,), (self.k,)

    def read(self, y_true: None, y_pred: Array, rows: Rows) -> Clean:
        solved, checks = as_indicator(y_pred, Fault.PRED_NOT_OUTCOME)
        samples = Cells.of(rows).number(solved.shape)
        return Clean(None, solved, [*checks, Check(Fault.PRED_TOO_FEW, samples < self.k)])

    @property
    def prediction_is_table(self) -> bool:
        return True
