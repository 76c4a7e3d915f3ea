"""McNemar's test of two classifiers on the same rows."""

import math
from functools import partial

import numpy as np

from jaxmetrics.core.by_row import compute_rows
from jaxmetrics.core.diagnostics import naming
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.options import (
    THRESHOLD,
    ChoiceOption,
    read_form,
    read_sample_ndim,
    require_concrete,
)
from jaxmetrics.core.prepare import prepare
from jaxmetrics.core.registry import resolve
from jaxmetrics.inputs.call_data import Arguments, fetched
from jaxmetrics.inputs.containers.alignment import require_aligned
from jaxmetrics.inputs.types import ArrayLike, Form, Label, MetricFunction
from jaxmetrics.metrics.classification.agreement import accuracy_score, error_rate
from jaxmetrics.metrics.classification.precision_recall import recall_score
from jaxmetrics.uncertainty.distributions import LEVEL
from jaxmetrics.uncertainty.paired import Comparison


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
    require_concrete("An input of mcnemar_test", (y_true, a, b, where))
    exact = ChoiceOption((True, False)).read("exact", exact)
    level = LEVEL.read("confidence_level", confidence_level)
    data = Arguments(
        y_true=fetched(y_true),
        y_pred=None,
        where=fetched(where),
        form=read_form(form),
        sample_ndim=read_sample_ndim(sample_ndim),
    )
    require_aligned(data.data | {"a": a, "b": b})
    threshold = THRESHOLD.read("threshold", threshold)

    def by_row(metric: MetricFunction, name: str, prediction: ArrayLike) -> np.ndarray:
        metrics = [resolve(metric)]
        if pos_label is not None and form:
            # Accuracy has no positive class, but shares that of a metric beside it.
            metrics.append(resolve(partial(recall_score, pos_label=pos_label)))
        if threshold is not None:
            metrics = [x.with_options({"threshold": threshold}) for x in metrics]
        with naming(f"Model {name}: "):
            call = prepare(metrics, data._replace(y_pred=fetched(prediction)))
            return np.asarray(compute_rows(call._replace(metrics=call.metrics[:1])))

    right_a = by_row(accuracy_score, "a", a)
    right_b = by_row(accuracy_score, "b", b)
    # A masked row is neither right nor wrong.
    rows = right_a.sum() + by_row(error_rate, "a", a).sum()
    if not rows:
        raise ValueError("There are no rows: the inputs are empty, or all are masked.")
    only_a = int((right_a > right_b).sum())
    only_b = int((right_a < right_b).sum())
    low, high = _agresti_min_interval(only_a, only_b, rows, level)
    return Comparison(
        difference=float((only_a - only_b) / rows),
        low=low,
        high=high,
        pvalue=_mcnemar_pvalue(only_a, only_b, exact),
    )


def _mcnemar_pvalue(only_a: int, only_b: int, exact: bool) -> float:
    """The p-value, from the numbers of rows that only a and only b get right."""
    from scipy import stats  # It is slow to import, and few programs need it.

    discordant = only_a + only_b
    if not discordant:
        return 1.0
    if exact:
        return float(stats.binomtest(only_a, discordant).pvalue)
    return float(stats.chi2.sf(max(abs(only_a - only_b) - 1, 0) ** 2 / discordant, 1))


def _agresti_min_interval(only_a: int, only_b: int, rows: float, level: float) -> list[float]:
    """Wald's interval of the difference, after half a row is added to each of the four cells."""
    from scipy import stats

    lead = only_a - only_b
    padded_rows = rows + 2
    error = math.sqrt(only_a + only_b + 1 - lead**2 / padded_rows) / padded_rows
    return np.clip(stats.norm.interval(level, lead / padded_rows, error), -1, 1).tolist()
