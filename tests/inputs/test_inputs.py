"""The one rule for inputs: real data give the clean result, and bad input no number."""

import pickle
import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.core.padding import size_class

J = jnp.asarray
TRUTH, SCORE = [0, 1, 1, 0, 1], [1, 4, 2, 3, 4]
HOLDERS = {
    "tuple": tuple,
    "uint8": np.uint8,
    "float16": np.float16,
    "big-endian": partial(np.array, dtype=">f4"),
    "objects": partial(np.array, dtype=object),
    "strided": lambda x: np.repeat(x, 2)[::2],
    "column": lambda x: np.array(x)[:, None],
    "pandas": lambda x: pd.Series(x, index=[9, 3, 5, 1, 0]),
    "nullable": partial(pd.Series, dtype="Int64"),
    "categorical": partial(pd.Series, dtype="category"),
    "frame": pd.DataFrame,
    "polars": pl.Series,
    "polars frame": lambda x: pl.DataFrame({"a": x}),
    "jax int8": partial(J, dtype="int8"),
    "jax bfloat16": partial(J, dtype="bfloat16"),
    "jax column": lambda x: J(x)[:, None],
}


@pytest.mark.thorough
@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_any_holder_gives_the_clean_result(hold):
    truth, score = hold(TRUTH), hold(SCORE)
    assert jm.mean_squared_error(truth, score) == pytest.approx(29 / 5)
    assert jm.roc_auc_score(truth, score) == pytest.approx(5 / 6)
    assert jm.f1_score(truth, hold([1, 1, 0, 0, 1]), sample_weight=score) == pytest.approx(16 / 19)


@pytest.mark.parametrize("hold", [list, np.array, pd.Series, pl.Series, pd.Categorical])
def test_strings_are_labels_on_the_host(hold):
    truth, guess = ["cat", "dog", "eel", "dog"], ["cat", "eel", "eel", "dog"]
    assert jm.classification_report(hold(truth), hold(guess)) == sk.classification_report(
        truth, guess
    )
    assert jm.confusion_matrix(hold(truth), hold(guess), labels=["eel", "dog"]).tolist() == [
        [1, 0],
        [1, 1],
    ]
    assert jm.recall_score(hold(["n", "y", "y"]), hold(["n", "y", "n"]), pos_label="y") == 0.5


def test_the_host_keeps_its_precision_even_during_a_trace():
    @jax.jit
    def inside(x):
        value = jm.mean_absolute_error([1.0], [1 + 1e-12])
        assert type(value) is float and value == pytest.approx(1e-12, rel=1e-3)
        return x

    inside(1)
    assert jm.accuracy_score([2**40, 5], [2**40 + 1, 5]) == 0.5
    assert not jax.config.jax_enable_x64
    with jax.enable_x64(True):
        assert jm.r2_score(J([1.0, 2, 3]), J([1.0, 2, 4])).dtype == jnp.float64


def test_many_lengths_share_few_sizes():
    assert len({size_class(n) for n in range(1, 100_000)}) <= 25
    jm.mean_squared_error(np.zeros(600), np.ones(600))
    with jax.no_tracing(True):
        assert jm.mean_squared_error(np.zeros(700), np.ones(700)) == 1


BAD_VALUES = {
    "y_pred holds NaN": (jm.r2_score, [1.0, 2], [1, np.nan]),
    "y_true holds NaN or inf": (jm.max_error, [1.0, np.inf], [1, 2]),
    "-1 or less": (jm.mean_squared_log_error, [1.0, 2], [1, -1]),
    "y_true holds a zero": (jm.mean_gamma_deviance, [0.0, 2], [1, 1]),
    "scores": (jm.accuracy_score, [0, 1], [0.2, 0.9]),
    "logits": (jm.log_loss, [0, 1], [-2.0, 3.0]),
    "sum to 1": (partial(jm.roc_auc_score, multi_class="ovr"), [0, 1, 2], np.ones((3, 3))),
    "that sum to 1": (jm.soft_f1_loss, [0, 1, 2], np.ones((3, 3))),
    "out of range": (partial(jm.f1_score, average="macro", num_classes=2), [0, 2], [0, 1]),
    "binary": (jm.f1_score, [0, 1, 2], [0, 1, 2]),
    "no rows": (jm.mean_squared_error, np.zeros(0), np.zeros(0)),
    "empty": (jm.roc_auc_score, np.zeros(0), np.zeros(0)),
    "rise or fall": (jm.auc, [0.0, 2, 1], [1.0, 1, 1]),
}


@pytest.mark.parametrize("cause", BAD_VALUES)
@pytest.mark.thorough
def test_bad_values_raise_or_give_nan(cause):
    metric, *data = BAD_VALUES[cause]
    with pytest.raises(ValueError, match=cause):
        metric(*data)
    assert jnp.isnan(metric(*map(J, data)))
    with pytest.raises(ValueError, match=cause.replace("scores", "scores|label")):
        jm.checked(metric)(*map(J, data))


