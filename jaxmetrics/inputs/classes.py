"""The one place that decides which class is positive, and which class a model's column is for."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs.faults import Check, Fault, UnusableValuesError
from jaxmetrics.inputs.host import HostArray, preview, union
from jaxmetrics.inputs.names import classes_named
from jaxmetrics.inputs.task import Task
from jaxmetrics.inputs.types import Label
from jaxmetrics.inputs.warn import warn
from jaxmetrics.statistics.rows import Rows

INT_MIN = -(2**31)


class Default(Enum):
    """Which of two labels other than 0 and 1, or -1 and 1, is positive if none is named."""

    NEITHER = auto()
    GREATER_NUMBER = auto()
    GREATER = auto()


def positive_class(
    task: Task, default: Default, seen: Sequence[Label] | None = None
) -> Label | None:
    """The positive label, given the sorted labels `seen`, which only the host knows.

    None means the greater label, which must then be found in the JAX arrays. A stream cannot offer
    that, because a batch may show only one of the two.
    """
    named = next((x for x in (task.pos_label, task.column_class) if x is not None), None)
    if named is not None:
        require_same_text(seen or (), named)
        if seen is not None and len(union(seen)) > 1 and named not in seen:
            raise ValueError(f"pos_label={named!r} is not among the labels {preview(seen)}.")
        return named
    if task.labels is not None:
        return task.labels[-1]
    if seen is None:
        return 1 if default is Default.NEITHER or task.stream else None
    if set(seen) <= {0, 1} or set(seen) <= {-1, 1}:
        return 1
    is_text = isinstance(seen[0], str | bytes)
    if default is Default.GREATER or (default is Default.GREATER_NUMBER and not is_text):
        return seen[-1]
    advice = "pos_label" if "pos_label" in task.offered else "labels"
    raise ValueError(
        f"{task.true_name} holds {preview(seen)}. Say which is positive with {advice}=."
    )


def require_same_text(seen: Sequence[Label], named: Label | None) -> None:
    """A label in bytes would never be found among str, nor the reverse."""
    if isinstance(named, str | bytes) and seen and isinstance(seen[0], str | bytes):
        union(seen, [named])


class Naming(NamedTuple):
    """What one metric says about the positive class."""

    label: Label | None
    by_user: bool  # False for the default pos_label=1.
    takes_scores: bool


def column_class(
    namings: Sequence[Naming], form: str, seen: Sequence[Label] | None
) -> Label | None:
    """The class that a single column of logits or probabilities is for, if the metrics name it.

    With the labels 0 and 1 it is for class 1, whatever they name.
    """
    named = list(dict.fromkeys(x.label for x in namings if x.label is not None))
    by_user = [x for x in namings if x.by_user and x.label is not None]
    if set(named if seen is None else [*seen, *named]) <= {0, 1}:
        if any(x.label == 0 and x.takes_scores for x in namings):
            warn(
                f"With the labels 0 and 1, a single column of {form} is for class 1, although "
                "pos_label=0. A score passed by position would be for class 0."
            )
        return 1 if by_user else None
    named = [x for x in named if seen is None or x in seen or any(x == y.label for y in by_user)]
    unnamed = any(x.label is None for x in namings)
    if seen and named == [1] and unnamed and not by_user and seen[-1] != 1:
        named.append(seen[-1])
    if len(named) > 1:
        raise ValueError(
            f"A single column of {form} is for the class that the metrics name as pos_label, but "
            f"they take different ones: {preview(named)}. Give all the same pos_label, or pass a "
            "column for each class."
        )
    return named[0] if named else None


def column_classes(
    truth: HostArray,
    scores: HostArray,
    width: int,
    listed: Sequence[Label] | None,
    named: bool = False,
) -> list[Label]:
    """The classes of a model's columns, sorted: `listed`, a data frame's names, or those seen.

    `named` says that the user has named the positive class, which settles what is assumed.
    """
    seen, names = truth.classes, scores.parts.columns
    if listed is not None:
        return union(seen, listed)
    if len(names or ()) == width and (by_name := classes_named(seen, names)):
        return by_name
    if not named:
        warn_of_declared_order(truth)
    return seen


def warn_of_declared_order(truth: HostArray) -> None:
    """Unnamed scores follow `predict_proba`, which sorts the classes even if they are ordered."""
    declared = [x for x in truth.order or () if x in set(truth.classes)]
    if declared and declared != truth.classes:
        warn(
            f"{truth.name} is ordered as {preview(declared)}, but unnamed scores are taken to be "
            f"for the classes in sorted order, {preview(truth.classes)}, as "
            "scikit-learn's predict_proba has them. To be sure, name the columns in a data frame, "
            "or confirm that order with labels=, or for one column pass pos_label=."
        )


def warn_of_misnamed_column(
    scores: HostArray, classes: Sequence[Label], taken: Label | None
) -> None:
    """A series or a lone column may be called after the class that it is not taken for."""
    name, *more = scores.parts.columns or (scores.parts.title,)
    if not more and isinstance(name, str) and name in classes and name != taken:
        warn(
            f"The column of {scores.name} is called {name!r}, but it is taken to be for the class "
            f"{taken!r}. Pass pos_label={name!r}, or a column for each class."
        )


def declared_order(*arrays: HostArray) -> tuple[Label, ...] | None:
    """The order of the classes, if some of the arrays are ordered categories."""
    orders = {x.order for x in arrays if x.order is not None}
    if len(orders) > 1:
        longest = max(orders, key=len)
        if any(order != tuple(x for x in longest if x in order) for order in orders):
            raise ValueError(
                "The two arguments order their categories differently. Give the order in labels=."
            )
    order = max(orders, key=len, default=None)
    if order is not None and (strays := [c for x in arrays for c in x.classes if c not in order]):
        raise ValueError(
            f"The labels {preview(strays)} are not among the ordered categories {preview(order)}. "
            "Give the order of all classes in labels=."
        )
    return order


def device_label(name: str, label: Label) -> int:
    """A label named in an option, as the integer that it must be beside JAX arrays."""
    if isinstance(label, str | bytes) or label != int(label):
        raise TypeError(f"{name} holds {label!r}, but labels in JAX arrays are integers or bools.")
    if not INT_MIN <= label < -INT_MIN:
        raise UnusableValuesError(
            f"{name} holds {label!r}, which does not fit in the int32 of labels in JAX arrays and "
            "streams. Number the classes from 0, or call the metric on host arrays without "
            "num_classes=."
        )
    return int(label)


def position_in(labels: Array, listed: Sequence[Label]) -> Array:
    """Each label's place among the `listed` ones, and `len(listed)` if it is not there."""
    size = len(listed)
    wanted = np.array([device_label("labels", label) for label in listed], np.int32)
    if np.array_equal(wanted, np.arange(size)):
        return jnp.where((labels >= 0) & (labels < size), labels, size)
    order = np.argsort(wanted).astype(np.int32)
    ordered = jnp.asarray(wanted[order])
    place = jnp.minimum(jnp.searchsorted(ordered, labels, method="scan_unrolled"), size - 1)
    return jnp.where(ordered[place] == labels, jnp.asarray(order)[place], size)


