"""In a trace: what each entry of a result rests on, and how far a further row would move it.

Resamples cannot show an outcome that the sample lacks, such as an error on a heavy row or a hit in
a rare class. A `Footing` says how much such a row would matter. It is found on the original sample,
for each leaf from its `Scale`, and then carried through group averages and users' formulas.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmetrics.core.batch import Batch, Summaries
from jaxmetrics.core.finish import combine_parts
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.outcome import Outcome, unpadded
from jaxmetrics.core.plan import statistic_of
from jaxmetrics.core.scale import Link, Outcomes, Room, Scale, Support
from jaxmetrics.kernels.draw import in_batches
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.arithmetic import along_rows, ratio, real
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.distributions import Numbers, namespace_of

# A user's formula is tried with further rows in at most so many entries of each of its parts.
MOST_ENTRIES_TRIED = 256
# It gets as many as a 95% interval allows for, since one may not change a minimum where those do.
ROWS_TRIED = 3.7
GREATEST_RATE = 30.0  # At this rate one row takes up all the room, to the precision of floats.


@jax.tree_util.register_static
@dataclass(frozen=True)
class Traits:
    """What is known of a result before any data, and so may choose among formulas in a trace."""

    link: Link = Link.IDENTITY
    is_quantile: bool = False
    is_biased: bool = False
    may_have_outcomes: bool = False  # False if they are sure to be `Outcomes.CONTINUOUS`.


class Shift(NamedTuple):
    """How far further rows of the greatest weight, all of the worst outcome, move an entry."""

    room: Numbers  # What very many of them would do.
    rate: Numbers  # One row's weight, over the weight that resists it.

    def by(self, rows: Numbers) -> Numbers:
        return -self.room * namespace_of(self.rate, rows).expm1(-self.rate * rows)


class Footing(NamedTuple):
    """One array of a result. The fields broadcast against it, and see `Scale` for the first few."""

    traits: Traits
    low: PyTree
    high: PyTree
    quantile_share: PyTree
    outcomes: PyTree
    total: PyTree  # The weight of the rows that an entry rests on.
    # The weight of one part whose variance would be known as well as that of the mean of the parts.
    core: PyTree
    part: PyTree  # The weight of a typical part, by its share of the variance.
    down: Shift
    up: Shift
    # How far an entry may be too high, unseen by its resamples. If it is negative, too low.
    excess: PyTree = None

    @classmethod
    def unknown(cls, total: PyTree) -> "Footing":
        """That of a function of which nothing is known but the weight of its rows."""
        inf = float("inf")
        return cls(
            traits=Traits(),
            low=-inf,
            high=inf,
            quantile_share=0.0,
            outcomes=float(Outcomes.CONTINUOUS),
            total=total,
            core=inf,
            part=inf,
            down=Shift(0.0, 0.0),
            up=Shift(0.0, 0.0),
        )


class Leaf(NamedTuple):
    """One metric leaf, finished on the original sample or on a resample."""

    batch: Batch
    summaries: Summaries
    outcome: Outcome
    fractions: Array  # Its `has_fractions`.
    is_one_unit: Array | None  # For each group, whether it lies within one row or cluster.


class Finished(NamedTuple):
    """A metric's outcome, with a footing for each array of its value."""

    outcome: Outcome
    footings: list[Footing]


def has_fractions(batch: Batch) -> Array:
    """Whether a mean that may be a rate has a term other than 0 and 1, and so is no rate."""
    if not any(scale.may_be_rate for scale in _scales(batch)):
        return jnp.ones((), bool)
    main = statistic_of(batch.plan.needs["main"])
    computed = batch.from_pieces.terms.get(main)
    terms, rows = computed or (main.term(batch.clean.y_true, batch.clean.y_pred), batch.rows)
    if isinstance(terms, Pair):
        terms = terms.value
    return rows.hide((terms != 0) & (terms != 1), False).any()


def _scales(batch: Batch) -> tuple[Scale, ...]:
    scale = batch.plan.scale or batch.metric.definition.scale
    return (scale,) if isinstance(scale, Scale) else scale


def finish_metrics(
    metrics: Sequence[BoundMetric], leaves: Sequence[Leaf], heaviest: Array | None
) -> list[Finished]:
    """Each metric, from all their leaves in order.

    `heaviest` is the weight of a further row. A resample needs only the footings' `total`, and
    passes None, which spares tracing the further rows.
    """
    remaining_leaves = iter(leaves)
    return [_finish_metric(metric, remaining_leaves, heaviest) for metric in metrics]


