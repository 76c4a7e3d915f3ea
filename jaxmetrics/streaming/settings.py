"""`Settings`: all that is static about a stream, and the cache that reuses recent ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import jax
from jax import Array

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs.call_data import Format
from jaxmetrics.inputs.kinds.kind import InputKind
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Form, Names
from jaxmetrics.streaming import format
from jaxmetrics.streaming.format import State
from jaxmetrics.streaming.state import PlannedStream, find_layout
from jaxmetrics.streaming.stream_options import StreamOptions

# Settings are kept for the next stream like them, up to this number, and these bytes of options.
MOST_KEPT = 256
MOST_KEPT_BYTES = 2**22


class Settings:
    """A stream's options, split into what its programs are compiled for and what they are passed.

    Get them from `settings_of`, which reuses recent ones. Their description tells apart options
    that Python takes for equal, such as the labels 0 and False.
    """

    def __init__(self, options: StreamOptions, description: str) -> None:
        self.options = options
        self.description = description
        frozen = [metric.map_leaves(self._with_threshold) for metric in options.metrics]
        self.layout = find_layout(options, frozen)
        self.metrics = [metric.thawed() for metric in frozen]
        self.metric_leaves = [leaf for metric in self.metrics for leaf in metric.leaves()]
        self.schema = Schema(
            classes=options.classes, columns=options.outputs, groups=options.groups
        )
        self.takes_one_array = all(
            len(leaf.definition.arguments) == 1 for leaf in self.metric_leaves
        )
        self.has_lone_metric = options.names == (None,)
        self.has_unclear_classes = _could_be_positions(options.classes)
        self.has_unclear_groups = _could_be_positions(options.groups)
        self._kinds_by_form: dict[Form, list[InputKind]] = {}

    def kinds_for(self, form: Form) -> list[InputKind]:
        """Each leaf's kind of input, for batches whose prediction comes in this form."""
        if form not in self._kinds_by_form:
            leaves = zip(self.metric_leaves, self.layout.batches, strict=True)
            kinds = [leaf.kind(Format(form), batches) for leaf, batches in leaves]
            self._kinds_by_form[form] = kinds
        return self._kinds_by_form[form]

    def _with_threshold(self, leaf: BoundMetric) -> BoundMetric:
        """Give the stream's threshold to a metric leaf that takes one and has none of its own."""
        if "threshold" not in leaf.definition.offered or "threshold" in dict(leaf.choices):
            return leaf
        return leaf.with_options({"threshold": self.options.threshold}).frozen()

    def without_even_thresholds(self) -> "Settings":
        """The settings as version 1 of the format took them, in which threshold=0.5 was none."""
        if self.options.threshold is not None:
            return self
        metrics = [metric.map_leaves(_without_even_threshold) for metric in self.options.metrics]
        return settings_of(self.options._replace(metrics=tuple(metrics)))

    def empty_entries(self, by_column: bool) -> dict[str, Array]:
        """Each stored entry's shape and type, with a weight for each column or one for them all."""

        def empty(metrics: Sequence[BoundMetric]) -> State:
            return PlannedStream(self.layout, metrics, by_column).empty()

        return format.entries(jax.eval_shape(empty, self.metrics))

    @cached_property
    def entry_ranks(self) -> dict[str, int]:
        """Each stored entry's number of axes, if all columns have one weight."""
        entries = self.empty_entries(by_column=False)
        return {name: entry.ndim for name, entry in entries.items()}

    @cached_property
    def nbytes(self) -> int:
        """Roughly, the size of the options."""
        numbers = jax.tree.leaves(self.metrics)
        return len(self.description) + sum(getattr(number, "nbytes", 0) for number in numbers)

    def __hash__(self) -> int:
        return hash(self.description)

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Settings):
            return False
        return self.description == other.description and self.options == other.options

    def __repr__(self) -> str:
        return self.description

    def __reduce__(self) -> tuple[object, ...]:
        return settings_of, (self.options,)


_kept: dict[tuple[str, StreamOptions], Settings] = {}  # From the least recently used on.


def settings_of(options: StreamOptions) -> Settings:
    """The settings for these options. Recent ones are reused, because planning them is slow."""
    description = options.describe()
    key = (description, options)
    settings = _kept.pop(key, None) or Settings(options, description)
    if settings.nbytes <= MOST_KEPT_BYTES:
        _kept[key] = settings
        _forget_oldest()
    return settings


def _forget_oldest() -> None:
    nbytes = 0
    for count, (key, settings) in enumerate(reversed(_kept.copy().items()), start=1):
        nbytes += settings.nbytes
        if count > MOST_KEPT or nbytes > MOST_KEPT_BYTES:
            _kept.pop(key, None)


def _could_be_positions(labels: Names | None) -> bool:
    """Whether some label is also the position of another, as 1 is among 1, 2 and 3."""
    at_position: dict[object, object] = dict(enumerate(labels or ()))
    return any(label in at_position and at_position[label] != label for label in labels or ())


def _without_even_threshold(leaf: BoundMetric) -> BoundMetric:
    choices = tuple(choice for choice in leaf.choices if choice != format.UNWRITTEN)
    return replace(leaf, choices=choices)
