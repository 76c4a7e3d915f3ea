"""Streams as Flax NNX metrics."""

import difflib as _difflib
from collections.abc import Mapping
from functools import partial as _partial
from importlib.util import find_spec as _find_spec
from typing import Any

import jax as _jax

from jaxmetrics.core.docstrings import documented as _documented
from jaxmetrics.inputs.types import ArrayLike, Metrics, Number, Results
from jaxmetrics.streaming import inspection as _inspection
from jaxmetrics.streaming.members import MemberAt as _MemberAt
from jaxmetrics.streaming.nested import stream
from jaxmetrics.streaming.stream import Stream
from jaxmetrics.streaming.stream_results import OnError
from jaxmetrics.uncertainty.intervals import Method

try:
    from flax import nnx as _nnx
except (ImportError, AttributeError, TypeError) as error:
    if _find_spec("flax") is None:
        raise ImportError("jaxmetrics.nnx needs Flax: pip install 'jaxmetrics[flax]'") from error
    raise ImportError(
        f"Flax is installed, but cannot be imported beside JAX {_jax.__version__}: {error}. "
        "Install versions that suit each other: pip install --upgrade 'jaxmetrics[flax]' flax"
    ) from error

__all__ = ["Metric"]

# The keywords of `Metric.update`, each with the one of `Stream.update` that it becomes.
_KEYWORDS = {
    "labels": "y_true",
    "logits": "logits",
    "y_pred": "y_pred",
    "y_proba": "y_proba",
    "values": "y_pred",
    "where": "where",
    "mask": "where",
    "sample_weight": "sample_weight",
    "groups": "groups",
    "clusters": "clusters",
    "num_relevant": "num_relevant",
}
# What else users call the keywords that may be left out, and whose absence would go unnoticed.
_NEAR_MISSES = {
    "sample_weight": "sample_weight",
    "weight": "sample_weight",
    "mask": "mask",
    "where": "where",
    "clusters": "clusters",
}
_LEAST_SIMILARITY = 0.85  # By `difflib`'s ratio: "weights" is close to "weight", "height" is not.
_SHARED_BY_MEMBERS = ("axis_name", "sample_ndim")


def _meant_by(name: str) -> str | None:
    """The keyword of `Metric.update` for which this name may be a slip."""
    matches = _difflib.get_close_matches(name, _NEAR_MISSES, 1, cutoff=_LEAST_SIMILARITY)
    return _NEAR_MISSES[matches[0]] if matches else None


def _refuse_if_given(batch: Mapping[str, Any], name: str, keyword: str, remedy: str) -> None:
    """Refuse a value that was passed under `name`, but seems to be meant for `keyword`."""
    if batch[name] is not None:
        raise TypeError(
            f"jaxmetrics.nnx.Metric does not read {name}=. If it is meant, {remedy}. If it is for "
            f"another metric, say so with keywords={{{keyword!r}: None}}."
        )


def _stream_arguments(
    batch: Mapping[str, Any], passed_as: Mapping[str, str | None]
) -> dict[str, Any]:
    """Pick the data for `Stream.update` from a batch, given the name of each keyword there."""
    arguments = {}
    for keyword, name in passed_as.items():
        if not name or batch.get(name) is None:
            continue
        argument = _KEYWORDS[keyword]
        if argument in arguments:
            raise TypeError(f"update() got {argument}= twice, once as {name}=.")
        arguments[argument] = batch[name]
    return arguments


def _refuse_near_misses(
    batch: Mapping[str, Any], passed_as: Mapping[str, str | None], arguments: Mapping[str, Any]
) -> None:
    """Refuse an unread name that is close to a keyword which was neither renamed nor passed."""
    for name in batch.keys() - passed_as.values():
        keyword = _meant_by(name)
        if keyword and passed_as.get(keyword) == keyword and _KEYWORDS[keyword] not in arguments:
            _refuse_if_given(batch, name, keyword, f"pass it as {keyword}=")


