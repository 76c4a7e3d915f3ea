"""Completes public docstrings, so that each stands alone while shared text is written once."""

import inspect
import re
import textwrap
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeVar

from jaxmetrics.core.definition import MetricDefinition
from jaxmetrics.statistics.base import missing_step

F = TypeVar("F", bound=Callable[..., object])

# The description of each argument that several functions have.
ARGUMENTS = {
    "logits": "A model's logits, in place of the prediction: of shape (n,) for a sigmoid, or "
    "(n, classes) for a softmax. −inf rules a class out.",
    "y_proba": "A model's probabilities, in place of the prediction, in the shapes of `logits`.",
    "threshold": "With logits or probabilities, a positive is predicted at or above this "
    "probability. By default the most probable class is predicted, and of equals the first.",
    "multilabel": "Needed if the truth has the shape of the logits: True if the labels are "
    "independent (sigmoids), and False if each row has one class (softmax).",
    "sample_weight": "A non-negative weight for each row, of shape (n,).",
    "where": "A mask of booleans, or of 0 and 1, of shape (n,). A row where it is False does not "
    "count, and may hold anything.",
    "sample_ndim": "The number of leading axes that hold samples, such as 2 for (batch, time). "
    "Together they take the place of n.",
    "groups": "Each row's group, for a metric that was made with `grouped`.",
    "labels": "The classes of the prediction's columns, sorted, if some do not occur in the truth.",
    "pos_label": "The positive class of binary data.",
    "num_classes": "The number of classes, which are numbered from 0. Inside `jit`, a metric that "
    "counts by class needs it or `labels`. Labels are checked against it.",
    "normalize": "Whether to give the mean over the rows, or else their sum.",
    "multioutput": '"uniform_average" for the mean over the outputs, "raw_values" for a result for '
    "each, or a weight for each.",
    "zero_division": "The score where the divisor is zero: 0, 1, NaN to leave it out of an "
    'average, or "warn" for 0 with a warning.',
    "force_finite": "If the truth is constant, True gives 1 for a perfect prediction and 0 for any "
    "other, and False gives NaN and −inf.",
    "cost_matrix": "Entry (i, j) is the cost of predicting class j when the truth is i.",
    "y_train": "The training series, in time order on axis 0. NaN marks a step that was not "
    "observed. Under `grouped` it may be a dict from each group to its own past, of any length.",
    "season": "The steps in a season. The naive forecast repeats the value that many steps before.",
    "**rows": "`sample_weight`, a weight for each row; `where`, a mask of the rows that count; and "
    "`sample_ndim`, the number of leading axes that hold samples.",
    "data_range": "The distance from the least possible value to the greatest, such as 1 or 255.",
    "n_bins": "The number of bins.",
    "strategy": 'Bins of equal width ("uniform") or of equal weight ("quantile").',
    "empty": 'What a list with nothing relevant counts for: "zero", or "skip" to leave it out.',
    "confidence_level": "The probability with which an interval should cover the true value.",
    "method": '"auto" holds its level on uneven data, and "percentile" is the textbook method.',
    "metrics": "A metric or a dict of them, with options bound by `functools.partial`. Any other "
    "`f(y_true, y_pred)` will do too, more slowly: it is called on each resample's rows.",
    "on_error": '"skip" sets aside a model whose predictions hold bad values, with a warning, and '
    "keeps the rest.",
    "key": "A JAX random key or an integer seed. The same key gives the same resamples.",
    "n_resamples": "The number of bootstrap resamples.",
    "clusters": "A cluster for each entry of axis 0, such as the patient, or for each sample, "
    "such as a token's document. Whole clusters are then resampled, as is needed when rows are not "
    "independent.",
    "stratify": "A stratum for each entry of axis 0, or True for the classes of `y_true`. Each "
    "stratum keeps its size in every resample, which is right only if the sizes were fixed by "
    "design. A rare class is no reason for it.",
    "form": '"logits" or "y_proba" if the predictions are those, so that each metric takes what it '
    "needs from them.",
    "progress": "True prints the progress to stderr. A function is called with the share done, "
    "from 0 to 1.",
    "y_true": "The true classes, of shape (n,).",
    "y_score": "Scores: one model's, a dict or data frame of several, or multiclass ones, which "
    "give a curve for each class.",
    "by": "A label for each row, or a dict, list or data frame of several such columns. Each "
    "segment gets its own curves.",
    "label": "The curve's name in the legend.",
    "band": "Whether to shade each curve's pointwise bootstrap interval.",
    "**style": "The metric's own keywords, such as `pos_label` and `sample_weight`; "
    "`form`; for a band "
    "`key`, `n_resamples`, `confidence_level`, `method`, `clusters` and `stratify`; and any of "
    "Matplotlib's for a line, such as `color`.",
    "ax": "The Matplotlib axes to draw on. By default a new figure is made.",
}
# These take their place for the metrics of one kind of input, by the name of its class or a base.
FAMILY_ARGUMENTS = {
    "Labels": {
        "labels": "The classes to score, in this order. By default, all that occur, sorted, "
        "even if they are ordered categories.",
        "average": '"binary" scores `pos_label` alone. None gives each class\'s score. "micro" '
        'pools the counts, "macro" is the mean over the classes, and "weighted" weighs them by '
        'their support. "samples" is the mean over the rows of a table.',
    },
    "RankScores": {
        "average": 'For several columns: "macro" is their mean, "weighted" weighs them by their '
        'positives, "micro" pools all cells, "samples" is the mean over the rows, and None gives '
        "each column's.",
    },
    "Lists": {
        "k": "How many of the best items count.",
        "num_relevant": "How many items are relevant in all, if the lists hold only those "
        "retrieved: one number, or one for each row. By default a list is taken to hold them all.",
        "gain": '"linear" takes the truth for the gain, and "exponential" 2 to its power, less 1.',
        "ignore_ties": "Rank the later of equal scores higher. By default they share their ranks.",
    },
    "Partitions": {
        "num_classes": "The classes are then numbered from 0, and a table of counts replaces a "
        "sort. That is faster inside `jit`, and gives a stream a state of constant size.",
        "num_clusters": "The same for clusters, which may also be −1. By default `num_classes`.",
        "average_method": 'Which average of the two entropies: "arithmetic", "geometric", "min" or '
        '"max".',
        "beta": "How many times as much completeness weighs as homogeneity.",
    },
    "Scenes": {
        "iou_threshold": "The least IoU of a match, or several to average over. By default 0.5, "
        "0.55, ..., 0.95.",
        "max_detections": "Only so many of the best detections count, in each image and class.",
        "area_range": "The least and the greatest area of the objects that count, such as "
        "(0, 32**2) for COCO's small ones. By default all do.",
        "average": '"macro" is the mean over the classes that have objects. None gives a score for '
        "each class, which is NaN if it has none: for the labels that occur, sorted, or with "
        "`num_classes` or JAX arrays for those from 0.",
        "num_classes": "The number of classes, which are numbered from 0. Labels are checked "
        "against it. Inside `jit` it saves time, and `average=None` needs it.",
        "sample_weight": "A non-negative weight for each image, by which all its boxes count.",
        "where": "A mask of booleans, of shape (n,). An image where it is False does not count, "
        "and may hold anything.",
    },
    "Tagged": {
        "tags": 'The tag of each id, such as ["O", "B-PER", "I-PER"]. Text needs it only in a '
        'stream whose average is not "micro".',
        "average": '"micro" pools all entities. "macro" is the mean over the types that occur, and '
        '"weighted" weighs them by their true entities. None gives a score for each type, in '
        "sorted order: those of `tags`, or else those that occur.",
        "logits": "In place of the prediction, logits of shape (n, length, tags). Each token gets "
        "the tag of its highest.",
    },
    "Targets": {
        "class_weight": "A weight for each class, as a vector or a dict by class. It acts as a "
        "`sample_weight` of each row's class, so the sum is divided by that of those weights.",
        "logits": "Logits, of shape (n,) for a sigmoid, or (n, classes), or `linear_logits`. "
        "−inf rules a class out.",
    },
}
# The description of a result, by the name of its type.
RESULTS = {
    "Axes": "The Matplotlib axes.",
    "Scalar": "A float, or for JAX inputs a 0-d array, which is NaN if they hold a bad value.",
    "Score": "A float, or an array if it goes by class or output. JAX inputs give a JAX array, "
    "which is NaN if they hold a bad value.",
}


