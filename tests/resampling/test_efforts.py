"""Small inputs are resampled by other programs than large ones, which must not change a number."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxmetrics as jm
from jaxmetrics.core import placement
from jaxmetrics.core.placement import BRISK_CELLS, Effort, place_resamples
from jaxmetrics.kernels.draw import Seeds
from jaxmetrics.resampling import estimate_models, resamples
from jaxmetrics.uncertainty.estimate import typed_key

RNG = np.random.default_rng(0)
ROWS = 1101  # More than one block of a product, and no multiple of a loop's step.
Y = RNG.integers(0, 2, ROWS)
SCORE = ((RNG.integers(1, 30, ROWS) + 10 * Y) / 40).astype(np.float32)
METRICS = {"walked": jm.roc_auc_score, "summed": jm.log_loss, "in turn": jm.ks_statistic}
DESIGNS = {
    "rows": {"where": RNG.random(ROWS) < 0.97},
    "clusters": {"clusters": 2 * RNG.integers(0, 51, ROWS) + Y, "stratify": True},
}


@pytest.mark.parametrize("on_host", [True, False])
def test_only_small_resamples_are_compiled_briskly(on_host):
    assert place_resamples(BRISK_CELLS, on_host=on_host).effort is Effort.BRISK
    assert place_resamples(BRISK_CELLS + 1, on_host=on_host).effort is Effort.FULL


def test_resamples_in_a_trace_are_compiled_as_the_caller_chooses():
    chosen = []
    jax.eval_shape(lambda: chosen.append(place_resamples(1, on_host=False)))
    assert chosen == [placement.AS_CALLED]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("design", "convert", "tolerance"),
    [
        ("rows", np.asarray, 1e-12),
        pytest.param("clusters", jnp.asarray, 1e-5, marks=pytest.mark.exhaustive),
        pytest.param("rows", jnp.asarray, 1e-5, marks=pytest.mark.exhaustive),
        pytest.param("clusters", np.asarray, 1e-12, marks=pytest.mark.exhaustive),
    ],
)
def test_both_efforts_give_the_same_intervals(monkeypatch, design, convert, tolerance):
    def intervals():
        return jm.bootstrap(METRICS, Y, convert(SCORE), key=3, n_resamples=40, **DESIGNS[design])

    brisk = intervals()
    monkeypatch.setattr(placement, "BRISK_CELLS", 0)
    full = intervals()
    for name in METRICS:
        assert np.isfinite(full[name]).all()
        assert_allclose(brisk[name], full[name], rtol=tolerance, err_msg=name)


@pytest.mark.thorough
def test_much_work_on_long_segments_gets_the_best_code_and_the_same_intervals(monkeypatch):
    short = estimate_models.SHORT_SEGMENT
    segment = np.repeat([0, 1], [short, short + 1])
    y, score = np.resize(Y, len(segment)), np.resize(SCORE, len(segment))
    work = (short + 1) * 40
    efforts = []

    def noting_effort(*args, **options):
        chosen = place_resamples(*args, **options)
        efforts.append(chosen.effort)
        return chosen

    def intervals(busy_from):
        monkeypatch.setattr(estimate_models, "BUSY_FROM", busy_from)
        report = jm.evaluate(jm.roc_auc_score, y, score, by=segment, key=3, n_resamples=40)
        return [(entry.low, entry.value, entry.high) for entry in report.entries]

    monkeypatch.setattr(resamples, "place_resamples", noting_effort)
    brisk = intervals(busy_from=work + 1)
    full = intervals(busy_from=work)
    assert efforts == [Effort.BRISK, Effort.BRISK, Effort.BRISK, Effort.FULL]
    assert np.isfinite(full).all()
    assert_allclose(brisk, full, rtol=1e-12)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_a_resample_has_its_own_seed_whatever_is_drawn_beside_it(generator):
    key = jax.random.key(1, impl=generator)
    seeds = jax.jit(Seeds.of)(key, np.arange(4, dtype=np.uint32))
    assert_array_equal(seeds.words[2], jax.random.bits(jax.random.fold_in(key, 2), (2,), np.uint32))


@pytest.mark.parametrize("x64", [False, True])
def test_a_seed_gives_the_host_the_key_that_it_gives_the_caller(x64):
    for seed in (-1, 2**40 + 5, np.uint32(2**32 - 1)):
        with jax.enable_x64(x64):
            expected = jax.random.key_data(jax.random.key(seed))
            assert_array_equal(jax.random.key_data(typed_key(seed, for_host=True)), expected)
