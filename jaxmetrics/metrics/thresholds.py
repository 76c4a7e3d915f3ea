"""Any metric of labels, at every threshold of a score."""

import inspect
from collections.abc import Hashable, Mapping
from functools import partial
from types import ModuleType
from typing import Annotated, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.finish import outcomes_of
from jaxmetrics.core.metric import REGISTRY, BoundMetric, Metric, Options, is_metric, resolve
from jaxmetrics.core.options import Option, RowOptions, ScoreOptions, StaticOption, hashable
from jaxmetrics.core.outcome import spoil
from jaxmetrics.core.plan import Plan, exportable, is_padded
from jaxmetrics.core.precision import in_jax_type
from jaxmetrics.core.prepare import one_prediction
from jaxmetrics.inputs.arguments import Arrays, has_jax
from jaxmetrics.inputs.host import ANY_ENTRY, Argument
from jaxmetrics.inputs.scores import BinaryScores
from jaxmetrics.inputs.shapes import per_row
from jaxmetrics.inputs.types import ArrayLike, MetricFunction, Vector
from jaxmetrics.metrics.curves import (
    confusion_cells,
    confusion_matrix_at_thresholds,
    padded_curve,
    whole_curve,
)
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.ranking import Curve

# One row for each cell of a confusion matrix: tn, fp, fn, tp.
TRUTH, GUESS = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], np.int32)


@exportable
class MetricCurve(NamedTuple):
    values: Vector
    thresholds: Vector


def _own_metric(name: str, value: MetricFunction) -> tuple[Hashable, ...]:
    bound = resolve(value)
    if bound.parts or bound.num_groups:
        return (bound.frozen(), ())
    return bound.definition, _parameters(name, value.keywords if isinstance(value, partial) else {})


def _parameters(name: str, value: Options) -> tuple[tuple[str, Hashable], ...]:
    def item(x: Option) -> Hashable:
        return tuple(x[k] for k in sorted(x)) if isinstance(x, Mapping) else hashable(x)

    return tuple(
        sorted((key, "nan" if item(x) != item(x) else item(x)) for key, x in value.items())
    )


def _as_one_array(result: PyTree, xp: ModuleType) -> PyTree:
    parts = [x for x in result if x is not None] if isinstance(result, tuple) else None
    return xp.asarray(result) if parts is None else xp.stack([xp.asarray(x, float) for x in parts])


def _at_one_threshold(inner: BoundMetric, weight: Array) -> Array:
    """A weight is a number of copies, so four weighted rows stand for all of them."""
    arrays = Arrays(jnp.asarray(TRUTH), jnp.asarray(GUESS), weight, weight > 0)
    value = outcomes_of([inner], [arrays], diagnose=False)[0].result()
    if inner.definition.present or any(map(is_padded, jax.tree.leaves(value, is_padded))):
        raise TypeError("metric_func must give numbers of a fixed shape, not a curve or a report.")
    return _as_one_array(value, jnp)


