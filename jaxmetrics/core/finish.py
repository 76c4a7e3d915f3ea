"""Inside a trace: summarises each batch, and finishes the summaries into an `Outcome`."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.batch import Batch, Summaries, Tally
from jaxmetrics.core.diagnostics import Diagnostics, Note, decide_squares, fail_if
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.options import NumberOption
from jaxmetrics.core.outcome import Outcome, split_notes
from jaxmetrics.core.pieces import read_batches
from jaxmetrics.core.plan import reading_of, statistic_of
from jaxmetrics.core.series_option import ByGroup
from jaxmetrics.core.usable_thresholds import with_usable_thresholds
from jaxmetrics.core.weight_range import weight_failures
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.statistics.arithmetic import along_rows, is_float, real
from jaxmetrics.statistics.base import PyTree, Statistic, Terms
from jaxmetrics.statistics.together import summarise_all

THIRD_LABEL = (
    "A binary metric met more than one label besides the positive one. For one class against the "
    "rest, pass labels == positive."
)


class History(NamedTuple):
    """What a stream has been through, where that bears on its results."""

    of_logits: bool | Array  # Whether its predictions were logits.
    dtype: np.dtype  # The type in which its sums were kept.
    is_rounded: bool | Array = False  # Whether float64 scores became the nearest float32.
    is_decayed: bool | Array = False


def outcomes_of(
    metrics: Sequence[BoundMetric], arrays: Sequence[Arrays], diagnose: bool
) -> list[Outcome]:
    """The outcome of each metric on one call's arrays. A shared statistic is summarised once.

    Unless asked to `diagnose`, a single metric finds out only whether some row is bad. Some
    statistics do that for free: bad rows get a term of NaN, and the inputs are read only once.
    """
    batches = read_batches(metrics, arrays)
    may_mark_bad_rows = len(batches) == 1 and not diagnose
    shared: dict[Hashable, PyTree] = {}
    outcomes = []
    for batch in batches:
        fault = _add_summaries(shared, batch, may_mark_bad_rows)
        summaries = {}
        for name, need in batch.plan.needs.items():
            statistic = statistic_of(need)
            summaries[name] = statistic.take(shared[batch.key(statistic)], reading_of(need))
        outcomes.append(finish(batch, batch.tally(fault), summaries))
    return combine(metrics, outcomes)


def _add_summaries(
    shared: dict[Hashable, PyTree], batch: Batch, may_mark_bad_rows: bool
) -> Array | None:
    """Add the summaries that the batch needs and `shared` lacks.

    Returns the rows' fault if one of the summaries has shown it, and otherwise None.
    """
    for statistic, summary in batch.from_pieces.summaries.items():
        shared[batch.key(statistic)] = summary
    needed = {batch.key(x): x for x in map(statistic_of, batch.plan.needs.values())}
    missing = {key: (x, batch.terms(x)) for key, x in needed.items() if key not in shared}
    wanted = list(missing.values())
    if may_mark_bad_rows and batch.clean.checks and not batch.from_pieces.summaries:
        summaries, fault = _summarise_marking_bad_rows(wanted, batch.clean.checks)
    else:
        summaries = summarise_all(wanted)
        fault = None
    shared.update(zip(missing, summaries, strict=True))
    return fault


def _summarise_marking_bad_rows(
    wanted: list[tuple[Statistic, Terms]], checks: Sequence[Check]
) -> tuple[list[PyTree], Array | None]:
    """The summaries, and the fault that the checks find, if one of the statistics can show it."""
    able = (index for index, (statistic, terms) in enumerate(wanted) if statistic.shows_nan(*terms))
    chosen = next(able, None)
    if chosen is None:
        return summarise_all(wanted), None
    statistic, (values, rows) = wanted[chosen]
    is_bad_row = reduce(jnp.logical_or, (check.rows for check in checks))
    marked = jax.tree.map(lambda x: jnp.where(along_rows(is_bad_row, x), jnp.nan, x), values)
    with_marks = list(wanted)
    with_marks[chosen] = (statistic, Terms(marked, rows))
    summaries = summarise_all(with_marks)

    witness = statistic.witness(summaries[chosen])
    first_axis_in_group = 0 if rows.groups is None else 1
    has_bad_row = jnp.isnan(witness).any(tuple(range(first_axis_in_group, witness.ndim)))
    return summaries, jnp.where(has_bad_row, jnp.int32(Fault.UNDIAGNOSED), 0)


def finish(
    batch: Batch,
    tally: Tally,
    summaries: Summaries,
    problems: Sequence[Note] = (),
    history: History | None = None,
) -> Outcome:
    """A leaf's outcome, group by group.

    `problems` are the caller's notes, which apply to every group. Only a stream has a `history`.
    """
    if history is None:
        history = History(
            of_logits=batch.kind.form == "logits",
            dtype=jnp.result_type(float),
            is_rounded=batch.precision == "rounded",
        )
    common_notes = [*problems, *_option_failures(batch.metric)]
    if batch.clean.negatives or batch.kind.stream:
        negatives_differ = tally.negatives[0] > ~tally.negatives[1]
        common_notes.append(fail_if(negatives_differ, _about_negatives(batch)))
    # An array that the plan gives by group may have spare entries at its end.
    by_group = {name: array[: len(tally.rows)] for name, array in batch.plan.by_group.items()}

    finish_group = partial(_finish_group, batch, history, common_notes)
    each_group = finish_group if batch.metric.num_groups is None else jax.vmap(finish_group)
    summaries = batch.plan.join(summaries) | by_group
    return each_group(tally.rows, tally.weight, tally.fault, tally.copies, summaries)


def _finish_group(
    batch: Batch,
    history: History,
    common_notes: list[Note],
    rows: Array,
    weight: Array,
    fault: Array,
    copies: Array,
    summaries: Summaries,
) -> Outcome:
    """The outcome of one group, or of all rows if there are no groups."""
    if batch.plan.weight is not None:
        weight = batch.plan.weight(summaries["main"])
    value, undefined, value_notes = _apply_plan(batch, history, summaries)
    # What a finish says of an empty group is no news, because its result is NaN anyway.
    has_weight = (rows > 0) & (weight > 0)
    value_notes = [note._replace(applies=note.applies & has_weight) for note in value_notes]
    weight_notes = []
    if is_float(weight):
        # Rows that have faded would make the others seem light.
        count = jnp.where(history.is_decayed, 1, real(rows))
        weight_notes = weight_failures(summaries, weight, count, history.dtype, batch.kind.has_unit)
    notes = [*weight_notes, *common_notes, *value_notes]

    errors = (note.applies.any() for note in notes if note.message.is_error)
    invalid = reduce(jnp.logical_or, errors, fault > 0)
    names = (batch.kind.true_name, batch.kind.pred_name)
    diagnostics = Diagnostics.from_notes_and_fault(
        fault, notes, names, grouped=batch.metric.num_groups is not None
    )
    return Outcome(
        value=value,
        undefined=undefined,
        invalid=invalid,
        rows=rows,
        weight=weight,
        copies=copies,
        diagnostics=(diagnostics,),
    )


def _apply_plan(
    batch: Batch, history: History, summaries: Summaries
) -> tuple[PyTree, PyTree, list[Note]]:
    """The value of the plan's finish, how far each entry is undefined, and the notes about it."""
    value, undefined, notes = split_notes(batch.plan.apply(summaries))
    value, threshold_notes = with_usable_thresholds(
        batch.plan,
        value,
        of_logits=history.of_logits,
        is_rounded=history.is_rounded,
        in_float32=batch.precision == "widened",
    )
    notes = [decide_squares(note, history.dtype, history.is_decayed) for note in notes]
    return value, undefined, notes + threshold_notes


