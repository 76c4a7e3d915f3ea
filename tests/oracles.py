"""Independent answers in float64: scikit-learn's, SciPy's, or the definition written out slowly."""

import itertools
import math
from fractions import Fraction
from functools import partial

import jiwer
import numpy as np
import scoringrules
import skimage.metrics
import sklearn.calibration
import sklearn.metrics as sk
from scipy import linalg, special, stats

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
def roc_auc_score(y, s, *, sample_weight=None, pos_label=None, **options):
    y = y if pos_label is None else y == pos_label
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


def of_counts(parts, y, p, *, average="binary", labels=None, sample_weight=None, **others):
    labels = [others.get("pos_label", 1)] if average == "binary" else labels
    sk.recall_score(y, p, average=average, labels=labels, **others)  # Refuses what this must.
    cells = sk.multilabel_confusion_matrix(
        y, p, labels=labels, sample_weight=sample_weight, samplewise=average == "samples"
    )
    tn, fp, fn, tp = cells.reshape(-1, 4).T
    top, rest = parts(tn, fp, fn, tp)
    if average in ("binary", "micro"):
        return top.sum() / (top + rest).sum()
    rates = np.divide(top, top + rest, out=np.zeros(len(tn)), where=top + rest > 0)
    weights = {"weighted": tp + fn, "samples": sample_weight}.get(average)
    return rates if average is None else np.average(rates, weights=weights)


OWN["specificity_score"] = partial(of_counts, lambda tn, fp, fn, tp: (tn, fp))
OWN["false_positive_rate"] = partial(of_counts, lambda tn, fp, fn, tp: (fp, tn))
OWN["false_negative_rate"] = partial(of_counts, lambda tn, fp, fn, tp: (fn, tp))
OWN["negative_predictive_value"] = partial(of_counts, lambda tn, fp, fn, tp: (tn, fn))


@oracle
def exact_match(y, p, sample_weight=None):
    return np.average(
        [list(a) == list(b) for a, b in zip(y, p, strict=True)], weights=sample_weight
    )


@oracle
def top_k_accuracy_score(y, s, *, ties="last", **options):
    if ties == "first":  # scikit-learn's rule, with the classes in reverse.
        y, s = s.shape[1] - 1 - y, s[:, ::-1]
    return sk.top_k_accuracy_score(y, s, **options)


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
def expected_calibration_error(
    y, p, *, sample_weight=None, n_bins=15, pos_label=1, labels=None, strategy="uniform"
):
    w = ones(y, sample_weight)
    happened, p = (y == pos_label, p) if p.ndim == 1 else (p.argmax(1) == y, p.max(1))
    bins = np.maximum(np.ceil(p * n_bins), 1)
    if strategy == "quantile" and sample_weight is None:
        bins = np.searchsorted(np.percentile(p, np.linspace(0, 1, n_bins + 1) * 100)[1:-1], p)
    elif strategy == "quantile":  # The lightest row counts as one.
        below = (p[None] < p[:, None]) @ w
        bins = np.clip(np.ceil(below * n_bins / (w.sum() - min(w[w > 0].min(), 1))), 1, n_bins)
    return sum(abs((w * (happened - p))[bins == b].sum()) for b in set(bins)) / w.sum()


def over_orders(
    score,
    y,
    s,
    *,
    k=None,
    sample_weight=None,
    empty="zero",
    gain="linear",
    ignore_ties=False,
    num_relevant=None,
    **more,
):
    """The mean over every order of the ties of `score(the first k gains, all gains, k)`."""
    y = y if y.ndim == 2 else np.eye(s.shape[1])[y]
    y = np.float64(y if gain == "linear" else 2.0**y - 1)
    rows = []
    if num_relevant is not None:  # The missing ones join their lists, as not retrieved.
        missing = np.arange(np.max(num_relevant)) < (num_relevant - (y > 0).sum(1))[:, None]
        y, s = np.c_[y, missing], np.c_[s, np.full(missing.shape, -np.inf)]
    for gains, row in zip(y, s, strict=True):
        ties = (np.flatnonzero(row == x)[::-1] for x in np.unique(row)[::-1] if x > -np.inf)
        each = ([tie] if ignore_ties else itertools.permutations(tie) for tie in ties)
        orders = ([i for tie in order for i in tie] for order in itertools.product(*each))
        rows.append(np.mean([score(gains[order][:k], gains, k, **more) for order in orders]))
    return np.average(rows, weights=ones(y, sample_weight) * (y.any(1) | (empty == "zero")))


