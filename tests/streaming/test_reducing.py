"""No row is counted once for each device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P

import jaxmetrics as jm
from tests.meshes import mesh

EMPTY = jm.stream(jm.accuracy_score)
TRUTH = np.ones((4, 2), np.int32)
RIGHT = TRUTH
WRONG = 0 * TRUTH


def first(stack):
    return jax.tree.map(lambda x: x[0], jax.device_get(stack))


def by_shard_map(step, check_vma=True):
    def on_device(state, y_true, y_pred):
        return step(state, y_true[0], y_pred[0])

    specs = P(), P("data"), P("data")
    return jax.jit(
        jax.shard_map(on_device, mesh=mesh(), in_specs=specs, out_specs=P(), check_vma=check_vma)
    )


def by_map(transform, step):
    mapped = transform(step, axis_name="data", in_axes=(None, 0, 0))
    return lambda *args: first(mapped(*args))


def each_map(**maps):
    """Each takes a step of a state and a device's rows, and runs it with one state for all."""
    slow = [pytest.param(x, id=name, marks=pytest.mark.thorough) for name, x in maps.items()]
    return pytest.mark.parametrize("mapped", [pytest.param(by_shard_map, id="shard_map"), *slow])


MAPS = each_map(
    unchecked=partial(by_shard_map, check_vma=False),
    pmap=partial(by_map, jax.pmap),
    vmap=partial(by_map, jax.vmap),
)


def update_and_reduce(state, y_true, y_pred):
    return state.update(y_true, y_pred).all_reduce("data")


def history():
    return EMPTY.update(TRUTH.ravel(), RIGHT.ravel())


@MAPS
def test_shared_rows_are_never_reduced(mapped):
    step = mapped(update_and_reduce)
    reduced = step(EMPTY, TRUTH, RIGHT)
    assert reduced.compute(host=True) == 1
    for state in reduced, history(), EMPTY.from_state_dict(reduced.to_state_dict()):
        twice = jax.device_get(step(state, TRUTH, WRONG))
        assert jnp.isnan(twice.compute())
        with pytest.raises(ValueError, match=r"once for each device.*axis_name="):
            EMPTY.from_state_dict(twice.to_state_dict()).compute(host=True)


@pytest.mark.thorough
@MAPS
def test_both_remedies_work(mapped):
    def with_axis_name(state, y_true, y_pred):
        return state.update(y_true, y_pred, axis_name="data")

    def from_empty(state, y_true, y_pred):
        return state.merge(update_and_reduce(EMPTY, y_true, y_pred))

    for remedy in with_axis_name, from_empty:
        step = mapped(remedy)
        state = history()
        for _ in range(3):
            state = step(state, TRUTH, WRONG)
        assert state.compute(host=True) == 0.25


@pytest.mark.thorough
@MAPS
def test_a_shared_state_that_is_only_reduced(mapped):
    """Only a type can tell it from states that happen to be alike."""
    total = jm.stream(jm.summary.sum).update(jnp.float32(3))
    state = mapped(lambda state, *_: state.all_reduce("data"))(total, TRUTH, RIGHT)
    np.testing.assert_equal(float(state.compute()), 3 if mapped is by_shard_map else np.nan)


@pytest.mark.thorough
@MAPS
def test_a_shared_state_that_each_device_merges(mapped):
    def merge_too_early(state, y_true, y_pred):
        return EMPTY.update(y_true, y_pred).merge(state).all_reduce("data")

    assert jnp.isnan(mapped(merge_too_early)(history(), TRUTH, WRONG).compute())


@pytest.mark.thorough
@pytest.mark.parametrize("transform", [jax.pmap, jax.vmap])
def test_each_devices_own_rows_outlast_steps_and_a_checkpoint(transform):
    update = transform(jm.Stream.update, axis_name="data")
    reduce = transform(lambda state: state.all_reduce("data"), axis_name="data")
    stack = jax.tree.map(lambda x: np.stack([x] * 4), EMPTY)
    stack = update(update(stack, TRUTH, RIGHT), TRUTH, WRONG)
    assert first(reduce(stack)).compute(host=True) == 0.5

    stack = update(stack, TRUTH, np.eye(4, 2, dtype=np.int32))
    stack = update(EMPTY.from_state_dict(stack.to_state_dict()), TRUTH, WRONG)
    assert first(reduce(stack)).compute(host=True) == 10 / 32

    one_has_the_history = jax.tree.map(lambda *x: np.stack(x), history(), *[EMPTY] * 3)
    assert first(reduce(update(one_has_the_history, TRUTH, WRONG))).compute(host=True) == 0.5


@pytest.mark.thorough
def test_two_axes_are_reduced_in_turn():
    square = jax.make_mesh((2, 2), ("a", "b"), (jax.sharding.AxisType.Auto,) * 2)

    @jax.jit
    @jax.shard_map(mesh=square, in_specs=P(("a", "b")), out_specs=P())
    def totals(x):
        empty = jm.stream(jm.summary.sum)
        in_turn = empty.update(x).all_reduce("a").all_reduce("b")
        by_step = empty.update(x, axis_name="a").update(x, axis_name="a").all_reduce("b")
        return in_turn.compute(), by_step.compute()

    assert totals(jnp.ones(4)) == (4, 8)
