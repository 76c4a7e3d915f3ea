"""Pictures that compare models: on a leaderboard, by segment, and by rank over many data sets."""

import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.options import IntegerOption
from jaxmetrics.plot.canvas import (
    Style,
    add_legend,
    add_legend_above,
    fit_figure,
    labelled_axes,
    plain_text,
)
from jaxmetrics.reports.benchmark_result import Benchmark
from jaxmetrics.reports.entries import Entry, about_bins, labels_text
from jaxmetrics.reports.leaderboard import Leaderboard, left_out
from jaxmetrics.reports.rank_models import Ranking
from jaxmetrics.reports.tables.tabular import TOP
from jaxmetrics.reports.tidy_report import Report

# Matplotlib has ten colours, so each further ten models get another marker.
MARKERS = "os^Dv"
MODELS_PER_MARKER = 10
ROW_FILL = 0.7  # The share of a report's row over which its models are spread.
FOOTNOTE_WIDTH = 70  # In letters.
BAR_SPACING = 0.5  # Between the bars of a critical difference diagram, in rows of text.
MOST_RANK_TICKS = 20
LEGEND_ROWS = 1  # What a leaderboard's figure grows by for its legend.
LEGEND_HEADROOM = 1.3  # The height of the legend's strip, as a multiple of the legend's own.


def _chosen_metric(metric: str | None, metrics: Sequence[str]) -> str:
    """The metric that the user named, or else the first."""
    if metric is None and metrics:
        return metrics[0]
    if metric is None or metric not in metrics:
        raise ValueError(f"metric must be one of {list(metrics)}, not {metric!r}.")
    return metric


def _axis_label(metric: str, confidence_level: float | None) -> str:
    if confidence_level is None:
        return plain_text(metric)
    return f"{plain_text(metric)}, with {100 * confidence_level:g}% intervals"


@documented
def leaderboard(
    board: Leaderboard, *, metric: str | None = None, top: int | None = TOP, ax: Axes | None = None
) -> Axes:
    """Each model's value and interval by one metric, with the legend above them.

    Args:
        board: What `jaxmetrics.leaderboard` gave.
        metric: The metric's name. By default it is the first.
        top: How many of the best models to show, or None for all. The picture says how many more
            there are.

    >>> board = jm.leaderboard(jm.huber_loss, [0, 0], {"far": [3, 4], "near": [1, 2]}, key=0)
    >>> jm.plot.leaderboard(board).get_xlabel()
    'huber_loss, with 95% intervals'
    """
    metric = _chosen_metric(metric, board.metrics)
    top = IntegerOption(1, optional=True).read("top", top)
    models = board.models[:top]
    names = [plain_text(model) for model in models]

    is_new_figure = ax is None
    ax = labelled_axes(ax, xlabel=_axis_label(metric, board.confidence_level))
    _draw_standings(ax, board, metric, models)
    ax.set_yticks(np.arange(len(models)), names)
    if is_new_figure:
        fit_figure(ax, rows=len(models) + LEGEND_ROWS, letters=max(map(len, names)))

    bottom = len(models) - 0.5
    about_left_out = left_out(board, len(models))
    if about_left_out:
        _write_across(ax, about_left_out, y=len(models) + 0.25)
        bottom = len(models) + 1
    _add_legend_over_rows(ax, bottom)
    return ax


def _add_legend_over_rows(ax: Axes, bottom: float) -> None:
    """Point the y axis down to `bottom`, and give the legend a strip above the first row.

    The legend stands on that row's upper edge, so it covers no row if the figure is resized. The
    strip is within the axes, which leaves the place of a title free.
    """
    top_of_rows = -0.5
    legend = add_legend(
        ax,
        "lower left",
        bbox_to_anchor=(0, top_of_rows),
        bbox_transform=ax.get_yaxis_transform(),
        frameon=False,
    )
    legend_share = legend.get_window_extent().height / ax.get_window_extent().height
    strip_share = min(LEGEND_HEADROOM * legend_share, 0.5)
    strip_rows = (bottom - top_of_rows) * strip_share / (1 - strip_share)
    ax.set_ylim(bottom, top_of_rows - strip_rows)


