"""The resamples of a stream: Poisson weights, and a state for each resample on a first axis.

A unit's weights follow from the key and its id. That is a cluster's own id, or else the unit's
place among all so far. Kept rows are stored once, with their ids, and weighed when the stream is
read.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.batch import Batch
from jaxmetrics.core.estimate import has_fractions, standard_promotion
from jaxmetrics.inputs.types import INT_MIN
from jaxmetrics.kernels.count import segment_max
from jaxmetrics.kernels.draw import GOLDEN_RATIO, in_batches, poisson, scrambled
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import PyTree, Statistic, Terms, map_pairs
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.streaming import format
from jaxmetrics.streaming.format import Ledger, LedgerFlag, Resampled, State

MAX_ENTRIES = 2**26  # Resamples × the numbers in a state.


class Sampling(NamedTuple):
    """What an update needs besides the batch."""

    ledger: Ledger
    clusters: Array | None  # A number for each entry of axis 0.
    rows_each: Sequence[PyTree] | None  # For padded arrays, how many rows an entry has become.


def empty(
    count: int, plain: State, held: Sequence[Statistic], groupings: Sequence[int]
) -> Resampled:
    def for_each(x: Array) -> Array:
        return lax.broadcast(x, (count,))

    own = list(zip(held, plain.statistics, strict=True))
    size = sum(y.size for x, state in own if not x.keeps_rows for y in jax.tree.leaves(state))
    if count * size > MAX_ENTRIES:
        raise ValueError(
            f"{count:,} resamples of a state of {size:,} numbers are more than the limit of "
            f"{MAX_ENTRIES:,}. Take fewer resamples, classes, groups or bins."
        )
    return Resampled(
        Ledger(*jnp.zeros(4, jnp.uint32)),
        jnp.zeros(len(plain.negatives), bool),
        Pair.of(jnp.zeros(count + 1, float)),
        tuple(jax.tree.map(for_each, x.weight) for x in plain.amounts),
        tuple(jnp.full((x, 2), INT_MIN, jnp.int32) if x else None for x in groupings),
        tuple(
            jnp.zeros((len(state.weight), 2), jnp.uint32)
            if x.keeps_rows
            else jax.tree.map(for_each, state)
            for x, state in own
        ),
    )


@standard_promotion()
def increment(
    count: int,
    batches: Sequence[Batch],
    terms: Sequence[tuple[Statistic, int, Terms]],
    sampling: Sampling,
    entries: int,
    truth: PyTree,
) -> Resampled:
    """`terms` has each statistic, its member and its terms. Axis 0 of the batch has `entries`.

    A statistic that holds sorted rows gets only their ids here, and is resampled as they are added.
    """
    ledger, clusters, each = sampling
    if clusters is None and any(x.needs_whole_groups for x, *_ in terms):
        clusters = next(x.rows.groups for x in batches if x.rows.groups is not None)
    size = len(clusters) if clusters is not None else batches[0].rows.size if each else entries
    size = size if each else min(size, batches[0].rows.size)

    def slot_of(batch: Batch) -> Array:
        rows = batch.rows.size // size if each is None else each[batch.metric.source]
        return jnp.minimum(jnp.arange(batch.rows.size, dtype=jnp.int32) // rows, size - 1)

    slots, first = list(map(slot_of, batches)), batches[0].rows.whole()
    present = segment_max(first.hide(jnp.ones(first.size, jnp.int32), 0), slots[0], size) > 0
    place = running_sum(present).astype(jnp.uint32)
    own = (
        ledger.units + place
        if clusters is None
        else ~clusters[:size].astype(jnp.uint32) * GOLDEN_RATIO
    )
    ids, by_grouping = (
        ledger.seed + own,
        {x.metric.num_groups or 0: i for i, x in enumerate(batches)},
    )
    members = [by_grouping[x] for x in sorted(by_grouping)]

    def of_resample(number: Array) -> tuple[PyTree, ...]:
        times = poisson(ids, number)
        return (
            jnp.where(present, times, 0).sum(dtype=jnp.int32),
            [Pair.of(batches[i].rows.whole().repeated(times[slots[i]]).mass()) for i in members],
            [
                None if x.sorts_rows else x.increment(values, rows.repeated(times[slots[i]]))
                for x, i, (values, rows) in terms
            ],
        )

    cells = sum(x.size for *_, own in terms for x in jax.tree.leaves(own)) + size
    units, weights, sums = in_batches(of_resample, jnp.arange(count, dtype=jnp.uint32), cells)
    checksum = _checksum(truth, batches[0].rows, ids[slots[0]])
    flags = format.pack_ledger_flags(present.any() & (clusters is not None))
    return Resampled(
        Ledger(ledger.seed, place[-1], checksum, flags),
        jnp.stack([has_fractions(x) & (x.rows.whole().count() > 0).any() for x in batches]),
        Pair.of(jnp.append(place[-1].astype(jnp.int32), units)),
        tuple(weights),
        tuple(_ends(batches[i].rows.whole(), ids[slots[i]]) for i in members),
        tuple(ids[slots[i]] if x is None else x for x, (_, i, _) in zip(sums, terms, strict=True)),
    )


def _checksum(y_true: PyTree, rows: Rows, ids: Array) -> Array:
    """Equal for two streams that met the same truth under the same ids, in whatever batches."""
    total = jnp.zeros(rows.size, jnp.uint32)
    for x in jax.tree.leaves(lax.stop_gradient(y_true)):
        bits = lax.bitcast_convert_type(x.astype(jnp.float32), jnp.uint32)
        total += bits.reshape(rows.size, -1).sum(1, dtype=jnp.uint32)
    return rows.whole().hide(scrambled(ids, total), np.uint32(0)).sum(dtype=jnp.uint32)


def _ends(rows: Rows, ids: Array) -> Array | None:
    """Each group's greatest id, and the complement of its least."""
    signed = lax.bitcast_convert_type(ids, jnp.int32)
    return None if rows.groups is None else rows.max(jnp.stack([signed, ~signed], axis=1))


