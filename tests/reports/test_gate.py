"""The gate's three verdicts, and its two modes."""

import numpy as np
import pytest

import jaxmetrics as jm

RNG = np.random.default_rng(0)


def text_of(gate):
    return " ".join(str(gate).split())


def accuracies(rows_by_segment, **options):
    """In each segment the baseline is right on 80% of the rows, and the model on so many tenths."""
    tenths = np.concatenate([np.full(rows, right) for rows, right in rows_by_segment.values()])
    by = np.repeat(list(rows_by_segment), [rows for rows, _ in rows_by_segment.values()])
    place = np.arange(len(by)) % 10
    models = {"old": place >= 2, "new": place < tenths}
    return jm.evaluate(jm.accuracy_score, place >= 0, models, by=by, baseline="old", **options)


def segments(cells):
    return [cell.segment[0] for cell in cells]


def test_worse_cleared_and_inconclusive():
    sizes = {"bad": (3000, 5), "fine": (3000, 8), "odd": (20, 7), "poor": (20, 6), "tiny": (10, 0)}
    report = accuracies(sizes | {"same": (20, 8)}, key=0, min_rows=20)
    gate = report.regressions(margin=0.05)
    assert segments(gate) == ["bad"] and gate.num_cleared == 1
    assert segments(gate.inconclusive) == ["poor", "odd", "same", "tiny"]
    text = text_of(gate)
    assert "1 regression" in text and "4 inconclusive, 1 cleared" in text
    assert "poor" in text and "same" not in text

    strict = report.regressions(margin=0.05, strict=True)
    assert segments(strict) == ["bad", "poor", "odd", "same", "tiny"]
    assert "1 regression" in text_of(strict) and "min_rows" in text_of(strict)
    with pytest.raises(TypeError, match="strict"):
        report.regressions(strict="yes")


def test_only_a_cleared_model_has_no_regressions():
    few, many = (accuracies({"all": (rows, 8)}, key=0) for rows in (20, 3000))
    assert not few.regressions(0.05) and "No regressions" not in text_of(few.regressions(0.05))
    assert few.regressions(0.05, strict=True) and not many.regressions(0.05, strict=True)
    assert "No regressions" in text_of(many.regressions(0.05))
    assert not accuracies({"all": (20, 8)}).regressions(strict=True)  # The values decide.


@pytest.mark.thorough
@pytest.mark.parametrize("ruined", [1, 3])
def test_a_few_ruinous_rows_are_found(ruined):
    truth = RNG.normal(size=4000)
    old = truth + RNG.normal(size=4000)
    models = {"old": old, "new": np.where(np.arange(4000) < ruined, 1e6, old)}
    metrics = {"mse": jm.mean_squared_error, "rmse": jm.root_mean_squared_error, "r2": jm.r2_score}
    report = jm.evaluate(metrics, truth, models, baseline="old", key=0)
    assert [cell.metric for cell in report.regressions(margin=1)] == list(metrics)
    assert report.entries[0].is_best and not report.entries[3].is_best


@pytest.mark.thorough
def test_a_metric_without_intervals_needs_a_margin_of_its_own():
    y = RNG.random(400) < 0.5
    calibrated = np.full(400, y.mean())
    models = {"old": calibrated, "new": calibrated + 0.02 * RNG.random(400)}
    metrics = {"ece": jm.expected_calibration_error, "brier": jm.brier_score_loss}
    report = jm.evaluate(metrics, y, models, baseline="old", key=0)
    with pytest.warns(jm.UndefinedMetricWarning, match="a margin of its own"):
        gate = report.regressions({"brier": 0.1})
    assert not gate and [cell.metric for cell in gate.inconclusive] == ["ece"]
    assert [cell.metric for cell in report.regressions({"brier": 0.1, "ece": 0})] == ["ece"]
    assert report.regressions({"brier": 0.1, "ece": 0.1}).num_cleared == 2
