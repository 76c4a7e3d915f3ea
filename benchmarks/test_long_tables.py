"""`benchmark` from a long table: its speed, and whether it keeps its word on runs and tasks."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from scipy.special import ndtr

import jaxmetrics as jm
from jaxmetrics.reports.data_set_scores import estimates_by_metric
from jaxmetrics.resampling.estimate_models import estimate_models
from jaxmetrics.resampling.metric_set import resolve_metrics
from jaxmetrics.resampling.model_set import ResampleBy, read_models, shared_data
from jaxmetrics.resampling.progress import report_nothing
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.uncertainty.data_set_mean import mean_over_data_sets
from jaxmetrics.uncertainty.estimate import summarise_estimates

COLUMNS = {"y_true": "y", "y_pred": "p", "model": "model", "dataset": "set", "row": "id"}
ROWS, MODELS, TRIALS = 200, 6, 300
# The runs, the folds of each, and how far a run's skill strays. Rows alone give an error of 0.07.
DESIGNS = {
    "3 runs": (3, 1, (0.03, 0.1, 0.3)),
    "10 runs": (10, 1, (0.1, 0.3)),
    "3 folds": (1, 3, (0.1, 0.3)),
}


def test_many_runs(race):
    sets, models, seeds, rows = 20, 20, 5, 10**4
    rng, places = np.random.default_rng(0), np.indices((sets, models, seeds), np.int8)
    y = np.broadcast_to(rng.random((sets, 1, 1, rows)) < 0.3, (sets, models, seeds, rows)).ravel()
    names = pd.Series([f"name {i:02}" for i in range(20)]).array
    table = pd.DataFrame(
        {
            "set": names.take(places[0].repeat(rows)),
            "model": names.take(places[1].repeat(rows)),
            "seed": places[2].repeat(rows).astype(int),
            "id": np.tile(np.arange(rows), sets * models * seeds),
            "y": y,
            "p": y + rng.standard_normal(len(y)),
        }
    )

    def by_pandas():
        runs = table.groupby(["set", "model", "seed"])[["y", "p"]]
        each = runs.apply(lambda x: sk.roc_auc_score(x.y, x.p))
        return each.groupby(["set", "model"]).agg(["mean", "std"]).to_numpy()

    def ours():
        found = jm.benchmark(jm.roc_auc_score, table, **COLUMNS, run="seed").to_pandas()
        return found.sort_values(["dataset", "model"])[["value", "spread"]].to_numpy()

    title = "`benchmark` of AUC from a long table, 20 models × 20 data sets × 5 seeds, n = 10⁴"
    race(title, ours, {"pandas": by_pandas}, {"pandas": 5}, rounds=3)


def trial(number, seeds, folds, stray):
    """Equal models, each right where its skill beats a row's difficulty and some noise."""
    rng, shape = np.random.default_rng([number, seeds, folds]), (MODELS, seeds, ROWS)
    model, seed, row = np.indices(shape)
    skill = stray * rng.normal(size=(MODELS, seeds, folds))[model, seed, row % folds]
    # The difficulty for all, for one model in all its runs, and for one run: a variance of 1.
    noise = 0.7 * rng.normal(size=ROWS) + 0.1 * rng.normal(size=(MODELS, 1, ROWS))
    noise = noise + np.sqrt(0.5) * rng.normal(size=shape)
    columns = {"model": model, "seed": seed, "id": row, "fold": row % folds, "set": 0 * row}
    columns |= {"y": np.ones(shape, bool), "p": 0.8 + skill > noise}
    table = pl.DataFrame({name: x.ravel() for name, x in columns.items()})
    options = {"run": ["seed", "fold"], "key": number, "n_resamples": 200}
    return jm.benchmark(jm.accuracy_score, table, **COLUMNS, **options).leaderboards[0]


@pytest.mark.parametrize("design", DESIGNS)
def test_coverage_and_false_alarms(fact, design):
    """Each figure is the worst over how much the runs differ."""
    seeds, folds, strays = DESIGNS[design]

    def measure():
        covered, alarms = [], []
        for stray in strays:
            truth = ndtr(0.8 / np.hypot(1, stray))
            boards = [trial(i, seeds, folds, stray) for i in range(TRIALS)]
            found = [x["accuracy_score"] for b in boards for x in b.intervals.values()]
            covered.append(np.mean([x.low <= truth <= x.high for x in found]))
            alarms.append(np.mean([len(x.tied_with_best) < MODELS for x in boards]))
        least, most = min(covered), max(alarms)
        yield f"Coverage of a mean accuracy over {design}", f"{least:.1%}", "≥ 91%", least >= 0.91
        title = f"False alarms among {MODELS} equal models, {design} that differ"
        yield title, f"{most:.1%}", "≤ 7%", most <= 0.07

    fact(measure)


