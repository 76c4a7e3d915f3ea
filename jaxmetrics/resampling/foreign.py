"""A function that is no jaxmetrics metric. It is called on each resample's gathered rows."""

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.outcome import Answer
from jaxmetrics.inputs.call_data import Arguments, arrays_in, fetched, is_traced
from jaxmetrics.inputs.containers.take_apart import take_rows as take_container_rows
from jaxmetrics.inputs.convert import host_mask
from jaxmetrics.inputs.linear_logits import is_linear
from jaxmetrics.inputs.types import Form, MetricFunction, Vector
from jaxmetrics.kernels.draw import PER_WORD
from jaxmetrics.resampling.resamples import Resamples
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.estimate import Estimate, Original, Replicate
from jaxmetrics.uncertainty.footing import Footing


def length_of(argument: PyTree) -> int:
    """The number of entries on axis 0."""
    return len(arrays_in(argument)[0])


def take_entries(data: Arguments, entries: Vector) -> Arguments:
    """These entries of axis 0, in the containers in which they came. What is broadcast stays so."""

    def take(value: PyTree) -> PyTree:
        has_parts = isinstance(value, tuple) and len(arrays_in(value)) > 1
        if has_parts or isinstance(value, Mapping):
            return jax.tree.map(take, value, is_leaf=lambda part: part is not value)
        return take_container_rows(value, entries)

    size = length_of(data.y_pred)
    by_row = {name: value for name, value in data.data.items() if length_of(value) == size}
    return data._replace(**{name: take(value) for name, value in by_row.items()})


class Foreign:
    """A user's function in the place of a metric, with as much of a `BoundMetric` as is needed."""

    def __init__(self, fn: MetricFunction) -> None:
        self.fn = fn
        self.higher_is_better = getattr(fn, "higher_is_better", None)
        while isinstance(fn, partial):
            fn = fn.func
        self.name = getattr(fn, "__name__", type(fn).__name__)
        self.module = fn.__module__ or ""

    def leaves(self) -> list[BoundMetric]:
        return []

    def require_no_form(self, form: Form, beside: Sequence[BoundMetric]) -> None:
        """Refuse a `form` that it would misread, since it gets the prediction as that came."""
        positives = {dict(leaf.choices).get("pos_label") for leaf in beside} - {None, 1}
        if form == "logits" and self.module.startswith("sklearn"):
            raise ValueError(
                f"{self.name} is scikit-learn's, which takes no logits. Use jaxmetrics' own, or "
                "wrap it in a function that turns the logits into what it takes."
            )
        if form and positives and "pos_label" not in getattr(self.fn, "keywords", ()):
            raise ValueError(
                f"A single column is taken to be for the class {next(iter(positives))!r}, but "
                f"{self.name} is no jaxmetrics metric, and is not told so. Use jaxmetrics' own, or "
                "bind its pos_label with functools.partial."
            )

    def require_sound(self, data: Arguments, by_calling: bool) -> None:
        """Check that it can take these data, and if `by_calling` also try it on them."""
        if is_linear(data.y_true) or is_linear(data.y_pred):
            raise TypeError(
                f"{self.name} is no jaxmetrics metric, so it cannot take linear_logits. Pass "
                "hidden @ kernel."
            )
        size = length_of(data.y_pred)
        if data.y_true is not None and length_of(data.y_true) != size:
            raise ValueError("y_true and the prediction must have the same number of samples.")
        if by_calling:
            self._call(data, _present_rows(data))

    def estimate(self, data: Arguments, resamples: Resamples | None, is_lenient: bool) -> Estimate:
        """If `is_lenient`, an error on the data themselves gives NaN, and is the reason."""
        if is_lenient:
            value, reason = self._attempt(data, np.arange(length_of(data.y_pred)))
            if reason:
                return Estimate.alone(np.float64("nan"), reason=reason)
            if resamples is None:
                return Estimate.alone(value)
        if resamples is None:
            value = self._call(data, _present_rows(data))
            return Estimate.alone(_as_floats(value))
        return _estimate_of(self._values(data, resamples), resamples)

    def _values(self, data: Arguments, resamples: Resamples) -> PyTree:
        """Its result on the original sample and then on each resample, along a first axis."""
        have_one_length = data.where is None and not resamples.has_clusters
        if have_one_length and not resamples.on_host:
            return self._values_on_device(data, resamples)
        if is_traced((data.data, resamples.units, resamples.key)):
            raise ValueError(
                f"With where= or clusters= resamples differ in length, so {self.name} cannot be "
                "traced on them. Call this outside jit, or use mean_metric or derived."
            )
        return self._values_on_host(data._replace(**fetched(data.data)), resamples)

    def _call(self, data: Arguments, rows: Vector) -> PyTree:
        """Call the function on these rows."""
        # Masked rows are never among `rows`, so it gets a mask only if that goes within a row.
        if np.size(data.where) <= length_of(data.y_pred):
            data = data._replace(where=None)
        if data.groups is not None and "groups" not in inspect.signature(self.fn).parameters:
            data = data._replace(groups=None)
        keywords = take_entries(data, rows).data
        positional = [keywords.pop(name) for name in ("y_true", "y_pred") if name in keywords]
        return self.fn(*positional, **keywords)

    def _attempt(self, data: Arguments, rows: np.ndarray) -> tuple[PyTree, str]:
        """The value on these rows and "", or None and the reason why there is no value."""
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                value = self._call(data, rows)
            except (ValueError, ZeroDivisionError) as error:
                return None, str(error) or type(error).__name__
        for warning in caught or ():  # scikit-learn's has the same name as this library's.
            if warning.category.__name__ == "UndefinedMetricWarning":
                return None, str(warning.message)
        return _as_floats(value), ""

    def _values_on_host(self, data: Arguments, resamples: Resamples) -> PyTree:
        samples = _rows_of_each_sample(resamples)
        # On the original sample, its errors and warnings are for the user to see.
        values = [_as_floats(self._call(data, next(samples)))]
        undefined = jax.tree.map(lambda x: x * np.nan, values[0])
        for rows in samples:
            value, _ = self._attempt(data, rows)
            values.append(undefined if value is None else value)
        try:
            return jax.tree.map(lambda *x: np.stack(x), *values)
        except ValueError:
            raise ValueError(
                f"{self.name} gives results of other shapes on other resamples. Fix its classes, "
                "as with labels=."
            ) from None

    def _values_on_device(self, data: Arguments, resamples: Resamples) -> PyTree:
        """The function is traced, so every resample must have as many rows as the data."""
        arrays = jax.tree.map(jnp.array, data.data, is_leaf=lambda x: isinstance(x, list))
        slot = resamples.units.slot

        def on_resample(counts: Array, _: Array) -> PyTree:
            rows = jnp.repeat(jnp.arange(len(slot)), counts[slot], total_repeat_length=len(slot))
            return jax.tree.map(real, self._call(data._replace(**arrays), rows))

        def on_chunk(numbers: Array) -> PyTree:
            return resamples.draw(numbers, with_lanes=False).map(on_resample, len(slot))

        values = lax.map(on_chunk, resamples.chunks.numbers)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), values)


