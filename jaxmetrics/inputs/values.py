"""Real numbers: regression targets, and the arguments of a user's own formula."""

import jax
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Fault, as_labels
from jaxmetrics.inputs.kind import ArgumentDocs, Clean, InputKind, ShapeMismatch, squeezed
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import difference, is_float, is_wide, real, real_unless_wide
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.rows import Rows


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
        return (outputs := self.outputs(truth or (1,))), outputs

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
    docs = ArgumentDocs("The true values, of shape (n,).", "The predicted values, of shape (n,).")

    def outputs(self, shape: Shape) -> Shape:
        if shape != (1,):
            raise ShapeMismatch("this metric takes a single output")
        return super().outputs(shape)


class RankedValues(Values):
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

    def sample_axes(self, truth: Shape, pred: Shape, given: int) -> int:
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
        if y_true is None:
            each = (faults.finite(x, Fault.PRED_NOT_FINITE) for x in jax.tree.leaves(y_pred))
            return Clean(None, jax.tree.map(real, y_pred), [y for x in each for y in x])
        checks, arrays = faults.finite(y_true, Fault.TRUE_NOT_FINITE), jax.tree.leaves(y_pred)
        for x in arrays:
            # Beside class labels, or if it is said to be logits, a prediction may rule a class out.
            if self.form == "logits":
                checks += faults.logits(x, softmax=False)
            elif x.ndim > y_true.ndim and not is_float(y_true):
                checks += faults.finite_or_ruled_out(x)
            else:
                checks += faults.finite(x, Fault.PRED_NOT_FINITE)
            if x.shape == y_true.shape and (is_wide(x) or is_wide(y_true)):
                checks.append(Check(Fault.TOO_WIDE, _rounding_shows(y_true, x)))
        if is_float(y_true) or all(x.shape == y_true.shape for x in arrays):
            return Clean(real(y_true), jax.tree.map(real, y_pred), checks)
        labels, more = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        return Clean(labels, jax.tree.map(real, y_pred), checks + more)


def _rounding_shows(a: Array, b: Array) -> Array:
    """Whether as floats two numbers would keep fewer than three digits of their difference."""
    exact = difference(a, b)
    return abs(real(a) - real(b) - exact) > abs(exact) / 1024
