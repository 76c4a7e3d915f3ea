"""The area under any curve that is given by its points."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.call import run_call
from jaxmetrics.core.diagnostics import Diagnostics, fail_if
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.outcome import Answer, spoil
from jaxmetrics.core.prepare import call_of, read_in_precision
from jaxmetrics.inputs.call_data import Arguments, Arrays
from jaxmetrics.inputs.kinds.values import OneOutput
from jaxmetrics.inputs.shapes import check_shapes
from jaxmetrics.inputs.types import ArrayLike, Scalar
from jaxmetrics.kernels.reductions import leading, sum_each, sum_rows
from jaxmetrics.statistics.arithmetic import difference, real

POINTS = OneOutput().but_with(true_name="x", pred_name="y")


def trapezoids(x: Array, y: Array) -> Array:
    return sum_rows(_areas(difference(x[1:], x[:-1]), y))


def _areas(width: Array, y: Array) -> Array:
    return width * (real(y[1:]) + real(y[:-1])) / 2


def _area(metrics: object, arrays: Sequence[Arrays]) -> Answer:
    (points,) = arrays
    x = points.y_true.ravel()
    y = points.y_pred.ravel()
    width = difference(x[1:], x[:-1])
    if points.length is not None:
        width = jnp.where(leading(len(x), points.length - 1)[:-1], width, 0)
    fall, rise, area = sum_each((jnp.minimum(width, 0), jnp.maximum(width, 0), _areas(width, y)))
    notes = (
        # Any entry that is not finite leaves the area so, which saves a pass to look for one.
        fail_if(~jnp.isfinite(area), "x or y holds NaN or infinity, or the area overflows."),
        fail_if((fall < 0) & (rise > 0), "x must rise or fall throughout, but it does both."),
    )
    diagnostics = Diagnostics.from_notes_and_fault(jnp.zeros((), jnp.int32), notes, ("x", "y"))
    return Answer(spoil(jnp.where(fall < 0, -area, area), diagnostics.flags.any()), (diagnostics,))


def _result(metrics: object, arrays: Sequence[Arrays]) -> Array:
    return _area(metrics, arrays).on_device()


@documented
def auc(x: ArrayLike, y: ArrayLike) -> Scalar:
    """The area under the points (x, y) by the trapezoid rule. `x` may rise or fall, but not both.

    Its arguments are points, not samples, so it takes no weights and cannot stream. A repeated
    point adds nothing, so padded curves can be passed as they are.

    Args:
        x: The points' first coordinates, of shape (n,).
        y: Their second coordinates.

    >>> jm.auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    call = call_of((), (), [POINTS], read_in_precision([POINTS], Arguments(x, y)))
    (points,) = call.arrays
    check_shapes(POINTS, points.y_true, points.y_pred, 1)
    size = call.samples[0]
    if isinstance(size, int) and size < 2:
        raise ValueError(f"An area needs at least 2 points, not {size}.")
    return run_call(_area, (), call).on_host() if call.on_host else run_call(_result, (), call)
