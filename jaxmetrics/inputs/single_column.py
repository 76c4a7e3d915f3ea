"""Which class a single column of scores is for, as its name and the metrics' options say."""

from collections.abc import Sequence
from itertools import product

import jax
import numpy as np

from jaxmetrics.inputs.arguments import Arguments, Schema, first_array
from jaxmetrics.inputs.host import Argument, preview, union
from jaxmetrics.inputs.kind import ClassKind, InputKind, squeezed
from jaxmetrics.inputs.names import lengths_of_run, pieces_of, places_of, spelt, words_of
from jaxmetrics.inputs.types import Label, Names, Shape

# The words that may stand around a class in a name. Only the first kind make a number a class.
_OF_CLASS = {"p", "pr", "prob", "probs", "proba", "probability", "logit", "logits", "class"}
_OF_SCORE = {"score", "pred", "predict", "predicted", "prediction"}
_AROUND = _OF_CLASS | _OF_SCORE | {"is", "of", "y", "label"}


def column_class(
    inputs: Sequence[InputKind], given: Arguments, declared: Schema | None, on_host: bool
) -> Label | None:
    """The class of a single column, if it is not left to each metric.

    This is also where `labels` must agree with the order of unnamed columns.
    """
    kinds = [x for x in inputs if isinstance(x, ClassKind) and x.takes_scores]
    if not kinds:
        return None
    truth = first_array(given.y_true)
    preds = jax.tree.leaves(given.y_pred)
    if tail := squeezed(preds[0].shape[given.sample_ndim :]):
        _require_sorted(kinds, preds[0], tail[-1])
        return None
    listed = declared and declared.classes
    if listed:
        kinds = [_with_labels(x, listed) for x in kinds]
    titled = [x for x in preds if isinstance(x, Argument) and x.title is not None]
    positives = list(dict.fromkeys(x.named_positive for x in kinds if x.named_positive is not None))
    seen: Sequence[Label] | None = listed
    if declared is None and (titled or (on_host and positives and given.form)):
        seen = _classes_in(truth)
    classes = listed or union(seen or (), *(x.labels or () for x in kinds))
    if set(classes) <= {0, 1}:
        classes = [0, 1]
    is_boolean = isinstance(truth, Argument) and truth.is_boolean
    called = {_class_called(x, classes, positives, is_boolean) for x in titled} - {None}
    if declared and not positives and called - {classes[-1]}:
        raise ValueError(
            f"{titled[0].name} is called {titled[0].title!r}, but the stream takes a single column "
            f"for the class {classes[-1]!r}. Pass a column for each class."
        )
    if len(called.union(positives)) > 1 and called:
        raise ValueError(
            f"{titled[0].name} is called after {preview([*called])}, but a single column must be "
            f"for the class {[*positives, *called][0]!r}. If it is not, set pos_label= to the "
            "class that it is for."
        )
    if called:
        column = None if called == {1} and classes == [0, 1] else called.pop()
    else:
        column = _of_output(kinds, positives, seen) if positives and given.form else None
    if column is None and not positives:
        _require_sorted(kinds, preds[0], 2)
    return column


def _classes_in(truth: object) -> list[Label] | None:
    """None where the labels cannot be looked at, or are soft."""
    if not (isinstance(truth, Argument) and truth.on_host):
        return None
    is_soft = not truth.is_text and np.any(truth.kept(truth.numbers()) % 1)
    return None if is_soft else truth.classes


def cut_class(inputs: Sequence[InputKind], pred_tail: Shape) -> Label | None:
    """Metrics that share two columns and a threshold cut the one that some call positive."""
    if pred_tail != (2,) or all(getattr(x, "threshold", None) is None for x in inputs):
        return None
    named = {x.named_positive for x in inputs if isinstance(x, ClassKind)} - {None}
    return named.pop() if len(named) == 1 else None


