"""Each error about intervals and reports names a remedy, and that remedy gives the right value."""

import math
from collections.abc import Callable
from functools import partial
from io import StringIO
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from scipy import special

import jaxmetrics as jm
from jaxmetrics.reports import segments
from jaxmetrics.streaming import poisson_bootstrap
from jaxmetrics.uncertainty import confidence_set, estimate
from tests.ways import UNDEFINED

N = 24
ROW = np.arange(N)
rng = np.random.default_rng(0)
Y = ROW % 2
A, B = rng.random((2, N))
MAE, OTHER_MAE = abs(Y - A).mean(), abs(Y - B).mean()
GUESS = np.int64(A > 0.5)
STRAY = np.where(ROW == 0, 2, GUESS)
TEXT = np.array(["ham", "spam"])[Y]
IDS = np.where(ROW == 0, np.nan, ROW // 2)
FRAME = pd.DataFrame({"y": Y, "a": A, "b": B, "row": ROW, "pair": ROW // 2})
LONG = pd.concat(FRAME.assign(model=x, seed=i, p=FRAME[x]) for x in "ab" for i in (0, 1))
FOLDS = LONG[LONG.seed == LONG.pair % 2]
BY_ROW = pd.DataFrame([A, B])
LISTS = pl.DataFrame({"y": [[1, 0], [0, 1]], "p": [[0.2, 0.1], [0.2, 0.1]]})
CSV = "y,p\n0,1\n0,1.5\n"
HIDDEN, KERNEL = rng.normal(size=(N, 2)), rng.normal(size=(2, 3))
LOGITS = HIDDEN @ KERNEL
FEW = {"key": 0, "n_resamples": 7}

mae = jm.mean_absolute_error
recalls = partial(jm.recall_score, average=None, zero_division=0)
two_recalls = partial(recalls, labels=[0, 1])
bootstrap = partial(jm.bootstrap, **FEW)
compare = partial(jm.compare, **FEW)
leaderboard = partial(jm.leaderboard, **FEW)
benchmark = partial(jm.benchmark, y_true="y", y_pred="p", model="model", row="row")
RECALLS = sk.recall_score(Y, GUESS, average=None)
STRAY_RECALLS = sk.recall_score(Y, STRAY, average=None, labels=[0, 1])


def values(*args, **options):
    return [x.value for x in jm.evaluate(*args, **options).entries]


def of_a(result):
    board = result.leaderboards["(all)"] if isinstance(result, jm.Benchmark) else result
    return board["a"][board.metrics[0]].value


def absolute(y, p):
    return abs(y - p)


def plain_mae(y, p):
    return absolute(y, p).mean()


def masked_in_jit(metric):
    return jax.jit(lambda p: bootstrap(metric, Y, p, where=ROW > 0).value)(A)


def streamed_with(ids, where=None, **options):
    return jm.stream(mae, **options).update(Y, A, clusters=ids, where=where).compute(host=True)


def beside_spam(other):
    metrics = {"ours": partial(jm.f1_score, pos_label="spam"), "other": other}
    return values(metrics, TEXT, A, form="y_proba")[1]


def gate(first=None, **options):
    report = jm.evaluate(jm.summary.mean, None, {"a": A, "b": A - 1}, baseline="a", **first or {})
    return [x.difference for x in report.regressions(**options).entries]


class Remedy(NamedTuple):
    words: str
    mistake: Callable
    mended: Callable
    want: object
    limit: tuple = ()  # A constant that is lowered, so that few rows reach it.


REMEDIES = [
    Remedy(
        "Resample its area",
        lambda: bootstrap(jm.roc_curve, Y, A),
        lambda: bootstrap(jm.roc_auc_score, Y, A).value,
        sk.roc_auc_score(Y, A),
    ),
    Remedy(
        "a smaller result, as with labels= or derived",
        lambda: bootstrap(recalls, Y, STRAY),
        lambda: [
            *bootstrap(two_recalls, Y, STRAY).value,
            bootstrap(jm.derived(lambda x: x[0], recalls), Y, STRAY).value,
            jm.bootstrap(recalls, Y, STRAY, key=0, n_resamples=4).value[1],
        ],
        [*STRAY_RECALLS, *STRAY_RECALLS],
        (estimate, "MAX_REPLICATES", 14),
    ),
    Remedy(
        "Take fewer resamples",
        lambda: streamed_with(ROW, key=0),
        lambda: streamed_with(ROW, **FEW),
        MAE,
        (poisson_bootstrap, "MAX_ENTRIES", 100),
    ),
    Remedy(
        "shapes.*with labels=",
        lambda: compare(recalls, *map(jnp.asarray, (Y, GUESS, STRAY))),
        lambda: compare(two_recalls, Y, GUESS, STRAY).difference,
        RECALLS - STRAY_RECALLS,
    ),
    Remedy(
        "different classes. Fix them with labels=",
        lambda: compare(recalls, Y, STRAY, np.where(ROW == 0, 3, GUESS)),
        lambda: compare(two_recalls, Y, STRAY, np.where(ROW == 0, 3, GUESS)).difference,
        [0, 0],
    ),
    Remedy(
        "cannot be paired. Fix the classes with labels=",
        lambda: values(jm.derived(jnp.square, recalls), Y, {"a": GUESS, "b": STRAY}),
        lambda: values(jm.derived(jnp.square, two_recalls), Y, {"a": GUESS, "b": STRAY}),
        np.r_[RECALLS, STRAY_RECALLS] ** 2,
    ),
    Remedy(
        "Fix its classes, as with labels=",
        lambda: bootstrap(partial(sk.recall_score, average=None), Y, STRAY),
        lambda: bootstrap(partial(sk.recall_score, average=None, labels=[0, 1]), Y, STRAY).value,
        STRAY_RECALLS,
    ),
    Remedy(
        "Use jaxmetrics' own, or wrap it",
        lambda: values(sk.log_loss, Y, A, form="logits"),
        lambda: (
            values(jm.log_loss, Y, A, form="logits")
            + values(lambda y, z: sk.log_loss(y, special.expit(z)), Y, A, form="logits")
        ),
        [sk.log_loss(Y, special.expit(A))] * 2,
    ),
    Remedy(
        "bind its pos_label",
        lambda: beside_spam(sk.brier_score_loss),
        lambda: [
            beside_spam(partial(sk.brier_score_loss, pos_label="spam")),
            beside_spam(jm.brier_score_loss),
        ],
        [sk.brier_score_loss(Y, A)] * 2,
    ),
    Remedy(
        "Call this outside jit, or use mean_metric or derived",
        lambda: masked_in_jit(plain_mae),
        lambda: [
            bootstrap(plain_mae, Y, jnp.asarray(A), where=ROW > 0).value,
            masked_in_jit(jm.mean_metric(absolute)),
            masked_in_jit(jm.derived(abs, mae)),
        ],
        [abs(Y - A)[1:].mean()] * 3,
    ),
    Remedy(
        "cannot take linear_logits. Pass hidden @ kernel",
        lambda: bootstrap(lambda y, z: z.mean(), Y, jm.linear_logits(HIDDEN, KERNEL)),
        lambda: bootstrap(lambda y, z: z.mean(), Y, HIDDEN @ KERNEL).value,
        LOGITS.mean(),
    ),
    Remedy(
        "every class of every row.*Pass hidden @ kernel",
        lambda: jm.roc_auc_score(
            ROW % 3, logits=jm.linear_logits(HIDDEN, KERNEL), multi_class="ovr"
        ),
        lambda: jm.roc_auc_score(ROW % 3, logits=HIDDEN @ KERNEL, multi_class="ovr"),
        sk.roc_auc_score(ROW % 3, special.softmax(LOGITS, 1), multi_class="ovr"),
    ),
    Remedy(
        "Transpose a table of embeddings",
        lambda: jm.linear_logits(HIDDEN, KERNEL.T),
        lambda: jm.cross_entropy(Y, logits=jm.linear_logits(HIDDEN, KERNEL)),
        -special.log_softmax(LOGITS, 1)[ROW, Y].mean(),
    ),
    Remedy(
        "Pass a sample_weight in the shape of the labels",
        lambda: jm.cross_entropy(HIDDEN > 0, logits=HIDDEN, multilabel=True, class_weight=[1, 3]),
        lambda: jm.cross_entropy(
            HIDDEN > 0, logits=HIDDEN, multilabel=True, sample_weight=np.tile([1, 3], (N, 1))
        ),
        np.average(np.logaddexp(0, -abs(HIDDEN)).mean(0), weights=[1, 3]),
    ),
    Remedy(
        "Fill one in, or leave such rows out with a where=",
        lambda: bootstrap(mae, Y, A, clusters=IDS),
        lambda: [
            bootstrap(mae, Y, A, clusters=IDS, where=hold(ROW > 0)).value
            for hold in (np.asarray, jnp.asarray)
        ],
        [abs(Y - A)[1:].mean()] * 2,
    ),
    Remedy(
        "clusters holds a missing id",
        lambda: streamed_with(IDS, **FEW),
        lambda: [streamed_with(IDS, hold(ROW > 0), **FEW) for hold in (np.asarray, jnp.asarray)],
        [abs(Y - A)[1:].mean()] * 2,
    ),
    Remedy(
        "for a stream that has a key",
        lambda: streamed_with(ROW),
        lambda: streamed_with(ROW, **FEW),
        MAE,
    ),
    Remedy(
        "Leave stratify out, or pass a stratum",
        lambda: bootstrap(mae, Y, A, clusters=ROW // 2, stratify=True),
        lambda: [
            bootstrap(mae, Y, A, clusters=ROW // 2, stratify=x).value for x in (None, ROW < 8)
        ],
        [MAE] * 2,
    ),
    Remedy(
        "Pass several lists, and clusters that hold whole ones",
        lambda: bootstrap(jm.ndcg_score, Y, A),
        lambda: bootstrap(jm.ndcg_score, Y.reshape(6, 4), A.reshape(6, 4)).value,
        sk.ndcg_score(Y.reshape(6, 4), A.reshape(6, 4)),
    ),
    Remedy(
        "Pass several, with the samples on axis 0",
        lambda: values(jm.signal_noise_ratio, A, B),
        lambda: values(jm.signal_noise_ratio, A[None], B[None]),
        [10 * np.log10((A**2).sum() / ((A - B) ** 2).sum())],
    ),
    Remedy(
        "pass model_axis=",
        lambda: leaderboard(mae, Y, np.stack([A, B])),
        lambda: leaderboard(mae, Y, np.stack([A, B]), model_axis=0)[0][mae.__name__].value,
        MAE,
    ),
    Remedy(
        "A dict of models needs no model_axis",
        lambda: values(mae, Y, {"a": A}, model_axis=0),
        lambda: values(mae, Y, {"a": A}),
        [MAE],
    ),
    Remedy(
        r"transpose it or pass .to_numpy\(\)",
        lambda: values(mae, Y, BY_ROW, model_axis=0),
        lambda: (
            values(mae, Y, BY_ROW.T, model_axis=1) + values(mae, Y, BY_ROW.to_numpy(), model_axis=0)
        ),
        [MAE, OTHER_MAE] * 2,
    ),
    Remedy(
        "list the models' columns, and leave out model_axis",
        lambda: values(mae, "y", ["a", "b"], data=FRAME, model_axis=1),
        lambda: values(mae, "y", ["a", "b"], data=FRAME),
        [MAE, OTHER_MAE],
    ),
    Remedy(
        "by evaluate without a key",
        lambda: leaderboard(mae, Y, FRAME[["a", "b"]]),
        lambda: values(mae, Y, FRAME[["a", "b"]]),
        [MAE, OTHER_MAE],
        (confidence_set, "MAX_MODELS", 1),
    ),
    Remedy(
        "cannot rank. Pass higher_is_better=",
        lambda: leaderboard(plain_mae, Y, {"a": A}),
        lambda: of_a(leaderboard(plain_mae, Y, {"a": A}, higher_is_better=False)),
        MAE,
    ),
    Remedy(
        "Rename the metric",
        lambda: leaderboard({"pvalue": mae}, Y, {"a": A}).to_polars(),
        lambda: leaderboard({"error": mae}, Y, {"a": A}).to_polars()["error"],
        [MAE],
    ),
    Remedy(
        "Give one for each, or None",
        lambda: values(jm.f1_score, Y, {"a": A, "b": B}, threshold={"a": 0.3}),
        lambda: values(jm.f1_score, Y, {"a": A, "b": B}, threshold={"a": 0.3, "b": None}),
        [sk.f1_score(Y, A >= 0.3), sk.f1_score(Y, B > 0.5)],
    ),
    Remedy(
        "bind the metrics' options as NumPy arrays",
        lambda: values(partial(jm.mean_pinball_loss, alpha=jnp.float32(0.5)), Y, A),
        lambda: values(partial(jm.mean_pinball_loss, alpha=np.array(0.5)), Y, A),
        [MAE / 2],
    ),
    Remedy(
        "by takes the column itself",
        lambda: values(mae, Y, A, by="y"),
        lambda: values(mae, Y, A, by=FRAME["y"]) + values(mae, "y", "a", by="y", data=FRAME),
        [A[::2].mean(), 1 - A[1::2].mean()] * 2,
    ),
    Remedy(
        "Pass a dict of them",
        lambda: values(mae, Y, A, by=[FRAME.y, FRAME.y]),
        lambda: values(mae, Y, A, by={"y": FRAME.y, "again": FRAME.y}),
        [A[::2].mean(), 1 - A[1::2].mean()],
    ),
    Remedy(
        "which overall=True needs. Rename it",
        lambda: values(mae, Y, A, by=["(all)"] * N, overall=True),
        lambda: values(mae, Y, A, by=["all"] * N, overall=True),
        [MAE] * 2,
    ),
    Remedy(
        "Use grouped",
        lambda: values(mae, Y, A, by=ROW),
        lambda: list(jm.grouped(mae)(Y, A, groups=ROW).values()),
        abs(Y - A),
        (segments, "MAX_SEGMENTS", 2),
    ),
    Remedy(
        "Pass baseline= to evaluate",
        lambda: jm.evaluate(mae, Y, {"a": Y, "b": A}).regressions(),
        lambda: jm.evaluate(mae, Y, {"a": Y, "b": A}, baseline="a").regressions().entries[0].value,
        MAE,
    ),
    Remedy(
        "first metric and pass higher_is_better=",
        gate,
        lambda: gate({"higher_is_better": True}),
        [-1],
    ),
    Remedy(
        "leave it out with margin={'own': math.inf}",
        lambda: jm.evaluate(
            {"MAE": mae, "own": plain_mae}, Y, {"a": Y, "b": A}, baseline="a"
        ).regressions(),
        lambda: [
            x.value
            for x in jm.evaluate({"MAE": mae, "own": plain_mae}, Y, {"a": Y, "b": A}, baseline="a")
            .regressions(margin={"own": math.inf})
            .entries
        ],
        [MAE],
    ),
    Remedy(
        "a CSV reader's dtype=",
        lambda: values(mae, "y", "p", data=pd.read_csv(StringIO(CSV), chunksize=1)),
        lambda: values(mae, "y", "p", data=pd.read_csv(StringIO(CSV), chunksize=1, dtype=float)),
        [1.25],
    ),
    Remedy(
        "Give it the name of a column",
        lambda: values(partial(jm.recall_at_k, k=2, num_relevant=[2, 4]), "y", "p", data=[LISTS]),
        lambda: values(
            partial(jm.recall_at_k, k=2, num_relevant="n"),
            "y",
            "p",
            data=[LISTS.with_columns(n=pl.Series([2, 4]))],
        ),
        [0.375],
    ),
    Remedy(
        "Collect a lazy frame first",
        lambda: benchmark(mae, pl.from_pandas(LONG).lazy(), run="seed"),
        lambda: of_a(benchmark(mae, pl.from_pandas(LONG).lazy().collect(), run="seed")),
        MAE,
    ),
    Remedy(
        "name those columns in run= or dataset=",
        lambda: benchmark(mae, LONG),
        lambda: [
            of_a(benchmark(mae, LONG, run="seed")),
            of_a(benchmark(mae, LONG, dataset="seed").leaderboards[1]),
        ],
        [MAE] * 2,
    ),
    Remedy(
        "repeat its predictions in each run",
        lambda: benchmark(mae, LONG[(LONG.model == "b") | (LONG.seed == 0)], run="seed"),
        lambda: of_a(benchmark(mae, LONG, run="seed")),
        MAE,
    ),
    Remedy(
        "pass the column of the series or lists as clusters=, or else that of the rows",
        lambda: benchmark(
            jm.grouped(mae, average="macro"), FOLDS, run="seed", groups="pair", **FEW
        ),
        lambda: [
            of_a(
                benchmark(
                    jm.grouped(mae, average="macro"),
                    FOLDS,
                    run="seed",
                    groups="pair",
                    clusters=x,
                    **FEW,
                )
            )
            for x in ("pair", "row")
        ],
        [MAE] * 2,
    ),
    Remedy(
        "drop the row or the model",
        lambda: jm.rank_models({"a": [1, 1, np.nan], "b": [0, 0, 0]}, higher_is_better=True),
        lambda: jm.rank_models({"a": [1, 1], "b": [0, 0]}, higher_is_better=True).mean_ranks["a"],
        1,
    ),
]


@pytest.mark.thorough
@UNDEFINED
@pytest.mark.parametrize("remedy", REMEDIES, ids=lambda x: x.words)
def test_the_remedy_works(remedy, monkeypatch):
    if remedy.limit:
        monkeypatch.setattr(*remedy.limit)
    with pytest.raises((TypeError, ValueError), match=remedy.words):
        remedy.mistake()
    np.testing.assert_allclose(remedy.mended(), remedy.want, rtol=1e-6, atol=1e-12)
