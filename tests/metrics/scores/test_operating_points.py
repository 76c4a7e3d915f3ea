"""Operating points at their edges: limits met exactly, ties, and limits that cannot be met."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm

Y, SCORE = [0, 0, 1, 0, 1, 1, 0, 1], [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]


def test_worked_values():
    fns = jm.ks_statistic, partial(jm.recall_at_fpr, fpr=0.3), partial(jm.threshold_at, fpr=0.3)
    assert [f(Y, SCORE) for f in fns] == [0.5, 0.75, 0.5]
    assert jm.equal_error_rate(Y, SCORE) == 0.25 and jm.lift_score(Y, SCORE, fraction=0.5) == 1.5


@pytest.mark.parametrize(
    "limit, best, gain",
    [
        ("fpr", jm.recall_at_fpr, "recall"),
        ("precision", jm.recall_at_precision, "recall"),
        ("recall", jm.precision_at_recall, "precision"),
    ],
)
@pytest.mark.thorough
def test_each_is_the_best_threshold_that_meets_its_limit_and_the_highest_of_equals(
    limit, best, gain
):
    rng = np.random.default_rng(0)
    for _ in range(30):
        y = rng.permutation(20) % 2
        score = rng.integers(0, 7, 20) + y * rng.integers(0, 3, 20)
        points = [
            {"at": t, "fpr": (~y[on] % 2).sum() / 10, "recall": y[on].sum() / 10}
            | {"precision": y[on].mean()}
            for t in np.unique(score)
            for on in [score >= t]
        ]
        for bound in 0.1, 0.3, 0.6, 0.7, 1.0:
            met = [
                x for x in points if (x[limit] <= bound if limit == "fpr" else x[limit] >= bound)
            ]
            want = max([(0, np.inf), *((x[gain], x["at"]) for x in met)])
            got = (f(y, score * 1.0, **{limit: bound}) for f in (best, jm.threshold_at))
            assert tuple(got) == pytest.approx(want)


@pytest.mark.thorough
def test_a_limit_that_is_met_exactly_is_met_in_float32():
    y, score = jnp.array([0] * 7 + [1] + [0] * 3), jnp.arange(11.0)
    assert [jm.recall_at_fpr(y, score, fpr=x) for x in (0.3, 0.2999)] == [1, 0]


def test_strings_and_frames():
    label = np.where(Y, "fraud", "ok")
    for hold in pd.Series, pl.Series:
        assert jm.recall_at_fpr(hold(label), hold(SCORE), fpr=0.3, pos_label="fraud") == 0.75
    with pytest.raises(ValueError, match="pos_label"):
        jm.recall_at_fpr(label, SCORE, fpr=0.3)


def test_ks_is_scipys_whichever_way_the_score_points():
    rng = np.random.default_rng(1)
    y = rng.integers(0, 2, 99)
    for score in (rng.normal(size=99) + y).round(1) * [[1], [-1]]:
        want = stats.ks_2samp(score[y == 1], score[y == 0], method="asymp").statistic
        assert jm.ks_statistic(y, score) == pytest.approx(want)


def test_a_constant_score_is_chance():
    flat = [0.5] * 8
    assert jm.equal_error_rate(Y, flat) == 0.5 and jm.lift_score(Y, flat, fraction=0.5) == 1
    assert jm.recall_at_fpr(Y, flat, fpr=0.3) == 0 and jm.threshold_at(Y, flat, fpr=0.3) == np.inf
    assert_allclose(jm.gain_curve(Y, flat), [[0, 1], [0, 1], [np.inf, 0.5]])


def test_one_class_is_undefined():
    for f in jm.ks_statistic, jm.equal_error_rate, partial(jm.threshold_at, fpr=0.3):
        with pytest.warns(jm.UndefinedMetricWarning, match="one class"):
            assert np.isnan(f([1, 1], [0.1, 0.2]))


def test_limits_are_checked():
    for cause, call in {
        "exactly one": partial(jm.threshold_at, fpr=0.1, recall=0.5),
        "fpr must be": partial(jm.recall_at_fpr, fpr=5),
        "fraction must be": partial(jm.lift_score, fraction=0),
        "recall": jm.precision_at_recall,
    }.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            call(Y, SCORE)


def test_the_rates_of_a_decision():
    decision = np.array(SCORE) > 0.25
    (tn, fp), (fn, tp) = sk.confusion_matrix(Y, decision)
    rates = jm.false_positive_rate, jm.false_negative_rate, jm.negative_predictive_value
    assert [f(Y, decision) for f in rates] == [fp / (fp + tn), fn / (fn + tp), tn / (tn + fn)]


def test_the_calibration_error_in_bins_of_equal_size():
    error = jm.expected_calibration_error(Y, np.divide(SCORE, 10), n_bins=2, strategy="quantile")
    assert error == pytest.approx((0.25 - 0.025 + 0.75 - 0.065) / 2)
