"""The manual's rules about names, one row of its table after another."""

import zlib
from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.streaming import marks
from tests import ways
from tests.ways import close

PROBA = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6], [0.5, 0.3, 0.2]])
BINARY = np.array([0, 0, 1, 1])
RISING = np.array([0.1, 0.2, 0.8, 0.9])


def cases(names, *rows):
    return pytest.mark.parametrize(names, rows, ids=str)


def default_frames(table):
    numbered = pd.DataFrame(table)
    from_one = numbered.rename(columns=lambda i: f"column_{i + 1}")
    as_text = numbered.rename(columns=str)
    return numbered, as_text, pl.DataFrame(table, orient="row"), from_one, pa.table(as_text)


def test_default_names_are_not_classes_that_are_digits():
    truth = [str(i) for i in range(11)]
    proba = 0.01 + 0.89 * (np.array(truth)[:, None] == np.unique(truth))
    for frame in default_frames(proba):
        close(jm.log_loss(truth, frame), -np.log(0.9))


def test_default_names_are_not_another_tables():
    named = pd.DataFrame([[1, 10]], columns=["y1", "y0"])
    for frame in default_frames(np.array([[1, 10]])):
        assert jm.mean_absolute_error(frame, named) == jm.mean_absolute_error(named, frame) == 0


def test_a_lone_column_with_a_default_name():
    for frame in default_frames(RISING[:, None]):
        assert jm.roc_auc_score(BINARY, frame) == jm.roc_auc_score(BINARY.astype(str), frame) == 1
    for name in 0, np.int64(0), "0", "column_0":
        assert jm.roc_auc_score(BINARY, pd.Series(RISING, name=name)) == 1


def test_a_report_takes_default_names_for_one_models_columns():
    for frame in default_frames(np.c_[1 - RISING, RISING]):
        assert [x.value for x in jm.evaluate(jm.roc_auc_score, BINARY, frame).entries] == [1]


@cases(
    ("truth", "names"),
    (["New York", "Rome"], ["P(rome)", "P(new_york)"]),
    (["not_spam", "spam"], ["Spam", "Not Spam"]),
    (["cat", "dog"], ["probadog", "probacat"]),
    (["a", "A"], ["p_A", "p_a"]),
    (["<=50K", ">50K"], [">50K score", "<=50K score"]),
    ([-1, -2], ["p_-2", "p_-1"]),
    ([10, 11], ["p11", "p10"]),
)
def test_columns_against_classes(truth, names):
    close(jm.log_loss(truth, pd.DataFrame([[0.1, 0.9], [0.9, 0.1]], columns=names)), -np.log(0.9))


def test_an_absent_class_keeps_its_columns_spelling():
    proba = pd.DataFrame([[0.2, 0.8]], columns=["p_Cow", "p_Cat"])
    recall = jm.recall_score(["Cat"], y_proba=proba, labels=["Cat", "Cow"], average="micro")
    assert recall == 1


BY_POSITION, BY_NAME = 0, 9


@cases(
    ("true_names", "names", "error"),
    (["lag_2", "lag_1"], ["out_1", "out_2"], None),
    (["lag_2_x", "lag_1_x"], ["out_1_x", "out_2_x"], None),
    (["true_a", "true_b"], ["pred_b", "pred_c"], None),
    ([0, 1], [1, 0], None),
    (["1", "0"], ["0", "1"], None),
    (["lag_1", "lag_2"], ["out_1", "out_2"], BY_POSITION),
    (["lag_7", "lag_1"], ["out_1", "out_2"], BY_POSITION),
    (["lag_2", "lag_1"], ["pred_lag_1", "pred_lag_2"], BY_NAME),
    (["true_h2", "true_h1"], ["pred_h1", "pred_h2"], BY_NAME),
    ([2024, 2023], ["p_2023", "p_2024"], BY_NAME),
    ([0.1, 0.9], ["0.9", "0.1"], BY_NAME),
    (["true New York", "true Rome"], ["rome_pred", "new_york_pred"], BY_NAME),
)
def test_columns_against_another_tables(true_names, names, error):
    truth, guess = (pd.DataFrame([[1, 10]], columns=x) for x in (true_names, names))
    if error is None:
        with pytest.raises(ValueError, match="The columns of"):
            jm.mean_absolute_error(truth, guess)
    else:
        assert jm.mean_absolute_error(truth, guess) == error


