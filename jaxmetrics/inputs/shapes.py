"""The rules of shape. They read alike for NumPy and JAX arrays, and leave one axis of rows."""

from math import prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.inputs.convert import Data, arrays_in
from jaxmetrics.inputs.task import Inputs, ShapeMismatch, Task
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import AnyArray

MAX_ROWS = 2**30


class Shapes(NamedTuple):
    """The sample axes, and the clean form of the axes after them."""

    samples: Shape
    truth: Shape
    predictions: list[Shape]  # One for each array of the prediction.


def check_shapes(inputs: Inputs, data: Data, task: Task) -> Shapes:
    """Only the shapes of the truth and the prediction are looked at."""
    preds = [x.shape for x in arrays_in(data.y_pred)]
    truth = preds[0] if data.y_true is None else data.y_true.shape
    preds = [shape or truth for shape in preds] if len(preds) > 1 else preds
    ndim = inputs.sample_ndim(truth, preds[0], data.format.sample_ndim, task)
    try:
        shapes = _split(inputs, truth, preds, ndim, task)
    except ShapeMismatch as error:
        true = "" if data.y_true is None else f"{task.true_name} has shape {truth} and "
        pred = f"{task.pred_name} has shape {preds[0] if len(preds) == 1 else preds}"
        raise ValueError(
            f"{true}{pred}: {error}.{_advice(inputs, truth, preds, ndim, task)}"
        ) from None
    size = prod(shapes.samples)
    if isinstance(size, int) and size > MAX_ROWS:
        raise ValueError(f"One call takes at most {MAX_ROWS:,} rows, not {size:,}. Use a stream.")
    return shapes


def _split(inputs: Inputs, truth: Shape, preds: list[Shape], ndim: int, task: Task) -> Shapes:
    tails = []
    for pred in preds:
        if min(len(truth), len(pred)) < ndim:
            raise ShapeMismatch(f"sample_ndim={ndim} needs at least that many axes")
        if truth[:ndim] != pred[:ndim]:
            raise ShapeMismatch("they must have the same number of samples")
        if 0 in pred[ndim:]:
            raise ShapeMismatch("there are no outputs or classes")
        tails.append(inputs.tails(truth[ndim:], pred[ndim:], task))
    return Shapes(truth[:ndim], tails[0][0], [pred for _, pred in tails])


def _advice(inputs: Inputs, truth: Shape, preds: list[Shape], ndim: int, task: Task) -> str:
    """Name the `sample_ndim` at which the shapes would fit, if there is one."""
    for more in range(ndim + 1, len(truth) + 1):
        try:
            _split(inputs, truth, preds, more, task)
        except (ShapeMismatch, ValueError):
            continue
        return f" If the first {more} axes hold samples, such as tokens, pass sample_ndim={more}."
    return ""


def flatten(inputs: Inputs, data: Data, task: Task, shapes: Shapes) -> Data:
    """Join the sample axes. A mask or weights that go by cell keep the axes of the cells."""
    samples, size = shapes.samples, prod(shapes.samples)
    arrays, structure = jax.tree.flatten(data.y_pred)
    if len(arrays) > 1:  # A single number may stand for a whole array, such as a constant scale.
        arrays = [x if x.ndim else _broadcast(x, data.y_true.shape) for x in arrays]
    flat = (x.reshape(size, *tail) for x, tail in zip(arrays, shapes.predictions, strict=True))
    if data.groups is not None and data.groups.dtype.kind not in "iub":
        raise TypeError(
            f"In JAX arrays and streams, groups must hold integers, not {data.groups.dtype}."
        )

    if data.groups is not None and data.groups.ndim and task.stream and not samples:
        raise ValueError(
            "A stream takes two vectors for one whole list. For a long table with groups, give "
            "grouped an average= and the stream a capacity=."
        )

    def per_sample(name: str, x: AnyArray | None, may_go_by_cell: bool = True) -> AnyArray | None:
        if x is None:
            return None
        if x.ndim == data.format.sample_ndim < len(samples):
            x = x.reshape(x.shape + (1,) * (len(samples) - x.ndim))
        if may_go_by_cell and x.shape[len(samples) :] not in ((), (1,)):
            return _per_cell(
                name, x, samples, inputs.cell_shape(shapes.truth, shapes.predictions[0], task)
            )
        return per_row(name, x, samples)

    return Data(
        None if data.y_true is None else data.y_true.reshape(size, *shapes.truth),
        jax.tree.unflatten(structure, flat),
        per_sample("sample_weight", data.sample_weight),
        per_sample("where", data.where),
        per_sample("groups", data.groups, False),
        data.length,
        data.format._replace(sample_ndim=1),
    )


def _fits(shape: Shape, wanted: Shape) -> bool:
    return len(shape) == len(wanted) and all(
        a in (1, b) for a, b in zip(shape, wanted, strict=True)
    )


def _broadcast(x: AnyArray, shape: Shape) -> AnyArray:
    if x.shape == shape:
        return x
    return np.broadcast_to(x, shape) if isinstance(x, np.ndarray) else jnp.broadcast_to(x, shape)


def per_row(name: str, x: AnyArray, samples: Shape) -> AnyArray:
    """One entry of `x` for each row. Axes of size 1 broadcast, and a column is a vector."""
    shape = x.shape[:-1] if x.shape[len(samples) :] == (1,) else x.shape
    if not _fits(shape, samples):
        raise ValueError(
            f"{name} has shape {x.shape}, but the samples have shape {samples}. It needs one axis "
            "for each sample axis, as sample_ndim counts them."
        )
    return _broadcast(x.reshape(shape), samples).reshape(prod(samples))


def _per_cell(name: str, x: AnyArray, samples: Shape, cells: Shape | None) -> AnyArray:
    if cells is None:
        raise ValueError(
            f"{name} has shape {x.shape}, but it needs one entry for each sample, of shape "
            f"{samples}. A further axis here holds the classes of one choice, which cannot be "
            "masked or weighted one by one: rule a class out with a logit of -inf."
        )
    if not _fits(x.shape, samples + cells):
        raise ValueError(
            f"{name} has shape {x.shape}, but it needs one entry for each sample, {samples}, or "
            f"for each cell, {samples + cells}."
        )
    return _broadcast(x, samples + cells).reshape(prod(samples), *cells)


def joined(data: Data, samples: Shape) -> Data | None:
    """Host arrays with just their sample axes joined, or None if some array does not have them."""
    ndim, size = len(samples), prod(samples)

    def leading(x: np.ndarray) -> Shape:
        return x.shape[:ndim] + (1,) * (
            ndim - x.ndim if x.ndim in (0, data.format.sample_ndim) else 0
        )

    def join(x: np.ndarray) -> np.ndarray:
        tail = x.shape[ndim:]
        return _broadcast(x.reshape(leading(x) + tail), samples + tail).reshape(size, *tail)

    if not all(_fits(leading(x), samples) and (x.ndim or not ndim) for x in jax.tree.leaves(data)):
        return None
    return jax.tree.map(join, data)._replace(format=data.format._replace(sample_ndim=1))
