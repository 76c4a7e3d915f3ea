"""The Poisson bootstrap by which a stream that has a key keeps resamples.

A *unit* is what is resampled: a cluster, or else an entry of axis 0. Each resample draws a unit a
Poisson number of times, which follows from the key and the unit's id. That is a cluster's own id,
or else the unit's place among all so far.

Most statistics have a state for each resample, on a first axis. Kept rows are stored only once,
and weighed when the stream is read. Beside each is its *tag*: its id, and the shift by which merges
have renumbered its resamples.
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
from jaxmetrics.inputs.types import INT_MIN, Vector
from jaxmetrics.kernels.count import segment_max
from jaxmetrics.kernels.draw import GOLDEN_RATIO, in_batches, poisson, scrambled
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.kernels.pair_sums import add_pairs
from jaxmetrics.kernels.reductions import settled, sum_rows
from jaxmetrics.kernels.scan import running_sum
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import Function, PyTree, Statistic, Terms, map_pairs
from jaxmetrics.statistics.rows import Rows, TooLarge
from jaxmetrics.statistics.sums import additive_parts
from jaxmetrics.streaming import format
from jaxmetrics.streaming.format import Ledger, LedgerFlag, Resampled, State
from jaxmetrics.uncertainty.estimate import standard_promotion
from jaxmetrics.uncertainty.footing import has_fractions

MAX_ENTRIES = 2**26  # Resamples × the numbers in a state.
# Given the number of a resample and a factor for all weight, it gives one statistic's summary.
ResampleReader = Callable[[Array, Array], PyTree]


class Sampling(NamedTuple):
    """What an update needs besides the batch, to resample it."""

    ledger: Ledger
    clusters: Vector | None  # A number for each entry of axis 0, or for each sample.
    rows_each: Sequence[np.int32] | None  # For padded arrays, how many rows each unit has.


class StatisticTerms(NamedTuple):
    """One of the state's statistics, with its input from a batch."""

    statistic: Statistic
    owner: int  # The metric leaf whose reading of the batch gave the terms.
    terms: Terms


class ResampledSums(NamedTuple):
    """The pairs of `Resampled` that a batch only adds to, in its order."""

    units: Pair
    weights: tuple[Pair, ...]
    statistics: dict[int, PyTree]  # By their places in the state.


class _BatchUnits(NamedTuple):
    """The units of one batch."""

    ids: Array
    is_present: Array  # Whether some row of the unit is not masked.
    num_present: Array
    # For each metric leaf, the unit of each of its rows, or None if each is a unit of its own.
    of_rows: list[Array | None]
    are_clusters: bool

    def by_row(self, by_unit: Array, leaf_index: int) -> Array:
        """For each row of this metric leaf, its unit's entry."""
        places = self.of_rows[leaf_index]
        return by_unit if places is None else by_unit[places]

    def by_term(self, by_unit: Array, part: StatisticTerms) -> Array:
        """For each of a statistic's terms, its unit's entry."""
        return part.terms.rows.from_batch(self.by_row(by_unit, part.owner))

    def row_ids(self, leaf_index: int) -> Array:
        return self.by_row(self.ids, leaf_index)


def resampled_part(state: State) -> Resampled:
    """The resamples of a state that is sure to have some."""
    assert state.resampled is not None
    return state.resampled


def one_leaf_per_grouping(batches: Sequence[Batch]) -> list[int]:
    """For each distinct number of groups, ascending, a metric leaf that has so many."""
    leaves = {batch.metric.num_groups or 0: i for i, batch in enumerate(batches)}
    return [leaves[num_groups] for num_groups in sorted(leaves)]


