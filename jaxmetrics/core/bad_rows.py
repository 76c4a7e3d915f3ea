"""The first row that has a fault, which is looked for only once a call has raised its error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.call import Call, run_call
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.pieces import read_batches
from jaxmetrics.inputs.call_data import Arrays
from jaxmetrics.inputs.data_error import DataError
from jaxmetrics.inputs.faults import Fault


@contextmanager
def locating_errors(call: Call) -> Iterator[None]:
    """Give its row to the error for a fault that a host call's program has reported."""
    try:
        yield
    except DataError as error:
        if error.row is None and error.fault is not None:
            error.row = _first_row_with(error.fault, call)
        raise


def _first_row_with(fault: Fault, call: Call) -> int | None:
    leaves = [leaf for metric in call.metrics for leaf in metric.leaves()]
    first_rows = jax.device_get(run_call(_first_rows, (fault,), call))
    rows_each = call.rows_each
    assert rows_each is not None
    entries = [
        int(row // rows_each[leaf.source])
        for leaf, row in zip(leaves, first_rows, strict=True)
        if row >= 0
    ]
    return min(entries, default=None)


def _first_rows(
    fault: Fault, metrics: Sequence[BoundMetric], arrays: Sequence[Arrays]
) -> list[Array]:
    """For each leaf, the first row that is present and has the fault, or -1."""
    first_rows = []
    for batch in read_batches(metrics, arrays):
        failures = [check.rows for check in batch.clean.checks if check.fault == fault]
        is_bad = reduce(jnp.logical_or, failures, jnp.zeros(batch.rows.size, bool))
        is_bad = batch.whole_rows.hide(is_bad, False)
        first_rows.append(jnp.where(is_bad.any(), is_bad.argmax(), -1))
    return first_rows
