"""Any metric of labels, at every threshold of a score."""

import inspect
from collections.abc import Hashable, Mapping
from functools import partial
from types import ModuleType
from typing import Annotated, Any, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.core.define import metric
from jaxmetrics.core.definition import MetricDefinition, Options
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.finish import outcomes_of
from jaxmetrics.core.keywords import RowOptions, ScoreOptions
from jaxmetrics.core.metric import BoundMetric
from jaxmetrics.core.narrowing import in_jax_type
from jaxmetrics.core.options import Option, StaticOption, hashable
from jaxmetrics.core.outcome import spoil
from jaxmetrics.core.plan import Plan, exportable, is_padded
from jaxmetrics.core.prepare import one_prediction
from jaxmetrics.core.registry import REGISTRY, is_metric, resolve
from jaxmetrics.inputs.argument import ANY_ENTRY, Argument
from jaxmetrics.inputs.call_data import Arrays, has_jax
from jaxmetrics.inputs.kinds.class_scores import BinaryScores
from jaxmetrics.inputs.shapes import per_row
from jaxmetrics.inputs.types import ArrayLike, MetricFunction, Vector
from jaxmetrics.metrics.curves.threshold_curves import (
    confusion_cells,
    confusion_matrix_at_thresholds,
    padded_curve,
    whole_curve,
)
from jaxmetrics.statistics.base import PyTree
from jaxmetrics.statistics.ranking import Curve

# One row for each cell of a confusion matrix: tn, fp, fn, tp.
TRUTH = np.array([0, 0, 1, 1], np.int32)
GUESS = np.array([0, 1, 0, 1], np.int32)


@exportable
class MetricCurve(NamedTuple):
    values: Vector
    thresholds: Vector


def _metric_and_keywords(name: str, value: MetricFunction) -> tuple[Hashable, ...]:
    """The option `metric_func` in a form that is equal by value, as a program's key must be."""
    bound = resolve(value)
    if bound.parts or bound.num_groups:
        return bound.frozen(), ()
    keywords = value.keywords if isinstance(value, partial) else {}
    return bound.definition, _hashable_keywords(name, keywords)


def _hashable_keywords(name: str, keywords: Options) -> tuple[tuple[str, Hashable], ...]:
    return tuple(sorted((key, _hashable_option(option)) for key, option in keywords.items()))


def _hashable_option(option: Option) -> Hashable:
    if isinstance(option, Mapping):
        return tuple(option[key] for key in sorted(option))
    value = hashable(option)
    is_nan = value != value  # NaN would make every key a new one.
    return "nan" if is_nan else value


def _as_one_array(result: PyTree, xp: ModuleType) -> Vector:
    """A metric's result as an array of `xp`, with the parts of a tuple stacked."""
    if not isinstance(result, tuple):
        return xp.asarray(result)
    return xp.stack([xp.asarray(part, float) for part in result if part is not None])


def _at_one_threshold(inner: BoundMetric, weight: Array) -> Array:
    """A weight is a number of copies, so four weighted rows stand for all of them."""
    arrays = Arrays(jnp.asarray(TRUTH), jnp.asarray(GUESS), sample_weight=weight, where=weight > 0)
    value = outcomes_of([inner], [arrays], diagnose=False)[0].result()
    is_curve = any(map(is_padded, jax.tree.leaves(value, is_padded)))
    if is_curve or inner.definition.present:
        raise TypeError("metric_func must give numbers of a fixed shape, not a curve or a report.")
    return jnp.asarray(_as_one_array(value, jnp))


