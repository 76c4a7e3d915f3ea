"""A stream with a key: its intervals and tests are those of `bootstrap` and `compare`."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose
from scipy import stats

import jaxmetrics as jm
from tests.matrix import CASES, assert_same, each, is_typical, mask
from tests.ways import UNDEFINED

J = jnp.asarray
RNG = np.random.default_rng(0)
X = np.float32(np.sort(RNG.normal(size=400)))  # Sorted, so that batches and devices differ.
Y = RNG.random(400) < 0.4
MEAN = jm.stream(jm.summary.mean, key=0, n_resamples=1000)
CLUSTERS = np.arange(400) % 40 * 1000
BY_CLUSTER = X + np.float32(RNG.normal(size=40))[np.arange(400) % 40]


def error_of(state):
    return state.intervals(host=True).standard_error


def test_the_error_of_a_mean_is_the_textbook_one():
    empty = jm.stream(jm.mean_absolute_error, key=0, n_resamples=1000)
    state = empty.update(jnp.zeros(200), jnp.arange(200.0)).update(
        jnp.zeros(200), 200 + jnp.arange(200.0)
    )
    result = state.intervals()
    assert result.value == 199.5 and result.num_valid == 1000
    assert result.standard_error == pytest.approx(stats.sem(np.arange(400)), rel=0.07)


@pytest.mark.thorough
def test_neither_batches_nor_padding_nor_a_resume_change_the_resamples():
    whole = MEAN.update(J(X)).intervals(host=True)
    half = MEAN.from_state_dict(MEAN.update(np.float64(X[:150])).to_state_dict())
    rest = half.update(J(np.r_[np.nan, X[150:]]), where=jnp.arange(251) > 0)
    assert_allclose(rest.intervals(host=True), whole, rtol=1e-4)
    assert rest.reset().update(J(X)).intervals(host=True) == whole


@pytest.mark.parametrize("metric", [jm.summary.sum, partial(jm.summary.quantile, q=0.5)])
@pytest.mark.thorough
def test_streams_that_numbered_their_rows_alike_merge(metric):
    empty = jm.stream(metric, key=0, n_resamples=1000, capacity=400)
    a, b, c, d = (empty.update(5 + x) for x in np.split(X, 4))
    want = jm.bootstrap(metric, 5 + X, key=0).standard_error
    for state in a.merge(b).merge(c.merge(d)), a.merge(b).merge(c).merge(d):
        assert error_of(state) == pytest.approx(want, rel=0.12)


@pytest.mark.thorough
def test_a_cluster_may_span_batches_and_merges():
    want = MEAN.update(J(BY_CLUSTER), clusters=J(CLUSTERS))
    assert error_of(want) == pytest.approx(stats.sem(BY_CLUSTER.reshape(10, 40).mean(0)), rel=0.08)
    a, b = (MEAN.update(BY_CLUSTER[x], clusters=CLUSTERS[x]) for x in np.split(np.arange(400), 2))
    assert_allclose(a.merge(b).intervals(host=True), want.intervals(host=True), rtol=1e-4)
    named = MEAN.update(BY_CLUSTER[:99], clusters=CLUSTERS[:99].astype(str))
    named = named.update(BY_CLUSTER[99:], clusters=CLUSTERS[99:].astype(str))
    assert error_of(named) == pytest.approx(error_of(want), rel=0.12)


@pytest.mark.thorough
def test_a_sequence_stays_whole():
    for hold in np.asarray, J:
        tokens = MEAN.update(hold(X[:, None].repeat(3, 1)))
        assert error_of(tokens) == pytest.approx(error_of(MEAN.update(X)), rel=1e-4)


@pytest.mark.thorough
def test_decay_is_a_weight():
    faded = MEAN.update(X[:200]).decay(0.25).update(X[200:])
    assert error_of(faded) == pytest.approx(
        error_of(MEAN.update(X, sample_weight=np.repeat([1, 4], 200))), rel=0.03
    )


@UNDEFINED
@each(
    [x for x in CASES if not re.search("curve$|thresholds|report|delong", x.name)],
    quick=lambda case: False,
    sampled=True,
    in_ci=lambda case: is_typical(case) and case.name.endswith("_score"),
)
def test_every_metric_has_the_error_of_its_bootstrap(case):
    data, rows = (
        case.data(rows=96, ties=False),
        {"sample_weight": case.weights(96), "where": mask(rows=96)},
    )
    data = data[-len(case.definition.arguments) :]
    got = case.stream(key=0, n_resamples=400).update(*data, **rows).intervals(host=True)
    want = jm.bootstrap(case.metric, *data, **rows, key=0, n_resamples=400)
    assert_same(got.value, want.value)
    assert_same(got.standard_error, want.standard_error, rtol=0.3)


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_groups_bins_and_stacks():
    auc, groups = jm.grouped(jm.roc_auc_score), np.take(["a", "b"], np.arange(400) % 2)
    want = jm.bootstrap(auc, Y, Y + X, groups=groups, key=0)
    for store in {"bins": 256}, {"capacity": 400}:
        got = jm.stream(auc, groups=["a", "b"], key=0, **store).update(Y, Y + X, groups=groups)
        assert got.intervals(host=True).low == pytest.approx(want.low, abs=0.015)
    stack = jax.vmap(lambda x: MEAN.update(x))(J([X, 2 * X]))
    assert_allclose(
        stack.intervals().standard_error, np.r_[1, 2] * error_of(MEAN.update(X)), rtol=1e-4
    )


@pytest.mark.thorough
def test_lists_in_a_long_table_are_resampled_whole():
    metric, query = jm.grouped(jm.ndcg_score, num_groups=40, average="macro"), np.arange(400) % 40
    state = jm.stream(metric, capacity=400, key=0, n_resamples=500)
    for x in np.split(np.arange(400), 2):
        state = state.update(Y[x], X[x], groups=query[x])
    assert error_of(state) == pytest.approx(
        jm.bootstrap(metric, Y, X, groups=query, key=0).standard_error, rel=0.15
    )


@pytest.mark.thorough
def test_compare_is_paired():
    other = X + np.float32(RNG.normal(0.01, 0.1, 400))
    a, b = MEAN.update(X), MEAN.update(other[:77]).update(other[77:])
    result, want = a.compare(b, host=True), stats.ttest_rel(X, other)
    assert_allclose(result[1:3], want.confidence_interval(), atol=0.001)
    assert result.pvalue == pytest.approx(want.pvalue, abs=0.02)
    with pytest.raises(ValueError, match="same truth"):
        a.compare(MEAN.update(other[1:]))
    assert jnp.isnan(jax.jit(jm.Stream.compare)(a, MEAN.update(other[1:])).pvalue)


def test_refusals():
    accuracy, plain = jm.stream(jm.accuracy_score, key=0), jm.stream(jm.summary.mean)
    other_key = jm.stream(jm.summary.mean, key=1, n_resamples=1000)
    for cause, call in {
        "no resamples": plain.intervals,
        "has a key": lambda: plain.update(X, clusters=CLUSTERS),
        "needs a key": lambda: jm.stream(jm.summary.mean, n_resamples=9),
        "one id for each": lambda: MEAN.update(X, clusters=[1, 2]),
        "missing id": lambda: MEAN.update([1, 2], clusters=["a", None]),
        "different keys": lambda: MEAN.merge(other_key),
        "cannot open": lambda: MEAN.from_state_dict(other_key.to_state_dict()),
        "same truth": lambda: accuracy.update([0, 1], [1, 1]).compare(
            accuracy.update([1, 0], [1, 1])
        ),
        "more than the limit": lambda: jm.stream(jm.confusion_matrix, num_classes=1000, key=0),
    }.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            call()


def test_logging_goes_on_past_a_bad_or_an_empty_head():
    heads = {"a": jm.summary.mean, "bad": jm.summary.mean, "empty": jm.confusion_matrix}
    run = jm.stream({name: jm.stream(x, num_classes=1) for name, x in heads.items()})
    run = run.at["a"].update(1.0).at["bad"].update(np.nan)
    np.testing.assert_equal(
        run.compute(host=True, on_error="nan"), {"a": 1, "bad": np.nan, "empty": [[np.nan]]}
    )
    with pytest.raises(ValueError, match="'bad'"):
        run.compute(host=True)


@pytest.mark.thorough
def test_in_flax_and_in_a_stream_of_streams():
    metric = jm.nnx.Metric({"loss": MEAN, "step": jm.stream(jm.summary.max)})
    step = nnx.jit(
        lambda metric, x, ids: metric.update(loss={"values": x, "clusters": ids}, step=1.0)
    )
    step(metric, J(BY_CLUSTER), J(CLUSTERS))
    want = MEAN.update(BY_CLUSTER, clusters=CLUSTERS).intervals(host=True)
    assert_same(metric.intervals(host=True), {"loss": want}, rtol=1e-4)


@pytest.mark.thorough
@pytest.mark.parametrize("split", ["batches", "axis_name", "all_reduce", "resume"])
@pytest.mark.exhaustive
def test_coverage_is_that_of_bootstrap(split):
    """Accuracies of 0.9 on 48 rows, in 400 trials. The standard error of a share is then 1.1%."""
    right, mesh = (
        RNG.random((400, 48)) < 0.9,
        jax.make_mesh((4,), ("i",), (jax.sharding.AxisType.Auto,)),
    )

    def trial(key, x):
        empty = jm.stream(jm.summary.mean, key=key)
        if split in ("batches", "resume"):
            half = empty.update(x[:20])
            return (
                half if split == "batches" else empty.from_state_dict(half.to_state_dict())
            ).update(x[20:])
        if split == "axis_name":
            return empty.update(x, axis_name="i")
        return empty.update(x).all_reduce("i")

    trials, keys = jax.vmap(trial), jax.random.split(jax.random.key(0), 400)
    if split in ("axis_name", "all_reduce"):
        trials = jax.shard_map(
            trials, mesh=mesh, in_specs=(jax.P(), jax.P(None, "i")), out_specs=jax.P()
        )
    got = jax.jit(trials)(keys, right).intervals()
    want = jax.vmap(lambda key, x: jm.bootstrap(jm.summary.mean, x, key=key, n_resamples=200))(
        keys, J(right)
    )
    ours, theirs = (np.mean((x.low <= 0.9) & (x.high >= 0.9)) for x in (got, want))
    assert ours >= 0.93 and abs(ours - theirs) < 0.02
    assert_allclose(np.mean(got.high - got.low), np.mean(want.high - want.low), rtol=0.03)
