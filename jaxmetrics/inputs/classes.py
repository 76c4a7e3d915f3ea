"""Which classes a call's labels are, and which of them a model's columns are for."""

from collections.abc import Sequence

import jax
import numpy as np

from jaxmetrics.inputs.arguments import Arguments, Schema, first_array, is_traced
from jaxmetrics.inputs.host import Argument, preview, union
from jaxmetrics.inputs.kind import ClassKind, Found, InputKind, Shapes, width_of
from jaxmetrics.inputs.names import (
    classes_named,
    is_numbering,
    numbers_named,
    places_of,
    require_same_spelling,
    require_unrelated,
)
from jaxmetrics.inputs.shapes import alike
from jaxmetrics.inputs.types import MAX_CLASSES, Label, Names


def find(
    kind: InputKind,
    inputs: Sequence[InputKind],
    held: Arguments,
    shapes: Shapes,
    declared: Schema | None,
    on_host: bool,
) -> Found | None:
    """The classes, unless this kind takes no labels, or takes them as the numbers that they are."""
    if not isinstance(kind, ClassKind) or held.y_true is None:
        return None
    truths, pred = jax.tree.leaves(held.y_true), first_array(held.y_pred)
    listed = declared and declared.classes
    is_named = any(x.is_text for x in (*truths, pred)) or len(pred.columns or ()) > 1
    if not (labelled := kind.labelled(shapes, is_named or bool(listed))):
        return None
    arrays, tail = truths + [pred] * (labelled == 2), shapes.predictions[0]
    width = None if labelled == 2 else width_of(tail)
    kinds = [x for x in inputs if isinstance(x, ClassKind)]
    if listed:
        coded = is_declared(truths[0], listed), labelled == 2 and is_declared(pred, listed)
        return Found(listed, listed, None, width, bool(tail), coded=coded)
    if declared or (not on_host and _are_positions(arrays, pred, width, held.where)):
        _require_numbers(kind, arrays, declared is not None)
        if width is None or not (tail and pred.columns):
            return None
        classes = _by_position(kinds, pred)
        return Found(classes, (), None, width, True, _are_named(classes, pred), (False, False))
    order = _declared_order(arrays) if kind.uses_class_order else None
    if width is None:
        return Found(seen := _of_labels(kind, arrays), seen, order)
    found, known = of_columns(kinds, truths[0], pred, width)
    require_same_spelling(known, [kind.pos_label])
    return Found(found, known, order, width, bool(tail), _are_named(found, pred), (True, False))


def _of_labels(kind: ClassKind, arrays: Sequence[Argument]) -> list[Label]:
    seen = union(*(x.classes for x in arrays))
    if seen and isinstance(seen[0], str | bytes) and kind.compares_spelling:
        truth = arrays[0]
        listed = {*(kind.labels or ()), *((truth.parts.declared and truth.parts.categories) or ())}
        require_same_spelling(truth.classes, set(seen) - listed)
        if not set(kind.labels or ()).issuperset(seen):
            require_same_spelling(seen, [*(kind.labels or ()), kind.pos_label])
    return seen


def _are_named(classes: Sequence[Label | None], scores: Argument) -> bool:
    if len(names := scores.columns or ()) < 2:
        return False
    if places_of(classes, names) is None:
        require_unrelated([x for x in classes if x is not None], names, scores.name)
        return False
    return True


def is_declared(x: Argument, classes: Names) -> bool:
    """Whether it holds a stream's declared labels, and not positions among them."""
    if not x.on_host or (
        not x.is_text and (isinstance(classes[0], str | bytes) or is_numbering(classes))
    ):
        return False
    if strays := sorted(set(x.classes).difference(classes)):
        raise ValueError(
            f"{x.name} holds {preview(strays)}, but the stream's classes are {preview(classes)}. "
            "List every class in classes=, or leave out such rows with where=."
        )
    return True


def _are_positions(
    arrays: Sequence[Argument], pred: Argument, width: int | None, where: object
) -> bool:
    """Beside JAX arrays, labels that can be the classes' own numbers are taken for those."""
    if not all(x.on_host for x in arrays):
        return True
    if any(x.is_text or (x.order and x.has_own_order) for x in arrays):
        return False
    if not pred.on_host or is_traced(where):
        return True
    limit = width if width and not alike(pred.shape, arrays[0].shape) else MAX_CLASSES
    if (named := numbers_named(pred.columns)) and not is_numbering(sorted(named)):
        return False
    return not any(np.any((y < 0) | (y >= limit)) for y in (x.kept(x.numbers()) for x in arrays))


def _require_numbers(kind: ClassKind, arrays: Sequence[Argument], in_stream: bool) -> None:
    """Text and categories must mean no more than the numbers that they hold."""
    for x in arrays:
        is_ordered = x.order and x.has_own_order and kind.uses_class_order
        if is_ordered or (x.is_text and any(isinstance(y, str | bytes) for y in x.distinct[0])):
            held = f"categories in the order {preview(x.order or ())}" if is_ordered else "text"
            raise ValueError(
                f"{x.name} holds {held}, but "
                + (
                    "the stream numbers its classes from 0. Name them with classes=[...]."
                    if in_stream
                    else "the JAX array beside it holds numbers. Number the classes from 0 in both."
                )
            )


