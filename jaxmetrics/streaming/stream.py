"""Metrics accumulated over batches."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import ClassVar, Literal

import jax
import numpy as np
from jax import Array

from jaxmetrics.core.compute import present
from jaxmetrics.core.devices import has_float64
from jaxmetrics.core.diagnostics import announce, naming, prefix_of
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.estimate import Estimate, reported
from jaxmetrics.core.intervals import LEVEL, METHOD, Method
from jaxmetrics.core.options import ChoiceOption, NumberOption, fraction, read_sample_ndim
from jaxmetrics.core.outcome import Answer, spoil, with_nan_for_counts
from jaxmetrics.core.placement import place
from jaxmetrics.core.prepare import by_key, is_dict_of_arrays, one_prediction, prepare, with_data
from jaxmetrics.core.runner import run
from jaxmetrics.inputs.arguments import Arguments, has_jax, is_traced
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import ArrayLike, Number, Prediction, Results, Vector
from jaxmetrics.statistics.base import Function, PyTree
from jaxmetrics.streaming import exact, format, marks, precise, steps, storage
from jaxmetrics.streaming.collective import axes_of
from jaxmetrics.streaming.estimates import estimates, sampling_of
from jaxmetrics.streaming.exact import Exact
from jaxmetrics.streaming.format import Flag
from jaxmetrics.streaming.positions import require_clear_outputs, require_clear_positions
from jaxmetrics.streaming.settings import Settings
from jaxmetrics.streaming.steps import Leaves

FACTOR = NumberOption("from 0 to 1", fraction)
OnError = Literal["raise", "nan"]
NO_KEY = "This stream keeps no resamples. Make it with a key, as in jm.stream(metrics, key=0)."
UNPAIRED = (
    "did not see the same truth under the same key, in the same order and clusters, so they "
    "cannot be compared"
)


class Stream:
    """The state of some metrics over the batches so far: an immutable pytree, made by `stream`.

    Examples:
        >>> state = jm.stream(jm.mean_absolute_error)
        >>> state.update([0, 0], [1, 2]).update([0], [6]).compute(host=True)
        3.0
    """

    __slots__ = ("_exact", "_leaves", "_settings")
    _members: Mapping[str, "Stream"] = {}  # Only a stream of streams has any.
    _nested: ClassVar[
        Callable[[Mapping[str, "Stream"]], "Stream"]
    ]  # Its class, once that is defined.

    def __init__(self, settings: Settings, leaves: Leaves, exact: Exact | None = None) -> None:
        self._settings, self._leaves, self._exact = settings, tuple(leaves), exact

    def __reduce__(self) -> tuple[object, ...]:
        return Stream, (self._settings, self._leaves, self._exact)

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
            clusters: For a stream with a key, an id for each entry of axis 0, such as the document.
                Whole clusters are resampled, even if they span batches or devices.
            num_relevant: For the list metrics, each list's number of relevant items in all.
            axis_name: Inside `shard_map` or `pmap`, add the batches of all devices on this axis,
                so that the state stays replicated.

        Returns:
            A new `Stream`.

        >>> state = jm.stream(jm.accuracy_score).update([0, 1], logits=[[2, 0], [2, 0]])
        >>> state.compute(host=True)
        0.5
        """
        settings, layout = self._settings, self._settings.layout
        if y_pred is None and logits is None and y_proba is None and settings.takes_one_array:
            y_true, y_pred = None, y_true
        y_pred, form = one_prediction(y_pred, logits, y_proba)
        given = Arguments(
            y_true, y_pred, sample_weight, where, groups, form, read_sample_ndim(sample_ndim)
        )
        if is_dict_of_arrays(settings.metrics, y_pred):
            empty = Stream(settings, self._run(steps.as_member, self._leaves))
            rows: PyTree = {"sample_weight": sample_weight, "where": where, "groups": groups}
            rows |= {"clusters": clusters, "sample_ndim": sample_ndim, "axis_name": axis_name}
            return Stream._nested(by_key(y_pred, partial(empty.update, **rows)))
        require_clear_positions(settings, given)
        require_clear_outputs(settings, given)
        metrics = with_data(settings.metrics, "num_relevant", num_relevant)
        ledger = steps.ledger_of(layout, self._leaves)
        on_device = ledger is not None and (is_traced(ledger) or has_jax(clusters))
        may_widen = not (on_device and is_traced((ledger, clusters)))
        call = prepare(
            metrics,
            given,
            on_device=on_device,
            may_widen=may_widen,
            declared=settings.schema,
            streams=layout.batches,
        )
        sampling = (
            None
            if ledger is None and clusters is None
            else sampling_of(ledger, clusters, given, call)
        )
        axes = axes_of(axis_name)
        static = layout, axes
        own = marks.of_names(call.schemas)
        if own is not None:
            self._require_same_names(own)
        placement = call.place(metrics[0].name, sampling, updates_state=True)
        if not placement.is_in_float64:
            arrays = call.padded(placement)
            leaves = run(steps.update, static, call.metrics, self._leaves, arrays, sampling, own)
            return Stream(settings, leaves, self._exact)
        increment, keys = precise.increment_of(layout, call, sampling, placement)
        exact_rows = self._exact
        if self._takes_exact_rows and not axes:
            exact_rows = exact.extended(layout, exact_rows, keys)
            keys = exact.keys_to_check(layout, exact_rows, keys)
        own = (
            exact.marks_of(layout, keys)
            if own is None
            else format.with_packed(exact.marks_of(layout, keys), own)
        )
        leaves = run(steps.add, static, settings.metrics, self._leaves, increment, own)
        return Stream(settings, leaves, exact_rows)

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
        self._require_like(other)
        self._require_same_names(format.flags_of(other._leaves))
        self._require_same_draws(other, "seed", "have different keys, so they cannot be merged")
        leaves = self._run(steps.merge, self._leaves, other._leaves)
        return Stream(self._settings, leaves, self._exact_rows_with(other))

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
        return Stream(
            self._settings, self._run(steps.all_reduce, self._leaves, static=(axes_of(axis_name),))
        )

    @documented
    def decay(self, factor: Number) -> "Stream":
        """The state with all weight so far multiplied by `factor`: a moving version of any metric.

        A metric that cannot forget, such as a maximum, raises `ValueError`.

        Args:
            factor: From 0 to 1. It may be traced.

        Returns:
            A new `Stream`.

        >>> jm.stream(jm.summary.mean).update(4.0).decay(0.5).update(1.0).compute(host=True)
        2.0
        """
        leaves = self._run(steps.decay, self._leaves, FACTOR.read("factor", factor))
        return Stream(self._settings, leaves, self._exact)

    @documented
    def reset(self) -> "Stream":
        """Forget every batch.

        Returns:
            An empty `Stream` with the same settings and shapes.

        >>> jm.stream(jm.summary.sum).update(4.0).reset().update(1.0).compute(host=True)
        1.0
        """
        leaves = self._run(steps.reset, self._leaves)
        if self._exact is not None and is_traced(leaves):  # A loop's carry keeps its structure.
            return Stream(self._settings, leaves, exact.emptied(self._exact))
        return Stream(self._settings, leaves)

    @documented
    def compute(
        self, *, host: bool = False, flat: bool = False, on_error: OnError = "raise"
    ) -> Results:
        """The metrics of all batches so far.

        Args:
            host: Wait for the device, finish in float64, and give Python floats and NumPy arrays,
                with exact int64 counts. A bad batch then raises `ValueError` with the cause.
            flat: Give one dict with keys such as "tokens/loss", as loggers take it.
            on_error: With `host`, "nan" gives NaN for a metric that met a bad batch or none, so
                that logging goes on.

        Returns:
            The result, or a dict of them by name. Without `host` they are JAX arrays, which are
            NaN after a bad batch or none.

        >>> jm.stream({"worst": jm.max_error}).update([0], [3]).compute(host=True)
        {'worst': 3.0}
        """
        results = self._compute(host, ChoiceOption(("raise", "nan")).read("on_error", on_error))
        return self._flattened(results) if flat else results

    @documented
    def intervals(
        self, *, confidence_level: Number = 0.95, method: Method = "auto", host: bool = False
    ) -> Results:
        """Each metric with its bootstrap interval, for a stream that was given a `key`.

        A resample in which a metric is undefined is left out, as in `bootstrap`.

        Args:
            host: As for `compute`.

        Returns:
            An `Interval`, or a dict of them by name.

        >>> state = jm.stream(jm.accuracy_score, key=0).update([1] * 10, [1] * 10)
        >>> round(state.intervals(host=True).low, 2)
        0.69
        """
        return self._summarised([], confidence_level, method, host)

    @documented
    def compare(
        self,
        other: "Stream",
        *,
        confidence_level: Number = 0.95,
        method: Method = "auto",
        host: bool = False,
    ) -> Results:
        """The paired test of this stream's model against another's: this one less that.

        Args:
            other: A stream with the same settings and key, which saw the same rows in the same
                order.
            host: As for `compute`.

        Returns:
            A `Comparison`, or a dict of them by name.

        >>> empty, y = jm.stream(jm.accuracy_score, key=0), np.arange(40) % 2
        >>> result = empty.update(y, y).compare(empty.update(y, 0 * y), host=True)
        >>> result.difference, result.pvalue < 0.01
        (0.5, True)
        """
        self._require_like(other, "compared")
        return self._summarised([other], confidence_level, method, host)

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
        if not host:
            low, high = self._finish(steps.result_bounds)
            return self._named(low), self._named(high)
        low, high = self._finish_on_host(steps.bounds)
        return self._on_host(low), self._on_host(high)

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
        self._require_same_draws(
            loaded, "seed", "have different keys, so one cannot open the other"
        )
        return loaded

    @property
    def at(self) -> "MemberAt":
        """In a stream of streams, `state.at[name]` has `update`, `decay`, `reset` and `get`.

        The first three give the whole state with that member changed, and `get` the member.
        """
        if not self._members:
            raise TypeError("at is for a stream of streams. Update this one with update().")
        return MemberAt(self, ())

    def _run(
        self, step: Function, *arrays: PyTree, static: tuple[Hashable, ...] = (), **how: PyTree
    ) -> PyTree:
        return run(step, (self._settings.layout, *static), self._settings.metrics, *arrays, **how)

    @property
    def _is_concrete(self) -> bool:
        return not is_traced((self._leaves, self._exact))

    @property
    def _takes_exact_rows(self) -> bool:
        return self._is_concrete and not steps.stacking(self._leaves)

    def _exact_rows_with(self, other: "Stream") -> Exact | None:
        layout = self._settings.layout
        if other._exact is not None and self._takes_exact_rows and other._takes_exact_rows:
            return exact.extended(layout, self._exact, exact.keys_of(layout, other._exact))
        stack = steps.stacking(self._leaves)
        if steps.stacking(other._leaves) != stack:
            return self._exact if stack else None
        if self._exact is None or other._exact is None:
            return self._exact
        return run(exact.joined, (), self._exact, other._exact)

    def _leaves_to_finish(self) -> Sequence[PyTree]:
        """With the exact kept rows if they can be used, and else with the marks that they show."""
        layout = self._settings.layout
        if self._exact is None or not self._is_concrete:
            return self._leaves
        if has_float64() and exact.covers_all_rows(layout, self._leaves, self._exact):
            return exact.with_exact_keys(layout, self._leaves, self._exact)
        return exact.with_marks(layout, self._leaves, self._exact)

    def _require_same_names(self, other: PyTree) -> None:
        """Where it can be seen at once. Otherwise the state remembers it."""
        if not is_traced(both := (format.flags_of(self._leaves), other)):
            marks.require_no_clash(*jax.device_get(both))

    def _require_like(self, other: "Stream", use: str = "merged") -> None:
        if not isinstance(other, Stream):
            raise TypeError(f"A stream is {use} with a stream, not with {type(other).__name__}.")
        if type(other) is not type(self) or other._identity() != self._identity():
            raise ValueError(f"These streams differ, so they cannot be {use}: {self}, {other}.")

    def _require_same_draws(self, other: "Stream", field: str, complaint: str) -> Array | bool:
        """Under a trace it cannot raise, and gives whether they are the same."""
        if not self._has_key:
            return True
        a, b = (
            getattr(steps.ledger_of(self._settings.layout, x._leaves), field) for x in (self, other)
        )
        if is_traced((a, b)):
            return a == b
        if np.any(np.not_equal(*jax.device_get((a, b)))):
            raise ValueError(f"These streams {complaint}.")
        return True

    @property
    def _has_key(self) -> bool:
        return self._settings.layout.n_resamples is not None

    def _summarised(
        self, others: Sequence["Stream"], level: Number, method: Method, host: bool
    ) -> Results:
        if not self._has_key:
            raise TypeError(NO_KEY)
        level, method = LEVEL.read("confidence_level", level), METHOD.read("method", method)
        are_paired: PyTree = not others or self._require_same_draws(others[0], "checksum", UNPAIRED)
        finish = Stream._finish_on_host if host else Stream._finish
        found = [
            jax.device_get(y) if host else y
            for y in (finish(x, estimates) for x in (self, *others))
        ]
        options, axis, results = self._settings.options, len(steps.stacking(self._leaves)), {}
        for name, metric, *own in zip(options.names, options.metrics, *found, strict=True):
            models = [Estimate(*x) for x in own]
            about = [("", options.groups)] * len(own)
            result = reported(name, metric, models, about, level, method, host)
            if are_paired is not True:
                result = type(result)(*(spoil(x, ~are_paired) for x in result))
            schema = Schema(groups=options.groups if host else None)
            results[name] = type(result)(*(present(metric, schema, x, host, axis) for x in result))
        return results.get(None, results)

    def _estimates(self) -> dict[str | None, Estimate]:
        """On the host, with resamples if there is a key."""
        found = jax.device_get(self._finish_on_host(estimates if self._has_key else steps.defined))
        own = (Estimate(*x) if self._has_key else Estimate.alone(*x) for x in found)
        return dict(zip(self._settings.options.names, own, strict=True))

    def _has_fault(self) -> bool:
        return (
            np.asarray(jax.tree.unflatten(self._settings.layout.structure, self._leaves).faults)
            .any()
            .item()
        )

    def _with_classes_of(self, empty: "Stream") -> "Stream":
        """This state in a stream that has these classes and more."""
        before, after = (x._settings.options.classes or () for x in (self, empty))
        state, like = (
            jax.tree.unflatten(x._settings.layout.structure, x._leaves) for x in (self, empty)
        )
        places = np.array([after.index(x) for x in before])
        widened = steps.with_more_classes(state, like, places)
        return Stream(empty._settings, tuple(jax.tree.leaves(widened)))

    def _identity(self) -> Hashable:
        return self._settings

    def _save(self, is_named: bool) -> dict[str, Vector]:
        leaves: Sequence[PyTree] = self._leaves
        if self._exact is not None and self._is_concrete:
            leaves = exact.for_storage(self._settings.layout, leaves, self._exact)
        return storage.save(self._settings, leaves, is_named)

    def _compute(self, host: bool, on_error: OnError) -> Results:
        if not host:
            return self._named(self._finish(steps.results))
        self._require_concrete()
        weighted = format.has_flag(np.asarray(format.flags_of(self._leaves)), Flag.WEIGHTED)
        return self._on_host(self._finish_on_host(steps.answers, not weighted.any()), on_error)

    def _flattened(self, results: Results) -> dict[str, object]:
        lone = self._settings.options.names == (None,)
        return flat_dict({self._settings.metrics[0].name: results} if lone else results)

    def _require_concrete(self) -> None:
        if any(isinstance(x, jax.core.Tracer) for x in self._leaves):
            raise TypeError("host=True needs a concrete state. Return the state from jit first.")

    def _finish(self, step: Function) -> PyTree:
        """Exact rows are float64, so they are scored on the host's CPU, wherever the state is."""
        leaves = self._leaves_to_finish()
        if self._exact is not None and any(x.dtype == np.float64 for x in leaves):
            leaves = jax.device_get(leaves)
            flags = format.with_flags(format.flags_of(leaves), Flag.ROUNDED)
            placement = place(precision="widened")
            return self._run(step, format.replace_flags(leaves, flags), placement=placement)
        placement = place(others=leaves, size=self._settings.layout.capacity)
        return self._run(step, leaves, placement=placement)

    def _finish_on_host(self, step: Function, *static: Hashable) -> PyTree:
        self._require_concrete()
        leaves = [np.array(x) for x in jax.device_get(self._leaves_to_finish())]
        return self._run(
            step,
            leaves,
            static=static,
            placement=place(on_host=True, size=sum(x.size for x in leaves)),
        )

    def _on_host(self, answers: list[Answer], on_error: OnError = "raise") -> Results:
        names, groups = self._settings.options.names, self._settings.options.groups
        values = []
        for name, (value, diagnostics) in zip(names, answers, strict=True):
            if on_error == "nan" and any(y.is_error for x in diagnostics for y in x.found()):
                value = with_nan_for_counts(jax.device_get(value))
            else:
                announce(diagnostics, prefix_of(name), groups)
            values.append(value)
        return self._named(values, on_host=True)

    def _named(self, values: list[PyTree], on_host: bool = False) -> Results:
        options, results = self._settings.options, {}
        for name, metric, value in zip(options.names, options.metrics, values, strict=True):
            classes, groups = options.classes, options.groups if on_host else None
            if classes and (listed := metric.options.get("labels")):
                classes = tuple(classes[i] for i in listed)
            axis = len(steps.stacking(self._leaves))
            results[name] = present(
                metric, Schema(classes=classes, groups=groups), value, on_host, axis
            )
        return results.get(None, results)


