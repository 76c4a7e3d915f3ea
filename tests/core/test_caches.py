"""What the library keeps between calls is bounded, and never changes a result."""

import gc
import tracemalloc
from functools import partial

import jax
import numpy as np
import pytest

import jaxmetrics as jm
from jaxmetrics.core import runner


@pytest.fixture
def room_for_eight(monkeypatch):
    monkeypatch.setattr(runner, "MOST_PROGRAMS", 8)
    monkeypatch.setattr(runner, "_programs", {})


def traces_of_calls(lengths):
    """The lengths for which a step had to be traced, in calls with each of these."""
    traced = []

    def step(x):
        traced.append(len(x))
        return x

    for length in lengths:
        runner.run(step, (), np.zeros(length, np.float32))
    return traced


def test_old_programs_are_let_go(room_for_eight):
    for n in range(1, 7):
        assert jm.max_error(jax.numpy.zeros(n), np.arange(n)) == n - 1
        assert jm.derived(lambda x, n=n: x + n, jm.max_error)([0], [1]) == 1 + n
        assert sum(program.traces for program in runner._programs.values()) <= 8


def test_one_shape_too_many_leaves_the_recent_ones(room_for_eight):
    assert traces_of_calls([*range(9), *range(4, 9)]) == list(range(9))


def test_a_loop_over_one_shape_too_many_seldom_compiles(room_for_eight):
    assert len(traces_of_calls([*range(9)] * 5)) < 45 * 2 / 3


@pytest.mark.parametrize(
    ("metric", "option", "rows"),
    [(jm.bits_per_byte, "token_bytes", 600_000), (jm.mean_absolute_scaled_error, "y_train", 10**5)],
)
@pytest.mark.thorough
def test_discarded_streams_let_go_of_their_options(metric, option, rows):
    def bytes_held_after(streams):
        for i in streams:
            state = jm.stream(partial(metric, **{option: i + np.arange(rows) % 7}))
            state.to_state_dict()
        del state
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = bytes_held_after(range(1, 7))
        after = bytes_held_after(range(7, 11))
    finally:
        tracemalloc.stop()
    assert after - before < 8 * rows


def test_a_stream_tells_0_from_false():
    step = jax.jit(lambda state: state)
    for labels in [0, 1], [False, True], [0.0, 1.0]:
        state = step(jm.stream(jm.grouped(jm.max_error), groups=labels))
        results = state.update([0, 0], [1, 2], groups=labels).compute(host=True)
        assert repr(results) == repr(dict(zip(labels, [1.0, 2.0], strict=True)))


def test_a_call_tells_0_from_false():
    for labels in [0, 1], [False, True]:
        report = jm.classification_report(labels, labels, labels=labels, output_dict=True)
        assert list(report)[:2] == [str(label) for label in labels]
