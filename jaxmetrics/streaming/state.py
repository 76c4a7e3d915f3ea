"""A stream's state, and the traced steps over it."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef

from jaxmetrics.core.batch import (
    Batch,
    Summaries,
    Tally,
    in_floats,
    read_batch,
)
from jaxmetrics.core.diagnostics import Note, fail_if, naming, prefix_of
from jaxmetrics.core.finish import History, combine, finish
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.outcome import Outcome
from jaxmetrics.core.pieces import in_pieces
from jaxmetrics.core.plan import Need, reading_of, statistic_of
from jaxmetrics.core.precision import ADVICE
from jaxmetrics.inputs.arguments import Arrays, Format, first_array
from jaxmetrics.inputs.faults import Fault, exact_as_float
from jaxmetrics.inputs.kind import Batches
from jaxmetrics.inputs.linear import is_linear
from jaxmetrics.inputs.types import INT_MIN
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.base import PyTree, Statistic, map_pairs
from jaxmetrics.statistics.binned import Binned
from jaxmetrics.statistics.kept import Kept
from jaxmetrics.statistics.order import Read, column_shape
from jaxmetrics.streaming import format, marks, resampled, underflow
from jaxmetrics.streaming.format import Amount, Flag, Resampled, State
from jaxmetrics.streaming.resampled import Sampling

MIXED_SCALES = "The stream was given both logits= and y_proba=, which cannot be ranked together."
FALSE_TIES = f"The stream keeps float32, which cannot tell its float64 values apart. {ADVICE}"


class Layout(NamedTuple):
    """What a stream's programs are compiled for. A *member* is one leaf of one of its metrics."""

    names: tuple[str | None, ...]  # Of the metrics.
    members: tuple[str | None, ...]  # The name of each one's metric.
    batches: tuple[Batches, ...]  # For each member.
    capacity: int | None
    bins: int | None
    n_resamples: int | None
    # For each member, which of the state's statistics serves each of its needs.
    uses: tuple[tuple[tuple[str, int], ...], ...] = ()
    structure: PyTreeDef | None = None
    by_value: frozenset[int] = frozenset()  # The kept statistics that use more than their order.
    keys: tuple[tuple[int, int], ...] = ()  # Each statistic and term by which kept rows are sorted.


def arrange(
    names: tuple[str | None, ...],
    metrics: Sequence[BoundMetric],
    batches: Batches,
    capacity: int | None,
    bins: int | None,
    n_resamples: int | None,
) -> Layout:
    """Find the statistics that frozen metrics need, each once."""
    keeps_items = bool(capacity) and not (batches.num_classes or batches.multilabel)
    members = [
        (name, batches._replace(long_table=averaged and keeps_items, has_room=bool(capacity)))
        for name, metric in zip(names, metrics, strict=True)
        for averaged in _averaged(metric, False)
    ]
    layout = Layout(
        names,
        tuple(x for x, _ in members),
        tuple(x for _, x in members),
        capacity,
        bins,
        n_resamples,
    )

    def empty() -> State:
        nonlocal layout
        planned, found = Planned(layout, metrics), dict[Hashable, int]()
        uses = [
            tuple(
                (need, found.setdefault(batch.key(planned.holding(i, need)), len(found)))
                for need in sorted(batch.plan.needs, key=format.place_of_need)
            )
            for i, batch in enumerate(planned.examples)
        ]
        planned.layout = layout = layout._replace(uses=tuple(uses))
        by_value = frozenset(i for i, (x, _) in enumerate(planned.held) if x.goes_by_value)
        keys = tuple(
            (place, term)
            for place, statistic in enumerate(planned.statistics)
            if isinstance(statistic, Kept)
            for term in range(statistic.term.keys)
        )
        layout = layout._replace(by_value=by_value, keys=keys)
        return planned.empty()

    structure = jax.tree.structure(jax.eval_shape(empty))
    return layout._replace(structure=structure)


