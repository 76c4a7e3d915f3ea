"""The regression gate: whether each cell of a report is worse than the baseline's, or is cleared.

Each cell has two one-sided tests: that it is worse by more than the margin, and that it is not.
Holm's steps hold the level of each kind over all cells. A cell that passes neither is inconclusive.
Values that come from bins must pass a test wherever in their bounds the exact ones lie.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from jaxmetrics.inputs.schema.label_lists import preview, quoted_label
from jaxmetrics.inputs.warn import UndefinedMetricWarning, warn
from jaxmetrics.reports.differences import PairedEntries
from jaxmetrics.reports.entries import Entry, cell_name
from jaxmetrics.reports.regressions import Regression
from jaxmetrics.reports.standings import to_floats
from jaxmetrics.uncertainty.distributions import z_of_tail
from jaxmetrics.uncertainty.slack import Slack

BY_VALUE = "This metric has no interval in any cell, so the values alone decide."
WITHIN_BOUNDS = "The exact values could lie either side of the margin. More bins may tell."
NEEDS_MARGIN = (
    "This metric has no interval in any cell, so its values cannot be told from chance. To let "
    "them decide, give it a margin of its own, in a dict."
)


def margins_of(
    margin: float | Mapping[str, float], higher_is_better: Mapping[str, bool | None]
) -> dict[str, float]:
    """The margin of each metric that is to be checked, from the argument `margin`."""
    metrics = list(higher_is_better)
    stated = margin if isinstance(margin, Mapping) else dict.fromkeys(metrics, margin)
    _require_valid_margins(stated, metrics)
    margins = {name: float(stated.get(name, 0)) for name in metrics}
    margins = {name: size for name, size in margins.items() if size < math.inf}
    if not margins:
        raise ValueError("Every margin is infinite, so there is nothing to check.")
    for name in margins:
        if higher_is_better[name] is None:
            raise ValueError(
                f"It is not known which way {name!r} is better. Make it evaluate's first metric "
                f"and pass higher_is_better=, or leave it out with margin={{{name!r}: math.inf}}."
            )
    return margins


def _require_valid_margins(margins: Mapping[str, float], metrics: list[str]) -> None:
    strays = [name for name in margins if name not in metrics]
    if strays:
        raise ValueError(
            f"margin names {preview(strays)}, but the report's metrics are {preview(metrics)}."
        )
    for size in margins.values():
        if isinstance(size, bool) or not isinstance(size, Real):
            raise TypeError(f"margin must be a number, or a dict of them by metric, not {size!r}.")
        if not size >= 0:
            raise ValueError(f"margin is how much worse a model may be, so at least 0, not {size}.")


class Gate(NamedTuple):
    """What a report's cells are held to."""

    baseline: str
    margins: Mapping[str, float]
    own_margins: frozenset[str]  # The metrics whose margin was given by name.
    higher_is_better: Mapping[str, bool | None]
    level: float | None  # None if the report has no intervals.


class Verdicts(NamedTuple):
    worse: list[Regression]
    inconclusive: list[Regression]  # Those that look worst come first.
    num_cleared: int


class _Cells(NamedTuple):
    """The entries that are to be judged, with an array entry for each."""

    positions: np.ndarray  # Their places among all entries.
    pairs: list[Regression]
    worse_sign: np.ndarray  # 1 if a greater value is worse, and otherwise -1.
    excess: np.ndarray  # How much worse than the baseline the value is, less the margin.
    slack: Slack  # That of the difference.
    hangs_on_bins: np.ndarray  # Whether the exact difference may lie either side of the margin.


class _Tests(NamedTuple):
    """The outcome of each cell's tests. A reach is NaN where there is no test."""

    is_worse: np.ndarray
    is_cleared: np.ndarray
    to_better: np.ndarray  # How much better than it looks the model may be.
    to_worse: np.ndarray