class Positives(NamedTuple):
    flags: list[Array]
    checks: list[Check]
    negatives: list[tuple[Array, Array]]


def find_positives(arrays: Sequence[Array], rows: Rows, task: Task, default: Default) -> Positives:
    """Which entries of some int32 arrays hold the `positive_class`."""
    positive, is_named = positive_class(task, default), (task.pos_label, task.column_class)
    if task.labels is not None:
        strays = [position_in(x, task.labels) == len(task.labels) for x in arrays]
        checks = [Check(Fault.TRUE_OUT_OF_RANGE, x) for x in strays]
    elif is_named == (None, None):
        checks = [Check(Fault.TRUE_NOT_BINARY, (x < -1) | (x > 1)) for x in arrays]
    else:
        checks = []
    if positive is not None:
        label = device_label("pos_label", positive)
        negatives = [(x, x != label) for x in arrays if task.labels is None]
        return Positives([x == label for x in arrays], checks, negatives)
    lows, highs = zip(*map(rows.extremes, arrays), strict=True)
    low, high = reduce(jnp.minimum, lows), reduce(jnp.maximum, highs)
    checks = [
        check._replace(bad=jnp.where(low < high, (x != low) & (x != high), check.bad))
        for x, check in zip(arrays, checks, strict=True)
    ]
    return Positives([x == jnp.where(low < high, high, 1) for x in arrays], checks, [])


def is_for_positive(labels: Array, columns: int, task: Task) -> tuple[bool, list[Check]]:
    """Whether a binary model's last column is for the positive class, and the check on that.

    Two columns are in the sorted order of the labels. JAX arrays show that order only row by row,
    so a positive label of 0 or less is taken to be the lesser, and any other the greater.
    """
    positive = positive_class(task, Default.GREATER)
    unclear = Fault.TRUE_UNCLEAR_COLUMN
    if columns == 2 and task.labels is not None:
        return positive == task.labels[-1], []
    if columns == 2 and positive is not None:
        label = device_label("pos_label", positive)
        return label > 0, [Check(unclear, labels > label if label > 0 else labels < label)]
    if columns == 2 or task.form is None:
        return True, []
    if positive == (1 if task.column_class is None else task.column_class):
        return True, []
    if task.pos_label is not None:
        return False, [Check(unclear, (labels < 0) | (labels > 1))]
    return True, [] if task.labels else [Check(unclear, (labels < -1) | (labels > 1))]
