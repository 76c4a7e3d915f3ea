"""What a state knows of its rows outlasts a merge and a checkpoint, and float64 stays at home."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxmetrics as jm

pytestmark = pytest.mark.thorough

SUM = jm.stream(jm.summary.sum)
ROWS = np.arange(4, dtype=np.float32)[:, None]
Y = np.array([0, 1, 0, 1])
CLOSE = 1e9 + np.arange(4.0)

update_each = jax.vmap(jm.Stream.update)
reduce_all = jax.vmap(lambda state: state.all_reduce("i"), axis_name="i")


def stacked(*states):
    return jax.tree.map(lambda *x: np.stack(x), *states)


def lane(stack, i=0):
    return jax.tree.map(lambda x: x[i], jax.device_get(stack))


def test_a_checkpoint_remembers_rows_that_every_device_holds():
    stack = update_each(stacked(*[SUM.update(np.float32([100]))] * 4), ROWS)
    stored = stack.to_state_dict()
    assert stored["format_version"] == 2
    restored = SUM.from_state_dict(stored)
    assert lane(restored, 3).compute(host=True) == 103
    with pytest.raises(ValueError, match="once for each device"):
        lane(reduce_all(restored)).compute(host=True)


def test_devices_states_that_were_merged_on_the_host_are_shared():
    stack = update_each(stacked(*[SUM] * 4), ROWS)
    total = reduce(jm.Stream.merge, [lane(stack, i) for i in range(4)])
    assert total.compute(host=True) == 6
    with pytest.raises(ValueError, match="once for each device"):
        lane(reduce_all(update_each(stacked(*[total] * 4), ROWS))).compute(host=True)


@pytest.mark.parametrize("merge", [jm.Stream.merge, jax.vmap(jm.Stream.merge)])
def test_merged_stacks_keep_each_devices_own_rows(merge):
    stack = update_each(stacked(*[SUM] * 4), ROWS)
    stack = update_each(merge(stack, stack), ROWS)
    assert lane(reduce_all(stack)).compute(host=True) == 18


def auc_of(y_true, y_score):
    return jm.stream(jm.roc_auc_score, capacity=9).update(y_true, y_score)


def test_a_merge_in_jit_keeps_the_exact_scores():
    merge = jax.jit(jm.Stream.merge)
    state = reduce(merge, [auc_of(Y[i : i + 1], CLOSE[i : i + 1]) for i in range(4)])
    assert state.compute(host=True) == 0.75
    assert state.update(Y, CLOSE).compute(host=True) == 0.75
    with pytest.raises(ValueError, match="capacity"):
        merge(merge(state, state), state).compute(host=True)


def test_a_merge_of_stacks_keeps_the_exact_scores():
    negatives = stacked(auc_of([0], CLOSE[:1]), auc_of([0, 0], CLOSE[1::2]))
    positives = stacked(auc_of([1, 1], CLOSE[1:3]), auc_of([1], CLOSE[2:3]))
    assert negatives.merge(positives).compute(host=True).tolist() == [1, 0.5]


def elsewhere():
    return jax.set_mesh(jax.make_mesh((2,), ("data",), devices=jax.devices("cpu")[2:]))


def test_exact_scores_are_sorted_on_the_host():
    with elsewhere():
        auc = auc_of(Y, CLOSE).compute()
        assert auc.devices() == {jax.devices("cpu")[0]}
        assert auc + jnp.ones(()) == 1.75


def test_a_report_in_batches_takes_a_key_on_a_mesh():
    data = [pd.DataFrame({"y": np.zeros(20), "p": np.arange(20.0)})]
    with elsewhere():
        key = jax.random.key(0)
        report = jm.evaluate(jm.mean_absolute_error, "y", ["p"], data=data, key=key, n_resamples=8)
    assert report.entries[0].value == 9.5


def test_orbax_restores_the_leaves_against_a_template_that_had_float64(tmp_path):
    import orbax.checkpoint as ocp
    from flax import nnx

    def metric_of(y_true, y_score):
        metric = jm.nnx.Metric(jm.roc_auc_score, capacity=9)
        metric.update(labels=y_true, y_pred=y_score)
        return metric

    graph, template = nnx.split(metric_of([0], [0.5]))
    with ocp.StandardCheckpointer() as orbax:
        orbax.save(tmp_path / "state", nnx.state(metric_of(Y, CLOSE)))
        orbax.wait_until_finished()
        restored = nnx.merge(graph, orbax.restore(tmp_path / "state", template))
    assert restored.compute(host=True) == 0.75