@pytest.mark.parametrize(
    "way", [ways.direct, pytest.param(ways.streamed, marks=pytest.mark.thorough)]
)
def test_an_options_numbered_names_do_not_reorder_unnamed_outputs(way):
    def error(truth, weights):
        return way(partial(jm.mean_absolute_error, multioutput=weights), truth, [[0, 0]])

    weights = pd.Series({"h1": 1.0, "h0": 0.0})
    with pytest.raises(ValueError, match="to_numpy"):
        error([[1, 10]], weights)
    assert error([[1, 10]], weights.to_numpy()) == 1
    assert error(pd.DataFrame({"h0": [10], "h1": [1]}), weights) == 1


@pytest.mark.thorough
def test_an_options_index_counts_however_long_it_is():
    names = [f"c{i}" for i in range(5000)]
    truth = pd.DataFrame(np.arange(5000.0)[None], columns=names)
    weights = pd.Series(np.arange(5000) == 0, names[::-1], float)
    assert jm.mean_absolute_error(truth, 0 * truth, multioutput=weights) == 4999


@cases(
    ("names", "stored"),
    (("P_Cat", "P_Dog"), ("cat", "dog")),
    (("New York", "San_Jose"), ("new york", "san_jose")),
    (("y1_true", "y2_true"), (1, 2)),
    (("max", "min"), ("max", "min")),
    ((0.5, 2.0), (0.5, 2.0)),
)
def test_a_stream_hashes_names_as_stored_states_have_them(names, stored):
    digest = zlib.crc32(repr(stored).encode()) % (2**29 - 2) + 1
    assert marks.of_names([Schema(columns=names)]).tolist() == [4 * digest, 0, 0]


def in_a_report(truth, column):
    models = {f"model {i}": column for i in range(17)}
    return jm.evaluate(jm.roc_auc_score, truth, models).entries[-1].value


def on_a_leaderboard(truth, column):
    board = jm.leaderboard({"auc": jm.roc_auc_score}, truth, {"m": column}, key=0, n_resamples=8)
    return board["m"]["auc"].value


def in_a_stream(truth, column):
    return jm.stream(jm.roc_auc_score, capacity=64).update(truth, column).compute(host=True)


def beside_jax(truth, column):
    return jm.roc_auc_score(jnp.asarray(truth), column)


@pytest.mark.parametrize(
    "route",
    [
        jm.roc_auc_score,
        *(
            pytest.param(x, marks=pytest.mark.thorough)
            for x in (in_a_report, on_a_leaderboard, in_a_stream, beside_jax)
        ),
    ],
    ids=lambda route: route.__name__,
)
def test_one_class_against_the_rest(route):
    rng = np.random.default_rng(0)
    for classes in map(np.array, ([0, 1, 2], [-1.0, 0.0], ["a", "b"], ["0", "1"], [False, True])):
        truth = rng.choice(classes, 40)
        proba = rng.dirichlet(np.ones(len(classes)), 40)
        frame = pd.DataFrame(proba, columns=classes)
        for label, scores in zip(classes, proba.T, strict=True):
            named = frame[label], pl.Series(str(label), scores), pl.Series(f"proba_{label}", scores)
            for column in named:
                close(route(truth == label, column), sk.roc_auc_score(truth == label, scores))


def test_class_zero_against_the_rest():
    frame = pd.DataFrame(PROBA, columns=np.arange(3))
    assert jm.roc_auc_score(np.array([0, 1, 2, 0]) == 0, frame[np.int64(0)]) == 1


