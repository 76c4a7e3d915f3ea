"""`Estimate`: a metric's value with its resamples, whether from rows in memory or from a stream.

`scales_of_leaf`, `scales_of_results` and `designs` collect, in the trace, what an interval needs to
know beside the resamples. `summarise_estimates` then applies the formulas of intervals.py to each
array of a result.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.batch import Batch, Summaries
from jaxmetrics.core.devices import on_host as on_the_host
from jaxmetrics.core.diagnostics import Diagnostics, announce, prefix_of
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.outcome import Answer, Outcome, unpadded
from jaxmetrics.core.plan import is_padded, statistic_of
from jaxmetrics.core.runner import run
from jaxmetrics.core.scale import EXTREME, Scale, of_equal_classes
from jaxmetrics.inputs.types import Key, Names, Number, Vector
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.arithmetic import along_rows, real
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.uncertainty.intervals import (
    Basis,
    Comparison,
    Interval,
    Method,
    ResampledArray,
    comparison,
    interval,
)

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


class Design(NamedTuple):
    """How the rows were resampled."""

    units: PyTree  # The number of rows, sequences or clusters.
    strata: PyTree = 1  # The number of strata.
    rows_by_weight: PyTree = 1  # The number of rows, over their total weight.
    is_plain: PyTree = True  # Whether each unit is one row, and all weigh alike.


class ScaleArrays(NamedTuple):
    """A `Scale` in arrays, for one array of a result. See there for the other fields."""

    support: PyTree  # The weight of the rows that each entry rests on.
    low: PyTree = -np.inf
    high: PyTree = np.inf
    quantile_share: PyTree = 0.0
    of_pairs: PyTree = 0.0
    is_biased: PyTree = 0.0


class Estimate(NamedTuple):
    """One metric of one model."""

    value: PyTree  # What a direct call gives.
    defined: PyTree  # The same, with NaN where that is only a stand-in for an undefined value.
    replicates: PyTree  # The same, with a first axis of resamples. None if there are none.
    bases: Sequence[Basis] = ()  # One for each array of the result.
    diagnostics: tuple[Diagnostics, ...] = ()
    reason: str = ""  # Why the value is undefined, if that is known and no diagnostic says it.

    @classmethod
    def alone(
        cls, value: PyTree, diagnostics: tuple[Diagnostics, ...] = (), reason: str = ""
    ) -> "Estimate":
        """A value without resamples."""
        return cls(value, defined=value, replicates=None, diagnostics=diagnostics, reason=reason)

    @classmethod
    def of(
        cls,
        value: PyTree,
        drawn: PyTree,
        scales: Sequence[ScaleArrays],
        design: Design,
        diagnostics: tuple[Diagnostics, ...] = (),
    ) -> "Estimate":
        """A value with its resamples.

        `drawn` and each scale's support have a first axis with the original sample, and then the
        resamples. An entry that is undefined in the original is so in every resample.
        """

        def resamples_in(array: Vector) -> Vector:
            xp = array.__array_namespace__()
            return xp.where(xp.isnan(array[:1]), np.nan, array[1:])

        arrays = jax.tree.leaves(drawn)
        bases = [_basis(scale, design, array) for scale, array in zip(scales, arrays, strict=True)]
        return cls(
            value=value,
            defined=jax.tree.map(lambda array: array[0], drawn),
            replicates=jax.tree.map(resamples_in, drawn),
            bases=bases,
            diagnostics=diagnostics,
        )

    @property
    def has_fault(self) -> bool:
        """On the host: whether the data hold a bad value, such as a NaN, which is an error."""
        return any(np.asarray(part.codes)[..., 0].any() for part in self.diagnostics)


def _basis(scale: ScaleArrays, design: Design, drawn: Vector) -> Basis:
    """Find how many independent units each entry rests on, and what that does to its variance."""
    xp = drawn.__array_namespace__()
    support = scale.support[0]
    # Rows of unequal weight count as fewer (Kish), which shows in how much their total varies.
    relative_variance = scale.support[1:].var(0) / xp.where(support > 0, support, 1) ** 2
    units = xp.maximum(design.units, 1)
    supporting_rows = support * design.rows_by_weight
    effective_units = 1 / (xp.where(design.is_plain, 0, relative_variance) + 1 / units)
    size = xp.minimum(supporting_rows, effective_units)
    freedom = xp.maximum(units - design.strata, 1)
    size = xp.clip(size, 1, freedom + 1)
    basis = Basis(
        low=scale.low,
        high=scale.high,
        quantile_share=scale.quantile_share,
        of_pairs=scale.of_pairs,
        is_biased=scale.is_biased,
        size=size,
        inflation=xp.maximum(size / xp.maximum(size - 1, 1), units / freedom),
        eps=np.finfo(drawn.dtype).eps,
    )
    return Basis._make(xp.asarray(field, drawn.dtype) for field in basis)


def has_fractions(batch: Batch) -> Array:
    """Whether a mean that may be a rate has a term other than 0 and 1, and so is no rate."""
    if not any(scale.may_be_rate for scale in _scales(batch)):
        return jnp.ones((), bool)
    main = statistic_of(batch.plan.needs["main"])
    computed = batch.from_pieces.terms.get(main)
    terms, rows = computed or (main.term(batch.clean.y_true, batch.clean.y_pred), batch.rows)
    if isinstance(terms, Pair):
        terms = terms.value
    return rows.hide((terms != 0) & (terms != 1), False).any()


def _scales(batch: Batch) -> tuple[Scale, ...]:
    scale = batch.plan.scale or batch.metric.definition.scale
    return (scale,) if isinstance(scale, Scale) else scale


def scales_of_leaf(
    batch: Batch, summaries: Summaries, outcome: Outcome, fractions: Array
) -> list[ScaleArrays]:
    """The scales of one leaf's result, on one sample. `fractions` is its `has_fractions`."""
    weight = real(outcome.weight)
    result = []
    for scale in _scales(batch):
        is_rate = scale.may_be_rate & ~fractions
        support = weight
        if scale.support is not None:
            measure = scale.support if batch.metric.num_groups is None else jax.vmap(scale.support)
            support = real(measure(summaries["main"]))
        high = weight if scale.high is None else scale.high
        result.append(
            ScaleArrays(
                support=support,
                low=real(jnp.where(is_rate, 0, scale.low)),
                high=real(jnp.where(is_rate, 1, high)),
                quantile_share=real(scale.quantile_share),
                of_pairs=real(scale.of_pairs),
                is_biased=real(scale.is_biased),
            )
        )
    return result


