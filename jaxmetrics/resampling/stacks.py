"""`Stack`: models whose calls differ only in the prediction's values, so one program scores all."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.buffers import aligned_empty
from jaxmetrics.core.call import Call
from jaxmetrics.core.padding import Padding, power_of_two_from
from jaxmetrics.core.placement import place
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.types import Vector
from jaxmetrics.resampling.resamples import SharedSize
from jaxmetrics.statistics.base import PyTree

STACK_FROM = 16  # Fewer models are scored one by one, by the program that any number can share.
BATCH_CELLS = 2**20  # The most cells of all the models that one run of a program scores.
BATCH_MODELS = 256  # The most models that it scores.
LEAST_CELLS = 128  # Each model of a stack is padded to at least so many cells.


def predictions_in(arrays: Sequence[Arrays]) -> list[Vector]:
    """The arrays of a call that hold its prediction."""
    return jax.tree.leaves([x.y_pred for x in arrays])


def with_predictions(arrays: Sequence[Arrays], predictions: Sequence[Vector]) -> list[Arrays]:
    """The arrays of a call, with these in place of its `predictions_in`."""
    structure = jax.tree.structure([x.y_pred for x in arrays])
    y_preds = jax.tree.unflatten(structure, predictions)
    return [x._replace(y_pred=y_pred) for x, y_pred in zip(arrays, y_preds, strict=True)]


def stack_key(call: Call) -> Hashable:
    """A key that is equal for the calls that can share a stack."""
    shared = jax.tree.leaves([call.metrics, [x._replace(y_pred=None) for x in call.arrays]])
    return (
        jax.tree.structure((call.metrics, call.arrays)),
        call.samples,
        *(schema.key() for schema in call.schemas),
        *map(array_type, predictions_in(call.arrays)),
        *map(_identity, shared),
    )


def array_type(array: Vector) -> Hashable:
    return array.shape, array.dtype, getattr(array, "sharding", None)


def _identity(leaf: PyTree) -> Hashable:
    """A JAX array may be traced or far away, so only a host array is known by its contents."""
    if isinstance(leaf, jax.Array):
        return id(leaf)
    array = np.asarray(leaf)
    return array.shape, array.dtype, array.tobytes()


class Stack(NamedTuple):
    """Some models, with the call of the first. A model that is alone needs no `predictions`."""

    names: list[str]
    call: Call
    # For each of the call's `predictions_in`: a list with every model's, or a JAX array of them.
    predictions: list[PyTree] | None = None

    @property
    def is_alone(self) -> bool:
        return self.predictions is None

    def call_of(self, position: int) -> Call:
        """The call of one of the models."""
        if self.predictions is None:
            return self.call
        arrays = [models[position] for models in self.predictions]
        return self.call._replace(arrays=with_predictions(self.call.arrays, arrays))

    def take(self, entries: np.ndarray) -> "Stack":
        """On the host: the same models on only these entries of axis 0."""
        predictions = None
        if self.predictions is not None:
            predictions = [
                [self.call.part(array, entries) for array in models] for models in self.predictions
            ]
        return Stack(self.names, self.call.take(entries), predictions)

    def batch_size(self, least_cells: int) -> int:
        """How many models to score at once, if each is padded to at least so many cells.

        It is a power of two, so that few programs are compiled.
        """
        if self.is_alone:
            return 1
        cells = max(least_cells, *(array.size for array in predictions_in(self.call.arrays)))
        classes = max(len(schema.classes or ()) for schema in self.call.schemas)
        groups = max(leaf.num_groups or 1 for x in self.call.metrics for leaf in x.leaves())
        # A summary may have an entry for each pair of classes in each group.
        room = min(BATCH_CELLS // max(cells, groups * classes**2, 1), BATCH_MODELS)
        most_that_fit = 1 << (max(room, 1).bit_length() - 1)
        enough_for_all = power_of_two_from(len(self.names))
        return min(most_that_fit, enough_for_all)

    def split(self, size: int) -> list["Stack"]:
        """The models in stacks of at most this size. At a size of 1, each is alone."""
        if self.predictions is None:
            return [self]
        if size == 1:
            by_model = zip(*self.predictions, strict=True)
            return [
                Stack([name], self.call._replace(arrays=with_predictions(self.call.arrays, arrays)))
                for name, arrays in zip(self.names, by_model, strict=True)
            ]
        batches = (slice(start, start + size) for start in range(0, len(self.names), size))
        return [
            Stack(self.names[batch], self.call, [models[batch] for models in self.predictions])
            for batch in batches
        ]

    def padded(self, size: int, padding: SharedSize) -> tuple[Sequence[Arrays], list[Vector]]:
        """The shared arrays, and the predictions with a first axis of `size` models.

        The last model is repeated to fill that axis. On the host the rows are padded too.
        """
        call = self.call
        predictions = self.predictions or []
        positions = np.minimum(np.arange(size), len(self.names) - 1)
        if not call.on_host:
            return call.arrays, [as_one_array(models, positions) for models in predictions]
        size_classes = Padding(
            least_cells=size * max(padding.least_rows, LEAST_CELLS),
            is_coarse=padding.coarse,
            is_exact=not call.may_pad,
            models=size,
        )
        arrays = call.padded(place(call.arrays, on_host=True, padding=size_classes))
        tables: list[Vector] = []
        for padded_first, models in zip(predictions_in(arrays), predictions, strict=True):
            rows = len(models[0])
            table = aligned_empty((size, *padded_first.shape), padded_first.dtype)
            table[:, rows:] = 0
            np.stack([models[i] for i in positions], out=table[:, :rows])
            tables.append(table)
        return arrays, tables


def as_one_array(models: Array | list[Vector], positions: Sequence[int] | np.ndarray) -> Vector:
    """One array whose first axis has the models at these positions."""
    if isinstance(models, jax.Array):
        return models if len(positions) == len(models) else models[np.asarray(positions)]
    xp = jnp if isinstance(models[0], jax.Array) else np
    return xp.stack([models[i] for i in positions])
