"""The inputs of metrics that take a cost matrix, whose size says how many classes there are."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.classes import declared_order, position_in
from jaxmetrics.inputs.faults import Check, Fault, as_labels
from jaxmetrics.inputs.frames import Names
from jaxmetrics.inputs.host import HostArray, preview
from jaxmetrics.inputs.labels import SingleLabels
from jaxmetrics.inputs.logits import read_head
from jaxmetrics.inputs.names import places_of
from jaxmetrics.inputs.task import (
    ArgumentDocs,
    Clean,
    Inputs,
    Numbering,
    ShapeMismatch,
    Task,
    squeezed,
    width_of,
)
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.base import PyTree, identity_of
from jaxmetrics.statistics.rows import Rows


def matrix_size(shape: Shape | None, expected: int | None = None) -> int:
    """The number of classes of a cost matrix, which must be `expected` if that is given."""
    size = expected or (shape or (0,))[0]
    if shape != (size, size) or not size:
        needed = f"have shape {(size, size)}, for {size} classes" if expected else "be square"
        raise ValueError(f"cost_matrix must {needed}, but it has shape {shape}.")
    return size


@dataclass(frozen=True)
class CostedLabels(SingleLabels):
    """Gives rows and columns of the matrix: the labels themselves, or their places in `labels`."""

    def needs_num_classes(self, task: Task) -> bool:
        return False

    def uses_class_order(self, task: Task) -> bool:
        return task.labels is None

    def example(self, task: Task) -> tuple[Shape, Shape]:
        return (), (matrix_size(task.cost_shape),) if task.form else ()

    def sharing_key(self, task: Task) -> Hashable:
        return CostedLabels, task.labels, identity_of(task.temperature)

    def by_label(self, chances: Array, columns: int, task: Task) -> Array:
        if task.labels is None:
            return super().by_label(chances, columns, task)
        turned = columns == 1 and task.column_class == min(task.labels)
        return (chances[:, ::-1] if turned else chances)[:, np.argsort(np.argsort(task.labels))]

    def read_decided(self, y_true: Array, y_pred: Array, rows: Rows, task: Task) -> Clean:
        listed, checks = task.labels, list[Check]()
        size = matrix_size(task.cost_shape, len(listed or ()) or task.num_classes)
        plain = task._replace(num_classes=size, labels=None)
        if listed is None:
            return super().read_decided(y_true, y_pred, rows, plain)

        def placed(x: Array, fault: Fault) -> Array:
            labels, whole = as_labels(x, fault)
            checks.extend(whole)
            return position_in(labels, sorted(listed))

        # Columns of scores are in sorted order, so that order serves until a class is chosen.
        if task.column_class in listed:
            plain = plain._replace(column_class=sorted(listed).index(task.column_class))
        y_true = placed(y_true, Fault.TRUE_NOT_LABEL) if y_true.ndim == 1 else y_true
        y_pred = y_pred if task.form else placed(y_pred, Fault.PRED_NOT_LABEL)
        clean = super().read_decided(y_true, y_pred, rows, plain)
        place = jnp.asarray(np.argsort(listed), jnp.int32)
        return Clean(place[clean.y_true], place[clean.y_pred], [*checks, *clean.checks])

    def number_classes(
        self, truth: HostArray, pred: HostArray, tails: tuple[Shape, Shape], task: Task
    ) -> Numbering | None:
        size = matrix_size(task.cost_shape)
        if task.labels is None and not tails[0]:
            order = declared_order(truth, *[pred] * (not task.form))
            if order and len(order) != size:  # The matrix may be for the categories that occur.
                seen = {*truth.classes, *(() if task.form else pred.classes)}
                order = tuple(x for x in order if x in seen)
            task = task._replace(labels=order if len(order or ()) == size else None)
        if task.labels is None and not (truth.is_text or task.form):
            return None
        numbering = super().number_classes(truth, pred, tails, task)
        if task.labels is None and numbering and len(numbering.classes) not in (0, size):
            raise ValueError(
                f"cost_matrix is for {size} classes, but the labels are "
                f"{preview(numbering.classes)}. Name the classes of its rows with labels=."
            )
        return numbering


@dataclass(frozen=True)
class Beliefs(Inputs):
    """Takes no truth, and gives a table of probabilities with a column for each class."""

    docs = ArgumentDocs(
        "", "Probabilities, of shape (n, classes), or of shape (n,) for the second of two classes."
    )

    def order_of_parts(self, names: Names, options: Mapping[str, PyTree]) -> Names | None:
        places = places_of(range(len(names)), names)
        return None if places is None else tuple(names[i] for i in places)

    def tails(self, truth: Shape, pred: Shape, task: Task) -> tuple[Shape, Shape]:
        if len(pred) > 1:
            raise ShapeMismatch("there may be one axis of classes after the sample_ndim axes")
        return squeezed(pred), squeezed(pred)

    def example(self, task: Task) -> tuple[Shape, Shape]:
        return (), (matrix_size(task.cost_shape),)

    def read(self, y_true: None, y_pred: Array, rows: Rows, task: Task) -> Clean:
        task.require_classes(matrix_size(task.cost_shape, width_of(y_pred.shape[1:])))
        head, checks = read_head(y_pred, y_pred.ndim == 2, task.form != "logits")
        checks += faults.logits(y_pred, head.softmax) if task.form == "logits" else []
        p = head.probabilities
        if not head.softmax:
            if task.column_class not in (None, 1):
                raise ValueError(
                    "bayes_risk has no labels, so it cannot tell which row of cost_matrix is for "
                    f"pos_label={task.column_class!r}. Pass a column for each class."
                )
            p = jnp.concatenate([1 - p, p], axis=1)
        return Clean(None, p, checks)
