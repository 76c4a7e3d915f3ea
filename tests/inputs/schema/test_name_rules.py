"""The manual's rules about names, one row of its table after another.

A table of cases asks the reader alone. Beside it, one whole call shows that each route obeys it.
"""

import zlib
from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.metrics as sk
from scipy import stats

import jaxmetrics as jm
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.streaming import marks
from tests import ways
from tests.resolver import resolved
from tests.ways import close

PROBA = np.array([[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6], [0.5, 0.3, 0.2]])
BINARY = np.array([0, 0, 1, 1])
RISING = np.array([0.1, 0.2, 0.8, 0.9])
TWO_QUANTILES = partial(jm.mean_pinball_loss, alpha=[0.1, 0.9])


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
        schema, arrays, _ = resolved(jm.log_loss, truth, frame)
        assert schema.classes == tuple(sorted(truth))
        assert arrays.y_pred.tolist() == proba.tolist()
    close(jm.log_loss(truth, frame), -np.log(0.9))


def test_default_names_are_not_another_tables():
    named = pd.DataFrame([[1, 10]], columns=["y1", "y0"])
    for frame in default_frames(np.array([[1, 10]])):
        for pair in (frame, named), (named, frame):
            arrays = resolved(jm.mean_absolute_error, *pair).arrays
            assert arrays.y_true.tolist() == arrays.y_pred.tolist() == [[1, 10]]
    assert jm.mean_absolute_error(frame, named) == 0


def test_a_lone_column_with_a_default_name():
    def assert_is_for_the_greater_class(truth, column):
        schema, arrays, _ = resolved(jm.roc_auc_score, truth, column)
        assert (schema.column_class, schema.positive) == (None, max(truth))
        assert arrays.y_pred.tolist() == RISING.tolist()

    for frame in default_frames(RISING[:, None]):
        assert_is_for_the_greater_class(BINARY, frame)
        assert_is_for_the_greater_class(BINARY.astype(str), frame)
    for name in 0, np.int64(0), "0", "column_0":
        assert_is_for_the_greater_class(BINARY, pd.Series(RISING, name=name))
    assert jm.roc_auc_score(BINARY, pd.Series(RISING, name=0)) == 1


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
    proba = pd.DataFrame([[0.1, 0.9], [0.9, 0.1]], columns=names)
    schema, arrays, _ = resolved(jm.log_loss, truth, proba)
    assert schema.classes == tuple(sorted(truth))
    assert arrays.y_pred[[0, 1], arrays.y_true.astype(int)].tolist() == [0.9, 0.9]


@ways.ALL
def test_columns_against_classes_in_a_whole_call(way):
    proba = pd.DataFrame([[0.1, 0.9], [0.9, 0.1]], columns=["P(rome)", "P(new_york)"])
    truth = ["New York", "Rome"]
    close(way(jm.log_loss, truth, proba, stream={"classes": truth}), -np.log(0.9))


def test_an_absent_class_keeps_its_columns_spelling():
    proba = pd.DataFrame([[0.2, 0.8]], columns=["p_Cow", "p_Cat"])
    recall = jm.recall_score(["Cat"], y_proba=proba, labels=["Cat", "Cow"], average="micro")
    assert recall == 1


BY_POSITION = [[1, 10]]
BY_NAME = [[10, 1]]