@cases(
    ("classes", "name", "pos_label", "auc"),
    (["New York", "Rome"], "p_new_york", None, 0),
    (["7", "9"], "7", None, 0),
    (["y", "z"], "y_score", None, 1),
    (["y", "z"], "proba_y", None, 0),
    (["a", "b"], "model_a", None, 1),
    ([0, 1], "prob_0", None, None),
    ([0, 1], "p0", None, None),
    ([0, 1], "class 0", None, None),
    ([0, 1], "proba_0", 1, None),
    ([0, 1], "proba_1", 0, None),
    ([1, 2], "proba_1", None, None),
    ([2, 3], 2, None, None),
    (["0", "1"], "proba_0", None, None),
    (["no", "yes"], "proba_0", None, None),
    ([0, 1], "proba_0", 0, 0),
    ([1, 2], "proba_1", 1, 0),
    ([0, 1], "proba_1", None, 1),
    ([1, 2], "proba_2", None, 1),
    ([False, True], "proba_0", None, 1),
    ([0, 1], "pred_0", None, 1),
    ([0, 1], "fold_0", None, 1),
    ([0, 1], "proba_30", None, 1),
)
def test_the_name_of_one_column(classes, name, pos_label, auc):
    column = pd.Series(RISING, name=name)
    call = partial(jm.roc_auc_score, np.take(classes, BINARY), column, pos_label=pos_label)
    if auc is None:
        with pytest.raises(ValueError, match="may count classes, folds or models"):
            call()
    else:
        assert call() == auc


def test_a_frame_of_predicted_labels_holds_models():
    frame = pd.DataFrame({"model_a": ["a", "b"], "model_b": ["a", "a"]})
    assert [x.value for x in jm.evaluate(jm.accuracy_score, ["a", "b"], frame).entries] == [1, 0.5]


@cases(
    ("names", "mean", "scale"),
    (("forecast", "VAR_se"), None, None),
    (("forecast", "my_var_model"), None, None),
    (("mean", "pred_log_std"), None, None),
    (("mu", "sigma2"), None, None),
    (("std", "sd"), None, None),
    (("VAR_mean", "VAR_std"), 1, 4),
    (("mean", "mean_se"), 1, 4),
    (("forecast", "covariate"), 1, 4),
    (("y_mean_pred", "y_var_pred"), 1, 2),
    (("predStd", "forecast"), 4, 1),
)
def test_the_roles_of_a_normal_forecast(names, mean, scale):
    forecast = pd.Series([1.0], name=names[0]), pl.Series(names[1], [4.0])
    if mean is None:
        with pytest.raises(ValueError, match="parts are called"):
            jm.gaussian_nll_loss([0.0], forecast)
    else:
        want = (mean / scale) ** 2 / 2 + np.log(scale * np.sqrt(2 * np.pi))
        close(jm.gaussian_nll_loss([0.0], forecast), want)


@cases("names", ("ARIMA-hi-90", "ARIMA-lo-90"), ("mean_ci_upper", "mean_ci_lower"), ("95%", "5%"))
def test_the_ends_of_an_interval(names):
    assert jm.interval_coverage([1.0], pd.DataFrame([[2.0, 0.0]], columns=names)) == 1


@cases("names", ("days_to_death", "dead"), ("time", "is_not_censored"), ("event", "status"))
def test_the_roles_of_a_survival_time_must_not_conflict(names):
    with pytest.raises(ValueError, match="unclear"):
        jm.concordance_index(pd.DataFrame([[3, 1], [5, 0]], columns=names), [1, 0])


@cases("name", "ridge_0.1", "lgb_q50", "v0.1", "top_10%", "p2", 5, "q90")
def test_a_name_that_says_more_is_no_quantile(name):
    close(jm.mean_pinball_loss([1.0], pd.Series([0.0], name=name), alpha=0.9), 0.9)


@cases(
    ("names", "loss"),
    (["pred_q90", "pred_q10"], 0.3),
    ([90, 10], 0.3),
    (["ridge_0.5", "ridge_10"], 2.7),
    (["q1", "q2"], 2.7),
    ([2, 4], 2.7),
    (["ridge_0.9", "ridge_0.1"], None),
    (["25%", "75%"], None),
)
def test_the_names_of_several_quantiles(names, loss):
    call = partial(jm.mean_pinball_loss, [5.0], pd.DataFrame([[8.0, 2.0]], columns=names))
    if loss is None:
        with pytest.raises(ValueError, match="asks for the quantiles"):
            call(alpha=[0.1, 0.9])
    else:
        close(call(alpha=[0.1, 0.9]), loss)
