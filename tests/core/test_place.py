"""Where `place` puts a program, asked of that function alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxmetrics.core import placement
from jaxmetrics.core.padding import NO_PADDING
from jaxmetrics.core.placement import AS_CALLED, Device, Effort, Placement, place
from jaxmetrics.inputs.call_data import Arrays


def rows_of(array):
    return [Arrays(array, array)]


@pytest.mark.parametrize(
    ("length", "effort", "rows"),
    [(1, Effort.QUICK, 4096), (4096, Effort.QUICK, 4096), (4097, Effort.FULL, 8192)],
)
def test_the_host_pads_and_computes_in_float64(length, effort, rows):
    chosen = place(rows_of(np.zeros(length, np.float32)), on_host=True)
    assert chosen == Placement(Device.HOST_CPU, "float64", effort, (rows,))


def test_a_route_may_forbid_padding():
    assert place(rows_of(np.zeros(5)), on_host=True, padding=NO_PADDING).rows is None


def test_a_small_call_that_is_often_made_is_optimised_at_a_smaller_size(monkeypatch):
    monkeypatch.setattr(placement, "HOT_AFTER", 2)
    chosen = [place(rows_of(np.zeros(100)), on_host=True, name="often") for _ in range(3)]
    assert [(x.effort, x.rows) for x in chosen] == [
        (Effort.QUICK, (4096,)),
        (Effort.QUICK, (4096,)),
        (Effort.HOT, (128,)),
    ]


def test_only_long_concrete_jax_arrays_are_run_at_once():
    long = jax.device_put(np.zeros(4097, np.float32))
    assert place(rows_of(jax.device_put(np.zeros(4096, np.float32)))) == AS_CALLED
    assert place(rows_of(long)).device is Device.ARRAYS_CPU
    in_a_trace = []
    jax.eval_shape(lambda: in_a_trace.append(place(rows_of(long))))
    assert in_a_trace == [AS_CALLED]


@pytest.mark.parametrize(
    ("value", "may_widen", "precision"),
    [(0.5, True, None), (0.1, True, "widened"), (0.1, False, "rounded")],
)
def test_float64_beside_jax_arrays(value, may_widen, precision):
    sources = [Arrays(np.array([value]), jnp.asarray(np.zeros(1, np.float32)))]
    assert place(sources, has_host_arrays=True, may_widen=may_widen).precision == precision


@pytest.mark.parametrize(
    ("batch", "device"),
    [
        (np.zeros(3, np.float32), Device.CALLERS),
        (np.array([2**24]), Device.CALLERS),
        (np.array([2**24 + 1]), Device.HOST_CPU),
        (np.zeros(3), Device.HOST_CPU),
    ],
)
def test_a_streams_batch_stays_on_the_host_only_if_float32_would_round_it(batch, device):
    chosen = place(rows_of(batch), on_host=True, updates_state=True)
    assert (chosen.device, chosen.rows) == (device, (4096,))
