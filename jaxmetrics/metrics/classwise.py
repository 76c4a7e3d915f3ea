"""How a metric of labels counts by class, and averages a rate over the classes or the rows."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.notes import warn_if
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.base import position_in
from jaxmetrics.statistics.arithmetic import ratio, real, weighted_mean
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.counts import ClassCounts, Counts, outcomes
from jaxmetrics.statistics.sums import Mean, Total

Average = Literal["binary", "micro", "macro", "weighted", "samples", None]


class Rate(NamedTuple):
    """A ratio of counts. `parts` gives both terms, and `lacks` says what a zero divisor means."""

    name: str
    parts: Callable[[Counts], tuple[Array, Array]]
    lacks: str


def selected(y_true: Array, y_pred: Array, labels: Any) -> tuple[Array, Array]:
    """The columns of tables that `labels` lists, or for vectors, each label's place in it."""
    if labels is None:
        return y_true, y_pred
    if y_true.ndim == 1:
        return position_in(y_true, labels), position_in(y_pred, labels)
    if not set(labels) <= set(range(y_true.shape[1])):
        raise ValueError(f"For tables, labels must be columns from 0 to {y_true.shape[1] - 1}.")
    columns = np.array(labels, np.int32)
    return y_true[:, columns], y_pred[:, columns]


def class_count(y_true: Any, labels: Any, num_classes: int | None) -> int:
    """The number of classes to keep counts for."""
    if labels is not None:
        return len(labels)
    if y_true.ndim == 2:
        return y_true.shape[1]
    if num_classes is None:
        raise ValueError(
            "num_classes is needed, because the labels are traced or still to come and their shape "
            "does not tell it."
        )
    return num_classes


def counts_of(y_true: Any, labels: Any, num_classes: int | None) -> ClassCounts:
    return ClassCounts(Bound(selected, labels), class_count(y_true, labels, num_classes))


def counts_by_row(y_true: Array, y_pred: Array, labels: Any) -> Counts:
    """Each row's counts over its labels."""
    if y_true.ndim != 2:
        raise ValueError("Counts for each sample need multilabel tables, not one label a sample.")
    tp, fp, fn, tn = (
        x.sum(1, dtype=jnp.int32) for x in outcomes(*selected(y_true, y_pred, labels))
    )
    return Counts(tp, fp, fn, tn, jnp.ones_like(tp))


def _stand_in(zero_division: Any) -> float:
    return 0.0 if zero_division == "warn" else float(zero_division)


def _warn(rate: Rate, undefined: Array, unit: str, zero_division: Any) -> None:
    if zero_division == "warn":
        warn_if(
            undefined,
            f"The {rate.name} of a {unit} with no {rate.lacks} is taken to be 0. Choose another "
            "value, or silence this, with zero_division=.",
        )


def covered(counts: Counts, labels: Any) -> Array:
    """The classes that an average is over: those listed, or else those seen."""
    return counts.seen > 0 if labels is None else jnp.ones(counts.seen.shape, bool)


def over_classes(
    counts: Counts, rate: Rate, average: Any, labels: Any, zero_division: Any
) -> Array:
    """The rate under any average but "samples". A NaN from `zero_division` is left out."""
    included = covered(counts, labels)
    counts = Counts(*(jnp.where(included, real(x), 0) for x in counts))
    if average in ("binary", "micro"):
        counts, included = Counts(*(x.sum() for x in counts)), included.any()
    top, bottom = rate.parts(counts)
    _warn(rate, (bottom == 0) & included, "class", zero_division)
    scores = ratio(top, bottom, _stand_in(zero_division))
    if average not in ("macro", "weighted"):
        return scores
    included &= ~jnp.isnan(scores)
    plain = weighted_mean(scores, included)
    if average == "macro":
        return plain
    return weighted_mean(scores, jnp.where(included, counts.support, 0), plain)


def _row_rate(y_true: Array, y_pred: Array, parts: Any, labels: Any, stand_in: Any) -> Array:
    """Each row's rate, whether it enters the mean, and whether it is undefined."""
    top, bottom = parts(Counts(*map(real, counts_by_row(y_true, y_pred, labels))))
    skipped = (bottom == 0) & (stand_in == "nan")
    score = ratio(top, bottom, 0 if stand_in == "nan" else _stand_in(stand_in))
    return jnp.stack([score, real(~skipped), real(bottom == 0)], axis=1)


def row_mean(rate: Rate, labels: Any, zero_division: Any) -> Mean:
    return Mean(Bound(_row_rate, rate.parts, labels, zero_division))


def over_rows(total: Total, rate: Rate, zero_division: Any) -> Array:
    """The rate under the "samples" average, from its `row_mean`."""
    _warn(rate, total.sum[2] > 0, "sample", zero_division)
    return ratio(total.sum[0], total.sum[1])


def rates_plan(
    y_true: Any,
    rates: Sequence[tuple[Rate, Any]],
    average: Any,
    labels: Any,
    num_classes: int | None,
    arrange: Callable[[list[Array], Counts | None], Any] = lambda scores, counts: scores[0],
) -> Plan:
    """The plan of some rates, each with its `zero_division`. `arrange` makes the result of them."""
    if average == "samples":

        def by_row(*totals: Total) -> Any:
            return arrange([over_rows(t, *r) for t, r in zip(totals, rates, strict=True)], None)

        return Plan(by_row, *(row_mean(rate, labels, zero) for rate, zero in rates), is_mean=True)
    labels = None if average == "binary" else labels

    def by_class(counts: Counts) -> Any:
        scores = [over_classes(counts, rate, average, labels, zero) for rate, zero in rates]
        return arrange(scores, counts)

    return Plan(by_class, counts_of(y_true, labels, num_classes))
