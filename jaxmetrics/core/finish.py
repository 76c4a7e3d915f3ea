"""From batches to summaries, and from summaries to outcomes, inside a trace."""

from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.batch import Batch, Summaries, Tally
from jaxmetrics.core.diagnostics import Diagnostics, Note, fail_if, in_range
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.options import NumberOption
from jaxmetrics.core.outcome import Outcome, split_notes
from jaxmetrics.core.pieces import read_batches
from jaxmetrics.core.plan import reading_of, statistic_of
from jaxmetrics.core.series import ByGroup
from jaxmetrics.core.thresholds import as_usable
from jaxmetrics.core.weight_range import weight_failures
from jaxmetrics.inputs.arguments import Arrays
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.signals import Pixels
from jaxmetrics.statistics.arithmetic import along_rows, is_float, real
from jaxmetrics.statistics.base import PyTree, Statistic, Terms
from jaxmetrics.statistics.together import summarise_all

THIRD_LABEL = (
    "A binary metric met more than one label besides the positive one. For one class against the "
    "rest, pass labels == positive."
)
TWO_SIZES = (
    "A stream cannot pool the pixels of images of several sizes. Make each pixel a row, as with "
    'x.reshape(-1), or for the mean of the images\' own scores pass average="samples".'
)


class History(NamedTuple):
    """What a stream has been through, where that bears on its results."""

    of_logits: bool | Array
    dtype: np.dtype  # In which its sums were kept.
    is_rounded: bool | Array = False  # Whether float64 scores became the nearest float32.
    is_decayed: bool | Array = False


def outcomes_of(
    metrics: Sequence[BoundMetric], arrays: Sequence[Arrays], diagnose: bool
) -> list[Outcome]:
    """Some metrics of one batch, with each statistic summarised once.

    Unless asked to `diagnose`, a single metric finds out only whether some row is bad. Some
    statistics do that for free: bad rows get a term of NaN, and the inputs are read only once.
    """
    batches = read_batches(metrics, arrays)
    shared: dict[Hashable, PyTree] = {}
    outcomes = []
    for batch in batches:
        keys = {name: batch.key(statistic_of(need)) for name, need in batch.plan.needs.items()}
        statistics = {keys[name]: statistic_of(need) for name, need in batch.plan.needs.items()}
        shared.update({batch.key(x): own for x, own in batch.known.summaries.items()})
        new = {key: (x, batch.terms(x)) for key, x in statistics.items() if key not in shared}
        is_plain = len(batches) == 1 and not (diagnose or batch.known.summaries)
        checks = batch.clean.checks if is_plain else ()
        found, fault = _summarised(list(new.values()), checks)
        shared.update(zip(new, found, strict=True))
        summaries = {
            name: statistic_of(need).take(shared[keys[name]], reading_of(need))
            for name, need in batch.plan.needs.items()
        }
        outcomes.append(finish(batch, batch.tally(fault), summaries))
    return combine(metrics, outcomes)


def _summarised(
    wanted: list[tuple[Statistic, Terms]], checks: Sequence[Check]
) -> tuple[list[PyTree], Array | None]:
    """The summaries, and the fault that the checks find, if one of the statistics can show it."""
    able = (i for i, (statistic, terms) in enumerate(wanted) if statistic.shows_nan(*terms))
    if not checks or (chosen := next(able, None)) is None:
        return summarise_all(wanted), None
    statistic, (terms, rows) = wanted[chosen]
    bad = reduce(jnp.logical_or, (check.rows for check in checks))
    marked = jax.tree.map(lambda x: jnp.where(along_rows(bad, x), jnp.nan, x), terms)
    found = summarise_all(
        [*wanted[:chosen], (statistic, Terms(marked, rows)), *wanted[chosen + 1 :]]
    )
    witness = statistic.witness(found[chosen])
    is_bad = jnp.isnan(witness).any(tuple(range(rows.groups is not None, witness.ndim)))
    return found, jnp.where(is_bad, jnp.int32(Fault.UNDIAGNOSED), 0)


def finish(
    batch: Batch,
    tally: Tally,
    summaries: Summaries,
    problems: Sequence[Note] = (),
    history: History | None = None,
) -> Outcome:
    """A leaf's outcome, group by group."""
    history = history or History(
        batch.kind.form == "logits", jnp.result_type(float), batch.precision == "rounded"
    )
    grouped, names = (
        batch.metric.num_groups is not None,
        (batch.kind.true_name, batch.kind.pred_name),
    )
    general = [*problems, *(_broken_options(batch.metric) if batch.metric.numbers else ())]
    if batch.clean.negatives or batch.kind.stream:
        general.append(fail_if(tally.negatives[0] > ~tally.negatives[1], _about_negatives(batch)))

    def of_group(
        rows: Array, weight: Array, fault: Array, copies: Array, summaries: Summaries
    ) -> Outcome:
        weight = batch.plan.weight(summaries["main"]) if batch.plan.weight else weight
        value, undefined, own = split_notes(batch.plan.apply(summaries))
        value, more = as_usable(
            batch.plan, value, history.of_logits, history.is_rounded, batch.precision == "widened"
        )
        own = [in_range(x, history.dtype, history.is_decayed) for x in own] + more
        has_weight = (rows > 0) & (weight > 0)
        notes = [*general, *(note._replace(applies=note.applies & has_weight) for note in own)]
        if is_float(weight):
            # Rows that have faded would make the others seem light.
            count = jnp.where(history.is_decayed, 1, real(rows))
            has_unit = batch.kind.has_unit
            notes = weight_failures(summaries, weight, count, history.dtype, has_unit) + notes
        errors = (note.applies.any() for note in notes if note.message.is_error)
        invalid = reduce(jnp.logical_or, errors, fault > 0)
        diagnostics = Diagnostics.of(fault, notes, names, grouped)
        return Outcome(value, undefined, invalid, rows, weight, copies, (diagnostics,))

    summaries = summaries | {k: x[: len(tally.rows)] for k, x in batch.plan.by_group.items()}
    return (jax.vmap(of_group) if grouped else of_group)(*tally[:4], summaries)


def _about_negatives(batch: Batch) -> str:
    """The error if the numbers in `Tally.negatives` are not all the same."""
    if isinstance(batch.kind, Pixels):
        return TWO_SIZES
    defaults = batch.metric.definition.defaults
    if defaults.get("average") == "binary":
        return f"{THIRD_LABEL} Check pos_label, or for several classes choose an average=."
    return f"{THIRD_LABEL} Check pos_label." if "pos_label" in defaults else THIRD_LABEL


def combine(metrics: Sequence[BoundMetric], outcomes: Sequence[Outcome]) -> list[Outcome]:
    """From the outcomes of the metrics' leaves, their own."""

    def of(metric: BoundMetric, leaves: Iterator[Outcome]) -> Outcome:
        if not isinstance(metric.metric, Combination):
            return next(leaves)
        parts, rule = [of(part, leaves) for part in metric.parts], metric.metric.combine
        return (rule if metric.num_groups is None else jax.vmap(rule))(parts)

    leaves = iter(outcomes)
    return [of(metric, leaves) for metric in metrics]


def _broken_options(metric: BoundMetric) -> list[Note]:
    """The checks on options that may have been traced, and so could not be made beforehand."""
    rules = metric.definition.rules
    return [
        fail_if(~jnp.all(rule.holds(value)), rule.requirement(name) + ".")
        for name, value in metric.numbers.items()
        if isinstance(rule := rules[name], NumberOption) and not isinstance(value, ByGroup)
    ]
