"""One array or data frame that holds all models' predictions, as a mapping from their names."""

from collections.abc import Iterator, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.options import IntegerOption
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.containers import labelled_axes, take_apart
from jaxmetrics.inputs.frames import by_column
from jaxmetrics.inputs.linear import is_linear
from jaxmetrics.statistics.base import PyTree


class Matrix(Mapping[int, Array]):
    """A JAX array with a first axis of models. Taking each out would be slow, and unshard it."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __getitem__(self, model: int) -> Array:
        return run(_entry, (), self.array, np.int32(range(len(self))[model]))

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.array)


def _entry(array: Array, place: Array) -> Array:
    return array[place]


def arrays_of(predictions: Mapping[PyTree, PyTree]) -> list[PyTree]:
    """What holds the predictions."""
    return [predictions.array] if isinstance(predictions, Matrix) else [*predictions.values()]


def by_model(predictions: PyTree, model_axis: int) -> Mapping[PyTree, PyTree]:
    """Each model's prediction, under its number or its column's name."""
    axis = IntegerOption(-64, 64).read("model_axis", model_axis) or 0
    if isinstance(predictions, Mapping | tuple) or is_linear(predictions):
        raise TypeError(
            "With model_axis, predictions must be one array or data frame, not a "
            f"{type(predictions).__name__}. A dict of models needs no model_axis."
        )
    models = by_column(predictions)
    if models is not predictions:
        if axis not in (1, -1):
            raise ValueError(
                f"A data frame has a column for each model, so model_axis must be 1, not {axis}. "
                "If its rows are the models, transpose it or pass .to_numpy()."
            )
    elif isinstance(predictions, list) and axis == 0 and all(map(np.iterable, predictions)):
        models = dict(enumerate(predictions))
    else:
        models = _along(axis, predictions)
    if not models:
        raise ValueError("There are no models along model_axis.")
    return models


def _along(axis: int, x: PyTree) -> Mapping[int, PyTree]:
    is_labelled = bool(labelled_axes(x))
    if not (is_labelled or type(x) is np.ndarray or np.ma.isMA(x)):
        parts = take_apart("predictions", x)
        x = parts.values if parts.categories is parts.missing is None else parts.as_objects()
    if x.ndim < 2 or not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"predictions has shape {x.shape}, but model_axis={axis} needs that axis for the "
            "models, and another for the rows."
        )
    if is_labelled:  # Its other axes are still to be matched by their labels.
        return {i: x[(slice(None),) * (axis % x.ndim) + (i,)] for i in range(x.shape[axis])}
    if isinstance(x, jax.Array):
        return Matrix(unguarded(jnp.moveaxis, x, axis, 0) if axis else x)
    return dict(enumerate(np.moveaxis(x, axis, 0)))
