"""Images with any number of true and predicted boxes, which are matched as they are read."""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmetrics.inputs import faults
from jaxmetrics.inputs.argument import Argument
from jaxmetrics.inputs.boxes import Boxes
from jaxmetrics.inputs.faults import Check, Fault
from jaxmetrics.inputs.kinds.kind import ArgumentDocs, Clean, InputKind, Recoded, ShapeMismatch
from jaxmetrics.inputs.schema import box_classes
from jaxmetrics.inputs.schema.box_classes import Side
from jaxmetrics.inputs.schema.schema import Schema
from jaxmetrics.inputs.types import MAX_CLASSES, Names, Shape
from jaxmetrics.kernels.count import segment_max, segment_sum
from jaxmetrics.kernels.sort import argsort
from jaxmetrics.statistics.arithmetic import real
from jaxmetrics.statistics.box_matches import (
    ANY_AREA,
    COCO_THRESHOLDS,
    BoxList,
    Criteria,
    match_boxes,
)
from jaxmetrics.statistics.box_overlap import CocoOutline
from jaxmetrics.statistics.rows import Rows

COCO_CRITERIA = Criteria(
    thresholds=COCO_THRESHOLDS,
    area_ranges=(ANY_AREA, (0.0, 32.0**2), (32.0**2, 96.0**2), (96.0**2, math.inf)),
    limits=(1, 10, 100),
)
CLASSES_AT_A_TIME = 32  # A mean over the classes has room for more, so that few programs compile.


class _SideFaults(NamedTuple):
    not_finite: Fault
    bad_box: Fault
    bad_label: Fault
    bad_area: Fault


_TRUE_FAULTS = _SideFaults(
    not_finite=Fault.TRUE_BOX_NOT_FINITE,
    bad_box=Fault.TRUE_BACKWARD_BOX,
    bad_label=Fault.TRUE_BAD_BOX_LABEL,
    bad_area=Fault.TRUE_BAD_AREA,
)
_PREDICTED_FAULTS = _SideFaults(
    not_finite=Fault.PRED_BOX_NOT_FINITE,
    bad_box=Fault.PRED_BACKWARD_BOX,
    bad_label=Fault.PRED_BAD_BOX_LABEL,
    bad_area=Fault.PRED_BAD_AREA,
)


