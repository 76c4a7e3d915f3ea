"""A result with its status, and how each column of the input rule hands it to the caller."""

import inspect
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.faults import Fault
from jaxmetrics.definition.notes import Note, UndefinedMetricWarning
from jaxmetrics.definition.plan import Padded, is_padded

# On inside `checked` only: a staged check slows the dispatch of every enclosing jit about tenfold,
# and cannot be exported.
checking = jax.make_user_context(False)
FAULT_BITS = 8
R = TypeVar("R", bound=type)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Status:
    """A `Fault` in the low bits of `word`, and above them one bit for each note."""

    word: Array
    notes: tuple[Note, ...] = field(metadata={"static": True})
    names: tuple[str, str] = field(metadata={"static": True})

    @classmethod
    def of(
        cls, fault: Array, flags: Array, notes: tuple[Note, ...], names: tuple[str, str]
    ) -> "Status":
        bits = jnp.asarray(1 << (FAULT_BITS + np.arange(len(notes))), jnp.int32)
        return cls(fault + jnp.where(flags, bits, 0).sum(dtype=jnp.int32), notes, names)

    def announce(self, prefix: str = "") -> None:
        """On the host: raise the first error, or else give every warning."""
        words = np.asarray(self.word)
        if not words.any():
            return
        if fault := (words % 2**FAULT_BITS).max():
            raise ValueError(prefix + Fault(fault).message(*self.names))
        notes = [n for i, n in enumerate(self.notes) if (words >> FAULT_BITS + i & 1).any()]
        for note in notes:
            if note.fatal:
                raise ValueError(prefix + note.text)
        for note in notes:
            warnings.warn(prefix + note.text, UndefinedMetricWarning, stacklevel=_caller_depth())

    def stage_checks(self, prefix: str = "") -> None:
        """In a trace: leave the errors for `checked` to raise, if it is there."""
        if not checking.value:
            return
        from jax.experimental import checkify  # Not needed by most programs, and slow to import.

        fault = self.word % 2**FAULT_BITS
        errors = [(fault == int(code), code.message(*self.names)) for code in Fault]
        errors += [
            (self.word >> FAULT_BITS + i & 1 == 1, note.text)
            for i, note in enumerate(self.notes)
            if note.fatal
        ]
        for failed, text in errors:
            checkify.debug_check(
                ~failed.any(), (prefix + text).replace("{", "{{").replace("}", "}}")
            )


def exportable(result: R) -> R:
    """Let `jax.export` serialise a function that returns this named tuple."""
    name = f"jaxmetrics.{result.__name__}"
    jax.export.register_namedtuple_serialization(result, serialized_name=name)
    return result


class Outcome(NamedTuple):
    value: Any
    status: Status

    def on_device(self, prefix: str = "") -> Any:
        """The arrays, with curves at their static length."""
        self.status.stage_checks(prefix)
        return jax.tree.map(
            lambda x: x.values if is_padded(x) else x, self.value, is_leaf=is_padded
        )

    def on_host(self, prefix: str = "") -> Any:
        """Python numbers and NumPy arrays, with curves cut to their own length."""
        self.status.announce(prefix)
        return to_host(self.value)


def to_host(value: Any) -> Any:
    if isinstance(value, jax.Array):
        return np.array(value) if value.ndim else np.asarray(value).item()
    if is_padded(value):
        count = np.asarray(value.length)
        return np.array(
            np.asarray(value.values)[(slice(None),) * count.ndim + (slice(count.max()),)]
        )
    return jax.tree.map(to_host, value, is_leaf=is_padded)


def spoil(value: Any, invalid: Array) -> Any:
    """NaN, or -1 in integers, if `invalid`. A factor does it, so that the gradient is NaN too."""

    def one(x: Any) -> Any:
        if is_padded(x):
            return Padded(one(x.values), x.length)
        if jnp.issubdtype(x.dtype, jnp.integer):
            return jnp.where(invalid, -1, x.astype(int))
        return x * jnp.where(invalid, jnp.nan, jnp.ones((), x.dtype))

    return jax.tree.map(one, value, is_leaf=is_padded)


def _caller_depth() -> int:
    """The `stacklevel` of the first frame outside this package."""
    frame, depth = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").startswith("jaxmetrics."):
        frame, depth = frame.f_back, depth + 1
    return depth
