"""The user's own metrics: `derived`, `mean_metric`, `grouped`, and any other function."""

import pickle
from collections import namedtuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxmetrics as jm
from tests.meshes import mesh
from tests.ways import UNDEFINED

J = jnp.asarray
RNG = np.random.default_rng(0)
Y, GUESS, GROUP = RNG.integers(0, 2, 40), RNG.integers(0, 2, 40), np.arange(40) % 3
X, P = np.float32(RNG.gamma(2, size=(2, 40)))
# "auto" would differ, because it knows the range of the library's metrics only.
ALIKE = {"key": 0, "n_resamples": 40, "method": "percentile"}


def least_recall(matrix):
    return (jnp.diag(matrix) / matrix.sum(1)).min()


worst = jm.derived(least_recall, jm.confusion_matrix, higher_is_better=True, name="worst")
ratio = jm.derived(
    jnp.divide, jm.mean_metric(lambda y, p: p, name="spent"), jm.mean_metric(lambda y, p: y)
)


def worst_by_sklearn(y, guess):
    return sk.recall_score(y, guess, average=None).min()


def test_a_derived_metric_is_called_streamed_grouped_and_pickled():
    assert pickle.loads(pickle.dumps(worst))(Y, GUESS) == worst_by_sklearn(Y, GUESS)
    state = jm.stream(worst, num_classes=2).update(J([0, 1]), J([0, 0]))
    assert state.update(J([1, 1]), J([1, 1])).compute() == pytest.approx(2 / 3)
    want = {g: worst_by_sklearn(Y[g == GROUP], GUESS[g == GROUP]) for g in range(3)}
    assert jm.grouped(worst)(Y, GUESS, groups=GROUP) == want


@pytest.mark.thorough
def test_a_ratio_of_sums_under_grad_vmap_and_shard_map():
    assert_allclose(jax.grad(ratio, 1)(J(X), J(P)), np.full(40, 1 / X.sum()), rtol=1e-6)
    halves = X.reshape(2, -1), P.reshape(2, -1)
    assert_allclose(jax.vmap(ratio)(*halves), halves[1].sum(1) / halves[0].sum(1), rtol=1e-6)

    @jax.jit
    @jax.shard_map(mesh=mesh(), in_specs=jax.P("data"), out_specs=jax.P())
    def whole(y, p):
        return jm.stream(ratio).update(y, p, axis_name="data").compute()

    assert whole(X, P) == pytest.approx(P.sum() / X.sum())


@pytest.mark.thorough
def test_a_fairness_gap_has_the_interval_of_its_resamples():
    gap = jm.derived(jnp.ptp, jm.grouped(jm.recall_score, num_groups=3), higher_is_better=False)

    def by_hand(y, guess, groups):
        return np.ptp([sk.recall_score(y[groups == g], guess[groups == g]) for g in range(3)])

    got, want = (
        jm.bootstrap(x, Y, GUESS, groups=GROUP, key=0, n_resamples=60, method="percentile")
        for x in (gap, by_hand)
    )
    assert_allclose(got, want)
    board = jm.leaderboard(gap, Y, {"guess": GUESS, "right": Y}, groups=GROUP, **ALIKE)
    assert board.best == "right"


def test_a_bad_part_spoils_a_derived_metric_whatever_its_formula():
    blind = jm.derived(jnp.nan_to_num, jm.mean_absolute_error)
    assert jnp.isnan(blind(J([0.0]), J([jnp.nan])))
    with pytest.raises(ValueError, match="NaN"):
        blind([0.0], [np.nan])
    with pytest.raises(TypeError, match=r"jax\.numpy"):
        jm.derived(np.sqrt, jm.mean_absolute_error)([0.0], [1.0])
    with pytest.raises(TypeError, match="not a jaxmetrics metric"):
        jm.derived(jnp.sqrt, sk.mean_absolute_error)


@pytest.mark.parametrize("pack", [tuple, lambda x: dict(enumerate(x))], ids=["tuple", "dict"])
def test_a_mean_metric_takes_a_pytree(pack):
    nll = jm.mean_metric(lambda y, p: -jax.scipy.stats.norm.logpdf(y, p[0], p[1]))
    want = -stats.norm.logpdf(X, P, P / 2).mean()
    assert nll(X, pack([P, P / 2])) == pytest.approx(want)
    assert jm.stream(nll).update(J(X), pack([J(P), J(P) / 2])).compute() == pytest.approx(want)


def test_a_mean_metric_takes_tokens_against_logits():
    @jm.mean_metric
    def chance(tokens, logits):
        return jnp.take_along_axis(jax.nn.softmax(logits), tokens[..., None], -1)[..., 0]

    tokens, z = np.array([[0, 2, -100], [1, 1, 3]]), RNG.normal(size=(2, 3, 4))
    where = tokens >= 0
    want = special.softmax(z, -1)[where][np.arange(5), tokens[where]].mean()
    z[~where] = np.nan
    assert chance(tokens, z, where=where) == pytest.approx(want)
    value, slope = jax.value_and_grad(chance, 1)(tokens, J(z), where=where, sample_ndim=2)
    assert value == pytest.approx(want) and np.isfinite(slope).all()


