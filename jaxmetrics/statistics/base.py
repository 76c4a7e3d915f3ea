"""What a statistic is, and the store through which a stream accumulates it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax.numpy as jnp
from jax import Array

from jaxmetrics.statistics.rows import Rows


@dataclass(frozen=True, init=False)
class Bound:
    """A function with its last arguments filled in. Unlike `partial`, it is equal by value."""

    fn: Callable[..., Any]
    args: tuple[Any, ...]

    def __init__(self, fn: Callable[..., Any], *args: Any) -> None:
        object.__setattr__(self, "fn", fn)
        object.__setattr__(self, "args", args)

    def __call__(self, *first: Any) -> Any:
        return self.fn(*first, *self.args)


class Store(Protocol):
    """Accumulates a statistic over batches, in a pytree of arrays of fixed shapes."""

    def empty(self, terms: Any, rows: Rows) -> Any:
        """The state before any row. The arguments are those of a batch, and give only shapes."""

    def update(self, state: Any, terms: Any, rows: Rows) -> Any:
        """The state after one more batch."""

    def merge(self, a: Any, b: Any) -> Any:
        """The state of the rows of both."""

    def restore(self, state: Any, whole: bool) -> Any:
        """The summary that one call on all rows would give. `whole` asks for integer counts."""


@dataclass(frozen=True)
class Statistic:
    """A summary of the terms that `term(y_true, y_pred)` gives, one for each row.

    Statistics are equal by value, which is how the metrics of a stream come to share them. One of
    constant size is its own `Store`: it defines `lift`, `merge` and `restore`.
    """

    term: Callable[..., Any]

    def example_terms(self, y_true: Any, y_pred: Any) -> Any:
        """Terms of the right shapes for a made-up batch, from which a stream sizes its state."""
        return self.term(y_true, y_pred)

    def summarise(self, terms: Any, rows: Rows) -> Any:
        """The summary of one batch, with a leading group axis if the rows have groups."""
        raise NotImplementedError

    def resampler(self, terms: Any, rows: Rows, slot: Array) -> Callable[[Array], Any]:
        """A function from `counts` to the summary in which row i occurs `counts[slot[i]]` times."""
        return lambda counts: self.summarise(terms, rows.repeated(counts[slot]))

    def lift(self, summary: Any) -> Any:
        """A batch's summary as a state."""
        return summary

    def merge(self, a: Any, b: Any) -> Any:
        raise NotImplementedError

    def restore(self, state: Any, whole: bool) -> Any:
        return state

    def empty(self, terms: Any, rows: Rows) -> Any:
        return self.lift(self.summarise(terms, rows.only(jnp.zeros(rows.size, bool))))

    def update(self, state: Any, terms: Any, rows: Rows) -> Any:
        return self.merge(state, self.lift(self.summarise(terms, rows)))
