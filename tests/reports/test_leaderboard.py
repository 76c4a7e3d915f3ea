"""The leaderboard's verdict, models that are set aside, and resamples that are undefined."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm
from jaxmetrics.uncertainty.confidence_set import confidence_set_pvalues
from tests.ways import SET_ASIDE, UNDEFINED

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 200)
PROBA = {"poor": RNG.random(200), "good": (RNG.random(200) + Y) / 2}
METRICS = {"auc": jm.roc_auc_score, "ap": jm.average_precision_score}


@pytest.mark.parametrize("count", [2, 5, 20, pytest.param(50, marks=pytest.mark.thorough)])
def test_equal_models_are_seldom_called_worse(count):
    """With normal noise the resamples' law is exact, so the rate is 5% but for its own chance."""
    rng, alarms = np.random.default_rng(count), 0
    for _ in range(300):
        values = rng.normal(size=count)
        pvalues = confidence_set_pvalues(values, values + rng.normal(size=(200, count)))
        alarms += pvalues.min() <= 0.05
    low, high = stats.binom.interval(0.999, 300, 0.05)
    assert low <= alarms <= high


def test_the_pvalues_are_those_of_the_studentised_range():
    values = np.array([0.0, -3.5, -1, np.nan])
    pvalues = confidence_set_pvalues(values, values + RNG.normal(size=(40_000, 4)))
    of_three, of_two = stats.studentized_range.sf([3.5, 1], [3, 2], np.inf)
    assert_allclose(pvalues, [1, of_three, of_two, np.nan], atol=0.005)


def test_a_frame_has_a_column_for_each_model():
    board = jm.leaderboard(METRICS, Y, PROBA, key=0)
    assert board.tied_with_best == ("good",) and board.ties == {"ap": ("good",)}
    for hold in pd.DataFrame, pl.DataFrame:
        assert jm.leaderboard(METRICS, Y, hold(PROBA), key=0) == board


@SET_ASIDE
@UNDEFINED
@pytest.mark.thorough
def test_bad_models_can_be_set_aside():
    bad = {"nan": np.where(Y, np.nan, 0.5), "short": Y[1:], "text": Y.astype(str)}
    with pytest.warns(UserWarning, match="set aside"):
        board = jm.leaderboard(METRICS, Y, bad | PROBA, key=0, on_error="skip")
    alone = jm.leaderboard(METRICS, Y, PROBA, key=0)
    assert (board.intervals, board.pvalues) == (alone.intervals, alone.pvalues)
    assert board.skipped.keys() == bad.keys() and "NaN" in board.skipped["nan"]
    with pytest.raises(ValueError, match="NaN"):
        jm.leaderboard(METRICS, Y, bad, key=0, on_error="skip")
    with pytest.raises(ValueError, match="NaN for every model"):
        jm.leaderboard(METRICS, 0 * Y, PROBA, key=0)


@pytest.mark.thorough
def test_a_resample_with_no_positives_is_left_out_unless_zero_division_says_otherwise():
    y = np.arange(200) == 0
    held = pytest.approx(1000 * (1 - (199 / 200) ** 200), abs=50)
    assert jm.bootstrap(jm.recall_score, y, y, key=0, method="percentile") == (1, 1, 1, 0, held)
    board = jm.leaderboard(METRICS, y * 1, {"a": y * 1.0}, key=0, method="percentile")
    assert board["a"]["ap"] == (1, 1, 1, 0, held)
    chosen = jm.bootstrap(
        partial(jm.recall_score, zero_division=0), y, y, key=0, method="percentile"
    )
    assert (chosen.low, chosen.high, chosen.num_valid) == (0, 1, 1000)


@pytest.mark.parametrize("metric", [jm.recall_score, jm.average_precision_score])
@pytest.mark.thorough
def test_a_group_with_no_positives_has_no_interval_and_is_named(metric):
    groups = np.where(np.arange(200) < 50, "clean", "mixed")
    y = Y * (groups == "mixed")
    with pytest.warns(jm.UndefinedMetricWarning, match="Group 'clean'"):
        result = jm.bootstrap(jm.grouped(metric), y, Y, groups=groups, key=0)
    assert np.isnan([result.low["clean"], result.high["clean"]]).all()
    assert result.num_valid == {"clean": 0, "mixed": 1000}


@pytest.mark.thorough
def test_a_model_whose_metric_is_undefined_is_named():
    with pytest.warns(jm.UndefinedMetricWarning, match="Model 'never'"):
        board = jm.leaderboard(jm.precision_score, Y, {"never": 0 * Y, "right": Y}, key=0)
    assert board.tied_with_best == ("right",) and board["never"]["precision_score"].num_valid == 0


def test_all_resampling_functions_take_the_same_keywords():
    def keywords(fn):
        found = inspect.signature(fn).parameters.values()
        return {x.name: x.default for x in found if x.kind == x.KEYWORD_ONLY and x.name != "key"}

    for fn in jm.bootstrap, jm.leaderboard, jm.evaluate:
        assert keywords(jm.compare).items() <= keywords(fn).items()
    assert keywords(jm.leaderboard).items() <= keywords(jm.evaluate).items()


@pytest.mark.thorough
def test_form_threshold_and_progress_mean_the_same_in_each():
    recall, shares = partial(jm.recall_score, pos_label="fraud"), []
    y, how = np.where(Y, "fraud", "ok"), {"form": "y_proba", "threshold": 0.75, "key": 0}
    how["progress"] = shares.append
    good, poor = ((PROBA[name][Y == 1] > 0.75).mean() for name in ("good", "poor"))
    interval = jm.bootstrap(recall, y, PROBA["good"], **how)
    assert interval.value == pytest.approx(good)
    assert jm.compare(recall, y, *PROBA.values(), **how).difference == pytest.approx(poor - good)
    assert_allclose(jm.leaderboard(recall, y, PROBA, **how)["good"]["recall_score"], interval)
    assert shares.count(1) == 3
