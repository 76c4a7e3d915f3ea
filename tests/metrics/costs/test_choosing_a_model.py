"""Costs, dominance, and bias and variance."""

from fractions import Fraction
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxmetrics as jm
from tests import oracles

J = jnp.asarray
COSTS = [[0, 1], [10, 0]]


def test_the_truth_is_on_the_rows_of_a_cost_matrix():
    cost = partial(jm.cost_sensitive_error, cost_matrix=COSTS)
    assert cost([1], [0]) == cost(J([1]), J([0])) == 10
    assert cost(["sick", "fine"], ["fine", "fine"]) == 5
    assert cost(["sick"], ["fine"], labels=["sick", "fine"]) == 1
    assert cost(J([7]), J([3]), labels=[7, 3]) == 1
    assert jm.stream(cost).update([1, 0], logits=[-1.0, 1]).compute() == 5.5
    assert jnp.isnan(cost(J([2]), J([0])))
    with pytest.raises(ValueError, match="labels="):
        cost(["sick"], ["sick"])


@pytest.mark.parametrize("matrix", [[0, 1], [[0, 1, 1], [1, 0, 1]], [[0, np.nan], [1, 0]]])
def test_a_cost_matrix_of_the_wrong_shape(matrix):
    for fn, data in (jm.cost_sensitive_error, 2), (jm.best_threshold, 2), (jm.bayes_decision, 1):
        with pytest.raises(ValueError, match="cost_matrix must"):
            fn(*[[0, 1]] * data, cost_matrix=matrix)
    with pytest.raises(ValueError, match=r"shape \(3, 3\), for 3 classes"):
        jm.bayes_risk(np.eye(3), cost_matrix=COSTS)


def test_bayes_decisions():
    costs, p = [[0, 1, 4], [2, 0, 1], [9, 3, 0]], [[0.75, 0, 0.25], [1, 0, 0], [0, 0.5, 0.5]]
    assert_array_equal(jm.bayes_decision(p, cost_matrix=costs), [1, 0, 2])
    assert_array_equal(
        jax.jit(partial(jm.bayes_decision, cost_matrix=costs))(J([*p, [2, 0, 0]])), [1, 0, 2, -1]
    )
    assert jm.stream(partial(jm.bayes_risk, cost_matrix=costs)).update(
        p
    ).compute() == pytest.approx(2 / 3)


def test_it_can_be_cheapest_never_to_raise_the_alarm():
    assert jm.best_threshold([1, 0], [0.1, 0.9], cost_matrix=[[0, 10], [1, 0]]) == np.inf


@pytest.mark.thorough
@pytest.mark.optimised
@pytest.mark.exhaustive
def test_a_long_cost_curve_is_the_lower_envelope():
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < 0.4
    s = np.float32(rng.normal(size=len(y)) + y)
    (x, cost), (fpr, tpr, _) = jm.cost_curve(y, s), oracles.sk.roc_curve(y, s)
    middles = (x[1:] + x[:-1]) / 2
    for at, value in zip([*x, *middles], [*cost, *np.interp(middles, x, cost)], strict=True):
        assert value == pytest.approx(((1 - tpr) * at + fpr * (1 - at)).min(), abs=1e-13)
    assert len(np.unique(jm.cost_curve(J(y), J(s))[0])) == len(x)


def slow_dominance(y, a, b, curve, weight):
    """Compare in fractions just beside every corner of either curve."""
    curves = [oracles.exact_counts(y, s, weight)[1:] for s in (a, b)]

    def height(tps, fps, x):
        along = fps if curve == "roc" else tps
        i = next(i for i, value in enumerate(along) if value >= x)
        if curve == "pr":
            return tps[i] / (tps[i] + fps[i])
        return tps[i] - (tps[i] - tps[i - 1]) * (fps[i] - x) / (fps[i] - fps[i - 1])

    corners = sorted({x for tps, fps in curves for x in (fps if curve == "roc" else tps)})
    places = [x + d for x in corners for d in (Fraction(-1, 10**9), Fraction(1, 10**9))][1:-1]
    gaps = [height(*curves[0], x) - height(*curves[1], x) for x in places]
    return any(gap > 0 for gap in gaps) - any(gap < 0 for gap in gaps)


