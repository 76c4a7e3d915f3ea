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

PAIRS_AT_ONCE, MAX_PAIRS = 1024, 2**30
# An overlap of a greater variance would take too many steps. Taylor's series about its mean serves
# instead, whose next term is smaller than the first by the square of this.
BROAD = 2**24


class _Distinct(NamedTuple):
    """The distinct sizes, group by group, and then padding."""

    size: Array
    times: Array
    start: Array  # For each group.
    number: Array

    @classmethod
    def of(cls, own: Sizes) -> "_Distinct":
        order = Order.of(own.sizes, own.rows.only(own.sizes > 0))
        is_last = order.rows.hide(order.last, False)
        places, count = compact(is_last)[0], jnp.atleast_1d(order.rows.total(is_last))
        times = running_sum(jnp.ones(order.rows.size, jnp.int32), order.first)[places]
        return cls(
            real(own.sizes[order.source[places]]), real(times), lax.cumsum(count) - count, count
        )


def expected_entropies(classes: Sizes, clusters: Sizes) -> Array:
    """On a last axis: that of the class given the cluster, and the reverse."""
    classes, clusters = (  # A stream's resamples are rescaled to its own number of rows.
        x._replace(sizes=jnp.round(lax.stop_gradient(x.sizes))) for x in (classes, clusters)
    )
    a, b, totals = (
        _Distinct.of(classes),
        _Distinct.of(clusters),
        real(classes.rows.total(classes.sizes)),
    )
    is_few = (real(a.number) * real(b.number)).sum() <= MAX_PAIRS
    pairs = jnp.where(is_few, a.number * b.number, 0)
    ends, block = lax.cumsum(pairs), min(PAIRS_AT_ONCE, len(a.size) * len(b.size))

    def add(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        number = carry[0] + jnp.arange(block, dtype=jnp.int32)
        group = jnp.minimum(jnp.searchsorted(ends, number, "right"), len(ends) - 1)
        i, j = jnp.divmod(number - (ends - pairs)[group], jnp.maximum(b.number[group], 1))
        i, j, is_pair = a.start[group] + i, b.start[group] + j, number < ends[-1]
        sizes = (
            a.size.at[i].get(mode="clip"),
            b.size.at[j].get(mode="clip"),
            jnp.atleast_1d(totals)[group],
        )
        times = a.times.at[i].get(mode="clip") * b.times.at[j].get(mode="clip")
        rows = Rows(block, times, is_pair, group, len(ends))
        return carry[0] + block, carry[1] + rows.total(_of_pairs(*(rows.hide(x, 1) for x in sizes)))

    start = varying_like((jnp.int32(0), jnp.zeros((len(ends), 2))), (a, b))
    found = lax.while_loop(lambda x: in_any_lane(x[0] < ends[-1]), add, start)[1]
    return ratio(jnp.where(is_few, found, jnp.nan).reshape(*totals.shape, 2), totals[..., None], 0)


def _of_pairs(a: Array, b: Array, total: Array) -> Array:
    """The means of k log(b / k) and k log(a / k), for the overlap k of each pair of sizes.

    Chances come from their neighbours' by a ratio. Factorials would cancel in float32.
    """
    b = jnp.minimum(b, total)
    rest = total - a - b
    mode = jnp.clip(
        jnp.floor((a + 1) * ((b + 1) / (total + 2))), jnp.maximum(-rest, 0), jnp.minimum(a, b)
    )
    least = jnp.finfo(a.dtype).eps / 256
    mean = a * (b / total)
    dispersion = (1 - a / total) * (1 - b / total)  # The overlap's variance over its mean.
    is_broad = mean * dispersion > BROAD

    def terms(k: Array, chance: Array) -> Array:
        k = jnp.where(chance > 0, k, 0)
        logs = (k * jnp.log1p(ratio(size - k, k, 0)) for size in (b, a))
        return jnp.stack([chance, *(chance * x for x in logs)], axis=1)

    def outwards(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        step, up, down, sums = carry
        high, low = mode + step, mode - step
        up *= jnp.maximum(a - high, 0) / (high + 1) * (jnp.maximum(b - high, 0) / (rest + high + 1))
        down *= jnp.maximum(low, 0) / (a - low + 1) * (jnp.maximum(rest + low, 0) / (b - low + 1))
        return step + 1, up, down, sums + (terms(high + 1, up) + terms(low - 1, down))

    first = real(~is_broad)
    start = varying_like((real(0), first, first, terms(mode, jnp.ones_like(a))), ())
    sums = lax.while_loop(lambda x: in_any_lane((x[1] + x[2] > least).any()), outwards, start)[3]
    expanded = terms(mean, jnp.ones_like(a))[:, 1:] - dispersion[:, None] / 2
    return jnp.where(is_broad[:, None], expanded, sums[:, 1:] / sums[:, :1])
