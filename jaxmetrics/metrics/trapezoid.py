"""The area under any curve that is given by its points."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.arrays import as_numbers, as_numpy, for_device, padded, size_class
from jaxmetrics.definition.call import has_jax, run_on_host
from jaxmetrics.definition.meshes import on_any_mesh
from jaxmetrics.definition.notes import Note
from jaxmetrics.definition.options import ArrayLike
from jaxmetrics.definition.outcome import Outcome, Status, spoil
from jaxmetrics.kernels.sums import sum_each, sum_rows
from jaxmetrics.statistics.arithmetic import real

ERRORS = (
    Note("x or y holds NaN or infinity, or the area overflows.", True),
    Note("x must rise or fall throughout, but it does both.", True),
)


def trapezoids(x: Array, y: Array) -> Array:
    return sum_rows((x[1:] - x[:-1]) * (y[1:] + y[:-1])) / 2


def _area(x: Array, y: Array) -> Outcome:
    x, y = real(x).ravel(), real(y).ravel()
    width = x[1:] - x[:-1]
    fall, rise = sum_each((jnp.minimum(width, 0), jnp.maximum(width, 0)))
    area = trapezoids(x, y)
    # Any entry that is not finite leaves the area so, which saves a pass to look for one.
    flags = jnp.stack([~jnp.isfinite(area), (fall < 0) & (rise > 0)])
    status = Status.of(jnp.zeros((), jnp.int32), flags, ERRORS, ("x", "y"))
    return Outcome(spoil(jnp.where(fall < 0, -area, area), flags.any()), status)


_for_host = jax.jit(on_any_mesh(_area))
_for_device = jax.jit(on_any_mesh(lambda x, y: _area(x, y).on_device()))


def auc(x: ArrayLike, y: ArrayLike) -> Any:
    """The area under the points (x, y) by the trapezoid rule. `x` may rise or fall, but not both.

    Its arguments are points, not samples, so it takes no weights and cannot stream. A repeated
    point adds nothing, so padded curves can be passed as they are.

    >>> jm.auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    on_device = has_jax(x, y)
    a, b = (
        for_device(name, v) if on_device else as_numbers(name, as_numpy(name, v))
        for name, v in (("x", x), ("y", y))
    )
    if any(v.shape[1:] not in ((), (1,)) or not v.ndim for v in (a, b)) or a.size != b.size:
        raise ValueError(
            f"x has shape {a.shape} and y {b.shape}: both must be vectors of one length."
        )
    if isinstance(a.size, int) and a.size < 2:
        raise ValueError(f"An area needs at least 2 points, not {a.size}.")
    if on_device:
        return _for_device(a, b)
    return run_on_host(_for_host, _repeat_last(a), _repeat_last(b)).on_host()


def _repeat_last(x: np.ndarray) -> np.ndarray:
    longer = padded(x, size_class(len(x)))
    longer[len(x) :] = x[-1]
    return longer
