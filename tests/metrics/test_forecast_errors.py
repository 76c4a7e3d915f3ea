"""Forecasts and rank statistics, in the shapes and containers in which they come."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scoringrules
import sklearn.metrics as sk
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm

RNG = np.random.default_rng(0)
Y, MEAN, SCALE = RNG.normal(size=50), RNG.normal(size=50), 0.1 + RNG.random(50)
FRAMES = pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame])


def test_crps_of_an_ensemble():
    assert jm.crps_ensemble([1, 4], [[0, 1, 3], [2, 2, 5]]) == pytest.approx(2 / 3)
    assert jm.crps_ensemble([1, 4], [[0], [7]]) == 2


@pytest.mark.parametrize("shape", [(6, 2, 5), pytest.param((3, 300), marks=pytest.mark.thorough)])
def test_crps_of_several_series_and_of_many_members(shape):
    y, members = RNG.normal(size=shape[:-1]), RNG.normal(size=shape).round(1)
    want = scoringrules.crps_ensemble(y, members, estimator="nrg").mean(0)
    assert_allclose(jm.crps_ensemble(y, members, multioutput="raw_values"), want)


@FRAMES
def test_forecasts_of_two_columns(hold):
    frame = hold({"mean": MEAN, "scale": SCALE, "high": MEAN + SCALE})
    normal, bounds = (frame["mean"], frame["scale"]), (frame["mean"], frame["high"])
    assert_allclose(jm.crps_normal(Y, normal), scoringrules.crps_normal(Y, MEAN, SCALE).mean())
    want = scoringrules.interval_score(Y, MEAN, MEAN + SCALE, 0.2).mean()
    assert_allclose(jm.interval_score(Y, bounds, alpha=0.2), want)
    assert jm.interval_coverage(Y, bounds) == np.mean((MEAN <= Y) & (Y <= MEAN + SCALE))


def test_impossible_forecasts_are_refused():
    for call in (
        partial(jm.crps_normal, Y, (MEAN, -SCALE)),
        partial(jm.interval_coverage, Y, (MEAN, MEAN - SCALE)),
        partial(jm.interval_score, Y, (MEAN, MEAN + SCALE), alpha=90),
        partial(jm.mean_pinball_loss, Y, np.zeros((50, 2)), alpha=[0.1, 0.5, 0.9]),
    ):
        with pytest.raises(ValueError):
            call()


@FRAMES
def test_a_column_for_each_quantile(hold):
    levels = 0.1, 0.5, 0.9
    frame = hold({str(a): MEAN + SCALE * stats.norm.ppf(a) for a in levels})
    want = [sk.mean_pinball_loss(Y, frame[str(a)], alpha=a) for a in levels]
    assert_allclose(jm.mean_pinball_loss(Y, frame, alpha=levels, multioutput="raw_values"), want)


@FRAMES
def test_scaled_errors_match_series_by_name_and_skip_gaps_in_the_history(hold):
    """Over two steps north changes by 2 and 4, and south, which starts late, by 10."""
    train = hold({"south": [None, 10.0, 50, 20], "north": [1.0, 2, 3, 6]})
    y, guess = (
        hold({"north": [7, 9], "south": [30, 40]}),
        hold({"south": [35, 45], "north": [7, 3]}),
    )
    options = {"y_train": train, "season": 2, "multioutput": "raw_values"}
    assert_allclose(jm.mean_absolute_scaled_error(y, guess, **options), [1, 0.5])
    assert_allclose(jm.root_mean_squared_scaled_error(y, guess, **options), [1.8**0.5, 0.5])


def test_a_history_that_cannot_scale():
    mase = partial(jm.mean_absolute_scaled_error, [7, 9], [8, 8])
    with pytest.warns(jm.UndefinedMetricWarning, match="never changes"):
        assert np.isnan(mase(y_train=[2, 2, 2]))
    with pytest.raises(ValueError, match="more than season=3"):
        mase(y_train=[1, 3, 5], season=3)
    with pytest.raises(ValueError, match="shape of the outputs"):
        mase(y_train=np.ones((3, 2)))


@pytest.mark.thorough
def test_kendall_tau_with_ties_in_both():
    for n in 2, 129, 3000:
        x = np.arange(n) % 40 * 1.0
        y = (x + 9 * RNG.normal(size=n)).round()
        assert jm.kendall_tau(x, y) == pytest.approx(stats.kendalltau(x, y).statistic)
    with pytest.warns(jm.UndefinedMetricWarning):
        assert np.isnan(jm.kendall_tau([1.0, 1], [1.0, 2]))


@FRAMES
def test_the_concordance_index_is_its_definition_over_pairs(hold):
    time, event, risk = RNG.integers(0, 9, 300), RNG.random(300) < 0.6, RNG.integers(0, 20, 300)
    first = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    want = (1 + np.sign(risk[:, None] - risk))[first].mean() / 2
    frame = hold({"time": time, "event": event, "risk": risk})
    got = jm.concordance_index((frame["time"], frame["event"]), frame["risk"])
    assert got == pytest.approx(want)
    with pytest.warns(jm.UndefinedMetricWarning, match="No pair"):
        assert np.isnan(jm.concordance_index((time, event & False), risk))


@pytest.mark.thorough
def test_a_pair_of_arrays_is_one_model_in_a_report():
    models = {"narrow": (MEAN, SCALE), "wide": (MEAN, 3 * SCALE)}
    report = jm.evaluate(jm.crps_normal, Y, models, by=Y > 0, key=0)
    scores = [scoringrules.crps_normal(Y, *x) for x in models.values()]
    want = [x[part].mean() for x in scores for part in (Y <= 0, Y > 0)]
    assert_allclose([x.value for x in report.entries], want)
    assert all(x.low < x.value < x.high for x in report.entries)


@pytest.mark.thorough
@pytest.mark.optimised
@pytest.mark.exhaustive
def test_survival_data_in_a_report():
    time, event, half = SCALE, Y > -0.5, np.arange(50) < 25
    report = jm.evaluate(jm.concordance_index, (time, event), MEAN, by=half, key=0)
    want = [jm.concordance_index((time[x], event[x]), MEAN[x]) for x in (~half, half)]
    assert_allclose([x.value for x in report.entries], want)
