"""Which stream takes a model's rows, and reads them as one call on all rows would."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from jaxmetrics.core.data_options import column_named_by
from jaxmetrics.core.define import Transformed
from jaxmetrics.core.devices import on_host
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.prepare import prepare
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments, Format
from jaxmetrics.inputs.containers.chunks import Chunk
from jaxmetrics.inputs.convert import host_mask, takes_ragged
from jaxmetrics.inputs.kinds.kind import ClassKind, InputKind, squeezed, width_of
from jaxmetrics.inputs.schema.label_lists import union
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Label, Names, Shape
from jaxmetrics.reports.recipe import Recipe
from jaxmetrics.reports.rows_in_memory import BAD_INPUT
from jaxmetrics.reports.segment_states import SegmentStates
from jaxmetrics.resampling.metric_set import foreign_metrics, leaves_of, library_metrics
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.rows import TooLarge
from jaxmetrics.streaming.nested import stream
from jaxmetrics.streaming.state_stack import StateStack
from jaxmetrics.uncertainty.estimate import typed_key


def needs_all_rows(recipe: Recipe) -> bool:
    """Whether the arguments alone show that no stream can take the rows."""
    metrics = recipe.metrics
    if foreign_metrics(metrics) or {"stratify", "groups"} & recipe.columns.arguments.keys():
        return True
    # A stream gives one `num_relevant` to all its metrics.
    list_metrics = [leaf for leaf in leaves_of(metrics) if "num_relevant" in leaf.offered]
    return len({column_named_by(leaf.numbers.get("num_relevant")) for leaf in list_metrics}) > 1


def empty_states(recipe: Recipe, examples: Chunk, models: Sequence[str]) -> SegmentStates | None:
    """States with no segments, for the classes of the examples. None if the rows must be kept."""
    arguments = recipe.arguments_by_model(examples)
    stacks = {}
    for model in models:
        stack = _empty_stack(recipe, arguments[model], model)
        if stack is None:
            return None
        stacks[model] = stack
    return SegmentStates(slots={}, stacks=stacks)


def _empty_stack(recipe: Recipe, examples: Arguments, model: str) -> StateStack | None:
    of_model = library_metrics(recipe.request.metrics_of(model))
    metrics = {name: metric.map_leaves(_without_column) for name, metric in of_model.items()}
    leaves = [leaf for metric in metrics.values() for leaf in metric.leaves()]
    options = _stream_options(leaves, examples)
    if options is None:
        return None
    resampling = recipe.request.resampling
    if resampling is not None:
        options["key"] = typed_key(resampling.key, for_host=True)
        options["n_resamples"] = resampling.n_resamples
    as_one_metric = Transformed("evaluate", metrics, stream)
    try:
        empty = on_host(partial(stream, as_one_metric, bins=recipe.bins, **options))
        return StateStack.of_stream(empty)
    except TooLarge:
        if recipe.bins:  # To keep the rows instead would defeat their purpose.
            raise
        return None
    except BAD_INPUT:  # As when some metric has no state of constant size.
        return None


def _without_column(leaf: BoundMetric) -> BoundMetric:
    """A stream gets the numbers in such a column with each batch."""
    if column_named_by(leaf.numbers.get("num_relevant")) is None:
        return leaf
    return leaf.with_options({"num_relevant": None})


_Options = dict[str, PyTree]
_ClassReading = tuple[ClassKind, Schema]  # A kind of input that has classes, and what it found.


class _Examples(NamedTuple):
    """Some rows that show all the classes so far."""

    truth: Argument
    prediction: Argument
    truth_shape: Shape  # The shapes of one sample.
    prediction_shape: Shape

    @classmethod
    def of(cls, rows: Arguments) -> "_Examples":
        mask = host_mask(rows.where, None, rows.y_true, rows.y_pred)
        prediction = Argument("y_pred", rows.y_pred, mask)
        truth = prediction if rows.y_true is None else Argument("y_true", rows.y_true, mask)
        ndim = rows.sample_ndim
        return cls(truth, prediction, truth.shape[ndim:], prediction.shape[ndim:])


def _stream_options(leaves: list[BoundMetric], rows: Arguments) -> _Options | None:
    """The options of `stream` that describe rows like these, or None if the rows must be kept."""
    kinds = [leaf.kind(Format(rows.form)) for leaf in leaves]
    if takes_ragged(kinds):  # Lists of any lengths have no shape to declare.
        return {}
    examples = _Examples.of(rows)
    if any(_reads_rows_together(kind, examples.prediction_shape) for kind in kinds):
        return None
    schemas = prepare(leaves, rows).schemas
    columns = _output_names(schemas, examples.truth_shape)
    readings = [
        (kind, schema)
        for kind, schema in zip(kinds, schemas, strict=True)
        if isinstance(kind, ClassKind)
    ]
    if readings:
        return _options_for_classes(readings, examples, columns)
    if columns:
        return {"columns": columns}
    return {"num_outputs": examples.truth_shape} if examples.truth_shape else {}


def _reads_rows_together(kind: InputKind, prediction_shape: Shape) -> bool:
    """Whether a stream would take a block, or the classes of all segments, for a segment's own."""
    is_one_list = kind.groups_are_lists and not prediction_shape
    ranks_classes = isinstance(kind, ClassKind) and kind.uses_class_order
    return is_one_list or ranks_classes or kind.has_own_labels


