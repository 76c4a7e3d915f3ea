"""Independent answers in float64: scikit-learn's, SciPy's, or the definition written out slowly."""

import itertools
from fractions import Fraction
from functools import partial

import numpy as np
import sklearn.calibration
import sklearn.metrics as sk
from scipy import special, stats

OWN = {}


def oracle_for(name):
    """A function with the metric's arguments, `sample_weight` included."""
    return OWN.get(name) or getattr(sk, name)


def oracle(fn):
    OWN[fn.__name__] = fn
    return fn


def by_output(score):
    """From `score(y_true, y_pred, weight, **options)` for one output."""

    def over_outputs(y_true, y_pred, *, sample_weight=None, multioutput="uniform_average", **more):
        y_true, y_pred = (np.reshape(x, (len(x), -1)).T for x in (y_true, y_pred))
        weight = ones(y_true[0], sample_weight)
        scores = np.array(
            [score(*pair, weight, **more) for pair in zip(y_true, y_pred, strict=True)]
        )
        if isinstance(multioutput, str):
            return scores if multioutput == "raw_values" else scores.mean()
        return np.average(scores, weights=multioutput)

    OWN[score.__name__] = over_outputs
    return score


def ones(y, weight):
    return np.ones(len(y)) if weight is None else np.asarray(weight, float)


@by_output
def sum_squared_error(y, p, w):
    return w @ (y - p) ** 2


@by_output
def huber_loss(y, p, w, delta=1.0):
    return np.average(special.huber(delta, y - p), weights=w)


@by_output
def log_cosh_loss(y, p, w):
    return np.average(np.log(np.cosh(y - p)), weights=w)


@by_output
def symmetric_mean_absolute_percentage_error(y, p, w):
    return np.average(2 * abs(y - p) / (abs(y) + abs(p)), weights=w)


@by_output
def weighted_mean_absolute_percentage_error(y, p, w):
    return w @ abs(y - p) / (w @ abs(y))


@by_output
def pearson_corrcoef(y, p, w):
    if (w == 1).all():
        return stats.pearsonr(y, p).statistic
    (xx, xy), (_, yy) = np.cov(y, p, aweights=w)
    return xy / np.sqrt(xx * yy)


@by_output
def spearman_corrcoef(y, p, w):
    if (w == 1).all():
        return stats.spearmanr(y, p).statistic
    return pearson_corrcoef(*(beats(x, x) @ w for x in (y, p)), w)


@by_output
def concordance_corrcoef(y, p, w):
    (xx, xy), (_, yy) = np.cov(y, p, aweights=w, bias=True)
    return 2 * xy / (xx + yy + np.average(y - p, weights=w) ** 2)


def beats(a, b):
    return (a[:, None] > b[None]) + (a[:, None] == b[None]) / 2


@oracle
def max_error(y, p, sample_weight=None):
    kept = ones(y, sample_weight) > 0
    return sk.max_error(y[kept], p[kept])


@oracle
def roc_auc_score(y, s, *, sample_weight=None, **options):
    if sample_weight is None or options.get("multi_class") != "ovo":
        return sk.roc_auc_score(y, s, sample_weight=sample_weight, **options)
    pairs = [(a, np.isin(y, (a, b))) for a, b in itertools.permutations(set(y), 2)]
    areas = (sk.roc_auc_score(y[r] == a, s[r, a], sample_weight=sample_weight[r]) for a, r in pairs)
    return np.mean(list(areas))


OWN["error_rate"] = sk.zero_one_loss
OWN["mean_average_precision"] = sk.average_precision_score


@oracle
def metric_at_thresholds(y, s, metric_func, **options):
    return sk.metric_at_thresholds(y, s, oracle_for(metric_func.__name__), **options)


