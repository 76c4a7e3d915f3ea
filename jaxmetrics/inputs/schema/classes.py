"""Which classes a call's labels are, and which of them each column of scores is for."""

from collections.abc import Sequence

import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.converted import Converted
from jaxmetrics.inputs.kinds.kind import ClassKind, InputKind, Labelled, Shapes, alike, width_of
from jaxmetrics.inputs.schema.declared import holds_declared_labels
from jaxmetrics.inputs.schema.label_lists import is_numbering, preview, union
from jaxmetrics.inputs.schema.names import (
    classes_named,
    numbers_named,
    places_of,
    require_same_spelling,
    require_unrelated,
)
from jaxmetrics.inputs.schema.schema import Numbering, Schema
from jaxmetrics.inputs.types import MAX_CLASSES, Label, Listed, Names, Shape


def number_classes(
    kind: InputKind,
    class_kinds: Sequence[ClassKind],
    arguments: Converted,
    shapes: Shapes,
    declared: Schema | None,
    on_host: bool,
) -> Numbering | None:
    """How one metric's labels become numbers. None if it has none, or takes them as they are.

    `class_kinds` are those of all the call's metrics, whose options may name the columns' classes.
    """
    if not isinstance(kind, ClassKind) or arguments.y_true is None:
        return None
    declared_classes = None if declared is None else declared.classes
    labelled = kind.labelled(shapes, bool(declared_classes) or _has_class_names(arguments))
    if labelled is Labelled.NEITHER:
        return None

    tail = shapes.predictions[0]
    if declared_classes:
        return _of_declared_classes(declared_classes, arguments, labelled, tail)
    may_renumber = declared is None and (on_host or not _are_positions(arguments, labelled, tail))
    if not may_renumber:
        _require_numbers(kind, _label_arguments(arguments, labelled), declared is not None)
        return _of_named_columns(class_kinds, arguments.prediction, labelled, tail)
    if labelled is Labelled.BOTH:
        return _of_two_sets_of_labels(kind, _label_arguments(arguments, labelled))
    return _of_labels_and_scores(kind, class_kinds, arguments, tail)


def _has_class_names(arguments: Converted) -> bool:
    prediction = arguments.prediction
    if prediction.is_text or len(prediction.columns or ()) > 1:
        return True
    return any(truth.is_text for truth in arguments.truths)


def _label_arguments(arguments: Converted, labelled: Labelled) -> list[Argument]:
    if labelled is Labelled.BOTH:
        return [*arguments.truths, arguments.prediction]
    return arguments.truths


def _of_declared_classes(
    classes: Names, arguments: Converted, labelled: Labelled, tail: Shape
) -> Numbering:
    """A batch of a stream that was given its classes."""
    has_scores = labelled is Labelled.TRUTH
    return Numbering(
        classes=classes,
        known=classes,
        score_width=width_of(tail) if has_scores else None,
        has_column_for_each=bool(tail),
        encodes_truth=holds_declared_labels(arguments.truths[0], classes),
        encodes_prediction=not has_scores and holds_declared_labels(arguments.prediction, classes),
    )


def _of_two_sets_of_labels(kind: ClassKind, label_arguments: Sequence[Argument]) -> Numbering:
    """True and predicted labels on the host: the classes are all that occur, sorted.

    Listed classes come first, so that their numbers are the same, and one program serves,
    whichever of them the data hold.
    """
    order = _category_order(label_arguments) if kind.uses_class_order else None
    seen = union(*(argument.classes for argument in label_arguments))
    if seen and isinstance(seen[0], str | bytes) and kind.compares_spelling:
        _require_no_slips(kind, label_arguments[0], seen)
    classes = list(dict.fromkeys([*kind.listed_classes, *seen])) if kind.listed_classes else seen
    return Numbering(
        classes=classes, known=seen, order=order, encodes_truth=True, encodes_prediction=True
    )


def _require_no_slips(kind: ClassKind, truth: Argument, seen: Sequence[Label]) -> None:
    """Labels that differ only in case are two classes only if the user has listed both."""
    listed = kind.labels or ()
    categories = truth.parts.categories if truth.parts.declared else None
    require_same_spelling(truth.classes, set(seen).difference(listed, categories or ()))
    if not set(listed).issuperset(seen):
        require_same_spelling(seen, [*listed, kind.pos_label])


