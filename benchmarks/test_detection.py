"""COCO's twelve numbers beside hotcoco, which is the fastest of its evaluators."""

import contextlib
import io
import subprocess
import sys
from functools import cache, partial

import hotcoco
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmetrics as jm
from benchmarks.conftest import duel
from tests.scenes import Image, as_lists, as_tables

CLASSES = 80
RESAMPLES = 1000


def image(rng, num_objects, classes=CLASSES):
    """Classes are unevenly common, and recur within an image. Each object has 3 detections."""

    def random_boxes(count):
        sizes = np.exp(rng.uniform(2.5, 5.5, (count, 1)) + rng.normal(0, 0.3, (count, 2)))
        return np.hstack([rng.uniform(0, 500, (count, 2)), sizes])

    def random_labels(count):
        return ((classes + 1) ** rng.random(count)).astype(int) - 1

    objects = random_boxes(num_objects)
    labels = rng.choice(random_labels(3), num_objects)
    targets = rng.integers(0, max(num_objects, 1), min(3 * num_objects, 100))
    noise = rng.normal(0, 0.1, (len(targets), 4))
    near = objects[targets] + noise * np.tile(objects[targets, 2:], 2)
    detections = np.vstack([near, random_boxes(100 - len(targets))])
    guesses = np.concatenate([labels[targets], random_labels(100 - len(targets))])
    scores = rng.random(100) / 2
    scores[: len(targets)] += 0.6 - 2 * abs(noise).max(1)
    objects, detections, scores = (x.astype("f4") for x in (objects, detections, scores))
    crowd = rng.random(num_objects) < 0.01
    return Image(objects, labels, crowd, objects[:, 2:].prod(1), detections, guesses, scores)


@cache
def images(count=5000, crowded=False):
    rng = np.random.default_rng(0)
    sizes = rng.geometric(1 / 8, count) - 1
    if crowded:
        sizes[0] = 2000
    return [image(rng, size) for size in sizes]


class Peer:
    """hotcoco, from flat arrays, which is its fastest way in."""

    def __init__(self, scenes):
        objects, labels, crowd, area, detections, guesses, scores = (
            np.concatenate(field) for field in zip(*scenes, strict=True)
        )
        numbers = np.arange(len(scenes))
        self.truth = {
            "images": [{"id": i, "width": 800, "height": 800} for i in numbers.tolist()],
            "categories": [{"id": i, "name": str(i)} for i in range(CLASSES)],
            "image_ids": numbers.repeat([len(scene.labels) for scene in scenes]),
            "category_ids": labels,
            "boxes": objects,
            "area": area,
            "iscrowd": crowd,
        }
        self.results = np.column_stack([numbers.repeat(100), detections, scores, guesses])

    def load(self):
        truth = hotcoco.COCO.from_arrays(**self.truth)
        return truth, truth.load_res(self.results)

    def score(self, loaded=None):
        evaluation = hotcoco.COCOeval(*(loaded or self.load()), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation.summarize()
        return np.array(evaluation.stats)


def from_lists(scenes):
    return jm.coco_summary(*as_lists(scenes))


@pytest.mark.parametrize("form", ["a list of arrays", "padded NumPy arrays", "inside `jit`"])
def test_coco_summary(race, form):
    if form == "a list of arrays":
        ours = partial(from_lists, images())
    elif form == "padded NumPy arrays":
        ours = partial(jm.coco_summary, *as_tables(images()))
    else:
        in_jit = jax.jit(partial(jm.coco_summary, num_classes=CLASSES))
        ours = partial(in_jit, *as_tables(images(), jnp.asarray))
    title = f"`coco_summary` of 5000 images × 100 detections, {form}"
    race(title, ours, {"hotcoco": Peer(images()).score}, {"hotcoco": 1})


def test_interval(race):
    peer = Peer(images())
    score_once = partial(peer.score, peer.load())
    truth, found = as_lists(images())

    def ours():
        values = jm.bootstrap(jm.coco_summary, truth, found, key=0, n_resamples=RESAMPLES).value
        return np.tile(list(values.values()), RESAMPLES)

    title = f"{RESAMPLES} bootstrap resamples of `coco_summary`, 5000 images × 100 detections"
    race(title, ours, {"hotcoco": score_once}, {"hotcoco": 30}, share=RESAMPLES, rounds=2)


@pytest.mark.parametrize("classes", [1, 10, 80])
def test_coverage(fact, classes):
    """The truth is the result on 20,000 images, from which each trial takes 100."""
    rng = np.random.default_rng(0)
    sizes = rng.geometric(1 / 8, 20_000) - 1
    truth, found = as_lists([image(rng, size, classes) for size in sizes])
    metric = partial(jm.detection_average_precision, num_classes=classes)

    def trial(key):
        chosen = rng.integers(0, len(truth), 100)
        return jm.bootstrap(metric, truth[chosen], found[chosen], key=key, n_resamples=100)[:3]

    def measure():
        value, low, high = np.transpose([trial(key) for key in range(200)])
        of_all = metric(truth, found)
        coverage = np.mean((low <= of_all) & (of_all <= high))
        yield (
            f"Coverage of the detection AP of 100 images, classes: {classes}",
            f"{coverage:.0%} for the {of_all:.3f} of 20,000 images; the mean is {value.mean():.3f}",
            "at least 91%",
            coverage >= 0.91,
        )

    fact(measure)


def extra_bytes(count, crowded):
    """What a second call adds to the peak of a new process that has made the images."""
    script = f"""
from benchmarks.memory import peak_bytes
from benchmarks.test_detection import from_lists, images
scenes = images({count}, {crowded})
from_lists(scenes[:20])
before = peak_bytes()
from_lists(scenes)
print(peak_bytes() - before)
"""
    return int(subprocess.run([sys.executable, "-c", script], capture_output=True).stdout)


def test_growth(fact):
    def measure():
        larger = {
            "ten times the images": (50_000, False),
            "2000 objects in one image": (5000, True),
        }
        calls = {name: partial(from_lists, images(*size)) for name, size in larger.items()}
        usual, timed = duel(partial(from_lists, images()), calls)
        usual_bytes = extra_bytes(5000, False)
        for (name, size), limit in zip(larger.items(), (13, 1.3), strict=True):
            time = min(timed[name].times) / min(usual.times)
            memory = extra_bytes(*size) / usual_bytes
            yield (
                f"`coco_summary` with {name}, beside 5000 images",
                f"{time:.2f}× the time, {memory:.2f}× the extra memory",
                f"at most {limit}×",
                max(time, memory) <= limit,
            )

    fact(measure)
