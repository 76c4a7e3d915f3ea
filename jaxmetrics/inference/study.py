"""Metrics, models and the data that they share, read and checked once."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import TypeAliasType

from jaxmetrics.core.call import Call
from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.metric import BoundMetric, is_metric, resolve, resolve_named
from jaxmetrics.core.options import THRESHOLD, ChoiceOption, read_form, read_sample_ndim
from jaxmetrics.core.prepare import prepare
from jaxmetrics.core.series import has_panel
from jaxmetrics.inference.foreign import Foreign, length_of, take_entries
from jaxmetrics.inference.matrix import Matrix, arrays_of
from jaxmetrics.inference.reading import Stacker
from jaxmetrics.inference.stacks import STACK_FROM, Stack
from jaxmetrics.inference.units import Ids
from jaxmetrics.inputs.alignment import require_aligned
from jaxmetrics.inputs.arguments import Arguments, Format, first_array, has_jax, is_traced
from jaxmetrics.inputs.axes import require_layout
from jaxmetrics.inputs.convert import host_mask, takes_ragged
from jaxmetrics.inputs.host import Argument
from jaxmetrics.inputs.schema.groups import as_one_column
from jaxmetrics.inputs.shapes import per_row
from jaxmetrics.inputs.types import Form, MetricFunction, Metrics, Names, Number
from jaxmetrics.inputs.warn import warn
from jaxmetrics.statistics.base import PyTree

OnError = TypeAliasType("OnError", Literal["raise", "skip"])
Resolved = dict[str | None, BoundMetric | Foreign]  # A lone metric has the name None.


def shared_data(
    y_true: PyTree, weight: PyTree, where: PyTree, groups: PyTree, form: Form, sample_ndim: int
) -> Arguments:
    """The arguments to which each model adds its prediction."""
    return Arguments(
        y_true, None, weight, where, groups, read_form(form), read_sample_ndim(sample_ndim)
    )


def resolved(metrics: Metrics, threshold: Number | None) -> Resolved:
    """With the threshold given to those of the library's metrics that decide labels."""
    cut = THRESHOLD.read("threshold", threshold)

    def checked(metric: BoundMetric) -> BoundMetric:
        metric.require_summary("resampled")
        if not metric.parts and metric.definition.present is not None:
            raise TypeError(f"{metric.name} is no number or array, so it cannot be resampled.")
        decides = any("threshold" in leaf.definition.offered for leaf in metric.leaves())
        return metric.with_options({"threshold": cut}) if decides and cut is not None else metric

    def one(fn: MetricFunction) -> BoundMetric | Foreign:
        return Foreign(fn) if callable(fn) and not is_metric(fn) else checked(resolve(fn))

    if isinstance(metrics, Mapping) and metrics and all(isinstance(name, str) for name in metrics):
        return {name: one(fn) for name, fn in metrics.items()}
    if callable(metrics) and not is_metric(metrics):
        return {None: Foreign(metrics)}
    return {name: checked(x) for name, x in resolve_named(metrics).items()}


def leaves_of(metrics: Resolved) -> list[BoundMetric]:
    return [leaf for x in metrics.values() for leaf in x.leaves()]


class Skipped(dict[str, str]):
    """The models that were set aside, each with the reason."""

    def __init__(self, on_error: OnError, count: int) -> None:
        self.is_allowed = ChoiceOption(("raise", "skip")).read("on_error", on_error) == "skip"
        self.count = count

    @contextmanager
    def on_error_in(self, name: str) -> Iterator[None]:
        """If every model fails, the fault is likely not theirs, and the last error is raised."""
        try:
            yield
        except (TypeError, ValueError) as error:
            if not self.is_allowed or len(self) + 1 == self.count:
                raise
            self[name] = str(error)
            warn(f"{error} The model is set aside.")


