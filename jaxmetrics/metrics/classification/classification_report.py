"""The classification report: counted on the device, and laid out on the host."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.define import metric
from jaxmetrics.core.definition import Options
from jaxmetrics.core.diagnostics import Noted
from jaxmetrics.core.keywords import LabelOptions
from jaxmetrics.core.options import IntegerOption, LabelList, NumClasses, StaticOption, ZeroDivision
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.text import one_line
from jaxmetrics.inputs.kinds.labels import Labels
from jaxmetrics.inputs.types import ArrayLike, Label, Score
from jaxmetrics.metrics.classification.classwise import (
    counts_of,
    covered,
    over_classes,
    over_rows,
    row_mean,
)
from jaxmetrics.metrics.classification.confusion import both_listed
from jaxmetrics.metrics.classification.precision_recall import PRECISION, RECALL, f_score
from jaxmetrics.statistics.base import Bound, PyTree
from jaxmetrics.statistics.counts import Counts
from jaxmetrics.statistics.sums import Mean, Total

RATES = {"precision": PRECISION, "recall": RECALL, "fscore": f_score(1.0)}
COLUMNS = "precision", "recall", "f1-score", "support"
AVERAGES = "micro", "macro", "weighted", "samples"
Report = str | dict[str, PyTree]

# What the finish gives. "classes" and each average hold the four columns, and "seen" marks the
# classes that have a line. "unlisted", which tables lack, weighs the rows outside of `labels`.
Figures = dict[str, PyTree]


class _ReportLine(NamedTuple):
    name: str
    precision: Score
    recall: Score
    fscore: Score
    support: Score


def _names(name: str, value: Iterable[object]) -> tuple[str, ...]:
    return tuple(map(str, value))


def _unlisted(y_true: Array, y_pred: Array, labels: tuple[Label, ...]) -> Array:
    true_place, _ = both_listed(y_true, y_pred, labels)
    return true_place == len(labels)


def _class_names(shown: list[int], options: Options, classes: Sequence[Label] | None) -> list[str]:
    """A name for each class that has a line. `shown` holds the numbers of those classes."""
    names = options["target_names"]
    if names is None:
        labels = classes or options["labels"]
        return [str(labels[i] if labels else i) for i in shown]
    names_go_by_number = classes is None and len(names) > shown[-1]
    if len(names) == len(shown):
        return list(names)
    if names_go_by_number:
        return [names[i] for i in shown]
    raise ValueError(f"target_names has {len(names)} names, for {len(shown)} classes.")


def _shown_classes(figures: Figures) -> list[int]:
    """The numbers of the classes that have a line. Only the host can leave out the unseen ones."""
    seen = figures["seen"]
    num_classes = seen.shape[-1]
    if not isinstance(seen, np.ndarray):
        return list(range(num_classes))
    is_seen_in_any_group = seen.reshape(-1, num_classes).any(0)
    return np.flatnonzero(is_seen_in_any_group).tolist()


def _micro_is_accuracy(figures: Figures, options: Options) -> bool:
    """The micro average is the accuracy if each row has one label, and no label is left out."""
    if "unlisted" not in figures:
        return False
    if isinstance(figures["seen"], np.ndarray):
        return not np.any(figures["unlisted"])
    return options["labels"] is None  # Off the host, the data cannot be looked at.


def _class_lines(
    figures: Figures, options: Options, classes: Sequence[Label] | None
) -> list[_ReportLine]:
    shown = _shown_classes(figures)
    names = _class_names(shown, options, classes)
    # Indexing with () turns a NumPy array of no axes into a number.
    return [
        _ReportLine(name, *(column[..., i][()] for column in figures["classes"]))
        for name, i in zip(names, shown, strict=True)
    ]


def _average_lines(figures: Figures, micro_is_accuracy: bool) -> list[_ReportLine]:
    lines = []
    for average in AVERAGES:
        if average in figures:
            name = "accuracy" if average == "micro" and micro_is_accuracy else f"{average} avg"
            lines.append(_ReportLine(name, *figures[average]))
    return lines


def _as_text(class_lines: list[_ReportLine], average_lines: list[_ReportLine], digits: int) -> str:
    """The table, laid out as scikit-learn's is."""
    class_lines = [line._replace(name=one_line(line.name)) for line in class_lines]
    width = max(len("weighted avg"), digits, *(len(line.name) for line in class_lines))

    def aligned(name: str, cells: Iterable[str]) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def text_of(line: _ReportLine) -> str:
        rates = [f"{rate:.{digits}f}" for rate in (line.precision, line.recall, line.fscore)]
        if line.name == "accuracy":  # All three rates are the accuracy, so it is printed once.
            rates = ["", "", rates[-1]]
        return aligned(line.name, [*rates, str(line.support)])

    blocks = ["".join(map(text_of, lines)) for lines in (class_lines, average_lines)]
    return "\n".join([aligned("", COLUMNS), *blocks])


