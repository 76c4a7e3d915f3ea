"""The schema that some data resolve to: their classes, the positive one, and that of each column.

The expected values are read off the manual's tables in docs/inputs.md.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxmetrics as jm
from jaxmetrics.core import runner
from jaxmetrics.inputs.schema.positive import (
    BinaryColumn,
    Default,
    column_for_positive,
    column_to_decide_class_1,
    column_to_decide_positive,
    positive_number,
)
from tests.resolver import resolved, resolved_together

SCORES = np.array([0.9, 0.1])
TWO_COLUMNS = np.array([[0.1, 0.9], [0.8, 0.2]])
BY_CLASS = partial(jm.recall_score, average=None)


@pytest.fixture(autouse=True)
def _nothing_is_compiled(monkeypatch):
    monkeypatch.setattr(runner, "_programs", {})
    yield
    assert not runner._programs


@pytest.mark.parametrize(
    ("metric", "truth", "positive"),
    [
        (jm.roc_auc_score, [0, 1], 1),
        (jm.roc_auc_score, [-1, 1], 1),
        (jm.roc_auc_score, [7, 3], 7),
        (jm.roc_auc_score, ["well", "ill"], "well"),
        (jm.log_loss, ["well", "ill"], "well"),
        (jm.brier_score_loss, [7, 3], 7),
        (jm.roc_curve, [0, 0], 1),
        (partial(jm.roc_auc_score, pos_label="ill"), ["well", "ill"], "ill"),
        (partial(jm.roc_curve, pos_label=0), [0, 1], 0),
        (partial(jm.roc_curve, pos_label="ill"), ["well", "well"], "ill"),
        (partial(jm.log_loss, labels=["ill", "well"]), ["ill", "ill"], "well"),
    ],
)
def test_the_positive_class(metric, truth, positive):
    assert resolved(metric, truth, SCORES).schema.positive == positive


@pytest.mark.parametrize(
    ("metric", "truth", "message"),
    [
        (jm.roc_curve, [7, 3], "Say which is positive"),
        (jm.brier_score_loss, ["well", "ill"], "Say which is positive"),
        (jm.log_loss, ["ill", "ill"], "Pass booleans"),
        (partial(jm.roc_auc_score, pos_label="sick"), ["well", "ill"], "is not among the labels"),
        (partial(jm.roc_auc_score, pos_label=b"ill"), ["well", "ill"], "bytes and str"),
    ],
)
def test_a_positive_class_that_is_unclear(metric, truth, message):
    with pytest.raises(ValueError, match=message):
        resolved(metric, truth, SCORES)


@pytest.mark.parametrize(
    ("title", "truth", "column_class"),
    [
        ("ill", ["well", "ill"], "ill"),
        ("P(ill)", ["well", "ill"], "ill"),
        ("y_score_ill", ["well", "ill"], "ill"),
        ("score", ["well", "ill"], None),
        ("y_score", ["y", "n"], None),
        ("proba_7", [7, 3], 7),
        ("proba_1", [0, 1], None),
        ("pred_0", [0, 1], None),
        ("proba_0", [False, True], None),
        (0, [0, 1], None),
    ],
)
def test_the_class_that_a_single_column_is_called_after(title, truth, column_class):
    schema = resolved(jm.roc_auc_score, truth, pd.Series(SCORES, name=title)).schema
    assert schema.column_class == column_class
    assert schema.positive == (max(truth) if column_class is None else column_class)


def test_a_models_output_is_for_the_class_that_one_metric_names():
    metrics = [partial(jm.f1_score, pos_label="ill"), jm.log_loss, jm.accuracy_score]
    results = resolved_together(metrics, ["well", "ill"], y_proba=SCORES)
    assert [x.schema.column_class for x in results] == ["ill"] * 3
    assert [x.schema.positive for x in results] == ["ill", "ill", None]


def test_traced_code_gets_numbers_and_no_names():
    metric = partial(jm.f1_score, pos_label="ill")
    _, arrays, kind = resolved(metric, ["well", "ill"], y_proba=pd.Series(SCORES, name="p_ill"))
    assert (kind.pos_label, kind.column_class) == (0, 0)
    assert arrays.y_true.tolist() == [1, 0]
    assert positive_number(kind, Default.REFUSE).number == 0


@pytest.mark.parametrize(
    ("truth", "prediction", "options", "classes", "true_numbers"),
    [
        (["b", "a"], ["c", "a"], {}, ("a", "b", "c"), [1, 0]),
        (["b", "a"], ["c", "a"], {"labels": ["c", "a"]}, ("c", "a"), [2, 1]),
        ([10**12, 5], [5, 5], {}, (5, 10**12), [1, 0]),
        (pd.Categorical(["b", "a"], ["b", "a"], ordered=True), ["a", "a"], {}, ("a", "b"), [1, 0]),
    ],
)
def test_the_classes_of_labels(truth, prediction, options, classes, true_numbers):
    schema, arrays, _ = resolved(partial(BY_CLASS, **options), truth, prediction)
    assert schema.classes == classes
    assert arrays.y_true.tolist() == true_numbers


@pytest.mark.parametrize(
    ("truth", "names", "classes", "first_row"),
    [
        (["a", "b"], None, ("a", "b"), [0.1, 0.9]),
        (["a", "b"], ["p_B", "p_A"], ("a", "b"), [0.9, 0.1]),
        (["a", "a"], ["b", "a"], ("a", "b"), [0.9, 0.1]),
        (["a", "b"], ["left", "right"], ("a", "b"), [0.1, 0.9]),
        ([0, 0], None, (0, 1), [0.1, 0.9]),
        ([-1, -1], None, (-1, 1), [0.1, 0.9]),
    ],
)
def test_the_classes_of_columns(truth, names, classes, first_row):
    schema, arrays, _ = resolved(BY_CLASS, truth, y_proba=pd.DataFrame(TWO_COLUMNS, columns=names))
    assert schema.classes == classes
    assert arrays.y_pred[0].tolist() == first_row


def test_outputs_and_groups():
    truth = pd.DataFrame({"x": [1, 2], "y": [3, 4]})
    metric = jm.grouped(jm.mean_absolute_error)
    schema, arrays, _ = resolved(metric, truth, truth[["y", "x"]], groups=["south", "north"])
    assert (schema.columns, schema.groups) == (("x", "y"), ("north", "south"))
    assert arrays.y_pred.tolist() == [[1, 3], [2, 4]]
    assert arrays.groups.tolist() == [1, 0]


def in_jax_arrays(metric, scores):
    truth, scores = jax.device_put((np.zeros(2, np.int32), scores))
    return resolved(metric, truth, y_proba=scores).kind


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ({}, BinaryColumn(position=1)),
        ({"pos_label": 2}, BinaryColumn(position=1, greatest=2)),
        ({"pos_label": 0}, BinaryColumn(position=0, least=0)),
        ({"pos_label": 3, "labels": [3, 7]}, BinaryColumn(position=0)),
    ],
)
def test_which_of_two_columns_is_the_positive_ones(options, column):
    kind = in_jax_arrays(partial(jm.roc_auc_score, **options), TWO_COLUMNS)
    assert column_for_positive(kind, has_two_columns=True) == column


@pytest.mark.parametrize(
    ("threshold", "choose", "position", "is_turned"),
    [
        (None, column_to_decide_positive, 1, True),
        (0.3, column_to_decide_positive, 0, False),
        (None, column_to_decide_class_1, 1, False),
        (0.3, column_to_decide_class_1, 0, True),
    ],
)
def test_a_threshold_cuts_the_named_class(threshold, choose, position, is_turned):
    kind = in_jax_arrays(partial(jm.f1_score, pos_label=0, threshold=threshold), TWO_COLUMNS)
    column = choose(kind, has_two_columns=True)
    assert (column.position, column.is_turned) == (position, is_turned)


def test_text_beside_jax_scores_is_numbered_but_numbers_stay():
    scores = jnp.asarray(SCORES)
    assert resolved(jm.roc_auc_score, ["well", "ill"], scores).schema.classes == ("ill", "well")
    assert resolved(jm.roc_auc_score, [7, 3], scores).arrays.y_true.tolist() == [7, 3]
