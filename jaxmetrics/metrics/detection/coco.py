"""COCO's average precision and recall of an object detector, and its twelve numbers."""

import math
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Literal, NamedTuple, Unpack

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmetrics.core.batch import Summaries
from jaxmetrics.core.define import metric
from jaxmetrics.core.diagnostics import Note, Noted, fail_if, undefined_if
from jaxmetrics.core.keywords import RowOptions
from jaxmetrics.core.options import ChoiceOption, Count, NumClasses, Option, StaticOption
from jaxmetrics.core.plan import Plan
from jaxmetrics.core.scale import RANKED_RATE, RATE, Scale, Support
from jaxmetrics.inputs.boxes import Boxes
from jaxmetrics.inputs.kinds.scenes import CocoScenes, Scenes
from jaxmetrics.inputs.types import Scalar, Score
from jaxmetrics.kernels.envelope import Lanes
from jaxmetrics.kernels.matching import MOST_THRESHOLDS
from jaxmetrics.statistics.arithmetic import ratio, real, weighted_mean
from jaxmetrics.statistics.base import Bound, PyTree
from jaxmetrics.statistics.box_matches import Criteria, Matches
from jaxmetrics.statistics.detections import (
    Curves,
    ObjectSums,
    object_sums,
    ranked_detections,
)
from jaxmetrics.statistics.sums import Mean, Total

NO_OBJECT = "No true box counts, so the result is NaN. Crowds and those out of area_range do not."
NO_OBJECT_IN_PART = "The result is NaN for a class or a range of area in which no true box counts."
NORMALISED = (
    "The boxes of {} seem to be normalised, as no coordinate reaches 2, but the ranges of area are "
    "in pixels. Multiply the coordinates by each image's size. If the true and the predicted boxes "
    "are both normalised, you may instead give both an area= in pixels."
)
COCO_ANY_AREA = 1e10  # COCO writes this for a range without an upper end.
# The best precision of a few points is too high, and resamples of one object cannot show that. On
# simulated detectors, a class of one object is too high by up to about this much.
INTERPOLATED_PRECISION = RANKED_RATE._replace(excess=0.3)


def _read_thresholds(name: str, value: Option) -> tuple[float, ...]:
    thresholds = np.atleast_1d(value)
    is_valid = thresholds.dtype.kind in "iuf" and thresholds.ndim == 1
    if not is_valid or not ((thresholds > 0) & (thresholds <= 1)).all():
        raise ValueError(f"{name} must be above 0 and at most 1, or a list of such, not {value!r}.")
    if not 1 <= len(thresholds) <= MOST_THRESHOLDS:
        raise ValueError(f"{name} takes 1 to {MOST_THRESHOLDS} numbers, not {len(thresholds)}.")
    # By way of text, a float32 such as 0.55 becomes the float64 that it was written as.
    return tuple(float(str(threshold)) for threshold in thresholds)


def _read_area_range(name: str, value: Option) -> tuple[float, float]:
    ends = np.asarray(value)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not 0 <= ends[0] <= ends[1]:
        raise ValueError(
            f"{name} must be the least and the greatest area, such as (0, 32**2), not {value!r}."
        )
    return float(ends[0]), float(ends[1])


Thresholds = Annotated[float | Sequence[float] | None, StaticOption(_read_thresholds)]
AreaRange = Annotated[tuple[float, float] | None, StaticOption(_read_area_range)]
Average = Literal["macro", None]


class _Figure(NamedTuple):
    """One number of an evaluation. Its fields are positions in the `Criteria`."""

    is_precision: bool
    area_range: int = 0
    limit: int = -1  # A precision always takes the last.
    threshold: int | None = None  # None is the mean over all. Only a precision can take one.

    def bits(self, criteria: Criteria) -> range:
        if self.threshold is None:
            return range(len(criteria.thresholds))
        return range(self.threshold, self.threshold + 1)


