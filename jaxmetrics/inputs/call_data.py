"""A call's data as the user gave them, and as clean arrays."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from jaxmetrics.inputs.types import Form, Label
from jaxmetrics.statistics.base import PyTree

ROW_ARGUMENTS = ("sample_weight", "where", "groups")
ENTRIES_TO_INSPECT = 8  # So many entries of a tuple show whether it holds numbers or arrays.
# How a program treats float64. None: as the caller has set JAX to.
# "float64": it computes in that, as calls on the host do.
# "widened": the same beside JAX arrays, and its results are narrowed to their 32 bits.
# "rounded": it has the caller's float32, which changed some of the host's values.
Precision = Literal["float64", "widened", "rounded"] | None


class Arguments(NamedTuple):
    """A call's data, in whatever containers they came. Nothing has been checked yet."""

    y_true: Any
    y_pred: Any
    sample_weight: Any = None
    where: Any = None
    groups: Any = None
    form: Form = None
    sample_ndim: int = 1

    @property
    def data(self) -> dict[str, Any]:
        """The arguments that hold an entry for each row, by name, less those that are None."""
        values = {name: getattr(self, name) for name in ("y_true", "y_pred", *ROW_ARGUMENTS)}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def are_all_jax_arrays(self) -> bool:
        for value in (self.y_pred, self.y_true, self.sample_weight, self.where, self.groups):
            if value is not None and not isinstance(value, jax.Array):
                return False
        return True


@jax.tree_util.register_static
class Format(NamedTuple):
    """How some `Arrays` are to be read, by whichever metric."""

    form: Form = None
    sample_ndim: int | None = 1  # None once the shapes are checked and the sample axes joined.
    column_class: Label | None = None  # What a single column of logits or y_proba is for.
    is_encoded: bool = False  # Whether the host has numbered the labels, or done the kind's work.
    cut_class: Label | None = None  # Which of two columns a threshold is for, if not the second.
    precision: Precision = None
    groups_by_token: bool = False  # Whether the groups have the shape of a table of tokens.


class Arrays(NamedTuple):
    """A call's data as numbers that `jit` can take.

    The fields hold NumPy's arrays on the host and JAX's in a trace. The same tuple also serves to
    describe those, as with a shape or a sharding for each, which is why their types are open.
    """

    y_true: PyTree  # An array, a tuple of them, or None for a metric of one array.
    y_pred: PyTree  # An array, or a tuple or a dict of them.
    sample_weight: PyTree = None
    where: PyTree = None
    groups: PyTree = None
    length: PyTree = None  # If the rows are padded and not masked: how many of them are real.
    format: Format = Format()


def arrays_in(value: object) -> list[Any]:
    """The arrays of an argument that may have several. A list, or a tuple of numbers, is one."""
    return jax.tree.leaves(value, is_one_array) if isinstance(value, tuple | dict) else [value]


def is_one_array(value: object) -> bool:
    """Whether a Python sequence is a single array, which JAX would take for a tree of many."""
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return all(map(_is_entry_or_row, value[:ENTRIES_TO_INSPECT]))
    return isinstance(value, list)


def _is_entry_or_row(value: object) -> bool:
    return np.isscalar(value) or value is None or isinstance(value, tuple)


def has_jax(*values: object) -> bool:
    """Whether any argument is a JAX array, or a tuple or dict that holds one."""
    return any(isinstance(x, jax.Array) for x in jax.tree.leaves(values, is_one_array))


def is_traced(tree: PyTree) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(tree))


def fetched(value: PyTree) -> PyTree:
    """The value with NumPy arrays for JAX's, so that a call is on the host and bad input raises."""
    if isinstance(value, Mapping):
        return {name: fetched(entry) for name, entry in value.items()}
    return jax.tree.map(_fetched_array, value, is_leaf=is_one_array)


def _fetched_array(array: object) -> object:
    return jax.device_get(array) if isinstance(array, jax.Array) else array


def first_array(tree: PyTree) -> Any:
    """A converted truth or prediction, or its first array if it has several."""
    if tree is None or (hasattr(tree, "shape") and not isinstance(tree, tuple)):
        return tree
    return jax.tree.leaves(tree)[0]
