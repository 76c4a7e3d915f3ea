"""What the rest of the library may ask of a stream, beyond the methods that users have."""

from jaxmetrics.core.estimate import Estimate
from jaxmetrics.inputs.types import Names
from jaxmetrics.streaming.stream import Stream


def classes_of(state: Stream) -> Names:
    """The classes that it was given, if any."""
    return state._settings.options.classes or ()


def has_fault(state: Stream) -> bool:
    """Whether some batch has held a bad value."""
    return state._has_fault()


def estimates_of(state: Stream) -> dict[str | None, Estimate]:
    """Each metric's, on the host, with resamples if the stream has a key."""
    return state._estimates()


def with_classes_of(state: Stream, empty: Stream) -> Stream:
    """The state, carried over to a stream that has its classes and more."""
    return state._with_classes_of(empty)
