"""The Python side of changing a stream: reading a batch, and choosing the programs to run."""

from collections.abc import Hashable

import numpy as np

from jaxmetrics.core.call import Call
from jaxmetrics.core.placement import Placement
from jaxmetrics.core.prepare import prepare, with_data
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.call_data import Arguments, has_jax, is_traced
from jaxmetrics.inputs.types import ArrayLike
from jaxmetrics.streaming import exact, format, marks, update_steps
from jaxmetrics.streaming.cluster_ids import read_clusters
from jaxmetrics.streaming.collective import AxisNames, axes_of
from jaxmetrics.streaming.compatibility import require_same_key, require_same_names
from jaxmetrics.streaming.contents import StreamContents
from jaxmetrics.streaming.exact import ExactRows
from jaxmetrics.streaming.float64_batches import summarise_in_float64
from jaxmetrics.streaming.poisson_bootstrap import Sampling
from jaxmetrics.streaming.unnamed_batches import require_clear_outputs, require_clear_positions


def add_batch(
    contents: StreamContents,
    arguments: Arguments,
    clusters: ArrayLike | None,
    num_relevant: ArrayLike | None,
    axis_name: Hashable,
) -> StreamContents:
    """The stream after one more batch."""
    settings = contents.settings
    call, sampling = read_update(contents, arguments, clusters, num_relevant)
    axes = axes_of(axis_name)
    name_hashes = marks.of_names(call.schemas)
    if name_hashes is not None:
        require_same_names(contents.flags, name_hashes)
    placement = call.place(settings.metrics[0].name, sampling, updates_state=True)
    if placement.is_in_float64:
        return _add_float64_batch(contents, call, sampling, placement, axes, name_hashes)
    leaves = run(
        update_steps.update,
        (settings.layout, axes),
        call.metrics,
        contents.leaves,
        call.padded(placement),
        sampling,
        name_hashes,
    )
    return StreamContents(settings, leaves, contents.exact_rows)


def read_update(
    contents: StreamContents,
    arguments: Arguments,
    clusters: ArrayLike | None,
    num_relevant: ArrayLike | None,
) -> tuple[Call, Sampling | None]:
    """Read a batch against the stream's schema. A stream with a key also needs its `Sampling`."""
    settings = contents.settings
    require_clear_positions(settings, arguments)
    require_clear_outputs(settings, arguments)
    metrics = with_data(settings.metrics, "num_relevant", num_relevant)
    kinds = settings.kinds_for(arguments.form)
    if not contents.has_key:
        call = prepare(metrics, arguments, declared=settings.schema, kinds=kinds)
        if clusters is not None:
            raise TypeError(
                "clusters= is for a stream that has a key, as in jm.stream(metrics, key=0)."
            )
        return call, None

    # The ledger and the clusters enter the same program as the batch, and may be JAX's or traced.
    ledger = contents.ledger
    on_device = is_traced(ledger) or has_jax(clusters)
    is_in_a_trace = on_device and is_traced((ledger, clusters))
    call = prepare(
        metrics,
        arguments,
        on_device=on_device,
        may_widen=not is_in_a_trace,
        declared=settings.schema,
        kinds=kinds,
    )
    return call, Sampling(ledger, *read_clusters(clusters, arguments, call))


def _add_float64_batch(
    contents: StreamContents,
    call: Call,
    sampling: Sampling | None,
    placement: Placement,
    axes: AxisNames,
    name_hashes: np.ndarray | None,
) -> StreamContents:
    """One program summarises the batch in float64, and another adds that to the state."""
    layout = contents.layout
    increment, sort_values = summarise_in_float64(layout, call, sampling, placement)
    exact_rows = contents.exact_rows
    if _takes_exact_rows(contents) and not axes:
        exact_rows = exact.extended(layout, exact_rows, sort_values)
        sort_values = exact.values_to_check(layout, exact_rows, sort_values)
    host_flags = format.pack(exact.rounding_flags(layout, sort_values))
    if name_hashes is not None:
        host_flags = format.with_packed(host_flags, name_hashes)
    leaves = contents.run(update_steps.add, contents.leaves, increment, host_flags, static=(axes,))
    return StreamContents(contents.settings, leaves, exact_rows)


def _takes_exact_rows(contents: StreamContents) -> bool:
    """Whether the host can append exact rows, which it can only to one concrete state."""
    return contents.is_concrete and not contents.stack_shape


def merge_streams(a: StreamContents, b: StreamContents) -> StreamContents:
    """The stream of the rows of both, which must have the same settings."""
    require_same_names(a.flags, b.flags)
    require_same_key(a, b, "they cannot be merged")
    leaves = a.run(update_steps.merge, a.leaves, b.leaves)
    return StreamContents(a.settings, leaves, _merge_exact_rows(a, b))


def _merge_exact_rows(a: StreamContents, b: StreamContents) -> ExactRows | None:
    """As many exact rows as can be joined. If some are missing, the finish will do without."""
    if b.exact_rows is not None and _takes_exact_rows(a) and _takes_exact_rows(b):
        return exact.extended(a.layout, a.exact_rows, exact.copy_values(a.layout, b.exact_rows))
    if a.stack_shape != b.stack_shape:  # The result is a stack, so only a stack's rows fit it.
        return a.exact_rows if a.stack_shape else None
    if a.exact_rows is None or b.exact_rows is None:
        return a.exact_rows
    return run(exact.joined, (), a.exact_columns, b.exact_columns)


def reset_stream(contents: StreamContents) -> StreamContents:
    """The stream without its rows."""
    leaves = contents.run(update_steps.reset, contents.leaves)
    exact_rows = None
    if contents.exact_rows is not None and is_traced(leaves):  # A loop's carry keeps its structure.
        exact_rows = exact.emptied(exact.as_columns(contents.exact_rows))
    return StreamContents(contents.settings, leaves, exact_rows)
