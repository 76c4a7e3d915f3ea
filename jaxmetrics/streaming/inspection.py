"""What the rest of the library may ask of a stream, beyond the methods that users have."""

import jax
import numpy as np

from jaxmetrics.core.prepare import is_dict_of_arrays
from jaxmetrics.inputs.types import Names
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.counts import among_more_classes
from jaxmetrics.streaming import result_steps, update_steps
from jaxmetrics.streaming.settings import settings_of
from jaxmetrics.streaming.stream import Stream
from jaxmetrics.streaming.stream_results import finish_on_host, resampled_estimates
from jaxmetrics.uncertainty.estimate import Estimate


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


def classes_of(state: Stream) -> Names:
    """The classes that the stream was given, if any."""
    return state._settings.options.classes or ()


def has_fault(state: Stream) -> bool:
    """Whether some batch has held a bad value."""
    return bool(np.asarray(state._contents.loose_state.faults).any())


def estimates_of(state: Stream) -> dict[str | None, Estimate]:
    """Each metric's estimate, on the host. It has resamples if the stream has a key."""
    contents = state._contents
    if contents.has_key:
        estimates = resampled_estimates(contents, host=True)
    else:
        answers = jax.device_get(finish_on_host(contents, result_steps.defined))
        estimates = [Estimate.alone(answer.value, answer.diagnostics) for answer in answers]
    return dict(zip(contents.settings.options.names, estimates, strict=True))


def with_classes_of(state: Stream, empty: Stream) -> Stream:
    """The state, carried over to an empty stream that has its classes and more."""
    all_classes = classes_of(empty)
    places = np.array([all_classes.index(label) for label in classes_of(state)])

    def widen(statistics: tuple[PyTree, ...], templates: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
        pairs = zip(statistics, templates, strict=True)
        return tuple(among_more_classes(counts, template, places) for counts, template in pairs)

    old = jax.tree.map(jax.numpy.asarray, state._contents.fetch_state())
    template = jax.tree.map(jax.numpy.asarray, empty._contents.fetch_state())
    new = old._replace(statistics=widen(old.statistics, template.statistics))
    if old.resampled is not None and template.resampled is not None:
        statistics = widen(old.resampled.statistics, template.resampled.statistics)
        new = new._replace(resampled=old.resampled._replace(statistics=statistics))
    return Stream(empty._settings, empty._settings.layout.packing.pack(new))
