"""A stream's state under a trace: which statistics it needs, and how it starts, grows and fades."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.batch import Batch, in_floats, read_batch
from jaxmetrics.core.diagnostics import naming, prefix_of
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.inputs.call_data import Arrays, Format
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.types import INT_MIN
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.arithmetic import is_float
from jaxmetrics.statistics.base import PyTree, Statistic, Terms, in_shapes_of, map_pairs
from jaxmetrics.statistics.binned import Binned
from jaxmetrics.statistics.kept import Kept
from jaxmetrics.statistics.order import Ordered, Read, column_shape
from jaxmetrics.statistics.sums import additive_parts
from jaxmetrics.streaming import format, poisson_bootstrap
from jaxmetrics.streaming.format import Amount, Flag, Resampled, State
from jaxmetrics.streaming.layout import SortKey, StatisticUse, StreamLayout
from jaxmetrics.streaming.packing import Packing, find_packing, numbered
from jaxmetrics.streaming.poisson_bootstrap import ResampledSums
from jaxmetrics.streaming.stream_options import StreamOptions


class _Sums(NamedTuple):
    """The pairs of a state that a batch only adds to, in its order. They are added together."""

    amounts: tuple[Amount, ...]
    statistics: dict[int, PyTree]  # By their places in the state.
    resampled: ResampledSums | None


class PlannedStream:
    """A stream's metrics, planned inside one trace.

    A plan may hold tracers, so none can be kept from one trace to the next. Each trace plans the
    metrics again, for a made-up batch.

    Args:
        layout: The stream's layout.
        metrics: The stream's metrics.
        by_column: Whether each column has a weight of its own, which masked cells call for.
    """

    def __init__(
        self, layout: StreamLayout, metrics: Sequence[BoundMetric], by_column: bool = True
    ) -> None:
        self.layout = layout
        self.metrics = [in_floats(metric) for metric in metrics]
        self.metric_leaves = [leaf for metric in self.metrics for leaf in metric.leaves()]
        # The distinct numbers of groups, with 0 for none. The state has an `Amount` for each.
        self.groupings = sorted({leaf.num_groups or 0 for leaf in self.metric_leaves})
        self.examples = [self._example(i, by_column) for i in range(len(self.metric_leaves))]

    def prefix(self, leaf_index: int) -> str:
        """What an error about this metric leaf starts with."""
        return prefix_of(self.layout.leaf_names[leaf_index])

    def grouping_of(self, leaf: BoundMetric) -> int:
        """The place of this metric leaf's `Amount` in the state."""
        return self.groupings.index(leaf.num_groups or 0)

    def _example(self, leaf_index: int, by_column: bool) -> Batch:
        """Plan one metric leaf for a made-up batch of one row."""
        leaf = self.metric_leaves[leaf_index]
        batches = self.layout.batches[leaf_index]
        with naming(self.prefix(leaf_index)):
            form = leaf.definition.kind.smooth_form if "temperature" in leaf.options else None
            kind = leaf.kind(Format(form), batches)
            truth_tail, prediction_tail = kind.example()
            cells = None
            if by_column and (truth_tail or prediction_tail):
                cells = kind.cell_shape(truth_tail, prediction_tail)
            y_true, y_pred = kind.example_row()
            arrays = Arrays(
                where=None if cells is None else jnp.ones((1, *cells), bool),
                y_true=y_true,
                y_pred=y_pred,
                groups=jnp.zeros(1, jnp.int32),
                format=Format(form),
            )
            return read_batch(leaf, arrays, batches)

    @cached_property
    def _first_uses(self) -> list[tuple[int, str]]:
        """For each of the state's statistics, the first metric leaf to use it, and for what."""
        first_uses: dict[int, tuple[int, str]] = {}
        for leaf_index, uses in enumerate(self.layout.uses):
            for use in uses:
                first_uses.setdefault(use.place, (leaf_index, use.need))
        return list(first_uses.values())

    @cached_property
    def statistics(self) -> list[Statistic]:
        """The statistics of the state, in its order."""
        return [self.statistic_for(leaf_index, need) for leaf_index, need in self._first_uses]

    @cached_property
    def owners(self) -> list[int]:
        """For each statistic, the metric leaf whose reading of a batch fills it."""
        return [leaf_index for leaf_index, _ in self._first_uses]

    def statistic_for(self, leaf_index: int, need_name: str) -> Statistic:
        """The statistic by which the state keeps one need of a metric leaf."""
        example = self.examples[leaf_index]
        need = example.plan.needs[need_name]
        if not isinstance(need, Read):
            return need

        # The need is for sorted rows, so the state keeps either the rows or a histogram of them.
        ordered = need.statistic
        num_groups = example.metric.num_groups
        if self.layout.capacity:
            return Kept(ordered, num_groups, self.layout.capacity, bool(example.rows.columns))
        can_be_binned = need.bounded and ordered.temperature is None
        if self.layout.bins and can_be_binned:
            shape = () if ordered.pooled else column_shape(example.terms(ordered).values)
            return Binned(ordered, num_groups, self.layout.bins, shape)
        raise ValueError(self.prefix(leaf_index) + _ask_for_room(example, ordered, can_be_binned))

    @cached_property
    def example_terms(self) -> list[Terms]:
        """For each statistic, its terms in the made-up batch."""
        terms = []
        for statistic, owner in zip(self.statistics, self.owners, strict=True):
            example = self.examples[owner]
            clean = example.clean
            terms.append(statistic.example_terms(clean.y_true, clean.y_pred, example.rows))
        return terms

    def empty(self) -> State:
        examples = zip(self.statistics, self.example_terms, strict=True)
        statistics = [statistic.empty(*terms) for statistic, terms in examples]
        state = State(
            flags=jnp.zeros(format.FLAG_WORDS, jnp.int32),
            faults=jnp.zeros(sum(self._fault_counts()), jnp.int32),
            negatives=jnp.full((len(self.metric_leaves), 2), INT_MIN, jnp.int32),
            amounts=tuple(_empty_amount(num_groups) for num_groups in self.groupings),
            statistics=tuple(statistics),
        )
        n_resamples = self.layout.n_resamples
        if not n_resamples:
            return state
        resampled = poisson_bootstrap.empty(n_resamples, state, self.statistics, self.groupings)
        return state._replace(resampled=resampled)

    def add(self, state: State, increment: State) -> State:
        """The state after a batch, whose summary is `increment`."""
        old_sums = self.sums_in(state)
        sums = self.layout.packing.add(old_sums, in_shapes_of(old_sums, self.sums_in(increment)))
        statistics = []
        for place, statistic in enumerate(self.statistics):
            if place in sums.statistics:
                statistics.append(sums.statistics[place])
            else:
                statistics.append(
                    statistic.add(state.statistics[place], increment.statistics[place])
                )
        resampled = None
        if sums.resampled is not None:
            resampled = poisson_bootstrap.add(
                self.statistics, state, increment, sums.resampled, self.layout.draw
            )
        return _combine_states(state, increment, sums.amounts, tuple(statistics), resampled)

    def sums_in(self, state: State) -> _Sums:
        resampled = None
        if state.resampled is not None:
            resampled = poisson_bootstrap.sums_in(self.statistics, state.resampled)
        return _Sums(state.amounts, additive_parts(self.statistics, state.statistics), resampled)

    def merge(self, a: State, b: State) -> State:
        resampled = None
        if a.resampled is not None:
            resampled = poisson_bootstrap.merge(self.statistics, a, b, self.layout.has_own_ids)
        parts = zip(self.statistics, a.statistics, b.statistics, strict=True)
        statistics = tuple(statistic.merge(x, y) for statistic, x, y in parts)
        amounts = map_pairs(Pair.plus, a.amounts, b.amounts)
        return _combine_states(a, b, amounts, statistics, resampled)

    def decay(self, state: State, factor: Array) -> State:
        """The state with all its weight multiplied by the factor."""
        for example in self.examples:
            if example.kind.counts_rows:
                raise ValueError(f"{example.metric.name} cannot decay: it counts whole rows.")
        statistics = []
        for statistic, owner, old in zip(
            self.statistics, self.owners, state.statistics, strict=True
        ):
            with naming(f"{self.prefix(owner)}{self.metric_leaves[owner].name} cannot decay: "):
                statistics.append(statistic.decay(old, factor))

        flags = format.without_flags(state.flags, Flag.UNDERFLOWED)
        flags = format.with_flags(flags, Flag.DECAYED)
        flags = format.with_flags(flags, Flag.WEIGHTED)
        is_valid_factor = (factor >= 0) & (factor <= 1)
        faults = jnp.where(is_valid_factor, state.faults, jnp.int32(Fault.BAD_DECAY))
        amounts = tuple(_decay_amount(amount, factor) for amount in state.amounts)
        resampled = None
        if state.resampled is not None:
            resampled = poisson_bootstrap.decay(self.statistics, state.resampled, factor)
        return state._replace(
            flags=flags,
            faults=faults,
            amounts=amounts,
            statistics=tuple(statistics),
            resampled=resampled,
        )

    def faults_by_leaf(self, state: State) -> list[Array]:
        """Split the state's faults into those of each metric leaf."""
        ends = np.cumsum(self._fault_counts())
        return jnp.split(state.faults, ends[:-1], axis=-1)

    def _fault_counts(self) -> list[int]:
        """Each metric leaf has a fault code for each of its groups."""
        return [leaf.num_groups or 1 for leaf in self.metric_leaves]


