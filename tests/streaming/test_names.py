"""A stream that is told the names of its classes, groups and columns."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from tests.ways import close

J = jnp.asarray
LEVELS = ["low", "mid", "high"]
CODES, GUESSES = np.array([[0, 1, 2, 0, 2, 1, 2], [0, 2, 2, 1, 1, 1, 0]])
TRUTH, GUESS = np.take(LEVELS, [CODES, GUESSES])


def test_text_labels_and_text_groups():
    empty = jm.stream(jm.grouped(jm.accuracy_score), classes=["cat", "dog"], groups=["eu", "us"])
    state = empty.update(["cat", "dog", "dog"], ["cat", "cat", "dog"], groups=["us", "eu", "eu"])
    assert state.compute(host=True) == {"eu": 0.5, "us": 1}
    state = jax.jit(lambda x: x.update(J([0]), J([1]), groups=J([1])))(state)
    for kept in pickle.loads(pickle.dumps(state)), empty.from_state_dict(state.to_state_dict()):
        assert kept.update(["dog"], J([1]), groups=["us"]).compute(host=True)["us"] == 2 / 3
    close(state.compute(), [0.5, 0.5])
    stack = jax.vmap(lambda y: empty.update(y, J([0, 0]), groups=J([0, 1])))(
        J([[0, 1], [0, 0], [1, 1]])
    )
    close(stack.compute(host=True)["us"], [0, 1, 0])


@pytest.mark.thorough
def test_results_come_in_the_declared_order():
    metrics = {
        "matrix": jm.confusion_matrix,
        "kappa": partial(jm.cohen_kappa_score, weights="linear"),
        "recall": partial(jm.recall_score, labels=["high", "low"], average=None),
        "report": partial(jm.classification_report, output_dict=True),
    }
    found = jm.stream(metrics, classes=LEVELS).update(TRUTH, GUESS).compute(host=True)
    close(found["matrix"], sk.confusion_matrix(CODES, GUESSES))
    close(found["kappa"], sk.cohen_kappa_score(CODES, GUESSES, weights="linear"))
    close(found["recall"], [1 / 3, 1 / 2])
    close(found["report"]["high"]["recall"], 1 / 3)


def test_logits_are_matched_by_name_or_in_the_declared_order():
    logits, empty = np.eye(3)[GUESSES], jm.stream(jm.accuracy_score, classes=LEVELS)
    for x in J(logits), pd.DataFrame(logits, columns=LEVELS)[sorted(LEVELS)]:
        for y in TRUTH, J(CODES):
            close(empty.update(y, logits=x).compute(host=True), 3 / 7)


@pytest.mark.parametrize("classes", [["fraud", "ok"], ["ok", "fraud"]])
@pytest.mark.thorough
def test_a_single_column_is_for_the_positive_class(classes):
    metrics = {"f1": partial(jm.f1_score, pos_label="fraud"), "auc": jm.roc_auc_score}
    empty, y = jm.stream(metrics, classes=classes, capacity=4), ["fraud", "ok"]
    for truth in y, J([classes.index(x) for x in y]):
        assert empty.update(truth, y_proba=J([0.9, 0.2])).compute(host=True) == {"f1": 1, "auc": 1}


def test_classes_and_groups_may_be_any_numbers():
    empty = jm.stream(jm.grouped(jm.accuracy_score), classes=[10, 5], groups=[2024, 1, None])
    state = empty.update([5, 10, 5], [5, 5, 5], groups=[1, 2024, None])
    assert state.update(J([1]), [5], groups=J([0])).compute(host=True) == {2024: 0.5, 1: 1, None: 1}


def test_columns_are_matched_by_name():
    errors = pd.DataFrame({"a": [1.0], "b": [10.0]})
    empty = jm.stream(partial(jm.mean_absolute_error, multioutput="raw_values"), columns=["b", "a"])
    state = empty.update(errors, 0 * errors).update(errors[["b", "a"]], np.zeros((1, 2)))
    close(state.compute(host=True), [10, 1])
    assert state.to_state_dict()["format_version"] == 1


def test_the_names_are_settings():
    a, b = (jm.stream(jm.accuracy_score, classes=x) for x in (LEVELS, sorted(LEVELS)))
    with pytest.raises(ValueError, match="other names"):
        b.from_state_dict(a.to_state_dict())
    with pytest.raises(ValueError, match="cannot be merged"):
        a.merge(b)


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        ("num_classes is 2", lambda: jm.stream(jm.accuracy_score, classes=LEVELS, num_classes=2)),
        ("twice", lambda: jm.stream(jm.accuracy_score, classes=["a", "a"])),
        ("pos_label=1", lambda: jm.stream(jm.f1_score, classes=["a", "b"])),
        ("positive class second", lambda: jm.stream(jm.log_loss, classes=[1, 0])),
        (
            "List every class",
            lambda: jm.stream(jm.accuracy_score, classes=LEVELS).update(["top"], ["low"]),
        ),
        (
            "List every group",
            lambda: jm.stream(jm.grouped(jm.max_error), groups=["a"]).update(
                [1], [1], groups=["b"]
            ),
        ),
        (
            "the stream's are",
            lambda: jm.stream(jm.r2_score, columns=["a", "b"]).update(
                pd.DataFrame({"x": [1], "y": [1]}), [[1, 1]]
            ),
        ),
        (
            "for the class 'ok'",
            lambda: jm.stream(jm.log_loss, classes=["fraud", "ok"]).update(
                ["ok"], pd.Series([0.1], name="fraud")
            ),
        ),
    ],
)
def test_refusals(cause, call):
    with pytest.raises(ValueError, match=cause):
        call()
