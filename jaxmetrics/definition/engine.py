"""The traced steps of every metric: read a batch, summarise it, and finish."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.faults import Check, Fault
from jaxmetrics.definition.layout import Data, flatten
from jaxmetrics.definition.notes import collecting, fail_if
from jaxmetrics.definition.options import Numeric
from jaxmetrics.definition.outcome import Outcome, Status, spoil
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.base import INT_MIN, Batch, Context, Setting, within
from jaxmetrics.definition.recipe import Recipe
from jaxmetrics.statistics.arithmetic import along_rows, real
from jaxmetrics.statistics.base import Statistic
from jaxmetrics.statistics.order import Read
from jaxmetrics.statistics.rows import Rows
from jaxmetrics.statistics.sums import Mean


class Tally(NamedTuple):
    """What decides whether a result is valid. All but `negatives` go by group."""

    rows: Array
    weight: Array
    fault: Array
    negatives: Array  # The greatest non-positive label, and the complement of the least.


class Job(NamedTuple):
    """One metric with one batch, read and planned."""

    recipe: Recipe
    context: Context
    plan: Plan
    batch: Batch
    rows: Rows
    stray: Array | None  # Whether a row's group is out of range, which spoils every group.

    def terms(self, statistic: Statistic) -> Any:
        return statistic.term(self.batch.y_true, self.batch.y_pred)

    def bad_rows(self) -> Array:
        """The rows with any fault, absent ones too."""
        flags = (check.rows for check in self.batch.checks)
        return reduce(jnp.logical_or, flags, jnp.zeros(self.rows.size, bool))

    def row_faults(self) -> Array:
        codes = (jnp.where(c.rows, jnp.int32(c.fault), 0) for c in self.batch.checks)
        return reduce(jnp.maximum, codes, jnp.zeros(self.rows.size, jnp.int32))

    def tally(self, fault: Array | None = None) -> Tally:
        rows = self.rows
        if fault is None:
            fault = self._fault() if self.batch.checks else jnp.zeros_like(rows.count())
        if self.stray is not None:
            fault = jnp.where(self.stray, jnp.int32(Fault.BAD_GROUP), fault)
        negatives = jnp.full(2, INT_MIN, jnp.int32)
        for labels, is_negative in self.batch.negatives:
            among = rows.ungrouped().only(is_negative)
            negatives = jnp.maximum(negatives, jnp.stack([among.max(labels), among.max(~labels)]))
        return Tally(rows.count(), rows.mass(), fault, negatives)

    def _fault(self) -> Array:
        return jnp.maximum(self.rows.max(self.row_faults()), 0)


def make_job(
    recipe: Recipe, data: Data, numbers: dict[str, Any], stream: Setting | None = None
) -> Job:
    """Apply the input rules, and ask the metric for its plan."""
    definition, reader = recipe.definition, recipe.definition.reader
    context = recipe.context({name: real(x) for name, x in numbers.items()}, stream)
    for name, x in zip((*context.names, "sample_weight"), data, strict=False):
        if x is not None and jnp.issubdtype(x.dtype, jnp.complexfloating):
            raise TypeError(f"{name} must hold real numbers, not {x.dtype}.")
    data = flatten(data, recipe.sample_ndim, context.names, partial(reader.tails, context=context))
    data, rows, checks, stray = _standing(data, recipe.num_groups)
    batch = reader.read(data.y_true, data.y_pred, rows, context)
    clean = (batch.y_pred,) if len(definition.arguments) == 1 else batch[:2]
    options = dict(context.options)
    if options.get("num_classes", 0) is None:
        wide = recipe.form is not None and data.y_pred.ndim == 2
        options["num_classes"] = context.num_classes or (
            data.y_pred.shape[1] if wide else 2 if recipe.form else None
        )
    plan = definition.planner(**dict(zip(definition.arguments, clean, strict=False)), **options)
    checks += batch.checks
    if plan.domain is not None:
        checks += plan.domain(batch.y_true, batch.y_pred)
    return Job(recipe, context, plan, batch._replace(checks=checks), rows, stray)


def _standing(data: Data, num_groups: int | None) -> tuple[Data, Rows, list[Check], Array | None]:
    """The `Rows` of flat data, and the data with something harmless in the masked ones."""
    if isinstance(data.y_pred.shape[0], int) and not data.y_pred.shape[0]:
        data = jax.tree.map(lambda x: jnp.ones((1, *x.shape[1:]), x.dtype), data)
        data = data._replace(where=jnp.zeros(1, bool), length=None)
    size, present = data.y_pred.shape[0], data.where
    if present is not None:
        # Masking the terms is not enough: zero times the slope at a NaN is a NaN gradient.
        def blank(x: Any) -> Any:
            is_float = x is not None and jnp.issubdtype(x.dtype, jnp.floating)
            return jnp.where(along_rows(data.where, x), x, 1) if is_float else x

        data = Data._make([*map(blank, data[:3]), *data[3:]])
    elif data.length is not None:
        present = jnp.arange(size, dtype=jnp.int32) < data.length
    weight = None if data.sample_weight is None else real(data.sample_weight)
    checks = []
    if weight is not None:
        checks.append(Check(Fault.BAD_WEIGHT, ~((weight >= 0) & (weight < jnp.inf))))
    if num_groups is None:
        return data, Rows(size, weight, present), checks, None
    ids = data.groups.astype(jnp.int32)
    groups, (outside,) = within(ids, num_groups, Fault.BAD_GROUP)
    rows = Rows(size, weight, present, groups, num_groups)
    stray = rows.hide(outside.bad | (ids.astype(data.groups.dtype) != data.groups), False).any()
    return data, rows, checks, stray


def take_readings(plan: Plan, summaries: Sequence[Any]) -> list[Any]:
    """What the finish takes for each need, from the summary of its statistic."""
    return [
        summary.read(need.reading) if isinstance(need, Read) else summary
        for need, summary in zip(plan.needs, summaries, strict=True)
    ]


def evaluate(job: Job, diagnose: bool) -> Outcome:
    """The metric of one batch.

    Unless asked to `diagnose`, it finds out only whether some row is bad. A mean does that for
    free: bad rows get a term of NaN, and no second pass over the inputs is made.
    """
    summaries: dict[int, Any] = {}  # By identity, as statistics with traced options do not hash.
    fault = None
    for statistic in job.plan.statistics:
        if id(statistic) in summaries:
            continue
        terms = job.terms(statistic)
        witness = not diagnose and fault is None and isinstance(statistic, Mean)
        witness = witness and bool(job.batch.checks) and jnp.issubdtype(terms.dtype, jnp.floating)
        if witness:
            terms = jnp.where(along_rows(job.bad_rows(), terms), jnp.nan, terms)
        summary = summaries[id(statistic)] = statistic.summarise(terms, job.rows)
        if witness:
            axes = tuple(range(job.rows.groups is not None, summary.sum.ndim))
            fault = jnp.isnan(summary.sum).any(axes).astype(jnp.int32) * int(Fault.UNDIAGNOSED)
    readings = take_readings(job.plan, [summaries[id(s)] for s in job.plan.statistics])
    return conclude(job.recipe, job.context, job.plan, job.tally(fault), readings)


def conclude(
    recipe: Recipe,
    context: Context,
    plan: Plan,
    tally: Tally,
    readings: Sequence[Any],
    problems: Sequence[tuple[Array, str]] = (),
) -> Outcome:
    """Finish each group, and make the result NaN wherever it is not valid."""
    grouped = recipe.num_groups is not None
    said: list[Any] = []

    def finish(rows: Array, weight: Array, fault: Array, *readings: Any) -> tuple[Any, Array]:
        vacant = (rows == 0) | (weight == 0)
        with collecting() as notes:
            for condition, text in (*problems, *_broken_options(recipe, context)):
                fail_if(condition, text)
            if not grouped:
                fail_if(rows == 0, "There are no rows: the inputs are empty, or all are masked.")
                fail_if(vacant, "sample_weight is zero in every row.")
            fail_if(
                tally.negatives[0] > ~tally.negatives[1],
                "A binary metric met more than one label besides the positive one. Check "
                "pos_label, or for several classes choose an average=.",
            )
            fail_if(
                real(weight) > jnp.finfo(real(weight).dtype).max / 8,
                "The sum of sample_weight overflows.",
            )
            general = len(notes)
            value = plan.finish(*readings)
        said[:] = [note for note, _ in notes]
        flags = [flag if i < general else flag & ~vacant for i, (_, flag) in enumerate(notes)]
        fatal = (flag for flag, note in zip(flags, said, strict=True) if note.fatal)
        invalid = reduce(jnp.logical_or, fatal, vacant | (fault > 0))
        return spoil(value, invalid), jnp.stack(flags)

    value, flags = (jax.vmap(finish) if grouped else finish)(*tally[:3], *readings)
    flags = flags.any(0) if grouped else flags
    return Outcome(value, Status.of(tally.fault.max(), flags, tuple(said), context.names))


def _broken_options(recipe: Recipe, context: Context) -> list[tuple[Array, str]]:
    """The checks on options that may have been traced, and so could not be made beforehand."""
    return [
        (~jnp.all(rule.holds(value)), rule.requirement(name) + ".")
        for name, rule in recipe.definition.rules.items()
        if isinstance(rule, Numeric) and isinstance(value := context.options[name], jax.Array)
    ]