def _ask_for_room(example: Batch, ordered: Ordered, can_be_binned: bool) -> str:
    """The message for a metric that needs sorted rows, in a stream that has no room for them."""
    name = example.metric.name
    if example.kind.has_own_labels:
        return (
            f"{name} needs num_classes= for a table of counts, or for any labels capacity=, the "
            "most rows to keep."
        )
    remedy = (
        f"{name} depends on the order of all {ordered.row_name}. Pass capacity=, the most "
        f"{ordered.row_name} to keep, for the exact result"
    )
    if can_be_binned:
        return f"{remedy}, or bins= for constant memory and a bounded error."
    return f"{remedy}. A histogram cannot bound it, so bins= does not apply."


def _empty_amount(num_groups: int) -> Amount:
    zero = Pair.of(jnp.zeros((num_groups,) if num_groups else ()))
    return Amount(rows=zero, weight=zero)


def _decay_amount(amount: Amount, factor: Array) -> Amount:
    """A weight near underflow counts as none, because smaller sums beside it would be 0 first."""
    weight = amount.weight.times(factor)
    least = float(jnp.finfo(weight.high.dtype).tiny) ** 0.5
    faded = Pair(*(jnp.where(weight.high < least, 0, part) for part in weight))
    return amount._replace(weight=faded)


