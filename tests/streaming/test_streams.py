"""Streams on one device."""

import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import jaxmetrics as jm

J = jnp.asarray
RNG = np.random.default_rng(0)
LABELS = RNG.integers(0, 5, (6, 32))
LOGITS = np.float32(RNG.normal(size=(6, 32, 5)) + np.eye(5)[LABELS])
CLASSIFIER = {
    "accuracy": jm.accuracy_score,
    "auc": partial(jm.roc_auc_score, multi_class="ovr"),
    "brier": jm.brier_score_loss,
    "f1": partial(jm.f1_score, average="macro"),
    "log": jm.log_loss,
    "loss": jm.cross_entropy,
    "top": jm.top_k_accuracy_score,
}


def expected(labels, logits):
    y, p = labels.ravel(), special.softmax(np.float64(logits).reshape(-1, 5), 1)
    return [
        sk.accuracy_score(y, p.argmax(1)),
        sk.roc_auc_score(y, p, multi_class="ovr"),
        sk.brier_score_loss(y, p),
        sk.f1_score(y, p.argmax(1), average="macro"),
        *[sk.log_loss(y, p)] * 2,
        sk.top_k_accuracy_score(y, p),
    ]


def scanned(state, *batches, form="y_pred"):
    return lax.scan(lambda s, x: (s.update(x[0], **{form: x[1]}), None), state, batches)[0]


@pytest.mark.thorough
@pytest.mark.parametrize("form", ["logits", "y_proba"])
def test_each_metric_takes_what_it_needs_in_a_scan_under_vmap(form):
    empty, sweep = jm.stream(CLASSIFIER, num_classes=5, capacity=200), np.stack([LOGITS, -LOGITS])
    given = sweep if form == "logits" else special.softmax(sweep, -1)
    stack = jax.vmap(lambda z: scanned(empty, LABELS, z, form=form))(given)
    want = np.transpose([expected(LABELS, z) for z in sweep])
    assert_allclose(list(stack.compute().values()), want, rtol=1e-5)
    assert_allclose(
        list(stack.merge(stack.reset()).merge(empty).compute(host=True).values()), want, rtol=1e-5
    )
    with pytest.raises(ValueError, match="under vmap"):
        stack.update(LABELS[0], logits=LOGITS[0])


@pytest.mark.thorough
def test_an_update_never_waits_keeps_its_types_and_can_be_donated():
    state, labels, logits = (
        jm.stream(CLASSIFIER, num_classes=5, bins=64),
        J(LABELS[0]),
        J(LOGITS[0]),
    )
    types = jax.tree.map(jax.typeof, state)
    step = jax.jit(lambda s, y, z: s.update(y, logits=z), donate_argnums=0)
    with jax.transfer_guard("disallow"):
        state = step(state, labels, logits)
        with jax.no_tracing(True):
            state = step(state, labels, logits)
    assert jax.tree.leaves(jax.tree.map(jax.typeof, state)) == jax.tree.leaves(types)
    small = jm.stream(jm.accuracy_score)
    with jax.transfer_guard("disallow"):
        small.update(labels, logits=logits).compute()
    assert all(x.size for x in jax.tree.leaves(state))


def test_metrics_share_statistics():
    def size(*metrics):
        state = jm.stream({str(i): m for i, m in enumerate(metrics)}, capacity=8, num_classes=2)
        return len(state.to_state_dict())

    assert size(jm.mean_squared_error, jm.root_mean_squared_error, jm.r2_score) == size(jm.r2_score)
    assert size(jm.roc_auc_score, jm.average_precision_score, jm.roc_curve) == size(jm.roc_curve)
    assert size(jm.precision_score, jm.recall_score, jm.f1_score) == size(jm.f1_score)


def test_thresholds_and_multilabel():
    truth, p = [[1, 0], [1, 1]], [[0.8, 0.6], [0.9, 0.65]]
    recall = partial(jm.recall_score, average=None)
    state = jm.stream(recall, num_classes=2, multilabel=True, threshold=0.7)
    assert_array_equal(state.update(truth, y_proba=p).compute(), [1, 0])
    assert_array_equal(state.update(truth, logits=special.logit(p)).compute(), [1, 0])
    with pytest.raises(ValueError, match="multilabel=True"):
        jm.stream(recall, num_classes=2).update(truth, y_proba=p)


