"""The rules of shape. They read alike for NumPy and JAX arrays, and leave one axis of rows.

An array's shape is its sample axes and then its tail, which holds outputs, classes or items.
`check_shapes` finds both, and `flatten` joins the sample axes.
"""

from functools import lru_cache
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arrays, first_array
from jaxmetrics.inputs.compound import Compound, is_compound
from jaxmetrics.inputs.kinds.kind import InputKind, ShapeMismatch, Shapes, alike
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import AnyArray
from jaxmetrics.statistics.base import PyTree

MAX_ROWS = 2**30


def check_shapes(kind: InputKind, y_true: PyTree, y_pred: PyTree, sample_ndim: int) -> Shapes:
    """The sample axes and the clean tails, or an error. Only the arguments' shapes are read."""
    if isinstance(y_true, tuple):
        _require_alike([part.shape for part in y_true])
    if isinstance(y_pred, (Argument, np.ndarray, Compound)):
        predictions = (y_pred.shape,)
    else:
        predictions = tuple(array.shape for array in jax.tree.leaves(y_pred))
    truth = first_array(y_true).shape if kind.true_name else predictions[0]
    keys = tuple(sorted(y_pred)) if isinstance(y_pred, dict) else ()
    # A kind that holds one call's numbers must not be kept in a cache, as they may be traced.
    check = _cached_clean_shapes if kind.is_shared else _clean_shapes
    return check(kind, truth, predictions, sample_ndim, keys)


def _require_alike(shapes: list[Shape]) -> None:
    if not alike(*shapes):
        raise ValueError(f"The parts of y_true have shapes {shapes}: they must be equal.")


def _clean_shapes(
    kind: InputKind,
    truth: Shape,
    predictions: tuple[Shape, ...],
    sample_ndim: int,
    keys: tuple[str, ...],
) -> Shapes:
    """`keys` are those of a prediction that is a dict, for a message."""
    full_shapes = list(predictions)
    if len(predictions) > 1:
        # A single number may stand for a whole array, such as a constant scale.
        full_shapes = [shape or truth for shape in predictions]
        kind = kind.but_with(num_arrays=len(predictions))
    sample_ndim = kind.sample_axes(truth, full_shapes[0], sample_ndim)
    try:
        shapes = _split_off_samples(kind, truth, full_shapes, sample_ndim)
    except ShapeMismatch as objection:
        description = _described(kind, truth, predictions, keys)
        advice = _advice(kind, truth, full_shapes, sample_ndim)
        raise ValueError(f"{description}: {objection}.{advice}") from None
    size = prod(shapes.samples)
    if isinstance(size, int) and size > MAX_ROWS:  # A symbolic size cannot be compared.
        raise ValueError(f"One call takes at most {MAX_ROWS:,} rows, not {size:,}. Use a stream.")
    return shapes


_cached_clean_shapes = lru_cache(maxsize=256)(_clean_shapes)


def _split_off_samples(
    kind: InputKind, truth: Shape, predictions: list[Shape], sample_ndim: int
) -> Shapes:
    samples = truth[:sample_ndim]
    true_tails = []
    predicted_tails = []
    for prediction in predictions:
        if min(len(truth), len(prediction)) < sample_ndim:
            raise ShapeMismatch(f"sample_ndim={sample_ndim} needs at least that many axes")
        if prediction[:sample_ndim] != samples:
            raise ShapeMismatch("they must have the same number of samples")
        if 0 in prediction[sample_ndim:]:
            raise ShapeMismatch("there are no outputs or classes")
        true_tail, predicted_tail = kind.tails(truth[sample_ndim:], prediction[sample_ndim:])
        true_tails.append(true_tail)
        predicted_tails.append(predicted_tail)
    return Shapes(samples=samples, truth=true_tails[0], predictions=tuple(predicted_tails))