class Scenes(InputKind):
    """Gives the prediction as `Matches`, and the truth as a checksum for each image."""

    docs = ArgumentDocs(
        "The true objects of n images, from `boxes`.",
        "The detections in the same images, from `boxes`, with their scores.",
    )
    takes_boxes = True
    ranks_prediction = True
    has_unit = False
    has_fixed_columns = False
    iou_threshold: tuple[float, ...] | None = None
    max_detections: int = 100
    area_range: tuple[float, float] | None = None
    average: str | None = "macro"
    num_classes: int | None = None

    @property
    def criteria(self) -> Criteria:
        return Criteria(
            thresholds=self.iou_threshold or COCO_THRESHOLDS,
            area_ranges=(self.area_range or ANY_AREA,),
            limits=(self.max_detections,),
        )

    def sharing_key(self) -> object:
        return Scenes, self.criteria, self.num_classes

    def tails(self, truth: Shape, pred: Shape) -> tuple[Shape, Shape]:
        if len(truth) != 1 or len(pred) != 1:
            raise ShapeMismatch(
                "the labels need one axis of boxes after those of the images; for a single image, "
                "pass sample_ndim=0"
            )
        return (), ()

    def cell_shape(self, truth: Shape, pred: Shape) -> Shape | None:
        raise ValueError(
            "where= and sample_weight= need one entry for each image, not for each box. To leave "
            "out a box, give it a label of -1."
        )

    def size_in_words(self, shape: object) -> str:
        *images, _ = cast(Shape, shape)
        if math.prod(images) == 1:
            return "one image"
        return f"{' × '.join(map(str, images))} images"

    def example_row(self) -> tuple[Boxes, Boxes]:
        if self.num_classes is None:
            raise ValueError("A stream of boxes needs num_classes=, or their labels as classes=.")
        truth = Boxes(jnp.zeros((1, 1, 4), float), jnp.zeros((1, 1), jnp.int32))
        return truth, replace(truth, scores=jnp.zeros((1, 1), float))

    def recoded(self, y_true: Argument, y_pred: Argument, declared: Schema | None) -> Recoded:
        truth = _side(y_true)
        prediction = _side(y_pred)
        _require_roles(truth.boxes, prediction.boxes)
        if declared is not None:
            true_boxes = box_classes.numbered_as_declared(truth, declared.classes)
            predicted_boxes = box_classes.numbered_as_declared(prediction, declared.classes)
            return Recoded(true_boxes, predicted_boxes)

        has_text = truth.has_text or prediction.has_text
        if has_text and self.num_classes is not None:
            raise ValueError("num_classes is for labels that are numbers, but these are text.")
        are_on_host = truth.boxes.on_host and prediction.boxes.on_host
        if has_text or (are_on_host and self.num_classes is None):
            return self._with_classes(*box_classes.numbered_as_they_occur(truth, prediction))
        return self._with_positions(truth, prediction)

    def _with_positions(self, truth: Side, prediction: Side) -> Recoded:
        """Labels that stay as they are. JAX's are waited for only if a table must be sized."""
        needs_table = self.average is None or self.num_groups is not None
        count = None
        if needs_table and self.num_classes is None:
            count = box_classes.count_classes(truth, prediction)
        if count is None or count > MAX_CLASSES:
            return Recoded(truth.boxes, prediction.boxes)
        return self._with_classes(truth.boxes, prediction.boxes, tuple(range(count)))

    def _with_classes(self, truth: Boxes, prediction: Boxes, classes: Names) -> Recoded:
        room = max(len(classes), 1)
        if self.average is not None:
            room = math.ceil(room / CLASSES_AT_A_TIME) * CLASSES_AT_A_TIME
        return Recoded(truth, prediction, classes=classes or (0,), options={"num_classes": room})

    def read(self, y_true: Boxes, y_pred: Boxes, rows: Rows) -> Clean:
        objects, true_checks = self._box_list(y_true, rows, _TRUE_FAULTS)
        detections, predicted_checks = self._box_list(y_pred, rows, _PREDICTED_FAULTS)
        checksum = _checksum(objects, rows)
        num_classes = self.num_classes
        if num_classes is None:
            if self.average is None:
                raise ValueError(
                    "average=None needs num_classes= here, because the labels in the JAX arrays "
                    f"are traced, or go beyond {MAX_CLASSES:,}."
                )
            objects, detections = _numbered_by_objects(objects, detections)
            num_classes = len(objects.label)
        matches = match_boxes(objects, detections, rows.size, num_classes, self.criteria)
        return Clean(checksum, matches, true_checks + predicted_checks)

    def _box_list(
        self, boxes: Boxes, rows: Rows, fault: _SideFaults
    ) -> tuple[BoxList, list[Check]]:
        """The boxes of the images that are present, and the checks of each image."""
        if not boxes.labels.size:  # One box of padding spares later code an empty axis.
            boxes = replace(boxes.end_to_end(), lengths=jnp.zeros(rows.size, jnp.int32))
            boxes = boxes.map_boxes(lambda x: jnp.zeros((1, *x.shape[1:]), x.dtype))
        image = boxes.image_of_each()
        most_in_an_image = boxes.labels.shape[-1]
        boxes = boxes.end_to_end()
        is_present = (image < rows.size) & ~(boxes.labels < 0)
        image = jnp.minimum(image, rows.size - 1)
        if rows.present is not None:
            is_present &= rows.present[image]

        label, checks = faults.as_labels(boxes.labels, fault.bad_label)
        if self.num_classes is not None:
            label, range_checks = faults.within(label, self.num_classes, fault.bad_label)
            checks += range_checks
        is_crowd = jnp.zeros_like(is_present)
        if boxes.crowd is not None:
            is_crowd, crowd_checks = faults.as_indicator(boxes.crowd, Fault.TRUE_BAD_CROWD)
            checks += crowd_checks
        box_list = BoxList(
            image=image,
            label=label,
            is_present=is_present,
            coordinates=boxes.coordinates,
            score=boxes.scores,
            is_crowd=is_crowd,
            area=boxes.area,
            format=boxes.format,
            most_in_an_image=most_in_an_image,
        )
        return box_list, _by_image([*checks, *_value_checks(box_list, fault)], box_list, rows)