def empty(
    n_resamples: int, state: State, statistics: Sequence[Statistic], groupings: Sequence[int]
) -> Resampled:
    """The resamples that go with an empty state."""
    _require_room(n_resamples, state, statistics)

    def for_each_resample(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda array: lax.broadcast(array, (n_resamples,)), tree)

    def empty_ends(num_groups: int) -> Array | None:
        return jnp.full((num_groups, 2), INT_MIN, jnp.int32) if num_groups else None

    resampled_statistics = []
    for statistic, contents in zip(statistics, state.statistics, strict=True):
        if statistic.keeps_rows:
            resampled_statistics.append(jnp.zeros((len(contents.weight), 2), jnp.uint32))  # Tags.
        else:
            resampled_statistics.append(for_each_resample(contents))
    return Resampled(
        ledger=Ledger(*jnp.zeros(len(Ledger._fields), jnp.uint32)),
        fractions=jnp.zeros(len(state.negatives), bool),
        units=Pair.of(jnp.zeros(n_resamples + 1, float)),
        weights=tuple(for_each_resample(amount.weight) for amount in state.amounts),
        ends=tuple(empty_ends(num_groups) for num_groups in groupings),
        statistics=tuple(resampled_statistics),
    )


def _require_room(n_resamples: int, state: State, statistics: Sequence[Statistic]) -> None:
    size = 0
    for statistic, contents in zip(statistics, state.statistics, strict=True):
        if not statistic.keeps_rows:
            size += count_cells(contents)
    if n_resamples * size > MAX_ENTRIES:
        raise TooLarge(
            f"{n_resamples:,} resamples of a state of {size:,} numbers are more than the limit of "
            f"{MAX_ENTRIES:,}. Take fewer resamples, classes, groups or bins."
        )


def count_cells(tree: PyTree) -> int:
    """How many numbers the arrays in a tree hold."""
    return sum(array.size for array in jax.tree.leaves(tree))


@standard_promotion()
def increment(
    n_resamples: int,
    batches: Sequence[Batch],
    inputs: Sequence[StatisticTerms],
    sampling: Sampling,
    num_entries: int,
    truth: PyTree,
    draw: Function,
) -> Resampled:
    """What a batch adds to the resamples. Its axis 0 has `num_entries` entries.

    A statistic that sorts rows gets only their ids here, and is resampled as the rows are added.
    """
    if sampling.clusters is None:
        sampling = sampling._replace(clusters=_groups_as_clusters(batches, inputs))
    units = _find_units(batches, sampling, num_entries)

    unit_counts, weights, increments = in_batches(
        partial(_summarise_resample, batches, inputs, units, draw),
        jnp.arange(n_resamples, dtype=jnp.uint32),
        count_cells([part.terms for part in inputs]) + len(units.ids),
    )
    statistics = tuple(
        units.by_term(units.ids, part) if part.statistic.sorts_rows else resampled
        for part, resampled in zip(inputs, increments, strict=True)
    )
    ledger = Ledger(
        seed=sampling.ledger.seed,
        units=units.num_present,
        checksum=_truth_checksum(truth, batches[0].rows, units.row_ids(0)),
        flags=format.pack_ledger_flags(is_clustered=units.is_present.any() & units.are_clusters),
    )
    return Resampled(
        ledger=ledger,
        fractions=jnp.stack([_meets_fractions(batch) for batch in batches]),
        units=Pair.of(jnp.append(units.num_present.astype(jnp.int32), unit_counts)),
        weights=tuple(weights),
        ends=tuple(
            _id_ends(batches[i].rows.whole(), units.row_ids(i))
            for i in one_leaf_per_grouping(batches)
        ),
        statistics=statistics,
    )


def _groups_as_clusters(batches: Sequence[Batch], inputs: Sequence[StatisticTerms]) -> Array | None:
    """The rows' groups, if some statistic's resamples must not split a group."""
    if not any(part.statistic.needs_whole_groups for part in inputs):
        return None
    return next(batch.rows.groups for batch in batches if batch.rows.groups is not None)


def _find_units(batches: Sequence[Batch], sampling: Sampling, num_entries: int) -> _BatchUnits:
    """Give the batch's units their ids, and find which rows belong to each."""
    rows = batches[0].rows.whole()
    num_units = _count_units(sampling, batches[0].rows.size, num_entries)
    of_rows = [_units_of_rows(batch, sampling, num_units) for batch in batches]
    is_present, places = _present_units(rows, of_rows[0], num_units)
    if sampling.clusters is None:
        numbers = sampling.ledger.units + places
    else:
        numbers = ~sampling.clusters.ravel()[:num_units].astype(jnp.uint32) * GOLDEN_RATIO
    return _BatchUnits(
        ids=sampling.ledger.seed + numbers,
        is_present=is_present,
        num_present=places[-1],
        of_rows=of_rows,
        are_clusters=sampling.clusters is not None,
    )


