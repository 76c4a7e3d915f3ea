"""What a traced computation has to say about its result, and how that reaches the caller.

Compiled code cannot raise or warn. So a finish attaches a `Note` to its value, and the program
returns a flag for each note in its `Diagnostics`. On the host, `announce` turns those into errors
and warnings. Inside `checked`, `Diagnostics.stage` does.
"""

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
from jaxmetrics.inputs.schema.label_lists import preview, quoted_label
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.statistics.arithmetic import least_square
from jaxmetrics.statistics.base import PyTree

# This is True only inside `checked`, because a staged check slows the dispatch of every enclosing
# jit about tenfold, and cannot be exported.
checking = jax.make_user_context(False)

# A mean square must be so many times the least square that its type can hold.
_SQUARES_MARGIN = 2**20
_MOST_LISTED = 7  # `preview` shows six states or groups, and needs a seventh to add "...".


class Message(NamedTuple):
    """The static part of a note: its text, and how it is to be treated."""

    text: str
    is_error: bool = False
    is_undefined: bool = False  # Whether the value is only a stand-in, or NaN.
    is_quiet: bool = False  # Whether a direct call keeps silent about it, as scikit-learn does.
    is_filler: bool = False  # Whether the entry is there only to give an array its fixed shape.
    squares: Literal["root", "divisor"] | None = None  # See `needs_squares`.
    fault: Fault | None = None  # The cause, if the message is about a bad value in the rows.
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
    """The entry only fills an array, and a call on the host would not have it at all."""
    message = Message(text, is_undefined=True, is_quiet=True, is_filler=True)
    return Note(message, jnp.asarray(condition))


def fail_if(condition: ArrayLike, text: str) -> Note:
    """A call on the host raises an error, and any other gives NaN."""
    return Note(Message(text, is_error=True), jnp.asarray(condition))


def needs_squares(total: Array, mean: Array, use: Literal["root", "divisor"]) -> Note:
    """An error if a sum of `square`s has left its type's range. `use` is what the metric makes it.

    A finish does not know the type in which the sum was kept. So this note holds the size of the
    mean square in place of a condition, until `decide_squares` makes one of it.
    """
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


def decide_squares(note: Note, precision: np.dtype, is_decayed: bool | Array) -> Note:
    """Turn the size in a note of `needs_squares` into its condition. Other notes are unchanged."""
    if note.message.squares is None:
        return note
    size = note.applies
    is_tiny = (size > 0) & (size < least_square(precision) * _SQUARES_MARGIN)
    # Decay makes old squares tiny, which is no harm to their root.
    is_tiny &= ~jnp.asarray(is_decayed) | (note.message.squares == "divisor")
    return note._replace(applies=is_tiny | ~(size < jnp.inf))


@dataclass(frozen=True)
class Noted:
    """A finish's value, or a part of it, with the notes about it."""

    value: PyTree
    notes: tuple[Note, ...]


def noted(value: PyTree, *notes: Note) -> Noted:
    """The value with these notes, after any that it has already."""
    if isinstance(value, Noted):
        return Noted(value.value, value.notes + notes)
    return Noted(value, notes)