@oracle
def specificity_score(y, p, *, average="binary", labels=None, sample_weight=None, **others):
    labels = [others.get("pos_label", 1)] if average == "binary" else labels
    sk.recall_score(y, p, average=average, labels=labels, **others)  # Refuses what this must.
    cells = sk.multilabel_confusion_matrix(
        y, p, labels=labels, sample_weight=sample_weight, samplewise=average == "samples"
    )
    tn, fp, fn, tp = cells.reshape(-1, 4).T
    if average in ("binary", "micro"):
        return tn.sum() / (tn + fp).sum()
    rates = np.divide(tn, tn + fp, out=np.zeros(len(tn)), where=tn + fp > 0)
    weights = {"weighted": tp + fn, "samples": sample_weight}.get(average)
    return rates if average is None else np.average(rates, weights=weights)


@oracle
def calibration_curve(y, p, *, sample_weight=None, n_bins=5, **options):
    if sample_weight is None:
        return sklearn.calibration.calibration_curve(y, p, n_bins=n_bins, **options)
    if options:
        raise NotImplementedError
    bins = [rows for i in range(n_bins) if (rows := np.ceil(p * n_bins) == i + 1).any()]
    return tuple(
        np.array([np.average(x[b], weights=sample_weight[b]) for b in bins]) for x in (y, p)
    )


@oracle
def expected_calibration_error(y, p, *, sample_weight=None, n_bins=15, pos_label=1, labels=None):
    w = ones(y, sample_weight)
    happened, p = (y == pos_label, p) if p.ndim == 1 else (p.argmax(1) == y, p.max(1))
    bins = np.maximum(np.ceil(p * n_bins), 1)
    return sum(abs((w * (happened - p))[bins == b].sum()) for b in set(bins)) / w.sum()


def over_orders(score, y, s, *, k=None, sample_weight=None):
    """The mean over every order of the ties."""
    relevant = y > 0 if y.ndim == 2 else np.eye(s.shape[1], dtype=bool)[y]
    orders = [list(order) for order in itertools.permutations(range(s.shape[1]))]
    rows = [
        np.mean([score(r[o][:k], r.sum(), k) for o in orders if (np.diff(row[o]) <= 0).all()])
        for r, row in zip(relevant, s, strict=True)
    ]
    return np.average(rows, weights=sample_weight)


OWN["precision_at_k"] = partial(over_orders, lambda top, total, k: top.sum() / k)
OWN["recall_at_k"] = partial(over_orders, lambda top, total, k: top.sum() / max(total, 1))
OWN["mean_reciprocal_rank"] = partial(over_orders, lambda top, *_: top.any() / (top.argmax() + 1))


def outcomes_and_logs(y, z, multilabel):
    """Truth and log-probabilities, of shape (rows, independent choices, outcomes)."""
    if z.ndim == 1 or multilabel:
        y, z = (np.reshape(x, (len(x), -1)) for x in (y, z))
        return np.stack([1 - y, y], -1), special.log_expit(np.stack([-z, z], -1))
    if y.ndim == 2 and multilabel is None:
        raise ValueError("ambiguous")
    return (np.eye(z.shape[1])[y] if y.ndim == 1 else y)[:, None], special.log_softmax(z, 1)[
        :, None
    ]


@oracle
def cross_entropy(y, logits, *, label_smoothing=0, multilabel=None, sample_weight=None):
    y, logs = outcomes_and_logs(y, logits, multilabel)
    y = y * (1 - label_smoothing) + label_smoothing / y.shape[-1]
    return np.average(-(y * logs).sum(-1).mean(-1), weights=sample_weight)


@oracle
def perplexity(y, logits, **options):
    return np.exp(cross_entropy(y, logits, **options))


@oracle
def focal_loss(y, logits, *, gamma=2.0, alpha=1.0, multilabel=None, sample_weight=None):
    y, logs = outcomes_and_logs(y, logits, multilabel)
    terms = -np.asarray(alpha) * y * (1 - np.exp(logs)) ** gamma * logs
    return np.average(terms.sum(-1).mean(-1), weights=sample_weight)


