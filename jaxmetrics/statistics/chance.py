"""The conditional entropies that classes and clusters of given sizes have by chance.

The overlap of a class and a cluster is then hypergeometric (Vinh, Epps and Bailey, 2010). Each pair
of distinct sizes is taken once, and only as far from its likeliest overlap as matters.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.kernels.loops import in_any_lane
from jaxmetrics.kernels.scan import compact, running_sum
from jaxmetrics.kernels.varying import varying_like
from jaxmetrics.statistics.arithmetic import ratio, real
from jaxmetrics.statistics.order import Order
from jaxmetrics.statistics.overlap import Sizes
from jaxmetrics.statistics.rows import Rows

PAIRS_AT_ONCE = 1024
MAX_PAIRS = 2**30
# An overlap of a greater variance would take too many steps. Taylor's series about its mean serves
# instead, whose next term is smaller than the first by the square of this.
BROAD = 2**24


class _Distinct(NamedTuple):
    """The distinct sizes, group by group, and then padding."""

    size: Array
    times: Array  # How many classes, or clusters, have that size.
    start: Array  # Where each group's sizes start.
    number: Array  # How many distinct sizes each group has.

    @classmethod
    def of(cls, sizes: Sizes) -> "_Distinct":
        order = Order.of(sizes.sizes, sizes.rows.only(sizes.sizes > 0))
        is_last = order.rows.hide(order.last, False)
        places, _ = compact(is_last)
        count = jnp.atleast_1d(order.rows.total(is_last))
        times = running_sum(jnp.ones(order.rows.size, jnp.int32), order.first)[places]
        return cls(
            size=real(sizes.sizes[order.source[places]]),
            times=real(times),
            start=lax.cumsum(count) - count,
            number=count,
        )


def expected_entropies(classes: Sizes, clusters: Sizes) -> Array:
    """The expected entropy of the class given the cluster, and the reverse, on a last axis."""
    classes, clusters = (  # A stream's resamples are rescaled to its own number of rows.
        x._replace(sizes=jnp.round(lax.stop_gradient(x.sizes))) for x in (classes, clusters)
    )
    a = _Distinct.of(classes)
    b = _Distinct.of(clusters)
    totals = real(classes.rows.total(classes.sizes))
    is_few = (real(a.number) * real(b.number)).sum() <= MAX_PAIRS
    pairs = jnp.where(is_few, a.number * b.number, 0)
    ends = lax.cumsum(pairs)
    block = min(PAIRS_AT_ONCE, len(a.size) * len(b.size))

    def add(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        pairs_done, sums = carry
        number = pairs_done + jnp.arange(block, dtype=jnp.int32)
        group = jnp.minimum(jnp.searchsorted(ends, number, "right"), len(ends) - 1)
        i, j = jnp.divmod(number - (ends - pairs)[group], jnp.maximum(b.number[group], 1))
        i = a.start[group] + i
        j = b.start[group] + j
        sizes = (
            a.size.at[i].get(mode="clip"),
            b.size.at[j].get(mode="clip"),
            jnp.atleast_1d(totals)[group],
        )
        times = a.times.at[i].get(mode="clip") * b.times.at[j].get(mode="clip")
        rows = Rows(block, times, present=number < ends[-1], groups=group, num_groups=len(ends))
        means = _mean_log_terms(*(rows.hide(x, 1) for x in sizes))
        return pairs_done + block, sums + rows.total(means)

    def has_pairs_left(carry: tuple[Array, Array]) -> Array:
        pairs_done, _ = carry
        return in_any_lane(pairs_done < ends[-1])

    start = varying_like((jnp.int32(0), jnp.zeros((len(ends), 2))), (a, b))
    _, sums = lax.while_loop(has_pairs_left, add, start)
    return ratio(jnp.where(is_few, sums, jnp.nan).reshape(*totals.shape, 2), totals[..., None], 0)


def _mean_log_terms(a: Array, b: Array, total: Array) -> Array:
    """The means of k log(b / k) and k log(a / k), for the overlap k of each pair of sizes.

    Chances come from their neighbours' by a ratio. Factorials would cancel in float32.
    """
    b = jnp.minimum(b, total)
    outside = total - a - b  # The rows in neither the class nor the cluster, less the overlap.
    mode = jnp.clip(
        jnp.floor((a + 1) * ((b + 1) / (total + 2))), jnp.maximum(-outside, 0), jnp.minimum(a, b)
    )
    negligible = jnp.finfo(a.dtype).eps / 256
    mean = a * (b / total)
    dispersion = (1 - a / total) * (1 - b / total)  # The overlap's variance over its mean.
    is_broad = mean * dispersion > BROAD

    def terms(k: Array, chance: Array) -> Array:
        k = jnp.where(chance > 0, k, 0)
        logs = (k * jnp.log1p(ratio(size - k, k, 0)) for size in (b, a))
        return jnp.stack([chance, *(chance * x for x in logs)], axis=1)

    def outwards(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        step, up, down, sums = carry
        high = mode + step
        low = mode - step
        up *= (
            jnp.maximum(a - high, 0)
            / (high + 1)
            * (jnp.maximum(b - high, 0) / (outside + high + 1))
        )
        down *= (
            jnp.maximum(low, 0) / (a - low + 1) * (jnp.maximum(outside + low, 0) / (b - low + 1))
        )
        return step + 1, up, down, sums + (terms(high + 1, up) + terms(low - 1, down))

    def still_matters(carry: tuple[Array, ...]) -> Array:
        _, up, down, _ = carry
        return in_any_lane((up + down > negligible).any())

    first = real(~is_broad)
    start = varying_like((real(0), first, first, terms(mode, jnp.ones_like(a))), ())
    *_, sums = lax.while_loop(still_matters, outwards, start)
    expanded = terms(mean, jnp.ones_like(a))[:, 1:] - dispersion[:, None] / 2
    return jnp.where(is_broad[:, None], expanded, sums[:, 1:] / sums[:, :1])
