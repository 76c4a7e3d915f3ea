"""Many models' predictions, read into stacks. Of those that are alike, only the first is read."""

from collections.abc import Callable, Hashable

import jax
import numpy as np

from jaxmetrics.core.call import Call
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.subnormals import has_subnormals
from jaxmetrics.inference.matrix import Matrix
from jaxmetrics.inference.stacks import STACK_FROM, Stack, likeness, predictions_in, type_of
from jaxmetrics.inputs.arguments import Arguments, Format
from jaxmetrics.inputs.linear import is_linear
from jaxmetrics.statistics.base import PyTree


class Stacker:
    """Collects the models, which are `read` beside the `shared` data.

    The reader takes a tenth of a millisecond or more. If it leaves bare numbers as they came, it
    would do the same to any others of that shape and type. Any other container is always read.
    """

    def __init__(
        self,
        read: Callable[[Arguments], Call],
        shared: Arguments,
        leaves: list[BoundMetric],
        is_many: bool,
    ) -> None:
        self._read, self.shared, self.is_many = read, shared, is_many
        kinds = [x.kind(Format(shared.form)) for x in leaves] if is_many else []
        # Labels may be left as they came too, but the greatest sizes the counts.
        self.reads_all = shared.form is None and any(
            x.needs_num_classes or x.has_own_labels for x in kinds
        )
        self.has_unit = any(x.has_unit for x in kinds)
        self.found: dict[Hashable, Stack] = {}
        self.unchanged: dict[Hashable, Stack] = {}  # By the shape and type that the user gave.

    def read(self, prediction: PyTree) -> Call:
        return self._read(self.shared._replace(y_pred=prediction))

    def add(self, name: str, prediction: PyTree, call: Call) -> None:
        # The host stacks rows, and a kernel has none.
        if not self.is_many or (call.on_host and is_linear(prediction)):
            self.found[name] = Stack([name], call)
            return
        own = predictions_in(call.arrays)
        stack = self.found.setdefault(likeness(call), Stack([], call, [[] for _ in own]))
        _append(stack, name, own)
        is_unchanged = _is_bare(prediction) and all(_is_same(x, prediction) for x in own)
        if is_unchanged and not self.reads_all:
            self.unchanged[type_of(prediction)] = stack

    def add_unread(self, name: str, prediction: PyTree) -> bool:
        """Whether it could be added without being read."""
        if not _is_bare(prediction) or (stack := self.unchanged.get(type_of(prediction))) is None:
            return False
        if self._is_widened(prediction):
            return False
        _append(stack, name, [prediction.reshape(x[0].shape) for x in stack.predictions or ()])
        return True

    def stacks(self) -> list[Stack]:
        found = self.found.values()
        return [y for x in found for y in ([x] if len(x.names) >= STACK_FROM else x.split(1))]

    def whole(self, matrix: Matrix) -> Stack | None:
        """The matrix as it is, if the models so far show that all of it is one stack."""
        if len(self.found) != 1:
            return None
        (stack,) = self.found.values()
        if not (self.unchanged or len(stack.names) == len(matrix)):
            return None
        if self._is_widened(matrix.array):
            self.unchanged.clear()
            self.reads_all = True
            return None
        return Stack([*matrix], stack.call, [matrix.array] * len(stack.call.arrays))

    def _is_widened(self, array: PyTree) -> bool:
        return self.has_unit and has_subnormals(array)


def _is_bare(x: PyTree) -> bool:
    """Whether it holds numbers and nothing else: no names, index, categories or nulls."""
    return isinstance(x, jax.Array) or (type(x) is np.ndarray and x.dtype.kind in "biuf")


def _append(stack: Stack, name: str, predictions: list[PyTree]) -> None:
    stack.names.append(name)
    for models, x in zip(stack.predictions or (), predictions, strict=True):
        models.append(x)


def _is_same(read: PyTree, given: PyTree) -> bool:
    """Whether the reader gave back the array itself, perhaps with its axes joined."""
    if not (isinstance(read, np.ndarray) and isinstance(given, np.ndarray)):
        return read is given
    return (
        read.size == given.size
        and read.__array_interface__ == given.reshape(read.shape).__array_interface__
    )
