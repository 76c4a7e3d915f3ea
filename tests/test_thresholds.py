"""Size changes only the speed: both sides of every threshold give one result, or one error."""

import re
import sys
import warnings
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk

import jaxmetrics as jm
from jaxmetrics.core import runner
from jaxmetrics.core.padding import Padding
from jaxmetrics.streaming.state_stack import StateStack

thorough = pytest.mark.thorough
exhaustive = pytest.mark.exhaustive

# The defaults are high for these few rows. Each table has the low sides of some thresholds.
STACKED = {
    "resampling.stacks.STACK_FROM": 2,
    "resampling.schedules.THREADS_FROM": 0,
    "resampling.estimate_models.THREADS_FROM": 0,
    "resampling.shared_sizes.COMPILATION": 0,
    "inputs.argument.TABLE_LIMIT": 0,
}
SEGMENT_BY_SEGMENT = {"reports.held_rows.FEWEST_ROWS_IN_GROUP": 1}
IN_SMALL_TILES = {
    "reports.report_part.WAITING_BYTES": 0,
    "streaming.tiled_batch.SMALL_TILE": 4,
    "streaming.tiled_batch.USUAL_TILE": 4,
    "streaming.tiled_batch.MOST_TILES": 2,
    "streaming.state_stack.FEW_SLOTS": 2,
    "streaming.state_stack.MOST_SLOTS": 2,
    "reports.segment_states.THREADS_FROM": 0,
    **SEGMENT_BY_SEGMENT,
}
STREAMED = {"inputs.containers.chunks.CHUNK_ROWS": 12, **IN_SMALL_TILES}
RESAMPLED_IN_PARTS = {
    "resampling.schedules.SHARING_MODELS": 1,
    "resampling.schedules.SHARING_UNITS": 1,
    "resampling.parallel.THREADS_FROM": 0,
    "resampling.parallel.COLUMNS_AT_ONCE": 2,
    "resampling.parallel.MOST_LANES": 8,
    "kernels.draw.PRODUCT_BLOCK": 16,
}
RESAMPLED_IN_TURN = {
    "resampling.parallel.COUNT_BYTES": 1,
    "resampling.parallel.ROWS_AT_ONCE": 1,
    "statistics.sums.SUMS_BY_PRODUCT": 0,
    "kernels.draw.CELLS_AT_ONCE": 1,
}
LARGE_CALL = {
    "core.padding.SMALL_CELLS": 1,
    "core.padding.SIZE_CLASSES": Padding(least_cells=1),
    "kernels.sort.PAIRS_UP_TO": 0,
    "kernels.vector_sort.THREADS_FROM": 0,
    "kernels.scan.UNROLL_FROM": 0,
    "kernels.count._COMPARE_FROM": 0,
    "kernels.edits.CELLS_AT_ONCE": 1,
    "statistics.chance.PAIRS_AT_ONCE": 2,
}
HOT_CALL = {"core.placement.HOT_AFTER": 0}

N = 60
ROW = np.arange(N)
rng = np.random.default_rng(0)
# Some classes and the segment "east" come late, and a small segment stays in memory.
IS_LATE = ROW >= 48
SEGMENT = np.where(ROW % 10 == 9, "north", np.where(IS_LATE & (ROW % 2 > 0), "east", "west"))


def classes(names, late):
    """The `late` class occurs only in the last rows of the segment "east"."""
    early = np.array([*names, late])[rng.integers(len(names), size=N)]
    return np.where(SEGMENT == "east", np.array([*names, late])[-(ROW % 3 > 0).astype(int)], early)


def guesses(y, *own):
    """Three models, of which the last may have a class of its own."""
    models = [np.where(rng.random(N) < 0.6, y, y[rng.integers(40, size=N)]) for _ in range(3)]
    return [*models[:2], np.where(ROW == 50, *own, models[2]) if own else models[2]]


def spoilt(x, value):
    return [value if i == 40 else entry for i, entry in enumerate(x.tolist())]


