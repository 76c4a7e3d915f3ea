"""`ModelSet`: some metrics, some models and the data that they share, read and checked once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from typing_extensions import TypeAliasType

from jaxmetrics.core.bad_rows import locating_errors
from jaxmetrics.core.call import Call
from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.options import ChoiceOption, read_form, read_sample_ndim
from jaxmetrics.core.prepare import prepare
from jaxmetrics.core.series_option import has_panel
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.axes import require_layout
from jaxmetrics.inputs.call_data import Arguments, Format, first_array, has_jax, is_traced
from jaxmetrics.inputs.compound import is_compound
from jaxmetrics.inputs.containers.alignment import require_aligned
from jaxmetrics.inputs.convert import host_mask, takes_ragged
from jaxmetrics.inputs.data_error import DataError
from jaxmetrics.inputs.schema.groups import as_one_column
from jaxmetrics.inputs.schema.label_lists import quoted_label
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.shapes import per_row
from jaxmetrics.inputs.types import Form, Names, Vector
from jaxmetrics.inputs.warn import warn
from jaxmetrics.resampling.foreign import length_of, take_entries
from jaxmetrics.resampling.metric_set import (
    NamedMetrics,
    foreign_metrics,
    leaves_of,
    library_metrics,
)
from jaxmetrics.resampling.model_matrix import Matrix, arrays_of
from jaxmetrics.resampling.stacker import Stacker
from jaxmetrics.resampling.stacks import STACK_FROM, Stack
from jaxmetrics.resampling.units import Ids
from jaxmetrics.statistics.base import PyTree

OnError = TypeAliasType("OnError", Literal["raise", "skip"])
ON_ERROR = ChoiceOption(("raise", "skip"))
Prefix = Callable[[Any], str]  # From a model's name to the words that begin a message about it.


class ResampleBy(NamedTuple):
    """The arguments that say what is resampled, as the user gave them."""

    clusters: PyTree
    stratify: PyTree


def shared_data(
    y_true: PyTree = None,
    *,
    sample_weight: PyTree = None,
    where: PyTree = None,
    groups: PyTree = None,
    form: Form,
    sample_ndim: int,
) -> Arguments:
    """The arguments to which each model adds its prediction."""
    return Arguments(
        y_true=y_true,
        y_pred=None,
        sample_weight=sample_weight,
        where=where,
        groups=groups,
        form=read_form(form),
        sample_ndim=read_sample_ndim(sample_ndim),
    )


class Skipped(dict[str, str]):
    """The models that were set aside, each with the reason."""

    def __init__(self, on_error: OnError, num_models: int) -> None:
        self.is_allowed = ON_ERROR.read("on_error", on_error) == "skip"
        self.num_models = num_models

    @contextmanager
    def on_error_in(self, name: str) -> Iterator[None]:
        """Set the model aside if the block raises an error about bad input, and that is allowed."""
        try:
            yield
        except (TypeError, ValueError) as error:
            # If every model fails, the fault is likely not theirs.
            is_last_model = len(self) + 1 == self.num_models
            if not self.is_allowed or is_last_model:
                raise
            self[name] = str(error)
            warn(f"{error} The model is set aside.")


class ModelSet(NamedTuple):
    """Models that are ready to be scored. `read_models` makes one."""

    metrics: NamedMetrics
    data: Arguments  # What the models share, as it came.
    predictions: Mapping[str, PyTree]  # Those that could be read, as they came.
    stacks: list[Stack]  # The same models, as calls of the library's metrics, if there are any.
    prefix: Prefix
    ids: Ids
    on_host: bool
    skipped: Skipped

    @property
    def groups(self) -> Names | None:
        return self.stacks[0].call.schemas[0].groups if self.stacks else None

    @property
    def has_foreign_metrics(self) -> bool:
        return bool(foreign_metrics(self.metrics))

    @property
    def is_stacked(self) -> bool:
        return any(stack.predictions for stack in self.stacks)

    def arguments_of(self, name: str) -> Arguments:
        return self.data._replace(y_pred=self.predictions[name])

    def schemas(self) -> dict[str, dict[str | None, Schema]]:
        """By model and then by metric of the library, what the axes of the result stand for."""
        schemas: dict[str, dict[str | None, Schema]] = {name: {} for name in self.predictions}
        for stack in self.stacks:
            by_metric = dict(zip(library_metrics(self.metrics), stack.call.schemas, strict=True))
            schemas.update(dict.fromkeys(stack.names, by_metric))
        return schemas

    def take(self, entries: np.ndarray) -> "ModelSet":
        """On the host: the same models on only these entries of axis 0. The ids stay whole."""
        stacks = [stack.take(entries) for stack in self.stacks]
        if not self.has_foreign_metrics:  # Only those use the data as they came.
            return self._replace(stacks=stacks)
        predictions = {
            name: take_entries(Arguments(None, prediction), entries).y_pred
            for name, prediction in self.predictions.items()
        }
        data = take_entries(self.arguments_of(next(iter(predictions))), entries)
        return self._replace(stacks=stacks, data=data, predictions=predictions)

    @contextmanager
    def locating_errors_in(self, name: str) -> Iterator[None]:
        """Give its row to an error that the block raises for a bad value in this model's data."""
        try:
            yield
        except DataError:
            if not self.on_host:
                raise
            stack = next(stack for stack in self.stacks if name in stack.names)
            with locating_errors(stack.call_of(stack.names.index(name))):
                raise


