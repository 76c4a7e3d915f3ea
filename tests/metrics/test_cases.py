"""Faults that metric libraries have had, each with the right value."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxmetrics as jm
from tests.ways import UNDEFINED

J = jnp.asarray
Y, P = [3, -0.5, 2, 7], [2.5, 0, 2, 8]
TIED = [1, 0, 1, 0, 0], [0.7, 0.7, 0.3, 0.3, 0.1]


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("metric", "y_true", "y_pred", "want"),
    [
        (jm.explained_variance_score, Y, P, 0.9571734475374732),
        (jm.mean_absolute_error, Y, P, 0.5),
        (jm.median_absolute_error, Y, P, 0.5),
        (jm.max_error, [3, 2, 7, 1], [9, 2, 7, 1], 6),
        (jm.mean_squared_log_error, [3, 5, 2.5, 7], [2.5, 5, 4, 8], 0.03973012298459379),
        (jm.mean_absolute_percentage_error, [1, 10, 1e6], [0.9, 15, 1.2e6], 0.26666666666666666),
        (jm.root_mean_squared_log_error, [1000], [600], np.log(1001 / 601)),
        (jm.root_mean_squared_log_error, [1000], [1400], np.log(1401 / 1001)),
        (jm.mean_tweedie_deviance, [1], [1.5], 0.25),
        (jm.mean_tweedie_deviance, [100], [150], 2500),
        (partial(jm.mean_tweedie_deviance, power=2), [1], [1.5], 2 * (np.log(1.5) - 1 / 3)),
        (partial(jm.mean_tweedie_deviance, power=2), [100], [150], 2 * (np.log(1.5) - 1 / 3)),
        (jm.r2_score, 1e6 + np.arange(4.0), 1e6 + np.array([0.5, 1, 2, 2.5]), 0.9),
        (jm.r2_score, [7.0, 7, 7], [7.0, 7, 7], 1),
        (jm.r2_score, [7.0, 7, 7], [7.0, 7, 8], 0),
        (jm.mean_squared_error, np.uint8([3, 250]), np.uint8([203, 10]), 48800),
        (jm.mean_squared_error, [2.0, 4, 9], [[2.0], [5], [7]], 5 / 3),
        (jm.mean_squared_log_error, [-0.5, 2], [0, 2], np.log(2) ** 2 / 2),
        (jm.roc_auc_score, [0, 1, 0, 1], [30.0, 40, 35, 50], 1),
        (jm.roc_auc_score, *TIED, 2 / 3),
        (jm.average_precision_score, *TIED, 0.5),
        (jm.roc_auc_score, [0, 1], [-0.0, 0.0], 0.5),
        (jm.roc_auc_score, [0, 1], [1e-40, 2e-40], 1),
        (jm.roc_auc_score, [0, 1], [2**24, 2**24 + 1], 1),
        (jm.roc_auc_score, [1, 1, 1], [0.2, 0.5, 0.9], np.nan),
        (partial(jm.f1_score, average="macro", num_classes=5), [0, 0, 3, 3], [0, 3, 3, 3], 11 / 15),
        (partial(jm.matthews_corrcoef, num_classes=2), [0, 1, 1], [1, 1, 1], 0),
        (partial(jm.top_k_accuracy_score, k=2), [0, 1, 2, 3, 3], np.ones((5, 4)), 0.6),
        (
            partial(jm.f1_score, average="macro", num_classes=200000),
            [5, 199999, 7],
            [5, 199999, 8],
            0.5,
        ),
    ],
)
@UNDEFINED
def test_known_values_in_both_columns(metric, y_true, y_pred, want):
    on_host, on_device = metric(y_true, y_pred), metric(J(y_true), J(y_pred))
    assert type(on_host) is float and on_device.dtype == jnp.float32
    np.testing.assert_allclose(on_host, want, rtol=1e-12)
    close(on_device, want)


def test_a_broadcast_mask_counts_every_row():
    errors, where = J([[1.0, 3], [8, 8]]), J([[True], [False]])
    close(jm.mean_absolute_error(jnp.zeros((2, 2)), errors, where=where, sample_ndim=2), 2)


@pytest.mark.optimised
def test_a_running_sum_keeps_small_weights():
    weight = J([2.0**24, 1, 1, 1])
    curve = jm.roc_curve(
        J([1, 0, 1, 0]), J([4.0, 3, 2, 1]), sample_weight=weight, drop_intermediate=False
    )
    close(curve[0], [0, 0, 0.5, 0.5, 1])


def test_all_weights_zero():
    with pytest.raises(ValueError, match="sample_weight is zero"):
        jm.mean_squared_error([1, 2], [1, 3], sample_weight=[0, 0])


def test_gradients_at_kinks():
    same = J([1.0, 2])
    for metric in (
        jm.root_mean_squared_error,
        jm.root_mean_squared_log_error,
        jm.median_absolute_error,
        jm.max_error,
    ):
        close(jax.grad(metric, 1)(same, same), [0, 0])
    close(jax.grad(jm.mean_poisson_deviance, 1)(J([0.0, 2]), same), [1, 0])
    close(
        jax.grad(jm.median_absolute_error, 1)(jnp.zeros(4), J([1.0, -2, 3, 9])), [0, -0.5, 0.5, 0]
    )


def test_a_masked_nan_stays_out_of_the_gradient():
    loss = partial(jm.huber_loss, J([1, jnp.nan, 4]), where=J([True, False, True]))
    close(jax.grad(loss)(J([1.5, 0, 1])), [0.25, 0, -0.5])


def test_products_of_counts_do_not_overflow():
    labels = (J(np.repeat(v, [70000, 60000, 9000, 4000])) for v in ([1, 0, 0, 1], [1, 0, 1, 0]))
    close(jm.matthews_corrcoef(*labels, num_classes=2), 0.8195336)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize(
    ("y_true", "logits", "value", "slope"),
    [
        ([2], [[1, -np.inf, 3]], np.log1p(np.exp(-2)), [[0.11920292, 0, -0.11920292]]),
        ([1], [[8192, -8192]], 16384, [[1, -1]]),
        ([0], [[1e4, -1e4]], 0, [[0, 0]]),
        ([0], [[0, 0]], np.log(2), [[-0.5, 0.5]]),
        ([1, 0], [0, 0], np.log(2), [-0.25, 0.25]),
        ([1, 0], [-8192, -np.inf], 4096, [-0.5, 0]),
    ],
)
@pytest.mark.thorough
def test_extreme_logits(y_true, logits, value, slope, dtype):
    got = jax.value_and_grad(lambda z: jm.cross_entropy(J(y_true), logits=z))(J(logits, dtype))
    close(got[0], value)
    close(np.float32(got[1]), np.float32(J(slope, dtype)))
    focal = jax.value_and_grad(lambda z: jm.focal_loss(J(y_true), logits=z))(J(logits, dtype))
    assert focal[0] <= got[0] and np.isfinite(np.float32(focal[1])).all()


@pytest.mark.optimised
def test_a_count_does_not_stall_at_2_to_the_24():
    state = jm.stream(partial(jm.accuracy_score, normalize=False))
    state = state.update(*[jnp.ones(2**24, "int8")] * 2).update(J([1]), J([1]))
    assert state.compute(host=True) - 2**24 == 1


@pytest.mark.optimised
@pytest.mark.thorough
def test_counts_do_not_wrap():
    state = jm.stream({"accuracy": jm.accuracy_score, "matrix": jm.confusion_matrix}, num_classes=2)
    state = reduce(
        lambda s, _: s.merge(s), range(40), state.update(J([1, 1, 1, 1]), J([1, 1, 1, 0]))
    )
    assert state.compute()["accuracy"] == 0.75
    matrix = state.update([1], [1]).compute(host=True)["matrix"]
    assert matrix.dtype == np.int64 and matrix.tolist() == [[0, 0], [2**40, 3 * 2**40 + 1]]


def test_a_single_column_of_logits():
    close(
        jm.stream(jm.accuracy_score).update(J([1, 0, 1]), logits=J([[2.0], [-1], [-3]])).compute(),
        2 / 3,
    )


def test_a_short_last_batch_weighs_by_its_rows():
    state = jm.stream(jm.mean_absolute_error).update(jnp.zeros(3), jnp.ones(3))
    close(state.update(jnp.zeros(1), J([9.0])).compute(), 3)


def test_merging_empty_shards():
    state = jm.stream(jm.pearson_corrcoef).merge(jm.stream(jm.pearson_corrcoef))
    close(
        state.update(J([1.0]), J([3.0])).update(J([2.0, 10, 13]), J([1.0, 8, 12])).compute(),
        0.9642917,
    )


LEVELS, GRADES = ["low", "mid", "high"], ["low", "mid", "high", "low"]
BY_LEVEL = [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6], [0.5, 0.3, 0.2]]
TIMES = 1.7e9 + np.arange(200.0)
AT_THE_EDGES = {
    "columns named by class": (
        lambda: jm.roc_auc_score(GRADES, pd.DataFrame(BY_LEVEL, columns=LEVELS), multi_class="ovr"),
        1,
    ),
    "outputs in another order": (
        lambda: jm.mean_absolute_error(
            pd.DataFrame({"a": [1, 2], "b": [50, 70]}), pd.DataFrame({"b": [50, 72], "a": [1, 2]})
        ),
        0.5,
    ),
    "ordered categories": (
        lambda: jm.cohen_kappa_score(
            pd.Categorical.from_codes([0, 1, 2, 2], LEVELS, ordered=True),
            pd.Categorical.from_codes([0, 2, 2, 1], LEVELS, ordered=True),
            weights="quadratic",
        ),
        7 / 11,
    ),
    "a bin's edge": (
        lambda: [
            jm.expected_calibration_error([1, 0], hold([0.2, 0.1]), n_bins=5)
            for hold in (list, np.float32, J)
        ],
        [0.35] * 3,
    ),
    "a masked score": (
        lambda: [
            jm.roc_auc_score(J([0, 0, 1, 1]), J([-jnp.inf, 0.4, 0.3, 0.9])),
            jm.top_k_accuracy_score(J([0, 2]), J([[1, -jnp.inf, 0], [3, -jnp.inf, 2]]), k=1),
        ],
        [0.75, 0.5],
    ),
    "both columns": (
        lambda: jm.roc_auc_score([0, 1, 1, 0], [[0.8, 0.2], [0.3, 0.7], [0.6, 0.4], [0.5, 0.5]]),
        0.75,
    ),
    "a list of one item": (lambda: jm.ndcg_score(J([[2.0], [1]]), J([[0.3], [0.1]])), 1),
    "a named positive": (
        lambda: jm.roc_auc_score(["ill", "well"] * 2, [0.9, 0.2, 0.4, 0.5], pos_label="ill"),
        0.75,
    ),
    "the lesser class is positive": (
        lambda: (
            jm.bootstrap(
                partial(jm.brier_score_loss, pos_label="fraud"),
                ["fraud", "ok", "ok", "fraud"],
                y_proba=[0.9, 0.1, 0.2, 0.8],
                key=0,
            ).value
        ),
        0.025,
    ),
    "float64 in a stream": (
        lambda: jm.stream(jm.mean_absolute_error).update(TIMES, TIMES + 3).compute(host=True),
        3,
    ),
    "large integers": (
        lambda: [
            jm.spearman_corrcoef(J([0, 1, 2]), 17 * 10**8 + J([0, 2, 1])),
            jm.mean_absolute_error(J([1700000000]), J([1700000025])),
        ],
        [0.5, 25],
    ),
    "a null among large labels": (
        lambda: jm.accuracy_score(
            *(pd.Series([2**53 + i, None], dtype="Int64") for i in (0, 1)), where=[True, False]
        ),
        0,
    ),
    "a tiny denominator": (
        lambda: jnp.isfinite(
            jax.grad(lambda z: jm.soft_f1_loss(J([0, 1]), logits=z))(
                J([[9.0, 0, -45], [0, 9, -45]])
            )
        ).all(),
        1,
    ),
    "a confident row": (
        lambda: jax.hessian(lambda z: jm.focal_loss(jnp.ones(1), logits=z))(J([60.0])),
        [[0]],
    ),
}


@pytest.mark.parametrize(("call", "want"), AT_THE_EDGES.values(), ids=AT_THE_EDGES)
def test_data_as_people_hold_them(call, want):
    close(call(), want)
