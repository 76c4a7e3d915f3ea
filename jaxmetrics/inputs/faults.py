"""What can be wrong with a row, and the checks that find it.

Compiled code cannot raise an error. So a check gives a `Check`: a `Fault`, and the entries that
have it. The host later turns the fault of a row that is present into its message.
"""

from dataclasses import dataclass, field
from enum import IntEnum

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.kernels.finite import is_finite
from jaxmetrics.kernels.reductions import sum_each_row
from jaxmetrics.statistics.arithmetic import is_float, is_wide, real

SUM_TOLERANCE = 1.001e-5  # Probabilities may miss a sum of 1 by so much, unless a kind allows more.
TARGET_SUM_TOLERANCE = 2e-2  # Soft targets get more room, as they are often rounded by hand.


class Fault(IntEnum):
    """Of several faults the greatest is reported. `streaming/format.py` pins these numbers."""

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
    TOO_WIDE = 27
    PRED_BAD_SCALE = 28
    PRED_BAD_INTERVAL = 29
    TRUE_SILENT = 30
    PRED_TOO_FEW = 31
    TRUE_BAD_COUNT = 32
    TRUE_GRADED = 33
    TRUE_TOO_MANY = 34
    PRED_BEYOND_RANGE = 35
    TRUE_BEYOND_RANGE = 36
    PRED_NOT_WORD = 37
    TRUE_NOT_WORD = 38
    PRED_OUT_OF_RANGE = 40
    TRUE_OUT_OF_RANGE = 41
    TRUE_NOT_BINARY = 42
    PRED_NOT_INDICATOR = 43
    TRUE_NOT_INDICATOR = 44
    PRED_NOT_LABEL = 45
    TRUE_NOT_LABEL = 46
    TRUE_UNCLEAR_COLUMN = 47
    TRUE_BAD_EVENT = 48
    PRED_BAD_CLUSTER = 49
    PRED_NOT_OUTCOME = 50
    PRED_BAD_AREA = 51
    TRUE_BAD_AREA = 52
    PRED_BACKWARD_BOX = 53
    TRUE_BACKWARD_BOX = 54
    PRED_BAD_BOX = 55
    TRUE_BAD_BOX = 56
    TRUE_BAD_CROWD = 57
    PRED_NOT_TAG = 58
    TRUE_NOT_TAG = 59
    BAD_LOGITS = 60
    PRED_NOT_FINITE = 61
    TRUE_NOT_FINITE = 62
    PRED_BAD_BOX_LABEL = 63
    TRUE_BAD_BOX_LABEL = 64
    PRED_BOX_NOT_FINITE = 65
    TRUE_BOX_NOT_FINITE = 66
    FRACTIONAL_WEIGHT = 69
    BAD_WEIGHT = 70
    BAD_MASK = 71
    BAD_DECAY = 72
    HAS_ROWS = 73
    COUNTED_TWICE = 74
    BAD_GROUP = 80

    def message(self, true: str, pred: str) -> str:
        """The cause and the remedy, with the arguments called by the given names."""
        if self.name in _CAUSES:
            cause = _CAUSES[self.name]
        else:
            cause = _CAUSES[self.name.removeprefix("TRUE_").removeprefix("PRED_")]
        return cause.format(true if self.is_in_truth else pred)

    @property
    def is_in_truth(self) -> bool:
        return self.name.startswith("TRUE")

    def argument(self, true: str, pred: str) -> str | None:
        """The argument that holds the bad value, given what the truth and prediction are called."""
        if self in _OTHER_ARGUMENTS:
            return _OTHER_ARGUMENTS[self]
        if self.is_in_truth:
            return true
        if self.name.startswith("PRED") or self is Fault.BAD_LOGITS:
            return pred
        return None


# The faults that lie in neither the truth nor the prediction.
_OTHER_ARGUMENTS = {
    Fault.TRUE_BAD_COUNT: "num_relevant",
    Fault.TRUE_TOO_MANY: "num_relevant",
    Fault.FRACTIONAL_WEIGHT: "sample_weight",
    Fault.BAD_WEIGHT: "sample_weight",
    Fault.BAD_MASK: "where",
    Fault.BAD_GROUP: "groups",
}


