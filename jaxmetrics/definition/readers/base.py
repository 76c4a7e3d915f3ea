"""What a reader is, and the checks that several kinds of input share."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.faults import Check, Fault, finite
from jaxmetrics.definition.layout import Data, Shape
from jaxmetrics.kernels.softmax import argmax_rows
from jaxmetrics.statistics.rows import Rows

Form = Literal["logits", "y_proba"] | None  # None: the prediction is what the metric itself takes.
INT_MIN = -(2**31)


class Setting(NamedTuple):
    """What a stream was told about the batches to come."""

    num_classes: int | None = None
    num_outputs: Shape = (1,)
    multilabel: bool | None = None
    threshold: float = 0.5


class Context(NamedTuple):
    """All that a reader may consult besides the arrays."""

    options: dict[str, Any]
    names: tuple[str, str]
    form: Form = None
    stream: Setting | None = None

    @property
    def multilabel(self) -> bool | None:
        told = self.options.get("multilabel")
        return self.stream.multilabel if told is None and self.stream else told

    @property
    def num_classes(self) -> int | None:
        return self.options.get("num_classes") or (self.stream.num_classes if self.stream else None)


class Batch(NamedTuple):
    """Clean arguments for a metric's terms, and the checks on what they were made from.

    A binary metric needs all labels but the positive one to be the same, which no single row can
    show. `negatives` lists the arrays of labels, each with the rows that are not positive.
    """

    y_true: Any
    y_pred: Any
    checks: Sequence[Check] = ()
    negatives: Sequence[tuple[Array, Array]] = ()


class Logits(NamedTuple):
    """Marks a prediction as logits, for a term that takes probabilities otherwise."""

    values: Array


@dataclass(frozen=True)
class Reader:
    """The input rules of a family of metrics."""

    @property
    def ranks(self) -> bool:
        """Whether rows are compared by their scores, so that all must be on one scale."""
        return False

    def tails(self, truth: Shape, pred: Shape, context: Context) -> tuple[Shape, Shape]:
        """The clean form of the axes after the samples, or `ShapeMismatch`."""
        raise NotImplementedError

    def read(self, y_true: Array, y_pred: Array, rows: Rows, context: Context) -> Batch:
        """Check and convert arrays with one axis of rows."""
        raise NotImplementedError

    def template(self, context: Context) -> tuple[Shape, Shape]:
        """The tails of the batches that a stream expects."""
        raise NotImplementedError

    def encode(self, data: Data, context: Context) -> tuple[Data, list[Any] | None]:
        """On the host: integers for labels, with the options to match, and the classes' names."""
        return data, None

    def count_classes(self, data: Data, sample_ndim: int, options: dict[str, Any]) -> int | None:
        """For JAX arrays: `num_classes` if it is missing and has to be read from the labels."""
        return None

    def conversion(self, context: Context) -> Hashable:
        """Equal for two metrics if `read` gives both the same arrays."""
        return self


def squeezed(tail: Shape) -> Shape:
    """A single column is a vector."""
    return () if tail == (1,) else tail


def as_labels(x: Array, fault: Fault) -> tuple[Array, list[Check]]:
    """Labels as int32. Floats pass if they are whole."""
    labels = x.astype(jnp.int32)
    if np.can_cast(x.dtype, np.int32) and not jnp.issubdtype(x.dtype, jnp.floating):
        return labels, []
    if jnp.issubdtype(x.dtype, jnp.floating):
        x = x.astype(float)
        return labels, [Check(fault, (x != jnp.round(x)) | (jnp.abs(x) >= 2.0**31))]
    return labels, [Check(fault, (labels.astype(x.dtype) != x) | ((labels < 0) != (x < 0)))]


def within(labels: Array, size: int, fault: Fault) -> tuple[Array, list[Check]]:
    """Labels that are safe to index with, and the check that they were so already."""
    return jnp.clip(labels, 0, size - 1), [Check(fault, (labels < 0) | (labels >= size))]


def as_indicator(x: Array, fault: Fault) -> tuple[Array, list[Check]]:
    if x.dtype == bool:
        return x, []
    return x == 1, [Check(fault, (x != 0) & (x != 1))]


def probability_checks(x: Array, fault: Fault = Fault.PRED_NOT_PROBABILITY) -> list[Check]:
    broken = Fault.TRUE_NOT_FINITE if fault.name.startswith("TRUE") else Fault.PRED_NOT_FINITE
    return [] if x.dtype == bool else [*finite(x, broken), Check(fault, (x < 0) | (x > 1))]


