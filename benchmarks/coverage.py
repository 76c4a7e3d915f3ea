"""Measure the intervals on the grid of coverage_grid.py, and write the results into the manual."""

import multiprocessing
import pickle
import sys
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import jax
import matplotlib.pyplot as plt
import numpy as np
from jax import lax
from matplotlib.colors import BoundaryNorm, ListedColormap

from benchmarks import coverage_grid as grid
from benchmarks.report import ROOT, fill, table
from jaxmetrics.uncertainty.doubt import ResampledArray
from jaxmetrics.uncertainty.intervals import interval
from jaxmetrics.uncertainty.paired import comparison

BIASED_FROM = 0.5  # In standard deviations of the values.
MOSTLY_REFUSED = 0.5
WORST_SHOWN = 5


class Cell(NamedTuple):
    size: str
    design: str
    metric: str
    coverage: float  # Among the trials that have an interval.
    width: float  # The median, over that of the middle 95% of the values.
    refused: float
    bias: float
    false_alarms: float

    @property
    def is_refused(self):
        return self.refused > MOSTLY_REFUSED

    @property
    def least_coverage(self):
        return 0.88 if abs(self.bias) > BIASED_FROM else 0.91

    @property
    def place(self):
        return [self.metric.split(": ")[1], self.design, f"{grid.SIZES[self.size]:,}"]


def resample(size, design_name, population):
    """For each metric, its truth and each model's resamples in every trial.

    True nulls are hardest on few rows, so only the small size has a second model.
    """
    design = grid.DESIGNS[design_name]
    key, y, a, b, weights = grid.draw_trials(population, design, grid.SIZES[size], grid.TRIALS)
    one_trial = partial(grid.resample_trial, grid.metrics_for(population, design), design)
    all_trials = jax.jit(partial(lax.map, lambda trial: one_trial(*trial)))
    models = (a, b) if size == "small" else (a,)
    by_model = [jax.device_get(all_trials((key, y, model, weights))) for model in models]
    jax.clear_caches()
    truths = grid.true_values(population, design)
    return {name: (truth, [x[name] for x in by_model]) for name, truth in truths.items()}


def figures_of(truth, models):
    """The fields of a `Cell` that follow its place."""
    models = jax.tree.map(lambda x: x.astype(float), models)
    arrays = [ResampledArray(value, replicates.T, basis) for value, replicates, basis in models]
    value, low, high, *_ = interval(arrays[0], 0.95, "auto")
    has_interval = ~np.isnan(low)
    needed = np.ptp(np.nanquantile(value, [0.025, 0.975]))
    is_paired = len(arrays) > 1
    return (
        np.sum((low <= truth) & (truth <= high)) / has_interval.sum(),
        np.median((high - low)[has_interval]) / needed if has_interval.any() else np.nan,
        1 - has_interval.mean(),
        (np.nanmean(value) - truth) / np.nanstd(value),
        np.mean(comparison(*arrays, 0.95, "auto").pvalue <= 0.05) if is_paired else np.nan,
    )


@np.errstate(all="ignore")
def measure(folder, job):
    """The cells of one size, design and population."""
    size, design_name, population = job
    path = folder / f"{size}, {design_name}, {population.__name__}.pickle"
    if not path.exists():
        jax.config.update("jax_compilation_cache_dir", str(folder / "programs"))
        path.write_bytes(pickle.dumps(resample(*job)))
        print(path.stem, file=sys.stderr, flush=True)
    by_metric = pickle.loads(path.read_bytes())
    return [Cell(size, design_name, name, *figures_of(*x)) for name, x in by_metric.items()]


