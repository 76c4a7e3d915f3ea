"""Data that could be read in two ways give the meant result, or a message that names the cause."""

from collections import namedtuple
from decimal import Decimal
from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
import xarray as xr

import jaxmetrics as jm
from tests.resolver import resolved

FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
FRAUD, CHANCE = ["fraud", "ok", "ok", "fraud"], np.array([0.9, 0.1, 0.2, 0.8])
RISK = pd.Series([3.0, 2, 1])
PAIRED = RISK.set_axis(pd.MultiIndex.from_arrays([["a", "a", "b"], [1, 2, 1]], names=["id", "day"]))


@FRAMES
def test_the_parts_of_a_forecast_are_matched_by_name(frame):
    def in_order(metric, columns):
        return resolved(metric, [5], frame(columns)).arrays.y_pred.ravel().tolist()

    for scale, mean in ("scale", "mean"), ("pred_std", "pred"):
        assert in_order(jm.crps_normal, {scale: [0.1], mean: [1.0]}) == [1, 0.1]
    pinball = partial(jm.mean_pinball_loss, alpha=[0.1, 0.9])
    for high, low in ("0.9", "0.1"), ("q90", "q10"):
        assert in_order(pinball, {high: [8.0], low: [2.0]}) == [2, 8]
    assert in_order(jm.interval_coverage, {"upper": [2], "lower": [0]}) == [0, 2]


def test_the_parts_of_a_forecast_in_a_whole_call():
    at_the_mean = 0.1 * (2**0.5 - 1) / np.pi**0.5
    swapped = pl.DataFrame({"scale": [0.1, 0.1], "mean": [1.0, 2]})
    assert jm.crps_normal([1, 2], swapped) == pytest.approx(at_the_mean)


@FRAMES
def test_probabilities_without_a_truth_are_matched_by_name(frame):
    proba = frame({"1": [0.1, 0.9], "0": [0.9, 0.1]})
    assert jm.bayes_decision(proba, cost_matrix=[[0, 1], [1, 0]]).tolist() == [0, 1]


def test_a_history_of_other_series_is_refused():
    truth, history = pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [0, 1], "c": [0, 1]})
    with pytest.raises(ValueError, match="columns of y_train"):
        jm.mean_absolute_scaled_error(truth, truth, y_train=history)


def test_dimensions_in_different_orders_are_refused():
    grid = xr.DataArray([[1.0, 2], [3, 4]], dims=["time", "site"], coords={"site": ["a", "b"]})
    with pytest.raises(ValueError, match="one order"):
        jm.mean_absolute_error(grid, grid.T)
    assert jm.mean_absolute_error(grid, grid.sel(site=["b", "a"])) == 0


@pytest.mark.parametrize("names", [("dog", "bird"), ("dog_proba", "proba_cat"), ("p_cat", "p_cow")])
def test_scores_whose_names_match_in_part_are_refused(names):
    with pytest.raises(ValueError, match="only in part"):
        resolved(jm.log_loss, ["cat", "dog"], pd.DataFrame(np.full((2, 2), 0.5), columns=names))


def test_unsorted_labels_need_named_columns():
    y, proba, labels = ["a", "b"], [[0.2, 0.8], [0.9, 0.1]], ["b", "a"]
    for metric in jm.log_loss, jm.hinge_loss, jm.confusion_matrix:
        with pytest.raises(ValueError, match="not sorted"):
            resolved(partial(metric, labels=labels), y, y_proba=proba)
    named = pd.DataFrame(proba, columns=labels)
    assert jm.confusion_matrix(y, y_proba=named, labels=labels).tolist() == [[1, 0], [0, 1]]


