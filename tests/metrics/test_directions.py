"""`higher_is_better` says which way a good prediction beats a bad one."""

import numpy as np
import pytest

import jaxmetrics as jm
from tests.matrix import CASES, METRICS, each

# These give a curve, a table, a threshold or an interval, or are best at some middle value.
NO_DIRECTION = """best_threshold calibration_curve class_likelihood_ratios
classification_report confusion_matrix confusion_matrix_at_thresholds cost_curve delong det_curve
gain_curve homogeneity_completeness_v_measure pair_confusion_matrix
interval_coverage metric_at_thresholds multilabel_confusion_matrix precision_recall_curve
precision_recall_fscore_support roc_curve threshold_at"""


def test_only_results_that_cannot_be_ranked_have_no_direction():
    assert {k for k, fn in METRICS.items() if fn.higher_is_better is None} == {
        *NO_DIRECTION.split()
    }


@each([x for x in CASES if METRICS[x.name].higher_is_better is not None], sampled=True)
def test_a_good_prediction_beats_a_bad_one(case):
    y_true, good = case.data(rows=240)
    bad = np.random.default_rng(5).permutation(good)  # The same values, for the wrong rows.
    if case.name == "bayes_risk":  # It takes no truth, and rewards certainty.
        good = np.eye(case.classes)[y_true]
    if case.name == "frechet_distance":
        good, bad = case.options["reference"], good
    if case.name == "pass_at_k":
        bad = good * bad
    if "calibration" in case.name:  # Those would be about as well calibrated.
        good, bad = (np.eye(case.classes)[x] for x in (y_true, (y_true + 1) % case.classes))
        good, bad = (x[:, 1] if case.layout == "binary" else x for x in (good, bad))
    lead = case(y_true, good) - case(y_true, bad)
    assert lead > 0 if METRICS[case.name].higher_is_better is True else lead < 0


@pytest.mark.parametrize("metric", [jm.f1_score, jm.hamming_loss])
def test_a_transformed_metric_keeps_its_direction(metric):
    for transformed in jm.smooth(metric), jm.grouped(metric, average="macro"):
        assert transformed.higher_is_better is (metric is jm.f1_score)
