"""`compute_rows`: a metric's term for each row, as `per_sample` and unreduced losses give it."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from jaxmetrics.core.bad_rows import locating_errors
from jaxmetrics.core.batch import Batch
from jaxmetrics.core.call import Call, run_call
from jaxmetrics.core.finish import finish
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Answer
from jaxmetrics.core.pieces import read_batches
from jaxmetrics.core.plan import statistic_of
from jaxmetrics.core.present import in_input_precision
from jaxmetrics.inputs.call_data import Arrays, first_array
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.base import PyTree, Statistic
from jaxmetrics.statistics.rows import SeparateRows


def compute_rows(call: Call) -> PyTree:
    """Each row's term times its weight: 0 if it is masked, and NaN or an error if it is bad."""
    if not call.on_host:
        return run_call(_row_results, (), call)
    with locating_errors(call):
        by_row = run_call(_row_answer, (), call).on_host()

    def present_array(array: np.ndarray) -> np.ndarray | float:
        return in_input_precision(call, array) if array.ndim else array.item()

    return jax.tree.map(present_array, _in_shape_of_samples(by_row, call.samples))


def _row_answer(metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]) -> Answer:
    """Each row is finished as a group of its own, so no formula is needed but the metric's."""
    (batch,) = read_batches(metrics, arrays)
    if not batch.plan.is_mean:
        raise TypeError(
            f"With these options and shapes {batch.metric.name} is not a mean or sum over the "
            "rows, so it has no value for each of them."
        )
    needs = batch.plan.needs
    rows = batch.terms(statistic_of(needs["main"])).rows.whole()
    ones = jnp.ones(rows.size, jnp.int32)
    summaries = {name: _summarise_each_row(batch, statistic_of(x)) for name, x in needs.items()}
    # Each row is finished with a weight of 1, and multiplied by its real weight at the end.
    tally = batch.tally(fault=rows.hide(batch.row_faults(), 0))
    tally = tally._replace(rows=ones, weight=ones, copies=ones)
    grouped_by_row = batch._replace(metric=replace(batch.metric, num_groups=rows.size))
    outcome = finish(grouped_by_row, tally, summaries)

    by_row = outcome.diagnostics[0]
    of_all_rows = replace(by_row, codes=by_row.codes.max(0), grouped=False)
    return Answer(jax.tree.map(rows.weigh, outcome.result()), (of_all_rows,))


def _summarise_each_row(batch: Batch, statistic: Statistic) -> PyTree:
    """Weights by cell count within a row. The weight of a whole row is left out."""
    values, rows = batch.terms(statistic)
    has_cell_weights = rows.weight is not None and rows.weight.ndim > 1
    cell_weights = rows.weight if has_cell_weights else None
    return statistic.summarise(values, SeparateRows(rows.size, cell_weights, rows.present))


def _row_results(metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]) -> PyTree:
    """The traced step of a call on JAX arrays."""
    samples = first_array(arrays[0].y_pred).shape[: arrays[0].format.sample_ndim]
    return _in_shape_of_samples(_row_answer(metrics, arrays).on_device(), samples)


def _sharded_as_rows(metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]) -> PartitionSpec:
    spec = jax.typeof(first_array(arrays[0].y_pred)).sharding.spec
    return PartitionSpec(*spec[: arrays[0].format.sample_ndim])


# The runner reads this. Under a mesh with explicit axes it would otherwise replicate the result.
vars(_row_results)["result_sharding"] = _sharded_as_rows


def _in_shape_of_samples(value: PyTree, samples: Shape) -> PyTree:
    """Drop the rows of padding, and restore the sample axes."""
    return jax.tree.map(lambda x: x[: prod(samples)].reshape(samples + x.shape[1:]), value)
