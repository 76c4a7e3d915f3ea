"""Small awkward inputs, from Hypothesis, against scikit-learn."""

import numpy as np
import pytest
import sklearn.metrics as sk
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import jaxmetrics as jm
from tests.oracles import oracle_for
from tests.ways import UNDEFINED

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
EIGHTHS = st.integers(-24, 24).map(lambda x: x / 8)


@st.composite
def samples(draw, truth, prediction):
    n = draw(st.integers(1, 12))
    weight = draw(arrays(float, n, elements=st.sampled_from([1, 0, 0.5, 3])).filter(np.any))
    y_true, y_pred = (draw(st.lists(x, min_size=n, max_size=n)) for x in (truth, prediction))
    return np.array(y_true), np.array(y_pred), weight


def agree(name, y_true, y_pred, weight, **options):
    for rows in {}, {"sample_weight": weight}:
        try:
            want = oracle_for(name)(y_true, y_pred, **options, **rows)
        except ValueError:
            with pytest.raises(ValueError):
                getattr(jm, name)(y_true, y_pred, **options, **rows)
            continue
        got = getattr(jm, name)(y_true, y_pred, **options, **rows)
        for a, b in zip(*(x if isinstance(x, tuple) else (x,) for x in (got, want)), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-12, atol=1e-14)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name",
    [
        "r2_score",
        "explained_variance_score",
        "median_absolute_error",
        "d2_absolute_error_score",
        "mean_absolute_percentage_error",
        "mean_squared_log_error",
    ],
)
@seeded
@given(samples(EIGHTHS, EIGHTHS))
@UNDEFINED
def test_regression(name, data):
    agree(name, *data)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roc_auc_score", {}),
        ("roc_auc_score", {"max_fpr": 0.4}),
        ("average_precision_score", {}),
        ("roc_curve", {}),
        ("det_curve", {"drop_intermediate": True}),
        ("precision_recall_curve", {"drop_intermediate": True}),
        ("confusion_matrix_at_thresholds", {}),
    ],
)
@seeded
@given(samples(st.integers(0, 1), EIGHTHS))
@UNDEFINED
def test_ranking(name, options, data):
    y, _, weight = data
    if name == "det_curve" or "max_fpr" in options:
        assume(set(y[weight > 0]) == set(y))  # Documented differences, tested below.
    agree(name, *data, **options)


@pytest.mark.parametrize("weight", [[0, 1], [1, 0]])
def test_a_class_of_no_weight(weight):
    with pytest.warns(jm.UndefinedMetricWarning):
        assert np.isnan(jm.roc_auc_score([0, 1], [0, 0], sample_weight=weight, max_fpr=0.4))
    with pytest.raises(ValueError, match="class"):
        jm.det_curve([0, 1], [0, 0], sample_weight=weight)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("precision_recall_fscore_support", {"average": None}),
        ("f1_score", {"average": "macro"}),
        ("precision_score", {"average": "weighted", "zero_division": np.nan}),
        ("jaccard_score", {"average": "micro", "labels": [5, 1]}),
        ("balanced_accuracy_score", {}),
        ("matthews_corrcoef", {}),
        ("cohen_kappa_score", {"weights": "linear"}),
        ("confusion_matrix", {"normalize": "true"}),
    ],
)
@seeded
@given(samples(*[st.sampled_from([-1, 1, 5])] * 2))
@UNDEFINED
def test_labels(name, options, data):
    agree(name, *data, **options)


@pytest.mark.thorough
@seeded
@given(samples(st.integers(0, 1), EIGHTHS))
def test_cost_curves_and_thresholds(data):
    y, s, w = (np.append(x, more) for x, more in zip(data, ([0, 1], [0, 0], [1, 1]), strict=True))
    agree("cost_curve", y, s, w)
    agree("break_even_point", y, s, w)
    agree("best_threshold", y, s, w, cost_matrix=[[0.5, 1], [3, -1]])


@seeded
@given(samples(*[st.integers(0, 2)] * 2))
@UNDEFINED
@pytest.mark.thorough
def test_the_report_reads_as_scikit_learns(data):
    labels = [np.append(x, 0) for x in data[:2]]  # With no hit, scikit-learn prints float supports.
    assert jm.classification_report(*labels) == sk.classification_report(*labels)