def judge(gate: Gate, entries: Sequence[Entry], paired: Sequence[PairedEntries]) -> Verdicts:
    """The verdict on every cell of every model but the baseline."""
    cells = _cells_to_judge(gate, entries)
    tests = _test(cells, paired, len(entries), gate.level)
    pairs = _with_bounds(cells, tests)
    tested_metrics = {pair.metric for pair in pairs if not math.isnan(pair.low)}
    worse = []
    inconclusive = {}
    for i, pair in enumerate(pairs):
        if tests.is_worse[i]:
            worse.append(pair._replace(reason=""))
        elif not tests.is_cleared[i]:
            is_worse, reason = _verdict_without_test(
                gate, pair, pair.metric in tested_metrics, cells.hangs_on_bins[i]
            )
            if is_worse:
                worse.append(pair._replace(reason=reason))
            elif is_worse is None:
                inconclusive[i] = pair._replace(reason=reason)
    order = _worst_first(cells, tests)
    return Verdicts(
        worse=worse,
        inconclusive=[inconclusive[i] for i in order if i in inconclusive],
        num_cleared=len(pairs) - len(worse) - len(inconclusive),
    )


def _cells_to_judge(gate: Gate, entries: Sequence[Entry]) -> _Cells:
    of_baseline = {(x.segment, x.metric, x.part): x for x in entries if x.model == gate.baseline}
    positions = []
    pairs = []
    baselines = []
    signs = []
    excesses = []
    for position, entry in enumerate(entries):
        if entry.model == gate.baseline or entry.metric not in gate.margins:
            continue
        baseline = of_baseline[entry.segment, entry.metric, entry.part]
        sign = -1 if gate.higher_is_better[entry.metric] else 1
        excess = sign * entry.difference - gate.margins[entry.metric]
        positions.append(position)
        pairs.append(_beside(entry, baseline, excess))
        baselines.append(baseline)
        signs.append(sign)
        excesses.append(excess)
    worse_sign = np.array(signs)
    all_excess = np.array(excesses, float)
    with np.errstate(invalid="ignore"):
        slack = _slack_of([entries[i] for i in positions]).less(_slack_of(baselines))
    rounding = np.array([_rounding(pair.value, pair.baseline) for pair in pairs])
    may_be_worse = all_excess + slack.towards(worse_sign) > rounding
    may_be_within = all_excess - slack.towards(-worse_sign) <= rounding
    return _Cells(
        positions=np.array(positions, int),
        pairs=pairs,
        worse_sign=worse_sign,
        excess=all_excess,
        slack=slack,
        hangs_on_bins=may_be_worse & may_be_within,
    )


def _slack_of(entries: Sequence[Entry]) -> Slack:
    numbers = np.array([(x.value, x.bound_low, x.bound_high) for x in entries], float)
    return Slack.of(*numbers.reshape(-1, 3).T)


def _rounding(value: float, baseline: float) -> float:
    return 8 * sys.float_info.epsilon * (abs(value) + abs(baseline))


def _beside(entry: Entry, baseline: Entry, excess: float) -> Regression:
    rounding = _rounding(entry.value, baseline.value)
    lacks_value = math.isnan(entry.value) and not math.isnan(baseline.value)
    return Regression(
        model=entry.model,
        segment=entry.segment,
        metric=entry.metric,
        part=entry.part,
        n=entry.n,
        baseline=baseline.value,
        value=entry.value,
        difference=entry.difference,
        reason=entry.reason or baseline.reason,
        looks_worse=excess > rounding or excess == math.inf or lacks_value,
    )


def _test(
    cells: _Cells, paired: Sequence[PairedEntries], num_entries: int, level: float | None
) -> _Tests:
    def reach(signs: np.ndarray, z: np.float64) -> np.ndarray:
        """How far each cell's true difference may lie from the observed one, each its way."""
        down, up = np.full((2, num_entries), np.nan)
        with np.errstate(all="ignore"):
            for positions, pairing in paired:
                down[positions] = pairing.reach(-1, z)
                up[positions] = pairing.reach(1, z)
        by_chance = np.where(signs > 0, up[cells.positions], down[cells.positions])
        return by_chance + cells.slack.towards(signs)

    alpha = 0.5 if level is None else 1 - level  # Without a level nothing is paired.
    looks_worse = np.array([pair.looks_worse for pair in cells.pairs], bool)
    beyond_margin = np.where(looks_worse & ~cells.hangs_on_bins, cells.excess, -np.inf)
    is_worse, to_better = _holm(beyond_margin, lambda z: reach(-cells.worse_sign, z), alpha)
    within_margin = np.where(
        looks_worse | cells.hangs_on_bins, -np.inf, np.maximum(-cells.excess, 0)
    )
    is_cleared, to_worse = _holm(within_margin, lambda z: reach(cells.worse_sign, z), alpha)
    return _Tests(is_worse, is_cleared, to_better, to_worse)