@metric(BinaryScores(), higher_is_better=None, smooth=None, name="metric_at_thresholds")
def _from_counts(
    y_true: ArrayLike,
    y_score: ArrayLike | None,
    metric_func: Annotated[Option, StaticOption(_own_metric)],
    *,
    metric_params: Annotated[Option, StaticOption(_parameters)] = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[MetricCurve]:
    given, keywords = metric_func
    inner = given.plain if isinstance(given, Metric) else given
    sized = any("num_classes" in leaf.definition.offered for leaf in inner.leaves())
    inner = inner.with_options({"num_classes": 2} if sized else {})
    inner = inner.with_options(dict(keywords) | dict(metric_params or ()))
    inner.require_summary("taken at thresholds")
    if any(leaf.num_groups for leaf in inner.leaves()):
        raise TypeError("metric_func cannot be grouped. Put grouped around metric_at_thresholds.")

    def finish(curve: Curve) -> MetricCurve:
        (*cells, thresholds), count = confusion_cells(curve)
        values = jax.vmap(partial(_at_one_threshold, inner.frozen()))(jnp.stack(cells, axis=1))
        return padded_curve(MetricCurve, count, values, thresholds)

    return Plan(finish, whole_curve())


def _as_array(name: str, x: object, on_device: bool) -> PyTree:
    if isinstance(x, jax.Array):
        return x
    array = Argument(name, x, ANY_ENTRY)
    return (
        in_jax_type(name, array.numbers(), ranked=True)
        if on_device
        else array.parts.as_objects()
        if array.is_text
        else array.numbers()
    )


def _by_calling(
    y_true: PyTree, y_score: PyTree, fn: MetricFunction, rows: RowOptions
) -> MetricCurve:
    thresholds = confusion_matrix_at_thresholds(y_true, y_score, **rows)[-1]
    on_device = has_jax(thresholds)
    samples = np.shape(y_score)[: rows.get("sample_ndim", 1)]
    y_true, y_score = (_as_array("An input", x, on_device).reshape(-1) for x in (y_true, y_score))
    if y_score.size != y_true.size:
        raise ValueError("With a metric_func of your own, pass the positive class's column alone.")

    def flat(name: str, x: PyTree) -> PyTree:
        array: PyTree = _as_array(name, x, on_device)
        return per_row(name, array, samples)

    given = {
        name: flat(name, x) for name, x in rows.items() if name != "sample_ndim" and x is not None
    }
    if on_device:

        def at(threshold: Array) -> Array:
            guess = (y_score.astype(threshold.dtype) >= threshold).astype(jnp.int32)
            return spoil(_as_one_array(fn(y_true, guess, **given), jnp), jnp.isnan(threshold))

        return MetricCurve(lax.map(at, thresholds), thresholds)
    keep = (given.pop("where", np.ones(len(y_true))) != 0) & (given.get("sample_weight", 1) != 0)
    y_true, y_score, given = jax.tree.map(lambda x: x[keep], (y_true, y_score, given))
    values = [fn(y_true, (y_score >= t).astype(np.int32), **given) for t in thresholds]
    return MetricCurve(np.array([_as_one_array(value, np) for value in values]), thresholds)


@documented
def metric_at_thresholds(
    y_true: ArrayLike,
    y_score: ArrayLike | None = None,
    metric_func: MetricFunction | None = None,
    *,
    logits: ArrayLike | None = None,
    y_proba: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    metric_params: Mapping[str, object] | None = None,
    where: ArrayLike | None = None,
    sample_ndim: int = 1,
) -> MetricCurve:
    """A metric of labels at every threshold, with each distinct score and all above it positive.

    Args:
        y_true: The true classes, 0 and 1, of shape (n,).
        y_score: A score of class 1, of shape (n,).
        metric_func: A jaxmetrics metric is computed from the counts, in O(n log n) for all
            thresholds. Any other function is called once for each, which is O(n²) and cannot
            stream.
        metric_params: Keywords for `metric_func`.

    Returns:
        The named tuple `(values, thresholds)`, by descending threshold. From JAX arrays each is
        padded to length n by repeating its last entry.

    >>> jm.metric_at_thresholds([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], jm.accuracy_score)[:]
    (array([0.75, 0.5 , 0.75, 0.5 ]), array([0.9, 0.5, 0.3, 0.1]))
    """
    rows = RowOptions(sample_weight=sample_weight, where=where, sample_ndim=sample_ndim)
    if metric_func is None:
        raise TypeError("metric_at_thresholds() needs the option metric_func=.")
    if is_metric(metric_func):
        forms = ScoreOptions(logits=logits, y_proba=y_proba, **rows)
        return _from_counts(y_true, y_score, metric_func, metric_params=metric_params, **forms)
    y_score, form = one_prediction(y_score, logits, y_proba)
    curve = _by_calling(y_true, y_score, partial(metric_func, **(metric_params or {})), rows)
    if form is None:
        return curve
    named: PyTree = {form: y_score}
    return curve._replace(thresholds=confusion_matrix_at_thresholds(y_true, **named, **rows)[-1])


REGISTRY[metric_at_thresholds] = resolve(_from_counts)
vars(metric_at_thresholds)["higher_is_better"] = None
# As scikit-learn's. The defaults are there only so that `logits=` can stand in for `y_score`.
vars(metric_at_thresholds)["__signature__"] = inspect.signature(metric_at_thresholds).replace(
    parameters=[
        x.replace(default=x.empty) if x.kind is x.POSITIONAL_OR_KEYWORD else x
        for x in inspect.signature(metric_at_thresholds).parameters.values()
    ]
)
