"""What the rest of the library may ask of a stream, beyond the methods that users have."""

from jaxmetrics.core.estimate import Estimate
from jaxmetrics.core.prepare import is_dict_of_arrays
from jaxmetrics.inputs.types import Names
from jaxmetrics.streaming.stream import Stream


def member_names(state: Stream) -> list[str]:
    """The names of the members of a stream of streams. Any other stream has none."""
    return list(state._members)


def takes_one_array(state: Stream) -> bool:
    """Whether all the stream's metrics summarise one array, so that a batch has no truth."""
    return state._settings.takes_one_array


def optional_data_of(state: Stream) -> set[str]:
    """Which of `groups`, `num_relevant` and `clusters` the stream's `update` has a use for."""
    leaves = state._settings.leaves
    keywords = set()
    if any(leaf.num_groups for leaf in leaves):
        keywords.add("groups")
    if any("num_relevant" in leaf.definition.offered for leaf in leaves):
        keywords.add("num_relevant")
    if state._has_key:
        keywords.add("clusters")
    return keywords


def splits_into_members(state: Stream, prediction: object) -> bool:
    """Whether an update with this prediction would turn the stream into a stream of streams."""
    return is_dict_of_arrays(state._settings.metrics, prediction)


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
