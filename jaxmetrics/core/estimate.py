"""A metric on some resamples, from whatever source, and its summary as an interval or a test."""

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
from jaxmetrics.core.intervals import Basis, Comparison, Interval, Method, comparison, interval
from jaxmetrics.core.metric import BoundMetric, Combination
from jaxmetrics.core.outcome import Answer, Outcome, unpadded
from jaxmetrics.core.plan import is_padded, statistic_of
from jaxmetrics.core.runner import run
from jaxmetrics.core.scale import EXTREME, Scale, of_equal_classes
from jaxmetrics.inputs.types import Key, Names, Number
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.kernels.pair import Pair
from jaxmetrics.statistics.arithmetic import along_rows, real
from jaxmetrics.statistics.base import PyTree

MAX_REPLICATES = 2**27  # Resamples × the entries of one result.
ALL_AGREE = "All resamples agree, which is no proof of certainty, so there is no interval."
TOO_FEW = "There are too few rows or clusters for an interval."


@contextmanager
def standard_promotion() -> Iterator[None]:
    """For the steps of resampling, which mix flags, counts and floats, as NumPy does on the host.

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
    strata: PyTree = 1
    rows_by_weight: PyTree = 1
    is_plain: PyTree = True  # Whether each unit is one row, and all weigh alike.


class Scaled(NamedTuple):
    """A `Scale` in arrays, for one array of a result."""

    support: PyTree
    low: PyTree = -np.inf
    high: PyTree = np.inf
    tail: PyTree = 0.0
    of_pairs: PyTree = 0.0
    is_biased: PyTree = 0.0


class Estimate(NamedTuple):
    """One metric of one model."""

    value: PyTree
    defined: PyTree  # The same, with NaN for a stand-in.
    replicates: PyTree  # The same, with a first axis of resamples. None if there are none.
    bases: Sequence[Basis] = ()  # One for each array of the result.
    diagnostics: tuple[Diagnostics, ...] = ()
    reason: str = ""  # Why a function that is no metric of this library gave no value.

    @classmethod
    def alone(
        cls, value: PyTree, diagnostics: tuple[Diagnostics, ...] = (), reason: str = ""
    ) -> "Estimate":
        return cls(value, value, None, (), diagnostics, reason)

    @classmethod
    def of(
        cls,
        value: PyTree,
        drawn: PyTree,
        scales: Sequence[Scaled],
        design: Design,
        diagnostics: tuple[Diagnostics, ...] = (),
    ) -> "Estimate":
        """In `drawn` and in each support, the original sample comes before the resamples."""

        def resamples(x: PyTree) -> PyTree:
            xp = x.__array_namespace__()
            return xp.where(xp.isnan(x[:1]), np.nan, x[1:])

        bases = [
            _basis(scale, design, x)
            for scale, x in zip(scales, jax.tree.leaves(drawn), strict=True)
        ]
        return cls(
            value,
            jax.tree.map(lambda x: x[0], drawn),
            jax.tree.map(resamples, drawn),
            bases,
            diagnostics,
        )

    @property
    def has_fault(self) -> bool:
        """On the host: whether the data hold a bad value, such as a NaN, which is an error."""
        return any(np.asarray(part.codes)[..., 0].any() for part in self.diagnostics)


def _basis(scale: Scaled, design: Design, drawn: PyTree) -> Basis:
    """Rows of unequal weight count as fewer (Kish), which shows in how much their total varies."""
    xp, own = drawn.__array_namespace__(), scale.support[0]
    varied = scale.support[1:].var(0) / xp.where(own > 0, own, 1) ** 2
    units = xp.maximum(design.units, 1)
    size = xp.minimum(
        own * design.rows_by_weight, 1 / (xp.where(design.is_plain, 0, varied) + 1 / units)
    )
    free = xp.maximum(units - design.strata, 1)
    size = xp.clip(size, 1, free + 1)
    inflation = xp.maximum(size / xp.maximum(size - 1, 1), units / free)
    entries = *scale[1:], size, inflation, np.finfo(drawn.dtype).eps
    return Basis(*(xp.asarray(x, drawn.dtype) for x in entries))


def has_fractions(batch: Batch) -> Array:
    """Whether a mean that may be a rate has a term other than 0 and 1."""
    if not any(x.may_be_rate for x in _scales(batch)):
        return jnp.ones((), bool)
    main = statistic_of(batch.plan.needs["main"])
    terms, rows = batch.known.terms.get(main) or (main.term(*batch.clean[:2]), batch.rows)
    terms = terms.value if isinstance(terms, Pair) else terms
    return rows.hide((terms != 0) & (terms != 1), False).any()


def _scales(batch: Batch) -> tuple[Scale, ...]:
    scale = batch.plan.scale or batch.metric.definition.scale
    return (scale,) if isinstance(scale, Scale) else scale


def scaled(batch: Batch, summaries: Summaries, outcome: Outcome, fractions: Array) -> list[Scaled]:
    """Those of a leaf."""
    found, weight = [], real(outcome.weight)
    for scale in _scales(batch):
        support, is_rate = weight, scale.may_be_rate & ~fractions
        if scale.support is not None:
            measure = scale.support if batch.metric.num_groups is None else jax.vmap(scale.support)
            support = real(measure(summaries["main"]))
        high = weight if scale.high is None else scale.high
        ends = real(jnp.where(is_rate, 0, scale.low)), real(jnp.where(is_rate, 1, high))
        found.append(
            Scaled(support, *ends, *map(real, (scale.tail, scale.of_pairs, scale.is_biased)))
        )
    return found


def of_results(
    metrics: Sequence[BoundMetric], outcomes: Sequence[Outcome], leaves: Sequence[list[Scaled]]
) -> list[list[Scaled]]:
    """From those of the leaves, one for each array of each metric's result."""

    def of(metric: BoundMetric, leaves: Iterator[list[Scaled]]) -> list[Scaled]:
        if not isinstance(rule := metric.metric, Combination):
            return next(leaves)
        parts = [x for part in metric.parts for x in of(part, leaves)]
        if rule.scale is None and not rule.sees_groups:  # An average over the groups.
            return [
                x._replace(support=x.support.sum(0), high=x.high.max(0) if x.high.ndim else x.high)
                for x in parts
            ]
        if rule.scale is None:
            return parts
        groups = (metric.num_groups,) if metric.num_groups else ()
        supports = (of_equal_classes(x.support.reshape(*groups, -1)) for x in parts)
        tail = reduce(jnp.maximum, (x.tail for x in parts))
        return [
            Scaled(
                reduce(jnp.minimum, supports),
                real(rule.scale.low),
                real(rule.scale.high),
                tail,
                real(0),
                reduce(jnp.maximum, (x.is_biased for x in parts)),
            )
        ]

    own, found = iter(leaves), []
    for metric, outcome in zip(metrics, outcomes, strict=True):
        scales, values = of(metric, own), jax.tree.leaves(unpadded(outcome.value))
        found.append(
            [
                jax.tree.map(lambda y, x=x: along_rows(y, x), scales[min(i, len(scales) - 1)])
                for i, x in enumerate(values)
            ]
        )
    return found


