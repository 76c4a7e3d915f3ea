"""What the pictures draw."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose

import jaxmetrics as jm
from jaxmetrics.plot.canvas import COLUMNS, thinned

plt.switch_backend("agg")
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 100)
MODELS = {"_a": (RNG.random(100) + Y / 2) / 2, r"$\bad{$": RNG.random(100)}


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()  # This is where a name read as mathematics would fail.
    plt.close(figure)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_roc(ax):
    assert jm.plot.roc(Y, MODELS, ax=ax) is ax
    assert_allclose(ax.lines[0].get_data(), sk.roc_curve(Y, MODELS["_a"])[:2])
    assert legend(ax)[::2] == [f"_a (AUC = {sk.roc_auc_score(Y, MODELS['_a']):.3f})", "Chance"]
    jm.plot.roc(Y, MODELS["_a"], ax=ax)
    assert legend(ax).count("Chance") == 1


def test_precision_recall(ax):
    jm.plot.precision_recall(Y, MODELS["_a"], ax=ax)
    assert legend(ax) == [
        f"AP = {sk.average_precision_score(Y, MODELS['_a']):.3f}",
        f"Chance ({Y.mean():.3f})",
    ]


def test_cost_curve(ax):
    jm.plot.cost_curve([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], ax=ax)
    assert legend(ax) == ["area = 0.125", "Chance"]


def test_calibration(ax):
    jm.plot.calibration([0, 1, 1, 1], [0.25, 0.25, 1.0, 1.0], ax=ax)
    assert_allclose(ax.lines[0].get_data(), [[0.25, 1], [0.5, 1]])


def test_confusion_matrix(ax):
    jm.plot.confusion_matrix(["a", "a", "$b"], ["a", "$b", "$b"], ax=ax)
    assert [text.get_text() for text in ax.texts] == ["1", "0", "1", "1"]
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"\$b", "a"]


def test_residuals(ax):
    jm.plot.residuals([1, 5, np.nan], [2, 3, 0], where=[True, True, False], ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), [[2, -1], [3, 2]])


def test_bias_variance(ax):
    jm.plot.bias_variance({1: jm.BiasVariance(3, 2, 1, 0), 4: jm.BiasVariance(5, 1, 4, 0)}, ax=ax)
    assert legend(ax) == ["Loss", "Bias", "Variance"]
    assert_allclose(ax.lines[2].get_data(), [[1, 4], [1, 4]])


def test_leaderboard(ax):
    board = jm.leaderboard(jm.roc_auc_score, Y, MODELS, key=0)
    jm.plot.leaderboard(board, ax=ax)
    assert_allclose(ax.collections[0].get_segments()[0][:, 0], board["_a"]["roc_auc_score"][1:3])


def test_thinning_keeps_the_extremes_of_every_column():
    x, y = np.linspace(1, 0, 10**6), RNG.random(10**6)
    few_x, few_y = thinned(x, y)
    assert len(few_x) <= 4 * (COLUMNS + 1) and (few_x[0], few_x[-1]) == (1, 0)
    for extreme in np.max, np.min:
        for column in 0, 77, COLUMNS - 1:
            assert extreme(few_y[few_x * COLUMNS // 1 == column]) == extreme(
                y[x * COLUMNS // 1 == column]
            )