# An entry of Args is "name: text", and runs until the next line that is indented as little.
_ARGUMENT_ENTRY = re.compile(r"(?ms)^    (\*{0,2}\w+): (.*?)(?=^    \S|\Z)")
_WRAPPED_LINE = re.compile(r"\S.{0,86}(?=\s|$)")  # Whole words, of up to 87 characters in all.


class _Sections(NamedTuple):
    """The parts of a docstring as it is written in the source. Any but the prose may be empty."""

    prose: str
    arguments: dict[str, str]
    returns: str
    example: str  # Without its first ">>> ".


def complete(
    doc: str | None, signature: inspect.Signature, metric: MetricDefinition | None = None
) -> str | None:
    """A docstring with every argument in its Args, with Returns, and with its example's heading.

    `doc` needs to describe only the arguments that neither the tables above nor the metric's kind
    of input describe.
    """
    if doc is None:  # Python was started with -OO.
        return None
    written = _split_sections(doc)
    of_inputs = {} if metric is None else _describe_inputs(metric)
    sections = [written.prose.strip()]
    entries = _argument_entries(signature, ARGUMENTS | of_inputs | written.arguments)
    if entries:
        sections.append("\n".join(["Args:", *entries]))
    result_type = getattr(signature.return_annotation, "__name__", "")
    returns = written.returns or RESULTS.get(result_type)
    if returns:
        sections.append("Returns:\n" + _wrap_entry(returns, hanging=4))
    if written.example:
        sections.append("Examples:\n" + textwrap.indent(">>> " + written.example, "    "))
    return "\n\n".join(sections) + "\n"


