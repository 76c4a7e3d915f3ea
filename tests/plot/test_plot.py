"""What the pictures draw."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm
from jaxmetrics.plot.canvas import PIXEL_COLUMNS, thinned
from tests.ways import UNDEFINED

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


def test_curves_take_a_label_a_style_and_a_frame_of_models(ax):
    frame = pl.DataFrame({"a": MODELS["_a"], "b": 1 - MODELS["_a"]})
    jm.plot.roc(Y, frame, ax=ax, label="test", lw=3, ds="steps", color="red")
    assert [x.split(" (")[0] for x in legend(ax)] == ["test, a", "test, b", "Chance"]
    line = ax.lines[1]
    assert (line.get_linewidth(), line.get_drawstyle(), line.get_color()) == (3, "steps", "red")
    assert_allclose(line.get_data(), sk.roc_curve(Y, 1 - MODELS["_a"])[:2])
    with pytest.raises(TypeError, match="band=True"):
        jm.plot.roc(Y, frame, ax=ax, n_resamples=9)


def test_multiclass_scores_give_a_curve_for_each_class_by_name(ax):
    names = ["low", "mid", "high"]
    y, scores = RNG.choice(names, 100), pd.DataFrame(RNG.random((100, 3)), columns=names)
    jm.plot.roc(y, scores, ax=ax)
    want = [f"{x} (AUC = {sk.roc_auc_score(y == x, scores[x]):.3f})" for x in sorted(names)]
    assert legend(ax) == [*want, "Chance"]


@pytest.mark.thorough
def test_a_band_is_the_bootstrap_of_the_curves_height(ax):
    """With two distinct scores the ROC curve runs straight from (0, recall) to (1, 1)."""
    score = Y * (np.arange(100) % 2) * 1.0
    jm.plot.roc(Y, score, ax=ax, band=True, key=1, n_resamples=200, method="percentile")
    x, y = ax.collections[0].get_paths()[0].vertices.T
    recall = jm.bootstrap(jm.recall_score, Y, score, key=1, n_resamples=200, method="percentile")
    for end, edge in (recall.low, np.min), (recall.high, np.max):
        assert_allclose([edge(y[x == at]) for at in x], end + (1 - end) * x)


def test_gain(ax):
    jm.plot.gain([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9], ax=ax)
    assert_allclose(ax.lines[0].get_data(), [[0, 0.25, 0.5, 0.75, 1], [0, 0.5, 0.5, 1, 1]])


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
    assert [text.get_text() for text in ax.texts] == ["2", "2"]


def test_calibration_of_rare_events(ax):
    proba = np.sort(0.003 * RNG.exponential(size=4000))
    y = RNG.random(4000) < proba
    jm.plot.calibration(y, proba, ax=ax)
    assert_allclose(ax.lines[0].get_data(), [x.reshape(10, -1).mean(1) for x in (proba, y)])
    assert ax.get_xlim() == ax.get_ylim() and ax.get_xlim()[1] < 0.1
    wilson = stats.binomtest(y[-400:].sum(), 400).proportion_ci(method="wilson")
    assert_allclose(ax.collections[0].get_segments()[-1][:, 1], wilson, rtol=1e-6)
    assert legend(ax)[0] == "Model (rows a bin: 400)" and not ax.texts


def test_calibration_counts_rows_and_not_weights(ax):
    y, proba = np.r_[np.arange(100) < 10, np.arange(10) < 9], np.repeat([0.1, 0.9], [100, 10])
    jm.plot.calibration(y, proba, sample_weight=np.repeat([1, 20], [100, 10]), ax=ax)
    wilson = stats.binomtest(9, 10).proportion_ci(method="wilson")
    assert_allclose(ax.collections[0].get_segments()[-1][:, 1], wilson, rtol=1e-6)
    assert [text.get_text() for text in ax.texts] == ["100", "10"]


def test_calibration_counts_follow_the_name_of_their_model(ax):
    jm.plot.calibration([0, 1, 1, 1], [0.1, 0.9, 0.9, 0.9], label="old", color="k", ax=ax)
    jm.plot.calibration([0, 1, 1, 1], [0.1, 0.1, 0.1, 0.9], label="new", color="k", ax=ax)
    assert legend(ax) == ["old (rows a bin: 1, 3)", "new (rows a bin: 3, 1)", "Calibrated"]
    assert not ax.texts


def test_the_legend_of_many_calibration_curves_lies_beside_them():
    models = {("net", i): [0.1, 0.9, 0.9, 0.9] for i in range(30)}
    ax = jm.plot.calibration([0, 1, 1, 1], models)
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    assert legend(ax)[:-1] == [f"net, {i} (rows a bin: 1 to 3)" for i in range(30)]
    box = ax.get_legend().get_window_extent()
    assert not box.overlaps(ax.bbox)
    assert ax.figure.bbox.contains(*box.min) and ax.figure.bbox.contains(*box.max)


def test_display_labels(ax):
    jm.plot.confusion_matrix([0, 1], [0, 0], display_labels=pd.Index(["well", "ill"]), ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["well", "ill"]
    with pytest.raises(ValueError, match="1 names, for 2 classes"):
        jm.plot.confusion_matrix([0, 1], [0, 0], display_labels=["well"], ax=ax)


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


@pytest.mark.parametrize("num_models", [1, 3, 50])
@pytest.mark.parametrize("height_inches", [None, 3])
def test_a_leaderboards_legend_covers_no_interval_or_label(num_models, height_inches):
    interval = jm.Interval(0.5, 0, 1, 1, 9)
    intervals = {f"a long name {i}": {"a long metric": interval} for i in range(num_models)}
    pvalues = {model: float(i == 0) for i, model in enumerate(intervals)}
    users_ax = plt.subplots(figsize=(4, height_inches))[1] if height_inches else None
    ax = jm.plot.leaderboard(jm.Leaderboard(intervals, pvalues, 0.95), ax=users_ax)
    title = ax.set_title("A title")
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    box = ax.get_legend().get_window_extent()
    _, first_row = ax.transData.transform((0, 0))
    assert box.y0 > first_row
    labels = [title, *ax.get_yticklabels(), *ax.texts]
    assert not any(box.overlaps(label.get_window_extent()) for label in labels)


def test_a_long_leaderboard_shows_the_top(ax):
    intervals = {i: {"x": jm.Interval(-i, -i - 1, 1 - i, 1, 9)} for i in range(2000)}
    board = jm.Leaderboard(intervals, {i: 1.0 * (i < 3) for i in intervals}, 0.95)
    new_ax = jm.plot.leaderboard(board)
    plt.close(new_ax.figure)
    assert len(new_ax.get_yticks()) == 40 and new_ax.figure.get_figheight() < 12
    jm.plot.leaderboard(board, top=2, ax=ax)
    assert [x.get_text() for x in ax.get_yticklabels()] == ["0", "1"]
    assert ax.texts[0].get_text() == "1,998 of 2,000 models left out, 1 tied with the best."


@UNDEFINED
def test_report(ax):
    by = np.where(np.arange(100) == np.argmin(Y), "$lone", "rest")
    report = jm.evaluate(jm.roc_auc_score, Y, MODELS, by=by, key=0)
    jm.plot.report(report, ax=ax)
    assert [x.get_text() for x in ax.get_yticklabels()] == [r"\$lone (n = 1)", "rest (n = 99)"]
    *marks, notes = (x.get_text() for x in ax.texts)
    assert marks == ["undefined (1)", "*", "undefined (1)"] and legend(ax)[0] == "_a"
    assert notes.startswith("* The best") and "\n(1) " in notes and "one class" in notes
    cell = report.entries[1]
    assert_allclose(ax.collections[0].get_segments()[1][:, 0], [cell.low, cell.high])
    with pytest.raises(ValueError, match="metric must be one of"):
        jm.plot.report(report, metric="f1", ax=ax)


def test_critical_difference_joins_the_models_that_do_not_differ(ax):
    """Four models that keep their order on 14 data sets: only neighbours are within 1.25."""
    ranking = jm.rank_models(np.tile([1, 2, 3, 4], (14, 1)), higher_is_better=False)
    jm.plot.critical_difference(ranking, ax=ax)
    bars = [line.get_xdata() for line in ax.lines if line.get_linewidth() > 3]
    assert np.round(bars).tolist() == [[1, 2], [2, 3], [3, 4]]
    assert ax.texts[-1].get_text() == "critical difference 1.25"


def test_thinning_keeps_the_extremes_of_every_column():
    x, y = np.linspace(1, 0, 10**6), RNG.random(10**6)
    few_x, few_y = thinned(x, y)
    assert len(few_x) <= 4 * (PIXEL_COLUMNS + 1) and (few_x[0], few_x[-1]) == (1, 0)
    for extreme in np.max, np.min:
        for column in 0, 77, PIXEL_COLUMNS - 1:
            assert extreme(few_y[few_x * PIXEL_COLUMNS // 1 == column]) == extreme(
                y[x * PIXEL_COLUMNS // 1 == column]
            )


def test_curves_by_segment(ax):
    by, kept, weight = np.arange(100) % 2, np.arange(100) >= 10, np.arange(100.0)
    models = {"a": MODELS["_a"], "b": 1 - MODELS["_a"]}
    jm.plot.roc(Y, models, by={"site": by}, where=kept, sample_weight=weight, ax=ax)
    assert legend(ax)[:4] == [
        f"{name}, site {i} (AUC = {area:.3f})"
        for i in (0, 1)
        for rows in [kept & (by == i)]
        for name, x in models.items()
        for area in [sk.roc_auc_score(Y[rows], x[rows], sample_weight=weight[rows])]
    ]
    looks = [(x.get_color(), x.get_linestyle()) for x in ax.lines[:4]]
    assert looks == [("C0", "-"), ("C0", "--"), ("C1", "-"), ("C1", "--")]
    with pytest.raises(ValueError, match="another order"):
        jm.plot.roc(pd.Series(Y), models, by=pd.Series(by)[::-1], ax=ax)
    with pytest.raises(ValueError, match="there are 100 rows"):
        jm.plot.gain(Y, models, by=by[1:], ax=ax)


def test_calibration_by_segment(ax):
    jm.plot.calibration([0, 1, 1, 1], [0.5] * 4, by=["x", "x", None, None], ax=ax)
    assert [x.get_ydata().tolist() for x in ax.lines[:2]] == [[0.5], [1]]
    assert legend(ax)[:2] == ["x (rows a bin: 2)", "group (null) (rows a bin: 2)"]