class CocoScenes(Scenes):
    """Matches the boxes for all of COCO's ranges of area and numbers of detections at once."""

    @property
    def criteria(self) -> Criteria:
        return COCO_CRITERIA


def _side(argument: Argument) -> Side:
    """On the host, padding and the boxes of masked images are dropped, and so cost nothing."""
    boxes = cast(Boxes, argument.parts.values).unsealed(argument.name)
    if not boxes.on_host:
        return Side(argument.name, boxes)
    boxes = boxes.end_to_end()
    is_kept = ~(boxes.labels < 0)
    if argument.present is not None:
        is_kept &= argument.present.any(-1).ravel().repeat(boxes.lengths.ravel())
    return Side(argument.name, boxes.only(is_kept))


def _require_roles(truth: Boxes, prediction: Boxes) -> None:
    if prediction.scores is None:
        advice = "" if truth.scores is None else " y_true has some: are the two swapped?"
        raise ValueError(f"y_pred has no scores. Pass them to boxes() after the labels.{advice}")
    if prediction.crowd is not None:
        raise ValueError("y_pred has crowd=, but only true boxes can be crowds.")


def _value_checks(boxes: BoxList, fault: _SideFaults) -> list[Check]:
    # Column by column, because a CPU is slow to reduce over so short an axis.
    columns = jnp.unstack(boxes.coordinates, axis=1)
    checks = [check for column in columns for check in faults.finite(column, fault.not_finite)]
    outlines = CocoOutline.of(real(boxes.coordinates), boxes.format)
    checks.append(Check(fault.bad_box, (outlines.width < 0) | (outlines.height < 0)))
    if boxes.score is not None:
        checks += faults.rankable(boxes.score, fault.not_finite)
    if boxes.area is not None:
        checks.append(Check(fault.bad_area, ~((boxes.area >= 0) & (boxes.area < jnp.inf))))
    return checks


def _by_image(checks: list[Check], boxes: BoxList, rows: Rows) -> list[Check]:
    """From checks of boxes to checks of images, each of which has its greatest fault."""
    codes = reduce(jnp.maximum, (jnp.where(x.rows, jnp.int32(x.fault), 0) for x in checks))
    by_image = segment_max(jnp.where(boxes.is_present, codes, 0), boxes.image, rows.size)
    return [
        Check(fault, by_image == int(fault)) for fault in dict.fromkeys(x.fault for x in checks)
    ]


def _checksum(objects: BoxList, rows: Rows) -> Array:
    """By this two streams know that they met the same images. It is exact as a float32."""
    bits = lax.bitcast_convert_type(objects.coordinates.astype(jnp.float32), jnp.int32)
    by_object = jnp.where(objects.is_present, bits.sum(1, dtype=jnp.int32) + objects.label, 0)
    return segment_sum(by_object, objects.image, rows.size) % (2**24 - 3)


def _numbered_by_objects(objects: BoxList, detections: BoxList) -> tuple[BoxList, BoxList]:
    """For traced labels of unknown range: a class's number is its first place among the objects.

    Detections of a class without objects change no result, and are dropped.
    """
    labels = jnp.where(objects.is_present, objects.label, np.iinfo(np.int32).max)
    ordered = labels[argsort(labels)]

    def numbered(boxes: BoxList) -> BoxList:
        places = jnp.searchsorted(ordered, boxes.label).astype(jnp.int32)
        places = jnp.minimum(places, len(ordered) - 1)
        is_present = boxes.is_present & (ordered[places] == boxes.label)
        return replace(boxes, label=places, is_present=is_present)

    return numbered(objects), numbered(detections)
