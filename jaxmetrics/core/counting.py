"""How many classes and groups a call has, where only its data can tell."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.padding import SMALL_CELLS, power_of_two_from
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.call_data import Arrays, first_array, is_traced
from jaxmetrics.inputs.faults import Fault, as_labels
from jaxmetrics.inputs.kinds.kind import GROUPS_FROM_DATA, InputKind, squeezed
from jaxmetrics.inputs.reader import Reading
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.shapes import per_row
from jaxmetrics.inputs.types import MAX_CLASSES, Shape, Vector

MAX_GROUPS = 2**26
_MOST_UNPADDED_GROUPS = 8
_LEAST_TABLE_SIDE = 8  # All smaller tables of classes against clusters share one program.


def needs_sizes(kind: InputKind, on_host: bool) -> bool:
    """Whether a metric's labels stay the numbers that they are, and so must size its counts."""
    return kind.has_own_labels or (not on_host and kind.form is None and kind.needs_num_classes)


def sizes_from_labels(
    leaf: BoundMetric, kind: InputKind, arrays: Arrays, on_host: bool, num_groups: int | None
) -> dict[str, object]:
    """The options that size a metric's counts, if it `needs_sizes`."""
    if not needs_sizes(kind, on_host):
        return {}
    if kind.has_own_labels:
        is_sized = kind.stream is not None or leaf.options["num_classes"]
        return {} if is_sized else _count_classes_and_clusters(arrays, num_groups or 1)
    return _count_classes(arrays)


def _count_classes(arrays: Arrays) -> dict[str, object]:
    """`num_classes` from the greatest label, if the arguments are concrete vectors of labels."""
    y_true = arrays.y_true
    y_pred = arrays.y_pred
    ndim = arrays.format.sample_ndim
    has_columns = squeezed(y_true.shape[ndim:]) or squeezed(y_pred.shape[ndim:])
    if has_columns or y_true.size != y_pred.size:
        return {}
    if y_true.dtype == y_pred.dtype == bool:
        return {"num_classes": 2}
    greatest = _greatest_label([y_true, y_pred], arrays.where, y_true.shape[:ndim])
    if greatest is None:
        return {}
    if greatest >= MAX_CLASSES:
        raise ValueError(
            f"A label of {greatest:,} needs more than the limit of {MAX_CLASSES:,} classes. "
            "Number the classes from 0, or choose some with labels=."
        )
    return {"num_classes": greatest + 1}


def _count_classes_and_clusters(arrays: Arrays, num_groups: int) -> dict[str, object]:
    """The sizes of a table of classes against clusters, if that is no larger than the rows.

    Without them the metric sorts its rows.
    """
    classes = arrays.y_true
    clusters = arrays.y_pred
    if is_traced((classes, clusters)) or not classes.size:
        return {}
    if classes.dtype.kind not in "biu" or clusters.dtype.kind not in "biu":
        return {}
    (least_class, greatest_class), (least_cluster, greatest_cluster) = _ranges(classes, clusters)
    if min(int(least_class), int(least_cluster)) < -1:
        return {}
    # The labels run from -1. A side is a power of two, so that few shapes are compiled for.
    height = power_of_two_from(max(int(greatest_class) + 2, _LEAST_TABLE_SIDE))
    width = power_of_two_from(max(int(greatest_cluster) + 2, _LEAST_TABLE_SIDE))
    if num_groups * height * width > max(classes.size, SMALL_CELLS):
        return {}
    return {"num_classes": height - 1, "num_clusters": width - 1}


def _ranges(*labels: Vector) -> list[tuple[Vector, Vector]]:
    """The least and the greatest entry of each array, on the host."""
    if all(isinstance(array, np.ndarray) for array in labels):
        return _least_and_greatest(*labels)
    with jax.core.eval_context():
        return jax.device_get(run(_least_and_greatest, (), *labels))


def _least_and_greatest(*labels: Vector) -> list[tuple[Vector, Vector]]:
    return [(array.min(), array.max()) for array in labels]


def _greatest_label(arrays: list[Vector], where: Vector | None, samples: Shape) -> int | None:
    """The greatest whole number in the rows that are present, or None if they are traced."""
    if is_traced((arrays, where)):
        return None
    with jax.core.eval_context():
        return int(jax.device_get(run(_traced_greatest, (samples,), arrays, where)))


def _traced_greatest(samples: Shape, arrays: list[Array], where: Array | None) -> Array:
    """An entry that is no label counts as 0 here. The metric's own checks report it later."""
    checked = [as_labels(per_row("groups", x, samples), Fault.TRUE_NOT_LABEL) for x in arrays]
    valid = [
        jnp.where(checks[0].bad, 0, labels) if checks else labels for labels, checks in checked
    ]
    by_row = jnp.stack(valid).max(0)
    if where is not None:
        cell_axes = tuple(range(len(samples), where.ndim))
        is_present = where.astype(bool).any(cell_axes)
        by_row = jnp.where(per_row("where", is_present, samples), by_row, 0)
    return jnp.max(by_row, initial=0)


def count_groups(leaves: Sequence[BoundMetric], reading: Reading) -> int | None:
    """The number of groups in the data, or None for integers whose number every metric was told."""
    declared_counts = {leaf.num_groups for leaf in leaves if leaf.num_groups is not None}
    labels = reading.schemas[0].groups
    if labels is not None:
        count = max(len(labels), 1)
    elif GROUPS_FROM_DATA in declared_counts:
        count = _count_numbered_groups(reading)
    else:
        return None
    room = min([MAX_GROUPS, *(declared_counts - {GROUPS_FROM_DATA})])
    if count > room:
        raise ValueError(f"groups holds {count:,} groups, but there is room for {room:,}.")
    return count


def _count_numbered_groups(reading: Reading) -> int:
    arrays = next(arrays for arrays in reading.arrays if arrays.groups is not None)
    samples = first_array(arrays.y_pred).shape[: arrays.format.sample_ndim]
    greatest = _greatest_label([arrays.groups], arrays.where, samples)
    if greatest is None:
        raise ValueError("grouped needs num_groups here, because the groups are traced.")
    return greatest + 1


def with_groups(metric: BoundMetric, count: int, schema: Schema) -> BoundMetric:
    """The metric, with room for so many groups in each of its grouped leaves.

    Empty groups are added where they change nothing, so that few numbers are compiled for.
    """
    has_many_labels = schema.groups is not None and count > _MOST_UNPADDED_GROUPS
    if has_many_labels and not _formula_sees_groups(metric):
        count = power_of_two_from(count)

    def resized(leaf: BoundMetric) -> BoundMetric:
        return replace(leaf, num_groups=count) if leaf.num_groups else leaf

    return metric.map_leaves(resized)


def _formula_sees_groups(metric: BoundMetric) -> bool:
    """Whether some formula takes the results of all groups at once, and would see empty ones."""
    if not isinstance(metric.metric, Combination) or metric.num_groups is not None:
        return False
    if metric.metric.sees_groups and any(part.num_groups for part in metric.parts):
        return True
    return any(_formula_sees_groups(part) for part in metric.parts)
