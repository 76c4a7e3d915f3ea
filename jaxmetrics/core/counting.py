"""How many classes and groups a call has, where only its data can tell."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.core.metric import GROUPS_FROM_DATA, BoundMetric, Combination
from jaxmetrics.core.options import MAX_CLASSES
from jaxmetrics.core.runner import Place, compiled
from jaxmetrics.inputs.convert import (
    Data,
    arrays_in,
)
from jaxmetrics.inputs.faults import Fault, as_labels
from jaxmetrics.inputs.host import HostArray, number_groups
from jaxmetrics.inputs.shapes import per_row
from jaxmetrics.inputs.task import squeezed
from jaxmetrics.inputs.types import Label, Shape

MAX_GROUPS = 2**26


def counted_classes(data: Data) -> int | None:
    """For concrete vectors of labels in JAX arrays: the greatest label, plus one."""
    (y_true, y_pred, _, where, *_), ndim = data, data.format.sample_ndim
    if squeezed(y_true.shape[ndim:]) or squeezed(y_pred.shape[ndim:]) or y_true.size != y_pred.size:
        return None
    if y_true.dtype == y_pred.dtype == bool:
        return 2
    greatest = _greatest([y_true, y_pred], where, y_true.shape[:ndim])
    if greatest is not None and greatest >= MAX_CLASSES:
        raise ValueError(
            f"A label of {greatest:,} needs more than the limit of {MAX_CLASSES:,} classes. "
            "Number the classes from 0, or choose some with labels=."
        )
    return None if greatest is None else greatest + 1


def _greatest(arrays: list[Array], where: Array | None, samples: Shape) -> int | None:
    """The greatest whole number in the rows that are present, unless they are traced."""
    if any(isinstance(x, jax.core.Tracer) for x in (*arrays, where)):
        return None
    with jax.core.eval_context():
        return int(compiled(_traced_greatest, Place.DEVICE, samples)(arrays, where))


def _traced_greatest(samples: Shape, arrays: list[Array], where: Array | None) -> Array:
    labels = [as_labels(per_row("groups", x, samples), Fault.TRUE_NOT_LABEL) for x in arrays]
    sound = jnp.stack(
        [jnp.where(checks[0].bad, 0, x) if checks else x for x, checks in labels]
    ).max(0)
    if where is not None:
        present = where.astype(bool).any(tuple(range(len(samples), where.ndim)))
        sound = jnp.where(per_row("where", present, samples), sound, 0)
    return jnp.max(sound, initial=0)


def with_groups(
    metrics: Sequence[BoundMetric], data: Data
) -> tuple[Sequence[BoundMetric], Data, list[Label | None] | None]:
    """Number the groups, unless they are integers for a metric that was told their number."""
    if data.groups is None:
        return metrics, data, None
    counts = {leaf.num_groups for metric in metrics for leaf in metric.leaves()} - {None}
    groups, labels = data.groups, None
    if isinstance(groups, HostArray):
        numbered = groups.parts.categories is None and groups.parts.values.dtype.kind in "iub"
        if GROUPS_FROM_DATA not in counts and (numbered or _are_numbered_categories(groups)):
            return metrics, data, None
        labels, codes = number_groups(groups)
        found, data = max(len(labels), 1), data._replace(groups=codes)
    elif GROUPS_FROM_DATA not in counts:
        return metrics, data, None
    else:
        samples = arrays_in(data.y_pred)[0].shape[: data.format.sample_ndim]
        if (greatest := _greatest([groups], data.where, samples)) is None:
            raise ValueError("grouped needs num_groups here, because the groups are traced.")
        found = greatest + 1
    if found > (most := min([MAX_GROUPS, *(x for x in counts if x and x > 0)])):
        raise ValueError(f"groups holds {found:,} groups, but there is room for {most:,}.")

    def settle(metric: BoundMetric) -> BoundMetric:
        # Empty groups are added where they change nothing, so that few numbers are compiled for.
        spare = labels is not None and not _formula_sees_groups(metric) and found > 8
        count = 1 << (found - 1).bit_length() if spare else found
        return metric.map_leaves(lambda leaf: replace(leaf, num_groups=leaf.num_groups and count))

    return [settle(metric) for metric in metrics], data, labels


def _are_numbered_categories(groups: HostArray) -> bool:
    categories = groups.parts.categories
    return (
        bool(categories)
        and groups.missing is None
        and all(type(x) is int for x in categories or ())
    )


def _formula_sees_groups(metric: BoundMetric) -> bool:
    if not isinstance(metric.metric, Combination) or metric.num_groups is not None:
        return False
    own = metric.metric.sees_groups and any(part.num_groups for part in metric.parts)
    return own or any(map(_formula_sees_groups, metric.parts))
