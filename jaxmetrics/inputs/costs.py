"""The inputs of metrics that take a cost matrix, whose size says how many classes there are."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.faults import Check, Fault, as_labels
from jaxmetrics.inputs.host import preview
from jaxmetrics.inputs.kind import (
    ArgumentDocs,
    Arrangement,
    ClassKind,
    Clean,
    Found,
    ShapeMismatch,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.labels import Labels, SingleLabels
from jaxmetrics.inputs.logits import read_head
from jaxmetrics.inputs.names import places_of
from jaxmetrics.inputs.positives import position_in
from jaxmetrics.inputs.types import Names, Shape
from jaxmetrics.statistics.base import PyTree, identity_of
from jaxmetrics.statistics.rows import Rows


def matrix_size(shape: Shape | None, expected: int | None = None) -> int:
    """The number of classes of a cost matrix, which must be `expected` if that is given."""
    size = expected or (shape or (0,))[0]
    if shape != (size, size) or not size:
        needed = f"have shape {(size, size)}, for {size} classes" if expected else "be square"
        raise ValueError(f"cost_matrix must {needed}, but it has shape {shape}.")
    return size


class Costed(ClassKind):
    cost_matrix: PyTree = None

    def size(self, expected: int | None = None) -> int:
        return matrix_size(np.shape(self.cost_matrix), expected)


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

    def by_label(self, chances: Array, columns: int) -> Array:
        if self.labels is None:
            return super().by_label(chances, columns)
        turned = columns == 1 and self.column_class == min(self.labels)
        return (chances[:, ::-1] if turned else chances)[:, np.argsort(np.argsort(self.labels))]

    def read_decided(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        listed, checks = self.labels, list[Check]()
        size = self.size(len(listed or ()) or self.num_classes)
        plain = self.but_with(num_classes=size, labels=None, numbered=False)
        if listed is None:
            return Labels.read_decided(plain, y_true, y_pred, rows)

        def placed(x: Array, fault: Fault) -> Array:
            labels, whole = as_labels(x, fault)
            checks.extend(whole)
            return position_in(labels, sorted(listed))

        # Columns of scores are in sorted order, so that order serves until a class is chosen.
        if self.column_class in listed:
            plain = plain.but_with(column_class=sorted(listed).index(self.column_class))
        y_true = placed(y_true, Fault.TRUE_NOT_LABEL) if y_true.ndim == 1 else y_true
        y_pred = y_pred if self.form else placed(y_pred, Fault.PRED_NOT_LABEL)
        clean = Labels.read_decided(plain, y_true, y_pred, rows)
        place = jnp.asarray(np.argsort(listed), jnp.int32)
        return Clean(place[clean.y_true], place[clean.y_pred], [*checks, *clean.checks])

    def settled(self, found: Found) -> dict[str, Any]:
        size, listed, known = self.size(), self.labels, found.known
        if listed is None and found.order:  # The matrix may be for the categories that occur.
            orders = found.order, tuple(x for x in found.order if x in known)
            listed = next((x for x in orders if len(x) == size), None)
        if listed is None and not self.form and not any(isinstance(x, str | bytes) for x in known):
            listed = tuple(range(size))
        if listed is None and len(found.classes) not in (0, size):
            raise ValueError(
                f"cost_matrix is for {size} classes, but the labels are "
                f"{preview(found.classes)}. Name the classes of its rows with labels=."
            )
        return Labels.settled(self.but_with(labels=listed), found)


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
        head, checks = read_head(y_pred, y_pred.ndim == 2, self.form != "logits")
        checks += faults.logits(y_pred, head.softmax) if self.form == "logits" else []
        p = head.probabilities
        if not head.softmax:
            if self.column_class not in (None, 1):
                raise ValueError(
                    "bayes_risk has no labels, so it cannot tell which row of cost_matrix is for "
                    f"pos_label={self.column_class!r}. Pass a column for each class."
                )
            p = jnp.concatenate([1 - p, p], axis=1)
        return Clean(None, p, checks)