def discounted(top, gains=None, k=None, log_base=2):
    return sum(gain / math.log(rank + 1, log_base) for rank, gain in enumerate(top, start=1))


def precisions(top, gains, k, denominator="relevant"):
    relevant = np.count_nonzero(gains)
    relevant = min(relevant, k or relevant) if denominator == "min" else relevant
    ranks = np.flatnonzero(top) + 1
    return sum(i / rank for i, rank in enumerate(ranks, start=1)) / max(relevant, 1)


LISTS = {
    "dcg_score": discounted,
    "ndcg_score": lambda top, gains, k: (
        discounted(top) / (discounted(np.sort(gains)[::-1][:k]) or 1)
    ),
    "precision_at_k": lambda top, gains, k: np.count_nonzero(top) / k,
    "recall_at_k": lambda top, gains, k: np.count_nonzero(top) / max(np.count_nonzero(gains), 1),
    "hit_rate_at_k": lambda top, gains, k: top.any(),
    "mean_reciprocal_rank": lambda top, *_: top.any() and 1 / (np.flatnonzero(top)[0] + 1),
    "average_precision_at_k": precisions,
    "r_precision": lambda top, gains, k: (
        np.count_nonzero(top[: (r := np.count_nonzero(gains))]) / max(r, 1)
    ),
}


def of_lists(name, y, s, **options):
    """scikit-learn's answer wherever it has one."""
    is_plain = (
        y.ndim == 2
        and np.isfinite(s).all()
        and not {"empty", "gain", "num_relevant"} & options.keys()
    )
    if "dcg" in name and is_plain and s.shape[1] > 1:
        return getattr(sk, name)(y, s, **options)
    return over_orders(LISTS[name], y, s, **options)


OWN |= {name: partial(of_lists, name) for name in LISTS}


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


def with_class_weight(loss):
    def weighted(y, logits, *, class_weight=None, sample_weight=None, **options):
        if class_weight is not None:
            sample_weight = ones(y, sample_weight) * np.take(class_weight, y)
        return loss(y, logits, sample_weight=sample_weight, **options)

    OWN[loss.__name__] = weighted
    return loss


@with_class_weight
def cross_entropy(y, logits, *, label_smoothing=0, z_loss=0, multilabel=None, sample_weight=None):
    penalty = z_loss * np.logaddexp.reduce(np.float64(logits), axis=-1) ** 2 if z_loss else 0
    y, logs = outcomes_and_logs(y, logits, multilabel)
    y = y * (1 - label_smoothing) + label_smoothing / y.shape[-1]
    return np.average(penalty - (y * logs).sum(-1).mean(-1), weights=sample_weight)


@oracle
def perplexity(y, logits, **options):
    return np.exp(cross_entropy(y, logits, **options))


@with_class_weight
def focal_loss(y, logits, *, gamma=2.0, alpha=1.0, multilabel=None, sample_weight=None):
    y, logs = outcomes_and_logs(y, logits, multilabel)
    terms = -np.asarray(alpha) * y * (1 - np.exp(logs)) ** gamma * logs
    return np.average(terms.sum(-1).mean(-1), weights=sample_weight)


