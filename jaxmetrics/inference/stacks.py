"""Models whose calls differ only in the values of the prediction, so one program scores many."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.core.call import Call
from jaxmetrics.core.padding import Padding, aligned_empty
from jaxmetrics.core.placement import place
from jaxmetrics.inputs.arguments import Arrays
from jaxmetrics.statistics.base import PyTree

STACK_FROM = 16  # Fewer models are scored one by one, by the program that any number can share.
BATCH_CELLS, BATCH_MODELS = 2**20, 256
LEAST_CELLS = 128


def predictions_in(arrays: Sequence[Arrays]) -> list[PyTree]:
    return jax.tree.leaves([x.y_pred for x in arrays])


def with_predictions(arrays: Sequence[Arrays], predictions: Sequence[PyTree]) -> list[Arrays]:
    """The inverse of `predictions_in`."""
    own = jax.tree.unflatten(jax.tree.structure([x.y_pred for x in arrays]), predictions)
    return [x._replace(y_pred=y) for x, y in zip(arrays, own, strict=True)]


def likeness(call: Call) -> Hashable:
    """Equal for the calls that can share a stack."""
    shared = jax.tree.leaves([call.metrics, [x._replace(y_pred=None) for x in call.arrays]])
    return (
        jax.tree.structure(call[:2]),
        call.samples,
        *(schema.key() for schema in call.schemas),
        *map(type_of, predictions_in(call.arrays)),
        *(id(x) if isinstance(x, jax.Array) else _contents(np.asarray(x)) for x in shared),
    )


def type_of(x: PyTree) -> Hashable:
    return x.shape, x.dtype, getattr(x, "sharding", None)


def _contents(x: np.ndarray) -> Hashable:
    return x.shape, x.dtype, x.tobytes()


class Stack(NamedTuple):
    """Some models, with the call of the first. A model that is alone needs no `predictions`."""

    names: list[str]
    call: Call
    # For each of `predictions_in` the call: a list with every model's, or a JAX array of them.
    predictions: list[PyTree] | None = None

    def take(self, entries: np.ndarray) -> "Stack":
        """On the host: only these entries of axis 0."""
        part = self.call.part
        own = self.predictions and [[part(x, entries) for x in y] for y in self.predictions]
        return Stack(self.names, self.call.take(entries), own)

    def batch_size(self, small: int) -> int:
        """How many models to score at once: a power of two, so that few programs are compiled.

        Each is padded to at least `small` cells.
        """
        if self.predictions is None:
            return 1
        cells = max(small, *(x.size for x in predictions_in(self.call.arrays)))
        classes = max(len(x.classes or ()) for x in self.call.schemas)
        groups = max(y.num_groups or 1 for x in self.call.metrics for y in x.leaves())
        # A summary may have an entry for each pair of classes in each group.
        room = min(BATCH_CELLS // max(cells, groups * classes**2, 1), BATCH_MODELS)
        return 1 << min(max(room, 1).bit_length() - 1, (len(self.names) - 1).bit_length())

    def split(self, size: int) -> list["Stack"]:
        """In stacks of at most so many models. At a size of 1 each is alone."""
        if (own := self.predictions) is None:
            return [self]
        if size == 1:
            each = (with_predictions(self.call.arrays, x) for x in zip(*own, strict=True))
            return [
                Stack([name], self.call._replace(arrays=x))
                for name, x in zip(self.names, each, strict=True)
            ]
        return [
            Stack(self.names[i : i + size], self.call, [x[i : i + size] for x in own])
            for i in range(0, len(self.names), size)
        ]

    def padded(self, size: int, small: int, coarse: bool) -> tuple[Sequence[Arrays], list[PyTree]]:
        """The shared arrays, and the predictions of `size` models, the last of them repeated.

        On the host the rows are padded too, to at least `small` cells for each model.
        """
        call, own = self.call, self.predictions or []
        places = np.minimum(np.arange(size), len(self.names) - 1)
        if not call.on_host:
            return call.arrays, [joined(x, places) for x in own]
        small = size * max(small, LEAST_CELLS)
        sizes = Padding(small, coarse, not call.may_pad, size)
        arrays = call.padded(place(call.arrays, on_host=True, padding=sizes))
        tables = []
        for like, models in zip(predictions_in(arrays), own, strict=True):
            tables.append(table := aligned_empty((size, *like.shape), like.dtype))
            table[:, len(models[0]) :] = 0
            np.stack([models[i] for i in places], out=table[:, : len(models[0])])
        return arrays, tables


def joined(models: PyTree, places: Sequence[int] | np.ndarray) -> PyTree:
    """One array with a first axis of these models."""
    if isinstance(models, jax.Array):
        return models if len(places) == len(models) else models[np.asarray(places)]
    return (jnp if isinstance(models[0], jax.Array) else np).stack([models[i] for i in places])
