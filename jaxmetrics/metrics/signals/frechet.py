"""The distance between two sets of feature vectors, each taken for a Gaussian."""

from dataclasses import dataclass
from typing import Annotated, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Noted, fail_if, needs_squares, noted, undefined_if
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.named_option import Named
from jaxmetrics.core.options import NumberOption, Option, is_finite
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import NON_NEGATIVE
from jaxmetrics.inputs.kinds.signals import Features, Gaussian
from jaxmetrics.inputs.types import ArrayLike, Scalar
from jaxmetrics.kernels.factor import factor, misfit, misfit_in_float64, product
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.arithmetic import clamp, ratio, real
from jaxmetrics.statistics.moments import Centred, Covariance, deviations
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import WeightyCount

MAX_FEATURES = 2**14
TOLERANCE = 2.0**-11  # The share of the distance that rounding may take.
EPSILON = float(np.finfo(np.float32).eps)
CANCELLED = (
    "The features vary so much more in some directions than in others that rounding hides the "
    "Fréchet distance. If they are float32, pass them all at once as a NumPy array, or turn on "
    "jax_enable_x64. Otherwise rescale the largest features."
)
BIASED = NON_NEGATIVE.biased(
    "With so few rows for its features, the Fréchet distance is too large by more than its "
    "standard error, so it has no interval. Compare models at one number of rows."
)


class _NamedGaussian(Named):
    def in_order(self, option: str, *orders: Option) -> Option:
        places = Named(np.arange(len(self.names)), self.names).in_order(option, *orders)
        mean, covariance = self.values
        return Gaussian(mean[places], covariance[np.ix_(places, places)])


@dataclass(frozen=True)
class _Reference(NumberOption):
    def read(self, name: str, value: Option) -> Option:
        is_pair = isinstance(value, tuple | list) and [*map(np.ndim, value[:3])] == [1, 2]
        if is_pair:
            return self._read_gaussian(name, value)
        features = super().read(name, value)
        num_rows, size = _without_names(features).shape
        return _of_size(features, size, num_rows > 1, self.requirement(name))

    def _read_gaussian(self, name: str, pair: Option) -> Option:
        """Read (mean, covariance). If both have names, the mean takes the covariance's order."""
        rule = NumberOption(self.allowed, is_finite, (1, 2))
        mean, covariance = [rule.read(name, part) for part in pair]
        if isinstance(mean, Named) and isinstance(covariance, Named):
            mean = mean.in_order(name, covariance.names)
        gaussian: Option = Gaussian(_without_names(mean), _without_names(covariance))
        size = len(gaussian.mean)
        fits = gaussian.covariance.shape == (size, size)
        if isinstance(covariance, Named):
            gaussian = _NamedGaussian(gaussian, covariance.names)
        return _of_size(gaussian, size, fits, self.requirement(name))

    def as_floats(self, array: Option) -> Option:
        """Many features would double in size."""
        return array.copy() if array.dtype == np.float32 else super().as_floats(array)


def _without_names(array: Option) -> Option:
    return array.values if isinstance(array, Named) else array


def _of_size(reference: Option, size: int, fits: bool, requirement: str) -> Option:
    if not fits:
        raise ValueError(f"{requirement}.")
    if size > MAX_FEATURES:
        raise ValueError(
            f"The Fréchet distance takes at most {MAX_FEATURES:,} features, not {size:,}."
        )
    return reference


def _all_finite(reference: Option) -> Option:
    if type(reference) is Gaussian:
        return is_finite(reference.mean).all() & is_finite(reference.covariance)
    return is_finite(reference)


REFERENCE = _Reference(
    "at least two rows of finite features, or (mean, covariance) of shapes (size,) and (size, "
    "size)",
    _all_finite,
    (2,),
    is_large=True,
)


def _fitted(reference: Array | Gaussian) -> tuple[Pair, Array, Array]:
    """The mean, a factor of the covariance, and whether that is no covariance at all."""
    if isinstance(reference, Gaussian):
        mean, covariance = jax.tree.map(real, reference)
        root, shares = factor(covariance, real(len(mean)))
        is_skew = abs(covariance - covariance.T).max() > 1e-3 * abs(covariance).max()
        is_negative = (shares[0] < -1e-3) | (covariance.diagonal() < 0).any()
        return Pair.of(mean), root, is_skew | is_negative
    count, size = reference.shape
    mean, gaps = deviations(real(reference), Rows(count))
    root = gaps / (count - 1) ** 0.5
    if count > size:
        root = factor(product(root.T, root), real(size))[0]
    return mean, root, jnp.zeros((), bool)


