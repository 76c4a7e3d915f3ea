"""Ranked lists, as tables, padded tables and long tables, against trec_eval and rax."""

from functools import partial
from itertools import permutations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import pytrec_eval
import rax
from numpy.testing import assert_allclose, assert_array_equal

import jaxmetrics as jm
from jaxmetrics.kernels.shortlist import top_of_wide_rows
from tests.meshes import mesh

J = jnp.asarray
MEASURES = {
    "ndcg_cut_3": partial(jm.ndcg_score, k=3),
    "map_cut_3": partial(jm.average_precision_at_k, k=3),
    "ndcg": jm.ndcg_score,
    "map": jm.average_precision_at_k,
    "P_3": partial(jm.precision_at_k, k=3),
    "recall_3": partial(jm.recall_at_k, k=3),
    "success_3": partial(jm.hit_rate_at_k, k=3),
    "recip_rank": jm.mean_reciprocal_rank,
    "Rprec": jm.r_precision,
}


def ragged(lists=24, width=8):
    """Lists of every length, some with nothing relevant and some with items not retrieved."""
    rng = np.random.default_rng(0)
    gain = rng.integers(1, 4, (lists, width)) * (rng.random((lists, width)) < 0.4)
    score = np.where(rng.random(gain.shape) < 0.2, -np.inf, np.float32(rng.random(gain.shape)))
    return gain, score, rng.permuted(np.arange(width) <= np.c_[np.arange(lists) % width], axis=1)


def trec_eval(measure, gain, score, where):
    judged, run = (
        {str(q): {str(i): x[q, i].item() for i in row.nonzero()[0]} for q, row in enumerate(keep)}
        for x, keep in ((gain, where), (score, where & (score > -np.inf)))
    )
    found = pytrec_eval.RelevanceEvaluator(judged, {measure}).evaluate(run)
    return np.array([found[q][measure] if run[q] else 0 for q in judged])


def long_table(gain, score, where):
    query, item = np.random.default_rng(1).permutation(np.argwhere(where)).T
    return gain[query, item], score[query, item], query


@pytest.mark.parametrize(
    "measure",
    [x if x == "ndcg_cut_3" else pytest.param(x, marks=pytest.mark.thorough) for x in MEASURES],
)
def test_tables_and_long_tables_agree_with_trec_eval(measure):
    metric, (gain, score, where) = MEASURES[measure], ragged()
    want = trec_eval(measure, gain, score, where)
    padded = (J(np.where(where, x, np.nan)) for x in (gain, score))
    assert_allclose(jm.per_sample(metric)(*padded, where=J(where)), want, atol=1e-6)
    *items, query = long_table(gain, score, where)
    assert_allclose(jm.grouped(metric, num_groups=24)(*items, groups=query), want, atol=1e-12)


@pytest.mark.thorough
@pytest.mark.parametrize("measure", ["ndcg_cut_3", "map_cut_3", "success_3", "Rprec"])
def test_ties_count_as_the_mean_over_their_orders(measure):
    rng, metric = np.random.default_rng(2), MEASURES[measure]
    gain, _, _ = ragged()
    score, where = 1.0 * rng.integers(0, 3, gain.shape), np.tile(np.arange(8) < 5, (24, 1))
    nudges = np.pad(list(permutations(range(5))), ((0, 0), (0, 3))) / 8
    want = np.mean([trec_eval(measure, gain, score + x, where) for x in nudges], axis=0)
    padded = J(gain, float), J(score, float)
    assert_allclose(jm.per_sample(metric)(*padded, where=J(where)), want, atol=1e-6)
    *items, query = long_table(gain, score, where)
    assert_allclose(jm.grouped(metric, num_groups=24)(*items, groups=query), want, atol=1e-12)


@pytest.mark.optimised
@pytest.mark.thorough
@pytest.mark.parametrize("measure", ["ndcg_cut_3", "map_cut_3", "recall_3"])
def test_the_top_of_wide_lists_is_that_of_their_full_order(measure):
    rng, metric = np.random.default_rng(3), MEASURES[measure]
    gain = rng.integers(1, 9, (8, 2003)) * (rng.random((8, 2003)) < np.c_[2.0 ** -np.arange(8)])
    score = rng.integers(0, np.c_[4 ** np.arange(8)], gain.shape) + 1.0 * (gain > 6)
    where = rng.random(gain.shape) < np.c_[[1, 1, 1, 0.5, 0.001, 1, 1, 0.9]]
    *items, query = long_table(gain, score, where)
    want = jm.grouped(metric, num_groups=8)(*items, groups=query)
    assert_allclose(jm.per_sample(metric)(J(gain), J(score), where=J(where)), want, atol=1e-6)