BINARY = rng.integers(2, size=N)
TEXT = classes(["cat", "dog"], "ant")
GRADES = classes([1, 3, 4], 2)
VALUES = rng.normal(size=N)
SCORES = list(rng.random((3, N)))
TABLES = list(rng.dirichlet([1, 1, 1], (3, N)))
OUTPUTS = rng.normal(size=(N, 3))
TOKENS = np.stack([TEXT, TEXT[::-1].copy(), np.where(ROW == 55, "eel", TEXT)], axis=1)
WEIGHT = rng.random(N)
KEPT = ROW != 40
recalls = partial(jm.recall_score, average=None, zero_division=0)
raw_errors = partial(jm.mean_absolute_error, multioutput="raw_values")
kappa = partial(jm.cohen_kappa_score, weights="quadratic")


def named(table, names):
    return dict(zip(names, table.T, strict=True))


def ordered(x):
    return pd.Categorical(x, ["dog", "ant", "bee", "cat"], ordered=True)


def squares(y_true, y_pred):
    assert len(y_true) > 2, "It must get only real segments."
    return np.mean((np.asarray(y_true) - np.asarray(y_pred)) ** 2)


class Case(NamedTuple):
    """A column is an array, a list or a Categorical. A dict of them is a table with names."""

    metrics: object
    truth: object
    models: list
    columns: dict = {}  # noqa: RUF012
    options: dict = {}  # noqa: RUF012
    library: str = "polars"
    error: str | None = None
    streams: bool = True  # Whether a large segment's rows must be let go.


