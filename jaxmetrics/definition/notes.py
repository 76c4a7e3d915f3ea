"""How a finish says, from inside a trace, that its result is undefined or has no meaning."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


class UndefinedMetricWarning(UserWarning):
    """A metric was asked for a value that the data leave undefined, and gave a stand-in."""


class Note(NamedTuple):
    text: str
    fatal: bool


_collected: ContextVar[list[tuple[Note, Array]]] = ContextVar("notes")


@contextmanager
def collecting() -> Iterator[list[tuple[Note, Array]]]:
    """Gather the notes made inside, each with the condition under which it applies."""
    notes: list[tuple[Note, Array]] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)


def warn_if(condition: ArrayLike, text: str) -> None:
    """Warn a caller on the host if the condition holds anywhere. The result stands."""
    _collected.get().append((Note(text, False), jnp.any(condition)))


def fail_if(condition: ArrayLike, text: str) -> None:
    """Raise on the host, and make the result NaN elsewhere, if the condition holds anywhere."""
    _collected.get().append((Note(text, True), jnp.any(condition)))