def off_simplex(x: Array) -> Array:
    """The rows that do not sum to 1, allowing for the precision in which they came."""
    eps = float(jnp.finfo(x.dtype).eps) if jnp.issubdtype(x.dtype, jnp.floating) else 0
    return jnp.abs(x.astype(float).sum(1) - 1) > max(1.001e-5, 2 * eps)


def logit_checks(z: Array, softmax: bool) -> list[Check]:
    """A sigmoid takes either infinity. A softmax takes -inf, beside something finite."""
    if not jnp.issubdtype(z.dtype, jnp.floating):
        return []
    if not softmax:
        return [Check(Fault.BAD_LOGITS, jnp.isnan(z))]
    return [Check(Fault.BAD_LOGITS, ~(z < jnp.inf).all(1) | (z == -jnp.inf).all(1))]


def device_label(name: str, label: Any) -> int:
    """A label named in an option, as the integer that it must be beside JAX arrays."""
    if isinstance(label, str | bytes) or label != int(label) or not INT_MIN <= label < -INT_MIN:
        raise TypeError(f"{name} holds {label!r}, but labels in JAX arrays are integers or bools.")
    return int(label)


def position_in(labels: Array, listed: Sequence[Any]) -> Array:
    """Each label's place among the `listed` ones, and `len(listed)` if it is not there."""
    size = len(listed)
    wanted = np.array([device_label("labels", label) for label in listed], np.int32)
    if np.array_equal(wanted, np.arange(size)):
        return jnp.where((labels >= 0) & (labels < size), labels, size)
    order = np.argsort(wanted).astype(np.int32)
    ordered = jnp.asarray(wanted[order])
    place = jnp.minimum(jnp.searchsorted(ordered, labels, method="scan_unrolled"), size - 1)
    return jnp.where(ordered[place] == labels, jnp.asarray(order)[place], size)


def default_positive(
    arrays: Sequence[Array], rows: Rows, greater: bool
) -> tuple[list[Array], list[Check], list[tuple[Array, Array]]]:
    """Which labels are positive when none was named: 1, against 0 or -1.

    With `greater`, any two labels will do and the greater is positive. A stream cannot offer that,
    because a batch may show only one of them.
    """
    plain = [(x >= -1) & (x <= 1) for x in arrays]
    if not greater:
        checks = [Check(Fault.TRUE_NOT_BINARY, ~ok) for ok in plain]
        return [x == 1 for x in arrays], checks, [(x, x != 1) for x in arrays]
    everything = rows.ungrouped()
    high = jnp.stack([everything.max(x) for x in arrays]).max()
    low = ~jnp.stack([everything.max(~x) for x in arrays]).max()
    checks = [
        Check(Fault.TRUE_NOT_BINARY, jnp.where(low < high, (x != low) & (x != high), ~ok))
        for x, ok in zip(arrays, plain, strict=True)
    ]
    return [x == jnp.where(low < high, high, 1) for x in arrays], checks, []


def require_told(context: Context) -> bool:
    """Whether a table of truth is multilabel, which logits and probabilities cannot show."""
    if context.multilabel is None:
        raise ValueError(
            f"{context.names[0]} has a class axis, as {context.names[1]} has. Pass multilabel=True "
            "for independent labels (sigmoid), or multilabel=False for one class a sample "
            "(softmax)."
        )
    return context.multilabel


def require_width(width: int, context: Context) -> None:
    """Refuse a class axis, or the two classes of a single score, that contradict `num_classes`."""
    expected = context.num_classes
    if expected is not None and width != expected:
        raise ValueError(
            f"{context.names[1]} gives {width} classes, but num_classes is {expected}."
        )


def distribution_checks(y_true: Array) -> list[Check]:
    """The checks on one-hot or soft truth. The sum has room for targets rounded by hand."""
    return [
        *probability_checks(y_true, Fault.TRUE_NOT_PROBABILITY),
        Check(Fault.TRUE_NOT_NORMALISED, jnp.abs(y_true.astype(float).sum(1) - 1) > 2e-2),
    ]


def most_likely(y_true: Array) -> tuple[Array, list[Check]]:
    """The class of one-hot or soft truth."""
    return argmax_rows(y_true.astype(float)), distribution_checks(y_true)
