"""What is undefined is never taken for zero, and what is defined is never left out."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from tests.ways import SET_ASIDE, UNDEFINED

J = jnp.asarray
RARE = np.arange(20) >= 18


@UNDEFINED
def test_a_group_stays_in_the_average_if_only_one_of_its_classes_is_undefined():
    mean = jm.grouped(partial(jm.recall_score, average="macro"), average="macro")
    got = mean([0, 0, 1, 1, 0, 1], [2, 2, 2, 1, 0, 1], groups=list("aaaabb"))
    assert got == pytest.approx((1 / 6 + 1) / 2)


@pytest.mark.parametrize(("average", "want"), [("macro", 5), ("weighted", 4)])
def test_an_empty_group_is_left_out_although_it_gives_zero(average, want):
    mean = jm.grouped(jm.zero_if_empty(jm.mean_absolute_error), num_groups=3, average=average)
    assert mean([0, 0, 0], [1, 3, 8], groups=[0, 0, 2]) == want


def test_a_formula_gets_nan_for_a_class_that_does_not_occur():
    y, recalls = J([0, 2, 2, 0]), partial(jm.recall_score, average=None)
    assert np.isnan(jm.derived(jnp.min, recalls)(y, y))
    assert jm.derived(jnp.nanmin, recalls)(y, y) == 1


def test_a_formula_of_counts_does_not_overflow():
    odds = jm.derived(lambda m: m[0, 0] * m[1, 1] / (m[0, 1] * m[1, 0]), jm.confusion_matrix)
    y, guess = (J(np.tile(x, 40_000)) for x in ([0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 0]))
    assert odds(y, guess) == pytest.approx(4)


def test_a_head_that_only_decays_is_right_until_it_is_empty():
    state, results = jm.stream(jm.mean_absolute_error).update(J([0.0, 0]), J([1e-3, 3e-3])), []
    for _ in range(40):
        results.append(float((state := state.decay(0.1)).compute()))
    assert results[:18] == pytest.approx([2e-3] * 18, rel=1e-5) and np.isnan(results[20:]).all()


def test_a_formula_never_sees_masked_entries():
    share = jm.mean_metric(lambda y, p: abs(y - p) / y.sum(1, keepdims=True))
    with pytest.raises(ValueError, match="masked axes"):
        share([[2, 2, np.nan]], [[0, 0, 0]], where=[[1, 1, 0]])
    with pytest.raises(ValueError, match="not in a resample"):
        jm.bootstrap(jm.mean_metric(lambda y, p: p / y.mean()), [1, 2, 6], [1, 1, 1], key=0)

    def loss(a):
        metric = jm.mean_metric(lambda y, p: -a * jnp.log1p(-p))
        return metric(J([1.0, 0]), J([0.5, 0.5]), where=J([True, False]))

    assert jax.grad(loss)(1.0) == pytest.approx(np.log(2))


@pytest.mark.thorough
def test_a_resample_that_lost_a_class_is_left_out():
    assert (
        jm.bootstrap(jm.balanced_accuracy_score, RARE, ~RARE & RARE, key=0, method="percentile")[:3]
        == (0.5,) * 3
    )
    shares = jm.bootstrap(
        partial(jm.confusion_matrix, normalize="true"), RARE, RARE, key=0, method="percentile"
    )
    assert shares.low.tolist() == [[1, 0], [0, 1]] and shares.num_valid[1, 1] < 1000


@pytest.mark.thorough
@UNDEFINED
def test_an_undefined_model_ranks_last_and_the_rest_are_tested():
    models = {"constant": [0] * 20, "poor": [1, 0] * 6 + [0, 1] * 4, "awful": [1, 0] * 10}
    board = jm.leaderboard(jm.matthews_corrcoef, [0, 1] * 10, models, key=0)
    assert board.models == ("poor", "awful", "constant") and board.tied_with_best == ("poor",)


@pytest.mark.thorough
@UNDEFINED
def test_a_benchmark_leaves_out_a_data_set_with_no_positives():
    models = {"good": np.arange(20.0), "bad": -np.arange(20.0)}
    sets = {"a": (RARE, models), "b": (RARE, models), "none": (RARE & ~RARE, models)}
    study = jm.benchmark({"ap": jm.average_precision_score}, sets, key=0)
    assert study.rankings["ap"].mean_ranks == {"good": 1, "bad": 2}
    assert study.to_pandas().query("dataset == 'none'").value.isna().all()


@pytest.mark.thorough
def test_a_report_says_when_it_left_out_many_resamples():
    (entry,) = jm.evaluate(jm.roc_auc_score, RARE, np.arange(20) % 7, key=0).entries
    assert "too narrow" in entry.reason and entry.low < entry.value < entry.high


@SET_ASIDE
def test_a_model_that_another_function_refuses_is_set_aside():
    models = {"a": [1, 2], "nan": [1, np.nan]}
    assert list(jm.evaluate(sk.max_error, [0, 0], models, on_error="skip").skipped) == ["nan"]
