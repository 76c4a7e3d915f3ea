"""Tables on a Windows console, and intervals under JAX's strict promotion."""

import ast
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from tests.ways import UNDEFINED

N = 40
rng = np.random.default_rng(0)
Y = np.arange(N) % 2
A, B, WEIGHT = rng.random((3, N), np.float32)
CLUSTERS = np.arange(N) // 4
FEW = {"key": 0, "n_resamples": 7}
thorough = pytest.mark.thorough


def test_a_ranking_prints_under_cp1252():
    ranking = jm.rank_models({"a": [1, 2, 3], "b": [0, 1, 2]}, higher_is_better=True)
    for text in repr(ranking), ranking.to_markdown(), ranking.to_html(), ranking.to_latex():
        assert b"Friedman" in text.encode("cp1252")


def printed_texts(tree):
    """All but docstrings, their parts, and the characters that are looked up to escape them."""
    silent = set()
    for node in ast.walk(tree):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        is_docs = isinstance(node, ast.Assign) and "docs" in ast.unparse(node.targets[0]).lower()
        if is_docstring or is_docs:
            silent.update(ast.walk(node))
        if isinstance(node, ast.Dict):
            silent.update(node.keys)
    constants = (x for x in ast.walk(tree) if isinstance(x, ast.Constant) and x not in silent)
    return [x.value for x in constants if isinstance(x.value, str)]


def test_every_table_and_message_has_only_characters_of_cp1252():
    files = Path(jm.__file__).parent.rglob("*.py")
    printing = [x for x in files if x.name != "docstrings.py" and x.parent.name != "plot"]
    texts = [y for x in printing for y in printed_texts(ast.parse(x.read_text("utf-8")))]
    assert any("Friedman" in x for x in texts)
    assert [x for x in texts if x.encode("cp1252", "replace").decode("cp1252") != x] == []


METRICS = {"AUC": jm.roc_auc_score, "F1": partial(jm.f1_score, average=None, num_classes=2)}
AUC = sk.roc_auc_score(Y, A)
GAP = AUC - sk.roc_auc_score(Y, B)


def weighted_clusters(y, a, b):
    hold = y.__array_namespace__().asarray
    rows = {"sample_weight": hold(WEIGHT), "clusters": hold(CLUSTERS), "where": a > 0.1}
    intervals = jm.bootstrap(METRICS, y, y_proba=a, stratify=hold(CLUSTERS % 2), **rows, **FEW)
    return intervals["AUC"], sk.roc_auc_score(Y, A, sample_weight=WEIGHT * (A > 0.1))


def streams(y, a, b):
    empty = jm.stream(jm.mean_absolute_error, **FEW)
    first = empty.update(y, a).merge(empty)
    second = empty.update(y, b).decay(0.5)
    comparison = first.compare(second, host=isinstance(y, np.ndarray))
    return comparison, abs(Y - A).mean() - abs(Y - B).mean()


def streams_that_keep_rows(y, a, b):
    state = jm.stream(METRICS, capacity=2 * N, **FEW).update(y, y_proba=a)
    return state.merge(state).intervals(host=isinstance(y, np.ndarray))["AUC"], AUC


def report(y, a, b):
    entry = jm.evaluate(jm.roc_auc_score, y, {"a": a, "b": b}, baseline="b", **FEW).entries[0]
    return (entry.difference, entry.difference_low, entry.difference_high), GAP


def board(y, a, b):
    matrix = y.__array_namespace__().stack([a, b])
    return jm.leaderboard({"AUC": jm.roc_auc_score}, y, matrix, model_axis=0, **FEW)[0]["AUC"], AUC


def compared(y, a, b):
    return jm.compare(jm.roc_auc_score, y, a, b, **FEW), GAP


def delong(y, a, b):
    return jm.delong_test(y, a, b), GAP


def of_a_function(y, a, b):
    return jm.bootstrap(lambda y, a: a.mean(), y, a, **FEW), A.mean()


def on_the_host(fn):
    return fn(Y, A, B)


def on_a_device(fn):
    return fn(*map(jnp.asarray, (Y, A, B)))


def in_jit(fn):
    return jax.jit(lambda *arrays: fn(*arrays))(Y, A, B)


TRACEABLE = compared, weighted_clusters, streams, streams_that_keep_rows, delong, of_a_function
IN_CI = {
    (weighted_clusters, in_jit),
    (streams, on_a_device),
    (of_a_function, on_a_device),
    (report, on_the_host),
}
WAYS = [
    (fn, way)
    for fn in (*TRACEABLE, report, board)
    for way in (on_the_host, on_a_device, in_jit)
    if fn in TRACEABLE or way is not in_jit
]


@thorough
@UNDEFINED
@pytest.mark.parametrize(
    ("fn", "way"),
    [pytest.param(*x, marks=() if x in IN_CI else pytest.mark.exhaustive) for x in WAYS],
)
def test_intervals_under_strict_promotion(fn, way):
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        (value, low, high, *_), want = way(fn)
    assert float(value) == pytest.approx(float(want), rel=1e-4)
    assert low < value < high