def _finish_metric(metric: BoundMetric, leaves: Iterator[Leaf], heaviest: Array | None) -> Finished:
    rule = metric.metric
    if not isinstance(rule, Combination):
        return _finish_leaf(next(leaves), heaviest)
    parts = [_finish_metric(part, leaves, heaviest) for part in metric.parts]
    outcome = combine_parts(metric, [part.outcome for part in parts])
    if rule.scale is not None:
        return Finished(outcome, _footings_of_formula(metric, parts, outcome, heaviest))
    (part,) = parts
    if rule.group_shares is None:
        return Finished(outcome, part.footings)
    shares = jax.tree.leaves(rule.group_shares(part.outcome))
    return Finished(outcome, list(map(_mean_over_groups, part.footings, shares)))


def _arrays_of(outcome: Outcome) -> list[Array]:
    return [real(array) for array in jax.tree.leaves(unpadded(outcome.value))]


# A leaf.


def _finish_leaf(leaf: Leaf, heaviest: Array | None) -> Finished:
    scales = _scales(leaf.batch)
    footings = []
    for i, value in enumerate(_arrays_of(leaf.outcome)):
        # If there are more arrays than scales, the last scale serves the remaining ones.
        scale = scales[min(i, len(scales) - 1)]
        footings.append(_footing_of_leaf(leaf, scale, value, heaviest))
    return Finished(leaf.outcome, footings)


def _footing_of_leaf(leaf: Leaf, scale: Scale, value: Array, heaviest: Array | None) -> Footing:
    weight = real(leaf.outcome.weight)
    support = Support.of(weight)
    if scale.support is not None:
        is_grouped = leaf.batch.metric.num_groups is not None
        measure = jax.vmap(scale.support) if is_grouped else scale.support
        support = measure(leaf.summaries["main"])
    footing = Footing.unknown(along_rows(support.total, value))
    if heaviest is None:
        return footing

    footing = _on_scale(footing, scale, along_rows(weight, value))
    if scale.may_be_rate:
        footing = footing._replace(
            low=jnp.where(leaf.fractions, footing.low, 0),
            high=jnp.where(leaf.fractions, footing.high, 1),
            outcomes=real(jnp.where(leaf.fractions, Outcomes.CONTINUOUS, Outcomes.COUNTED)),
        )
    if leaf.batch.plan.weight is not None:  # Its weights are in a unit of their own.
        return footing
    footing = _on_support(footing, support, value, heaviest)
    if leaf.is_one_unit is None:
        return footing
    # A group that is drawn whole is not resampled within, so its size takes no variance away.
    is_one_unit = along_rows(leaf.is_one_unit, value)
    return footing._replace(part=jnp.where(is_one_unit, jnp.inf, footing.part))


def _on_scale(footing: Footing, scale: Scale, weight: Array) -> Footing:
    """The footing with what the scale declares. `weight` is that of all rows."""
    return footing._replace(
        traits=Traits(
            link=scale.link,
            is_quantile=scale.quantile_share is not None,
            is_biased=scale.is_biased,
            may_have_outcomes=scale.may_be_rate or scale.outcomes != Outcomes.CONTINUOUS,
        ),
        low=real(scale.low),
        high=weight if scale.high is None else real(scale.high),
        quantile_share=real(0 if scale.quantile_share is None else scale.quantile_share),
        outcomes=real(int(scale.outcomes)),
        excess=scale.excess,
    )


def _on_support(footing: Footing, support: Support, value: Array, heaviest: Array) -> Footing:
    """The footing with the sizes and the shifts that follow from its support."""

    def parts_first(array: Array) -> Array:
        return along_rows(jnp.moveaxis(array, -1, 0), value[None])

    weight = parts_first(support.weight)
    is_bounded = footing.high - footing.low < jnp.inf

    def shift(room: Room | None, bound: Array) -> Shift:
        if room is None:
            room = Room(jnp.where(is_bounded, abs(value - bound), 0)[None], weight)
        else:
            room = Room(*map(parts_first, room))
        rate = jnp.minimum(ratio(heaviest, room.weight, 0), GREATEST_RATE)
        return Shift(room.distance, rate)

    by_part = footing._replace(
        core=weight,
        part=weight if support.cells is None else ratio(weight, parts_first(support.cells), 0),
        down=shift(support.down, footing.low),
        up=shift(support.up, footing.high),
    )
    if footing.excess is not None:
        share_of_a_row = jnp.minimum(ratio(heaviest, weight, 0), 1)
        by_part = by_part._replace(excess=footing.excess * share_of_a_row)
    return _mean_of_parts(by_part, parts_first(support.share))