COCO_FIGURES: dict[str | None, _Figure] = {
    "AP": _Figure(is_precision=True),
    "AP50": _Figure(is_precision=True, threshold=0),
    "AP75": _Figure(is_precision=True, threshold=5),
    "APs": _Figure(is_precision=True, area_range=1),
    "APm": _Figure(is_precision=True, area_range=2),
    "APl": _Figure(is_precision=True, area_range=3),
    "AR1": _Figure(is_precision=False, limit=0),
    "AR10": _Figure(is_precision=False, limit=1),
    "AR100": _Figure(is_precision=False),
    "ARs": _Figure(is_precision=False, area_range=1),
    "ARm": _Figure(is_precision=False, area_range=2),
    "ARl": _Figure(is_precision=False, area_range=3),
}
# A result that is a single figure has the name None.
_Figures = Mapping[str | None, _Figure]


def _plan(matches: PyTree, figures: _Figures, average: Average) -> Plan:
    """The kind of input has turned the prediction into `Matches`."""
    criteria = matches.criteria
    has_precision = any(figure.is_precision for figure in figures.values())
    plan: Plan = Plan(
        partial(_finish, figures=figures, average=average),
        object_sums(matches),
        detections=ranked_detections(matches) if has_precision else None,
        size=Mean(_units) if _needs_pixels(criteria) else None,
    )
    scales = tuple(_scale_of(figure, average) for figure in figures.values())
    return plan.joined_by(partial(_score_classes, figures=figures, criteria=criteria)).on(scales)


def _score_classes(summaries: Summaries, figures: _Figures, criteria: Criteria) -> Summaries:
    """Adds each figure's score for each class, which is 0 if the class has no objects."""
    summaries = dict(summaries)
    curves = summaries.pop("detections", None)
    sums = ObjectSums(*summaries["main"])
    precisions = {name: figure for name, figure in figures.items() if figure.is_precision}
    scores = _precisions(curves, sums, precisions, criteria) if precisions else {}
    for name, figure in figures.items():
        if not figure.is_precision:
            recalled = sums.times_recalled[..., figure.limit, figure.area_range]
            chances = len(criteria.thresholds) * real(sums.counted[..., figure.area_range])
            scores[name] = ratio(recalled, chances, 0)
    return summaries | {"scores": [scores[name] for name in figures]}


def _precisions(
    curves: Curves, sums: ObjectSums, figures: _Figures, criteria: Criteria
) -> dict[str | None, Array]:
    """One pass scores all lanes from the first that some figure needs to the last."""
    ranges = [figure.area_range for figure in figures.values()]
    bits = [bit for figure in figures.values() for bit in figure.bits(criteria)]
    lanes = Lanes(range(min(ranges), max(ranges) + 1), range(min(bits), max(bits) + 1))
    by_lane = curves.average_precisions(sums, lanes)
    scores = {}
    for name, figure in figures.items():
        positions = np.array([lanes.bits.index(bit) for bit in figure.bits(criteria)])
        by_threshold = by_lane[lanes.ranges.index(figure.area_range)][positions]
        scores[name] = ratio(by_threshold.sum(0), len(positions))
    return scores


def _finish(
    main: PyTree,
    figures: _Figures,
    average: Average,
    scores: list[Array],
    size: Total | None = None,
) -> Noted:
    counted = ObjectSums(*main).counted
    results: dict[str | None, Noted] = OrderedDict()  # JAX would sort the keys of a plain dict.
    for (name, figure), by_class in zip(figures.items(), scores, strict=True):
        has_objects = counted[:, figure.area_range] > 0
        if average is None:
            value = jnp.where(has_objects, by_class, jnp.nan)
        else:
            value = weighted_mean(by_class, has_objects)
        note = undefined_if(jnp.isnan(value), NO_OBJECT_IN_PART, quiet=True)
        results[name] = Noted(value, (note,))
    notes = [undefined_if(~(counted[:, 0] > 0).any(), NO_OBJECT), *_unit_failures(size)]
    return Noted(results.get(None, results), tuple(notes))


def _units(_: PyTree, matches: Matches) -> Array:
    return matches.units


def _needs_pixels(criteria: Criteria) -> bool:
    """Whether some range ends at an area that no normalised box has."""
    ends = [end for area_range in criteria.area_ranges for end in area_range]
    return 1 < min((end for end in ends if end > 0), default=math.inf) < COCO_ANY_AREA


def _unit_failures(units: Total | None) -> list[Note]:
    if units is None:
        return []
    notes = []
    for name, (needing_areas, in_pixels) in zip(("y_true", "y_pred"), units.sum, strict=True):
        notes.append(fail_if((needing_areas > 0) & (in_pixels == 0), NORMALISED.format(name)))
    return notes


