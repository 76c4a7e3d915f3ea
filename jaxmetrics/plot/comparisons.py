"""Pictures of leaderboards, of reports by segment, and of ranks over many data sets."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxmetrics.core.docstrings import documented
from jaxmetrics.core.options import IntegerOption
from jaxmetrics.plot.canvas import axes, fit_figure, legend, plain
from jaxmetrics.reports.benchmark import Benchmark
from jaxmetrics.reports.entries import Entry, labels_text
from jaxmetrics.reports.leaderboard import Leaderboard, left_out
from jaxmetrics.reports.rank_models import Ranking
from jaxmetrics.reports.tables.tabular import TOP
from jaxmetrics.reports.tidy_report import Report
from jaxmetrics.statistics.base import PyTree


def _chosen(metric: str | None, metrics: Sequence[str]) -> str:
    if metric not in (None, *metrics) or not metrics:
        raise ValueError(f"metric must be one of {tuple(metrics)}, not {metric!r}.")
    return metrics[0] if metric is None else metric


def _axis_label(metric: str, level: float | None) -> str:
    return plain(metric) + ("" if level is None else f", with {100 * level:g}% intervals")


@documented
def leaderboard(
    board: Leaderboard, *, metric: str | None = None, top: int | None = TOP, ax: Axes | None = None
) -> Axes:
    """Each model's value and interval by one metric.

    Args:
        board: What `jaxmetrics.leaderboard` gave.
        metric: The metric's name. By default it is the first.
        top: How many of the best models to show, or None for all. The picture says how many more
            there are.

    >>> board = jm.leaderboard(jm.huber_loss, [0, 0], {"far": [3, 4], "near": [1, 2]}, key=0)
    >>> jm.plot.leaderboard(board).get_xlabel()
    'huber_loss, with 95% intervals'
    """
    metric, own_figure = _chosen(metric, board.metrics), ax is None
    models = board.models[: IntegerOption(1, optional=True).read("top", top)]
    ax = axes(ax, xlabel=_axis_label(metric, board.confidence_level))
    value, low, high = np.array([board[model][metric][:3] for model in models]).T
    best, rank = set(board.tied_with_best), np.arange(len(models))
    tied = np.array([x in best for x in models])
    kinds = (tied, "C0", f"Best by {plain(board.metrics[0])}, or tied"), (~tied, "0.5", "Worse")
    for chosen, colour, label in kinds:
        if chosen.any():
            ax.hlines(rank[chosen], low[chosen], high[chosen], colour)
            ax.plot(value[chosen], rank[chosen], "o", color=colour, label=label)
    ax.set_yticks(rank, list(map(plain, models)))
    if more := left_out(board, len(models)):
        ax.text(
            0.5,
            len(rank) + 0.25,
            more,
            transform=ax.get_yaxis_transform(),
            ha="center",
            va="center",
            size="small",
        )
    ax.set_ylim(len(rank) - 0.5 + 1.5 * bool(more), -1)
    if own_figure:
        fit_figure(ax, len(rank), max(len(plain(x)) for x in models))
    if more:  # A full picture has no free corner.
        legend(ax, "lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    else:
        legend(ax, "best")
    return ax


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
    metric = _chosen(metric, list(dict.fromkeys(x.metric for x in report.entries)))
    own_figure = ax is None
    ax = axes(
        ax, xlabel=_axis_label(metric, report.confidence_level), ylabel=plain(", ".join(report.by))
    )
    entries = [x for x in report.entries if x.metric == metric]
    models = list(dict.fromkeys(x.model for x in entries))
    sizes, numbers = {(x.segment, x.part): x.n for x in entries}, report._note_numbers()
    rows = np.arange(len(sizes))
    for i, model in enumerate(models):
        own = [x for x in entries if x.model == model]
        value, low, high = np.array([(x.value, x.low, x.high) for x in own]).T
        place = rows + 0.7 * ((i + 0.5) / len(models) - 0.5)
        (dots,) = ax.plot(value, place, "os^Dv"[i // 10 % 5], markersize=4, label=plain(model))
        ax.hlines(place, low, high, dots.get_color())
        for x, y in zip(own, place, strict=True):
            _mark(ax, x, y, numbers.get(x.reason), dots.get_color())
    for row in rows[::2]:
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    names = [
        f"{plain(labels_text(x) or 'all')} (n = {n:,})"
        + f": {plain(labels_text(part))}" * bool(part)
        for (x, part), n in sizes.items()
    ]
    ax.set_yticks(rows, names)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.margins(x=0.1)  # Room for the marks.
    shown = {x.reason for x in entries}
    notes = [f"* {report._about_best()}"] * any(x.is_best for x in entries)
    notes += [f"({i}) {reason}" for reason, i in numbers.items() if reason in shown]
    notes += [f"Set aside: {reason}" for reason in report.skipped.values()]
    lines = [line for x in notes for line in textwrap.wrap(plain(x), 70, subsequent_indent="    ")]
    if lines:
        look: PyTree = {"textcoords": "offset points", "va": "top", "size": "x-small"}
        ax.annotate(
            "\n".join(lines), (0, 0), (0, -6), xycoords=(ax.transAxes, ax.xaxis.label), **look
        )
    if own_figure:
        height = len(rows) * max(0.5 * len(models), 1) + 0.6 * len(lines)
        fit_figure(ax, height, max(map(len, names)))
    if len(models) > 1:
        legend(ax, "lower left", bbox_to_anchor=(0, 1), ncols=min(len(models), 4), frameon=False)
    return ax


def _mark(ax: Axes, x: Entry, y: float, note: int | None, colour: PyTree) -> None:
    """After the cell's interval, or at the edge if its value has no place on the axis."""
    look: PyTree = {"va": "center", "color": colour, "size": "x-small"}
    text = ("*" * x.is_best + f" ({note})" * bool(note)).strip()
    if not np.isfinite(x.value):
        text = f"{'undefined' if np.isnan(x.value) else x.value} {text}".strip()
        ax.text(0.01, y, text, transform=ax.get_yaxis_transform(), **look)
    elif text:
        end = x.high if np.isfinite(x.high) else x.value
        ax.annotate(text, (end, y), (4, 0), textcoords="offset points", **look)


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
        ranking = ranking.rankings[_chosen(metric, list(ranking.rankings))]
    own_figure, ax = ax is None, axes(ax)
    names, gap = list(ranking.mean_ranks), ranking.critical_difference
    ranks = np.array(list(ranking.mean_ranks.values()))
    count, half = len(names), (len(names) + 1) // 2
    reach = np.searchsorted(ranks, ranks + gap) - 1
    bars = [(i, j) for i, j in enumerate(reach) if j > i and (i == 0 or j > reach[i - 1])]
    start, margin = 0.5 * len(bars) + 1, 0.03 * count
    for i, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        left = i < half
        depth, edge = start + (i if left else count - 1 - i), 1 - margin if left else count + margin
        ax.plot([rank, rank, edge], [0, depth, depth], color="0.3", linewidth=0.9, clip_on=False)
        ax.annotate(
            f"{plain(name)} ({rank:.2f})",
            (edge, depth),
            (-3 if left else 3, 0),
            textcoords="offset points",
            ha="right" if left else "left",
            va="center",
            annotation_clip=False,
        )
    for level, (i, j) in enumerate(bars, start=1):
        ax.plot(
            [ranks[i] - margin / 3, ranks[j] + margin / 3],
            [0.5 * level] * 2,
            color="C0",
            linewidth=3.5,
            solid_capstyle="butt",
            clip_on=False,
        )
    bottom = start + half + 0.2
    ax.plot([1, 1 + gap], [bottom] * 2, color="C0", marker="|", clip_on=False)
    ax.annotate(
        f"critical difference {gap:.2f}",
        (1, bottom),
        (0, -6),
        textcoords="offset points",
        va="top",
        size="small",
    )
    ax.set(
        xlim=(1, max(count, 1 + gap)),
        ylim=(bottom + 1, 0),
        xticks=range(1, count + 1, -(-count // 20)),
        yticks=[],
        xlabel="Mean rank (1 is best)",
    )
    ax.xaxis.set(ticks_position="top", label_position="top")
    ax.spines["top"].set_bounds(1, count)
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    if own_figure:
        fit_figure(ax, 1.1 * bottom - 1.4, 2 * max(len(plain(x)) + 7 for x in names))
    return ax
