"""Bootstrap intervals for one model, and paired tests for two."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmetrics.definition.call import one_prediction, run_on_host
from jaxmetrics.definition.engine import make_job
from jaxmetrics.definition.layout import Data
from jaxmetrics.definition.meshes import on_any_mesh
from jaxmetrics.definition.metric import Metric
from jaxmetrics.definition.options import ArrayLike, Number
from jaxmetrics.definition.outcome import Status, to_host
from jaxmetrics.definition.readers.base import Form
from jaxmetrics.definition.recipe import Recipe
from jaxmetrics.inference.replicates import Study, as_it_is, replicator
from jaxmetrics.inference.results import percentile_interval, percentile_test
from jaxmetrics.inference.units import Ids, Units
from jaxmetrics.kernels.draw import map_resamples

Metrics = Metric | Mapping[str, Metric]


def _contrast(values: list[Any]) -> Any:
    """One model's result, or the first's less the second's."""
    if len(values) == 1:
        return values[0]
    shapes = [[x.shape for x in jax.tree.leaves(value)] for value in values]
    if shapes[0] != shapes[1]:
        raise ValueError(f"The two results have shapes {shapes}. Fix the classes with labels=.")
    return jax.tree.map(jnp.subtract, *values)


def _by_field(summarise: Callable[..., Any], value: Any, replicates: Any, level: Any) -> Any:
    """For a metric with several results, one summary whose fields each hold them all."""
    leaves, structure = jax.tree.flatten(value)
    parts = [summarise(*x, level) for x in zip(leaves, jax.tree.leaves(replicates), strict=True)]
    return type(parts[0])(*(jax.tree.unflatten(structure, x) for x in zip(*parts, strict=True)))


@lru_cache(maxsize=1024)
def _compiled(recipes: tuple[tuple[Recipe, ...], ...], n_resamples: int) -> Callable[..., Any]:
    """`recipes` and the function's `inputs` go by metric, and then by model."""

    def resample(inputs: Any, ids: Ids, key: Array, level: Any) -> tuple[Any, list[list[Status]]]:
        jobs = [
            [make_job(recipe, *x) for recipe, x in zip(*pair, strict=True)]
            for pair in zip(recipes, inputs, strict=True)
        ]
        units = Units.of(jobs[0][0].rows, ids)
        replicators = [[replicator(job, units) for job in models] for models in jobs]

        def one(number: Array) -> list[Any]:
            counts = units.draw(key, number)
            return [_contrast([f(counts).value for f in models]) for models in replicators]

        cells = sum(x.size for x in jax.tree.leaves(inputs))
        replicates = map_resamples(one, jnp.arange(n_resamples, dtype=jnp.uint32), cells)
        outcomes = [[as_it_is(f, units) for f in models] for models in replicators]
        summarise = percentile_interval if len(recipes[0]) == 1 else percentile_test
        results = [
            _by_field(summarise, _contrast([x.value for x in models]), values, level)
            for models, values in zip(outcomes, replicates, strict=True)
        ]
        statuses = [[x.status for x in models] for models in outcomes]
        for status in jax.tree.leaves(statuses, lambda x: isinstance(x, Status)):
            status.stage_checks()
        return results, statuses

    return jax.jit(on_any_mesh(resample))


def _run(study: Study, models: tuple[str, ...]) -> Any:
    by_metric = list(zip(*study.calls, strict=True))
    step = _compiled(
        tuple(tuple(c.recipe for c in calls) for calls in by_metric), study.n_resamples
    )
    inputs = [[(call.data, call.numbers) for call in calls] for calls in by_metric]
    arguments = inputs, study.ids, study.key, study.level
    results, statuses = run_on_host(step, *arguments) if study.on_host else step(*arguments)
    if study.on_host:
        for name, calls, said, result in zip(
            study.names, by_metric, statuses, results, strict=True
        ):
            for model, status in zip(models, said, strict=True):
                status.announce(model + ("" if name is None else f"{name!r}: "))
            by_class = any(
                x.ndim > bool(calls[0].recipe.num_groups) for x in jax.tree.leaves(result)
            )
            if by_class and calls[0].classes != calls[-1].classes:
                raise ValueError("The two models name different classes. Fix them with labels=.")
        results = to_host(results)
    named = dict(zip(study.names, results, strict=True))
    return named.get(None, named)


def bootstrap(
    metrics: Metrics,
    y_true: ArrayLike | None,
    y_pred: ArrayLike | None = None,
    *,
    key: Array | int,
    n_resamples: int = 1000,
    confidence_level: Number = 0.95,
    clusters: ArrayLike | None = None,
    stratify: ArrayLike | bool | None = None,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_ndim: int = 1,
) -> Any:
    """The percentile bootstrap `Interval` of a metric, or a dict of them from shared resamples.

    Axis 0 is resampled, so a sequence's tokens stay together, and each row keeps its weight. With
    `clusters`, an id for each row, whole clusters are drawn. With `stratify`, an id for each row or
    True for `y_true`, each stratum keeps its size. A resample in which the metric is NaN is left
    out, and `num_valid` counts the rest. A stand-in, such as a recall of 0 with no positives, is
    kept, so stratify a rare class. `key` is a JAX key or an integer seed. The prediction is given
    as in `Stream.update`.

    >>> result = jm.bootstrap(jm.mean_absolute_error, np.zeros(100), np.arange(100), key=0)
    >>> result.value, round(result.standard_error)
    (49.5, 3)
    """
    y_pred, form = one_prediction(y_pred, logits, y_proba)
    study = Study.of(
        metrics,
        Data(y_true, None, sample_weight, where, groups),
        {"": y_pred},
        key=key,
        n_resamples=n_resamples,
        confidence_level=confidence_level,
        clusters=clusters,
        stratify=stratify,
        sample_ndim=sample_ndim,
        form=form,
    )
    return _run(study, ("",))


def compare(
    metrics: Metrics,
    y_true: ArrayLike | None,
    a: ArrayLike,
    b: ArrayLike,
    *,
    key: Array | int,
    n_resamples: int = 1000,
    confidence_level: Number = 0.95,
    clusters: ArrayLike | None = None,
    stratify: ArrayLike | bool | None = None,
    form: Form = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_ndim: int = 1,
) -> Any:
    """The paired bootstrap `Comparison` of two predictions, a − b, or a dict of them.

    Both are scored on the same resamples, drawn as in `bootstrap`. The least possible p-value is
    2 / (n_resamples + 1). `form` says that `a` and `b` are "logits" or "y_proba".

    >>> truth = np.arange(100)
    >>> result = jm.compare(jm.mean_absolute_error, truth, truth + 1, truth + 3, key=0)
    >>> result.difference, result.pvalue < 0.01
    (-2.0, True)
    """
    models = {"Model a: ": a, "Model b: ": b}
    study = Study.of(
        metrics,
        Data(y_true, None, sample_weight, where, groups),
        models,
        key=key,
        n_resamples=n_resamples,
        confidence_level=confidence_level,
        clusters=clusters,
        stratify=stratify,
        sample_ndim=sample_ndim,
        form=form,
    )
    return _run(study, tuple(models))
