"""An index or named axes must not contradict the layout, and groups may have several columns."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import jaxmetrics as jm
from tests.resolver import resolved

DAYS = pd.date_range("2024-01-01", periods=4)
SHUFFLED = DAYS[[0, 2, 1, 3]]
PAST = [1, 2, 4, 7]  # It changes by 2 a step.
product = pd.MultiIndex.from_product
BY_SERIES = jm.grouped(jm.mean_absolute_scaled_error)


def each(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def alone(past):
    return jm.mean_absolute_scaled_error([1.0], [3.0], y_train=past)


def in_a_panel(past):
    return BY_SERIES([1.0], [3.0], groups=["a"], y_train={"a": past})["a"]


def read_alone(past):
    return resolved(partial(jm.mean_absolute_scaled_error, y_train=past), [1.0], [3.0])


def read_in_a_panel(past):
    return resolved(partial(BY_SERIES, y_train={"a": past}), [1.0], [3.0], groups=["a"])


BOTH_WAYS = pytest.mark.parametrize("scaled", [alone, in_a_panel])
BOTH_READINGS = pytest.mark.parametrize("read", [read_alone, read_in_a_panel])


@BOTH_WAYS
@each(
    {
        "dates": DAYS,
        "text that does not sort": ["Jan", "Feb", "Mar", "Apr"],
        "one series' name": list("aaaa"),
        "its name and dates": product([["a"], DAYS]),
        "years and months": product([[2023, 2024], [1, 2]], names=["year", "month"]),
    }
)
def test_the_index_of_one_past(case, scaled):
    assert scaled(pd.Series(PAST, case)) == 1


@BOTH_READINGS
@each(
    {
        "dates": pd.Series(PAST, SHUFFLED),
        "newest first": pd.DataFrame({"y": PAST}, DAYS[::-1]),
        "periods": pd.Series(PAST, SHUFFLED.to_period("D")),
        "dates as text": pd.Series(PAST, SHUFFLED.strftime("%Y-%m-%d")),
        "years": pd.Series(PAST, pd.Index([2020, 2022, 2021, 2023], name="year")),
        "a level": pd.Series(PAST, product([["a"], SHUFFLED])),
        "xarray": xr.DataArray(PAST, {"time": SHUFFLED}),
    }
)
def test_a_past_out_of_time_order(case, read):
    with pytest.raises(ValueError, match="not in ascending order"):
        read(case)


@pytest.mark.parametrize("size", [4, 5000])
def test_a_past_is_never_sorted_by_its_row_numbers(size):
    with pytest.raises(ValueError, match="not in ascending order"):
        alone(pd.Series(np.arange(size), np.roll(np.arange(size), 1)))


@BOTH_READINGS
@each(
    {
        "series and steps": product([["a", "b"], range(2)]),
        "dates and stores": product([DAYS[:2], [1, 2]], names=["date", "store"]),
        "one after the other": pd.MultiIndex.from_arrays([list("aabb"), DAYS]),
        "dates that repeat": DAYS[[0, 1, 0, 1]],
        "names that repeat": list("aabb"),
    }
)
def test_a_panel_given_as_one_series(case, read):
    with pytest.raises(ValueError, match="several series"):
        read(pd.Series(PAST, case))


@BOTH_WAYS
def test_a_past_is_refused_in_a_whole_call(scaled):
    with pytest.raises(ValueError, match="not in ascending order"):
        scaled(pd.Series(PAST, SHUFFLED))
    with pytest.raises(ValueError, match="several series"):
        scaled(pd.Series(PAST, product([["a", "b"], range(2)])))


def test_a_grouped_metric_does_not_take_a_panel_for_a_shared_past():
    pasts = pd.Series([1, 2, 3, 10, 20, 30], product([["a", "b"], range(3)]))
    with pytest.raises(ValueError, match="a dict from each group"):
        BY_SERIES([4, 40], [3, 30], groups=["a", "b"], y_train=pasts)


@BOTH_WAYS
def test_a_masked_step_of_a_past_was_not_observed(scaled):
    assert scaled(np.ma.array([1, 3, 99, 7], mask=[0, 0, 1, 0])) == 1


@each(
    {
        "xarray": xr.DataArray(np.eye(4), dims=["site", "time"]),
        "pandas": pd.DataFrame(np.eye(4), columns=DAYS),
        "polars": pl.DataFrame(np.eye(4), schema=list(DAYS.strftime("%Y-%m-%d"))),
    }
)
def test_a_past_with_time_last(case):
    with pytest.raises(ValueError, match="time on axis 0"):
        jm.mean_absolute_scaled_error(np.eye(4), np.eye(4), y_train=case)


SSIM = partial(jm.structural_similarity, data_range=1)


@each(
    {
        "channels first": (SSIM, ["image", "band", "y", "x"]),
        "the channels of one image": (SSIM, ["channel", "y", "x"]),
        "the lines of one image": (SSIM, ["y", "x", "band"]),
        "time before channels": (jm.signal_noise_ratio, ["clip", "time", "channel"]),
        "channels last": (jm.signal_noise_ratio, ["sample", "channel"]),
        "members first": (jm.crps_ensemble, ["member", "site"]),
        "quantiles first": (partial(jm.mean_pinball_loss, alpha=[0.5]), ["quantile", "site"]),
    }
)
def test_named_axes_in_the_wrong_order(case):
    metric, dimensions = case
    array = xr.DataArray(np.ones((12,) * len(dimensions)), dims=dimensions)
    with pytest.raises(ValueError, match=r"last. Move it|height and width"):
        resolved(metric, array.to_numpy(), array)


def test_sound_in_a_frame_has_time_first():
    sound = pd.DataFrame(np.eye(12), pd.to_timedelta(range(12), "ms"))
    with pytest.raises(ValueError, match="takes 'time' last"):
        jm.signal_noise_ratio(sound, sound)


KEYS = {"id": ["b", "a", "a"], "cut": [1, 2, 1]}
BY_GROUP = partial(jm.grouped(jm.mean_absolute_error), [4, 5, 6], [2, 4, 6])


@each(
    {
        "pandas": pd.DataFrame(KEYS),
        "polars": pl.DataFrame(KEYS),
        "struct": pl.DataFrame(KEYS).to_struct(),
        "arrow": pa.table(KEYS),
        "dict": KEYS,
        "series": [pd.Series(x) for x in KEYS.values()],
        "tuples": list(zip(*KEYS.values(), strict=True)),
        "levels": pd.MultiIndex.from_arrays(list(KEYS.values())),
    }
)
def test_groups_of_two_columns(case):
    metric = jm.grouped(jm.mean_absolute_error)
    schema, arrays, _ = resolved(metric, [4, 5, 6], [2, 4, 6], groups=case)
    assert schema.groups == (("a", 1), ("a", 2), ("b", 1))
    assert arrays.groups.tolist() == [2, 1, 0]


def test_groups_of_two_columns_in_a_whole_call():
    errors = BY_GROUP(groups=pd.DataFrame(KEYS))
    assert list(errors.items()) == [(("a", 1), 0), (("a", 2), 1), (("b", 1), 2)]


def test_each_column_of_groups_keeps_its_order_and_its_nulls():
    groups = pd.DataFrame({"size": pd.Categorical(list("sll"), list("sl")), "id": [1, None, 2]})
    assert list(BY_GROUP(groups=groups)) == [("s", 1), ("l", 2), ("l", None)]


def test_the_columns_of_groups_must_line_up():
    column = pd.Series(KEYS["id"])
    with pytest.raises(ValueError, match="another order"):
        jm.grouped(jm.max_error)(column.index, [1, 2, 3], groups=[column, column[::-1]])
    with pytest.raises(ValueError, match="different shapes"):
        BY_GROUP(groups={"id": column, "cut": [1]})


@pytest.mark.thorough
def test_groups_of_two_columns_in_a_stream_and_a_panel():
    groups = pd.DataFrame({"id": ["a", "a"], "cut": [1, 2]})
    empty = jm.stream(jm.grouped(jm.mean_absolute_error), groups=[("a", 2), ("a", 1)])
    state = empty.from_state_dict(empty.update([4, 5], [2, 4], groups=groups).to_state_dict())
    assert state.compute(host=True) == {("a", 1): 2, ("a", 2): 1}
    pasts = {("a", 1): [0, 1], ("a", 2): [0, 4]}
    assert BY_SERIES([4, 5], [2, 4], groups=groups, y_train=pasts) == {("a", 1): 2, ("a", 2): 0.25}