@cases(
    ("true_names", "names", "columns"),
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
def test_columns_against_another_tables(true_names, names, columns):
    truth, guess = (pd.DataFrame([[1, 10]], columns=x) for x in (true_names, names))
    if columns is None:
        with pytest.raises(ValueError, match="The columns of"):
            resolved(jm.mean_absolute_error, truth, guess)
    else:
        arrays = resolved(jm.mean_absolute_error, truth, guess).arrays
        assert (arrays.y_true.tolist(), arrays.y_pred.tolist()) == ([[1, 10]], columns)


@ways.ALL
def test_columns_against_another_tables_in_a_whole_call(way):
    error = partial(way, jm.mean_absolute_error, stream={"num_outputs": 2})
    truth = pd.DataFrame([[1, 10]] * 2, columns=["lag_2", "lag_1"])
    close(error(truth, truth.set_axis(["pred_lag_1", "pred_lag_2"], axis=1)), 9)
    with pytest.raises(ValueError, match="The columns of"):
        error(truth, truth.set_axis(["out_1", "out_2"], axis=1))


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
    ("classes", "name", "pos_label", "place"),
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
def test_the_name_of_one_column(classes, name, pos_label, place):
    """`place` is that of the column's class among the two, or None if the name is refused."""
    metric = partial(jm.roc_auc_score, pos_label=pos_label)
    read = partial(resolved, metric, np.take(classes, BINARY), pd.Series(RISING, name=name))
    if place is None:
        with pytest.raises(ValueError, match="may count classes, folds or models"):
            read()
    else:
        schema, arrays, kind = read()
        assert schema.positive == classes[place]
        assert schema.column_class in (None, classes[place])
        assert (kind.pos_label, arrays.y_true.tolist()) == (place, BINARY.tolist())


@ways.ANY_LABELS
def test_the_name_of_one_column_in_a_whole_call(way):
    truth = np.take(["New York", "Rome"], BINARY)
    close(way(jm.roc_auc_score, truth, pd.Series(RISING, name="p_new_york")), 0)
    with pytest.raises(ValueError, match="may count classes, folds or models"):
        way(jm.roc_auc_score, BINARY, pd.Series(RISING, name="prob_0"))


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
            resolved(jm.gaussian_nll_loss, [0.0], forecast)
    else:
        parts = resolved(jm.gaussian_nll_loss, [0.0], forecast).arrays.y_pred
        assert [part.item() for part in parts] == [mean, scale]


@ways.ALL
def test_the_roles_of_a_normal_forecast_in_a_whole_call(way):
    forecast = pd.Series([4.0, 4.0], name="y_var_pred"), pl.Series("y_mean_pred", [1.0, 1.0])
    close(way(jm.gaussian_nll_loss, [0.0, 0.0], forecast), -stats.norm.logpdf(0, loc=1, scale=2))


@cases("names", ("ARIMA-hi-90", "ARIMA-lo-90"), ("mean_ci_upper", "mean_ci_lower"), ("95%", "5%"))
def test_the_ends_of_an_interval(names):
    arrays = resolved(jm.interval_coverage, [1.0], pd.DataFrame([[2.0, 0.0]], columns=names)).arrays
    assert arrays.y_pred.ravel().tolist() == [0, 2]


@ways.ALL
def test_the_ends_of_an_interval_in_a_whole_call(way):
    ends = pd.DataFrame({"ARIMA-hi-90": [2.0, 2.0], "ARIMA-lo-90": [0.0, 0.0]})
    close(way(jm.interval_coverage, [1.0, 5.0], ends), 0.5)


@cases("names", ("days_to_death", "dead"), ("time", "is_not_censored"), ("event", "status"))
def test_the_roles_of_a_survival_time_must_not_conflict(names):
    with pytest.raises(ValueError, match="unclear"):
        resolved(jm.concordance_index, pd.DataFrame([[3, 1], [5, 0]], columns=names), [1, 0])


@cases("name", "ridge_0.1", "lgb_q50", "v0.1", "top_10%", "p2", 5, "q90")
def test_a_name_that_says_more_is_no_quantile(name):
    metric = partial(jm.mean_pinball_loss, alpha=0.9)
    assert resolved(metric, [1.0], pd.Series([0.0], name=name)).arrays.y_pred.item() == 0


@cases(
    ("names", "quantiles"),
    (["pred_q90", "pred_q10"], [2, 8]),
    ([90, 10], [2, 8]),
    (["ridge_0.5", "ridge_10"], [8, 2]),
    (["q1", "q2"], [8, 2]),
    ([2, 4], [8, 2]),
    (["ridge_0.9", "ridge_0.1"], None),
    (["25%", "75%"], None),
)
def test_the_names_of_several_quantiles(names, quantiles):
    read = partial(resolved, TWO_QUANTILES, [5.0], pd.DataFrame([[8.0, 2.0]], columns=names))
    if quantiles is None:
        with pytest.raises(ValueError, match="asks for the quantiles"):
            read()
    else:
        assert read().arrays.y_pred.ravel().tolist() == quantiles


@ways.ALL
def test_the_names_of_quantiles_in_a_whole_call(way):
    quantiles = pd.DataFrame({"pred_q90": [8.0, 8.0], "pred_q10": [2.0, 2.0]})
    close(way(TWO_QUANTILES, [5.0, 5.0], quantiles), 0.3)


def test_a_name_that_says_more_in_a_whole_call():
    close(jm.mean_pinball_loss([1.0], pd.Series([0.0], name="ridge_0.1"), alpha=0.9), 0.9)
