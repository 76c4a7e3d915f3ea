"""The sets of keywords that a planner's `**rows` may stand for."""

from typing import (
    Annotated,
    TypedDict,
)

from jaxmetrics.core.options import THRESHOLD, Multilabel
from jaxmetrics.inputs.types import ArrayLike, Number


class Unweighted(TypedDict, total=False):
    """The keywords of a metric that takes no weights. A planner unpacks such a set as `**rows`."""

    where: ArrayLike | None
    sample_ndim: int


class RowOptions(Unweighted, total=False):
    """The keywords that nearly every metric takes."""

    sample_weight: ArrayLike | None


class LogitOptions(RowOptions, total=False):
    """The keywords of a metric that may be given a model's logits in place of its prediction."""

    logits: ArrayLike | None
    multilabel: Multilabel


class ScoreOptions(LogitOptions, total=False):
    """The keywords of a metric that may be given either logits or probabilities in that place."""

    y_proba: ArrayLike | None


class LabelOptions(ScoreOptions, total=False):
    """The keywords of a metric of predicted labels."""

    threshold: Annotated[Number | None, THRESHOLD]