def _split_sections(doc: str) -> _Sections:
    text, _, example = inspect.cleandoc(doc).partition("\n>>> ")
    text, _, returns = text.partition("\nReturns:\n")
    prose, _, entries = text.partition("\nArgs:\n")
    arguments = dict(_ARGUMENT_ENTRY.findall(entries))
    return _Sections(prose=prose, arguments=arguments, returns=returns, example=example)


def _argument_entries(signature: inspect.Signature, descriptions: dict[str, str]) -> list[str]:
    entries = []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            name = f"**{name}"
        if name != "self":
            entries.append(_wrap_entry(f"{name}: {descriptions[name]}"))
    return entries


def _describe_inputs(metric: MetricDefinition) -> dict[str, str]:
    """The descriptions of arguments that depend on the metric's kind of input."""
    if not hasattr(metric.kind, "docs"):
        raise missing_step(metric.kind, "docs", "describes its two arguments for the docstring")
    docs = metric.kind.docs
    descriptions = metric.name_arguments(docs.truth, docs.prediction)
    if docs.cells:
        descriptions["where"] = (
            f"{ARGUMENTS['where']} A mask in the shape of a whole table leaves out single "
            f"{docs.cells}."
        )
    for family in reversed(type(metric.kind).__mro__):
        descriptions |= FAMILY_ARGUMENTS.get(family.__name__, {})
    return descriptions


@cache
def _wrap_entry(text: str, hanging: int = 8) -> str:
    """Wrap and indent an entry. `textwrap.fill` would double the time that an import takes."""
    lines = _WRAPPED_LINE.findall(" ".join(text.split()))
    line_break = "\n" + " " * hanging
    return "    " + line_break.join(lines)


def documented(fn: F) -> F:
    """Complete the docstring of a public function that is not made by `metric`."""
    fn.__doc__ = complete(fn.__doc__, inspect.signature(fn))
    return fn
