"""The clustering scores beside scikit-learn's, by a table of counts and by a sort."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from scipy import sparse

import jaxmetrics as jm
from jaxmetrics.inputs.kinds.labellings import Partitions
from tests.matrix import METRICS, Case, assert_same
from tests.ways import close

J, thorough, rng = jnp.asarray, pytest.mark.thorough, np.random.default_rng(0)
ALL = {k: x for k, x in METRICS.items() if isinstance(Case(k, "").definition.kind, Partitions)}
TOGETHER = jm.grouped(ALL, num_groups=1)
EDGES = [
    ([1], [2]),
    ([0, 0, 0], [1, 1, 1]),
    ([0, 1, 2], [2, 0, 1]),
    ([0, 0, 0], [0, 1, 2]),
    ([0, 1, 2], [0, 0, 0]),
    ([0, 0, 1, 1], [0, 1, 0, 1]),
    ([0, 1, 2, 3], [0, 0, 1, 1]),
    ([5, 5, -7, -7], [-1, -1, 10**9, 10**9]),
]


def wanted(y, p):
    return {name: getattr(sk, name)(y, p) for name in ALL}


def first(results):
    return jax.tree.map(lambda x: np.asarray(x)[0], results)


def noisy(n, classes, clusters):
    y = rng.integers(0, classes, n)
    return y, np.where(rng.random(n) < 0.6, y * 7 % clusters, rng.integers(-1, clusters, n))


def test_text_against_integers():
    clusters = [7, 7, -1, -1, -1, 3]
    assert jm.adjusted_rand_score(list("aabbcc"), clusters) == pytest.approx(4 / 9)
    y, p = pd.Series(list("aabbcc"), dtype="category"), pl.Series(clusters) + 2**60
    assert jm.adjusted_rand_score(y, p) == pytest.approx(4 / 9)
    assert jm.adjusted_rand_score(y, J(clusters)) == pytest.approx(4 / 9)


@thorough
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_edge_cases_on_the_host_and_traced():
    traced = jax.jit(partial(TOGETHER, groups=jnp.zeros(4, int)))
    for y, p in EDGES:
        want = wanted(y, p)
        jax.tree.map(close, first(TOGETHER(y, p, groups=[0] * len(y))), want)
        padded = (J(x + [9] * (4 - len(x))) for x in (y, p))
        jax.tree.map(close, first(traced(*padded, where=np.arange(4) < len(y))), want)


@thorough
@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("shape", [(200_000, 3, 4), (3000, 300, 900), (2000, 20_000, 20_000)])
@pytest.mark.exhaustive
def test_few_large_and_many_small_clusters(shape):
    y, p = noisy(*shape)
    want, groups = wanted(y, p), np.zeros(len(y), int)
    # Among many small clusters, scikit-learn's own AMI keeps only eight digits.
    assert_same(first(TOGETHER(y, p, groups=groups)), want, rtol=1e-7)
    assert_same(first(jax.jit(TOGETHER)(J(y), J(p), groups=J(groups))), want)


def test_memory_does_not_grow_with_the_square_of_the_clusters():
    labels = jax.ShapeDtypeStruct((10**6,), jnp.int32)
    jaxpr = jax.make_jaxpr(jm.adjusted_rand_score)(labels, labels)
    assert max(x.aval.size for step in jaxpr.eqns for x in step.outvars) <= 10**6


def test_counts_of_pairs_are_exact_past_32_bits():
    y = np.arange(100_000) % 2
    found = jm.pair_confusion_matrix(y, y)
    assert found.dtype == np.int64 and found.tolist() == [[5 * 10**9, 0], [0, 4_999_900_000]]


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_table_in_place_of_the_labels(hold):
    table = np.array([[3, 0, 1], [1, 4, 2]])
    got = jm.mutual_info_score(None, None, contingency=hold(table))
    assert got == pytest.approx(sk.mutual_info_score(None, None, contingency=table))


@thorough
def test_streams_by_a_table_and_by_kept_rows():
    y, p = noisy(200, 3, 20)
    names, want = np.array(["a", "b", "c"]), sk.adjusted_mutual_info_score(y, p)
    for state in (
        jm.stream(partial(jm.adjusted_mutual_info_score, num_clusters=20), classes=names),
        jm.stream(jm.adjusted_mutual_info_score, classes=names, capacity=200),
    ):
        for rows in np.split(np.arange(200), 4):
            state = state.update(names[y[rows]], p[rows])
        assert state.compute(host=True) == pytest.approx(want)


@thorough
def test_an_interval_is_refused_where_repeated_rows_would_bias_it():
    found = jm.bootstrap(jm.adjusted_rand_score, *noisy(2000, 4, 5), key=0, n_resamples=100)
    assert found.low < found.value < found.high
    with pytest.warns(jm.UndefinedMetricWarning, match="repeated rows move this clustering score"):
        found = jm.bootstrap(jm.v_measure_score, *noisy(2000, 4, 500), key=0, n_resamples=100)
    assert np.isnan([found.low, found.high]).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: jm.rand_score([0, 1], [0, 1], sample_weight=[0.5, 1]), "must hold whole numbers"),
        (lambda: jm.stream(jm.rand_score, num_classes=2).decay(0.5), "rand_score cannot decay"),
        (lambda: jm.rand_score([0, 1], [0.2, 0.7]), "continuous"),
        (lambda: jm.rand_score([0, 1], ["a", None]), "missing label"),
        (lambda: jm.rand_score([0, 1], np.eye(2)), "one class and one cluster"),
        (lambda: jm.rand_score([], []), "no rows"),
        (lambda: jm.stream(jm.rand_score, capacity=4).update([0], ["x"]), "Number the clusters"),
        (
            lambda: jm.stream(jm.rand_score, num_classes=2).update([0], [2]).compute(host=True),
            "num_clusters",
        ),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
