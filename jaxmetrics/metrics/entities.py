"""Precision, recall and F1 of whole entities, from BIO tags."""

from collections.abc import Mapping, Sequence, Set
from typing import Annotated, Literal, Unpack

import jax.numpy as jnp

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import LABELS, Option, StaticOption, ZeroDivision
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import RATE
from jaxmetrics.inputs.kinds.tagged import Tagged
from jaxmetrics.inputs.schema import bio
from jaxmetrics.inputs.types import ArrayLike, Score
from jaxmetrics.kernels.spans import count_spans
from jaxmetrics.metrics.classification.classwise import Rate, over_classes, support_of_rate
from jaxmetrics.metrics.classification.precision_recall import PRECISION, RECALL, f_score
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.counts import Counts, EntityCounts


def _read_tags(name: str, value: Option) -> tuple[str, ...]:
    if isinstance(value, Mapping | Set):
        raise TypeError(f"{name} must be a list in the order of the ids, not {value!r}.")
    tags = LABELS.read(name, value)
    for tag in tags:
        if not bio.is_tag(tag):
            raise ValueError(bio.refusal(name, tag))
    if "O" not in tags:
        raise ValueError(f"{name} must hold 'O', the tag of a token in no entity.")
    return tags


entity_metric = metric(Tagged(), higher_is_better=True, smooth=None, scale=RATE)
Tags = Annotated[Sequence[str] | None, StaticOption(_read_tags)]
TypeAverage = Literal["micro", "macro", "weighted", None]


def _over_types(
    counts: Counts, rate: Rate, average: TypeAverage, zero_division: ZeroDivision
) -> Noted:
    """With no entity at all, every type has a zero divisor, and so `zero_division` applies."""
    counts = counts._replace(seen=jnp.where(counts.seen.any(), counts.seen, 1))
    return over_classes(counts, rate, average, None, zero_division, tables=False)


def _entity_plan(
    rate: Rate, tags: Tags, average: TypeAverage, zero_division: ZeroDivision
) -> Plan[Score]:
    if average == "micro":
        num_types = 1
    elif tags is not None:
        num_types = len(bio.types_of(tags))
    else:
        raise ValueError(
            f"With average={average!r} a stream needs tags=, because the types are still to come."
        )
    finish = Bound(_over_types, rate, average, zero_division)
    counts = EntityCounts(Bound(count_spans, num_types), num_types)
    return Plan(finish, counts).on(RATE.on(Bound(support_of_rate, rate, average)))


@entity_metric
def entity_precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    tags: Tags = None,
    average: TypeAverage = "micro",
    zero_division: ZeroDivision = "warn",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The share of predicted entities whose type and both ends are right.

    As in CoNLL, an entity begins at a B, or at an I that does not follow its own type.

    >>> truth = [["B-PER", "I-PER", "O", "B-LOC"], ["B-ORG"]]
    >>> jm.entity_precision_score(truth, [["B-PER", "O", "O", "B-LOC"], ["O"]])
    0.5
    """
    return _entity_plan(PRECISION, tags, average, zero_division)


@entity_metric
def entity_recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    tags: Tags = None,
    average: TypeAverage = "micro",
    zero_division: ZeroDivision = "warn",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The share of true entities that are found, with their type and both ends.

    As in CoNLL, an entity begins at a B, or at an I that does not follow its own type.

    >>> truth = [["B-PER", "I-PER", "O", "B-LOC"], ["B-ORG"]]
    >>> jm.entity_recall_score(truth, [["B-PER", "O", "O", "B-LOC"], ["O"]])
    0.3333...
    """
    return _entity_plan(RECALL, tags, average, zero_division)


@entity_metric
def entity_f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    tags: Tags = None,
    average: TypeAverage = "micro",
    zero_division: ZeroDivision = "warn",
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """The F1 of whole entities, each of which counts only if its type and both ends are right.

    As in CoNLL, an entity begins at a B, or at an I that does not follow its own type.

    >>> truth = [["B-PER", "I-PER", "O", "B-LOC"], ["B-ORG"]]
    >>> jm.entity_f1_score(truth, [["B-PER", "O", "O", "B-LOC"], ["O"]])
    0.4
    """
    return _entity_plan(f_score(1.0), tags, average, zero_division)