@pytest.mark.parametrize("curve", ["pr", "roc"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.thorough
@pytest.mark.exhaustive
def test_dominance(curve, weighted):
    rng, y = np.random.default_rng(1), np.array([0, 1, 0, 1, 1, 0, 0, 1])
    a, b = (rng.integers(0, 4, (300, 8)) + y * rng.integers(0, 3, (300, 1)) for _ in "ab")
    b[:20] = a[:20] * 2
    weight = np.array([1, 2, 0.5, 0, 1, 3, 1, 0.25]) if weighted else None
    want = [slow_dominance(y, *pair, curve, weight) for pair in zip(a, b, strict=True)]
    assert set(want) == {-1, 0, 1}
    dominance = partial(jm.curve_dominance, y, curve=curve, sample_weight=weight)
    assert list(map(dominance, a, b)) == want
    assert_array_equal(jax.vmap(dominance)(J(a), J(b)), want)


@pytest.mark.parametrize("curve", ["pr", "roc"])
@pytest.mark.thorough
@pytest.mark.optimised
@pytest.mark.exhaustive
def test_dominance_sees_one_swap_in_a_million_and_no_rounding(curve):
    y, a = jnp.arange(10**6) % 2, jnp.arange(10**6)
    b = a.at[J([500_000, 500_001])].set(J([500_001, 500_000]))
    assert jm.curve_dominance(y, a, b, curve=curve) == 1
    rng = np.random.default_rng(2)
    y, w = rng.integers(0, 2, 1000), rng.random(1000)
    for hold in np.asarray, J:
        assert (
            jm.curve_dominance(
                y, *(hold(y + rng.random(1000) / 2) for _ in "ab"), curve=curve, sample_weight=w
            )
            == 0
        )


@pytest.mark.thorough
def test_two_scores_must_be_of_one_length_and_sound():
    for fn in jm.curve_dominance, jm.delong_test:
        with pytest.raises(ValueError, match=r"score_a.: \(2,\), .score_b.: \(3,\)"):
            fn([0, 1], [0, 1], [0, 1, 2])
        with pytest.raises(ValueError, match="NaN"):
            fn([0, 1], [0, 1], [0, np.nan])
        assert jnp.isnan(J(fn(J([0, 1]), [0, 1], [0, np.nan]))).all()


@pytest.mark.parametrize("hold", [np.asarray, J])
def test_squared_parts(hold):
    rng = np.random.default_rng(3)
    clean, w, where = rng.normal(size=50), rng.random(50), rng.random(50) < 0.8
    y, fits = clean + rng.normal(size=50), clean + rng.normal(0.5, 1, (7, 50))

    def mean(x):
        return np.average(x, weights=w * where)

    split = partial(jm.bias_variance_decomposition, hold(y), fits, sample_weight=w, where=where)
    loss, variance = mean(((fits - y) ** 2).mean(0)), mean(fits.var(0))
    assert_allclose(split(), [loss, mean((fits.mean(0) - y) ** 2), variance, 0], rtol=1e-5)
    bias = mean((fits.mean(0) - clean) ** 2)
    assert_allclose(
        split(y_noiseless=clean), [loss, bias, variance, loss - bias - variance], rtol=1e-5
    )


def test_zero_one_parts():
    fits = np.array([[0, 1, 2], [0, 2, 1], [0, 2, 0], [1, 2, 0]])
    y, clean = np.array([0, 1, 1]), np.array([0, 1, 0])
    for hold in np.asarray, J, np.array(["a", "b", "c"]).take:
        split = partial(jm.bias_variance_decomposition, hold(y), hold(fits), loss="zero_one")
        assert_allclose(split(), [7 / 12, 2 / 3, 4 / 12, 0], rtol=1e-6)
        assert_allclose(split(y_noiseless=hold(clean)), [7 / 12, 1 / 3, 4 / 12, 1 / 3], rtol=1e-6)
    with pytest.raises(ValueError, match="first axis of models"):
        jm.bias_variance_decomposition(y, fits.T)
