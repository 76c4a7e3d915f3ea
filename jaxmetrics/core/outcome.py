"""`Outcome`: a finished metric, with all that says whether its value can be trusted."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.diagnostics import Diagnostics, Note, Noted, announce, fail_if
from jaxmetrics.core.plan import Padded, is_padded
from jaxmetrics.inputs.types import Shape
from jaxmetrics.statistics.arithmetic import along_rows, is_float, real
from jaxmetrics.statistics.base import Function, PyTree


def map_results(fn: Function, *trees: PyTree) -> PyTree:
    """`jax.tree.map` that takes a `Padded` curve for a leaf."""
    return jax.tree.map(fn, *trees, is_leaf=is_padded)


# The levels to which an entry of a result can be undefined. At 0 it is defined.
PARTLY = 1  # A stand-in enters it, as one class's zero enters an average.
WHOLLY = 2  # It is a stand-in itself.
FILLER = 3  # It is there only to fill an array.


class Outcome(NamedTuple):
    """A metric's value inside a trace. Every array has a leading axis if the metric is grouped."""

    value: PyTree
    undefined: PyTree  # For each array of the value, the level to which its entries are undefined.
    invalid: Array  # Whether the inputs were bad.
    rows: Array  # The number of rows that are present.
    weight: Array  # Their total weight.
    copies: Array  # How often a resample holds the whole group, which is otherwise once.
    diagnostics: tuple[Diagnostics, ...]

    @property
    def empty(self) -> Array:
        return (self.rows == 0) | (self.weight == 0)

    def result(self) -> PyTree:
        """The value, which is NaN, or -1 in integers, if the inputs were bad or empty."""
        return spoil(self.value, self.invalid | self.empty)

    def defined(self, level: int = PARTLY) -> PyTree:
        """The result in floats, with NaN also where it is undefined to this level."""
        result = spoil(jax.tree.map(real, unpadded(self.value)), self.invalid | self.empty)

        def blank(array: Array, levels: Array) -> Array:
            return jnp.where(along_rows(levels >= level, array), jnp.nan, array)

        return jax.tree.map(blank, result, self.undefined)

    def answer(self) -> "Answer":
        """What the caller gets. Having no rows is an error, unless only a group has none."""
        is_grouped = self.rows.ndim > 0
        if is_grouped:
            return Answer(self.result(), self.diagnostics)
        notes = (
            fail_if(self.rows == 0, "There are no rows: the inputs are empty, or all are masked."),
            fail_if(self.empty, "sample_weight is zero in every row."),
        )
        about_emptiness = Diagnostics.of_notes(notes)
        *earlier, last = self.diagnostics
        return Answer(self.result(), (*earlier, *last.followed_by(about_emptiness)))


class Answer(NamedTuple):
    """The outputs of a program: a result, and the errors and warnings that may go with it."""

    value: PyTree
    diagnostics: tuple[Diagnostics, ...]

    def on_device(self, prefix: str = "") -> PyTree:
        """The result as JAX arrays, with curves at their static length."""
        for part in self.diagnostics:
            part.stage(prefix)
        return unpadded(self.value)

    def on_host(self, prefix: str = "", groups: Sequence[object] | None = None) -> PyTree:
        """Raise or warn, and give Python numbers and NumPy arrays, with curves at their length."""
        announce(self.diagnostics, prefix, groups)
        return to_host(self.value)


def split_notes(finished: PyTree) -> tuple[PyTree, PyTree, list[Note]]:
    """Split what a finish returned into the value, its levels of undefined, and all the notes."""
    notes: list[Note] = []
    value = _strip_notes(finished, notes)
    return value, _undefined_levels(finished, outer_notes=[]), notes


def _is_noted_or_padded(x: object) -> bool:
    return isinstance(x, Noted | Padded)


def _strip_notes(tree: PyTree, notes: list[Note]) -> PyTree:
    """The tree without its notes, which are added to the list."""

    def strip(part: PyTree) -> PyTree:
        if not isinstance(part, Noted):
            return part
        notes.extend(part.notes)
        return _strip_notes(part.value, notes)

    return jax.tree.map(strip, tree, is_leaf=_is_noted_or_padded)


def _undefined_levels(tree: PyTree, outer_notes: list[Note]) -> PyTree:
    """For each array of the tree, the highest level that any note around it gives."""

    def levels_of(part: PyTree) -> PyTree:
        if isinstance(part, Noted):
            inner_notes = [note for note in part.notes if note.message.is_undefined]
            return _undefined_levels(part.value, outer_notes + inner_notes)
        shape = None if is_padded(part) else jnp.shape(part)
        levels = (_level(note, shape) for note in outer_notes)
        return reduce(jnp.maximum, levels, jnp.zeros((), jnp.int8))

    return jax.tree.map(levels_of, tree, is_leaf=_is_noted_or_padded)


def _level(note: Note, shape: Shape | None) -> Array:
    """The level to which a note makes a value of this shape undefined."""
    applies = note.applies.astype(jnp.int8)
    if applies.shape == shape:
        return applies * (FILLER if note.message.is_filler else WHOLLY)
    # A note of another shape is about the classes or outputs that the value averages. This sum is
    # PARTLY if it applies to some of them, and WHOLLY if it applies to all.
    return applies.max() + applies.min()


def undefined_where_nan(value: PyTree) -> PyTree:
    """The levels of a value that is wholly undefined wherever it is NaN."""
    return jax.tree.map(lambda x: jnp.isnan(real(x)).astype(jnp.int8) * WHOLLY, value)


def unpadded(value: PyTree) -> PyTree:
    """The value with a plain array, at its static length, for each `Padded` curve."""
    return map_results(lambda x: x.values if is_padded(x) else x, value)


def to_host(value: PyTree) -> PyTree:
    """The value as Python numbers and NumPy arrays, with each curve cut to its own length."""
    if isinstance(value, (jax.Array, np.ndarray, np.generic)):
        array = np.asarray(value)
        return array.copy("K") if array.ndim else array.item()
    if is_padded(value):
        lengths = np.asarray(value.length)
        group_axes = (slice(None),) * lengths.ndim
        points = slice(lengths.max())
        return np.array(np.asarray(value.values)[*group_axes, points])
    return map_results(to_host, value)


def with_nan_for_counts(value: PyTree) -> PyTree:
    """On the host: the value with NaN for the -1 that `spoil` puts in integers."""

    def with_nan(part: PyTree) -> np.ndarray | Padded:
        if isinstance(part, Padded) or is_float(part):
            return part
        return np.where(part < 0, np.nan, part)

    return map_results(with_nan, value)


def spoil(value: PyTree, invalid: Array) -> PyTree:
    """The value, but NaN, or -1 in integers, where it is `invalid`."""

    def spoil_part(part: Array | Padded) -> Array | Padded:
        if isinstance(part, Padded):
            return part._replace(values=spoil(part.values, invalid))
        if not is_float(part):
            return jnp.where(along_rows(invalid, part), -1, part.astype(int))
        # NaN comes in as a factor, so that the gradient is NaN too.
        return part * jnp.where(along_rows(invalid, part), jnp.nan, jnp.ones((), part.dtype))

    return map_results(spoil_part, value)
