"""The classification report: counted on the device, and laid out on the host."""

from typing import Annotated, Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.definition.metric import metric
from jaxmetrics.definition.options import (
    ArrayLike,
    LabelList,
    NumClasses,
    RowOptions,
    Static,
    Whole,
    ZeroDivision,
)
from jaxmetrics.definition.plan import Plan
from jaxmetrics.definition.readers.labels import Labels
from jaxmetrics.metrics.classwise import counts_of, covered, over_classes, over_rows, row_mean
from jaxmetrics.metrics.confusion import both_listed
from jaxmetrics.metrics.precision_recall import PRECISION, RECALL, f_score
from jaxmetrics.statistics.base import Bound
from jaxmetrics.statistics.counts import Counts
from jaxmetrics.statistics.sums import Mean, Total

RATES = PRECISION, RECALL, f_score(1.0)
COLUMNS = "precision", "recall", "f1-score", "support"
AVERAGES = "micro", "macro", "weighted", "samples"
Line = tuple[str, tuple[Any, ...]]


def _names(name: str, value: Any) -> tuple[str, ...]:
    return tuple(map(str, value))


def _unlisted(y_true: Array, y_pred: Array, labels: Any) -> Array:
    return both_listed(y_true, y_pred, labels)[0] == len(labels)


def _class_names(shown: list[int], options: dict[str, Any], classes: Any) -> list[str]:
    names, labels = options["target_names"], classes or options["labels"]
    if names is None:
        return [str(labels[i] if labels else i) for i in shown]
    if classes is None and len(names) > shown[-1] and len(names) != len(shown):
        return [names[i] for i in shown]
    if len(names) != len(shown):
        raise ValueError(f"target_names has {len(names)} names, for {len(shown)} classes.")
    return list(names)


def _text(by_class: list[Line], averages: list[Line], digits: int) -> str:
    width = max(len("weighted avg"), digits, *(len(name) for name, _ in by_class))

    def line(name: str, cells: Any) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def figures(name: str, values: tuple[Any, ...]) -> str:
        cells = [f"{x:.{digits}f}" for x in values[:3]] + [str(values[3])]
        return line(name, ["", "", *cells[2:]] if name == "accuracy" else cells)

    blocks = ("".join(figures(*entry) for entry in block) for block in (by_class, averages))
    return "\n".join([line("", COLUMNS), *blocks])


def _present(value: dict[str, Any], options: dict[str, Any], classes: Any) -> Any:
    seen = value["seen"]
    as_text = not (options["output_dict"] or isinstance(seen, jax.core.Tracer) or seen.ndim > 1)
    if as_text:
        value = jax.device_get(value)
    shown = list(range(seen.shape[-1]))
    is_accuracy = "unlisted" in value and options["labels"] is None
    if isinstance(value["seen"], np.ndarray):  # What depends on the data can be known only here.
        shown = np.flatnonzero(value["seen"].reshape(-1, len(shown)).any(0)).tolist()
        is_accuracy = "unlisted" in value and not np.any(value["unlisted"])
    names = _class_names(shown, options, classes)
    by_class = [
        (name, tuple(x[..., i][()] for x in value["classes"]))
        for name, i in zip(names, shown, strict=True)
    ]
    averages = [
        ("accuracy" if is_accuracy and kind == "micro" else f"{kind} avg", value[kind])
        for kind in AVERAGES
        if kind in value
    ]
    if as_text:
        return _text(by_class, averages, options["digits"])
    report: dict[str, Any] = {}
    for name, values in by_class + averages:
        if name in report:
            raise ValueError(f"Two lines of the report are called {name!r}. Set target_names=.")
        plain = (x if isinstance(x, jax.Array | np.ndarray) else float(x) for x in values)
        report[name] = dict(zip(COLUMNS, plain, strict=True))
    if is_accuracy:
        report["accuracy"] = report["accuracy"]["precision"]
    return report


@metric(Labels(), higher_is_better=None, present=_present)
def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: LabelList = None,
    target_names: Annotated[Any, Static(_names)] = None,
    digits: Annotated[int, Whole(0, 100)] = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan:
    """Each class's precision, recall, F1 and support, and their averages, as text or a dict.

    Text waits for the device. Under a trace, and for groups, the result is always the dict. From
    JAX arrays the dict holds arrays, with a line for every class up to `num_classes`.

    >>> print(jm.classification_report(["no", "yes", "yes"], ["no", "yes", "no"]))
                  precision    recall  f1-score   support
    <BLANKLINE>
              no       0.50      1.00      0.67         1
             yes       1.00      0.50      0.67         2
    <BLANKLINE>
        accuracy                           0.67         3
       macro avg       0.75      0.75      0.67         3
    weighted avg       0.83      0.67      0.67         3
    <BLANKLINE>
    """
    multilabel = np.ndim(y_true) == 2
    quiet = 0.0 if zero_division == "warn" else zero_division

    def finish(counts: Counts, *totals: Total) -> dict[str, Any]:
        def scores(average: Any, zero: Any) -> list[Any]:
            return [over_classes(counts, rate, average, labels, zero) for rate in RATES]

        support = counts.support.sum()
        value: dict[str, Any] = {kind: (*scores(kind, quiet), support) for kind in AVERAGES[:3]}
        value["classes"] = *scores(None, zero_division), counts.support
        value["seen"] = covered(counts, labels).astype(jnp.int32)
        if multilabel:
            means = (over_rows(t, r, zero_division) for t, r in zip(totals, RATES, strict=True))
            value["samples"] = *means, support
        else:
            value["unlisted"] = [total.sum for total in totals]
        return value

    if multilabel:
        extra = [row_mean(rate, labels, zero_division) for rate in RATES]
    else:
        extra = [] if labels is None else [Mean(Bound(_unlisted, labels))]
    return Plan(finish, counts_of(y_true, labels, num_classes), *extra)