def model_prefix(model: str) -> str:
    """The text that goes before a message about one model."""
    return f"Model {quoted_label(model)}: "


def read_models(
    metrics: NamedMetrics,
    data: Arguments,
    predictions: Mapping[str, PyTree],
    resample_by: ResampleBy,
    *,
    prefix: Prefix = model_prefix,
    on_error: OnError = "raise",
    other_inputs: Sequence[PyTree] = (),
) -> ModelSet:
    """Read each model's prediction beside the shared `data`.

    The call is on the host unless some input is a JAX array, which may be among `other_inputs`.
    """
    arrays = arrays_of(predictions)
    numbered = {f"prediction {i}": array for i, array in enumerate(arrays, start=1)}
    require_aligned(data.data | numbered | resample_by._asdict())
    skipped = Skipped(on_error, len(predictions))
    jax_inputs = _jax_inputs(metrics, [*data.data.values(), *arrays, *resample_by, *other_inputs])

    reader = _ModelReader(metrics, data, jax_inputs, prefix, skipped)
    readable, stacks = reader.read_all(predictions)
    call = stacks[0].call if stacks else None
    if call is not None:
        _require_rows(call)
    return ModelSet(
        metrics=metrics,
        data=data,
        predictions=readable,
        stacks=stacks,
        prefix=prefix,
        ids=_ids(metrics, call, readable, reader.converted, resample_by),
        on_host=not jax_inputs,
        skipped=skipped,
    )


def _jax_inputs(metrics: NamedMetrics, inputs: list[PyTree]) -> list[PyTree]:
    """Those of the inputs, and of the metrics' numeric options, that hold a JAX array."""
    options = [leaf.numbers for leaf in leaves_of(metrics)]
    return [x for x in inputs + options if type(x) is not np.ndarray and has_jax(x)]


class _ModelReader:
    """Reads the models one by one, and sets aside those that fail, if that is allowed."""

    def __init__(
        self,
        metrics: NamedMetrics,
        data: Arguments,
        jax_inputs: list[PyTree],
        prefix: Prefix,
        skipped: Skipped,
    ) -> None:
        self.data = data
        self.prefix = prefix
        self.skipped = skipped
        self.on_host = not jax_inputs
        self.leaves = leaves_of(metrics)
        self.foreign = foreign_metrics(metrics)
        for fn in self.foreign:
            fn.require_no_form(data.form, self.leaves)
        # This is checked here because the reader will get the truth without its axes' names.
        require_layout([leaf.kind(Format(data.form)) for leaf in self.leaves], data)
        self.converted = _convert_shared(data, self.leaves, has_foreign=bool(self.foreign))
        self.prepare = partial(
            prepare,
            list(library_metrics(metrics).values()),
            on_device=not self.on_host,
            may_widen=not is_traced(jax_inputs),
        )

    def read_all(
        self, predictions: Mapping[str, PyTree]
    ) -> tuple[Mapping[str, PyTree], list[Stack]]:
        """The predictions that could be read, and their stacks."""
        matrix = predictions if isinstance(predictions, Matrix) else None
        may_stack = matrix is not None or len(predictions) >= STACK_FROM
        stacker = Stacker(self.prepare, self.converted, self.leaves, may_stack)
        readable = {}
        for name, prediction in predictions.items():
            if self.foreign or not stacker.add_unread(name, prediction):
                self._read(name, prediction, stacker)
            if name not in self.skipped:
                readable[name] = prediction
            if matrix is not None and not self.skipped:
                stack = stacker.stack_of_whole(matrix)
                if stack is not None:
                    return matrix, [stack]
        return readable, stacker.stacks()

    def _read(self, name: str, prediction: PyTree, stacker: Stacker) -> None:
        with self.skipped.on_error_in(name), naming(self.prefix(name)):
            call = stacker.read(prediction) if self.leaves else None
            for fn in self.foreign:
                arguments = self.data._replace(y_pred=prediction)
                fn.require_sound(arguments, by_calling=self.skipped.is_allowed and self.on_host)
            if call is not None:
                stacker.add(name, prediction, call)


