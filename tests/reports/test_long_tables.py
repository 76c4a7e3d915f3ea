"""`benchmark` from one long table, with seeds and folds."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn.metrics as sk
from scipy import stats

import jaxmetrics as jm

MAE = {"mae": jm.mean_absolute_error}
COLUMNS = {"y_true": "y", "y_pred": "p", "model": "model", "row": "id"}
N = 120


def long(errors, **columns):
    """From each model's array of (runs, rows), for a truth of 0."""
    parts = [
        pd.DataFrame({"model": model, "seed": seed, "id": range(len(p)), "y": 0.0, "p": p})
        for model, runs in errors.items()
        for seed, p in enumerate(runs)
    ]
    return pd.concat(parts).assign(**columns)


def board_of(table, metrics=MAE, **options):
    options = COLUMNS | {"run": "seed", "key": 0} | options
    return jm.benchmark(metrics, table, **options).leaderboards["(all)"]


def errors(seed=0, runs=3, size=N):
    return np.random.default_rng(seed).normal(10, 1, (runs, size))


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_value_is_the_mean_over_runs(container, is_shuffled):
    rng = np.random.default_rng(0)
    table = pd.concat(
        long({x: rng.random((2, N)) for x in "bca"}, set=name, y=lambda x: x.id % 3 == 0)
        for name in ("two", "one")
    ).assign(fold=lambda x: x.id % 2)
    table = table.sample(frac=1, random_state=0) if is_shuffled else table
    each = table.groupby(["set", "model", "seed", "fold"])[["y", "p"]]
    want = each.apply(lambda x: sk.roc_auc_score(x.y, x.p)).groupby(["set", "model"])
    study = jm.benchmark(
        jm.roc_auc_score, container(table), **COLUMNS, dataset="set", run=["seed", "fold"]
    )
    got = study.to_pandas().sort_values(["dataset", "model"])
    np.testing.assert_allclose(got[["value", "spread"]], want.agg(["mean", "std"]))
    assert set(got.runs) == {4} and got.low.isna().all() and got.tied_with_best.sum() == 2
    ranks = want.mean().unstack().rank(axis=1, ascending=False).mean()
    assert study.rankings["roc_auc_score"].mean_ranks == ranks.to_dict()
    assert f"{got.value[0]:.3f} ± {got.spread[0]:.3f}" in study.to_text(digits=3)
    assert "over 4 runs" in str(study) and "intervals" not in str(study.leaderboards["one"])


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.thorough
def test_repeats_of_a_row_are_no_new_rows(copies):
    models = {"a": errors(0)[0], "b": errors(1)[0] + 0.2}
    want = jm.leaderboard(MAE, np.zeros(N), models, key=0)
    got = board_of(long({name: [x] * copies for name, x in models.items()}))
    for name in models:
        np.testing.assert_allclose(got[name]["mae"], want[name]["mae"])
    assert got.pvalues == pytest.approx(want.pvalues)


def test_where_only_the_runs_differ_it_is_students_interval_and_test():
    a, b = np.array([5.0, 6, 7.5, 5.5, 6.2]), np.array([6.0, 6.1, 9, 7.5, 6.3])
    noise = 1e-4 * (errors()[0] - 10)
    board = board_of(long({"a": a[:, None] + noise, "b": b[:, None] + noise}))
    want = stats.t.interval(0.95, 4, a.mean(), stats.sem(a))
    np.testing.assert_allclose(board["a"]["mae"][1:3], want, rtol=3e-3)
    assert board["a"]["mae"].standard_error == pytest.approx(stats.sem(a))
    assert board.pvalues["b"] == pytest.approx(stats.ttest_rel(a, b).pvalue, rel=0.03)
    assert board.to_pandas().mae_spread["b"] == pytest.approx(b.std(ddof=1))


@pytest.mark.thorough
@pytest.mark.parametrize("metric", [jm.mean_absolute_error, lambda y, p: np.mean(abs(y - p))])
def test_folds_that_are_split_anew_count_each_row_once(metric):
    rng, own = np.random.default_rng(0), errors()[0]
    folds = np.concatenate([rng.permutation(N) % 3 for _ in range(4)])
    table = long({"a": [own] * 4}, fold=folds)
    options = {"run": ["seed", "fold"], "higher_is_better": False, "n_resamples": 300}
    found = board_of(table, {"mae": metric}, **options)["a"]["mae"]
    assert found.value == pytest.approx(own.mean())
    assert found.standard_error == pytest.approx(stats.sem(own), rel=0.15)


@pytest.mark.thorough
def test_seeds_do_not_hide_that_folds_differ():
    shifts, fold = np.array([0.0, 3, 1, 7]), np.arange(N) % 4
    table = long({"a": [errors()[0] / 100 + shifts[fold]] * 5}, fold=np.tile(fold, 5))
    found = board_of(table.assign(run=lambda x: 4 * x.seed + x.fold), run="run")["a"]["mae"]
    assert found.standard_error == pytest.approx(stats.sem(shifts), rel=0.01)


