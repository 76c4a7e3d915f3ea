"""Scaled errors of many series in a long table, each with a past of its own."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jaxmetrics as jm

MASE, RMSSE = jm.mean_absolute_scaled_error, jm.root_mean_squared_scaled_error
RNG = np.random.default_rng(0)
PASTS = {f"s{i:02}": RNG.normal(size=RNG.integers(6, 30)) * 2.0**i for i in range(12)}
PASTS["s03"][[0, 3]] = np.nan
SERIES = RNG.permutation(np.repeat(list(PASTS), RNG.integers(3, 9, 12)))
Y, OLD, NEW = RNG.normal(size=(3, len(SERIES))) * [2.0 ** int(x[1:]) for x in SERIES]
TABLE = pd.DataFrame(
    {"y": Y, "old": OLD, "new": NEW, "id": SERIES, "late": RNG.random(len(Y)) < 0.3}
)
MEAN = jm.grouped(partial(MASE, y_train=PASTS), average="macro")
two = partial(jm.grouped(MASE), [4.0, 400], [3.0, 300], groups=["a", "b"])


def by_loop(rows=TABLE, model="old", season=1, power=1):
    def one(x, past):
        naive = np.nanmean(abs(past[season:] - past[:-season]) ** power)
        return (np.mean(abs(x.y - x[model]) ** power) / naive) ** (1 / power)

    return pd.Series({label: one(x, PASTS[label]) for label, x in rows.groupby("id")})


def test_each_series_is_scaled_by_its_own_past():
    metric = jm.grouped(partial(MASE, y_train={"a": [1, 2, 3], "b": [100, 200, 300]}))
    assert metric([4, 400], [3, 300], groups=["a", "b"]) == {"a": 1, "b": 1}


@pytest.mark.thorough
def test_pasts_of_any_length_order_and_season():
    pasts = {"unused": [1, 5]} | dict(reversed(PASTS.items()))
    metrics = jm.grouped(
        {"mase": partial(MASE, y_train=pasts), "rmsse": partial(RMSSE, y_train=pasts)}
    )
    found = metrics(Y, OLD, groups=SERIES, season=2)
    assert found["mase"] == pytest.approx(by_loop(season=2).to_dict())
    assert found["rmsse"] == pytest.approx(by_loop(season=2, power=2).to_dict())
    assert MEAN(Y, OLD, groups=SERIES) == pytest.approx(by_loop().mean())
    assert MEAN(Y, OLD, groups=SERIES, season=2) == pytest.approx(by_loop(season=2).mean())


@pytest.mark.parametrize(
    "past",
    [
        [100, None, 200, 300],
        pd.Series([100, 200, 300], index=[2, 0, 1]),
        pl.Series([None, 100, 200]),
        pd.DataFrame({"y": [100.0, 200]}),
        jnp.asarray(np.float32([100, 200])),
        np.uint8([200, 100]),
        np.array([100, 200]) + 2**62,
    ],
)
def test_a_past_in_any_container(past):
    assert two(y_train={"a": [1, 2, 3], "b": past}) == {"a": 1, "b": 1}


@pytest.mark.parametrize("past", [[], [5], [5, 5, 5], [np.nan] * 3, [1, np.nan, 2]])
def test_a_past_that_cannot_scale_leaves_its_group_undefined(past):
    with pytest.warns(jm.UndefinedMetricWarning, match="'b'"):
        assert_allclose(list(two(y_train={"a": [1, 2], "b": past}).values()), [1, np.nan])


@pytest.mark.parametrize(
    ("pasts", "text"),
    [
        ({"a": [1, 2]}, r"no series for the groups \['b'\]"),
        ({0: [1, 2], 1: [1, 2]}, r"groups \['a', 'b'\]. Its keys are \[0, 1\]"),
        ({"a": [1, 2], "b": [1, -np.inf]}, r"y_train\['b'\].*infinity"),
        ({"a": [1, 2], "b": 3.0}, r"y_train\['b'\] must be a series"),
        ({"a": [1, 2], "b": ["x", "y"]}, r"y_train\['b'\] must hold numbers"),
        ({"a": [1, 2], "b": np.ones((3, 2))}, r"y_train\['b'\] has shape"),
        (dict.fromkeys("ab", np.eye(2)), "outputs of shape"),
        ({}, "empty dict"),
    ],
)
def test_bad_pasts_are_named(pasts, text):
    with pytest.raises(ValueError, match=text):
        two(y_train=pasts)


def test_what_cannot_take_a_dict_says_so():
    plain = partial(MASE, y_train=PASTS)
    for call in plain, jm.per_sample(plain), partial(jm.evaluate, plain, by=SERIES):
        with pytest.raises(TypeError, match="is not grouped"):
            call(Y, OLD)
    with pytest.raises(TypeError, match="cannot be streamed with a dict as y_train"):
        jm.stream(MEAN, groups=list(PASTS))
    with pytest.raises(TypeError, match=r"y_train\['a'\] is traced"):
        jax.jit(lambda x: two(y_train={"a": x, "b": x}))(np.arange(3.0))


@pytest.mark.thorough
def test_one_vector_is_the_past_of_every_group():
    assert two(y_train=np.array([1.0, 2, 3])) == {"a": 1, "b": 100}


@pytest.mark.thorough
def test_outputs_are_matched_by_name_in_each_past():
    pasts = {
        "a": pd.DataFrame({"v": [0, 10], "u": [0, 1]}),
        "b": pd.DataFrame({"u": [0, 2, 4], "v": [0, 20, 40]}),
    }
    y = pd.DataFrame({"u": [1.0, 4], "v": [30.0, 80]})
    metric = jm.grouped(partial(MASE, y_train=pasts, multioutput="raw_values"))
    assert_allclose(list(metric(y, 0 * y, groups=["a", "b"]).values()), [[1, 3], [2, 4]])
    with pytest.raises(ValueError, match=r"y_train\['b'\] has the named columns"):
        two(y_train=pasts | {"b": np.eye(2)})


@pytest.mark.thorough
def test_numbered_groups_under_jit_vmap_and_grad():
    own = partial(MASE, y_train={2: [0, 10], 0: [1, 2, 3]})
    each, mean = jm.grouped(own, num_groups=3), jm.grouped(own, num_groups=3, average="macro")
    y, groups = jnp.array([1.0, 20]), jnp.array([0, 2])
    assert_allclose(jax.jit(each)(y, 0 * y, groups=groups), [1, np.nan, 2])
    slopes = jax.vmap(jax.value_and_grad(lambda x: mean(y, x, groups=groups)))
    values, gradients = slopes(jnp.stack([0 * y, 3 * y]))
    assert_allclose(values, [1.5, 3])
    assert_allclose(gradients, [[-0.5, -0.05], [0.5, 0.05]], rtol=1e-6)
    assert np.isnan(jax.jit(mean)(y, 0 * y, groups=jnp.array([0, 1])))
    with pytest.raises(ValueError, match=r"(?s)(?=.*no series for a group).*\b1\b"):
        mean([1.0, 20], [0.0, 0], groups=[0, 1])


@pytest.mark.thorough
def test_evaluate_by_segment_from_a_frame_and_from_batches():
    want = [by_loop(x, name).mean() for name in ("old", "new") for _, x in TABLE.groupby("late")]
    for data in TABLE, (TABLE[i : i + 9] for i in range(0, len(TABLE), 9)):
        report = jm.evaluate(MEAN, "y", ["old", "new"], data=data, groups="id", by="late")
        assert_allclose([x.value for x in report.entries], want)


@pytest.mark.thorough
def test_whole_series_are_resampled():
    how = {"key": 0, "n_resamples": 200, "method": "percentile"}
    want = jm.bootstrap(jm.mean_absolute_error, np.zeros(12), by_loop().to_numpy(), **how)
    assert_allclose(jm.bootstrap(MEAN, Y, OLD, groups=SERIES, **how)[:4], want[:4])
    board = jm.leaderboard(MEAN, Y, {"old": OLD, "new": NEW}, groups=SERIES, **how).to_pandas()
    assert_allclose(board.query("model == 'old'").select_dtypes(float).iloc[0, :3], want[:3])
    compare = partial(jm.compare, MEAN, Y, OLD, NEW, groups=SERIES, **how)
    assert compare() == compare(clusters=SERIES) != compare(clusters=np.arange(len(Y)))


@pytest.mark.thorough
def test_whole_series_are_resampled_under_jit_and_rows_within_each_series():
    how, numbers = {"key": 0, "n_resamples": 50}, np.unique(SERIES, return_inverse=True)[1]
    own = partial(MASE, y_train=dict(enumerate(PASTS.values())))
    mean = partial(jm.bootstrap, jm.grouped(own, num_groups=12, average="macro"), Y, OLD, **how)
    found = jax.jit(lambda x: mean(groups=x))(numbers)
    assert_allclose(found[:4], mean(groups=numbers, clusters=numbers)[:4], rtol=1e-4)
    each = jm.bootstrap(jm.grouped(own), Y, OLD, groups=numbers, method="percentile", **how)
    assert all(each.low[i] < each.high[i] for i in range(12))


@pytest.mark.thorough
def test_many_pasts_with_a_very_long_one_among_them():
    lengths = np.r_[np.full(1500, 3), 9000, RNG.integers(3, 99, 500)]
    pasts = {i: np.arange(n) * (i + 1.0) for i, n in enumerate(lengths)}
    y, groups = np.ones(len(pasts)), np.arange(len(pasts))
    found = jm.grouped(MASE)(y, 0 * y, groups=groups, y_train=pasts, season=2)
    assert_allclose(list(found.values()), 0.5 / (groups + 1))
