"""Means with the scatter about them. Raw squares would cancel when a mean is large."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.draw import scattered_sample
from jaxmetrics.kernels.factor import product
from jaxmetrics.kernels.pair import Pair, two_sum
from jaxmetrics.kernels.reductions import mean_about, recomputed
from jaxmetrics.statistics.arithmetic import (
    along_rows,
    difference,
    is_float,
    is_wide,
    ratio,
    real,
    square,
    weighted,
)
from jaxmetrics.statistics.base import Statistic
from jaxmetrics.statistics.rows import MAX_CELLS, Rows, TooLarge


class Centred(NamedTuple):
    """The means of one variable `x` or two, and scatters in the order `xx` or `xx, xy, yy`."""

    weight: Pair
    means: tuple[Pair, ...]
    scatters: tuple[Pair, ...]

    @property
    def variances(self) -> tuple[Array, ...]:
        """The scatters for each unit of weight. An overflow is NaN, or it would divide to 0."""
        variances = (ratio(scatter.value, self.weight.value) for scatter in self.scatters)
        return tuple(jnp.where(jnp.isinf(x), jnp.nan, x) for x in variances)

    @property
    def spreads(self) -> tuple[Array, Array]:
        """The scatter and the variance of each variable, on a first axis."""
        ends = sorted({0, len(self.scatters) - 1})
        scatters = [x.value for x in self.scatters]
        variances = self.variances
        return jnp.stack([scatters[i] for i in ends]), jnp.stack([variances[i] for i in ends])


def _products(gaps: list[Array]) -> list[Array]:
    return [square(x) if x is y else x * y for x, y in combinations_with_replacement(gaps, 2)]


def _anchor(x: Array, rows: Rows, weight: Array) -> Array:
    """Nearly the mean of `x`, and exactly it if `x` is constant.

    The sum is taken about a row of the greatest weight, which cannot lie far from the mean. Of
    many equal rows a sample will do, which saves a pass.
    """
    x = lax.stop_gradient(x)
    length = rows.plain_length
    sample = None if length is None else scattered_sample(x, length)
    if sample is not None:
        return mean_about(sample, sample[0])
    heaviest = rows
    if rows.weight is not None:
        top = rows.spread(rows.max(rows.weight))
        heaviest = rows.only(along_rows(rows.weight, top) == top)
    start = x[0] if heaviest.present is None and rows.groups is None else heaviest.max(x)
    start = jnp.where(jnp.isfinite(start), start, 0)
    shift = ratio(rows.total(x - rows.spread(start)), along_rows(weight, start), 0)
    return lax.stop_gradient(start + shift)


def _pool(a: Centred, b: Centred) -> tuple[Pair, tuple[Pair, ...]]:
    """The weight and means of both. The heavier mean is moved, so an empty side changes nothing."""
    weight = a.weight.plus(b.weight)
    means = []
    for mean_a, mean_b in zip(a.means, b.means, strict=True):
        weight_a, weight_b = (along_rows(x.weight.value, mean_a.high) for x in (a, b))
        from_a = weight_a >= weight_b
        base = Pair(*(jnp.where(from_a, x, y) for x, y in zip(mean_a, mean_b, strict=True)))
        share = ratio(jnp.where(from_a, weight_b, -weight_a), weight_a + weight_b, 0)
        means.append(base.plus(Pair.of(mean_a.gap_to(mean_b) * share)))
    return weight, tuple(means)


@dataclass(frozen=True)
class Moments(Statistic):
    """The means and centred second moments of a tuple of terms."""

    def summarise(self, terms: tuple[Array, ...], rows: Rows) -> Centred:
        return centred(terms, rows)

    def shows_nan(self, terms: tuple[Array, ...], rows: Rows) -> bool:
        return all(map(is_float, terms)) and rows.plain_length is not None

    def witness(self, summary: Centred) -> Array:
        return summary.means[0].high

    def decay(self, state: Centred, factor: Array) -> Centred:
        scatters = tuple(x.times(factor) for x in state.scatters)
        return Centred(state.weight.times(factor), state.means, scatters)

    def products(self, gaps: list[Array]) -> list[Array]:
        return _products(gaps)

    def merge(self, a: Centred, b: Centred) -> Centred:
        weight, means = _pool(a, b)
        gaps = [x.gap_to(y) for x, y in zip(a.means, b.means, strict=True)]
        pull = a.weight.value * ratio(b.weight.value, weight.value, 0)
        between = (weighted(x, along_rows(pull, x)) for x in self.products(gaps))
        scatters = zip(a.scatters, b.scatters, between, strict=True)
        return Centred(weight, means, tuple(x.plus(y).plus(Pair.of(z)) for x, y, z in scatters))


def _as_floats(x: Array, rows: Rows) -> tuple[Array, Pair | None]:
    """Wide integers as their distances from one of them, and that one."""
    if not is_wide(x):
        return recomputed(real(x)), None
    origin = rows.max(x)
    has_rows = along_rows(rows.count(), origin) > 0
    return difference(x, rows.spread(origin)), Pair.of(jnp.where(has_rows, origin, 0))


def centred(terms: tuple[Array, ...], rows: Rows) -> Centred:
    """The moments of one batch."""
    return centred_beside(terms, rows)[0]


def centred_beside(
    terms: tuple[Array, ...], rows: Rows, *others: Array
) -> tuple[Centred, tuple[Array, ...]]:
    """The moments, and from the same pass the totals of some other terms."""
    weight = rows.mass()
    terms, origins = zip(*(_as_floats(x, rows) for x in terms), strict=True)
    anchors = [_anchor(x, rows, weight) for x in terms]
    gaps = [x - rows.spread(anchor) for x, anchor in zip(terms, anchors, strict=True)]
    products = _products(gaps)
    sums = rows.totals(*gaps, *products, *others)
    end = len(gaps) + len(products)
    offsets, scatters = _about_the_means(sums[: len(gaps)], sums[len(gaps) : end], weight)
    shifted = zip(map(two_sum, anchors, offsets), origins, strict=True)
    means = tuple(x if origin is None else x.plus(origin) for x, origin in shifted)
    return Centred(Pair.of(weight), means, scatters), sums[end:]


def _about_the_means(
    gap_sums: tuple[Array, ...], product_sums: tuple[Array, ...], weight: Array
) -> tuple[list[Array], tuple[Pair, ...]]:
    """From sums about the anchors, each mean's offset from its anchor, and the scatters."""
    mass = along_rows(real(weight), gap_sums[0])
    offsets = [ratio(x, mass, 0) for x in gap_sums]
    excess = (mass * x * y for x, y in combinations_with_replacement(offsets, 2))
    return offsets, tuple(Pair.of(x - y) for x, y in zip(product_sums, excess, strict=True))


