"""Streams across four CPU devices, and across two processes."""

import json
import re
from functools import partial

import jax
import numpy as np
import pytest
import sklearn.metrics as sk
from jax import P, lax
from jax.sharding import AxisType, NamedSharding

import jaxmetrics as jm
from tests import worker
from tests.meshes import mesh
from tests.worker import NAMES, data, expected, metrics

Y, S = data()
BATCHES = Y.reshape(2, -1), S.reshape(2, -1)
STORES = pytest.mark.parametrize(
    "store",
    [{"capacity": len(Y)}, pytest.param({"bins": 4096}, marks=pytest.mark.thorough)],
    ids=str,
)


def check(state):
    assert state.compute(host=True) == pytest.approx(expected(), rel=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("kind", "store"),
    [
        (AxisType.Auto, {"capacity": len(Y)}),
        (AxisType.Explicit, {"bins": 4096}),
        pytest.param(AxisType.Auto, {"bins": 4096}, marks=pytest.mark.exhaustive),
        pytest.param(AxisType.Explicit, {"capacity": len(Y)}, marks=pytest.mark.exhaustive),
    ],
)
@pytest.mark.optimised
def test_sharded_jit(kind, store):
    state, step = jm.stream(metrics(), **store), jax.jit(jm.Stream.update)
    for batch in zip(*BATCHES, strict=True):
        state = step(state, *jax.device_put(batch, NamedSharding(mesh(kind), P("data"))))
    check(state)
    assert jax.device_get(state.compute()) == pytest.approx(expected(), rel=1e-5)


@STORES
def test_shard_map_with_a_replicated_state(store):
    @jax.jit
    @jax.shard_map(mesh=mesh(), in_specs=(P(), P(None, "data")), out_specs=P())
    def run(state, batches):
        state = lax.scan(lambda s, x: (s.update(*x, axis_name="data"), None), state, batches)[0]
        return state.all_reduce("data")  # It is one state already, so this must not count it twice.

    check(run(jm.stream(metrics(), **store), BATCHES))


@STORES
def test_shard_map_with_a_state_on_each_of_three_devices(store):
    @jax.jit
    @jax.shard_map(mesh=mesh(size=3), in_specs=P(None, "data"), out_specs=P())
    def run(batches):
        state = jm.stream(metrics(), varying="data", **store)
        return lax.scan(lambda s, x: (s.update(*x), None), state, batches)[0].all_reduce("data")

    check(run(BATCHES))


@pytest.mark.thorough
def test_pmap():
    @partial(jax.pmap, axis_name="data", in_axes=(None, 0, 0), devices=jax.devices("cpu"))
    def run(state, y, s):
        return state.update(y, s, axis_name="data"), state.update(y, s).all_reduce("data")

    for stack in run(jm.stream(metrics(), capacity=len(Y)), Y.reshape(4, -1), S.reshape(4, -1)):
        for name, values in stack.compute(host=True).items():
            np.testing.assert_allclose(values, [expected()[name]] * 4, rtol=1e-6)


@pytest.mark.thorough
@pytest.mark.exhaustive
def test_plain_metrics_inside_shard_map():
    rng = np.random.default_rng(0)
    y, s = rng.integers(0, 2, (4, 300)), np.float32(rng.random((4, 300)))
    names = "roc_auc_score", "median_absolute_error", "cost_curve_area", "spearman_corrcoef"

    @jax.jit
    @jax.shard_map(mesh=mesh(), in_specs=P("data"), out_specs=P("data"))
    def run(y, s):
        return [
            getattr(jm, name)(y[0], s[0], sample_weight=w)[None]
            for name in names
            for w in (None, s[0] * 0 + 2)
        ]

    want = [[getattr(jm, name)(*row) for row in zip(y, s, strict=True)] for name in names]
    np.testing.assert_allclose(run(y, s), np.repeat(want, 2, axis=0), rtol=1e-5, atol=1e-7)
    assert want[0][0] == pytest.approx(sk.roc_auc_score(y[0], s[0]))


@pytest.mark.parametrize(
    "how", ["auto", pytest.param("explicit", marks=pytest.mark.exhaustive), "shard_map"]
)
@pytest.mark.thorough
@pytest.mark.optimised
def test_a_small_state_never_exchanges_the_batch(how):
    rows, on = 2**16, mesh(AxisType.Explicit if how == "explicit" else AxisType.Auto)
    classifier = {
        "f1": partial(jm.f1_score, average="macro"),
        "top": jm.top_k_accuracy_score,
        "loss": jm.cross_entropy,
        "matrix": jm.confusion_matrix,
    }
    states = (
        jm.stream(classifier, num_classes=8),
        jm.stream({n: metrics()[n] for n in NAMES}, bins=64),
    )

    def step(states, y, z, axis=None):
        return states[0].update(y, logits=z, axis_name=axis), states[1].update(
            y, z[:, 0], axis_name=axis
        )

    if how == "shard_map":
        specs = P(), P("data"), P("data")
        step = jax.shard_map(partial(step, axis="data"), mesh=on, in_specs=specs, out_specs=P())
    batch = jax.device_put(
        (np.zeros(rows, "i4"), np.zeros((rows, 8), "f4")), NamedSharding(on, P("data"))
    )
    text = jax.jit(step).lower(states, *batch).compile().as_text()
    moved = re.findall(
        r"= (.*) (?:all-gather|all-reduce|all-to-all|collective-permute)[\w-]*\(", text
    )
    sizes = [
        np.prod(json.loads(shape)) for line in moved for shape in re.findall(r"\[[\d,]*\]", line)
    ]
    assert 0 < max(sizes) <= 4 * 64


@pytest.mark.thorough
def test_two_processes():
    for code, line in worker.run("distributed", processes=2):
        assert code == 0
        assert json.loads(line) == pytest.approx(expected(), rel=1e-6)
