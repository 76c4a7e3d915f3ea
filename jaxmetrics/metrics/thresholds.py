"""Any metric of labels, at every threshold of a score."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.definition.call import as_array, has_jax
from jaxmetrics.definition.engine import evaluate, make_job
from jaxmetrics.definition.layout import Data, per_row
from jaxmetrics.definition.metric import Metric, metric, register
from jaxmetrics.definition.options import ArrayLike, RowOptions, Static, hashable
from jaxmetrics.definition.outcome import spoil
from jaxmetrics.definition.plan import Padded, Plan, is_padded
from jaxmetrics.definition.readers.scores import BINARY, Scores
from jaxmetrics.definition.recipe import Recipe, Spec, resolve
from jaxmetrics.metrics.curves import confusion_cells, confusion_matrix_at_thresholds, whole_curve
from jaxmetrics.statistics.ranking import Curve

# One row for each cell of a confusion matrix: tn, fp, fn, tp.
TRUTH, GUESS = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], np.int32)


def _own_metric(name: str, value: Any) -> tuple[Any, ...]:
    spec = resolve(value)
    return spec.definition, _parameters(name, spec.options)


def _parameters(name: str, value: Any) -> tuple[tuple[str, Any], ...]:
    def item(x: Any) -> Any:
        return tuple(x[k] for k in sorted(x)) if isinstance(x, Mapping) else hashable(x)

    return tuple(
        sorted((key, "nan" if item(x) != item(x) else item(x)) for key, x in value.items())
    )


def _as_one_array(result: Any, xp: Any) -> Any:
    parts = [x for x in result if x is not None] if isinstance(result, tuple) else None
    return xp.asarray(result) if parts is None else xp.stack([xp.asarray(x, float) for x in parts])


def _at_one_threshold(recipe: Recipe, weight: Array) -> Array:
    """A weight is a number of copies, so four weighted rows stand for all of them."""
    data = Data(jnp.asarray(TRUTH), jnp.asarray(GUESS), weight, weight > 0)
    value = evaluate(make_job(recipe, data, {}), diagnose=False).value
    if recipe.definition.present or any(map(is_padded, jax.tree.leaves(value, is_padded))):
        raise TypeError("metric_func must give numbers of a fixed shape, not a curve or a report.")
    return _as_one_array(value, jnp)


def _plan(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric_func: Annotated[Any, Static(_own_metric)],
    *,
    metric_params: Annotated[Any, Static(_parameters)] = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    definition, bound = metric_func
    options = {"num_classes": 2} if "num_classes" in definition.defaults else {}
    spec = Spec(definition, options | dict(bound) | dict(metric_params or ()))
    spec.require_summary("taken at thresholds")
    recipe = spec.frozen()

    def finish(curve: Curve) -> tuple[Padded, Padded]:
        (*cells, thresholds), count = confusion_cells(curve)
        values = jax.vmap(partial(_at_one_threshold, recipe))(jnp.stack(cells, axis=1))
        return Padded(values, count), Padded(thresholds, count)

    return Plan(finish, whole_curve())


_plan.__name__ = "metric_at_thresholds"
_from_counts = metric(Scores("rank", (BINARY,)), higher_is_better=None)(_plan)


def _by_calling(y_true: Any, y_score: Any, fn: Metric, rows: RowOptions) -> tuple[Any, Any]:
    thresholds = confusion_matrix_at_thresholds(y_true, y_score, **rows)[-1]
    on_device = has_jax(thresholds)
    samples = np.shape(y_score)[: rows.get("sample_ndim", 1)]
    y_true, y_score = (as_array("An input", x, on_device).reshape(-1) for x in (y_true, y_score))
    given = {
        name: per_row(name, as_array(name, x, on_device), samples)
        for name, x in rows.items()
        if name != "sample_ndim" and x is not None
    }
    if on_device:

        def at(threshold: Array) -> Array:
            guess = (y_score.astype(threshold.dtype) >= threshold).astype(jnp.int32)
            return spoil(_as_one_array(fn(y_true, guess, **given), jnp), jnp.isnan(threshold))

        return lax.map(at, thresholds), thresholds
    keep = given.pop("where", np.ones(len(y_true), bool)) & (given.get("sample_weight", 1) != 0)
    y_true, y_score, given = jax.tree.map(lambda x: x[keep], (y_true, y_score, given))
    values = [fn(y_true, (y_score >= t).astype(np.int32), **given) for t in thresholds]
    return np.array([_as_one_array(value, np) for value in values]), thresholds


def metric_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric_func: Metric,
    *,
    sample_weight: ArrayLike | None = None,
    metric_params: Mapping[str, Any] | None = None,
    where: ArrayLike | None = None,
    sample_ndim: int = 1,
) -> Any:
    """`(values, thresholds)`: a metric of labels, with each distinct score and above positive.

    Both arguments have shape (n,), the truth being 0 and 1, and thresholds descend. A jaxmetrics
    metric, or a `partial` of one, is computed from the counts, in O(n log n) for all thresholds.
    Any other function is called once for each, which is O(n²) and cannot stream. `metric_params`
    are keywords for it. From JAX arrays the results have length n.

    >>> jm.metric_at_thresholds([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], jm.accuracy_score)
    (array([0.75, 0.5 , 0.75, 0.5 ]), array([0.9, 0.5, 0.3, 0.1]))
    """
    rows = RowOptions(sample_weight=sample_weight, where=where, sample_ndim=sample_ndim)
    try:
        resolve(metric_func)
    except TypeError:
        return _by_calling(y_true, y_score, partial(metric_func, **(metric_params or {})), rows)
    return _from_counts(y_true, y_score, metric_func, metric_params=metric_params, **rows)


register(metric_at_thresholds, resolve(_from_counts))
