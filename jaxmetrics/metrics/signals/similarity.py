"""How alike predicted vectors, images and signals are to the true ones."""

from typing import Literal, Unpack

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, needs_squares, noted
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import Positive
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import CORRELATION, Link, Scale
from jaxmetrics.inputs.kinds.signals import Images, Pixels, Signals
from jaxmetrics.inputs.kinds.values import Embeddings
from jaxmetrics.inputs.types import ArrayLike, Number, Scalar
from jaxmetrics.kernels.loops import looped_on_cpu
from jaxmetrics.kernels.reductions import settled, sum_each_row
from jaxmetrics.kernels.window import local_moments
from jaxmetrics.metrics.outputs import mean_of
from jaxmetrics.metrics.regression.errors import squared
from jaxmetrics.statistics.arithmetic import (
    clamp,
    difference,
    ratio,
    real,
    root,
    unit_scale,
    weighted_mean,
)
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.cells import Cells
from jaxmetrics.statistics.sums import CellMean, RowMean, Total


def _cosine(y_true: Array, y_pred: Array, cells: Cells) -> Array:
    def scaled(x: Array) -> Array:
        flat = cells.keep(real(x)).reshape(len(x), -1)
        return flat * unit_scale(abs(flat).max(1, keepdims=True))  # So that no square overflows.

    a = scaled(y_true)
    b = scaled(y_pred)
    ab, aa, bb = sum_each_row(a * b, a * a, b * b)
    return clamp(ratio(ab, jnp.where(aa == bb, (aa + bb) / 2, root(aa * bb)), 0), -1, 1)


@metric(Embeddings(), higher_is_better=True, smooth="already", scale=CORRELATION)
def cosine_similarity(
    y_true: ArrayLike, y_pred: ArrayLike, **rows: Unpack[RowOptions]
) -> Plan[Scalar]:
    """The mean over the rows of the cosine between the true and the predicted vector.

    A vector of zeros has similarity 0, and gradient 0.

    >>> jm.cosine_similarity([[1, 0], [0, 2]], [[3, 0], [5, 0]])
    0.5
    """
    return mean_of(RowMean(_cosine))


def _level(energy: Array) -> Array:
    """10 log₁₀, with gradient zero at zero."""
    return jnp.where(energy == 0, -jnp.inf, 10 * jnp.log10(jnp.where(energy == 0, 1, energy)))


def _decibels(x: Array) -> Array:
    """10 log₁₀ of the sum of squares on the last axis, none of which leaves the floats' range."""
    scale = unit_scale(abs(x).max(-1, keepdims=True))
    energy = sum_each_row(((x * scale) ** 2).reshape(-1, x.shape[-1]))[0].reshape(x.shape[:-1])
    return _level(energy) - 20 * jnp.log10(scale[..., 0])


def _error_levels(y_true: Array, y_pred: Array, cells: Cells) -> Array:
    """Each row's MSE in decibels."""
    errors = cells.keep(difference(y_true, y_pred)).reshape(len(y_true), -1)
    count = errors.shape[1] if cells.mask is None else cells.mask.reshape(errors.shape).sum(1)
    return _decibels(errors) - 10 * jnp.log10(jnp.maximum(real(count), 1))


@metric(Pixels(), higher_is_better=True, smooth="already")
def peak_signal_noise_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    data_range: Positive,
    average: Literal["micro", "samples"] = "micro",
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """PSNR in decibels, 10 log₁₀(data_range² / MSE). It is infinite for a perfect prediction.

    The gradient of a perfect image is zero. True values or integers that lie far beyond
    `data_range` are an error.

    Args:
        average: "micro" pools the MSE over all pixels, and a stream then takes images of one size.
            "samples" is the mean of each image's PSNR, as papers on image restoration report it.
            For a single image, pass `sample_ndim=0` with it.

    >>> round(jm.peak_signal_noise_ratio([[0, 0]], [[1, 1]], data_range=100), 6)
    40.0
    """
    peak = 20 * jnp.log10(real(data_range))
    if average == "samples":
        return mean_of(RowMean(_error_levels)).then(lambda level: peak - level)

    def finish(total: Total) -> Noted:
        return noted(peak - _level(total.mean), needs_squares(total.sum, total.mean, "root"))

    return Plan(finish, CellMean(squared)).on(Scale(link=Link.FROM_DECIBELS))