def test_labels_that_differ_only_in_case_or_spaces():
    for call in (
        lambda: jm.accuracy_score(["a", "b"], ["a ", "b"]),
        lambda: jm.f1_score(["Spam", "Spam"], ["Spam", "Spam"], pos_label="spam"),
        lambda: jm.recall_score(["a", "b"], ["a", "b"], labels=["A"], average=None),
    ):
        with pytest.raises(ValueError, match="only in case or spaces"):
            call()
    assert jm.accuracy_score(["a", "A"], ["a", "a"]) == 0.5
    assert jm.accuracy_score(pd.Categorical(["a", "a"], ["a", "A"]), ["a", "A"]) == 0.5


@pytest.mark.parametrize(
    ("metric", "names"),
    [
        (jm.crps_normal, ("mean", "log_std")),
        (jm.crps_normal, ("low", "high")),
        (jm.interval_coverage, ("mean", "std")),
        (partial(jm.interval_score, alpha=0.1), ("q10", "q90")),
    ],
)
def test_parts_that_are_named_for_something_else(metric, names):
    with pytest.raises(ValueError, match="called"):
        resolved(metric, [1.0], pd.DataFrame([[1.0, 2.0]], columns=names))


def test_a_variance_in_a_tuple():
    normal = namedtuple("normal", "variance mean")(jnp.array([4.0]), jnp.array([5.0]))
    for forecast in normal, (pd.Series([5], name="mu"), pl.Series("pred_var", [4])):
        assert jm.gaussian_nll_loss([5], forecast) == pytest.approx(np.log(8 * np.pi) / 2)


@FRAMES
def test_the_parts_of_a_survival_time_go_by_name(frame):
    time, event, risk = [3, 5, 7], np.array([1, 0, 1]), [0.9, 0.1, 0.5]
    for columns in (
        {"status": event, "days": time},
        {"is_censored": 1 - event, "time_to_event": time},
        {"a": event == 1, "b": time},
    ):
        parts = resolved(jm.concordance_index, frame(columns), risk).arrays.y_true
        assert [part.tolist() for part in parts] == [time, event.tolist()]
    with pytest.raises(ValueError, match="unclear"):
        resolved(jm.concordance_index, frame({"time": time, "cens": event}), risk)


@pytest.mark.thorough
def test_the_parts_of_a_survival_time_in_a_whole_call():
    truth = pd.DataFrame({"is_censored": [0, 1, 0], "time_to_event": [3, 5, 7]})
    assert jm.concordance_index(truth, [0.9, 0.1, 0.5]) == 1
    with pytest.raises(ValueError, match="unclear"):
        jm.concordance_index(truth.set_axis(["cens", "time"], axis=1), [0.9, 0.1, 0.5])


@pytest.mark.parametrize(
    "call",
    [
        lambda: jm.concordance_index((RISK, RISK > 0), RISK[::-1]),
        lambda: jm.concordance_index((RISK, (RISK > 0)[::-1]), [1, 2, 3]),
        lambda: jm.evaluate(jm.max_error, [1, 2, 3], RISK, by=RISK[::-1]),
        lambda: jm.evaluate(jm.max_error, [1, 2, 3], {"a": RISK, "b": RISK[::-1]}),
        lambda: jm.evaluate(sk.max_error, RISK, RISK[::-1]),
        lambda: jm.auc(RISK, RISK[::-1]),
        lambda: jm.mcnemar_test([1, 2, 3], RISK, RISK[::-1]),
        lambda: jm.delong_test([0, 1, 1], RISK, RISK[::-1]),
        lambda: jm.curve_dominance([0, 1, 1], RISK, RISK[::-1]),
        lambda: jm.max_error(xr.DataArray(RISK), xr.DataArray(RISK[::-1])),
        lambda: jm.max_error(PAIRED, PAIRED[::-1].swaplevel()),
    ],
)
def test_any_two_shuffled_indexes_are_refused(call):
    with pytest.raises(ValueError, match="same labels in another order"):
        call()