@standard_promotion()
def add(held: Sequence[Statistic], state: State, increment: State) -> Resampled:
    old, new = state.resampled, increment.resampled
    assert old is not None and new is not None

    def added(i: int, x: Statistic) -> PyTree:
        own, terms = old.statistics[i], increment.statistics[i]
        if not x.sorts_rows:
            return jax.vmap(x.add)(own, new.statistics[i])
        ids = new.statistics[i]
        if x.keeps_rows:
            return x.beside(state.statistics[i], terms.rows, own, jnp.stack([ids, 0 * ids], axis=1))

        def one(each: tuple[PyTree, Array]) -> PyTree:
            return x.add(each[0], Terms(terms.values, terms.rows.repeated(poisson(ids, each[1]))))

        return lax.map(one, (own, jnp.arange(len(old.units.high) - 1, dtype=jnp.uint32)))

    return _joined(old, new, tuple(added(*x) for x in enumerate(held)), np.uint32(0))


@standard_promotion()
def merge(held: Sequence[Statistic], first: State, second: State) -> Resampled:
    """Both number their rows alike, so a resample of one is joined with another of the second."""
    a, b = first.resampled, second.resampled
    assert a is not None and b is not None
    count, (seed, units, _, flags) = np.uint32(len(a.units.high) - 1), a.ledger
    stays = (
        format.has_ledger_flag(
            format.merge_ledger_flags(flags, b.ledger.flags), LedgerFlag.CLUSTERED
        )
        | (units == 0)
        | (b.ledger.units == 0)
    )
    shift = jnp.where(stays, 0, 1 + scrambled(units, b.ledger.units) % (count - 1))
    turned = partial(jax.tree.map, lambda x: jnp.roll(x, -shift.astype(jnp.int32), axis=0))

    def merged(i: int, x: Statistic) -> PyTree:
        if not x.keeps_rows:
            return jax.vmap(x.merge)(a.statistics[i], turned(b.statistics[i]))
        ids, shifts = b.statistics[i].T
        rows = x.contents(second.statistics[i]).rows
        return x.beside(
            first.statistics[i],
            rows,
            a.statistics[i],
            jnp.stack([ids, (shifts + shift) % count], axis=1),
        )

    moved = b._replace(
        ledger=b.ledger._replace(
            seed=seed,
            flags=format.with_ledger_flag_where(
                b.ledger.flags, LedgerFlag.MIXED_KEYS, seed != b.ledger.seed
            ),
        ),
        units=Pair(*(x.at[1:].set(turned(x[1:])) for x in b.units)),
        weights=turned(b.weights),
        ends=jax.tree.map(
            lambda x: jnp.where(x == INT_MIN, x, x ^ shift.astype(jnp.int32)), b.ends
        ),
    )
    return _joined(a, moved, tuple(merged(*x) for x in enumerate(held)), shift)


def _joined(a: Resampled, b: Resampled, statistics: tuple[PyTree, ...], shift: PyTree) -> Resampled:
    x, y = a.ledger, b.ledger
    return Resampled(
        Ledger(
            y.seed,
            x.units + y.units,
            x.checksum + y.checksum + shift,
            format.merge_ledger_flags(x.flags, y.flags),
        ),
        a.fractions | b.fractions,
        a.units.plus(b.units),
        map_pairs(Pair.plus, a.weights, b.weights),
        jax.tree.map(jnp.maximum, a.ends, b.ends),
        statistics,
    )


@standard_promotion()
def decay(held: Sequence[Statistic], old: Resampled, factor: Array) -> Resampled:
    statistics = (
        own if x.keeps_rows else jax.vmap(x.decay, (0, None))(own, factor)
        for x, own in zip(held, old.statistics, strict=True)
    )
    units, weights = map_pairs(lambda x: x.times(factor), (old.units, old.weights))
    return old._replace(units=units, weights=weights, statistics=tuple(statistics))


def readers(held: Sequence[Statistic], state: State) -> list[Callable[[Array, Array], PyTree]]:
    """For each statistic, its summary in the i-th resample, with all weight times a factor."""
    drawn = state.resampled
    assert drawn is not None
    count = np.uint32(len(drawn.units.high) - 1)

    def reader(x: Statistic, plain: PyTree, own: PyTree) -> Callable[[Array, Array], PyTree]:
        if x.keeps_rows:
            values, rows = x.contents(plain)
            of_counts = x.resampler(
                Terms(values, replace(rows, unit_weights=None)), jnp.arange(rows.size)
            )
            return lambda i, factor: of_counts(factor * poisson(own[:, 0], (own[:, 1] + i) % count))

        steadied = x.steadier(partial(x.read, plain, False, 0))

        def read(i: Array, factor: Array) -> PyTree:
            one = jax.tree.map(lambda y: y[i], own)
            one = x.decay(map_pairs(_widened, one), factor) if x.can_decay else one
            return steadied(x.read(one, False, 0))

        return read

    return list(map(reader, held, state.statistics, drawn.statistics))


def _widened(x: PyTree) -> PyTree:
    return Pair(*map(real, x)) if isinstance(x, Pair) else x