def _output_names(schemas: Sequence[Schema], truth_shape: Shape) -> Names | None:
    for schema in schemas:
        if schema.columns and truth_shape == (len(schema.columns),):
            return schema.columns
    return None


def _options_for_classes(
    readings: list[_ClassReading], examples: _Examples, columns: Names | None
) -> _Options | None:
    truth_is_table = bool(squeezed(examples.truth_shape))
    if truth_is_table and examples.truth.is_text:  # No example is kept of the words in a table.
        return None
    if not truth_is_table and any(schema.classes for _, schema in readings):
        classes = _settled_classes(readings, examples)
        return None if classes is None else {"classes": classes}
    return _options_for_positions(readings, examples, columns)


def _options_for_positions(
    readings: list[_ClassReading], examples: _Examples, columns: Names | None
) -> _Options:
    """The options for classes that are known only by their positions or their columns."""
    options: _Options = {}
    if examples.prediction_shape:
        options["num_classes"] = examples.prediction_shape[-1]
    if examples.truth_shape:
        options["multilabel"] = all(kind.multilabel is not False for kind, _ in readings)
        options["columns"] = columns if options["multilabel"] else None
    return options


def _settled_classes(readings: list[_ClassReading], examples: _Examples) -> list[Label] | None:
    """The classes so far, or None if a later one could change what they stand for."""
    is_table = bool(squeezed(examples.prediction_shape))
    of_scores = [schema for kind, schema in readings if kind.takes_scores or is_table]
    classes = _classes_so_far(examples, of_scores, takes_labels=len(of_scores) < len(readings))
    if of_scores and not _columns_are_settled(readings, of_scores, examples, len(classes)):
        return None
    if all(schema.classes for _, schema in readings):
        return classes
    # Some metric takes the labels for positions, so they must be the positions of the scores.
    are_positions = of_scores and classes == list(range(len(classes)))
    return classes if are_positions else None


def _classes_so_far(
    examples: _Examples, of_scores: list[Schema], takes_labels: bool
) -> list[Label]:
    """The classes of the truth, of any predicted labels, and of the columns of scores."""
    predicted = [examples.prediction.classes] if takes_labels else []
    scored = [schema.classes or () for schema in of_scores]
    return union(examples.truth.classes, *predicted, *scored)


def _columns_are_settled(
    readings: list[_ClassReading], of_scores: list[Schema], examples: _Examples, num_classes: int
) -> bool:
    """Whether it is certain which class each column of scores is for, whatever rows come later."""
    shape = squeezed(examples.prediction_shape)
    if len(examples.truth.classes) == width_of(shape):
        return True
    if any(len(kind.labels or ()) == num_classes for kind, _ in readings):
        return True
    # A schema keeps the names that match no class. Numbers may match now, and later only count.
    names_match = bool(examples.prediction.columns) and not any(x.columns for x in of_scores)
    return names_match and examples.truth.is_text and bool(shape)
