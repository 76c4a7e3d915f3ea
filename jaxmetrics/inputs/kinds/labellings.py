"""Two ways to split the rows, each with labels of its own: classes and clusters."""

from dataclasses import dataclass, field

import jax
import numpy as np
from jax import Array

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.faults import Check, Fault, as_labels, within
from jaxmetrics.inputs.kinds.kind import (
    ArgumentDocs,
    Clean,
    InputKind,
    Recoded,
    ShapeMismatch,
    squeezed,
)
from jaxmetrics.inputs.schema.declared import holds_declared_labels
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Shape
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
    has_unit = False
    has_own_labels = True
    prediction_is_table = False

    num_classes: int | None = None
    num_clusters: int | None = None

    @property
    def _sizes(self) -> tuple[int, int] | tuple[None, None]:
        """The sizes of the two labellings, each with a place for −1. None if they are unknown."""
        keeps_rows = self.stream is not None and self.stream.has_room and not self.num_clusters
        if not self.num_classes or keeps_rows:
            return None, None
        return self.num_classes + 1, (self.num_clusters or self.num_classes) + 1

    def recoded(self, y_true: Argument, y_pred: Argument, declared: Schema | None) -> Recoded:
        """A call numbers the labels that it finds, and a stream those that it was told of."""
        self._refuse_scores()  # Otherwise they would be refused as bad labels.
        if declared is None:
            return Recoded(self._numbered_in_call(y_true), self._numbered_in_call(y_pred))
        classes = declared.classes
        if not classes:
            return Recoded(_numbers_in_stream(y_true), _numbers_in_stream(y_pred))
        number_of = {label: number for number, label in enumerate(classes)}
        if holds_declared_labels(y_true, classes):
            truth = y_true.encoded(number_of)
        else:
            truth = _numbers_in_stream(y_true)
        if y_pred.is_text and set(y_pred.classes) <= set(classes):
            return Recoded(truth, y_pred.encoded(number_of))
        return Recoded(truth, _numbers_in_stream(y_pred))

    def _numbered_in_call(self, labels: Argument) -> np.ndarray:
        are_numbered_already = bool(self.num_classes) and not labels.is_text
        if are_numbered_already or not labels.on_host:
            return labels.numbers()
        if not labels.classes:  # Asking for the classes also checks that these are labels.
            return np.zeros(labels.shape, np.int32)
        _, codes = labels.distinct
        return codes

    def _refuse_scores(self) -> None:
        if self.form:
            raise TypeError("A clustering score takes each row's cluster, not logits= or y_proba=.")

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        self._refuse_scores()
        if squeezed(truth) or squeezed(pred):
            raise ShapeMismatch("this takes one class and one cluster for each sample")
        return (), ()

    def sharing_key(self) -> object:
        return Partitions, self._sizes

    def read(self, y_true: Array, y_pred: Array, rows: Rows) -> Clean:
        truth, truth_checks = as_labels(y_true, Fault.TRUE_NOT_LABEL)
        guess, guess_checks = as_labels(y_pred, Fault.PRED_NOT_LABEL)
        checks = truth_checks + guess_checks
        if self.counts_rows and rows.weight is not None:
            checks.append(Check(Fault.FRACTIONAL_WEIGHT, rows.weight % 1 > 0))
        num_classes, num_clusters = self._sizes
        if num_classes and num_clusters:
            truth, class_checks = within(truth + 1, num_classes, Fault.TRUE_OUT_OF_RANGE)
            guess, cluster_checks = within(guess + 1, num_clusters, Fault.PRED_BAD_CLUSTER)
            checks += class_checks + cluster_checks
        return Clean(Labelling(truth, num_classes), Labelling(guess, num_clusters), checks)


class CountedPartitions(Partitions):
    """Partitions for a score that counts rows or pairs of them, so weights must be whole."""

    counts_rows = True


def _numbers_in_stream(labels: Argument) -> np.ndarray:
    if labels.is_text:
        raise ValueError(
            f"{labels.name} holds text, which a stream cannot number alike in every batch. Number "
            "the clusters, and number the classes or name them with classes=[...]."
        )
    return labels.numbers()