FILL_IN = (
    "If the model gave no answer there, fill in the one that would then be used. To leave such "
    "rows out would flatter the model."
)
_BACKWARD_BOX = (
    "{} holds a box that ends before it starts: its corners are in the wrong order, or its width "
    "or height is negative. Is format= right?"
)
_MARK_PADDING = "Give padding a label of -1."
# The message of each fault, where {} stands for the argument. A key without TRUE_ or PRED_ serves
# the faults of both arguments, unless one of them has an entry under its whole name.
_CAUSES = {
    "UNDIAGNOSED": "The inputs hold a bad value.",
    "NOT_NORMALISED": "{} must hold probabilities that sum to 1 in each row, not logits.",
    "NOT_POSITIVE": "{} holds a zero or negative value, outside this metric's domain.",
    "NEGATIVE": "{} holds a negative value, outside this metric's domain.",
    "NOT_ABOVE_MINUS_ONE": "{} holds a value of -1 or less, whose logarithm is undefined.",
    "NOT_PROBABILITY": (
        "{} must hold probabilities, but has a value outside [0, 1]. Are these logits? Most "
        "metrics take those as logits=."
    ),
    "TRUE_NOT_PROBABILITY": (
        "{} must hold probabilities, but has a value outside [0, 1]. Mask padding with where=. "
        "kl_divergence takes logits there with true_logits=True."
    ),
    "TOO_WIDE": (
        "The data hold integers that would be rounded as floats. Subtract an offset, or if they "
        "are 32 bits wide, turn on jax_enable_x64."
    ),
    "BAD_SCALE": "{} is (mean, scale), but holds a scale that is zero or negative.",
    "BAD_INTERVAL": "{} is (low, high), but holds a low end above its high end.",
    "BAD_BOX": f"{_BACKWARD_BOX} Mask padding with where=.",
    "BACKWARD_BOX": f"{_BACKWARD_BOX} {_MARK_PADDING}",
    "BOX_NOT_FINITE": (
        f"{{}} holds NaN or infinity in a box's coordinates, or NaN in a score. {_MARK_PADDING}"
    ),
    "BAD_BOX_LABEL": (
        "{} holds a box whose label is NaN, no whole number or out of range: it must be from 0 to "
        f"num_classes - 1. {_MARK_PADDING}"
    ),
    "BAD_AREA": "{} holds an area that is negative, NaN or infinite.",
    "BAD_CROWD": "{}'s crowd must hold only True and False, or 1 and 0.",
    "SILENT": "{} holds a silent signal, which has no ratio. Leave such rows out with where=.",
    "BEYOND_RANGE": (
        "{} holds values far beyond data_range. Put both arguments on one scale, and pass the "
        "range of that, such as data_range=255 for bytes."
    ),
    "NOT_WORD": (
        "{} holds a negative id, a null or another number that is no word. Number the words from "
        "0, and list every id that pads either argument, as in pad=(-100, 0)."
    ),
    "NOT_TAG": (
        "{} holds an id that is no position in tags=, the list of each id's tag. Leave out "
        "padding, such as -100, with where=."
    ),
    "TOO_FEW": "A row of {} has fewer than k samples. Lower k, or leave the row out with where=.",
    "BAD_COUNT": (
        "num_relevant must hold whole numbers, each at least the number of relevant items that its "
        "list holds."
    ),
    "TOO_MANY": "NDCG takes a num_relevant of at most 65,536, unless k is at most that.",
    "GRADED": (
        "{} holds grades other than 0 and 1, and num_relevant does not give those of the missing "
        "items. In its place, add those items to their lists, with a score of -inf."
    ),
    "BAD_CLUSTER": (
        "{} holds a cluster outside -1 to num_clusters - 1. Give the metric a greater "
        "num_clusters=, which by default is num_classes, or in its place give the stream a "
        "capacity=."
    ),
    "NOT_OUTCOME": (
        "{} must hold only True and False, or 1 and 0, for each sample of each problem. Leave out "
        "missing samples with where=."
    ),
    "HAS_ROWS": "A stream that had taken arrays was then given a dict. Give it a dict every time.",
    "COUNTED_TWICE": (
        "all_reduce would count rows once for each device, because every device held them already: "
        "the state had been reduced, restored or filled before. To keep one state for all devices, "
        "call update(..., axis_name=) and no all_reduce. Or start each device from an empty "
        "stream, and merge the earlier state after all_reduce."
    ),
    "OUT_OF_RANGE": (
        "{} holds a label out of range: it must be from 0 to num_classes - 1, or one of `labels` "
        "if they name the columns. Mask padding with where=."
    ),
    "NOT_BINARY": (
        "{} is not binary, or its positive label is unclear. Use 0 and 1, as with labels == "
        "positive, or name the positive one, if the metric takes pos_label=."
    ),
    "NOT_INDICATOR": (
        "{} is a table of labels, so it must hold only 0 and 1, not scores or NaN. If it holds a "
        "class for each token or pixel, count the axes of those with sample_ndim=, such as "
        "sample_ndim=2. Leave out missing entries with where=."
    ),
    "NOT_LABEL": (
        "{} must hold class labels, but has a continuous value, NaN or an integer beyond 32 bits. "
        "Are these scores? Leave out rows that have no label with where=."
    ),
    "PRED_NOT_LABEL": (
        "{} must hold class labels, but has a continuous value, NaN or an integer beyond 32 bits. "
        f"A metric of classes takes scores as logits= or y_proba=. {FILL_IN}"
    ),
    "UNCLEAR_COLUMN": (
        "{} holds labels out of range for telling which class the model's output is for. Number "
        "the two classes 0 and 1, or pass the positive class's column alone, with pos_label=."
    ),
    "BAD_EVENT": "The event indicator must hold only True and False, or 1 and 0.",
    "BAD_LOGITS": "{} holds NaN, or a softmax row with +inf or nothing but -inf.",
    "PRED_NOT_FINITE": f"{{}} holds NaN or infinity. {FILL_IN}",
    "TRUE_NOT_FINITE": "{} holds NaN or infinity. Leave out missing entries with where=.",
    "FRACTIONAL_WEIGHT": (
        "The Rand scores, fowlkes_mallows_score, pair_confusion_matrix and "
        "adjusted_mutual_info_score count rows, so sample_weight must hold whole numbers."
    ),
    "BAD_WEIGHT": "sample_weight holds a negative value, NaN or infinity.",
    "BAD_MASK": (
        "where must be boolean, or hold only 0 and 1. It is a mask, not a list of row numbers; "
        "weights go in sample_weight=."
    ),
    "BAD_DECAY": "The stream was decayed by a factor outside [0, 1].",
    "BAD_GROUP": "groups holds a value outside 0 to num_groups - 1.",
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Check:
    """A fault, and the entries that have it. Rows are on the first axis."""

    fault: Fault = field(metadata={"static": True})
    bad: Array

    @property
    def rows(self) -> Array:
        """For each row, whether any of its entries is bad."""
        return self.bad.any(tuple(range(1, self.bad.ndim)))


Checked = tuple[Array, list[Check]]  # A converted array, and the checks on what it was made from.


def finite(x: Array, fault: Fault) -> list[Check]:
    """The check for NaN and infinity, which only floats need."""
    return [Check(fault, ~is_finite(x))] if is_float(x) else []


def rankable(x: Array, fault: Fault = Fault.PRED_NOT_FINITE) -> list[Check]:
    """The check for NaN alone. The infinities are simply the lowest and the highest score."""
    return [Check(fault, jnp.isnan(x))] if is_float(x) else []


def finite_or_ruled_out(x: Array) -> list[Check]:
    """The check for NaN and +inf. A score of -inf is allowed, and rules its class out."""
    return [Check(Fault.PRED_NOT_FINITE, ~(x < jnp.inf))] if is_float(x) else []


def exact_as_float(x: Array) -> list[Check]:
    """The check for integers that would be rounded as floats."""
    return [Check(Fault.TOO_WIDE, real(x).astype(x.dtype) != x)] if is_wide(x) else []


def probabilities(x: Array, fault: Fault = Fault.PRED_NOT_PROBABILITY) -> list[Check]:
    """The checks that each entry is from 0 to 1."""
    if x.dtype == bool:
        return []
    not_finite = Fault.TRUE_NOT_FINITE if fault.is_in_truth else Fault.PRED_NOT_FINITE
    return [*finite(x, not_finite), Check(fault, (x < 0) | (x > 1))]


def normalised(x: Array, tolerance: float = SUM_TOLERANCE) -> Check:
    """The check that each row sums to 1, allowing for the precision in which it came."""
    eps = float(jnp.finfo(x.dtype).eps) if is_float(x) else 0
    return Check(Fault.PRED_NOT_NORMALISED, abs(real(x).sum(1) - 1) > max(tolerance, 2 * eps))


def distributions(y_true: Array) -> list[Check]:
    """The checks on one-hot or soft truth."""
    return [
        *probabilities(y_true, Fault.TRUE_NOT_PROBABILITY),
        Check(Fault.TRUE_NOT_NORMALISED, abs(real(y_true).sum(1) - 1) > TARGET_SUM_TOLERANCE),
    ]


def logits(z: Array, softmax: bool) -> list[Check]:
    """A sigmoid takes either infinity. A softmax takes -inf, beside something finite."""
    if not is_float(z):
        return []
    if not softmax:
        return [Check(Fault.BAD_LOGITS, jnp.isnan(z))]
    num_nan_or_infinite, num_possible = sum_each_row(~(z < jnp.inf), z > -jnp.inf)
    return [Check(Fault.BAD_LOGITS, (num_nan_or_infinite > 0) | (num_possible == 0))]


def as_labels(x: Array, fault: Fault) -> Checked:
    """Labels as int32. Floats pass if they are whole."""
    labels = x.astype(jnp.int32)
    if is_float(x):
        x = real(x)
        return labels, [Check(fault, (x != jnp.round(x)) | (jnp.abs(x) >= 2.0**31))]
    if np.can_cast(x.dtype, np.int32):
        return labels, []
    has_lost_digits = labels.astype(x.dtype) != x
    has_changed_sign = (labels < 0) != (x < 0)
    return labels, [Check(fault, has_lost_digits | has_changed_sign)]


def within(labels: Array, size: int, fault: Fault) -> Checked:
    """Labels that are safe to index with, and the check that they were so already."""
    return jnp.clip(labels, 0, size - 1), [Check(fault, (labels < 0) | (labels >= size))]


def as_indicator(x: Array, fault: Fault) -> Checked:
    """Booleans, and the check that the entries were 0 or 1."""
    if x.dtype == bool:
        return x, []
    return x == 1, [Check(fault, (x != 0) & (x != 1))]
