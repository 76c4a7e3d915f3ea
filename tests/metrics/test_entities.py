"""Entities from BIO tags. `tests/matrix.py` takes them through the invariants, as ids."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxmetrics as jm
from tests.oracles import oracle_for
from tests.ways import UNDEFINED, close, each_way, streamed

TAGS = ["I-PER", "O", "B-PER", "B-LOC", "I-LOC", "B-A-B", "I-A-B"]
TRUTH = [["B-PER", "I-PER", "O", "B-LOC"], ["B-ORG"]]
GUESS = [["B-PER", "O", "O", "B-LOC"], ["O"]]
AVERAGES = "micro", "macro", "weighted", None
rng = np.random.default_rng(0)
IDS = rng.integers(0, len(TAGS), (60, 8))
PREDICTED = np.where(rng.random(IDS.shape) < 0.8, IDS, rng.integers(0, len(TAGS), IDS.shape))
WHERE = rng.random(IDS.shape) < 0.7
WHERE[3] = False
TEXTS = [
    [[TAGS[i] for i in row[kept]] for row, kept in zip(ids, WHERE, strict=True)]
    for ids in (IDS, PREDICTED)
]
expected_f1 = partial(oracle_for("entity_f1_score"), *TEXTS)
exhaustive = pytest.mark.exhaustive


@each_way(streamed)
def test_an_entity_needs_its_type_and_both_ends(way):
    close(way(jm.entity_f1_score, TRUTH, GUESS), 0.4)


@pytest.mark.parametrize("column", [pd.Series, pl.Series])
def test_list_columns(column):
    close(jm.entity_f1_score(column(TRUTH), column(GUESS)), 0.4)


@pytest.mark.parametrize("name", ["precision_score", "recall_score", "f1_score"])
def test_the_oracle_agrees_with_seqeval(name):
    seqeval = pytest.importorskip("seqeval.metrics")
    for average in AVERAGES:
        want = getattr(seqeval, name)(*TEXTS, average=average)
        close(oracle_for(f"entity_{name}")(*TEXTS, average=average), want, rtol=1e-12)


@pytest.mark.thorough
def test_text_and_masked_ids_agree_with_the_oracle():
    close(jm.entity_f1_score(*TEXTS, average=None), expected_f1(average=None), rtol=1e-12)
    macro = partial(jm.entity_f1_score, tags=[*TAGS, "B-ABSENT"], average="macro")
    truth = np.where(WHERE, IDS, -100)
    close(jax.jit(macro)(truth, PREDICTED, where=WHERE), expected_f1(average="macro"))


def test_masked_text_may_hold_anything():
    truth = [["B-PER", "[PAD]", "I-PER", None], ["B-LOC", "O", "O", "O"]]
    guess = [["B-PER", "S-LOC", "I-PER", "O"], ["O", "O", "O", "O"]]
    where = np.array([[1, 0, 1, 0], [1, 1, 1, 1]], bool)
    guess[0].pop()
    close(jm.entity_f1_score(truth, guess, where=where), 2 / 3)
    close(jm.entity_f1_score([*TRUTH, None], [*GUESS, ["?"] * 9], where=[1, 1, 0]), 0.4)


def test_no_entities_are_a_zero_division():
    with pytest.warns(jm.UndefinedMetricWarning):
        assert jm.entity_f1_score([["O"] * 4, []], [["O"] * 4, []]) == 0


@pytest.mark.thorough
def test_a_stream_is_shared_with_metrics_of_tokens():
    metrics = {"f1": partial(jm.entity_f1_score, tags=TAGS), "accuracy": jm.accuracy_score}
    step = jax.jit(lambda state, y, z: state.update(y, logits=z, where=y >= 0, sample_ndim=2))
    state = jm.stream(metrics, num_classes=len(TAGS))
    for rows in slice(30), slice(30, None):
        state = step(state, np.where(WHERE, IDS, -100)[rows], np.eye(len(TAGS))[PREDICTED[rows]])
    result = state.compute(host=True)
    close(result["f1"], expected_f1())
    close(result["accuracy"], (IDS == PREDICTED)[WHERE].mean())


@UNDEFINED
@exhaustive
@pytest.mark.thorough
def test_a_report_names_each_models_types():
    models = {"a": [["B-PER", "I-PER", "B-ANT", "O"], ["O"]], "b": [TRUTH[0], ["O"]]}
    models["c"] = [["B-PER", "I-PER", "B-ZOO", "O"], ["O"]]
    report = jm.evaluate(partial(jm.entity_f1_score, average=None), TRUTH, models)
    perfect = {(entry.model, *entry.part) for entry in report.entries if entry.value == 1}
    assert perfect == {("a", "PER"), ("b", "PER"), ("b", "LOC"), ("c", "PER")}


@exhaustive
@pytest.mark.thorough
@pytest.mark.parametrize("average", ["micro", "macro"])
def test_a_report_of_batches(average):
    frame = pl.DataFrame({"y": TEXTS[0], "p": TEXTS[1]})
    metric = partial(jm.entity_f1_score, average=average)
    for data in frame, iter([frame[:2], frame[2:]]):
        report = jm.evaluate(metric, "y", ["p"], data=data, key=0, n_resamples=200)
        close(report.entries[0].value, expected_f1(average=average))


@pytest.mark.parametrize(
    ("truth", "guess", "options", "cause"),
    [
        ([["O"], ["O", "S-PER"]], [["O"], ["O", "O"]], {}, "'S-PER'.*BIOES"),
        ([["O"]], [["U-PER"]], {}, "y_pred holds 'U-PER'.*BILOU"),
        ([["PER", "O"]], [["O", "O"]], {}, "'PER'.*bare type"),
        ([[0]], [[0]], {"tags": ["O", "E-PER"]}, "tags holds 'E-PER'.*BIOES"),
        ([[0]], [[0]], {"tags": ["B-PER"]}, "must hold 'O'"),
        (TRUTH, GUESS, {"tags": TAGS}, "'B-ORG', which tags lacks"),
        ([[0, 1]], [[0, 1]], {}, "need tags="),
        (jnp.zeros((1, 2), int), jnp.zeros((1, 2), int), {}, "need tags="),
        ([[0, -100]], [[0, 1]], {"tags": TAGS}, "y_true holds an id that is no position"),
        (TRUTH, [["O"], ["O"] * 4], {}, "two lengths"),
        (TRUTH, GUESS[:1], {}, "same number"),
        (TRUTH, [GUESS[0], None], {}, "missing sentence"),
        (TRUTH, [["O", None, "O", "O"], ["O"]], {}, "missing tag"),
        (["B-PER", "O"], ["O", "O"], {}, "for each sentence and token"),
        (TRUTH, GUESS, {"sample_weight": np.ones((2, 4))}, "one weight a sentence"),
    ],
)
def test_bad_input_names_its_cause(truth, guess, options, cause):
    with pytest.raises(ValueError, match=cause):
        jm.entity_f1_score(truth, guess, **options)


def test_a_stream_by_type_needs_tags():
    with pytest.raises(ValueError, match="a stream needs tags="):
        jm.stream(partial(jm.entity_f1_score, average="macro")).update(TRUTH, GUESS)