def _of_labels_and_scores(
    kind: ClassKind, class_kinds: Sequence[ClassKind], arguments: Converted, tail: Shape
) -> Numbering:
    """True labels on the host, beside scores: the classes are those of the columns."""
    order = _category_order(arguments.truths) if kind.uses_class_order else None
    scores = arguments.prediction
    width = width_of(tail)
    classes, known_classes = classes_of_columns(class_kinds, arguments.truths[0], scores, width)
    require_same_spelling(known_classes, [kind.pos_label])
    return Numbering(
        classes=classes,
        known=known_classes,
        order=order,
        score_width=width,
        has_column_for_each=bool(tail),
        has_named_columns=_are_named_for(classes, scores),
        encodes_truth=True,
    )


def classes_of_columns(
    kinds: Sequence[ClassKind], truth: Argument, scores: Argument, width: int
) -> tuple[Sequence[Label | None], Sequence[Label]]:
    """The sorted classes of a model's columns, and those of them that occur or are named.

    They are given by `labels`, or else by the columns' names, or else by the truth.
    """
    seen = truth.classes
    listed = _labels_of_all_columns(kinds, width)
    if listed:
        classes = union(seen, listed)
        return classes, classes
    if len(scores.columns or ()) == width:
        by_name = classes_named(seen, scores.columns)
        if by_name:
            return by_name, by_name
    named = [label for kind in kinds for label in (kind.named_positive, kind.column_class)]
    positives = {label for label in named if label is not None}
    if not positives or not alike(truth.shape, scores.shape):
        _require_sorted_categories(truth, scores)
    return _classes_of_unnamed_columns(seen, width, positives), seen


def _labels_of_all_columns(kinds: Sequence[ClassKind], width: int) -> Listed:
    for kind in kinds:
        if kind.labels and len(kind.labels) == width:
            return kind.labels
    return None


def _classes_of_unnamed_columns(
    seen: Sequence[Label], width: int, positives: set[Label]
) -> Sequence[Label | None]:
    """The truth may lack some of the classes that the model has columns for."""
    could_count_columns = set(seen) <= set(range(width))
    may_lack_a_named_class = width <= 2 and len(seen) != 2 and not positives <= {0, 1}
    if could_count_columns and not may_lack_a_named_class:
        return range(width)
    if len(seen) == 1 and width == 2:
        return _with_the_absent_class(seen[0], positives)
    return seen


def _with_the_absent_class(label: Label, positives: set[Label]) -> Sequence[Label | None]:
    """Both classes of a binary model, where the truth holds only this one."""
    is_text = isinstance(label, str | bytes)
    for positive in positives:
        if positive != label and isinstance(positive, str | bytes) == is_text:
            return union([label], [positive])
    if label == -1:
        return union([label], [1])
    return [None, label]


def _require_sorted_categories(truth: Argument, scores: Argument) -> None:
    """Unnamed columns could be in the order of the truth's categories, or sorted."""
    seen = truth.classes
    in_order = [label for label in truth.order or () if label in seen]
    if in_order and in_order != seen:
        raise ValueError(
            f"{truth.name} is ordered as {preview(in_order)}, but sorted its classes are "
            f"{preview(seen)}, and {scores.name} does not say which order it has. Name its columns "
            "in a data frame, or pass the sorted labels=, or for one column pos_label=."
        )


def _are_named_for(classes: Sequence[Label | None], scores: Argument) -> bool:
    names = scores.columns or ()
    if len(names) < 2:
        return False
    if places_of(classes, names) is not None:
        return True
    require_unrelated([label for label in classes if label is not None], names, scores.name)
    return False


def _category_order(label_arguments: Sequence[Argument]) -> Names | None:
    """The order of the classes, if some of the arguments are ordered categories."""
    orders = {argument.order for argument in label_arguments if argument.order is not None}
    if not orders:
        return None
    longest = max(orders, key=len)
    for order in orders:
        if order != tuple(label for label in longest if label in order):
            raise ValueError(
                "The two arguments order their categories differently. Give the order in labels=."
            )
    _require_among_categories(label_arguments, longest)
    return longest


