"""Which class the label of each true and predicted box stands for."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.boxes import Boxes
from jaxmetrics.inputs.call_data import is_traced
from jaxmetrics.inputs.containers.numpy_parts import Parts
from jaxmetrics.inputs.data_error import DataError
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.schema.declared import holds_declared_labels
from jaxmetrics.inputs.schema.label_lists import preview, union
from jaxmetrics.inputs.schema.names import require_same_spelling
from jaxmetrics.inputs.types import Label, Names, Vector


class Side(NamedTuple):
    """The truth or the prediction. On the host its boxes are end to end, and all are present."""

    name: str
    boxes: Boxes

    @property
    def has_text(self) -> bool:
        return self.boxes.names is not None

    def labels(self) -> Argument:
        """Those of the boxes. If they are JAX's, the names that they may stand for."""
        boxes = self.boxes
        numbers = boxes.labels if boxes.on_host else np.arange(len(boxes.names or ()))
        if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
            message = Fault.TRUE_BAD_BOX_LABEL.message(self.name, self.name)
            raise DataError(message, self.name, self._entry_of(int(np.isfinite(numbers).argmin())))
        return Argument(f"{self.name}'s labels", Parts(numbers, categories=boxes.names))

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Make an error about one of its labels one about the image."""
        try:
            yield
        except DataError as error:
            error.argument = self.name
            is_located = self.boxes.on_host and error.row is not None
            error.row = self._entry_of(error.row) if is_located else None
            raise

    def _entry_of(self, box: int | None) -> int:
        image = self.boxes.ragged(self.boxes.labels).row_of_item[box]
        return int(image) // math.prod(self.boxes.images[1:])

    def numbered(self, labels: Argument, classes: Sequence[Label]) -> Boxes:
        """With positions among the classes in place of the `labels`."""
        numbers: Vector = labels.encoded({label: number for number, label in enumerate(classes)})
        if not self.boxes.on_host:
            with_padding = jnp.append(jnp.asarray(numbers), -1)  # That is where -1 points.
            numbers = with_padding[self.boxes.labels.astype(jnp.int32)]
        return replace(self.boxes, labels=numbers, names=None)


def numbered_as_they_occur(truth: Side, prediction: Side) -> tuple[Boxes, Boxes, Names]:
    """Both with positions among the sorted labels that occur in either, and those labels."""
    sides = (truth, prediction)
    if not all(side.has_text or side.boxes.on_host or not side.boxes.num_items for side in sides):
        raise ValueError(
            "The labels are text on one side and numbers in JAX arrays on the other. Number both, "
            "or give a stream the names as classes=."
        )
    labels = [side.labels() for side in sides]
    for side, argument in zip(sides, labels, strict=True):
        with side.locating_errors():
            _ = argument.classes
    true_labels, predicted_labels = labels
    classes = tuple(union(true_labels.classes, predicted_labels.classes))
    require_same_spelling(true_labels.classes, classes)
    return (
        truth.numbered(true_labels, classes),
        prediction.numbered(predicted_labels, classes),
        classes,
    )


def numbered_as_declared(side: Side, classes: Names | None) -> Boxes:
    """With positions among a stream's classes. Numbers in JAX arrays are those already."""
    if not (side.has_text or side.boxes.on_host):
        return side.boxes
    if classes is None and side.has_text:
        raise ValueError(
            f"{side.name} has the labels {preview(side.boxes.names or ())}, so the stream needs "
            "classes=, the list of all labels."
        )
    labels = side.labels()
    with side.locating_errors():
        if classes is None or not holds_declared_labels(labels, classes):
            return side.boxes
        return side.numbered(labels, classes)


def count_classes(*sides: Side) -> int | None:
    """From the greatest of some labels that are positions, unless they are traced."""
    labels = [side.boxes.labels for side in sides]
    if is_traced(labels):
        return None
    return 1 + max(int(np.nan_to_num(x).max(initial=0)) for x in jax.device_get(labels))
