"""A stream of streams, for heads that take different batches, and `stream`, which makes either."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar, cast

import jax
import numpy as np

from jaxmetrics.core.diagnostics import naming, prefix_of
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.options import Option
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.types import ArrayLike, Key, Metrics, Number, Results, Vector
from jaxmetrics.kernels.varying import varying_over
from jaxmetrics.streaming import format, storage, update_steps
from jaxmetrics.streaming.collective import axes_of
from jaxmetrics.streaming.flat_results import Items, flat_dict, under
from jaxmetrics.streaming.settings import settings_of
from jaxmetrics.streaming.stream import NO_KEY, Stream
from jaxmetrics.streaming.stream_options import read_stream_options
from jaxmetrics.streaming.stream_results import OnError
from jaxmetrics.uncertainty.estimate import typed_key
from jaxmetrics.uncertainty.intervals import Method

T = TypeVar("T")
DEFAULT_RESAMPLES = 200


class NestedStream(Stream):
    """A stream whose methods apply to each of its members, in the order of their names."""

    __slots__ = ("_members",)

    def __init__(self, members: Mapping[str, Stream]) -> None:
        self._members = dict(sorted(members.items()))

    def __repr__(self) -> str:
        return f"Stream({self._members})"

    def __reduce__(self) -> tuple[object, ...]:
        return NestedStream, (self._members,)

    def update(self, *args: Any, **kwargs: Any) -> Stream:
        """Update every member, from a dict that has one array for each."""
        arrays = args[0] if args else kwargs.pop("y_pred", None)
        has_each_member = isinstance(arrays, Mapping) and arrays.keys() == self._members.keys()
        if len(args) > 1 or not has_each_member:
            raise TypeError(
                f"This is a stream of streams. Update one of {list(self._members)} with "
                "state.at[name].update(...), or all with a dict of one array for each."
            )
        return self._change_each(lambda name, member: member.update(arrays[name], **kwargs))

    def merge(self, other: Stream) -> Stream:
        self._require_like(other, "merged")
        return self._change_each(lambda name, member: member.merge(other._members[name]))

    def all_reduce(self, axis_name: Hashable) -> Stream:
        return self._change_each(lambda _, member: member.all_reduce(axis_name))

    def decay(self, factor: Number) -> Stream:
        return self._change_each(lambda _, member: member.decay(factor))

    def reset(self) -> Stream:
        return self._change_each(lambda _, member: member.reset())

    def error_bounds(self, *, host: bool = False) -> tuple[Results, Results]:
        bounds = self._map_members(lambda _, member: member.error_bounds(host=host))
        lows = {name: low for name, (low, _) in bounds.items()}
        highs = {name: high for name, (_, high) in bounds.items()}
        return lows, highs

    def from_state_dict(self, stored: Mapping[str, ArrayLike]) -> Stream:
        storage.check_header(stored, format.describe_members(list(self._members)))
        prefixes = {name: format.member_prefix(i) for i, name in enumerate(self._members)}
        any_prefix = tuple(prefixes.values())
        storage.check_names(stored, [key for key in stored if key.startswith(any_prefix)])

        def load(name: str, member: Stream) -> Stream:
            prefix = prefixes[name]
            keys = [key for key in stored if key.startswith(prefix)]
            return member.from_state_dict({key.removeprefix(prefix): stored[key] for key in keys})

        return self._change_each(load)

    def _map_members(self, fn: Callable[[str, Stream], T]) -> dict[str, T]:
        """Call `fn` with each name and member. An error or a warning gets that name in front."""
        results = {}
        for name, member in self._members.items():
            with naming(prefix_of(name)):
                results[name] = fn(name, member)
        return results

    def _change_each(self, change: Callable[[str, Stream], Stream]) -> Stream:
        return NestedStream(self._map_members(change))

    def _identity(self) -> Hashable:
        return tuple(self._members)

    @property
    def _has_key(self) -> bool:
        return any(member._has_key for member in self._members.values())

    def _compute(self, host: bool, on_error: OnError) -> Results:
        return self._map_members(lambda _, member: member._compute(host, on_error))

    def _flat_results(self, results: Results, host: bool) -> dict[str, object]:
        return flat_dict(self._flat_items(results, host))

    def _flat_items(self, results: Results, host: bool) -> Items:
        for name, of_member in results.items():
            yield from under(name, self._members[name]._flat_items(of_member, host))

    def _summarise_resamples(
        self, other: Stream | None, level: Number, method: Method, host: bool
    ) -> Results:
        """The intervals or comparisons of those members that have a key."""
        if not self._has_key:
            raise TypeError(NO_KEY)

        def summarise(name: str, member: Stream) -> Results:
            other_member = None if other is None else other._members[name]
            return member._summarise_resamples(other_member, level, method, host)

        keyed = {name: member for name, member in self._members.items() if member._has_key}
        return NestedStream(keyed)._map_members(summarise)

    def _save(self, is_named: bool) -> dict[str, Vector]:
        stored = storage.header(format.describe_members(list(self._members)))
        for i, member in enumerate(self._members.values()):
            for key, array in member._save(is_named=True).items():
                stored[format.member_prefix(i) + key] = array
        return stored


def _flatten(state: NestedStream) -> tuple[Sequence[Stream], tuple[str, ...]]:
    return tuple(state._members.values()), tuple(state._members)


def _unflatten(names: Sequence[str], members: Sequence[Stream]) -> NestedStream:
    return NestedStream(dict(zip(names, members, strict=True)))


jax.tree_util.register_pytree_node(NestedStream, _flatten, _unflatten)
Stream._nest = NestedStream


@documented
def stream(
    metrics: Metrics | Mapping[str, Stream],
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    columns: ArrayLike | None = None,
    num_classes: int | None = None,
    num_outputs: int | tuple[int, ...] | None = None,
    multilabel: bool | None = None,
    threshold: float | None = None,
    capacity: int | None = None,
    bins: int | None = None,
    key: Key | None = None,
    n_resamples: int | None = None,
    varying: Hashable = None,
) -> Stream:
    """An empty `Stream`, which accumulates metrics over batches and merges across devices.

    Args:
        metrics: A metric or a dict of them, with options bound by `functools.partial`. Or a dict
            of streams, for batches of different shapes: update each by `state.at[name].update`.
        classes: The classes' labels, in place of `num_classes`. Host batches may then hold these,
            and frames of scores are matched by name. JAX arrays hold positions in this list, and
            unnamed columns are in its order.
        groups: The groups' labels, in place of `grouped`'s `num_groups`. Host batches may then hold
            these, and `compute(host=True)` gives a dict by group.
        columns: The outputs' names, in place of `num_outputs`, by which frames are matched.
        num_classes: The number of classes or labels, where a metric's state depends on it.
        num_outputs: The number or shape of a regression's outputs.
        capacity: For metrics that need the order of all rows: the most rows to keep. The result
            is exact.
        bins: For such metrics instead: the size of a histogram. Memory is constant, and
            `error_bounds` gives the error.
        key: A JAX random key or an integer seed. With it the stream keeps bootstrap resamples, for
            `intervals` and `compare`.
        n_resamples: Their number, which is 200 by default.
        varying: The axes of a `shard_map` along which each device will have a state of its own.

    Returns:
        A `Stream`.

    >>> state = jm.stream({"mae": jm.mean_absolute_error, "max": jm.max_error})
    >>> state.update([0, 0, 0], [1, 1, 1]).update([0], [9]).compute(host=True)
    {'mae': 3.0, 'max': 9.0}
    """
    if n_resamples is None and key is not None:
        n_resamples = DEFAULT_RESAMPLES
    keywords: dict[str, Option] = {
        "classes": classes,
        "groups": groups,
        "columns": columns,
        "num_classes": num_classes,
        "num_outputs": num_outputs,
        "multilabel": multilabel,
        "threshold": threshold,
        "capacity": capacity,
        "bins": bins,
        "n_resamples": n_resamples,
    }
    if isinstance(metrics, Mapping) and any(isinstance(x, Stream) for x in metrics.values()):
        return varying_over(_stream_of_streams(metrics, keywords), axes_of(varying))
    return _stream_of_metrics(cast(Metrics, metrics), keywords, key, varying)


def _stream_of_streams(members: Mapping[str, Any], keywords: Mapping[str, Option]) -> NestedStream:
    are_named_streams = all(
        isinstance(name, str) and isinstance(member, Stream) for name, member in members.items()
    )
    has_options = any(value is not None for value in keywords.values())
    if has_options or not are_named_streams:
        raise TypeError(
            "A stream of streams takes only streams, with strings for their names. Put each "
            "metric in one of them, and give the options to those."
        )
    return NestedStream(members)


def _stream_of_metrics(
    metrics: Metrics, keywords: Mapping[str, Option], key: Key | None, varying: Hashable
) -> Stream:
    if key is None and keywords["n_resamples"] is not None:
        raise TypeError("n_resamples= needs a key=, such as key=0.")
    settings = settings_of(read_stream_options(metrics, keywords))
    seed = None
    if key is not None:
        seed = unguarded(jax.random.bits, typed_key(key, for_host=False), (), np.uint32)
    leaves = run(update_steps.empty, (settings.layout, axes_of(varying)), settings.metrics, seed)
    return Stream(settings, leaves)
