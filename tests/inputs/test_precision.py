"""No digit is lost on the way in: float64 on the host, huge integers, and the edges of bins."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve

import jaxmetrics as jm
from tests import ways
from tests.ways import close

J = jnp.asarray
STEPS, ERRORS = np.array([[0, 1, 2, 3, 5, 8], [1, -2, 3, 0, 1, -1]])
SHIFT_FREE = ["mean_absolute_error", "r2_score", "max_error", "explained_variance_score"]
NULLABLE = {
    "pandas": partial(pd.Series, dtype="Int64"),
    "objects": partial(pd.Series, dtype=object),
    "polars": pl.Series,
    "list": list,
}


def test_a_stream_summarises_float64_in_float64():
    metrics = {name: getattr(jm, name) for name in SHIFT_FREE}
    state = jm.stream(metrics)
    for rows in slice(2), slice(2, 6):
        state = state.update(1.7e9 + STEPS[rows], 1.7e9 + (STEPS + ERRORS)[rows])
    want = {name: getattr(sk, name)(STEPS, STEPS + ERRORS) for name in metrics}
    assert state.compute(host=True) == pytest.approx(want, rel=1e-6)
    assert {x.dtype.itemsize for x in jax.tree.leaves(state)} == {4}


CLOSE_SCORES = 1 + 1e-10 * np.arange(4)


def through_jit(state):
    return jax.jit(lambda x: x)(state)


def through_a_checkpoint(state):
    return state.from_state_dict(state.to_state_dict())


@pytest.mark.thorough
def test_kept_rows_keep_their_float64():
    empty = jm.stream(jm.roc_auc_score, capacity=8)
    state = empty.update([0], CLOSE_SCORES[:1]).update(J([0]), CLOSE_SCORES[1:2])
    state = state.merge(empty.update([1, 1, 0], CLOSE_SCORES[[2, 3, 3]], where=[1, 1, 0]))
    assert state.compute(host=True) == state.compute() == 1
    assert state.compute().dtype == np.float32


@pytest.mark.parametrize("forget", [through_jit, through_a_checkpoint])
def test_bins_refuse_false_ties(forget):
    empty = jm.stream(jm.roc_auc_score, bins=16)
    state = forget(empty.update([0, 0, 1, 1], CLOSE_SCORES))
    assert jnp.isnan(state.compute())
    with pytest.raises(ValueError, match="x64"):
        state.compute(host=True)
    assert forget(empty.update([0, 1, 0, 1], [0.1, 0.1, 0.1, 0.7])).compute(host=True) == 0.75


def test_bounds_allow_for_rounding():
    state = jm.stream(jm.roc_auc_score, bins=16).update([0], CLOSE_SCORES[1:2])
    low, high = state.update([1], CLOSE_SCORES[2:3]).error_bounds(host=True)
    assert low <= 1 <= high


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_a_million_ordinary_scores_are_not_refused():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 10**6)
    score = expit(y + rng.normal(size=len(y)))
    want, state = sk.roc_auc_score(y, score), jm.stream(jm.roc_auc_score, capacity=len(y))
    for rows in np.split(np.arange(len(y)), 4):
        state = state.update(y[rows], score[rows])
    close(state.compute(host=True), want, 1e-12)
    close(through_a_checkpoint(state).compute(host=True), want)
    close(jm.roc_auc_score(J(y), score), want)
    close(jax.jit(lambda y: jm.roc_auc_score(y, score))(y), want)


def test_float64_beside_jax_arrays():
    times, ones = 1.7e9 + STEPS, jnp.ones(6)
    error = partial(jm.mean_absolute_error, times, times + ERRORS)
    assert error(sample_weight=ones).dtype == np.float32
    close(error(sample_weight=ones), 8 / 6)
    close(jm.stream(jm.max_error).update(times, times + ERRORS, where=ones).compute(), 3)
    resampled = jm.bootstrap(jm.max_error, times, times + ERRORS, where=ones, key=0, n_resamples=8)
    close(resampled.value, 3)
    for call in (
        lambda w: error(sample_weight=w),
        lambda w: jm.max_error(1e6 * STEPS, 1e6 * STEPS + 0.1, sample_weight=w),
        lambda w: jm.roc_auc_score(w[:4], CLOSE_SCORES),
    ):
        with pytest.raises(ValueError, match="x64"):
            jax.jit(call)(ones)


@pytest.mark.parametrize("form", ["y_proba", "logits"])
@pytest.mark.parametrize("positive", [1, "ill"])
@pytest.mark.thorough
@pytest.mark.exhaustive
def test_a_threshold_gives_its_own_point_back(form, positive):
    flags, p = np.array([0, 0, 1, 1]), np.array([0.02, 0.0999, 0.1, 0.9])
    y = flags if positive == 1 else np.where(flags, "ill", "well")
    choose = partial(jm.threshold_at, recall=1, pos_label=positive)
    one = p if form == "y_proba" else logit(p)
    two = np.c_[1 - p, p] if form == "y_proba" else np.c_[0 * p, one]
    for x in one, two if positive == 1 else two[:, ::-1]:
        kept = jm.stream(choose, capacity=4, classes=np.unique(y)).update(y, **{form: x})
        thresholds = [
            choose(y, **{form: x}),
            choose(y, **{form: x}, sample_weight=jnp.ones(4)),
            *(
                own.compute(host=host)
                for own in (kept, through_jit(kept))
                for host in (True, False)
            ),
            jm.roc_curve(y, **{form: x}, pos_label=positive, drop_intermediate=False).thresholds[2],
        ]
        for threshold in map(float, thresholds):
            metrics = {"f1": partial(jm.f1_score, pos_label=positive), "all": jm.accuracy_score}
            report = jm.evaluate(metrics, y, x, form=form, threshold=threshold)
            assert [entry.value for entry in report.entries] == [1, 1]
            assert metrics["f1"](y, **{form: J(x)}, threshold=threshold) == 1


def test_a_logit_that_no_probability_stands_for():
    with pytest.raises(ValueError, match="by position"):
        jm.threshold_at([0, 1], logits=[0, 50], recall=1)
    threshold = jm.threshold_at([0, 1], logits=[19.9, 20], recall=1)
    assert jm.accuracy_score([0, 1], logits=J([19.9, 20]), threshold=threshold) == 1


OF_SQUARES = "r2_score explained_variance_score root_mean_squared_error pearson_corrcoef"


@pytest.mark.parametrize("scale", [1e-20, 1e-30, 1e20])
@pytest.mark.parametrize("name", [*OF_SQUARES.split(), "d2_tweedie_score", "concordance_corrcoef"])
@pytest.mark.thorough
def test_squares_beyond_the_range_give_nan(name, scale):
    metric, y, p = getattr(jm, name), scale * (STEPS - 3.0), scale * (STEPS[::-1] - 3.0)
    assert jnp.isnan(metric(J(y), J(p)))
    state = jm.stream(metric)
    for i in range(len(y)):
        state = state.update(J(y[i : i + 1]), J(p[i : i + 1]))
    with pytest.raises(ValueError, match="x64"):
        state.compute(host=True)
    close(metric(y, p) / (scale if "root" in name else 1), metric(y / scale, p / scale))


def test_squares_that_decay_are_no_fault():
    state = jm.stream(jm.summary.std).update(J([0.0, 1])).decay(1e-16).update(J([0.0]))
    assert 0 <= state.decay(1e-16).update(J([0.0])).compute(host=True) < 1e-15
    assert jm.mean_squared_error(J([1e-25]), J([0.0])) == 0


@pytest.mark.optimised
@pytest.mark.parametrize("metric", [jm.mean_poisson_deviance, jm.mean_gamma_deviance])
def test_a_subnormal_prediction_gives_its_deviance_or_none(metric):
    y, mu = np.ones(20_000, np.float32), np.full(20_000, 1e-40, np.float32)
    assert jnp.isnan(metric(J(y), J(mu)))
    close(metric(y, mu), getattr(sk, metric.__name__)(np.float64(y), np.float64(mu)))


@pytest.mark.parametrize("power", [-1, 1, 1.5, 2, 3])
@pytest.mark.thorough
def test_a_deviance_is_finite_wherever_its_value_is(power):
    sizes = np.float32([1e-37, 1e-20, 1e-3, 100, 1e12, 1e37])
    y, mu = (x.ravel() for x in np.meshgrid(sizes, sizes))
    with np.errstate(all="ignore"):
        want = np.array(
            [sk.mean_tweedie_deviance([a], [b], power=power) for a, b in np.c_[y, mu].tolist()]
        )
    fits = (want > 1e-30) & (want < 1e37) & (y != mu)
    deviance = partial(jm.mean_tweedie_deviance, power=power)
    got = jax.vmap(deviance)(J(y[fits, None]), J(mu[fits, None]))
    np.testing.assert_allclose(got, want[fits], rtol=1e-4)


@pytest.mark.parametrize(
    ("hold", "offset"), [(J, 2**30), (np.asarray, 2**60)], ids=["jax", "numpy"]
)
@pytest.mark.thorough
def test_huge_integers_as_logits_and_in_summaries(hold, offset):
    y, z = [0, 1, 1], np.array([[2, 0], [0, 1], [1, 0]])
    for metric in jm.cross_entropy, jm.log_loss, jm.hinge_loss, jm.roc_auc_score, jm.f1_score:
        close(metric(y, logits=hold(offset + z)), metric(y, logits=1.0 * z))
    assert jm.roc_auc_score([0, 1], logits=hold([offset, offset + 1])) == 1
    assert jm.summary.sum(hold([offset + 1, -offset])) == 1
    assert jm.summary.std(hold([offset, offset + 2])) == 1
    with pytest.raises(ValueError, match="Subtract an offset"):
        jm.checked(jm.summary.max)(hold([offset + 1]))


@ways.ALL
@pytest.mark.parametrize(
    ("hold", "offset"), [(J, 17 * 10**8), (np.asarray, 2**60)], ids=["jax", "numpy"]
)
@pytest.mark.thorough
def test_integers_are_subtracted_before_they_are_rounded(hold, offset, way):
    truth, guess = hold(offset + STEPS), hold(offset + STEPS + ERRORS)
    for name in SHIFT_FREE[: 4 if way is ways.direct else 2]:
        close(way(getattr(jm, name), truth, guess), getattr(sk, name)(STEPS, STEPS + ERRORS), 1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "metric",
    [
        jm.median_absolute_error,
        jm.root_mean_squared_error,
        jm.mean_pinball_loss,
        jm.huber_loss,
        jm.d2_absolute_error_score,
        jm.d2_tweedie_score,
        jm.mean_tweedie_deviance,
        jm.pearson_corrcoef,
        jm.concordance_corrcoef,
        jm.spearman_corrcoef,
        jm.kendall_tau,
        jm.concordance_index,
    ],
    ids=lambda fn: fn.__name__,
)
@pytest.mark.exhaustive
def test_an_integer_offset_changes_nothing(metric):
    offset = 17 * 10**8
    want = metric(STEPS * 1.0, STEPS + ERRORS * 1.0)
    close(metric(J(offset + STEPS), J(offset + STEPS + ERRORS)), want, 1e-5)


@pytest.mark.thorough
def test_a_difference_may_exceed_the_integer_type():
    close(jm.max_error(J([2**31 - 1]), J([-(2**31)])), 2**32)
    close(jm.max_error(np.uint64([2**64 - 1]), np.uint64([2**64 - 4])), 3)
    close(jm.max_error(np.uint64([2**63 + 1]), np.int64([2**63 - 1])), 2)


@ways.ANY_LABELS
@pytest.mark.parametrize("hold", NULLABLE.values(), ids=NULLABLE)
def test_a_null_does_not_round_its_neighbours(hold, way):
    big, where = 2**53, [True, True, False]
    truth, guess = hold([big, big + 3, None]), hold([big + 1, big + 3, None])
    assert way(jm.accuracy_score, truth, guess, where=where) == 0.5
    assert way(jm.mean_absolute_error, truth, guess, where=where) == 0.5
    assert way(jm.roc_auc_score, [0, 1, 0], hold([big, big + 1, None]), where=where) == 1


def test_huge_integers_stay_apart_as_labels():
    assert jm.accuracy_score([2**70], [2**70 + 4]) == 0
    assert jm.accuracy_score(*(pl.Series([2**70 + i], dtype=pl.Int128) for i in (0, 1))) == 0
    assert jm.accuracy_score(np.array([2**53 + 1, 1]), np.array([2.0**53, 1])) == 0.5


@pytest.mark.parametrize(
    "truth", [[2**70 + 1, 0], [2**60 + 1, 0.5], pd.DataFrame({"a": [2**60 + 1], "b": [0.5]})]
)
def test_integers_that_must_become_floats_are_refused(truth):
    with pytest.raises(ValueError, match="float64 would round"):
        jm.max_error(truth, [0, 0]) if isinstance(truth, list) else jm.r2_score(truth, [[0, 0]])


@pytest.mark.thorough
def test_a_formula_is_not_given_integers_that_have_lost_their_difference():
    metric, big = jm.mean_metric(lambda y, p: abs(y - p)), 17 * 10**8
    assert jnp.isnan(metric(J([big]), J([big + 25])))
    close(metric(J([big + 1]), J([25])), big - 24)
    assert metric([big], [big + 25]) == 25
    with pytest.raises(ValueError, match="Subtract an offset"):
        metric([2**60], [2**60 + 25])


@pytest.mark.thorough
def test_a_stream_refuses_integers_that_it_cannot_keep_apart():
    empty = jm.stream(jm.roc_auc_score, capacity=4)
    with pytest.raises(ValueError, match="x64"):
        empty.update(J([0, 1]), J([2**30, 2**30 + 1])).compute(host=True)
    assert empty.update([0, 1], [2**30, 2**30 + 1]).compute(host=True) == 1


@pytest.mark.thorough
def test_an_edge_is_in_the_bin_below_in_every_precision():
    n_bins = 10
    edges = np.arange(1, n_bins + 1) / n_bins
    p, y = np.r_[edges, edges - 0.5 / n_bins], np.repeat([1, 0], n_bins)
    for hold in np.float64, np.float32, np.float16, J, partial(J, dtype="bfloat16"):
        close(jm.calibration_curve(y, hold(p), n_bins=n_bins).prob_true, [0.5] * n_bins)
    for hold in np.float64, np.float32, J:
        close(ways.streamed(partial(jm.calibration_curve, n_bins=n_bins), y, hold(p))[0], 0.5)


@pytest.mark.thorough
def test_a_probability_at_the_threshold_reaches_it_in_any_precision():
    empty = jm.stream(jm.accuracy_score, threshold=0.3)
    for hold in np.float32, np.float64, J:
        assert empty.update([1], y_proba=hold([0.3]), sample_weight=[1.0]).compute() == 1


@pytest.mark.parametrize(
    "n_bins", [10, *(pytest.param(x, marks=pytest.mark.thorough) for x in (3, 15))]
)
@pytest.mark.optimised
@pytest.mark.thorough
def test_quantile_bins_are_scikit_learns_at_every_length(n_bins):
    rng, options = np.random.default_rng(0), {"n_bins": n_bins, "strategy": "quantile"}
    for n in [*range(2, 200), 91, 171, 181, 91, 171, 181]:
        y, p = rng.integers(0, 2, n), rng.random(n)
        for scores in p, p.round(1):
            got, want = (
                fn(y, scores, **options) for fn in (jm.calibration_curve, calibration_curve)
            )
            np.testing.assert_allclose(got, want, rtol=1e-12, err_msg=f"n={n}")


@pytest.mark.optimised
@pytest.mark.thorough
def test_quantile_bins_of_jax_arrays_are_the_same():
    rng, options = np.random.default_rng(1), {"n_bins": 10, "strategy": "quantile"}
    for n in 91, 171, 181:
        y, p = rng.integers(0, 2, 181), np.float32(rng.random(181))
        got = jm.calibration_curve(J(y), J(p), where=jnp.arange(181) < n, **options)
        close(got, calibration_curve(y[:n], np.float64(p[:n]), **options))