def _structure(y_true: Array, y_pred: Array, data_range: Number) -> Array:
    """Each image's SSIM, from the sum and the difference of the two, so that nothing cancels."""
    unit = unit_scale(real(data_range))
    span = real(data_range) * unit
    level, spread = local_moments((real(y_true) + real(y_pred)) * unit)
    shift, noise = local_moments(difference(y_true, y_pred) * unit)
    luminance = 1 - 2 * shift**2 / (level**2 + shift**2 + 2 * (0.01 * span) ** 2)
    contrast = 1 - 2 * noise / (spread + noise + 2 * (0.03 * span) ** 2)
    by_window = settled(luminance * contrast).reshape(len(y_true), -1)
    return sum_each_row(by_window)[0] / by_window.shape[1]


def _structures(y_true: Array, y_pred: Array, data_range: Number) -> Array:
    """A CPU takes one image at a time, whose steps then stay in its cache."""

    def in_turn(y_true: Array, y_pred: Array, data_range: Array) -> Array:
        return lax.map(
            lambda x: _structure(x[0][None], x[1][None], data_range)[0], (y_true, y_pred)
        )

    return looped_on_cpu(y_true, y_pred, real(data_range), loop=in_turn, parallel=_structure)


@metric(Images(), higher_is_better=True, smooth="already", scale=Scale(high=1))
def structural_similarity(
    y_true: ArrayLike, y_pred: ArrayLike, *, data_range: Positive, **rows: Unpack[RowOptions]
) -> Plan[Scalar]:
    """SSIM (Wang et al., 2004): how well local brightness, contrast and structure agree.

    The window is a Gaussian of 11 × 11 pixels with σ = 1.5, and lies wholly inside the image. The
    result is the mean over its positions, the channels and the images. As a loss, take 1 minus it.

    >>> image = np.arange(144.0).reshape(1, 12, 12)
    >>> round(jm.structural_similarity(image, image + 10, data_range=255), 3)
    0.991
    """
    return mean_of(Bound(_structures, data_range))


def _signal_and_noise(
    y_true: Array, y_pred: Array, cells: Cells, scale_invariant: bool
) -> tuple[Array, Array]:
    if not scale_invariant:
        return cells.keep(real(y_true)), cells.keep(difference(y_true, y_pred))

    def centred(x: Array) -> Array:
        x = cells.keep(difference(x, jnp.take_along_axis(x, first, -1)))  # Exactly 0 if constant.
        x = cells.keep(x - ratio(x.sum(-1, keepdims=True), steps, 0))
        return x * unit_scale(abs(x).max(-1, keepdims=True))

    steps = cells.number(y_true.shape)[..., None]
    first = 0 * steps if cells.mask is None else cells.mask.argmax(-1, keepdims=True)
    truth = centred(y_true)
    guess = centred(y_pred)
    gain = ratio(*((x * truth).sum(-1, keepdims=True) for x in (guess, truth)), 0)
    return gain * truth, guess - gain * truth


def _ratios(y_true: Array, y_pred: Array, cells: Cells, scale_invariant: bool) -> Array:
    """The mean over each row's channels. An estimate with no signal in it scores −inf."""
    signal, noise = map(_decibels, _signal_and_noise(y_true, y_pred, cells, scale_invariant))
    # Where there is no noise the result is a constant, so that no gradient comes from `signal`.
    by_channel = jnp.where(noise == -jnp.inf, jnp.inf, signal - noise)
    by_channel = jnp.where(signal == -jnp.inf, -jnp.inf, by_channel).reshape(len(y_true), -1)
    if cells.mask is None:
        return by_channel.mean(1)
    has_steps = cells.number(y_true.shape).reshape(by_channel.shape) > 0
    return weighted_mean(by_channel, has_steps, 0)


@metric(Signals(), higher_is_better=True, smooth="already")
def signal_noise_ratio(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    scale_invariant: bool = False,
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """SNR in decibels, 10 log₁₀(Σ y_true² / Σ (y_true − y_pred)²) over time: its mean over rows.

    It is infinite for a perfect estimate. A true signal that is silent is an error.

    Args:
        scale_invariant: Give SI-SNR (Luo and Mesgarani, 2018), which ignores gain and offset. Both
            signals lose their mean, and the truth is scaled to fit the estimate best.

    >>> round(jm.signal_noise_ratio([[10, -10]], [[9, -9]]), 6)
    20.0
    """
    return mean_of(RowMean(Bound(_ratios, scale_invariant)))
