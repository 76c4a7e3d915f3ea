"""From a user's arguments to arrays that `jit` can take: on the host, or as JAX arrays."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.counting import counted_classes, with_groups
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.runner import Place, has_float64, place_for
from jaxmetrics.inputs.classes import Naming, column_class
from jaxmetrics.inputs.convert import (
    SMALL_CELLS,
    Data,
    arrays_in,
    has_jax,
    num_rows,
    on_host,
    pad_rows,
    size_class,
)
from jaxmetrics.inputs.faults import UnusableValuesError
from jaxmetrics.inputs.host import HostArray, preview
from jaxmetrics.inputs.labels import Labels
from jaxmetrics.inputs.names import in_order_of, indexes_of, numbers_named, warn_of_shuffled_indexes
from jaxmetrics.inputs.shapes import check_shapes, flatten
from jaxmetrics.inputs.task import DataFormat, Numbering, squeezed
from jaxmetrics.inputs.types import Form, Label, Shape
from jaxmetrics.inputs.values import OneOutput, Values
from jaxmetrics.inputs.warn import warn
from jaxmetrics.statistics.base import PyTree

FLOATS = np.dtype(np.float32), np.dtype(np.float64)


class Call(NamedTuple):
    """Some metrics and the data that their leaves read. The rest serves to present the results."""

    metrics: tuple[BoundMetric, ...]
    data: tuple[Data, ...]
    on_host: bool
    samples: Shape
    classes: Sequence[Sequence[Label | None] | None] = (None,)  # For each metric, if known.
    groups: list[Label | None] | None = None  # Their labels, if the groups were numbered here.

    def take(self, entries: np.ndarray) -> "Call":
        """On the host: only these entries of axis 0, each of which may have become several rows."""

        def part(x: np.ndarray) -> np.ndarray:
            return x.reshape(self.samples[0], -1).take(entries, axis=0).reshape(-1, *x.shape[1:])

        return self._replace(
            data=jax.tree.map(part, self.data), samples=(len(entries), *self.samples[1:])
        )

    def ready(
        self, small: int = SMALL_CELLS, coarse: bool = False
    ) -> tuple[Place, tuple[Data, ...], int | None]:
        """Where to run, the data as they are passed, and their length if it could not be padded."""
        if not self.on_host:
            return Place.DEVICE, self.data, None
        exact = not all(x.definition.inputs.may_pad for m in self.metrics for x in m.leaves())
        arrays = [
            x for data in self.data for x in (data.y_true, *arrays_in(data.y_pred)) if x is not None
        ]
        width, copies = max(prod(x.shape[1:]) for x in arrays), dict[int, np.ndarray]()
        sizes = [
            num_rows(x) if exact else size_class(num_rows(x), width, small, coarse)
            for x in self.data
        ]
        data = tuple(
            pad_rows(x, size, copies, exact) for x, size in zip(self.data, sizes, strict=True)
        )
        return place_for(sizes[0] * width), data, sizes[0] if exact else None


def one_prediction(y_pred: PyTree, logits: PyTree, y_proba: PyTree) -> tuple[PyTree, Form]:
    """The one form in which a prediction was given."""
    if (y_pred is None) + (logits is None) + (y_proba is None) != 2:
        raise TypeError("Pass exactly one prediction: by position, as logits= or as y_proba=.")
    return (
        (y_pred, None)
        if y_pred is not None
        else (y_proba, "y_proba")
        if logits is None
        else (logits, "logits")
    )


def prepare(metrics: Sequence[BoundMetric], data: Data, on_device: bool = False) -> Call:
    """Convert the arguments, and settle the classes and the groups.

    The call is on the host unless some input is a JAX array, or `on_device` says so.
    """
    if len(metrics) == 1 and not on_device and _is_plain_regression(metrics[0], data):
        return Call(
            tuple(metrics), (Data(*(x[:, None] for x in data[:2])),), True, data.y_true.shape
        )
    leaves = [leaf for metric in metrics for leaf in metric.leaves()]
    data = converted(leaves, data)
    numbers = (x for leaf in leaves for x in leaf.numbers.values())
    on_device = on_device or has_jax(*data[:5], *numbers)
    metrics, data, labels = with_groups(metrics, data)
    data = with_column_class(leaves, data, knows_labels=not on_device)
    call = _device_call(metrics, data) if on_device else _host_call(metrics, data)
    return call if labels is None else call._replace(groups=labels)


def _is_plain_regression(metric: BoundMetric, data: Data) -> bool:
    """Two NumPy vectors of floats have nothing to settle, and looking takes a third of a call."""
    y_true, y_pred, weight, where, groups, _, format = data
    return (
        type(y_true) is type(y_pred) is np.ndarray
        and y_true.shape == y_pred.shape == (y_true.size,)
        and y_true.dtype == y_pred.dtype in FLOATS
        and weight is where is groups is metric.num_groups is None
        and format == DataFormat()
        and not (metric.parts or metric.numbers or metric.definition.required)
        and type(metric.definition.inputs) in (Values, OneOutput)
        and y_true.size <= SMALL_CELLS
        and has_float64()
    )


def converted(leaves: Sequence[BoundMetric], data: Data) -> Data:
    """The arguments as JAX arrays and `HostArray`s, if they are those that the metrics need."""
    first = max(leaves, key=lambda leaf: len(leaf.definition.arguments)).definition
    names = first.arguments[0], data.format.form or first.arguments[-1]
    if data.y_pred is None or (data.y_true is None and len(first.arguments) > 1):
        missing = names[data.y_pred is None]
        other = ", or logits=" * (missing == names[1] != "logits" and "logits" in first.parameters)
        raise TypeError(f"{first.name}() needs an array as {missing}{other}.")
    if (data.groups is None) == any(leaf.num_groups for leaf in leaves):
        raise TypeError(
            "A grouped metric needs groups=."
            if data.groups is None
            else "groups= is for a metric that was made with grouped()."
        )
    if isinstance(data.y_true, tuple):
        arguments = dict(zip((*names, *Data._fields[2:5]), data, strict=False))
        warn_of_shuffled_indexes(indexes_of(arguments))
    if hasattr(data.y_pred, "columns") and not hasattr(data.y_true, "columns"):
        data = data._replace(y_pred=_with_parts_in_order(leaves, data.y_pred))
    for leaf in leaves:
        leaf.require_options()
        data = data._replace(y_true=leaf.definition.inputs.gather_truth(data.y_true))
    if not all(x is None or isinstance(x, jax.Array) for x in data[:5]):
        data = on_host(data, names, any(leaf.definition.inputs.takes_tree for leaf in leaves))
    named = isinstance(data.y_pred, HostArray) and data.y_pred.parts.columns is not None
    for leaf in leaves:
        if leaf.num_groups:
            leaf.definition.inputs.check_grouped(arrays_in(data.y_pred)[0].shape)
        if leaf.choices:
            leaf.definition.inputs.check_task(leaf.task(data), named)
    return data


def _with_parts_in_order(leaves: Sequence[BoundMetric], frame: PyTree) -> PyTree:
    """A forecast whose columns are named for its parts, such as "scale" and "mean"."""
    names = tuple(frame.columns)
    orders = {x.definition.inputs.order_of_parts(names, x.options) for x in leaves} - {None}
    if len(orders) > 1:
        raise ValueError("The metrics take the prediction's columns in different orders.")
    return frame[list(orders.pop() or ())] if orders else frame


def with_column_class(leaves: Sequence[BoundMetric], data: Data, knows_labels: bool) -> Data:
    """With the class that a single column of logits or probabilities is for."""
    form, ndim, pred = data.format.form, data.format.sample_ndim, arrays_in(data.y_pred)[0]
    if form is None or squeezed(pred.shape[ndim:]) or data.y_true is None:
        return data
    namings = []
    for leaf in leaves:
        inputs = leaf.definition.inputs
        label = inputs.named_positive(leaf.task(data))
        by_user = not {"pos_label", "labels"}.isdisjoint(dict(leaf.choices)) and label is not None
        namings.append(Naming(label, by_user, not isinstance(inputs, Labels)))
    if all(naming.label is None for naming in namings):
        return data
    column = column_class(namings, form, data.y_true.classes if knows_labels else None)
    return data._replace(format=data.format._replace(column_class=column))


def as_numbers(leaves: Sequence[BoundMetric], data: Data, narrow: bool) -> Data:
    """For metrics that number their classes from 0: plain arrays, in JAX's types if `narrow`."""
    y_true, y_pred, *rest = data[:5]
    if (
        isinstance(y_pred, HostArray)
        and y_true is not None
        and y_pred.ndim == 2 > len(squeezed(y_true.shape[1:])) + 1
    ):
        y_pred = in_order_of(sorted(_numbered_classes(leaves, y_pred)), y_pred)
    ranked = [all(leaf.definition.inputs.ranked[i] for leaf in leaves) for i in (0, 1)]
    for i, x in enumerate((y_true, y_pred)):
        if isinstance(x, HostArray) and x.parts.categories and not (ranked[i] and x.order):
            _require_numbered(x, i, leaves, data)

    def plain(value: PyTree, ranked: bool = False) -> PyTree:
        def one(x: PyTree) -> PyTree:
            if not isinstance(x, HostArray):
                return x
            return x.for_device(ranked) if narrow else x.numbers(ranked)

        return jax.tree.map(one, value)

    return Data._make(
        [plain(y_true, ranked[0]), plain(y_pred, ranked[1]), *map(plain, rest), *data[5:]]
    )