@oracle
def soft_f1_loss(y, p, *, average="macro", multilabel=None, sample_weight=None, smoothing=0):
    y = np.eye(p.shape[1])[y] if y.ndim < p.ndim else y
    y, p, w = y.reshape(len(y), -1), p.reshape(len(y), -1), ones(y, sample_weight)
    both, either = 2 * w @ (y * p), w @ (y + p)
    if average == "micro":
        return 1 - (both.sum() + smoothing) / (either.sum() + smoothing)
    return 1 - np.average(
        (both + smoothing) / (either + smoothing), weights=w @ y if average == "weighted" else None
    )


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
def delong(y, s, *, confidence_level=0.95, method="auto", sample_weight=None, pos_label=1):
    y = (np.asarray(y) == pos_label).astype(int)
    area, error = delong_of_pairs(beats(s[y == 1], s[y == 0]), y, sample_weight)
    if method == "wald":
        return (
            area,
            *np.clip(stats.norm.interval(confidence_level, area, error), 0, 1),
            error,
            len(y),
        )
    # Wilson's ends are the roots of (area - p)² = t² p (1 - p) / trials, with Wallace's t.
    z, n = stats.norm.ppf((1 + confidence_level) / 2), len(y)
    t2 = (n - 1) * np.expm1((z * (8 * n - 5) / (8 * n - 7)) ** 2 / (n - 1))
    c = t2 * error**2 / (area * (1 - area))
    reaches = abs(np.sort(np.roots([1 + c, -2 * area - c, area**2])) - area)
    # Further rows take up the room as Clopper and Pearson's do, at Newcombe's rate.
    rate = (1 / np.bincount(y)).sum() / 4
    for i, room in enumerate([area, 1 - area]):
        step, shift = room * (1 - np.array([np.exp(-1), (1 - confidence_level) / 2]) ** rate)
        pull = shift / (1 + error**2 / (step * shift))
        further = np.roots([1, -pull, -min(reaches[i] ** 2, t2 * error**2)]).max()
        reaches[i] = min(max(reaches[i], further), room)
    return area, area - reaches[0], area + reaches[1], error, n


def operating_points(y, s, **options):
    """Each threshold with its false positive rate, precision and recall, as fractions."""
    cuts, tps, fps = exact_counts(y, s, **options)
    return [
        {
            "cut": cut,
            "fpr": f / fps[-1],
            "precision": t / (t + f) if t + f else 1,
            "recall": t / tps[-1],
        }
        for cut, t, f in zip(cuts, tps, fps, strict=True)
    ]


def best_point(y, s, *, fpr=None, precision=None, recall=None, **options):
    fpr, precision, recall = (
        x if x is None else Fraction(str(x)) for x in (fpr, precision, recall)
    )
    allowed = [
        x
        for x in operating_points(y, s, **options)
        if (fpr is None or x["fpr"] <= fpr)
        and x["precision"] >= (precision or 0)
        and x["recall"] >= (recall or 0)
    ]
    return max(allowed, key=lambda x: (x["recall" if recall is None else "precision"], x["cut"]))


def of_best_point(field, y, s, **options):
    return float(best_point(y, s, **options)[field])


OWN["recall_at_fpr"] = OWN["recall_at_precision"] = partial(of_best_point, "recall")
OWN["precision_at_recall"] = partial(of_best_point, "precision")
OWN["threshold_at"] = partial(of_best_point, "cut")


@oracle
def ks_statistic(y, s, *, sample_weight=None, pos_label=1):
    if sample_weight is None:
        return stats.ks_2samp(s[y == pos_label], s[y != pos_label]).statistic
    fpr, tpr, _ = sk.roc_curve(y, s, sample_weight=sample_weight, pos_label=pos_label)
    return abs(tpr - fpr).max()


@oracle
def equal_error_rate(y, s, **options):
    fpr, tpr, _ = sk.roc_curve(y, s, **options)
    return np.interp(1, fpr + tpr, fpr)


@oracle
def gain_curve(y, s, **options):
    cuts, tps, fps = np.array(exact_counts(y, s, **options), float)
    return (tps + fps) / (tps + fps)[-1], tps / tps[-1], cuts


@oracle
def lift_score(y, s, *, fraction, **options):
    return np.interp(fraction, *gain_curve(y, s, **options)[:2]) / fraction


@by_output
def kendall_tau(y, p, w):
    if (w == 1).all():
        return stats.kendalltau(y, p).statistic
    a, b = (np.sign(x[:, None] - x[None]) for x in (y, p))
    return w @ (a * b) @ w / np.sqrt((w @ a**2 @ w) * (w @ b**2 @ w))