# Means of parts, such as classes or groups.


def _mean_of_parts(footing: Footing, shares: Array) -> Footing:
    """The sizes and shifts of a mean over their first axis. A part of share 0 may hold NaN."""
    if len(shares) == 1:
        by_part = (footing.core, footing.part, footing.down, footing.up, footing.excess)
        core, part, down, up, excess = jax.tree.map(lambda x: x[0], by_part)
        return footing._replace(core=core, part=part, down=down, up=up, excess=excess)
    shares = ratio(shares, shares.sum(0, keepdims=True), 0)
    variances = ratio(shares * shares, footing.core, 0)
    of_variance = ratio(variances, variances.sum(0, keepdims=True), 0)

    def shift_of_mean(shift: Shift) -> Shift:
        return greatest_shift(Shift(jnp.where(shares > 0, shares * shift.room, 0), shift.rate))

    return footing._replace(
        # This is Satterthwaite's formula for the degrees of freedom, if all rows vary alike.
        core=ratio(1, ratio(of_variance * of_variance, footing.core, 0).sum(0), jnp.inf),
        part=ratio(1, ratio(of_variance, footing.part, 0).sum(0), jnp.inf),
        down=shift_of_mean(footing.down),
        up=shift_of_mean(footing.up),
        excess=None if footing.excess is None else (shares * footing.excess).sum(0),
    )


def greatest_shift(shifts: Shift, divide: Callable[..., Numbers] = ratio) -> Shift:
    """A row goes to the place on the first axis where it does most.

    Once that place is full, further rows go to others. So those add their room, in proportion to
    what a row does there. For NumPy arrays, `divide` is `quotient`.
    """
    xp = namespace_of(*shifts)
    steps = shifts.by(1)
    step = steps.max(0)
    room = (shifts.room * divide(steps, step[None], 0)).sum(0)
    rate = -xp.log1p(-xp.minimum(divide(step, room, 0), 1))
    return Shift(room, xp.minimum(rate, GREATEST_RATE))


def _mean_over_groups(footing: Footing, shares: Array) -> Footing:
    def by_group(field: PyTree) -> Array:
        return jnp.broadcast_to(real(field), shares.shape)

    footing = jax.tree.map(by_group, footing)
    return _mean_of_parts(footing, shares)._replace(
        low=footing.low.min(0),
        high=footing.high.max(0),
        quantile_share=footing.quantile_share[0],
        outcomes=footing.outcomes[0],
        total=footing.total.sum(0),
    )


# A user's formula.


def _footings_of_formula(
    metric: BoundMetric, parts: list[Finished], outcome: Outcome, heaviest: Array | None
) -> list[Footing]:
    """A formula of several metrics is no more certain than the least certain of them."""
    values = _arrays_of(outcome)
    sources = [footing for part in parts for footing in part.footings]
    total = _entries_first(metric, sources[0].total).sum(0)
    if heaviest is None:
        return [Footing.unknown(along_rows(total, value)) for value in values]

    assert isinstance(metric.metric, Combination) and metric.metric.scale is not None
    core = reduce(jnp.minimum, (_core_of_all_entries(metric, x) for x in sources))
    moves = _moves_of_formula(metric, parts, values)
    footings = []
    for i, value in enumerate(values):
        footing = Footing.unknown(along_rows(total, value))
        footing = _on_scale(footing, metric.metric.scale, footing.total)
        footing = _on_support(footing, Support.of(core), value, heaviest)
        footing = _with_traits_of(sources, footing)
        if moves:
            footing = _with_moves(footing, [move[i] for move in moves])
        footings.append(footing)
    if all(source.excess is None for source in sources):
        return footings
    lowered = _arrays_of(combine_parts(metric, [_without_excess(part) for part in parts]))
    return [
        footing._replace(excess=jnp.nan_to_num(value - lowered_value))
        for footing, value, lowered_value in zip(footings, values, lowered, strict=True)
    ]


def _without_excess(part: Finished) -> Outcome:
    arrays, structure = jax.tree.flatten(jax.tree.map(real, part.outcome.value))
    for i, footing in enumerate(part.footings):
        if footing.excess is not None:
            arrays[i] = jnp.clip(arrays[i] - footing.excess, footing.low, footing.high)
    return part.outcome._replace(value=jax.tree.unflatten(structure, arrays))


