"""`flat=True`: a stream's results as one dict of scalars, with keys such as "iou/road/high"."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.entry_labels import labels_of_entries
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Results
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming.contents import StreamContents
from jaxmetrics.streaming.stream_results import classes_in_result
from jaxmetrics.uncertainty.intervals import Interval
from jaxmetrics.uncertainty.paired import Comparison

Path = tuple[object, ...]  # The parts of a flat name.
Items = Iterator[tuple[Path, PyTree]]


def flat_dict(items: Items) -> dict[str, object]:
    """Each value under its flat name, which no other may have."""
    flat = {}
    for path, value in items:
        name = "/".join(map(str, path))
        if name in flat:
            raise ValueError(
                f"Two results have the same flat name, {name!r}. Rename a metric, a class, a "
                'column or a group, so that they differ as text and hold no "/".'
            )
        flat[name] = value
    return flat


def under(name: object, items: Items) -> Items:
    """The items, with this name in front of their paths."""
    return (((name, *path), value) for path, value in items)


def flat_items(contents: StreamContents, results: Results, host: bool) -> Items:
    """The entries of a stream's results, intervals or comparisons. A lone metric adds no name."""
    options = contents.settings.options
    for name, metric in zip(options.names, options.metrics, strict=True):
        splitter = _Splitter.of(contents, metric, host)
        if name is None:
            yield from splitter.split(results)
        else:
            yield from under(name, splitter.split(results[name]))


class _Splitter(NamedTuple):
    """Splits one metric's result: by group, then by field, and then by class or column."""

    metric: BoundMetric  # The one whose options say what the entries of a vector stand for.
    schema: Schema
    group_axis: Sequence[object] | None  # Its labels, if the result's arrays have such an axis.
    stack_ndim: int  # So many first axes belong to a stack of states, and stay.

    @classmethod
    def of(cls, contents: StreamContents, metric: BoundMetric, host: bool) -> "_Splitter":
        options = contents.settings.options
        is_dict_by_group = host and options.groups is not None
        group_axis = None
        if metric.num_groups and not is_dict_by_group:
            group_axis = options.groups or range(metric.num_groups)
        is_average = isinstance(metric.metric, Combination) and metric.metric.group_shares
        plain = metric.parts[0] if is_average else metric
        schema = Schema(classes=classes_in_result(plain, options.classes), columns=options.outputs)
        return cls(plain, schema, group_axis, len(contents.stack_shape))

    def split(self, result: PyTree) -> Items:
        """The field of an interval or a comparison comes last in a path."""
        if not isinstance(result, Interval | Comparison):
            yield from self._split_groups(result)
            return
        for field, values in result._asdict().items():
            for path, value in self._split_groups(values):
                yield (*path, field), value

    def _split_groups(self, result: PyTree) -> Items:
        if self.group_axis is None:
            return self._split_value(result)
        return self._split_axis(self.group_axis, result)

    def _split_value(self, value: PyTree) -> Items:
        if isinstance(value, Mapping):
            yield from self._split_each(value.items())
        elif isinstance(value, tuple | list) and not self._is_curve(value):
            fields = getattr(value, "_fields", range(len(value)))
            yield from self._split_each(zip(fields, value, strict=True))
        elif self._is_vector(value):
            yield from self._split_axis(self._labels(value) or range(value.shape[-1]), value)
        elif value is not None:
            yield (), value

    def _split_each(self, named_parts: Iterable[tuple[object, PyTree]]) -> Items:
        for name, part in named_parts:
            yield from under(name, self._split_value(part))

    def _split_axis(self, labels: Sequence[object], arrays: PyTree) -> Items:
        """Split the first axis after those of the stack."""
        parts = (self._take(arrays, position) for position in range(len(labels)))
        return self._split_each(zip(labels, parts, strict=True))

    def _take(self, arrays: PyTree, position: int) -> PyTree:
        index = itemgetter((*[slice(None)] * self.stack_ndim, position))

        def take(array: PyTree) -> PyTree:
            entry = unguarded(index, array)
            return entry.item() if isinstance(entry, np.generic) else entry

        return jax.tree.map(take, arrays)

    def _is_vector(self, value: PyTree) -> bool:
        return getattr(value, "ndim", None) == self.stack_ndim + 1

    def _labels(self, vector: PyTree) -> Sequence[object] | None:
        size = vector.shape[-1]
        labels = labels_of_entries(self.metric, self.schema, size)
        return labels if labels is not None and len(labels) == size else None

    def _is_curve(self, fields: Sequence[PyTree]) -> bool:
        """Whether a plain metric gives arrays whose entries are no classes or columns."""
        if self.metric.parts:
            return False
        arrays = [field for field in fields if np.ndim(field) > self.stack_ndim]
        return any(not self._is_vector(array) or not self._labels(array) for array in arrays)
