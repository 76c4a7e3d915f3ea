"""The calibration plot, which is also called a reliability diagram."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from jaxmetrics.core.docstrings import documented
from jaxmetrics.inputs.types import ArrayLike, Models
from jaxmetrics.metrics.probabilities.calibration import calibration_bins
from jaxmetrics.plot.binary_problems import BinaryProblem, binary_problems, sort_keywords
from jaxmetrics.plot.canvas import Style, add_legend, add_legend_beside, draw_guide, labelled_axes

Z_95 = 1.959964  # The normal quantile of a two-sided 95% interval.
FEW_CURVES = 2  # The legend of so many is small enough to list counts, and to lie within the axes.
LONGEST_LIST_OF_COUNTS = 50  # In letters.
COUNT_AT_POINT = "count at point"  # The label by which a later call finds those texts.
CALIBRATED = "Calibrated"


class _FilledBins(NamedTuple):
    """What `calibration_bins` gives, with an entry for each bin that is not empty."""

    observed: np.ndarray  # The share of positives.
    predicted: np.ndarray  # The mean probability.
    rows_per_weight: np.ndarray
    squares_per_weight: np.ndarray  # The sum of the squared weights, over that of the weights.
    weight: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.rint(self.rows_per_weight * self.weight)

    @property
    def effective_counts(self) -> np.ndarray:
        """Kish's effective number of rows, which is less than the count if the weights differ."""
        return self.weight / self.squares_per_weight


@documented
def calibration(
    y_true: ArrayLike,
    y_proba: Models,
    *,
    by: Models | None = None,
    ax: Axes | None = None,
    label: str | None = None,
    **style: object,
) -> Axes:
    """How often each predicted probability came true, with each bin's count and 95% interval.

    The legend gives the counts after each curve's name: from left to right, or as a range if there
    are many or they are much the same. A lone curve also has unequal counts beside its points.

    The axes are fitted to the data. If nine tenths of the rows fall in one of the usual bins, as
    with rare events, ten bins of equal weight are used, unless you choose a `strategy`.

    Args:
        y_proba: Probabilities: one model's, a dict or data frame of several, or multiclass ones,
            which give a curve for each class.
        **style: Keywords of `calibration_curve`, such as `n_bins`, `strategy` and `sample_weight`,
            and any of Matplotlib's for a line, such as `color`.

    >>> jm.plot.calibration([0, 1, 1, 1], [0.25, 0.25, 1.0, 1.0]).lines[0].get_ydata()
    array([0.5, 1. ])
    """
    is_new_figure = ax is None
    ax = labelled_axes(ax, xlabel="Predicted probability", ylabel="Share of positives")
    keywords = sort_keywords(calibration_bins, style)
    problems = binary_problems(y_true, y_proba, by, label, keywords)
    num_curves = len(_curves_on(ax)) + len(problems)
    _erase_counts_at_points(ax)
    for problem in problems:
        bins = _bins_of(problem)
        line = _draw_bins(ax, problem, bins, num_curves)
        if num_curves == 1 and not _are_much_the_same(bins.counts):
            _write_each_count(ax, line, bins.counts)
    _fit_axes(ax)
    draw_guide(ax, [0, 1], [0, 1], CALIBRATED)
    if is_new_figure and num_curves > FEW_CURVES:
        add_legend_beside(ax)
    else:
        add_legend(ax, "best")
    return ax


def _bins_of(problem: BinaryProblem) -> _FilledBins:
    """The usual bins, or bins of equal weight if one of the usual bins holds nearly all rows."""

    def binned(**default_options: object) -> _FilledBins:
        return _FilledBins(*map(np.asarray, problem.measure(calibration_bins, **default_options)))

    bins = binned()
    if "strategy" in problem.keywords.options:
        return bins
    is_lopsided = bins.weight.max() > 0.9 * bins.weight.sum()
    return binned(n_bins=10, strategy="quantile") if is_lopsided else bins


def _draw_bins(ax: Axes, problem: BinaryProblem, bins: _FilledBins, num_curves: int) -> Line2D:
    """Draw a point and an interval for each bin, and return the line through the points."""
    label = f"{problem.name or 'Model'} (rows a bin: {_counts_text(bins.counts, num_curves)})"
    default_style: Style = {"marker": "o", "markersize": 4, "label": label}
    (line,) = ax.plot(bins.predicted, bins.observed, **default_style | problem.keywords.style)
    low, high = _wilson_interval(bins.observed, bins.effective_counts)
    ax.vlines(bins.predicted, low, high, color=line.get_color(), linewidth=1, alpha=0.6)
    return line