TASK_SIZES = [(5, 500), (5, 20, 100, 500), (5, 5, 10, 10, 20, 50, 200, 500)]
TASK_TRIALS = 1000


def hits(*rates):
    """The tasks take these accuracies in turn."""

    def draw(rng, task, shape):
        rate = rates[task % len(rates)]
        return 1.0 * (rng.random(shape) < rate), rate

    return draw


def normal_scores(rng, task, shape):
    return rng.normal(task, 1 + task % 3, shape), task


def skewed_scores(rng, task, shape):
    return rng.exponential(size=shape), 1


def partial_credit(rng, task, shape):
    """Like the F1 of an answer's words: often 1, sometimes 0, and otherwise between."""
    kind = rng.choice(3, shape, p=[0.15, 0.6, 0.25])
    return np.where(kind == 2, rng.random(shape), kind), 0.725


def both_kinds(rng, task, shape):
    if task % 2:
        return rng.beta(4, 2, shape), 2 / 3
    return hits(0.9)(rng, task, shape)


SCORES = {
    "accuracies from 0.3 to 0.9": [hits(0.5), hits(0.8), hits(0.9, 0.3, 0.6)],
    "accuracies near 0 or 1": [hits(0.02), hits(0.98), hits(0.95, 0.01), hits(0.999)],
    "continuous scores": [normal_scores, skewed_scores, partial_credit, both_kinds],
}


def coverage_of_mean(draw, sizes):
    """All trials at once, as models. These are `benchmark`'s steps without its tests of pairs."""
    rng = np.random.default_rng(sizes)
    metrics = resolve_metrics({"s": jm.summary.mean}, threshold=None)
    data = shared_data(form=None, sample_ndim=1)
    resampling = Resampling.read(0, 200, 0.95, "auto")
    estimates = []
    truths = []
    for task, size in enumerate(sizes):
        scores, truth = draw(rng, task, (TASK_TRIALS, size))
        trials = read_models(metrics, data, dict(enumerate(scores)), ResampleBy(None, None))
        by_trial = estimate_models(trials, resampling, report_nothing)
        estimates.append(estimates_by_metric(by_trial)["s"])
        truths.append(truth)
    mean = mean_over_data_sets(estimates, 0.95)
    _, low, high, *_ = summarise_estimates([mean], 0.95, "auto", on_host=True)
    return np.mean((low <= np.mean(truths)) & (np.mean(truths) <= high))


def test_coverage_of_the_mean_over_tasks(fact):
    """Each figure is the worst over its kinds of scores and the tasks' sizes."""

    def measure():
        for name, draws in SCORES.items():
            least = min(coverage_of_mean(draw, sizes) for draw in draws for sizes in TASK_SIZES)
            title = f"Coverage of the mean over tasks of 5 to 500 questions, {name}"
            yield title, f"{least:.1%}", "≥ 91%", least >= 0.91

    fact(measure)


def coverage_with_samples(seed, trials=50):
    """Whether the mean and pass@2 are covered. A question's chance of success is uniform."""
    rng = np.random.default_rng(seed)
    frames = []
    for task, size in enumerate(TASK_SIZES[1]):
        is_present = np.arange(4) < rng.integers(2, 5, (trials, size, 1))
        is_correct = rng.random(is_present.shape) < rng.random((trials, size, 1))
        columns = dict(zip("mqi", np.nonzero(is_present), strict=True))
        frames.append(pl.DataFrame(columns | {"s": is_correct[is_present]}).with_columns(t=task))
    metrics = {"pass": partial(jm.pass_at_k, k=2), "mean": jm.summary.mean}
    names = {"y_pred": "s", "model": "m", "dataset": "t", "row": "q", "sample": "i"}
    study = jm.benchmark(metrics, pl.concat(frames), **names, key=seed, n_resamples=200)
    return [
        [x[name].low <= truth <= x[name].high for name, truth in (("pass", 2 / 3), ("mean", 0.5))]
        for x in study.overall.intervals.values()
    ]


def test_coverage_of_the_mean_with_samples(fact):
    def measure():
        least = np.mean([coverage_with_samples(seed) for seed in range(4)], (0, 1)).min()
        title = "Coverage of the mean over tasks of 5 to 500 questions, with 2 to 4 samples each"
        yield title, f"{least:.1%}", "≥ 91%", least >= 0.91

    fact(measure)