def _flatten(state: Stream) -> tuple[Sequence[PyTree], Settings]:
    if state._exact is None:
        return state._leaves, state._settings
    return (*state._leaves, state._exact), state._settings


def _unflatten(settings: Settings, children: Sequence[PyTree]) -> Stream:
    count = settings.layout.structure.num_leaves  # type: ignore[union-attr]
    return Stream(settings, tuple(children[:count]), *children[count:])


jax.tree_util.register_pytree_node(Stream, _flatten, _unflatten)


class MemberAt:
    """`state.at[name]`: a member of a stream of streams. For a deeper one, `state.at[a][b]`."""

    def __init__(self, whole: Stream, path: tuple[str, ...]) -> None:
        self._whole, self._path = whole, path

    def __getitem__(self, name: str) -> "MemberAt":
        members = self.get()._members
        if name not in members:
            raise KeyError(f"This stream has no member {name!r}, but {list(members)}.")
        return MemberAt(self._whole, (*self._path, name))

    def get(self) -> Stream:
        """The member."""
        found = self._whole
        for name in self._path:
            found = found._members[name]
        return found

    def update(self, *args: PyTree, **kwargs: PyTree) -> Stream:
        """The whole state, after the member's `Stream.update` with these arguments."""
        return self.apply(lambda x: x.update(*args, **kwargs))

    def decay(self, factor: Number) -> Stream:
        """The whole state, after the member's `Stream.decay`."""
        return self.apply(lambda x: x.decay(factor))

    def reset(self) -> Stream:
        """The whole state, with the member empty."""
        return self.apply(lambda x: x.reset())

    def apply(self, change: Callable[[Stream], Stream]) -> Stream:
        """The whole state, with `change` applied to the member."""
        return self._changed(self._whole, self._path, change)

    def _changed(
        self, state: Stream, path: tuple[str, ...], change: Callable[[Stream], Stream]
    ) -> Stream:
        if not path:
            return change(state)
        with naming(prefix_of(path[0])):
            member = self._changed(state._members[path[0]], path[1:], change)
        return type(state)({**state._members, path[0]: member})  # type: ignore[call-arg, arg-type]


def flat_dict(results: Mapping[str, object]) -> dict[str, object]:
    def items(tree: Mapping[str, object], path: str) -> Iterator[tuple[str, object]]:
        for name, value in tree.items():
            yield from (
                items(value, f"{path}{name}/")
                if isinstance(value, Mapping)
                else [(f"{path}{name}", value)]
            )

    flat = list(items(results, ""))
    if len(dict(flat)) < len(flat):
        raise ValueError('Two results have the same flat name, because a name holds a "/".')
    return dict(flat)