class Metric(_nnx.Metric):
    """A `stream` that updates in place, for `nnx.MultiMetric` and `nnx.jit`.

    Args:
        metrics: What `stream` takes: a metric, a dict of them, or a dict of streams. Or a `Stream`.
        keywords: Other names for the keywords of `update`. With `{"labels": "targets"}` the truth
            is read from `targets=`, and with `{"logits": None}` logits are not read.
        sample_ndim: How many leading axes hold samples, such as 2 for (batch, time).
        **stream_options: Keywords for `stream`, such as `num_classes`.

    Examples:
        >>> accuracy = jm.nnx.Metric(jm.accuracy_score)
        >>> accuracy.update(labels=jnp.array([0, 0]), logits=jnp.eye(2), loss=0.3)
        >>> accuracy.compute(host=True)
        0.5
    """

    def __init__(
        self,
        metrics: Metrics | Mapping[str, Stream] | Stream,
        *,
        keywords: Mapping[str, str | None] | None = None,
        sample_ndim: int = 1,
        **stream_options: Any,
    ) -> None:
        renames = dict(keywords or {})
        unknown = renames.keys() - _KEYWORDS.keys()
        if unknown:
            raise ValueError(f"keywords can rename {list(_KEYWORDS)}, not {sorted(unknown)}.")
        if isinstance(metrics, Stream) and stream_options:
            raise TypeError("A Stream has its options already.")
        self._names = tuple(renames.items())  # Flax needs static attributes to be hashable.
        self._sample_ndim = sample_ndim
        state = metrics if isinstance(metrics, Stream) else stream(metrics, **stream_options)
        # A Flax checkpoint has an entry for each leaf, so the leaves must not depend on a packing.
        self._state: Any = _nnx.metrics.MetricState(_inspection.repacked(state, is_packed=False))

    @property
    def stream(self) -> Stream:
        """The state so far, for `to_state_dict` and `error_bounds`."""
        return _inspection.repacked(self._unpacked, is_packed=True)

    @property
    def _unpacked(self) -> Stream:
        return self._state.get_value()

    @property
    def at(self) -> "_Member":
        """For a stream of streams: `metric.at[name].update(...)` updates that member in place."""
        return _Member(self, self._unpacked.at)

    @_documented
    def restore(self, stored: Mapping[str, ArrayLike]) -> None:
        """Take a stored state.

        Args:
            stored: What `stream.to_state_dict()` gave.

        >>> metric = jm.nnx.Metric(jm.summary.max)
        >>> metric.restore(metric.stream.update(3.0).to_state_dict())
        >>> metric.compute(host=True)
        3.0
        """
        self._state.set_value(self._unpacked.from_state_dict(stored))

    @_documented
    def update(self, **batch: Any) -> None:
        """Add a batch, and ignore the keywords that are meant for other metrics.

        Args:
            **batch: `labels`; one of `logits`, `y_pred` and `y_proba`; and if they are there `mask`
                or `where`, `sample_weight`, `groups`, `clusters`, `num_relevant`,
                `sample_ndim` and `axis_name`.
                Metrics of one array read `values`. A stream of streams reads its members' names:
                each a dict of such keywords, a tuple of the truth and the prediction, or one array.

        >>> metric = jm.nnx.Metric({"norm": jm.stream(jm.summary.max)})
        >>> metric.update(norm=3.0)
        >>> metric.compute(host=True)
        {'norm': 3.0}
        """
        self._state.set_value(self._updated(self._unpacked, (), batch))

    def _updated(self, state: Stream, args: tuple[Any, ...], batch: Mapping[str, Any]) -> Stream:
        """The stream after a batch of keywords. Only a member can be given positional `args`."""
        if _inspection.member_names(state):
            return self._with_members_updated(state, args, batch)
        passed_as = self._keywords_read_by(state, batch)
        arguments = _stream_arguments(batch, passed_as)
        _refuse_near_misses(batch, passed_as, arguments)
        prediction = args[0] if args else arguments.get("y_pred")
        if _inspection.splits_into_members(state, prediction):
            raise TypeError(
                "A Flax metric keeps its structure, so name a dict's entries when you make it: "
                "Metric({x: jm.stream(jm.summary.mean) for x in losses}), then update(**losses)."
            )
        if "labels" in passed_as and "y_true" in batch:
            arguments.setdefault("y_true", batch["y_true"])
        return state.update(
            *args,
            **arguments,
            sample_ndim=batch.get("sample_ndim", self._sample_ndim),
            axis_name=batch.get("axis_name"),
        )

    def _keywords_read_by(self, state: Stream, batch: Mapping[str, Any]) -> dict[str, str | None]:
        """The keywords that this stream reads, each with the name under which it is passed."""
        renames = dict(self._names)
        unread = {"groups", "num_relevant", "clusters"} - _inspection.optional_data_of(state)
        if _inspection.takes_one_array(state):
            unread.add("labels")
            has_values = batch.get(renames.get("values") or "values") is not None
            if has_values:  # Any prediction beside them is for another metric.
                unread |= {"logits", "y_pred", "y_proba"}
        else:
            unread.add("values")
        keywords = [keyword for keyword in _KEYWORDS if keyword not in unread]
        return {keyword: renames.get(keyword, keyword) for keyword in keywords}

    def _with_members_updated(
        self, state: Stream, args: tuple[Any, ...], batch: Mapping[str, Any]
    ) -> Stream:
        """A stream of streams, after each member that the batch names has taken its part."""
        members = _inspection.member_names(state)
        if args or batch.keys().isdisjoint(members):
            raise TypeError(f"update() needs a keyword for one of the streams {members}.")
        for name in batch.keys() - members:
            keyword = _meant_by(name)
            if keyword and keyword not in dict(self._names):
                _refuse_if_given(batch, name, keyword, "put it in the dict of a member's keywords")
        shared = {name: batch[name] for name in _SHARED_BY_MEMBERS if name in batch}
        for name in members:
            if name in batch:
                state = state.at[name].apply(_partial(self._member_updated, batch[name], shared))
        return state

    def _member_updated(self, part: Any, shared: Mapping[str, Any], member: Stream) -> Stream:
        """A member's part of a batch is a dict of keywords, a tuple of arrays, or one array."""
        if isinstance(part, Mapping):
            return self._updated(member, (), {**shared, **part})
        arrays = part if isinstance(part, tuple) else (part,)
        return self._updated(member, arrays, shared)

    @_documented
    def decay(self, factor: Number) -> None:
        """Multiply all weight so far, for a moving version of the metrics.

        Args:
            factor: From 0 to 1.

        >>> metric = jm.nnx.Metric(jm.summary.sum)
        >>> metric.update(values=4.0)
        >>> metric.decay(0.5)
        >>> metric.compute(host=True)
        2.0
        """
        self._state.set_value(self._unpacked.decay(factor))

    @_documented
    def compute(
        self, *, host: bool = False, flat: bool = False, on_error: OnError = "raise"
    ) -> Results:
        """The metrics of all batches so far.

        Args:
            host: Wait for the device, and give Python floats. A bad batch then raises `ValueError`.
            flat: Give one dict of scalars, as loggers take it, with keys such as "tokens/loss" and
                "iou/road". Each group, field, class or column gets a key. Matrices and curves stay
                whole.
            on_error: With `host`, "nan" gives NaN for a metric that met a bad batch or none.

        Returns:
            The result, or a dict of them by name.

        >>> bool(jnp.isnan(jm.nnx.Metric(jm.summary.mean).compute()))
        True
        """
        return self._unpacked.compute(host=host, flat=flat, on_error=on_error)

    @_documented
    def intervals(
        self,
        *,
        confidence_level: Number = 0.95,
        method: Method = "auto",
        host: bool = False,
        flat: bool = False,
    ) -> Results:
        """Each metric with its bootstrap interval, if this was made with a `key`.

        Args:
            host: As for `compute`.
            flat: As for `compute`, with the field last, as in "iou/road/high".

        Returns:
            An `Interval`, or a dict of them by name.

        >>> metric = jm.nnx.Metric(jm.accuracy_score, key=0)
        >>> metric.update(labels=[1] * 10, y_pred=[1] * 10)
        >>> round(metric.intervals(host=True).low, 2)
        0.69
        """
        return self._unpacked.intervals(
            confidence_level=confidence_level, method=method, host=host, flat=flat
        )

    @_documented
    def compare(
        self,
        other: "Metric | Stream",
        *,
        confidence_level: Number = 0.95,
        method: Method = "auto",
        host: bool = False,
        flat: bool = False,
    ) -> Results:
        """The paired test of this model against another: this one less that.

        Args:
            other: One with the same settings and key, which saw the same rows in the same order.
            host: As for `compute`.
            flat: As for `compute`, with the field last, as in "loss/pvalue".

        Returns:
            A `Comparison`, or a dict of them by name.

        >>> metric = jm.nnx.Metric(jm.accuracy_score, key=0)
        >>> before = metric.stream.update([1] * 10, [0, 1] * 5)
        >>> metric.update(labels=[1] * 10, y_pred=[1] * 10)
        >>> metric.compare(before, host=True).difference
        0.5
        """
        state = other.stream if isinstance(other, Metric) else other
        return self.stream.compare(
            state, confidence_level=confidence_level, method=method, host=host, flat=flat
        )

    def reset(self) -> None:
        """Forget every batch."""
        self._state.set_value(self._unpacked.reset())


class _Member:
    """`metric.at[name]`, which changes one member of a stream of streams in place."""

    def __init__(self, metric: Metric, member: _MemberAt) -> None:
        self._metric = metric
        self._member = member

    def __getitem__(self, name: str) -> "_Member":
        return _Member(self._metric, self._member[name])

    def update(self, *args: Any, **batch: Any) -> None:
        """Add a batch to this member, with the arguments of `Stream.update` or `Metric.update`."""
        self._set(self._member.apply(lambda state: self._metric._updated(state, args, batch)))

    def decay(self, factor: Number) -> None:
        self._set(self._member.decay(factor))

    def reset(self) -> None:
        self._set(self._member.reset())

    def _set(self, state: Stream) -> None:
        self._metric._state.set_value(state)
