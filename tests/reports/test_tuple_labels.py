"""Labels that are tuples, as several columns make them, in tables and messages."""

import numpy as np
import pandas as pd
import pytest

import jaxmetrics as jm

MAE = jm.mean_absolute_error
Y = np.zeros(4)
MODELS = {("a", 3): Y + 1, ("b", 1): Y + 2}
GROUPS = pd.DataFrame({"region": ["north"] * 3 + ["south"], "shop": [1, 1, 1, 2]})
RESULTS = {
    "report": lambda: jm.evaluate(MAE, Y, MODELS, by={("c", "d"): list("xxyy")}, baseline=("a", 3)),
    "parts": lambda: jm.evaluate(jm.grouped(MAE), Y, MODELS, groups=GROUPS),
    "benchmark": lambda: jm.benchmark(MAE, {("eu", 1): (Y, MODELS), ("us",): (Y, MODELS)}),
    "leaderboard": lambda: jm.benchmark(MAE, {"eu": (Y, MODELS)}).leaderboards["eu"],
    "ranking": lambda: jm.rank_models(MODELS, higher_is_better=False),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_table_shows_no_tuple(name):
    text = str(RESULTS[name]())
    assert "a, 3" in text and "('" not in text


def test_a_warning_names_a_group_of_several_columns():
    with pytest.warns(jm.UndefinedMetricWarning, match="^Group 'south' / 2: "):
        scores = jm.grouped(jm.r2_score)(np.arange(4.0), Y, groups=GROUPS)
    assert list(scores) == [("north", 1), ("south", 2)]


def test_errors_name_models_and_data_sets():
    broken = MODELS | {("b", 1): Y + np.nan}
    with pytest.raises(ValueError, match=r"^Model 'b' / 1: "):
        jm.evaluate(MAE, Y, broken)
    with pytest.raises(ValueError, match=r"^Data set 'eu' / 1: Model 'b' / 1: "):
        jm.benchmark(MAE, {("eu", 1): (Y, broken)})
    with pytest.raises(ValueError, match=r"^Model 'b' / 1 has NaN"):
        jm.rank_models(broken, higher_is_better=False)
    with pytest.raises(ValueError, match=r"is 'c' / 1, but the models are \['a' / 3, 'b' / 1\]"):
        jm.evaluate(MAE, Y, MODELS, baseline=("c", 1))


def test_an_error_names_an_entry_of_a_long_table():
    table = pd.DataFrame({"y": 0.0, "model": list("aab"), "seed": 1, "fold": 2, "row": [0, 1, 0]})
    columns = {"model": ["model", "seed"], "run": ["seed", "fold"], "row": ["fold", "row"]}
    with pytest.raises(ValueError, match="no entry for model 'b' / 1, run 1 / 2, row 2 / 1,"):
        jm.benchmark(MAE, table, y_true="y", y_pred="y", **columns)
