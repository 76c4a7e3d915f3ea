"""A mean or a sum, left unreduced: one result for each row."""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import PartitionSpec

from jaxmetrics.definition.call import Call, run_on_host
from jaxmetrics.definition.engine import Job, conclude, make_job
from jaxmetrics.definition.layout import Data
from jaxmetrics.definition.meshes import on_any_mesh
from jaxmetrics.definition.outcome import Outcome
from jaxmetrics.definition.recipe import Recipe
from jaxmetrics.statistics.sums import Total


def _evaluate(job: Job) -> Outcome:
    """Each row is finished as a group of its own, so no formula is needed but the metric's."""
    if not job.plan.is_mean:
        raise TypeError(
            f"With these options and shapes {job.recipe.definition.name} is not a mean or sum "
            "over the rows, so it has no value for each of them."
        )
    rows, once = job.rows, jnp.ones(job.rows.size, jnp.int32)
    tally = job.tally(rows.hide(job.row_faults(), 0))._replace(rows=once, weight=once)
    totals = [Total(rows.unweighted().weigh(job.terms(s)), once) for s in job.plan.statistics]
    recipe = job.recipe._replace(num_groups=rows.size)
    value, status = conclude(recipe, job.context, job.plan, tally, totals)
    return Outcome(jax.tree.map(rows.weigh, value), status)


def _as_samples(value: Any, samples: tuple[int, ...]) -> Any:
    return jax.tree.map(lambda x: x[: prod(samples)].reshape(samples + x.shape[1:]), value)


@lru_cache(maxsize=1024)
def _compiled(recipe: Recipe, on_host: bool) -> Callable[..., Any]:
    def run(data: Data, numbers: dict[str, Array]) -> Any:
        outcome = _evaluate(make_job(recipe, data, numbers))
        samples = data.y_pred.shape[: recipe.sample_ndim]
        return outcome if on_host else _as_samples(outcome.on_device(), samples)

    def sharded_as_rows(data: Data, numbers: dict[str, Array]) -> PartitionSpec:
        return PartitionSpec(*jax.typeof(data.y_pred).sharding.spec[: recipe.sample_ndim])

    return jax.jit(on_any_mesh(run, sharded_as_rows))


def compute_rows(call: Call) -> Any:
    """Each row's term times its weight: 0 if it is masked, and NaN or an error if it is bad."""
    if not call.on_host:
        return _compiled(call.recipe, False)(call.data, call.numbers)
    value = run_on_host(_compiled(call.recipe, True), call.data, call.numbers).on_host()

    def finish(x: np.ndarray) -> Any:
        return call.in_input_precision(x) if x.ndim else x.item()

    return jax.tree.map(finish, _as_samples(value, call.samples))
