"""Some metrics and their data, read once, with the options that follow from those data."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.counting import count_classes, count_groups, count_labels, with_groups
from jaxmetrics.core.diagnostics import checking, naming, prefix_of
from jaxmetrics.core.given_data import RowOption
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.options import Named
from jaxmetrics.core.padding import SMALL_CELLS, pad_rows
from jaxmetrics.core.precision import for_device
from jaxmetrics.core.runner import HOT_CELLS, can_widen, has_float64, is_hot, is_on_one_cpu, run
from jaxmetrics.core.series import SeriesOption
from jaxmetrics.core.subnormals import with_subnormals_widened
from jaxmetrics.inputs.arguments import Arguments, Arrays, Format, first_array, has_jax, is_traced
from jaxmetrics.inputs.empty_lists import are_empty, may_hold_empty_lists
from jaxmetrics.inputs.host import ANY_ENTRY, Argument
from jaxmetrics.inputs.kind import Batches, InputKind
from jaxmetrics.inputs.language import Transcripts
from jaxmetrics.inputs.linear import map_rows
from jaxmetrics.inputs.reader import Reading, read
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.signals import Features
from jaxmetrics.inputs.types import Form, Shape
from jaxmetrics.inputs.word_lists import without_word_lists
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.statistics.rows import TooLarge


class Call(NamedTuple):
    """Each leaf of the metrics reads the `arrays` that its `source` names."""

    metrics: Sequence[BoundMetric]
    arrays: Sequence[Arrays]
    on_host: bool
    may_pad: bool
    samples: Shape
    schemas: Sequence[Schema]  # One for each metric.

    @property
    def is_widened(self) -> bool:
        return self.arrays[0].format.precision == "widened"

    @property
    def rows_each(self) -> list[np.int32] | None:
        """On the host, where padding hides it: how many rows an entry of axis 0 has become."""
        if not self.on_host:
            return None
        entries = max(self.samples[0], 1) if self.samples else 1
        return [np.int32(max(len(first_array(x.y_pred)) // entries, 1)) for x in self.arrays]

    def present(self) -> PyTree:
        """For each sample, whether it exists, if a list without items may. Otherwise None."""
        present = None
        for x in self.arrays:
            if may_hold_empty_lists(x, self.samples):
                exists = ((x.where != 0).any(-1) | are_empty(x)).reshape(self.samples)
                present = exists if present is None else present | exists
        return present

    def part(self, x: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """On the host: only these entries of axis 0, each of which may have become several rows."""
        table, count = x.reshape(self.samples[0], -1), len(entries)
        is_run = count and entries[-1] - entries[0] < count and (entries[1:] > entries[:-1]).all()
        own = table[entries[0] : entries[-1] + 1] if is_run else table.take(entries, axis=0)
        return own.reshape(-1, *x.shape[1:])

    def take(self, entries: np.ndarray) -> "Call":
        arrays = map_rows(lambda x: self.part(x, entries), self.arrays)
        return self._replace(arrays=arrays, samples=(len(entries), *self.samples[1:]))


def one_prediction(y_pred: PyTree, logits: PyTree, y_proba: PyTree) -> tuple[PyTree, Form]:
    """The one form in which a prediction was given."""
    if (y_pred is None) + (logits is None) + (y_proba is None) != 2:
        raise TypeError("Pass exactly one prediction: by position, as logits= or as y_proba=.")
    if y_pred is not None:
        return y_pred, None
    return (y_proba, "y_proba") if logits is None else (logits, "logits")


def is_dict_of_arrays(metrics: Iterable[PyTree], x: object) -> bool:
    """Whether each of its entries is to have results of its own, as in a dict of losses."""
    return isinstance(x, Mapping) and all(
        isinstance(y, BoundMetric) and all(z.definition.kind.maps_dicts for z in y.leaves())
        for y in metrics
    )


def by_key(arrays: Mapping[str, PyTree], fn: Function) -> dict[str, PyTree]:
    if not arrays or not all(isinstance(key, str) for key in arrays):
        raise ValueError("A dict of arrays needs at least one, and strings for their names.")
    found = {}
    for key, x in arrays.items():
        with naming(prefix_of(key)):
            found[key] = fn(x)
    return found


def with_data(metrics: Sequence[BoundMetric], **options: PyTree) -> Sequence[BoundMetric]:
    """With the options that came with a batch, for the metrics that take them."""
    for name, value in options.items():
        if value is None:
            continue
        takes = [any(name in x.definition.offered for x in y.leaves()) for y in metrics]
        if not any(takes):
            raise TypeError(f"None of these metrics takes {name}=.")
        metrics = [
            x.with_options({name: value} if y else {}) for x, y in zip(metrics, takes, strict=True)
        ]
    return metrics


def prepare(
    metrics: Sequence[BoundMetric],
    given: Arguments,
    on_device: bool = False,
    declared: Schema | None = None,
    streams: Sequence[Batches | None] = (),
    may_widen: bool = True,
) -> Call:
    """Read the arguments. A stream has `declared` their schema, and describes each leaf's batches.

    The call is on the host unless some input is a JAX array, or `on_device` says so. It must
    not widen if it will run beside further arrays that are traced.
    """
    by_metric = [metric.leaves() for metric in metrics]
    leaves = [leaf for own in by_metric for leaf in own]
    _require_arguments(leaves, given)
    kinds = [
        leaf.kind(Format(given.form), x)
        for leaf, x in zip(leaves, streams or [None] * len(leaves), strict=True)
    ]
    on_device = on_device or any(leaf.numbers and has_jax(leaf.numbers) for leaf in leaves)
    may_widen = may_widen and not (on_device and is_traced(leaves))
    call, reading = read_call(kinds, given, declared, on_device, may_widen)
    arrays, on_host = call.arrays, call.on_host
    num_groups = None
    if given.groups is not None and declared is None:
        num_groups = count_groups(
            leaves, next(x for x in arrays if x.groups is not None), reading.schemas[0]
        )

    for i, (leaf, kind, source, schema) in enumerate(
        zip(leaves, kinds, reading.sources, reading.schemas, strict=True)
    ):
        options = dict(schema.positions.options)
        if not on_host and given.form is None and kind.needs_num_classes and not options:
            options = count_classes(arrays[source])
        if kind.has_own_labels and declared is None and not leaf.options["num_classes"]:
            groups = leaf.num_groups and (num_groups or leaf.num_groups)
            options = count_labels(arrays[source], groups or 1)
        for name, x in leaf.numbers.items():
            if isinstance(x, Named):
                orders = leaf.options.get("labels"), schema.classes, schema.columns
                options = options | {name: x.in_order(name, *orders)}
            if isinstance(rule := leaf.definition.rules[name], SeriesOption):
                count = leaf.num_groups and (num_groups or leaf.num_groups)
                options = {**options, **rule.for_call(leaf, name, count, schema)}
            if isinstance(rule, RowOption):
                arrays = [*arrays, rule.joined(name, x, given, arrays[source], call.samples)]
                options, source = {**options, name: None}, len(arrays) - 1
        if options or source:
            leaves[i] = leaf.setting(options, source)
    schemas, settled, start = [], [], 0
    for metric, own in zip(metrics, by_metric, strict=True):
        schemas.append(reading.schemas[start])
        metric = metric.with_leaves(iter(leaves[start:])) if metric.parts else leaves[start]
        settled.append(
            metric if num_groups is None else with_groups(metric, num_groups, schemas[-1])
        )
        start += len(own)
    call = Call(settled, arrays, on_host, call.may_pad, call.samples, schemas)
    if given.where is not None and (again := _with_rows_of_empty_lists(given, call)):
        return prepare(metrics, again, on_device, declared, streams, may_widen)
    return call


def _with_rows_of_empty_lists(given: Arguments, call: Call) -> Arguments | None:
    """The reader skips the groups and weights of rows with no cell, which empty lists do need."""
    unread = {
        name: x
        for name in ("groups", "sample_weight")
        if not isinstance(x := getattr(given, name), jax.Array | Argument | None)
    }
    if not unread or (present := call.present()) is None:
        return None
    mask = ANY_ENTRY if is_traced(present) else np.asarray(present)
    arguments: PyTree = {name: Argument(name, x, mask) for name, x in unread.items()}
    return given._replace(**arguments)


def read_call(
    kinds: Sequence[InputKind],
    given: Arguments,
    declared: Schema | None = None,
    on_device: bool = False,
    may_widen: bool = True,
) -> tuple[Call, Reading]:
    """A call that has no metrics yet, with its arrays in the types in which it will run."""
    if all(isinstance(kind, Transcripts) for kind in kinds):
        given = without_word_lists(given)
    reading = read(kinds, given, declared, on_device)
    arrays, sources, _, on_host, samples = reading
    has_numpy = on_host or not all(isinstance(x, jax.Array) for x in jax.tree.leaves(arrays))
    if has_numpy:
        for source, kind in zip(sources, kinds, strict=True):
            arrays[source] = with_subnormals_widened(arrays[source], kind)
    if has_numpy and not (on_host and has_float64()):
        readers = dict(zip(sources, kinds, strict=True))
        may_widen = may_widen and not on_host and can_widen(arrays) and not checking.value
        arrays = for_device(arrays, [readers[i] for i in range(len(arrays))], may_widen)
    return Call((), arrays, on_host, all(x.may_pad for x in kinds), samples, ()), reading


def _require_arguments(leaves: Sequence[BoundMetric], given: Arguments) -> None:
    for leaf in leaves:
        metric = leaf.definition
        if given.y_pred is None or (given.y_true is None and len(metric.arguments) > 1):
            name = metric.arguments[-1 if given.y_pred is None else 0]
            other = given.y_pred is None and name != "logits" and "logits" in metric.parameters
            raise TypeError(f"{metric.name}() needs an array as {name}{', or logits=' * other}.")
        if metric.required:
            leaf.require_options()
    if (given.groups is None) == any(leaf.num_groups for leaf in leaves):
        raise TypeError(
            "A grouped metric needs groups=."
            if given.groups is None
            else "groups= is for a metric that was made with grouped()."
        )


def run_call(step: Function, static: tuple[Hashable, ...], call: Call, *more: PyTree) -> PyTree:
    """`step(*static, metrics, arrays, *more)`, with host arrays padded unless that is too much."""
    metrics, arrays = call.metrics, call.arrays
    name, shape = (
        metrics[0].metric.name if metrics else step.__name__,
        first_array(arrays[0].y_pred).shape,
    )
    try:
        if call.on_host:
            hot = is_hot(name, max(shape[0] - 1, HOT_CELLS - 1).bit_length())
            arrays, cells = pad_rows(
                arrays, HOT_CELLS if hot else SMALL_CELLS, exact=not call.may_pad
            )
            return run(
                step,
                static,
                metrics,
                arrays,
                *more,
                host=True,
                cells=cells,
                hot=hot,
                name=name,
            )
        # Looking would cost a small call more than it saves.
        is_long = bool(shape) and isinstance(shape[0], int) and shape[0] > SMALL_CELLS
        may_need_float64 = bool(metrics) and isinstance(metrics[0].definition.kind, Features)
        on_cpu = (is_long or may_need_float64) and is_on_one_cpu(
            *jax.tree.leaves((metrics, arrays))
        )
        return run(
            step, static, metrics, arrays, *more, on_cpu=on_cpu, wide=call.is_widened, name=name
        )
    except TooLarge:
        if not call.may_pad:
            raise
    metrics = [
        x if schema.groups is None else with_groups(x, max(len(schema.groups), 1), Schema())
        for x, schema in zip(metrics, call.schemas, strict=True)
    ]
    return run_call(step, static, call._replace(metrics=metrics, may_pad=False), *more)
