"""A report of values that come from bins: its bounds, intervals, ties and gate."""

import math
from functools import partial

import numpy as np
import pytest

import jaxmetrics as jm
from jaxmetrics.reports import estimate_table, report_layout
from jaxmetrics.reports.gate import WITHIN_BOUNDS
from jaxmetrics.reports.report_cells import tabulate

TRUTH = np.arange(200) % 2
# The accuracies are 0.9 and 0.6.
MODELS = {"old": TRUTH ^ (np.arange(200) < 20), "new": TRUTH ^ (np.arange(200) < 80)}
WAYS = [{}, {"key": 0}, {"key": 0, "method": "percentile"}]


@pytest.fixture
def report_with(monkeypatch):
    """Makes a report in which the named models' bounds lie (down, up) from their values."""

    def make(slack, metric=jm.accuracy_score, **options):
        def with_bounds(scores, *args):
            first_segment = next(iter(scores.estimates.values()))
            for model, (down, up) in slack.items():
                for name, estimate in first_segment[model].items():
                    bounds = (estimate.value - down, estimate.value + up)
                    first_segment[model][name] = estimate._replace(bounds=bounds)
            return tabulate(scores, *args)

        monkeypatch.setattr(report_layout, "tabulate", with_bounds)
        return jm.evaluate(metric, TRUTH, MODELS, baseline="old", **options)

    return make


@pytest.mark.parametrize("way", WAYS[1:])
def test_intervals_move_out_by_the_bounds(report_with, way):
    exact_old, exact_new = report_with({}, **way).entries
    old, new = report_with({"old": (0.01, 0.09), "new": (0.02, 0.04)}, **way).entries
    assert (new.bound_low, new.bound_high) == pytest.approx((0.58, 0.64))
    assert (new.low, new.high) == pytest.approx((exact_new.low - 0.02, exact_new.high + 0.04))
    assert (old.low, old.high) == pytest.approx((exact_old.low - 0.01, 1))
    assert new.difference_low == pytest.approx(exact_new.difference_low - 0.02 - 0.09)
    assert new.difference_high == pytest.approx(exact_new.difference_high + 0.04 + 0.01)
    assert math.isnan(old.difference_low)


@pytest.mark.parametrize("way", WAYS)
def test_bounds_that_meet_change_no_number(report_with, way):
    exact = report_with({}, **way)
    binned = report_with({"old": (0, 0), "new": (0, 0)}, **way)
    assert [x[:-2] for x in binned.entries] == [x[:-2] for x in exact.entries]
    assert binned.regressions().entries == exact.regressions().entries


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("metric", [jm.accuracy_score, jm.zero_one_loss])
def test_a_gap_within_the_bounds_decides_nothing(report_with, way, metric):
    step = 1 if metric is jm.accuracy_score else -1
    towards = {"old": (0.16, 0)[::step], "new": (0, 0.16)[::step]}
    apart = {"old": (0, 0.1)[::step], "new": (0.3, 0)[::step]}

    report = report_with(towards, metric, **way)
    assert [x.is_best for x in report.entries] == [True, True]
    gate = report.regressions(strict=True)
    assert [x.reason for x in gate.inconclusive] == [WITHIN_BOUNDS]
    assert report.regressions(margin=0.5).num_cleared == 1

    report = report_with(apart, metric, **way)
    assert [x.is_best for x in report.entries] == [True, False]
    assert len(report.regressions()) == 1
    assert [x.reason for x in report.regressions(margin=0.5).inconclusive] == [WITHIN_BOUNDS]


@pytest.mark.parametrize("way", WAYS[1:])
def test_bounds_and_chance_add_up(report_with, way):
    """They leave 0.02 of the gap, whose standard error is 0.03."""
    report = report_with({"new": (0, 0.28)}, **way)
    assert [x.is_best for x in report.entries] == [True, True]
    assert [x.reason for x in report.regressions().inconclusive] == [""]


def test_tables_show_bounds_only_if_there_are_any(report_with):
    exact = report_with({})
    assert "bound_low" not in exact.to_pandas()
    assert "bins" not in str(exact)

    report = report_with({"new": (0.001, 0.01201)}, by=np.arange(200) // 100)
    np.testing.assert_allclose(report.to_pandas()["bound_low"], [np.nan, np.nan, 0.199, np.nan])
    texts = [str(report), report.to_markdown(), report._repr_html_(), report.to_latex()]
    for text in [*texts, str(report.regressions(strict=True))]:
        assert "within 0.013 of the exact one" in text


def test_each_class_has_its_bounds(report_with):
    slack = {"old": (np.array([0.01, 0.02]), 0.05)}
    entries = report_with(slack, partial(jm.recall_score, average=None)).entries
    assert [x.bound_low for x in entries[:2]] == pytest.approx([0.89, 0.88])


@pytest.mark.parametrize("way", WAYS)
def test_segments_are_laid_out_together_as_they_are_alone(report_with, monkeypatch, way):
    """Only the first segment has bounds, and the last is too small to have a value."""
    options = {"by": np.arange(200) // 66, "min_rows": 5, **way}
    together = report_with({"new": (0.0, 0.6)}, **options)
    monkeypatch.setattr(estimate_table, "BLOCK", 1)
    assert report_with({"new": (0.0, 0.6)}, **options).entries == together.entries
