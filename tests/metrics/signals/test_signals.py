"""Images, sound and features, where float32 or a singular matrix makes them hard."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.test_util import check_grads

import jaxmetrics as jm
from tests import oracles
from tests.ways import close

J, thorough, rng = jnp.asarray, pytest.mark.thorough, np.random.default_rng(0)
ssim = partial(jm.structural_similarity, data_range=1)
psnr = partial(jm.peak_signal_noise_ratio, data_range=1)
IMAGES = np.ones((2, 12, 12, 3))


def test_worked_values():
    x = (np.arange(512.0).reshape(2, 16, 16) * 7 % 23) / 23
    close(ssim(x, x**2), 0.8837042)
    close(
        jm.frechet_distance([[0, 1], [2, 1], [1, 4]], reference=[[1, 0], [3, 3], [2, 1], [6, 2]]),
        6.2376438,
    )
    each = jm.peak_signal_noise_ratio([[0], [0]], [[1], [10]], data_range=100, average="samples")
    close(each, 30)


@thorough
@pytest.mark.optimised
def test_ssim_in_float32_on_bright_flat_images():
    level = np.where(np.arange(40) < 20, 0.999, 0.01)[:, None]
    for shift in 0, 0.3, 100:
        y = np.float32(level + shift + 1e-4 * rng.normal(size=(2, 40, 40)))
        p = np.float32(y + 1e-3 * rng.normal(size=y.shape) - 0.2 * (shift == 0.3))
        close(ssim(J(y), J(p)), oracles.structural_similarity(y, p, data_range=1))


@thorough
def test_ssim_of_bytes_and_of_one_image():
    y, p = rng.integers(0, 256, (2, 1, 13, 12, 3), np.uint8)
    want = oracles.structural_similarity(y, p, data_range=255)
    close(ssim(y, p, data_range=255), want)
    close(ssim(y[0], p[0], data_range=255, sample_ndim=0), want)


@thorough
def test_snr_of_one_signal_of_channels_and_of_padded_rows():
    y = rng.normal(size=(3, 2, 50)) + 5
    p, lengths = y + rng.normal(size=y.shape), [50, 7, 20]
    for invariant in False, True:
        ours, oracle = (
            partial(x.signal_noise_ratio, scale_invariant=invariant) for x in (jm, oracles)
        )
        close(ours(y[0, 0], p[0, 0]), oracle(y[:1, 0], p[:1, 0]))
        close(ours(1e-25 * J(y), 1e-25 * J(p)), oracle(y, p), rtol=1e-4)
        where = np.arange(50) < np.array(lengths)[:, None, None]
        want = [oracle(y[i, :, :n], p[i, :, :n]) for i, n in enumerate(lengths)]
        close(ours(y, np.where(where, p, np.nan), where=where), np.mean(want))
    assert ours(y, 0 * p) == -np.inf and jm.signal_noise_ratio(y, y) == np.inf


def features(n, size=64):
    mixing = np.random.default_rng(1).normal(size=(size, size)) / np.arange(1, size + 1)[:, None]
    return np.float64(np.float32(100 + np.maximum(rng.normal(size=(n, size)) @ mixing, 0)))


@thorough
@pytest.mark.optimised
@pytest.mark.parametrize("sizes", [(20, 30), (20, 400), (400, 20)])
@pytest.mark.exhaustive
def test_frechet_with_fewer_rows_than_features(sizes):
    x, y = map(features, sizes)
    want = oracles.frechet_distance(x, reference=y)
    for reference in y, (y.mean(0), np.cov(y.T)):
        close(jm.frechet_distance(x, reference=reference), want, rtol=1e-5)
        close(jm.frechet_distance(J(x), reference=reference), want, rtol=1e-4)


@thorough
@pytest.mark.optimised
def test_frechet_streams_without_drift_and_knows_its_reference():
    x, y = features(20_000), features(500)
    empty = jm.stream(partial(jm.frechet_distance, reference=y))
    state = jax.lax.scan(lambda s, b: (s.update(b), None), empty, J(x).reshape(-1, 4, 64))[0]
    stored = state.to_state_dict()
    found = jm.stream(partial(jm.frechet_distance, reference=np.float32(y))).from_state_dict(stored)
    close(found.compute(host=True), oracles.frechet_distance(x, reference=y), rtol=1e-5)
    with pytest.raises(ValueError):
        jm.stream(partial(jm.frechet_distance, reference=y + 1)).from_state_dict(stored)


@thorough
def test_frechet_has_derivatives_where_eigenvalues_repeat():
    x = np.r_[np.eye(3), -np.eye(3)]
    with jax.enable_x64(True):
        distance = jax.jit(lambda a, b: jm.frechet_distance(a, reference=b))
        check_grads(distance, (J(x), J(2 * x + 1)), 1)
        check_grads(distance, tuple(J(rng.normal(size=(2, 6, 3)))), 2, ["fwd"])


@thorough
def test_frechet_matches_columns_by_name():
    x, y = (pd.DataFrame(features(9, 3), columns=list("abc")) for _ in range(2))
    want, turned = oracles.frechet_distance(x.values, reference=y.values), y[list("cab")]
    for reference in turned, (turned.mean(), turned.cov()):
        metric = partial(jm.frechet_distance, reference=reference)
        close(metric(x), want)
        close(jm.stream(metric).update(x).compute(host=True), want, rtol=1e-5)


def beside_a_large_feature(size):
    x = np.float32(np.random.default_rng(0).normal(size=(500, 32)) * np.r_[size, [1] * 31])
    return x, x * np.float32([1] + [1.2] * 31)


def test_one_large_feature_does_not_cancel_a_frechet_distance():
    x, y = beside_a_large_feature(1000)
    close(jm.frechet_distance(J(x), reference=y), 1.234, rtol=1e-3)
    # Shared by all features, it leaves nothing of the rest in a covariance of float32.
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(32, 32)))[0]
    assert jnp.isnan(jm.frechet_distance(J(x @ turn), reference=np.float32(y @ turn)))
    close(jm.frechet_distance(np.float32(x @ turn), reference=np.float32(y @ turn)), 1.234, 1e-3)


@thorough
def test_a_large_feature_in_a_stream_and_in_a_trace():
    x, y = beside_a_large_feature(1000)
    state = jm.stream(partial(jm.frechet_distance, reference=y))
    state = state.update(J(x[:250])).update(J(x[250:]))
    close(state.compute(host=True), 1.234, rtol=1e-3)
    assert jnp.isnan(jax.jit(lambda x: x.compute())(state))
    x, y = beside_a_large_feature(1e8)
    with pytest.raises(ValueError, match="rescale the largest features"):
        jm.frechet_distance(x, reference=y)
    units = np.float32([1e5] + [1] * 31)
    close(jm.frechet_distance(x / units, reference=y / units), 1.234, rtol=1e-3)


@pytest.mark.parametrize(
    "metric",
    [
        psnr,
        pytest.param(partial(psnr, average="samples"), marks=thorough),
        pytest.param(partial(jm.signal_noise_ratio, scale_invariant=True), marks=thorough),
    ],
    ids=["psnr", "each", "snr"],
)
def test_a_perfect_prediction_has_a_gradient_of_zero(metric):
    y = J(rng.random((2, 12)))
    slopes = jax.jit(lambda y, p: [x(partial(metric, y))(p) for x in (jax.grad, jax.jacfwd)])
    assert metric(y, y) == np.inf
    close(slopes(y, y), 0)
    for slope in slopes(y, y.at[1, 0].add(0.5)):
        assert not slope[0].any() and slope[1, 0] < 0


BYTES = np.arange(256, dtype="uint8").reshape(1, 16, 16)


def test_values_far_beyond_the_range():
    for y, p, name in (
        (BYTES, BYTES ^ 1, "y_true"),
        (0 * BYTES + 9, 0 * BYTES + 8, "y_true"),
        (1.0 * BYTES, BYTES / 255, "y_true"),
        (BYTES / 255, BYTES, "y_pred"),
    ):
        with pytest.raises(ValueError, match=f"{name} holds values far beyond.*data_range=255"):
            psnr(y, p)
    close(psnr(BYTES, BYTES ^ 1, data_range=255), 20 * np.log10(255))


@thorough
def test_a_range_may_start_anywhere_and_a_model_may_leave_it():
    assert jnp.isnan(ssim(J(BYTES), J(BYTES ^ 1)))
    kelvin = np.array([[np.nan, 300, 301]])
    close(psnr(kelvin, kelvin + np.array([0, 100, -100]), where=kelvin > 0), -40)


def test_one_colour_image_is_not_scored_line_by_line():
    y = np.zeros((16, 16, 3))
    p = y + np.arange(1, 17)[:, None, None] / 16
    each = partial(psnr, average="samples")
    with pytest.raises(ValueError, match=r"sample_ndim=0.*x\[\.\.\., None\]"):
        each(y, p)
    close(each(y, p, sample_ndim=0), -10 * np.log10((p**2).mean()))
    close(each(y[..., None], p[..., None]), -20 * np.log10(p[:, 0, 0]).mean())


@thorough
def test_a_stream_of_images_of_two_sizes():
    pairs = [(np.zeros((1, n, n)), np.full((1, n, n), x)) for n, x in ((4, 0.5), (40, 0.01))]
    empty, each = jm.stream(psnr), jm.stream(partial(psnr, average="samples"))
    first = empty.from_state_dict(empty.update(*pairs[0]).to_state_dict())
    close(first.update(*pairs[0]).compute(host=True), 20 * np.log10(2))
    assert jnp.isnan(first.merge(empty.update(*pairs[1])).compute())
    with pytest.raises(ValueError, match=r'reshape\(-1\).*average="samples"'):
        first.update(*pairs[1]).compute(host=True)
    for y, p in pairs:
        empty, each = empty.update(y.reshape(-1), p.reshape(-1)), each.update(y, p)
    close(empty.compute(host=True), 25.89348)
    close(each.compute(host=True), 20 + 10 * np.log10(2))


def test_sound_with_time_first():
    y = rng.normal(size=(1000, 2))
    for x in y, y[None], J(y), np.tile(y, 3):
        with pytest.raises(ValueError, match=r"channels seem to come last.*swapaxes"):
            jm.signal_noise_ratio(x, x, scale_invariant=True)
    for x in y.swapaxes(-1, -2), y[..., None, :]:
        close(jm.signal_noise_ratio(x, 0.9 * x), 20)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ssim(IMAGES[:, :10], IMAGES[:, :10]), "smaller than the window"),
        (lambda: ssim(*[IMAGES.transpose(0, 3, 1, 2)] * 2), "channels seem to come first"),
        (lambda: ssim(IMAGES[0], IMAGES[0]), "sample_ndim=0"),
        (lambda: ssim(IMAGES, IMAGES, where=IMAGES > 0), "for each image"),
        (lambda: jm.signal_noise_ratio([[0, 0], [1, 2]], [[1, 1], [1, 1]]), "silent"),
        (lambda: jm.bootstrap(jm.signal_noise_ratio, [1, 2], [1, 1], key=0), "a single sample"),
        (lambda: jm.grouped(jm.signal_noise_ratio)([1, 2], [1, 1], groups=[0, 0]), "each row must"),
        (lambda: jm.frechet_distance(np.eye(3), reference=np.eye(2)), "2 features"),
        (lambda: jm.frechet_distance(np.eye(2), reference=[[1, 2]]), "at least two rows"),
        (
            lambda: jm.frechet_distance(np.eye(2), reference=([0, 0], [[1, 2], [2, 1]])),
            "semi-definite",
        ),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
