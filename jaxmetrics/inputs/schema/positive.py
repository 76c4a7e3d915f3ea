"""Which class is positive, and which column of a binary model's output is read for it.

`positive_class` has the rule. The first of these that applies gives the positive class:

1. The class that the options name: `pos_label`, which is 1 by default for F1 and its like, or the
   second of `labels` for a metric that takes those as (negative, positive).
2. The class that a single column of scores is for (see `single_column.py`).
3. For a metric of scores, the greater of its two `labels`.
4. 1, if the labels are 0 and 1, or -1 and 1.
5. The `Default` that the kind passes, which may depend on whether one class occurs or two: see
   `options_for` in `kinds/class_scores.py` and `kinds/labels.py`.

It is asked twice. On the host a kind's `options_for` asks it about the user's own labels, and the
answer becomes the metric's `pos_label`, as a number. In the trace a kind's `read` asks through
`positive_number`, and gets that number back.

The labels in JAX arrays and in a stream's batches cannot be seen. If 1 to 3 give nothing there, a
stream or a `Default.REFUSE` takes the label 1, and the trace checks that every label is -1, 0 or 1.
Any other takes the greater label that the trace finds. A stream with `classes=` has numbered those,
so its label 1 is the second of them.

All of this is plain Python. `kinds/two_classes.py` applies the answers to the arrays.
"""

from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from jaxmetrics.inputs.schema.label_lists import preview, union
from jaxmetrics.inputs.schema.schema import ClassOptions
from jaxmetrics.inputs.types import INT_MIN, Form, Label, Listed, Shape

if TYPE_CHECKING:
    from jaxmetrics.inputs.kinds.kind import ClassKind


class Default(Enum):
    """Which label is positive if nothing names one, and they are not 0 and 1, or -1 and 1."""

    REFUSE = auto()  # The result depends on the choice, as that of average precision does.
    GREATER_NUMBER = auto()  # The greater of two numbers, but text is refused: Brier's score.
    GREATER = auto()  # The greater of any two labels, as in ROC AUC and the log loss.
    ONE = auto()  # The label 1, although it does not occur. Every row is then negative.


def positive_class(
    kind: "ClassKind", default: Default, seen: Sequence[Label] | None = None
) -> Label | None:
    """The positive label, given the sorted labels that were `seen`, which only the host knows.

    Without them the answer may be None: the greater label, which must be found in the JAX arrays.
    A stream cannot offer that, because a batch may show only one of the two.
    """
    named = _named_class(kind)
    if named is not None:
        _require_among(named, seen or ())
        return named
    if kind.two_labels is not None:
        return max(kind.two_labels)
    if seen is None:
        return 1 if default is Default.REFUSE or kind.stream else None
    return _default_class(kind, default, seen)


def _named_class(kind: "ClassKind") -> Label | None:
    return kind.column_class if kind.named_positive is None else kind.named_positive


def _require_among(named: Label, seen: Sequence[Label]) -> None:
    """Rows that are all of one class may be all negative, so only two or more can show a slip."""
    are_texts = isinstance(named, str | bytes) and any(isinstance(x, str | bytes) for x in seen[:1])
    if are_texts:
        union(seen, [named])  # A label in bytes would never be found among str, nor the reverse.
    if len(union(seen)) > 1 and named not in seen:
        raise ValueError(f"pos_label={named!r} is not among the labels {preview(seen)}.")


def _default_class(kind: "ClassKind", default: Default, seen: Sequence[Label]) -> Label:
    are_conventional = set(seen) <= {0, 1} or set(seen) <= {-1, 1}
    if are_conventional or default is Default.ONE:
        return 1
    is_text = isinstance(seen[0], str | bytes)
    if default is Default.GREATER or (default is Default.GREATER_NUMBER and not is_text):
        return seen[-1]
    if "pos_label" in kind.offered:
        advice = "Say which is positive with pos_label=."
    else:
        advice = "Pass booleans in its place, which are True for the positive class."
    raise ValueError(f"{kind.true_name} holds {preview(seen)}. {advice}")


def class_to_cut(kinds: Sequence["ClassKind"], form: Form, prediction_tail: Shape) -> Label | None:
    """Metrics that share two columns and a threshold cut the one that they call positive."""
    if form is None or prediction_tail != (2,):
        return None
    if all(kind.threshold_option is None for kind in kinds):
        return None
    named = {kind.named_positive for kind in kinds} - {None}
    return named.pop() if len(named) == 1 else None


def numbered_options(
    options: ClassOptions, classes: Sequence[Label | None], offered: Collection[str]
) -> ClassOptions:
    """Those of the options that the metric offers, with the classes' numbers for their labels.

    A label that is not among the classes gets a number past them.
    """
    numbered = options.copy()
    positive = options.get("pos_label")
    listed = options.get("labels")
    if positive is not None or listed is not None:
        numbers = {label: number for number, label in enumerate(classes)}
        if positive is not None:
            numbered["pos_label"] = numbers.setdefault(positive, len(numbers))
        if listed is not None:
            numbered["labels"] = tuple(numbers.setdefault(label, len(numbers)) for label in listed)
    for name in options:
        if name not in offered:
            del numbered[name]  # type: ignore[misc]
    return numbered


