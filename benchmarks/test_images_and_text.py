"""Images, features, transcripts and clusterings, beside the libraries that are made for them."""

from functools import partial

import jax
import jiwer
import numpy as np
import pytest
import seqeval.metrics
import sklearn.metrics as sk
import torch
from scipy import linalg
from skimage.metrics import structural_similarity
from torchmetrics.functional.image import structural_similarity_index_measure

import jaxmetrics as jm
from benchmarks.conftest import duel
from benchmarks.inputs import for_jax
from tests.matrix import METRICS, Case

CLUSTERING = [x for x in METRICS if Case(x, "").definition.kind.has_own_labels]


@pytest.mark.parametrize("kind", ["JAX", "NumPy"])
def test_ssim(race, kind):
    rng = np.random.default_rng(0)
    y = rng.random((16, 256, 256, 3), "f4")
    p = y + rng.standard_normal(y.shape, "f4") / 10
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
    one = partial(structural_similarity, data_range=1, **options)
    tensors = (torch.tensor(x).permute(0, 3, 1, 2).contiguous() for x in (p, y))
    peers = {
        "scikit-image": lambda: np.mean(list(map(one, y, p))),
        "torchmetrics": partial(structural_similarity_index_measure, *tensors, data_range=1.0),
    }
    ours = partial(
        jm.structural_similarity, *(for_jax(y, p) if kind == "JAX" else (y, p)), data_range=1
    )
    title = f"SSIM of (16, 256, 256, 3){', NumPy in' * (kind == 'NumPy')}"
    race(title, ours, peers, dict.fromkeys(peers, 2), unlike=["torchmetrics"])  # It pads the edges.


def test_a_long_stream_of_features(fact):
    def measure():
        rng, size = np.random.default_rng(0), 2048
        mixing = (
            rng.standard_normal((size, size), "f4") / np.arange(1, size + 1, dtype="f4")[:, None]
        )
        x, y = (
            np.maximum(rng.standard_normal((n, size), "f4") @ mixing + 0.5, 0)
            for n in (20_000, 1000)
        )
        empty = jm.stream(partial(jm.frechet_distance, reference=y))
        batches = for_jax(x)[0].reshape(-1, 100, size)
        state = jax.lax.scan(lambda s, b: (s.update(b), None), empty, batches)[0]
        a, b, gap = np.cov(x.T), np.cov(y.T), x.mean(0, float) - y.mean(0, float)
        want = gap @ gap + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
        error = max(abs(state.compute(host=host) / want - 1) for host in (True, False))
        what = (
            "Fréchet distance of 200 float32 batches of 2048 features from 1000, error beside SciPy"
        )
        yield what, f"{error:.0e}", "at most 1e-4", error <= 1e-4

    fact(measure)


def test_word_error_rate(race):
    rng = np.random.default_rng(0)
    words = np.array([f"word{i}" for i in range(5000)])
    truth = [rng.integers(0, 5000, n) for n in rng.integers(5, 36, 10**4)]
    guess = [np.where(rng.random(len(x)) < 0.1, 0, x)[rng.random(len(x)) < 0.95] for x in truth]
    texts = [[" ".join(words[x]) for x in own] for own in (truth, guess)]
    title = "Word error rate of 10⁴ sentences of 5 to 35 words, as strings"
    race(
        title,
        partial(jm.word_error_rate, *texts),
        {"jiwer": partial(jiwer.wer, *texts)},
        {"jiwer": 1},
    )


@pytest.mark.parametrize("form", ["ids", "text"])
def test_entity_f1(race, form):
    rng = np.random.default_rng(0)
    tags = ["O", *(f"{prefix}-{name}" for name in ("PER", "LOC", "ORG", "MISC") for prefix in "BI")]
    truth, noise = rng.choice(9, (2, 10**5, 35), p=[0.8] + [0.025] * 8)
    guess = np.where(rng.random(truth.shape) < 0.95, truth, noise)
    where = np.arange(35) < rng.integers(5, 36, (10**5, 1))
    texts = [
        [[tags[i] for i in row[is_token]] for row, is_token in zip(ids, where, strict=True)]
        for ids in (truth, guess)
    ]
    calls = {
        "ids": partial(jm.entity_f1_score, truth, guess, tags=tags, where=where),
        "text": partial(jm.entity_f1_score, *texts),
    }
    race(
        f"Entity F1 of 10⁵ sentences of 5 to 35 tokens, as {form}",
        calls[form],
        {"seqeval": partial(seqeval.metrics.f1_score, *texts)},
        {"seqeval": 20 if form == "ids" else 1},
    )


def clusters(count):
    rng = np.random.default_rng(0)
    y = rng.integers(0, count, 10**6)
    return y, np.where(rng.random(len(y)) < 0.7, y, rng.integers(-1, count, len(y)))


def test_clustering_scores(fact):
    def measure():
        data, ratios = clusters(100), {"JAX": {}, "NumPy": {}}
        for name in CLUSTERING:
            calls = {
                "JAX": partial(METRICS[name], *for_jax(*data)),
                "NumPy": partial(METRICS[name], *data),
            }
            theirs, ours = duel(partial(getattr(sk, name), *data), calls, rounds=2)
            for kind, us in ours.items():
                np.testing.assert_allclose(us.result, theirs.result, rtol=1e-5)
                ratios[kind][name] = min(theirs.times) / min(us.times)
        for kind, found in ratios.items():
            least = min(found, key=found.get)
            middle = np.median(list(found.values()))
            text = f"median {middle:.0f}×; least `{least}` {found[least]:.1f}×"
            title = f"11 clustering scores, 10⁶ {kind} rows in 100 clusters, beside scikit-learn"
            yield title, text, "at least 5×", found[least] >= 5

    fact(measure)


@pytest.mark.parametrize("name", ["adjusted_rand_score", "adjusted_mutual_info_score"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_many_clusters(race, name):
    """scikit-learn's AMI would take 10¹¹ steps, so ours runs beside its NMI."""
    data, peer = clusters(10**5), name.replace("adjusted_mutual", "normalized_mutual")
    label = "scikit-learn" if peer == name else "scikit-learn's NMI"
    race(
        f"`{name}`, 10⁶ rows in 10⁵ clusters",
        partial(METRICS[name], *for_jax(*data)),
        {label: partial(getattr(sk, peer), *data)},
        {},
        unlike=["scikit-learn's NMI"],
        rounds=3,
    )
