"""Real numbers: regression targets, and the arguments of a user's own formula."""

import jax
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Fault, as_labels
from jaxmetrics.inputs.kinds.kind import ArgumentDocs, Clean, InputKind, ShapeMismatch, squeezed
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import difference, is_float, is_wide, real, real_unless_wide
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.rows import Rows

DIFFERENCE_PRECISION = 1024  # Rounding may change a difference by one part in so many.


class Values(InputKind):
    """Two arrays of one shape, with at least one axis of outputs.

    They are floats, or integers that a float could round: terms subtract those with `difference`.
    """

    docs = ArgumentDocs(
        "The true values, of shape (n,) or (n, *outputs).",
        "The predicted values, in the same shape.",
        "outputs",
    )
    keeps_precision = True

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if self.form == "logits":
            raise TypeError("A regression metric takes predicted values, not logits=.")
        if (truth or (1,)) != (pred or (1,)):
            raise ShapeMismatch("they must be the same")
        outputs = self.outputs(truth or (1,))
        return outputs, outputs

    def outputs(self, shape: Shape) -> Shape:
        """The shape of a row's outputs, if the metric and its stream allow it."""
        if self.stream and shape != self.stream.num_outputs:
            raise ShapeMismatch(
                f"the stream was made for outputs of shape {self.stream.num_outputs}; set them "
                "with num_outputs="
            )
        return shape

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return squeezed(truth) or None

    def example(self) -> tuple[Shape, Shape]:
        assert self.stream is not None
        return self.stream.num_outputs, self.stream.num_outputs

    def sharing_key(self) -> object:
        return Values

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        check = faults.rankable if self.ranks_truth else faults.finite
        checks = check(y_true, Fault.TRUE_NOT_FINITE) + check(y_pred, Fault.PRED_NOT_FINITE)
        return Clean(real_unless_wide(y_true), real_unless_wide(y_pred), checks)


class OneOutput(Values):
    """One true and one predicted value a row."""

    docs = ArgumentDocs("The true values, of shape (n,).", "The predicted values, of shape (n,).")

    def outputs(self, shape: Shape) -> Shape:
        if shape != (1,):
            raise ShapeMismatch("this metric takes a single output")
        return super().outputs(shape)


class RankedValues(Values):
    """Values of which only the order counts."""

    docs = Values.docs._replace(
        truth="The true values or ordered categories, of shape (n,) or (n, *outputs)."
    )
    ranks_truth = True
    ranks_prediction = True


class Vectors(Values):
    """Rows that are scored as wholes, so that a stream need not be told their shape."""

    docs = ArgumentDocs(
        "The true vectors or images, of shape (n, ...).",
        "The predicted ones, in the same shape.",
        "entries",
    )
    has_fixed_columns = False

    def outputs(self, shape: Shape) -> Shape:
        return shape


class Embeddings(Vectors):
    """One true and one predicted vector a row."""

    docs = Vectors.docs._replace(truth="The true vectors, of shape (n, size).")

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if len(truth) != 1:
            raise ShapeMismatch(
                "this takes one vector a sample; for a single one, pass sample_ndim=0"
            )
        return super().tails(truth, pred)


class Numbers(InputKind):
    """One array of any shape, in which every entry is a row."""

    docs = ArgumentDocs(
        "",
        "An array of any shape, whose entries are the rows. A dict of arrays gives a dict of "
        "results.",
    )
    maps_dicts = True

    def sample_axes(self, truth: Shape, pred: Shape, sample_ndim: int) -> int:
        return len(pred)

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        return (), ()

    def read(self, y_true: None, y_pred: Array, rows: Rows) -> Clean:
        return Clean(None, real_unless_wide(y_pred), faults.finite(y_pred, Fault.PRED_NOT_FINITE))


class Anything(InputKind):
    """Numbers of any shapes. Integer truth stays so beside a prediction of another shape."""

    docs = ArgumentDocs(
        "The truth, with the rows on the first axis.",
        "An array, or a tuple or dict of arrays, with the rows on the first axis.",
        "entries of the formula's result",
    )
    takes_tree = True
    may_pad = False

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        return squeezed(truth), squeezed(pred)

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        return truth or pred or None

    def read(self, y_true: Array | None, y_pred: PyTree, rows: Rows) -> Clean:
        predictions = jax.tree.leaves(y_pred)
        if y_true is None:
            checks = []
            for prediction in predictions:
                checks += faults.finite(prediction, Fault.PRED_NOT_FINITE)
            return Clean(None, jax.tree.map(real, y_pred), checks)

        checks = faults.finite(y_true, Fault.TRUE_NOT_FINITE)
        for prediction in predictions:
            checks += self._check_prediction(y_true, prediction)
            checks += _check_rounding(y_true, prediction)
        have_one_shape = all(prediction.shape == y_true.shape for prediction in predictions)
        if is_float(y_true) or have_one_shape:
            return Clean(real(y_true), jax.tree.map(real, y_pred), checks)
        labels, label_checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        return Clean(labels, jax.tree.map(real, y_pred), checks + label_checks)

    def _check_prediction(self, y_true: Array, prediction: Array) -> list[Check]:
        """Beside class labels, or if it is said to be logits, it may rule a class out by -inf."""
        if self.form == "logits":
            return faults.logits(prediction, softmax=False)
        if prediction.ndim > y_true.ndim and not is_float(y_true):
            return faults.finite_or_ruled_out(prediction)
        return faults.finite(prediction, Fault.PRED_NOT_FINITE)


def _check_rounding(a: Array, b: Array) -> list[Check]:
    """The check that wide integers keep three digits of their difference as floats."""
    if a.shape != b.shape or not (is_wide(a) or is_wide(b)):
        return []
    exact = difference(a, b)
    error = abs(real(a) - real(b) - exact)
    return [Check(Fault.TOO_WIDE, error > abs(exact) / DIFFERENCE_PRECISION)]
