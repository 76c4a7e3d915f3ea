"""A `Call`: some metrics and their data, ready to run. `prepare.py` makes one."""

from collections.abc import Hashable, Sequence
from math import inf
from typing import NamedTuple

import jax
import numpy as np

from jaxmetrics.core.counting import with_groups
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.padding import NO_PADDING, SIZE_CLASSES, Pad, pad_rows, padded
from jaxmetrics.core.placement import Placement, place
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.call_data import Arrays, Precision, first_array
from jaxmetrics.inputs.compound import is_compound
from jaxmetrics.inputs.kinds.empty_lists import are_empty, may_hold_empty_lists
from jaxmetrics.inputs.schema.schema import NO_NAMES, Schema
from jaxmetrics.inputs.types import Shape, Vector
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.statistics.rows import TooLarge


class Call(NamedTuple):
    """Each leaf of the metrics reads the `arrays` that its `source` names."""

    metrics: Sequence[BoundMetric]
    arrays: Sequence[Arrays]
    on_host: bool
    may_pad: bool
    samples: Shape  # The sample axes, as they came. On the host the arrays have them joined.
    schemas: Sequence[Schema]  # One for each metric.
    favours_cpu: bool = False  # Whether a CPU should run it at once, however small it is.
    # Whether the host may leave its rows uncopied. It has then not searched them for subnormals.
    is_in_place: bool = False

    @property
    def precision(self) -> Precision:
        return self.arrays[0].format.precision

    @property
    def rows_each(self) -> list[np.int32] | None:
        """For each of the arrays, how many rows an entry of axis 0 has become.

        Only the host needs this, where padding hides it.
        """
        if not self.on_host:
            return None
        entries = max(self.samples[0], 1) if self.samples else 1
        lengths = [len(first_array(arrays.y_pred)) for arrays in self.arrays]
        return [np.int32(max(length // entries, 1)) for length in lengths]

    def existing_samples(self) -> Vector | None:
        """For each sample, whether it exists, if a list without items may. Otherwise None."""
        present = None
        for arrays in self.arrays:
            if may_hold_empty_lists(arrays, self.samples):
                has_items = (arrays.where != 0).any(-1)
                exists = (has_items | are_empty(arrays)).reshape(self.samples)
                present = exists if present is None else present | exists
        return present

    def take(self, entries: np.ndarray) -> "Call":
        """On the host: the same call of only these entries of axis 0."""

        def take_rows(array: PyTree) -> PyTree:
            if is_compound(array):
                return array[self.part(np.arange(len(array)), entries)]
            return self.part(array, entries)

        arrays = jax.tree.map(take_rows, self.arrays, is_leaf=is_compound)
        return self._replace(arrays=arrays, samples=(len(entries), *self.samples[1:]))

    def part(self, array: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """The rows of one of its arrays that these entries of axis 0 have become."""
        by_entry = array.reshape(self.samples[0], -1)
        if _are_consecutive(entries):
            chosen = by_entry[entries[0] : entries[-1] + 1]
        else:
            chosen = by_entry.take(entries, axis=0)
        return chosen.reshape(-1, *array.shape[1:])

    def place(self, name: str, others: PyTree = None, updates_state: bool = False) -> Placement:
        """Choose where to run the call, beside these further inputs."""
        return place(
            self.arrays,
            on_host=self.on_host,
            others=(self.metrics, others),
            padding=SIZE_CLASSES if self.may_pad else NO_PADDING,
            size=inf if self.favours_cpu and not self.on_host else None,
            precision=self.precision,
            updates_state=updates_state,
            name=name,
        )

    def padded(self, placement: Placement, pad: Pad = padded) -> Sequence[Arrays]:
        """The arrays as the program takes them. The host's are copies, at the padded size."""
        return pad_rows(self.arrays, placement.rows, pad) if self.on_host else self.arrays


def _are_consecutive(entries: np.ndarray) -> bool:
    if not len(entries) or entries[-1] - entries[0] >= len(entries):
        return False
    return bool((entries[1:] > entries[:-1]).all())


def run_call(
    step: Function,
    static: tuple[Hashable, ...],
    call: Call,
    *others: PyTree,
    placement: Placement | None = None,
    pad: Pad = padded,
) -> PyTree:
    """`step(*static, metrics, arrays, *others)`, with host arrays padded if there is room."""
    name = call.metrics[0].name if call.metrics else step.__name__
    if placement is None:
        placement = call.place(name, others)
    try:
        arrays = call.padded(placement, pad)
        return run(step, static, call.metrics, arrays, *others, placement=placement, name=name)
    except TooLarge:
        if not call.may_pad:
            raise
    return run_call(step, static, _without_padding(call), *others)


def _without_padding(call: Call) -> Call:
    """The call without spare rows or groups, so that only the user's count towards a limit."""
    metrics = []
    for metric, schema in zip(call.metrics, call.schemas, strict=True):
        if schema.groups is not None:
            metric = with_groups(metric, max(len(schema.groups), 1), NO_NAMES)
        metrics.append(metric)
    return call._replace(metrics=metrics, may_pad=False)
