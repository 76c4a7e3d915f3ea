"""What every picture needs: axes, a legend, names as plain text, and no more points than pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from jaxmetrics.core.text import one_line
from jaxmetrics.reports.entries import label_text

Style = dict[str, Any]  # Keywords for Matplotlib.

GUIDE_STYLE: Style = {"color": "0.55", "linestyle": "--", "linewidth": 1, "zorder": 1}
PIXEL_COLUMNS = 8192  # This is finer than any screen or print.
POINTS_PER_COLUMN = 4  # The first, the last, the lowest and the highest.
# Matplotlib's labels for an artist that was given none start with one of these.
UNLABELLED = ("_child", "_nolegend_")


def labelled_axes(ax: Axes | None, **properties: object) -> Axes:
    """The user's axes, or else those of a new figure, with such properties as `xlabel` set."""
    if ax is None:
        _, ax = pyplot.subplots(layout="constrained")
    ax.set(**properties)
    return ax


def plain_text(name: object) -> str:
    """A name as one line of text, in which Matplotlib finds no mathematics."""
    return one_line(label_text(name)).replace("$", r"\$")


def add_legend(ax: Axes, place: str, **style: Any) -> Legend:
    """Add a legend of all the lines and collections that have a label.

    Matplotlib hides a label that starts with an underscore, as a model's name may. So the legend is
    made with placeholders, which are then replaced.
    """
    artists = [*ax.lines, *ax.collections]
    labelled = [x for x in artists if not str(x.get_label()).startswith(UNLABELLED)]
    placeholders = ["-"] * len(labelled)
    default_style: Style = {"loc": place, "fontsize": "small"}
    legend = ax.legend(labelled, placeholders, **default_style | style)
    for text, artist in zip(legend.get_texts(), labelled, strict=True):
        text.set_text(artist.get_label())
    return legend


def add_legend_above(ax: Axes, columns: int) -> None:
    """Add a legend above the axes, for a picture that has no free corner."""
    add_legend(ax, "lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False)


def add_legend_beside(ax: Axes) -> None:
    """Add a legend to the right of the axes, and enlarge the figure to hold it.

    This is only for a figure that `labelled_axes` made. A user's figure keeps its size.
    """
    legend = add_legend(ax, "upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure = ax.figure
    assert isinstance(figure, Figure)
    legend_inches = legend.get_window_extent().transformed(figure.dpi_scale_trans.inverted())
    figure.set_figwidth(figure.get_figwidth() + legend_inches.width)
    figure.set_figheight(max(figure.get_figheight(), legend_inches.height + 1))


def draw_guide(ax: Axes, x: Sequence[float], y: Sequence[float], label: str) -> None:
    """Draw a line to compare with. It replaces that of an earlier call on the same axes."""
    for line in list(ax.lines):
        if line.get_label() == label:
            line.remove()
    ax.plot(x, y, label=label, **GUIDE_STYLE)


def fit_figure(ax: Axes, rows: float, letters: int) -> None:
    """Size the figure for so many rows of text, and for labels of so many letters.

    This is only for a figure that `labelled_axes` made. A user's figure keeps its size.
    """
    figure = ax.figure
    assert isinstance(figure, Figure)
    width_inches = 5 + 0.08 * min(max(letters, 18), 200)
    height_inches = 1.6 + 0.24 * rows
    figure.set_size_inches(width_inches, height_inches)


def thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those points of a long curve that decide how it looks. `x` must rise or fall within [0, 1].

    In each column of pixels they are the first, the last, the lowest and the highest point.
    """
    if len(x) <= POINTS_PER_COLUMN * PIXEL_COLUMNS:
        return x, y
    column = np.floor(x * PIXEL_COLUMNS)
    firsts = np.flatnonzero(np.diff(column, prepend=-1) != 0)
    sizes = np.diff(firsts, append=len(x))
    lasts = firsts + sizes - 1
    lowest = _places_of_extremes(np.minimum, y, firsts, sizes)
    highest = _places_of_extremes(np.maximum, y, firsts, sizes)
    kept = np.unique(np.concatenate([firsts, lasts, lowest, highest]))
    return x[kept], y[kept]


def _places_of_extremes(
    extreme: np.ufunc, y: np.ndarray, firsts: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The index of the first point in each column that reaches the column's extreme."""
    extreme_of_column = extreme.reduceat(y, firsts).repeat(sizes)
    at_extreme = np.flatnonzero(y == extreme_of_column)
    return at_extreme[np.searchsorted(at_extreme, firsts)]