class Planned:
    """A stream's metrics inside one trace. Their plans may hold tracers, so none is kept longer.

    With `by_column`, each column has a weight of its own, which masked cells call for.
    """

    def __init__(
        self, layout: Layout, metrics: Sequence[BoundMetric], by_column: bool = True
    ) -> None:
        self.layout, self.metrics = layout, list(map(in_floats, metrics))
        self.leaves = [leaf for metric in self.metrics for leaf in metric.leaves()]
        self.groupings = sorted({leaf.num_groups or 0 for leaf in self.leaves})
        self.examples = [self._example(i, by_column) for i in range(len(self.leaves))]

    def _example(self, member: int, by_column: bool) -> Batch:
        """The member, planned for a made-up batch."""
        leaf, batches = self.leaves[member], self.layout.batches[member]
        with naming(prefix_of(self.layout.members[member])):
            format = Format(
                leaf.definition.kind.smooth_form if "temperature" in leaf.options else None
            )
            kind = leaf.kind(format, batches)
            tails = kind.example()
            cells = kind.cell_shape(*tails) if by_column and any(tails) else None
            where = None if cells is None else jnp.ones((1, *cells), bool)
            truth, pred = (jnp.zeros((1, *tail), float) for tail in tails)
            arrays = Arrays(truth, pred, None, where, jnp.zeros(1, jnp.int32), None, format)
            return read_batch(leaf, arrays, batches)

    @cached_property
    def held(self) -> list[tuple[Statistic, int]]:
        """Each statistic of the state, and the member whose reading of a batch fills it."""
        first: dict[int, tuple[int, str]] = {}
        for member, uses in enumerate(self.layout.uses):
            for need, place in uses:
                first.setdefault(place, (member, need))
        return [(self.holding(member, need), member) for member, need in first.values()]

    @property
    def statistics(self) -> list[Statistic]:
        return [statistic for statistic, _ in self.held]

    def holding(self, member: int, name: str) -> Statistic:
        """The statistic by which the state keeps one need of a member."""
        batch, capacity, bins = self.examples[member], self.layout.capacity, self.layout.bins
        if not isinstance(need := batch.plan.needs[name], Read):
            return need
        ordered, num_groups = need.statistic, batch.metric.num_groups
        if capacity:
            return Kept(ordered, num_groups, capacity, bool(batch.rows.columns))
        bounded = need.bounded and ordered.temperature is None
        if bins and bounded:
            shape = () if ordered.pooled else column_shape(batch.terms(ordered).values)
            return Binned(ordered, num_groups, bins, shape)
        if batch.kind.has_own_labels:
            raise ValueError(
                f"{prefix_of(self.layout.members[member])}{batch.metric.name} needs num_classes= "
                "for a table of counts, or for any labels capacity=, the most rows to keep."
            )
        raise ValueError(
            f"{prefix_of(self.layout.members[member])}{batch.metric.name} depends on the order of "
            "all rows. Pass capacity=, the most rows to keep, for the exact result"
            + (
                ", or bins= for constant memory and a bounded error."
                if bounded
                else ". A histogram cannot bound it, so bins= does not apply."
            )
        )

    def empty(self) -> State:
        statistics = []
        for statistic, owner in self.held:
            clean, rows = self.examples[owner].clean, self.examples[owner].rows
            statistics.append(statistic.empty(*statistic.example_terms(*clean[:2], rows)))
        nothing = [Pair.of(jnp.zeros((count,) if count else ())) for count in self.groupings]
        plain = State(
            jnp.zeros(format.FLAG_WORDS, jnp.int32),
            jnp.zeros(sum(leaf.num_groups or 1 for leaf in self.leaves), jnp.int32),
            jnp.full((len(self.leaves), 2), INT_MIN, jnp.int32),
            tuple(Amount(zero, zero) for zero in nothing),
            tuple(statistics),
        )
        if not (count := self.layout.n_resamples):
            return plain
        return plain._replace(
            resampled=resampled.empty(count, plain, self.statistics, self.groupings)
        )

    def read(self, arrays: Sequence[Arrays]) -> list[Batch]:
        """Each member's reading of a batch, which must fit the state."""
        batches = []
        for i, (leaf, example) in enumerate(zip(self.leaves, self.examples, strict=True)):
            with naming(prefix_of(self.layout.members[i])):
                batch = read_batch(leaf, arrays[leaf.source], self.layout.batches[i])
                if _footprint(batch) != _footprint(example):
                    raise ValueError(
                        f"A prediction of shape {first_array(arrays[leaf.source].y_pred).shape} "
                        "does not fit what the stream was made for. Describe the batches with "
                        "num_classes=, and with multilabel=True if they are multilabel."
                    )
                batches.append(batch)
        return list(map(_with_width_checks, in_pieces(batches, arrays)))

    def increment(self, arrays: Sequence[Arrays], sampling: Sampling | None) -> State:
        """What a batch adds to a state."""
        batches = self.read(arrays)
        tallies, weighted = [batch.tally() for batch in batches], batches[0].is_weighted()
        form = arrays[0].format.form
        seen = format.BatchFlags(weighted, form == "logits", form == "y_proba")
        by_grouping = {x.metric.num_groups or 0: t for x, t in zip(batches, tallies, strict=True)}
        is_rounded = arrays[0].format.precision == "rounded" and bool(
            self.layout.capacity or self.layout.bins
        )
        flags = Flag.ROUNDED if is_rounded else format.NO_FLAG
        drawn = None
        if sampling is not None and (count := self.layout.n_resamples):
            terms = [(x, owner, batches[owner].terms(x)) for x, owner in self.held]
            for x, owner, _ in terms:
                x.require_by_row(*batches[owner].clean[:2], batches[owner].rows)
            entries = (*first_array(arrays[0].y_pred).shape, 1)[0]
            truth = None if is_linear(arrays[0].y_true) else batches[0].clean.y_true
            drawn = resampled.increment(count, batches, terms, sampling, max(entries, 1), truth)
        return State(
            format.pack_batch_flags(seen, flags, tallies[0].rows.max()),
            jnp.concatenate([tally.fault.ravel() for tally in tallies]),
            jnp.stack([tally.negatives for tally in tallies]),
            tuple(Amount(*map(Pair.of, by_grouping[count][:2])) for count in self.groupings),
            tuple(batches[owner].increment(x) for x, owner in self.held),
            drawn,
        )

    def add(self, state: State, increment: State) -> State:
        both = zip(self.held, state.statistics, increment.statistics, strict=True)
        drawn = state.resampled and resampled.add(self.statistics, state, increment)
        return _joined(state, increment, tuple(x.add(old, new) for (x, _), old, new in both), drawn)

    def merge(self, a: State, b: State) -> State:
        both = zip(self.held, a.statistics, b.statistics, strict=True)
        drawn = a.resampled and resampled.merge(self.statistics, a, b)
        return _joined(a, b, tuple(statistic.merge(x, y) for (statistic, _), x, y in both), drawn)

    def decay(self, state: State, factor: Array) -> State:
        statistics = []
        for batch in self.examples:
            if batch.kind.counts_rows:
                raise ValueError(f"{batch.metric.name} cannot decay: it counts whole rows.")
        for (statistic, owner), old in zip(self.held, state.statistics, strict=True):
            with naming(
                f"{prefix_of(self.layout.members[owner])}{self.leaves[owner].name} cannot decay: "
            ):
                statistics.append(statistic.decay(old, factor))
        return State(
            format.with_flags(
                format.without_flags(state.flags, Flag.UNDERFLOWED), Flag.DECAYED | Flag.WEIGHTED
            ),
            jnp.where((factor >= 0) & (factor <= 1), state.faults, jnp.int32(Fault.BAD_DECAY)),
            state.negatives,
            tuple(x._replace(weight=_faded(x.weight.times(factor))) for x in state.amounts),
            tuple(statistics),
            state.resampled and resampled.decay(self.statistics, state.resampled, factor),
        )

    def faults_by_member(self, state: State) -> list[Array]:
        ends = np.cumsum([leaf.num_groups or 1 for leaf in self.leaves])
        return jnp.split(state.faults, ends[:-1], axis=-1)

    def outcomes(self, state: State, unweighted: bool, tie_order: int) -> list[Outcome]:
        """Each metric's result. `tie_order` at -1 or 1 takes each histogram at an extreme."""
        rounded = format.has_flag(state.flags, Flag.ROUNDED)
        summaries = [
            x.read(x.blurred(own, rounded) if tie_order else own, unweighted, tie_order)
            for x, own in zip(self.statistics, state.statistics, strict=True)
        ]
        return combine(
            self.metrics, [x for _, x in self.of_leaves(state, summaries, self.tallies(state))]
        )

    def tallies(self, state: State) -> list[Tally]:
        found = []
        for leaf, fault, negatives in zip(
            self.leaves, self.faults_by_member(state), state.negatives, strict=True
        ):
            rows, weight = (
                x.value for x in state.amounts[self.groupings.index(leaf.num_groups or 0)]
            )
            found.append(
                Tally(rows, weight, fault.reshape(rows.shape), jnp.ones_like(rows), negatives)
            )
        return found

    def of_leaves(
        self, state: State, summaries: Sequence[PyTree], tallies: Sequence[Tally], *more: Note
    ) -> list[tuple[Summaries, Outcome]]:
        """What each member takes of the statistics' summaries, and its outcome."""
        held, seen = self.statistics, format.batch_flags_in(state.flags)
        rounded, harmed, decayed = (
            format.has_flag(state.flags, x) for x in (Flag.ROUNDED, Flag.HARMED, Flag.DECAYED)
        )
        history, found = (
            History(seen.logits, state.amounts[0].rows.high.dtype, rounded, decayed),
            [],
        )
        clashes = marks.clash_notes(state.flags)
        has_underflowed = format.has_flag(state.flags, Flag.UNDERFLOWED)
        for batch, uses, tally in zip(self.examples, self.layout.uses, tallies, strict=True):
            failures = (x for _, i in uses for x in held[i].failures(state.statistics[i]))
            problems = [*more, *clashes, *(fail_if(*x) for x in failures)]
            if any(held[i].sorts_rows for _, i in uses):
                problems.append(fail_if(harmed, FALSE_TIES))
            sums = [state.statistics[i] for _, i in uses if not held[i].sorts_rows]
            is_tiny = underflow.shows_in((state.amounts, sums if batch.kind.has_unit else ()))
            problems.append(fail_if(has_underflowed & is_tiny, underflow.MESSAGE))
            if not batch.kind.mixes_forms:
                problems.append(fail_if(seen.logits & seen.y_proba, MIXED_SCALES))
            own = {
                name: held[i].take(summaries[i], reading_of(batch.plan.needs[name]))
                for name, i in uses
            }
            found.append((own, finish(batch, tally, own, problems, history)))
        return found

    def require_monotone(self) -> None:
        """A user's formula need not be monotone in its parts, so their bounds do not bound it."""
        formulas = [
            x for x, m in zip(self.layout.names, self.metrics, strict=True) if _has_formula(m)
        ]
        for name, uses in zip(self.layout.members, self.layout.uses, strict=True):
            if name in formulas and any(self.held[i][0].is_approximate for _, i in uses):
                raise ValueError(
                    f"{prefix_of(name)}A derived metric has no error bounds. Stream its parts, "
                    "which have, or pass capacity= for an exact result."
                )