@pytest.mark.parametrize("hold", [np.asarray, J])
@pytest.mark.parametrize(
    ("error", "cause", "metric", "shapes"),
    [
        (ValueError, r"\(3,\).*\(4,\)", jm.r2_score, [3, 4]),
        (ValueError, r"\(3,\).*\(3, 2\)", jm.r2_score, [3, (3, 2)]),
        (ValueError, "argmax", jm.accuracy_score, [3, (3, 2)]),
        (ValueError, "multi_class", jm.roc_auc_score, [3, (3, 3)]),
        (ValueError, "average must be", partial(jm.f1_score, average="mean"), [3, 3]),
        (ValueError, "delta must be", partial(jm.huber_loss, delta=-1), [3, 3]),
        (TypeError, "no option", partial(jm.huber_loss, alpha=1), [3, 3]),
        (TypeError, "needs the option beta", jm.fbeta_score, [3, 3]),
        (ValueError, "boolean", partial(jm.r2_score, where=[1, 0, 2]), [3, 3]),
        (ValueError, "sample_weight has shape", partial(jm.r2_score, sample_weight=[1, 1]), [3, 3]),
    ],
)
def test_shapes_and_options_raise_in_both_columns(hold, error, cause, metric, shapes):
    arrays = [np.arange(np.prod(shape)).reshape(shape) % 3 for shape in shapes]
    with pytest.raises(error, match=cause):
        metric(*map(hold, arrays))


def test_other_refusals():
    with pytest.raises(ValueError, match="do not fit"):
        jax.jit(lambda y: jm.accuracy_score(y, np.array([2**40])))(J([1]))
    with pytest.raises(TypeError, match="sparse"):
        jm.hamming_loss(scipy.sparse.eye_array(2).tocsr(), np.eye(2))
    with pytest.raises(ValueError, match="NaN"):
        jm.r2_score(pd.Series([1, None], dtype="Int64"), [1, 2])
    with pytest.raises(ValueError, match="multilabel=True"):
        jm.cross_entropy(np.eye(3), logits=np.eye(3))
    with pytest.raises(ValueError, match="num_classes is needed"):
        jax.jit(partial(jm.f1_score, average="macro"))(J([0, 1]), J([0, 1]))


def test_size_limits_refuse_before_memory_is_taken():
    huge = np.broadcast_to(np.float32(0), 2**30 + 1)
    with pytest.raises(ValueError, match="at most 1,073,741,824 rows"):
        jm.mean_squared_error(huge, huge)
    with pytest.raises(ValueError, match="at most 16,384 classes"):
        jm.confusion_matrix(J([0, 20_000]), J([0, 1]))
    with pytest.raises(ValueError, match="capacity"):
        jm.stream(jm.mean_average_precision, num_classes=1000, capacity=10**7)
    with pytest.raises(ValueError, match="limit"):
        jm.grouped(jm.roc_curve, num_groups=10**6)(*[jnp.zeros(1000)] * 2, groups=jnp.arange(1000))


def test_undefined_ratios_warn_on_the_host_alone():
    with pytest.warns(jm.UndefinedMetricWarning, match="zero_division") as caught:
        assert jm.precision_score([0, 1], [0, 0]) == 0
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert jm.precision_score(J([0, 1]), J([0, 0])) == 0
        assert jm.precision_score([0, 1], [0, 0], zero_division=1) == 1


def test_numbers_may_be_traced():
    deltas = jax.vmap(lambda d: jm.huber_loss(J([0.0]), J([3.0]), delta=d))(J([1.0, 4, -1]))
    np.testing.assert_array_equal(deltas, [2.5, 4.5, np.nan])
    powers = jax.vmap(lambda p: jm.mean_tweedie_deviance(J([1.0]), J([1.5]), power=p))(
        J([0.0, 2, 0.5])
    )
    np.testing.assert_allclose(powers, [0.25, 0.14426355, np.nan], rtol=1e-6)


def test_tokens_are_samples():
    rng = np.random.default_rng(0)
    tokens, logits = rng.integers(0, 5, (3, 4)), rng.normal(size=(3, 4, 5))
    tokens[:, 3] = -100
    want = sk.log_loss(
        tokens[:, :3].ravel(), jax.nn.softmax(logits[:, :3].reshape(9, 5)), labels=range(5)
    )
    for hold in np.asarray, J:
        got = jm.cross_entropy(hold(tokens), logits=logits, where=tokens >= 0, sample_ndim=2)
        assert got == pytest.approx(want, rel=1e-6)


def test_a_scorer_for_scikit_learn():
    scorer = pickle.loads(pickle.dumps(sk.make_scorer(jm.f1_score, average="macro")))
    assert "f1_score" in repr(scorer) and scorer._accept_sample_weight()


def test_float32_overflow_gives_no_plausible_number():
    x = J([1.0, 2, 4]) * 1e20
    assert jnp.isnan(jm.pearson_corrcoef(x, J([1.0, 2, 3]))) and jnp.isnan(
        jm.r2_score(x, x * 1.0001)
    )
    assert jnp.isnan(jm.mean_squared_error(x * 0, x / 1e25, sample_weight=x * 5e17))
    assert jnp.isnan(jm.best_threshold(J([0, 1]), J([2**30, 2**30 + 1]), cost_matrix=1 - np.eye(2)))
