"""The compiled steps that finish a state. They take their arguments as `update_steps.py`'s do."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from jaxmetrics.core.diagnostics import prefix_of
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Answer
from jaxmetrics.kernels.varying import varying_axes, varying_over
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.streaming.format import State
from jaxmetrics.streaming.layout import StreamLayout, over_stack, stack_shape_of
from jaxmetrics.streaming.packing import Leaves
from jaxmetrics.streaming.state import PlannedStream
from jaxmetrics.streaming.state_outcomes import metric_outcomes, require_monotone


def answers(
    layout: StreamLayout,
    unweighted: bool,
    metrics: Sequence[BoundMetric],
    leaves: Leaves,
    tie_order: int = 0,
) -> list[Answer]:
    """Each metric's value with its diagnostics, for the host to report."""
    planned = PlannedStream(layout, metrics)
    if tie_order:
        require_monotone(planned)

    def finish(state: State) -> list[Answer]:
        outcomes = metric_outcomes(planned, state, unweighted, tie_order)
        return [outcome.answer() for outcome in outcomes]

    state = layout.packing.unpack(varying_over(leaves, varying_axes(leaves)))
    return over_stack(stack_shape_of(leaves), finish)(state)


def defined(layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves) -> list[Answer]:
    """The answers, with NaN wherever a metric would give a stand-in for an undefined value."""
    planned = PlannedStream(layout, metrics)

    def finish(state: State) -> list[Answer]:
        outcomes = metric_outcomes(planned, state)
        return [outcome.answer()._replace(value=outcome.defined()) for outcome in outcomes]

    return over_stack(stack_shape_of(leaves), finish)(layout.packing.unpack(leaves))


def bounds(
    layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves
) -> tuple[list[Answer], list[Answer]]:
    """The low and the high answers, from reading each bin in its two extreme orders."""
    one_extreme = answers(layout, False, metrics, leaves, tie_order=-1)
    other_extreme = answers(layout, False, metrics, leaves, tie_order=1)

    def pick_entrywise(pick: Function) -> list[Answer]:
        return [
            Answer(jax.tree.map(pick, a.value, b.value), a.diagnostics)
            for a, b in zip(one_extreme, other_extreme, strict=True)
        ]

    return pick_entrywise(jnp.minimum), pick_entrywise(jnp.maximum)


def results(layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves) -> list[PyTree]:
    """Each metric's value, as JAX arrays that no host will look at."""
    return _on_device(layout, answers(layout, False, metrics, leaves))


def result_bounds(
    layout: StreamLayout, metrics: Sequence[BoundMetric], leaves: Leaves
) -> list[list[PyTree]]:
    """The low and the high values, as JAX arrays that no host will look at."""
    return [_on_device(layout, side) for side in bounds(layout, metrics, leaves)]


def _on_device(layout: StreamLayout, finished: list[Answer]) -> list[PyTree]:
    named = zip(layout.names, finished, strict=True)
    return [answer.on_device(prefix_of(name)) for name, answer in named]