def _numbered_classes(leaves: Sequence[BoundMetric], scores: HostArray) -> Sequence[Label]:
    """Those of the columns: `labels`, two whole names of which one is positive, or 0, 1, 2, ..."""
    width, named = scores.shape[1], numbers_named(scores.parts.columns)
    for leaf in leaves:
        if len(leaf.options.get("labels") or ()) == width:
            return leaf.options["labels"]
    if named is not None and set(named) != set(range(width)):
        positives = {leaf.options.get("pos_label") for leaf in leaves}
        if width == 2 and (positives.intersection(named) or set(named) == {-1, 1}):
            return named
        warn(
            f"The columns of {scores.name} are called {preview(named)}, but in a stream or beside "
            "JAX arrays they are taken by position, for the classes from 0."
        )
    return range(width)


def _require_numbered(
    x: HostArray, position: int, leaves: Sequence[BoundMetric], data: Data
) -> None:
    """Text and categories must mean no more than the numbers that they hold."""
    for leaf in leaves:
        inputs = leaf.definition.inputs
        uses_order = inputs.ranked[position] or inputs.uses_class_order(leaf.task(data))
        if x.has_own_order and uses_order:
            raise UnusableValuesError(
                f"{x.name} is ordered as {preview(x.order or ())}, but in a stream or beside JAX "
                "arrays its values are taken as numbers. Number the classes from 0 in that order, "
                "as .cat.codes does."
            )
        if (
            inputs.has_class_axis
            and x.is_text
            and any(isinstance(y, str | bytes) for y in x.distinct[0])
        ):
            raise UnusableValuesError(
                f"{x.name} holds text, but a stream or a call with JAX arrays takes numbers. "
                "Number the classes from 0, in the same way for every batch."
            )


