"""The loss of many fits of one model, split into bias, variance and noise."""

from typing import Literal, NamedTuple, Unpack

import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.plan import Plan, exportable
from jaxmetrics.inputs.kinds.several_models import Refits, models_last
from jaxmetrics.inputs.types import ArrayLike, Prediction, Scalar
from jaxmetrics.kernels.row_ranks import outranking
from jaxmetrics.metrics.regression.errors import squared
from jaxmetrics.statistics.arithmetic import difference, ratio, real
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.sums import RowMean

Loss = Literal["squared", "zero_one"]


@exportable
class BiasVariance(NamedTuple):
    """What `bias_variance_decomposition` gives: `loss`, and its `bias`, `variance` and `noise`.

    Examples:
        >>> jm.bias_variance_decomposition([0, 0], [[1, 1], [3, 3]]).bias
        4.0
    """

    loss: Scalar
    bias: Scalar
    variance: Scalar
    noise: Scalar


def _by_row(cells: Cells, *parts: Array) -> Array:
    """Each part's mean over the models, which are on the last axis, and over the row's outputs."""
    cells = Cells(None if cells.mask is None else cells.mask.reshape(len(cells.mask), -1))
    flat = [real(x).mean(-1).reshape(len(x), -1) for x in parts]
    return jnp.stack(
        [ratio(cells.total(x), cells.total(jnp.ones_like(x)), 0) for x in flat], axis=1
    )


def _squared_parts(truths: Array, y_pred: Array, cells: Cells) -> Array:
    observed = truths[..., :1]
    noiseless = truths[..., 1:]
    # The differences come before any mean, which would round a large common offset.
    errors = difference(y_pred, noiseless)
    offset = errors.mean(-1, keepdims=True)
    noise = difference(observed, noiseless)
    return _by_row(
        cells,
        squared(observed, y_pred),
        offset**2,
        squared(errors, offset),
        noise * (noise - 2 * offset),
    )


def _zero_one_parts(truths: Array, y_pred: Array, cells: Cells) -> Array:
    observed = truths[..., :1]
    noiseless = truths[..., 1:]
    above, through = outranking(y_pred.reshape(-1, y_pred.shape[-1]))
    votes = (through - above).reshape(y_pred.shape)
    leaders = jnp.where(votes == votes.max(-1, keepdims=True), y_pred, 2**31 - 1)
    main = leaders.min(-1, keepdims=True)
    return _by_row(
        cells, y_pred != observed, main != noiseless, y_pred != main, observed != noiseless
    )


@metric(Refits(), higher_is_better=None, smooth=None, name="bias_variance_decomposition")
def _decompose(
    y_true: Prediction, y_pred: ArrayLike, *, loss: Loss, **rows: Unpack[RowOptions]
) -> Plan[BiasVariance]:
    parts = _squared_parts if loss == "squared" else _zero_one_parts
    return Plan(lambda total: BiasVariance(*total.mean), RowMean(parts))


@documented
def bias_variance_decomposition(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    loss: Loss = "squared",
    y_noiseless: ArrayLike | None = None,
    **rows: Unpack[RowOptions],
) -> BiasVariance:
    """The loss of many fits of one model, split into bias, variance and noise.

    For the squared loss, bias is the squared error of the mean prediction, and variance the spread
    about that mean. Given `y_noiseless`, bias is measured against it, and noise is what then
    remains of the loss, so the three always add up to it. In a small sample it can be negative.

    For "zero_one" the parts are Domingos's (2000), and do not simply add up. The main prediction
    is the most frequent, and on ties the least. Bias is how often it is wrong, variance how often a
    model departs from it, and noise how often `y_true` departs from `y_noiseless`.

    Args:
        y_true: The observed truth, of shape (n,) or (n, *outputs).
        y_pred: The predictions, with a first axis of models before that shape.
        loss: "squared" for values, or "zero_one" for labels.
        y_noiseless: The truth without its noise, if that is known.

    Returns:
        A `BiasVariance`.

    >>> jm.bias_variance_decomposition([0, 0], [[1, 1], [3, 3]])
    BiasVariance(loss=5.0, bias=4.0, variance=1.0, noise=0.0)
    """
    truths = y_true, y_true if y_noiseless is None else y_noiseless
    return _decompose(truths, models_last(y_true, y_pred), loss=loss, **rows)
