"""Which class a single column of scores is for, as its name and the metrics' options say.

The table "Which class a column is for" in docs/inputs.md has the rules.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.converted import Converted
from jaxmetrics.inputs.kinds.kind import ClassKind, squeezed
from jaxmetrics.inputs.schema.declared import with_labels_for_positions
from jaxmetrics.inputs.schema.label_lists import preview, union
from jaxmetrics.inputs.schema.names import lengths_of_run, pieces_of, places_of, spelt, words_of
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Form, Label, Names, Shape

# Beside one of these words, a number in a name is a class, as in "proba_1".
_CLASS_WORDS = {"p", "pr", "prob", "probs", "proba", "probability", "logit", "logits", "class"}
# Beside these it may count models, as in "pred_1".
_SCORE_WORDS = {"score", "pred", "predict", "predicted", "prediction"}
# All the words that may stand around a class in a column's name.
_WORDS_AROUND = _CLASS_WORDS | _SCORE_WORDS | {"is", "of", "y", "label"}
LONGEST_TITLE = 200


class UnnamedScores(NamedTuple):
    """A prediction that is a JAX array, beside a truth that cannot be looked at."""

    form: Form
    prediction_tail: Shape
    truth: None = None
    prediction_columns: None = None
    titled_predictions: tuple[()] = ()


def class_of_single_column(
    class_kinds: Sequence[ClassKind],
    data: Converted | UnnamedScores,
    declared: Schema | None,
    on_host: bool,
) -> Label | None:
    """The class that all metrics take the column for, or None if nothing says.

    With None, a metric's own argument is for its positive class, and a model's output for class 1
    or the greater label.

    This is also where `labels` must agree with the order of columns that have no names.
    """
    kinds = [kind for kind in class_kinds if kind.takes_scores]
    if not kinds:
        return None
    tail = squeezed(data.prediction_tail)
    if tail:
        _require_sorted_labels(kinds, data.prediction_columns, width=tail[-1])
        return None
    if declared is not None and declared.classes:
        kinds = [with_labels_for_positions(kind, declared.classes) for kind in kinds]
    positives = _named_positives(kinds)
    column_class = _by_name_or_option(kinds, positives, data, declared, on_host)
    if column_class is None and not positives:
        _require_sorted_labels(kinds, data.prediction_columns, width=2)
    return column_class


def _named_positives(kinds: Sequence[ClassKind]) -> list[Label]:
    positives = dict.fromkeys(kind.named_positive for kind in kinds)
    return [label for label in positives if label is not None]


def _by_name_or_option(
    kinds: Sequence[ClassKind],
    positives: Sequence[Label],
    data: Converted | UnnamedScores,
    declared: Schema | None,
    on_host: bool,
) -> Label | None:
    """A column that is called after a class is for that. A model's output is for `pos_label`."""
    is_output_with_positive = data.form is not None and bool(positives)
    seen: Sequence[Label] | None = None
    if declared is not None:
        seen = declared.classes
    elif data.titled_predictions or (on_host and is_output_with_positive):
        seen = _classes_in(data.truth)

    if data.titled_predictions:
        classes = _possible_classes(kinds, seen, declared)
        called = _class_in_titles(data, classes, positives, in_stream=declared is not None)
        if called is not None:
            # To say so would change nothing, and compile another program.
            is_default = called == 1 and classes == [0, 1]
            return None if is_default else called
    if is_output_with_positive:
        return _class_of_unnamed_output(kinds, positives, seen)
    return None


def _classes_in(truth: Argument | None) -> list[Label] | None:
    """None where the labels cannot be looked at, or are soft."""
    if truth is None or not truth.on_host:
        return None
    is_soft = not truth.is_text and np.any(truth.kept(truth.numbers()) % 1)
    return None if is_soft else truth.classes


def _possible_classes(
    kinds: Sequence[ClassKind], seen: Sequence[Label] | None, declared: Schema | None
) -> Sequence[Label]:
    """The classes that a name could mean. By default a single column is for the last of them."""
    classes: Sequence[Label]
    if declared is not None and declared.classes:
        classes = declared.classes
    else:
        classes = union(seen or (), *(kind.labels or () for kind in kinds))
    return [0, 1] if set(classes) <= {0, 1} else classes


def _class_in_titles(
    data: Converted | UnnamedScores,
    classes: Sequence[Label],
    positives: Sequence[Label],
    in_stream: bool,
) -> Label | None:
    """The class that the prediction is called after. If it has several arrays, they must agree."""
    titled = list(data.titled_predictions)
    has_boolean_truth = data.truth is not None and data.truth.is_boolean
    called = {_class_in_title(scores, classes, positives, has_boolean_truth) for scores in titled}
    called.discard(None)
    if not called:
        return None
    if in_stream and not positives and called != {classes[-1]}:
        raise ValueError(
            f"{titled[0].name} is called {titled[0].title!r}, but the stream takes a single column "
            f"for the class {classes[-1]!r}. Pass a column for each class."
        )
    if len(called.union(positives)) > 1:
        raise ValueError(
            f"{titled[0].name} is called after {preview([*called])}, but a single column must be "
            f"for the class {[*positives, *called][0]!r}. If it is not, set pos_label= to the "
            "class that it is for."
        )
    return called.pop()


