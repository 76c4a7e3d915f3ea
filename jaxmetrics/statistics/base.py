"""The protocol that every statistic follows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.kernels.draw import Draws
from jaxmetrics.kernels.pair import Pair, is_pair
from jaxmetrics.statistics.arithmetic import along_rows, is_float
from jaxmetrics.statistics.rows import Rows

PyTree = Any  # Arrays, in any nest of tuples and dicts. JAX has no narrower type for it.
Function = Callable[..., PyTree]
Reading = Callable[[PyTree], PyTree]  # Takes from a summary what one metric needs of it.


def missing_step(owner: object, step: str, purpose: str) -> NotImplementedError:
    """The error for a new statistic or kind of input that lacks a step which some route needs."""
    return NotImplementedError(f"{type(owner).__name__} lacks the step `{step}`, which {purpose}.")


class Bound:
    """A function with its last arguments filled in. Unlike `partial`, it is equal by value."""

    def __init__(self, fn: Function, *args: object) -> None:
        self.fn = fn
        self.args = args

    def __call__(self, *first: object) -> PyTree:
        return self.fn(*first, *self.args)

    def _key(self) -> tuple[object, ...]:
        return self.fn, *map(identity_of, self.args)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bound) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


def identity_of(x: object) -> object:
    """What to compare an option by. A traced one has no value yet, and is equal only to itself."""
    if isinstance(x, tuple):
        return tuple(map(identity_of, x))
    return (Array, id(x)) if isinstance(x, Array | np.ndarray) else x


class Terms(NamedTuple):
    """A statistic's input: arrays with an entry for each row, and the rows that they are for."""

    values: PyTree
    rows: Rows


class Items(NamedTuple):
    """What a term gives if it goes by the items in the rows, such as the boxes of images.

    Each item then counts as a row of its own, and is weighted and resampled with its `origin`.
    """

    values: PyTree
    origin: Array
    is_present: Array


