"""A call's data as the user gave them, and as clean arrays."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from jaxmetrics.inputs.types import Form, Label
from jaxmetrics.statistics.base import PyTree

ROW_ARGUMENTS = "sample_weight", "where", "groups"
# How a program treats float64. None: as the caller has set JAX to.
# "float64": it computes in that, as calls on the host do.
# "widened": the same beside JAX arrays, and its results are narrowed to their 32 bits.
# "rounded": it has the caller's float32, which changed some of the host's values.
Precision = Literal["float64", "widened", "rounded"] | None


class Arguments(NamedTuple):
    """A call's data, in whatever containers they came."""

    y_true: PyTree
    y_pred: PyTree
    sample_weight: PyTree = None
    where: PyTree = None
    groups: PyTree = None
    form: Form = None
    sample_ndim: int = 1

    @property
    def data(self) -> dict[str, Any]:
        """Those that hold an entry for each row, and were given."""
        names = "y_true", "y_pred", *ROW_ARGUMENTS
        return {name: x for name, x in zip(names, self, strict=False) if x is not None}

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


class Arrays(NamedTuple):
    """Numbers that `jit` can take. If they are padded and not masked, `length` rows count."""

    y_true: PyTree  # An array, or a tuple of them. So is the prediction, which may be a dict too.
    y_pred: PyTree
    sample_weight: PyTree = None
    where: PyTree = None
    groups: PyTree = None
    length: PyTree = None
    format: Format = Format()


def arrays_in(value: object) -> list[PyTree]:
    """The leaves of a prediction. A list is one array, and so is a tuple of numbers."""
    return jax.tree.leaves(value, is_one_array) if isinstance(value, tuple | dict) else [value]


def is_one_array(x: object) -> bool:
    if isinstance(x, tuple) and not hasattr(x, "_fields"):
        return all(np.isscalar(y) or y is None or isinstance(y, tuple) for y in x[:8])
    return isinstance(x, list)


def has_jax(*values: object) -> bool:
    """Whether any argument is a JAX array, or a tuple or dict that holds one."""
    return any(isinstance(x, jax.Array) for x in jax.tree.leaves(values, is_one_array))


def is_traced(tree: PyTree) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(tree))


def fetched(value: PyTree) -> PyTree:
    """With NumPy arrays for JAX's, so that a call is on the host and bad input raises."""
    if isinstance(value, Mapping):
        return {name: fetched(x) for name, x in value.items()}
    return jax.tree.map(
        lambda x: jax.device_get(x) if isinstance(x, jax.Array) else x, value, is_leaf=is_one_array
    )


def first_array(tree: PyTree) -> PyTree:
    """Of a prediction that has been converted, and may have several."""
    return tree if tree is None or hasattr(tree, "shape") else jax.tree.leaves(tree)[0]