def scales_of_results(
    metrics: Sequence[BoundMetric], outcomes: Sequence[Outcome], leaves: Sequence[list[ScaleArrays]]
) -> list[list[ScaleArrays]]:
    """A scale for each array of each metric's result, from the scales of all their leaves."""
    remaining_leaves = iter(leaves)
    by_metric = []
    for metric, outcome in zip(metrics, outcomes, strict=True):
        scales = _scales_of_metric(metric, remaining_leaves)
        arrays = jax.tree.leaves(unpadded(outcome.value))
        # If there are more arrays than scales, the last scale serves the remaining ones.
        last = len(scales) - 1
        by_metric.append([_aligned(scales[min(i, last)], x) for i, x in enumerate(arrays)])
    return by_metric


def _aligned(scale: ScaleArrays, array: Array) -> ScaleArrays:
    """The scale with fields that broadcast against this array of the result."""
    return jax.tree.map(lambda field: along_rows(field, array), scale)


def _scales_of_metric(
    metric: BoundMetric, leaves: Iterator[list[ScaleArrays]]
) -> list[ScaleArrays]:
    """The scales of a metric that may be derived. It takes those of its leaves from `leaves`."""
    rule = metric.metric
    if not isinstance(rule, Combination):
        return next(leaves)
    parts = [scale for part in metric.parts for scale in _scales_of_metric(part, leaves)]
    if rule.scale is not None:
        return [_scale_of_formula(rule.scale, parts, metric.num_groups)]
    if rule.sees_groups:
        return parts
    return list(map(_averaged_over_groups, parts))


def _averaged_over_groups(scale: ScaleArrays) -> ScaleArrays:
    support = scale.support.sum(0)
    return scale._replace(
        support=support, high=scale.high.max(0) if scale.high.ndim else scale.high
    )


def _scale_of_formula(
    declared: Scale, parts: list[ScaleArrays], num_groups: int | None
) -> ScaleArrays:
    """A formula of several metrics is no more certain than the least certain of them."""
    group_axis = (num_groups,) if num_groups else ()
    quantile_share = reduce(jnp.maximum, (part.quantile_share for part in parts))
    supports = (of_equal_classes(part.support.reshape(*group_axis, -1)) for part in parts)
    return ScaleArrays(
        support=reduce(jnp.minimum, supports),
        low=real(declared.low),
        high=real(declared.high),
        quantile_share=quantile_share,
        of_pairs=real(0),
        is_biased=reduce(jnp.maximum, (part.is_biased for part in parts)),
    )


def designs(
    metrics: Sequence[BoundMetric], batches: Sequence[Batch], shared: Design
) -> list[Design]:
    """The design for each metric. One that weighs the rows anew has unequal weights of its own."""
    remaining_batches = iter(batches)
    by_metric = []
    for metric in metrics:
        weights = [next(remaining_batches).plan.weight for _ in metric.leaves()]
        by_metric.append(shared._replace(is_plain=shared.is_plain & (not any(weights))))
    return by_metric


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
        return run(_summary, (method,), models, level)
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
    if np.any(is_lacking & ((basis.quantile_share > 0) | (num_valid < 2))):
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
    # Host calls run in float64, where a seed must give the key that it gives the caller.
    callers_x64 = jax.enable_x64.value

    def make_key() -> Array:
        with jax.core.eval_context(), jax.enable_x64(callers_x64):
            return jax.random.key(seed)

    return on_the_host(make_key) if for_host else make_key()