def _distance(
    gap: Array, covariance: Array, other: Array, rank: Array, is_float32: bool
) -> tuple[Array, Array]:
    """From the gap between the means, and whether rounding has left too little of it.

    The traces cancel. That is harmless for sets that are alike in every feature, but not if the
    rounding of the largest features hides what the small ones differ by.
    """
    root, shares = factor(covariance, rank)
    remainder, shared = misfit(root, other)
    between_means = (gap * gap).sum()
    spread = remainder + 2 * shared.sum()
    noise = jnp.finfo(spread.dtype).eps * spread
    if spread.dtype == np.float32:
        remainder, noise = _refined(root, other, remainder, noise, between_means)
    value = between_means + clamp(remainder, 0, np.inf)

    variances = covariance.diagonal()
    varying = (variances > 0).sum(dtype=jnp.int32)
    small_features = _as_if_all_were_small(jnp.sort(variances, descending=True), varying)
    room = TOLERANCE * jnp.maximum(value, small_features)
    if not is_float32:
        return value, noise > room
    noise += (8 * EPSILON) ** 2 * spread  # That of the factors, which enters squared.

    # If the features share the large variance, the covariance itself has lost the small ones.
    directions = jnp.clip(jnp.minimum(rank, real(varying)), 1, len(shared)).astype(jnp.int32)
    is_blurred = shares[-directions] * TOLERANCE < EPSILON
    small_directions = _as_if_all_were_small(shared, directions)
    is_hidden = EPSILON * spread > TOLERANCE * jnp.maximum(value, small_directions)
    return value, (noise > room) | (is_blurred & is_hidden)


def _refined(
    root: Array, other: Array, remainder: Array, noise: Array, between_means: Array
) -> tuple[Array, Array]:
    """The remainder and its noise, taken again in float64 if that is needed and can be done."""
    exact = misfit_in_float64(root, other, noise > TOLERANCE * (between_means + remainder))
    is_exact = ~jnp.isnan(exact)
    noise = jnp.where(is_exact, 0, noise)
    return remainder + lax.stop_gradient(jnp.where(is_exact, exact - remainder, 0)), noise


def _as_if_all_were_small(descending: Array, count: Array) -> Array:
    """The sum of the first `count` variances, if each were their lower quartile."""
    return real(count) * descending[3 * count // 4]


def _alone(y_true: None, features: Array) -> tuple[Array]:
    return (features,)


@metric(Features(), higher_is_better=False, smooth="already", scale=BIASED)
def frechet_distance(
    features: ArrayLike,
    *,
    reference: Annotated[ArrayLike | tuple[ArrayLike, ArrayLike], REFERENCE],
    **rows: Unpack[RowOptions],
) -> Plan[Scalar]:
    """|μ − μ'|² + tr(Σ + Σ' − 2 √(ΣΣ')), from the means and covariances of two sets of features.

    With Inception's features of images it is the FID, and with those of sound the FAD. Covariances
    are divided by n − 1, where n is the total weight, or the number of rows if that is greater. The
    distance falls as n grows, so compare models at the same n.

    Args:
        reference: The features of the real data, of shape (m, size), or their `(mean, covariance)`.
            Weights, masks and resamples do not apply to it.

    >>> round(jm.frechet_distance([[0], [2]], reference=[[3], [5]]), 6)
    9.0
    """
    other_mean, other, is_broken = _fitted(reference)  # type: ignore[arg-type]

    def finish(moments: Centred, count: Array) -> Noted:
        size = jnp.maximum(moments.weight.value, real(count))
        covariance = moments.variances[0] * ratio(size, size - 1, 0)
        spread = jnp.trace(covariance) + (other * other).sum()
        is_finite = spread < jnp.inf
        gap = jax.tree.map(real, moments.means[0]).gap_to(other_mean)
        value, has_cancelled = _distance(
            gap,
            jnp.where(is_finite, covariance, 0),
            jnp.where(is_finite, other, 0),
            rank=real(count) - 1,
            is_float32=moments.scatters[0].high.dtype == np.float32,
        )
        return noted(
            jnp.where(size > 1, value, jnp.nan),
            fail_if(is_broken, "The reference's covariance must be positive semi-definite."),
            needs_squares(spread, spread, "root"),
            fail_if(has_cancelled & (size > 1), CANCELLED),
            undefined_if(size <= 1, "A single row has no covariance, so the distance is NaN."),
        )

    return Plan(finish, Covariance(_alone), count=WeightyCount())
