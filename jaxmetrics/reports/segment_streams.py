"""A report's large segments as streams, in float64 and over the classes that have come so far."""

from collections.abc import Sequence
from functools import partial

from jaxmetrics.core.define import Transformed
from jaxmetrics.core.devices import on_host
from jaxmetrics.core.estimate import Estimate, typed_key
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.prepare import prepare
from jaxmetrics.inputs.arguments import Arguments, Format
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.host import Argument, preview, union
from jaxmetrics.inputs.kind import ClassKind, InputKind, squeezed, width_of
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Label, Shape
from jaxmetrics.reports.entries import Segment
from jaxmetrics.reports.request import Request
from jaxmetrics.resampling.estimate_models import Estimates
from jaxmetrics.resampling.metric_set import leaves_of
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming.inspection import classes_of, estimates_of, has_fault, with_classes_of
from jaxmetrics.streaming.nested import stream
from jaxmetrics.streaming.stream import Stream


class Streams:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.empty: dict[str, Stream | None] = {}  # None if the model's rows must be kept.
        self.states: dict[Segment, dict[str, Stream]] = {}

    @property
    def is_ready(self) -> bool:
        return bool(self.empty) and None not in self.empty.values()

    def describe(self, model: str, examples: Arguments, clusters: PyTree) -> None:
        """Make the model's stream for the classes of these rows, and bring its states over."""
        old = self.empty.get(model)
        new = self._stream(model, examples, clusters)
        if old is not None and self.states:
            before = classes_of(old)
            if new is None or not set(before) <= set(classes_of(new)):
                raise ValueError(
                    f"Model {model!r}: The first batches were summarised for the classes "
                    f"{preview(before)}, and that summary cannot take the later ones. Pass data= "
                    "as one frame."
                )
            for states in self.states.values():
                states[model] = on_host(with_classes_of, states[model], new)
        self.empty[model] = new

    def _stream(self, model: str, examples: Arguments, clusters: PyTree) -> Stream | None:
        """None unless a stream takes these rows, and reads them as a call in memory does."""
        metrics = self.request.metrics_of(model)
        if (options := _stream_options(leaves_of(metrics), examples)) is None:
            return None
        if (resampling := self.request.resampling) is not None:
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
        arguments[arguments.pop("form") or "y_pred"] = arguments.pop("y_pred")
        clusters = None if self.request.resampling is None else clusters
        return on_host(partial(state.update, **arguments, clusters=clusters))

    def update(self, segment: Segment, model: str, rows: Arguments, clusters: PyTree) -> None:
        states = self.states.setdefault(segment, {k: x for k, x in self.empty.items() if x})
        state = self._updated(states[model], rows, clusters)
        if has_fault(state):
            state.compute(host=True)
        states[model] = state

    def estimates(self, segment: Segment, models: Sequence[str]) -> Estimates:
        found: dict[str, dict[str | None, Estimate]] = {
            name: estimates_of(self.states[segment][name]) for name in models
        }
        order = self.request.metrics_of(None)
        return {name: {k: own[k] for k in order} for name, own in found.items()}


def _stream_options(leaves: list[BoundMetric], examples: Arguments) -> dict[str, PyTree] | None:
    """Those that describe rows like these, or None if the rows must be kept."""
    kinds = [x.kind(Format(examples.form)) for x in leaves]
    mask = host_mask(examples.where, None, examples.y_true, examples.y_pred)
    prediction = Argument("y_pred", examples.y_pred, mask)
    truth = prediction if examples.y_true is None else Argument("y_true", examples.y_true, mask)
    outputs = truth.shape[examples.sample_ndim :]
    width = prediction.shape[examples.sample_ndim :]
    if any(_needs_all_rows(x, width) for x in kinds):
        return None
    schemas = prepare(leaves, examples).schemas
    of_classes = [(x, y) for x, y in zip(kinds, schemas, strict=True) if isinstance(x, ClassKind)]
    names = next((x.columns for x in schemas if x.columns and outputs == (len(x.columns),)), None)
    if not of_classes:
        if names:
            return {"columns": names}
        return {"num_outputs": outputs} if outputs else {}
    if squeezed(outputs) and truth.is_text:  # No example is kept of the words in a table.
        return None
    if not squeezed(outputs) and any(schema.classes for _, schema in of_classes):
        classes = _classes(of_classes, truth, prediction, width)
        return None if classes is None else {"classes": classes}
    options: dict[str, PyTree] = {"num_classes": width[-1]} if width else {}
    if outputs:
        options["multilabel"] = all(x.multilabel is not False for x, _ in of_classes)
        options["columns"] = names if options["multilabel"] else None
    return options


def _needs_all_rows(kind: InputKind, width: Shape) -> bool:
    """Whether a stream would take a block, or the classes of all segments, for a segment's own."""
    is_one_list = kind.groups_are_lists and not width
    ranks_classes = isinstance(kind, ClassKind) and kind.uses_class_order
    return is_one_list or ranks_classes or kind.has_own_labels


def _classes(
    readings: list[tuple[ClassKind, Schema]], truth: Argument, prediction: Argument, width: Shape
) -> list[Label] | None:
    """The classes so far, unless a later one could change what they stand for."""
    of_scores = [schema for kind, schema in readings if kind.takes_scores or squeezed(width)]
    of_labels = [prediction.classes] if len(of_scores) < len(readings) else []
    classes = union(truth.classes, *of_labels, *(x.classes or () for x in of_scores))
    # A schema keeps the names that match no class. Numbers may match now, and later only count.
    are_matched = bool(prediction.columns) and not any(x.columns for x in of_scores)
    are_named = are_matched and truth.is_text and bool(squeezed(width))
    has_all_columns = len(truth.classes) == width_of(squeezed(width))
    are_listed = any(len(kind.labels or ()) == len(classes) for kind, _ in readings)
    if of_scores and not (has_all_columns or are_listed or are_named):
        return None
    takes_positions = not all(schema.classes for _, schema in readings)
    if takes_positions and not (of_scores and classes == list(range(len(classes)))):
        return None
    return classes