def test_a_bad_batch_spoils_the_metrics_that_it_affects_and_says_why():
    state = jm.stream({"mse": jm.mean_squared_error, "msle": jm.mean_squared_log_error})
    assert np.isnan(state.compute()["mse"])
    with pytest.raises(ValueError, match="no rows"):
        state.compute(host=True)
    state = state.update([1.0], [-3.0]).update([1.0], [1.0])
    assert_array_equal(list(state.compute().values()), [8, np.nan])
    with pytest.raises(ValueError, match="'msle': y_pred holds a value of -1"):
        state.compute(host=True)
    with pytest.raises(ValueError, match="'msle': y_pred holds a value of -1"):
        jm.checked(state.reset().update)([1.0], [-3.0])
    assert state.reset().update([1.0], [1.0]).compute(host=True) == {"mse": 0, "msle": 0}


def test_a_third_label_shows_across_batches():
    state = jm.stream(jm.f1_score).update([0, 1], [0, 1]).update([2, 1], [2, 1])
    assert np.isnan(state.compute())


def test_capacity_counts_rows_present_and_overflow_is_lasting():
    state = jm.stream(jm.median_absolute_error, capacity=3)
    full = state.update(np.zeros(5), [1, 2, 9, 9, 4], where=np.array([1, 1, 0, 0, 1], bool))
    assert full.compute() == 2
    for over in full.update([0], [1]), full.merge(full), state.merge(full.update([0], [1])):
        assert np.isnan(over.compute())
        with pytest.raises(ValueError, match="capacity=3"):
            over.compute(host=True)


@pytest.mark.parametrize(
    ("cause", "metric", "options"),
    [
        ("capacity=.*or bins=", jm.roc_auc_score, {}),
        ("not both", jm.roc_auc_score, {"capacity": 9, "bins": 9}),
        ("cannot bound", jm.spearman_corrcoef, {"bins": 9}),
        ("num_classes is needed", jm.confusion_matrix, {}),
        ("for each row", partial(jm.multilabel_confusion_matrix, samplewise=True), {}),
        ("not a jaxmetrics metric", jm.auc, {}),
        ("belongs to the data", partial(jm.r2_score, where=[True]), {}),
        ("threshold", jm.f1_score, {"threshold": 1.5}),
        ("at least one", {}, {}),
    ],
)
def test_a_metric_that_cannot_stream_says_why(cause, metric, options):
    with pytest.raises((ValueError, TypeError), match=cause):
        jm.stream(metric, **options)


def test_batches_must_fit():
    with pytest.raises(ValueError, match="num_outputs"):
        jm.stream(jm.r2_score).update(np.eye(3), np.eye(3))
    with pytest.raises(ValueError, match="5 classes, but num_classes is 4"):
        jm.stream(jm.accuracy_score, num_classes=4).update(LABELS[0], logits=LOGITS[0])
    for metric in jm.mean_average_precision, jm.d2_log_loss_score:
        with pytest.raises(ValueError, match="num_classes="):
            jm.stream(metric, capacity=99).update(LABELS[0], logits=LOGITS[0])
    with pytest.raises(TypeError, match="exactly one prediction"):
        jm.stream(jm.accuracy_score).update([0], [0], logits=[0.0])
    with pytest.raises(TypeError, match="traced"):
        jax.jit(lambda d: jm.stream(partial(jm.huber_loss, delta=d)))(1.0)


def test_states_are_compatible_by_value():
    a = jm.stream({"x": partial(jm.huber_loss, delta=1), "y": jm.max_error}).update([0], [1])
    b = jm.stream({"y": jm.max_error, "x": jm.huber_loss}).update([0], [3])
    assert a.merge(pickle.loads(pickle.dumps(b))).compute(host=True) == {"x": 1.5, "y": 3}
    with pytest.raises(ValueError, match=r"delta=2\.0"):
        a.merge(jm.stream({"x": partial(jm.huber_loss, delta=2), "y": jm.max_error}))


@pytest.mark.optimised
@pytest.mark.thorough
def test_float32_does_not_drift():
    rng = np.random.default_rng(1)
    y = np.float32(1e4 + rng.normal(size=(100_000, 2)))
    p = np.float32(y + rng.normal(0.1, 0.5, y.shape))
    names = "explained_variance_score", "mean_squared_error", "r2_score"
    got = scanned(jm.stream({name: getattr(jm, name) for name in names}), y, p).compute()
    for name in names:
        want = getattr(sk, name)(np.float64(y.ravel()), np.float64(p.ravel()))
        assert got[name] == pytest.approx(want, rel=1e-6)


@pytest.mark.thorough
def test_groups_stream_beside_plain_metrics():
    rng = np.random.default_rng(2)
    y, s, groups = rng.integers(0, 2, 200), rng.integers(0, 9, 200) / 8, rng.integers(0, 3, 200)
    names = "roc_auc_score", "r2_score", "median_absolute_error"
    metrics = {name: jm.grouped(getattr(jm, name), num_groups=3) for name in names}
    for store in {"capacity": 200}, {"bins": 2**14}:
        state = jm.stream(metrics | {"all": jm.roc_auc_score}, **store)
        for rows in np.split(np.arange(200), 2):
            state = state.update(y[rows], s[rows], groups=groups[rows])
        got = state.compute()
        assert got["all"] == pytest.approx(sk.roc_auc_score(y, s))
        for name in names:
            want = [getattr(sk, name)(y[groups == g], s[groups == g]) for g in range(3)]
            assert_allclose(got[name], want, rtol=1e-5)


