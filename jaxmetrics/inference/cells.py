"""From a report's scores to its entries: one number a cell, its interval and its difference."""

import math
import re

import numpy as np

from jaxmetrics.core.estimate import TOO_FEW, Estimate
from jaxmetrics.inference.differences import Difference, differences, joint_level
from jaxmetrics.inference.draws import Resampling
from jaxmetrics.inference.entries import Entry, Part, Segment
from jaxmetrics.inference.parts import ABSENT, parts_of
from jaxmetrics.inference.scores import Scores, raise_for_faults
from jaxmetrics.inference.standings import Standing, standings
from jaxmetrics.inference.study import Resolved
from jaxmetrics.inputs.schema.schema import Schema

Cells = dict[tuple[Segment, str, Part], dict[str, Estimate]]  # Each has a number for each model.


def cells_of(scores: Scores, metrics: Resolved, min_rows: int) -> Cells:
    """By segment, metric and part. A model with a bad value in any segment is in none."""
    for name in scores.schemas:
        with scores.skipped.on_error_in(name):
            raise_for_faults(scores, name)
    schemas = {name: x for name, x in scores.schemas.items() if name not in scores.skipped}
    too_small = Estimate.alone(
        np.float64("nan"), reason=f"The segment has fewer than {min_rows:,} rows (min_rows)."
    )
    cells: Cells = {}
    for segment, found in scores.found.items():
        for key, metric in metrics.items():
            split = {
                name: parts_of(str(key), metric, found[name][key], own.get(key, Schema()))
                for name, own in schemas.items()
            }
            for part in dict.fromkeys(x for own in split.values() for x in own):
                cells[segment, str(key), part] = {
                    name: too_small if scores.sizes[segment] < min_rows else own.get(part, ABSENT)
                    for name, own in split.items()
                }
    for key, metric in metrics.items():
        if getattr(metric, "parts", ()) and any(x[1] == key and x[2] for x in cells):
            _require_same_classes(str(key), [x[key] for x in schemas.values()])
    return cells


def _require_same_classes(metric: str, schemas: list[Schema]) -> None:
    """Entries that are known only by their places must stand for the same in every model."""
    if len({x.classes for x in schemas}) > 1:
        raise ValueError(
            f"The models have different classes, so the entries of {metric!r} cannot be paired. "
            "Fix the classes with labels=."
        )


def entries_of(
    cells: Cells,
    scores: Scores,
    metrics: Resolved,
    better: dict[str, bool | None],
    baseline: str | None,
    resampling: Resampling | None,
) -> tuple[tuple[Entry, ...], tuple[tuple[float, float], ...]]:
    """By model and then as the cells are, and with a baseline each one's joint interval."""
    found, none, joint = dict[str, list[tuple[Entry, Difference]]](), Difference(), math.nan
    level = None if resampling is None else float(resampling.level)
    if baseline is not None and resampling is not None:
        joint = joint_level(cells.values(), baseline, resampling)
    for (segment, metric, part), rivals in cells.items():
        gaps = {} if baseline is None else differences(rivals, baseline, resampling, joint)
        own = standings(metric, metrics[metric], rivals, better[metric], resampling)
        for name, x in own.items():
            reason = _remark(x, rivals[name], scores.schemas[name].get(metric), level)
            is_best, gap = len(rivals) > 1 and x.pvalue > 1 - (level or 1), gaps.get(name, none)
            figures = x.defined, x.interval.low, x.interval.high, scores.sizes[segment]
            entry = Entry(name, segment, metric, *figures, reason, is_best, part, *gap[:3])
            found.setdefault(name, []).append((entry, gap))
    pairs = [x for own in found.values() for x in own]
    return tuple(x for x, _ in pairs), tuple(x[3:] for _, x in pairs if baseline is not None)


def _remark(x: Standing, estimate: Estimate, schema: Schema | None, level: float | None) -> str:
    if math.isnan(x.defined):
        return _why_undefined(estimate, schema or Schema())
    if level is not None and math.isnan(x.interval.low):
        return x.reason or TOO_FEW
    if level is not None and x.interval.num_valid < 0.95 * len(estimate.replicates):
        return "The interval may be too narrow: over 5% of the resamples have no value."
    return ""


def _why_undefined(estimate: Estimate, schema: Schema) -> str:
    """The notes do not say which class they are for. One on a divisor is true of a filler too."""
    found = [x for part in estimate.diagnostics for x in part.found(schema.groups)]
    if not (found or estimate.reason):
        return f"The metric is NaN for these rows{', or the group has none' * bool(schema.groups)}."
    text = (
        estimate.reason
        or min(found, key=lambda x: (not (x.is_error or x.is_undefined), x.is_filler)).text
    )
    return re.sub(r"taken to be \S*\w", "undefined", text)  # A report shows no stand-in.
