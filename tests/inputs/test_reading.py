"""One small input for each kind of fault in reading data, with its value worked out by hand."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxmetrics as jm
from tests.ways import close

J = jnp.asarray
TIMES, CLOSE_SCORES = np.array([1.6e9, 1.7e9]), 1 - np.array([4, 3, 2, 1]) * 1e-9
Y, P = [0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9]
LOG_LOSS = -np.log(0.8 * 0.6) / 2
DAYS = pd.to_timedelta([3, 5, 7], unit="D")

VALUES = {
    "float64 beside a JAX weight": (
        lambda: jm.mean_absolute_error(TIMES, TIMES + 30, sample_weight=jnp.ones(2)),
        30,
    ),
    "float64 scores beside JAX labels": (lambda: jm.roc_auc_score(J(Y), CLOSE_SCORES), 1),
    "float64 scores in a stream": (
        lambda: jm.stream(jm.roc_auc_score, capacity=4).update(Y, CLOSE_SCORES).compute(host=True),
        1,
    ),
    "squares underflow": (
        lambda: jm.r2_score(1e-20 * J([1.0, 2, 3, 4]), 1e-20 * J([4.0, 3, 2, 1])),
        np.nan,
    ),
    "a finite deviance": (
        lambda: jm.mean_poisson_deviance(J([100.0]), J([1e-37])),
        200 * (39 * np.log(10) - 1),
    ),
    "a threshold gives its point back": (
        lambda: jm.recall_score(Y, y_proba=P, threshold=jm.threshold_at(Y, P, recall=1.0)),
        1,
    ),
    "an Arrow table": (
        lambda: jm.mean_absolute_error(
            pa.table({"a": [1], "b": [50]}), pa.table({"b": [50], "a": [1]})
        ),
        0,
    ),
    "a column of lists": (
        lambda: jm.log_loss([0, 1], pd.Series([np.array([0.8, 0.2]), np.array([0.4, 0.6])])),
        LOG_LOSS,
    ),
    "classes with a prefix": (
        lambda: jm.log_loss(
            ["cat", "dog"], pd.DataFrame({"p_Dog": [0.2, 0.6], "p_Cat": [0.8, 0.4]})
        ),
        LOG_LOSS,
    ),
    "a column for the lesser class": (
        lambda: jm.roc_auc_score(["fraud", "ok"], pd.Series([0.9, 0.1], name="fraud")),
        1,
    ),
    "a variance": (
        lambda: jm.gaussian_nll_loss([5], pd.DataFrame({"mean": [5], "variance": [4]})),
        np.log(8 * np.pi) / 2,
    ),
    "the event first, and durations": (
        lambda: jm.concordance_index(
            pd.DataFrame({"event": [True, False, True], "time": DAYS}), [0.9, 0.5, 1.0]
        ),
        0.5,
    ),
    "a negative judgement": (lambda: jm.precision_at_k([[-2, 1, 0]], [[3, 2, 1]], k=2), 0.5),
    "a negative gain": (lambda: jm.ndcg_score([[-2, 1, 0]], [[3, 2, 1]]), 1 / np.log2(3)),
    "missing members": (
        lambda: jm.crps_ensemble(
            [2.0, 4], [[1, 4, np.nan], [3, 5, 9]], where=[[1, 1, 0], [1, 1, 1]]
        ),
        0.875,
    ),
    "missing members of JAX arrays": (
        lambda: jm.crps_ensemble(
            J([2.0, 4]), J([[1, 4, np.nan], [3, 5, 9]]), where=J([[1, 1, 0], [0, 0, 0]])
        ),
        0.75,
    ),
    "every form": (
        lambda: [
            jm.f1_score([0, 1, 1], y_proba=[0.2, 0.9, 0.4]),
            jm.brier_score_loss([0, 1], logits=[0.0, 0]),
        ],
        [2 / 3, 0.25],
    ),
    "the first of equals, unless there is a threshold": (
        lambda: [jm.accuracy_score([0], logits=[0.0], threshold=x) for x in (None, 0.5, np.inf)],
        [1, 0, 1],
    ),
    "a stack of kept rows": (
        lambda: jax.vmap(
            lambda z: jm.stream(jm.roc_auc_score, capacity=300).update(J([0, 1, 1]), z)
        )(J([[1.0, 2, 3], [2.0, 1, 3]])).compute(),
        [1, 0.5],
    ),
}
ERRORS = {
    "missing label": lambda: jm.accuracy_score(
        pl.DataFrame({"y": ["x", None, "z"]}, schema={"y": pl.Categorical}).to_arrow()["y"],
        ["x", "z", "z"],
    ),
    "only in case": lambda: jm.accuracy_score(["Hot", "Cold"], ["hot", "cold"]),
    "another order": lambda: jm.mean_absolute_error(s := pd.Series([1.0, 2, 3]), s[::-1]),
    "class 0 or for class 1": lambda: jm.stream(partial(jm.brier_score_loss, pos_label=0)).update(
        [0, 1], y_proba=[0.9, 0.1]
    ),
    "asks for the quantiles": lambda: jm.mean_pinball_loss(
        [5, 5], pl.DataFrame({"q10": [3, 3], "q50": [8, 8]}), alpha=[0.1, 0.9]
    ),
}


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.thorough
def test_the_right_value(kind):
    call, want = VALUES[kind]
    close(call(), want)


@pytest.mark.parametrize("cause", ERRORS)
def test_a_clear_error(cause):
    with pytest.raises(ValueError, match=cause):
        ERRORS[cause]()


@pytest.mark.thorough
def test_tensors():
    torch = pytest.importorskip("torch")
    logits = torch.zeros(1, 2, dtype=torch.bfloat16, requires_grad=True)
    close(jm.cross_entropy([0], logits=logits), np.log(2))
    close(jm.stream(jm.cross_entropy).update(torch.tensor([0]), logits=logits).compute(), np.log(2))
    close(jm.summary.mean([torch.tensor(1.0, requires_grad=True), torch.tensor(2.0)]), 1.5)


@pytest.mark.thorough
def test_a_size_limit_counts_the_users_rows(monkeypatch):
    monkeypatch.setattr("jaxmetrics.statistics.ranking.MAX_CELLS", 4 * 9 * 18)
    curve, y, groups = jm.grouped(jm.roc_curve), [0, 1] * 9, np.arange(18) // 2
    assert [x.tpr.tolist() for x in curve(y, y, groups=groups).values()] == [[0, 1, 1]] * 9
    with pytest.raises(ValueError, match="9 groups of 19 rows"):
        curve([*y, 0], [*y, 0], groups=[*groups, 0])
