"""`Estimate`: a metric's value with its resamples, whether from rows in memory or from a stream.

`summarise_estimates` applies the formulas of intervals.py or paired.py to each array of a result.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.devices import on_host as on_the_host
from jaxmetrics.core.diagnostics import Diagnostics, announce, prefix_of
from jaxmetrics.core.outcome import Answer
from jaxmetrics.core.placement import place, place_resamples
from jaxmetrics.core.plan import is_padded
from jaxmetrics.core.runner import run
from jaxmetrics.core.scale import EXTREME
from jaxmetrics.inputs.call_data import Precision
from jaxmetrics.inputs.types import Key, Names, Number, Vector
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.basis import Basis, Design
from jaxmetrics.uncertainty.doubt import ResampledArray
from jaxmetrics.uncertainty.footing import Finished, Footing
from jaxmetrics.uncertainty.intervals import Interval, Method, interval
from jaxmetrics.uncertainty.paired import Comparison, comparison

MAX_REPLICATES = 2**27  # Resamples × the entries of one result.
ALL_AGREE = "All resamples agree, which is no proof of certainty, so there is no interval."
TOO_FEW = "There are too few rows or clusters for an interval."


@contextmanager
def standard_promotion() -> Iterator[None]:
    """Let the steps of resampling mix flags, counts and floats, as NumPy does on the host.

    Strict promotion is meant for the caller's own code.
    """
    with jax.numpy_dtype_promotion("standard"):
        yield


def missing_id(name: str) -> str:
    return (
        f"{name} holds a missing id (NaN or None). Fill one in, or leave such rows out with a "
        "where= that is not traced."
    )


class Original(NamedTuple):
    """One metric on the data as they are."""

    answer: Answer
    defined: PyTree  # Its value, with NaN where that is only a stand-in for an undefined value.
    footings: list[Footing]
    design: Design

    @classmethod
    def of(cls, finished: Finished, design: Design) -> "Original":
        outcome = finished.outcome
        answer = outcome._replace(value=jax.tree.map(real, outcome.value)).answer()
        return cls(answer, outcome.defined(), jax.tree.map(real, finished.footings), design)


class Replicate(NamedTuple):
    """One metric on a resample, or with a first axis of resamples."""

    value: PyTree  # It is NaN where it is undefined.
    totals: list[PyTree]  # For each array of the value, the `total` of its footing.

    @classmethod
    def of(cls, finished: Finished) -> "Replicate":
        return cls(finished.outcome.defined(), [footing.total for footing in finished.footings])


EstimateArrays = tuple[PyTree, PyTree, PyTree, Sequence[Basis], tuple[Diagnostics, ...]]


class Estimate(NamedTuple):
    """One metric of one model."""

    value: PyTree  # What a direct call gives.
    defined: PyTree  # The same, with NaN where that is only a stand-in for an undefined value.
    replicates: PyTree  # The same, with a first axis of resamples. None if there are none.
    bases: Sequence[Basis] = ()  # One for each array of the result.
    diagnostics: tuple[Diagnostics, ...] = ()
    reason: str = ""  # Why the value is undefined, if that is known and no diagnostic says it.
    # For a metric kept in bins, the least and the greatest that the exact value can be.
    bounds: tuple[PyTree, PyTree] | None = None

    def arrays(self) -> EstimateArrays:
        """All but the text and the bounds, which are filled in on the host."""
        return self.value, self.defined, self.replicates, self.bases, self.diagnostics

    @classmethod
    def alone(
        cls, value: PyTree, diagnostics: tuple[Diagnostics, ...] = (), reason: str = ""
    ) -> "Estimate":
        """A value without resamples."""
        return cls(value, defined=value, replicates=None, diagnostics=diagnostics, reason=reason)

    @classmethod
    def of(cls, original: Original, replicates: Replicate) -> "Estimate":
        """An entry that is undefined in the original is so in every resample."""

        def where_defined(defined: Vector, resampled: Vector) -> Vector:
            xp = resampled.__array_namespace__()
            return xp.where(xp.isnan(defined)[None], np.nan, resampled)

        arrays = jax.tree.leaves(original.defined)
        bases = [
            Basis.of(footing, totals, original.design, array)
            for footing, totals, array in zip(
                original.footings, replicates.totals, arrays, strict=True
            )
        ]
        return cls(
            value=original.answer.value,
            defined=original.defined,
            replicates=jax.tree.map(where_defined, original.defined, replicates.value),
            bases=bases,
            diagnostics=original.answer.diagnostics,
        )

    @property
    def has_fault(self) -> bool:
        """On the host: whether the data hold a bad value, such as a NaN, which is an error."""
        return any(np.asarray(part.codes)[..., 0].any() for part in self.diagnostics)


def require_resamplable(name: str, value: PyTree, n_resamples: int) -> None:
    """Refuse a result that is a curve, or too large to keep for every resample."""
    if any(map(is_padded, jax.tree.leaves(value, is_padded))):
        raise TypeError(
            f"{name} has other points in each resample, so it has no interval. Resample its area "
            "instead."
        )
    size = sum(array.size for array in jax.tree.leaves(value))
    if size * n_resamples > MAX_REPLICATES:
        raise ValueError(
            f"{n_resamples:,} resamples of the {size:,} entries of {name} are more than the limit "
            f"of {MAX_REPLICATES:,} values. Take fewer resamples, or a smaller result, as with "
            "labels= or derived."
        )


def summarise_estimates(
    estimates: Sequence[Estimate], level: Number, method: Method, on_host: bool
) -> PyTree:
    """The `Interval` of one estimate, or the `Comparison` of the first of two with the second."""
    shapes = [[array.shape for array in jax.tree.leaves(x.value)] for x in estimates]
    if shapes[0] != shapes[-1]:
        raise ValueError(f"The two results have shapes {shapes}. Fix the classes with labels=.")
    # An interval shows the stand-in for an undefined value, but a difference of stand-ins is NaN.
    is_pair = len(estimates) > 1
    models = [(x.defined if is_pair else x.value, x.replicates, x.bases) for x in estimates]
    if not on_host:
        cells = max(map(np.size, jax.tree.leaves(models)))
        placement = place_resamples(cells, on_host=False, others=(models, level))
        return run(_summary, (method,), models, level, placement=placement)
    with np.errstate(all="ignore"):
        return _summary(method, models, level)


@standard_promotion()
def _summary(
    method: Method, models: list[tuple[PyTree, PyTree, Sequence[Basis]]], level: Number
) -> PyTree:
    """Summarise each array of a result. Each field of the summary then holds them all."""
    by_model = [
        list(map(ResampledArray, jax.tree.leaves(value), jax.tree.leaves(replicates), bases))
        for value, replicates, bases in models
    ]
    summaries: list[Interval | Comparison]
    if len(by_model) == 1:
        summaries = [interval(array, level, method) for array in by_model[0]]
    else:
        summaries = [comparison(a, b, level, method) for a, b in zip(*by_model, strict=True)]
    value, _, _ = models[0]
    structure = jax.tree.structure(value)
    fields = [jax.tree.unflatten(structure, field) for field in zip(*summaries, strict=True)]
    return type(summaries[0])(*fields)


def summarise_and_warn(
    name: str | None,
    metric: PyTree,
    estimates: Sequence[Estimate],
    models: Sequence[tuple[str, Names | None]],
    level: Number,
    method: Method,
    on_host: bool,
) -> PyTree:
    """`summarise_estimates` with errors and warnings. `models` has their prefixes and groups."""
    for (prefix, groups), estimate in zip(models, estimates, strict=True):
        if on_host:
            announce(estimate.diagnostics, prefix + prefix_of(name), groups, even_quiet=True)
        else:
            Answer(None, estimate.diagnostics).on_device(prefix + prefix_of(name))
    result = summarise_estimates(estimates, level, method, on_host)
    reason = why_no_interval(metric, estimates, result) if on_host else ""
    if reason:
        warn(prefix_of(name) + reason, UndefinedMetricWarning)
    return result


def why_no_interval(
    metric: PyTree, estimates: Sequence[Estimate], result: Interval | Comparison
) -> str:
    """On the host: why some entry has a value and no interval. It is empty if none has."""
    first = estimates[0]
    for i, low in enumerate(jax.tree.leaves(result.low)):
        values = [jax.tree.leaves(estimate.defined)[i] for estimate in estimates]
        is_lacking = np.isnan(low) & ~np.isnan(values).any(0)
        if not is_lacking.any():
            continue
        for leaf in metric.leaves():
            if leaf.definition.refusal:
                return leaf.definition.refusal
        array = ResampledArray(values[0], jax.tree.leaves(first.replicates)[i], first.bases[i])
        return _reason_in_resamples(array, is_lacking, _has_pvalue(result))
    return ""


def _has_pvalue(result: Interval | Comparison) -> bool:
    if not isinstance(result, Comparison):
        return False
    return not np.isnan(jax.tree.leaves(result.pvalue)[0]).any()


def _reason_in_resamples(array: ResampledArray, is_lacking: np.ndarray, has_pvalue: bool) -> str:
    value, replicates, basis = array
    if np.isinf(replicates).any():
        return "The metric is infinite in some resamples, so there is no interval."
    num_valid = (~np.isnan(replicates)).sum(0)
    if np.any(is_lacking & (basis.traits.is_quantile | (num_valid < 2))):
        return TOO_FEW
    extent = np.fmax.reduce(replicates) - np.fmin.reduce(replicates)
    is_constant = extent <= 1e-5 * abs(value)  # This allows for the rounding of float32.
    # A comparison has a p-value and no interval only if it fell back on the sign test.
    if has_pvalue or np.any(is_lacking & is_constant):
        return ALL_AGREE
    return EXTREME.refusal


def typed_key(key: Key, for_host: bool) -> Array:
    """The argument `key=` as a typed JAX key, which `for_host` lies where host calls run."""
    if not isinstance(key, int | np.integer | jax.Array):
        raise TypeError(f"key must be a JAX random key or an integer seed, not {key!r}.")
    if not isinstance(key, jax.Array):
        return _key_from_seed(key, for_host)
    if not jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
        key = jax.random.wrap_key_data(key) if key.ndim else jax.random.key(key)
    if not for_host:
        return key
    words = np.asarray(jax.random.key_data(key))
    return on_the_host(partial(jax.random.wrap_key_data, impl=jax.random.key_impl(key)), words)


def _key_from_seed(seed: int | np.integer, for_host: bool) -> Array:
    if not for_host:
        with jax.core.eval_context():
            return jax.random.key(seed)
    # Host calls run in float64, where a seed must give the key that it gives the caller.
    precision: Precision = "float64" if jax.enable_x64.value else None
    placement = place(on_host=True)._replace(precision=precision)
    number = np.int64(seed) if isinstance(seed, int) else seed
    return run(_key_of, (jax.config.jax_default_prng_impl,), number, placement=placement)  # type: ignore[attr-defined]


def _key_of(generator: str, seed: Array) -> Array:
    return jax.random.key(seed, impl=generator)