def designs(
    metrics: Sequence[BoundMetric], batches: Sequence[Batch], shared: Design
) -> list[Design]:
    """For each metric. One that weighs the rows anew has unequal weights of its own."""
    plans = (x.plan for x in batches)
    weighs = ([next(plans).weight for _ in x.leaves()] for x in metrics)
    return [shared._replace(is_plain=shared.is_plain & (not any(x))) for x in weighs]


def require_resamplable(name: str, value: PyTree, n_resamples: int) -> None:
    if any(map(is_padded, jax.tree.leaves(value, is_padded))):
        raise TypeError(
            f"{name} has other points in each resample, so it has no interval. Resample its area "
            "instead."
        )
    if (size := sum(x.size for x in jax.tree.leaves(value))) * n_resamples > MAX_REPLICATES:
        raise ValueError(
            f"{n_resamples:,} resamples of the {size:,} entries of {name} are more than the limit "
            f"of {MAX_REPLICATES:,} values. Take fewer resamples, or a smaller result, as with "
            "labels= or derived."
        )


def summarised(
    estimates: Sequence[Estimate], level: Number, method: Method, on_host: bool
) -> PyTree:
    """One model's `Interval`, or the `Comparison` of the first with the second."""
    shapes = [[y.shape for y in jax.tree.leaves(x.value)] for x in estimates]
    if shapes[0] != shapes[-1]:
        raise ValueError(f"The two results have shapes {shapes}. Fix the classes with labels=.")
    arrays = [(x.defined if estimates[1:] else x.value, x.replicates, x.bases) for x in estimates]
    if not on_host:
        return run(_summary, (method,), arrays, level)
    with np.errstate(all="ignore"):
        return _summary(method, arrays, level)