def _averaged(metric: BoundMetric, averaged: bool) -> Iterator[bool]:
    """For each leaf, whether its groups are averaged."""
    if not isinstance(metric.metric, Combination):
        yield averaged and metric.num_groups is not None
        return
    for part in metric.parts:
        yield from _averaged(part, averaged or not metric.metric.sees_groups)


def _has_formula(metric: BoundMetric) -> bool:
    own = isinstance(metric.metric, Combination) and metric.metric.sees_groups
    return own or any(map(_has_formula, metric.parts))


def _joined(a: State, b: State, statistics: tuple[PyTree, ...], drawn: Resampled | None) -> State:
    return State(
        format.merge_flags(a.flags, b.flags),
        jnp.maximum(a.faults, b.faults),
        jnp.maximum(a.negatives, b.negatives),
        map_pairs(Pair.plus, a.amounts, b.amounts),
        statistics,
        drawn,
    )


def _with_width_checks(batch: Batch) -> Batch:
    """A state keeps the values to be sorted as floats, which must not make two integers equal."""
    checks = list(batch.clean.checks)
    for need in batch.plan.needs.values():
        if isinstance(need, Read):
            keys = batch.terms(need.statistic).values[: need.statistic.keys]
            checks += [check for x in keys for check in exact_as_float(x)]
    return batch._replace(clean=batch.clean._replace(checks=checks))


def _footprint(batch: Batch) -> list[object]:
    """What must be the same for two batches to go into one state."""

    def shapes(need: Need) -> object:
        rows = replace(batch.rows.whole(), weight=None)
        terms = statistic_of(need).example_terms(*batch.clean[:2], rows)
        if isinstance(need, Read):
            return need.statistic, [x.shape[1:] for x in terms.values]
        return need, [x.shape for x in jax.tree.leaves(jax.eval_shape(need.summarise, *terms))]

    return [(name, shapes(need)) for name, need in batch.plan.needs.items()]


def _faded(weight: Pair) -> Pair:
    """A weight near underflow counts as none, because smaller sums beside it would be 0 first."""
    least = float(jnp.finfo(weight.high.dtype).tiny) ** 0.5
    return Pair(*(jnp.where(weight.high < least, 0, x) for x in weight))