def _draw_standings(ax: Axes, board: Leaderboard, metric: str, models: Sequence[str]) -> None:
    """Draw each model's value and interval in its row: in blue if it is tied with the best."""
    intervals = [board[model][metric] for model in models]
    values, lows, highs = np.array([(x.value, x.low, x.high) for x in intervals]).T
    tied_with_best = set(board.tied_with_best)
    is_tied = np.array([model in tied_with_best for model in models])

    def draw(rows: np.ndarray, colour: str, label: str) -> None:
        if rows.size:
            ax.hlines(rows, lows[rows], highs[rows], colour)
            ax.plot(values[rows], rows, "o", color=colour, label=label)

    ranked_by = plain_text(board.metrics[0])
    draw(np.flatnonzero(is_tied), colour="C0", label=f"Best by {ranked_by}, or tied")
    draw(np.flatnonzero(~is_tied), colour="0.5", label="Worse")


def _write_across(ax: Axes, text: str, y: float) -> None:
    """Write a line of text in the middle of the axes' width."""
    ax.text(
        0.5, y, text, transform=ax.get_yaxis_transform(), ha="center", va="center", size="small"
    )


@documented
def report(report: Report, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """One metric in each segment, with a colour for each model.

    As in the report's table, a star marks the best and its ties, and a number refers to a note on
    a cell that is undefined or in doubt. A result for each class has a row for each.

    Args:
        report: What `jaxmetrics.evaluate` gave.
        metric: The metric's name. By default it is the first.

    >>> ax = jm.plot.report(jm.evaluate(jm.max_error, [0, 0], [1, 2], by=["a", "b"]))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['a (n = 1)', 'b (n = 1)']
    """
    metrics = list(dict.fromkeys(entry.metric for entry in report.entries))
    metric = _chosen_metric(metric, metrics)
    entries = [entry for entry in report.entries if entry.metric == metric]
    by_model = _entries_by_model(entries)
    row_names = _row_names(entries)
    note_numbers = report._note_numbers()

    is_new_figure = ax is None
    xlabel = _axis_label(metric, report.confidence_level)
    ax = labelled_axes(ax, xlabel=xlabel, ylabel=plain_text(", ".join(report.by)))
    _draw_models(ax, by_model, len(row_names), note_numbers)
    _draw_rows(ax, row_names)
    ax.margins(x=0.1)  # This leaves room for the marks after the intervals.
    footnote_lines = _footnote_lines(report, entries, note_numbers)
    if footnote_lines:
        _write_below_axis_label(ax, "\n".join(footnote_lines))
    if is_new_figure:
        row_height = max(0.5 * len(by_model), 1)
        height = len(row_names) * row_height + 0.6 * len(footnote_lines)
        fit_figure(ax, rows=height, letters=max(map(len, row_names)))
    if len(by_model) > 1:
        add_legend_above(ax, columns=min(len(by_model), 4))
    return ax


def _entries_by_model(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    by_model: dict[str, list[Entry]] = {}
    for entry in entries:
        by_model.setdefault(entry.model, []).append(entry)
    return by_model


def _row_names(entries: Sequence[Entry]) -> list[str]:
    """A name for each segment, or for each part of its result, such as "north (n = 120): cat"."""
    sizes = {(entry.segment, entry.part): entry.n for entry in entries}
    names = []
    for (segment, part), size in sizes.items():
        segment_name = plain_text(labels_text(segment) or "all")
        name = f"{segment_name} (n = {size:,})"
        if part:
            name += f": {plain_text(labels_text(part))}"
        names.append(name)
    return names


def _draw_models(
    ax: Axes,
    by_model: Mapping[str, Sequence[Entry]],
    num_rows: int,
    note_numbers: Mapping[str, int],
) -> None:
    """Draw each model's value, interval and marks in every row, a little below the last model's."""
    for i, (model, entries) in enumerate(by_model.items()):
        offset = ROW_FILL * ((i + 0.5) / len(by_model) - 0.5)
        heights = np.arange(num_rows) + offset
        marker = MARKERS[i // MODELS_PER_MARKER % len(MARKERS)]
        values, lows, highs = np.array([(x.value, x.low, x.high) for x in entries]).T
        (dots,) = ax.plot(values, heights, marker, markersize=4, label=plain_text(model))
        ax.hlines(heights, lows, highs, dots.get_color())
        for entry, y in zip(entries, heights, strict=True):
            _write_marks(ax, entry, y, note_numbers.get(entry.reason), dots.get_color())


def _write_marks(
    ax: Axes, entry: Entry, y: float, note_number: int | None, colour: ColorType
) -> None:
    """Write a cell's star and the number of its note after its interval.

    A value that is not finite has no place on the axis, so it is written at the left edge.
    """
    marks = []
    if entry.is_best:
        marks.append("*")
    if note_number:
        marks.append(f"({note_number})")

    style: Style = {"va": "center", "color": colour, "size": "x-small"}
    if not np.isfinite(entry.value):
        value = "undefined" if np.isnan(entry.value) else str(entry.value)
        ax.text(0.01, y, " ".join([value, *marks]), transform=ax.get_yaxis_transform(), **style)
    elif marks:
        end = entry.high if np.isfinite(entry.high) else entry.value
        ax.annotate(
            " ".join(marks), xy=(end, y), xytext=(4, 0), textcoords="offset points", **style
        )


def _draw_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name the rows from the top down, and shade every second one."""
    rows = np.arange(len(names))
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    ax.set_yticks(rows, names)
    ax.set_ylim(len(rows) - 0.5, -0.5)


def _footnote_lines(
    report: Report, entries: Sequence[Entry], note_numbers: Mapping[str, int]
) -> list[str]:
    """What the marks beside these entries mean, and what the report has set aside."""
    notes = []
    if any(entry.is_best for entry in entries):
        notes.append(f"* {report._about_best()}")
    notes += about_bins(entries)
    reasons = {entry.reason for entry in entries}
    for reason, number in note_numbers.items():
        if reason in reasons:
            notes.append(f"({number}) {reason}")
    for reason in report.skipped.values():
        notes.append(f"Set aside: {reason}")

    lines = []
    for note in notes:
        lines += textwrap.wrap(plain_text(note), FOOTNOTE_WIDTH, subsequent_indent="    ")
    return lines


def _write_below_axis_label(ax: Axes, text: str) -> None:
    ax.annotate(
        text,
        xy=(0, 0),
        xycoords=(ax.transAxes, ax.xaxis.label),  # The axes' left edge, and the label's bottom.
        xytext=(0, -6),
        textcoords="offset points",
        va="top",
        size="x-small",
    )


@documented
def critical_difference(
    ranking: Ranking | Benchmark, *, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """Demšar's diagram: the models on a line of mean ranks, and bars over those that do not differ.

    Args:
        ranking: What `rank_models` or `benchmark` gave.
        metric: For a benchmark, the metric's name. By default it is the first.

    >>> ranking = jm.rank_models({"a": [3, 5], "b": [1, 2]}, higher_is_better=True)
    >>> [text.get_text() for text in jm.plot.critical_difference(ranking).texts]
    ['a (1.00)', 'b (2.00)', 'critical difference 1.39']
    """
    if isinstance(ranking, Benchmark):
        ranking = ranking.rankings[_chosen_metric(metric, list(ranking.rankings))]
    names = [plain_text(model) for model in ranking.mean_ranks]
    ranks = np.array(list(ranking.mean_ranks.values()))
    difference = ranking.critical_difference
    runs = _runs_that_do_not_differ(ranks, difference)

    # The y axis counts rows of text downwards: first the bars, then the names, then the ruler.
    first_name_row = BAR_SPACING * len(runs) + 1
    ruler_row = first_name_row + math.ceil(len(names) / 2) + 0.2
    margin = 0.03 * len(names)

    is_new_figure = ax is None
    ax = labelled_axes(ax)
    _draw_names(ax, names, ranks, first_name_row, margin)
    _draw_bars(ax, runs, overhang=margin / 3)
    _draw_ruler(ax, difference, ruler_row)
    ax.set(xlim=(1, max(len(names), 1 + difference)), ylim=(ruler_row + 1, 0))
    _draw_rank_axis(ax, len(names))
    if is_new_figure:
        letters_a_side = max(map(len, names)) + len(" (1.00)")
        fit_figure(ax, rows=1.1 * ruler_row - 1.4, letters=2 * letters_a_side)
    return ax


def _runs_that_do_not_differ(ranks: np.ndarray, difference: float) -> list[tuple[float, float]]:
    """The first and last rank of each longest run of models that span less than the difference.

    The ranks are in ascending order.
    """
    last_within_reach = np.searchsorted(ranks, ranks + difference) - 1
    runs = []
    for first, last in enumerate(last_within_reach):
        is_inside_earlier_run = first > 0 and last <= last_within_reach[first - 1]
        if last > first and not is_inside_earlier_run:
            runs.append((ranks[first], ranks[last]))
    return runs


def _draw_names(
    ax: Axes, names: Sequence[str], ranks: np.ndarray, first_row: float, margin: float
) -> None:
    """Lead a line from each rank down and out to its name. The better half goes to the left."""
    count = len(names)
    for i, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        goes_left = i < count / 2
        # On each side the outermost model has the highest row, so that no lines cross.
        if goes_left:
            row = first_row + i
            edge = 1 - margin
        else:
            row = first_row + (count - 1 - i)
            edge = count + margin
        ax.plot([rank, rank, edge], [0, row, row], color="0.3", linewidth=0.9, clip_on=False)
        ax.annotate(
            f"{name} ({rank:.2f})",
            xy=(edge, row),
            xytext=(-3, 0) if goes_left else (3, 0),
            textcoords="offset points",
            ha="right" if goes_left else "left",
            va="center",
            annotation_clip=False,
        )


def _draw_bars(ax: Axes, runs: Sequence[tuple[float, float]], overhang: float) -> None:
    """Draw a thick bar across each run of models that do not differ."""
    for number, (first_rank, last_rank) in enumerate(runs, start=1):
        row = BAR_SPACING * number
        ax.plot(
            [first_rank - overhang, last_rank + overhang],
            [row, row],
            color="C0",
            linewidth=3.5,
            solid_capstyle="butt",
            clip_on=False,
        )


def _draw_ruler(ax: Axes, difference: float, row: float) -> None:
    """Draw a line that is as long as the critical difference."""
    ax.plot([1, 1 + difference], [row, row], color="C0", marker="|", clip_on=False)
    ax.annotate(
        f"critical difference {difference:.2f}",
        xy=(1, row),
        xytext=(0, -6),
        textcoords="offset points",
        va="top",
        size="small",
    )


def _draw_rank_axis(ax: Axes, num_models: int) -> None:
    """Put the line of mean ranks at the top, and hide the other three sides of the frame."""
    step = math.ceil(num_models / MOST_RANK_TICKS)
    ax.set(xticks=range(1, num_models + 1, step), yticks=[], xlabel="Mean rank (1 is best)")
    ax.xaxis.set(ticks_position="top", label_position="top")
    ax.spines["top"].set_bounds(1, num_models)
    ax.spines[["left", "right", "bottom"]].set_visible(False)
