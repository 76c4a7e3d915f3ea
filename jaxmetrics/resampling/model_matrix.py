"""One array or data frame that holds all models' predictions, as a mapping from their names."""

from collections.abc import Iterator, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.options import IntegerOption
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.compound import is_compound
from jaxmetrics.inputs.containers.model_columns import by_column
from jaxmetrics.inputs.containers.take_apart import labelled_axes, take_apart
from jaxmetrics.inputs.types import Vector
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


def _entry(array: Array, position: Array) -> Array:
    return array[position]


def arrays_of(predictions: Mapping[PyTree, PyTree]) -> list[PyTree]:
    """The arrays that hold the predictions, without taking a `Matrix` apart."""
    return [predictions.array] if isinstance(predictions, Matrix) else [*predictions.values()]


def by_model(predictions: PyTree, model_axis: int) -> Mapping[PyTree, PyTree]:
    """Each model's prediction, under its number or its column's name."""
    axis = IntegerOption(-64, 64).read("model_axis", model_axis) or 0
    if isinstance(predictions, Mapping | tuple) or is_compound(predictions):
        raise TypeError(
            "With model_axis, predictions must be one array or data frame, not a "
            f"{type(predictions).__name__}. A dict of models needs no model_axis."
        )
    models = _split(predictions, axis)
    if not models:
        raise ValueError("There are no models along model_axis.")
    return models


def _split(predictions: PyTree, axis: int) -> Mapping[PyTree, PyTree]:
    columns = by_column(predictions)
    is_frame = columns is not predictions
    if is_frame:
        if axis not in (1, -1):
            raise ValueError(
                f"A data frame has a column for each model, so model_axis must be 1, not {axis}. "
                "If its rows are the models, transpose it or pass .to_numpy()."
            )
        return columns
    if isinstance(predictions, list) and axis == 0 and all(map(np.iterable, predictions)):
        return dict(enumerate(predictions))
    return _split_array(predictions, axis)


def _split_array(array: PyTree, axis: int) -> Mapping[int, PyTree]:
    is_labelled = bool(labelled_axes(array))
    if not is_labelled:
        array = _as_array(array)
    if array.ndim < 2 or not -array.ndim <= axis < array.ndim:
        raise ValueError(
            f"predictions has shape {array.shape}, but model_axis={axis} needs that axis for the "
            "models, and another for the rows."
        )
    if is_labelled:  # It stays in its container, since its other axes are matched by their labels.
        axes_before = (slice(None),) * (axis % array.ndim)
        return {i: array[*axes_before, i] for i in range(array.shape[axis])}
    if isinstance(array, jax.Array):
        return Matrix(unguarded(jnp.moveaxis, array, axis, 0) if axis else array)
    return dict(enumerate(np.moveaxis(array, axis, 0)))


def _as_array(predictions: PyTree) -> Vector:
    if type(predictions) is np.ndarray or np.ma.isMA(predictions):
        return predictions
    parts = take_apart("predictions", predictions)
    is_plain = parts.categories is None and parts.missing is None
    return parts.values if is_plain else parts.as_objects()
