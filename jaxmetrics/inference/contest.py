"""Many models by many metrics, on shared resamples."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.call import run_on_host
from jaxmetrics.definition.engine import make_job
from jaxmetrics.definition.layout import Data
from jaxmetrics.definition.meshes import on_any_mesh
from jaxmetrics.definition.options import ArrayLike, require_concrete
from jaxmetrics.definition.outcome import Outcome, to_host
from jaxmetrics.definition.readers.base import Form
from jaxmetrics.definition.recipe import Recipe, resolve, resolve_all
from jaxmetrics.inference.replicates import Study, as_it_is, replicator
from jaxmetrics.inference.resampling import Metrics
from jaxmetrics.inference.results import LEVEL, Interval, normal_pvalue, percentile_interval
from jaxmetrics.inference.table import Leaderboard
from jaxmetrics.inference.units import Ids, Units
from jaxmetrics.kernels.draw import map_resamples

# Draws cost as much as a metric, so this many are made once and kept, a byte each, for all models.
KEPT_DRAWS = 2**27


@jax.jit(static_argnums=0)
def _units(recipe: Recipe, *arrays: Any) -> Units:
    def find(data: Data, numbers: Any, ids: Ids) -> Units:
        return Units.of(make_job(recipe, data, numbers).rows, ids)

    return on_any_mesh(find)(*arrays)


@jax.jit
@on_any_mesh
def _draws(units: Units, key: Array, numbers: Array) -> Array:
    # The chance that one unit is drawn 256 times is under 1e-500.
    return map_resamples(lambda i: units.draw(key, i).astype(jnp.uint8), numbers, units.slot.size)


@jax.jit(static_argnums=0)
def _score(recipe: Recipe, *arrays: Any) -> tuple[Outcome, Array]:
    def score(data: Data, numbers: Any, units: Units, draws: Array) -> tuple[Outcome, Array]:
        replicate = replicator(make_job(recipe, data, numbers), units)
        outcome = as_it_is(replicate, units)
        if getattr(outcome.value, "size", 0) != 1:
            raise ValueError(f"A leaderboard needs one number from {recipe.definition.name}.")
        values = map_resamples(
            lambda x: replicate(x.astype(jnp.int32)).value, draws, data.y_pred.size
        )
        return outcome, values.reshape(-1)

    return on_any_mesh(score)(*arrays)


@jax.jit
def _summary(values: Array, replicates: Array, best: Array, level: Array) -> tuple[Interval, Array]:
    """The intervals by model and metric, and each model's p-value against the best.

    The test is a normal one on the bootstrap's standard error: counting resamples cannot give
    p-values small enough to outlast a correction for fifty models.
    """
    first, own = replicates[:, :, 0], values[:, 0]
    gaps = percentile_interval(own - own[best], first - first[:, best, None], level)
    pvalues = normal_pvalue(gaps.value, gaps.standard_error)
    return percentile_interval(values, replicates, level), pvalues


def _holm(pvalues: np.ndarray) -> np.ndarray:
    order = np.argsort(pvalues)
    stepped = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]


def _replicates(
    study: Study, models: list[str], report: Callable[[float], None]
) -> tuple[np.ndarray, np.ndarray]:
    """The values by model and metric, and the same for each resample."""
    run = run_on_host if study.on_host else lambda fn, *args: fn(*args)
    units = run(_units, *study.calls[0][0][:3], study.ids)
    rounds = -(-study.n_resamples // max(KEPT_DRAWS // units.slot.size, 1))
    numbers = np.arange(rounds * -(-study.n_resamples // rounds), dtype=np.uint32)
    values = np.empty((len(models), len(study.names)))
    replicates = np.empty((len(numbers), *values.shape))
    for done, chunk in enumerate(np.split(numbers, rounds)):
        draws = run(_draws, units, study.key, chunk)
        for i, j in np.ndindex(values.shape):
            outcome, replicates[chunk, i, j] = run(_score, *study.calls[i][j][:3], units, draws)
            if not done:
                values[i, j] = np.asarray(
                    outcome.on_host(f"{models[i]}{study.names[j]!r}: ")
                ).item()
            report((done + (i * values.shape[1] + j + 1) / values.size) / rounds)
    return values, replicates[: study.n_resamples]


def _print_progress(share: float) -> None:
    print(f"\rleaderboard: {share:4.0%}", end="\n" * (share == 1), file=sys.stderr, flush=True)


def leaderboard(
    metrics: Metrics,
    y_true: ArrayLike,
    predictions: Mapping[str, ArrayLike],
    *,
    key: Array | int,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    clusters: ArrayLike | None = None,
    stratify: ArrayLike | bool | None = None,
    form: Form = None,
    sample_weight: ArrayLike | None = None,
    where: ArrayLike | None = None,
    sample_ndim: int = 1,
    progress: bool | Callable[[float], None] = False,
) -> Leaderboard:
    """A `Leaderboard` of named predictions, ranked by the first metric, with bootstrap intervals.

    All are scored on the same resamples, drawn as in `bootstrap`. Each model is tested against the
    best, and the p-values are corrected by Holm's method. With `form` "y_proba" or "logits", each
    metric takes what it needs from the predictions. `progress` prints to stderr, or is a function
    that gets the share done. The result is on the host, so bad input always raises.

    >>> truth = np.arange(50.0)
    >>> jm.leaderboard(jm.max_error, truth, {"far": truth + 3, "near": truth + 1}, key=0)
        model  max_error
    1*  near   1.000 [1.000, 1.000]
    2   far    3.000 [3.000, 3.000]
    95% intervals. * The best by max_error, or not distinguishable from it (Holm-corrected).
    """
    if not isinstance(metrics, Mapping):
        metrics = {resolve(metrics).definition.name: metrics}
    ranked_by, spec = next(iter(resolve_all(metrics, "resampled").items()))
    if spec.definition.higher_is_better is None:
        raise ValueError(f"{ranked_by!r} does not say whether higher is better, so it cannot rank.")
    if not isinstance(predictions, Mapping) or not predictions:
        raise TypeError("predictions must be a dict from each model's name to its prediction.")
    require_concrete("An input of leaderboard", (y_true, [*predictions.values()], key))
    names = list(predictions)
    labelled = {f"Model {name!r}: ": x for name, x in predictions.items()}
    study = Study.of(
        metrics,
        Data(y_true, None, sample_weight, where),
        labelled,
        key=key,
        n_resamples=n_resamples,
        confidence_level=confidence_level,
        clusters=clusters,
        stratify=stratify,
        sample_ndim=sample_ndim,
        form=form,
    )
    level = LEVEL.read("confidence_level", float(study.level))
    report = progress if callable(progress) else _print_progress if progress else lambda share: None
    values, replicates = _replicates(study, list(labelled), report)
    if np.isnan(values[:, 0]).all():
        raise ValueError(f"{ranked_by!r} is NaN for every model, so it cannot rank them.")
    order = np.argsort(
        values[:, 0] * (-1 if spec.definition.higher_is_better else 1), kind="stable"
    )
    fields, pvalues = to_host(run_on_host(_summary, values, replicates, order[0], level))
    pvalues[order[1:]] = _holm(pvalues[order[1:]])
    intervals = {
        names[i]: {
            m: Interval(*(x[i, j].item() for x in fields)) for j, m in enumerate(study.names)
        }
        for i in order
    }
    return Leaderboard(intervals, {names[i]: pvalues[i].item() for i in order}, level)
