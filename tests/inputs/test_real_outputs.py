"""Names and layouts as models and their libraries give them, and further remedies."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxmetrics as jm
from jaxmetrics.statistics.cells import MAX_SMOOTH_ROWS
from tests.ways import close

J, thorough = jnp.asarray, pytest.mark.thorough
BINARY = np.array([0, 0, 1, 1])
RISING = np.array([0.1, 0.2, 0.8, 0.9])
UNCLEAR_NUMBER = "may count classes, folds or models"


def cases(names, *rows):
    return pytest.mark.parametrize(names, rows, ids=str)


def test_a_column_called_one_beside_classes_from_one():
    truth = BINARY + 1
    proba = pd.DataFrame(np.c_[1 - RISING, RISING], columns=[1, 2])
    for column in proba[1], proba[1].rename("1"):
        with pytest.raises(ValueError, match=UNCLEAR_NUMBER):
            jm.roc_auc_score(truth, column)
        assert jm.roc_auc_score(truth == 1, column) == 1
        assert jm.roc_auc_score(truth, column, pos_label=1) == 1
    for classes in [0, 1], [-1, 1], [2, 3], ["no", "yes"], ["0", "1"]:
        assert jm.roc_auc_score(np.take(classes, BINARY), pd.Series(RISING, name=1)) == 1


@cases(("name", "pos_label"), ("label_0_proba", None), (1, 0))
def test_a_number_that_is_not_the_positive_class(name, pos_label):
    with pytest.raises(ValueError, match=UNCLEAR_NUMBER):
        jm.roc_auc_score(BINARY, pd.Series(RISING, name=name), pos_label=pos_label)


def test_classes_whose_punctuation_was_rewritten():
    proba = pd.DataFrame([[0.1, 0.9], [0.9, 0.1]], columns=["sci.fi", "rom.com"])
    with pytest.raises(ValueError, match="only in part"):
        jm.log_loss(["rom-com", "sci-fi"], proba)
    close(jm.log_loss(["rom-com", "sci-fi"], proba[["rom.com", "sci.fi"]]), -np.log(0.9))


@cases(
    ("names", "mean", "scale"),
    (("predicted_mean", "mean_se"), 1, 4),
    (("means", "variances"), 1, 2),
    (("stds", "means"), 4, 1),
    (("mu", "sigma²"), 1, 2),
)
def test_the_parts_of_a_normal_forecast(names, mean, scale):
    forecast = pd.Series([1.0], name=names[0]), pd.Series([4.0], name=names[1])
    want = (mean / scale) ** 2 / 2 + np.log(scale * np.sqrt(2 * np.pi))
    close(jm.gaussian_nll_loss([0.0], forecast), want)


@cases("names", ("observed_time", "event"), ("time_to_failure", "failed"))
def test_a_time_that_is_called_after_its_event(names):
    assert jm.concordance_index(pd.DataFrame([[3, 1], [5, 0]], columns=names), [1, 0]) == 1


def test_quantiles_with_a_suffix():
    def loss(*names):
        forecast = pd.DataFrame([[8.0, 2.0]], columns=names)
        return jm.mean_pinball_loss([5.0], forecast, alpha=[0.1, 0.9])

    close(loss("q90_pred", "q10_pred"), 0.3)
    close(loss("model-q-90", "model-q-10"), 0.3)
    for names in ("q25_pred", "q75_pred"), ("90th", "10th"):
        with pytest.raises(ValueError, match="asks for the quantiles"):
            loss(*names)


@cases("names", ("upper_95%", "lower_95%"), ("upper 95% CI", "lower 95% CI"))
def test_the_level_of_an_interval_is_no_quantile(names):
    assert jm.interval_coverage([1.0], pd.DataFrame([[2.0, 0.0]], columns=names)) == 1


def test_a_number_for_each_group_is_no_past():
    by_store = jm.grouped(jm.mean_absolute_scaled_error)
    call = partial(by_store, [1.0], [3.0], groups=["store_1"])
    for index in pd.Index, pd.CategoricalIndex:
        scales = pd.Series([1, 3], index(["store_1", "store_2"]))
        with pytest.raises(ValueError, match="holds names, such as 'store_1'"):
            call(y_train=scales)
    assert call(y_train={"store_1": [1, 3]}) == {"store_1": 1}
    assert call(y_train=scales.to_numpy()) == {"store_1": 1}


@cases("index", ["12/1/23", "1/1/24"], ["Q4 2023", "Q1 2024"], ["week 9", "week 10"])
def test_time_as_text(index):
    assert jm.mean_absolute_scaled_error([1.0], [3.0], y_train=pd.Series([1, 3], index)) == 1


@cases("shape", (1000, 3), (4, 1000, 3))
def test_time_first_with_an_odd_number_of_channels(shape):
    with pytest.raises(ValueError, match="channels seem to come last"):
        jm.signal_noise_ratio(np.ones(shape), np.ones(shape))


def test_named_pixels_are_no_samples():
    each = partial(jm.peak_signal_noise_ratio, data_range=1, average="samples")
    truth = xr.DataArray(np.zeros((2, 2)), dims=["y", "x"])
    guess = np.array([[0.2, 0], [0, 0]])
    with pytest.raises(ValueError, match="only part of an image"):
        each(truth, guess)
    close(each(truth, guess, sample_ndim=0), 20)
    close(each(truth.expand_dims("image"), guess[None]), 20)


def test_a_frame_of_ids_is_padded_with_nan():
    guess = pd.DataFrame([[1, 3], [1, None]])
    close(jm.word_error_rate(pd.DataFrame([[1, 2, 3], [1, None, None]]), guess), 1 / 4)
    with pytest.raises(ValueError, match="y_true holds"):
        jm.word_error_rate(pd.DataFrame([[1, None, 3], [1, None, None]]), guess)


@thorough
def test_the_remedy_for_a_rate_of_nothing():
    with pytest.warns(jm.UndefinedMetricWarning, match="zero_division="):
        assert jm.precision_score(BINARY, 0 * BINARY) == 0
    assert jm.precision_score(BINARY, 0 * BINARY, zero_division=0) == 0
    assert jm.precision_score(BINARY, 0 * BINARY, zero_division=1) == 1


@thorough
def test_the_remedies_for_too_many_smooth_rows():
    truth = np.arange(MAX_SMOOTH_ROWS + 2) % 2
    scores = np.log(3) * truth
    smooth = jm.smooth(jm.roc_auc_score, temperature=1)
    with pytest.raises(ValueError, match="smaller batches, or for an AUC pairwise_auc_loss"):
        smooth(truth, scores)
    close(smooth(truth[:4], scores[:4]), 3 / 4)
    close(jm.pairwise_auc_loss(truth, scores, margin=2), (2 - np.log(3)) ** 2)


@thorough
def test_the_remedies_for_an_unclear_column():
    auc = jm.checked(jm.roc_auc_score)
    truth = J(BINARY + 1)
    with pytest.raises(ValueError, match="telling which class"):
        auc(truth, y_proba=J(np.c_[1 - RISING, RISING]), pos_label=1)
    assert auc(truth - 1, y_proba=J(np.c_[1 - RISING, RISING]), pos_label=0) == 1
    assert auc(truth, J(1 - RISING), pos_label=1) == 1
    assert auc(truth, y_proba=J(1 - RISING), pos_label=1) == 1


@thorough
def test_the_remedy_for_a_dict_after_arrays():
    empty = jm.stream(jm.summary.mean)
    with pytest.raises(ValueError, match="Give it a dict every time"):
        empty.update(1.0).update({"loss": 3.0}).compute(host=True)
    assert empty.update({"loss": 1.0}).update({"loss": 3.0}).compute(host=True) == {"loss": 2}