def _class_in_title(
    scores: Argument, classes: Sequence[Label], positives: Sequence[Label], has_boolean_truth: bool
) -> Label | None:
    """A class that is text counts wherever it is named. A number may count something else."""
    title = scores.title
    # A name such as "proba_0" must be noticed even if 0 is no class.
    candidates = [*positives, *classes] if positives else [0, *classes]
    label = _label_spelt_by(title, candidates)
    if label is None:
        return None
    if _is_named_as_text(label, title):
        return label
    is_bare_number = spelt(title) == spelt(label)
    if not is_bare_number and _CLASS_WORDS.isdisjoint(words_of(title)):
        return None  # As in "pred_0", the number counts models.
    expected = positives[0] if positives else classes[-1]
    if label == expected:
        return label
    if has_boolean_truth:
        return None
    raise ValueError(
        f"{scores.name} is called '{title}', whose number may count classes, folds or models. If "
        f"it is for the class {expected!r}, pass .to_numpy() or rename it. If it is for another, "
        "pass as the truth a boolean for each row that says whether it is of that class."
    )


def _label_spelt_by(title: object, candidates: Sequence[Label]) -> Label | None:
    by_spelling = {spelt(label): label for label in candidates}
    by_spelling |= {label: label for label in candidates if label == title}
    for spelling in spellings_in(title):
        if spelling in by_spelling:
            label = by_spelling[spelling]
            is_default_name = str(title) == "0" and label != "0"
            return None if is_default_name else label
    return None


def _is_named_as_text(label: Label, title: object) -> bool:
    """A class of digits, such as "7", is text only if that is the whole name, and is not "0"."""
    if not isinstance(label, str | bytes):
        return False
    spells_a_number = type(spelt(label)) is int
    return not spells_a_number or (title == label and title != "0")


def spellings_in(title: object) -> list[object]:
    """All that a column could be called after: its name, and that less the words for a score."""
    pieces = pieces_of(str(title)[:LONGEST_TITLE])
    may_be_dropped = [not piece.isalnum() or piece.casefold() in _WORDS_AROUND for piece in pieces]
    # The first such word names no class: "y_score" is not for a class "y".
    first_word = spelt(pieces[0]) if any(may_be_dropped[:1]) else ""
    spellings = [title, spelt(title)]
    for start, end in product(lengths_of_run(may_be_dropped), lengths_of_run(may_be_dropped[::-1])):
        core = spelt("".join(pieces[start : len(pieces) - end]))
        if core not in ("", first_word):
            spellings.append(core)
    return spellings


def _class_of_unnamed_output(
    kinds: Sequence[ClassKind], positives: Sequence[Label], seen: Sequence[Label] | None
) -> Label | None:
    """The class of a column of `logits=` or `y_proba=`, which the metrics share."""
    argument = kinds[0].pred_name
    chosen = {kind.named_positive for kind in kinds if kind.chooses_positive} - {None}
    if {*positives, *(seen or ())} <= {0, 1}:
        if 0 in positives:
            raise ValueError(
                f"With pos_label=0, a single column of {argument} could be for class 0 or for "
                "class 1. Pass a column for each class, such as [1 - p, p] or, of logits, [0, z]."
            )
        # Labels that were not seen may be 1 and 2. If the user has chosen 1, all metrics follow.
        return 1 if chosen else None
    candidates = _candidates_for_output(kinds, positives, chosen, seen)
    if len(candidates) > 1:
        raise ValueError(
            f"A single column of {argument} is for the class that the metrics name as "
            f"pos_label, but they take different ones: {preview(candidates)}. Give all the same "
            "pos_label, or pass a column for each class."
        )
    return candidates[0] if candidates else None


def _candidates_for_output(
    kinds: Sequence[ClassKind],
    positives: Sequence[Label],
    chosen: set[Label | None],
    seen: Sequence[Label] | None,
) -> list[Label]:
    """The classes that some metric would take the column for. A default counts if it occurs."""
    if seen is None:
        return list(positives)
    candidates = [label for label in positives if label in seen or label in chosen]
    is_one_by_default = candidates == [1] and not chosen
    takes_the_greater = any(kind.named_positive is None for kind in kinds)
    if is_one_by_default and takes_the_greater and seen[-1] != 1:
        candidates.append(seen[-1])
    return candidates


def _require_sorted_labels(kinds: Sequence[ClassKind], columns: Names | None, width: int) -> None:
    for kind in kinds:
        listed = kind.labels
        if not listed or list(listed) == union(listed):
            continue
        if kind.orders_columns(width) and not places_of(listed, columns):
            raise ValueError(
                f"labels={preview(listed)} is not sorted, and {kind.pred_name} does not say "
                "whether its columns are in that order or sorted. Sort both, or name a data "
                "frame's columns."
            )
