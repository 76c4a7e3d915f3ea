"""Binary data in traced code: which rows are positive, and which score is theirs.

`schema/positive.py` has chosen the numbers and columns. Where its answer is the greater label, that
is found in the arrays here.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.schema.positive import BinaryColumn, PositiveNumber, as_int32
from jaxmetrics.inputs.types import Label
from jaxmetrics.statistics.arithmetic import difference, real
from jaxmetrics.statistics.rows import Rows

Holding = Literal["decisions", "logits", "probabilities", "a pair"]


def turned_round(x: Array, column: BinaryColumn, holding: Holding) -> Array:
    """What `x` says about the column's class, said about the class that is wanted.

    This is the only place where anything is turned round. Of two columns the wanted one is mostly
    just picked, and a loss recodes its truth. "a pair" is a weight for each of the two classes.
    """
    if not column.is_turned:
        return x
    match holding:
        case "decisions":
            return ~x
        case "logits":
            return -real(x)
        case "probabilities":
            return 1 - real(x)
        case "a pair":
            return x[..., ::-1]


def one_of_two_columns(table: Array, column: BinaryColumn, are_logits: bool) -> Array:
    """One class's score. Of two logits that is its lead over the other."""
    scores = table[:, column.position]
    if are_logits:
        return difference(scores, table[:, 1 - column.position])
    return scores


def unclear_labels(labels: Array, column: BinaryColumn) -> list[Check]:
    """The check on what the choice of the column assumed about the labels."""
    outside = []
    if column.least is not None:
        outside.append(labels < column.least)
    if column.greatest is not None:
        outside.append(labels > column.greatest)
    if not outside:
        return []
    return [Check(Fault.TRUE_UNCLEAR_COLUMN, reduce(jnp.logical_or, outside))]


class PositiveRows(NamedTuple):
    flags: list[Array]  # For each array of labels, the rows that are positive.
    checks: list[Check]
    negatives: list[tuple[Array, Array]]  # As in `Clean`.


def positive_rows(arrays: Sequence[Array], rows: Rows, positive: PositiveNumber) -> PositiveRows:
    """Which entries of some int32 arrays hold the positive class."""
    checks = [check for labels in arrays for check in _label_checks(labels, positive)]
    if positive.number is None:
        return _rows_of_greater_label(arrays, rows, checks)
    flags = [labels == positive.number for labels in arrays]
    if positive.allowed is not None:
        return PositiveRows(flags, checks, negatives=[])
    negatives = [(labels, labels != positive.number) for labels in arrays]
    return PositiveRows(flags, checks, negatives)


def _label_checks(labels: Array, positive: PositiveNumber) -> list[Check]:
    if positive.allowed is not None:
        is_unlisted = position_in(labels, positive.allowed) == len(positive.allowed)
        return [Check(Fault.TRUE_OUT_OF_RANGE, is_unlisted)]
    if positive.is_named:
        return []
    return [Check(Fault.TRUE_NOT_BINARY, (labels < -1) | (labels > 1))]


def _rows_of_greater_label(
    arrays: Sequence[Array], rows: Rows, checks_of_lone_label: Sequence[Check]
) -> PositiveRows:
    """Any two labels will do. One alone must be -1, 0 or 1, and is positive if it is 1."""
    lows, highs = zip(*map(rows.extremes, arrays), strict=True)
    least = reduce(jnp.minimum, lows)
    greatest = reduce(jnp.maximum, highs)
    has_two = least < greatest
    checks = []
    for labels, check in zip(arrays, checks_of_lone_label, strict=True):
        is_a_third = (labels != least) & (labels != greatest)
        checks.append(Check(check.fault, jnp.where(has_two, is_a_third, check.bad)))
    positive = jnp.where(has_two, greatest, 1)
    return PositiveRows([labels == positive for labels in arrays], checks, negatives=[])


def position_in(labels: Array, listed: Sequence[Label]) -> Array:
    """Each label's place among the `listed` ones, and `len(listed)` if it is not there."""
    size = len(listed)
    wanted = np.array([as_int32("labels", label) for label in listed], np.int32)
    if np.array_equal(wanted, np.arange(size)):
        return jnp.where((labels >= 0) & (labels < size), labels, size)
    order = np.argsort(wanted).astype(np.int32)
    ordered = jnp.asarray(wanted[order])
    place = jnp.minimum(jnp.searchsorted(ordered, labels, method="scan_unrolled"), size - 1)
    return jnp.where(ordered[place] == labels, jnp.asarray(order)[place], size)
