"""Whether the gate keeps its level over many segments, and still finds a ruined one."""

import warnings

import numpy as np
from scipy.special import expit

import jaxmetrics as jm

SEGMENTS = 20
TRIALS = 300
FOR_POWER = 60
METRICS = {
    "AUC": jm.roc_auc_score,
    "log loss": jm.log_loss,
    "accuracy": jm.accuracy_score,
    "ECE": jm.expected_calibration_error,
}
BY = np.repeat(np.arange(SEGMENTS), np.geomspace(256, 64, SEGMENTS).astype(int))
SETTING = f"{SEGMENTS} segments of 64 to 256 rows, by AUC, log loss, accuracy and calibration error"


def gate_of(rng, key, y, gap, kept, metrics=METRICS):
    """The models share half their noise. In the first segment, the new one keeps so much signal."""
    noise = (rng.normal(size=(2, len(BY))) + rng.normal(size=len(BY))) / 2**0.5
    signal = gap * (y - 0.5) * np.array([np.ones(len(BY)), np.where(BY == 0, kept, 1)])
    models = dict(zip(("old", "new"), expit(gap * (signal + noise) - 0.85), strict=True))
    options = {"form": "y_proba", "baseline": "old", "key": key, "n_resamples": 200}
    with warnings.catch_warnings(action="ignore"):  # The calibration error has no margin here.
        return jm.evaluate(metrics, y, models, by=BY, **options).regressions()


def has_first_segment(cells):
    return any(cell.segment == (0,) for cell in cells)


def test_many_segments(fact):
    rng = np.random.default_rng(0)

    def gates(count, kept):
        return [gate_of(rng, i, rng.random(len(BY)) < 0.3, 1.5, kept) for i in range(count)]

    def measure():
        alarms = np.mean(list(map(bool, gates(TRIALS, kept=1))))
        what = f"Gates that fire between equal models, {TRIALS} trials of {SETTING}"
        yield what, f"{alarms:.1%}", "at most 7%", alarms <= 0.07
        power = np.mean(list(map(has_first_segment, gates(FOR_POWER, kept=0.4))))
        what = f"Gates that find an AUC of 0.66 for 0.86 in 256 rows, {FOR_POWER} such trials"
        yield what, f"{power:.1%}", "at least 80%", power >= 0.8

    fact(measure)


def test_an_inverted_segment(fact):
    rng = np.random.default_rng(0)

    def gate(key):
        y = np.where(BY == 0, np.arange(len(BY)) < 12, rng.random(len(BY)) < 0.3)
        return gate_of(rng, key, y, gap=1.05, kept=-1, metrics=jm.roc_auc_score)

    def measure():
        gates = list(map(gate, range(FOR_POWER)))
        power = np.mean(list(map(has_first_segment, gates)))
        first = np.mean([has_first_segment([*x.entries, *x.inconclusive[:1]]) for x in gates])
        what = f"Gates of AUC alone that find 0.23 for 0.77 on 12 positives, {FOR_POWER} trials"
        figure = f"{power:.1%}, and {first:.1%} with those that list it first as inconclusive"
        yield what, figure, "at least 80% with those", first >= 0.8

    fact(measure)


def test_one_cell_of_squared_errors(fact):
    """A single test has the whole level to itself, so it shows best whether that holds."""
    rng = np.random.default_rng(0)

    def fires(key, ruin=None):
        old, new = (rng.normal(size=(2, 4000)) + rng.normal(size=4000)) / 2**0.5
        if ruin:
            new[:3] = ruin
        models = {"old": old, "new": new}
        options = {"baseline": "old", "key": key, "n_resamples": 200}
        return bool(jm.evaluate(jm.mean_squared_error, 0 * old, models, **options).regressions())

    def measure():
        alarms = np.mean([fires(key) for key in range(1000)])
        what = "Gates that fire between equal models, 1000 trials of one MSE on 4000 rows"
        yield what, f"{alarms:.1%}", "at most 7%", alarms <= 0.07
        powers = [np.mean([fires(key, ruin) for key in range(100)]) for ruin in (36.5, 1e6)]
        what = "Gates that find 3 such rows that raise the MSE from 1 to 2, and to 750 million"
        yield what, "{:.0%} and {:.0%}".format(*powers), "at least 80%", min(powers) >= 0.8

    fact(measure)