CASES = {
    "text, and a class of one model's own": Case(
        recalls, TEXT, [*guesses(TEXT, "bee")[::2], *guesses(TEXT, "bug")[2:]]
    ),
    "grades with a gap": Case(kappa, GRADES, guesses(GRADES), streams=False),
    "small integers for a function": Case(
        squares, 30 * GRADES, guesses(30 * GRADES), library="pandas", streams=False
    ),
    "a bad score": Case(jm.log_loss, BINARY, [*SCORES[:2], spoilt(SCORES[2], np.nan)], error="NaN"),
    "labels that are 0 and False": Case(
        recalls, BINARY > 0, [BINARY > 0, BINARY[::-1], 1.0 * BINARY], library="arrow"
    ),
    "categories": Case(
        recalls,
        pd.Categorical(TEXT),
        [*map(pd.Categorical, guesses(TEXT, "bee"))],
        library="pandas",
    ),
    "ordered categories": Case(
        kappa, ordered(TEXT), [*map(ordered, guesses(TEXT))], library="pandas", streams=False
    ),
    "listed grades": Case(partial(kappa, labels=[4, 3, 2, 1]), GRADES[::-1], guesses(GRADES[::-1])),
    "huge labels": Case(recalls, 2**60 + GRADES, guesses(2**60 + GRADES, 7)),
    "labels that are positions": Case(partial(recalls, num_classes=6), GRADES, guesses(GRADES, 5)),
    "positions beside labels": Case(
        {"a": partial(recalls, num_classes=6), "b": recalls}, GRADES, guesses(GRADES), streams=False
    ),
    "costs": Case(
        partial(jm.cost_sensitive_error, cost_matrix=rng.random((5, 5))),
        GRADES,
        guesses(GRADES),
        streams=False,
    ),
    "tokens": Case(
        recalls, TOKENS, [TOKENS, TOKENS[:, ::-1], TOKENS[::-1]], options={"sample_ndim": 2}
    ),
    "sequences of words": Case(jm.exact_match, TOKENS, [TOKENS, TOKENS[::-1]], streams=False),
    "sentences": Case(jm.word_error_rate, np.char.add(TEXT, " sat"), guesses(TEXT)),
    "clusters": Case(
        jm.adjusted_mutual_info_score,
        GRADES,
        guesses(GRADES, 40),
        streams=False,
    ),
    "multilabel columns in another order": Case(
        recalls,
        named(OUTPUTS > 0, ["t_a", "t_c", "t_b"]),
        [named(x > 0.3, [f"m{i}_{k}" for k in "bac"]) for i, x in enumerate(TABLES)],
    ),
    "outputs in another order": Case(
        raw_errors,
        named(OUTPUTS, ["t_a", "t_c", "t_b"]),
        [named(x, [f"m{i}_{k}" for k in "bac"]) for i, x in enumerate(TABLES)],
    ),
    "a past in another order": Case(
        partial(
            jm.mean_absolute_scaled_error,
            y_train=pd.DataFrame(named(OUTPUTS * [1, 2, 3], "bca")),
            multioutput="raw_values",
        ),
        named(OUTPUTS, "abc"),
        TABLES,
    ),
    "columns named for their classes": Case(
        jm.log_loss,
        TEXT,
        [named(x, [f"m{i}_{k}" for k in ("dog", "ant", "cat")]) for i, x in enumerate(TABLES)],
    ),
    "columns for classes that count from 1": Case(
        jm.log_loss, classes([1, 2], 3), TABLES, streams=False
    ),
    "logits of a class that never comes": Case(
        jm.cross_entropy, 2 * BINARY, TABLES, options={"form": "logits"}
    ),
    "logits for a loss and for labels": Case(
        {"loss": jm.cross_entropy, "recall": recalls}, ROW % 3, TABLES, options={"form": "logits"}
    ),
    "soft targets that come late": Case(
        jm.cross_entropy, np.where(IS_LATE, WEIGHT, BINARY), SCORES, options={"form": "logits"}
    ),
    "a column called after a class": Case(
        jm.brier_score_loss,
        np.array(["ham", "spam"])[BINARY],
        [{"proba_spam": SCORES[0]}, {"proba_ham": SCORES[1]}],
        streams=False,
    ),
    "thresholds": Case(
        jm.f1_score, 2 * BINARY - 1, SCORES, options={"threshold": 0.3, "form": "y_proba"}
    ),
    "one list in each segment": Case(jm.ndcg_score, BINARY, SCORES, streams=False),
    "the one relevant item of each list": Case(
        jm.mean_reciprocal_rank, classes([0, 2], 1), TABLES, streams=False
    ),
    "a list in each row": Case(jm.ndcg_score, 1 * (OUTPUTS > 0), TABLES),
    "groups, of which one is null": Case(
        jm.grouped(jm.mean_absolute_error),
        VALUES,
        SCORES,
        {"groups": spoilt(TEXT, None)},
        streams=False,
    ),
    "groups of two columns": Case(
        jm.grouped(jm.mean_absolute_error),
        VALUES,
        SCORES,
        {"groups": {"animal": TEXT, "grade": spoilt(GRADES, None)}},
        streams=False,
    ),
    "many groups that are fractions": Case(
        jm.grouped(jm.mean_absolute_error), VALUES, SCORES, {"groups": ROW // 6 / 2}, streams=False
    ),
    "objects, of which a batch has only nulls": Case(
        jm.accuracy_score,
        np.where(ROW < 7, None, BINARY > 0),
        [BINARY > 0, SCORES[0] > 0.5],
        {"where": ROW >= 7},
        library="pandas",
    ),
    "huge integers": Case(jm.max_error, 2**60 + GRADES, guesses(2**60 + GRADES)),
    "scores of several types": Case(
        jm.roc_auc_score,
        BINARY,
        [np.float32(SCORES[0]), np.float32(1e-40 * SCORES[1]), 2**60 + ROW, SCORES[2] > 0.5],
        streams=False,
    ),
    "one array": Case(
        {"mean": jm.summary.mean, "max": jm.summary.max}, None, [20_000_001 + ROW, *SCORES]
    ),
    "weights, and a masked null": Case(
        {"R2": jm.r2_score, "MAE": jm.mean_absolute_error},
        spoilt(VALUES, None),
        SCORES,
        {"sample_weight": WEIGHT * (SEGMENT != "north"), "where": KEPT},
        library="arrow",
    ),
    "a formula": Case(jm.mean_metric(lambda y, p: abs(y - p)), 30 * GRADES, SCORES),
    "a function of scikit-learn's": Case(
        partial(sk.f1_score, average="macro"), TEXT, guesses(TEXT, "bee"), streams=False
    ),
    "a model that is set aside": Case(
        jm.mean_absolute_error,
        VALUES,
        [SCORES[0], spoilt(SCORES[1], np.inf), SCORES[2]],
        options={"on_error": "skip"},
    ),
    "a model on which a function fails": Case(
        sk.mean_absolute_error,
        VALUES,
        [SCORES[0], spoilt(SCORES[1], np.inf), SCORES[2]],
        options={"on_error": "skip"},
        streams=False,
    ),
    "a missing label": Case(recalls, TEXT, [TEXT, spoilt(TEXT, None)], error="missing label"),
    "a fraction among labels": Case(
        recalls, GRADES, [1.0 * GRADES, spoilt(1.0 * GRADES, 0.5)], error="continuous"
    ),
    "a third class": Case(jm.f1_score, BINARY, guesses(BINARY, 2), error="multiclass"),
    "a label in another case": Case(recalls, TEXT, guesses(TEXT, "Cat"), error="differ only"),
    "a negative weight": Case(
        jm.r2_score, VALUES, SCORES, {"sample_weight": spoilt(WEIGHT, -1.0)}, error="negative"
    ),
}
QUICK = 4  # So many of them are the default tests.
IN_CI = set(CASES)
HAM = np.array(["ham", "spam"])[BINARY]
AS_PROBABILITIES = {"form": "y_proba"}
CASES |= {
    "the lesser class is the positive one": Case(
        {
            "F1": partial(jm.f1_score, pos_label="ham"),
            "Brier": partial(jm.brier_score_loss, pos_label="ham"),
        },
        HAM,
        SCORES,
        options=AS_PROBABILITIES,
    ),
    "two columns and a threshold": Case(
        partial(jm.recall_score, pos_label=0),
        BINARY,
        [np.c_[x, 1 - x] for x in SCORES],
        options={"threshold": 0.3, **AS_PROBABILITIES},
    ),
    "classes 1 and 2": Case(jm.log_loss, 1 + BINARY, SCORES, options=AS_PROBABILITIES),
    "some of the classes": Case(
        partial(recalls, labels=["dog", "ant"]), TEXT, guesses(TEXT, "bee")
    ),
    "a class that never comes": Case(
        partial(recalls, labels=[9, 1]), GRADES, guesses(GRADES), streams=False
    ),
    "listed columns": Case(partial(jm.log_loss, labels=[1, 3, 5]), 1 + 2 * BINARY, TABLES),
    "a negative class that comes late": Case(recalls, classes([0, 1], -1), guesses(BINARY)),
    "a negative class of scores": Case(jm.log_loss, classes([0, 1], -1), TABLES, streams=False),
    "weights by class": Case(
        partial(jm.cross_entropy, class_weight={"dog": 1, "cat": 2, "ant": 5}),
        TEXT[::-1],
        TABLES,
        options={"form": "logits"},
    ),
    "one-hot truth": Case(
        {
            "loss": partial(jm.cross_entropy, multilabel=False),
            "recall": partial(recalls, multilabel=False),
        },
        np.eye(3)[ROW % 3],
        TABLES,
        options=AS_PROBABILITIES,
    ),
    "one-hot truth in another order": Case(
        partial(recalls, multilabel=False),
        named(np.eye(3)[ROW % 3], ["t_b", "t_c", "t_a"]),
        [named(x, [f"m{i}_{k}" for k in "abc"]) for i, x in enumerate(TABLES)],
        options=AS_PROBABILITIES,
    ),
    "chosen columns of a table": Case(
        partial(recalls, labels=[2, 0]), OUTPUTS > 0, [x > 0.3 for x in TABLES]
    ),
    "masked tokens": Case(
        recalls,
        np.where(OUTPUTS > -1, TOKENS, "pad"),
        [TOKENS, TOKENS[::-1]],
        {"where": OUTPUTS > -1},
        {"sample_ndim": 2},
    ),
    "sequences of ids": Case(jm.exact_match, 1 * (OUTPUTS > 0), [1 * (x > 0.3) for x in TABLES]),
    "weights by output": Case(
        partial(jm.r2_score, multioutput=pd.Series({"c": 1, "a": 2, "b": 5})),
        named(OUTPUTS, "abc"),
        TABLES,
        {"sample_weight": TABLES[0]},
    ),
    "names in the prediction alone": Case(
        partial(
            jm.mean_absolute_scaled_error,
            y_train=pd.DataFrame(named(OUTPUTS * [1, 2, 3], "bca")),
            multioutput="raw_values",
        ),
        OUTPUTS,
        [named(TABLES[0], "abc")],
        streams=False,
    ),
    "quantiles in another order": Case(
        partial(jm.mean_pinball_loss, alpha=[0.1, 0.5, 0.9]),
        VALUES,
        [named(TABLES[0], ["q90", "q10", "q50"])],
    ),
    "a variance before its mean": Case(
        jm.crps_normal, VALUES, [{"variance": WEIGHT, "mean": SCORES[0]}]
    ),
    "bytes": Case(jm.mean_squared_error, np.uint8(60 * GRADES), [np.uint8(ROW), np.int8(ROW)]),
    "tiny values": Case(
        jm.mean_absolute_error, 1e-50 * VALUES, [np.float32(1e-40 * x) for x in SCORES]
    ),
    "numbers beside labels": Case(
        jm.derived(
            lambda a, b: a + b, jm.mean_absolute_error, partial(jm.f1_score, average="macro")
        ),
        GRADES,
        guesses(GRADES, 9),
    ),
    "clusters and strata": Case(
        jm.mean_absolute_error,
        VALUES,
        SCORES,
        {"clusters": np.char.add(HAM, TEXT), "stratify": HAM},
        streams=False,
    ),
    "columns numbered from 0 for classes from 1": Case(
        jm.log_loss, classes([1, 2], 3), [named(TABLES[0], ["p0", "p1", "p2"])], streams=False
    ),
}


ONE_CASE = ["text, and a class of one model's own"]


def each_case(quick=0, in_ci=IN_CI):
    def marks(place, name):
        if place < quick:
            return []
        return [thorough] if name in in_ci else [thorough, exhaustive]

    cases = [pytest.param(name, marks=marks(i, name)) for i, name in enumerate(CASES)]
    return pytest.mark.parametrize("name", cases)


@pytest.fixture
def lower(monkeypatch):
    """Sets thresholds, also in the modules that have imported them."""
    for name in jm.__all__:  # A module that was loaded later would keep the low values.
        getattr(jm, name)

    def set_all(thresholds, retrace=False):
        for path, low in thresholds.items():
            home, name = f"jaxmetrics.{path}".rsplit(".", 1)
            high = getattr(import_module(home), name)
            for module_name, module in list(sys.modules.items()):
                if module_name.startswith("jaxmetrics.") and vars(module).get(name) is high:
                    monkeypatch.setattr(module, name, low)
        if retrace:
            monkeypatch.setattr(runner, "_programs", type(runner._programs)())

    return set_all


def table_of(case):
    """The case's frame, and the arguments of `evaluate` that name its columns."""
    columns = {"segment": SEGMENT}

    def add(name, x):
        columns.update(x if isinstance(x, dict) else {name: x})
        return list(x) if isinstance(x, dict) else name

    names = {
        "y_true": None if case.truth is None else add("truth", case.truth),
        "predictions": {x: add(x, y) for x, y in zip("uvwx", case.models, strict=False)},
        **{x: add(x, y) for x, y in case.columns.items()},
    }
    if case.library == "pandas":
        return pd.DataFrame(columns), names
    frame = pl.DataFrame(columns)
    return frame.to_arrow() if case.library == "arrow" else frame, names


def outcome(call):
    """A result, or an error less the batch that it names."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=jm.UndefinedMetricWarning)
        warnings.filterwarnings("ignore", ".*is set aside")
        try:
            return call()
        except (TypeError, ValueError) as error:
            return f"{type(error).__name__}: {re.sub('^In batch .*?: ', '', str(error))}"


def evaluated(case, in_batches=False, **options):
    """Each cell's labels, and its numbers."""
    frame, names = table_of(case)
    data = (frame[i : i + 7] for i in range(0, N, 7)) if in_batches else frame

    def cells():
        report = jm.evaluate(
            case.metrics, **names, data=data, by="segment", overall=True, **case.options, **options
        )
        labels = [repr((x.model, x.segment, x.metric, x.part, x.reason)) for x in report.entries]
        return [*labels, *report.skipped], [(x.value, x.low, x.high, x.n) for x in report.entries]

    return outcome(cells)


def assert_alike(got, want, error):
    if error:
        assert error in want
        assert got == want
        return
    assert not isinstance(want, str), want
    assert not isinstance(got, str), got
    assert got[0] == want[0]
    np.testing.assert_allclose(got[1], want[1], rtol=1e-9, atol=1e-13)


@each_case(QUICK)
def test_many_models(name, lower):
    case = CASES[name]
    want = evaluated(case)
    lower(STACKED)
    assert_alike(evaluated(case), want, case.error)


@each_case(QUICK)
def test_batches(name, lower):
    case = CASES[name]
    want = evaluated(case)
    assert_alike(evaluated(case, in_batches=True), want, case.error)
    lower(SEGMENT_BY_SEGMENT)
    assert_alike(evaluated(case, in_batches=True), want, case.error)


@each_case(in_ci=ONE_CASE)
def test_large_segments(name, lower, monkeypatch):
    case = CASES[name]
    want = evaluated(case)
    lower(STREAMED)
    updates = []
    of_rows = StateStack.of_rows
    monkeypatch.setattr(
        StateStack, "of_rows", lambda *x, **y: updates.append(1) or of_rows(*x, **y)
    )
    assert_alike(evaluated(case, in_batches=True), want, case.error)
    if case.streams and not case.error:
        assert updates


@pytest.mark.parametrize(
    "thresholds", [STACKED, RESAMPLED_IN_PARTS, RESAMPLED_IN_TURN], ids=["stacks", "parts", "turns"]
)
@each_case(in_ci=ONE_CASE)
def test_intervals(name, thresholds, lower):
    case = CASES[name]
    want = evaluated(case, key=0, n_resamples=19)
    lower(thresholds, retrace=thresholds is not STACKED)
    assert_alike(evaluated(case, key=0, n_resamples=19), want, case.error)


@each_case(in_ci=ONE_CASE)
def test_intervals_from_batches(name, lower):
    """They come from other resamples than those of one frame, but from the same at any size."""
    case = CASES[name]
    in_memory = evaluated(case, key=0, n_resamples=19)
    want = evaluated(case, in_batches=True, key=0, n_resamples=19)
    if case.error:
        assert want == in_memory
    else:
        values_and_counts = [np.array(report[1])[:, [0, 3]] for report in (want, in_memory)]
        np.testing.assert_allclose(*values_and_counts, rtol=1e-9, atol=1e-13)
    lower(IN_SMALL_TILES)
    assert_alike(evaluated(case, in_batches=True, key=0, n_resamples=19), want, case.error)


def called(case):
    """The last model's first metric."""
    frame, names = table_of(case)
    frame = frame if case.library != "arrow" else pl.from_arrow(frame)
    metric = next(iter(case.metrics.values())) if isinstance(case.metrics, dict) else case.metrics
    options = {k: x for k, x in case.options.items() if k != "on_error"}
    options |= {x: frame[names[x]] for x in case.columns.keys() - {"clusters", "stratify"}}
    arrays = [] if case.truth is None else [frame[names["y_true"]]]
    prediction = frame[[*names["predictions"].values()][-1]]
    if form := options.pop("form", None):
        options[form] = prediction
    else:
        arrays.append(prediction)

    def entries():
        result = metric(*arrays, **options)
        return (list(result), list(result.values())) if isinstance(result, dict) else ([], result)

    return outcome(entries)


CALLED = ["grades with a gap", "a bad score", "scores of several types", "clusters", "sentences"]


@pytest.mark.parametrize("thresholds", [LARGE_CALL, HOT_CALL], ids=["large", "hot"])
@each_case(in_ci=CALLED)
def test_calls(name, thresholds, lower):
    case = CASES[name]
    want = called(case)
    lower(thresholds, retrace=True)
    assert_alike(called(case), want, case.error)
