"""What a traced computation has to say about its result, and how that reaches the caller."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxmetrics.inputs.data_error import DataError
from jaxmetrics.inputs.faults import Fault
from jaxmetrics.inputs.host import preview
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.statistics.arithmetic import least_square
from jaxmetrics.statistics.base import PyTree

# On inside `checked` only: a staged check slows the dispatch of every enclosing jit about tenfold,
# and cannot be exported.
checking = jax.make_user_context(False)


class Message(NamedTuple):
    text: str
    is_error: bool = False
    is_undefined: bool = False  # Whether the value is only a stand-in, or NaN.
    is_quiet: bool = False  # Whether a direct call keeps silent about it, as scikit-learn does.
    is_filler: bool = False  # Whether the entry is there only to give an array its fixed shape.
    squares: Literal["root", "divisor"] | None = None  # See `needs_squares`.
    fault: Fault | None = None  # If it is about a bad value in the rows.
    argument: str | None = None  # The argument that holds that value.


class Note(NamedTuple):
    """A message, and where in a result it applies."""

    message: Message
    applies: Array


def warn_if(condition: ArrayLike, text: str) -> Note:
    """The result stands, but a caller on the host is warned."""
    return Note(Message(text), jnp.asarray(condition))


def undefined_if(condition: ArrayLike, text: str, quiet: bool = False) -> Note:
    """The result is NaN or a stand-in, which resamples, averages and reports must leave out."""
    return Note(Message(text, is_undefined=True, is_quiet=quiet), jnp.asarray(condition))


def filler_if(condition: ArrayLike, text: str) -> Note:
    """An entry that a call on the host would not have at all."""
    return Note(
        Message(text, is_undefined=True, is_quiet=True, is_filler=True), jnp.asarray(condition)
    )


def fail_if(condition: ArrayLike, text: str) -> Note:
    """An error on the host, and a result of NaN elsewhere."""
    return Note(Message(text, is_error=True), jnp.asarray(condition))


def needs_squares(total: Array, mean: Array, use: Literal["root", "divisor"]) -> Note:
    """An error if a sum of `square`s has left its type's range. `in_range` then decides that."""
    text = (
        "The squares of these values leave the range of their floats. Rescale the values, or if "
        "they are float32, turn on jax_enable_x64."
    )
    size = jnp.where(total == 0, 0, jnp.maximum(mean, jnp.finfo(mean.dtype).tiny))
    return Note(Message(text, is_error=True, squares=use), size)


def needs_finite(divisor: Array) -> Note:
    """An error if a sum that a metric divides by has overflowed, for the quotient would be 0."""
    return fail_if(
        jnp.isinf(divisor),
        "The sum of these values leaves the range of their floats. Rescale the values, or if they "
        "are float32, turn on jax_enable_x64.",
    )


def in_range(note: Note, precision: np.dtype, is_decayed: bool | Array) -> Note:
    """Decay makes old squares tiny, which is no harm to their root."""
    if note.message.squares is None:
        return note
    is_tiny = (note.applies > 0) & (note.applies < least_square(precision) * 2**20)
    is_tiny &= ~jnp.asarray(is_decayed) | (note.message.squares == "divisor")
    return note._replace(applies=is_tiny | ~(note.applies < jnp.inf))


@dataclass(frozen=True)
class Noted:
    """A finish's value, or a part of it, with the notes about it."""

    value: PyTree
    notes: tuple[Note, ...]


def noted(value: PyTree, *notes: Note) -> Noted:
    if isinstance(value, Noted):
        return Noted(value.value, value.notes + notes)
    return Noted(value, notes)