def _wilson_interval(share: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's 95% interval, which stays sensible for a bin with few positives or none."""
    middle = share + Z_95**2 / (2 * size)
    half_width = Z_95 * np.sqrt(share * (1 - share) / size + (Z_95 / (2 * size)) ** 2)
    divisor = 1 + Z_95**2 / size
    low = (middle - half_width) / divisor
    high = (middle + half_width) / divisor
    return np.clip(low, 0, 1), np.clip(high, 0, 1)


def _are_much_the_same(counts: np.ndarray) -> bool:
    """Whether there are at least three counts, and all are within a tenth of the greatest."""
    return len(counts) >= 3 and np.ptp(counts) <= 0.1 * counts.max()


def _counts_text(counts: np.ndarray, num_curves: int) -> str:
    """For the legend: the count of each bin from left to right, or else their range."""
    listed = ", ".join(map(_count_text, counts))
    is_short = len(listed) <= LONGEST_LIST_OF_COUNTS and num_curves <= FEW_CURVES
    if is_short and not _are_much_the_same(counts):
        return listed
    ends = np.unique([counts.min(), counts.max()])
    return " to ".join(map(_count_text, ends))


def _count_text(count: float) -> str:
    """Thousands are not marked, since commas part the counts of a list."""
    return f"{count:.0f}"


def _write_each_count(ax: Axes, line: Line2D, counts: np.ndarray) -> None:
    """Write each bin's count below its point, or above a point that lies on the x axis."""
    points = np.asarray(line.get_xydata())
    for (x, y), count in zip(points, counts, strict=True):
        ax.annotate(
            _count_text(count),
            xy=(x, y),
            xytext=(4, 3) if y == 0 else (4, -9),
            textcoords="offset points",
            size="x-small",
            color=line.get_color(),
            label=COUNT_AT_POINT,
        )


def _erase_counts_at_points(ax: Axes) -> None:
    """Beside a further curve, it would be unclear whose they are. The legend still has them."""
    for text in list(ax.texts):
        if text.get_label() == COUNT_AT_POINT:
            text.remove()


def _curves_on(ax: Axes) -> list[Line2D]:
    return [line for line in ax.lines if line.get_label() != CALIBRATED]


def _fit_axes(ax: Axes) -> None:
    """Give both axes the same limits, around all the curves so far.

    If the predictions crowd towards 0, as with rare events, the axes become logarithmic.
    """
    predicted, observed = np.concatenate([line.get_xydata() for line in _curves_on(ax)]).T
    bottom, top = _range_around(np.concatenate([predicted, observed, *_ends_of_intervals(ax)]))
    is_crowded = np.median(predicted) < top / 10
    if is_crowded:
        least_positive = predicted[predicted > 0].min(initial=1)
        _use_log_scales(ax, least_positive)
        limits = (-0.1 * least_positive, 2 * top)
    else:
        margin = 0.02 * (top - bottom)
        limits = (bottom - margin, top + margin)
    ax.set(xlim=limits, ylim=limits)


def _ends_of_intervals(ax: Axes) -> list[np.ndarray]:
    """The heights of both ends of each interval that is drawn on the axes."""
    collections = [x for x in ax.collections if isinstance(x, LineCollection)]
    return [bar[:, 1] for collection in collections for bar in collection.get_segments()]


def _range_around(shares: np.ndarray) -> tuple[float, float]:
    """A range within [0, 1] with a tenth to spare. It starts at 0, unless all shares are high."""
    lowest = shares.min()
    highest = shares.max()
    bottom = max(1 - 1.1 * (1 - lowest), 0) if 0.5 < lowest < 1 else 0
    top = 1 if highest == 0 else min(1.1 * highest, 1)
    return bottom, top


def _use_log_scales(ax: Axes, least_positive: float) -> None:
    """The scales stay linear below about the least positive prediction, so that 0 has a place."""
    linear_below = 10 ** np.round(np.log10(max(least_positive, 1e-6)))
    ax.set_xscale("symlog", linthresh=linear_below, linscale=0.5)
    ax.set_yscale("symlog", linthresh=linear_below, linscale=0.5)