def _as_dict(lines: list[_ReportLine], micro_is_accuracy: bool) -> dict[str, PyTree]:
    report: dict[str, PyTree] = {}
    for name, *values in lines:
        if name in report:
            raise ValueError(f"Two lines of the report are called {name!r}. Set target_names=.")
        cells = [x if isinstance(x, jax.Array | np.ndarray) else float(x) for x in values]
        report[name] = dict(zip(COLUMNS, cells, strict=True))
    if micro_is_accuracy:
        report["accuracy"] = report["accuracy"]["precision"]
    return report


def _present(figures: Figures, options: Options, classes: Sequence[Label] | None) -> Report:
    """Lay the figures out as text, or as a dict if that is asked for or text is impossible."""
    is_traced = isinstance(figures["seen"], jax.core.Tracer)
    is_grouped = figures["seen"].ndim > 1
    gives_text = not (options["output_dict"] or is_traced or is_grouped)
    if gives_text:
        figures = jax.device_get(figures)
    micro_is_accuracy = _micro_is_accuracy(figures, options)
    class_lines = _class_lines(figures, options, classes)
    average_lines = _average_lines(figures, micro_is_accuracy)
    if gives_text:
        return _as_text(class_lines, average_lines, options["digits"])
    return _as_dict(class_lines + average_lines, micro_is_accuracy)


@metric(Labels(), higher_is_better=None, smooth=None, present=_present)
def classification_report(
    y_true: ArrayLike,
    y_pred: ArrayLike | None = None,
    *,
    labels: LabelList = None,
    target_names: Annotated[Sequence[str] | None, StaticOption(_names)] = None,
    digits: Annotated[int, IntegerOption(0, 100)] = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
    num_classes: NumClasses = None,
    **rows: Unpack[LabelOptions],
) -> Plan[Report]:
    """Each class's precision, recall, F1 and support, and their averages, as text or a dict.

    Text waits for the device. Under a trace, and for groups, the result is always the dict. From
    JAX arrays the dict holds arrays, with a line for every class up to `num_classes`.

    Args:
        target_names: What to call the classes.
        digits: The decimals to print.
        output_dict: Give a dict, and not text.

    Returns:
        The text, or a dict from each line to its "precision", "recall", "f1-score" and "support".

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
    # The lines of the classes warn of a zero divisor, so their averages need not do so again.
    without_warning = 0.0 if zero_division == "warn" else zero_division

    def finish(counts: Counts, unlisted: Total | None = None, **row_totals: Total) -> Figures:
        def rates(average: str | None, stand_in: ZeroDivision) -> list[Noted]:
            return [
                over_classes(counts, rate, average, labels, stand_in, multilabel)
                for rate in RATES.values()
            ]

        support = counts.support.sum()
        figures: Figures = {}
        for average in "micro", "macro", "weighted":
            figures[average] = *rates(average, without_warning), support
        figures["classes"] = *rates(None, zero_division), counts.support
        figures["seen"] = covered(counts, labels, tables=False).astype(jnp.int32)
        if multilabel:
            means = [
                over_rows(row_totals[name], rate, zero_division) for name, rate in RATES.items()
            ]
            figures["samples"] = *means, support
        else:
            figures["unlisted"] = [] if unlisted is None else [unlisted.sum]
        return figures

    other_needs: dict[str, Any]
    if multilabel:
        other_needs = {name: row_mean(rate, labels, zero_division) for name, rate in RATES.items()}
    else:
        other_needs = {"unlisted": None if labels is None else Mean(Bound(_unlisted, labels))}
    return Plan(finish, counts_of(y_true, labels, num_classes), **other_needs)
