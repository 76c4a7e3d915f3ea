"""Each remedy that a metric or a check on values names gives the value worked out by hand."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmetrics as jm
from tests.ways import close

J, INF = jnp.asarray, np.inf
Y, P, THREE = np.array([0, 0, 1, 1]), np.array([0.1, 0.2, 0.8, 0.9]), np.array([0, 2, 1, 1])
SOME = np.array([True, True, True, False])
PADDED = np.where(SOME, Y, -100)
CLASSES = np.array([[0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]])
IMAGE = np.random.default_rng(0).random((12, 12, 3))
FIRST = np.moveaxis(IMAGE, -1, 0)[None]
TIMES = 1.7e9 + np.arange(4.0)
MANY = np.arange(20_000)
WORDS = [["a", "b"], ["c", "d"]]
ssim = partial(jm.structural_similarity, data_range=1)
recall = partial(jm.recall_at_k, k=1)
by_query = jm.grouped(recall, num_groups=1, average="macro")
of_text = {"wer": jm.word_error_rate, "wrong": jm.error_rate}


def streamed(metric, *data, rows=None, **settings):
    return jm.stream(metric, **settings).update(*data, **rows or {}).compute(host=True)


def in_float64(call):
    with jax.enable_x64(True):
        return call()


def traced_error(y, p):
    return jax.jit(lambda w: jm.mean_absolute_error(y, p, sample_weight=w))(jnp.ones(4))


def against_itself(x, **options):
    return ssim(x, x, **options)


# What the message says: the call that is refused, the right value, and a call for each remedy.
REMEDIES = {
    "Most metrics take those as logits=": (
        lambda: jm.log_loss(Y, 0 * P + 2),
        np.logaddexp(0, 2) - 1,
        lambda: jm.log_loss(Y, logits=0 * P + 2),
    ),
    "true_logits=True": (
        lambda: jm.kl_divergence([[2.0, 2]], logits=[[0.0, 0]]),
        0,
        lambda: jm.kl_divergence([[2.0, 2]], logits=[[0.0, 0]], true_logits=True),
        lambda: jm.kl_divergence([[0.5, 0.5], [2, 2]], logits=np.zeros((2, 2)), where=[1, 0]),
    ),
    "Subtract an offset, or if they are 32 bits wide": (
        lambda: jm.checked(jm.summary.max)(J([2**30 + 1])),
        1,
        lambda: jm.summary.max(J([2**30 + 1]) - 2**30),
        lambda: in_float64(lambda: float(jm.summary.max(J([2**30 + 1], "int32"))) - 2**30),
    ),
    "silent signal.*where=": (
        lambda: jm.signal_noise_ratio([[0, 0], [10, 10]], [[1, 1], [9, 9]]),
        20,
        lambda: jm.signal_noise_ratio([[0, 0], [10, 10]], [[1, 1], [9, 9]], where=[0, 1]),
    ),
    "Lower k, or leave the row out": (
        lambda: jm.pass_at_k([[1, 1], [1, 0]], k=2, where=[[1, 1], [1, 0]]),
        1,
        lambda: jm.pass_at_k([[1, 1], [1, 0]], k=1, where=[[1, 1], [1, 0]]),
        lambda: jm.pass_at_k([[1, 1], [1, 0]], k=2, where=[[1, 1], [0, 0]]),
    ),
    "Leave out missing samples": (
        lambda: jm.pass_at_k([[1, 1], [1, None]], k=1),
        1,
        lambda: jm.pass_at_k([[1, 1], [1, None]], k=1, where=[[1, 1], [1, 0]]),
    ),
    "In its place, add those items": (
        lambda: jm.ndcg_score([[2]], [[1.0]], num_relevant=2),
        2 / (2 + 1 / np.log2(3)),
        lambda: jm.ndcg_score([[2, 1]], [[1, -INF]]),
    ),
    "In its place, add the relevant items": (
        lambda: streamed(by_query, [1], [1.0], rows={"groups": [0], "num_relevant": 2}, capacity=4),
        0.5,
        lambda: streamed(by_query, [1, 1], [1, -INF], rows={"groups": [0, 0]}, capacity=4),
    ),
    "pass a table of gains": (
        lambda: recall([0, -1], [[2, 1], [2, 1]]),
        0.5,
        lambda: recall([[1, 0], [0, 0]], [[2, 1], [2, 1]]),
        lambda: recall([0, 1, -1], [[2, 1]] * 3, where=[1, 1, 0]),
    ),
    "two vectors for one list, or two columns": (
        lambda: recall([1, 0], [[2], [1]]),
        0.5,
        lambda: recall([1, 1], [2, 1]),
        lambda: recall([[1], [0]], [[2], [1]]),
    ),
    r"for a long table.*pass vectors": (
        lambda: by_query([[1], [1]], [[2], [1]], groups=[0, 0]),
        0.5,
        lambda: by_query([1, 1], [2, 1], groups=[0, 0]),
    ),
    "a greater num_clusters=": (
        lambda: streamed(jm.rand_score, Y, 3 * Y, num_classes=2),
        1,
        lambda: streamed(partial(jm.rand_score, num_clusters=4), Y, 3 * Y, num_classes=2),
        lambda: streamed(jm.rand_score, Y, 3 * Y, num_classes=2, capacity=4),
    ),
    "out of range.*Mask padding": (
        lambda: jm.checked(jm.cross_entropy)(J(PADDED), logits=jnp.zeros((4, 2))),
        np.log(2),
        lambda: jm.cross_entropy(J(PADDED), logits=jnp.zeros((4, 2)), where=SOME),
    ),
    "is not binary.*labels == positive": (
        lambda: jm.checked(jm.expected_calibration_error)(J(Y + 5), J(P)),
        0.15,
        lambda: jm.expected_calibration_error(J(Y + 5) == 6, J(P)),
        lambda: jm.expected_calibration_error(J(Y + 5), J(P), pos_label=6),
    ),
    "labels == positive. Check pos_label.*average=": (
        lambda: streamed(jm.f1_score, THREE, THREE),
        1,
        lambda: streamed(jm.f1_score, THREE == 1, THREE == 1),
        lambda: streamed(partial(jm.f1_score, average="macro"), THREE, THREE, num_classes=3),
    ),
    "such as sample_ndim=2": (
        lambda: jm.accuracy_score([[0, 2]], [[0, 1]]),
        0.5,
        lambda: jm.accuracy_score([[0, 2]], [[0, 1]], sample_ndim=2),
    ),
    "takes scores as logits= or y_proba=": (
        lambda: jm.checked(jm.accuracy_score)(J(Y), J(P)),
        1,
        lambda: jm.accuracy_score(J(Y), y_proba=J(P)),
        lambda: jm.accuracy_score(J(Y), logits=J(P - 0.5)),
    ),
    "Leave out missing entries": (
        lambda: jm.max_error(np.where(SOME, Y, np.nan), P),
        0.2,
        lambda: jm.max_error(np.where(SOME, Y, np.nan), P, where=SOME),
    ),
    "weights go in sample_weight=": (
        lambda: jm.summary.mean([0, 4], where=[3, 1]),
        1,
        lambda: jm.summary.mean([0, 4], sample_weight=[3, 1]),
    ),
    "multi_class='ovr' or multi_class='ovo'": (
        lambda: jm.roc_auc_score([0, 1, 2], CLASSES),
        1,
        lambda: jm.roc_auc_score([0, 1, 2], CLASSES, multi_class="ovr"),
        lambda: jm.roc_auc_score([0, 1, 2], CLASSES, multi_class="ovo"),
    ),
    "Set target_names=": (
        lambda: jm.classification_report(["macro avg"], ["macro avg"], output_dict=True),
        1,
        lambda: jm.classification_report(
            ["macro avg"], ["macro avg"], output_dict=True, target_names=["a"]
        )["a"]["recall"],
    ),
    "Put grouped around metric_at_thresholds": (
        lambda: jm.metric_at_thresholds(Y, P, jm.grouped(jm.accuracy_score)),
        [0.75, 1, 0.75, 0.5],
        lambda: jm.grouped(partial(jm.metric_at_thresholds, metric_func=jm.accuracy_score))(
            Y, P, groups=["a"] * 4
        )["a"][0],
    ),
    "the positive class's column alone": (
        lambda: jm.metric_at_thresholds(Y, np.c_[1 - P, P], lambda y, p: np.mean(y == p)),
        [0.75, 1, 0.75, 0.5],
        lambda: jm.metric_at_thresholds(Y, P, lambda y, p: np.mean(y == p))[0],
    ),
    "Choose some with labels=, or use multilabel_confusion_matrix": (
        lambda: jm.confusion_matrix(MANY, MANY),
        1,
        lambda: jm.confusion_matrix(MANY, MANY, labels=[0, 1]).diagonal(),
        lambda: jm.multilabel_confusion_matrix(MANY, MANY)[:, 1, 1],
    ),
    "Make a larger one": (
        lambda: streamed(jm.median_absolute_error, Y, P, capacity=3),
        0.15,
        lambda: streamed(jm.median_absolute_error, Y, P, capacity=4),
    ),
    "set them with num_outputs=": (
        lambda: streamed(jm.mean_absolute_error, [[0, 0]], [[1, 3]]),
        2,
        lambda: streamed(jm.mean_absolute_error, [[0, 0]], [[1, 3]], num_outputs=2),
    ),
    "one vector a sample; for a single one": (
        lambda: jm.cosine_similarity([3, 4], [1, 0]),
        0.6,
        lambda: jm.cosine_similarity([3, 4], [1, 0], sample_ndim=0),
    ),
    "pass sample_ndim=0": (
        lambda: against_itself(IMAGE),
        1,
        lambda: against_itself(IMAGE, sample_ndim=0),
    ),
    r"jnp.moveaxis\(x, -3, -1\)": (
        lambda: against_itself(FIRST),
        1,
        lambda: against_itself(np.moveaxis(FIRST, -3, -1)),
    ),
    "Join the words with spaces": (
        lambda: jm.evaluate(of_text, WORDS, {"m": WORDS}),
        0,
        lambda: jm.evaluate(of_text, ["a b"], {"m": ["a b"]}).entries[0].value,
    ),
    "jax_enable_x64 at the start of the program, or shift": (
        lambda: traced_error(TIMES, TIMES + 1),
        1,
        lambda: in_float64(lambda: traced_error(TIMES, TIMES + 1)),
        lambda: traced_error(TIMES - TIMES[0], TIMES + 1 - TIMES[0]),
    ),
    "The squares.*Rescale the values": (
        lambda: jm.checked(jm.r2_score)(J(1e-20 * Y), J(1e-20 * P)),
        0.9,
        lambda: jm.r2_score(J(1.0 * Y), J(P)),
        lambda: in_float64(lambda: jm.r2_score(J(1e-20 * Y, "f4"), J(1e-20 * P, "f4"))),
    ),
    "Put grouped around it": (
        lambda: jm.zero_if_empty(jm.grouped(jm.max_error, num_groups=2)),
        [0.2, 0],
        lambda: jm.grouped(jm.zero_if_empty(jm.max_error), num_groups=2)(Y, P, groups=0 * Y),
    ),
    "Write it with jax.numpy": (
        lambda: jm.mean_metric(lambda y, p: np.abs(y - p))(Y, P),
        0.15,
        lambda: jm.mean_metric(lambda y, p: jnp.abs(y - p))(Y, P),
        lambda: jm.bootstrap(lambda y, p: np.abs(y - p).mean(), Y, P, key=0, n_resamples=200).value,
    ),
    "combine such means with derived": (
        lambda: jm.mean_metric(lambda y, p: p / y.mean())(Y, P, where=SOME),
        1.1,
        lambda: jm.derived(
            lambda a, b: a / b, jm.mean_metric(lambda y, p: p), jm.mean_metric(lambda y, p: y)
        )(Y, P, where=SOME),
    ),
    "Put it outside jit and vmap": (
        lambda: jax.jit(jm.checked(jm.max_error))(Y, P),
        0.2,
        lambda: jm.checked(jax.jit(jm.max_error))(Y, P),
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize("message", REMEDIES)
def test_a_remedy_works(message):
    refused, value, *remedies = REMEDIES[message]
    with pytest.raises((TypeError, ValueError), match=message):
        refused()
    for remedy in remedies:
        close(remedy(), value, rtol=1e-5)