def _described(
    kind: InputKind, truth: Shape, predictions: tuple[Shape, ...], keys: tuple[str, ...]
) -> str:
    """The start of a message, which gives the arguments' shapes."""
    shown: object = predictions
    if keys:
        shown = dict(zip(keys, predictions, strict=False))
    elif len(predictions) == 1:
        shown = predictions[0]
    of_prediction = f"{kind.pred_name} has {kind.size_in_words(shown)}"
    if not kind.true_name:
        return of_prediction
    return f"{kind.true_name} has {kind.size_in_words(truth)} and {of_prediction}"


def _advice(kind: InputKind, truth: Shape, predictions: list[Shape], sample_ndim: int) -> str:
    """Say how the shapes would fit: with the classes last, or at another `sample_ndim`."""
    if _has_classes_on_axis_one(truth, predictions[0]):
        return (
            " The classes seem to be on axis 1. Move them to the last axis, as with "
            f"jnp.moveaxis({kind.pred_name}, 1, -1), and pass sample_ndim={len(truth)}."
        )
    for ndim in range(sample_ndim + 1, len(truth) + 1):
        try:
            _split_off_samples(kind, truth, predictions, ndim)
        except (ShapeMismatch, ValueError):
            continue
        return f" If the first {ndim} axes hold samples, such as tokens, pass sample_ndim={ndim}."
    return ""


def _has_classes_on_axis_one(truth: Shape, prediction: Shape) -> bool:
    """Whether the prediction fits the truth without its axis 1, and not without its last."""
    if len(truth) < 2 or len(prediction) != len(truth) + 1:
        return False
    return prediction[:-1] != truth and (prediction[0], *prediction[2:]) == truth


def flatten(kind: InputKind, arrays: Arrays, shapes: Shapes, join: bool = True) -> Arrays:
    """Give all arrays the same sample axes, and `join` those. Masks and weights may go by cell."""
    row_shape = (prod(shapes.samples),) if join else shapes.samples
    y_true, y_pred = _with_clean_tails(arrays.y_true, arrays.y_pred, shapes, row_shape)
    weight = arrays.sample_weight
    where = arrays.where
    groups = arrays.groups if kind.num_groups else None
    sample_ndim = arrays.format.sample_ndim
    if kind.masks_members and _has_mask_of_members(arrays):
        y_pred, where = _with_mask_of_members(y_pred, arrays, shapes.samples)
    if groups is not None:
        _require_usable_groups(kind, groups, shapes.samples)
    if weight is not None:
        weight = _by_row_or_cell("sample_weight", weight, kind, shapes, sample_ndim, row_shape)
    if where is not None:
        where = _by_row_or_cell("where", where, kind, shapes, sample_ndim, row_shape)
    if groups is not None:
        groups = _with_all_sample_axes(groups, shapes.samples, sample_ndim)
        groups = per_row("groups", groups, shapes.samples).reshape(row_shape)
    format = arrays.format._replace(sample_ndim=None)
    return Arrays(y_true, y_pred, weight, where, groups, arrays.length, format)


def _with_clean_tails(
    y_true: PyTree, y_pred: PyTree, shapes: Shapes, row_shape: Shape
) -> tuple[PyTree, PyTree]:
    """The truth and the prediction, with each array in the shape of the rows and then its tail."""
    are_two_arrays = type(y_true) is np.ndarray and type(y_pred) is np.ndarray
    if are_two_arrays and y_pred.ndim:  # Most calls on the host are such, and trees are slow.
        (tail,) = shapes.predictions
        return y_true.reshape(row_shape + shapes.truth), y_pred.reshape(row_shape + tail)
    leaves, structure = jax.tree.flatten((y_true, y_pred), is_compound)
    num_true_arrays = len(leaves) - len(shapes.predictions)
    tails = [shapes.truth] * num_true_arrays + list(shapes.predictions)
    # A single number stands for a whole array.
    leaves = [leaf if leaf.ndim else _broadcast(leaf, leaves[0].shape) for leaf in leaves]
    reshaped = [leaf.reshape(*row_shape, *tail) for leaf, tail in zip(leaves, tails, strict=True)]
    return jax.tree.unflatten(structure, reshaped)


def _has_mask_of_members(arrays: Arrays) -> bool:
    """Whether the mask has an entry for each member of an ensemble, and not only for each row."""
    where = arrays.where
    if where is None:
        return False
    members = jax.tree.leaves(arrays.y_pred, is_compound)[-1]
    return where.ndim == members.ndim and where.shape[-1] > 1


