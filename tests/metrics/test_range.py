"""At the ends of float32's range a result is right, or it is refused."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.inputs.kinds.values import Values
from tests import matrix, ways
from tests.ways import close

J, thorough = jnp.asarray, pytest.mark.thorough
STEPS, ONES = np.arange(1.0, 5), np.ones(4)


def test_tiny_weights_give_no_perfect_score():
    score = partial(jm.explained_variance_score, J(1e-5 * STEPS), J(1e-5 * STEPS[::-1]))
    assert jnp.isnan(score(sample_weight=J(1e-30 * ONES)))
    close(score(sample_weight=J(1e-20 * ONES)), -3)
    with pytest.raises(ValueError, match="sample_weight is so small"):
        jm.r2_score(1e-9 * STEPS, 1e-9 * STEPS[::-1], sample_weight=1e-300 * ONES)
    close(jm.r2_score(STEPS, STEPS[::-1], sample_weight=1e-300 * ONES), -3)


@pytest.mark.parametrize(
    ("size", "weight", "cause"),
    [(1e-5, 1e-30, "so small"), (1, 1e-36, "so small"), (1e5, 1e30, "so large")],
)
@thorough
def test_a_stream_names_the_weights_and_a_remedy(size, weight, cause):
    def score(weight):
        state = jm.stream(jm.explained_variance_score)
        for y, p in zip(size * STEPS, size * STEPS[::-1], strict=True):
            state = state.update(J([y]), J([p]), sample_weight=J([weight]))
        return state.compute(host=True)

    with pytest.raises(ValueError, match=f"{cause}.*Divide it by a constant"):
        score(weight)
    close(score(weight / weight), -3)


def test_extreme_weights_are_no_fault_by_themselves():
    for weight in 1e-30, 1e30:
        error = partial(jm.mean_absolute_error, J(STEPS), sample_weight=J(weight * STEPS))
        assert error(J(STEPS)) == 0
        close(error(J(STEPS[::-1])), 2)


OF_VALUES = [x for x in matrix.CASES if isinstance(x.definition.kind, Values)]
SUMS = ["mean_absolute_error", "sum_squared_error", "d2_pinball_score", "concordance_corrcoef"]


@pytest.mark.parametrize(
    "case",
    [pytest.param(x, marks=[pytest.mark.exhaustive] * (x.name not in SUMS)) for x in OF_VALUES],
    ids=str,
)
@thorough
@ways.UNDEFINED
def test_products_of_weights_and_values_are_right_or_nan(case):
    for size in 1e-20, 1e-10, 1e10, 1e20:
        sized = {k: size * case.options[k] for k in ("data_range", "y_train") if k in case.options}
        scaled = matrix.Case(case.name, case.layout, case.chosen | sized)
        y, p = (np.float32(size * x) for x in case.data())
        for weight in 1e-30, 1e-3, 1e30:
            weights = np.float32(weight * case.weights())
            got = scaled(J(y), J(p), sample_weight=J(weights))
            want = scaled(np.float64(y), np.float64(p), sample_weight=np.float64(weights))
            if abs(want) > float(np.finfo(np.float32).max):
                assert not jnp.isfinite(got)
            elif not jnp.isnan(got):
                np.testing.assert_allclose(got, want, rtol=2e-4, atol=1e-30)


@thorough
def test_a_divisor_that_overflows_gives_no_perfect_score():
    y = np.float32([3e38, -3e38, 3e38, -3e38])
    for metric, want in (
        (jm.weighted_mean_absolute_percentage_error, 0.125),
        (jm.d2_absolute_error_score, 0.875),
    ):
        assert jnp.isnan(metric(J(y), J(0.875 * y)))
        close(metric(J(y / 1e30), J(0.875 * y / 1e30)), want)


@thorough
def test_counts_of_any_size_are_adjusted_for_chance():
    y, p = [0, 0, 1, 1], [0, 1, 0, 1]
    counts = np.array([4e8, 1e8, 1e8, 4e8])
    shared = sk.mutual_info_score(None, None, contingency=counts.reshape(2, 2).astype(int))
    by_chance = 1 / (2 * counts.sum())  # Half a χ² of one degree of freedom, for each row.
    want = (shared - by_chance) / (np.log(2) - by_chance)
    close(jm.adjusted_mutual_info_score(y, p, sample_weight=counts), want, rtol=1e-12)
    huge = jm.adjusted_mutual_info_score(y, p, sample_weight=1e20 * counts)
    close(huge, shared / np.log(2), rtol=1e-12)


def test_subnormals_are_no_ties():
    close(jm.spearman_corrcoef([1, 2, 3, 4], np.float32([1e-40, 2e-40, 3e-40, 1])), 1)


@pytest.mark.parametrize(
    ("dtype", "unit"), [(np.float32, 2.0**-140), (jnp.bfloat16, 2.0**-130)], ids=["f32", "bf16"]
)
def test_subnormals_are_no_zeros(dtype, unit):
    tiny = (unit * STEPS).astype(dtype)
    close(jm.r2_score(-tiny, -tiny[::-1]), -3)
    close(
        jm.r2_score(STEPS, STEPS[::-1], sample_weight=tiny),
        sk.r2_score(STEPS, STEPS[::-1], sample_weight=STEPS),
    )


@thorough
def test_subnormals_by_other_routes():
    tiny = np.float32(2.0**-140 * STEPS)
    close(jm.r2_score(pd.Series(tiny), tiny[::-1], where=jnp.ones(4, bool)), -3)
    assert jm.threshold_at([0, 0, 1, 1], tiny, recall=1) == float(tiny[2])
    assert jm.ndcg_score(tiny[None], STEPS[None]) == 1
    state = jm.stream(jm.roc_auc_score, capacity=4).update([0, 0, 1, 1], tiny)
    assert state.compute(host=True) == state.compute() == 1


@thorough
@pytest.mark.exhaustive
def test_subnormals_late_in_a_long_array():
    y = np.ones((2**16, 2), np.float32)
    y[:, 1], y[-1, 1] = 0, 2.0**-140
    assert jm.mean_absolute_error(y, 0 * y, multioutput="raw_values")[1] == 2.0**-156
    assert jm.symmetric_mean_absolute_percentage_error(y.ravel(), y.round().ravel()) == 2.0**-16


@thorough
def test_a_weight_passes_its_gradient_unchanged():
    def error(y, weights):
        return jm.mean_absolute_error(y, 0 * y, sample_weight=weights)

    slopes = jax.grad(error, (0, 1))(J([0.0, 2.0]), J([1.0, 0.0]))
    close(slopes, [[0, 0], [0, 2]])


@pytest.mark.parametrize("rows", [2**16, 2**16 + 1])
def test_subnormal_errors_count_after_ordinary_rows_that_are_right(rows):
    y_true = np.zeros(rows, np.float32)
    y_true[:64] = 1
    y_pred = np.maximum(y_true, np.float32(2.0**-140))
    want = pytest.approx(2.0**-140 * (rows - 64) / rows, rel=1e-12, abs=0)
    assert jm.mean_absolute_error(y_true, y_pred) == want