def _convert_shared(data: Arguments, leaves: list[BoundMetric], has_foreign: bool) -> Arguments:
    """Convert the mask and the truth once, so that this is not done again for each model."""
    if not has_jax(data.where):
        data = data._replace(where=host_mask(data.where, None, data.y_true))
    if has_foreign and not any(leaf.num_groups for leaf in leaves):
        data = data._replace(groups=None)  # They are for the foreign function alone.
    kinds = [leaf.definition.kind for leaf in leaves]
    if not kinds or takes_ragged(kinds) or kinds[0].takes_boxes or is_compound(data.y_true):
        return data  # Only the reader takes lists of any lengths, or boxes.
    is_one_array = kinds[0].truth_parts(data.y_true) is None and data.y_true is not None
    if is_one_array and not has_jax(data.y_true, data.where):
        return data._replace(y_true=Argument("y_true", data.y_true, data.where))
    return data


def _require_rows(call: Call) -> None:
    """Some metrics take a vector for one sample, whose entries cannot be split or resampled."""
    for leaf in _leaves_in(call):
        arrays = call.arrays[leaf.source]
        shape = first_array(arrays.y_pred).shape
        ndim = arrays.format.sample_ndim
        if ndim and shape and not leaf.kind(arrays.format).sample_axes(shape, shape, ndim):
            raise ValueError(
                f"{leaf.name} takes a vector for a single sample, so there are no rows to split or "
                "resample. Pass several, with the samples on axis 0."
            )


def _leaves_in(call: Call) -> list[BoundMetric]:
    return [leaf for metric in call.metrics for leaf in metric.leaves()]


def _ids(
    metrics: NamedMetrics,
    call: Call | None,
    predictions: Mapping[str, PyTree],
    data: Arguments,
    resample_by: ResampleBy,
) -> Ids:
    """What is resampled. `call` is the first model's, unless all metrics are foreign."""
    clusters = resample_by.clusters
    if call is not None:
        if clusters is None:
            clusters = _series_of_panel(call, library_metrics(metrics).values(), data)
        if clusters is None:
            clusters = _lists_of_items(call, data)
        present = call.existing_samples()
        if present is not None:
            data = data._replace(where=present)
    if call is not None and call.samples:
        size = call.samples[0]
    else:
        size = length_of(next(iter(predictions.values())))
    call_of_all = None if foreign_metrics(metrics) else call
    return Ids.of(data, size, clusters, resample_by.stratify, call_of_all)


def _series_of_panel(call: Call, metrics: Iterable[BoundMetric], data: Arguments) -> Vector | None:
    """An average over a panel draws whole series. This gives their ids, or None for other calls.

    The id is the group of each entry of axis 0, or its position if entries hold several groups.
    """
    averages_over_panel = any(has_panel(x) and not x.num_groups for x in metrics)
    if data.groups is None or not averages_over_panel or not call.samples:
        return None
    groups = next(arrays.groups for arrays in call.arrays if arrays.groups is not None)
    if not groups.size:
        return None
    size = call.samples[0]
    xp = groups.__array_namespace__()
    by_row = groups if call.on_host else per_row("groups", groups, call.samples)
    by_entry = by_row.reshape(size, -1).astype(np.int32)
    return xp.where((by_entry == by_entry[:, :1]).all(), by_entry[:, 0], xp.arange(size))


def _lists_of_items(call: Call, data: Arguments) -> PyTree:
    """Ranked lists with a row for each item are drawn whole. This gives their ids, or None."""
    groups_are_lists = any(leaf.definition.kind.groups_are_lists for leaf in _leaves_in(call))
    if not groups_are_lists or first_array(call.arrays[0].y_pred).ndim != 1:
        return None
    if data.groups is None or has_jax(data.groups):
        return data.groups
    column = as_one_column(data.groups, 1, host_mask(data.where)).parts
    has_several_columns = column.categories and isinstance(column.categories[0], tuple)
    return column.values if has_several_columns else data.groups
