"""A stream of float64 scores is all in its pytree, and saves only what will give its value."""

import copy
import pickle
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from sklearn.datasets import load_breast_cancer
from sklearn.naive_bayes import GaussianNB

import jaxmetrics as jm

Y = np.array([0, 1, 0, 1])
CLOSE = 1e9 + np.arange(4.0)
COPIES = {
    "map": lambda state: jax.tree.map(lambda x: x, state),
    "jnp.copy": lambda state: jax.tree.map(jnp.copy, state),
    "device_get": jax.device_get,
    "device_put": lambda state: jax.device_put(state, jax.devices("cpu")[1]),
    "jit": jax.jit(lambda state: state),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda state: pickle.loads(pickle.dumps(state)),
}


def empty():
    return jm.stream(jm.roc_auc_score, capacity=9)


def row_by_row(y_true, y_score):
    state = empty()
    for row in range(len(y_true)):
        state = state.update(y_true[row : row + 1], y_score[row : row + 1])
    return state


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_gives_the_value_and_goes_on(how):
    state = COPIES[how](empty().update(Y, CLOSE))
    assert state.compute(host=True) == 0.75
    assert state.update(Y, CLOSE).compute(host=True) == 0.75
    want = sk.roc_auc_score(np.r_[Y, Y], np.r_[CLOSE, CLOSE[::-1]])
    assert empty().update(Y, CLOSE[::-1]).merge(state).compute(host=True) == want


def test_an_old_state_can_be_updated_again():
    start = empty().update(Y, CLOSE)
    leaves = [np.array(leaf) for leaf in jax.tree.leaves(start)]
    rising = start.update(Y, CLOSE)
    falling = start.update(Y, CLOSE[::-1])
    assert rising.compute(host=True) == 0.75
    assert falling.compute(host=True) == 0.5
    np.testing.assert_equal(jax.device_get(jax.tree.leaves(start)), leaves)


def test_they_outlive_the_leaves_of_an_earlier_state():
    start = jax.tree.map(jnp.array, empty().update(Y, CLOSE))
    later = start.update(Y, CLOSE)
    for leaf in jax.tree.leaves(start):
        leaf.delete()
    assert later.compute(host=True) == 0.75


def test_an_update_does_not_copy_the_capacity():
    capacity = 10**6
    state = jm.stream(jm.roc_auc_score, capacity=capacity).update(Y, CLOSE).update(Y, CLOSE)
    tracemalloc.start()
    try:
        state.update(Y, CLOSE)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < capacity


@pytest.mark.thorough
def test_a_stack_of_them():
    states = empty().update(Y, CLOSE), empty().update(Y, CLOSE[::-1])
    stack = jax.tree.map(lambda *x: jnp.stack(x), *states)
    assert stack.compute(host=True).tolist() == stack.compute().tolist() == [0.75, 0.25]
    with pytest.raises(ValueError, match="pickle"):
        stack.to_state_dict()


@pytest.mark.thorough
def test_a_loop_keeps_their_structure_and_no_stale_row():
    def restart(state, scores):
        return state.reset().update(jnp.asarray(Y), scores), None

    state, _ = jax.lax.scan(restart, empty().update(Y, CLOSE), jnp.array([[4.0, 3, 2, 1]]))
    assert state.compute(host=True) == 0.25


def test_a_trace_cannot_use_them_and_gives_no_false_ties():
    assert jnp.isnan(jax.jit(jm.Stream.compute)(row_by_row(Y, CLOSE)))


@pytest.mark.parametrize("scores", [CLOSE, np.array([0.1, 0.5, 0.5 + 1e-12, 0.9, 0.2, 0.3])])
def test_a_state_dict_that_would_lose_the_value_is_refused(scores):
    y_true = np.arange(len(scores)) % 2
    with pytest.raises(ValueError, match=r"jax_enable_x64.*pickle"):
        row_by_row(y_true, scores).to_state_dict()


@pytest.mark.thorough
def test_both_remedies_work_for_naive_bayes():
    features, y_true = load_breast_cancer(return_X_y=True)
    y_score = GaussianNB().fit(features, y_true).predict_proba(features)[:, 1]
    want = pytest.approx(sk.roc_auc_score(y_true, y_score), rel=1e-12)

    def filled():
        return jm.stream(jm.roc_auc_score, capacity=len(y_true)).update(y_true, y_score)

    with pytest.raises(ValueError, match=r"jax_enable_x64.*pickle"):
        filled().to_state_dict()
    assert COPIES["pickle"](filled()).compute(host=True) == want
    with jax.enable_x64(True):
        state = filled()
        assert state.from_state_dict(state.to_state_dict()).compute(host=True) == want
