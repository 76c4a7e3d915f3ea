"""The labels of groups, and each row's number among them."""

from collections.abc import Mapping, Sequence
from itertools import count, repeat
from typing import Any

import numpy as np

from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.containers.group_columns import columns_of_groups
from jaxmetrics.inputs.containers.numpy_parts import Parts
from jaxmetrics.inputs.containers.take_apart import columns_of
from jaxmetrics.inputs.kinds.kind import GROUPS_FROM_DATA, InputKind
from jaxmetrics.inputs.schema.label_lists import preview
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import Names


def are_by_token(kinds: Sequence[InputKind], arguments: Arguments) -> bool:
    """Whether some kind takes documents, and the groups have the shape of its table of tokens.

    A single column is a group for each sequence, and a frame or a dict is several such columns.
    """
    groups = arguments.groups
    takes_documents = any(kind.takes_documents and kind.num_groups for kind in kinds)
    if not takes_documents or arguments.sample_ndim < 2:
        return False
    if isinstance(groups, Mapping) or columns_of(groups):
        return False
    shape = np.shape(groups)
    has_positions = len(shape) == arguments.sample_ndim and shape[-1] > 1
    return has_positions and shape == np.shape(arguments.y_true)


def as_one_column(groups: object, sample_axes: int, present: np.ndarray | None) -> Argument:
    """Several columns become one, whose labels are tuples, in the order of each column in turn."""
    if isinstance(groups, Argument):
        return groups
    columns = columns_of_groups(groups) if sample_axes == 1 else []
    if len(columns) < 2:
        return Argument("groups", columns[0] if columns else groups, present)
    return _combined([Argument("groups", column, present) for column in columns], present)


def _combined(columns: Sequence[Argument], present: np.ndarray | None) -> Argument:
    """Each column in turn splits the groups so far. Only combinations that occur are kept."""
    shapes = {column.shape for column in columns}
    if len(shapes) > 1:
        raise ValueError(f"The columns of groups have different shapes: {sorted(shapes)}.")
    labels: list[tuple[object, ...]] = [()]
    codes = np.zeros(columns[0].shape, np.int64)
    for column in columns:
        column_labels, column_codes = number_groups(column)
        width = len(column_labels)
        pair_of_row = codes * np.int64(width) + column_codes
        pairs, codes = Argument("groups", pair_of_row, present).distinct
        labels = [(*labels[pair // width], column_labels[pair % width]) for pair in pairs]
    return Argument("groups", Parts(codes, categories=tuple(labels), declared=True), present)


def groups_of(
    kinds: Sequence[InputKind], ids: Argument, declared: Schema | None
) -> tuple[Names, np.ndarray] | None:
    """The groups' labels, and each row's number among them.

    It gives None if the ids are those numbers already, as they may be for a metric that was told
    how many groups there are.
    """
    if not ids.on_host:
        return None
    if declared is not None:
        labels = declared.groups or ()
        return _among_declared(ids, labels) if _are_labels(ids, labels) else None
    finds_groups = any(kind.num_groups == GROUPS_FROM_DATA for kind in kinds)
    if not finds_groups and _are_integers(ids):
        return None
    return number_groups(ids)


def _are_integers(ids: Argument) -> bool:
    categories = ids.parts.categories
    if categories is None:
        return ids.parts.values.dtype.kind in "iub"
    return ids.missing is None and set(map(type, categories)) == {int}


def _are_labels(ids: Argument, declared_labels: Names) -> bool:
    """Beside a stream's labels that are text, integers are positions among them, and no labels."""
    if ids.is_text:
        return True
    holds_the_null_group = ids.missing is not None and None in declared_labels
    return holds_the_null_group or any(isinstance(label, int | float) for label in declared_labels)


def _among_declared(ids: Argument, declared_labels: Names) -> tuple[Names, np.ndarray]:
    batch_labels, batch_codes = number_groups(ids)
    number_of = {label: number for number, label in enumerate(declared_labels)}
    strays = [label for label in batch_labels if label not in number_of]
    if strays:
        expected = "the stream has numbers"
        if declared_labels:
            expected = f"the stream's groups are {preview(declared_labels)}"
        raise ids.error_about(
            strays,
            f"groups holds {preview(strays)}, but {expected}. List every group in the stream's "
            "groups=.",
        )
    # If every row is absent there is no label, but the rows' code 0 must still find a number.
    numbers = [number_of[label] for label in batch_labels] or [0]
    return declared_labels, np.array(numbers, np.int32)[batch_codes]


def number_groups(ids: Argument) -> tuple[Names, np.ndarray]:
    """The labels that occur, in sorted or category order, and each row's position among them.

    Nulls and NaN come last, as a group of their own with the label None.
    """
    values, codes = ids.distinct
    labels = [value for value in values if value == value]
    has_nan = len(labels) < len(values)
    if not ids.parts.declared:
        labels = _sorted(labels)
    null_code = len(labels)
    if labels != values:
        code_of = dict(zip(labels, count()))
        new_codes = np.fromiter(map(code_of.get, values, repeat(null_code)), np.int32, len(values))
        codes = new_codes.take(codes)
    if ids.missing is not None:
        codes = np.where(ids.missing, np.int32(null_code), codes)
    if has_nan or ids.missing is not None:
        return (*labels, None), codes
    return tuple(labels), codes


def _sorted(labels: list[Any]) -> list[Any]:
    """Numbers come first, then bytes, then strings."""
    if len(set(map(type, labels))) == 1:  # Sorting with a key is slow.
        return sorted(labels)
    return sorted(labels, key=lambda x: (isinstance(x, str), isinstance(x, bytes), x))