def draw_panel(ax, cells, metrics, figure_of, edges, colours, label):
    columns = list(product(grid.DESIGNS, grid.SIZES))
    figures = np.full((len(metrics), len(columns)), np.nan)
    for cell in cells:
        row = metrics.index(cell.metric)
        column = columns.index((cell.design, cell.size))
        text = "none" if cell.is_refused else label(figure_of(cell))
        ax.text(column, row, text, ha="center", va="center", size=7)
        if not cell.is_refused:
            figures[row, column] = figure_of(cell)
    norm = BoundaryNorm(edges, len(colours))
    ax.imshow(figures, cmap=ListedColormap(colours), norm=norm, aspect="auto")
    names = [name.replace(" ", "\n") for name in grid.DESIGNS]
    ax.set_xticks(np.arange(len(names)) * 2 + 0.5, names, size=8)
    ax.set_yticks(range(len(metrics)), metrics, size=8)
    ax.tick_params(length=0)
    for edge in range(1, len(names)):
        ax.axvline(2 * edge - 0.5, color="white", linewidth=3)


def draw(cells, path):
    metrics = sorted({cell.metric for cell in cells})
    figure, (left, right) = plt.subplots(1, 2, figsize=(13, 7.5), sharey=True, layout="constrained")
    good, fair, poor = "#cfe8d5", "#fbe3a1", "#f0a08c"
    coverage = (lambda cell: 100 * cell.coverage, [0, 88, 91, 101], [poor, fair, good])
    draw_panel(left, cells, metrics, *coverage, label="{:.0f}".format)
    width = (lambda cell: cell.width, [0, 1.6, 2, 1000], [good, fair, poor])
    draw_panel(right, cells, metrics, *width, label="{:.1f}".format)
    left.set_title("Coverage in percent (yellow under 91, red under 88)", size=10)
    right.set_title("Width over that needed (yellow over 1.6, red over 2)", size=10)
    small, large = grid.SIZES.values()
    figure.supxlabel(f"Each design has two columns: {small:,} rows, and {large:,} rows", size=9)
    figure.savefig(path, dpi=100)


def summary(cells):
    given = [cell for cell in cells if not cell.is_refused]
    nulls = [cell.false_alarms for cell in cells if not np.isnan(cell.false_alarms)]
    counts = {
        "cover at least 91%, or 88% where the metric itself is biased": [
            cell.coverage >= cell.least_coverage for cell in given
        ],
        "are at most 1.6 times as wide as needed": [cell.width <= 1.6 for cell in given],
        "are at most twice as wide": [cell.width <= 2 for cell in given],
    }
    lines = [f"Of {len(cells)} cells, {len(given)} have an interval in most trials. Of those,", ""]
    lines += [f"- {sum(flags)} {what};" for what, flags in counts.items()]
    lines.append(f"- {sum(cell.refused > 0.05 for cell in given)} lack one in over 5% of trials.")
    alarms = f"`compare` rejects at most {max(nulls):.1%} of true nulls"
    lines += ["", f"In the {len(nulls)} cells that try it, {alarms}."]

    worst = sorted(given, key=lambda cell: cell.coverage)[:WORST_SHOWN]
    worst += sorted(given, key=lambda cell: -cell.width)[:WORST_SHOWN]
    rows = [
        [*cell.place, f"{cell.coverage:.1%}", f"{cell.width:.1f}", f"{cell.bias:+.1f}"]
        for cell in worst
    ]
    head = ["least coverage, then widest", "design", "rows", "coverage", "width", "metric's bias"]
    return "\n".join(lines) + "\n\n" + table(head, rows)


def main(folder):
    """The resamples are kept in this folder, so that a change of the formulas is quick to try."""
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    jobs = list(product(grid.SIZES, grid.DESIGNS, grid.METRICS))
    with multiprocessing.get_context("spawn").Pool() as pool:
        by_job = pool.map(partial(measure, folder), jobs, chunksize=1)
    cells = [cell for of_job in by_job for cell in of_job]
    draw(cells, ROOT / "docs" / "coverage.png")
    fill(ROOT / "docs" / "intervals.md", summary(cells), "make coverage")


if __name__ == "__main__":
    main(sys.argv[1])
