"""McNemar's test of two classifiers on the same rows."""

import math
from functools import partial

import numpy as np

from jaxmetrics.core.compute import compute_rows
from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.intervals import LEVEL, Comparison
from jaxmetrics.core.options import ChoiceOption, require_concrete
from jaxmetrics.core.prepare import prepare
from jaxmetrics.inference.study import leaves_of, resolved, shared_data
from jaxmetrics.inputs.alignment import require_aligned
from jaxmetrics.inputs.arguments import fetched
from jaxmetrics.inputs.types import ArrayLike, Form, Label, MetricFunction
from jaxmetrics.metrics.agreement import accuracy_score, error_rate
from jaxmetrics.metrics.precision_recall import recall_score


@documented
def mcnemar_test(
    y_true: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    *,
    exact: bool = True,
    confidence_level: float = 0.95,
    pos_label: Label | None = None,
    form: Form = None,
    threshold: float | None = None,
    where: ArrayLike | None = None,
    sample_ndim: int = 1,
) -> Comparison:
    """Whether two classifiers differ in accuracy, from the rows that only one of them gets right.

    The interval is Agresti and Min's (2005). The result is on the host. The rows must be
    independent and unweighted: otherwise use `compare`.

    Args:
        y_true: The true classes, of shape (n,).
        a: One model's predicted classes.
        b: The other model's.
        pos_label: With `form`, the class that a single column or the threshold is for.
        exact: True for the binomial test, and False for χ² with a continuity correction.

    Returns:
        A `Comparison` of the accuracies, a − b.

    >>> result = jm.mcnemar_test([1] * 6, [1] * 6, [1, 0, 0, 0, 0, 0])
    >>> round(result.difference, 4), result.pvalue
    (0.8333, 0.0625)
    """
    from scipy import stats  # Slow to import, and needed by few programs.

    require_concrete("An input of mcnemar_test", (y_true, a, b, where))
    exact = ChoiceOption((True, False)).read("exact", exact)
    level = LEVEL.read("confidence_level", confidence_level)
    data = shared_data(fetched(y_true), None, fetched(where), None, form, sample_ndim)

    require_aligned(data.data | {"a": a, "b": b})
    # Accuracy has no positive class, but shares that of a metric beside it.
    beside: list[MetricFunction] = (
        [] if pos_label is None or not form else [partial(recall_score, pos_label=pos_label)]
    )

    def by_row(metric: MetricFunction, name: str, prediction: ArrayLike) -> np.ndarray:
        metrics = [x for fn in (metric, *beside) for x in leaves_of(resolved(fn, threshold))]
        with naming(f"Model {name}: "):
            call = prepare(metrics, data._replace(y_pred=fetched(prediction)))
            return np.asarray(compute_rows(call._replace(metrics=call.metrics[:1])))

    right_a, right_b = by_row(accuracy_score, "a", a), by_row(accuracy_score, "b", b)
    if not (rows := right_a.sum() + by_row(error_rate, "a", a).sum()):
        raise ValueError("There are no rows: the inputs are empty, or all are masked.")
    only_a, only_b = int((right_a > right_b).sum()), int((right_a < right_b).sum())
    lead, discordant = only_a - only_b, only_a + only_b
    if not discordant:
        pvalue = 1.0
    elif exact:
        pvalue = stats.binomtest(only_a, discordant).pvalue
    else:
        pvalue = stats.chi2.sf(max(abs(lead) - 1, 0) ** 2 / discordant, 1)
    padded_rows = rows + 2  # Half a row is added to each of the four cells.
    error = math.sqrt(discordant + 1 - lead**2 / padded_rows) / padded_rows
    low, high = np.clip(stats.norm.interval(level, lead / padded_rows, error), -1, 1).tolist()
    return Comparison(float(lead / rows), low, high, float(pvalue))