def _entries_first(metric: BoundMetric, field: PyTree) -> Array:
    """A part's field with one axis for its entries, and then one for the formula's own groups."""
    if metric.num_groups is None:
        return real(field).reshape(-1)
    field = real(field)
    return field.reshape(len(field) if field.ndim else 1, -1).T


def _core_of_all_entries(metric: BoundMetric, footing: Footing) -> Array:
    shape = jnp.broadcast_shapes(jnp.shape(footing.core), jnp.shape(footing.total))
    core = _entries_first(metric, jnp.broadcast_to(footing.core, shape))
    unmoved = Shift(0 * core, 0 * core)
    entries = footing._replace(core=core, part=core, down=unmoved, up=unmoved, excess=None)
    return _mean_of_parts(entries, real(core > 0)).core


def _with_traits_of(sources: list[Footing], footing: Footing) -> Footing:
    def greatest(fields: Iterator[PyTree]) -> Array:
        return reduce(jnp.maximum, (real(field).max() for field in fields))

    return footing._replace(
        traits=Traits(
            is_quantile=any(source.traits.is_quantile for source in sources),
            is_biased=any(source.traits.is_biased for source in sources),
            may_have_outcomes=any(source.traits.may_have_outcomes for source in sources),
        ),
        quantile_share=greatest(source.quantile_share for source in sources),
        outcomes=greatest(source.outcomes for source in sources),
    )


def _with_moves(footing: Footing, moves: list[Shift]) -> Footing:
    """The footing with the greatest of some shifts each way, whose rooms have a sign."""
    room, rate = jax.tree.map(lambda *x: jnp.concatenate(x), *moves)
    return footing._replace(
        down=greatest_shift(Shift(jnp.maximum(-room, 0), rate)),
        up=greatest_shift(Shift(jnp.maximum(room, 0), rate)),
    )


def _moves_of_formula(
    metric: BoundMetric, parts: list[Finished], values: list[Array]
) -> list[list[Shift]]:
    """For each array of the parts that has known outcomes, `_moves_by_array`."""
    moves = []
    for part_index, part in enumerate(parts):
        for array_index, footing in enumerate(part.footings):
            if footing.traits.may_have_outcomes:
                moves.append(_moves_by_array(metric, parts, values, part_index, array_index))
    return moves


def _moves_by_array(
    metric: BoundMetric,
    parts: list[Finished],
    values: list[Array],
    part_index: int,
    array_index: int,
) -> list[Shift]:
    """How each array of the result moves, if one entry of this array gets further rows.

    The formula is simply tried, since it need have no gradient. The tries are on a first axis.
    """
    outcome, footings = parts[part_index]
    footing = footings[array_index]
    arrays, structure = jax.tree.flatten(jax.tree.map(real, outcome.value))
    array = arrays[array_index]

    def both_ways(down: Array, up: Array) -> Array:
        sides = (jnp.broadcast_to(x, array.shape) for x in (down, up))
        return jnp.concatenate([_entries_first(metric, side) for side in sides])

    has_outcomes = footing.outcomes != Outcomes.CONTINUOUS
    rates = both_ways(footing.down.rate, footing.up.rate)
    rooms = both_ways(-footing.down.room * has_outcomes, footing.up.room * has_outcomes)
    steps = jnp.nan_to_num(Shift(rooms, rates).by(ROWS_TRIED))
    sizes = abs(steps).reshape(len(steps), -1).max(1)
    _, chosen = lax.top_k(sizes, min(len(steps), MOST_ENTRIES_TRIED))

    def try_one(position: Array) -> list[Shift]:
        entries = _entries_first(metric, array)
        moved = entries.at[position % len(entries)].add(steps[position]).T.reshape(array.shape)
        moved_arrays = [moved if i == array_index else x for i, x in enumerate(arrays)]
        outcomes = [part.outcome for part in parts]
        outcomes[part_index] = outcome._replace(value=jax.tree.unflatten(structure, moved_arrays))
        results = _arrays_of(combine_parts(metric, outcomes))
        return list(map(partial(_shift_between, rate=rates[position]), values, results))

    return in_batches(try_one, chosen, array.size)


def _shift_between(before: Array, after: Array, rate: Array) -> Shift:
    """The shift of this rate in which the rows tried lead from `before` to `after`."""
    rate = jnp.broadcast_to(along_rows(rate, before), before.shape)
    step = jnp.where(jnp.isfinite(after - before), after - before, 0)
    return Shift(ratio(step, Shift(1, rate).by(ROWS_TRIED), 0), rate)
