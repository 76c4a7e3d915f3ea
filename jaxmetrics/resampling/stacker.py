"""`Stacker`: sorts many models into stacks, and reads only the first of those that are alike."""

from collections.abc import Callable, Hashable

import jax
import numpy as np

from jaxmetrics.core.call import Call
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.subnormals import has_subnormals
from jaxmetrics.inputs.call_data import Arguments, Format
from jaxmetrics.inputs.compound import is_compound
from jaxmetrics.inputs.types import Vector
from jaxmetrics.resampling.model_matrix import Matrix
from jaxmetrics.resampling.stacks import STACK_FROM, Stack, array_type, predictions_in, stack_key
from jaxmetrics.statistics.base import PyTree


class Stacker:
    """Collects models into stacks. The models of a stack have the same resolved schemas.

    A model is normally read beside the `shared` data, and its call says which stack it joins. But
    if the reader has left an array of bare numbers as it came, then further arrays of that shape
    and type are handed that model's schemas without being read. Other containers are always read.

    The reader takes a tenth of a millisecond or more. Skipping it saves a quarter of the time of
    `evaluate` for the AUC of 1000 models on 10,000 rows, and 70% on 500 rows.
    """

    def __init__(
        self,
        prepare: Callable[[Arguments], Call],
        shared: Arguments,
        leaves: list[BoundMetric],
        may_stack: bool,
    ) -> None:
        self._prepare = prepare
        self._shared = shared
        self._may_stack = may_stack
        kinds = [leaf.kind(Format(shared.form)) for leaf in leaves] if may_stack else []
        # Labels may be left as they came too, but their values are part of the schema: the greatest
        # one sizes the counts.
        takes_labels = any(kind.needs_num_classes or kind.has_own_labels for kind in kinds)
        self._must_read_all = takes_labels and shared.form is None
        self._has_unit = any(kind.has_unit for kind in kinds)
        self._stacks: dict[Hashable, Stack] = {}
        # The stacks that models may join unread, by the `array_type` of what the user gave.
        self._open_stacks: dict[Hashable, Stack] = {}

    def read(self, prediction: PyTree) -> Call:
        return self._prepare(self._shared._replace(y_pred=prediction))

    def add(self, name: str, prediction: PyTree, call: Call) -> None:
        """Add a model whose `prediction` has been read into this `call`."""
        # The host stacks rows, and not all arrays of a compound have those.
        if not self._may_stack or (call.on_host and is_compound(prediction)):
            self._stacks[name] = Stack([name], call)
            return
        arrays = predictions_in(call.arrays)
        stack = self._stacks.setdefault(stack_key(call), Stack([], call, [[] for _ in arrays]))
        _append(stack, name, arrays)
        is_unchanged = _is_bare(prediction) and all(_is_view_of(x, prediction) for x in arrays)
        if is_unchanged and not self._must_read_all:
            self._open_stacks[array_type(prediction)] = stack

    def add_unread(self, name: str, prediction: PyTree) -> bool:
        """Add a model without reading it, if that is possible, and say whether it was."""
        if not _is_bare(prediction):
            return False
        stack = self._open_stacks.get(array_type(prediction))
        if stack is None or self._needs_float64(prediction):
            return False
        shapes = [models[0].shape for models in stack.predictions or ()]
        _append(stack, name, [prediction.reshape(shape) for shape in shapes])
        return True

    def stacks(self) -> list[Stack]:
        """The stacks so far. The models of one that is too small to pay come one by one."""
        stacks = []
        for stack in self._stacks.values():
            stacks += [stack] if len(stack.names) >= STACK_FROM else stack.split(1)
        return stacks

    def stack_of_whole(self, matrix: Matrix) -> Stack | None:
        """The matrix as it is, if the models so far show that all of it is one stack."""
        if len(self._stacks) != 1:
            return None
        (stack,) = self._stacks.values()
        has_all_models = len(stack.names) == len(matrix)
        if not (self._open_stacks or has_all_models):
            return None
        if self._needs_float64(matrix.array):
            self._open_stacks.clear()
            self._must_read_all = True
            return None
        return Stack([*matrix], stack.call, [matrix.array] * len(stack.call.arrays))

    def _needs_float64(self, array: Vector) -> bool:
        """Whether it has values so small that its call would be widened, unlike the others'."""
        return self._has_unit and has_subnormals(array)


def _is_bare(prediction: PyTree) -> bool:
    """Whether it holds numbers and nothing else: no names, index, categories or nulls."""
    if type(prediction) is np.ndarray:
        return prediction.dtype.kind in "biuf"
    return isinstance(prediction, jax.Array)


def _append(stack: Stack, name: str, arrays: list[Vector]) -> None:
    stack.names.append(name)
    for models, array in zip(stack.predictions or (), arrays, strict=True):
        models.append(array)


def _is_view_of(array: Vector, original: Vector) -> bool:
    """Whether the reader gave back the original array itself, perhaps with its axes joined."""
    if not (isinstance(array, np.ndarray) and isinstance(original, np.ndarray)):
        return array is original
    if array.size != original.size:
        return False
    return array.__array_interface__ == original.reshape(array.shape).__array_interface__