def _require_among_categories(label_arguments: Sequence[Argument], categories: Names) -> None:
    seen = [label for argument in label_arguments for label in argument.classes]
    strays = [label for label in seen if label not in categories]
    if strays:
        raise ValueError(
            f"The labels {preview(strays)} are not among the ordered categories "
            f"{preview(categories)}. Give the order of all classes in labels=."
        )


def _are_positions(arguments: Converted, labelled: Labelled, tail: Shape) -> bool:
    """Beside JAX arrays, labels that can be the classes' own numbers are taken for those."""
    label_arguments = _label_arguments(arguments, labelled)
    prediction = arguments.prediction
    if not all(argument.on_host for argument in label_arguments):
        return True
    if any(map(_means_more_than_numbers, label_arguments)):
        return False
    if not prediction.on_host or arguments.has_traced_mask:
        return True
    column_numbers = numbers_named(prediction.columns)
    if column_numbers and not is_numbering(sorted(column_numbers)):
        return False
    return _are_all_below(label_arguments, _most_classes(arguments, labelled, tail))


def _means_more_than_numbers(argument: Argument) -> bool:
    return argument.is_text or bool(argument.order and argument.has_own_order)


def _most_classes(arguments: Converted, labelled: Labelled, tail: Shape) -> int:
    """A column for each class limits the numbers. A single column may be for any two."""
    is_single_column = alike(arguments.prediction.shape, arguments.truths[0].shape)
    if labelled is Labelled.BOTH or is_single_column:
        return MAX_CLASSES
    return width_of(tail)


def _are_all_below(label_arguments: Sequence[Argument], limit: int) -> bool:
    for argument in label_arguments:
        labels = argument.kept(argument.numbers())
        if np.any((labels < 0) | (labels >= limit)):
            return False
    return True


def _require_numbers(kind: ClassKind, label_arguments: Sequence[Argument], in_stream: bool) -> None:
    """Where labels cannot be numbered, text and categories must mean no more than their numbers."""
    if in_stream:
        remedy = "the stream numbers its classes from 0. Name them with classes=[...]."
    else:
        remedy = "the JAX array beside it holds numbers. Number the classes from 0 in both."
    for argument in label_arguments:
        if kind.uses_class_order and argument.order and argument.has_own_order:
            categories = f"categories in the order {preview(argument.order)}"
            raise ValueError(f"{argument.name} holds {categories}, but {remedy}")
        if argument.is_text and any(isinstance(x, str | bytes) for x in argument.distinct[0]):
            raise ValueError(f"{argument.name} holds text, but {remedy}")


def _of_named_columns(
    kinds: Sequence[ClassKind], scores: Argument, labelled: Labelled, tail: Shape
) -> Numbering | None:
    """The labels stay the numbers that they are, but a frame's columns may need sorting."""
    if labelled is Labelled.BOTH or not tail or not scores.columns:
        return None
    classes = _classes_by_number(kinds, scores)
    return Numbering(
        classes=classes,
        known=(),
        score_width=width_of(tail),
        has_column_for_each=True,
        has_named_columns=_are_named_for(classes, scores),
    )


def _classes_by_number(kinds: Sequence[ClassKind], scores: Argument) -> Sequence[Label]:
    width = scores.shape[-1]
    listed = _labels_of_all_columns(kinds, width)
    if listed:
        return sorted(listed)
    numbers = numbers_named(scores.columns)
    if numbers is None or set(numbers) == set(range(width)):
        return range(width)
    has_positive = any(kind.pos_label in numbers for kind in kinds)
    if width == 2 and (has_positive or set(numbers) == {-1, 1}):
        return sorted(numbers)
    raise ValueError(
        f"The columns of {scores.name} are called {preview(scores.columns or ())}, but in JAX "
        "arrays and streams the classes are numbered from 0. List them in labels=, or in the "
        "stream's classes=, or pass .to_numpy() if the positions are right."
    )
