"""Metrics accumulated over batches."""

from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np

from jaxmetrics.definition.arrays import for_device
from jaxmetrics.definition.call import SAMPLE_NDIM, one_prediction, run_on_host
from jaxmetrics.definition.layout import Data
from jaxmetrics.definition.metric import Metric
from jaxmetrics.definition.options import ArrayLike
from jaxmetrics.definition.outcome import Outcome
from jaxmetrics.transforms import steps, storage
from jaxmetrics.transforms.blueprint import Blueprint, blueprint_of
from jaxmetrics.transforms.collective import axes_of
from jaxmetrics.transforms.settings import Settings
from jaxmetrics.transforms.steps import Leaves, compiled


class Stream:
    """The state of some metrics over the batches so far: an immutable pytree, made by `stream`."""

    __slots__ = ("_blueprint", "_leaves")

    def __init__(self, blueprint: Blueprint, leaves: Leaves) -> None:
        self._blueprint, self._leaves = blueprint, tuple(leaves)

    def __repr__(self) -> str:
        return f"Stream({self._blueprint})"

    def update(
        self,
        y_true: ArrayLike | None = None,
        y_pred: ArrayLike | None = None,
        *,
        logits: ArrayLike | None = None,
        y_proba: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        where: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        sample_ndim: int = 1,
        axis_name: Hashable = None,
    ) -> "Stream":
        """The state after one more batch. It never waits for the device.

        `y_pred` goes to every metric as it is. From `logits=` or `y_proba=` each metric takes what
        it needs, such as the first greatest class. Inside `shard_map` or `pmap`, `axis_name` adds
        the batches of all devices on that axis, so that the state stays replicated.
        """
        if all(len(r.definition.arguments) == 1 for r in self._blueprint.settings.recipes):
            if y_pred is None and logits is None and y_proba is None:
                y_true, y_pred = None, y_true
        elif y_true is None:
            raise TypeError("update() needs y_true.")
        y_pred, form = one_prediction(y_pred, logits, y_proba)
        names = "y_true", form or "y_pred", "sample_weight", "where", "groups"
        data = Data(*map(for_device, names, (y_true, y_pred, sample_weight, where, groups)))
        if sample_ndim != 1 or type(sample_ndim) is not int:
            sample_ndim = SAMPLE_NDIM.read("sample_ndim", sample_ndim) or 0
        step = compiled(steps.update, self._blueprint, form, sample_ndim, axes_of(axis_name))
        return Stream(self._blueprint, step(self._leaves, data))

    def merge(self, other: "Stream") -> "Stream":
        """The state of the rows of both. Names, metrics and options must be equal."""
        if not isinstance(other, Stream):
            raise TypeError(f"A stream merges with a stream, not with {type(other).__name__}.")
        if other._blueprint != self._blueprint:
            raise ValueError(f"These streams differ, so they cannot be merged: {self}, {other}.")
        step = compiled(steps.merge, self._blueprint)
        return Stream(self._blueprint, step(self._leaves, other._leaves))

    def all_reduce(self, axis_name: Hashable) -> "Stream":
        """Inside `shard_map` or `pmap`: the merge of the states of all devices on the axis."""
        step = compiled(steps.all_reduce, self._blueprint, axes_of(axis_name))
        return Stream(self._blueprint, step(self._leaves))

    def reset(self) -> "Stream":
        """An empty state with the same settings and shapes."""
        return Stream(self._blueprint, compiled(steps.reset, self._blueprint)(self._leaves))

    def compute(self, *, host: bool = False) -> Any:
        """The result, or a dict of them: JAX arrays, which are NaN after a bad batch or none.

        With `host` it waits for the device, finishes in float64, and gives Python floats and NumPy
        arrays, with exact int64 counts. It then raises `ValueError` with the cause of a NaN.
        """
        if not host:
            return self._named(compiled(steps.results, self._blueprint)(self._leaves))
        leaves = self._fetched()
        whole = not leaves[0][..., 0].any()
        return self._on_host(
            run_on_host(compiled(steps.outcomes, self._blueprint, whole, 0), leaves)
        )

    def error_bounds(self, *, host: bool = False) -> tuple[Any, Any]:
        """`(low, high)`, each shaped as a result, with the exact value between them.

        They differ only for a metric kept in `bins`. For a curve they are the corners of a box for
        each bin, and the exact curve runs inside these boxes.
        """
        if not host:
            low, high = compiled(steps.result_bounds, self._blueprint)(self._leaves)
            return self._named(low), self._named(high)
        low, high = run_on_host(compiled(steps.bounds, self._blueprint), self._fetched())
        return self._on_host(low), self._on_host(high)

    def to_state_dict(self) -> dict[str, Any]:
        """Named arrays for a checkpoint, which every later release will open."""
        return storage.save(self._blueprint, self._leaves)

    def from_state_dict(self, stored: Mapping[str, Any]) -> "Stream":
        """The stored state. It must have been saved by a stream with the settings of this one."""
        return Stream(self._blueprint, storage.load(self._blueprint, stored))

    def _fetched(self) -> list[np.ndarray]:
        if any(isinstance(x, jax.core.Tracer) for x in self._leaves):
            raise TypeError("host=True needs a concrete state. Return the state from jit first.")
        return [np.array(x) for x in jax.device_get(self._leaves)]

    def _on_host(self, outcomes: list[Outcome]) -> Any:
        return self._named([x.on_host(self._blueprint.prefix(i)) for i, x in enumerate(outcomes)])

    def _named(self, values: list[Any]) -> Any:
        settings, results = self._blueprint.settings, {}
        for name, recipe, value in zip(settings.names, settings.recipes, values, strict=True):
            present = recipe.definition.present
            options = recipe.context({}).options
            results[name] = value if present is None else present(value, options, None)
        return results.get(None, results)


jax.tree_util.register_pytree_node(Stream, lambda s: (s._leaves, s._blueprint), Stream)


def stream(
    metrics: Metric | Mapping[str, Metric],
    *,
    num_classes: int | None = None,
    num_outputs: int | tuple[int, ...] | None = None,
    multilabel: bool | None = None,
    threshold: float = 0.5,
    capacity: int | None = None,
    bins: int | None = None,
    varying: Hashable = None,
) -> Stream:
    """An empty `Stream` of one metric or a dict of them. Bind options with `functools.partial`.

    `num_classes`, `num_outputs` and `multilabel` describe the batches to come, where a metric's
    state depends on them. A probability above `threshold` predicts a binary label. A metric that
    needs the order of all rows takes `capacity`, the most rows to keep, and is exact; or `bins`,
    and has constant memory and `error_bounds`. `varying` names the axes of a `shard_map` along
    which each device will have a state of its own.

    >>> state = jm.stream({"mae": jm.mean_absolute_error, "max": jm.max_error})
    >>> state.update([0, 0, 0], [1, 1, 1]).update([0], [9]).compute(host=True)
    {'mae': 3.0, 'max': 9.0}
    """
    settings = Settings.of(
        metrics,
        num_classes=num_classes,
        num_outputs=num_outputs,
        multilabel=multilabel,
        threshold=threshold,
        capacity=capacity,
        bins=bins,
    )
    blueprint = blueprint_of(settings)
    return Stream(blueprint, compiled(steps.empty, blueprint, axes_of(varying))())