@standard_promotion()
def _summary(method: Method, arrays: list[tuple[PyTree, ...]], level: Number) -> PyTree:
    """For a metric with several results, one summary whose fields each hold them all."""
    models = [zip(*map(jax.tree.leaves, own), bases, strict=True) for *own, bases in arrays]
    parts: list[PyTree] = [
        comparison(*own, level, method) if own[1:] else interval(*own[0], level, method)  # type: ignore[call-arg]
        for own in zip(*models, strict=True)
    ]
    structure = jax.tree.structure(arrays[0][0])
    return type(parts[0])(*(jax.tree.unflatten(structure, x) for x in zip(*parts, strict=True)))


def reported(
    name: str | None,
    metric: PyTree,
    estimates: Sequence[Estimate],
    models: Sequence[tuple[str, Names | None]],
    level: Number,
    method: Method,
    on_host: bool,
) -> PyTree:
    """`summarised`, with errors and warnings. Each model has a prefix for those, and its groups."""
    for (prefix, groups), x in zip(models, estimates, strict=True):
        if on_host:
            announce(x.diagnostics, prefix + prefix_of(name), groups, even_quiet=True)
        else:
            Answer(None, x.diagnostics).on_device(prefix + prefix_of(name))
    result = summarised(estimates, level, method, on_host)
    if on_host and (reason := why_no_interval(metric, estimates, result)):
        warn(prefix_of(name) + reason, UndefinedMetricWarning)
    return result


def why_no_interval(
    metric: PyTree, estimates: Sequence[Estimate], result: Interval | Comparison
) -> str:
    """On the host: the reason, if some entry has a value and no interval."""
    lows, defined = jax.tree.leaves(result.low), (jax.tree.leaves(x.defined) for x in estimates)
    for low, basis, replicates, *values in zip(
        lows, estimates[0].bases, jax.tree.leaves(estimates[0].replicates), *defined, strict=True
    ):
        if not (lacking := np.isnan(low) & ~np.isnan(values).any(0)).any():
            continue
        if refusal := next((y for x in metric.leaves() if (y := x.definition.refusal)), ""):
            return refusal
        if np.isinf(replicates).any():
            return "The metric is infinite in some resamples, so there is no interval."
        if np.any(lacking & ((basis.tail > 0) | ((~np.isnan(replicates)).sum(0) < 2))):
            return TOO_FEW
        is_constant = np.fmax.reduce(replicates) - np.fmin.reduce(replicates) <= 1e-5 * abs(
            values[0]
        )
        is_paired = len(estimates) > 1 and not np.isnan(jax.tree.leaves(result[-1])[0]).any()
        return ALL_AGREE if is_paired or np.any(lacking & is_constant) else EXTREME.refusal
    return ""


def typed_key(key: Key, for_host: bool) -> Array:
    """A seed gives the same key in float64 as outside it."""
    if not isinstance(key, int | np.integer | jax.Array):
        raise TypeError(f"key must be a JAX random key or an integer seed, not {key!r}.")
    if isinstance(key, jax.Array):
        is_typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        typed = (
            key if is_typed else jax.random.wrap_key_data(key) if key.ndim else jax.random.key(key)
        )
        if not for_host:
            return typed
        words, impl = np.asarray(jax.random.key_data(typed)), jax.random.key_impl(typed)
        return on_the_host(partial(jax.random.wrap_key_data, impl=impl), words)
    x64 = jax.enable_x64.value

    def from_seed() -> Array:
        with jax.core.eval_context(), jax.enable_x64(x64):
            return jax.random.key(key)

    return on_the_host(from_seed) if for_host else from_seed()
