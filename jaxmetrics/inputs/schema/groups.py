"""The labels of groups, and each row's number among them."""

from collections.abc import Mapping, Sequence
from itertools import count, repeat

import numpy as np

from jaxmetrics.inputs.arguments import fetched
from jaxmetrics.inputs.containers import columns_of
from jaxmetrics.inputs.host import Argument, preview
from jaxmetrics.inputs.kind import GROUPS_FROM_DATA, InputKind
from jaxmetrics.inputs.parts import Parts
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Names


def as_one_column(groups: object, sample_axes: int, present: np.ndarray | None) -> Argument:
    """Several columns become one, whose labels are tuples, in the order of each column in turn."""
    if isinstance(groups, Argument):
        return groups
    columns = _columns_in(groups) if sample_axes == 1 else []
    if len(columns) < 2:
        return Argument("groups", columns[0] if columns else groups, present)
    arrays = [Argument("groups", x, present) for x in columns]
    if len(shapes := {x.shape for x in arrays}) > 1:
        raise ValueError(f"The columns of groups have different shapes: {sorted(shapes)}.")
    labels: list[tuple[object, ...]] = [()]
    codes = np.zeros(arrays[0].shape, np.int64)
    for array in arrays:
        last_labels, last_codes = number_groups(array)
        width = len(last_labels)
        pairs, codes = Argument("groups", codes * np.int64(width) + last_codes, present).distinct
        labels = [(*labels[x // width], last_labels[x % width]) for x in pairs]
    return Argument("groups", Parts(codes, None, tuple(labels), declared=True), present)


def _columns_in(groups: object) -> list[object]:
    """Those of a frame, a dict, a list of arrays, or a table on the host."""
    if columns := groups if isinstance(groups, Mapping) else columns_of(groups):
        return list(map(fetched, columns.values()))
    if isinstance(groups, list | tuple) and all(getattr(x, "shape", ()) for x in groups):
        return list(map(fetched, groups))
    is_rows = isinstance(groups, list | tuple) and isinstance(groups[0], list | tuple)
    if is_rows or (isinstance(groups, np.ndarray) and groups.ndim == 2):
        return list(Argument("groups", groups).parts.as_objects().T)
    return []


def groups_of(
    kinds: Sequence[InputKind], ids: Argument, declared: Schema | None
) -> tuple[Names, np.ndarray] | None:
    """None if they are the groups' own numbers, for a metric that was told how many there are."""
    if not ids.on_host:
        return None
    if declared is not None:
        return _as_declared(ids, declared.groups)
    if not any(x.num_groups == GROUPS_FROM_DATA for x in kinds):
        if (categories := ids.parts.categories) is None:
            are_numbers = ids.parts.values.dtype.kind in "iub"
        else:
            are_numbers = ids.missing is None and set(map(type, categories)) == {int}
        if are_numbers:
            return None
    return number_groups(ids)


def _as_declared(ids: Argument, labels: Names | None) -> tuple[Names, np.ndarray] | None:
    """Beside labels that are text, integers are positions among them."""
    is_null = ids.missing is not None and None in (labels or ())
    if not (ids.is_text or is_null or any(isinstance(x, int | float) for x in labels or ())):
        return None
    own, codes = number_groups(ids)
    place = {label: i for i, label in enumerate(labels or ())}
    if strays := [x for x in own if x not in place]:
        known = f"the stream's groups are {preview(labels)}" if labels else "the stream has numbers"
        raise ids.error_about(
            strays,
            f"groups holds {preview(strays)}, but {known}. List every group in the stream's "
            "groups=.",
        )
    return labels or (), np.array([place[x] for x in own] or [0], np.int32)[codes]


def number_groups(ids: Argument) -> tuple[Names, np.ndarray]:
    """The labels that occur, in sorted or category order, and each row's position among them.

    Nulls and NaN come last, as a group of their own with the label None.
    """
    found, codes = ids.distinct
    real = [x for x in found if x == x]
    if ids.parts.declared:
        labels = real
    elif len(set(map(type, real))) == 1:  # A key is slow.
        labels = sorted(real)
    else:
        labels = sorted(real, key=lambda x: (isinstance(x, str), isinstance(x, bytes), x))
    if labels != found:
        code_of = dict(zip(labels, count()))
        table = np.fromiter(map(code_of.get, found, repeat(len(labels))), np.int32, len(found))
        codes = table.take(codes)
    if ids.missing is not None:
        codes = np.where(ids.missing, np.int32(len(labels)), codes)
    return (*labels, *[None] * (ids.missing is not None or len(real) < len(found))), codes