def _rows_of_each_sample(resamples: Resamples) -> Iterator[np.ndarray]:
    """On the host: the rows of the original sample, and then those of each resample."""
    entries = np.flatnonzero(resamples.present)
    slots = np.asarray(resamples.units.slot)[entries]
    for numbers in resamples.chunks.numbers:
        # A word holds a unit's counts in several resamples, with a byte for each.
        for words in np.asarray(resamples.draw(numbers, with_lanes=False).words):
            for counts in words.view(np.uint8).reshape(-1, PER_WORD).T:
                yield entries.repeat(counts[slots])


def _estimate_of(values: PyTree, resamples: Resamples) -> Estimate:
    """Nothing is known of a foreign metric's range, and each value rests on all the units."""
    units = jax.device_get(resamples.units) if resamples.on_host else resamples.units
    design = units.design
    count = design.units.astype(float)
    arrays = jax.tree.leaves(values)
    totals = [count * np.ones((len(x),) + (1,) * (x.ndim - 1), count.dtype) for x in arrays]
    value = jax.tree.map(lambda x: x[0], values)
    footings = [Footing.unknown(total[0]) for total in totals]
    original = Original(Answer(value, diagnostics=()), value, footings, design)
    return resamples.estimate(original, [Replicate(values, totals)])


def _as_floats(value: PyTree) -> PyTree:
    return jax.tree.map(lambda x: np.asarray(x, float), value)


def _present_rows(data: Arguments) -> np.ndarray:
    """On the host: the entries of axis 0 that the mask leaves in."""
    size = length_of(data.y_pred)
    mask = host_mask(data.where)
    if mask is None:
        return np.arange(size)
    return np.flatnonzero(mask.reshape(size, -1).any(1))