def _holm(
    gaps: np.ndarray, reach_at: Callable[[np.float64], np.ndarray], alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which gaps are beyond chance by Holm's steps, and the reaches at the last of those.

    Each step shares `alpha` among the cells that are not yet shown, so it needs no p-values.
    """

    def reach_among(count: int) -> np.ndarray:
        return reach_at(z_of_tail(min(alpha / max(count, 1), 0.5)))

    remaining = int(np.count_nonzero(~np.isnan(reach_among(1))))
    tests = remaining
    while True:
        reach = reach_among(remaining)
        is_shown = (gaps >= reach) & (reach < np.inf)
        unshown = tests - int(np.count_nonzero(is_shown))
        if unshown >= remaining or not unshown:
            return is_shown, reach
        remaining = unshown


def _with_bounds(cells: _Cells, tests: _Tests) -> list[Regression]:
    differences = np.array([pair.difference for pair in cells.pairs])
    is_greater_worse = cells.worse_sign > 0
    with np.errstate(invalid="ignore"):
        lows = differences - np.where(is_greater_worse, tests.to_better, tests.to_worse)
        highs = differences + np.where(is_greater_worse, tests.to_worse, tests.to_better)
    return [
        pair._replace(low=low, high=high)
        for pair, low, high in zip(cells.pairs, to_floats(lows), to_floats(highs), strict=True)
    ]


def _verdict_without_test(
    gate: Gate, pair: Regression, metric_has_tests: bool, hangs_on_bins: bool
) -> tuple[bool | None, str]:
    """Whether a cell that no test has settled is worse, or None if that is open, and the reason."""
    if math.isnan(pair.value) and pair.looks_worse:
        return True, f"Only the baseline has a value. {pair.reason}"
    if math.isinf(pair.difference):
        return pair.looks_worse, "The model is infinitely worse."
    if math.isnan(pair.difference):
        return None, pair.reason
    if hangs_on_bins:
        return None, WITHIN_BOUNDS
    if gate.level is None:
        return pair.looks_worse, ""
    if metric_has_tests:
        return None, pair.reason if math.isnan(pair.low) else ""
    if pair.metric in gate.own_margins:
        return pair.looks_worse, BY_VALUE
    return None, NEEDS_MARGIN


def _worst_first(cells: _Cells, tests: _Tests) -> list[int]:
    """By the excess over the margin, relative to the size of the values, so that metrics compare.

    Of the cells that look worse, those that have a test come first.
    """
    looks_worse = np.array([pair.looks_worse for pair in cells.pairs], bool)
    sizes = np.array([max(abs(pair.baseline), abs(pair.value)) for pair in cells.pairs])
    with np.errstate(all="ignore"):
        relative_excess = cells.excess / sizes
    # The last key decides first, and NaN sorts last.
    return np.lexsort((-relative_excess, np.isnan(tests.to_better), ~looks_worse)).tolist()


def require_something_to_check(gate: Gate, verdicts: Verdicts, strict: bool) -> None:
    """Refuse a gate that could never fire."""
    if verdicts.worse or verdicts.num_cleared:
        return
    compared = [cell for cell in verdicts.inconclusive if not math.isnan(cell.baseline)]
    if not compared:
        raise ValueError(
            f"There is nothing to check: the baseline {quoted_label(gate.baseline)} is the only "
            "model, or has no value in any cell."
        )
    if not strict and all(cell.reason == NEEDS_MARGIN for cell in compared):
        metric = compared[0].metric
        raise ValueError(
            f"There is nothing to check: {metric!r} has no interval in any cell. To let its values "
            f"decide, give it a margin of its own, as in margin={{{metric!r}: 0.01}}."
        )


def warn_of_untested(untested: Sequence[Regression]) -> None:
    if untested:
        warn(
            f"Cells that look worse but have no interval do not count. There are {len(untested)}, "
            f"and the first is {cell_name(untested[0])}. {untested[0].reason}",
            UndefinedMetricWarning,
        )