def _present_units(rows: Rows, of_rows: Array | None, num_units: int) -> tuple[Array, Array]:
    """For each unit, whether it has a row present, and how many up to it have."""
    if rows.present is None and of_rows is None:
        return jnp.ones(num_units, bool), lax.iota(jnp.uint32, num_units) + 1
    is_present = rows.hide(jnp.ones(rows.size, bool), False)
    if of_rows is not None:
        is_present = segment_max(is_present.astype(jnp.int32), of_rows, num_units) > 0
    return is_present, running_sum(is_present).astype(jnp.uint32)


def _count_units(sampling: Sampling, num_rows: int, num_entries: int) -> int:
    """How many units the batch may have. Padding hides that, and then each row may be one."""
    is_padded = bool(sampling.rows_each)
    if sampling.clusters is None:
        return num_rows if is_padded else min(num_entries, num_rows)
    return sampling.clusters.size if is_padded else min(sampling.clusters.size, num_rows)


def _units_of_rows(batch: Batch, sampling: Sampling, num_units: int) -> Array | None:
    num_rows = batch.rows.size
    if sampling.rows_each is None and num_rows == num_units:
        return None
    if sampling.rows_each is None:
        rows_each: int | np.int32 = num_rows // num_units
    else:
        rows_each = sampling.rows_each[batch.metric.source]
    return jnp.minimum(jnp.arange(num_rows, dtype=jnp.int32) // rows_each, num_units - 1)


def _summarise_resample(
    batches: Sequence[Batch],
    inputs: Sequence[StatisticTerms],
    units: _BatchUnits,
    draw: Function,
    number: Array,
) -> tuple[Array, list[Pair], list[PyTree]]:
    """For one resample: its number of units, its weights, and each statistic's increment."""
    times = settled(draw(units.ids, number))  # Or each reader would draw them again.
    unit_count = sum_rows(jnp.where(units.is_present, times, 0))
    weights = []
    for i in one_leaf_per_grouping(batches):
        rows = batches[i].rows.whole().repeated(units.by_row(times, i))
        weights.append(Pair.of(rows.mass()))
    increments: list[PyTree] = []
    for part in inputs:
        if part.statistic.sorts_rows:
            increments.append(None)
        else:
            rows = part.terms.rows.repeated(units.by_term(times, part))
            increments.append(part.statistic.increment(part.terms.values, rows))
    return unit_count, weights, increments


def _meets_fractions(batch: Batch) -> Array:
    """Whether the batch has rows, and a term besides 0 and 1."""
    return has_fractions(batch) & (batch.rows.whole().count() > 0).any()


def _truth_checksum(y_true: PyTree, rows: Rows, ids: Array) -> Array:
    """A sum that is equal for two streams that met the same truth under the same ids.

    It does not depend on how the rows were split into batches.
    """
    row_sums = jnp.zeros(rows.size, jnp.uint32)
    for array in jax.tree.leaves(lax.stop_gradient(y_true)):
        bits = lax.bitcast_convert_type(array.astype(jnp.float32), jnp.uint32)
        row_sums += bits.reshape(rows.size, -1).sum(1, dtype=jnp.uint32)
    return sum_rows(rows.whole().hide(scrambled(ids, row_sums), np.uint32(0)))


def _id_ends(rows: Rows, ids: Array) -> Array | None:
    """Each group's greatest id, and the complement of its least. Both merge by their maximum."""
    if rows.groups is None:
        return None
    signed = lax.bitcast_convert_type(ids, jnp.int32)
    return rows.max(jnp.stack([signed, ~signed], axis=1))


def sums_in(statistics: Sequence[Statistic], resampled: Resampled) -> ResampledSums:
    additive = additive_parts(statistics, resampled.statistics)
    return ResampledSums(resampled.units, resampled.weights, additive)


@standard_promotion()
def add(
    statistics: Sequence[Statistic],
    state: State,
    increment: State,
    sums: ResampledSums,
    draw: Function,
) -> Resampled:
    """The state's resamples after a batch. The caller has added up the `sums`."""
    old = resampled_part(state)
    new = resampled_part(increment)
    added = []
    for i, statistic in enumerate(statistics):
        if i in sums.statistics:
            added.append(sums.statistics[i])
            continue
        if not statistic.sorts_rows:
            added.append(jax.vmap(statistic.add)(old.statistics[i], new.statistics[i]))
            continue
        terms = increment.statistics[i]
        ids = new.statistics[i]
        if statistic.keeps_rows:
            tags = _tags(ids, shifts=0 * ids)
            added.append(statistic.beside(state.statistics[i], terms.rows, old.statistics[i], tags))
        else:
            added.append(
                _add_to_histograms(
                    statistic, old.statistics[i], terms, partial(draw, ids), old.size
                )
            )
    return _combine_resamples(old, new, sums.units, sums.weights, tuple(added), shift=np.uint32(0))


def _tags(ids: Array, shifts: Array) -> Array:
    return jnp.stack([ids, shifts], axis=1)


def _add_to_histograms(
    statistic: Statistic, histograms: PyTree, terms: Terms, times_in: Function, n_resamples: int
) -> PyTree:
    """Add the rows to each resample's histogram in turn, as often as that resample draws them."""

    def add_to_one(histogram_and_number: tuple[PyTree, Array]) -> PyTree:
        histogram, number = histogram_and_number
        rows = terms.rows.repeated(times_in(number))
        return statistic.add(histogram, Terms(terms.values, rows))

    return lax.map(add_to_one, (histograms, jnp.arange(n_resamples, dtype=jnp.uint32)))


@standard_promotion()
def merge(
    statistics: Sequence[Statistic], first: State, second: State, have_own_ids: bool
) -> Resampled:
    """The resamples of two states together.

    Unless their units `have_own_ids`, both states number them alike, so their i-th resamples have
    the same draws. To keep the draws independent, each resample of the first is then joined with a
    different one of the second.
    """
    a = resampled_part(first)
    b = resampled_part(second)
    n_resamples = np.uint32(a.size)
    shift = jnp.uint32(0) if have_own_ids else _merge_shift(a.ledger, b.ledger, n_resamples)
    merged = []
    for i, statistic in enumerate(statistics):
        if statistic.keeps_rows:
            ids, shifts = b.statistics[i].T
            rows = statistic.contents(second.statistics[i]).rows
            tags = _tags(ids, (shifts + shift) % n_resamples)
            merged.append(statistic.beside(first.statistics[i], rows, a.statistics[i], tags))
        else:
            rotated = _rotate(b.statistics[i], shift)
            merged.append(jax.vmap(statistic.merge)(a.statistics[i], rotated))
    b = _renumbered(b, shift, a.ledger.seed)
    units, weights = add_pairs((a.units, a.weights), (b.units, b.weights))
    return _combine_resamples(a, b, units, weights, tuple(merged), shift)


def _merge_shift(a: Ledger, b: Ledger, n_resamples: np.uint32) -> Array:
    """By how many places the second state's resamples are rotated.

    A cluster may span both states, and must be drawn alike in them, so clusters are not shifted.
    """
    flags = format.merge_ledger_flags(a.flags, b.flags)
    is_clustered = format.has_ledger_flag(flags, LedgerFlag.CLUSTERED)
    stays = is_clustered | (a.units == 0) | (b.units == 0)
    return jnp.where(stays, 0, 1 + scrambled(a.units, b.units) % (n_resamples - 1))


def _rotate(tree: PyTree, shift: Array) -> PyTree:
    """Rotate the first axis, which is that of the resamples."""
    return jax.tree.map(lambda array: jnp.roll(array, -shift.astype(jnp.int32), axis=0), tree)


def _renumbered(resampled: Resampled, shift: Array, seed: Array) -> Resampled:
    """All but the statistics of a merge's second state, shifted, and under the first's seed."""
    ledger = resampled.ledger
    flags = format.with_ledger_flag_where(ledger.flags, LedgerFlag.MIXED_KEYS, seed != ledger.seed)

    def rotate_unit_counts(counts: Array) -> Array:
        return counts.at[1:].set(_rotate(counts[1:], shift))  # The first is the sample's own.

    def change_ids(ends: Array) -> Array:
        return jnp.where(ends == INT_MIN, ends, ends ^ shift.astype(jnp.int32))

    return resampled._replace(
        ledger=ledger._replace(seed=seed, flags=flags),
        units=jax.tree.map(rotate_unit_counts, resampled.units),
        weights=_rotate(resampled.weights, shift),
        ends=jax.tree.map(change_ids, resampled.ends),
    )


def _combine_resamples(
    a: Resampled,
    b: Resampled,
    units: Pair,
    weights: tuple[Pair, ...],
    statistics: tuple[PyTree, ...],
    shift: Array | np.uint32,
) -> Resampled:
    """Join the parts that an update and a merge treat alike."""
    ledger = Ledger(
        seed=b.ledger.seed,
        units=a.ledger.units + b.ledger.units,
        checksum=a.ledger.checksum + b.ledger.checksum + shift,
        flags=format.merge_ledger_flags(a.ledger.flags, b.ledger.flags),
    )
    return Resampled(
        ledger=ledger,
        fractions=a.fractions | b.fractions,
        units=units,
        weights=weights,
        ends=jax.tree.map(jnp.maximum, a.ends, b.ends),
        statistics=statistics,
    )


@standard_promotion()
def decay(statistics: Sequence[Statistic], resampled: Resampled, factor: Array) -> Resampled:
    units, weights = map_pairs(
        lambda pair: pair.times(factor), (resampled.units, resampled.weights)
    )
    decayed = []
    for statistic, contents in zip(statistics, resampled.statistics, strict=True):
        if statistic.keeps_rows:  # It has only tags here. The rows' weights decay in the state.
            decayed.append(contents)
        else:
            decayed.append(jax.vmap(statistic.decay, (0, None))(contents, factor))
    return resampled._replace(units=units, weights=weights, statistics=tuple(decayed))


def readers(statistics: Sequence[Statistic], state: State) -> list[ResampleReader]:
    """For each statistic, a function that gives its summary in one resample."""
    resampled = resampled_part(state)
    functions = []
    for statistic, contents, resampled_contents in zip(
        statistics, state.statistics, resampled.statistics, strict=True
    ):
        if statistic.keeps_rows:
            reader = _kept_rows_reader(statistic, contents, resampled_contents, resampled.size)
        else:
            reader = _stack_reader(statistic, contents, resampled_contents)
        functions.append(reader)
    return functions


def _kept_rows_reader(
    statistic: Statistic, contents: PyTree, tags: Array, n_resamples: int
) -> ResampleReader:
    """Kept rows are sorted once, and weighed by each resample's draws."""
    values, rows = statistic.contents(contents)
    terms = Terms(values, replace(rows, unit_weights=None))
    summary_of_counts = statistic.resampler(terms, jnp.arange(rows.size))

    def read(number: Array, factor: Array) -> PyTree:
        ids = tags[:, 0]
        shifts = tags[:, 1]
        times = poisson(ids, (shifts + number) % np.uint32(n_resamples))
        return summary_of_counts(factor * times)

    return read


def _stack_reader(statistic: Statistic, contents: PyTree, stack: PyTree) -> ResampleReader:
    """Any other statistic has a state for each resample, which decay scales by the factor."""
    steadied = statistic.steadier(partial(statistic.read, contents, False, 0))

    def read(number: Array, factor: Array) -> PyTree:
        resample = jax.tree.map(lambda array: array[number], stack)
        if statistic.can_decay:
            resample = statistic.decay(map_pairs(_widen_pair, resample), factor)
        return steadied(statistic.read(resample, False, 0))

    return read


def _widen_pair(part: Pair | Array) -> Pair | Array:
    return Pair(real(part.high), real(part.low)) if isinstance(part, Pair) else part
