"""Two ways to split the rows, each with labels of its own: classes and clusters."""

from dataclasses import dataclass, field

import jax
import numpy as np
from jax import Array

from jaxmetrics.inputs.faults import Check, Fault, as_labels, within
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.kind import ArgumentDocs, Clean, InputKind, Recoded, ShapeMismatch, squeezed
from jaxmetrics.inputs.schema.declared import holds_declared_labels
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Names, Shape
from jaxmetrics.statistics.rows import Rows


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Labelling:
    """If the size is known, the labels are from 0 to one less. Else they are any int32."""

    labels: Array
    size: int | None = field(metadata={"static": True})


class Partitions(InputKind):
    """Gives two `Labelling`s. Where they have sizes, a label of −1 has become 0."""

    docs = ArgumentDocs(
        "Each row's class, of shape (n,).",
        "Each row's cluster, of shape (n,). Its labels need not be those of the classes, and −1 is "
        "a cluster like any other.",
    )
    has_unit, has_own_labels, prediction_is_table = False, True, False
    num_classes: int | None = None
    num_clusters: int | None = None

    @property
    def _sizes(self) -> tuple[int, int] | tuple[None, None]:
        if not self.num_classes or (self.stream and self.stream.has_room and not self.num_clusters):
            return None, None
        return self.num_classes + 1, (self.num_clusters or self.num_classes) + 1

    def recoded(self, y_true: Argument, y_pred: Argument, declared: Schema | None) -> Recoded:
        """A call numbers the labels that it finds, and a stream those that it was told of."""
        self.tails((), ())  # Scores are refused as such, and not as bad labels.
        if declared is None:
            truth, guess = (
                x.numbers() if not x.on_host or (self.num_classes and not x.is_text) else _codes(x)
                for x in (y_true, y_pred)
            )
            return Recoded(truth, guess)
        listed = declared.classes
        truth = _in_stream(
            y_true, listed if listed and holds_declared_labels(y_true, listed) else None
        )
        is_listed = listed and y_pred.is_text and set(y_pred.classes) <= set(listed)
        return Recoded(truth, _in_stream(y_pred, listed if is_listed else None))

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if self.form:
            raise TypeError("A clustering score takes each row's cluster, not logits= or y_proba=.")
        if squeezed(truth) or squeezed(pred):
            raise ShapeMismatch("this takes one class and one cluster for each sample")
        return (), ()

    def sharing_key(self) -> object:
        return Partitions, self._sizes

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        truth, checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        guess, more = as_labels(y_pred, Fault.PRED_NOT_LABEL)
        if self.counts_rows and rows.weight is not None:
            more.append(Check(Fault.FRACTIONAL_WEIGHT, rows.weight % 1 > 0))
        classes, clusters = self._sizes
        if classes and clusters:
            truth, bad_class = within(truth + 1, classes, Fault.TRUE_OUT_OF_RANGE)
            guess, bad_cluster = within(guess + 1, clusters, Fault.PRED_BAD_CLUSTER)
            more += bad_class + bad_cluster
        return Clean(Labelling(truth, classes), Labelling(guess, clusters), checks + more)


class CountedPartitions(Partitions):
    counts_rows = True


def _codes(x: Argument) -> np.ndarray:
    return x.distinct[1] if x.classes else np.zeros(x.shape, np.int32)


def _in_stream(x: Argument, listed: Names | None) -> np.ndarray:
    if listed:
        return x.encoded({label: i for i, label in enumerate(listed)})
    if x.is_text:
        raise ValueError(
            f"{x.name} holds text, which a stream cannot number alike in every batch. Number the "
            "clusters, and number the classes or name them with classes=[...]."
        )
    return x.numbers()
