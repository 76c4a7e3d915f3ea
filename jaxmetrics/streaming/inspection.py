"""What the rest of the library may ask of a stream, beyond the methods that users have."""

from jaxmetrics.core.prepare import is_dict_of_arrays
from jaxmetrics.streaming import update_steps
from jaxmetrics.streaming.settings import settings_of
from jaxmetrics.streaming.stream import Stream


def repacked(state: Stream, is_packed: bool) -> Stream:
    """The same stream, with its small sums packed or with a leaf for each. See `packing.py`."""
    if state._members:
        members = {name: repacked(member, is_packed) for name, member in state._members.items()}
        return Stream._nest(members)
    contents = state._contents
    settings = settings_of(contents.settings.options._replace(is_packed=is_packed))
    leaves = contents.run(update_steps.repack, contents.leaves, static=(settings.layout.packing,))
    return Stream(settings, leaves, contents.exact_rows)


def member_names(state: Stream) -> list[str]:
    """The names of the members of a stream of streams. Any other stream has none."""
    return list(state._members)


def takes_one_array(state: Stream) -> bool:
    """Whether all the stream's metrics summarise one array, so that a batch has no truth."""
    return state._settings.takes_one_array


def optional_data_of(state: Stream) -> set[str]:
    """Which of `groups`, `num_relevant` and `clusters` the stream's `update` has a use for."""
    leaves = state._settings.metric_leaves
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