@oracle
def concordance_index(y, risk, sample_weight=None):
    (time, event), w = y.T, ones(y, sample_weight)
    outlived = (time[None] > time[:, None]) | ((time[None] == time[:, None]) & (event[None] == 0))
    pairs = np.outer(w * event, w) * outlived
    return (pairs * beats(risk, risk)).sum() / pairs.sum()


def scaled(power, y, p, *, y_train, season=1, **options):
    train = np.reshape(y_train, (len(y_train), -1))
    naive = np.mean(abs(train[season:] - train[:-season]) ** power, axis=0) ** (1 / power)
    error = sk.mean_absolute_error if power == 1 else sk.root_mean_squared_error
    return error(*(x.reshape(len(x), -1) / naive for x in (y, p)), **options)


OWN["mean_absolute_scaled_error"] = partial(scaled, 1)
OWN["root_mean_squared_scaled_error"] = partial(scaled, 2)


def of_forecast(term):
    """From the score of each true value, given the forecast's last axis."""

    def mean(y, p, *, sample_weight=None, multioutput="uniform_average", **options):
        means = np.average(term(y, p, **options).reshape(len(y), -1), axis=0, weights=sample_weight)
        if isinstance(multioutput, str):
            return means if multioutput == "raw_values" else means.mean()
        return np.average(means, weights=multioutput)

    OWN[term.__name__] = mean
    return term


@of_forecast
def crps_ensemble(y, p):
    return abs(p - y[..., None]).mean(-1) - abs(p[..., None] - p[..., None, :]).mean((-1, -2)) / 2


@of_forecast
def crps_normal(y, p):
    return scoringrules.crps_normal(y, p[..., 0], p[..., 1])


@of_forecast
def gaussian_nll_loss(y, p):
    return -stats.norm.logpdf(y, p[..., 0], p[..., 1])


@of_forecast
def interval_coverage(y, p):
    return (p[..., 0] <= y) & (y <= p[..., 1])


@of_forecast
def interval_score(y, p, alpha):
    low, high = p[..., 0], p[..., 1]
    return high - low + 2 / alpha * abs(y - np.clip(y, low, high))


@oracle
def cosine_similarity(y, p, sample_weight=None):
    return np.average(sk.pairwise.cosine_similarity(y, p).diagonal(), weights=sample_weight)


@oracle
def peak_signal_noise_ratio(y, p, *, data_range, average="micro", sample_weight=None):
    if average == "samples":
        each = map(partial(skimage.metrics.peak_signal_noise_ratio, data_range=data_range), y, p)
        return np.average(list(each), weights=sample_weight)
    return 10 * np.log10(data_range**2 / sk.mean_squared_error(y, p, sample_weight=sample_weight))


@oracle
def kl_divergence(y, p, *, multilabel=None, sample_weight=None):
    if p.ndim == 1 or multilabel:
        y, p = (np.stack([1 - x, x], -1).reshape(len(x), -1, 2) for x in (y, p))
    else:
        y, p = (np.eye(p.shape[1])[y] if y.ndim == 1 else y)[:, None], p[:, None]
    return np.average(special.rel_entr(y, p).sum(-1).mean(-1), weights=sample_weight)


@oracle
def structural_similarity(y, p, *, data_range, sample_weight=None):
    as_wang = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": data_range}
    one = partial(
        skimage.metrics.structural_similarity, channel_axis=-1 if y.ndim == 4 else None, **as_wang
    )
    return np.average(list(map(one, np.float64(y), np.float64(p))), weights=sample_weight)


@oracle
def signal_noise_ratio(y, p, *, scale_invariant=False, sample_weight=None):
    if scale_invariant:  # The share of the estimate's variance that the truth explains is r².
        explained = stats.pearsonr(y, p, axis=-1).statistic ** 2
        ratios = explained / (1 - explained)
    else:
        ratios = (y**2).sum(-1) / ((y - p) ** 2).sum(-1)
    return np.average(10 * np.log10(ratios).reshape(len(y), -1).mean(1), weights=sample_weight)


@oracle
def frechet_distance(x, *, reference, sample_weight=None):
    w = ones(x, sample_weight)
    size = max(w.sum(), np.count_nonzero(w))
    a, b = np.cov(x.T, aweights=w, ddof=0) * size / (size - 1), np.cov(reference.T)
    gap = np.average(x, axis=0, weights=w) - reference.mean(0)
    return gap @ gap + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)


