"""The picture of a confusion matrix: a table whose cells are shaded by their values."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxmetrics.core.bind import bind
from jaxmetrics.core.compute import compute
from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.prepare import prepare
from jaxmetrics.core.registry import resolve
from jaxmetrics.inputs.call_data import fetched
from jaxmetrics.inputs.types import ArrayLike
from jaxmetrics.metrics.classification.confusion import confusion_matrix as confusion_matrix_metric
from jaxmetrics.plot.canvas import labelled_axes, plain_text

MOST_CLASSES_WITH_NUMBERS = 20  # A larger table gets a colour bar instead.
MOST_TICKS = 40
MOST_LETTERS_ACROSS = 45  # If the names need more room side by side, they are turned upright.
DARK_SHARE = 0.55  # Above this share of the greatest value, a cell is too dark for black text.


@documented
def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    display_labels: ArrayLike | None = None,
    target_names: ArrayLike | None = None,
    ax: Axes | None = None,
    **options: object,
) -> Axes:
    """The confusion matrix as a shaded table.

    Args:
        y_true: The true classes, of shape (n,).
        y_pred: The predicted classes.
        display_labels: What to call the classes.
        target_names: The same as `display_labels`.
        **options: Keywords for `jaxmetrics.confusion_matrix`, such as `normalize`.

    >>> jm.plot.confusion_matrix([0, 1], [0, 0], display_labels=["well", "ill"]).get_ylabel()
    'True'
    """
    if display_labels is not None and target_names is not None:
        raise TypeError("Pass display_labels= or target_names=, not both.")
    matrix, names = _matrix_and_classes(y_true, y_pred, options)
    chosen_names = target_names if display_labels is None else display_labels
    if chosen_names is not None:
        names = np.asarray(chosen_names).tolist()
    if len(names) != len(matrix):
        raise ValueError(f"There are {len(names)} names, for {len(matrix)} classes.")

    ax = labelled_axes(ax, xlabel="Predicted", ylabel="True")
    image = ax.imshow(matrix, cmap="Blues", vmin=0)
    _name_classes(ax, names)
    if len(matrix) > MOST_CLASSES_WITH_NUMBERS:
        ax.figure.colorbar(image, ax=ax)
    else:
        _write_values(ax, matrix)
    return ax


def _matrix_and_classes(
    y_true: ArrayLike, y_pred: ArrayLike, keywords: dict[str, object]
) -> tuple[np.ndarray, Sequence[object]]:
    """The confusion matrix, and the class of each of its rows."""
    metric = resolve(confusion_matrix_metric)
    arguments = [fetched(y_true), fetched(y_pred)]
    data, options = bind(metric.definition, metric.name, arguments, fetched(keywords))
    metric = metric.with_options(options)
    (matrix,) = compute([metric], data)
    if metric.options["labels"]:
        return matrix, metric.options["labels"]
    (schema,) = prepare([metric], data).schemas
    return matrix, schema.classes or range(len(matrix))


def _name_classes(ax: Axes, names: Sequence[object]) -> None:
    """Put the names on both axes. If there are too many, put evenly spaced ones."""
    step = math.ceil(len(names) / MOST_TICKS)
    ticks = range(0, len(names), step)
    texts = [plain_text(names[tick]) for tick in ticks]
    letters_across = max(map(len, texts)) * len(texts)
    ax.set_xticks(ticks, texts, rotation=90 if letters_across > MOST_LETTERS_ACROSS else 0)
    ax.set_yticks(ticks, texts)


def _write_values(ax: Axes, matrix: np.ndarray) -> None:
    font_size = min(10, 110 / len(matrix))
    for (row, column), value in np.ndenumerate(matrix):
        needs_decimals = value != round(value) and value < 100
        text = f"{value:.2f}" if needs_decimals else f"{value:,.0f}"
        colour = "white" if value > DARK_SHARE * matrix.max() else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=font_size)
