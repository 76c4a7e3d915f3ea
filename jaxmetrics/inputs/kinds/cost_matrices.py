"""The inputs of metrics that take a cost matrix, whose size says how many classes there are."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Fault, as_labels
from jaxmetrics.inputs.kinds.kind import (
    ArgumentDocs,
    Arrangement,
    ClassKind,
    Clean,
    ShapeMismatch,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.kinds.labels import Labels, SingleLabels
from jaxmetrics.inputs.kinds.loss_targets import read_head
from jaxmetrics.inputs.kinds.two_classes import position_in
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.names import places_of
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering
from jaxmetrics.inputs.types import ArrayLike, Listed, Names, Shape
from jaxmetrics.statistics.base import identity_of
from jaxmetrics.statistics.expected import Chances
from jaxmetrics.statistics.rows import Rows


def matrix_size(shape: Shape | None, expected: int | None = None) -> int:
    """The number of classes of a cost matrix, which must be `expected` if that is given."""
    size = expected or (shape or (0,))[0]
    if shape != (size, size) or not size:
        needed = f"have shape {(size, size)}, for {size} classes" if expected else "be square"
        raise ValueError(f"cost_matrix must {needed}, but it has shape {shape}.")
    return size


class Costed(ClassKind):
    """The base of the kinds whose metrics have the option `cost_matrix`."""

    cost_matrix: ArrayLike | None = None

    def size(self, expected: int | None = None) -> int:
        shape = () if self.cost_matrix is None else np.shape(self.cost_matrix)
        return matrix_size(shape, expected)


class CostedLabels(Costed, SingleLabels):
    """Gives rows and columns of the matrix: the labels themselves, or their places in `labels`."""

    needs_num_classes = False

    @property
    def uses_class_order(self) -> bool:
        return self.labels is None

    def example(self) -> tuple[Shape, Shape]:
        return (), (self.size(),) if self.form else ()

    def sharing_key(self) -> object:
        return CostedLabels, self.labels, *map(identity_of, (self.temperature, self.threshold))

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        listed = self.labels
        size = self.size(len(listed or ()) or self.num_classes)
        numbered = self.but_with(num_classes=size, labels=None, is_encoded=False)
        if listed is None:
            return Labels.read(numbered, y_true, y_pred, rows)

        # Columns of scores are in sorted order, so that order serves until a class is chosen.
        in_sorted_order = sorted(listed)
        if self.column_class in listed:
            numbered = numbered.but_with(column_class=in_sorted_order.index(self.column_class))
        checks: list[Check] = []
        if y_true.ndim == 1:
            labels, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
            y_true = position_in(labels, in_sorted_order)
        if not self.form:
            labels, guess_checks = as_labels(y_pred, Fault.PRED_NOT_LABEL)
            y_pred = position_in(labels, in_sorted_order)
            checks += guess_checks
        clean = Labels.read(numbered, y_true, y_pred, rows).with_checks(checks)
        return _in_listed_order(clean, np.argsort(listed))

    def options_for(self, numbering: Numbering) -> ClassOptions:
        size = self.size()
        listed = self.labels or self._classes_of_matrix(numbering, size)
        if listed is None and len(numbering.classes) not in (0, size):
            raise ValueError(
                f"cost_matrix is for {size} classes, but the labels are "
                f"{preview(numbering.classes)}. Name the classes of its rows with labels=."
            )
        return Labels.options_for(self.but_with(labels=listed), numbering)

    def _classes_of_matrix(self, numbering: Numbering, size: int) -> Listed:
        """Without `labels`: ordered categories, or those that occur, or the numbers from 0."""
        if numbering.order:
            occurring = tuple(label for label in numbering.order if label in numbering.known)
            for order in (numbering.order, occurring):
                if len(order) == size:
                    return order
        has_text = any(isinstance(label, str | bytes) for label in numbering.known)
        if self.form or has_text:
            return None
        return tuple(range(size))


def _in_listed_order(clean: Clean, listed_places: np.ndarray) -> Clean:
    """From classes that are numbered in sorted order. `listed_places` has each one's new number."""
    places = jnp.asarray(listed_places, jnp.int32)
    prediction = clean.y_pred
    if isinstance(prediction, Chances):
        probabilities = prediction.probabilities[:, np.argsort(listed_places)]
        prediction = Chances(probabilities, places[prediction.labels])
    else:
        prediction = places[prediction]
    return Clean(places[clean.y_true], prediction, clean.checks)


class Beliefs(Costed):
    """Takes no truth, and gives a table of probabilities with a column for each class."""

    docs = ArgumentDocs(
        "", "Probabilities, of shape (n, classes), or of shape (n,) for the second of two classes."
    )

    def arrangement(self, names: Names) -> Arrangement | None:
        places = places_of(range(len(names)), names)
        return Arrangement(tuple(places)) if places else None

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if len(pred) > 1:
            raise ShapeMismatch("there may be one axis of classes after the sample_ndim axes")
        return squeezed(pred), squeezed(pred)

    def example(self) -> tuple[Shape, Shape]:
        return (), (self.size(),)

    def read(self, y_true: None, y_pred: Array, rows: Rows) -> Clean:
        self.require_classes(self.size(width_of(y_pred.shape[1:])))
        head, checks = read_head(y_pred, y_pred.ndim == 2, is_probability=self.form != "logits")
        if self.form == "logits":
            checks += faults.logits(y_pred, head.softmax)
        p = head.probabilities
        if not head.softmax:
            if self.column_class not in (None, 1):
                raise ValueError(
                    "bayes_risk has no labels, so it cannot tell which row of cost_matrix is for "
                    f"pos_label={self.column_class!r}. Pass a column for each class."
                )
            p = jnp.concatenate([1 - p, p], axis=1)
        return Clean(None, p, checks)