class Study(NamedTuple):
    metrics: Resolved
    data: Arguments
    predictions: Mapping[str, PyTree]  # Those that could be read, as they came.
    stacks: list[Stack]  # The same, as calls of the library's metrics, if there are any.
    prefix: Callable[[str], str]  # What begins a message about a model.
    ids: Ids
    on_host: bool
    skipped: Skipped

    @property
    def groups(self) -> Names | None:
        return self.stacks[0].call.schemas[0].groups if self.stacks else None

    @property
    def foreign(self) -> list[Foreign]:
        return _foreign(self.metrics)

    @property
    def is_stacked(self) -> bool:
        return any(x.predictions for x in self.stacks)

    def given(self, name: str) -> Arguments:
        return self.data._replace(y_pred=self.predictions[name])

    def take(self, entries: np.ndarray) -> "Study":
        """On the host: only these entries of axis 0, but for the ids."""
        own = self._replace(stacks=[x.take(entries) for x in self.stacks])
        if not self.foreign:
            return own
        taken = {k: take_entries(Arguments(None, x), entries) for k, x in self.predictions.items()}
        data = take_entries(self.given(next(iter(taken))), entries)
        return own._replace(data=data, predictions={k: x.y_pred for k, x in taken.items()})

    @classmethod
    def of(
        cls,
        metrics: Resolved,
        data: Arguments,
        predictions: Mapping[str, PyTree],
        ids: tuple[PyTree, PyTree],
        prefix: Callable[[str], str] = "Model {!r}: ".format,
        on_error: OnError = "raise",
        others: PyTree = (),
    ) -> "Study":
        """`ids` are the clusters and strata, and `others` further inputs that may be JAX arrays."""
        arrays = arrays_of(predictions)
        numbered = {f"prediction {i}": x for i, x in enumerate(arrays, start=1)}
        require_aligned(data.data | numbered | {"clusters": ids[0], "stratify": ids[1]})
        leaves, skipped = leaves_of(metrics), Skipped(on_error, len(predictions))
        inputs = *data.data.values(), *arrays, *ids, *others
        inputs += tuple(leaf.numbers for leaf in leaves)
        on_device = [x for x in inputs if type(x) is not np.ndarray and has_jax(x)]
        own = [x for x in metrics.values() if isinstance(x, BoundMetric)]
        for fn in (foreign := _foreign(metrics)):
            fn.require_no_form(data.form, leaves)
        # The reader will get the truth without its axes' names.
        require_layout([x.kind(Format(data.form)) for x in leaves], data)
        shared = _converted_once(data, leaves, bool(foreign))
        read = partial(prepare, own, on_device=bool(on_device), may_widen=not is_traced(on_device))
        matrix = predictions if isinstance(predictions, Matrix) else None
        stacker = Stacker(read, shared, leaves, bool(matrix) or len(predictions) >= STACK_FROM)
        kept, whole = {}, None
        for name, prediction in predictions.items():
            if foreign or not stacker.add_unread(name, prediction):
                with skipped.on_error_in(name), naming(prefix(name)):
                    call = stacker.read(prediction) if own else None
                    for fn in foreign:
                        given = data._replace(y_pred=prediction)
                        fn.require_sound(given, by_calling=skipped.is_allowed and not on_device)
                    if call is not None:
                        stacker.add(name, prediction, call)
            if name not in skipped:
                kept[name] = prediction
            if matrix and not skipped and (whole := stacker.whole(matrix)):
                break
        stacks = [whole] if whole else stacker.stacks()
        call, first = stacks[0].call if stacks else None, next(iter(kept.values()))
        if call is not None:
            _require_rows(call)
        models, units = predictions if whole else kept, _ids(call, first, shared, own, *ids)
        return cls(metrics, data, models, stacks, prefix, units, not on_device, skipped)


def _require_rows(call: Call) -> None:
    """Some metrics take a vector for one sample, whose entries cannot be split or resampled."""
    for leaf in (y for x in call.metrics for y in x.leaves()):
        arrays = call.arrays[leaf.source]
        shape, ndim = first_array(arrays.y_pred).shape, arrays.format.sample_ndim
        if ndim and shape and not leaf.kind(arrays.format).sample_axes(shape, shape, ndim):
            raise ValueError(
                f"{leaf.name} takes a vector for a single sample, so there are no rows to split or "
                "resample. Pass several, with the samples on axis 0."
            )


def _foreign(metrics: Resolved) -> list[Foreign]:
    return [x for x in metrics.values() if isinstance(x, Foreign)]


def _converted_once(data: Arguments, leaves: list[BoundMetric], has_foreign: bool) -> Arguments:
    if not has_jax(data.where):
        data = data._replace(where=host_mask(data.where, None, data.y_true))
    if has_foreign and not any(leaf.num_groups for leaf in leaves):
        data = data._replace(groups=None)
    if leaves and takes_ragged([leaf.definition.kind for leaf in leaves]):
        return data  # Its rows may be lists of any lengths, which the reader takes.
    is_one = leaves and leaves[0].definition.kind.truth_parts(data.y_true) is None
    if is_one and data.y_true is not None and not has_jax(data.y_true, data.where):
        return data._replace(y_true=Argument("y_true", data.y_true, data.where))
    return data


def _ids(
    call: Call | None,
    prediction: PyTree,
    data: Arguments,
    metrics: list[BoundMetric],
    clusters: PyTree,
    stratify: PyTree,
) -> Ids:
    """Lists in a long table are drawn whole, and so are the series of an average over a panel."""
    is_panel = data.groups is not None and any(has_panel(x) and not x.num_groups for x in metrics)
    if clusters is None and is_panel and call and call.samples:
        clusters = _series(call)
    are_lists = any(y.definition.kind.groups_are_lists for x in metrics for y in x.leaves())
    if clusters is None and are_lists and call and first_array(call.arrays[0].y_pred).ndim == 1:
        clusters = data.groups
        if clusters is not None and not has_jax(clusters):
            column = as_one_column(clusters, 1, host_mask(data.where)).parts
            if column.categories and isinstance(column.categories[0], tuple):
                clusters = column.values  # Groups of several columns.
    size = call.samples[0] if call and call.samples else length_of(prediction)
    if call and (present := call.present()) is not None:
        data = data._replace(where=present)
    return Ids.of(data, size, clusters, stratify)


def _series(call: Call) -> PyTree:
    """The group of each entry of axis 0, or if entries hold several groups, each one's place."""
    groups, size = next(x.groups for x in call.arrays if x.groups is not None), call.samples[0]
    if not groups.size:
        return None
    xp = groups.__array_namespace__()
    rows = groups if call.on_host else per_row("groups", groups, call.samples)
    by_entry = rows.reshape(size, -1).astype(np.int32)
    return xp.where((by_entry == by_entry[:, :1]).all(), by_entry[:, 0], xp.arange(size))
