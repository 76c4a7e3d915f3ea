"""One walk down sorted rows for many resamples, each in a lane of a CPU's vector registers."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.kernels.draw import Draws
from jaxmetrics.kernels.loops import IN_BOUNDS, UNROLL, looped_on_cpu, read, repeat
from jaxmetrics.kernels.scan import fill_back, running_sums

T = TypeVar("T")
Visit = tuple[Array, Array, Array | np.uint8]  # Which rows take a step, its place, and its kind.
# These are the kinds of step in a walk.
IDLE = np.uint8(0)  # Padding, which does nothing.
ALONE = np.uint8(1)  # It adds a row's weight, and takes the term if the row is positive.
IN_A_TIE = np.uint8(2)  # It adds a tied positive's weight, and leaves the term to other steps.
AFTER = np.uint8(3)  # It takes a tied positive's term at the end of the tie.
BEFORE = np.uint8(4)  # It takes a tied positive's term just above the tie.


def walked_on_cpu(walking: Callable[..., T], otherwise: Callable[..., T], *args: object) -> T:
    """`walking` on a CPU. Its loop cannot be reversed, so derivatives come from `otherwise`."""

    @jax.custom_jvp
    def walk_or_not(*args: object) -> T:
        return looped_on_cpu(*args, loop=walking, parallel=otherwise)

    walk_or_not.defjvp(lambda primals, tangents: jax.jvp(otherwise, primals, tangents))
    return walk_or_not(*args)


def walk(
    unit: Array,
    weight: Array,
    last: Array,
    draws: Draws,
    before: float,
    term: Callable[[Array, Array], Array],
) -> Array:
    """For each resample, the sum over its positives of `term(tp, fp)`.

    The rows are in descending order, each with its `unit` and its `weight`, which has the sign of
    its class, and `last` marks the ends of the ties. For a tied row the term counts `before` times
    as it is just above the tie, and the rest as at the tie's end.
    """
    lanes = draws.lanes
    rows, kinds, length = _steps(weight, last, before > 0)
    assert lanes is not None
    Carry = tuple[Array, Array, Array]

    # Three carried vectors take a third of the time of the five that would track ties as they come.
    def step(row: Array, kind: Array, carry: Carry) -> Carry:
        tp, fp, total = carry
        count = read(lanes, read(unit, row)).astype(np.float64)
        signed = read(weight, row).astype(np.float64)
        hit = jnp.maximum(signed, 0)
        miss = jnp.maximum(-signed, 0)
        adds = (kind == ALONE) | (kind == IN_A_TIE)
        part = (kind == ALONE) + (kind == AFTER) * (1 - before) + (kind == BEFORE) * before
        hits, misses, share = (count * x for x in (adds * hit, adds * miss, part * hit))
        tp = tp + hits
        fp = fp + misses
        return tp, fp, total + share * term(tp, fp)

    def unrolled_steps(i: Array, carry: Carry) -> Carry:
        for j in range(UNROLL):
            row, kind = (read(x, i * UNROLL + j) for x in (rows, kinds))
            carry = step(row, kind, carry)
        return carry

    with jax.enable_x64(True):
        start = (jnp.zeros(lanes.shape[1], np.float64),) * 3
        rounds = lax.div((length + (UNROLL - 1)).astype(jnp.uint32), np.uint32(UNROLL))
        _, _, total = repeat(rounds, unrolled_steps, start, (rows, unit, weight, lanes))
        return total.astype(weight.dtype)


def _steps(weight: Array, last: Array, twice: bool) -> tuple[Array, Array, Array]:
    """Each step's row and kind, and the number of steps.

    A row is one step. A positive in a tie has further ones, before and after all the tie's rows.
    """
    first = jnp.roll(last, 1)
    counted = weight != 0
    is_tied_positive = (weight > 0) & ~(first & last)
    rows_through, again_through = running_sums((counted, is_tied_positive))
    rows = _Tally.along_ties(counted, rows_through, first, last)
    repeats = _Tally.along_ties(is_tied_positive, again_through, first, last)

    # A step's place is the number of steps of every kind that come before it.
    row_place = rows.earlier + repeats.at_tie_start + twice * repeats.at_tie_end
    after_place = rows.at_tie_end + repeats.earlier + twice * repeats.at_tie_end
    before_place = rows.at_tie_start + repeats.earlier + repeats.at_tie_start
    visits: list[Visit] = [
        (counted, row_place, jnp.where(is_tied_positive, IN_A_TIE, ALONE)),
        (is_tied_positive, after_place, AFTER),
    ]
    if twice:
        visits.append((is_tied_positive, before_place, BEFORE))
    length = rows_through[-1] + (len(visits) - 1) * again_through[-1]
    return *_schedule(visits, last.shape[0]), length


class _Tally(NamedTuple):
    """How many flagged rows come before each row, before its tie, and up to its tie's end."""

    earlier: Array
    at_tie_start: Array
    at_tie_end: Array

    @classmethod
    def along_ties(cls, flag: Array, through: Array, first: Array, last: Array) -> "_Tally":
        earlier = through - flag.astype(jnp.int32)
        return cls(earlier, fill_back(earlier[::-1], first[::-1])[::-1], fill_back(through, last))


def _schedule(visits: list[Visit], n: int) -> tuple[Array, Array]:
    """Each step's row and kind. Visits that are not made go to a spare place at the end."""
    size = len(visits) * n + UNROLL
    places = jnp.concatenate([jnp.where(taken, place, size) for taken, place, _ in visits])
    kinds = jnp.concatenate(
        [*(jnp.broadcast_to(kind, n) for _, _, kind in visits), np.full(1, IDLE)]
    )
    # A scatter is slow to compile, so one serves for all. It finds the visit that each step makes.
    no_visit = np.uint32(len(places))
    numbers = lax.iota(np.uint32, len(places))
    visit = jnp.full(size + 1, no_visit).at[places].set(numbers, **IN_BOUNDS)
    return lax.rem(visit, np.uint32(n)), kinds.at[visit].get(**IN_BOUNDS)
