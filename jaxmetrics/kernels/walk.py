"""One walk down sorted rows for many resamples, each in a lane of a CPU's vector registers."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.kernels.draw import Draws
from jaxmetrics.kernels.loops import IN_BOUNDS, UNROLL, looped_on_cpu, read, repeat
from jaxmetrics.kernels.scan import fill_back, running_sums

T = TypeVar("T")


def walked_on_cpu(walking: Callable[..., T], otherwise: Callable[..., T], *args: object) -> T:
    """`walking` on a CPU. Its loop cannot be reversed, so derivatives come from `otherwise`."""

    @jax.custom_jvp
    def walk_or_not(*args: object) -> T:
        return looped_on_cpu(*args, loop=walking, parallel=otherwise)

    walk_or_not.defjvp(lambda primals, tangents: jax.jvp(otherwise, primals, tangents))
    return walk_or_not(*args)


def walk(
    unit: Array,
    positive: Array,
    negative: Array,
    last: Array,
    draws: Draws,
    before: float,
    term: Callable[[Array, Array], Array],
) -> Array:
    """For each resample, the sum over its positives of `term(tp, fp)`.

    The rows are in descending order, each with its `unit` and its weight as a `positive` or a
    `negative`, and `last` marks the ends of the ties. For a tied row the term counts `before` times
    as it is just above the tie, and the rest as at the tie's end.
    """
    lanes, (steps, length) = draws.lanes, _steps(unit, positive, negative, last, before)
    assert lanes is not None
    Carry = tuple[Array, Array, Array]

    # Three carried vectors take a third of the time of the five that would track ties as they come.
    def several(i: Array, carry: Carry) -> Carry:
        tp, fp, total = carry
        for j in range(UNROLL):
            unit, *weights = (read(x, i * UNROLL + j) for x in steps)
            count = read(lanes, unit).astype(np.float64)
            hits, misses, share = (count * x.astype(np.float64) for x in weights)
            tp, fp = tp + hits, fp + misses
            total += share * term(tp, fp)
        return tp, fp, total

    with jax.enable_x64(True):
        start = (jnp.zeros(lanes.shape[1], np.float64),) * 3
        rounds = (length + (UNROLL - 1)).astype(jnp.uint32) // np.uint32(UNROLL)
        return repeat(rounds, several, start, (steps, lanes))[2].astype(positive.dtype)


def _steps(
    unit: Array, positive: Array, negative: Array, last: Array, before: float
) -> tuple[list[Array], Array]:
    """Each step's unit, what it adds to tp and to fp, and its term's weight; and their number.

    A row is one step. A positive in a tie has further ones, before and after all the tie's rows.
    """
    n, first = unit.shape[0], jnp.roll(last, 1)
    counted, again = positive + negative > 0, (positive > 0) & ~(first & last)
    through = running_sums((counted, again))
    earlier = [
        x - flag.astype(jnp.int32) for x, flag in zip(through, (counted, again), strict=True)
    ]
    rows_start, again_start = (fill_back(x[::-1], first[::-1])[::-1] for x in earlier)
    rows_end, again_end = (fill_back(x, last) for x in through)
    twice = int(before > 0)
    size = (2 + twice) * n + UNROLL
    nothing = jnp.zeros_like(positive)
    visits = [
        (
            counted,
            earlier[0] + again_start + twice * again_end,
            positive,
            negative,
            jnp.where(again, 0, positive),
        ),
        (
            again,
            rows_end + earlier[1] + twice * again_end,
            nothing,
            nothing,
            (1 - before) * positive,
        ),
        (again, rows_start + earlier[1] + again_start, nothing, nothing, before * positive),
    ][: 2 + twice]
    place = jnp.concatenate([jnp.where(taken, place, size) for taken, place, *_ in visits])
    columns = [
        jnp.tile(unit, len(visits)),
        *(jnp.concatenate([x[i] for x in visits]) for i in (2, 3, 4)),
    ]
    steps = [jnp.zeros(size + 1, x.dtype).at[place].set(x, **IN_BOUNDS) for x in columns]
    return steps, through[0][-1] + (1 + twice) * through[1][-1]