def _scale_of(figure: _Figure, average: Average) -> Scale:
    scale = INTERPOLATED_PRECISION if figure.is_precision else RATE
    return scale.on(Bound(_support, figure.area_range, average))


def _support(main: PyTree, area_range: int, average: Average) -> Support:
    """A class's score rests on its objects."""
    counted = ObjectSums(*main).counted[:, area_range]
    by_class = Support.of(counted)
    return by_class if average is None else by_class.averaged(counted > 0)


@metric(Scenes(), higher_is_better=True, smooth=None, scale=INTERPOLATED_PRECISION)
def detection_average_precision(
    y_true: Boxes,
    y_pred: Boxes,
    *,
    iou_threshold: Thresholds = None,
    max_detections: Count = 100,
    area_range: AreaRange = None,
    average: Average = "macro",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """COCO's mean average precision (mAP) of an object detector.

    In order of score, each detection takes the free object of its image and class that it overlaps
    most, if their IoU reaches the threshold. A class's score is the mean, over the recalls 0,
    0.01, ..., 1 and over the thresholds, of its best precision at that recall or above. Equal
    scores keep their order, so the order of the images then matters.

    >>> truth = jm.boxes([[[0, 0, 10, 10]]], [["cat"]], format="xyxy")
    >>> guess = jm.boxes([[[0, 0, 10, 7]]], [["cat"]], [[0.9]], format="xyxy")
    >>> jm.detection_average_precision(truth, guess)
    0.5
    >>> jm.detection_average_precision(truth, guess, iou_threshold=0.5)
    1.0
    """
    return _plan(y_pred, {None: _Figure(is_precision=True)}, average)


@metric(Scenes(), higher_is_better=True, smooth=None, scale=RATE)
def detection_average_recall(
    y_true: Boxes,
    y_pred: Boxes,
    *,
    iou_threshold: Thresholds = None,
    max_detections: Count = 100,
    area_range: AreaRange = None,
    average: Average = "macro",
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan[Score]:
    """COCO's average recall: the share of a class's objects that are found, over the thresholds.

    Boxes are matched as in `detection_average_precision`. Its stream needs no `capacity`.

    >>> truth = jm.boxes([[[0, 0, 10, 10], [20, 0, 30, 10]]], [[0, 0]], format="xyxy")
    >>> guess = jm.boxes([[[0, 0, 10, 10]]], [[0]], [[0.9]], format="xyxy")
    >>> jm.detection_average_recall(truth, guess)
    0.5
    """
    return _plan(y_pred, {None: _Figure(is_precision=False)}, average)


@metric(CocoScenes(), higher_is_better=True, smooth=None, scale=RANKED_RATE, split_by="only")
def coco_summary(
    y_true: Boxes,
    y_pred: Boxes,
    *,
    only: Annotated[str | None, ChoiceOption((None, *COCO_FIGURES))] = None,
    num_classes: NumClasses = None,
    **rows: Unpack[RowOptions],
) -> Plan[dict[str, Scalar]]:
    """The twelve numbers of COCO's evaluation of boxes, in its order, from one matching.

    "AP" is `detection_average_precision`, and "AP50" and "AP75" take one IoU threshold. "AR1",
    "AR10" and "AR100" are `detection_average_recall` with so many detections. "APs", "APm" and
    "APl", and "ARs", "ARm" and "ARl", are for small, medium and large objects, which part at 32²
    and 96² pixels. A report or a leaderboard has a column for each.

    Args:
        only: The name of one number, to get it alone.

    Returns:
        A dict of floats, or for JAX inputs of 0-d arrays. A range of area without objects has NaN,
        where COCO prints −1.

    >>> truth = jm.boxes([[[0, 0, 50, 50]]], [[0]], format="xywh")
    >>> guess = jm.boxes([[[0, 0, 50, 35]]], [[0]], [[0.9]], format="xywh")
    >>> summary = jm.coco_summary(truth, guess)
    >>> summary["AP"], summary["AP50"], summary["APs"]
    (0.5, 1.0, nan)
    """
    return _plan(y_pred, COCO_FIGURES if only is None else {None: COCO_FIGURES[only]}, "macro")