@pytest.mark.thorough
@pytest.mark.optimised
def test_folds_of_two_rows():
    own = errors(size=40)[0]
    found = board_of(long({"a": [own]}, seed=np.arange(40) // 2))["a"]["mae"]
    assert found.standard_error == pytest.approx(stats.sem(own), rel=0.25)


@pytest.mark.thorough
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_weights_clusters_and_columns_named_by_class(container):
    rng = np.random.default_rng(0)
    y, weight = rng.choice(["cat", "dog"], N), rng.random(N)
    table = long({"a": rng.random((2, N))}, y=np.tile(y, 2), w=np.tile(weight, 2))
    table = table.assign(cat=table.p, dog=1 - table.p, site=table.id // 4, fold=table.id // 60)
    each = table.groupby(["seed", "fold"])[["y", "dog", "w"]]
    want = each.apply(lambda x: sk.log_loss(x.y, x.dog, sample_weight=x.w)).mean()
    options = {"sample_weight": "w", "clusters": "site", "run": ["seed", "fold"]}
    found = board_of(container(table), jm.log_loss, y_pred=["dog", "cat"], **options)
    assert found["a"]["log_loss"].value == pytest.approx(want)


def test_a_bad_run_names_itself_or_sets_its_model_aside():
    bad = errors()
    bad[1, 5] = np.nan
    table = long({"a": errors(), "b": bad})
    with pytest.raises(ValueError, match=r"Model 'b': Run 1: .*NaN"):
        board_of(table)
    with pytest.warns(UserWarning, match="set aside"):
        board = board_of(table, on_error="skip")
    assert (board.models, list(board.skipped)) == (("a",), ["b"])


def test_tables_that_do_not_fit():
    table = long({"a": errors(), "b": errors()}).reset_index(drop=True)
    here = (table.model == "b") & (table.seed == 1) & (table.id == 7)
    for cause, (frame, options) in {
        "no entry for model 'b', run 1, row 7, .*1 missing": (table[~here], {}),
        "no entry for model 'b', run 2, row 0, .*120 missing": (table[:-N], {}),
        "2 entries for model 'b', run 1, row 7": (pd.concat([table, table[here]]), {}),
        "2 entries for model 'b', run 1, row 8": (table.assign(id=table.id + here), {}),
        "3 entries for model 'a', row 0.*run=": (table, {"run": None}),
        "y_true is 0.0 for model 'a', run 0, row 7, but 1.0 for model 'b', run 1, row 7": (
            table.assign(y=1.0 * here),
            {},
        ),
        "sample_weight is 1 for": (table.assign(w=1 + here), {"sample_weight": "w"}),
        "'model' holds a null": (table.assign(model=table.model.mask(here)), {}),
        "no column 'fold'": (table, {"run": "fold"}),
        "needs row=": (table, {"row": None}),
        "y_true takes the name": (table, {"y_true": table.y}),
        "no rows": (table[:0], {}),
        "Collect a lazy frame": (pl.from_pandas(table).lazy(), {}),
        "but datasets is a dict": ({"a": ([0], {"b": [0]})}, {}),
    }.items():
        with pytest.raises((TypeError, ValueError), match=cause):
            board_of(frame, **options)


def test_a_dict_needs_no_key():
    study = jm.benchmark(MAE, {x: ([0, 0], {"near": [1, 2], "far": [3, 4]}) for x in "ab"})
    assert study.rankings["mae"].mean_ranks == {"near": 1, "far": 2}
    assert study.to_polars()["value"].to_list() == [1.5, 3.5] * 2


@pytest.mark.thorough
def test_a_panel_of_series_in_a_long_table():
    table = pd.DataFrame({"id": list("aab"), "t": [0, 1, 0], "y": [4, 5, 400], "p": [3, 2, 300]})
    pasts = {"a": [1, 2, 3], "b": [100, 200, 300]}
    mase = jm.grouped(partial(jm.mean_absolute_scaled_error, y_train=pasts), average="macro")
    columns = {"y_true": "y", "y_pred": "p", "model": "m", "row": ["id", "t"], "groups": "id"}
    assert jm.benchmark(mase, table.assign(m="x"), **columns).to_pandas().value.tolist() == [1.5]


def test_a_users_function_gets_a_numbered_column_as_a_series():
    table = pd.DataFrame({"m": list("aabb"), "r": [0, 1, 0, 1], "y": 0.0, "pred_1": [1.0, 2, 4, 3]})
    study = jm.benchmark(
        lambda y, p: float(p.iloc[0]),
        table,
        y_true="y",
        y_pred="pred_1",
        model="m",
        row="r",
        higher_is_better=True,
    )
    assert sorted(study.to_pandas().value) == [1, 4]