def test_another_function_is_not_told_what_the_column_is():
    metrics = {"auc": sk.roc_auc_score, "f1": partial(jm.f1_score, pos_label="fraud")}
    with pytest.raises(ValueError, match="roc_auc_score is no jaxmetrics metric"):
        jm.evaluate(metrics, FRAUD, CHANCE, form="y_proba")
    with pytest.raises(ValueError, match="takes no logits"):
        jm.evaluate(sk.brier_score_loss, [1, 0, 0, 1], CHANCE, form="logits")


@pytest.mark.thorough
def test_delong_takes_the_positive_class():
    assert jm.delong(FRAUD, CHANCE, pos_label="fraud").value == 1
    assert jm.delong_test(FRAUD, CHANCE, -CHANCE, pos_label="fraud").difference == 1
    named = [pd.Series(x, name="fraud") for x in (CHANCE, 1 - CHANCE)]
    assert jm.delong_test(FRAUD, *named, form="y_proba").difference == 1
    assert jm.curve_dominance(FRAUD, *named, curve="roc") == 1
    assert jm.mcnemar_test(FRAUD, *named, form="y_proba").difference == 1
    assert jm.mcnemar_test(FRAUD, CHANCE, 1 - CHANCE, form="y_proba", pos_label="fraud")[0] == 1


def test_a_history_is_differenced_before_it_is_rounded():
    steps, truth, guess = 25 * np.arange(8), jnp.array([1, 2]), jnp.array([2, 3])
    for history in jnp.asarray(1_700_000_000 + steps), 1.7e9 + steps, 2**60 + steps:
        got = jm.mean_absolute_scaled_error(truth, guess, y_train=history)
        assert got == pytest.approx(0.04)


def test_huge_decimals_stay_apart():
    assert jm.accuracy_score([Decimal(2**60), Decimal(1)], [Decimal(2**60 + 1), Decimal(1)]) == 0.5


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        (pd.to_timedelta([1, 2], "D"), "Divide durations"),
        (np.array([1, 2], "m8[D]"), "Divide durations"),
        (pd.Series(["a", ["b"]]), "not a rectangular array"),
        ([np.ma.array([1.0], mask=[0]), np.ma.array([99.0], mask=[1])], "where="),
    ],
)
def test_unusable_values_are_named(truth, cause):
    with pytest.raises(ValueError, match=cause):
        jm.mean_absolute_error(truth, [1, 1])


def test_refusals_of_the_reader_in_a_whole_call():
    with pytest.raises(ValueError, match="called"):
        jm.crps_normal([1.0], pd.DataFrame({"mean": [1.0], "log_std": [2.0]}))
    with pytest.raises(ValueError, match="only in part"):
        jm.log_loss(["cat", "dog"], pd.DataFrame(np.full((2, 2), 0.5), columns=["dog", "bird"]))
    with pytest.raises(ValueError, match="not sorted"):
        jm.log_loss(["a", "b"], y_proba=np.full((2, 2), 0.5), labels=["b", "a"])


def test_an_item_that_is_no_column():
    with pytest.raises(ValueError, match="not all columns"):
        jm.hit_rate_at_k([0, 1, -100], np.eye(3), k=1)
    with pytest.raises(ValueError, match="not all columns"):
        jm.hit_rate_at_k([1, 2, 3], np.eye(3), k=1)


def test_what_is_not_taken_for_a_long_table():
    column = np.c_[[1.0, 0]]
    with pytest.raises(ValueError, match="list of one item"):
        jm.grouped(jm.hit_rate_at_k)(column, column, groups=["a", "a"], k=1)
    with pytest.raises(ValueError, match="capacity="):
        jm.stream(jm.grouped(jm.ndcg_score, num_groups=2)).update([1, 0], [1, 2], groups=[0, 0])


@pytest.mark.parametrize("put", [np.asarray, jnp.asarray])
def test_a_ranking_of_one_label(put):
    y, score = put([[1], [0]]), put([[0.3], [0.1]])
    assert jm.coverage_error(y, score) == 0.5 and jm.label_ranking_loss(y, score) == 0
    assert jm.label_ranking_average_precision_score(y, score) == 1
