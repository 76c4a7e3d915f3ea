"""The rules of shape. They read alike for NumPy and JAX arrays, and leave one axis of rows."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

MAX_ROWS = 2**30
Shape = tuple[int, ...]


class Data(NamedTuple):
    """The arrays of one call. On the host they are padded, and the first `length` rows are real."""

    y_true: Any
    y_pred: Any
    sample_weight: Any = None
    where: Any = None
    groups: Any = None
    length: Any = None


class ShapeMismatch(Exception):
    """A reader's objection to the axes after the samples. `flatten` adds the shapes to it."""


def flatten(
    data: Data,
    sample_ndim: int,
    names: tuple[str, str],
    tails: Callable[[Shape, Shape], tuple[Shape, Shape]],
) -> Data:
    """Join the sample axes. `tails` checks the remaining axes and gives their clean form."""
    y_pred = data.y_pred
    y_true = y_pred if data.y_true is None else data.y_true
    samples = y_pred.shape[:sample_ndim]
    try:
        if min(y_true.ndim, y_pred.ndim) < sample_ndim:
            raise ShapeMismatch(f"sample_ndim={sample_ndim} needs at least that many axes")
        if y_true.shape[:sample_ndim] != samples:
            raise ShapeMismatch("they must have the same number of samples")
        if 0 in y_pred.shape[sample_ndim:]:
            raise ShapeMismatch("there are no outputs or classes")
        true_tail, pred_tail = tails(y_true.shape[sample_ndim:], y_pred.shape[sample_ndim:])
    except ShapeMismatch as error:
        true = "" if data.y_true is None else f"{names[0]} has shape {y_true.shape} and "
        raise ValueError(f"{true}{names[1]} has shape {y_pred.shape}: {error}.") from None
    size = prod(samples)
    if isinstance(size, int) and size > MAX_ROWS:
        raise ValueError(f"One call takes at most {MAX_ROWS:,} rows, not {size:,}. Use a stream.")
    if data.where is not None and data.where.dtype != bool:
        raise TypeError(f"where must be boolean, not {data.where.dtype}.")
    if data.groups is not None and data.groups.dtype.kind not in "iub":
        raise TypeError(f"groups must hold integers, not {data.groups.dtype}.")
    return Data(
        None if data.y_true is None else y_true.reshape(size, *true_tail),
        y_pred.reshape(size, *pred_tail),
        per_row("sample_weight", data.sample_weight, samples),
        per_row("where", data.where, samples),
        per_row("groups", data.groups, samples),
        data.length,
    )


def per_row(name: str, x: Any, samples: Shape) -> Any:
    """One entry of `x` for each row. Axes of size 1 broadcast, and a column is a vector."""
    if x is None:
        return None
    shape = x.shape[:-1] if x.shape[len(samples) :] == (1,) else x.shape
    if len(shape) != len(samples) or any(
        a not in (1, b) for a, b in zip(shape, samples, strict=True)
    ):
        raise ValueError(
            f"{name} has shape {x.shape}, but the samples have shape {samples}. It needs one axis "
            "for each sample axis, as sample_ndim counts them."
        )
    xp = np if isinstance(x, np.ndarray) else jnp
    x = x.reshape(shape)
    return (x if shape == samples else xp.broadcast_to(x, samples)).reshape(prod(samples))
