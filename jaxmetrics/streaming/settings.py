"""All that is static about a stream, checked and in one normal form."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxmetrics.core.diagnostics import naming, prefix_of
from jaxmetrics.core.metric import BoundMetric, resolve_named
from jaxmetrics.core.options import (
    LABELS,
    THRESHOLD,
    ChoiceOption,
    IntegerOption,
    Named,
    Option,
    Rule,
    StaticOption,
    require_concrete,
)
from jaxmetrics.inputs.arguments import Format
from jaxmetrics.inputs.decisions import Cut
from jaxmetrics.inputs.kind import GROUPS_FROM_DATA, Batches
from jaxmetrics.inputs.schema.declared import options_among
from jaxmetrics.inputs.schema.names import places_of
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import MAX_CLASSES, Metrics, Names, Shape
from jaxmetrics.statistics.rows import MAX_CELLS
from jaxmetrics.streaming.format import UNWRITTEN, State, describe, entries
from jaxmetrics.streaming.state import Planned, arrange

MAX_BINS = 2**24
# Settings are kept for the next stream like them, up to this number, and these bytes of options.
MOST_KEPT = 256
MOST_KEPT_BYTES = 2**22
RULES: dict[str, Rule] = {
    "num_classes": IntegerOption(1, MAX_CLASSES, optional=True),
    "num_outputs": StaticOption(lambda name, x: _shape(name, x)),
    "multilabel": ChoiceOption((None, False, True)),
    "threshold": THRESHOLD,
    "capacity": IntegerOption(1, MAX_CELLS, optional=True),
    "bins": IntegerOption(2, MAX_BINS, optional=True),
    "n_resamples": IntegerOption(2, 10**5, optional=True),
    **dict.fromkeys(["classes", "columns", "groups"], LABELS),
}
BY_OUTPUT = "multioutput", "y_train", "reference"  # The options that have an entry for each output.


class StreamOptions(NamedTuple):
    """Two streams are compatible if these are equal. A lone metric has the name None."""

    names: tuple[str | None, ...]
    metrics: tuple[BoundMetric, ...]  # With every option a static value, and numbers for labels.
    batches: Batches
    threshold: Cut | float | None
    capacity: int | None
    bins: int | None
    n_resamples: int | None  # None if there is no key.
    classes: Names | None
    columns: Names | None
    groups: Names | None
    outputs: Names | None  # The columns, or else the names in an option that came as a frame.
    unnamed_batch_error: str | None  # If the order of that option is unclear without names.

    @classmethod
    def of(cls, metrics: Metrics, **given: Option) -> "StreamOptions":
        require_concrete("threshold", given["threshold"])
        own = {
            name: RULES[name].read(name, jax.device_get(x) if isinstance(x, jax.Array) else x)
            for name, x in given.items()
        }
        classes, columns, groups = own["classes"], own["columns"], own["groups"]
        if own["capacity"] and own["bins"]:
            raise ValueError("Pass capacity= for exact results or bins= for bounded, not both.")
        if classes in ((1, 0), (1, -1)):
            raise ValueError(
                f"List the positive class second, as in classes={list(classes[::-1])}."
            )
        by_label = classes or (columns if own["multilabel"] else None)
        num_classes = _agreed("num_classes", own["num_classes"], by_label and len(by_label))
        named = resolve_named(metrics)
        outputs, unclear = (columns, None) if columns else _output_names(named.values())
        names, batches = (
            tuple(sorted(named, key=str)),
            Batches(num_classes, (1,), own["multilabel"]),
        )

        def settled(leaf: BoundMetric) -> BoundMetric:
            leaf = leaf.in_order(leaf.options.get("labels"), by_label, outputs)
            return (
                leaf.setting(options_among(by_label, leaf.kind(Format(), batches)))
                if by_label
                else leaf
            )

        frozen = []
        for name in names:
            with naming(prefix_of(name)):
                named[name].require_summary("streamed")
                frozen.append(_grouped(named[name], groups).map_leaves(settled).frozen())
        if groups and not any(leaf.num_groups for x in frozen for leaf in x.leaves()):
            raise TypeError("groups= is for a metric that was made with grouped().")
        shape = _agreed("num_outputs", own["num_outputs"], columns and (len(columns),))
        batches = batches._replace(num_outputs=shape or _output_shape(frozen))
        sizes = own["threshold"], own["capacity"], own["bins"], own["n_resamples"]
        return cls(
            names, tuple(frozen), batches, *sizes, classes, columns, groups, outputs, unclear
        )

    def describe(self) -> str:
        return describe(self.names, self.metrics, self._asdict() | self.batches._asdict())


class Settings:
    """A stream's options, split into what its programs are compiled for and what they are passed.

    Get them from `settings_of`, which reuses recent ones. Their description tells apart options
    that Python takes for equal, such as the labels 0 and False.
    """

    def __init__(self, options: StreamOptions, description: str) -> None:
        self.options = options
        self.description = description
        frozen = [metric.map_leaves(self._with_threshold) for metric in options.metrics]
        self.layout = arrange(
            options.names,
            frozen,
            options.batches,
            options.capacity,
            options.bins,
            options.n_resamples,
        )
        self.metrics = [metric.thawed() for metric in frozen]
        self.leaves = [leaf for metric in self.metrics for leaf in metric.leaves()]
        self.schema = Schema(
            classes=options.classes, columns=options.outputs, groups=options.groups
        )
        self.takes_one_array = all(len(x.definition.arguments) == 1 for x in self.leaves)
        self.has_unclear_classes = _could_be_positions(options.classes)
        self.has_unclear_groups = _could_be_positions(options.groups)

    def _with_threshold(self, leaf: BoundMetric) -> BoundMetric:
        if "threshold" not in leaf.definition.offered or "threshold" in dict(leaf.choices):
            return leaf
        return leaf.with_options({"threshold": self.options.threshold}).frozen()

    def without_even_thresholds(self) -> "Settings":
        def plain(leaf: BoundMetric) -> BoundMetric:
            return replace(leaf, choices=tuple(x for x in leaf.choices if x != UNWRITTEN))

        options = self.options._replace(
            metrics=tuple(x.map_leaves(plain) for x in self.options.metrics)
        )
        return settings_of(options) if options.threshold is None else self

    def empty_entries(self, by_column: bool) -> dict[str, Array]:
        """Each stored entry's shape and type, with a weight for each column or one for them all."""

        def empty(metrics: Sequence[BoundMetric]) -> State:
            return Planned(self.layout, metrics, by_column).empty()

        return entries(jax.eval_shape(empty, self.metrics))

    @cached_property
    def entry_ranks(self) -> dict[str, int]:
        """Each stored entry's number of axes, if all columns have one weight."""
        return {name: x.ndim for name, x in self.empty_entries(by_column=False).items()}

    @cached_property
    def nbytes(self) -> int:
        """Roughly, the size of the options."""
        numbers = jax.tree.leaves(self.metrics)
        return len(self.description) + sum(getattr(x, "nbytes", 0) for x in numbers)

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
    description = options.describe()
    key = description, options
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
    return any(x in at_position and at_position[x] != x for x in labels or ())