def own_data(leaf: BoundMetric, data: Data) -> Data:
    """Without the arguments that only other metrics take."""
    if len(leaf.definition.arguments) == 1 and data.y_true is not None:
        data = data._replace(y_true=None)
    return (
        data._replace(groups=None) if leaf.num_groups is None and data.groups is not None else data
    )


def _columns_of(data: Data) -> list[Sequence[object] | None]:
    return [x.parts.columns for x in (data.y_true, data.y_pred) if isinstance(x, HostArray)]


def _device_call(metrics: Sequence[BoundMetric], given: Data) -> Call:
    data = given
    if not all(x is None or isinstance(x, jax.Array) for x in given[:5]):
        data = as_numbers([leaf for metric in metrics for leaf in metric.leaves()], given, True)
    sources = [data]

    def settle(leaf: BoundMetric) -> BoundMetric:
        if leaf.numbers:
            leaf = leaf.in_order(leaf.options.get("labels"), *_columns_of(given))
        if (
            "num_classes" in leaf.definition.offered
            and data.format.form is None
            and leaf.definition.inputs.needs_num_classes(leaf.task(data))
        ):
            counted = counted_classes(data)
            leaf = leaf if counted is None else leaf.setting({"num_classes": counted})
        if len(leaf.definition.arguments) == 1 and data.y_true is not None:
            sources[1:] = [data._replace(y_true=None)]
            return replace(leaf, source=1)
        return leaf

    settled = tuple(metric.map_leaves(settle) for metric in metrics)
    samples = arrays_in(data.y_pred)[0].shape[: data.format.sample_ndim]
    return Call(settled, tuple(sources), False, samples, (None,) * len(metrics))


