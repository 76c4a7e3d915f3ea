"""What can be wrong with a row."""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Fault(IntEnum):
    """Of several faults the greatest is reported. Streams store these numbers: never change one."""

    UNDIAGNOSED = 1
    PRED_NOT_NORMALISED = 10
    TRUE_NOT_NORMALISED = 11
    PRED_NOT_POSITIVE = 20
    TRUE_NOT_POSITIVE = 21
    TRUE_NEGATIVE = 22
    PRED_NOT_ABOVE_MINUS_ONE = 23
    TRUE_NOT_ABOVE_MINUS_ONE = 24
    PRED_NOT_PROBABILITY = 25
    TRUE_NOT_PROBABILITY = 26
    PRED_TOO_WIDE = 27
    PRED_OUT_OF_RANGE = 40
    TRUE_OUT_OF_RANGE = 41
    TRUE_NOT_BINARY = 42
    PRED_NOT_INDICATOR = 43
    TRUE_NOT_INDICATOR = 44
    PRED_NOT_LABEL = 45
    TRUE_NOT_LABEL = 46
    BAD_LOGITS = 60
    PRED_NOT_FINITE = 61
    TRUE_NOT_FINITE = 62
    BAD_WEIGHT = 70
    BAD_GROUP = 80

    def message(self, true: str, pred: str) -> str:
        """The cause, with the arguments called by the given names."""
        subject = true if self.name.startswith("TRUE") else pred
        return _CAUSES[self.name.removeprefix("TRUE_").removeprefix("PRED_")].format(subject)


_CAUSES = {
    "UNDIAGNOSED": "The inputs hold a bad value.",
    "NOT_NORMALISED": "{} must hold probabilities that sum to 1 in each row.",
    "NOT_POSITIVE": "{} holds a zero or negative value, outside this metric's domain.",
    "NEGATIVE": "{} holds a negative value, outside this metric's domain.",
    "NOT_ABOVE_MINUS_ONE": "{} holds a value of -1 or less, whose logarithm is undefined.",
    "NOT_PROBABILITY": (
        "{} must hold probabilities, but has a value outside [0, 1]. Are these logits?"
    ),
    "TOO_WIDE": "{} holds an integer that the stream's floats cannot keep exactly.",
    "OUT_OF_RANGE": (
        "{} holds a label out of range: it must be from 0 to num_classes - 1, or one of `labels` "
        "if they name the columns. Mask padding with where=."
    ),
    "NOT_BINARY": (
        "{} is not binary, or its positive label is unclear. Use 0 and 1, or -1 and 1, or name the "
        "positive one with pos_label= or labels=."
    ),
    "NOT_INDICATOR": "{} is a table of labels, so it must hold only 0 and 1, not scores or NaN.",
    "NOT_LABEL": (
        "{} must hold class labels, but has a continuous value, NaN or an integer beyond 32 bits. "
        "Are these scores?"
    ),
    "BAD_LOGITS": "{} holds NaN, or a softmax row with +inf or nothing but -inf.",
    "NOT_FINITE": "{} holds NaN or infinity.",
    "BAD_WEIGHT": "sample_weight holds a negative value, NaN or infinity.",
    "BAD_GROUP": "groups holds a value outside 0 to num_groups - 1.",
}


class Check(NamedTuple):
    """A fault, and the entries that have it. Rows are on the first axis."""

    fault: Fault
    bad: Array

    @property
    def rows(self) -> Array:
        return self.bad.any(tuple(range(1, self.bad.ndim)))


def finite(x: Array, fault: Fault) -> list[Check]:
    """The check for NaN and infinity, which only floats need."""
    return [Check(fault, ~jnp.isfinite(x))] if jnp.issubdtype(x.dtype, jnp.floating) else []


def log1p_domain(y_true: Array, y_pred: Array) -> list[Check]:
    return [
        Check(Fault.TRUE_NOT_ABOVE_MINUS_ONE, y_true <= -1),
        Check(Fault.PRED_NOT_ABOVE_MINUS_ONE, y_pred <= -1),
    ]


def tweedie_domain(y_true: Array, y_pred: Array, power: float | Array) -> list[Check]:
    """The support of the Tweedie distribution, which shrinks as the power grows."""
    limits = (
        (power != 0, Fault.PRED_NOT_POSITIVE, y_pred <= 0),
        (power >= 1, Fault.TRUE_NEGATIVE, y_true < 0),
        (power >= 2, Fault.TRUE_NOT_POSITIVE, y_true <= 0),
    )
    return [Check(fault, bad & applies) for applies, fault, bad in limits if applies is not False]


def gain_domain(y_true: Array, y_pred: Array) -> list[Check]:
    return [Check(Fault.TRUE_NEGATIVE, y_true < 0)]
