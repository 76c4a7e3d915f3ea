"""Bootstrap, DeLong and the leaderboard."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm
from jaxmetrics.resampling import parallel
from jaxmetrics.uncertainty import confidence_set
from tests import oracles

J = jnp.asarray
RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 300)
GOOD, POOR = (np.round(8 * (RNG.normal(size=300) + gain * Y)) / 8 for gain in (2, 0.5))
X = RNG.random(300)
mean = partial(jm.bootstrap, jm.mean_absolute_error, key=0)


def test_the_error_of_a_mean_is_the_textbook_one():
    result = mean(0 * X, X, n_resamples=4000, confidence_level=0.9)
    assert result.standard_error == pytest.approx(stats.sem(X), rel=0.04)
    assert_allclose(result[1:3], stats.norm.interval(0.9, X.mean(), stats.sem(X)), atol=0.002)
    assert type(result.value) is float and result.num_valid == 4000


@pytest.mark.thorough
@pytest.mark.optimised
@pytest.mark.exhaustive
def test_both_columns_jit_and_dicts_share_their_resamples():
    metrics = {"auc": jm.roc_auc_score, "mae": jm.mean_absolute_error}
    on_host = jm.bootstrap(metrics, Y, GOOD, key=0)
    assert_allclose(on_host["mae"], mean(Y, GOOD), rtol=1e-12)
    traced = jax.jit(jax.vmap(lambda s: jm.bootstrap(metrics, Y, s, key=jax.random.key(0))))(
        J([GOOD, POOR])
    )
    for name in metrics:
        assert_allclose(np.array(traced[name])[:, 0], on_host[name], rtol=1e-4)
    assert mean(Y, GOOD, key=1) != mean(Y, GOOD)


@pytest.mark.parametrize("how", [{}, {"clusters": np.arange(300) // 7}, {"stratify": Y}], ids=list)
@pytest.mark.thorough
def test_masking_rows_is_dropping_them(how):
    where = X > 0.3
    dropped = mean(Y[where], GOOD[where], **{k: v[where] for k, v in how.items()})
    for hold in np.asarray, J:
        assert_allclose(
            mean(Y, hold(np.where(where, GOOD, np.nan)), where=where, **how), dropped, rtol=1e-4
        )


@pytest.mark.thorough
def test_clusters_and_sequences_stay_together():
    plain, names = mean(0 * X, X), np.char.zfill(np.arange(300).astype(str), 3)
    order = RNG.permutation(900)
    copies = X.repeat(3)[order]
    assert_allclose(mean(0 * copies, copies, clusters=names.repeat(3)[order]), plain)
    tokens = X[:, None].repeat(3, axis=1)
    for hold in np.asarray, J:
        assert_allclose(mean(0 * tokens, hold(tokens), sample_ndim=2), plain, rtol=1e-4)


@pytest.mark.thorough
def test_strata_keep_their_sizes():
    assert_allclose(
        mean(Y, 0 * Y, stratify=True, method="percentile")[:4], [Y.mean()] * 3 + [0], atol=1e-15
    )
    assert mean(Y, 0 * Y, stratify=Y, clusters=2 * (np.arange(300) // 30) + Y).standard_error > 0
    with pytest.raises(ValueError, match="within one stratum"):
        mean(Y, X, stratify=Y, clusters=np.arange(300) // 30)


def test_undefined_resamples_are_left_out_and_counted():
    y = np.arange(300) == 0
    result = jm.bootstrap(jm.roc_auc_score, y, X, key=0)
    assert result.num_valid == pytest.approx(1000 * (1 - (299 / 300) ** 300), abs=50)
    assert result.low < result.value < result.high


@pytest.mark.thorough
def test_groups():
    groups = np.arange(300) % 2 * 2
    by_group = jm.grouped(jm.roc_auc_score, num_groups=3)
    result = jm.bootstrap(by_group, Y, GOOD, groups=groups, key=0)
    for g in 0, 2:
        alone = jm.delong(Y[groups == g], GOOD[groups == g])
        assert result.value[g] == pytest.approx(alone.value)
        assert result.standard_error[g] == pytest.approx(alone.standard_error, rel=0.1)
    assert np.isnan(result.low[1]) and result.num_valid.tolist() == [1000, 0, 1000]


def test_compare_is_paired():
    textbook = partial(jm.compare, key=0, method="percentile")
    result = textbook(jm.mean_absolute_error, 0 * X, X + 0.001, X)
    assert_allclose(result, [0.001, 0.001, 0.001, 2 / 1001])
    assert textbook(jm.roc_auc_score, Y, GOOD, 2 * GOOD) == (0, 0, 0, 1)
    near = GOOD + RNG.normal(0, 0.4, 300)
    ours, normal = jm.compare(jm.roc_auc_score, Y, GOOD, near, key=0), jm.delong_test(Y, GOOD, near)
    assert_allclose(ours[:3], normal[:3], atol=0.003)


@pytest.mark.thorough
def test_refusals():
    for cause, call in {
        "confidence_level must be": partial(mean, Y, X, confidence_level=95),
        "n_resamples must be": partial(mean, Y, X, n_resamples=1),
        "one id for each": partial(mean, Y, X, clusters=[1, 2]),
        "y_pred holds NaN": partial(mean, Y, X * np.nan),
        "nothing to resample": partial(mean, Y, X, clusters=0 * Y),
        "key must be": partial(mean, Y, X, key=None),
        "Model b.*same number": partial(jm.compare, jm.r2_score, Y, X, X[1:], key=0),
        "its area instead": partial(jm.bootstrap, jm.roc_curve, Y, X, key=0),
        "different classes": partial(
            jm.compare, partial(jm.f1_score, average=None), [0, 0], [0, 1], [0, 2], key=0
        ),
        "above 0 and below 1": partial(jm.delong, Y, X, confidence_level=1),
    }.items():
        with pytest.raises((ValueError, TypeError), match=cause):
            call()
    assert np.isnan(mean(J(Y), X * np.nan)[:4]).all()


@pytest.mark.thorough
@pytest.mark.parametrize("weight", [None, X])
@pytest.mark.parametrize("hold", [np.asarray, J])
def test_delong_test_is_its_quadratic_definition(hold, weight):
    other = np.round(GOOD + 2 * POOR)
    a, b = (oracles.beats(s[Y == 1], s[Y == 0]) for s in (GOOD, other))
    gap, error = oracles.delong_of_pairs(a - b, Y, weight)
    want = gap, *stats.norm.interval(0.95, gap, error), 2 * stats.norm.sf(abs(gap) / error)
    test = partial(jm.delong_test, Y, hold(GOOD), sample_weight=weight, method="wald")
    got = test(other)
    assert_allclose(got, want, rtol=1e-10 if hold is np.asarray else 1e-4)
    assert test(2 * GOOD) == (0, 0, 0, 1)


MODELS = {"poor": POOR, "<b>good</b> & $x$\n": GOOD, "twin": GOOD + X / 2 - 0.25, "chance": X}
METRICS = {"auc": jm.roc_auc_score, "ap": jm.average_precision_score}


@pytest.mark.thorough
def test_leaderboard(monkeypatch):
    monkeypatch.setattr(parallel, "COUNT_BYTES", 3_000_000)
    shares = []
    board = jm.leaderboard(METRICS, Y, MODELS, key=0, progress=shares.append)
    assert shares == sorted(shares) and shares[-1] == 1
    assert list(board.models) == sorted(MODELS, key=lambda m: -sk.roc_auc_score(Y, MODELS[m]))
    assert board.tied_with_best == board.models[:2]
    for model, score in MODELS.items():
        assert_allclose(
            board[model]["ap"], jm.bootstrap(METRICS["ap"], Y, score, key=0), rtol=1e-12
        )
    assert board.pvalues[board.models[1]] == pytest.approx(
        jm.delong_test(Y, *(MODELS[m] for m in board.models[:2])).pvalue, abs=0.05
    )

    lines = str(board).splitlines()
    assert len(lines) == 7 and len({line.index("[") for line in lines[1:5]}) == 1
    page = board._repr_html_()
    assert "<b>" not in page and "&lt;b&gt;good&lt;/b&gt; &amp;" in page
    frame = board.to_pandas()
    assert (
        frame.loc["poor", "ap_low"] == board["poor"]["ap"].low and frame.tied_with_best.sum() == 2
    )


def test_holm():
    assert_allclose(confidence_set.holm(np.array([0.04, 0.01, 0.6, 0.03])), [0.09, 0.04, 0.6, 0.09])


@pytest.mark.thorough
def test_a_leaderboard_of_losses_from_probabilities(capsys):
    models = {name: J(1 / (1 + np.exp(1 - s))) for name, s in (("poor", POOR), ("good", GOOD))}
    metrics = {"loss": jm.log_loss, "accuracy": jm.accuracy_score}
    board = jm.leaderboard(metrics, Y, models, key=0, form="y_proba", progress=True)
    assert board.models == ("good", "poor") and "100%" in capsys.readouterr().err
    assert board["good"]["accuracy"].value == pytest.approx(sk.accuracy_score(Y, GOOD > 1))
    for cause, call in {
        "Model 'short'.*same number": (metrics, Y, {"short": X[1:]}),
        "Model 'nan'.*NaN": (jm.r2_score, Y, {"fine": X, "nan": X * np.nan}),
        "higher is better": (jm.confusion_matrix, Y, {"a": Y}),
        "one number": (partial(jm.f1_score, average=None), Y, {"a": Y}),
    }.items():
        with pytest.raises(ValueError, match=cause):
            jm.leaderboard(*call, key=0)
