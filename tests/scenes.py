"""Seeded images of boxes, and what pycocotools makes of them."""

import contextlib
import io
from typing import NamedTuple

import numpy as np

import jaxmetrics as jm

NAMES = "AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"


class Image(NamedTuple):
    """Boxes are (x, y, width, height)."""

    objects: np.ndarray
    labels: np.ndarray
    crowd: np.ndarray
    area: np.ndarray
    detections: np.ndarray
    guesses: np.ndarray
    scores: np.ndarray


def scenes(seed, images=12, classes=4, objects=5, detections=20, grid=8.0, score_levels=8):
    """On a coarse `grid`, overlaps are often equal or exactly at a threshold, as areas are.

    There are crowds, tied scores and empty images. The last class has detections and no objects.
    """
    rng = np.random.default_rng(seed)

    def on_grid(x):
        return x if grid is None else np.round(x / grid) * grid

    def random_boxes(count):
        sizes = np.exp(rng.uniform(2.5, 5, (count, 1)) + rng.normal(0, 0.2, (count, 2)))
        return np.hstack([rng.uniform(0, 200, (count, 2)), sizes])

    def image():
        num_objects = rng.integers(0, 2 * objects + 1)
        truth = random_boxes(num_objects)
        labels = rng.integers(0, max(classes - 1, 1), num_objects)
        for twin in np.flatnonzero(rng.random(num_objects) < 0.3):  # They vie for detections.
            truth[twin] = truth[0] * rng.normal(1, 0.05, 4)
            labels[twin] = labels[0]
        count = rng.choice([0, detections // 2, detections], p=[0.1, 0.3, 0.6])
        guess = random_boxes(count)
        guesses = rng.integers(0, classes, count)
        is_near = rng.random(count) < 0.6 * bool(num_objects)
        targets = rng.integers(0, max(num_objects, 1), is_near.sum())
        noise = rng.normal(0, 0.08, (len(targets), 4))
        guess[is_near] = truth[targets] + noise * np.tile(truth[targets, 2:], 2)
        guesses[is_near] = labels[targets]
        scores = rng.random(count) + 0.3 * is_near
        if score_levels:
            scores = np.round(scores * score_levels) / score_levels
        truth = on_grid(truth)
        area = truth[:, 2] * truth[:, 3] * rng.choice([1, 0.75, 0.5], num_objects)
        crowd = rng.random(num_objects) < 0.1
        return Image(truth, labels, crowd, area, on_grid(guess), guesses, scores)

    return [image() for _ in range(images)]


def as_lists(images):
    objects, labels, crowd, area, detections, guesses, scores = map(list, zip(*images, strict=True))
    truth = jm.boxes(objects, labels, crowd=crowd, area=area, format="xywh")
    return truth, jm.boxes(detections, guesses, scores, format="xywh")


def as_tables(images, convert=np.asarray, width=None):
    """The padding holds what no metric accepts."""

    def table(field, filler):
        rows = [getattr(image, field) for image in images]
        shape = (len(rows), width or max(map(len, rows)), *rows[0].shape[1:])
        padded = np.full(shape, filler, np.result_type(rows[0], filler))
        for padded_row, row in zip(padded, rows, strict=True):
            padded_row[: len(row)] = row
        return convert(padded)

    truth = jm.boxes(
        table("objects", np.nan),
        table("labels", -1),
        crowd=table("crowd", 7),
        area=table("area", -1),
        format="xywh",
    )
    detections = table("detections", -5), table("guesses", -100), table("scores", np.nan)
    return truth, jm.boxes(*detections, format="xywh")


def as_coco_files(images, classes):
    """The contents of an annotation file and of a file of results."""
    annotations = []
    results = []
    for number, image in enumerate(images):
        for box, label, crowd, area in zip(*(x.tolist() for x in image[:4]), strict=True):
            entry = {"image_id": number, "category_id": label, "bbox": box}
            annotations.append(
                entry | {"id": len(annotations) + 1, "iscrowd": int(crowd), "area": area}
            )
        for box, label, score in zip(*(x.tolist() for x in image[4:]), strict=True):
            results.append({"image_id": number, "category_id": label, "bbox": box, "score": score})
    dataset = {
        "info": {},
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": label, "name": str(label)} for label in range(classes)],
        "annotations": annotations,
    }
    return dataset, results


def evaluated(images, classes=4, **parameters):
    """pycocotools' evaluation, with these of its parameters."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    dataset, results = as_coco_files(images, classes)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = dataset
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(results) if results else COCO(), "bbox")
        vars(evaluation.params).update(parameters)
        evaluation.evaluate()
        evaluation.accumulate()
        if not parameters:
            evaluation.summarize()
    return evaluation


def twelve_numbers(images, classes=4):
    numbers = evaluated(images, classes).stats
    return dict(zip(NAMES, np.where(numbers == -1, np.nan, numbers).tolist(), strict=True))


def by_class(images, what, classes=4, iou_threshold=None, max_detections=100, area_range=None):
    """`what` is "precision" or "recall"."""
    parameters = {"maxDets": [max_detections], "areaRng": [list(area_range or (0, 1e10))]}
    if iou_threshold is not None:
        parameters["iouThrs"] = np.atleast_1d(iou_threshold)
    scores = evaluated(images, classes, **parameters).eval[what].reshape(-1, classes).mean(0)
    return np.where(scores == -1, np.nan, scores)
