"""The CPU seconds to trace and compile one update, in a new process.

Run it as `python -m benchmarks.compiling CASE CONTENDER`, with a name from `CASES`, and "ours" or
"by hand". The hand-written updates keep plain float32 sums, and check nothing.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxmetrics as jm

CLASSES = 100
PIXEL_CLASSES = 150
BINS = 15
RESAMPLES = 200
BATCH = (np.zeros(256, np.int32), np.zeros((256, CLASSES), np.float32))
MASKS = (np.zeros((2, 64, 64), np.int32), np.zeros((2, 64, 64), np.int32))
NUMBERS = {f"number {i}": np.float32(i) for i in range(20)}
TWO_METRICS = {"loss": jm.cross_entropy, "accuracy": jm.accuracy_score}
FIVE_METRICS = {
    **TWO_METRICS,
    "f1": partial(jm.f1_score, average="macro"),
    "top5": partial(jm.top_k_accuracy_score, k=5),
    "ece": jm.expected_calibration_error,
}


def two_sums(y, z, weight=1.0):
    weight = jnp.broadcast_to(weight, y.shape)
    loss = jax.nn.logsumexp(z, 1) - jnp.take_along_axis(z, y[:, None], 1)[:, 0]
    return [weight.sum(), (weight * loss).sum(), (weight * (z.argmax(1) == y)).sum()]


def five_sums(y, z, weight=1.0):
    weight = jnp.broadcast_to(weight, y.shape)
    guess = z.argmax(1)
    hits = weight * (guess == y)
    rank = (z > jnp.take_along_axis(z, y[:, None], 1)).sum(1)
    confidence = jax.nn.softmax(z).max(1)
    bins = jnp.minimum((confidence * BINS).astype(int), BINS - 1)
    return [
        *two_sums(y, z, weight),
        jnp.bincount(y, hits, length=CLASSES),
        jnp.bincount(y, weight, length=CLASSES),
        jnp.bincount(guess, weight, length=CLASSES),
        (weight * (rank < 5)).sum(),
        jnp.bincount(bins, hits - weight * confidence, length=BINS),
    ]


def resampled_sums(y, z):
    key = jax.random.fold_in(jax.random.key(0), y.sum())
    weights = jax.random.poisson(key, 1.0, (RESAMPLES, len(y))).astype(float)
    return five_sums(y, z), jax.vmap(partial(five_sums, y, z))(weights)


def confusion_sums(y, guess):
    return jnp.bincount((y * PIXEL_CLASSES + guess).ravel(), length=PIXEL_CLASSES**2)


def summary_sums(numbers):
    return {name: (number, 1) for name, number in numbers.items()}


def update_from_logits(state, y, z):
    return state.update(y, logits=z)


class Case(NamedTuple):
    batch: tuple
    make_stream: Callable
    update: Callable
    sums_by_hand: Callable


CASES = {
    "loss and accuracy": Case(
        BATCH, partial(jm.stream, TWO_METRICS, num_classes=CLASSES), update_from_logits, two_sums
    ),
    "five metrics": Case(
        BATCH, partial(jm.stream, FIVE_METRICS, num_classes=CLASSES), update_from_logits, five_sums
    ),
    "five metrics with a key": Case(
        BATCH,
        partial(jm.stream, FIVE_METRICS, num_classes=CLASSES, key=0),
        update_from_logits,
        resampled_sums,
    ),
    "mean IoU of 150 classes": Case(
        MASKS,
        partial(jm.stream, partial(jm.jaccard_score, average="macro"), num_classes=PIXEL_CLASSES),
        lambda state, y, guess: state.update(y, guess, sample_ndim=3),
        confusion_sums,
    ),
    "twenty summaries": Case(
        (NUMBERS,),
        lambda: jm.stream({name: jm.stream(jm.summary.mean) for name in NUMBERS}),
        lambda state, numbers: state.update(numbers),
        summary_sums,
    ),
}


def seconds_to_compile(case, contender):
    def update_by_hand(state, *batch):
        return jax.tree.map(jnp.add, state, case.sums_by_hand(*batch))

    if contender == "ours":
        update = case.update
        state = jax.eval_shape(case.make_stream)
    else:
        update = update_by_hand
        state = jax.eval_shape(case.sums_by_hand, *case.batch)
        jax.clear_caches()  # That traced the very shapes that are about to be timed.
    jax.jit(lambda x: x + 1)(np.ones(3))  # The compiler starts up once, for any program.
    start = time.process_time()
    jax.jit(update).lower(state, *case.batch).compile()
    return time.process_time() - start


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    print(seconds_to_compile(CASES[sys.argv[1]], sys.argv[2]))
