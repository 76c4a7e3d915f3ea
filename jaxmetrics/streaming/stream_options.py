"""`StreamOptions`: the arguments of `jm.stream`, checked and brought to one normal form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.diagnostics import naming, prefix_of
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.named_option import Named
from jaxmetrics.core.options import (
    LABELS,
    THRESHOLD,
    ChoiceOption,
    IntegerOption,
    Option,
    Rule,
    StaticOption,
    require_concrete,
)
from jaxmetrics.core.registry import resolve_named
from jaxmetrics.inputs.call_data import Format
from jaxmetrics.inputs.kinds.decisions import Cut
from jaxmetrics.inputs.kinds.kind import GROUPS_FROM_DATA, Batches
from jaxmetrics.inputs.schema.declared import options_among
from jaxmetrics.inputs.schema.names import places_of
from jaxmetrics.inputs.types import MAX_CLASSES, Metrics, Names, Shape
from jaxmetrics.statistics.rows import MAX_CELLS
from jaxmetrics.streaming import format

MAX_BINS = 2**24
MAX_RESAMPLES = 10**5
ONE_OUTPUT = (1,)
BY_OUTPUT = ("multioutput", "y_train", "reference")  # These options have an entry for each output.


def _read_shape(name: str, shape: int | Shape) -> Shape:
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    return tuple(IntegerOption(1).read(name, size) or 1 for size in sizes) or ONE_OUTPUT


RULES: dict[str, Rule] = {
    "num_classes": IntegerOption(1, MAX_CLASSES, optional=True),
    "num_outputs": StaticOption(_read_shape),
    "multilabel": ChoiceOption((None, False, True)),
    "threshold": THRESHOLD,
    "capacity": IntegerOption(1, MAX_CELLS, optional=True),
    "bins": IntegerOption(2, MAX_BINS, optional=True),
    "n_resamples": IntegerOption(2, MAX_RESAMPLES, optional=True),
    "classes": LABELS,
    "columns": LABELS,
    "groups": LABELS,
}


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
    is_packed: bool = True  # Whether its small sums share a pair of leaves.

    def describe(self) -> str:
        """The text that a stored state's fingerprint is made from."""
        return format.describe(self.names, self.metrics, self._asdict() | self.batches._asdict())


class _OutputNames(NamedTuple):
    names: Names | None
    unnamed_batch_error: str | None = None


def read_stream_options(metrics: Metrics, keywords: Mapping[str, Option]) -> StreamOptions:
    """Check the metrics and the keywords of `jm.stream`, each alone and against the others."""
    options = _read_keywords(keywords)
    columns = options["columns"]
    labels = options["classes"] or (columns if options["multilabel"] else None)
    num_classes = _agreed("num_classes", options["num_classes"], len(labels) if labels else None)
    batches = Batches(num_classes, ONE_OUTPUT, options["multilabel"])

    by_name = resolve_named(metrics)
    outputs = _OutputNames(columns) if columns else _output_names_in(by_name.values())
    names = tuple(sorted(by_name, key=str))
    with_positions = partial(_with_positions, labels=labels, outputs=outputs.names, batches=batches)
    frozen = []
    for name in names:
        with naming(prefix_of(name)):
            by_name[name].require_summary("streamed")
            metric = by_name[name].map_leaves(partial(_with_num_groups, groups=options["groups"]))
            frozen.append(metric.map_leaves(with_positions).frozen())
    _require_use_for_groups(frozen, options["groups"])

    return StreamOptions(
        names=names,
        metrics=tuple(frozen),
        batches=batches._replace(
            num_outputs=_output_shape(frozen, options["num_outputs"], columns)
        ),
        threshold=options["threshold"],
        capacity=options["capacity"],
        bins=options["bins"],
        n_resamples=options["n_resamples"],
        classes=options["classes"],
        columns=columns,
        groups=options["groups"],
        outputs=outputs.names,
        unnamed_batch_error=outputs.unnamed_batch_error,
    )


def _read_keywords(keywords: Mapping[str, Option]) -> dict[str, Option]:
    require_concrete("threshold", keywords["threshold"])
    options = {}
    for name, value in keywords.items():
        host_value = jax.device_get(value) if isinstance(value, jax.Array) else value
        options[name] = RULES[name].read(name, host_value)
    if options["capacity"] and options["bins"]:
        raise ValueError("Pass capacity= for exact results or bins= for bounded, not both.")
    classes = options["classes"]
    if classes in ((1, 0), (1, -1)):
        raise ValueError(f"List the positive class second, as in classes={list(classes[::-1])}.")
    return options


def _agreed(name: str, stated: Option, counted: Option) -> Option:
    """A size that the user may state, or imply by a list of names, or both."""
    if stated and counted and stated != counted:
        raise ValueError(f"{name} is {stated}, but the names that stand in for it make {counted}.")
    return stated or counted


def _with_num_groups(leaf: BoundMetric, groups: Names | None) -> BoundMetric:
    """A grouped metric leaf with its number of groups fixed, which a state needs."""
    if not leaf.num_groups:
        return leaf
    stated = None if leaf.num_groups == GROUPS_FROM_DATA else leaf.num_groups
    if not (stated or groups):
        raise ValueError(
            "A stream's state has a fixed shape, so it needs groups=, or grouped num_groups=."
        )
    return replace(leaf, num_groups=_agreed("num_groups", stated, len(groups) if groups else None))


def _require_use_for_groups(metrics: Sequence[BoundMetric], groups: Names | None) -> None:
    if groups and not any(leaf.num_groups for metric in metrics for leaf in metric.leaves()):
        raise TypeError("groups= is for a metric that was made with grouped().")


def _with_positions(
    leaf: BoundMetric, labels: Names | None, outputs: Names | None, batches: Batches
) -> BoundMetric:
    """A metric leaf whose options go by the positions of the stream's labels and outputs."""
    leaf = leaf.in_order(leaf.options.get("labels"), labels, outputs)
    if not labels:
        return leaf
    return leaf.setting(options_among(labels, leaf.kind(Format(), batches)))


def _output_names_in(metrics: Iterable[BoundMetric]) -> _OutputNames:
    """The outputs' names, from the first option that has an entry for each and names them."""
    for metric in metrics:
        for leaf in metric.leaves():
            for name, option in leaf.numbers.items():
                if isinstance(option, Named) and name in BY_OUTPUT:
                    return _output_names_of_option(name, option)
    return _OutputNames(None)


def _output_names_of_option(name: str, option: Named) -> _OutputNames:
    """Numbered names are sorted, as the fingerprints of stored states have them."""
    positions = range(len(option.names))
    order = places_of(positions, option.names) or positions
    names = tuple(option.names[i] for i in order)
    if option.has_numbers_out_of_order:
        return _OutputNames(names, str(option.beside_unnamed_outputs(name)))
    return _OutputNames(names)


def _output_shape(
    metrics: Sequence[BoundMetric], num_outputs: Shape | None, columns: Names | None
) -> Shape:
    """The shape of a row's outputs: as the user gave it, or else as the metrics' options imply."""
    shape = _agreed("num_outputs", num_outputs, (len(columns),) if columns else None)
    if shape:
        return shape
    implied = [_implied_output_shape(leaf) for metric in metrics for leaf in metric.leaves()]
    return max(implied, key=len) or ONE_OUTPUT


def _implied_output_shape(leaf: BoundMetric) -> Shape:
    weights_shape = np.shape(leaf.options.get("multioutput", 0))
    return weights_shape or np.shape(leaf.options.get("y_train", 0))[1:]
