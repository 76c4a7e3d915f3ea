"""A stream of streams, for heads that take different batches, and `stream`, which makes either."""

from collections.abc import Callable, Hashable, Mapping, Sequence

import jax
import numpy as np

from jaxmetrics.core.diagnostics import naming, prefix_of
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.estimate import typed_key
from jaxmetrics.core.guards import unguarded
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.types import ArrayLike, Key, Metrics, Number, Results, Vector
from jaxmetrics.kernels.varying import varying_over
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.streaming import format, steps, storage
from jaxmetrics.streaming.collective import axes_of
from jaxmetrics.streaming.settings import StreamOptions, settings_of
from jaxmetrics.streaming.stream import NO_KEY, OnError, Stream, flat_dict


class NestedStream(Stream):
    """Each method applies to every member. They are in the order of their names."""

    __slots__ = ("_members",)

    def __init__(self, members: Mapping[str, Stream]) -> None:
        self._members = dict(sorted(members.items()))

    def __repr__(self) -> str:
        return f"Stream({self._members})"

    def __reduce__(self) -> tuple[object, ...]:
        return NestedStream, (self._members,)

    def update(self, *args: PyTree, **kwargs: PyTree) -> Stream:
        """Takes a dict with one array for each member."""
        batch = kwargs.pop("y_pred", None) if not args else args[0]
        if args[1:] or not isinstance(batch, Mapping) or batch.keys() != self._members.keys():
            raise TypeError(
                f"This is a stream of streams. Update one of {list(self._members)} with "
                "state.at[name].update(...), or all with a dict of one array for each."
            )
        return NestedStream(self._each(lambda name, x: x.update(batch[name], **kwargs)))

    def merge(self, other: Stream) -> Stream:
        self._require_like(other)
        return NestedStream(self._each(lambda name, x: x.merge(other.at[name].get())))

    def all_reduce(self, axis_name: Hashable) -> Stream:
        return NestedStream(self._each(lambda _, x: x.all_reduce(axis_name)))

    def decay(self, factor: Number) -> Stream:
        return NestedStream(self._each(lambda _, x: x.decay(factor)))

    def reset(self) -> Stream:
        return NestedStream(self._each(lambda _, x: x.reset()))

    def error_bounds(self, *, host: bool = False) -> tuple[Results, Results]:
        both = self._each(lambda _, x: x.error_bounds(host=host))
        low, high = ({name: x[side] for name, x in both.items()} for side in (0, 1))
        return low, high

    def from_state_dict(self, stored: Mapping[str, ArrayLike]) -> Stream:
        storage.check_header(stored, format.describe_members(list(self._members)))
        prefixes = {name: format.member_prefix(i) for i, name in enumerate(self._members)}
        storage.check_names(
            stored, [key for key in stored if key.startswith((*prefixes.values(),))]
        )

        def load(name: str, member: Stream) -> Stream:
            start = prefixes[name]
            return member.from_state_dict(
                {k.removeprefix(start): stored[k] for k in stored if k.startswith(start)}
            )

        return NestedStream(self._each(load))

    def _each(self, fn: Callable[[str, Stream], PyTree]) -> dict[str, PyTree]:
        results = {}
        for name, member in self._members.items():
            with naming(prefix_of(name)):
                results[name] = fn(name, member)
        return results

    def _identity(self) -> Hashable:
        return tuple(self._members)

    def _save(self, is_named: bool) -> dict[str, Vector]:
        return storage.header(format.describe_members(list(self._members))) | {
            format.member_prefix(i) + key: x
            for i, member in enumerate(self._members.values())
            for key, x in member._save(is_named=True).items()
        }

    def _compute(self, host: bool, on_error: OnError) -> Results:
        return self._each(lambda _, x: x._compute(host, on_error))

    def _summarised(self, others: Sequence[Stream], *how: PyTree) -> Results:
        """Of the members that have a key."""
        if not self._has_key:
            raise TypeError(NO_KEY)
        found = self._each(
            lambda name, x: x._has_key and x._summarised([y._members[name] for y in others], *how)
        )
        return {name: x for name, x in found.items() if x is not False}

    @property
    def _has_key(self) -> bool:
        return any(x._has_key for x in self._members.values())

    def _flattened(self, results: Results) -> dict[str, object]:
        return flat_dict(results)


Stream._nested = NestedStream
jax.tree_util.register_pytree_node(
    NestedStream,
    lambda s: (tuple(s._members.values()), tuple(s._members)),
    lambda names, members: NestedStream(dict(zip(names, members, strict=True))),
)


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
    options = {
        **{"classes": classes, "groups": groups, "columns": columns},
        **{"num_classes": num_classes, "num_outputs": num_outputs, "multilabel": multilabel},
        **{"threshold": threshold, "capacity": capacity, "bins": bins},
        "n_resamples": 200 if n_resamples is None and key is not None else n_resamples,
    }
    if isinstance(metrics, Mapping) and any(isinstance(x, Stream) for x in metrics.values()):
        members = {k: x for k, x in metrics.items() if isinstance(k, str) and isinstance(x, Stream)}
        if len(members) < len(metrics) or any(x is not None for x in options.values()):
            raise TypeError(
                "A stream of streams takes only streams, with strings for their names. Put each "
                "metric in one of them, and give the options to those."
            )
        return varying_over(NestedStream(members), axes_of(varying))
    if key is None and n_resamples is not None:
        raise TypeError("n_resamples= needs a key=, such as key=0.")
    settings = settings_of(StreamOptions.of(metrics, **options))  # type: ignore[arg-type]
    seed = None if key is None else unguarded(jax.random.bits, typed_key(key, False), (), np.uint32)
    return Stream(
        settings, run(steps.empty, (settings.layout, axes_of(varying)), settings.metrics, seed)
    )