@oracle
def mean_box_iou(y, p, *, format, generalized=False, sample_weight=None):
    def corners(boxes):
        a, b = boxes[:, :2], boxes[:, 2:]
        return {"xywh": (a, a + b), "cxcywh": (a - b / 2, a + b / 2)}.get(format, (a, b))

    starts, ends = np.stack([corners(y), corners(p)], axis=1)
    shared = (ends.min(0) - starts.max(0)).clip(0).prod(1)
    union = (ends - starts).prod(2).sum(0) - shared
    hull = (ends.max(0) - starts.min(0)).prod(1)
    return np.average(shared / union - generalized * (1 - union / hull), weights=sample_weight)


@oracle
def bits_per_byte(y, logits, *, token_bytes, sample_weight=None):
    size = np.average(token_bytes[y], weights=sample_weight)
    return cross_entropy(y, logits, sample_weight=sample_weight) / math.log(2) / size


@oracle
def pass_at_k(correct, *, k, at_least=1, sample_weight=None):
    tries = [itertools.combinations(row, k) for row in correct]
    each = [np.mean([sum(x) >= at_least for x in row]) for row in tries]
    return np.average(each, weights=sample_weight)


@oracle
def character_error_rate(y, p, *, pad=None, sample_weight=None):
    truth, guess = (
        ["".join(chr(97 + x) for x in row if x != pad) for row in ids] for ids in (y, p)
    )
    pairs = [jiwer.process_characters(*pair) for pair in zip(truth, guess, strict=True)]
    edits = [x.insertions + x.deletions + x.substitutions for x in pairs]
    weight = ones(y, sample_weight)
    return (weight @ edits) / (weight @ list(map(len, truth)))


@oracle
def word_error_rate(y, p, *, pad=None, sample_weight=None):
    texts = ([" ".join(str(x) for x in row if x != pad) for row in own] for own in (y, p))
    found = [jiwer.process_words(*pair) for pair in zip(*texts, strict=True)]
    counts = [[x.insertions, x.deletions + x.substitutions, x.hits] for x in found]
    inserted, wrong, right = ones(y, sample_weight) @ np.array(counts)
    return (inserted + wrong) / (wrong + right)


def entities_in(sentence):
    """Each entity as (type, first token, token after the last)."""
    spans = set()
    start = 0
    while start < len(sentence):
        end = start + 1
        if sentence[start] != "O":
            name = sentence[start][2:]
            while end < len(sentence) and sentence[end] == f"I-{name}":
                end += 1
            spans.add((name, start, end))
        start = end
    return spans


def of_entities(score, y, p, *, tags=None, average="micro", sample_weight=None):
    """scikit-learn's score of a row for each span, whose class is its type, or "" if it is none."""
    if tags is not None:
        y, p = np.array(tags)[y], np.array(tags)[p]
    rows = []
    for truth, guess, weight in zip(y, p, ones(y, sample_weight), strict=True):
        true, predicted = entities_in(truth), entities_in(guess)
        rows += [(x[0] * (x in true), x[0] * (x in predicted), weight) for x in true | predicted]
    true, predicted, weights = zip(*rows, strict=True)
    types = sorted({*true, *predicted} - {""})
    return score(
        true, predicted, labels=types, average=average, sample_weight=weights, zero_division=0
    )


OWN |= {
    f"entity_{name}": partial(of_entities, getattr(sk, name))
    for name in ("precision_score", "recall_score", "f1_score")
}


def of_clusters(name, y, p, *, sample_weight=None, **options):
    """Weights, which must be in sixteenths, become repeated rows."""
    w = ones(y, sample_weight)
    if not (w % 1).any():
        return getattr(sk, name)(y.repeat(w.astype(int)), p.repeat(w.astype(int)), **options)
    assert not (16 * w % 1).any()
    return of_clusters(name, y, p, sample_weight=16 * w, **options)


OWN |= {
    name: partial(of_clusters, name)
    for name in sk.__all__
    if getattr(getattr(sk, name), "__module__", "").endswith("cluster._supervised")
}
