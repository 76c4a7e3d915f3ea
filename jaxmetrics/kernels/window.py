"""The mean and variance of an image under a Gaussian window, wherever that fits."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.reductions import settled

WINDOW = 11
SIGMA = 1.5
_BELL = np.exp(-0.5 * ((np.arange(WINDOW) - WINDOW // 2) / SIGMA) ** 2)
WEIGHTS = (_BELL / _BELL.sum()).tolist()


def local_moments(x: Array) -> tuple[Array, Array]:
    """The local mean and variance of (images, height, width, channels).

    The last two axes are joined in the results.
    """
    return _moments(x.reshape(*x.shape[:2], -1), x.shape[3])


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _moments(x: Array, channels: int) -> tuple[Array, Array]:
    """The variance is that of the columns' means, plus the mean of their variances."""
    mean, variance = map(settled, _mean_and_variance(_taps(settled(x), 1, 1)))
    mean, between = _mean_and_variance(_taps(mean, 2, channels))
    return mean, between + _weighted_sum(_taps(variance, 2, channels))


@_moments.defjvp
def _moments_jvp(
    channels: int, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Two blurs. XLA would repeat the steps of the plain derivative for every tap."""

    def blurred(x: Array) -> Array:
        return settled(
            _weighted_sum(_taps(settled(_weighted_sum(_taps(settled(x), 1, 1))), 2, channels))
        )

    (x,) = primals
    (slope,) = tangents
    mean, variance = map(settled, _moments(x, channels))
    origin = lax.stop_gradient(mean[:, :1, :1])
    of_mean = blurred(slope)
    of_variance = 2 * (blurred((x - origin) * slope) - (mean - origin) * of_mean)
    return (mean, variance), (of_mean, of_variance)


def _weighted_sum(taps: list[Array]) -> Array:
    return reduce(jnp.add, (w * x for w, x in zip(WEIGHTS, taps, strict=True)))


def _taps(x: Array, axis: int, step: int) -> list[Array]:
    size = x.shape[axis] - (WINDOW - 1) * step
    return [lax.slice_in_dim(x, i * step, i * step + size, axis=axis) for i in range(WINDOW)]


def _mean_and_variance(taps: list[Array]) -> tuple[Array, Array]:
    """The mean and variance about the middle tap: in a bright, flat region raw squares cancel."""
    middle = taps[WINDOW // 2]
    gaps = [(w, x - middle) for w, x in zip(WEIGHTS, taps, strict=True) if x is not middle]
    shift = reduce(jnp.add, (w * x for w, x in gaps))
    return middle + shift, reduce(jnp.add, (w * x * x for w, x in gaps)) - shift * shift