def deviations(x: Array, rows: Rows) -> tuple[Pair, Array]:
    """The mean, and each row's distance from it."""
    (mean,) = centred((x,), rows).means
    high, low = map(rows.spread, mean)
    return mean, difference(x, high) - low


@dataclass(frozen=True)
class Covariance(Moments):
    """The mean of a term `(vectors,)`, and the matrix of their scatter about it."""

    def products(self, gaps: list[Array]) -> list[Array]:
        return [x[..., None] * x[..., None, :] for x in gaps]

    def summarise(self, terms: tuple[Array, ...], rows: Rows) -> Centred:
        (x,) = terms
        count = rows.num_groups or 1
        if count * x.shape[1] ** 2 > MAX_CELLS:
            raise TooLarge(f"The groups' covariances would take over {MAX_CELLS:,} numbers.")
        mean, gaps = deviations(x, rows)
        if rows.groups is None:
            scatter = _scatter(gaps, rows)
        elif count > x.shape[1]:
            scatter = rows.total(*self.products([rows.hide(gaps, 0)]))
        else:
            members = jnp.arange(count, dtype=jnp.int32)[:, None] == rows.groups[None]
            scatter = lax.map(lambda x: _scatter(gaps, rows.only(x)), members)
        return Centred(Pair.of(rows.mass()), (mean,), (Pair.of(scatter),))


def _scatter(gaps: Array, rows: Rows) -> Array:
    weighed = rows.weigh(gaps)
    scatter = product(weighed.T, rows.hide(gaps, 0))
    if rows.weight is None:
        return scatter
    # As in `weighted`, a feature that varies must not seem constant because its products underflow.
    is_lost = (scatter.diagonal() == 0) & (weighed != 0).any(0)
    return scatter + jnp.diag(jnp.where(is_lost, jnp.finfo(scatter.dtype).tiny, 0))


@dataclass(frozen=True)
class Dispersion(Moments):
    """The mean of a term `(x,)`, and its total Bregman divergence from that mean.

    `divergence(x, mean, x - mean)` takes the difference as well, which is known more exactly than
    its ends. About any other centre, the total grows by the weight times the divergence of the
    mean from that centre. So this merges just as a variance does.
    """

    divergence: Callable[[Array, Array, Array], Array]

    def summarise(self, terms: tuple[Array, ...], rows: Rows) -> Centred:
        mean, gaps = deviations(terms[0], rows)
        scatter = rows.total(self.divergence(real(terms[0]), rows.spread(mean.value), gaps))
        return Centred(Pair.of(rows.mass()), (mean,), (Pair.of(scatter),))

    def merge(self, a: Centred, b: Centred) -> Centred:
        weight, (mean,) = _pool(a, b)
        scatter = a.scatters[0].plus(b.scatters[0])
        for side in a, b:
            mass = along_rows(side.weight.value, mean.high)
            gap = jnp.where(mass == 0, 0, mean.gap_to(side.means[0]))
            side_mean = jnp.where(mass == 0, mean.value, side.means[0].value)
            scatter = scatter.plus(
                Pair.of(weighted(self.divergence(side_mean, mean.value, gap), mass))
            )
        return Centred(weight, (mean,), (scatter,))