@metric(BinaryScores(), higher_is_better=None, smooth=None, name="metric_at_thresholds")
def _from_counts(
    y_true: ArrayLike,
    y_score: ArrayLike | None,
    metric_func: Annotated[Option, StaticOption(_metric_and_keywords)],
    *,
    metric_params: Annotated[Option, StaticOption(_hashable_keywords)] = None,
    **rows: Unpack[ScoreOptions],
) -> Plan[MetricCurve]:
    inner, keywords = metric_func
    if isinstance(inner, MetricDefinition):
        inner = BoundMetric(inner)
    takes_num_classes = any("num_classes" in leaf.definition.offered for leaf in inner.leaves())
    inner = inner.with_options({"num_classes": 2} if takes_num_classes else {})
    inner = inner.with_options(dict(keywords) | dict(metric_params or ()))
    inner.require_summary("taken at thresholds")
    if any(leaf.num_groups for leaf in inner.leaves()):
        raise TypeError("metric_func cannot be grouped. Put grouped around metric_at_thresholds.")

    def finish(curve: Curve) -> MetricCurve:
        (*cells, thresholds), count = confusion_cells(curve)
        values = jax.vmap(partial(_at_one_threshold, inner.frozen()))(jnp.stack(cells, axis=1))
        return padded_curve(MetricCurve, count, values, thresholds)

    return Plan(finish, whole_curve())


def _as_array(name: str, value: object, on_device: bool) -> Vector:
    if isinstance(value, jax.Array):
        return value
    argument = Argument(name, value, ANY_ENTRY)
    if on_device:
        return in_jax_type(name, argument.numbers(), ranked=True)
    return argument.parts.as_objects() if argument.is_text else argument.numbers()


def _by_calling(
    y_true: ArrayLike, y_score: PyTree, fn: MetricFunction, rows: RowOptions
) -> MetricCurve:
    """The curve of a function that is no metric of this library, by a call at each threshold."""
    thresholds = confusion_matrix_at_thresholds(y_true, y_score, **rows).thresholds
    on_device = has_jax(thresholds)
    sample_shape = np.shape(y_score)[: rows.get("sample_ndim", 1)]
    truth = _as_array("An input", y_true, on_device).reshape(-1)
    scores = _as_array("An input", y_score, on_device).reshape(-1)
    if scores.size != truth.size:
        raise ValueError("With a metric_func of your own, pass the positive class's column alone.")

    row_arrays = {}
    for name, value in rows.items():
        if name != "sample_ndim" and value is not None:
            array: Any = _as_array(name, value, on_device)
            row_arrays[name] = per_row(name, array, sample_shape)
    values_at = _values_on_device if on_device else _values_on_host
    return MetricCurve(values_at(thresholds, fn, truth, scores, row_arrays), thresholds)


def _values_on_device(
    thresholds: Vector,
    fn: MetricFunction,
    truth: Vector,
    scores: Vector,
    row_arrays: Mapping[str, Vector],
) -> Vector:
    def value_at(threshold: Array) -> Array:
        guess = (scores.astype(threshold.dtype) >= threshold).astype(jnp.int32)
        value = jnp.asarray(_as_one_array(fn(truth, guess, **row_arrays), jnp))
        return spoil(value, jnp.isnan(threshold))

    return lax.map(value_at, thresholds)


def _values_on_host(
    thresholds: Vector,
    fn: MetricFunction,
    truth: Vector,
    scores: Vector,
    row_arrays: Mapping[str, Vector],
) -> Vector:
    """Rows that are masked or have no weight are dropped, so `fn` need not know `where`."""
    keywords = dict(row_arrays)
    is_unmasked = keywords.pop("where", np.ones(len(truth))) != 0
    is_kept = is_unmasked & (keywords.get("sample_weight", 1) != 0)
    truth, scores, keywords = jax.tree.map(lambda x: x[is_kept], (truth, scores, keywords))
    values = []
    for threshold in thresholds:
        guess = (scores >= threshold).astype(np.int32)
        values.append(_as_one_array(fn(truth, guess, **keywords), np))
    return np.array(values)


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
    prediction: dict[str, Any] = {form: y_score}
    counts = confusion_matrix_at_thresholds(y_true, **prediction, **rows)
    return curve._replace(thresholds=counts.thresholds)


REGISTRY[metric_at_thresholds] = resolve(_from_counts)
vars(metric_at_thresholds)["higher_is_better"] = None
# The signature that users see is scikit-learn's, whose first three arguments have no defaults.
# The function has those only so that `logits=` can stand in for `y_score`.
vars(metric_at_thresholds)["__signature__"] = inspect.signature(metric_at_thresholds).replace(
    parameters=[
        x.replace(default=x.empty) if x.kind is x.POSITIONAL_OR_KEYWORD else x
        for x in inspect.signature(metric_at_thresholds).parameters.values()
    ]
)