def on_value(fn: Callable[[PyTree], PyTree], x: PyTree) -> PyTree:
    """Apply `fn` to a value that may have notes, and keep the notes."""
    return noted(fn(x.value), *x.notes) if isinstance(x, Noted) else fn(x)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Diagnostics:
    """One metric's `Fault` code, and after it on the last axis a flag for each message.

    Leading axes are those of a stack of streams, and then that of the groups.
    """

    codes: Array  # One array, because a small call pays for each that it returns.
    messages: tuple[Message, ...] = field(metadata={"static": True})
    names: tuple[str, str] = field(metadata={"static": True})  # Of the truth and the prediction.
    grouped: bool = field(default=False, metadata={"static": True})

    @classmethod
    def from_notes_and_fault(
        cls, fault: Array, notes: Sequence[Note], names: tuple[str, str], grouped: bool = False
    ) -> "Diagnostics":
        flags = [note.applies.any() for note in notes]
        codes = jnp.stack([code.astype(jnp.int32) for code in (fault, *flags)], axis=-1)
        messages = tuple(note.message for note in notes)
        return cls(codes=codes, messages=messages, names=names, grouped=grouped)

    @classmethod
    def of_notes(cls, notes: Sequence[Note]) -> "Diagnostics":
        """The diagnostics of notes that are about no row, and so come with no fault."""
        return cls.from_notes_and_fault(jnp.zeros((), jnp.int32), notes, names=("", ""))

    @property
    def fault(self) -> Array:
        return self.codes[..., 0]

    @property
    def flags(self) -> Array:
        return self.codes[..., 1:] > 0

    def followed_by(self, other: "Diagnostics") -> tuple["Diagnostics", ...]:
        """These and another's messages, in one array if their shapes allow that."""
        if self.grouped or self.codes.ndim != other.codes.ndim:
            return self, other
        codes = jnp.concatenate([self.codes, other.codes[..., 1:]], axis=-1)
        return (replace(self, codes=codes, messages=self.messages + other.messages),)

    def without_undefined(self) -> "Diagnostics":
        """Grouped diagnostics in which no note that the metric is undefined applies."""
        keeps_message = [not message.is_undefined for message in self.messages]
        keeps_code = jnp.array([1, *keeps_message], jnp.int32)  # The fault comes first.
        return replace(self, codes=self.codes * keeps_code[None])

    def applying_messages(self, groups: Sequence[object] | None = None) -> Iterator[Message]:
        """On the host: the messages that apply, errors first, naming their states and groups."""
        codes = np.asarray(self.codes)
        if not np.count_nonzero(codes):
            return
        faults = codes[..., 0]
        if worst := faults.max():
            fault = Fault(worst)
            text = self._subject(faults == worst, groups) + fault.message(*self.names)
            yield Message(text, is_error=True, fault=fault, argument=fault.argument(*self.names))
        flags = codes[..., 1:] > 0
        errors_first = sorted(
            range(len(self.messages)), key=lambda i: not self.messages[i].is_error
        )
        for index in errors_first:
            applies = flags[..., index]
            if applies.any():
                message = self.messages[index]
                yield message._replace(text=self._subject(applies, groups) + message.text)

    def _subject(self, applies: np.ndarray, groups: Sequence[object] | None) -> str:
        """The start of a message, which says to which states of a stack and groups it applies."""
        if not self.grouped:
            return _name_states(applies)
        states = _name_states(applies.any(-1))
        if applies.all():
            return states or "Every group: "
        return states + _name_groups(applies, groups)

    def stage(self, prefix: str = "") -> None:
        """In a trace: leave the errors for `checked` to raise, if the trace is inside that."""
        if not checking.value:
            return
        from jax.experimental import checkify  # Not needed by most programs, and slow to import.

        errors = [(self.fault == int(fault), fault.message(*self.names)) for fault in Fault]
        for index, message in enumerate(self.messages):
            if message.is_error:
                errors.append((self.flags[..., index], message.text))
        for has_failed, text in errors:
            format_string = (prefix + text).replace("{", "{{").replace("}", "}}")
            checkify.debug_check(~has_failed.any(), format_string)


def _name_states(applies: np.ndarray | np.bool_) -> str:
    """Name the states of a stack that have a flag. A single flag means that there is no stack."""
    if not applies.ndim:
        return ""
    places = np.argwhere(applies)[:_MOST_LISTED].tolist()
    states = [place[0] if len(place) == 1 else tuple(place) for place in places]
    return f"{_listing('State', states, repr)} of the stack: "


def _name_groups(applies: np.ndarray, labels: Sequence[object] | None) -> str:
    """Name the groups, on the last axis, that have a flag in any state."""
    by_group = applies.reshape(-1, applies.shape[-1]).any(0)
    places = np.flatnonzero(by_group)[:_MOST_LISTED].tolist()
    groups = places if labels is None else [labels[place] for place in places]
    return f"{_listing('Group', groups, quoted_label)}: "


def _listing(noun: str, items: Sequence[object], spell: Callable[[object], str]) -> str:
    if len(items) == 1:
        return f"{noun} {spell(items[0])}"
    return f"{noun}s {preview(items, spell)}"


def announce(
    diagnostics: Sequence[Diagnostics],
    prefix: str = "",
    groups: Sequence[object] | None = None,
    even_quiet: bool = False,
) -> None:
    """On the host: raise the first error, or else give every warning."""
    messages = [message for part in diagnostics for message in part.applying_messages(groups)]
    for message in messages:
        if message.is_error:
            raise DataError(prefix + message.text, message.argument, fault=message.fault)
    texts = [message.text for message in messages if even_quiet or not message.is_quiet]
    for text in dict.fromkeys(texts):  # Each is given once.
        warn(prefix + text, UndefinedMetricWarning)


def prefix_of(name: str | None) -> str:
    """The text that goes before a message about one of several metrics."""
    return "" if name is None else f"{name!r}: "


@contextmanager
def naming(prefix: str) -> Iterator[None]:
    """Put the prefix before the message of an error from the block, unless it has that already."""
    try:
        yield
    except (TypeError, ValueError) as error:
        # Another library's error may keep something other than its message in `args`.
        package, _, _ = type(error).__module__.partition(".")
        if package in ("builtins", "jaxmetrics", "sklearn"):
            error.args = (prefix + str(error).removeprefix(prefix),)
        raise