def _combine_states(
    a: State,
    b: State,
    amounts: tuple[Amount, ...],
    statistics: tuple[PyTree, ...],
    resampled: Resampled | None,
) -> State:
    """Join the parts of two states that an update and a merge treat alike."""
    return State(
        flags=format.merge_flags(a.flags, b.flags),
        faults=jnp.maximum(a.faults, b.faults),
        negatives=jnp.maximum(a.negatives, b.negatives),
        amounts=amounts,
        statistics=statistics,
        resampled=resampled,
    )


def find_layout(options: StreamOptions, metrics: Sequence[BoundMetric]) -> StreamLayout:
    """Find the statistics that these frozen metrics need, each once, and so the state's shape."""
    layout = _layout_before_planning(options, metrics)

    # Metrics can be planned only under a trace, which returns nothing but arrays.
    def plan() -> None:
        nonlocal layout
        planned = PlannedStream(layout, metrics)
        planned.layout = layout._replace(uses=_find_uses(planned))
        statistics = planned.statistics
        by_value = [i for i, statistic in enumerate(statistics) if statistic.goes_by_value]
        layout = planned.layout._replace(
            planned_packing=_plan_packing(planned, options.is_packed),
            by_value=frozenset(by_value),
            sort_keys=_find_sort_keys(statistics),
        )

    jax.eval_shape(plan)
    return layout


def _plan_packing(planned: PlannedStream, is_packed: bool) -> Packing:
    """Statistics that have gradients are packed only if there is just one.

    The gradient of one would otherwise pass a zero back through the others, and where such a term
    is infinite that gives NaN.
    """
    state = planned.empty()
    places = numbered(jax.tree.structure(state))
    sums = planned.sums_in(places)
    if not is_packed:
        return find_packing(state, sums, kept_apart=sums)
    with_gradients = [
        place
        for place, terms in enumerate(planned.example_terms)
        if any(map(is_float, jax.tree.leaves(terms.values)))
    ]
    kept_apart = []
    if len(with_gradients) > 1:
        kept_apart = [places.statistics[place] for place in with_gradients]
        if places.resampled is not None:
            kept_apart += [places.resampled.statistics[place] for place in with_gradients]
    return find_packing(state, sums, kept_apart)


def _layout_before_planning(options: StreamOptions, metrics: Sequence[BoundMetric]) -> StreamLayout:
    batches = options.batches._replace(has_room=bool(options.capacity))
    may_keep_items = batches.has_room and not (batches.num_classes or batches.multilabel)
    leaf_names = []
    leaf_batches = []
    for name, metric in zip(options.names, metrics, strict=True):
        for is_averaged in _averages_groups(metric):
            leaf_names.append(name)
            leaf_batches.append(batches._replace(long_table=is_averaged and may_keep_items))
    return StreamLayout(
        names=options.names,
        leaf_names=tuple(leaf_names),
        batches=tuple(leaf_batches),
        capacity=options.capacity,
        bins=options.bins,
        n_resamples=options.n_resamples,
    )


def _averages_groups(metric: BoundMetric, is_inside_average: bool = False) -> Iterator[bool]:
    """For each leaf of the metric, whether it has groups whose results are averaged."""
    if not isinstance(metric.metric, Combination):
        yield is_inside_average and metric.num_groups is not None
        return
    for part in metric.parts:
        yield from _averages_groups(part, is_inside_average or not metric.metric.sees_groups)


def _find_uses(planned: PlannedStream) -> tuple[tuple[StatisticUse, ...], ...]:
    """Number the statistics in their stored order. Equal ones share a place."""
    places: dict[Hashable, int] = {}
    uses_by_leaf = []
    for leaf_index, example in enumerate(planned.examples):
        uses = []
        for need in sorted(example.plan.needs, key=format.place_of_need):
            sharing_key = example.key(planned.statistic_for(leaf_index, need))
            uses.append(StatisticUse(need, places.setdefault(sharing_key, len(places))))
        uses_by_leaf.append(tuple(uses))
    return tuple(uses_by_leaf)


def _find_sort_keys(statistics: Sequence[Statistic]) -> tuple[SortKey, ...]:
    sort_keys = []
    for place, statistic in enumerate(statistics):
        if isinstance(statistic, Kept):
            sort_keys += [SortKey(place, term) for term in range(statistic.term.keys)]
    return tuple(sort_keys)