class PositiveNumber(NamedTuple):
    """How traced code tells the positive rows, and which labels it allows."""

    number: int | None  # None: the greater of the two labels that the arrays hold.
    allowed: Listed  # The only labels that may occur, if the metric lists them.
    is_named: bool  # If it is neither listed nor named, only -1, 0 and 1 are clear.

    @property
    def is_true(self) -> bool:
        """Whether a boolean truth is True in the positive rows, and needs no check."""
        return self.number in (1, None) and not self.allowed


def positive_number(kind: "ClassKind", default: Default) -> PositiveNumber:
    allowed = kind.two_labels
    if allowed is not None:
        allowed = tuple(as_int32("labels", label) for label in allowed)
    positive = positive_class(kind, default)
    return PositiveNumber(
        number=None if positive is None else as_int32("pos_label", positive),
        allowed=allowed,
        is_named=_named_class(kind) is not None,
    )


def as_int32(option: str, label: Label) -> int:
    """A label that an option names, as the integer that it must be beside JAX arrays."""
    if isinstance(label, str | bytes) or label != int(label):
        raise TypeError(
            f"{option} holds {label!r}, but labels in JAX arrays are integers or bools."
        )
    if not INT_MIN <= label < -INT_MIN:
        raise ValueError(
            f"{option} holds {label!r}, which does not fit in the int32 of labels in JAX arrays "
            "and streams. Number the classes from 0, or call the metric on host arrays without "
            "num_classes=."
        )
    return int(label)


class BinaryColumn(NamedTuple):
    """How a binary model's output, of one column or of two, is read for the class that is wanted.

    A JAX array shows the order of its labels only row by row. So the choice may rest on an
    assumption about them, which traced code checks: no label is below `least` or above `greatest`.
    """

    position: int = 1  # Of two columns, the one that is read.
    is_turned: bool = False  # Whether what is read is for the other class than the wanted one.
    least: int | None = None
    greatest: int | None = None


def column_for_positive(kind: "ClassKind", has_two_columns: bool) -> BinaryColumn:
    """How to read the positive class's score."""
    # Whatever the kind's own default is, a class that nothing names is the greater of two.
    positive = positive_class(kind, Default.GREATER)
    if has_two_columns:
        return _of_two_columns(positive, kind.two_labels)
    if kind.form is None:  # A metric's own argument is for its positive class.
        return BinaryColumn()
    column_class = 1 if kind.column_class is None else kind.column_class
    if positive == column_class:
        return BinaryColumn()
    if kind.named_positive is not None:
        # The metric wants the other class, and "the other" is clear only among 0 and 1.
        return BinaryColumn(is_turned=True, least=0, greatest=1)
    if kind.two_labels:  # The column is for the greater of the two, which is positive.
        return BinaryColumn()
    # Nothing names a class, so 1 is sure to be the greater label only beside -1 or 0.
    return BinaryColumn(least=-1, greatest=1)


def _of_two_columns(positive: Label | None, two_labels: Listed) -> BinaryColumn:
    """The columns are in the sorted order of the labels.

    Unless both are listed, a positive label of 0 or less is taken to be the lesser, and any other
    the greater.
    """
    if two_labels is not None:
        return BinaryColumn(position=1 if positive == max(two_labels) else 0)
    if positive is None:
        return BinaryColumn()
    label = as_int32("pos_label", positive)
    if label > 0:
        return BinaryColumn(position=1, greatest=label)
    return BinaryColumn(position=0, least=label)


def column_to_decide_positive(kind: "ClassKind", has_two_columns: bool) -> BinaryColumn:
    """How a binary metric of labels decides whether a row is positive."""
    positives_column = column_for_positive(kind, has_two_columns)
    if not has_two_columns:
        return positives_column
    position = _position_to_cut(kind)
    is_turned = position != positives_column.position
    return positives_column._replace(position=position, is_turned=is_turned)


def column_to_decide_class_1(kind: "ClassKind", has_two_columns: bool) -> BinaryColumn:
    """How a metric that counts by class decides whether a row is of class 1, and not of class 0."""
    if not has_two_columns:
        return BinaryColumn(is_turned=kind.column_class == 0)
    position = _position_to_cut(kind)
    return BinaryColumn(position=position, is_turned=position == 0)


def _position_to_cut(kind: "ClassKind") -> int:
    """Which of two columns a threshold applies to: that of the class which the metrics name.

    It matters because a score at the threshold counts for the class whose column is cut.
    """
    if kind.threshold_option is None:
        return 1
    named = kind.cut_class if kind.named_positive is None else kind.named_positive
    return 0 if is_lesser(named) else 1


def is_lesser(label: Label | None) -> bool:
    """Whether this is taken to be the lesser of two labels."""
    return isinstance(label, int) and label <= 0