def test_a_stream_is_differentiable():
    def loss(p):
        return jm.stream(jm.mean_squared_error).update([0.0], p[:1]).update([0.0], p[1:]).compute()

    assert_allclose(jax.grad(loss)(J([1.0, 3])), [1, 3])


@pytest.mark.parametrize("form", ["logits", "y_proba"])
@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.thorough
@pytest.mark.exhaustive
def test_a_models_output_serves_whichever_class_is_positive(form, columns):
    y, p = np.array([0, 0, 1, 1]), np.array([0.1, 0.2, 0.8, 0.9])
    given = {"y_proba": (p, np.c_[1 - p, p]), "logits": (special.logit(p), np.log(np.c_[1 - p, p]))}
    given = {form: given[form][columns - 1]}

    def metrics(first, second):
        plain = {"ap": jm.average_precision_score, "brier": jm.brier_score_loss, "f1": jm.f1_score}
        costs = partial(
            jm.cost_sensitive_error, cost_matrix=[[0, 10], [1, 0]], labels=[first, second]
        )
        return {k: partial(m, pos_label=first) for k, m in plain.items()} | {"cost": costs}

    want = pytest.approx({"ap": 1, "brier": 0.025, "cost": 0, "f1": 1})
    empty = jm.stream(metrics(1, 0) if columns == 1 else metrics(0, 1), capacity=4)
    assert empty.update(y, **given).compute(host=True) == want
    # With other labels, one column is for the class that the metrics name.
    truth = list("bbaa" if columns == 1 else "aabb")
    named = jm.bootstrap(
        metrics("a", "b"), truth, **given, key=0, n_resamples=2, method="percentile"
    )
    assert {name: x.value for name, x in named.items()} == want


def test_metrics_with_other_positives_share_nothing():
    by_labels = partial(jm.brier_score_loss, labels=[1, 2])
    state = jm.stream({"a": by_labels, "b": partial(by_labels, pos_label=1)})
    assert state.update([1, 2], [0.25, 0.75]).compute(host=True) == {"a": 1 / 16, "b": 9 / 16}


@pytest.mark.thorough
def test_logits_and_probabilities_are_not_ranked_together():
    state = jm.stream({"auc": jm.roc_auc_score, "hits": jm.accuracy_score}, capacity=4)
    state = state.update([0, 1], y_proba=[0.3, 0.9]).update([0, 1], logits=[-0.1, 0.1])
    assert_array_equal(list(state.compute().values()), [np.nan, 1])
    with pytest.raises(ValueError, match="both logits= and y_proba="):
        state.compute(host=True)


@pytest.mark.thorough
def test_a_stack_of_streams_with_many_kept_rows():
    empty = jm.stream(jm.roc_auc_score, capacity=300)
    stack = jax.vmap(lambda z: empty.update(J([0, 1, 1]), z))(J([[1.0, 2, 3], [2, 1, 3]]))
    assert stack.compute().tolist() == stack.compute(host=True).tolist() == [1, 0.5]


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["roc_auc_score", "median_absolute_error", "ndcg_score"])
def test_a_metric_that_sorts_inside_a_batched_cond(name):
    y, score = np.arange(600).reshape(2, 300) % 2, np.float32(RNG.random((2, 300)))

    def unless(skip, y, score):
        return lax.cond(skip, lambda: 0.0, lambda: getattr(jm, name)(y, score, where=y >= 0))

    want = getattr(sk, name)(*(x[1:] if name == "ndcg_score" else x[1] for x in (y, score)))
    assert_allclose(jax.vmap(unless)(J([True, False]), J(y), J(score)), [0, want], rtol=1e-6)


def test_an_array_option_serves_a_live_jitted_step_and_then_the_host():
    step = jax.jit(lambda state, tokens, logits: state.update(tokens, logits=logits))
    empty = jm.stream(partial(jm.bits_per_byte, token_bytes=[1, 2, 3]))
    state = step(empty, J([0, 2]), jnp.zeros((2, 3)))
    assert state.compute(host=True) == pytest.approx(2 * np.log2(3) / 4)
    state = state.update([0], logits=np.zeros((1, 3)))
    assert state.compute(host=True) == pytest.approx(3 * np.log2(3) / 5)