def on_value(fn: Callable[[PyTree], PyTree], x: PyTree) -> PyTree:
    """`fn` of a value that may have notes, which are kept."""
    return noted(fn(x.value), *x.notes) if isinstance(x, Noted) else fn(x)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Diagnostics:
    """One metric's `Fault` code, and after it on the last axis a flag for each message.

    Leading axes are those of a stack of streams, and then that of the groups.
    """

    codes: Array  # One array, because a small call pays for each that it returns.
    messages: tuple[Message, ...] = field(metadata={"static": True})
    names: tuple[str, str] = field(metadata={"static": True})
    grouped: bool = field(default=False, metadata={"static": True})

    @classmethod
    def of(
        cls, fault: Array, notes: Sequence[Note], names: tuple[str, str], grouped: bool = False
    ) -> "Diagnostics":
        codes = [x.astype(jnp.int32) for x in (fault, *(note.applies.any() for note in notes))]
        return cls(jnp.stack(codes, axis=-1), tuple(note.message for note in notes), names, grouped)

    @property
    def fault(self) -> Array:
        return self.codes[..., 0]

    @property
    def flags(self) -> Array:
        return self.codes[..., 1:] > 0

    def joined(self, other: "Diagnostics") -> tuple["Diagnostics", ...]:
        """With another's messages, in one array if that is possible."""
        if self.grouped or self.codes.ndim != other.codes.ndim:
            return self, other
        codes = jnp.concatenate([self.codes, other.codes[..., 1:]], axis=-1)
        return (replace(self, codes=codes, messages=self.messages + other.messages),)

    def found(self, groups: Sequence[object] | None = None) -> Iterator[Message]:
        """On the host: what applies, errors first, each with the states and groups it is for."""
        if not np.count_nonzero(codes := np.asarray(self.codes)):
            return
        fault, flags = codes[..., 0], codes[..., 1:] > 0
        if worst := fault.max():
            code = Fault(worst)
            text = self._subject(fault == worst, groups) + code.message(*self.names)
            yield Message(text, is_error=True, fault=code, argument=code.argument(*self.names))
        for i, message in sorted(enumerate(self.messages), key=lambda x: not x[1].is_error):
            if flags[..., i].any():
                yield message._replace(text=self._subject(flags[..., i], groups) + message.text)

    def _subject(self, applies: np.ndarray, groups: Sequence[object] | None) -> str:
        subject = ""
        if applies.ndim > self.grouped:
            places = np.argwhere(applies.any(-1) if self.grouped else applies).tolist()
            members = [place[0] if len(place) == 1 else tuple(place) for place in places[:7]]
            subject += f"{_listing('State', members)} of the stack: "
        if self.grouped and not applies.all():
            places = np.flatnonzero(applies.reshape(-1, applies.shape[-1]).any(0))[:7].tolist()
            subject += (
                _listing("Group", [i if groups is None else groups[i] for i in places]) + ": "
            )
        return subject or "Every group: " * self.grouped

    def stage(self, prefix: str = "") -> None:
        """In a trace: leave the errors for `checked` to raise, if it is there."""
        if not checking.value:
            return
        from jax.experimental import checkify  # Not needed by most programs, and slow to import.

        errors = [(self.fault == int(code), code.message(*self.names)) for code in Fault]
        errors += [(self.flags[..., i], x.text) for i, x in enumerate(self.messages) if x.is_error]
        for failed, text in errors:
            checkify.debug_check(
                ~failed.any(), (prefix + text).replace("{", "{{").replace("}", "}}")
            )


def _listing(noun: str, items: Sequence[object]) -> str:
    return f"{noun} {items[0]!r}" if len(items) == 1 else f"{noun}s {preview(items)}"


def announce(
    diagnostics: Sequence[Diagnostics],
    prefix: str = "",
    groups: Sequence[object] | None = None,
    even_quiet: bool = False,
) -> None:
    """On the host: raise the first error, or else give every warning."""
    found = [message for part in diagnostics for message in part.found(groups)]
    for message in found:
        if message.is_error:
            raise DataError(prefix + message.text, message.argument, fault=message.fault)
    for text in dict.fromkeys(x.text for x in found if even_quiet or not x.is_quiet):
        warn(prefix + text, UndefinedMetricWarning)


def prefix_of(name: str | None) -> str:
    """What goes before a message about one of several metrics."""
    return "" if name is None else f"{name!r}: "


@contextmanager
def naming(prefix: str) -> Iterator[None]:
    """Say what an error is about, unless it says so already."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if type(error).__module__.partition(".")[0] in ("builtins", "jaxmetrics", "sklearn"):
            error.args = (prefix + str(error).removeprefix(prefix),)
        raise