def test_a_formula_sees_no_padding():
    relative = jm.mean_metric(lambda y, p: p / y.mean())
    y, p = np.array([2.0, 3, 4]), np.ones(3)
    for got in relative(y, p), relative(J(y), J(p)), jm.stream(relative).update(y, p).compute():
        assert got == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "formula",
    [
        lambda y, p: p / y.mean(),
        lambda y, p: p / jnp.median(y),
        lambda y, p: p / (y @ y),
        lambda y, p: jnp.cumsum(p),
    ],
)
def test_a_formula_that_would_see_absent_rows_is_refused(formula):
    metric, ones = jm.mean_metric(formula), np.ones(3)
    with pytest.raises(ValueError, match="from itself alone"):
        metric(ones, ones, where=[True, True, False])
    with pytest.raises(ValueError, match="from itself alone"):
        jm.grouped(metric)(ones, ones, groups=[0, 0, 1])


def test_lambdas_are_told_apart_by_name_in_stored_states():
    a, b = (jm.stream(jm.mean_metric(lambda y, p: p, name=name)) for name in "ab")
    with pytest.raises(ValueError, match="other names"):
        b.from_state_dict(a.to_state_dict())
    for anonymous in jm.mean_metric(lambda y, p: p), ratio:
        with pytest.raises(ValueError, match="name="):
            jm.stream(anonymous).update([1.0], [2.0]).to_state_dict()


@UNDEFINED
@pytest.mark.thorough
def test_an_average_leaves_out_the_groups_in_which_the_metric_is_undefined():
    y, s, users = [0, 1, 0, 1, 1, 1], [0.1, 0.9, 0.8, 0.3, 0.5, 0.2], list("aabbca")
    assert jm.grouped(jm.roc_auc_score, average="macro")(y[:5], s[:5], groups=users[:5]) == 0.5
    assert jm.grouped(jm.roc_auc_score, average="weighted")(y, s, groups=users) == 0.6
    assert jm.grouped(jm.recall_score, average="macro")([1, 0], [1, 0], groups=["a", "b"]) == 1


@pytest.mark.thorough
def test_the_gradient_of_an_average_is_finite_beside_an_empty_or_undefined_group():
    by_user = jm.smooth(jm.grouped(jm.roc_auc_score, num_groups=3, average="macro"))
    slope = jax.grad(by_user, 1)(J([0, 1, 1]), J([0.0, 0, 5]), groups=J([0, 0, 1]))
    assert_allclose(slope, [-0.25, 0.25, 0])


@pytest.mark.parametrize(
    ("groups", "order"),
    [
        (list("bba"), "ab"),
        (pd.Series(pd.Categorical(list("bba"), list("ba"), ordered=True)), "ba"),
        (pl.Series(list("bba"), dtype=pl.Enum(list("ba"))), "ba"),
    ],
)
def test_groups_may_be_any_labels_and_metrics_a_dict(groups, order):
    both = jm.grouped({"mean": jm.mean_absolute_error, "max": jm.max_error})
    got = both([0, 0, 0], [1, 3, 8], groups=groups)
    assert got == {"mean": {"a": 8, "b": 2}, "max": {"a": 8, "b": 3}}
    assert list(got["max"]) == list(order)


@pytest.mark.parametrize("place", [np.asarray, pytest.param(J, marks=pytest.mark.thorough)])
def test_any_function_meets_the_same_resamples(place):
    def foreign(y, p, sample_weight):
        return (abs(y - p) * sample_weight).sum() / sample_weight.sum()

    y, p, options = place(X), place(P), ALIKE | {"sample_weight": 1.0 + GROUP}
    both = jm.bootstrap({"ours": jm.mean_absolute_error, "any": foreign}, y, p, **options)
    assert_allclose(both["any"], both["ours"], rtol=1e-5)


@pytest.mark.thorough
def test_a_function_of_scikit_learn_is_compared_and_ranked():
    pair, options = (sk.roc_auc_score, jm.roc_auc_score), ALIKE
    rows = {"where": np.arange(40) > 3, "clusters": np.arange(40) // 2}
    assert_allclose(*(jm.compare(x, Y, X, P, **options, **rows) for x in pair))
    models = pd.DataFrame({"x": X, "p": P, "near": Y + P / 2})
    foreign, native = (jm.leaderboard(x, Y, models, higher_is_better=True, **options) for x in pair)
    assert foreign.pvalues == pytest.approx(native.pvalues)
    with pytest.raises(ValueError, match="higher_is_better"):
        jm.leaderboard(pair[0], Y, models, **options)


@pytest.mark.thorough
def test_any_function_may_take_text_and_leave_resamples_undefined():
    def same_words(truth, guess):
        return np.mean(
            [set(a.split()) == set(b.split()) for a, b in zip(truth, guess, strict=True)]
        )

    assert jm.bootstrap(same_words, ["a b", "c"], ["b a", "d"], key=0, method="percentile")[:3] == (
        0.5,
        0,
        1,
    )
    y, s = [0, 0, 0, 1], [0.1, 0.2, 0.6, 0.5]
    foreign, native = (jm.bootstrap(x, y, s, **ALIKE) for x in (sk.roc_auc_score, jm.roc_auc_score))
    assert_allclose(foreign, native)
    assert native.num_valid < 40


def test_a_part_of_the_prediction_may_be_called_shape():
    gamma = namedtuple("Gamma", "shape rate")(np.array([2.0, 6, 6]), np.array([2.0, 2, 2]))
    error = jm.mean_metric(lambda y, p: abs(y - p.shape / p.rate))
    assert error(np.ones(3), gamma) == pytest.approx(4 / 3)
