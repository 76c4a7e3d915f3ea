"""Finishing a state under a trace: from its statistics to each metric's `Outcome`."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxmetrics.core.batch import Summaries, Tally
from jaxmetrics.core.diagnostics import Note, fail_if, prefix_of
from jaxmetrics.core.finish import History, combine, finish
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.narrowing import ADVICE
from jaxmetrics.core.outcome import Outcome
from jaxmetrics.core.plan import reading_of
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming import format, marks, underflow
from jaxmetrics.streaming.format import Flag, State
from jaxmetrics.streaming.state import PlannedStream

MIXED_SCALES = "The stream was given both logits= and y_proba=, which cannot be ranked together."
FALSE_TIES = f"The stream keeps float32, which cannot tell its float64 values apart. {ADVICE}"


class FinishedLeaf(NamedTuple):
    """What one metric leaf took from the state's statistics, and what it made of that."""

    summaries: Summaries
    outcome: Outcome


def metric_outcomes(
    planned: PlannedStream, state: State, unweighted: bool = False, tie_order: int = 0
) -> list[Outcome]:
    """Each metric's result. A `tie_order` of -1 or 1 takes each histogram at an extreme."""
    is_rounded = format.has_flag(state.flags, Flag.ROUNDED)
    summaries = []
    for statistic, contents in zip(planned.statistics, state.statistics, strict=True):
        readable = statistic.blurred(contents, is_rounded) if tie_order else contents
        summaries.append(statistic.read(readable, unweighted, tie_order))
    finished = finish_leaves(planned, state, summaries, leaf_tallies(planned, state))
    return combine(planned.metrics, [leaf.outcome for leaf in finished])


def leaf_tallies(planned: PlannedStream, state: State) -> list[Tally]:
    """For each metric leaf, the rows, weight and faults that decide whether its result is valid."""
    tallies = []
    for leaf, fault, negatives in zip(
        planned.metric_leaves, planned.faults_by_leaf(state), state.negatives, strict=True
    ):
        amount = state.amounts[planned.grouping_of(leaf)]
        rows = amount.rows.value
        tallies.append(
            Tally(
                rows=rows,
                weight=amount.weight.value,
                fault=fault.reshape(rows.shape),
                copies=jnp.ones_like(rows),
                negatives=negatives,
            )
        )
    return tallies


def finish_leaves(
    planned: PlannedStream,
    state: State,
    summaries: Sequence[PyTree],
    tallies: Sequence[Tally],
    further_problems: Sequence[Note] = (),
) -> list[FinishedLeaf]:
    """Finish each metric leaf, given a summary for each statistic and a tally for each leaf."""
    history = History(
        of_logits=format.batch_flags_in(state.flags).logits,
        dtype=state.row_counts.dtype,
        is_rounded=format.has_flag(state.flags, Flag.ROUNDED),
        is_decayed=format.has_flag(state.flags, Flag.DECAYED),
    )
    shared_problems = [*further_problems, *marks.clash_notes(state.flags)]
    finished = []
    for i, (example, tally) in enumerate(zip(planned.examples, tallies, strict=True)):
        problems = [*shared_problems, *_leaf_problems(planned, state, i)]
        taken = {}
        for need, place in planned.layout.uses[i]:
            reading = reading_of(example.plan.needs[need])
            taken[need] = planned.statistics[place].take(summaries[place], reading)
        finished.append(FinishedLeaf(taken, finish(example, tally, taken, problems, history)))
    return finished


def _leaf_problems(planned: PlannedStream, state: State, leaf_index: int) -> list[Note]:
    """The conditions under which the state cannot give this metric leaf a result."""
    kind = planned.examples[leaf_index].kind
    problems = []
    sums = []
    sorts_rows = False
    for use in planned.layout.uses[leaf_index]:
        statistic = planned.statistics[use.place]
        contents = state.statistics[use.place]
        problems += [fail_if(*failure) for failure in statistic.failures(contents)]
        if statistic.sorts_rows:
            sorts_rows = True
        elif kind.has_unit:  # A tiny loss or rate is as good as 0, unlike a tiny length.
            sums.append(contents)

    if sorts_rows:
        problems.append(fail_if(format.has_flag(state.flags, Flag.HARMED), FALSE_TIES))
    has_underflowed = format.has_flag(state.flags, Flag.UNDERFLOWED)
    is_tiny = underflow.shows_in((state.amounts, sums))
    problems.append(fail_if(has_underflowed & is_tiny, underflow.MESSAGE))
    if not kind.mixes_forms:
        forms = format.batch_flags_in(state.flags)
        problems.append(fail_if(forms.logits & forms.y_proba, MIXED_SCALES))
    return problems


def approximate_metrics(planned: PlannedStream) -> list[str | None]:
    """The names of the metrics that are kept in bins."""
    layout = planned.layout
    return [
        name
        for name, uses in zip(layout.leaf_names, layout.uses, strict=True)
        if any(planned.statistics[use.place].is_approximate for use in uses)
    ]


def require_monotone(planned: PlannedStream) -> None:
    """A user's formula need not be monotone in its parts, so their bounds do not bound it."""
    metrics = dict(zip(planned.layout.names, planned.metrics, strict=True))
    for name in approximate_metrics(planned):
        if _has_formula(metrics[name]):
            raise ValueError(
                f"{prefix_of(name)}A derived metric has no error bounds. Stream its parts, "
                "which have, or pass capacity= for an exact result."
            )


def _has_formula(metric: BoundMetric) -> bool:
    if isinstance(metric.metric, Combination) and metric.metric.sees_groups:
        return True
    return any(_has_formula(part) for part in metric.parts)