def _agreed(name: str, given: Option, counted: Option) -> Option:
    if given and counted and given != counted:
        raise ValueError(f"{name} is {given}, but the names that stand in for it make {counted}.")
    return given or counted


def _grouped(metric: BoundMetric, groups: Names | None) -> BoundMetric:
    def counted(leaf: BoundMetric) -> BoundMetric:
        own = None if leaf.num_groups == GROUPS_FROM_DATA else leaf.num_groups
        if leaf.num_groups and not (own or groups):
            raise ValueError(
                "A stream's state has a fixed shape, so it needs groups=, or grouped num_groups=."
            )
        count = leaf.num_groups and _agreed("num_groups", own, groups and len(groups))
        return replace(leaf, num_groups=count)

    return metric.map_leaves(counted)


def _output_names(metrics: Iterable[BoundMetric]) -> tuple[Names | None, str | None]:
    """The names in the first option that has any, and the error for a batch without, if it is one.

    Numbered names are sorted, as the fingerprints of stored states have them.
    """
    options = (x for metric in metrics for leaf in metric.leaves() for x in leaf.numbers.items())
    for name, option in options:
        if isinstance(option, Named) and name in BY_OUTPUT:
            numbers = range(len(option.names))
            names = tuple(option.names[i] for i in places_of(numbers, option.names) or numbers)
            if option.has_numbers_out_of_order:
                return names, str(option.beside_unnamed_outputs(name))
            return names, None
    return None, None


def _shape(name: str, given: int | Shape) -> Shape:
    sizes = given if isinstance(given, tuple | list) else (given,)
    return tuple(IntegerOption(1).read(name, size) or 1 for size in sizes) or (1,)


def _output_shape(metrics: Sequence[BoundMetric]) -> Shape:
    chosen = [leaf.options for metric in metrics for leaf in metric.leaves()]
    shapes = [
        np.shape(x.get("multioutput", 0)) or np.shape(x.get("y_train", 0))[1:] for x in chosen
    ]
    return max(shapes, key=len) or (1,)
