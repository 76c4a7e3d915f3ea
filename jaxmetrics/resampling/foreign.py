"""A function that is no jaxmetrics metric. It is called on each resample's gathered rows."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.estimate import Estimate, Scaled
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.inputs import containers
from jaxmetrics.inputs.arguments import Arguments, arrays_in, fetched, is_traced
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.linear import is_linear
from jaxmetrics.inputs.types import Form, MetricFunction, Vector
from jaxmetrics.kernels.draw import PER_WORD
from jaxmetrics.resampling.resamples import Resamples
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import PyTree


def length_of(x: PyTree) -> int:
    return len(arrays_in(x)[0])


def take_entries(data: Arguments, entries: Vector) -> Arguments:
    """Of axis 0, in the kinds of container in which they came. What is broadcast stays so."""

    def take(x: PyTree) -> PyTree:
        if isinstance(x, Mapping) or (isinstance(x, tuple) and len(arrays_in(x)) > 1):
            return jax.tree.map(take, x, is_leaf=lambda y: y is not x)
        return containers.take_rows(x, entries)

    size = length_of(data.y_pred)
    return data._replace(**{k: take(x) for k, x in data.data.items() if length_of(x) == size})


class Foreign:
    def __init__(self, fn: MetricFunction) -> None:
        self.fn, self.higher_is_better = fn, getattr(fn, "higher_is_better", None)
        while isinstance(fn, partial):
            fn = fn.func
        self.name, self.module = getattr(fn, "__name__", type(fn).__name__), fn.__module__ or ""

    def leaves(self) -> list[BoundMetric]:
        return []

    def require_no_form(self, form: Form, beside: Sequence[BoundMetric]) -> None:
        """It gets the prediction as it is, whatever the library's metrics make of that."""
        named = {dict(leaf.choices).get("pos_label") for leaf in beside} - {None, 1}
        if form == "logits" and self.module.startswith("sklearn"):
            raise ValueError(
                f"{self.name} is scikit-learn's, which takes no logits. Use jaxmetrics' own, or "
                "wrap it in a function that turns the logits into what it takes."
            )
        if form and named and "pos_label" not in getattr(self.fn, "keywords", ()):
            raise ValueError(
                f"A single column is taken to be for the class {next(iter(named))!r}, but "
                f"{self.name} is no jaxmetrics metric, and is not told so. Use jaxmetrics' own, or "
                "bind its pos_label with functools.partial."
            )

    def require_sound(self, data: Arguments, by_calling: bool) -> None:
        if is_linear(data.y_true) or is_linear(data.y_pred):
            raise TypeError(
                f"{self.name} is no jaxmetrics metric, so it cannot take linear_logits. Pass "
                "hidden @ kernel."
            )
        size = length_of(data.y_pred)
        if data.y_true is not None and length_of(data.y_true) != size:
            raise ValueError("y_true and the prediction must have the same number of samples.")
        if by_calling:
            mask = np.ones(size) if data.where is None else host_mask(data.where)
            self._on(data, np.flatnonzero(np.reshape(mask, (size, -1)).any(1)))  # type: ignore[arg-type]

    def estimate(self, data: Arguments, resamples: Resamples | None, is_lenient: bool) -> Estimate:
        """If `is_lenient`, an error on the data themselves gives NaN, and is the reason."""
        if is_lenient:
            value, reason = self._attempt(data, np.arange(length_of(data.y_pred)))
            if reason or resamples is None:
                return Estimate.alone(np.float64("nan") if reason else value, reason=reason)
        assert resamples is not None
        if not resamples.on_host and data.where is None and not resamples.has_clusters:
            values = self._traced(data, resamples)
        elif is_traced((data.data, resamples.units, resamples.key)):
            raise ValueError(
                f"With where= or clusters= resamples differ in length, so {self.name} cannot be "
                "traced on them. Call this outside jit, or use mean_metric or derived."
            )
        else:
            values = self._on_host(data._replace(**fetched(data.data)), resamples)
        design, arrays = (
            (jax.device_get(resamples.units) if resamples.on_host else resamples.units).design,
            jax.tree.leaves(values),
        )
        units = design.units.astype(float)
        supports = [units * np.ones((len(x),) + (1,) * (x.ndim - 1), units.dtype) for x in arrays]
        first = jax.tree.map(lambda x: x[0], values)
        return resamples.estimate(first, [(values, supports)], [Scaled(None)] * len(arrays), design)

    def _on(self, data: Arguments, rows: Vector) -> PyTree:
        """Masked rows are never among `rows`, so it gets a mask only if that goes within a row."""
        if np.size(data.where) <= length_of(data.y_pred):
            data = data._replace(where=None)
        if data.groups is not None and "groups" not in inspect.signature(self.fn).parameters:
            data = data._replace(groups=None)
        given = take_entries(data, rows).data
        arrays = [given.pop(x) for x in ("y_true", "y_pred") if x in given]
        return self.fn(*arrays, **given)

    def _attempt(self, data: Arguments, rows: np.ndarray) -> tuple[PyTree, str]:
        """The value, or None and the reason."""
        with warnings.catch_warnings(record=True, action="always") as said:
            try:
                value = self._on(data, rows)
            except (ValueError, ZeroDivisionError) as error:
                return None, str(error) or type(error).__name__
        for warning in said or ():  # scikit-learn's has the same name as this library's.
            if warning.category.__name__ == "UndefinedMetricWarning":
                return None, str(warning.message)
        return _as_floats(value), ""

    def _on_host(self, data: Arguments, resamples: Resamples) -> PyTree:
        """On the original sample, which comes first, its errors and warnings are the user's."""
        entries, values = np.flatnonzero(resamples.present), list[PyTree]()
        slots = np.asarray(resamples.units.slot)[entries]
        for numbers in resamples.chunks.numbers:
            for word in np.asarray(resamples.draw(numbers, with_lanes=False).words):
                for counts in word.view(np.uint8).reshape(-1, PER_WORD).T:
                    rows = entries.repeat(counts[slots])
                    values.append(
                        self._attempt(data, rows)[0] if values else _as_floats(self._on(data, rows))
                    )
        undefined = jax.tree.map(lambda x: x * np.nan, values[0])
        try:
            return jax.tree.map(
                lambda *x: np.stack(x), *(undefined if x is None else x for x in values)
            )
        except ValueError:
            raise ValueError(
                f"{self.name} gives results of other shapes on other resamples. Fix its classes, "
                "as with labels=."
            ) from None

    def _traced(self, data: Arguments, resamples: Resamples) -> PyTree:
        """JAX arrays, whose resamples must all have as many rows as the data."""
        arrays = jax.tree.map(jnp.array, data.data, is_leaf=lambda x: isinstance(x, list))
        slot = resamples.units.slot

        def one(counts: Array, _: Array) -> PyTree:
            rows = jnp.repeat(jnp.arange(len(slot)), counts[slot], total_repeat_length=len(slot))
            return jax.tree.map(real, self._on(data._replace(**arrays), rows))

        values = lax.map(
            lambda x: resamples.draw(x, False).map(one, len(slot)), resamples.chunks.numbers
        )
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), values)


def _as_floats(value: PyTree) -> PyTree:
    return jax.tree.map(lambda x: np.asarray(x, float), value)
