"""How many classes and groups a call has, where only its data can tell."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.padding import SMALL_CELLS
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.arguments import Arrays, first_array, is_traced
from jaxmetrics.inputs.faults import Fault, as_labels
from jaxmetrics.inputs.kind import GROUPS_FROM_DATA, InputKind, squeezed
from jaxmetrics.inputs.reader import Reading
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.shapes import per_row
from jaxmetrics.inputs.types import MAX_CLASSES, Shape
from jaxmetrics.statistics.base import PyTree

MAX_GROUPS = 2**26


def sizes_from_labels(
    leaf: BoundMetric, kind: InputKind, arrays: Arrays, on_host: bool, num_groups: int | None
) -> dict[str, object]:
    """The options that size a metric's counts, where its labels stay the numbers that they are."""
    if kind.has_own_labels:
        is_sized = kind.stream is not None or leaf.options["num_classes"]
        return {} if is_sized else count_labels(arrays, num_groups or 1)
    if not on_host and kind.form is None and kind.needs_num_classes:
        return count_classes(arrays)
    return {}


def count_classes(arrays: Arrays) -> dict[str, object]:
    """For concrete vectors of labels in JAX arrays: `num_classes`, from the greatest label."""
    (y_true, y_pred, _, where, *_), ndim = arrays, arrays.format.sample_ndim
    if squeezed(y_true.shape[ndim:]) or squeezed(y_pred.shape[ndim:]) or y_true.size != y_pred.size:
        return {}
    if y_true.dtype == y_pred.dtype == bool:
        return {"num_classes": 2}
    if (greatest := _greatest([y_true, y_pred], where, y_true.shape[:ndim])) is None:
        return {}
    if greatest >= MAX_CLASSES:
        raise ValueError(
            f"A label of {greatest:,} needs more than the limit of {MAX_CLASSES:,} classes. "
            "Number the classes from 0, or choose some with labels=."
        )
    return {"num_classes": greatest + 1}


def count_labels(arrays: Arrays, groups: int) -> dict[str, object]:
    """For concrete labels of two kinds: their table's sizes, if it is no larger than the rows."""
    labels = arrays[:2]
    if is_traced(labels) or not labels[0].size or any(x.dtype.kind not in "biu" for x in labels):
        return {}
    if all(isinstance(x, np.ndarray) for x in labels):
        ends = _ends(*labels)
    else:
        with jax.core.eval_context():
            ends = jax.device_get(run(_ends, (), *labels))
    # One less than a power of two leaves room for -1, and few shapes to compile for.
    sizes = [(1 << max(int(high) + 1, 7).bit_length()) - 1 for _, high in ends]
    cells = groups * prod(x + 1 for x in sizes)
    if min(int(low) for low, _ in ends) < -1 or cells > max(labels[0].size, SMALL_CELLS):
        return {}
    return dict(zip(("num_classes", "num_clusters"), sizes, strict=True))


def _ends(*labels: PyTree) -> list[tuple[PyTree, PyTree]]:
    return [(x.min(), x.max()) for x in labels]


def _greatest(arrays: list[PyTree], where: PyTree, samples: Shape) -> int | None:
    """The greatest whole number in the rows that are present, unless they are traced."""
    if is_traced((arrays, where)):
        return None
    with jax.core.eval_context():
        return int(jax.device_get(run(_traced_greatest, (samples,), arrays, where)))


def _traced_greatest(samples: Shape, arrays: list[Array], where: Array | None) -> Array:
    labels = [as_labels(per_row("groups", x, samples), Fault.TRUE_NOT_LABEL) for x in arrays]
    sound = jnp.stack(
        [jnp.where(checks[0].bad, 0, x) if checks else x for x, checks in labels]
    ).max(0)
    if where is not None:
        present = where.astype(bool).any(tuple(range(len(samples), where.ndim)))
        sound = jnp.where(per_row("where", present, samples), sound, 0)
    return jnp.max(sound, initial=0)


def count_groups(leaves: Sequence[BoundMetric], reading: Reading) -> int | None:
    """None if the groups are integers for metrics that were told their number."""
    arrays = next(arrays for arrays in reading.arrays if arrays.groups is not None)
    schema = reading.schemas[0]
    counts = {leaf.num_groups for leaf in leaves} - {None}
    if schema.groups is not None:
        found = max(len(schema.groups), 1)
    elif GROUPS_FROM_DATA not in counts:
        return None
    else:
        samples = first_array(arrays.y_pred).shape[: arrays.format.sample_ndim]
        if (greatest := _greatest([arrays.groups], arrays.where, samples)) is None:
            raise ValueError("grouped needs num_groups here, because the groups are traced.")
        found = greatest + 1
    if found > (most := min([MAX_GROUPS, *(x for x in counts if x and x > 0)])):
        raise ValueError(f"groups holds {found:,} groups, but there is room for {most:,}.")
    return found


def with_groups(metric: BoundMetric, count: int, schema: Schema) -> BoundMetric:
    """Empty groups are added where they change nothing, so that few numbers are compiled for."""
    if schema.groups is not None and count > 8 and not _formula_sees_groups(metric):
        count = 1 << (count - 1).bit_length()
    return metric.map_leaves(lambda leaf: replace(leaf, num_groups=leaf.num_groups and count))


def _formula_sees_groups(metric: BoundMetric) -> bool:
    if not isinstance(metric.metric, Combination) or metric.num_groups is not None:
        return False
    own = metric.metric.sees_groups and any(part.num_groups for part in metric.parts)
    return own or any(map(_formula_sees_groups, metric.parts))