def of_columns(
    kinds: Sequence[ClassKind], truth: Argument, scores: Argument, width: int
) -> tuple[Sequence[Label | None], Sequence[Label]]:
    """The sorted classes of a model's columns, and those of them that occur or are named."""
    seen = truth.classes
    if listed := next((x.labels for x in kinds if len(x.labels or ()) == width), None):
        return (both := union(seen, listed)), both
    if len(scores.columns or ()) == width and (by_name := classes_named(seen, scores.columns)):
        return by_name, by_name
    named = {x for kind in kinds for x in (kind.named_positive, kind.column_class)} - {None}
    if set(seen) <= set(range(width)) and (width > 2 or named <= {0, 1} or len(seen) == 2):
        classes: Sequence[Label | None] = range(width)
    elif len(seen) == 1 and width == 2:
        same_type = (
            x for x in named if isinstance(x, str | bytes) == isinstance(seen[0], str | bytes)
        )
        other = next((x for x in same_type if x != seen[0]), 1 if seen[0] == -1 else None)
        classes = [None, *seen] if other is None else union(seen, [other])
    else:
        classes = seen
    declared = [x for x in truth.order or () if x in seen]
    if declared and declared != seen and (not named or not alike(truth.shape, scores.shape)):
        raise ValueError(
            f"{truth.name} is ordered as {preview(declared)}, but sorted its classes are "
            f"{preview(seen)}, and {scores.name} does not say which order it has. Name its columns "
            "in a data frame, or pass the sorted labels=, or for one column pos_label=."
        )
    return classes, seen


def _by_position(kinds: Sequence[ClassKind], scores: Argument) -> Sequence[Label]:
    """The classes of named columns, where the labels are numbers that stay as they are."""
    width, named = scores.shape[-1], numbers_named(scores.columns)
    if listed := next((x.labels for x in kinds if len(x.labels or ()) == width), None):
        return sorted(listed)
    if named is None or set(named) == set(range(width)):
        return range(width)
    if width == 2 and ({x.pos_label for x in kinds} & set(named) or set(named) == {-1, 1}):
        return sorted(named)
    raise ValueError(
        f"The columns of {scores.name} are called {preview(scores.columns or ())}, but in JAX "
        "arrays and streams the classes are numbered from 0. List them in labels=, or in the "
        "stream's classes=, or pass .to_numpy() if the positions are right."
    )


def _declared_order(arrays: Sequence[Argument]) -> Names | None:
    """The order of the classes, if some of the arrays are ordered categories."""
    orders = {x.order for x in arrays if x.order is not None}
    if not orders:
        return None
    longest = max(orders, key=len)
    if any(order != tuple(x for x in longest if x in order) for order in orders):
        raise ValueError(
            "The two arguments order their categories differently. Give the order in labels=."
        )
    if strays := [label for x in arrays for label in x.classes if label not in longest]:
        raise ValueError(
            f"The labels {preview(strays)} are not among the ordered categories "
            f"{preview(longest)}. Give the order of all classes in labels=."
        )
    return longest


def in_numbers(inputs: InputKind, found: Found) -> tuple[dict[str, object], Names]:
    """A metric's options with the classes' numbers for labels, and the classes that it scores.

    A label that is not among the classes gets a number past them.
    """
    assert isinstance(inputs, ClassKind)
    options = inputs.settled(found)
    listed, positive = options.get("labels"), options.get("pos_label")
    if listed is not None or positive is not None:
        place = {label: i for i, label in enumerate(found.classes)}
        if positive is not None:
            options["pos_label"] = place.setdefault(positive, len(place))
        if listed is not None:
            options["labels"] = tuple(place.setdefault(label, len(place)) for label in listed)
    return {k: x for k, x in options.items() if k in inputs.offered}, tuple(listed or found.classes)


def as_declared(kind: InputKind, classes: Names) -> dict[str, object]:
    """The options that name labels, with positions among a stream's classes in their place."""
    if not isinstance(kind, ClassKind):
        return {}
    if kind.labels and (strays := [x for x in kind.labels if x not in classes]):
        raise ValueError(f"labels holds {preview(strays)}, not among classes={preview(classes)}.")
    if kind.labels and kind.takes_scores and kind.labels != classes:
        raise ValueError("The stream's classes= give the order of the columns. Leave out labels=.")
    if kind.multilabel:
        return {"labels": tuple(map(classes.index, kind.labels))} if kind.labels else {}
    width = len(classes) if kind.takes_scores else None
    found = Found(classes, classes, classes, width, len(classes) > 2, has_names=True)
    options = in_numbers(kind.but_with(labels=None) if width else kind, found)[0]
    if kind.pos_label is None:  # The second class is the positive one anyway.
        options.pop("pos_label", None)
    elif "pos_label" not in options and kind.named_positive not in (None, 1):
        options["pos_label"] = [*classes, kind.pos_label].index(kind.pos_label)
    return {k: x for k, x in options.items() if k != "num_classes"}
