from functools import partial

import jax
import numpy as np
import pytest
from scipy.stats import rankdata

from jaxmetrics.kernels.row_ranks import largest, outranking
from tests.kernels.checks import assert_composes, assert_rows_stay_put

pytestmark = [pytest.mark.optimised, pytest.mark.usefixtures("branch")]


def table(n, k):
    rng = np.random.default_rng(0)
    return rng.integers(-9, 9, (n, k)).astype(np.float32), rng.random((n, k)) < 0.5


def exact(score, weight, break_ties=False):
    if break_ties:
        score = rankdata(score, "ordinal", axis=1)
    own, other = score[:, :, None], score[:, None, :]
    return tuple((side & weight[:, None]).sum(2) for side in (other > own, other >= own))


def everything(score, weight):
    return outranking(score, weight), outranking(score, break_ties=True), largest(score, 1)


def oracle(score, weight):
    return exact(score, weight), exact(score, weight | True, True), score.max(1, keepdims=True)


@pytest.mark.parametrize("break_ties", [False, True])
@pytest.mark.parametrize("k", [1, 50, 2100])
@pytest.mark.thorough
def test_outranking(k, break_ties):
    score, weight = table(2, k)
    score[1] = 3
    got = jax.jit(partial(outranking, break_ties=break_ties))(score, weight)
    assert {part.dtype for part in got} == {np.dtype("int32")}
    np.testing.assert_array_equal(got, exact(score, weight, break_ties))


@pytest.mark.parametrize(
    "score",
    [
        np.array([[-np.inf, -0.0, 0.0, 1e-45]], np.float32),
        np.array([[-1, 1, 1, 1 + 1e-15]]),
        np.array([[-(2**63), 2**62, 2**62, 2**62 + 1]]),
    ],
)
def test_close_scores_of_any_type(score):
    with jax.enable_x64(True):
        np.testing.assert_array_equal(jax.jit(outranking)(score), [[[3, 1, 1, 0]], [[4, 3, 3, 1]]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("k", [3, 20])
@pytest.mark.thorough
def test_largest_and_its_gradient(k, dtype):
    x = np.random.default_rng(1).normal(size=(4, 20)).astype(dtype)
    x[0, :5], x[1, :18] = 7, -np.inf
    with jax.enable_x64(dtype == "float64"):
        top = np.asarray(jax.jit(largest, static_argnums=1)(x, k))
        gradient = np.asarray(jax.jit(jax.grad(lambda x: largest(x, k).sum()))(x))
    np.testing.assert_array_equal(top, -np.sort(-x)[:, :k])
    np.testing.assert_array_equal(-np.sort(-x[gradient == 1].reshape(4, k)), top)
    assert np.count_nonzero(gradient) == 4 * k


def test_ranks_have_no_gradient():
    gradient = jax.grad(lambda x: outranking(x)[0].astype(float).sum())
    assert not np.any(jax.jit(gradient)(table(3, 5)[0]))


def test_pairs_are_not_written_to_memory():
    score, _ = table(100, 200)
    for side in (0, 1):
        compiled = jax.jit(lambda x, side=side: outranking(x)[side]).lower(score).compile()
        assert compiled.memory_analysis().temp_size_in_bytes <= 8 * score.nbytes


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_composes_and_keeps_sharded_rows():
    # This width is compared in pairs on a CPU and sorted on an accelerator.
    score, weight = table(8, 260)
    assert_composes(everything, oracle, score, weight)
    assert_rows_stay_put(everything, oracle, score, weight, most=0)
