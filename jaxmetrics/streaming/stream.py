"""`Stream`, the public class for metrics that are accumulated over batches.

Its methods check their arguments, and leave the work to `updating.py`, `stream_results.py` and
`storage.py`. `nested.py` has the subclass for a stream of streams.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import jax

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.options import ChoiceOption, NumberOption, fraction, read_sample_ndim
from jaxmetrics.core.prepare import by_key, is_dict_of_arrays, one_prediction
from jaxmetrics.inputs.call_data import Arguments
from jaxmetrics.inputs.types import ArrayLike, Number, Prediction, Results, Vector
from jaxmetrics.streaming import storage, stream_results, update_steps, updating
from jaxmetrics.streaming.collective import axes_of
from jaxmetrics.streaming.compatibility import require_same_key
from jaxmetrics.streaming.contents import StreamContents
from jaxmetrics.streaming.exact import ExactRows, as_columns
from jaxmetrics.streaming.flat_results import Items, flat_dict, flat_items, under
from jaxmetrics.streaming.members import MemberAt
from jaxmetrics.streaming.packing import Leaves
from jaxmetrics.streaming.settings import Settings
from jaxmetrics.streaming.stream_results import OnError
from jaxmetrics.uncertainty.intervals import Method

FACTOR = NumberOption("from 0 to 1", fraction)
ON_ERROR = ChoiceOption(("raise", "nan"))
NO_KEY = "This stream keeps no resamples. Make it with a key, as in jm.stream(metrics, key=0)."


class Stream:
    """The state of some metrics over the batches so far: an immutable pytree, made by `stream`.

    Examples:
        >>> state = jm.stream(jm.mean_absolute_error)
        >>> state.update([0, 0], [1, 2]).update([0], [6]).compute(host=True)
        3.0
    """

    __slots__ = ("_contents",)
    _members: Mapping[str, "Stream"] = {}  # Only a stream of streams has any.
    # This makes a stream of streams. That is a subclass, so `nested.py` sets it.
    _nest: ClassVar[Callable[[Mapping[str, "Stream"]], "Stream"]]

    def __init__(
        self, settings: Settings, leaves: Leaves, exact_rows: ExactRows | None = None
    ) -> None:
        self._contents = StreamContents(settings, tuple(leaves), exact_rows)

    def __reduce__(self) -> tuple[object, ...]:
        contents = self._contents
        return Stream, (contents.settings, contents.leaves, contents.exact_columns)

    def __repr__(self) -> str:
        return f"Stream({self._settings})"

    @documented
    def update(
        self,
        y_true: ArrayLike | None = None,
        y_pred: Prediction | None = None,
        *,
        logits: ArrayLike | None = None,
        y_proba: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        where: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        clusters: ArrayLike | None = None,
        num_relevant: ArrayLike | None = None,
        sample_ndim: int = 1,
        axis_name: Hashable = None,
    ) -> "Stream":
        """The state after one more batch. With JAX arrays it never waits for the device.

        From `logits=` or `y_proba=` each metric takes what it needs, such as the first greatest
        class. A batch that holds float64 is summarised in float64.

        Args:
            y_true: The truth, with classes numbered from 0, or on the host as `classes` names them.
                For metrics of one array, such as those of `summary`, it is that array. A dict of
                such arrays gives a stream of streams, with a member for each key.
            y_pred: The prediction, which goes to every metric as it is.
            clusters: For a stream with a key, an id for each entry of axis 0, such as the document,
                or for each sample, as for the tokens of a packed batch. Whole clusters are
                resampled, even if they span batches or devices.
            num_relevant: For the list metrics, each list's number of relevant items in all.
            axis_name: Inside `shard_map` or `pmap`, add the batches of all devices on this axis,
                so that the state stays replicated.

        Returns:
            A new `Stream`.

        >>> state = jm.stream(jm.accuracy_score).update([0, 1], logits=[[2, 0], [2, 0]])
        >>> state.compute(host=True)
        0.5
        """
        contents = self._contents
        settings = contents.settings
        if settings.takes_one_array and y_pred is None and logits is None and y_proba is None:
            y_pred = y_true  # The lone array came first, but metrics read it as the prediction.
            y_true = None
        y_pred, form = one_prediction(y_pred, logits, y_proba)
        sample_ndim = read_sample_ndim(sample_ndim)
        if is_dict_of_arrays(settings.metrics, y_pred):
            return self._split_into_members(
                y_pred,
                sample_weight=sample_weight,
                where=where,
                groups=groups,
                clusters=clusters,
                sample_ndim=sample_ndim,
                axis_name=axis_name,
            )
        arguments = Arguments(y_true, y_pred, sample_weight, where, groups, form, sample_ndim)
        return Stream(*updating.add_batch(contents, arguments, clusters, num_relevant, axis_name))

    def _split_into_members(self, arrays: Any, **keywords: Any) -> "Stream":
        """A stream of streams, in which each entry of a dict of arrays has updated a member."""
        leaves = self._contents.run(update_steps.as_member, self._contents.leaves)
        empty_member = Stream(self._settings, leaves)
        return Stream._nest(by_key(arrays, partial(empty_member.update, **keywords)))

    @documented
    def merge(self, other: "Stream") -> "Stream":
        """The state of the rows of both.

        Args:
            other: A stream with the same names, metrics and options.

        Returns:
            A new `Stream`.

        >>> empty = jm.stream(jm.max_error)
        >>> empty.update([0], [2]).merge(empty.update([0], [5])).compute(host=True)
        5.0
        """
        self._require_like(other, "merged")
        return Stream(*updating.merge_streams(self._contents, other._contents))

    @documented
    def all_reduce(self, axis_name: Hashable) -> "Stream":
        """Inside `shard_map` or `pmap`: the merge of the states of all devices on an axis.

        Each device must hold only rows of its own. If all started from a state that had rows, as
        after an earlier `all_reduce`, the result is NaN, and an error on the host. To reduce in
        every step, pass `axis_name` to `update`.

        Args:
            axis_name: The axis, or a tuple of them.

        Returns:
            A new `Stream`, the same on every device.

        >>> def on_device(errors):
        ...     return jm.stream(jm.summary.max).update(errors).all_reduce("i").compute()
        >>> jax.vmap(on_device, axis_name="i")(jnp.array([1.0, 4.0])).tolist()
        [4.0, 4.0]
        """
        contents = self._contents
        axes = axes_of(axis_name)
        leaves = contents.run(update_steps.all_reduce, contents.leaves, static=(axes,))
        return Stream(contents.settings, leaves)

    @documented
    def decay(self, factor: Number) -> "Stream":
        """The state with all weight so far multiplied by `factor`: a moving version of a metric.

        A metric that cannot forget, such as a maximum, raises `ValueError`.

        Args:
            factor: From 0 to 1. It may be traced.

        Returns:
            A new `Stream`.

        >>> jm.stream(jm.summary.mean).update(4.0).decay(0.5).update(1.0).compute(host=True)
        2.0
        """
        contents = self._contents
        leaves = contents.run(update_steps.decay, contents.leaves, FACTOR.read("factor", factor))
        return Stream(contents.settings, leaves, contents.exact_rows)

    @documented
    def reset(self) -> "Stream":
        """Forget every batch.

        Returns:
            An empty `Stream` with the same settings and shapes.

        >>> jm.stream(jm.summary.sum).update(4.0).reset().update(1.0).compute(host=True)
        1.0
        """
        return Stream(*updating.reset_stream(self._contents))

    @documented
    def compute(
        self, *, host: bool = False, flat: bool = False, on_error: OnError = "raise"
    ) -> Results:
        """The metrics of all batches so far.

        Args:
            host: Wait for the device, finish in float64, and give Python floats and NumPy arrays,
                with exact int64 counts. A bad batch then raises `ValueError` with the cause.
            flat: Give one dict of scalars, as loggers take it, with keys such as "tokens/loss" and
                "iou/road". Each group, field, class or column gets a key. Matrices and curves stay
                whole.
            on_error: With `host`, "nan" gives NaN for a metric that met a bad batch or none, so
                that logging goes on.

        Returns:
            The result, or a dict of them by name. Without `host` they are JAX arrays, which are
            NaN after a bad batch or none.

        >>> jm.stream({"worst": jm.max_error}).update([0], [3]).compute(host=True)
        {'worst': 3.0}
        """
        results = self._compute(host, ON_ERROR.read("on_error", on_error))
        return self._flat_results(results, host) if flat else results

    @documented
    def intervals(
        self,
        *,
        confidence_level: Number = 0.95,
        method: Method = "auto",
        host: bool = False,
        flat: bool = False,
    ) -> Results:
        """Each metric with its bootstrap interval, for a stream that was given a `key`.

        A resample in which a metric is undefined is left out, as in `bootstrap`.

        Args:
            host: As for `compute`.
            flat: As for `compute`, with the field last, as in "iou/road/high".

        Returns:
            An `Interval`, or a dict of them by name.

        >>> state = jm.stream(jm.accuracy_score, key=0).update([1] * 10, [1] * 10)
        >>> round(state.intervals(host=True).low, 2)
        0.69
        """
        results = self._summarise_resamples(None, confidence_level, method, host)
        return self._flat_results(results, host) if flat else results

    @documented
    def compare(
        self,
        other: "Stream",
        *,
        confidence_level: Number = 0.95,
        method: Method = "auto",
        host: bool = False,
        flat: bool = False,
    ) -> Results:
        """The paired test of this stream's model against another's: this one less that.

        Args:
            other: A stream with the same settings and key, which saw the same rows in the same
                order.
            host: As for `compute`.
            flat: As for `compute`, with the field last, as in "loss/pvalue".

        Returns:
            A `Comparison`, or a dict of them by name.

        >>> empty, y = jm.stream(jm.accuracy_score, key=0), np.arange(40) % 2
        >>> result = empty.update(y, y).compare(empty.update(y, 0 * y), host=True)
        >>> result.difference, result.pvalue < 0.01
        (0.5, True)
        """
        self._require_like(other, "compared")
        results = self._summarise_resamples(other, confidence_level, method, host)
        return self._flat_results(results, host) if flat else results

    @documented
    def error_bounds(self, *, host: bool = False) -> tuple[Results, Results]:
        """Bounds on the exact value of each metric. They differ only for one kept in `bins`.

        For a curve they are the corners of a box for each bin, inside which the exact curve runs.

        Args:
            host: As for `compute`.

        Returns:
            `(low, high)`, each shaped as the result of `compute`.

        >>> state = jm.stream(jm.roc_auc_score, bins=2).update([0, 1, 0, 1], [0.1, 0.2, 0.8, 0.9])
        >>> low, high = state.error_bounds(host=True)
        >>> low <= 0.75 <= high
        True
        """
        return stream_results.error_bounds(self._contents, host)

    @documented
    def to_state_dict(self) -> dict[str, Vector]:
        """The state for a checkpoint, in a format that every later release will open.

        Returns:
            A flat dict of NumPy arrays, which belong to no device. That of an empty stream is the
            template for Orbax to restore against.

        >>> sorted(jm.stream(jm.max_error).to_state_dict())[:3]
        ['fingerprint', 'format_version', 'marks']
        """
        return self._save(is_named=False)

    @documented
    def from_state_dict(self, stored: Mapping[str, ArrayLike]) -> "Stream":
        """The stored state.

        Args:
            stored: What `to_state_dict` gave for a stream with the settings of this one.

        Returns:
            A new `Stream`.

        >>> empty = jm.stream(jm.max_error)
        >>> empty.from_state_dict(empty.update([0], [3]).to_state_dict()).compute(host=True)
        3.0
        """
        loaded = Stream(self._settings, storage.load(self._settings, stored))
        require_same_key(self._contents, loaded._contents, "one cannot open the other")
        return loaded

    @property
    def at(self) -> MemberAt:
        """In a stream of streams, `state.at[name]` has `update`, `decay`, `reset` and `get`.

        The first three give the whole state with that member changed, and `get` the member.
        """
        if not self._members:
            raise TypeError("at is for a stream of streams. Update this one with update().")
        return MemberAt(self, ())

    @property
    def _settings(self) -> Settings:
        return self._contents.settings

    def _require_like(self, other: "Stream", use: str) -> None:
        """Refuse a stream with other settings. `use` is "merged" or "compared"."""
        if not isinstance(other, Stream):
            raise TypeError(f"A stream is {use} with a stream, not with {type(other).__name__}.")
        if type(other) is not type(self) or other._identity() != self._identity():
            raise ValueError(f"These streams differ, so they cannot be {use}: {self}, {other}.")

    # A stream of streams overrides the methods from here on, to apply them to its members.

    def _identity(self) -> Hashable:
        """What two streams must share to be merged or compared."""
        return self._settings

    @property
    def _has_key(self) -> bool:
        return self._contents.has_key

    def _compute(self, host: bool, on_error: OnError) -> Results:
        return stream_results.compute(self._contents, host, on_error)

    def _flat_results(self, results: Results, host: bool) -> dict[str, object]:
        items = self._flat_items(results, host)
        if self._settings.has_lone_metric:
            items = under(self._settings.metrics[0].name, items)
        return flat_dict(items)

    def _flat_items(self, results: Results, host: bool) -> Items:
        return flat_items(self._contents, results, host)

    def _summarise_resamples(
        self, other: "Stream | None", level: Number, method: Method, host: bool
    ) -> Results:
        """The intervals, or the comparisons with another stream."""
        if not self._has_key:
            raise TypeError(NO_KEY)
        other_contents = None if other is None else other._contents
        return stream_results.summarise_resamples(
            self._contents, other_contents, level, method, host
        )

    def _save(self, is_named: bool) -> dict[str, Vector]:
        """The state dict. `is_named` is true for a member, whose name identifies its state."""
        return storage.save(self._contents, is_named)


def _flatten(state: Stream) -> tuple[Sequence[Any], Settings]:
    """A stream's children are its state's arrays, and then its exact rows if it has any."""
    settings, leaves, exact_rows = state._contents
    if exact_rows is None:
        return leaves, settings
    return (*leaves, as_columns(exact_rows)), settings


def _unflatten(settings: Settings, children: Sequence[Any]) -> Stream:
    num_arrays = settings.layout.packing.num_leaves
    exact_rows = children[num_arrays] if len(children) > num_arrays else None
    return Stream(settings, tuple(children[:num_arrays]), exact_rows)


jax.tree_util.register_pytree_node(Stream, _flatten, _unflatten)