def _about_negatives(batch: Batch) -> str:
    """The error if the numbers in `Tally.negatives` are not all the same."""
    if batch.kind.mismatch_message is not None:
        return batch.kind.mismatch_message
    defaults = batch.metric.definition.defaults
    if defaults.get("average") == "binary":
        return f"{THIRD_LABEL} Check pos_label, or for several classes choose an average=."
    return f"{THIRD_LABEL} Check pos_label." if "pos_label" in defaults else THIRD_LABEL


def _option_failures(metric: BoundMetric) -> list[Note]:
    """The checks on options that may have been traced, and so could not be made beforehand."""
    notes = []
    for name, value in metric.numbers.items():
        rule = metric.definition.rules[name]
        if isinstance(rule, NumberOption) and not isinstance(value, ByGroup):
            notes.append(fail_if(~jnp.all(rule.holds(value)), rule.requirement(name) + "."))
    return notes


def combine(metrics: Sequence[BoundMetric], outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The outcome of each metric, from the outcomes of all their leaves in order."""
    leaf_outcomes = iter(outcomes)
    return [_outcome_of(metric, leaf_outcomes) for metric in metrics]


def _outcome_of(metric: BoundMetric, leaf_outcomes: Iterator[Outcome]) -> Outcome:
    if not isinstance(metric.metric, Combination):
        return next(leaf_outcomes)
    return combine_parts(metric, [_outcome_of(part, leaf_outcomes) for part in metric.parts])


def combine_parts(metric: BoundMetric, parts: list[Outcome]) -> Outcome:
    """The outcome of a metric that is made of others, from theirs."""
    assert isinstance(metric.metric, Combination)
    rule = metric.metric.combine
    return rule(parts) if metric.num_groups is None else jax.vmap(rule)(parts)
