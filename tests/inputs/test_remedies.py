"""Each remedy that a message about the input names leads to the value worked out by hand."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy import sparse

import jaxmetrics as jm
from tests.ways import close

J = jnp.asarray
MAE = jm.mean_absolute_error
MASE = partial(jm.mean_absolute_scaled_error, [1.0], [3.0])
SSIM = partial(jm.structural_similarity, data_range=1)
Y = np.array([0, 0, 1, 1])
P = np.array([0.1, 0.2, 0.8, 0.9])
BOTH = np.c_[1 - P, P]
LOSS = -np.log(0.9 * 0.8) / 2
TEXT = ["a", "a", "b", "b"]
EYE = np.eye(2, dtype=int)
AB = pd.DataFrame({"a": [1], "b": [5]})
STEPS = pd.Series([1.0, 2, 4])
PANEL = pd.Series([1, 3, 10, 30], pd.MultiIndex.from_product([["a", "b"], range(2)]))
GRID = xr.DataArray([[1.0, 2], [3, 4]], dims=["time", "site"])
IMAGE = xr.DataArray(np.random.default_rng(0).random((3, 12, 12)), dims=["band", "y", "x"])
SOUND = xr.DataArray(np.arange(24.0).reshape(1, 12, 2), dims=["clip", "time", "channel"])
MASKED = np.ma.array([1.0, 99], mask=[0, 1])
LISTS = {"y_true": [1, 0, 0, 1], "y_score": [2, 1, 2, 1], "groups": [0, 0, 1, 1]}


class Case(NamedTuple):
    refused: Callable[[], object]
    value: object
    remedies: tuple[Callable[[], object], ...]


def case(refused, value, *remedies):
    return Case(refused, value, remedies)


def streamed(metric, *data, rows=None, **settings):
    return jm.stream(metric, **settings).update(*data, **rows or {}).compute(host=True)


def reported(*arguments, **keywords):
    return jm.evaluate(*arguments, **keywords).entries[0].value


def pinball(names, alpha, convert=lambda x: x):
    return jm.mean_pinball_loss([5], convert(pd.DataFrame([[2, 8]], columns=names)), alpha=alpha)


def recalls(positives, y_proba):
    metrics = {str(i): partial(jm.recall_score, pos_label=x) for i, x in enumerate(positives)}
    return [x[0] for x in jm.grouped(metrics)(TEXT, y_proba=y_proba, groups=0 * Y).values()]


def risk_beside_recall(y_proba):
    metrics = {
        "risk": partial(jm.bayes_risk, cost_matrix=1 - EYE),
        "recall": partial(jm.recall_score, pos_label=2),
    }
    return streamed(metrics, Y + 1, rows={"y_proba": y_proba})["risk"]


def weighted_loss(class_weight):
    metric = partial(jm.cross_entropy, class_weight=class_weight)
    return streamed(metric, ["a", "b"], rows={"y_proba": [[0.5, 0.5], [1, 0]]}, classes=["b", "a"])


# By the words of the remedy.
CASES = {
    "Give them those names, or pass .to_numpy": case(
        lambda: MAE(AB, AB.set_axis(["b", "c"], axis=1)),
        0,
        lambda: MAE(AB, AB),
        lambda: MAE(AB, AB.set_axis(["b", "c"], axis=1).to_numpy()),
    ),
    "Name the columns, or put them in one order": case(
        lambda: MAE(pd.DataFrame([[1, 5]]), pd.DataFrame({1: [5], 0: [1]})),
        0,
        lambda: MAE(AB, AB[["b", "a"]]),
        lambda: MAE(pd.DataFrame([[1, 5]]), pd.DataFrame({1: [5], 0: [1]})[[0, 1]]),
    ),
    "Spell them alike. If they are two classes, list both": case(
        lambda: jm.recall_score(["a", "a"], ["a", "A"], average="micro"),
        0.5,
        lambda: jm.recall_score(["a", "a"], ["a", "A"], average="micro", labels=["a", "A"]),
        lambda: jm.accuracy_score(pd.Categorical(["a", "a"], ["a", "A"]), ["a", "A"]),
    ),
    "for the class 1, pass .to_numpy.*a boolean for each row": case(
        lambda: jm.log_loss(Y, pd.Series(P, name="proba_0")),
        LOSS,
        lambda: jm.log_loss(Y, pd.Series(P, name="proba_0").to_numpy()),
        lambda: jm.log_loss(Y, pd.Series(P, name="proba_0").rename("fold_0")),
        lambda: jm.log_loss(Y == 0, pd.Series(1 - P, name="proba_0")),
    ),
    "for the class 'b'. Pass a column for each class": case(
        lambda: streamed(jm.log_loss, TEXT, pd.Series(1 - P, name="a"), classes=["a", "b"]),
        LOSS,
        lambda: streamed(jm.log_loss, TEXT, BOTH, classes=["a", "b"]),
    ),
    "set pos_label= to the class": case(
        lambda: jm.f1_score(TEXT, y_proba=pd.Series(1 - P, name="a")),
        1,
        lambda: jm.f1_score(TEXT, y_proba=pd.Series(1 - P, name="a"), pos_label="a"),
    ),
    "Give all the same pos_label, or pass a column": case(
        lambda: recalls("ab", P), [1, 1], lambda: recalls("bb", P), lambda: recalls("ab", BOTH)
    ),
    r"such as \[1 - p, p\] or, of logits": case(
        lambda: jm.f1_score(Y, y_proba=P, pos_label=0),
        1,
        lambda: jm.f1_score(Y, y_proba=BOTH, pos_label=0),
        lambda: jm.f1_score(Y, logits=np.c_[0 * P, P - 0.5], pos_label=0),
    ),
    "Sort both, or name": case(
        lambda: jm.log_loss(TEXT, BOTH[:, ::-1], labels=["b", "a"]),
        LOSS,
        lambda: jm.log_loss(TEXT, BOTH, labels=["a", "b"]),
        lambda: jm.log_loss(TEXT, pd.DataFrame({"b": P, "a": 1 - P}), labels=["b", "a"]),
    ),
    "Change alpha, or pass .to_numpy": case(
        lambda: pinball(["q10", "q90"], [0.2, 0.8]),
        0.3,
        lambda: pinball(["q10", "q90"], [0.1, 0.9]),
        lambda: pinball(["q20", "q80"], [0.1, 0.9], pd.DataFrame.to_numpy),
    ),
    "give them those names": case(
        lambda: jm.gaussian_nll_loss([0], pd.DataFrame({"mean": [0], "log_std": [0]})),
        np.log(2 * np.pi) / 2,
        lambda: jm.gaussian_nll_loss([0], pd.DataFrame({"mean": [0], "scale": np.exp([0])})),
    ),
    "as a tuple, not as a dict": case(
        lambda: jm.interval_coverage([1], {"low": [0], "high": [2]}),
        1,
        lambda: jm.interval_coverage([1], ([0], [2])),
    ),
    "Call them 'time' and 'event'": case(
        lambda: jm.concordance_index(pd.DataFrame({"time": [3, 5], "cens": [1, 0]}), [1, 0]),
        1,
        lambda: jm.concordance_index(pd.DataFrame({"time": [3, 5], "event": [1, 0]}), [1, 0]),
    ),
    "Say which is positive with pos_label=": case(
        lambda: jm.brier_score_loss(TEXT, P),
        0.025,
        lambda: jm.brier_score_loss(TEXT, P, pos_label="b"),
    ),
    "Pass booleans in its place": case(
        lambda: jm.metric_at_thresholds(TEXT, P, jm.accuracy_score),
        [0.75, 1, 0.75, 0.5],
        lambda: jm.metric_at_thresholds(np.equal(TEXT, "b"), P, jm.accuracy_score)[0],
    ),
    "which row of cost_matrix is for pos_label=2. Pass a column for each class": case(
        lambda: risk_beside_recall(P), 0.15, lambda: risk_beside_recall(BOTH)
    ),
    "Number the classes from 0, or call the metric on host arrays": case(
        lambda: jm.f1_score(J(Y), J(Y), pos_label=2**40),
        1,
        lambda: jm.f1_score(J(Y), J(Y), pos_label=1),
        lambda: jm.f1_score(Y << 40, Y << 40, pos_label=2**40),
    ),
    "Pass one of its entries, or for a dict of models use evaluate": case(
        lambda: MAE([1], {"m": [3]}), 2, lambda: reported(MAE, [1], {"m": [3]})
    ),
    r"Pass y_pred.toarray": case(
        lambda: MAE(0 * EYE, sparse.csr_array(EYE)),
        0.5,
        lambda: MAE(0 * EYE, sparse.csr_array(EYE).toarray()),
    ),
    "Pass its collected values": case(
        lambda: MAE([1], pl.LazyFrame({"a": [3]})),
        2,
        lambda: MAE([1], pl.LazyFrame({"a": [3]}).collect()),
    ),
    "Put the dimensions in one order": case(
        lambda: MAE(GRID, GRID.T), 0, lambda: MAE(GRID, GRID.T.transpose(*GRID.dims))
    ),
    "Align them, as with .reindex": case(
        lambda: MAE(STEPS, STEPS[::-1]),
        0,
        lambda: MAE(STEPS, STEPS[::-1].reindex(STEPS.index)),
        lambda: MAE(STEPS, STEPS.set_axis([2, 1, 0]).to_numpy()),
    ),
    "List the classes of all columns in labels=": case(
        lambda: jm.log_loss([0, 2], pd.DataFrame([[0.9, 0.1, 0], [0.1, 0.1, 0.8]])),
        LOSS,
        lambda: jm.log_loss([0, 2], pd.DataFrame([[0.9, 0.1, 0], [0, 0.2, 0.8]]), labels=[0, 1, 2]),
    ),
    "multilabel stream needs num_classes": case(
        lambda: streamed(partial(jm.f1_score, average="macro"), EYE, EYE, multilabel=True),
        1,
        lambda: streamed(
            partial(jm.f1_score, average="macro"), EYE, EYE, multilabel=True, num_classes=2
        ),
    ),
    "For multilabel logits use cross_entropy": case(
        lambda: jm.log_loss(EYE, logits=0.0 * EYE, multilabel=True),
        np.log(2),
        lambda: jm.cross_entropy(EYE, logits=0.0 * EYE, multilabel=True),
    ),
    "pass scores as logits= or y_proba=": case(
        lambda: jm.accuracy_score(Y + 1, BOTH),
        1,
        lambda: jm.accuracy_score(Y + 1, y_proba=BOTH),
        lambda: jm.accuracy_score(Y + 1, logits=np.log(BOTH)),
    ),
    "Choose average='micro'": case(
        lambda: jm.f1_score([0, 1, 2], [0, 1, 2]),
        1,
        *(
            partial(jm.f1_score, [0, 1, 2], [0, 1, 2], average=x)
            for x in ("micro", "macro", "weighted", None)
        ),
    ),
    "'samples' or None. If both axes hold samples": case(
        lambda: jm.f1_score(EYE, EYE),
        1,
        lambda: jm.f1_score(EYE, EYE, average="samples"),
        lambda: jm.f1_score(EYE, EYE, sample_ndim=2),
    ),
    "Choose an average=": case(
        lambda: jm.f1_score(J([0, 1, 2]), logits=jnp.eye(3)),
        1,
        lambda: jm.f1_score(J([0, 1, 2]), logits=jnp.eye(3), average="macro"),
    ),
    "Pass multilabel=True for independent labels": case(
        lambda: jm.accuracy_score(EYE, logits=EYE - 0.5),
        1,
        lambda: jm.accuracy_score(EYE, logits=EYE - 0.5, multilabel=True),
        lambda: jm.accuracy_score(EYE, logits=EYE - 0.5, multilabel=False),
        lambda: jm.accuracy_score(EYE, logits=EYE - 0.5, sample_ndim=2),
    ),
    "Number the classes from 0, or name a frame's columns": case(
        lambda: jm.accuracy_score(["a", "c"], logits=np.eye(3)[::2]),
        1,
        lambda: jm.accuracy_score([0, 2], logits=np.eye(3)[::2]),
        lambda: jm.accuracy_score(["a", "c"], logits=pd.DataFrame(np.eye(3)[::2], None, [*"abc"])),
    ),
    "Threshold them, or pass them as logits=": case(
        lambda: jm.accuracy_score(Y, P),
        1,
        lambda: jm.accuracy_score(Y, P > 0.5),
        lambda: jm.accuracy_score(Y, y_proba=P),
        lambda: reported(jm.accuracy_score, Y, P, form="y_proba"),
    ),
    "Pass the prediction as logits= or y_proba=": case(
        lambda: jm.accuracy_score(Y, Y, threshold=0.15),
        0.75,
        lambda: jm.accuracy_score(Y, y_proba=P, threshold=0.15),
        lambda: reported(partial(jm.accuracy_score, threshold=0.15), Y, P, form="y_proba"),
    ),
    "Bind the dict with functools.partial": case(
        lambda: jax.jit(lambda x: jm.grouped(jm.mean_absolute_scaled_error)(y_train={0: x}))(P),
        [1],
        lambda: jax.jit(
            jm.grouped(partial(jm.mean_absolute_scaled_error, y_train={0: [1, 3]}), num_groups=1)
        )(J([1.0]), J([3.0]), groups=J([0])),
    ),
    "List every group": case(
        lambda: streamed(jm.grouped(MAE), [1], [3], rows={"groups": ["b"]}, groups=["a"]),
        2,
        lambda: streamed(jm.grouped(MAE), [1], [3], rows={"groups": ["b"]}, groups=["b"])["b"],
    ),
    "Give one label a row, or a table of 0 and 1": case(
        lambda: jm.hamming_loss(pd.Series([[0], [0, 1]]), EYE),
        0.25,
        lambda: jm.hamming_loss([[1, 0], [1, 1]], EYE),
    ),
    "Pad its rows to one length, and leave out the padding": case(
        lambda: jm.summary.mean([[1], [2, 3]]),
        2,
        lambda: jm.summary.mean([[1, 0], [2, 3]], where=[[1, 0], [1, 1]]),
    ),
    "give grouped an average= and the stream a capacity=": case(
        lambda: streamed(
            jm.grouped(jm.mean_reciprocal_rank, num_groups=2), Y, P, rows={"groups": Y}
        ),
        0.75,
        lambda: streamed(
            jm.grouped(jm.mean_reciprocal_rank, num_groups=2, average="macro"),
            LISTS["y_true"],
            LISTS["y_score"],
            rows={"groups": LISTS["groups"]},
            capacity=4,
        ),
    ),
    "rule a class out with a logit of -inf": case(
        lambda: jm.cross_entropy([0], logits=[[0, 0, 0]], where=[[1, 1, 0]]),
        np.log(2),
        lambda: jm.cross_entropy([0], logits=[[0, 0, -np.inf]]),
    ),
    r"jnp.moveaxis\(logits, 1, -1\), and pass sample_ndim=2": case(
        lambda: jm.perplexity([[0, 1]], logits=np.zeros((1, 3, 2))),
        3,
        lambda: jm.perplexity(
            [[0, 1]], logits=jnp.moveaxis(np.zeros((1, 3, 2)), 1, -1), sample_ndim=2
        ),
    ),
    "such as tokens, pass sample_ndim=2": case(
        lambda: jm.perplexity([[0, 1]], logits=np.zeros((1, 2, 3))),
        3,
        lambda: jm.perplexity([[0, 1]], logits=np.zeros((1, 2, 3)), sample_ndim=2),
    ),
    "Decode the bytes": case(
        lambda: jm.accuracy_score(np.array([b"a"]), ["a"]),
        1,
        lambda: jm.accuracy_score(np.array([b"a"]).astype(str), ["a"]),
    ),
    "Pass where=~y_true.mask": case(
        lambda: MAE(MASKED, [3, 3]), 2, lambda: MAE(MASKED, [3, 3], where=~MASKED.mask)
    ),
    "Divide durations by a unit": case(
        lambda: MAE(pd.to_timedelta([1], "D"), [3]),
        2,
        lambda: MAE(pd.to_timedelta([1], "D") / pd.Timedelta(days=1), [3]),
    ),
    "Leave such rows out with where=": case(
        lambda: jm.accuracy_score(["a", None], ["a", "a"]),
        1,
        lambda: jm.accuracy_score(["a", None], ["a", "a"], where=[1, 0]),
    ),
    "Subtract an offset first": case(
        lambda: MAE([2**70 + 1], [2**70 + 3]),
        2,
        lambda: MAE(*np.array([[2**70 + 1], [2**70 + 3]]) - 2**70),
    ),
    "Name the classes of its rows with labels=": case(
        lambda: jm.cost_sensitive_error(["c"], ["a"], cost_matrix=np.arange(9).reshape(3, 3)),
        2,
        lambda: jm.cost_sensitive_error(
            ["c"], ["a"], cost_matrix=np.arange(9).reshape(3, 3), labels=[*"cba"]
        ),
    ),
    "Number the clusters, and number the classes or name them": case(
        lambda: streamed(jm.rand_score, TEXT, TEXT, num_classes=2),
        1,
        lambda: streamed(jm.rand_score, Y, Y, num_classes=2),
        lambda: streamed(jm.rand_score, TEXT, Y, classes=["a", "b"]),
    ),
    "Transpose it": case(
        lambda: jm.mean_absolute_scaled_error([[0, 0]], [[2, 2]], y_train=GRID.T),
        1,
        lambda: jm.mean_absolute_scaled_error([[0, 0]], [[2, 2]], y_train=GRID.T.T),
    ),
    "a dict from each group to its own past, or pass .to_numpy": case(
        lambda: MASE(y_train=PANEL),
        1,
        lambda: jm.grouped(jm.mean_absolute_scaled_error, average="macro")(
            [1, 10], [3, 30], groups=["a", "b"], y_train=dict(list(PANEL.groupby(level=0)))
        ),
        lambda: MASE(y_train=pd.Series([1, 3, 5, 7], PANEL.index).to_numpy()),
    ),
    r"as with .sort_index\(\), or pass .to_numpy": case(
        lambda: MASE(y_train=pd.Series([1, 5, 3], [0, 2, 1])),
        1,
        lambda: MASE(y_train=pd.Series([1, 5, 3], [0, 2, 1]).sort_index()),
        lambda: MASE(y_train=pd.Series([1, 3, 5], [0, 2, 1]).to_numpy()),
    ),
    r"Move it there, as with .transpose\(\), or pass .to_numpy": case(
        lambda: jm.signal_noise_ratio(SOUND, 0.9 * SOUND),
        20,
        lambda: jm.signal_noise_ratio(x := SOUND.transpose(..., "time"), 0.9 * x),
        lambda: jm.signal_noise_ratio(x := SOUND.transpose(..., "time").to_numpy(), 0.9 * x),
    ),
    "set sample_ndim to the number of their axes": case(
        lambda: SSIM(x := IMAGE.transpose(..., "band"), x),
        1,
        lambda: SSIM(x := IMAGE.transpose(..., "band"), x, sample_ndim=0),
    ),
    "mark it static": case(
        lambda: jax.jit(jm.top_k_accuracy_score)(Y, BOTH, k=1),
        1,
        lambda: jax.jit(jm.top_k_accuracy_score, static_argnames="k")(Y, BOTH, k=1),
    ),
    "under its label, or as a list: in the order of a stream's classes=": case(
        lambda: weighted_loss({"a": 1, "c": 0}),
        np.log(2),
        lambda: weighted_loss({"a": 1, "b": 0}),
        lambda: weighted_loss([0, 1]),
    ),
    "pass each row's series as groups=": case(
        lambda: MASE(y_train={"a": [1, 3]}),
        1,
        lambda: jm.grouped(jm.mean_absolute_scaled_error)(
            [1], [3], y_train={"a": [1, 3]}, groups=["a"]
        )["a"],
    ),
    "use grouped, with a dict from each series to its past": case(
        lambda: MASE(y_train=[[1, 3], [10, 30]]),
        1,
        lambda: jm.grouped(jm.mean_absolute_scaled_error, average="macro")(
            [1, 10], [3, 30], y_train={0: [1, 3], 1: [10, 30]}, groups=[0, 1]
        ),
    ),
    "repeat a list's number in each of its rows": case(
        lambda: jm.grouped(jm.recall_at_k)(**LISTS, k=1, num_relevant=[2, 1]),
        0.25,
        lambda: jm.grouped(jm.recall_at_k, average="macro")(
            **LISTS, k=1, num_relevant=[2, 2, 1, 1]
        ),
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize("words", CASES)
def test_the_remedy_works(words):
    refused, value, remedies = CASES[words]
    with pytest.raises((ValueError, TypeError), match=words):
        refused()
    for remedy in remedies:
        close(remedy(), value)


@pytest.mark.thorough
def test_a_file_is_scanned(tmp_path):
    path = tmp_path / "rows.parquet"
    pl.DataFrame({"y": [1], "p": [3]}).write_parquet(path)
    with pytest.raises(TypeError, match="scan_parquet"):
        reported(MAE, "y", ["p"], data=str(path))
    assert reported(MAE, "y", ["p"], data=pl.scan_parquet(path)) == 2


@pytest.mark.parametrize(
    ("call", "useless"),
    [
        (lambda: jm.accuracy_score(P, Y), "logits="),
        (lambda: jm.class_likelihood_ratios(J([0, 1, 2]), logits=jnp.eye(3)), "average="),
        (lambda: MAE([1, 2], [1, 2], where=np.ma.array([1, 0], mask=[1, 0])), "~where.mask"),
    ],
)
def test_no_remedy_is_named_that_does_not_apply(call, useless):
    with pytest.raises(ValueError) as error:
        call()
    assert useless not in str(error.value)
