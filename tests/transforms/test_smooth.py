"""`smooth`, for every metric: its limit, its gradient, and what it refuses."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rax
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import jaxmetrics as jm
from jaxmetrics.inputs.kinds import labels
from tests.matrix import CASES, METRICS, Case, assert_same, each, mask, poisoned, weights
from tests.meshes import mesh

J = jnp.asarray
STEPPED = [case for case in CASES if case.definition.smooth in ("counts", "order")] + [
    Case("accuracy_score", "multilabel"),
    Case("hamming_loss", "multilabel"),
    Case("matthews_corrcoef", "binary"),
    Case("f1_score", "binary", {"pos_label": 0}),
    Case("recall_score", "multiclass", {"labels": [3, 1], "average": "micro"}),
    Case("top_k_accuracy_score", "binary", {"k": 1}),
    Case("ndcg_score", "multilabel", {"k": 2}),
]
QUICK = "f1_score-multiclass", "ndcg_score-multilabel-k=2"


def untied(case):
    """The truth, the keyword of the prediction, and scores of which no two are close."""
    y, guess = case.data(ties=False)
    if case.definition.smooth == "order":
        return y, case.definition.arguments[1], guess
    if not isinstance(case.definition.kind, labels.Labels | labels.Sequences):
        return y, "y_proba", guess
    if (
        isinstance(case.definition.kind, labels.Sequences)
        or case.layout == "multiclass"
        or case.chosen.get("pos_label") == 0
    ):
        guess = np.eye(case.classes)[guess]
    noise = np.random.default_rng(3).uniform(-0.7, 0.7, guess.shape)
    return y, "logits", 2.0 * guess - 1 + noise


@each(STEPPED, quick=lambda case: str(case) in QUICK, sampled=True)
@pytest.mark.thorough
def test_it_tends_to_the_metric_and_has_the_gradient_of_its_values(case):
    y, keyword, z = untied(case)
    where = mask()
    rows = {"sample_weight": weights(), "where": where}
    if (
        keyword == "logits"
        and case.layout == "multilabel"
        and "multilabel" in case.definition.offered
    ):
        rows["multilabel"] = True

    def total(z, temperature):
        value = jm.smooth(case.metric, temperature)(y, **{keyword: z}, **rows)
        leaves = [x.ravel() for x in jax.tree.leaves(value)]
        return sum((x * jnp.arange(1, x.size + 1)).sum() for x in leaves), value

    with jax.enable_x64():
        both, z = jax.jit(jax.value_and_grad(total, has_aux=True)), poisoned(z, where)
        (_, cold), steep = both(z, 1e-9)
        assert_same(cold, case.metric(y, **{keyword: z}, **rows))
        assert np.isfinite(steep).all()

        _, slope = both(z, 0.5)
        assert np.isfinite(slope).all() and slope[where].any() and not slope[~where].any()
        step = np.random.default_rng(4).normal(size=z.shape) * 1e-8
        if keyword != "logits" and case.layout == "multiclass":
            step -= step.mean(1, keepdims=True)
        (up, _), (down, _) = (both(z + sign * step, 0.5)[0] for sign in (1, -1))
        assert_allclose((up - down) / 2, (slope * step).sum(), rtol=1e-4, atol=1e-15)


@pytest.mark.parametrize("name", METRICS)
def test_the_others_are_smooth_already_or_refused_by_name(name):
    kind = Case(name, "binary").definition.smooth
    if kind is None:
        with pytest.raises(ValueError, match=f"{name} cannot be smoothed"):
            jm.smooth(METRICS[name])
    else:
        assert (jm.smooth(METRICS[name]) is METRICS[name]) == (kind == "already")


def test_auc_is_the_mean_sigmoid_of_the_pairs():
    auc = jm.smooth(jm.roc_auc_score)
    assert auc(J([0, 0, 1, 1]), J([0.1, 0.4, 0.35, 0.8])) == pytest.approx(0.5791386)
    y, s, w = np.array([0, 1, 0, 1]), np.array([0.5, 0.5, -np.inf, 2]), np.array([1.0, 2, 3, 4])
    pairs = expit(s[y == 1, None] - s[y == 0]) * w[y == 1, None] * w[y == 0]
    assert auc(y, s, sample_weight=w) == pytest.approx(pairs.sum() / 24)


@pytest.mark.thorough
def test_a_model_that_starts_with_equal_scores_gets_a_gradient():
    y, zeros = J([0, 0, 1, 1]), jnp.zeros(4)
    slope = jax.grad(jm.smooth(jm.roc_auc_score), 1)(y, zeros)
    assert_allclose(slope, [-1 / 8, -1 / 8, 1 / 8, 1 / 8], rtol=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "metric",
    [
        jm.average_precision_score,
        partial(jm.roc_auc_score, max_fpr=0.1),
        partial(jm.precision_at_recall, recall=0.9),
        partial(jm.lift_score, fraction=0.1),
        partial(jm.recall_at_fpr, fpr=0.1),
        partial(jm.recall_at_precision, precision=0.9),
        partial(jm.ndcg_score, k=2),
        jm.mean_reciprocal_rank,
        jm.average_precision_at_k,
    ],
)
@pytest.mark.exhaustive
def test_the_close_scores_of_a_new_model_are_pushed_apart_the_right_way(metric):
    y, close = np.arange(40) % 4 == 0, np.random.default_rng(0).normal(size=40) / 100
    slope = jax.grad(jm.smooth(metric), 1)(y, J(close))
    assert slope[y].sum() > 1e-4 and slope[~y].sum() < -1e-4


@pytest.mark.thorough
def test_counts_are_expected_counts():
    y, z = np.array([0, 1, 2, 2]), np.random.default_rng(0).normal(size=(4, 3))
    matrix = np.eye(3)[y].T @ softmax(z / 2, axis=1)
    assert_allclose(jm.smooth(jm.confusion_matrix, 2.0)(y, logits=z), matrix)
    worst = jm.derived(lambda m: (jnp.diag(m) / m.sum(1)).min(), jm.confusion_matrix)
    want = (np.diag(matrix) / matrix.sum(1)).min()
    assert jm.smooth(worst, 2.0)(y, logits=z) == pytest.approx(want)
    again = pickle.loads(pickle.dumps(jm.smooth(partial(jm.recall_score, average=None), 2.0)))
    assert_allclose(again(list("abcc"), logits=z), np.diag(matrix) / matrix.sum(1))


@pytest.mark.parametrize("k", [pytest.param(None, marks=pytest.mark.thorough), 3])
def test_ndcg_is_that_of_rax(k):
    rng = np.random.default_rng(0)
    y, s = J(rng.integers(0, 4, (6, 9)), float), J(rng.normal(size=(6, 9)), float)
    # With a cut-off, rax lets the padding compete for the top places.
    where = None if k else J(np.arange(9) < np.c_[[9, 7, 5, 4, 3, 2]])
    smooth_ndcg = jm.smooth(partial(jm.ndcg_score, k=k, gain="exponential"), 0.3)

    def step(x):
        return jax.nn.sigmoid(x / 0.3)

    # This is what rax.approx_t12n does, which itself fails on today's JAX.
    ranks, cut = (
        partial(x, step_fn=step) for x in (rax.utils.approx_ranks, rax.utils.approx_cutoff)
    )
    theirs = jax.jit(partial(rax.ndcg_metric, topn=k, rank_fn=ranks, cutoff_fn=cut))
    assert_allclose(smooth_ndcg(y, s, where=where), theirs(s, y, where=where), rtol=1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "metric", [jm.ndcg_score, jm.mean_reciprocal_rank, jm.average_precision_at_k, jm.recall_at_k]
)
def test_a_long_table_is_smoothed_as_its_lists_are(metric):
    rng, soft = np.random.default_rng(0), jm.smooth(partial(metric, k=3), 0.5)
    y, s, where = rng.integers(0, 3, (4, 6)), rng.normal(size=(4, 6)), rng.random((4, 6)) < 0.8
    s[0, 0] = -np.inf
    long = jm.grouped(soft, average="macro")(y[where], s[where], groups=where.nonzero()[0])
    assert long == pytest.approx(soft(y, s, where=where))


@pytest.mark.thorough
@pytest.mark.parametrize("metric", [jm.f1_score, jm.roc_auc_score])
@pytest.mark.exhaustive
def test_under_vmap_and_shard_map_and_in_groups_and_streams(metric):
    rng, soft = np.random.default_rng(0), jm.smooth(metric, 0.5)
    y, z = np.tile([0, 1, 1, 0, 0], (4, 1)), np.float32(rng.normal(size=(4, 5)))
    want = [soft(a, logits=b) for a, b in zip(y, z, strict=True)]
    slope = jax.vmap(jax.value_and_grad(lambda z, y: soft(y, logits=z)))
    sharded = jax.shard_map(slope, mesh=mesh(), in_specs=jax.P("data"), out_specs=jax.P("data"))
    assert_same(jax.jit(sharded)(z, y), (np.array(want), slope(z, y)[1]))
    groups = np.arange(20) // 5
    assert_allclose(
        jm.grouped(soft, num_groups=4)(y.ravel(), logits=z.ravel(), groups=groups), want, rtol=1e-6
    )
    state = jm.stream(soft, capacity=20).update(y[0], logits=z[0]).update(y[1], logits=z[1])
    assert state.compute() == pytest.approx(soft(y[:2].ravel(), logits=z[:2].ravel()), rel=1e-5)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="temperature"):
        jm.smooth(jm.f1_score, 0)
    assert jnp.isnan(jm.smooth(jm.f1_score, J(-1.0))(J([0, 1]), logits=J([0.0, 1])))
    with pytest.raises((TypeError, ValueError), match="logits="):
        jm.smooth(jm.f1_score)([0, 1], [0, 1])
    with pytest.raises(ValueError, match="131,072"):
        jax.eval_shape(jm.smooth(jm.roc_auc_score), *[jnp.zeros(2**17 + 1)] * 2)


@pytest.mark.optimised
@pytest.mark.thorough
@pytest.mark.parametrize(
    ("metric", "shape"),
    [
        (jm.roc_auc_score, (2**16,)),
        (jm.kendall_tau, (2**16,)),
        (jm.ndcg_score, (2, 2**15)),
        (jm.ndcg_score, (2**7, 2**9)),
    ],
)
def test_the_gradient_of_an_order_takes_linear_memory(metric, shape):
    abstract = jax.ShapeDtypeStruct(shape, jnp.float32)
    compiled = jax.jit(jax.grad(jm.smooth(metric), 1)).lower(abstract, abstract).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2**26


@pytest.mark.thorough
@pytest.mark.parametrize("temperature", [0.1, 1.0, 10.0])
@pytest.mark.parametrize(
    "metric",
    [
        jm.break_even_point,
        partial(jm.lift_score, fraction=0.1),
        partial(jm.recall_at_fpr, fpr=0.1),
        partial(jm.recall_at_precision, precision=0.9),
        partial(jm.precision_at_recall, recall=0.8),
        partial(jm.roc_auc_score, max_fpr=0.1),
    ],
)
@pytest.mark.exhaustive
def test_a_cut_gives_a_useless_model_no_credit(metric, temperature):
    y, noise = np.arange(200) % 2, np.random.default_rng(0).normal(size=200)
    good, useless = (jm.smooth(metric, temperature)(y, x) for x in (noise + 2 * y, noise / 100))
    assert useless < good and useless < metric(y, noise) + 0.1
