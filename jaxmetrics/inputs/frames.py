"""Whether a data frame holds one model's prediction, or a column for each of several models."""

import numpy as np

from jaxmetrics.inputs.containers import columns_of, untitled
from jaxmetrics.inputs.host import Argument, are_default
from jaxmetrics.inputs.schema.names import (
    numbers_named,
    places_of,
    require_unrelated,
    spelt,
    words_of,
)
from jaxmetrics.statistics.base import PyTree


def by_column(frame: PyTree) -> PyTree:
    """A data frame as a dict of its columns, and anything else as it is."""
    if (columns := columns_of(frame)) is None:
        return frame
    are_numbered = numbers_named(tuple(columns))  # As models "p0" and "p1" are for no class.
    return {name: untitled(x) if are_numbered else x for name, x in columns.items()}


def holds_models(frame: PyTree, truth: Argument) -> bool:
    """Whether `frame` has a column for each model, and not for each class or output of one."""
    if truth.shape[1:] not in ((), (1,)) or not (names := tuple(columns_of(frame) or ())):
        return False
    if are_default(names):
        return False
    seen = truth.distinct[0]
    if places_of(seen, names) is None:
        if len(seen) == len(names) and _adds_up(Argument("predictions", frame)):
            require_unrelated(seen, names, "predictions")
        return True
    table = Argument("predictions", frame)
    are_classes = set(map(spelt, seen)) <= set(map(spelt, names))
    are_logits = not {"logit", "logits", "class"}.isdisjoint(words_of(names[0]))
    # Such names as "pred_0" and "pred_1" count models, unless they hold one model's probabilities.
    return table.is_text or not (truth.is_text or are_classes or are_logits or _adds_up(table))


def _adds_up(table: Argument) -> bool:
    return not table.is_text and not np.any(abs(table.numbers().sum(1) - 1) > 0.02)