def _with_labels(kind: ClassKind, classes: Names) -> ClassKind:
    """A stream's metrics hold positions among its classes."""
    positive = kind.pos_label if kind.named_positive is None else classes[int(kind.named_positive)]
    labels = kind.labels and tuple(classes[int(x)] for x in kind.labels)
    return kind.but_with(pos_label=positive, labels=labels)


def _require_sorted(kinds: Sequence[ClassKind], scores: object, width: int) -> None:
    for kind in kinds:
        if (
            (listed := kind.labels)
            and list(listed) != union(listed)
            and kind.orders_columns(width)
            and not places_of(listed, getattr(scores, "columns", None))
        ):
            raise ValueError(
                f"labels={preview(listed)} is not sorted, and {kind.pred_name} does not say "
                "whether its columns are in that order or sorted. Sort both, or name a data "
                "frame's columns."
            )


def spellings_in(title: object) -> list[object]:
    """All that a column could be called after: its name, and that less the words for a score."""
    pieces = pieces_of(str(title)[:200])
    is_around = [not x.isalnum() or x.casefold() in _AROUND for x in pieces]
    cuts = product(lengths_of_run(is_around), lengths_of_run(is_around[::-1]))
    rests = ("".join(pieces[start : len(pieces) - end]) for start, end in cuts)
    first_word = spelt(pieces[0]) if any(is_around[:1]) else ""  # "y_score" is not for a class "y".
    return [title, spelt(title), *(x for x in map(spelt, rests) if x not in ("", first_word))]


def _class_called(
    scores: Argument, classes: Sequence[Label], positives: Sequence[Label], is_boolean: bool
) -> Label | None:
    """The class that a column is called after, if that counts. The last class is the default."""
    title = scores.title
    known = [*positives, *classes] if positives else [0, *classes]
    by_spelling = {spelt(x): x for x in known} | {x: x for x in known if x == title}
    label = next((by_spelling[x] for x in spellings_in(title) if x in by_spelling), None)
    if label is None or (str(title) == "0" and label != "0"):  # That is a default name.
        return None
    is_number = type(spelt(label)) is int and (title != label or title == "0")
    if isinstance(label, str | bytes) and not is_number:
        return label
    if spelt(title) != spelt(label) and _OF_CLASS.isdisjoint(words_of(title)):
        return None  # As in "pred_0", the number counts models.
    expected = [*positives, classes[-1]][0]
    if label == expected:
        return label
    if is_boolean:
        return None
    raise ValueError(
        f"{scores.name} is called '{title}', whose number may count classes, folds or models. If "
        f"it is for the class {expected!r}, pass .to_numpy() or rename it. If it is for another, "
        "pass as the truth a boolean for each row that says whether it is of that class."
    )


def _of_output(
    kinds: Sequence[ClassKind], positives: Sequence[Label], seen: Sequence[Label] | None
) -> Label | None:
    """The class of an unnamed column of `logits=` or `y_proba=`, which the metrics share."""
    argument = kinds[0].pred_name
    chosen = {x.named_positive for x in kinds if x.chooses_positive} - {None}
    if {*positives, *(seen or ())} <= {0, 1}:
        if 0 in positives:
            raise ValueError(
                f"With pos_label=0, a single column of {argument} could be for class 0 or for "
                "class 1. Pass a column for each class, such as [1 - p, p] or, of logits, [0, z]."
            )
        return 1 if chosen else None
    candidates = [x for x in positives if seen is None or x in seen or x in chosen]
    some_take_the_greater = any(x.named_positive is None for x in kinds)
    if seen and candidates == [1] and some_take_the_greater and not chosen and seen[-1] != 1:
        candidates.append(seen[-1])
    if len(candidates) > 1:
        raise ValueError(
            f"A single column of {argument} is for the class that the metrics name as "
            f"pos_label, but they take different ones: {preview(candidates)}. Give all the same "
            "pos_label, or pass a column for each class."
        )
    return candidates[0] if candidates else None
