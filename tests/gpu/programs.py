"""The programs that are held to a budget: every metric, and an update of each statistic."""

from functools import partial

import jax
import jax.numpy as jnp

import jaxmetrics as jm
from jaxmetrics.inputs.kinds.ranked_lists import Lists
from tests.matrix import CASES, TYPICAL

N, BATCH = 10**6, 256


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def integers(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def flags(*shape):
    return jax.ShapeDtypeStruct(shape, bool)


def boxes(images):
    """Room for 64 objects and 100 detections in each image."""

    def make(width, **more):
        labels = jnp.zeros((images, width), int)
        return jm.boxes(jnp.zeros((images, width, 4)), labels, format="xyxy", **more)

    return jax.eval_shape(lambda: (make(64), make(100, scores=jnp.zeros((images, 100)))))


def with_keywords(fn, *names):
    """`fn`, with its last arguments passed under these names."""
    return lambda *x: fn(*x[: -len(names)], **dict(zip(names, x[-len(names) :], strict=True)))


def update(state, *names):
    step = lambda state, *x, **rows: state.update(*x, **rows)  # noqa: E731
    return with_keywords(step, *names) if names else step, state


def shapes_for(case, rows):
    made = [jnp.asarray(x) for x in case.data()]
    if isinstance(case.definition.kind, Lists) and made[0].ndim == 2 and rows == N:
        return [jax.ShapeDtypeStruct((1000, 1000), x.dtype) for x in made]
    return [jax.ShapeDtypeStruct((rows, *x.shape[1:]), x.dtype) for x in made]


def headlines():
    """Those of docs/performance.md, each as a function and its arguments."""
    y, x, lists = integers(N), floats(N), floats(64, 20_000)
    many = jax.vmap(jm.roc_auc_score, (None, 0))
    four = {
        "loss": jm.cross_entropy,
        "accuracy": jm.accuracy_score,
        "top 5": partial(jm.top_k_accuracy_score, k=5),
        "f1": partial(jm.f1_score, average="macro"),
    }
    return {
        "MSE": (jm.mean_squared_error, x, x),
        "R²": (jm.r2_score, x, x),
        "Median absolute error": (jm.median_absolute_error, x, x),
        "Macro F1, 100 classes": (partial(jm.f1_score, average="macro", num_classes=100), y, y),
        "ROC AUC": (jm.roc_auc_score, y, x),
        "Weighted ROC AUC": (with_keywords(jm.roc_auc_score, "sample_weight"), y, x, x),
        "Average precision": (jm.average_precision_score, y, x),
        "vmap of ROC AUC, 10 × 10⁶": (many, y, floats(10, N)),
        "vmap of ROC AUC, 50 × 10⁵": (many, integers(10**5), floats(50, 10**5)),
        "ROC curve": (jm.roc_curve, y, x),
        "NDCG@10, 64 × 20,000": (partial(jm.ndcg_score, k=10), lists, lists),
        "`coco_summary`, 5000 images × 100 detections": (
            partial(jm.coco_summary, num_classes=80),
            *boxes(5000),
        ),
        "An update of four metrics, 256 × 100 logits": (
            *update(jm.stream(four, num_classes=100), "logits"),
            integers(BATCH),
            floats(BATCH, 100),
        ),
        "An update of a binned AUC, 256 rows": (
            *update(jm.stream(jm.roc_auc_score, bins=65536)),
            integers(BATCH),
            floats(BATCH),
        ),
    }


def transformed():
    y, x, batch = integers(N), floats(N), (integers(4096), floats(4096))
    by_query = jm.grouped(partial(jm.ndcg_score, k=10), num_groups=10**4, average="macro")
    smooth_f1 = jm.smooth(partial(jm.f1_score, average="macro"))
    worst = jm.derived(jnp.min, partial(jm.recall_score, average=None, num_classes=10))
    summaries = jm.stream({"mean": jm.summary.mean, "std": jm.summary.std, "max": jm.summary.max})
    last_layer = integers(8192), floats(8192, 256), floats(256, 2**18)
    return {
        "long table": (with_keywords(by_query, "groups"), x, x, y),
        "grouped AUC": (
            with_keywords(jm.grouped(jm.roc_auc_score, num_groups=50), "groups"),
            y,
            x,
            y,
        ),
        "masked cells": (with_keywords(jm.r2_score, "where"), *[floats(N, 3)] * 2, flags(N, 3)),
        "long lists without k": (jm.ndcg_score, *[floats(64, 10**5)] * 2),
        "vmap of 50 AUCs": (jax.vmap(jm.roc_auc_score), integers(50, 2**15), floats(50, 2**15)),
        "derived": (worst, y, y),
        "gradient of smooth F1": (
            jax.grad(with_keywords(smooth_f1, "logits"), 1),
            integers(4096),
            floats(4096, 100),
        ),
        "gradient of smooth AUC": (jax.grad(jm.smooth(jm.roc_auc_score), 1), *batch),
        "bootstrap of AUC": (
            partial(jm.bootstrap, jm.roc_auc_score, key=0),
            integers(10**5),
            floats(10**5),
        ),
        "update of summaries": (
            lambda state, x: state.update(x).decay(0.9),
            jm.stream(jm.summary.mean),
            floats(),
        ),
        "update with resamples": (
            *update(
                jm.stream(
                    {"loss": jm.cross_entropy, "accuracy": jm.accuracy_score},
                    num_classes=100,
                    key=0,
                ),
                "logits",
            ),
            integers(BATCH),
            floats(BATCH, 100),
        ),
        "gradient from linear_logits": (
            jax.grad(lambda y, *x: jm.cross_entropy(y, logits=jm.linear_logits(*x)), (1, 2)),
            *last_layer,
        ),
        "update from linear_logits": (
            lambda state, y, *x: state.update(y, logits=jm.linear_logits(*x)),
            jm.stream({"perplexity": jm.perplexity, "accuracy": jm.accuracy_score}),
            *last_layer,
        ),
        "gradient of SSIM": (
            jax.grad(partial(jm.structural_similarity, data_range=1), 1),
            *[floats(16, 256, 256, 3)] * 2,
        ),
        "update of detections": (
            *update(jm.stream(jm.detection_average_precision, num_classes=80, capacity=N)),
            *boxes(32),
        ),
        "update of three summaries": (*update(summaries), floats(BATCH)),
    }


def all_programs():
    programs = headlines() | transformed()
    for case in CASES:
        programs[str(case)] = (case, *shapes_for(case, N))
        if str(case) in TYPICAL.split():
            programs[f"update of {case}"] = (
                *update(case.stream(capacity=N)),
                *shapes_for(case, BATCH),
            )
    return programs