@dataclass(frozen=True)
class Statistic:
    """A summary of the terms that `term(y_true, y_pred)` gives, one for each row.

    A single call needs only `summarise`. A stream keeps a *state* of fixed shapes: `empty`, then
    `add` for each batch's `increment`, `merge` between states, and `read` to get a summary back.
    Statistics are equal by value, which is how metrics come to share them.
    """

    term: Function
    is_approximate: ClassVar[bool] = False
    sorts_rows: ClassVar[bool] = False  # Whether a batch's increment is its `Terms`.
    keeps_rows: ClassVar[bool] = False  # Whether the state holds those too.
    needs_whole_groups: ClassVar[bool] = False  # Whether a resample must not split a group.

    @property
    def goes_by_value(self) -> bool:
        """Whether a statistic that sorts uses the sorted values, and not only their order."""
        return False

    @property
    def planned(self) -> "Statistic":
        """The statistic that the plan asked for. A stream may hold another in its place."""
        return self

    def terms(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Terms:
        values = self.term(y_true, y_pred)
        if isinstance(values, Items):
            return Terms(values.values, rows.of_items(values.origin, values.is_present))
        return Terms(values, rows)

    def require_by_row(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> None:
        """Refuse a user's term that depends on other rows than its own."""

    def example_terms(self, y_true: PyTree, y_pred: PyTree, rows: Rows) -> Terms:
        """Terms for a made-up batch, from whose shapes a stream sizes its state."""
        return self.terms(y_true, y_pred, rows)

    def summarise(self, terms: PyTree, rows: Rows) -> PyTree:
        """The summary of one batch, with a leading group axis if the rows have groups."""
        raise missing_step(self, "summarise", "reduces the terms of one batch")

    def shows_nan(self, terms: PyTree, rows: Rows) -> bool:
        """Whether a term of NaN in any row that is present makes the `witness` NaN."""
        return False

    def witness(self, summary: PyTree) -> Array:
        """The array of the summary in which a term of NaN shows."""
        raise missing_step(self, "witness", "gives the array in which `shows_nan` promises a NaN")

    def take(self, summary: PyTree, reading: Reading | None) -> PyTree:
        """What a metric's finish gets of the summary."""
        return summary

    def resampler(self, terms: Terms, slot: Array) -> Callable[[Array], PyTree]:
        """A function from `counts` to the summary in which row i occurs `counts[slot[i]]` times."""
        return lambda counts: self.summarise(terms.values, terms.rows.repeated(counts[slot]))

    def steadier(self, original: Callable[[], PyTree]) -> Reading:
        """A function that gives a resample's summary what it must keep of the `original` one."""
        return lambda resampled: resampled

    def by_unit(
        self, terms: Terms, slot: Array, units: int, readings: Sequence[Reading | None]
    ) -> Array | None:
        """A table of sums with a row for each resampling unit, if it serves `resample_at_once`."""
        return None

    def resample_at_once(
        self,
        terms: Terms,
        slot: Array,
        draws: Draws,
        totals: Array,
        readings: Sequence[Reading | None],
    ) -> list[PyTree]:
        """Each reading with a first axis of resamples, from their `totals` of `by_unit`."""
        raise missing_step(self, "resample_at_once", "reads the totals of its table `by_unit`")

    def empty(self, terms: PyTree, rows: Rows) -> PyTree:
        """The state before any row, which is by default zeros in the shapes of an increment.

        Only the shapes are evaluated, because a real increment would make XLA fold constants.
        """
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(self.increment, terms, rows))

    def increment(self, terms: PyTree, rows: Rows) -> PyTree:
        """What one batch adds to a state."""
        return self.as_increment(self.summarise(terms, rows))

    def as_increment(self, summary: PyTree) -> PyTree:
        """A batch's summary, in the form in which it is added to a state."""
        return summary

    def pooled_summary(self, stack: PyTree) -> PyTree:
        """Merge the summaries that are stacked on a first axis, half against half."""
        while (count := len(jax.tree.leaves(stack)[0])) > 1:
            half = count // 2
            first_half = _slice_stack(stack, 0, half)
            second_half = _slice_stack(stack, half, 2 * half)
            left_over = _slice_stack(stack, 2 * half, count)
            merged = jax.vmap(self.merge)(first_half, second_half)
            stack = jax.tree.map(lambda *parts: jnp.concatenate(parts), merged, left_over)
        return jax.tree.map(itemgetter(0), stack)

    def add(self, state: PyTree, increment: PyTree) -> PyTree:
        """The state with a batch's increment added."""
        return self.merge(state, in_shapes_of(state, increment))

    def merge(self, a: PyTree, b: PyTree) -> PyTree:
        """The state of the rows of both states. Either may be empty."""
        raise missing_step(self, "merge", "joins two states, as every stream needs")

    def decay(self, state: PyTree, factor: Array) -> PyTree:
        """The state with all weight multiplied by `factor`."""
        raise ValueError("it cannot forget a row, however light that becomes")

    def read(self, state: PyTree, unweighted: bool, tie_order: int) -> PyTree:
        """The summary that one call on all rows gives. `unweighted` asks for integer counts.

        `tie_order` at -1 or 1 asks an approximate statistic for one of its extremes.
        """
        return state

    @property
    def can_decay(self) -> bool:
        return type(self).decay is not Statistic.decay

    def contents(self, state: PyTree) -> Terms:
        """The rows that the state holds, for a statistic that `keeps_rows`."""
        raise missing_step(self, "contents", "gives back the rows that a state keeps")

    def beside(self, state: PyTree, rows: Rows, kept: Array, new: Array) -> Array:
        """Keep a further entry beside each row, for a statistic that `keeps_rows`.

        It gives `kept`, with the `new` entries at the places where `add` puts their rows.
        """
        raise missing_step(self, "beside", "keeps a resampling id beside each kept row")

    def blurred(self, state: PyTree, is_rounded: Array) -> PyTree:
        """The state to take error bounds from, if rounding may have made distinct values equal."""
        return state

    def failures(self, state: PyTree) -> list[tuple[Array, str]]:
        """The conditions under which the state gives no result, each with its message."""
        return []


def in_shapes_of(state: PyTree, increment: PyTree) -> PyTree:
    """A state has a weight for each column, where a batch's increment may have one for them all."""

    def widen(in_state: Array, in_batch: Array) -> Array:
        return jnp.broadcast_to(along_rows(in_batch, in_state), in_state.shape)

    return jax.tree.map(widen, state, increment)


def _slice_stack(stack: PyTree, start: int, stop: int) -> PyTree:
    return jax.tree.map(lambda array: array[start:stop], stack)


def map_pairs(fn: Function, *trees: PyTree) -> PyTree:
    """`jax.tree.map` that takes each `Pair` for a leaf."""
    return jax.tree.map(fn, *trees, is_leaf=is_pair)


def narrowed(increment: PyTree) -> PyTree:
    """Convert an increment that was computed in float64 to float32. Its pairs keep 48 bits."""

    def narrow(x: Pair | Array) -> Pair | Array:
        if isinstance(x, Pair):
            return x.narrowed()
        return x.astype(jnp.float32) if is_float(x) or x.dtype.itemsize == 8 else x

    return map_pairs(narrow, increment)
