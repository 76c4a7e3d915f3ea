"""Models that come as one matrix, or in a long dict, and are scored in batches."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.metrics as sk
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jaxmetrics as jm
from jaxmetrics.resampling import model_set, schedules, stack_programs, stacker, stacks
from jaxmetrics.uncertainty.confidence_set import MAX_MODELS, confidence_set_pvalues
from jaxmetrics.uncertainty.intervals import Interval
from tests.matrix import CASES
from tests.ways import SET_ASIDE, UNDEFINED

RNG, MODELS, N = np.random.default_rng(0), 20, 300
Y = RNG.integers(0, 2, N)
P = np.float32(0.01 + 0.9 * (RNG.random((MODELS, N)) + Y * RNG.random((MODELS, 1))).round(2) / 2)
AUC = [sk.roc_auc_score(Y, x) for x in P]
NAMES = [f"model {i}" for i in range(MODELS)]
thorough = pytest.mark.thorough


def values(report):
    return [x.value for x in report.entries]


def table(board):
    return board.to_pandas().sort_index().to_numpy(float)


@pytest.fixture
def one_by_one(monkeypatch):
    """Calls a function as it is for few models, each of which is read and scored by itself."""

    def call(fn, *args, **options):
        with monkeypatch.context() as patch:
            patch.setattr(model_set, "STACK_FROM", np.inf)
            return fn(*args, **options)

    return call


@pytest.mark.parametrize(
    ("matrix", "axis"), [(P, 0), (P.T.copy(), 1), (P.T, -1), (jnp.asarray(P), 0), (list(P), 0)]
)
def test_the_models_of_a_matrix_are_numbered(matrix, axis):
    report = jm.evaluate(jm.roc_auc_score, Y, matrix, model_axis=axis)
    assert [x.model for x in report.entries] == list(range(MODELS))
    assert_allclose(values(report), AUC, rtol=1e-12)


@thorough
def test_a_tensor():
    tensor = pytest.importorskip("torch").tensor(P)
    assert_allclose(values(jm.evaluate(jm.roc_auc_score, Y, tensor, model_axis=0)), AUC)


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_names_its_models(hold):
    frame = hold(dict(zip(NAMES, P, strict=True)))
    report = jm.evaluate(jm.roc_auc_score, Y, frame, model_axis=1)
    assert [x.model for x in report.entries] == NAMES
    assert_allclose(values(report), AUC, rtol=1e-12)


def test_a_column_that_is_called_after_a_class_is_for_that_class():
    frame = pd.DataFrame(P.T, columns=[*NAMES[:-1], "proba_a"])
    report = jm.evaluate(jm.roc_auc_score, np.take(["a", "b"], Y), frame, model_axis=1)
    assert_allclose(values(report), [*AUC[:-1], 1 - AUC[-1]])
    with pytest.raises(ValueError, match="'proba_0', whose number"):
        jm.evaluate(jm.roc_auc_score, Y, frame.rename(columns={"proba_a": "proba_0"}), model_axis=1)


def test_models_that_predict_other_classes_do_not_share_a_numbering():
    y = np.array(["b", "c"])[Y]
    guesses = np.array(
        [
            np.where(x > 0.6, "ad"[i % 2], np.where(x > 0.3, "c", "b"))
            for i, x in enumerate([*P, *P])
        ]
    )
    report = jm.evaluate(jm.accuracy_score, y, guesses, model_axis=0)
    assert_allclose(values(report), (guesses == y).mean(1))


def test_of_a_matrix_only_one_model_is_read(monkeypatch):
    calls = []
    read = stacker.Stacker.read
    monkeypatch.setattr(stacker.Stacker, "read", lambda *x: calls.append(1) or read(*x))
    assert_allclose(values(jm.evaluate(jm.roc_auc_score, Y, P, model_axis=0)), AUC, rtol=1e-12)
    assert len(calls) == 1


def test_a_model_with_a_class_of_its_own_keeps_its_name():
    models = {str(i): list("abcb") for i in range(15)} | {"z": list("abdb")}
    precisions = partial(jm.precision_score, average=None, zero_division=0)
    with pytest.warns(jm.UndefinedMetricWarning):
        report = jm.evaluate(precisions, list("abab"), models)
    last = {x.part: x.value for x in report.entries if x.model == "z"}
    assert last == pytest.approx({("a",): 1, ("b",): 1, ("c",): np.nan, ("d",): 0}, nan_ok=True)


@thorough
@UNDEFINED
def test_a_late_model_with_more_clusters_in_a_jax_matrix():
    matrix = np.int32(P * 3)
    matrix[-1] = np.arange(N) % 20
    board = jm.leaderboard(
        jm.mutual_info_score, Y, jnp.asarray(matrix), model_axis=0, key=0, n_resamples=7
    )
    assert_allclose(table(board)[:, 0], [sk.mutual_info_score(Y, x) for x in matrix], atol=1e-6)


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("mean", [jm.summary.mean, lambda x: np.asarray(x).mean()])
def test_without_a_truth_a_frame_still_has_a_model_a_column(hold, mean):
    report = jm.evaluate(mean, None, hold({"a": [1.0, 1], "b": [0.0, 0]}))
    assert {x.model: x.value for x in report.entries} == {"a": 1, "b": 0}


@pytest.mark.parametrize("misplaced", ["truth", "last model"])
def test_named_axes_are_checked_in_every_argument(misplaced):
    xarray = pytest.importorskip("xarray")
    plain = P[:2, :8]
    named = xarray.DataArray(plain, dims=["time", "clip"])
    truth, last = (named, plain) if misplaced == "truth" else (plain, named)
    with pytest.raises(ValueError, match="takes 'time' last"):
        jm.evaluate(jm.signal_noise_ratio, truth, dict(enumerate([plain] * MODELS + [last])))


def test_a_frame_without_names_is_an_array():
    assert values(jm.evaluate(jm.summary.mean, None, pd.DataFrame([[1.0, 0], [1, 0]]))) == [0.5]


def test_segments_weights_masks_and_other_functions(monkeypatch):
    monkeypatch.setattr(stacks, "BATCH_MODELS", 8)
    monkeypatch.setattr(schedules, "THREADS_FROM", 0)
    by, weight, where = RNG.integers(0, 2, N), RNG.random(N), RNG.random(N) < 0.7
    metrics, shares = {"ours": jm.log_loss, "theirs": sk.log_loss}, []
    how = {"by": by, "sample_weight": weight, "where": where, "progress": shares.append}
    report = jm.evaluate(metrics, Y, np.where(where, np.float64(P), np.nan), model_axis=0, **how)
    parts = [where & (by == i) for i in (0, 1)]
    want = [sk.log_loss(Y[i], np.float64(x[i]), sample_weight=weight[i]) for x in P for i in parts]
    assert_allclose(values(report), np.repeat(want, 2))
    assert shares == sorted(shares) and shares[-1] == 1


@thorough
def test_logits_of_sequences():
    y, logits = RNG.integers(0, 3, (30, 4)), RNG.normal(size=(MODELS, 30, 4, 3))
    want = (np.log(np.exp(logits).sum(-1)) - (logits * np.eye(3)[y]).sum(-1)).mean((1, 2))
    run = partial(jm.evaluate, jm.cross_entropy, y, form="logits", sample_ndim=2)
    for matrix, axis in (logits, 0), (np.moveaxis(logits, 0, 1).copy(), 1):
        assert_allclose(values(run(matrix, model_axis=axis)), want)


def is_one_number(case):
    return case.name not in ("delong", "classification_report") and "curve" not in case.name


@thorough
@pytest.mark.exhaustive
@pytest.mark.parametrize("case", list(filter(is_one_number, CASES)), ids=str)
def test_every_metric(case):
    y, p = case.data()
    want = case.expected(y, p)
    if isinstance(want, tuple) or np.shape(want) != ():
        pytest.skip("It is no single number.")
    form = "logits" if "logits" in case.definition.arguments else None
    truth = y if case.definition.arguments[1:] else None
    metric = partial(getattr(jm, case.name), **case.options)
    report = jm.evaluate(metric, truth, dict.fromkeys(NAMES, p), form=form)
    assert_allclose(values(report), [want] * MODELS, rtol=1e-9)


@SET_ASIDE
def test_an_error_names_the_model():
    bad = P.copy()
    bad[17, 5] = np.nan
    with pytest.raises(ValueError, match=r"^Model 17: .*NaN"):
        jm.evaluate(jm.roc_auc_score, Y, bad, model_axis=0)
    with pytest.warns(UserWarning, match="set aside"):
        report = jm.evaluate(jm.roc_auc_score, Y, [P[0, 1:], *bad], model_axis=0, on_error="skip")
    assert set(report.skipped) == {0, 18}
    assert_allclose(values(report), np.delete(AUC, 17))


@pytest.mark.parametrize(
    ("matrix", "axis", "error", "words"),
    [
        ({"a": P[0]}, 0, TypeError, "one array"),
        (P, 0.0, TypeError, "integer"),
        (P, 2, ValueError, "needs that axis"),
        (P[0], 0, ValueError, "needs that axis"),
        (P[:0], 0, ValueError, "no models"),
        (P, 1, ValueError, "Model 0: "),
        (pd.DataFrame(P), 0, ValueError, "must be 1"),
        (np.broadcast_to(P[0], (MAX_MODELS + 1, N)), 0, ValueError, "at most 5,000"),
    ],
)
@pytest.mark.parametrize("fn", [jm.evaluate, jm.leaderboard])
def test_refusals(fn, matrix, axis, error, words):
    with pytest.raises(error, match=words):
        fn(jm.roc_auc_score, Y, matrix, model_axis=axis, key=0)


def test_a_leaderboard_in_batches_has_the_same_resamples(one_by_one):
    run = partial(jm.leaderboard, jm.mean_absolute_error, Y, key=0, n_resamples=50)
    board = run(P, model_axis=0)
    assert_allclose(table(board)[:, 0], abs(np.float64(P) - Y).mean(1))
    assert_allclose(table(board), table(one_by_one(run, dict(enumerate(P)))), rtol=1e-10)


@thorough
@UNDEFINED
def test_clusters_and_an_undefined_model(one_by_one):
    metrics, matrix = {"auc": jm.roc_auc_score, "precision": jm.precision_score}, P.copy()
    how = {"form": "y_proba", "clusters": np.arange(N) // 3, "key": 0, "n_resamples": 50}
    matrix[7] = 0
    with pytest.warns(jm.UndefinedMetricWarning, match="Model 7: 'precision'"):
        board = jm.leaderboard(metrics, Y, matrix, model_axis=0, **how)
    want = one_by_one(jm.leaderboard, metrics, Y, dict(enumerate(matrix)), **how)
    assert_allclose(table(board), table(want), rtol=1e-10)


@thorough
@pytest.mark.parametrize(
    ("kind", "spec"),
    [(None, ()), (AxisType.Auto, (("a", "b"),)), (AxisType.Explicit, ("a", "b"))],
)
def test_a_jax_matrix_is_scored_where_it_lies(kind, spec, monkeypatch):
    matrix, held, each = jnp.asarray(P), set(), stack_programs._score_each
    if kind is not None:
        mesh = jax.make_mesh((2, 2), ("a", "b"), (kind, kind))
        matrix = jax.device_put(P, NamedSharding(mesh, PartitionSpec(*spec)))
    monkeypatch.setattr(
        stack_programs, "_score_each", lambda *x: held.add(x[4][0].shape) or each(*x)
    )
    run = partial(jm.leaderboard, jm.mean_absolute_error, Y, model_axis=0, key=0, n_resamples=50)
    found = table(run(matrix))
    assert held == {({0: 32, 1: 5, 2: 10}[len(spec)], N)}
    assert_allclose(found[:, 0], abs(P - Y).mean(1), rtol=1e-5)
    assert_allclose(found[:, :3], table(run(P))[:, :3], rtol=1e-4)


def test_the_verdict_on_many_copies_of_two_models():
    values = np.repeat([0.0, -50], 200)
    pvalues = confidence_set_pvalues(values, values + RNG.normal(size=(99, 2)).repeat(200, 1))
    assert_allclose(pvalues, np.repeat([1, 0.01], 200))


def test_a_long_leaderboard_shows_the_top_and_exports_all():
    intervals = {f"m{i}": {"x": Interval(-i, -i - 1, 1 - i, 1, 9)} for i in range(1100)}
    board = jm.Leaderboard(intervals, {x: 1.0 * (i < 43) for i, x in enumerate(intervals)}, 0.95)
    said = "1,060 of 1,100 models left out, 3 tied with the best."
    for text in repr(board), board._repr_html_():
        assert said in text and "m39" in text and "m40" not in text
    assert "m1099" in board.to_markdown() and "m1099" in board.to_latex()
    assert len(board.to_pandas()) == len(board.to_polars()) == 1100
