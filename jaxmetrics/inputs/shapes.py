"""The rules of shape. They read alike for NumPy and JAX arrays, and leave one axis of rows."""

from functools import lru_cache
from math import prod

import jax
import jax.numpy as jnp
import numpy as np

from jaxmetrics.inputs.arguments import Arrays, Format, first_array
from jaxmetrics.inputs.kind import InputKind, ShapeMismatch, Shapes
from jaxmetrics.inputs.linear import is_linear
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import AnyArray
from jaxmetrics.statistics.base import PyTree

MAX_ROWS = 2**30


def check_shapes(kind: InputKind, y_true: PyTree, y_pred: PyTree, sample_ndim: int) -> Shapes:
    """Only the shapes of the truth and the prediction are looked at."""
    if isinstance(y_true, tuple) and not alike(*(own := [x.shape for x in y_true])):
        raise ValueError(f"The parts of y_true have shapes {own}: they must be equal.")
    preds = tuple([x.shape for x in jax.tree.leaves(y_pred)])
    truth = first_array(y_true).shape if kind.true_name else preds[0]
    names = tuple(sorted(y_pred)) if isinstance(y_pred, dict) else ()
    check = _checked if kind.is_shared else _checked.__wrapped__
    return check(kind, truth, preds, sample_ndim, names)


@lru_cache(maxsize=256)
def _checked(
    kind: InputKind,
    truth: Shape,
    given: tuple[Shape, ...],
    sample_ndim: int,
    names: tuple[str, ...],
) -> Shapes:
    preds = list(given)
    if len(preds) > 1:  # A single number may stand for a whole array, such as a constant scale.
        preds, kind = [shape or truth for shape in preds], kind.but_with(num_arrays=len(preds))
    ndim = kind.sample_axes(truth, preds[0], sample_ndim)
    try:
        shapes = _split(kind, truth, preds, ndim)
    except ShapeMismatch as error:
        true = kind.true_name and f"{kind.true_name} has shape {truth} and "
        shown = dict(zip(names, given, strict=False)) or (given if given[1:] else given[0])
        pred = f"{kind.pred_name} has shape {shown}"
        raise ValueError(f"{true}{pred}: {error}.{_advice(kind, truth, preds, ndim)}") from None
    size = prod(shapes.samples)
    if isinstance(size, int) and size > MAX_ROWS:
        raise ValueError(f"One call takes at most {MAX_ROWS:,} rows, not {size:,}. Use a stream.")
    return shapes


def alike(a: Shape, b: Shape) -> bool:
    """Equal shapes, or a vector's and a column's."""
    return a in (b, (*b, 1)) or b == (*a, 1)


def _split(kind: InputKind, truth: Shape, preds: list[Shape], ndim: int) -> Shapes:
    tails = []
    for pred in preds:
        if min(len(truth), len(pred)) < ndim:
            raise ShapeMismatch(f"sample_ndim={ndim} needs at least that many axes")
        if truth[:ndim] != pred[:ndim]:
            raise ShapeMismatch("they must have the same number of samples")
        if 0 in pred[ndim:]:
            raise ShapeMismatch("there are no outputs or classes")
        tails.append(kind.tails(truth[ndim:], pred[ndim:]))
    return Shapes(truth[:ndim], tails[0][0], tuple(pred for _, pred in tails))


def _advice(kind: InputKind, truth: Shape, preds: list[Shape], ndim: int) -> str:
    """Say how the shapes would fit: with the classes last, or at another `sample_ndim`."""
    pred, count = preds[0], len(truth)
    if len(pred) == count + 1 > 2 and pred[:-1] != truth == (pred[0], *pred[2:]):
        return (
            " The classes seem to be on axis 1. Move them to the last axis, as with "
            f"jnp.moveaxis({kind.pred_name}, 1, -1), and pass sample_ndim={count}."
        )
    for more in range(ndim + 1, len(truth) + 1):
        try:
            _split(kind, truth, preds, more)
        except (ShapeMismatch, ValueError):
            continue
        return f" If the first {more} axes hold samples, such as tokens, pass sample_ndim={more}."
    return ""


def flatten(kind: InputKind, arrays: Arrays, shapes: Shapes, join: bool = True) -> Arrays:
    """Give all arrays the same sample axes, and `join` those. Masks and weights may go by cell."""
    y_true, y_pred, weight, where, groups, length, format = arrays
    samples, rows = shapes.samples, (prod(shapes.samples),) if join else shapes.samples
    parts, structure = jax.tree.flatten((y_true, y_pred), is_linear)
    tails = [shapes.truth] * (len(parts) - len(shapes.predictions)) + [*shapes.predictions]
    parts = [x if x.ndim else _broadcast(x, parts[0].shape) for x in parts]
    flat = [x.reshape(*rows, *tail) for x, tail in zip(parts, tails, strict=True)]
    y_true, y_pred = jax.tree.unflatten(structure, flat)
    if (
        kind.masks_members
        and where is not None
        and where.ndim == parts[-1].ndim
        and where.shape[-1] > 1
    ):
        mask = _per_cell("where", where, samples, parts[-1].shape[len(samples) :])
        y_pred, present = (y_pred, mask.reshape(y_pred.shape) != 0), where.any(-1)
        where = present if where.dtype == bool else present + 2 * (where != (where != 0)).any(-1)

    def per_sample(name: str, x: PyTree, may_go_by_cell: bool = True) -> PyTree:
        if x.ndim == format.sample_ndim and x.ndim < len(samples):
            x = x.reshape(x.shape + (1,) * (len(samples) - x.ndim))
        if may_go_by_cell and x.shape[len(samples) :] not in ((), (1,)):
            cells = kind.cell_shape(shapes.truth, shapes.predictions[0])
            return _per_cell(name, x, samples, cells).reshape(*rows, *cells or ())
        return per_row(name, x, samples).reshape(rows)

    if groups is not None and groups.dtype.kind not in "iub":
        raise TypeError(
            f"In JAX arrays and streams, groups must hold integers, not {groups.dtype}."
        )
    if groups is not None and groups.ndim and kind.stream and not samples:
        raise ValueError(
            "A stream takes two vectors for one whole list. For a long table with groups, give "
            "grouped an average= and the stream a capacity=."
        )
    return Arrays(
        y_true,
        y_pred,
        None if weight is None else per_sample("sample_weight", weight),
        None if where is None else per_sample("where", where),
        None if groups is None else per_sample("groups", groups, False),
        length,
        Format(format.form, None, *format[2:]),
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
            f"{samples}. This metric cannot mask or weigh the entries of a row one by one. If they "
            "are the classes of one choice, rule a class out with a logit of -inf."
        )
    if not _fits(x.shape, samples + cells):
        raise ValueError(
            f"{name} has shape {x.shape}, but it needs one entry for each sample, {samples}, or "
            f"for each cell, {samples + cells}."
        )
    return _broadcast(x, samples + cells)