@pytest.mark.optimised
@pytest.mark.parametrize("width", [1024, 1100])
def test_the_best_blocks_hold_the_top_of_a_wide_row(width):
    x = np.float32(np.random.default_rng(0).normal(size=(6, width)))
    x[0, -2:], x[1, 7:9], x[2], x[3, 1:] = 9, 9, 0, -np.inf
    x[4] = np.float32(1e-45) * np.arange(width)[::-1].astype(np.float32)
    columns = np.asarray(jax.jit(partial(top_of_wide_rows, k=2))(x))
    assert_array_equal(np.take_along_axis(x, columns, 1), -np.sort(-x)[:, :2])
    assert (columns[:, 0] != columns[:, 1]).all()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (partial(jm.ndcg_score, gain="exponential"), rax.ndcg_metric),
        (partial(jm.dcg_score, gain="exponential"), rax.dcg_metric),
        (jm.mean_reciprocal_rank, rax.mrr_metric),
        (jm.recall_at_k, rax.recall_metric),
        (jm.average_precision_at_k, rax.ap_metric),
    ],
)
def test_against_rax(ours, theirs):
    gain, score, where = map(J, ragged())
    want = jax.jit(partial(theirs, topn=3))(score, 1.0 * gain, where=where)
    assert_allclose(ours(gain, score, where=where, k=3), want, rtol=1e-6)


def test_worked_cases():
    where = J([[True, True, True, False]])
    padded = jm.ndcg_score(J([[0.0, 1, 2, 3]]), J([[0.9, 0.5, 0.1, 0.7]]), where=where)
    assert padded == pytest.approx(0.6199062)
    by_query = jm.grouped(partial(jm.average_precision_at_k, k=10), average="macro")
    assert by_query([0, 1, 1, 1, 0], [0.9, 0.5, -np.inf, 0.7, 0.2], groups=list("aaabb")) == 0.625
    assert jm.average_precision_at_k([1, 0, 1, 1], [4, 3, 2, 1], k=2, denominator="min") == 0.5
    assert jm.mean_reciprocal_rank([2, 0], [[3, 2, 1], [3, 2, 1]]) == pytest.approx(2 / 3)


@pytest.mark.thorough
def test_padding_never_takes_the_place_of_the_least_integer_score():
    gain, score, where = J([[4, 0, 0, 0]]), jnp.zeros((1, 4), jnp.uint8), J([[1, 0, 0, 0]])
    assert jm.dcg_score(gain, score, where=where, k=1, ignore_ties=True) == 4


@pytest.mark.thorough
def test_lists_with_nothing_relevant_count_as_zero_or_are_skipped():
    gain, score = np.array([[1, 0], [0, 0]]), np.array([[2.0, 1], [2, 1]])
    for empty, want in ("zero", 0.5), ("skip", 1):
        metric = partial(jm.hit_rate_at_k, k=1, empty=empty)
        assert metric(gain, score) == want
        by_query = jm.grouped(metric, average="macro")
        assert by_query(gain.ravel(), score.ravel(), groups=[7, 7, 9, 9]) == want
    with pytest.warns(jm.UndefinedMetricWarning, match="No list has a relevant item"):
        assert np.isnan(metric(0 * gain, score))


@pytest.mark.thorough
def test_streams_and_resamples_take_a_long_table_as_its_lists():
    metric, (gain, score, where) = MEASURES["ndcg_cut_3"], ragged()
    want = trec_eval("ndcg_cut_3", gain, score, where).mean()
    y, s, query = long_table(gain, score, where)
    by_query = jm.grouped(metric, average="macro", num_groups=24)
    long, table = jm.stream(by_query, capacity=len(y)), jm.stream(metric)
    for half in slice(0, None, 2), slice(1, None, 2):
        long = long.update(y[half], s[half], groups=query[half])
        table = table.update(gain[half], score[half], where=where[half])
    assert_allclose([long.compute(), table.compute()], want, rtol=1e-6)
    assert_allclose(
        jm.bootstrap(by_query, y, s, groups=query, clusters=query, key=0, method="percentile")[:3],
        jm.bootstrap(metric, gain, score, where=where, key=0, method="percentile")[:3],
        rtol=1e-6,
    )


@pytest.mark.thorough
def test_lists_on_four_devices():
    metric, data = MEASURES["ndcg_cut_3"], ragged()

    @jax.jit
    @jax.shard_map(mesh=mesh(), in_specs=jax.P("data"), out_specs=jax.P())
    def mean(gain, score, where):
        return jax.lax.pmean(metric(gain, score, where=where), "data")

    want = trec_eval("ndcg_cut_3", *data).mean()
    gain, score, where = jax.device_put(data, jax.NamedSharding(mesh(), jax.P("data")))
    assert_allclose([mean(gain, score, where), metric(gain, score, where=where)], want, rtol=1e-6)


def test_bad_lists_are_named():
    with pytest.raises(ValueError, match="NaN"):
        jm.hit_rate_at_k([[1, 0], [0, 0]], [[np.nan, 1], [2, 1]], k=1)
    with pytest.raises(ValueError, match="same for all its items"):
        jm.ndcg_score([1, 0], [2.0, 1], sample_weight=[1, 2])
    with pytest.raises(ValueError, match="small grades"):
        jm.ndcg_score([[2000, 1]], [[1.0, 2]], gain="exponential")
    with pytest.raises(ValueError, match="one weight a row"):
        jm.ndcg_score([[1, 0]], [[2.0, 1]], sample_weight=[[1, 2]])