def _host_call(metrics: Sequence[BoundMetric], data: Data) -> Call:
    sources: dict[Hashable, int] = {}
    flat: list[Data] = []
    classes, samples = [], []

    def settle(leaf: BoundMetric) -> BoundMetric:
        inputs, own, task = leaf.definition.inputs, own_data(leaf, data), leaf.task(data)
        shapes = check_shapes(inputs, own, task)
        numbering = None
        if own.y_true is not None and isinstance(own.y_pred, HostArray):
            tails = shapes.truth, shapes.predictions[0]
            numbering = inputs.number_classes(own.y_true, own.y_pred, tails, task)
        known = None if numbering is None else numbering.classes
        if leaf.numbers:
            leaf = leaf.in_order(numbering and numbering.listed, known, *_columns_of(own))
        recipe: Hashable = inputs.ranked
        if numbering is not None:
            offered, new = leaf.definition.offered, numbering.task
            leaf = leaf.setting(
                {k: getattr(new, k) for k in ("labels", "pos_label", "num_classes") if k in offered}
            )
            own = own._replace(format=own.format._replace(column_class=new.column_class))
            recipe = (
                recipe,
                tuple(numbering.classes),
                numbering.of_prediction,
                tuple(numbering.columns or ()),
            )
        key = (
            recipe,
            own.format,
            own.y_true is None,
            own.groups is None,
            shapes.samples,
            shapes.truth,
            *shapes.predictions,
        )
        if key not in sources:
            sources[key] = len(flat)
            flat.append(flatten(inputs, _encoded(own, numbering, inputs.ranked), task, shapes))
        classes.append(known)
        samples.append(shapes.samples)
        return leaf if sources[key] == leaf.source else replace(leaf, source=sources[key])

    settled, by_metric = [], []
    for metric in metrics:
        first = len(classes)
        settled.append(metric.map_leaves(settle))
        by_metric.append(classes[first])
    return Call(tuple(settled), tuple(flat), True, samples[0], by_metric)


def _encoded(data: Data, numbering: Numbering | None, ranked: tuple[bool, bool]) -> Data:
    """Host arguments as NumPy arrays, with integers for labels."""
    y_true, y_pred, weight, where, groups = data[:5]
    if numbering is not None:
        code_of = dict.fromkeys(numbering.rest, 0) | {x: i for i, x in enumerate(numbering.classes)}
        dtype = bool if len(numbering.classes) == 2 else np.int32
        y_true = y_true.encoded(code_of).astype(dtype, copy=False)
        y_pred = (
            y_pred.encoded(code_of).astype(dtype, copy=False)
            if numbering.of_prediction
            else in_order_of(numbering.columns, y_pred)
        )

    def plain(x: PyTree, ranked: bool = False) -> PyTree:
        if isinstance(x, HostArray):
            return x.numbers(ranked) if has_float64() else x.for_device(ranked)
        return x if x is None or isinstance(x, np.ndarray) else jax.tree.map(plain, x)

    return Data(
        plain(y_true, ranked[0]),
        plain(y_pred, ranked[1]),
        plain(weight),
        where,
        plain(groups),
        None,
        data.format,
    )
