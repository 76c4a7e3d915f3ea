"""A report's large segments as streams, in float64 and over the classes that have come so far."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from jaxmetrics.core.define import Transformed
from jaxmetrics.core.devices import on_host
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.prepare import prepare
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments, Format
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.kinds.kind import ClassKind, InputKind, squeezed, width_of
from jaxmetrics.inputs.schema.label_lists import preview, union
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Label, Names, Shape
from jaxmetrics.reports.entries import Segment
from jaxmetrics.reports.request import Request
from jaxmetrics.resampling.estimate_models import Estimates
from jaxmetrics.resampling.metric_set import leaves_of
from jaxmetrics.resampling.model_set import model_prefix
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming.inspection import classes_of, estimates_of, has_fault, with_classes_of
from jaxmetrics.streaming.nested import stream
from jaxmetrics.streaming.stream import Stream
from jaxmetrics.uncertainty.estimate import typed_key


class Streams:
    """Each model's stream in each large segment."""

    def __init__(self, request: Request) -> None:
        self.request = request
        # Each model's stream before any rows, or None if that model's rows must be kept.
        self.empty: dict[str, Stream | None] = {}
        self.states: dict[Segment, dict[str, Stream]] = {}

    @property
    def is_ready(self) -> bool:
        return bool(self.empty) and None not in self.empty.values()

    def describe(self, model: str, examples: Arguments, clusters: PyTree) -> None:
        """Make the model's stream for the classes of these rows, and bring its states over."""
        old = self.empty.get(model)
        new = self._stream(model, examples, clusters)
        if old is not None and self.states:
            old_classes = classes_of(old)
            if new is None or not set(old_classes) <= set(classes_of(new)):
                raise ValueError(
                    f"{model_prefix(model)}The first batches were summarised for the classes "
                    f"{preview(old_classes)}, and that summary cannot take the later ones. Pass "
                    "data= as one frame."
                )
            for states in self.states.values():
                states[model] = on_host(with_classes_of, states[model], new)
        self.empty[model] = new

    def _stream(self, model: str, examples: Arguments, clusters: PyTree) -> Stream | None:
        """An empty stream, if one takes these rows and reads them as a call in memory does."""
        metrics = self.request.metrics_of(model)
        options = _stream_options(leaves_of(metrics), examples)
        if options is None:
            return None
        resampling = self.request.resampling
        if resampling is not None:
            options["key"] = typed_key(resampling.key, for_host=True)
            options["n_resamples"] = resampling.n_resamples
        try:
            empty = on_host(partial(stream, Transformed("evaluate", metrics, stream), **options))  # type: ignore[arg-type]
            is_faulty = has_fault(self._updated(empty, examples, clusters))
        except (TypeError, ValueError):  # As when it has no state of constant size.
            return None
        return None if is_faulty else empty

    def _updated(self, state: Stream, rows: Arguments, clusters: PyTree) -> Stream:
        arguments = rows._asdict()
        prediction_keyword = arguments.pop("form") or "y_pred"
        arguments[prediction_keyword] = arguments.pop("y_pred")
        clusters = None if self.request.resampling is None else clusters
        return on_host(partial(state.update, **arguments, clusters=clusters))

    def update(self, segment: Segment, model: str, rows: Arguments, clusters: PyTree) -> None:
        states = self.states.setdefault(segment, {name: x for name, x in self.empty.items() if x})
        state = self._updated(states[model], rows, clusters)
        if has_fault(state):
            state.compute(host=True)  # This raises the error.
        states[model] = state

    def estimates(self, segment: Segment, models: Sequence[str]) -> Estimates:
        names = self.request.metrics_of(None)
        estimates = {}
        for model in models:
            by_metric = estimates_of(self.states[segment][model])
            estimates[model] = {name: by_metric[name] for name in names}  # In the user's order.
        return estimates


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
    examples = _Examples.of(rows)
    if any(_needs_all_rows(kind, examples.prediction_shape) for kind in kinds):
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


def _needs_all_rows(kind: InputKind, prediction_shape: Shape) -> bool:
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
