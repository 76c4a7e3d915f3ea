"""Reweighting rows that were sorted once must give what gathering each resample's rows gives."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxmetrics as jm

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 60)
SCORE = RNG.integers(0, 4, 60) + 2.0 * Y
POINTS = {
    "ks": jm.ks_statistic,
    "recall": partial(jm.recall_at_fpr, fpr=0.3),
    "threshold": partial(jm.threshold_at, recall=0.6),
    "eer": jm.equal_error_rate,
}


def check(metrics, y, score, **rows):
    gathered = {
        f"gathered {name}": lambda *x, f=f, groups=None: (
            f(*x) if groups is None else f(*x, groups=groups)
        )
        for name, f in metrics.items()
    }
    found = jm.bootstrap(
        metrics | gathered, y, score, key=0, n_resamples=30, method="percentile", **rows
    )
    for name in metrics:
        assert_allclose(found[name], found[f"gathered {name}"], atol=1e-12, err_msg=name)


def test_a_tie_sets_a_threshold_though_its_first_row_is_not_drawn():
    check({"ks": POINTS["ks"]}, Y, SCORE)


@pytest.mark.thorough
def test_operating_points():
    check(POINTS | {"cost": partial(jm.best_threshold, cost_matrix=[[0, 1], [2, 0]])}, Y, SCORE)


@pytest.mark.thorough
def test_operating_points_by_group():
    check({"ks": jm.grouped(jm.ks_statistic, num_groups=2)}, Y, SCORE, groups=np.arange(60) % 2)


@pytest.mark.thorough
def test_rank_statistics():
    check({"tau": jm.kendall_tau}, SCORE // 2 + Y, SCORE)
    check({"c": jm.concordance_index}, (np.arange(60) % 7, Y), SCORE)
