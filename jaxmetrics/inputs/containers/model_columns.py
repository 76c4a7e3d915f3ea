"""Whether a data frame holds one model's prediction, or a column for each of several models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.containers.take_apart import columns_of, untitled
from jaxmetrics.inputs.schema.label_lists import are_default
from jaxmetrics.inputs.schema.names import (
    numbers_named,
    places_of,
    require_unrelated,
    spelt,
    words_of,
)
from jaxmetrics.inputs.types import Label, Names

SUM_TOLERANCE = 0.02  # A row of probabilities that were rounded may miss 1 by so much.
_WORDS_FOR_LOGITS = {"logit", "logits", "class"}


def by_column(frame: Any) -> Any:
    """A data frame as a dict of its columns, and anything else as it is."""
    columns = columns_of(frame)
    if columns is None:
        return frame
    if numbers_named(tuple(columns)):  # Models called "p0" and "p1" are not for classes 0 and 1.
        return {name: untitled(column) for name, column in columns.items()}
    return columns


def holds_models(frame: object, truth: Argument) -> bool:
    """Whether `frame` has a column for each model, and not for each class or output of one."""
    if truth.shape[1:] not in ((), (1,)):
        return False
    names = tuple(columns_of(frame) or ())
    if not names or are_default(names):
        return False
    labels, _ = truth.distinct
    if places_of(labels, names) is not None:
        table = Argument("predictions", frame)
        return not _holds_scores_of_classes(table, names, truth, labels)
    if len(labels) == len(names) and _holds_probabilities(Argument("predictions", frame)):
        require_unrelated(labels, names, "predictions")
    return True


def _holds_scores_of_classes(
    table: Argument, names: Names, truth: Argument, labels: Sequence[Label]
) -> bool:
    """Names such as "pred_0" and "pred_1" match classes, but without more they count models."""
    if table.is_text:
        return False
    are_called_as_classes = set(map(spelt, labels)) <= set(map(spelt, names))
    are_called_logits = not _WORDS_FOR_LOGITS.isdisjoint(words_of(names[0]))
    if truth.is_text or are_called_as_classes or are_called_logits:
        return True
    return _holds_probabilities(table)


def _holds_probabilities(table: Argument) -> bool:
    """Whether each row adds up to 1."""
    return not table.is_text and not np.any(abs(table.numbers().sum(1) - 1) > SUM_TOLERANCE)
