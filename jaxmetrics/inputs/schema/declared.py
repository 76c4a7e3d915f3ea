"""The classes that a stream was told beforehand, and its metrics' options among them."""

from collections.abc import Sequence

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.kinds.kind import ClassKind, InputKind
from jaxmetrics.inputs.schema.label_lists import is_numbering, preview
from jaxmetrics.inputs.schema.positive import numbered_options
from jaxmetrics.inputs.schema.schema import ClassOptions, Numbering
from jaxmetrics.inputs.types import Label, Names


def number_of(label: Label | None, classes: Sequence[Label | None]) -> int | None:
    """A label's place among the classes. One that is none of them comes after them all."""
    if label is None:
        return None
    return [*classes, label].index(label)


def holds_declared_labels(argument: Argument, classes: Names) -> bool:
    """Whether a batch holds the stream's own labels, and not positions among them."""
    if not argument.on_host:
        return False
    numbers_are_positions = isinstance(classes[0], str | bytes) or is_numbering(classes)
    if numbers_are_positions and not argument.is_text:
        return False
    strays = sorted(set(argument.classes).difference(classes))
    if strays:
        raise argument.error_about(
            strays,
            f"{argument.name} holds {preview(strays)}, but the stream's classes are "
            f"{preview(classes)}. List every class in classes=, or leave out such rows with "
            "where=.",
        )
    return True


def options_among(classes: Names, kind: InputKind) -> ClassOptions:
    """A metric's options that name labels, with positions among a stream's classes in their place.

    They enter the fingerprint of a stored stream, so what this gives must never change.
    """
    if not isinstance(kind, ClassKind):
        return {}
    _require_labels_among(classes, kind)
    if kind.multilabel:
        return {"labels": tuple(map(classes.index, kind.labels))} if kind.labels else {}

    numbering = Numbering(
        classes=classes,
        known=classes,
        order=classes,
        score_width=len(classes) if kind.takes_scores else None,
        has_column_for_each=len(classes) > 2,
        has_named_columns=True,
    )
    if kind.takes_scores:  # The stream's classes give the order of the columns.
        kind = kind.but_with(labels=None)
    options = numbered_options(kind.options_for(numbering), classes, kind.offered)
    options.pop("num_classes", None)
    if kind.pos_label is None:  # The second class is the positive one anyway.
        options.pop("pos_label", None)
    elif "pos_label" not in options and kind.named_positive not in (None, 1):
        options["pos_label"] = number_of(kind.pos_label, classes)
    return options


def _require_labels_among(classes: Names, kind: ClassKind) -> None:
    if not kind.labels:
        return
    strays = [label for label in kind.labels if label not in classes]
    if strays:
        raise ValueError(f"labels holds {preview(strays)}, not among classes={preview(classes)}.")
    if kind.takes_scores and kind.labels != classes:
        raise ValueError("The stream's classes= give the order of the columns. Leave out labels=.")


def with_labels_for_positions(kind: ClassKind, classes: Names) -> ClassKind:
    """The reverse of `options_among`, for comparing a stream's options with a column's name."""
    positive = kind.pos_label
    if kind.named_positive is not None:
        positive = classes[int(kind.named_positive)]
    labels = kind.labels
    if labels:
        labels = tuple(classes[int(position)] for position in labels)
    return kind.but_with(pos_label=positive, labels=labels)
