"""A metric on resamples. Terms and orders are found once, and only the weights change."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.call import Call, has_jax, make_call
from jaxmetrics.definition.engine import Job, conclude, take_readings
from jaxmetrics.definition.layout import Data
from jaxmetrics.definition.options import Choice, Whole
from jaxmetrics.definition.outcome import Outcome
from jaxmetrics.definition.plan import Plan, is_padded
from jaxmetrics.definition.readers.base import Form
from jaxmetrics.definition.recipe import ROW_KEYWORDS, Spec, resolve_all
from jaxmetrics.inference.results import LEVEL
from jaxmetrics.inference.units import Ids, Units
from jaxmetrics.statistics.arithmetic import real

MAX_RESAMPLES = 10**7


class Study(NamedTuple):
    """The checked arguments of a resampling: a call for each model and metric."""

    names: tuple[Any, ...]
    calls: list[list[Call]]
    ids: Ids
    key: Array
    n_resamples: int
    level: Any

    @classmethod
    def of(
        cls,
        metrics: Any,
        data: Data,
        predictions: Mapping[str, Any],
        *,
        key: Any,
        n_resamples: int,
        confidence_level: Any,
        clusters: Any,
        stratify: Any,
        sample_ndim: int,
        form: Form,
    ) -> "Study":
        """`predictions` has the name of each for messages. `data` holds all else."""
        specs = resolve_all(metrics, "resampled")
        level = LEVEL.read("confidence_level", confidence_level)
        count = Whole(2, MAX_RESAMPLES).read("n_resamples", n_resamples) or 0
        form = Choice((None, "logits", "y_proba")).read("form", form)
        options = [x for spec in specs.values() for x in spec.options.values()]
        on_device = isinstance(key, jax.core.Tracer) or has_jax(
            *data, *predictions.values(), *options, level, clusters, stratify
        )
        if (data.groups is not None) != any(spec.num_groups for spec in specs.values()):
            raise TypeError("Pass groups= if, and only if, there is a grouped metric.")
        calls = []
        for name, prediction in predictions.items():
            try:
                own = data._replace(y_pred=prediction)
                calls.append([_call(s, own, sample_ndim, form, on_device) for s in specs.values()])
            except (TypeError, ValueError) as error:
                error.args = (name + str(error),)
                raise
        ids = Ids.of(calls[0][0], data.y_true, clusters, stratify)
        return cls(tuple(specs), calls, ids, _as_key(key), count, level)

    @property
    def on_host(self) -> bool:
        return self.calls[0][0].on_host


def _as_key(key: Any) -> Array:
    if isinstance(key, int | np.integer):
        with jax.core.eval_context():
            return jax.random.key(key)
    if not isinstance(key, jax.Array):
        raise TypeError(f"key must be a JAX random key or an integer seed, not {key!r}.")
    return key


def _call(spec: Spec, data: Data, sample_ndim: int, form: Form, on_device: bool) -> Call:
    definition = spec.definition
    for name in spec.options.keys() & ROW_KEYWORDS.keys():
        raise TypeError(f"{name} belongs to the data. Pass it with them, not in a partial.")
    if definition.present is not None:
        raise TypeError(f"{definition.name} is no number or array, so it cannot be resampled.")
    data = data._replace(groups=data.groups if spec.num_groups else None)
    return make_call(
        definition,
        data._replace(y_true=None) if len(definition.arguments) == 1 else data,
        dict(spec.options),
        sample_ndim=sample_ndim,
        form=form,
        num_groups=spec.num_groups,
        on_device=on_device,
    )


def replicator(job: Job, units: Units) -> Callable[[Array], Outcome]:
    """A function from how often each slot is drawn to the metric, in floats."""
    by_statistic = {
        id(statistic): statistic.resampler(job.terms(statistic), job.rows, units.slot)
        for statistic in job.plan.statistics
    }
    plan = Plan(lambda *readings: _numbers(job, job.plan.finish(*readings)), *job.plan.needs)
    whole = job.tally()
    problems = [
        (units.straddles, "A cluster must lie within one stratum."),
        (
            units.size.max() == 1,
            "There is nothing to resample: no stratum has two rows or clusters.",
        ),
    ]

    def replicate(counts: Array) -> Outcome:
        summaries = {name: summarise(counts) for name, summarise in by_statistic.items()}
        mass = job.rows.repeated(counts[units.slot]).mass() if _may_vanish(job) else whole.weight
        readings = take_readings(plan, [summaries[id(s)] for s in plan.statistics])
        tally = whole._replace(weight=mass)
        return conclude(job.recipe, job.context, plan, tally, readings, problems)

    return replicate


def _may_vanish(job: Job) -> bool:
    """Whether a resample can have no weight, in all or in some group."""
    return job.rows.weight is not None or job.rows.groups is not None


def _numbers(job: Job, value: Any) -> Any:
    if any(map(is_padded, jax.tree.leaves(value, is_padded))):
        raise TypeError(
            f"{job.recipe.definition.name} has other points in each resample, so it has no "
            "interval. Resample its area instead."
        )
    return jax.tree.map(real, value)


def as_it_is(replicate: Callable[[Array], Outcome], units: Units) -> Outcome:
    """The metric of the data themselves: the resample that draws each unit once."""
    return replicate(jnp.ones_like(units.slot))