@oracle
def soft_f1_loss(y, p, *, average="macro", multilabel=None, sample_weight=None):
    y = np.eye(p.shape[1])[y] if y.ndim < p.ndim else y
    y, p, w = y.reshape(len(y), -1), p.reshape(len(y), -1), ones(y, sample_weight)
    both, either = 2 * w @ (y * p), w @ (y + p)
    if average == "micro":
        return 1 - both.sum() / either.sum()
    return 1 - np.average(both / either, weights=w @ y if average == "weighted" else None)


@oracle
def pairwise_auc_loss(y, s, *, margin=1.0, sample_weight=None):
    w, up = ones(y, sample_weight), y == 1
    losses = np.maximum(0, margin - (s[up][:, None] - s[~up][None])) ** 2
    return np.average(losses, weights=np.outer(w[up], w[~up]))


@oracle
def cost_sensitive_error(y, p, *, cost_matrix, sample_weight=None, labels=None):
    shares = sk.confusion_matrix(y, p, sample_weight=sample_weight, normalize="all", labels=labels)
    return (shares * cost_matrix).sum()


@oracle
def bayes_risk(p, *, cost_matrix, sample_weight=None):
    return np.average((p @ np.asarray(cost_matrix)).min(1), weights=sample_weight)


def exact_counts(y, s, sample_weight=None, pos_label=1):
    """Thresholds from infinity down, with the true and false positives as fractions."""
    w = np.array(list(map(Fraction, ones(y, sample_weight))))
    cuts, up = [np.inf, *sorted(set(s[w > 0]), reverse=True)], y == pos_label
    return cuts, *([sum(w[(s >= t) & side], Fraction()) for t in cuts] for side in (up, ~up))


@oracle
def cost_curve(y, s, **options):
    """Walk along the lowest line until another crosses it."""
    _, tps, fps = exact_counts(y, s, **options)
    lines = {(f / fps[-1], 1 - t / tps[-1] - f / fps[-1]) for t, f in zip(tps, fps, strict=True)}
    vertices = [(0, 0)]
    while (x := vertices[-1][0]) < 1:
        start, slope = min(lines, key=lambda line: (line[0] + line[1] * x, line[1]))
        x = min([1, *((a - start) / (slope - b) for a, b in lines if b < slope)])
        vertices.append((x, start + slope * x))
    return tuple(np.array(vertices, float).T)


@oracle
def cost_curve_area(y, s, **options):
    return sk.auc(*cost_curve(y, s, **options))


@oracle
def best_threshold(y, s, *, cost_matrix, **options):
    cuts, tps, fps = exact_counts(y, s, **options)
    cells = ([[fps[-1] - f, f], [tps[-1] - t, t]] for t, f in zip(tps, fps, strict=True))
    costs = [(np.array(cell) * np.vectorize(Fraction)(cost_matrix)).sum() for cell in cells]
    return cuts[costs.index(min(costs))]


@oracle
def break_even_point(y, s, **options):
    tps, fps = np.array(exact_counts(y, s, **options)[1:], float)
    return np.interp(tps[-1], tps + fps, tps) / tps[-1]


def delong_of_pairs(right, y, sample_weight):
    """The mean and standard error of a table of positives by negatives."""
    w, v = (x / x.sum() for x in (ones(y, sample_weight)[y == side] for side in (1, 0)))
    mean = w @ right @ v
    variance = sum(
        (u**2 @ (part - mean) ** 2) * len(u) / (len(u) - 1)
        for u, part in ((w, right @ v), (v, w @ right))
    )
    return mean, np.sqrt(variance)


@oracle
def delong(y, s, *, confidence_level=0.95, sample_weight=None):
    area, error = delong_of_pairs(beats(s[y == 1], s[y == 0]), y, sample_weight)
    return area, *np.clip(stats.norm.interval(confidence_level, area, error), 0, 1), error, len(y)
