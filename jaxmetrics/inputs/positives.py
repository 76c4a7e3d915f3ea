"""The one place that decides which class is positive, and finds its rows."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.host import preview, union
from jaxmetrics.inputs.kind import ClassKind
from jaxmetrics.inputs.types import Label
from jaxmetrics.statistics.rows import Rows

INT_MIN = -(2**31)


class Default(Enum):
    """Which of two labels other than 0 and 1, or -1 and 1, is positive if none is named."""

    NEITHER = auto()
    GREATER_NUMBER = auto()
    GREATER = auto()


def positive_class(
    kind: ClassKind, default: Default, seen: Sequence[Label] | None = None
) -> Label | None:
    """The positive label, given the sorted labels `seen`, which only the host knows.

    None means the greater label, which must then be found in the JAX arrays. A stream cannot offer
    that, because a batch may show only one of the two.
    """
    named = next((x for x in (kind.pos_label, kind.column_class) if x is not None), None)
    if named is not None:
        require_same_text(seen or (), named)
        if seen is not None and len(union(seen)) > 1 and named not in seen:
            raise ValueError(f"pos_label={named!r} is not among the labels {preview(seen)}.")
        return named
    if kind.labels is not None:
        return max(kind.labels)
    if seen is None:
        return 1 if default is Default.NEITHER or kind.stream else None
    if set(seen) <= {0, 1} or set(seen) <= {-1, 1}:
        return 1
    is_text = isinstance(seen[0], str | bytes)
    if default is Default.GREATER or (default is Default.GREATER_NUMBER and not is_text):
        return seen[-1]
    advice = "Pass booleans in its place, which are True for the positive class."
    if "pos_label" in kind.offered:
        advice = "Say which is positive with pos_label=."
    raise ValueError(f"{kind.true_name} holds {preview(seen)}. {advice}")


def require_same_text(seen: Sequence[Label], named: Label | None) -> None:
    """A label in bytes would never be found among str, nor the reverse."""
    if isinstance(named, str | bytes) and seen and isinstance(seen[0], str | bytes):
        union(seen, [named])


def device_label(name: str, label: Label) -> int:
    """A label named in an option, as the integer that it must be beside JAX arrays."""
    if isinstance(label, str | bytes) or label != int(label):
        raise TypeError(f"{name} holds {label!r}, but labels in JAX arrays are integers or bools.")
    if not INT_MIN <= label < -INT_MIN:
        raise ValueError(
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


def find_positives(
    arrays: Sequence[Array], rows: Rows, kind: ClassKind, default: Default
) -> Positives:
    """Which entries of some int32 arrays hold the `positive_class`."""
    positive, is_named = positive_class(kind, default), (kind.pos_label, kind.column_class)
    if kind.labels is not None:
        strays = [position_in(x, kind.labels) == len(kind.labels) for x in arrays]
        checks = [Check(Fault.TRUE_OUT_OF_RANGE, x) for x in strays]
    elif is_named == (None, None):
        checks = [Check(Fault.TRUE_NOT_BINARY, (x < -1) | (x > 1)) for x in arrays]
    else:
        checks = []
    if positive is not None:
        label = device_label("pos_label", positive)
        negatives = [(x, x != label) for x in arrays if kind.labels is None]
        return Positives([x == label for x in arrays], checks, negatives)
    lows, highs = zip(*map(rows.extremes, arrays), strict=True)
    low, high = reduce(jnp.minimum, lows), reduce(jnp.maximum, highs)
    checks = [
        Check(check.fault, jnp.where(low < high, (x != low) & (x != high), check.bad))
        for x, check in zip(arrays, checks, strict=True)
    ]
    return Positives([x == jnp.where(low < high, high, 1) for x in arrays], checks, [])


def is_for_positive(labels: Array, columns: int, kind: ClassKind) -> tuple[bool, list[Check]]:
    """Whether a binary model's last column is for the positive class, and the check on that.

    Two columns are in the sorted order of the labels. JAX arrays show that order only row by row,
    so a positive label of 0 or less is taken to be the lesser, and any other the greater.
    """
    positive = positive_class(kind, Default.GREATER)
    unclear = Fault.TRUE_UNCLEAR_COLUMN
    if columns == 2 and kind.labels is not None:
        return positive == max(kind.labels), []
    if columns == 2 and positive is not None:
        label = device_label("pos_label", positive)
        return label > 0, [Check(unclear, labels > label if label > 0 else labels < label)]
    if columns == 2 or kind.form is None:
        return True, []
    if positive == (1 if kind.column_class is None else kind.column_class):
        return True, []
    if kind.pos_label is not None:
        return False, [Check(unclear, (labels < 0) | (labels > 1))]
    return True, [] if kind.labels else [Check(unclear, (labels < -1) | (labels > 1))]
