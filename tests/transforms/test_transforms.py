"""mean_metric, per_sample, grouped and checked."""

import pickle
from functools import partial, wraps

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxmetrics as jm

J = jnp.asarray


@jm.mean_metric
def cubic(y_true, y_pred):
    return abs(y_true - y_pred) ** 3


def test_a_mean_metric_gets_everything():
    y, p = J([0.0, 0, 0]), J([1.0, 2, jnp.nan])
    where = J([True, True, False])
    assert cubic(y, p, where=where) == 4.5 and jnp.isnan(cubic(y, p))
    assert_allclose(jax.grad(cubic, 1)(y, p, where=where), [1.5, 6, 0])
    assert jm.stream(cubic).update(y, p, where=where).update([0], [3]).compute() == 12
    assert_array_equal(jm.grouped(cubic, num_groups=2)([0, 0], [1, 2], groups=[1, 0]), [8, 1])
    assert_array_equal(jm.per_sample(cubic)([[0, 0]], [[1, 3]]), [14])
    assert jm.bootstrap(cubic, [0, 0], [2, 2], key=0, method="percentile")[:3] == (8, 8, 8)
    assert pickle.loads(pickle.dumps(cubic)) is cubic


def test_a_mean_metric_may_take_labels_and_scores():
    true_class_score = jm.mean_metric(lambda y, p: p[jnp.arange(len(y)), y])
    assert jm.stream(true_class_score).update([1, 0], [[0.5, 0.5], [1.0, 0]]).compute() == 0.75


def test_a_formula_that_reduces_is_refused():
    with pytest.raises(ValueError, match="a value for each row"):
        jm.mean_metric(lambda y, p: jnp.mean(y - p))([1, 2], [1, 2])


def test_per_sample_keeps_shapes_weights_and_bad_rows_apart():
    terms = jm.per_sample(partial(jm.huber_loss, delta=2.0))(
        jnp.zeros((2, 2)),
        J([[1.0, 3], [jnp.nan, jnp.nan]]),
        sample_weight=J([[2.0, 1]]),
        where=J([[True, True], [True, False]]),
        sample_ndim=2,
    )
    assert_array_equal(terms, [[1, 4], [np.nan, 0]])
    with pytest.raises(TypeError, match="not a mean"):
        jm.per_sample(jm.r2_score)([1, 2], [1, 2])


def test_elementwise_errors_keep_their_shape():
    assert_array_equal(jm.squared_error(J([[1, 2]]), J([[3, 2]])), [[4, 0]])
    assert_array_equal(jm.absolute_error(np.uint8([1, 9]), np.uint8([[3], [2]])), [2, 7])
    assert jm.squared_error(1, 4) == 9


def test_a_bad_row_spoils_its_group_and_a_bad_group_all():
    by_group = jm.grouped(jm.mean_absolute_error, num_groups=2)
    assert_array_equal(by_group(jnp.zeros(2), J([1, jnp.nan]), groups=J([0, 1])), [1, np.nan])
    assert jnp.isnan(by_group(jnp.zeros(2), jnp.ones(2), groups=J([0, 2]))).all()
    with pytest.raises(ValueError, match="groups holds"):
        by_group([0, 0], [1, 1], groups=[0, -1])
    with pytest.raises(TypeError, match="needs groups"):
        by_group([0], [1])
    assert_array_equal(pickle.loads(pickle.dumps(by_group))([0], [1], groups=[1]), [np.nan, 1])


def test_a_wrapper_does_not_pass_for_its_metric():
    doubled = wraps(jm.mean_squared_error)(lambda *args: 2 * jm.mean_squared_error(*args))
    with pytest.raises(TypeError, match="not a jaxmetrics metric"):
        jm.stream(doubled)


@pytest.mark.thorough
def test_checked_reaches_into_jit_vmap_scan_and_grad():
    @jax.jit
    def step(y, ps):
        slopes = jax.vmap(jax.grad(jm.mean_poisson_deviance, 1), (None, 0))(y, ps)
        return jax.lax.map(partial(jm.roc_auc_score, y), ps), slopes

    y, ps = jnp.arange(300.0) % 2, jnp.ones((2, 300))
    assert_array_equal(jm.checked(step)(y, ps)[0], [0.5, 0.5])
    with pytest.raises(ValueError, match="y_pred holds a zero"):
        jm.checked(step)(y, ps.at[1, 1].set(0))
    assert jnp.isnan(step(y, ps.at[1, 1].set(0))[1][1]).any()
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(jm.checked(jm.r2_score))(y, y)


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_checked_takes_searches_under_vmap():
    @jax.vmap
    def searches(y, s):
        binned = jm.stream(jm.roc_auc_score, bins=8).update(y, s).compute()
        return jm.median_absolute_error(y, s), jm.cost_curve_area(y, s), binned

    got = jm.checked(searches)(J([[0, 1, 1]] * 2), J([[0.0, 4, 9], [1, 1, 1]]))
    assert_allclose(got, [[3, 0], [0, 0.25], [1, 0.5]])
