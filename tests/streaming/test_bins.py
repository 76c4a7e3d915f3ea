"""Constant-memory streams, and their bounds."""

import numpy as np
import pytest
import sklearn.metrics as sk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special

import jaxmetrics as jm

NAMES = "average_precision_score", "median_absolute_error", "roc_auc_score"
N = 40
SCORES = st.sampled_from([0.0, -0.0, 0.5, 1.0]) | st.floats(0, 1, width=32, allow_subnormal=False)


@pytest.mark.thorough
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    arrays(bool, N),
    arrays(
        np.float32, N, elements=SCORES | st.floats(-1024, 1024, width=32, allow_subnormal=False)
    ),
    arrays(np.float32, N, elements=st.sampled_from([1, 1, 0, 0.125, 7])),
    arrays(int, N, elements=st.integers(0, 2)),
)
def test_bounds_hold_the_exact_value_for_any_split(y, s, w, part):
    y[:2], w[:2] = (False, True), 1
    empty = jm.stream({name: getattr(jm, name) for name in NAMES}, bins=16)
    a, b, c = ({"sample_weight": w, "where": part == i} for i in range(3))
    state = empty.update(y, s, **a).merge(empty.update(y, s, **b).update(y, s, **c))
    whole = empty.update(y, s, sample_weight=w, where=part >= 0)
    assert state.compute(host=True) == whole.compute(host=True)
    for low, high in state.error_bounds(), state.error_bounds(host=True):
        for name in NAMES:
            exact = getattr(sk, name)(y * 1.0, np.float64(s), sample_weight=np.float64(w))
            assert float(low[name]) <= exact * (1 + 1e-15) and exact * (1 - 1e-15) <= float(
                high[name]
            )


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["probabilities", "rare events", "logits", "1000 ± 1"])
@pytest.mark.optimised
def test_65536_bins_need_no_range(kind):
    rng = np.random.default_rng(0)
    y = rng.random(400_000) < (1e-3 if kind == "rare events" else 0.4)
    z = rng.normal(size=y.shape) + y
    scores = {
        "probabilities": special.expit(2 * z),
        "rare events": special.expit(z - 7),
        "logits": 3 * z,
    }
    s, state = np.float32(scores.get(kind, 1000 + z)), jm.stream(jm.roc_auc_score, bins=65536)
    for rows in np.split(np.arange(len(y)), 100):
        state = state.update(y[rows], s[rows])
    exact, (low, high) = sk.roc_auc_score(y, s), state.error_bounds()
    assert abs(state.compute() - exact) < 1e-5
    assert low <= exact <= high and high - low <= 1e-3


@pytest.mark.thorough
def test_curves_pass_through_exact_points_and_lie_in_their_boxes():
    rng = np.random.default_rng(1)
    y = rng.random(2000) < 0.3
    s = np.float32(special.expit(rng.normal(size=2000) + y))
    state = jm.stream({"roc": jm.roc_curve, "pr": jm.precision_recall_curve}, bins=32).update(y, s)
    curves, (low, high) = state.compute(host=True), state.error_bounds(host=True)
    fpr, tpr, cuts = curves["roc"]
    np.testing.assert_allclose(
        [fpr, tpr], [[(s[side] >= t).mean() for t in cuts] for side in (~y, y)]
    )
    precision, _, thresholds = curves["pr"]
    np.testing.assert_allclose(precision[:-1], [y[s >= t].mean() for t in thresholds])
    *exact, exact_cuts = sk.roc_curve(y, s, drop_intermediate=False)
    box = np.searchsorted(-cuts, -exact_cuts)
    for i in 0, 1:
        assert (low["roc"][i][box] <= exact[i]).all() and (exact[i] <= high["roc"][i][box]).all()
    exact_precision, _, exact_cuts = sk.precision_recall_curve(y, s)
    box = np.searchsorted(thresholds, exact_cuts, side="right") - 1
    assert (low["pr"][0][box] <= exact_precision[:-1]).all()
    assert (exact_precision[:-1] <= high["pr"][0][box]).all()