def _with_mask_of_members(members: Any, arrays: Arrays, samples: Shape) -> tuple[PyTree, Any]:
    """The members paired with their mask, and a mask of the outputs that have any member left."""
    where = arrays.where
    tail = jax.tree.leaves(arrays.y_pred, is_compound)[-1].shape[len(samples) :]
    is_present = _per_cell("where", where, samples, tail).reshape(members.shape) != 0
    has_member = where.any(-1)
    if where.dtype == bool:
        return (members, is_present), has_member
    # A value other than 0 and 1 must stay one, so that the check of the mask still finds it.
    has_bad_value = (where != (where != 0)).any(-1)
    return (members, is_present), has_member + 2 * has_bad_value


def _require_usable_groups(kind: InputKind, groups: AnyArray, samples: Shape) -> None:
    if groups.dtype.kind not in "iub":
        raise TypeError(
            f"In JAX arrays and streams, groups must hold integers, not {groups.dtype}."
        )
    if groups.ndim and kind.stream and not samples:
        raise ValueError(
            "A stream takes two vectors for one whole list. For a long table with groups, give "
            "grouped an average= and the stream a capacity=."
        )


def _by_row_or_cell(
    name: str,
    array: AnyArray,
    kind: InputKind,
    shapes: Shapes,
    sample_ndim: int | None,
    row_shape: Shape,
) -> AnyArray:
    """A mask or weights, with an entry for each row, or if they have more axes, for each cell."""
    samples = shapes.samples
    array = _with_all_sample_axes(array, samples, sample_ndim)
    if array.shape[len(samples) :] in ((), (1,)):
        return per_row(name, array, samples).reshape(row_shape)
    cells = kind.cell_shape(shapes.truth, shapes.predictions[0])
    return _per_cell(name, array, samples, cells).reshape(*row_shape, *(cells or ()))


def _with_all_sample_axes(array: AnyArray, samples: Shape, sample_ndim: int | None) -> AnyArray:
    """A kind may take more axes for samples than the call's `sample_ndim`. Those broadcast."""
    if array.ndim == sample_ndim and array.ndim < len(samples):
        return array.reshape(array.shape + (1,) * (len(samples) - array.ndim))
    return array


def _fits(shape: Shape, wanted: Shape) -> bool:
    """Whether the shape broadcasts to the wanted one without gaining axes."""
    if len(shape) != len(wanted):
        return False
    return all(size in (1, wanted_size) for size, wanted_size in zip(shape, wanted, strict=True))


def _broadcast(array: AnyArray, shape: Shape) -> AnyArray:
    if array.shape == shape:
        return array
    return (
        np.broadcast_to(array, shape)
        if isinstance(array, np.ndarray)
        else jnp.broadcast_to(array, shape)
    )


def per_row(name: str, array: AnyArray, samples: Shape) -> AnyArray:
    """One entry of `array` for each row. Axes of size 1 broadcast, and a column is a vector."""
    shape = array.shape[:-1] if array.shape[len(samples) :] == (1,) else array.shape
    if not _fits(shape, samples):
        raise ValueError(
            f"{name} has shape {array.shape}, but the samples have shape {samples}. It needs one "
            "axis for each sample axis, as sample_ndim counts them."
        )
    return _broadcast(array.reshape(shape), samples).reshape(prod(samples))


def _per_cell(name: str, array: AnyArray, samples: Shape, cells: Shape | None) -> AnyArray:
    if cells is None:
        raise ValueError(
            f"{name} has shape {array.shape}, but it needs one entry for each sample, of shape "
            f"{samples}. This metric cannot mask or weigh the entries of a row one by one. If they "
            "are the classes of one choice, rule a class out with a logit of -inf."
        )
    if not _fits(array.shape, samples + cells):
        raise ValueError(
            f"{name} has shape {array.shape}, but it needs one entry for each sample, {samples}, "
            f"or for each cell, {samples + cells}."
        )
    return _broadcast(array, samples + cells)
