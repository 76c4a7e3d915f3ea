"""The grid on which intervals are measured: every family of metrics × every design × two sizes.

A *population* draws rows, and a *design* says how a sample of them is weighted, clustered, grouped
or streamed. The truth is each metric on a very large sample of the same population. Every trial
has two equally good models, whose luck is partly shared, so that it can also test a true null.
coverage.py runs the grid, and writes its results into the manual.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import lax
from scipy import special

import jaxmetrics as jm
from jaxmetrics.resampling.estimate_models import estimate_models
from jaxmetrics.resampling.metric_set import resolve_metrics
from jaxmetrics.resampling.model_set import ResampleBy, read_models, shared_data
from jaxmetrics.resampling.progress import report_nothing
from jaxmetrics.resampling.resamples import Resampling
from jaxmetrics.streaming.stream_results import resampled_estimates

TRIALS = 1000
RESAMPLES = 200
SIZES = {"small": 200, "large": 1000}
TRUTH_ROWS = 400_000
BATCHES = 20
DECAY = 0.8
CLUSTER_SHARES = np.array([30, 20, 15, 10, 10, 5, 5, 5]) / 100
GROUP_SHARES = np.array([70, 27.5, 2.5]) / 100
ITEMS = 10  # In a ranked list, a signal or an embedding.


class Design(NamedTuple):
    positives: float = 0.5  # The share of the rarer of two classes.
    classes: int = 3  # For metrics of several classes.
    tail: float = 0.0  # The exponent of Zipf's law for their sizes.
    weights: Callable | None = None
    has_clusters: bool = False
    has_groups: bool = False
    decays: bool = False


def lognormal_weights(rng, shape):
    return rng.lognormal(0, 1.5, shape)


def ten_heavy_rows(rng, shape):
    return np.broadcast_to(np.where(np.arange(shape[1]) < 10, shape[1] / 5, 1.0), shape)


DESIGNS = {
    "balanced": Design(),
    "rare class": Design(positives=0.05, tail=2.5),
    "many uneven classes": Design(positives=0.2, classes=50, tail=1.2),
    "uneven weights": Design(weights=lognormal_weights),
    "ten heavy rows": Design(weights=ten_heavy_rows),
    "few, unequal clusters": Design(has_clusters=True),
    "uneven groups": Design(has_groups=True),
    "decay": Design(decays=True),
}


def ids_by_shares(shares, rows):
    return np.repeat(np.arange(len(shares)), np.round(shares * rows).astype(int))


class Source(NamedTuple):
    """Draws the random numbers of samples of one design."""

    design: Design
    rng: np.random.Generator
    shape: tuple[int, int]  # Trials × rows.

    def normal(self, *tail):
        """Within a cluster, rows share a fifth of their variance."""
        own_part = self.rng.normal(size=(*self.shape, *tail))
        if not self.design.has_clusters:
            return own_part
        clusters = ids_by_shares(CLUSTER_SHARES, self.shape[1])
        shared = self.rng.normal(size=(self.shape[0], len(CLUSTER_SHARES), *tail))
        return 0.8**0.5 * own_part + 0.2**0.5 * shared[:, clusters]

    def noises(self, *tail):
        """Standard normal noise for two models, which share half of its variance."""
        shared = self.normal(*tail)
        return np.stack([(shared + self.normal(*tail)) / 2**0.5 for _ in range(2)])

    def positives(self):
        return self.rng.random(self.shape) < self.design.positives

    def class_shares(self):
        shares = np.arange(1, self.design.classes + 1.0) ** -self.design.tail
        return shares / shares.sum()

    def classes(self):
        return self.rng.choice(self.design.classes, self.shape, p=self.class_shares())

    def scales(self):
        """Where a class is rare, its rows have errors three times as large."""
        return np.where(self.positives() & (self.design.positives < 0.5), 3.0, 1.0)


def two_classes(source):
    y = source.positives()
    return y, source.noises() + np.where(y, 0.85, -1.5) > 0


def no_skill(source):
    """Predictions at the base rate, which know nothing of the truth."""
    return source.positives(), source.noises() < special.ndtri(source.design.positives)


def several_classes(source):
    y = source.classes()
    skill = np.linspace(0.9, 0.6 if source.design.classes < 10 else 0.4, source.design.classes)
    guesses = np.stack([source.classes(), source.classes()])
    return y, np.where(source.noises() < special.ndtri(skill[y]), y, guesses)


def probabilities(source):
    y = source.positives()
    gap = 1.8
    score = source.noises() + gap * (y - 0.5)
    return y, special.expit(gap * score + special.logit(source.design.positives))


def values(source):
    y = 2 * source.rng.normal(size=source.shape)
    return y, y + source.scales() * source.noises()


def ranked_lists(source):
    """A list has one relevant item."""
    y = np.broadcast_to(np.arange(ITEMS) == 0, (*source.shape, ITEMS))
    return y, source.noises(ITEMS) + 2 * y / source.scales()[..., None]


def signals(source):
    y = source.rng.random((*source.shape, ITEMS))
    return y, y + 0.1 * source.scales()[..., None] * source.noises(ITEMS)


def sentences(source):
    """Each of the words is right, or is replaced by another."""
    y = np.broadcast_to(np.arange(1, ITEMS + 1), (*source.shape, ITEMS))
    difficulty = source.noises()[..., None] + source.scales()[..., None]
    is_wrong = difficulty + source.rng.normal(size=(2, *y.shape)) > 3
    return y, np.where(is_wrong, ITEMS + 1, y)


def survival_times(source):
    risk = source.rng.normal(size=source.shape)
    times = source.rng.exponential(np.exp(-risk))
    return (times, source.positives()), risk + source.noises() / 2


def forecasts(source):
    """Intervals that hold nine values in ten."""
    y = source.rng.normal(size=source.shape)
    centre = y + source.scales() * source.noises()
    return y, (centre - 1.645, centre + 1.645)


def macro(metric):
    return partial(metric, average="macro", zero_division=np.nan)


# For each population, the metrics that are scored on it. A name begins with the family.
METRICS = {
    two_classes: {
        "labels: accuracy": jm.accuracy_score,
        "labels: recall": jm.recall_score,
        "labels: F1": jm.f1_score,
    },
    no_skill: {
        "agreement: MCC near 0": partial(jm.matthews_corrcoef, num_classes=2),
        "agreement: kappa near 0": partial(jm.cohen_kappa_score, num_classes=2),
    },
    several_classes: {
        "classes: balanced accuracy": jm.balanced_accuracy_score,
        "classes: macro F1": macro(jm.f1_score),
        "agreement: MCC": jm.matthews_corrcoef,
        "clustering: adjusted Rand": jm.adjusted_rand_score,
        "clustering: NMI": jm.normalized_mutual_info_score,
    },
    probabilities: {
        "scores: ROC AUC": jm.roc_auc_score,
        "scores: average precision": jm.average_precision_score,
        "scores: recall at 10% FPR": partial(jm.recall_at_fpr, fpr=0.1),
        "probabilities: log loss": jm.log_loss,
        "probabilities: Brier score": jm.brier_score_loss,
    },
    values: {
        "regression: MAE": jm.mean_absolute_error,
        "regression: RMSE": jm.root_mean_squared_error,
        "regression: R²": jm.r2_score,
        "regression: median error": jm.median_absolute_error,
        "correlation: Pearson": jm.pearson_corrcoef,
        "correlation: Spearman": jm.spearman_corrcoef,
    },
    ranked_lists: {
        "ranking: NDCG": jm.ndcg_score,
        "ranking: hit rate at 3": partial(jm.hit_rate_at_k, k=3),
    },
    signals: {
        "signals: cosine": jm.cosine_similarity,
        "signals: PSNR": partial(jm.peak_signal_noise_ratio, data_range=1),
    },
    sentences: {"text: word error rate": jm.word_error_rate},
    survival_times: {"survival: concordance": jm.concordance_index},
    forecasts: {
        "forecasts: coverage": jm.interval_coverage,
        "forecasts: interval score": partial(jm.interval_score, alpha=0.1),
    },
}
# These take only whole numbers as weights, and so no decay either.
COUNTS_ROWS = {"clustering: adjusted Rand"}


def metrics_for(population, design):
    metrics = dict(METRICS[population])
    if design.weights or design.decays:
        metrics = {name: metric for name, metric in metrics.items() if name not in COUNTS_ROWS}
    if population is several_classes:
        for name, metric in metrics.items():
            clusters = {"num_clusters": design.classes} if name.startswith("clustering") else {}
            metrics[name] = partial(metric, num_classes=design.classes, **clusters)
    return metrics


def of_model(predictions, model):
    return jax.tree.map(lambda x: x[model], predictions)


def true_values(population, design):
    """Each metric on so many rows that its own error is negligible."""
    source = Source(design._replace(has_clusters=False), np.random.default_rng(1), (1, TRUTH_ROWS))
    y, predictions = population(source)
    y, prediction = jax.tree.map(lambda x: x[0], (y, of_model(predictions, 0)))
    return {name: metric(y, prediction) for name, metric in metrics_for(population, design).items()}


class Trial(NamedTuple):
    key: jax.Array
    y: object
    a: object
    b: object
    weights: object


def draw_trials(population, design, rows, count):
    source = Source(design, np.random.default_rng(rows), (count, rows))
    y, predictions = population(source)
    weights = design.weights and design.weights(source.rng, source.shape)
    keys = jax.random.split(jax.random.key(0), count)
    return Trial(keys, y, of_model(predictions, 0), of_model(predictions, 1), weights)


def decayed_stream(metrics, key, y, prediction):
    rows = len(jax.tree.leaves(y)[0])
    empty = jm.stream(metrics, key=key, n_resamples=RESAMPLES, capacity=rows)
    batches = jax.tree.map(lambda x: x.reshape(BATCHES, -1, *x.shape[1:]), (y, prediction))
    stream, _ = lax.scan(lambda state, x: (state.decay(DECAY).update(*x), None), empty, batches)
    return stream


def resample_trial(metrics, design, key, y, prediction, weights):
    """Each metric's value and resamples, as `bootstrap` or a stream has them before its formulas.

    So a model is scored once, for both its interval and its comparison.
    """
    if design.decays:
        stream = decayed_stream(metrics, key, y, prediction)
        in_order = resampled_estimates(stream._contents, host=False)
        estimates = dict(zip(sorted(metrics), in_order, strict=True))
    else:
        estimates = resample_rows(metrics, design, key, y, prediction, weights)
    return {name: (x.defined, x.replicates, x.bases[0]) for name, x in estimates.items()}


def resample_rows(metrics, design, key, y, prediction, weights):
    rows = len(jax.tree.leaves(y)[0])
    clusters = ids_by_shares(CLUSTER_SHARES, rows) if design.has_clusters else None
    groups = ids_by_shares(GROUP_SHARES, rows) if design.has_groups else None
    if design.has_groups:
        metrics = jm.grouped(metrics, num_groups=len(GROUP_SHARES), average="macro")
    models = read_models(
        resolve_metrics(metrics, None),
        shared_data(y, sample_weight=weights, groups=groups, form=None, sample_ndim=1),
        {"": prediction},
        ResampleBy(clusters, None),
        prefix=str,
        other_inputs=[key],
    )
    return estimate_models(models, Resampling(key, RESAMPLES, 0.95, "auto"), report_nothing)[""]
